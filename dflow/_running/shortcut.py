"""The commonest kinds of call, without the general checks that can cost more than the work."""

from typing import Any

import numpy as np

from dflow._base import memory
from dflow._base.arrays import Floats, as_real
from dflow._base.checks import MAX_SIZE
from dflow._blueprint.graph import Graph
from dflow._jvm import bridge
from dflow._running.state import State, StateLayout
from dflow._running.step_buffers import StepBuffers

# Beyond these sizes the general checks are lost in the work, and they know the limits.
_MOST_ROWS = 256
_WIDEST = 2**16


class Shortcut:
    """Runs a network of one sequence of numbers and one output.

    Each method gives None if its arguments are at all unusual: wrong ones need the general checks.
    """

    def __init__(self, graph: Graph, layout: StateLayout, handle: Any) -> None:
        (first, *others), output = graph.inputs.values(), next(iter(graph.outputs.values()))
        small = max(first.shape.size, output.shape.size, layout.row_size) <= _WIDEST
        flat = len(first.shape.dims) == len(output.shape.dims) == 1
        suits = (
            small
            and first.shape.sequence
            and not (others or first.shape.ids or graph.named_outputs)
        )
        self._input_width = first.shape.width if suits and flat else None
        steps = suits and not (graph.obstacle or graph.horizons)
        self._step_shapes = (first.shape.dims, output.shape.dims) if steps else None
        self._keeps_lengths = not any(node.outline.lengths for node in graph.nodes)
        self._gives_sequences = output.shape.sequence
        self._output_width = output.shape.width
        self._idle: dict[str, StepBuffers] = {}
        self._layout = layout
        self._handle = handle

    def predict(self, x: Any, lengths: Any) -> Floats | None:
        """Java reads the padded array where it lies, and pads the result."""
        if type(x) is not np.ndarray or x.shape[2:] != (self._input_width,):
            return None
        rows, steps, _ = x.shape
        shape = (rows, steps) if self._gives_sequences else (rows,)
        fits = 0 < rows * steps * max(x.shape[2], self._output_width) <= MAX_SIZE
        if not (fits and self._keeps_lengths and x.dtype == np.float32 and x.flags.c_contiguous):
            return None
        if lengths is not None:
            if type(lengths) is not np.ndarray or lengths.shape != (rows,):
                return None
            if lengths.dtype.kind != "i":
                return None
            if lengths.itemsize > 4:  # Those that int32 cannot hold must still be out of range.
                lengths = lengths.clip(-1, steps + 1)
            lengths = np.ascontiguousarray(lengths, np.int32)
        if not (x.flags.aligned and np.isfinite(x).all()):
            return None
        y = memory.empty(*shape, self._output_width)
        done = bridge.call_with("bridge.Padded.run", (x, lengths, y), self._handle, rows, steps)
        return y if done else None

    def step(self, x: Any, state: Any) -> tuple[Floats, State] | None:
        """For a causal network, from its own model's state."""
        if self._step_shapes is None or (unpacked := self._layout.unpack(state)) is None:
            return None
        flat, rows = unpacked
        if type(x) is not np.ndarray or x.shape != (rows, *self._step_shapes[0]):
            return None
        if not 0 < rows <= _MOST_ROWS or x.dtype.char not in "fd":
            return None
        # Taking the buffers out of the dict keeps it from other threads.
        buffers = self._idle.pop("buffers", None)
        if buffers is None or buffers.rows != rows:
            buffers = StepBuffers(self._handle, rows, *self._step_shapes, self._layout.row_size)
        buffers.x[...] = x if x.itemsize == 4 else as_real("x", x, np.float32)
        buffers.state[...] = flat
        if not bridge.call("bridge.StepBuffers.step", buffers.handle):
            return None
        result = buffers.y.copy(), self._layout.holding(buffers.state.copy(), rows)
        self._idle["buffers"] = buffers
        return result
