"""Layers that bring numbers to a scale that a network learns well on, and back."""

from collections.abc import Sequence
from functools import partial
from typing import Any

import numpy as np
from numpy.typing import NDArray

from dflow._base import checks
from dflow._base.arrays import as_array, as_real
from dflow._base.errors import ShapeError
from dflow._blueprint.blueprint import Blueprint, single
from dflow._blueprint.kinds import need_numbers, need_sequence
from dflow._blueprint.layer import Layer, Step, describe_step
from dflow._blueprint.node import title
from dflow._data import reading
from dflow._data.missing import with_nan
from dflow._layers.combinators import chain
from dflow._layers.joins import add, concat, subtract
from dflow._layers.stepwise import affine
from dflow._layers.stepwise import columns as take_columns
from dflow._layers.time import pool


@checks.public
def standardize(data: Any, lengths: Any = None, *, name: str | None = None) -> Layer:
    """The `affine` layer that gives each column of training data mean 0 and deviation 1.

    data: `[rows]` or `[rows, width]` numbers, in an array or a frame; or sequences, as for
        `predict`. Missing values are passed over, and a constant column is only shifted.

    >>> model = d.init(pipe(d.vector(2), d.standardize([[1, 100], [3, 300]])))
    >>> d.predict(model, [[2, 400]])
    array([[0., 2.]], dtype=float32)
    """
    mean, deviation = _moments("standardize", data, lengths)
    return _fitted("standardize", 1 / deviation, -mean / deviation, 1, name)


@checks.public
def unstandardize(
    data: Any, lengths: Any = None, *, levels: int = 1, name: str | None = None
) -> Layer:
    """The `affine` layer that undoes `standardize(data)`, so that outputs have the targets' units.

    The shape, `[..., width]`, is unchanged.

    data: the training targets, in any form that `standardize` takes.
    levels: how many adjacent output columns belong to each column of `data`, as with `quantile`.

    >>> model = d.init(pipe(d.vector(2), d.unstandardize([[1, 100], [3, 300]])))
    >>> d.predict(model, [[0, 2]])
    array([[  2., 400.]], dtype=float32)
    """
    levels = checks.count("unstandardize: levels", levels)
    mean, deviation = _moments("unstandardize", data, lengths)
    return _fitted("unstandardize", deviation, mean, levels, name)


def _moments(subject: str, data: Any, lengths: Any) -> tuple[NDArray[Any], NDArray[Any]]:
    values = as_real(subject, with_nan(_as_rows(subject, data, lengths)), np.float64)
    faults = np.isinf(values).any(axis=0) | np.isnan(values).all(axis=0)
    if faults.any():
        raise ShapeError(
            f"{subject} expects finite numbers in every column, but column {faults.argmax()} "
            "holds infinity, or no number at all."
        )
    mean, deviation = np.nanmean(values, axis=0), np.nanstd(values, axis=0)
    # Below this, a column's differences are lost in float32, and only rounding would be scaled up.
    constant = deviation <= np.maximum(1e-7 * abs(mean), 1e-30)
    return mean, np.where(constant, 1.0, deviation)


def _as_rows(subject: str, data: Any, lengths: Any) -> NDArray[Any]:
    first: Any = next(iter(data), None) if isinstance(data, list | tuple) else None
    if np.ndim(first) < 2:
        data = as_array(subject, data)
        if data.ndim in (1, 2) and lengths is None:
            return np.atleast_2d(data.T).T
        if data.ndim < 3:
            raise ShapeError(
                f"{subject} expects [rows], [rows, width] or sequences [batch, time, width], got "
                f"{list(data.shape) or checks.describe(data.item())}. "
                "Of windows, pass windows.values(columns)."
            )
    dims = data.shape[2:] if np.ndim(first) < 2 else np.shape(first)[1:]
    lengths = None if lengths is None else reading.read_lengths("lengths", lengths)
    values = reading.read_rows(reading.Expected(subject, True, dims), data, lengths).values
    return values.reshape(-1, dims[-1])


def _fitted(
    kind: str, scale: NDArray[Any], shift: NDArray[Any], levels: int, name: str | None
) -> Layer:
    apply = partial(_scale, kind, scale.repeat(levels), shift.repeat(levels))
    return Layer(f"{kind}(<{len(scale)}>)", apply, name)


def _scale(
    kind: str, scale: NDArray[Any], shift: NDArray[Any], blueprint: Blueprint, name: str | None
) -> Blueprint:
    shape = single(blueprint, title(kind, name)).shape
    need_numbers(title(kind, name), shape)
    # One target's scale serves all of its quantiles.
    if len(scale) != shape.width and (kind, len(scale)) != ("unstandardize", 1):
        fix = "" if kind == "standardize" else " For quantiles, say how many with levels=."
        raise ShapeError(
            f"{title(kind, name)} was fitted for width {len(scale)}, but its input has width "
            f"{shape.width}. Fit it to the same columns.{fix}"
        )
    return affine(scale, shift, name=name)(blueprint)


@checks.public
def centered(
    *layers: Step,
    on: str = "last",
    columns: Sequence[int] | None = None,
    levels: int = 1,
    name: str | None = None,
) -> Layer:
    """Subtracts each sequence's own centre, applies the layers, and adds that centre back.

    The layers then forecast a change, and cope with values that training never saw. The input is
    `[batch, time, width]`, and the result has the shape that the layers give. Every step sees the
    centre, so forecast what follows the sequence, and not each of its own next steps.

    on: a sequence's "last" or "first" step, or its "mean".
    columns: the positions of the input columns that the layers forecast; by default, all.
    levels: how many adjacent output columns belong to each of those, as with `quantile`.

    >>> no_change = d.affine(0, 0)
    >>> model = d.init(pipe(d.sequence(1), d.centered(d.abbreviate(), no_change, on="mean")))
    >>> d.predict(model, [[[10], [20]]])
    array([[15.]], dtype=float32)
    """
    on = checks.choice("centered: on", on, ("last", "first", "mean"))
    levels = checks.count("centered: levels", levels)
    if columns is not None:
        given = checks.items("centered: columns", columns, "positions")
        columns = [checks.count("centered: each column", each, least=0) for each in given]
    body = chain(*layers)
    description = f"centered({', '.join(map(describe_step, layers))})"
    return Layer(description, partial(_center, body, on, columns, levels), name)


def _center(
    body: Layer,
    on: str,
    columns: Sequence[int] | None,
    levels: int,
    blueprint: Blueprint,
    name: str | None,
) -> Blueprint:
    subject = title("centered", name)
    shape = single(blueprint, subject).shape
    need_numbers(subject, shape)
    need_sequence(subject, shape)
    center, everything = pool(on)(blueprint), list(range(shape.width))
    result = body(subtract(blueprint, center))
    chosen = everything if columns is None else list(columns)
    if max(chosen, default=shape.width) >= shape.width:
        raise ShapeError(f"{subject} expects columns from 0 to {shape.width - 1}, got {chosen}.")
    if len(chosen) > 1 and result.width != len(chosen) * levels:
        raise ShapeError(
            f"{subject} adds back {len(chosen)} columns, but its layers give width {result.width}. "
            "Say which input columns they forecast with columns=, and how many quantiles each has "
            "with levels=."
        )
    if chosen != everything or (levels > 1 and len(chosen) > 1):
        parts = [take_columns(column, column + 1)(center) for column in chosen]
        repeated = [part for part in parts for _ in range(levels)]
        center = concat(*repeated) if len(parts) > 1 else parts[0]
    return add(result, center, name=name)
