"""Cuts a data set into the batches of one epoch."""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import NDArray

from dflow._base.errors import OptionError, ShapeError
from dflow._data.rows import Selection
from dflow._running.inputs.feed import Feed
from dflow._running.objective.objective import Scored
from dflow._running.objective.targets import Target
from dflow._running.state import StateLayout

# Rows are sorted by length times a random factor of about this spread. A strict sort would give the
# same batches in every epoch, and in many data sets length goes with class.
_LENGTH_JITTER = 0.5


@dataclass(frozen=True)
class Batching:
    """The options that cut data into batches. With no seed, rows keep their order."""

    size: int
    seed: int | None = None
    truncate: int | None = None


@dataclass(frozen=True, eq=False)
class Batch:
    """One update's data.

    With truncation, `continues` says that the batch before held the earlier steps of the same rows,
    and `goes_on` that the next holds the later ones. `progress` is the part of the epoch done.
    """

    feed: Feed
    targets: list[Target]
    continues: bool
    goes_on: bool
    progress: float


@dataclass(frozen=True, eq=False)
class Examples:
    feed: Feed
    targets: list[Target]
    batching: Batching
    # Whether the caller gave any.
    sample_weights: bool = False

    def __post_init__(self) -> None:
        if self.batching.truncate is not None:
            self.feed.graph.need_causal("truncate")
            if self.feed.graph.horizons:
                name = self.feed.graph.names[next(iter(self.feed.graph.horizons))]
                raise OptionError(
                    f"truncate feeds sequences a piece at a time, but layer {name!r} makes its own "
                    "time axis. Give it whole sequences."
                )
            if any(not np.array_equal(each, self._lengths[0]) for each in self._lengths):
                raise ShapeError("truncate needs every sequence input to have the same lengths.")

    @cached_property
    def _lengths(self) -> list[NDArray[Any]]:
        return [rows.form.lengths for rows in self.feed.inputs if rows.form.lengths is not None]

    def batches(self, epoch: int) -> Iterator[Batch]:
        """Every row once: in the caller's order, or with a seed in batches of similar length."""
        size, seed, count = self.batching.size, self.batching.seed, self.feed.rows
        if self.batching == Batching(count):
            yield Batch(self.feed, self.targets, False, False, 1)
            return
        # The order depends on the seed and the epoch alone, so resuming repeats it.
        random = None if seed is None else np.random.default_rng([seed, epoch])
        order = np.arange(count) if random is None else self._shuffled(random)
        groups = np.split(order, range(size, count, size))
        if random is not None:
            groups = [groups[position] for position in random.permutation(len(groups))]
        for position, rows in enumerate(groups):
            windows = self._windows(rows)
            for number, window in enumerate(windows, 1):
                targets = [target.take(window) for target in self.targets]
                goes_on = number < len(windows)
                if goes_on:
                    targets = [_unfinished(target) for target in targets]
                progress = (position + number / len(windows)) / len(groups)
                yield Batch(self.feed.take(window), targets, number > 1, goes_on, progress)

    def weights(self) -> list[NDArray[Any]]:
        return [target.weights for target in self.targets if target.weights is not None]

    def arrays(self) -> list[NDArray[Any]]:
        """Everything that the loss depends on, whatever form it came in."""
        inputs = [array for array in self.feed.frame() if array is not None]
        return [*inputs, *(target.values for target in self.targets), *self.weights()]

    def _shuffled(self, random: np.random.Generator) -> NDArray[np.intp]:
        lengths = sum(self._lengths, np.ones(self.feed.rows))
        return np.argsort(lengths * random.lognormal(0, _LENGTH_JITTER, self.feed.rows))

    def _windows(self, rows: NDArray[np.intp]) -> list[Selection]:
        if (truncate := self.batching.truncate) is None:
            return [Selection(rows)]
        lengths = self._lengths[0][rows].astype(np.int64)
        count = max(1, -(-int(lengths.max()) // truncate))
        # A target for the whole sequence is scored in the last window, so all rows must end there.
        ends_together = any(target.form.lengths is None for target in self.targets)
        origin = lengths - count * truncate if ends_together else 0
        cuts = [np.clip(origin + number * truncate, 0, lengths) for number in range(count + 1)]
        return [Selection(rows, cuts[number], cuts[number + 1]) for number in range(count)]


def with_states(batches: Iterable[Batch], layout: StateLayout) -> Iterator[tuple[Scored, float]]:
    """Each batch, with the state that the one before it left if it continues, and its progress."""
    last = None
    for batch in batches:
        first = last if batch.continues else None
        last = layout.frame(layout.blank(batch.feed.rows)) if batch.goes_on else None
        yield Scored(batch.feed, batch.targets, first, last), batch.progress


def _unfinished(target: Target) -> Target:
    return target.weighted(np.zeros(1)) if target.form.lengths is None else target
