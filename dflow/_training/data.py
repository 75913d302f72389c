"""Reads what `fit` is given to learn from: arrays, windows, or a source of batches."""

from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np

from dflow._base import checks
from dflow._base.errors import Error, OptionError, ShapeError
from dflow._blueprint.graph import Graph
from dflow._blueprint.node import labels_of
from dflow._data.pipelines.batching import batches, shuffle
from dflow._data.pipelines.source import Source, as_source
from dflow._data.pipelines.windows import Windows
from dflow._running.inputs.feed import FeedReader
from dflow._running.objective.losses import Loss
from dflow._running.objective.targets import label_names, read_targets
from dflow._training.batches import Batch, Examples


class Given(NamedTuple):
    """A whole data set, or one batch of a source."""

    x: Any
    y: Any
    lengths: Any = None
    sample_weights: Any = None


@dataclass(frozen=True)
class Reader:
    """Checks data against a graph and its losses."""

    graph: Graph
    losses: list[Loss]
    class_weights: Any
    ignore: Any
    batch_size: int
    truncate: int | None

    @cached_property
    def _feeds(self) -> FeedReader:
        return FeedReader(self.graph)

    def read(self, data: Given | Source, seed: int | None) -> "Examples | Streamed":
        """A seed shuffles a whole data set. A source has its own order."""
        if isinstance(data, Source):
            streamed = Streamed(data, self.examples, self.batch_size, self.truncate)
            next(streamed.batches(1))  # Most faults show in the first batch, before any work.
            return streamed
        return replace(self.examples(data), batch_size=self.batch_size, seed=seed)

    def examples(self, given: Given) -> Examples:
        feed = self._feeds.read(given.x, given.lengths)
        if not feed.rows:
            raise ShapeError("x has no rows to train or validate on.")
        weights = given.sample_weights, self.class_weights, self.ignore
        targets = read_targets(feed, self.losses, given.y, *weights)
        return Examples(feed, targets, feed.rows, self.truncate, None)

    def label_names(self, data: Given | Source) -> dict[str, set[str]]:
        """The names in the targets of outputs that have no labels. Only names cost a whole pass."""

        def names(given: Given) -> dict[str, set[str]]:
            return label_names(
                self._feeds.read(given.x, given.lengths), self.losses, given.y, self.ignore
            )

        found: dict[str, set[str]] = {}
        outputs = zip(self.graph.outputs.values(), self.losses, strict=True)
        if any(loss.kind == "cross_entropy" and not labels_of(node) for node, loss in outputs):
            for each in _each(data, 1, names) if isinstance(data, Source) else [names(data)]:
                found |= {output: each[output] | found.get(output, set()) for output in each}
                if not found:
                    break
        return {output: names for output, names in found.items() if names}


class Streamed:
    """A source of batches, which is read once for each epoch and never held whole."""

    def __init__(
        self,
        source: Source,
        read: Callable[[Given], Examples],
        batch_size: int,
        truncate: int | None,
    ) -> None:
        self._source, self._read, self._count = source, read, source._length
        self.batch_size, self.truncate = batch_size, truncate

    def batches(self, epoch: int) -> Iterator[Batch]:
        done = 0
        for examples in _each(self._source, epoch, self._read):
            for batch in examples.batches(epoch):
                share = (done + batch.progress) / self._count if self._count else 0
                yield replace(batch, progress=min(share, 1))
            done += 1
        if not done:
            raise ShapeError(
                f"The source gave no batches in epoch {epoch}. It must give them all afresh each "
                "time that it is read."
            )
        self._count = done


def _each(source: Source, epoch: int, read: Callable[[Given], Any]) -> Iterator[Any]:
    for position, batch in enumerate(source.epoch(epoch)):
        if not isinstance(batch, tuple | list) or not 2 <= len(batch) <= len(Given._fields):
            raise ShapeError(
                f"With no y, fit expects batches (x, y) or (x, y, lengths), but item {position} is "
                f"{checks.describe(batch)}. Pass y, windows, or batches(examples, size)."
            )
        advice = "" if position else " (which must give batches, as batches(examples, size) does)"
        with within(f"batch {position} of the source{advice}"):
            result = read(Given(*batch))
        yield result


@contextmanager
def within(place: str) -> Iterator[None]:
    try:
        yield
    except Error as error:
        raise type(error)(f"In {place}: {error}") from None


def training_data(
    given: Given, options: Mapping[str, Any], size: int, seed: int | None
) -> Given | Source:
    """`options` are those that a source of batches has settled already."""
    lazy = isinstance(given.x, Windows | Source)
    if given.y is not None and lazy:
        raise OptionError("fit: windows and batches bring their own targets. Leave y out.")
    if given.y is not None:
        return given
    if isinstance(given.x, np.ndarray | Mapping):
        raise OptionError("fit needs y, unless it is given windows or a source of batches.")
    source = as_source("fit", given.x)
    settled = {"lengths": given.lengths, "sample_weights": given.sample_weights}
    for option, value in (settled if source._windows else {**settled, **options}).items():
        if value is not None:
            raise OptionError(
                f"fit: {option} does not apply here. A source gives its batches as they are, each "
                "(x, y), (x, y, lengths) or (x, y, lengths, sample_weights)."
            )
    return _batched(source, size, seed)


def validation_data(given: Any, size: int) -> Given | Source:
    if isinstance(given, tuple) and len(given) in (2, 3):
        return Given(*given)
    rows = isinstance(given, list) and not all(isinstance(each, tuple | list) for each in given)
    if rows or isinstance(given, tuple | np.ndarray | Mapping | int | float):
        raise OptionError("validation must be (x, y), or (x, y, lengths); or windows, or batches.")
    return _batched(as_source("fit", given), size, None)


def _batched(source: Source, size: int, seed: int | None) -> Source:
    if source._windows is None:
        return source
    windows = source._windows(1)
    if not len(windows) or not windows._horizon:
        raise ShapeError(f"fit needs windows with targets, got {windows!r}.")
    windows._need_inputs()
    return batches(source if seed is None else shuffle(source, seed), size)
