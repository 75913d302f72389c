"""An array of the source framework, known by where its columns come from. Moving it is free."""

from __future__ import annotations

import itertools
import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace

import numpy as np

from dflow._base.errors import UnsupportedError
from dflow._blueprint.blueprint import Blueprint, node_of
from dflow._exchange.building.builder import Array
from dflow._exchange.tracing.trace import Ids, Trace
from dflow._layers.time import pool, reverse

READS_PADDING = (
    "it reads past the end of a sequence, so a row's answer would depend on its padding. "
    "Use the recurrent layer's last state, or mask by the lengths."
)
# Exporters write a slice with no end as one that ends here or further on.
_ENDLESS = 2**24


@dataclass(frozen=True)
class Batch:
    size: int


@dataclass(frozen=True)
class Time:
    """real: how many of the steps belong to the sequence.
    ragged: there are lengths, so other batches may have padding even if this one has none.
    margins: the zeros added at each end for a convolution, which `size` includes.
    """

    size: int
    real: int
    ragged: bool = False
    margins: tuple[int, int] = (0, 0)

    @property
    def padded(self) -> bool:
        return self.ragged or self.size != self.real


# The batch and time that one axis runs over, outermost first. An axis of columns has neither.
Axis = tuple[Batch | Time, ...]


@dataclass(frozen=True, eq=False)
class Tensor:
    """columns: has size 1 along the batch and time. A batch of one row needs no axis of its own.
    padding: what the steps past a sequence's end hold, if that is known.
    step: in an unrolled loop, the one step of the columns' sequences that is meant.
    """

    trace: Trace
    columns: Array
    axes: tuple[Axis, ...]
    padding: float | None = None
    step: tuple[Time, int] | None = None

    @property
    def ndim(self) -> int:
        return len(self.axes)

    @property
    def shape(self) -> tuple[int, ...]:
        pairs = zip(self.columns.shape, self.axes, strict=True)
        return tuple(size * math.prod(each.size for each in axis) for size, axis in pairs)

    @property
    def time(self) -> Time | None:
        return next((each for axis in self.axes for each in axis if isinstance(each, Time)), None)

    def time_along(self, axis: int) -> Time | None:
        return self.time if self.axes[axis] == (self.time,) else None

    def with_axis(self, position: int, axis: Axis) -> Tensor:
        axes = list(self.axes)
        axes[position] = axis
        return replace(self, axes=tuple(axes))

    def blueprint(self) -> Blueprint:
        """All the columns, in the order of their axes."""
        return self._blueprint(self.columns)

    def _blueprint(self, columns: Array) -> Blueprint:
        if self.time and any(self.time.margins):
            raise UnsupportedError("it reads zeros added to a sequence, as only a convolution can.")
        return self.trace.blueprint(columns)

    def holding(self, result: Blueprint) -> Tensor:
        """The same axes, with as many other columns."""
        columns = self.trace.columns(result).reshape(self.columns.shape)
        return replace(self, columns=columns, padding=None)

    def map(self, layer: Callable[[Blueprint], Blueprint], axis: int | None = None) -> Tensor:
        """Applies a layer along one axis of columns, or one that keeps their number to them all."""
        if axis is None:
            once = self.without_repeats()
            return once.holding(layer(once.blueprint())).expand(self.shape)
        if self.axes[axis]:
            raise UnsupportedError(f"it works across {describe(self.axes[axis])}, not the columns.")
        results: dict[bytes, Array] = {}

        def apply(line: Array) -> Array:
            if line.tobytes() not in results:
                results[line.tobytes()] = self.trace.columns(layer(self._blueprint(line)))
            return results[line.tobytes()]

        return replace(self, columns=np.apply_along_axis(apply, axis, self.columns), padding=None)

    def cast(self, coarser: bool) -> Tensor:
        """A change of type, to one that is coarser than float32 or not. Ids come through either."""
        if coarser and not all(isinstance(each, Ids) for each in self.trace.sources(self.columns)):
            raise UnsupportedError("it rounds the data to another type, and dflow keeps float32.")
        return self

    def transpose(self, order: Sequence[int]) -> Tensor:
        axes = tuple(self.axes[at] for at in order)
        return replace(self, columns=self.columns.transpose(order), axes=axes)

    def unsqueeze(self, axis: int) -> Tensor:
        at = axis % (self.ndim + 1)
        axes = (*self.axes[:at], (), *self.axes[at:])
        return replace(self, columns=np.expand_dims(self.columns, at), axes=axes)

    def squeeze(self, axis: int) -> Tensor:
        at = axis % self.ndim
        if self.shape[at] != 1:
            raise UnsupportedError(f"it drops an axis of size {self.shape[at]}.")
        axes = self.axes[:at] + self.axes[at + 1 :]
        return replace(self, columns=self.columns.squeeze(at), axes=axes)

    def reshape(self, shape: Sequence[int]) -> Tensor:
        """The batch and time may merge with each other and part again, but not with columns."""
        shape = np.broadcast_to(0, self.shape).reshape(shape).shape  # Works out any -1.
        before = np.cumprod([1, *shape]).tolist()
        axes: list[Axis] = [()] * len(shape)
        for position, axis in enumerate(self.axes):
            start = math.prod(self.shape[:position])
            for each in axis:
                stop = start * each.size
                homes = [at for at in range(len(shape)) if before[at] <= start < before[at + 1]]
                if each.size == 1:  # A single step keeps its place if it can, and needs none.
                    homes = [position] * (before[position : position + 2] == [start, start])
                for home in homes:
                    axes[home] += (each,)
                start = stop
        sizes = [1 if axis else size for axis, size in zip(axes, shape, strict=True)]
        if math.prod(sizes) == self.columns.size:
            result = replace(self, columns=self.columns.reshape(sizes), axes=tuple(axes))
            if result.shape == tuple(shape) and _starts(result) == _starts(self):
                return result
        raise UnsupportedError(
            "it mixes the steps or rows with the columns. Summarise the sequence first, by its "
            "last step or its mean."
        )

    def expand(self, shape: Sequence[int]) -> Tensor:
        x = self.with_rank(len(shape))
        sizes = np.broadcast_shapes(x.shape, tuple(shape))
        return x.tile([new // old for new, old in zip(sizes, x.shape, strict=True)])

    def tile(self, counts: Sequence[int]) -> Tensor:
        x = self.with_rank(len(counts))
        for axis, count in zip(x.axes, counts, strict=True):
            if axis and count != 1:
                raise UnsupportedError(f"it repeats {describe(axis)}.")
        return replace(x, columns=np.tile(x.columns, counts))

    def with_rank(self, rank: int) -> Tensor:
        return self if self.ndim >= rank else self.unsqueeze(0).with_rank(rank)

    def slice(self, axis: int, part: slice) -> Tensor:
        size = self.shape[axis]
        for bound in (part.start, part.stop):
            if self.time_along(axis) and size + 1 < abs(bound or 0) < _ENDLESS:
                raise UnsupportedError(
                    f"it cuts long sequences at {abs(bound)} steps, which no layer does. Take the "
                    "slice out, and cut the sequences before the model."
                )
        if not part.start and range(size)[part] == range(size):  # [-1:] is the last even of one.
            return self
        return self.take(axis, np.arange(size)[part])

    def split(self, axis: int, sizes: Sequence[int]) -> list[Tensor]:
        bounds = np.cumsum([0, *sizes]).tolist()
        return [self.slice(axis, slice(*pair)) for pair in itertools.pairwise(bounds)]

    def select(self, axis: int, index: int, by_length: bool = False) -> Tensor:
        return self.take(axis, np.array([index]), by_length).squeeze(axis)

    def take(self, axis: int, indices: Array, by_length: bool = False) -> Tensor:
        """With `by_length`, each row has its own indices, which may follow its length."""
        indices = np.arange(self.shape[axis])[indices]
        if not self.axes[axis]:
            return replace(self, columns=self.columns.take(indices, axis))
        if time := self.time_along(axis):
            return self._take_steps(axis, time, indices.tolist(), by_length or not time.padded)
        if not np.array_equal(indices, np.arange(self.shape[axis])):
            raise UnsupportedError("it picks rows of the batch, but rows must be independent.")
        return self

    def _take_steps(self, axis: int, time: Time, steps: list[int], knows_end: bool) -> Tensor:
        forward = list(range(time.real))
        if len(steps) == 1:
            if steps[0] and not knows_end:
                raise UnsupportedError(READS_PADDING)
            one = replace(self.with_axis(axis, ()), padding=None, step=(time, steps[0]))
            return one if self.trace.unrolled else one.settled()
        resized = self.with_axis(axis, (replace(time, size=len(steps)),))
        if steps[: time.real] == forward and not any(time.margins):
            return resized if steps == list(range(len(steps))) else replace(resized, padding=None)
        if steps[: time.real] == forward[::-1]:
            if not knows_end:
                raise UnsupportedError(READS_PADDING)
            return resized.map(reverse())
        raise UnsupportedError("it takes some of the steps. dflow takes the first, last or all.")

    def repeats(self, axis: int) -> bool:
        """Whether an axis holds several copies of the same columns."""
        copies = (self.columns == self.columns.take([0], axis)).all()
        return bool(copies) and self.columns.shape[axis] > 1

    def without_repeats(self) -> Tensor:
        parts = (slice(1 if self.repeats(axis) else None) for axis in range(self.ndim))
        return replace(self, columns=self.columns[tuple(parts)])

    def over_time(self, axis: int) -> Tensor:
        """Takes an axis for time: one that holds copies of a vector, or a sequence's only step."""
        count = self.shape[axis]
        one = self.take(axis, np.array([0]))
        if not node_of(one.blueprint()).shape.sequence:
            one = one.map(lambda vector: self.trace.spread(vector, count))
        elif count > 1:
            raise UnsupportedError("it runs over copies of one step.")
        return one.with_axis(axis, (Time(count, count),))

    def settled(self) -> Tensor:
        """One step of a sequence as a vector in its own right."""
        if self.step is None:
            return self
        time, index = self.step
        if index not in (0, time.real - 1) or any(time.margins):
            raise UnsupportedError(
                f"it picks out step {index}, and dflow takes only the first or the last. "
                "Write a cell of your own with scan()."
            )
        summary = pool("last" if index == time.real - 1 else "first")
        return replace(self.map(summary), step=None)


def _starts(tensor: Tensor) -> list[tuple[int, Batch | Time]]:
    """The batch and the time, each with the number of columns that lie outside it."""
    return [
        (math.prod(tensor.columns.shape[:position]), each)
        for position, axis in enumerate(tensor.axes)
        for each in axis
        if each.size > 1
    ]


def describe(axis: Axis) -> str:
    return " and ".join("time" if isinstance(each, Time) else "the batch" for each in axis)
