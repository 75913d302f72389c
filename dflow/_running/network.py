"""A model compiled in a scope."""

import json
import time
from collections.abc import Callable, Iterable, Mapping
from datetime import timedelta
from typing import Any, NoReturn

import numpy as np

from dflow._base import checks
from dflow._base.arrays import Floats
from dflow._base.errors import OptionError
from dflow._jvm import bridge
from dflow._running.classes import best_classes
from dflow._running.compiled import Compiled
from dflow._running.decoding import Choice, Decoding, Generated
from dflow._running.explanation import Execution, Explanation
from dflow._running.keyed import KeyedStreams
from dflow._running.objective.objective import NO_DROPOUT, Objective, Scored
from dflow._running.pullback import Pullback
from dflow._running.shortcut import Shortcut
from dflow._running.state import State, unowned
from dflow._running.stream import Stream


class Network:
    """A model's weights in a scope. Make one with `Scope.compile`. Threads may share it.

    In every method, `x` is a list of `[time, width]` sequences, or one padded array,
    `[batch, time, width]`, with optional `[batch]` lengths, or for several inputs a dict of those.
    Results take the form of `x`.

    >>> net = d.scope().compile(d.init(pipe(d.sequence(3), d.gru(8))))
    >>> net(np.ones((2, 5, 3)), lengths=[5, 2]).shape
    (2, 5, 8)
    """

    def __init__(self, compiled: Compiled) -> None:
        self._compiled = compiled
        self._shortcut = Shortcut(compiled.graph, compiled.state, compiled.handle)
        self._closed = False

    @checks.public
    def __call__(self, x: Any, lengths: Any = None) -> Any:
        """The output, `[batch, time, width]` or `[batch, width]`, starting from a state of zeros.

        >>> net = d.scope().compile(d.init(pipe(d.sequence(3), d.gru(8))))
        >>> [y.shape for y in net([np.ones((5, 3)), np.ones((2, 3))])]
        [(5, 8), (2, 8)]
        """
        if (y := self._shortcut.predict(x, lengths)) is not None:
            return y
        feed = self._compiled.reader.read(x, lengths)
        return feed.restore(self._compiled.predict(feed))

    @checks.public
    def classify(self, x: Any, lengths: Any = None) -> Any:
        """What the function `classify` gives: the best class of each row or step, `[batch, time]`.

        >>> net = d.scope().compile(d.init(pipe(d.vector(2), d.labels(["left", "right"]))))
        >>> net.classify([[0.1, 0.9], [2.0, 1.0]]).tolist()
        ['right', 'left']
        """
        feed = self._compiled.reader.read(x, lengths)
        return best_classes(feed, self._compiled.predict(feed, best_paths=True))

    @checks.public
    def generate(
        self,
        x: Any,
        lengths: Any = None,
        *,
        max_steps: int,
        end: str | int | None = None,
        beam: int = 1,
        length_penalty: float = 0.0,
        temperature: float = 0.0,
        top_k: int | None = None,
        seed: int = 0,
        feedback: str | None = None,
    ) -> Generated:
        """What the function `generate` gives, for prompts of `[batch, time]` tokens.

        >>> net = d.scope().compile(d.init(pipe(d.tokens(5), d.embedding(4), d.gru(8), d.dense(5))))
        >>> [len(row) for row in net.generate([[1, 2], [3]], max_steps=6).tokens]
        [6, 6]
        """
        choice = Choice.checked(beam, length_penalty, temperature, top_k, seed)
        decoding = Decoding(self._compiled.graph, max_steps, end, choice, feedback)
        return decoding.run(self._compiled, self._compiled.reader.read(x, lengths))

    @checks.public
    def run(
        self, x: Any, lengths: Any = None, state: Mapping[str, Any] | None = None
    ) -> tuple[Any, State]:
        """The output, and each row's state after its last step. A missing entry starts as zeros.

        `x` is `[batch, time, width]`, or a list, and each state entry is `[depth, batch, width]`.

        >>> with d.scope() as scope:
        ...     net = scope.compile(d.init(pipe(d.sequence(3), d.lstm(8))))
        ...     y, state = net.run(np.ones((2, 5, 3)))
        ...     y, state = net.run(np.ones((2, 4, 3)), state=state)
        >>> state
        State({'lstm.h': [1, 2, 8], 'lstm.c': [1, 2, 8]})
        """
        feed = self._compiled.reader.read(x, lengths)
        outputs, last, _ = self._compiled.forward("run", feed, state)
        return feed.restore(outputs), last

    @checks.public
    def step(self, x: Any, state: Mapping[str, Any] | None = None) -> tuple[Any, State]:
        """One step of a stream: `x` and the output are `[batch, width]`. A None state starts one.

        A model that needs the future, or the whole sequence, is refused. One that decodes a horizon
        gives all of that, `[batch, steps, width]`.

        >>> with d.scope() as scope:
        ...     net = scope.compile(d.init(pipe(d.sequence(3), d.gru(8))))
        ...     y, state = net.step(np.ones((2, 3)), None)
        ...     net.step(np.ones((2, 3)), state)[0].shape
        (2, 8)
        """
        if result := self._shortcut.step(x, state):
            return result
        self._compiled.graph.need_causal("step")
        feed = self._compiled.reader.read(x, None, one_step=True)
        outputs, last, _ = self._compiled.forward("runStep", feed, state)
        return feed.as_step(outputs), last

    @checks.public
    def stream(self, items: Iterable[Any], state: Mapping[str, Any] | None = None) -> Stream:
        """`step` as a lazy function over an iterable. An item is `[batch, width]` or `[width]`.

        >>> with d.scope() as scope:
        ...     net = scope.compile(d.init(pipe(d.sequence(3), d.gru(8))))
        ...     pipe(np.ones((5, 3)), net.stream, next).shape
        (8,)
        """
        self._compiled.graph.need_causal("stream")
        if isinstance(items, Mapping) or not np.iterable(items):
            raise checks.refuse("stream: items", "an iterable with one item for each step", items)
        return Stream(self._compiled, self.step, items, state)

    @checks.public
    def keyed_streams(
        self,
        capacity: int = 100_000,
        *,
        expiry: float | timedelta | None = None,
        clock: Callable[[], float] = time.time,
    ) -> KeyedStreams:
        """An empty store with one stream for each key, which takes `[events, width]` at a time.

        capacity: past this many keys, those that have been idle longest are dropped.
        expiry: seconds, or a timedelta. A key that has been idle for longer is dropped.
        clock: gives the time for that, in seconds.

        >>> with d.scope() as scope:
        ...     streams = scope.compile(d.init(pipe(d.sequence(3), d.gru(8)))).keyed_streams()
        ...     streams.step(["a", "b", "a"], np.ones((3, 3))).shape
        (3, 8)
        """
        return KeyedStreams(self, _streamable, capacity, expiry, clock)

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

        `x` is `[batch, time, width]`, or a list, and each gradient has its parameter's shape.
        `y` and the options are those of `epochs`. Dropout acts only if there is a `seed`.

        >>> with d.scope() as scope:
        ...     net = scope.compile(d.init(pipe(d.vector(3), d.dense(2))))
        ...     loss, grads = net.grad(np.ones((4, 3)), [0, 1, 1, 0], loss="cross_entropy")
        >>> grads["dense.weight"].shape
        (2, 3)
        """
        compiled = self._compiled
        objective = Objective(compiled.graph, loss, loss_weights, class_weights, ignore)
        feed = compiled.reader.read(x, lengths)
        batch = Scored(feed, objective.read(feed, y, sample_weights))
        return objective.gradient(compiled, batch, seed=_seed(seed))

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

        `x` is `[batch, time, width]`, or a list. Dropout acts only if there is a `seed`.

        >>> with d.scope() as scope:
        ...     net = scope.compile(d.init(pipe(d.sequence(3), d.gru(8))))
        ...     y, state, pullback = net.vjp(np.ones((2, 5, 3)))
        ...     pullback(np.ones_like(y)).inputs.shape
        (2, 5, 3)
        """
        feed = self._compiled.reader.read(x, lengths)
        outputs, last, handle = self._compiled.forward(
            "linearize", feed, unowned(state), _seed(seed)
        )
        pullback = Pullback(self._compiled, handle, feed, named_inputs=isinstance(x, Mapping))
        return feed.restore(outputs), last, pullback

    @checks.public
    def explain(self, x: Any, lengths: Any = None) -> Explanation:
        """For each layer: which primitive, implementation and layout ran on `x`, and for how long.

        `x` is `[batch, time, width]`, or a list.

        >>> with d.scope() as scope:
        ...     net = scope.compile(d.init(pipe(d.sequence(3), d.lstm(8))))
        ...     "lstm" in [each.primitive for each in net.explain(np.ones((2, 5, 3)))]
        True
        """
        feed = self._compiled.reader.read(x, lengths)
        frame = [*feed.frame(), *self._compiled.state.absent]
        text = bridge.call_with("explain", frame, self._compiled.handle, feed.rows)
        return Explanation(Execution(**fields) for fields in json.loads(str(text)))

    def close(self) -> None:
        """Frees the weights before the scope does. Dropping the network does the same.

        >>> net = d.scope().compile(d.init(pipe(d.sequence(3), d.gru(8))))
        >>> held = d.memory()
        >>> net.close()
        >>> d.memory() < held
        True
        """
        self._closed = True
        self._compiled.close()

    def __reduce__(self) -> NoReturn:
        raise OptionError("A compiled network cannot be copied or pickled. Send the model instead.")

    def __repr__(self) -> str:
        title = "Closed network" if self._closed else "Network"
        return f"{title} in {self._compiled.scope!r}\n{self._compiled.model.blueprint!r}"


def _seed(seed: int | None) -> int:
    return NO_DROPOUT if seed is None else checks.seed(seed)


def _streamable(network: object) -> Compiled:
    if not isinstance(network, Network):
        raise checks.refuse("network", "a Network, from scope.compile(model)", network)
    compiled = network._compiled  # noqa: SLF001 (this module's own class)
    compiled.graph.need_causal("keyed_streams")
    return compiled
