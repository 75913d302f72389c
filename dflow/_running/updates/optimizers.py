"""Update rules as data. Their arithmetic is PyTorch's."""

import math
from dataclasses import dataclass

from dflow._base import checks
from dflow._model.checkpoint import SLOTS
from dflow._running.updates.schedules import Schedule, check_rate


@dataclass(frozen=True)
class Optimizer:
    """An update rule. Make one with `sgd`, `adam` or `adamw`.

    >>> optimizer = d.sgd(0.1, momentum=0.9)
    >>> optimizer.kind, optimizer.rate, optimizer.momentum
    ('sgd', 0.1, 0.9)
    """

    kind: str
    rate: float | Schedule
    clip_norm: float | None
    momentum: float
    square_momentum: float = 0.0
    epsilon: float = 0.0
    weight_decay: float = 0.0

    def __post_init__(self) -> None:
        checks.choice("An optimizer's kind", self.kind, SLOTS)

    def _settings(self) -> list[float]:
        clip_norm = math.inf if self.clip_norm is None else self.clip_norm
        return [self.momentum, self.square_momentum, self.epsilon, self.weight_decay, clip_norm]


@checks.public
def sgd(
    rate: float | Schedule, *, momentum: float = 0.0, clip_norm: float | None = None
) -> Optimizer:
    """Gradient descent. `clip_norm` scales the whole gradient down to at most that norm.

    >>> d.sgd(0.1, momentum=0.9).rate
    0.1
    """
    return _optimizer("sgd", rate, clip_norm, checks.fraction("sgd: momentum", momentum))


@checks.public
def adam(
    rate: float | Schedule = 1e-3,
    *,
    betas: tuple[float, float] = (0.9, 0.999),
    epsilon: float = 1e-8,
    clip_norm: float | None = None,
) -> Optimizer:
    """Adam. `clip_norm` scales the whole gradient down to at most that norm.

    >>> d.adam(3e-3, clip_norm=1.0).clip_norm
    1.0
    """
    return _optimizer("adam", rate, clip_norm, *_moments("adam", betas, epsilon))


@checks.public
def adamw(
    rate: float | Schedule = 1e-3,
    *,
    weight_decay: float = 0.01,
    betas: tuple[float, float] = (0.9, 0.999),
    epsilon: float = 1e-8,
    clip_norm: float | None = None,
) -> Optimizer:
    """Adam, with every parameter shrunk by `rate * weight_decay` at each update.

    >>> d.adamw(d.cosine_decay(3e-3, 1000), weight_decay=0.1).weight_decay
    0.1
    """
    decay = checks.number("adamw: weight_decay", weight_decay, least=0)
    return _optimizer("adamw", rate, clip_norm, *_moments("adamw", betas, epsilon), decay)


def _moments(name: str, betas: object, epsilon: object) -> list[float]:
    pair = checks.items(f"{name}: betas", betas, "two numbers")
    if len(pair) != 2:
        raise checks.refuse(f"{name}: betas", "two numbers", betas)
    checked = [checks.fraction(f"{name}: each of betas", beta) for beta in pair]
    return [*checked, checks.number(f"{name}: epsilon", epsilon, least=1e-16)]


def _optimizer(name: str, rate: object, clip_norm: float | None, *settings: float) -> Optimizer:
    if clip_norm is not None:
        clip_norm = checks.positive(f"{name}: clip_norm", clip_norm)
    kind = "sgd" if name == "sgd" else "adam"
    return Optimizer(kind, check_rate(f"{name}: rate", rate), clip_norm, *settings)


DEFAULT_OPTIMIZER = adam()
