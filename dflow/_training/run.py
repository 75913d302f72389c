"""One run of training: a lazy sequence of checkpoints."""

import itertools
import json
import warnings
from collections.abc import Generator, Mapping, Sequence
from contextlib import closing
from dataclasses import dataclass
from functools import cached_property
from typing import Any

from dflow._base import memory
from dflow._base.errors import OptionError, TrainingError
from dflow._model.checkpoint import Checkpoint
from dflow._model.model import Model
from dflow._running.objective.objective import Objective
from dflow._running.scope import Scope, Settings
from dflow._training.batches import Examples
from dflow._training.data import Streamed
from dflow._training.optimizers import Optimizer
from dflow._training.progress import Progress
from dflow._training.trainer import Trainer


@dataclass(frozen=True)
class Run:
    """The checked options of `epochs`."""

    model: Model
    resumed: Checkpoint | None
    training: Examples | Streamed
    validation: Examples | Streamed | None
    objective: Objective
    optimizer: Optimizer
    frozen: set[str]
    metrics: list[tuple[int, str]]
    epochs: int | None
    patience: int | None
    seed: int
    shuffle: bool
    progress: bool | None
    scope: Settings

    def __post_init__(self) -> None:
        if self.resumed is None:
            return
        done, before, now = self.resumed.epoch, self.resumed._settings, self._settings
        if before["optimizer"]["kind"] != self.optimizer.kind:
            raise OptionError(
                f"The checkpoint holds the state of {before['optimizer']['kind']}, but the "
                f"optimizer is {self.optimizer.kind}. Pass the same optimizer, or start afresh "
                "from checkpoint.model."
            )
        if self.epochs is not None and self.epochs < done:
            raise OptionError(
                f"epochs counts from the start of the run, and the checkpoint has finished {done}, "
                f"got {self.epochs}. For that many more, pass epochs={done + self.epochs}."
            )
        if changed := [key for key in now if before.get(key) != now[key]]:
            warnings.warn(
                f"The checkpoint was made with another {' and '.join(changed)}, so this run will "
                "not match an unbroken one.",
                stacklevel=2,
            )

    @cached_property
    def _settings(self) -> Any:
        """What a resumed run must repeat, as JSON gives it back."""
        settings = {
            "optimizer": self.optimizer,
            "seed": self.seed,
            "shuffle": self.shuffle,
            "batch_size": self.training.batch_size,
            "truncate": self.training.truncate,
        }
        return json.loads(json.dumps(settings, default=_fields))

    def checkpoints(self) -> Generator[Checkpoint, None, None]:
        last = self.resumed
        done = last.epoch if last else 0
        with (
            Scope(*self.scope) as scope,
            closing(Progress(done, self.epochs, self.progress)) as bar,
        ):
            network = scope.compile(self.model)._compiled
            trainer = Trainer(network, self.objective, self.optimizer, self.frozen, self.seed, last)
            for epoch in itertools.count(done + 1):
                if (self.epochs is not None and epoch > self.epochs) or self._stalled(last):
                    return
                try:
                    last = self._epoch(trainer, epoch, last, bar)
                except TrainingError as error:
                    error.checkpoint = last
                    raise
                except MemoryError as error:
                    raise memory.translated(error) from None
                yield last

    def _epoch(
        self, trainer: Trainer, epoch: int, last: Checkpoint | None, bar: Progress
    ) -> Checkpoint:
        bar.start_epoch(epoch)
        figures = trainer.train(self.training.batches(epoch), bar.report)
        if self.validation:
            figures |= trainer.validate(self.validation.batches(1), self.metrics)
        bar.finish_epoch(figures)
        history = [*(last.model._history if last else ()), {"epoch": epoch, **figures}]
        model, slots = trainer.snapshot()
        best = last.best if last and self.validation and _epochs_since_best(history) else model
        return Checkpoint(
            model._with_history(history),
            best._with_history(history),
            trainer.updates,
            self._settings,
            slots,
        )

    def _stalled(self, last: Checkpoint | None) -> bool:
        if self.patience is None or last is None:
            return False
        return _epochs_since_best(last.model._history) >= self.patience


def _fields(value: object) -> object:
    """A built-in optimizer's or schedule's settings, or the name of a user's schedule."""
    built_in = type(value).__module__.partition(".")[0] == "dflow"
    return vars(value) if built_in else type(value).__name__


def _epochs_since_best(history: Sequence[Mapping[str, float]]) -> int:
    """Over the latest epochs that were validated."""
    validated = itertools.takewhile(lambda record: "validation_loss" in record, reversed(history))
    losses = [record["validation_loss"] for record in validated][::-1]
    return len(losses) - 1 - losses.index(min(losses)) if losses else 0
