"""A network being trained in a scope, where its weights and the optimizer's state stay."""

import math
import warnings
from collections.abc import Callable, Collection, Iterable, Mapping
from typing import Any

import numpy as np

from dflow._base.arrays import Floats
from dflow._base.errors import TrainingError
from dflow._jvm import bridge
from dflow._model.checkpoint import SLOTS, Checkpoint
from dflow._model.model import Model, Params
from dflow._running.compiled import Compiled
from dflow._running.objective.objective import Objective, Sums
from dflow._training import metrics
from dflow._training.batches import Batch
from dflow._training.optimizers import Optimizer
from dflow._training.schedules import rate_at

# The outcomes of a step, as Trainer.java numbers them.
_UPDATED = 0
_NOT_FINITE = {2: "loss", 3: "gradient"}


class Trainer:
    def __init__(
        self,
        network: Compiled,
        objective: Objective,
        optimizer: Optimizer,
        frozen: Collection[str],
        seed: int,
        resumed: Checkpoint | None,
    ) -> None:
        self._network = network
        self._objective = objective
        self._optimizer = optimizer
        self._seed = seed
        self._carried: list[Any] = network.state.absent
        self.updates = resumed.updates if resumed else 0
        names = network.parameters
        slots: Iterable[Mapping[str, Floats]] = (
            resumed._slots if resumed else [{}] * self._slot_count
        )
        frame: list[Any] = [np.array([name not in frozen for name in names], np.int32)]
        frame += [slot.get(name) for slot in slots for name in names]
        rule = bridge.call("optimizer", optimizer.kind, optimizer._settings())
        self._handle = bridge.call_with("train", frame, network.handle, rule)

    @property
    def _slot_count(self) -> int:
        return len(SLOTS[self._optimizer.kind])

    def train(self, batches: Iterable[Batch], report: Callable[[float], None]) -> dict[str, float]:
        """Makes one update for each batch, and returns the figures for the history."""
        total = self._objective.blank_sums()
        for batch in batches:
            rate = rate_at(self._optimizer.rate, self.updates)
            blanks = [None] * len(batch.targets)
            sums, outcome = self._call(
                "step", self._handle, batch, blanks, self._seed, self.updates, rate
            )
            if outcome in _NOT_FINITE:
                raise self._diverged(_NOT_FINITE[outcome])
            self.updates += outcome == _UPDATED
            total += sums
            report(batch.progress)
        _warn_if_empty("training", total)
        return {**self._losses("", total), "rate": rate}

    def validate(self, batches: Iterable[Batch], wanted: list[tuple[int, str]]) -> dict[str, float]:
        """The figures on data that is not trained on."""
        total, tallies = self._objective.blank_sums(), np.zeros((len(wanted), 2))
        for batch in batches:
            outputs: list[Any] = batch.feed.blanks() if wanted else [None] * len(batch.targets)
            total += self._call("evaluate", self._network.handle, batch, outputs)[0]
            for tally, (output, metric) in zip(tallies, wanted, strict=True):
                loss = self._objective.losses[output]
                tally += metrics.tally(metric, loss, outputs[output], batch.targets[output])
        _warn_if_empty("validation", total)
        figures = self._losses("validation_", total)
        if not math.isfinite(figures["validation_loss"]):
            raise self._diverged("validation loss")
        for pair, (output, metric) in zip(tallies.tolist(), wanted, strict=True):
            figures[f"validation_{self._prefix(output)}{metric}"] = metrics.conclude(metric, *pair)
        return figures

    def snapshot(self) -> tuple[Model, tuple[Mapping[str, Floats], ...]]:
        """The weights, and the optimizer's running averages."""
        network = self._network
        groups = [network.blank_parameters() for _ in range(1 + self._slot_count)]
        frame = [array for group in groups for array in group.values()]
        bridge.call_with("snapshot", frame, self._handle, self._slot_count)
        if not all(np.isfinite(array).all() for array in frame):
            raise self._diverged("weight")
        params, *slots = map(Params._adopt, groups)
        return Model(network.model.blueprint, params), tuple(slots)

    def _call(
        self, method: str, handle: Any, batch: Batch, outputs: list[Any], *options: float
    ) -> tuple[Sums, Any]:
        layout, feed, sums = self._network.state, batch.feed, self._objective.blank_sums()
        first = self._carried if batch.continues else layout.absent
        last = layout.frame(layout.blank(feed.rows)) if batch.goes_on else layout.absent
        frame = [
            *feed.frame(),
            *first,
            *self._objective.frame(batch.targets),
            sums,
            *outputs,
            *last,
        ]
        result = bridge.call_with(
            method, frame, handle, feed.rows, self._objective.handle, *options
        )
        self._carried = last
        return sums, result if result is None else int(result)

    def _losses(self, prefix: str, sums: Sums) -> dict[str, float]:
        figures = {f"{prefix}loss": self._objective.total(sums)}
        for output, loss in enumerate(self._objective.each(sums)):
            figures.setdefault(f"{prefix}{self._prefix(output)}loss", loss)
        return figures

    def _prefix(self, output: int) -> str:
        graph = self._network.graph
        return f"{list(graph.outputs)[output]}." if graph.named_outputs else ""

    def _diverged(self, what: str) -> TrainingError:
        return TrainingError(
            f"Training met a non-finite {what} (NaN or infinity) after {self.updates} updates. "
            "Lower the learning rate, set clip_norm=, or scale the inputs and targets. "
            "This error's .checkpoint is the last finished epoch, if there was one."
        )


def _warn_if_empty(data: str, sums: Sums) -> None:
    if not sums[:, 1].any():
        warnings.warn(
            f"Every {data} target is missing, ignored or of weight 0, so its loss says nothing.",
            stacklevel=2,
        )
