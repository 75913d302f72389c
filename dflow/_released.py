"""Opens the first release's pickles, which name private modules and functions that have changed."""

import sys
import warnings
from functools import partial
from typing import Any

from dflow._blueprint.layer import Layer
from dflow._data.pipelines import clock, table, timeline, windows
from dflow._layers import (
    centering,
    combinators,
    convolution,
    recurrent,
    scaling,
    scan,
    stepwise,
    text,
    time,
)

_MOVED = {"_pipelines": (clock, table, timeline, windows), "_preprocessing": (scaling, text)}

# A layer held its shape rule, by one of these names. The table of kinds has taken their place.
_RULES = {
    convolution: ("_convolution",),
    stepwise: (
        "_affine",
        "_columns",
        "_dense",
        "_embedding",
        "_labels",
        "_layer_norm",
        "_unchanged",
    ),
    time: ("_repeat", "_reverse", "_summary", "_unflatten"),
}


def _rebuilt(apply: Any, name: str | None) -> Any:
    """The layer that applied this function in the first release, or None if it is today's."""
    if not isinstance(apply, partial):
        return None
    call: Any = apply.func.__module__.rpartition(".")[2], apply.func.__name__, *apply.args
    match call:
        case "layer", "_apply", kind, _, options:
            (make,) = {getattr(module, kind) for module in _RULES if hasattr(module, kind)}
            return make(**options, name=name)
        case "recurrent", "_apply", kind, options, None | recurrent.FinalState() as initial:
            return getattr(recurrent, kind)(**options, initial=initial, name=name)
        case "scan", "_apply", step, options, None | recurrent.FinalState() as initial:
            return scan.scan(step, **options, initial=initial, name=name)
        case "text", "_apply", dict() as options:
            return text.word_feature(**options, name=name)
        case "combinators", "_shared", layer, dict():
            return combinators.shared(layer, name=name)
    return None


def _unpickle_layer(layer: Layer, state: dict[str, Any]) -> None:
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", UserWarning)  # What is stored opens quietly.
        today = _rebuilt(state["_apply"], state["_name"])
    vars(layer).update(vars(today) if today else state)


def _unpickle_windows(value: windows.Windows, state: dict[str, Any]) -> None:
    """Windows held the fields of their index themselves."""
    if "_index" not in state:
        fields = {name.removeprefix("_"): field for name, field in state.items()}
        state = {"_index": windows.WindowIndex(**fields)}
    vars(value).update(state)


def install() -> None:
    for package, modules in _MOVED.items():
        for module in modules:
            sys.modules[f"dflow.{package}.{module.__name__.rpartition('.')[2]}"] = module
    for module, names in _RULES.items():
        vars(module).update({name: None for name in names if name not in vars(module)})
    vars(scaling)["_center"] = centering.center
    Layer.__setstate__ = _unpickle_layer  # type: ignore[attr-defined]
    windows.Windows.__setstate__ = _unpickle_windows  # type: ignore[attr-defined]
