"""Scaled dot-product attention, whose constant masks say which kind it is."""

from dataclasses import replace

import numpy as np

from dflow._base.errors import UnsupportedError
from dflow._exchange.building.builder import Array
from dflow._exchange.tracing.layers import as_sequence
from dflow._exchange.tracing.tensor import READS_PADDING, Tensor, Time
from dflow._layers.attention import attention


def attend(query: Tensor, keys: Tensor, values: Tensor, heads: int, allowed: Array) -> Tensor:
    """All are `[time, batch, width]`. `allowed` broadcasts to `[..., queries, keys]`."""
    sequences = [as_sequence(each) for each in (query, keys, values)]
    (asking, time, rows), (known, reach, _), (held, _, _) = sequences
    y = attention(asking, known, held, heads, *_kind(allowed, time, reach))
    columns = query.trace.columns(y).reshape(1, 1, -1)
    return replace(query, columns=columns, axes=((time,), rows, ()), padding=None, step=None)


def _kind(allowed: Array, time: Time, reach: Time) -> tuple[bool, int | None]:
    """Whether it is causal, and its window."""
    grids = np.broadcast_to(allowed, (*allowed.shape[:-2], time.size, reach.size))[
        ..., : time.real, :
    ]
    if grids[..., reach.real :].any():
        raise UnsupportedError(READS_PADDING)
    grids = grids[..., : reach.real]
    if grids.all():
        return False, None
    lags, width = np.subtract.outer(range(time.real), range(reach.real)), int(grids.sum(-1).max())
    if (grids == (lags >= 0)).all():
        return True, None
    if width and time == reach and (grids == ((lags >= 0) & (lags < width))).all():
        return True, width
    raise UnsupportedError("its mask is not one of padding, a causal one or a causal window.")
