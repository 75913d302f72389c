"""Everything that training needs in order to go on."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

from dflow._base import checks
from dflow._base.arrays import Floats
from dflow._model.model import Model, history_of, schema_of, with_history, with_schema

# The running averages that each family of optimizers keeps for every parameter.
SLOTS = {"sgd": ("momentum",), "adam": ("mean", "square")}


@dataclass(frozen=True, repr=False)
class Checkpoint:
    """Training at the end of an epoch: a plain value that can be saved, loaded and resumed.

    model: the current weights, with the history so far.
    best: the weights of the best epoch so far, by `monitor` or else by the validation loss. With
        neither, the current ones.
    updates: how many updates have been made.

    >>> model = d.init(pipe(d.vector(1), d.dense(1)))
    >>> *_, checkpoint = d.epochs(model, [[0], [1], [2]], [1, 3, 5], loss="mse", epochs=2)
    >>> checkpoint.updates, checkpoint.best == checkpoint.model
    (2, True)
    """

    model: Model
    best: Model
    updates: int
    _settings: Mapping[str, Any]
    _slots: tuple[Mapping[str, Floats], ...]

    @property
    def epoch(self) -> int:
        """How many epochs are finished.

        >>> model = d.init(pipe(d.vector(1), d.dense(1)))
        >>> *_, checkpoint = d.epochs(model, [[0], [1], [2]], [1, 3, 5], loss="mse", epochs=2)
        >>> checkpoint.epoch
        2
        """
        return len(history_of(self.model))

    @property
    def history(self) -> list[dict[str, float]]:
        """A record for each finished epoch.

        >>> model = d.init(pipe(d.vector(1), d.dense(1)))
        >>> *_, checkpoint = d.epochs(model, [[0], [1], [2]], [1, 3, 5], loss="mse", epochs=2)
        >>> [record["epoch"] for record in checkpoint.history]
        [1, 2]
        """
        return self.model.history

    def __hash__(self) -> int:
        return hash((self.model, self.updates))

    def __repr__(self) -> str:
        return f"{self._title()}\n{self.model!r}"

    def _repr_html_(self) -> str:
        return self.model._repr_html_(self._title())

    def _title(self) -> str:
        return f"Checkpoint after epoch {self.epoch} and {self.updates} updates"


def run_settings_of(checkpoint: Checkpoint) -> Mapping[str, Any]:
    """The options of the run that made it, as JSON's values."""
    return checkpoint._settings


def slots_of(checkpoint: Checkpoint) -> tuple[Mapping[str, Floats], ...]:
    """The optimizer's running averages, in the order of `SLOTS`."""
    return checkpoint._slots


def to_stored(checkpoint: Checkpoint) -> tuple[dict[str, Any], dict[str, Floats]]:
    """What the file holds beside the model: settings, and tensors by name."""
    names = SLOTS[checkpoint._settings["optimizer"]["kind"]]
    groups = dict(zip(names, checkpoint._slots, strict=True))
    if checkpoint.best != checkpoint.model:
        groups["best"] = checkpoint.best.params
    tensors = {
        f"{name}.{group}": array
        for group, arrays in groups.items()
        for name, array in arrays.items()
    }
    return {"settings": checkpoint._settings, "updates": checkpoint.updates}, tensors


def from_stored(model: Model, stored: Any, tensors: Mapping[str, Floats]) -> Checkpoint:
    def group(suffix: str) -> Model:
        params = {name: tensors[f"{name}.{suffix}"] for name in model.params}
        return with_schema(Model(model.blueprint, params), schema_of(model))

    optimizer = checks.choice("Its optimizer", stored["settings"]["optimizer"]["kind"], SLOTS)
    updates = checks.count("Its count of updates", stored["updates"], least=0, most=2**62)
    has_best = any(name.endswith(".best") for name in tensors)
    best = with_history(group("best"), history_of(model)) if has_best else model
    slots = tuple(group(slot).params for slot in SLOTS[optimizer])
    return Checkpoint(model, best, updates, stored["settings"], slots)
