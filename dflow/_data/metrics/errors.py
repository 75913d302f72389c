"""Metrics for numbers."""

from collections.abc import Iterable
from typing import Any

import numpy as np
from numpy.typing import NDArray

from dflow._base import checks
from dflow._base.errors import ShapeError
from dflow._data.metrics.pairs import Pairs, read_pairs


@checks.public
def mae(predicted: Any, actual: Any, lengths: Any = None) -> float:
    """The mean absolute error. Missing actual values count for nothing, in any metric.

    predicted: an array `[batch, ...]`, or a list of sequences, as `predict` gives.
    actual: the same shape, though a last axis of width 1 may be left out; or windows.
    lengths: of padded arrays.

    >>> d.mae([1, 2, 3], [2, 5, np.nan])
    2.0
    """
    return float(abs(errors_of("mae", predicted, actual, lengths)[1]).mean())


@checks.public
def mse(predicted: Any, actual: Any, lengths: Any = None) -> float:
    """The mean squared error of `[batch, ...]` values. The arguments are as for `mae`.

    >>> d.mse([1, 2], [2, 5])
    5.0
    """
    return float(np.square(errors_of("mse", predicted, actual, lengths)[1]).mean())


@checks.public
def rmse(predicted: Any, actual: Any, lengths: Any = None) -> float:
    """The root of the mean squared error of `[batch, ...]` values. The arguments are as for `mae`.

    >>> d.rmse([1, 2], [2, 9])
    5.0
    """
    return float(np.sqrt(np.square(errors_of("rmse", predicted, actual, lengths)[1]).mean()))


@checks.public
def pinball(predicted: Any, actual: Any, lengths: Any = None, *, levels: Iterable[float]) -> float:
    """The mean pinball loss of predicted quantiles, over the levels and the values.

    It is the figure that training with `quantile(levels)` reports.

    predicted: `[..., levels]`, or `[..., targets * levels]`.
    actual: `[...]` or `[..., targets]`.

    >>> d.pinball([[1, 3]], [2], levels=[0.25, 0.75])
    0.25
    """
    shares = np.array(checks.levels("pinball", levels))
    several = "quantiles" * (len(shares) > 1)
    pairs = read_pairs("pinball", predicted, actual, lengths, several=several)
    quantiles, true = pairs.numbers("pinball")
    if quantiles.shape[1] != len(shares):
        raise ShapeError(f"pinball has {len(shares)} levels, but {quantiles.shape[1]} quantiles.")
    short = true[:, None] - quantiles
    return float(np.maximum(shares * short, (shares - 1) * short).mean())


@checks.public
def coverage(predicted: Any, actual: Any, lengths: Any = None) -> float:
    """The share of actual values from the lowest to the highest of their predicted quantiles.

    For the levels 0.1, 0.5 and 0.9 it should be near 0.8.

    predicted: `[..., levels]`, or `[..., targets * levels]` as with `quantile`.
    actual: `[...]` or `[..., targets]`.

    >>> d.coverage([[1, 2, 3], [1, 2, 3]], [2.5, 4])
    0.5
    """
    pairs = read_pairs("coverage", predicted, actual, lengths, several="quantiles")
    quantiles, true = pairs.numbers("coverage")
    return float(covered(quantiles, true).mean())


def covered(quantiles: NDArray[Any], actual: NDArray[Any]) -> NDArray[np.bool_]:
    inside: NDArray[np.bool_] = (quantiles.min(-1) <= actual) & (actual <= quantiles.max(-1))
    return inside


def errors_of(
    subject: str, predicted: Any, actual: Any, lengths: Any
) -> tuple[Pairs, NDArray[np.float64]]:
    fix = "Of quantiles, pass the median's column."
    pairs = read_pairs(subject, predicted, actual, lengths, fix=fix)
    said, true = pairs.numbers(subject)
    return pairs, said[:, 0] - true
