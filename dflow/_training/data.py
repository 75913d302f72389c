"""Reads what `fit` and `evaluate` are given: arrays, windows, or a source of batches."""

from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np

from dflow._base.arrays import as_floats
from dflow._base.errors import OptionError, ShapeError
from dflow._blueprint.graph import Graph
from dflow._data.pipelines.batching import batches, shuffle
from dflow._data.pipelines.source import Source, as_source, batched_windows, length_of, windows_of
from dflow._data.pipelines.windows import Windows, index_of
from dflow._data.schema import Schema
from dflow._running.inputs.feed import FeedReader
from dflow._running.objective.objective import Objective
from dflow._running.sources import Given, each_batch
from dflow._training.batches import Batch, Batching, Examples


@dataclass(frozen=True)
class Reader:
    """Checks data against a graph and its losses. `subject` is the function that was called."""

    subject: str
    graph: Graph
    schema: Schema
    objective: Objective
    batching: Batching

    @cached_property
    def _feeds(self) -> FeedReader:
        return FeedReader(self.graph, self.schema)

    def data(self, given: Given, options: Mapping[str, Any]) -> Given | Source:
        """Tells arrays from a source. `options` are those that a source has settled already."""
        if given.y is not None and isinstance(given.x, Windows | Source):
            raise OptionError(
                f"{self.subject}: windows and batches bring their own targets. Leave y out."
            )
        if given.y is not None:
            return given
        if isinstance(given.x, np.ndarray | Mapping):
            raise OptionError(
                f"{self.subject} needs y, unless it is given windows or a source of batches."
            )
        if isinstance(given.x, Windows) and given.sample_weights is not None:
            given = Given(_weighted(given.x, given.sample_weights), lengths=given.lengths)
        source = as_source(self.subject, given.x)
        settled = {"lengths": given.lengths, "sample_weights": given.sample_weights}
        for option, value in (settled if windows_of(source) else {**settled, **options}).items():
            if value is not None:
                raise OptionError(
                    f"{self.subject}: {option} does not apply here. A source gives its batches as "
                    "they are, each (x, y), (x, y, lengths) or (x, y, lengths, sample_weights)."
                )
        return self._batched(source)

    def validation_data(self, given: Any) -> Given | Source:
        if isinstance(given, tuple) and len(given) in (2, 3):
            return Given(*given)
        rows = isinstance(given, list) and not all(isinstance(each, tuple | list) for each in given)
        if rows or isinstance(given, tuple | np.ndarray | Mapping | int | float):
            raise OptionError(
                "validation must be (x, y), or (x, y, lengths); or windows, or batches."
            )
        return self._batched(as_source(self.subject, given))

    def read(self, data: Given | Source) -> "Data":
        if isinstance(data, Given):
            weighted = data.sample_weights is not None
            return replace(self._examples(data), batching=self.batching, sample_weights=weighted)
        streamed = Streamed(lambda epoch: self._each(data, epoch, self._examples), length_of(data))
        next(streamed.batches(1))  # Most faults show in the first batch, before any work.
        return streamed

    def label_names(self, data: Given | Source) -> dict[str, set[str]]:
        """The names in the targets of outputs that have no labels. Only names cost a whole pass."""

        def names(given: Given) -> dict[str, set[str]]:
            return self.objective.label_names(self._feeds.read(given.x, given.lengths), given.y)

        found: dict[str, set[str]] = {}
        if self.objective.unlabelled(self.graph):
            for each in self._each(data, 1, names) if isinstance(data, Source) else [names(data)]:
                found |= {output: each[output] | found.get(output, set()) for output in each}
                if not found:
                    break
        return {output: names for output, names in found.items() if names}

    def _examples(self, given: Given) -> Examples:
        """As one batch, in the given order."""
        feed = self._feeds.read(given.x, given.lengths)
        if not feed.rows:
            raise ShapeError("x has no rows to train or validate on.")
        targets = self.objective.read(feed, given.y, given.sample_weights)
        if self.batching.truncate is not None:
            self.objective.need_stepwise("truncate")
        return Examples(feed, targets, Batching(feed.rows, truncate=self.batching.truncate))

    def _each(self, source: Source, epoch: int, read: Callable[[Given], Any]) -> Iterator[Any]:
        expects, batched = f"With no y, {self.subject} expects", bool(batched_windows(source))
        return each_batch(source.epoch(epoch), read, expects, batched=batched)

    def _batched(self, given: Source) -> Source:
        source: Source = self.schema.in_order(given)
        if (of_epoch := windows_of(source)) is None:
            return source
        windows, seed = of_epoch(1), self.batching.seed
        if not len(windows) or not index_of(windows).targets:
            raise ShapeError(f"{self.subject} needs windows with targets, got {windows!r}.")
        index_of(windows).need_inputs()
        return batches(source if seed is None else shuffle(source, seed), self.batching.size)


def _weighted(windows: Windows, given: Any) -> Windows:
    weights = as_floats("sample_weights", given)
    if weights.shape[:1] != (len(windows),):
        raise ShapeError(
            f"sample_weights expects a weight for each of {len(windows):,} windows, or for each of "
            f"their target steps, got the shape {list(weights.shape)}."
        )
    if len(bad := np.argwhere(~(np.isfinite(weights) & (weights >= 0)))):
        raise ShapeError(
            f"sample_weights must be finite and at least 0, got {weights[tuple(bad[0])]} for "
            f"window {bad[0, 0]:,}, of series {windows.series.tolist()[bad[0, 0]]!r}."
        )
    return Windows(replace(index_of(windows), weights=weights))


class Streamed:
    """A source of batches, which is read once for each epoch and never held whole."""

    def __init__(self, read: Callable[[int], Iterator[Examples]], count: int | None) -> None:
        self._read, self._count = read, count

    def batches(self, epoch: int) -> Iterator[Batch]:
        done = 0
        for examples in self._read(epoch):
            for batch in examples.batches(epoch):
                fraction = (done + batch.progress) / self._count if self._count else 0
                yield replace(batch, progress=min(fraction, 1))
            done += 1
        if not done:
            raise ShapeError(
                f"The source gave no batches in epoch {epoch}. It must give them all afresh each "
                "time that it is read."
            )
        self._count = done


Data = Examples | Streamed
