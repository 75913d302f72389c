"""Lazy collections that can be read again for each epoch."""

import inspect
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np

from dflow._base import checks
from dflow._base.errors import OptionError
from dflow._data.pipelines.windows import Windows


@dataclass(frozen=True, eq=False, repr=False)
class Source:
    """What `shuffle` and `batches` give: items that are made afresh whenever they are read.

    A loop always gets the first epoch's order. `fit` asks for each epoch's in turn.

    >>> source = d.shuffle(range(5))
    >>> list(source) == list(source.epoch(1)) != list(source.epoch(2))
    True
    """

    _description: str
    _read: Callable[[int], Iterator[Any]]
    _length: int | None
    # If the items are windows: those of an epoch, which can be read many at a time.
    _windows: Callable[[int], Windows] | None = None
    # If the items are batches of windows: the source of those, and the size of a batch.
    _batched: "tuple[Source, int] | None" = None

    @checks.public
    def epoch(self, number: int) -> Iterator[Any]:
        """The items in the order of one epoch, counted from 1.

        >>> sorted(d.shuffle(range(3)).epoch(2))
        [0, 1, 2]
        """
        return self._read(checks.count("epoch: number", number))

    def __iter__(self) -> Iterator[Any]:
        return self._read(1)

    def __len__(self) -> int:
        if self._length is None:
            raise OptionError(f"{self!r} has no len(), because what it reads from has none.")
        return self._length

    def __bool__(self) -> bool:
        return self._length != 0

    def __repr__(self) -> str:
        return self._description


def length_of(source: Source) -> int | None:
    return source._length


def windows_of(source: Source) -> Callable[[int], Windows] | None:
    """If the items are windows, the function that gives an epoch's."""
    return source._windows


def batched_windows(source: Source) -> tuple[Source, int] | None:
    return source._batched


def as_source(subject: str, given: Any) -> Source:
    """A source, a collection, or a function that gives an iterable each time it is called."""
    if isinstance(given, Source):
        return given
    if isinstance(given, Windows):
        return Source(
            f"<{len(given):,} windows>", lambda _: iter(given), len(given), lambda _: given
        )
    if isinstance(given, Iterator):
        raise OptionError(
            f"{subject} reads its source once for each epoch, but a {type(given).__name__} object "
            "can be read only once. Pass list(zip(x, y)), or the function that makes the generator."
        )
    description = f"<{type(given).__name__}>"
    # Asking np.iterable would start a loader's workers.
    if not hasattr(given, "__iter__") and not hasattr(given, "__getitem__") and callable(given):
        return Source(description, lambda _: _call(subject, given), None)
    iterable = hasattr(given, "__iter__") or hasattr(given, "__getitem__")
    if (
        not iterable
        or isinstance(given, str | bytes | Mapping | np.generic)
        or hasattr(given, "columns")
    ):
        fix = "Cut a table into windows(...), or pair examples up with list(zip(x, y))."
        raise checks.refuse(f"{subject}: source", "a collection, or a function", given, fix)
    try:
        length = len(given)
    except TypeError:
        length = None
    return Source(description, lambda _: iter(given), length)


def _call(subject: str, function: Callable[[], Any]) -> Any:
    items = function()
    if not hasattr(items, "__iter__"):
        raise checks.refuse(f"What the source of {subject} returns", "an iterable", items)
    if inspect.isgenerator(items) and inspect.getgeneratorstate(items) != inspect.GEN_CREATED:
        raise OptionError(
            f"The source of {subject} returns a generator that has been read already. "
            "It must make a new one each time that it is called."
        )
    return iter(items)
