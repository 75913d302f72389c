"""Arrays that Java knows the addresses of, through which stream steps pass."""

from typing import Any

import numpy as np

from dflow._jvm import bridge


class StepBuffers:
    """For one number of rows, and one thread at a time. A step replaces `state` in place."""

    def __init__(
        self, network: Any, rows: int, x: tuple[int, ...], y: tuple[int, ...], state_size: int
    ) -> None:
        """The shapes and the size are those of one row."""
        self.rows = rows
        self.x, state, self.y = arrays = [
            np.empty((rows, *dims), np.float32) for dims in (x, [state_size], y)
        ]
        self.state = state.reshape(-1)
        self.handle = bridge.call_with("bridge.StepBuffers.open", arrays, network, rows)
