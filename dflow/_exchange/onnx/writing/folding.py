"""Lets a layer that takes `[batch, time, width]` run at each position of any leading axes."""

import math
from dataclasses import replace

from dflow._exchange.onnx.writing.axes import reshape
from dflow._exchange.onnx.writing.values import Steps, Value
from dflow._exchange.onnx.writing.writer import Call


class Folding:
    """The sequence `x` with a row for each position, and the way there and back for its state."""

    def __init__(self, call: Call, x: Value) -> None:
        assert x.steps
        self._call, self._positions = call, math.prod(x.dims[:-1])
        add, width = call.add, x.dims[-1]
        self.x, self.steps = reshape(call, x, [width] if self._positions == 1 else x.dims), x.steps
        if self._positions > 1:
            self._rows = add("Mul", call.writer.rows, self._positions)
            by_row = add(
                "Transpose", reshape(call, x, (self._positions, width)).name, perm=[0, 2, 1, 3]
            )
            name = add("Reshape", by_row, add("Concat", self._rows, x.steps.room, [width], axis=0))
            lengths = add("Reshape", add("Tile", x.steps.column, [1, self._positions]), self._rows)
            self.steps = replace(x.steps, lengths=lengths)
            self.x = Value(name, (width,), self.steps)

    def first_state(self, key: str) -> str | None:
        entry = self._call.first_state(key)
        if entry is None or self._positions == 1:
            return entry
        depth, size = self._call.node.outline.state[key]
        shape = self._call.add("Concat", [depth], self._rows, [size // self._positions], axis=0)
        return self._call.add("Reshape", entry, shape)

    def end_in(self, key: str, entry: str) -> None:
        call, (depth, size) = self._call, self._call.node.outline.state[key]
        if self._positions > 1:
            shape = call.add("Concat", [depth], call.writer.rows, [size], axis=0)
            entry = call.add("Reshape", entry, shape)
        call.end_in(key, entry)

    def unfolded(self, y: str, steps: Steps) -> Value:
        """The layer's result, from the one for the folded rows on the folded `steps`."""
        call, add, dims = self._call, self._call.add, self._call.node.shape.dims
        if self._positions == 1:
            return reshape(call, Value(y, dims[-1:], steps), dims)
        rows = add("Concat", call.writer.rows, [self._positions], axis=0)
        y = add("Reshape", y, add("Concat", rows, steps.room, dims[-1:], axis=0))
        steps = replace(
            steps, lengths=add("Gather", add("Reshape", steps.lengths, rows), 0, axis=1)
        )
        y = add("Transpose", y, perm=[0, 2, 1, 3])
        return reshape(call, Value(y, (self._positions, dims[-1]), steps), dims)
