"""Shuffles examples, and gathers them into batches."""

import itertools
from collections.abc import Callable, Iterator, Mapping, Sequence, Sized
from typing import Any

import numpy as np
from toolz import partition_all

from dflow._base import checks
from dflow._base.errors import ShapeError
from dflow._data.pipelines.source import Source, as_source, batched_windows, length_of, windows_of
from dflow._data.pipelines.windows import Windows, in_batches, index_of

# How many batches' worth of examples are sorted by length together.
_POOL = 50


@checks.public
def shuffle(source: Any, seed: int = 0, *, buffer: int = 10_000) -> Source:
    """The same items, lazily, in an order that depends on the seed and the epoch.

    source: windows, any collection, or a function that gives an iterable each time it is called.
    buffer: how many items are held and mixed at a time. Windows, lists and arrays are mixed whole.

    >>> sorted(d.shuffle(["a", "b", "c"], seed=3))
    ['a', 'b', 'c']
    """
    items, seed = as_source("shuffle", source), checks.seed(seed)
    buffer = checks.count("shuffle: buffer", buffer)
    description, windows = f"shuffle({items!r})", windows_of(items)

    def random(epoch: int) -> "np.random.Generator":
        return np.random.default_rng([seed, epoch])

    def order(epoch: int) -> Any:
        return random(epoch).permutation(len(items))

    if windows:

        def mixed(epoch: int) -> Windows:
            return windows(epoch)[order(epoch)]  # type: ignore[no-any-return]

        return Source(description, lambda epoch: iter(mixed(epoch)), len(items), mixed)
    if isinstance(source, Sequence | np.ndarray):
        return Source(description, lambda epoch: (source[at] for at in order(epoch)), len(items))
    return Source(
        description, lambda epoch: _mix(items.epoch(epoch), buffer, random(epoch)), length_of(items)
    )


def _mix(items: Iterator[Any], size: int, random: "np.random.Generator") -> Iterator[Any]:
    held = list(itertools.islice(items, size))
    for item in items:
        position = random.integers(size)
        yield held[position]
        held[position] = item
    yield from (held[position] for position in random.permutation(len(held)))


@checks.public
def batches(source: Any, size: int, *, by_length: bool = False) -> Source:
    """Examples `(x, y)`, lazily, as batches `(x, y)` of `size` rows. The last may have fewer.

    Windows give arrays `[size, steps, width]`. Other examples give lists, or dicts of lists.

    source: as for `shuffle`.
    by_length: puts sequences of similar length together, sorting 50 batches' worth at a time.

    >>> examples = [(list("the"), 0), (list("a"), 1), (list("cat"), 2), (list("I"), 3)]
    >>> [y for x, y in d.batches(examples, 2, by_length=True)]
    [[0, 2], [1, 3]]
    """
    examples, size = as_source("batches", source), checks.count("batches: size", size)
    by_length = checks.flag("batches: by_length", by_length)

    def read(epoch: int) -> Iterator[tuple[Any, ...]]:
        if windows := windows_of(examples):
            return map(_as_batch, in_batches(windows(epoch), size))
        pairs = itertools.starmap(_pair, enumerate(examples.epoch(epoch)))
        groups = _by_length(pairs, size) if by_length else partition_all(size, pairs)
        return ((_collate(x), _collate(y)) for x, y in (zip(*each, strict=True) for each in groups))

    length = None if (count := length_of(examples)) is None else -(-count // size)
    batched = (examples, size) if windows_of(examples) else None
    return Source(f"batches({examples!r}, {size})", read, length, None, batched)


def _as_batch(windows: Windows) -> tuple[Any, ...]:
    weights = index_of(windows).weights
    return (windows.x, windows.y) if weights is None else (windows.x, windows.y, None, weights)


def first_windows(data: object) -> Windows | None:
    """The windows that some data comes from, if it does: those of its first epoch."""
    if isinstance(data, Source):
        examples, _ = batched_windows(data) or (data, 0)
        of_epoch = windows_of(examples)
        return of_epoch(1) if of_epoch else None
    return data if isinstance(data, Windows) else None


def map_windows(change: Callable[[Windows], Windows], data: Any) -> Any:
    """Windows, or a source of them or of their batches, after a change. Other data as it is."""
    if not isinstance(data, Source):
        return change(data) if isinstance(data, Windows) else data
    if batched := batched_windows(data):
        return batches(map_windows(change, batched[0]), batched[1])
    if not (of_epoch := windows_of(data)):
        return data

    def changed(epoch: int) -> Windows:
        return change(of_epoch(epoch))

    return Source(repr(data), lambda epoch: iter(changed(epoch)), len(data), changed)


def _pair(position: int, example: Any) -> Any:
    if not isinstance(example, tuple) or len(example) != 2:
        raise ShapeError(
            f"batches expects each example to be a tuple (x, y), but example {position} is "
            f"{checks.describe(example)}. Pair them up with list(zip(x, y))."
        )
    return example


def _by_length(examples: Iterator[Any], size: int) -> Iterator[list[Any]]:
    for pool in partition_all(size * _POOL, examples):
        order = sorted(range(len(pool)), key=[_steps(x) for x, _ in pool].__getitem__)
        # A batch comes when its first example did, so that lengths do not rise through the pool.
        for group in sorted(partition_all(size, order), key=min):
            yield [pool[position] for position in group]


def _steps(x: Any) -> int:
    if isinstance(x, Mapping):
        return sum(map(_steps, x.values()))
    return len(x) if isinstance(x, Sized) and np.iterable(x) and not isinstance(x, str) else 0


def _collate(items: Sequence[Any]) -> Any:
    keys = [set(item) if isinstance(item, Mapping) else None for item in items]
    if other := [each for each in keys if each != keys[0]]:
        raise ShapeError(
            f"batches expects examples with the same keys, got {keys[0]} and {other[0]}."
        )
    return (
        list(items) if keys[0] is None else {key: [item[key] for item in items] for key in items[0]}
    )
