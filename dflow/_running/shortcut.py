"""The commonest kind of stream step, without the checks that cost more than the step itself."""

from typing import Any

import numpy as np

from dflow._arrays import Floats, as_real
from dflow._blueprint.graph import Graph
from dflow._jvm import bridge
from dflow._running.port import Port
from dflow._running.state import State, StateLayout

# Beyond these sizes the general checks are lost in the work, and they know the limits.
_MOST_ROWS = 256
_WIDEST = 2**16


class Shortcut:
    """Steps a causal network of one sequence of numbers and one output, from its model's state."""

    def __init__(self, graph: Graph, layout: StateLayout, handle: Any) -> None:
        (first, *others), output = graph.inputs.values(), next(iter(graph.outputs.values()))
        small = max(first.shape.width, output.shape.width, layout.row_size) <= _WIDEST
        suits = small and not (others or first.shape.ids or graph.named_outputs)
        self._input_width = first.shape.width if suits else None
        self._output_width = output.shape.width
        self._idle: dict[str, Port] = {}
        self._layout = layout
        self._handle = handle

    def step(self, x: Any, state: Any) -> tuple[Floats, State] | None:
        """None if the arguments are in any way unusual: wrong ones need the general checks."""
        if type(state) is not State or state._layout is None:
            return None
        if state._layout is not self._layout:  # Restored from bytes, say.
            own = self._layout
            if state.digest != own.digest or state._layout.extents != own.extents:
                return None
            state = own.filled([state[name] for name in own.extents], state._rows)
        rows = state._rows
        if type(x) is not np.ndarray or x.shape != (rows, self._input_width):
            return None
        if not 0 < rows <= _MOST_ROWS or x.dtype.char not in "fd":
            return None
        # Taking the port out of the dict keeps it from other threads.
        port = self._idle.pop("port", None)
        if port is None or port.rows != rows:
            widths = x.shape[1], self._layout.row_size, self._output_width
            port = Port(self._handle, rows, widths)
        port.x[...] = x if x.itemsize == 4 else as_real("x", x, np.float32)
        port.state[...] = state._flat
        if not bridge.call("bridge.StepPort.step", port.handle):
            return None
        result = port.y.copy(), self._layout.holding(port.state.copy(), rows)
        self._idle["port"] = port
        return result
