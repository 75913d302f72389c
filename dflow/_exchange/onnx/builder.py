"""An ONNX graph as it is being written, and the time axes of its values."""

from __future__ import annotations

from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
import onnx
from numpy.typing import NDArray
from onnx import helper, numpy_helper


class GraphBuilder:
    """Values are known by their names."""

    def __init__(self) -> None:
        self.nodes: list[onnx.NodeProto] = []
        self.constants: dict[str, onnx.TensorProto] = {}
        # What the names of new values start with: the layer that is being written.
        self.prefix = ""

    def add(self, operator: str, *inputs: Any, **attributes: Any) -> str:
        """A node with one output. An input is a value's name, None, or a constant."""
        return self.add_several(1, operator, *inputs, **attributes)[0]

    def add_several(self, count: int, operator: str, *inputs: Any, **attributes: Any) -> list[str]:
        names = [x if isinstance(x, str) else "" if x is None else self.constant(x) for x in inputs]
        name = f"{self.prefix}/{operator}_{len(self.nodes)}"
        outputs = [f"{name}:{position}" for position in range(count)]
        self.nodes.append(helper.make_node(operator, names, outputs, name, **attributes))
        return outputs

    def constant(self, value: Any, name: str | None = None) -> str:
        """Numbers are float32, and whole numbers int64."""
        array = np.asarray(value)
        name = name or f"{self.prefix}/constant_{len(self.constants)}"
        typed = array.astype(np.float32 if array.dtype.kind == "f" else np.int64)
        self.constants[name] = numpy_helper.from_array(typed, name)
        return name


@dataclass(frozen=True, eq=False)
class Steps:
    """The time axis of `[batch, time, width]` values.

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
    def positions(self) -> str:
        return self.builder.add("Range", 0, self.builder.add("Squeeze", self.room), 1)

    @cached_property
    def real(self) -> str:
        """`[batch, time]`: true before each row's end."""
        return self.builder.add("Less", self.positions, self.column)

    @cached_property
    def filled(self) -> str:
        """`[batch, 1]`: true for each row that has steps."""
        return self.builder.add("Greater", self.column, 0)

    def masked(self, value: str, padding: float = 0.0) -> str:
        add = self.builder.add
        return add("Where", add("Unsqueeze", self.real, [2]), value, padding)

    def resized(self, value: str, size: str) -> str:
        """Cut or padded at the end."""
        add = self.builder.add
        if size == self.room:
            return value
        more = add("Max", add("Sub", size, self.room), 0)
        return add("Slice", self.padded(value, [0], more), [0], size, [1])

    def padded(self, value: str, before: Any, after: Any) -> str:
        add = self.builder.add
        return add("Pad", value, add("Concat", [0], before, [0, 0], after, [0], axis=0))

    def pick(self, value: str, steps: str) -> str:
        """Each row's own steps, given as `[batch, count]`."""
        add = self.builder.add
        return add("GatherND", value, add("Unsqueeze", steps, [2]), batch_dims=1)


@dataclass(frozen=True)
class Value:
    """steps: None for a vector. backward: the columns that ran backward, if any can have."""

    name: str
    steps: Steps | None = None
    backward: NDArray[np.bool_] | None = None
