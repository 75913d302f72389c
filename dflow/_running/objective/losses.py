"""Losses as data."""

from collections.abc import Iterable
from dataclasses import dataclass

from dflow._base import checks

NAMES = ("mse", "mae", "huber", "cross_entropy", "binary_cross_entropy", "crf")


@dataclass(frozen=True)
class Loss:
    """A loss that has settings. Make one with `quantile`; the others go by name.

    >>> d.quantile([0.1, 0.9])
    Loss(kind='quantile', levels=(0.1, 0.9))
    """

    kind: str
    levels: tuple[float, ...] = ()

    def __post_init__(self) -> None:
        checks.choice("loss", self.kind, ["quantile"] if self.levels else NAMES)


@checks.public
def quantile(levels: Iterable[float]) -> Loss:
    """The pinball loss, averaged over levels between 0 and 1.

    It scores an output of `[..., targets * levels]` against `[..., targets]`.

    The output has one column for each level. With several target columns, each target's levels are
    adjacent, so that `reshape(..., targets, levels)` separates them.

    >>> d.quantile([0.1, 0.5, 0.9]).levels
    (0.1, 0.5, 0.9)
    """
    return Loss("quantile", checks.levels("quantile", levels))
