"""Layers that bring numbers to a scale that a network learns well on, and back."""

import warnings
from functools import partial
from typing import Any

import numpy as np
from numpy.typing import NDArray

from dflow._base import checks
from dflow._base.arrays import as_array, as_real
from dflow._base.errors import ShapeError
from dflow._blueprint.blueprint import Blueprint, single
from dflow._blueprint.kinds import need_numbers
from dflow._blueprint.layer import Layer
from dflow._blueprint.node import title
from dflow._data import reading
from dflow._data.missing import with_nan
from dflow._data.schema import in_order
from dflow._layers.combinators import chain
from dflow._layers.stepwise import affine


@checks.public
def standardize(data: Any, lengths: Any = None, *, name: str | None = None) -> Layer:
    """The `affine` layer that gives each column of training data mean 0 and deviation 1.

    data: `[rows]` or `[rows, width]` numbers, in an array or a frame; or sequences, as for
        `predict`; or a list of series of unequal lengths. Missing values are passed over, and a
        constant column is only shifted.

    >>> model = d.init(pipe(d.vector(2), d.standardize([[1, 100], [3, 300]])))
    >>> d.predict(model, [[2, 400]])
    array([[0., 2.]], dtype=float32)
    """
    mean, deviation = _moments("standardize", data, lengths)
    if ((deviation != 1) & (deviation <= 1e-7 * abs(mean))).any():
        # Scaling first would round away most of what float32 has kept.
        return chain(
            affine(1, -mean), _fitted("standardize", 1 / deviation, 0 * mean, 1, None), name=name
        )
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
    with np.errstate(over="ignore", invalid="ignore"):
        grain = np.spacing(abs(mean).astype(np.float32)).astype(np.float64)
    # Below this, a column's differences are lost in float32, and only rounding would be scaled up.
    constant = deviation <= np.fmax(grain / 2, 1e-30)
    for at in np.flatnonzero((deviation > 1e-13 * abs(mean)) & (deviation < 10 * grain))[:1]:
        warnings.warn(
            f"{subject}: column {at} is {mean[at]:.6g} ± {deviation[at]:.3g}, but a model works in "
            f"float32, which holds such values only to {grain[at]:.3g}. Subtract an offset from it "
            "in the table.",
            stacklevel=checks.caller_level(),
        )
    return mean, np.where(constant, 1.0, deviation)


def _as_rows(subject: str, data: Any, lengths: Any) -> NDArray[Any]:
    first: Any = next(iter(data), None) if isinstance(data, list | tuple) else None
    if np.ndim(first) == 1 and len({np.shape(each) for each in data}) > 1:
        data = [as_array(subject, each).reshape(-1, 1) for each in data]
        first = data[0]
    data = in_order(data, list(getattr(first, "columns", ())))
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
