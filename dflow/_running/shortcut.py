"""The commonest kind of stream step, without the checks that cost more than the step itself."""

from typing import Any

import numpy as np

from dflow._arrays import Floats, as_real
from dflow._blueprint.graph import Graph
from dflow._jvm import bridge
from dflow._running.state import State, StateLayout

# Beyond these sizes the general checks are lost in the work, and they know the limits.
_MOST_ROWS = 256
_WIDEST = 2**16


class Shortcut:
    """Steps a causal network of one sequence of numbers and one output, from its own last state."""

    def __init__(self, graph: Graph, layout: StateLayout, handle: Any) -> None:
        (first, *others), output = graph.inputs.values(), next(iter(graph.outputs.values()))
        small = max(first.shape.width, output.shape.width, layout.row_size) <= _WIDEST
        suits = small and not (others or first.shape.ids or graph.named_outputs)
        self._input_width = first.shape.width if suits else None
        self._output_width = output.shape.width
        self._layout = layout
        self._handle = handle

    def step(self, x: Any, state: Any) -> tuple[Floats, State] | None:
        """None if the arguments are in any way unusual: wrong ones need the general checks."""
        if type(state) is not State or state._layout is not self._layout:
            return None
        rows = state._rows
        if type(x) is not np.ndarray or x.shape != (rows, self._input_width):
            return None
        if not 0 < rows <= _MOST_ROWS or x.dtype.char not in "fd":
            return None
        x, y = as_real("x", x, np.float32), np.empty((rows, self._output_width), np.float32)
        last, address = self._layout.blank(rows), bridge.address
        addresses = address(x), address(state._flat), address(y), address(last._flat)
        done = bridge.call("bridge.Shortcut.advance", self._handle, rows, *addresses)
        return (y, last) if done else None
