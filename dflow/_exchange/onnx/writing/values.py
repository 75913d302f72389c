"""What flows between the layers of a graph that is being written."""

from __future__ import annotations

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import NDArray

from dflow._exchange.onnx.writing.builder import GraphBuilder


@dataclass(frozen=True, eq=False)
class Steps:
    """The time axis of `[batch, time, ...]` values.

    lengths: `[batch]`.
    size: `[1]`, the steps of a padded result.
    room: `[1]`, the steps that values have. That is more where an operator needs one to work on.
    """

    builder: GraphBuilder
    lengths: str
    size: str
    room: str

    @cached_property
    def column(self) -> str:
        """The lengths as `[batch, 1]`."""
        return self.builder.add("Unsqueeze", self.lengths, [1])

    @cached_property
    def real(self) -> str:
        """`[batch, time]`: true before each row's end."""
        add = self.builder.add
        return add("Less", add("Range", 0, add("Squeeze", self.room), 1), self.column)

    @cached_property
    def filled(self) -> str:
        """`[batch, 1]`: true for each row that has steps."""
        return self.builder.add("Greater", self.column, 0)

    def masked(self, x: Value, padding: float = 0.0) -> Value:
        real = unsqueezed(self.builder, self.real, 2, len(x.dims))
        return replace(x, name=self.builder.add("Where", real, x.name, padding))

    def resized(self, x: Value, size: str) -> str:
        """Cut or padded at the end."""
        add = self.builder.add
        if size == self.room:
            return x.name
        more = add("Max", add("Sub", size, self.room), 0)
        return add("Slice", self.padded(x, [0], more), [0], size, [1])

    def padded(self, x: Value, before: Any, after: Any) -> str:
        # ONNX Runtime's optimizer misreads a Pad that names its axes, so this lists them all.
        add, inner = self.builder.add, [0] * len(x.dims)
        return add("Pad", x.name, add("Concat", [0], before, [*inner, 0], after, inner, axis=0))

    def pick(self, value: str, steps: str) -> str:
        """Each row's own steps, given as `[batch, count]`."""
        add = self.builder.add
        return add("GatherND", value, add("Unsqueeze", steps, [2]), batch_dims=1)


@dataclass(frozen=True)
class Value:
    """`[batch, time, *dims]`, or `[batch, *dims]` if it has no steps.

    fixed: it is the same for every row, and its first axis has size 1.
    backward: of the shape `dims`, true for what ran backward in time. None means nothing did.
    """

    name: str
    dims: tuple[int, ...]
    steps: Steps | None = None
    fixed: bool = False
    backward: NDArray[np.bool_] | None = None

    @property
    def outer_axes(self) -> int:
        return 2 if self.steps else 1

    @property
    def directions(self) -> NDArray[np.bool_]:
        return np.broadcast_to(False, self.dims) if self.backward is None else self.backward


def unsqueezed(builder: GraphBuilder, value: str, position: int, count: int) -> str:
    """With so many new axes of size 1, from a position on."""
    axes = range(position, position + count)
    return builder.add("Unsqueeze", value, axes) if axes else value
