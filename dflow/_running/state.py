"""What a network remembers between calls."""

from __future__ import annotations

from collections.abc import Mapping
from functools import cached_property
from typing import Any

import numpy as np

from dflow import _checks as checks
from dflow._arrays import Arrays, Floats, finite, sealed
from dflow._data.names import check_keys


class State(Arrays):
    """An immutable mapping from names such as "lstm.h" to `[depth, batch, width]` arrays.

    A recurrent layer has "h", and an LSTM "c" too, with one slice for each layer and direction.
    A causal convolution has "history": its last input steps, oldest first.
    """

    # A network's own state is one flat array, which is cut into entries only if someone looks.
    _layout: StateLayout | None = None
    _rows: int
    _flat: Floats

    @cached_property
    def _arrays(self) -> dict[str, Floats]:  # type: ignore[override]
        assert self._layout is not None
        entries = self._layout.entries(sealed(self._flat), self._rows)
        return dict(zip(self._layout.extents, entries, strict=True))


class StateLayout:
    """The depth and width of each entry of one network's state, in the order that frames use."""

    def __init__(self, extents: Mapping[str, tuple[int, int]]) -> None:
        self.extents = extents
        self.absent = [None] * len(extents)
        self.row_size = sum(depth * width for depth, width in extents.values())

    def blank(self, rows: int) -> State:
        """A state whose values are still to be written."""
        return self.holding(np.empty(rows * self.row_size, np.float32), rows)

    def holding(self, flat: Floats, rows: int) -> State:
        """The state that takes over an array with all its entries."""
        state = State.__new__(State)
        state._layout, state._rows, state._flat = self, rows, flat
        return state

    def frame(self, state: State) -> list[Floats]:
        """The entries of a state that `blank` made."""
        return self.entries(state._flat, state._rows)

    def entries(self, flat: Floats, rows: int) -> list[Floats]:
        entries, start = [], 0
        for depth, width in self.extents.values():
            end = start + depth * rows * width
            entries.append(flat[start:end].reshape(depth, rows, width))
            start = end
        return entries

    def read(self, subject: str, given: Any, rows: int) -> list[Floats | None]:
        """Each entry of a caller's state, or None where it is not given."""
        if given is None:
            return [*self.absent]
        if not isinstance(given, Mapping):
            expected = f"a mapping with any of the keys {list(self.extents)}"
            raise checks.refuse(subject, expected, given)
        check_keys(subject, "state entry", given, self.extents)
        axes = " (depth, batch, width)"
        return [
            finite(f"{subject}[{name!r}]", given[name], (depth, rows, width), axes)
            if name in given
            else None
            for name, (depth, width) in self.extents.items()
        ]
