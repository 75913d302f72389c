"""What a network remembers between calls."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from dflow import _checks as checks
from dflow._arrays import Arrays, Floats, finite
from dflow._data.names import check_keys

# The depth and width of each entry, in the order that frames use.
Extents = Mapping[str, tuple[int, int]]


class State(Arrays):
    """An immutable mapping from names such as "lstm.h" to `[depth, batch, width]` arrays.

    A recurrent layer has "h", and an LSTM "c" too, with one slice for each layer and direction.
    A causal convolution has "history": its last input steps, oldest first.
    """


def read_state(subject: str, extents: Extents, given: Any, rows: int) -> list[Floats | None]:
    """Each entry, or None where it is not given."""
    if given is None:
        return [None] * len(extents)
    if not isinstance(given, Mapping):
        raise checks.refuse(subject, f"a mapping with any of the keys {list(extents)}", given)
    check_keys(subject, "state entry", given, extents)
    axes = " (depth, batch, width)"
    return [
        finite(f"{subject}[{name!r}]", given[name], (depth, rows, width), axes)
        if name in given
        else None
        for name, (depth, width) in extents.items()
    ]


def blank_state(extents: Extents, rows: int) -> list[Floats]:
    return [np.empty((depth, rows, width), np.float32) for depth, width in extents.values()]


def as_state(extents: Extents, arrays: list[Floats]) -> State:
    return State._adopt(dict(zip(extents, arrays, strict=True)))
