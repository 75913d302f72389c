"""One stream for each key. The store is Java's, and this checks what goes in."""

import json
import math
import os
import re
import threading
from collections.abc import Callable, Mapping
from datetime import timedelta
from typing import Any, NoReturn

import numpy as np

from dflow._base import checks
from dflow._base.errors import Error, OptionError, ShapeError
from dflow._base.paths import file_errors
from dflow._jvm import bridge
from dflow._running.compiled import Compiled
from dflow._running.state import State, StateLayout, flat_of

_NEVER = 2**63 - 1
_JAVA = "stream.StreamBridge."
_SURROGATE = re.compile("[\ud800-\udfff]")
_WHOLE, _NOT_WHOLE = (int, np.integer), (bool, np.timedelta64)


class KeyedStreams:
    """One stream for each key. Make one with `Network.keyed_streams`.

    A key is a string, or a whole number, which counts as its decimal text. A key that is new, or
    that was dropped, starts from zeros. Every method is atomic, and threads may share the store.
    Events go in as `[events, width]`, with a key for each.

    >>> streams = d.scope().compile(d.init(pipe(d.sequence(3), d.gru(8)))).keyed_streams()
    >>> y = streams.step(["a", "b"], np.ones((2, 3)))
    >>> y.shape, streams.counters()["keys"]
    ((2, 8), 2)
    """

    def __init__(
        self,
        network: object,
        unwrap: Callable[[object], Compiled],
        capacity: int,
        expiry: object,
        clock: Callable[[], float],
    ) -> None:
        compiled = unwrap(network)
        if not callable(clock):
            raise checks.refuse("clock", "a function that gives seconds, like time.time", clock)
        self._compiled, self._layout = compiled, _layout_of(compiled)
        self._unwrap = unwrap
        self._clock = clock
        self._lock = threading.RLock()  # Those two change together with Java's model.
        digest = compiled.state.digest
        limits = checks.count("capacity", capacity), check_expiry(expiry)
        self._handle = bridge.call(_JAVA + "open", compiled.handle, digest, *limits)

    @checks.public
    def step(self, keys: Any, x: Any) -> Any:
        """Steps one event for each of the keys. `x` and the result are `[events, width]`.

        A key may come many times, and its events count in the order given. If any event is bad,
        the whole call is refused, and every key's state stays as it was.

        >>> streams = d.scope().compile(d.init(pipe(d.sequence(3), d.gru(8)))).keyed_streams()
        >>> streams.step(["a", "b", "a"], np.ones((3, 3))).shape
        (3, 8)
        """
        with self._lock:
            return self._step(keys, x)

    def _step(self, keys: Any, x: Any) -> Any:
        try:
            texts = [_text(key) for key in checks.items("keys", keys, "keys, one for each event")]
            feed = self._compiled.reader.read(x, None, one_step=True)
            if len(texts) != feed.rows:
                raise ShapeError(f"Each event needs a key, got {len(texts)} for {feed.rows}.")
        except Error:
            bridge.call(_JAVA + "countRejected", self._handle)
            raise
        outputs = feed.blanks()
        frame = [*(rows.values for rows in feed.inputs), *outputs]
        bridge.call_with(_JAVA + "step", frame, self._handle, texts, self._now())
        return feed.as_step(outputs)

    @checks.public
    def swap(self, network: Any, *, other_model: str = "refuse") -> bool:
        """Runs another network from the next call on, and says whether the keys' states stay.

        other_model: if its model is another, "refuse" changes nothing, "reset" forgets every key,
        and "adopt" goes on from their states, whose entries must have the same names and shapes.

        >>> net, scope = pipe(d.sequence(3), d.gru(8)), d.scope()
        >>> streams = scope.compile(d.init(net)).keyed_streams()
        >>> y = streams.step(["a", "b"], np.ones((2, 3)))
        >>> streams.swap(scope.compile(d.init(net, seed=1)), other_model="adopt")
        True
        """
        policy, compiled = check_other_model(other_model), self._unwrap(network)
        layout = _layout_of(compiled)
        with self._lock:
            kept = bridge.call(_JAVA + "swap", self._handle, compiled.handle, layout.digest, policy)
            self._compiled, self._layout = compiled, layout
        return bool(kept)

    @checks.public
    def state(self, key: str | int) -> State | None:
        """A key's state, `[depth, 1, width]` for each entry, or None if the key is not held.

        >>> streams = d.scope().compile(d.init(pipe(d.sequence(3), d.gru(8)))).keyed_streams()
        >>> y = streams.step(["a", "b"], np.ones((2, 3)))
        >>> streams.state("a"), streams.state("c")
        (State({'gru.h': [1, 1, 8]}), None)
        """
        with self._lock:
            values = bridge.call(_JAVA + "get", self._handle, _text(key), self._now())
            state = self._layout.blank(1)
        if values is None:
            return None
        flat_of(state)[:] = values
        return state

    @checks.public
    def put(self, key: str | int, state: Mapping[str, Any]) -> None:
        """Sets a key's state, from `[depth, 1, width]` entries. A missing entry means zeros.

        >>> streams = d.scope().compile(d.init(pipe(d.sequence(3), d.gru(8)))).keyed_streams()
        >>> streams.put("a", {"gru.h": np.ones((1, 1, 8))})
        >>> float(streams.state("a")["gru.h"].sum())
        8.0
        """
        with self._lock:
            whole = self._layout.filled(self._layout.read("state", state, 1), 1)
            bridge.call_with(_JAVA + "put", [flat_of(whole)], self._handle, _text(key), self._now())

    @checks.public
    def reset(self, key: str | int) -> bool:
        """Forgets a key, and says whether the store held it.

        >>> streams = d.scope().compile(d.init(pipe(d.sequence(3), d.gru(8)))).keyed_streams()
        >>> y = streams.step(["a", "b"], np.ones((2, 3)))
        >>> streams.reset("a"), streams.reset("a")
        (True, False)
        """
        return bool(bridge.call(_JAVA + "reset", self._handle, _text(key), self._now()))

    def reset_all(self) -> None:
        """Forgets every key.

        >>> streams = d.scope().compile(d.init(pipe(d.sequence(3), d.gru(8)))).keyed_streams()
        >>> y = streams.step(["a", "b"], np.ones((2, 3)))
        >>> streams.reset_all()
        >>> streams.counters()["keys"]
        0
        """
        bridge.call(_JAVA + "resetAll", self._handle, self._now())

    def counters(self) -> dict[str, int]:
        """Counts of "keys" held, "events", calls "rejected", keys "evicted", "expired", "reset".

        >>> streams = d.scope().compile(d.init(pipe(d.sequence(3), d.gru(8)))).keyed_streams()
        >>> y = streams.step(["a", "b"], np.ones((2, 3)))
        >>> streams.counters()["events"]
        2
        """
        return dict(json.loads(str(bridge.call(_JAVA + "counters", self._handle, self._now()))))

    @checks.public
    def snapshot(self, path: str | os.PathLike[str]) -> None:
        """Writes every key's state and last use. An old file is replaced atomically.

        >>> streams = d.scope().compile(d.init(pipe(d.sequence(3), d.gru(8)))).keyed_streams()
        >>> y = streams.step(["a", "b"], np.ones((2, 3)))
        >>> streams.snapshot("streams.bin")
        >>> streams.restore("streams.bin")
        True
        """
        with file_errors("write", path) as file:
            name = str(file.absolute())
        bridge.call(_JAVA + "snapshot", self._handle, name)

    @checks.public
    def restore(self, path: str | os.PathLike[str], *, other_model: str = "refuse") -> bool:
        """Replaces every key by a snapshot's. If that fails, nothing changes.

        With `other_model="reset"`, another model's snapshot empties the store, and gives False.
        With "adopt", this model goes on from its states, as in `swap`.

        >>> streams = d.scope().compile(d.init(pipe(d.sequence(3), d.gru(8)))).keyed_streams()
        >>> y = streams.step(["a", "b"], np.ones((2, 3)))
        >>> streams.snapshot("streams.bin")
        >>> streams.reset_all()
        >>> streams.restore("streams.bin"), streams.counters()["keys"]
        (True, 2)
        """
        policy = check_other_model(other_model)
        with file_errors("read", path) as file:
            file.open("rb").close()  # For the system's own account of a file that cannot be read.
        return bool(bridge.call(_JAVA + "restore", self._handle, str(file.absolute()), policy))

    def _now(self) -> int:
        return round(1000 * checks.number("The clock's seconds", self._clock(), -1e15, 1e15))

    def __reduce__(self) -> NoReturn:
        raise OptionError("Keyed streams cannot be copied or pickled. Take a snapshot instead.")

    def __repr__(self) -> str:
        return f"KeyedStreams({self.counters()})"


def _layout_of(compiled: Compiled) -> StateLayout:
    """Java keeps a key's entries in the order of their names."""
    digest = compiled.state.digest
    return StateLayout(dict(sorted(compiled.state.extents.items())), lambda: digest)


def _text(key: object) -> str:
    if isinstance(key, str):
        if not key.isascii() and _SURROGATE.search(key):
            raise checks.refuse("A key", "valid Unicode, with no lone surrogate", key)
        return str.__str__(key)  # An enum's str() would be its name.
    if isinstance(key, _NOT_WHOLE) or not isinstance(key, _WHOLE):
        raise checks.refuse("A key", "a string or a whole number", key)
    return str(int(key))


def check_expiry(expiry: object) -> int:
    """Whole milliseconds, from seconds, a timedelta, or None for never."""
    if expiry is None:
        return _NEVER
    if isinstance(expiry, np.timedelta64):
        expiry = expiry.astype("timedelta64[us]").item()
    seconds = expiry.total_seconds() if isinstance(expiry, timedelta) else expiry
    return min(math.ceil(1000 * checks.positive("expiry, in seconds,", seconds)), _NEVER)


def check_other_model(other_model: object) -> str:
    """The name of Java's constant."""
    return checks.choice("other_model", other_model, ("refuse", "reset", "adopt")).upper()
