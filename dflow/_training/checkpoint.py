"""Everything that training needs in order to go on."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

from dflow import _checks as checks
from dflow._arrays import Floats
from dflow._model import Model
from dflow._training.optimizers import SLOTS


@dataclass(frozen=True, repr=False)
class Checkpoint:
    """Training at the end of an epoch: a plain value that can be saved, loaded and resumed.

    model: the current weights, with the history so far.
    best: the weights with the lowest validation loss so far; without validation, the current ones.
    updates: how many updates have been made.
    """

    model: Model
    best: Model
    updates: int
    _settings: Mapping[str, Any]
    _slots: tuple[Mapping[str, Floats], ...]

    @property
    def epoch(self) -> int:
        """How many epochs are finished."""
        return len(self.model._history)

    @property
    def history(self) -> list[dict[str, float]]:
        """A record for each finished epoch."""
        return self.model.history

    def _stored(self) -> tuple[dict[str, Any], dict[str, Floats]]:
        """What the file holds beside the model: settings, and tensors by name."""
        groups = dict(zip(SLOTS[self._settings["optimizer"]["kind"]], self._slots, strict=True))
        if self.best != self.model:
            groups["best"] = self.best.params
        tensors = {
            f"{name}.{group}": array
            for group, arrays in groups.items()
            for name, array in arrays.items()
        }
        return {"settings": self._settings, "updates": self.updates}, tensors

    @staticmethod
    def _restored(model: Model, stored: Any, tensors: Mapping[str, Floats]) -> Checkpoint:
        def group(suffix: str) -> Model:
            return Model(
                model.blueprint, {name: tensors[f"{name}.{suffix}"] for name in model.params}
            )

        optimizer = checks.choice("Its optimizer", stored["settings"]["optimizer"]["kind"], SLOTS)
        updates = checks.count("Its count of updates", stored["updates"], least=0, most=2**62)
        has_best = any(name.endswith(".best") for name in tensors)
        best = group("best")._with_history(model._history) if has_best else model
        slots = tuple(group(slot).params for slot in SLOTS[optimizer])
        return Checkpoint(model, best, updates, stored["settings"], slots)

    def __hash__(self) -> int:
        return hash((self.model, self.updates))

    def __repr__(self) -> str:
        return f"Checkpoint after epoch {self.epoch} and {self.updates} updates\n{self.model!r}"
