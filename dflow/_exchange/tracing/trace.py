"""What the values of one traced run have in common: the sources of their columns."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from dflow._base.errors import UnsupportedError
from dflow._blueprint.blueprint import Blueprint, node_of
from dflow._blueprint.node import Node
from dflow._exchange.building.builder import Array, Builder
from dflow._exchange.building.recurrence import Final
from dflow._layers import stepwise
from dflow._layers.joins import add, concat
from dflow._layers.time import repeat

# A column is one number: its source's place in the trace times this, plus its place in the source.
_STRIDE = 2**32


@dataclass(frozen=True)
class Ids:
    """An input of ids, whose vocabulary is not known until a table is read with it."""

    name: str
    sequence: bool


@dataclass(frozen=True)
class Given:
    """An input that is only the first state of recurrent layers. `run` takes its place."""

    name: str


@dataclass(frozen=True)
class Norm:
    """The Euclidean length of a vector, which can only divide that vector."""

    of: Node


@dataclass(frozen=True)
class Lost:
    """A value that no layer gives. It does no harm unless something computes with it."""

    reason: str


Source = Blueprint | Final | Ids | Given | Norm | Lost


class Trace:
    """unrolled: the code loops over time itself, so a step stands for all steps."""

    def __init__(self, unrolled: bool = False) -> None:
        self.builder = Builder()
        self.unrolled = unrolled
        # How many operations were followed.
        self.progress = 0
        # Whether a layer over time has borne out the reading of the inputs' axes.
        self.confirmed = False
        # The input sequences whose length is free, by their length in this run.
        self.sequences: dict[int, Source] = {}
        # How many steps each sum over time has added up.
        self.sums: dict[Node, int] = {}
        self._sources: list[Source] = []
        self._places: dict[object, int] = {}

    def columns(self, source: Source, width: int | None = None) -> Array:
        if isinstance(source, Blueprint):
            source = self.builder.keep(source)
        key = node_of(source) if isinstance(source, Blueprint) else source
        if key not in self._places:
            self._places[key] = len(self._sources)
            self._sources.append(source)
        return self._places[key] * _STRIDE + np.arange(width or getattr(source, "width", 1))

    def sources(self, columns: Array) -> list[Source]:
        return [self._sources[place] for place in np.unique(columns // _STRIDE)]

    def blueprint(self, columns: Array) -> Blueprint:
        """The columns, side by side."""
        spans: list[tuple[Blueprint, int, int]] = []
        for source, start, stop in self._spans(columns.ravel()):
            if spans and spans[-1][0] is source and spans[-1][2] == start:
                start = spans.pop()[1]
            spans.append((source, start, stop))
        parts = [
            source if stop - start == source.width else stepwise.columns(start, stop)(source)
            for source, start, stop in spans
        ]
        return self.builder.keep(parts[0] if len(parts) == 1 else concat(*parts))

    def _spans(self, columns: Array) -> Iterator[tuple[Blueprint, int, int]]:
        for run in np.split(columns, np.flatnonzero(np.diff(columns) != 1) + 1):
            place, start = divmod(int(run[0]), _STRIDE)
            source = self._sources[place]
            whole, offset = source.place() if isinstance(source, Final) else (source, 0)
            if not isinstance(whole, Blueprint):
                raise UnsupportedError(_why_no_value(whole))
            yield whole, offset + start, offset + start + len(run)

    def spread(self, vector: Blueprint, steps: int) -> Blueprint:
        """A vector at each of so many steps: as many as an input has, if one has that many."""
        like = self.sequences.get(steps)
        if not isinstance(like, Blueprint):
            return repeat(steps)(vector)
        return add(vector, stepwise.affine(0, 0)(stepwise.columns(0, 1)(like)))


def _why_no_value(source: object) -> str:
    if isinstance(source, Lost):
        return source.reason
    if isinstance(source, Norm):
        return "it uses a norm other than to divide the same vector by it."
    name = getattr(source, "name", None)
    use = "an embedding" if isinstance(source, Ids) else "the first state of a recurrent layer"
    return f"it computes with the input {name!r}, which can only go into {use}."
