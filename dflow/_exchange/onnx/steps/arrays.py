"""Arrays of a fixed shape, known by where each value comes from. Rearranging one costs nothing."""

from __future__ import annotations

import math
from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

from dflow._base.errors import UnsupportedError
from dflow._blueprint.blueprint import Blueprint
from dflow._blueprint.layer import Layer
from dflow._exchange.building.builder import Array
from dflow._layers.arithmetic import numpy as np
from dflow._layers.arithmetic import operand
from dflow._layers.axes import reshape
from dflow._layers.combinators import shared
from dflow._layers.joins import concat
from dflow._layers.stepwise import dense

# Of one array, and of all that a step rearranges. Each value has an index in the blueprint.
MOST_VALUES, _MOST_MOVED = 2**22, 2**24

# An id is a source's number times this, plus a place in that source. The id 0 is a zero.
_STRIDE = 2**32
ZERO = 0

# So few pieces are joined as they are. More are gathered by an index.
_MOST_PIECES = 12


@dataclass(frozen=True, eq=False)
class Traced:
    """An array that depends on the data. It holds the id of each value."""

    step: Step
    ids: Array

    @property
    def shape(self) -> tuple[int, ...]:
        return self.ids.shape

    @property
    def ndim(self) -> int:
        return self.ids.ndim

    def moved(self, change: Callable[[Array], Array]) -> Any:
        return self.step.value(change(self.ids))


def need_size(shape: Sequence[int]) -> None:
    if math.prod(shape) > MOST_VALUES:
        raise UnsupportedError(
            f"it needs an array of {math.prod(shape):,} values, and the limit is {MOST_VALUES:,}."
        )


def shaped(x: Blueprint, *dims: int) -> Blueprint:
    """Leading axes of size 1 are left out, so that slices of the last are fused."""
    while dims[1:] and dims[0] == 1:
        dims = dims[1:]
    return x if x.shape == (dims or (1,)) else reshape(dims or (1,))(x)


class Step:
    """The sources of one step's values, and the parameters of its layers."""

    def __init__(self) -> None:
        self.params: dict[str, Array] = {}
        self._sources: list[Any] = [np.zeros(1, np.float32)]
        self._gathered: dict[bytes, Blueprint] = {}
        self._dense: dict[object, Layer] = {}
        self._names: Counter[str] = Counter()
        self._moved = 0

    def name(self, kind: str) -> str:
        self._names[kind] += 1
        return kind if self._names[kind] == 1 else f"{kind}_{self._names[kind]}"

    def new(self, source: Blueprint, shape: Sequence[int]) -> Any:
        """The ids of a blueprint's values."""
        self._sources.append(shaped(source, math.prod(shape)))
        return (len(self._sources) - 1) * _STRIDE + np.arange(math.prod(shape)).reshape(shape)

    def ids(self, value: Any) -> Any:
        """Those of a traced array or of a constant."""
        if isinstance(value, Traced):
            return value.ids
        distinct, places = np.unique(np.float32(value), return_inverse=True)
        self._sources.append(distinct)
        ids = np.where(
            distinct == 0, ZERO, (len(self._sources) - 1) * _STRIDE + np.arange(len(distinct))
        )
        return np.reshape(ids[places], np.shape(value))

    def value(self, ids: Array) -> Any:
        """A constant if it can be one."""
        ids = np.asarray(ids)
        owners = np.unique(ids // _STRIDE)
        if any(isinstance(self._sources[owner], Blueprint) for owner in owners):
            return Traced(self, ids)
        values = np.zeros(ids.shape, np.float32)
        for owner in owners:
            own = ids // _STRIDE == owner
            values[own] = self._sources[owner][ids[own] % _STRIDE]
        return values

    def gather(self, ids: Array) -> Blueprint:
        """The values as a flat blueprint."""
        ids = np.ravel(ids)
        if ids.tobytes() not in self._gathered:
            self._gathered[ids.tobytes()] = self._gather(ids)
        return self._gathered[ids.tobytes()]

    def _gather(self, ids: Array) -> Blueprint:
        starts = np.r_[0, np.flatnonzero(np.diff(ids) != 1) + 1]
        if len(starts) <= _MOST_PIECES:
            return self._joined(ids[starts], ids[np.r_[starts[1:], 0] - 1])
        self._moved += len(ids)
        if self._moved > _MOST_MOVED:
            raise UnsupportedError(f"a step would rearrange over {_MOST_MOVED:,} values.")
        distinct = np.unique(ids)
        edges = np.flatnonzero(np.diff(distinct // _STRIDE))
        firsts, lasts = distinct[np.r_[0, edges + 1]], distinct[np.r_[edges, -1]]
        if len(firsts) == 1:
            return self._source(firsts[0])[..., ids % _STRIDE]
        offsets = np.cumsum(lasts + 1 - firsts) - (lasts + 1)
        return self._joined(firsts, lasts)[..., ids + offsets[np.searchsorted(lasts, ids)]]

    def _source(self, id_: int) -> Blueprint:
        return operand("from_onnx", self._sources[id_ // _STRIDE])

    def _joined(self, firsts: Array, lasts: Array) -> Blueprint:
        pieces = [
            self._source(first)[..., first % _STRIDE : last % _STRIDE + 1]
            for first, last in zip(firsts.tolist(), lasts.tolist(), strict=True)
        ]
        return concat(*pieces) if pieces[1:] else pieces[0]

    def elementwise(self, function: Callable[..., Blueprint], *values: Any) -> Any:
        """It works in the order in which the first large operand lies, so as not to move that."""
        shape = np.broadcast_shapes(*(np.shape(each) for each in values))
        need_size(shape)
        if not math.prod(shape):
            return np.zeros(shape, np.float32)
        lead = max((each.ids for each in values if isinstance(each, Traced)), key=np.size)
        order = np.argsort(np.broadcast_to(lead, shape), axis=None, kind="stable")

        def flat(array: Array) -> Any:
            alike = (array == array.flat[0]).all()
            return np.ravel(array)[:1] if alike else np.broadcast_to(array, shape).ravel()[order]

        result = function(
            *(
                self.gather(flat(each.ids)) if isinstance(each, Traced) else flat(np.float32(each))
                for each in values
            )
        )
        ids = np.empty_like(order)
        ids[order] = self.new(result, result.shape)
        return Traced(self, ids.reshape(shape))

    def by_rows(self, layer: Callable[[Blueprint], Blueprint], ids: Array) -> Any:
        """A layer over the last axis. The rows too keep the order in which they lie."""
        rows = ids.reshape(-1, ids.shape[-1])
        order = np.argsort(rows.max(axis=1), kind="stable")
        result = layer(shaped(self.gather(rows[order]), *rows.shape))
        new = self.new(result, (len(rows), result.width))
        return new[np.argsort(order)].reshape(*ids.shape[:-1], -1)

    def along(self, layer: Callable[[Blueprint], Blueprint], x: Traced, axes: Sequence[int]) -> Any:
        """A layer over some axes as one, which keeps their size or makes it 1."""
        ends = range(-len(axes), 0)
        ids = np.moveaxis(x.ids, axes, ends)
        kept, rest = ids.shape[: x.ndim - len(axes)], ids.shape[x.ndim - len(axes) :]
        new = self.by_rows(layer, ids.reshape(*kept, -1))
        new = new.reshape(kept + (rest if new.size == ids.size else (1,) * len(axes)))
        return Traced(self, np.moveaxis(new, ends, axes))

    def linear(self, ids: Array, weight: Array, bias: Array | None) -> Any:
        """`weight` is `[width, inputs]`. The inputs that are always padding are left out."""
        columns = ids.reshape(-1, ids.shape[-1]).max(axis=0)
        order = np.argsort(columns, kind="stable")[min((columns == ZERO).sum(), len(columns) - 1) :]
        return self.by_rows(self.dense(weight[:, order], bias), ids[..., order])

    def dense(self, weight: Array, bias: Array | None) -> Layer:
        """Equal weights make one layer."""
        key = weight.shape, weight.tobytes(), None if bias is None else bias.tobytes()
        if key not in self._dense:
            name = self.name("dense")
            self._dense[key] = shared(dense(len(weight), bias=bias is not None, name=name))
            self.params |= {f"{name}.weight": weight} | (
                {} if bias is None else {f"{name}.bias": bias}
            )
        return self._dense[key]
