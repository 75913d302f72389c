"""Figures for the validation data, beside its loss."""

import math
from collections.abc import Iterable
from typing import Any

import numpy as np
from numpy.typing import NDArray

from dflow._base import checks
from dflow._base.arrays import Floats
from dflow._base.errors import OptionError
from dflow._data.metrics.classes import surprise
from dflow._data.metrics.errors import covered
from dflow._running.objective.losses import Loss
from dflow._running.objective.targets import Target

_REGRESSIONS = ("mse", "mae", "huber")

# A history holds finite numbers only.
_LARGEST_EXPONENT = 700

# The losses whose outputs each metric can judge.
_LOSSES = {
    "accuracy": ("cross_entropy", "binary_cross_entropy"),
    "perplexity": ("cross_entropy",),
    "coverage": ("quantile",),
    "mae": _REGRESSIONS,
    "mse": _REGRESSIONS,
    "rmse": _REGRESSIONS,
}


def assign(metrics: str | Iterable[str], losses: list[Loss]) -> list[tuple[int, str]]:
    """Each metric, with the position of each output that it suits."""
    pairs = []
    for metric in checks.names("metrics", metrics):
        kinds = _LOSSES[checks.choice("Each of metrics", metric, _LOSSES)]
        suited = [(output, metric) for output, loss in enumerate(losses) if loss.kind in kinds]
        if not suited:
            raise OptionError(f"The metric {metric!r} goes with the losses {list(kinds)}.")
        pairs += suited
    return pairs


def tally(metric: str, loss: Loss, scores: Floats, target: Target) -> NDArray[Any]:
    """The sum and the count over one batch's targets, leaving out those of weight zero."""
    if metric == "perplexity":
        values = surprise(scores, target.values[:, 0].astype(np.intp))[:, None]
    elif metric == "coverage":
        values = covered(scores.reshape(*target.values.shape, len(loss.levels)), target.values)
    elif loss.kind == "cross_entropy":
        values = scores.argmax(axis=1)[:, None] == target.values
    elif loss.kind == "binary_cross_entropy":
        values = (scores > 0) == (target.values > 0.5)
    else:
        values = abs(scores.astype(np.float64) - target.values) ** (1 if metric == "mae" else 2)
    counted = values if target.weights is None else values[target.weights > 0]
    return np.array([counted.sum(), counted.size], np.float64)


def conclude(metric: str, total: float, count: float) -> float:
    mean = total / count if count else 0.0
    if metric == "perplexity":
        return math.exp(min(mean, _LARGEST_EXPONENT))
    return math.sqrt(mean) if metric == "rmse" else mean
