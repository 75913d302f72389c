"""What a resumed run must repeat, and what follows if it does not."""

import hashlib
import json
import warnings
from collections.abc import Iterable, Mapping
from typing import Any

import numpy as np

from dflow._base import checks
from dflow._base.errors import OptionError
from dflow._model.checkpoint import Checkpoint
from dflow._model.history import Record
from dflow._running.objective.objective import Objective
from dflow._running.updates.trainer import Updating
from dflow._training.batches import Batching, Examples
from dflow._training.data import Data
from dflow._training.stopping import DEFAULT_MONITOR, VALIDATION, Monitor

# A change in one of these makes the figures of earlier epochs no measure for the later ones.
_CRITERIA = {
    "loss",
    "loss_weights",
    "class_weights",
    "ignore",
    "validation",
    "monitor",
    "maximize",
    "training data",
}

# What a checkpoint that does not say must have had. Any other setting that it lacks is not judged.
_IMPLIED = {"monitor": DEFAULT_MONITOR, "maximize": False}

# Other thread counts and machines move a figure by far less than this fraction.
_ROUNDING = 1e-4


def settings_of(
    objective: Objective,
    updating: Updating,
    batching: Batching,
    monitor: Monitor,
    training: Data,
    validated: bool,
) -> Any:
    """What a checkpoint keeps of the options, as JSON gives it back."""
    held = training if isinstance(training, Examples) else None
    settings = {
        "optimizer": updating.optimizer,
        "seed": updating.seed,
        "shuffle": batching.seed is not None,
        "batch_size": batching.size,
        "truncate": batching.truncate,
        "frozen": sorted(updating.frozen),
        "loss": [
            _digest([cost.graph.json.encode()]) if cost.graph else [cost.kind, *cost.levels]
            for cost in objective.costs
        ],
        "loss_weights": objective.loss_weights,
        "class_weights": [_class_weights(each.weights) for each in objective.classes],
        "ignore": [_plain(each.ignored) for each in objective.classes],
        "sample_weights": _digest(held.weights()) if held and held.sample_weights else None,
        "validation": validated,
        "monitor": monitor.key,
        "maximize": monitor.maximize,
    }
    if held and not monitor.key.startswith(VALIDATION):
        settings["training data"] = _digest(held.arrays())
    return json.loads(json.dumps(settings, default=_fields))


def compare(resumed: Checkpoint, now: Mapping[str, Any], epochs: int | None) -> bool:
    """Refuses or warns of what differs, and says whether the best epoch so far still stands."""
    done, before = resumed.epoch, {**now, **_IMPLIED, **resumed._settings}
    if before["optimizer"]["kind"] != now["optimizer"]["kind"]:
        raise OptionError(
            f"The checkpoint holds the state of {before['optimizer']['kind']}, but the optimizer "
            f"is {now['optimizer']['kind']}. Pass the same optimizer, or start afresh from "
            "checkpoint.model."
        )
    if epochs is not None and epochs < done:
        raise OptionError(
            f"epochs counts from the start of the run, and the checkpoint has finished {done}, "
            f"got {epochs}. For that many more, pass epochs={done + epochs}."
        )
    changed = [key for key in now if before[key] != now[key]]
    stands = _CRITERIA.isdisjoint(changed)
    if changed:
        _warn(" and ".join(changed), stands)
    return stands


def reproduces(recorded: Record, figures: Record, monitor: Monitor) -> bool:
    """Whether the checkpoint's weights score as they did. If not, it warns.

    This finds what no setting shows: other validation data, or a metric that was rewritten.
    """
    for key in (DEFAULT_MONITOR, monitor.key):
        if key in figures and key in recorded:
            then, now = recorded[key], figures[key]
            if not np.isclose(now, then, rtol=_ROUNDING, atol=1e-8, equal_nan=True):
                found = f"its {key} was {then:.6g}, and is now {now:.6g}"
                _warn(f"validation set, loss or metric ({found})", stands=False)
                return False
    return True


def _warn(what: str, stands: bool) -> None:
    afresh = " The best epoch will be chosen among the new ones alone."
    warnings.warn(
        f"The checkpoint was made with another {what}, so this run will not match an unbroken one."
        + afresh * (not stands),
        stacklevel=checks.caller_level(),
    )


def _class_weights(given: Any) -> str | None:
    if given is None:
        return None
    pairs = given.items() if hasattr(given, "items") else enumerate(given)
    table = sorted((str(_plain(key)), float(np.float32(weight))) for key, weight in pairs)
    return _digest([json.dumps([pair for pair in table if pair[1] != 1]).encode()])


def _plain(label: Any) -> str | float | None:
    return label if label is None or isinstance(label, str) else float(label)


def _digest(parts: Iterable[Any]) -> str:
    digest = hashlib.sha256()
    for part in parts:
        digest.update(part)
    return digest.hexdigest()


def _fields(value: object) -> object:
    """A built-in optimizer's or schedule's settings, or the name of a user's schedule."""
    built_in = type(value).__module__.partition(".")[0] == "dflow"
    return vars(value) if built_in else type(value).__name__
