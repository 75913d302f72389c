"""The only owners of native memory."""

import os
from types import TracebackType
from typing import NoReturn

from dflow import _checks as checks
from dflow._errors import OptionError
from dflow._jvm import bridge, nvidia, start
from dflow._model import Model, need_model
from dflow._running.network import Network

MAX_THREADS = 1024

# A scope's device, thread count and precision.
Settings = tuple[str, int, str]


class Scope:
    """Owns every native buffer and primitive made in it. Open one with `scope`."""

    @checks.public
    def __init__(self, device: str, threads: int, precision: str = "float32") -> None:
        self._description = f"Scope(device={device!r}, threads={threads}, precision={precision!r})"
        if device == "cuda":
            nvidia.preload()
        self._handle = bridge.call("open", device, threads, precision)
        self._close = bridge.closer(self, self._handle)

    @checks.public
    def compile(self, model: Model) -> Network:
        """Puts a model's weights in this scope, ready to run."""
        return Network(self, self._handle, need_model("compile", model))

    def close(self) -> None:
        """Waits for running calls, then frees everything, newest first. Twice is harmless."""
        self._close()

    def _describe(self) -> str:
        return str(bridge.call("describe", self._handle))

    def __enter__(self) -> "Scope":
        self._describe()  # Raises ClosedError if this scope has been closed.
        return self

    def __exit__(
        self,
        kind: type[BaseException] | None,
        error: BaseException | None,
        traceback: TracebackType | None,
    ) -> None:
        self.close()

    def __reduce__(self) -> NoReturn:
        raise OptionError("A scope cannot be copied or pickled. Send the model instead.")

    def __repr__(self) -> str:
        return self._description


def check_settings(device: str, threads: int | None, precision: str) -> Settings:
    checks.choice("device", device, ("cpu", "cuda"))
    checks.choice("precision", precision, ("float32", "tf32", "bfloat16"))
    if threads is None:
        usable = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else None
        threads = min(usable or os.cpu_count() or 1, MAX_THREADS)
    return device, checks.count("threads", threads, most=MAX_THREADS), precision


@checks.public
def scope(*, device: str = "cpu", threads: int | None = None, precision: str = "float32") -> Scope:
    """Opens a scope, starting the JVM if need be.

    device: "cpu", or "cuda" for the first visible NVIDIA GPU.
    threads: how many each call may use on the CPU; by default, the cores that this process may use.
    precision: of the factors in matrix products: "float32", "bfloat16" or, on a GPU, "tf32".

    >>> with d.scope(threads=1) as scope:
    ...     net = scope.compile(d.init(pipe(d.sequence(3), d.gru(8))))
    ...     net(np.ones((2, 5, 3))).shape
    (2, 5, 8)
    """
    return Scope(*check_settings(device, threads, precision))


@checks.public
def memory() -> int:
    """The bytes of native buffers in all open scopes, a GPU's too. This never starts the JVM."""
    return int(bridge.call("liveBytes")) if start.running() else 0
