"""Student's t and the negative binomial, as arithmetic on blueprints that float32 can bear."""

import math
from collections.abc import Sequence
from typing import Any

from dflow._blueprint.layer import operate
from dflow._layers.arithmetic import numpy as np

# The quantiles of counts come from summing their masses over this many bins.
_BINS = 1024

# From here on, two terms of Stirling's series are within 3e-8.
_LARGE = 8


def t_log_density(z: Any, freedom: Any) -> Any:
    half = freedom / 2
    constant = _log_gamma(half + 0.5) - _log_gamma(half) - np.log(math.pi * freedom) / 2
    return constant - (half + 0.5) * np.log1p(z**2 / freedom)


def t_quantile(level: float, freedom: Any) -> Any:
    """For 2 or more degrees of freedom. Its logarithm is near a polynomial in their inverse."""
    if level == 0.5:
        return 0.0

    def exact(points: Any) -> Any:
        return np.log([_t_above(min(level, 1 - level), 4 / (1 + each)) for each in points])

    series = np.polynomial.Chebyshev.interpolate(exact, 12).convert(kind=np.polynomial.Polynomial)
    point, value = 4 / freedom - 1, 0.0
    for coefficient in series.coef[::-1]:
        value = value * point + float(coefficient)
    return math.copysign(1, level - 0.5) * np.exp(value)


def _t_above(share: float, freedom: float) -> float:
    """What this share exceeds. With t = √freedom cot(a), the density is a power of sin(a)."""
    nodes, weights = np.polynomial.legendre.leggauss(96)

    def tail(angle: float) -> float:
        return float(angle * weights @ np.sin(angle * (nodes + 1) / 2) ** (freedom - 1))

    low, high, goal = 0.0, math.pi / 2, 2 * share * tail(math.pi / 2)
    for _ in range(60):
        middle = (low + high) / 2
        low, high = (middle, high) if tail(middle) < goal else (low, middle)
    return math.sqrt(freedom) / math.tan(high)


def count_log_mass(y: Any, mean: Any, size: Any) -> Any:
    """The negative binomial's, where `size` is 1 over the dispersion.

    The usual three log-gammas are each near y log y, and float32 would lose their difference. So
    their leading terms, by Stirling's formula, are first merged into logarithms of ratios near 1.
    """
    total, both, after = y + size, mean + size, y + 1
    ratios = size * _log_ratio(total, both, y - mean)
    ratios += y * _log_ratio(total * mean, after * both, size * (mean - after) - mean)
    rest = _stirling_rest(total) - _stirling_rest(size) - _stirling_rest(after)
    return ratios - np.log(math.tau * total * after / size) / 2 + 1 + rest


def count_quantiles(levels: Sequence[float], mean: Any, size: Any) -> list[Any]:
    """The bins hold one count each at first, and then widen, so as to reach far into the tail."""
    mean, size = mean[..., None], size[..., None]
    spread = np.sqrt(mean + mean**2 / size)
    least = rounded(np.maximum(mean - 8 * spread, 0))
    span = mean - least + 8 * spread + 16 * (1 + mean / size)
    numbers = np.arange(_BINS + 1)
    edges = np.maximum(numbers, rounded(np.exp(numbers / _BINS * np.log(span)) - 1))
    widths = edges[..., 1:] - edges[..., :-1]
    masses = widths * np.exp(count_log_mass(least + edges[..., :-1] + (widths - 1) / 2, mean, size))
    masses /= np.sum(masses, axis=-1, keepdims=True)
    below = np.cumsum(masses, axis=-1) - masses
    passed = (np.clip((level - below) / np.maximum(masses, 1e-30), 0, 1) for level in levels)
    return [least[..., 0] + rounded(np.sum(each * widths, axis=-1) - 0.5) for each in passed]


def rounded(x: Any) -> Any:
    """Beside 1.5 * 2^23, float32 holds only whole numbers."""
    return x + 1.5 * 2**23 - 1.5 * 2**23


def _log_gamma(x: Any) -> Any:
    return operate("elementwise", x, function="gammaln")


def _log_ratio(above: Any, below: Any, difference: Any) -> Any:
    return np.log1p(np.maximum(difference, 0) / below) - np.log1p(
        np.maximum(-difference, 0) / above
    )


def _stirling_rest(x: Any) -> Any:
    """What Stirling's formula lacks of the log-gamma."""

    def series(large: Any) -> Any:
        return (1 - 1 / (30 * large * large)) / (12 * large)

    small = np.minimum(x, _LARGE)
    direct = _log_gamma(small) - (small - 0.5) * np.log(small) + small - math.log(math.tau) / 2
    return direct - series(_LARGE) + series(np.maximum(x, _LARGE))
