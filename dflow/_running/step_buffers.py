"""Arrays that Java knows the addresses of, through which stream steps pass."""

from typing import Any

import numpy as np

from dflow._jvm import bridge


class StepBuffers:
    """For one number of rows, and one thread at a time. A step replaces `state` in place."""

    def __init__(self, network: Any, rows: int, widths: tuple[int, int, int]) -> None:
        """`widths` are those of the input, the whole state and the output."""
        self.rows = rows
        self.x, state, self.y = arrays = [np.empty((rows, width), np.float32) for width in widths]
        self.state = state.reshape(-1)
        self.handle = bridge.call_with("bridge.StepBuffers.open", arrays, network, rows)
