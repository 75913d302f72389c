"""The only owners of native memory."""

import os
from collections.abc import Iterable, Mapping
from typing import Any, NoReturn

from dflow._base import checks
from dflow._base.errors import ClosedError, OptionError
from dflow._blueprint.blueprint import graph_of
from dflow._jvm import bridge, nvidia, start
from dflow._jvm.surroundings import guard_fault_handlers
from dflow._model.model import Model, need_model
from dflow._running.compiled import Compiled
from dflow._running.network import Network
from dflow._running.objective.objective import Objective
from dflow._running.updates.optimizers import DEFAULT_OPTIMIZER, Optimizer
from dflow._running.updates.trainer import Trainer, Updating
from dflow._running.updates.training import Training

MAX_THREADS = 1024

# A scope's device, thread count and precision.
Settings = tuple[str, int, str]


class Scope:
    """Owns every native buffer and primitive made in it. Open one with `scope`.

    It closes at the end of a `with`, on `close()`, or when nothing refers to it or its networks.

    >>> scope = d.scope(threads=1)
    >>> scope
    <open Scope: device='cpu', threads=1, precision='float32'>
    """

    @checks.public
    def __init__(self, device: str, threads: int, precision: str = "float32") -> None:
        self._settings = f"device={device!r}, threads={threads}, precision={precision!r}"
        self._open = True
        if device == "cuda":
            nvidia.preload()
        if start.running():
            guard_fault_handlers()
        self._handle = bridge.call("open", device, threads, precision)
        self._close = bridge.closer(self, self._handle)

    @checks.public
    def compile(self, model: Model) -> Network:
        """Puts a model's weights in this scope, ready to run on `[batch, ...]` of any size.

        >>> net = d.scope().compile(d.init(pipe(d.sequence(3), d.gru(8))))
        >>> net(np.ones((2, 5, 3))).shape
        (2, 5, 8)
        """
        return Network(compile_in(self, need_model("compile", model)))

    @checks.public
    def train(
        self,
        model: Model,
        *,
        loss: Any,
        optimizer: Optimizer = DEFAULT_OPTIMIZER,
        seed: int = 0,
        frozen: str | Iterable[str] = (),
        loss_weights: Mapping[str, float] | None = None,
        class_weights: Any = None,
        ignore: Any = None,
    ) -> Training:
        """Starts to train a copy of a model, one `[batch, ...]` at a time, as `fit` would.

        The options are those of `epochs`. Here `seed` fixes only the dropout masks.

        >>> model = d.init(pipe(d.sequence(3), d.gru(8), d.abbreviate(), d.dense(2)))
        >>> with d.scope() as scope:
        ...     training = scope.train(model, loss="cross_entropy", optimizer=d.adam(0.01))
        ...     losses = [training.step(np.ones((2, 5, 3)), [1, 1]) for _ in range(10)]
        ...     trained = training.model()
        >>> losses[-1] < losses[0]
        True
        """
        graph = graph_of(need_model("train", model).blueprint)
        objective = Objective(graph, loss, loss_weights, class_weights, ignore)
        updating = Updating.checked(model, optimizer, frozen, seed)
        return Training(Trainer(compile_in(self, model), objective, updating))

    def close(self) -> None:
        """Waits for running calls, then frees everything, newest first. Twice is harmless.

        >>> scope = d.scope(threads=1)
        >>> scope.close()
        >>> scope
        <closed Scope: device='cpu', threads=1, precision='float32'>
        """
        self._open = False
        self._close()

    def __enter__(self) -> "Scope":
        if not self._open:
            raise ClosedError("This scope is closed. Open a new one.")
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def __reduce__(self) -> NoReturn:
        raise OptionError("A scope cannot be copied or pickled. Send the model instead.")

    def __repr__(self) -> str:
        return f"<{'open' if self._open else 'closed'} Scope: {self._settings}>"


def handle_of(scope: Scope) -> Any:
    """The Java object behind a scope."""
    return scope._handle


def describe_device(scope: Scope) -> str:
    return str(bridge.call("describe", handle_of(scope)))


def compile_in(scope: Scope, model: Model) -> Compiled:
    return Compiled(scope, handle_of(scope), model)


def check_settings(device: str, threads: int | None, precision: str) -> Settings:
    checks.choice("device", device, ("cpu", "cuda"))
    checks.choice("precision", precision, ("float32", "tf32", "bfloat16", "int8"))
    if threads is None:
        usable = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else None
        threads = min(usable or os.cpu_count() or 1, MAX_THREADS)
    return device, checks.count("threads", threads, most=MAX_THREADS), precision


@checks.public
def scope(*, device: str = "cpu", threads: int | None = None, precision: str = "float32") -> Scope:
    """Opens a scope, starting the JVM if need be. Use it in a `with`, or at a prompt without.

    device: "cpu", or "cuda" for the first visible NVIDIA GPU.
    threads: how many each call may use on the CPU; by default, the cores that this process may use.
    precision: of the factors in matrix products: "float32", "bfloat16", on a GPU "tf32", or for
    inference on the CPU "int8".

    >>> with d.scope(threads=1) as scope:
    ...     net = scope.compile(d.init(pipe(d.sequence(3), d.gru(8))))
    ...     net(np.ones((2, 5, 3))).shape
    (2, 5, 8)
    """
    return Scope(*check_settings(device, threads, precision))


@checks.public
def memory() -> int:
    """The bytes of native buffers in all open scopes, a GPU's too. This never starts the JVM.

    >>> before = d.memory()
    >>> net = d.scope().compile(d.init(pipe(d.sequence(3), d.gru(8))))
    >>> d.memory() > before
    True
    """
    return int(bridge.call("liveBytes")) if start.running() else 0
