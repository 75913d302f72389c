"""One run of training: a lazy sequence of checkpoints."""

import math
from collections.abc import Generator
from contextlib import closing
from dataclasses import dataclass
from functools import cached_property
from typing import Any

from dflow._base import memory
from dflow._base.errors import TrainingError
from dflow._model.checkpoint import Checkpoint
from dflow._model.history import History, best_epoch
from dflow._model.model import Model
from dflow._running.objective.objective import Objective
from dflow._running.scope import Scope, Settings, compile_in
from dflow._running.updates.trainer import Trainer, Updating
from dflow._training import resuming
from dflow._training.batches import Batching, with_states
from dflow._training.data import Data
from dflow._training.evaluation import measure, warn_if_empty
from dflow._training.metrics import Metric
from dflow._training.progress import Progress
from dflow._training.stopping import VALIDATION, Stopping


@dataclass(frozen=True)
class Datasets:
    """What a run learns from, and what judges it."""

    training: Data
    batching: Batching
    validation: Data | None
    metrics: list[Metric]


@dataclass(frozen=True)
class Run:
    """The checked options of `epochs`, in groups."""

    data: Datasets
    objective: Objective
    updating: Updating
    stopping: Stopping
    scope: Settings
    progress: bool | None

    @cached_property
    def _settings(self) -> Any:
        data = self.data
        options = self.objective, self.updating, data.batching, self.stopping.monitor
        return resuming.settings_of(*options, data.training, data.validation is not None)

    def start(self, model: Model, resumed: Checkpoint | None) -> Generator[Checkpoint, None, None]:
        """Checks a checkpoint at once. The rest waits until an epoch is asked for."""
        stands = resumed and resuming.compare(resumed, self._settings, self.stopping.epochs)
        best = best_epoch(resumed.model._history) if resumed and stands else None
        return self._checkpoints(model, resumed, best)

    def _checkpoints(
        self, model: Model, last: Checkpoint | None, best: int | None
    ) -> Generator[Checkpoint, None, None]:
        done = last.epoch if last else 0
        with (
            Scope(*self.scope) as scope,
            closing(Progress(done, self.stopping.epochs, self.progress)) as bar,
        ):
            state = (last.updates, last._slots) if last else (0, None)
            trainer = Trainer(compile_in(scope, model), self.objective, self.updating, *state)
            try:
                if last and best and not self._scores_as_before(trainer, last):
                    best = None
                while not self.stopping.reached(done, best):
                    done += 1
                    last = self._epoch(trainer, done, last, best, bar)
                    best = best_epoch(last.model._history)
                    yield last
            except TrainingError as error:
                kept = " This error's .checkpoint is the last finished epoch, if there was one."
                error.args, error.checkpoint = (f"{error}{kept}",), last
                raise
            except MemoryError as error:
                raise memory.translated(error) from None

    def _epoch(
        self, trainer: Trainer, epoch: int, last: Checkpoint | None, best: int | None, bar: Progress
    ) -> Checkpoint:
        bar.start_epoch(epoch)
        figures = self._train(trainer, epoch, bar) | self._validate(trainer)
        if not math.isfinite(figures.get("validation_loss", 0)):
            raise trainer.diverged("validation loss")
        bar.finish_epoch(figures)
        records = [*(last.model._history if last else ()), {"epoch": epoch, **figures}]
        model, slots = trainer.snapshot()
        monitor = self.stopping.monitor
        if monitor.key not in figures:
            best, kept = None, model
        elif last and best and not monitor.prefers(figures, records[best - 1]):
            kept = last.best
        else:
            best, kept = epoch, model
        history = History(records, best)
        models = model._with_history(history), kept._with_history(history)
        return Checkpoint(*models, trainer.updates, self._settings, slots)

    def _train(self, trainer: Trainer, epoch: int, bar: Progress) -> dict[str, float]:
        total, batches = self.objective.blank_sums(), self.data.training.batches(epoch)
        for batch, progress in with_states(batches, trainer.network.state):
            total += trainer.step(batch)
            bar.report(progress)
        warn_if_empty("training", total)
        return {**self.objective.figures(total), "rate": trainer.rate}

    def _validate(self, trainer: Trainer) -> dict[str, float]:
        if self.data.validation is None:
            return {}
        batches, metrics = self.data.validation.batches(1), self.data.metrics
        figures = measure("validation", trainer.network, self.objective, batches, metrics)
        return {VALIDATION + key: figure for key, figure in figures.items()}

    def _scores_as_before(self, trainer: Trainer, resumed: Checkpoint) -> bool:
        figures = self._validate(trainer)
        return resuming.reproduces(resumed.history[-1], figures, self.stopping.monitor)
