"""Losses that fit a whole distribution. They are written as a user's own would be."""

import math
from collections.abc import Iterable
from dataclasses import dataclass
from functools import partial
from statistics import NormalDist
from typing import Any

from dflow._base import checks
from dflow._base.errors import ShapeError
from dflow._blueprint.blueprint import Blueprint, single
from dflow._blueprint.kinds import need_numbers
from dflow._blueprint.layer import Layer
from dflow._blueprint.node import title
from dflow._data.schema import LIKELIHOODS
from dflow._layers import distributions
from dflow._layers.arithmetic import numpy as np
from dflow._layers.axes import reshape
from dflow._layers.combinators import block
from dflow._layers.stepwise import activation

# The level of a sequence of counts that are all 0.
_LEAST_COUNT = 0.01


@dataclass(frozen=True, eq=False, repr=False)
class Quantiles(Layer):
    """It tells `extend` what the new output means."""

    levels: tuple[float, ...]


@dataclass(frozen=True, repr=False)
class Likelihood:
    """A loss: minus the log-likelihood of each target. `gaussian` and its siblings make one.

    It scores an output of `[..., targets * width]`, in which each target's parameters are adjacent.

    >>> d.student_t().width
    3
    """

    name: str

    def __post_init__(self) -> None:
        checks.choice("A likelihood", self.name, LIKELIHOODS)

    @property
    def width(self) -> int:
        """The columns of an output that each target needs: `[..., width]`.

        >>> d.gaussian().width
        2
        """
        return 3 if self.name == "student_t" else 2

    def __call__(self, prediction: Blueprint, target: Blueprint) -> Any:
        first, second, *rest = _split(repr(self), self, prediction)
        if math.prod(first.shape) != math.prod(target.shape):
            raise ShapeError(
                f"{self!r} needs {self.width} columns of output for each target. End the network "
                f"with dense({self.width} * targets)."
            )
        y = target if target.shape == first.shape else reshape(first.shape)(target)
        if self.name == "negative_binomial":
            return -distributions.count_log_mass(y, np.exp(first), np.exp(-second))
        z = (y - first) * np.exp(-second)
        if self.name == "gaussian":
            return second + z**2 / 2 + math.log(math.tau) / 2
        return second - distributions.t_log_density(z, _freedom(rest[0]))

    @checks.public
    def quantiles(self, levels: Iterable[float], *, name: str | None = None) -> Layer:
        """The layer from the parameters to quantiles: to `[..., targets * levels]`.

        >>> model = d.init(pipe(d.vector(2), d.gaussian().quantiles([0.5, 0.975])))
        >>> d.predict(model, [[10, 0]]).round(2)
        array([[10.  , 11.96]], dtype=float32)
        """
        shares = checks.levels("quantiles", levels)
        description = f"{self!r}.quantiles({list(shares)})"
        return Quantiles(description, partial(_apply, self, shares), name, shares)

    def __repr__(self) -> str:
        return f"{self.name}()"


def gaussian() -> Likelihood:
    """The normal distribution. Each target has `[..., 2]`: its mean and its log deviation.

    >>> model = d.init(d.vector(2))
    >>> round(d.evaluate(model, [[3, 0]], [3], loss=d.gaussian())["loss"], 4)
    0.9189
    """
    return Likelihood("gaussian")


def student_t() -> Likelihood:
    """Student's t, whose heavy tails make it robust to outliers.

    Each target has `[..., 3]`: its location, its log scale, and a number whose softplus, plus 2, is
    the degrees of freedom.

    >>> pipe(d.sequence(4), d.dense(3), d.student_t().quantiles([0.1, 0.9])).width
    2
    """
    return Likelihood("student_t")


def negative_binomial() -> Likelihood:
    """A distribution of counts, whose variance is `mean + dispersion * mean**2`.

    Each target has `[..., 2]`: its log mean and its log dispersion.

    >>> model = d.init(pipe(d.vector(2), d.negative_binomial().quantiles([0.1, 0.5, 0.9])))
    >>> d.predict(model, np.log([[10, 0.2]])).tolist()
    [[4.0, 9.0, 17.0]]
    """
    return Likelihood("negative_binomial")


def moved(
    kind: Likelihood, given: Blueprint, centre: Blueprint, spread: Blueprint | None
) -> Blueprint:
    """The parameters for `target * spread + centre`. Counts are scaled by the centre."""
    first, second, *rest = _split("centered", kind, given)
    if kind.name == "negative_binomial":
        first += np.log(np.maximum(centre, _LEAST_COUNT))
    elif spread is None:
        first += centre
    else:
        first, second = first * spread + centre, second + np.log(spread)
    return _interleaved([first, second, *rest])


def _split(subject: str, kind: Likelihood, given: Blueprint) -> list[Blueprint]:
    shape = single(given, subject).shape
    need_numbers(subject, shape)
    if shape.width % kind.width:
        raise ShapeError(
            f"{subject} expects {kind.width} parameters for each target, got width {shape.width}. "
            f"Put dense({kind.width} * targets) before it."
        )
    return [given[..., at :: kind.width] for at in range(kind.width)]


def _freedom(raw: Blueprint) -> Any:
    return 2 + activation("softplus")(raw)


def _interleaved(parts: list[Blueprint]) -> Blueprint:
    return reshape((*parts[0].shape[:-1], -1))(np.stack(parts, axis=-1))


def _apply(
    kind: Likelihood, levels: tuple[float, ...], x: Blueprint, name: str | None
) -> Blueprint:
    def quantiles(given: Blueprint) -> Blueprint:
        first, second, *rest = _split(title("quantiles", name), kind, given)
        if kind.name == "negative_binomial":
            return _interleaved(
                distributions.count_quantiles(levels, np.exp(first), np.exp(-second))
            )
        scores = [
            distributions.t_quantile(level, _freedom(rest[0]))
            if rest
            else NormalDist().inv_cdf(level)
            for level in levels
        ]
        return _interleaved([first + np.exp(second) * score for score in scores])

    return block(quantiles, name=name)(x)
