"""What a network remembers between calls."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from functools import cached_property
from typing import Any

from dflow._base import checks, memory
from dflow._base.arrays import Arrays, Floats, finite, sealed
from dflow._base.errors import OptionError, ShapeError
from dflow._running import state_bytes
from dflow._running.inputs.names import check_keys


class State(Arrays):
    """An immutable mapping from names such as "lstm.h" to `[depth, batch, width]` arrays.

    A recurrent layer has "h", and an LSTM "c" too, with one slice for each layer and direction.
    A causal convolution has "history": its last input steps, oldest first.

    A network's state belongs to its model, and any other refuses it. `dict(state)` belongs to none.

    >>> with d.scope() as scope:
    ...     y, state = scope.compile(d.init(d.gru(8)(d.sequence(3)))).step(np.ones((2, 3)))
    >>> d.State.from_bytes(state.to_bytes()) == state
    True
    """

    # A network's own state is one flat array, which is cut into entries only if someone looks.
    _layout: StateLayout | None = None
    _rows: int
    _flat: Floats

    @cached_property
    def _arrays(self) -> dict[str, Floats]:  # type: ignore[override]
        assert self._layout is not None
        entries = self._layout.entries(sealed(self._flat), self._rows)
        return dict(zip(self._layout.extents, entries, strict=True))

    @property
    def digest(self) -> str | None:
        """The SHA-256 of the blueprint and parameters of the model that made this, if one did.

        >>> net = d.scope().compile(d.init(pipe(d.sequence(3), d.gru(8))))
        >>> y, state = net.step(np.ones((2, 3)))
        >>> len(state.digest), d.State(dict(state)).digest
        (64, None)
        """
        return self._layout.digest if self._layout else None

    def to_bytes(self) -> bytes:
        """The versioned byte form, with the model's digest and a checksum. Java reads it too.

        >>> net = d.scope().compile(d.init(pipe(d.sequence(3), d.gru(8))))
        >>> y, state = net.step(np.ones((2, 3)))
        >>> state.to_bytes()[:4]
        b'DFST'
        """
        if self.digest is None:
            raise OptionError("This state belongs to no model. Store one that run or step gave.")
        return state_bytes.encode(self.digest, self)

    @staticmethod
    @checks.public
    def from_bytes(content: bytes) -> State:
        """The state that `to_bytes`, or Java's `toBytes`, gave in this or an earlier release.

        >>> net = d.scope().compile(d.init(pipe(d.sequence(3), d.gru(8))))
        >>> y, state = net.step(np.ones((2, 3)))
        >>> d.State.from_bytes(state.to_bytes())
        State({'gru.h': [1, 2, 8]})
        """
        if not isinstance(content, bytes | bytearray | memoryview):
            raise checks.refuse("from_bytes: content", "bytes", content)
        digest, rows, entries = state_bytes.decode(bytes(content))
        extents = {name: (len(entry), entry.shape[2]) for name, entry in entries.items()}
        return StateLayout(extents, lambda: digest).filled(list(entries.values()), rows)

    def __reduce__(self) -> tuple[Any, ...]:
        return (State.from_bytes, (self.to_bytes(),)) if self._layout else super().__reduce__()


class StateLayout:
    """The depth and width of each entry of one network's state, in the order that frames use."""

    def __init__(self, extents: Mapping[str, tuple[int, int]], digest: Callable[[], str]) -> None:
        self.extents = extents
        self._find_digest = digest
        self.absent = [None] * len(extents)
        self.row_size = sum(depth * width for depth, width in extents.values())

    @cached_property
    def digest(self) -> str:
        """The model's. Hashing its weights is put off, since most networks never need it."""
        return self._find_digest()

    def blank(self, rows: int) -> State:
        """A state whose values are still to be written."""
        return self.holding(memory.empty(rows * self.row_size), rows)

    def holding(self, flat: Floats, rows: int) -> State:
        """The state that takes over an array with all its entries."""
        state = State.__new__(State)
        state._layout, state._rows, state._flat = self, rows, flat
        return state

    def filled(self, entries: Sequence[Floats | None], rows: int) -> State:
        """A state with copies of these entries, and zeros for None."""
        state = self.blank(rows)
        for room, entry in zip(self.frame(state), entries, strict=True):
            room[:] = 0 if entry is None else entry
        return state

    def unpack(self, state: Any) -> tuple[Floats, int] | None:
        """The flat array, in this order, and the rows of a state of this model; or else None."""
        if type(state) is not State:
            return None
        origin = state._layout
        if origin is not self:  # Restored from bytes, say.
            if origin is None or origin.digest != self.digest or origin.extents != self.extents:
                return None
            state = self.filled([state[name] for name in self.extents], state._rows)
        return state._flat, state._rows

    def frame(self, state: State) -> list[Floats]:
        """The entries of a state that `blank` made."""
        return self.entries(state._flat, state._rows)

    def entries(self, flat: Floats, rows: int) -> list[Floats]:
        entries, start = [], 0
        for depth, width in self.extents.values():
            end = start + depth * rows * width
            entries.append(flat[start:end].reshape(depth, rows, width))
            start = end
        return entries

    def read(self, subject: str, given: Any, rows: int) -> list[Floats | None]:
        """Each entry of a caller's state, or None where it is not given."""
        if given is None:
            return [*self.absent]
        self.check(subject, given)
        axes = " (depth, batch, width)"
        return [
            finite(f"{subject}[{name!r}]", given[name], (depth, rows, width), axes)
            if name in given
            else None
            for name, (depth, width) in self.extents.items()
        ]

    def check(self, subject: str, given: Any) -> None:
        """Refuses what could not be this model's state for a batch of any size."""
        if not isinstance(given, Mapping):
            expected = f"a mapping with any of the keys {list(self.extents)}"
            fix = "Read it with State.from_bytes." if isinstance(given, bytes) else ""
            raise checks.refuse(subject, expected, given, fix)
        origin = given._layout if isinstance(given, State) else None
        if origin and origin is not self and origin.digest != self.digest:
            raise ShapeError(
                f"{subject} belongs to another model: its digest is {origin.digest:.12}, and this "
                f"model's is {self.digest:.12}. Load the model that made it, start from None, or "
                "pass dict(state) to use its numbers anyway."
            )
        check_keys(subject, "state entry", given, self.extents)


def flat_of(state: State) -> Floats:
    """The one array behind a state that a layout made."""
    return state._flat


def unowned(state: Any) -> Any:
    """A state without its digest, for training, where the weights change between its uses."""
    return dict(state) if isinstance(state, State) else state
