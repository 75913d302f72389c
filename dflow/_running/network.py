"""A model compiled in a scope."""

import json
import time
from collections.abc import Callable, Iterable, Mapping
from datetime import timedelta
from typing import Any, NoReturn

import numpy as np

from dflow import _checks as checks
from dflow._arrays import Floats
from dflow._data.feed import Feed, FeedReader
from dflow._errors import OptionError
from dflow._file import _digest
from dflow._jvm import bridge
from dflow._model import Model
from dflow._objective.objective import Objective
from dflow._objective.targets import read_targets
from dflow._running.explanation import Execution, Explanation
from dflow._running.keyed import KeyedStreams
from dflow._running.pullback import Pullback
from dflow._running.shortcut import Shortcut
from dflow._running.state import State, StateLayout, unowned
from dflow._running.stream import Stream

NO_DROPOUT = -1


class Network:
    """A model's weights in a scope. Make one with `Scope.compile`. Threads may share it.

    In every method, `x` is a list of sequences or one padded array with optional `lengths`, or for
    several inputs a dict of those. Results take the form of `x`.
    """

    def __init__(self, scope: object, device: Any, model: Model) -> None:
        self._scope = scope  # A scope closes itself when nothing refers to it.
        self._model = model
        self._graph = graph = model.blueprint._graph
        self._reader = FeedReader(graph)
        program = bridge.call("parse", graph.json)
        self._parameters = [str(name) for name in bridge.call("parameterNames", program)]
        keys = map(str, bridge.call("stateNames", program))
        self._state = StateLayout(
            {key: graph.state[key] for key in keys},
            lambda: _digest({"dflow.blueprint": graph.json}, model.params),
        )
        values = [model.params[name] for name in self._parameters]
        self._handle = bridge.call_with("compile", values, device, program)
        self._shortcut = Shortcut(graph, self._state, self._handle)
        self._close = bridge.closer(self, self._handle)

    @checks.public
    def __call__(self, x: Any, lengths: Any = None) -> Any:
        """The output for a batch, starting from a state of zeros."""
        feed = self._reader.read(x, lengths)
        return feed.restore(self._predict(feed))

    @checks.public
    def run(
        self, x: Any, lengths: Any = None, state: Mapping[str, Any] | None = None
    ) -> tuple[Any, State]:
        """The output, and each row's state after its last step. A missing entry starts as zeros.

        >>> with d.scope() as scope:
        ...     net = scope.compile(d.init(pipe(d.sequence(3), d.lstm(8))))
        ...     y, state = net.run(np.ones((2, 5, 3)))
        ...     y, state = net.run(np.ones((2, 4, 3)), state=state)
        >>> state
        State({'lstm.h': [1, 2, 8], 'lstm.c': [1, 2, 8]})
        """
        feed = self._reader.read(x, lengths)
        outputs, last, _ = self._forward("run", feed, state)
        return feed.restore(outputs), last

    @checks.public
    def step(self, x: Any, state: Mapping[str, Any] | None = None) -> tuple[Any, State]:
        """One step of a stream: `x` and the output have no time axis. A state of None starts one.

        A model that needs the future, or the whole sequence, is refused.

        >>> with d.scope() as scope:
        ...     net = scope.compile(d.init(pipe(d.sequence(3), d.gru(8))))
        ...     y, state = net.step(np.ones((2, 3)), None)
        ...     net.step(np.ones((2, 3)), state)[0].shape
        (2, 8)
        """
        self._graph.need_causal("step")
        if result := self._shortcut.step(x, state):
            return result
        feed = self._reader.read(x, None, one_step=True)
        outputs, last, _ = self._forward("run", feed, state)
        return feed.as_result(outputs), last

    @checks.public
    def stream(self, items: Iterable[Any], state: Mapping[str, Any] | None = None) -> Stream:
        """`step` as a lazy function over an iterable. An item may leave out the batch axis.

        >>> with d.scope() as scope:
        ...     net = scope.compile(d.init(pipe(d.sequence(3), d.gru(8))))
        ...     pipe(np.ones((5, 3)), net.stream, next).shape
        (8,)
        """
        self._graph.need_causal("stream")
        if isinstance(items, Mapping) or not np.iterable(items):
            raise checks.refuse("stream: items", "an iterable with one item for each step", items)
        return Stream(self, items, state)

    @checks.public
    def keyed_streams(
        self,
        capacity: int = 100_000,
        *,
        expiry: float | timedelta | None = None,
        clock: Callable[[], float] = time.time,
    ) -> KeyedStreams:
        """An empty store with one stream for each key.

        capacity: past this many keys, those that have been idle longest are dropped.
        expiry: seconds, or a timedelta. A key that has been idle for longer is dropped.
        clock: gives the time for that, in seconds.

        >>> with d.scope() as scope:
        ...     streams = scope.compile(d.init(pipe(d.sequence(3), d.gru(8)))).keyed_streams()
        ...     streams.step(["a", "b", "a"], np.ones((3, 3))).shape
        (3, 8)
        """
        self._graph.need_causal("keyed_streams")
        return KeyedStreams(self, capacity, expiry, clock)

    @checks.public
    def grad(
        self,
        x: Any,
        y: Any,
        *,
        loss: Any,
        lengths: Any = None,
        loss_weights: Mapping[str, float] | None = None,
        sample_weights: Any = None,
        class_weights: Any = None,
        ignore: Any = None,
        seed: int | None = None,
    ) -> tuple[float, dict[str, Floats]]:
        """The loss on one batch, and its gradient by parameter name.

        The options are those of `epochs`. Dropout acts only if there is a `seed`.

        >>> with d.scope() as scope:
        ...     net = scope.compile(d.init(pipe(d.vector(3), d.dense(2))))
        ...     loss, grads = net.grad(np.ones((4, 3)), [0, 1, 1, 0], loss="cross_entropy")
        >>> grads["dense.weight"].shape
        (2, 3)
        """
        objective = Objective(self._graph, loss, loss_weights)
        feed = self._reader.read(x, lengths)
        targets = read_targets(feed, objective.losses, y, sample_weights, class_weights, ignore)
        sums, gradients = objective.blank_sums(), self._blank_parameters()
        frame = [*feed.frame(), *self._state.absent, *objective.frame(targets), sums]
        frame += gradients.values()
        bridge.call_with("gradient", frame, self._handle, feed.rows, objective.handle, _seed(seed))
        return objective.total(sums), gradients

    @checks.public
    def vjp(
        self,
        x: Any,
        lengths: Any = None,
        state: Mapping[str, Any] | None = None,
        *,
        seed: int | None = None,
    ) -> tuple[Any, State, Pullback]:
        """What `run` gives, and a function that carries gradients back through that run.

        Dropout acts only if there is a `seed`.

        >>> with d.scope() as scope:
        ...     net = scope.compile(d.init(pipe(d.sequence(3), d.gru(8))))
        ...     y, state, pullback = net.vjp(np.ones((2, 5, 3)))
        ...     pullback(np.ones_like(y)).inputs.shape
        (2, 5, 3)
        """
        feed = self._reader.read(x, lengths)
        outputs, last, handle = self._forward("linearize", feed, unowned(state), _seed(seed))
        pullback = Pullback(self, handle, feed, named_inputs=isinstance(x, Mapping))
        return feed.restore(outputs), last, pullback

    @checks.public
    def explain(self, x: Any, lengths: Any = None) -> Explanation:
        """For each layer: which primitive, implementation and layout ran on `x`, and for how long.

        >>> with d.scope() as scope:
        ...     net = scope.compile(d.init(pipe(d.sequence(3), d.lstm(8))))
        ...     "lstm" in [each.primitive for each in net.explain(np.ones((2, 5, 3)))]
        True
        """
        feed = self._reader.read(x, lengths)
        text = bridge.call_with(
            "explain", [*feed.frame(), *self._state.absent], self._handle, feed.rows
        )
        return Explanation(Execution(**fields) for fields in json.loads(str(text)))

    def close(self) -> None:
        """Frees the weights before the scope does. Dropping the network does the same."""
        self._close()

    def _predict(self, feed: Feed) -> list[Floats]:
        outputs = feed.blanks()
        frame = [*feed.frame(), *self._state.absent, *outputs, *self._state.absent]
        bridge.call_with("run", frame, self._handle, feed.rows)
        return outputs

    def _forward(
        self, method: str, feed: Feed, state: Any, *options: int
    ) -> tuple[list[Floats], State, Any]:
        first = self._state.read("state", state, feed.rows)
        outputs, last = feed.blanks(), self._state.blank(feed.rows)
        frame = [*feed.frame(), *first, *outputs, *self._state.frame(last)]
        return outputs, last, bridge.call_with(method, frame, self._handle, feed.rows, *options)

    def _blank_parameters(self) -> dict[str, Floats]:
        return {name: np.empty_like(self._model.params[name]) for name in self._parameters}

    def __reduce__(self) -> NoReturn:
        raise OptionError("A compiled network cannot be copied or pickled. Send the model instead.")

    def __repr__(self) -> str:
        return f"Network in {self._scope!r}\n{self._model.blueprint!r}"


def _seed(seed: int | None) -> int:
    return NO_DROPOUT if seed is None else checks.seed(seed)
