"""Learning rates that change as training goes on."""

from __future__ import annotations

import math
from dataclasses import dataclass

from dflow._base import checks
from dflow._base.errors import OptionError

_MOST_UPDATES = 2**62


class Schedule:
    """A learning rate as a function of how many updates have been made.

    The built-in ones are data. For another, make a subclass that defines `__call__`.

    >>> class Inverse(d.Schedule):
    ...     def __call__(self, updates):
    ...         return 0.1 / (1 + updates)
    >>> d.adam(Inverse()).rate(3)
    0.025
    """

    def __call__(self, updates: int) -> float:
        """The rate for the update that follows so many.

        >>> d.linear_decay(0.1, 100)(50)
        0.05
        """
        raise OptionError("Use a schedule such as cosine_decay(...), or define __call__(updates).")


@dataclass(frozen=True)
class Decay(Schedule):
    curve: str
    rate: float
    updates: int
    floor: float

    def __call__(self, updates: int) -> float:
        done = min(updates / self.updates, 1.0)
        left = (1 + math.cos(math.pi * done)) / 2 if self.curve == "cosine" else 1 - done
        return self.floor + (self.rate - self.floor) * left


@dataclass(frozen=True)
class StepDecay(Schedule):
    rate: float
    every: int
    factor: float

    def __call__(self, updates: int) -> float:
        return self.rate * self.factor ** (updates // self.every)


@dataclass(frozen=True)
class Warmup(Schedule):
    then: float | Schedule
    updates: int

    def __call__(self, updates: int) -> float:
        if updates < self.updates:
            return rate_at(self.then, 0) * (updates + 1) / self.updates
        return rate_at(self.then, updates - self.updates)


def rate_at(rate: float | Schedule, updates: int) -> float:
    if isinstance(rate, Schedule):
        return checks.number("A schedule's rate", rate(updates), least=0)
    return rate


def check_rate(subject: str, rate: object) -> float | Schedule:
    if callable(rate) and not isinstance(rate, Schedule):
        raise checks.refuse(subject, "a number, or a schedule such as cosine_decay(...)", rate)
    return rate if isinstance(rate, Schedule) else checks.number(subject, rate, least=0)


@checks.public
def cosine_decay(rate: float, updates: int, *, floor: float = 0.0) -> Schedule:
    """Falls from `rate` to `floor` along half a cosine over that many updates, then stays.

    >>> d.cosine_decay(0.1, 100)(50)
    0.05
    """
    return _decay("cosine", rate, updates, floor)


@checks.public
def linear_decay(rate: float, updates: int, *, floor: float = 0.0) -> Schedule:
    """Falls from `rate` to `floor` in a straight line over that many updates, then stays.

    >>> d.linear_decay(0.1, 100)(75)
    0.025
    """
    return _decay("linear", rate, updates, floor)


def _decay(curve: str, rate: float, updates: int, floor: float) -> Schedule:
    return Decay(
        curve,
        checks.number(f"{curve}_decay: rate", rate, least=0),
        checks.count(f"{curve}_decay: updates", updates, most=_MOST_UPDATES),
        checks.number(f"{curve}_decay: floor", floor, least=0),
    )


@checks.public
def step_decay(rate: float, every: int, *, factor: float = 0.1) -> Schedule:
    """Starts at `rate`, and is multiplied by `factor` after every so many updates.

    >>> d.step_decay(0.1, 100, factor=0.5)(250)
    0.025
    """
    return StepDecay(
        checks.number("step_decay: rate", rate, least=0),
        checks.count("step_decay: every", every, most=_MOST_UPDATES),
        checks.fraction("step_decay: factor", factor),
    )


@checks.public
def warmup(rate: float | Schedule, updates: int) -> Schedule:
    """Rises in a straight line over that many updates. Then the given rate or schedule begins.

    >>> d.warmup(d.cosine_decay(0.1, 1000), 10)(4)
    0.05
    """
    updates = checks.count("warmup: updates", updates, most=_MOST_UPDATES)
    return Warmup(check_rate("warmup: rate", rate), updates)
