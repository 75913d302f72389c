"""One run of training: a lazy sequence of checkpoints."""

import itertools
from collections.abc import Generator
from dataclasses import dataclass

import numpy as np
from tqdm import tqdm

from dflow._errors import TrainingError
from dflow._model import Model
from dflow._running.scope import Scope
from dflow._training.batches import Examples
from dflow._training.checkpoint import Checkpoint
from dflow._training.objective import Objective
from dflow._training.optimizers import Optimizer
from dflow._training.trainer import Trainer

_BAR = "{desc} {percentage:3.0f}%|{bar}| {elapsed}<{remaining}{postfix}"
_ENDLESS_BAR = "{desc} {elapsed}{postfix}"


@dataclass(frozen=True)
class Run:
    """The checked options of `epochs`."""

    model: Model
    resumed: Checkpoint | None
    training: Examples
    validation: Examples | None
    objective: Objective
    optimizer: Optimizer
    frozen: set[str]
    metrics: list[tuple[int, str]]
    epochs: int | None
    patience: int | None
    seed: int
    shuffle: bool
    progress: bool | None
    scope: tuple[str, int]

    def checkpoints(self) -> Generator[Checkpoint, None, None]:
        last = self.resumed
        done = last.epoch if last else 0
        with Scope(*self.scope) as scope, self._bar(done) as bar:
            network = scope.compile(self.model)
            trainer = Trainer(network, self.objective, self.optimizer, self.frozen, self.seed, last)
            for epoch in itertools.count(done + 1):
                if (self.epochs is not None and epoch > self.epochs) or self._stalled(last):
                    return
                try:
                    last = self._epoch(trainer, epoch, last, bar)
                except TrainingError as error:
                    error.checkpoint = last
                    raise
                yield last

    def _epoch(
        self, trainer: Trainer, epoch: int, last: Checkpoint | None, bar: "tqdm[None]"
    ) -> Checkpoint:
        def report(progress: float) -> None:
            bar.update(epoch - 1 + progress - bar.n)

        bar.set_description_str(f"epoch {epoch}/{self.epochs or '...'}", refresh=False)
        # Each epoch's order depends on the seed and the epoch alone, so resuming repeats it.
        random = np.random.default_rng([self.seed, epoch]) if self.shuffle else None
        figures = trainer.train(self.training.batches(random), report)
        if self.validation:
            figures |= trainer.validate(self.validation.batches(None), self.metrics)
        bar.set_postfix({key: figures[key] for key in figures if key != "rate"}, refresh=False)
        history = [*(last.history if last else []), {"epoch": epoch, **figures}]
        model, slots = trainer.snapshot()
        best = last.best if last and self.validation and _epochs_since_best(history) else model
        return Checkpoint(
            model._with_history(history),
            best._with_history(history),
            trainer.updates,
            self.optimizer.kind,
            slots,
        )

    def _stalled(self, last: Checkpoint | None) -> bool:
        if self.patience is None or last is None:
            return False
        return _epochs_since_best(last.history) >= self.patience

    def _bar(self, done: int) -> "tqdm[None]":
        return tqdm(  # type: ignore[return-value]
            total=self.epochs and max(self.epochs, done),
            initial=done,
            disable=None if self.progress is None else not self.progress,
            bar_format=_BAR if self.epochs else _ENDLESS_BAR,
        )


def _epochs_since_best(history: list[dict[str, float]]) -> int:
    """Over the latest epochs that were validated."""
    validated = itertools.takewhile(lambda record: "validation_loss" in record, reversed(history))
    losses = [record["validation_loss"] for record in validated][::-1]
    return len(losses) - 1 - losses.index(min(losses)) if losses else 0
