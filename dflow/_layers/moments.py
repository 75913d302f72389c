"""The centre and the spread of each sequence's own steps, leaving out those that are missing."""

from collections.abc import Mapping

from dflow._blueprint.blueprint import Blueprint
from dflow._layers.arithmetic import numpy as np
from dflow._layers.joins import concat
from dflow._layers.scan import scan
from dflow._layers.time import pool

State = Mapping[str, Blueprint]

# Values that differ only in float32's last bit have a smaller spread than this share of their mean.
_ROUNDING = 2.0**-24


def filled(x: Blueprint, value: Blueprint | float) -> Blueprint:
    return np.where(np.isnan(x), value, x)  # type: ignore[no-any-return]


def end_of(x: Blueprint, end: str) -> Blueprint:
    """Each column's "first" or "last" value that is not missing, or 0."""

    def step(now: Blueprint, state: State) -> tuple[Blueprint, State]:
        latest = filled(now, state["latest"])
        return latest, {"latest": latest}

    direction = "forward" if end == "last" else "backward"
    return pool(end)(scan(step, state={"latest": x.shape}, direction=direction)(x))


def moments(x: Blueprint) -> tuple[Blueprint, Blueprint]:
    """The mean and the population variance. With no value at all, both are 0."""
    count = np.maximum(pool("sum")(1 - np.isnan(x)), 1)
    # Differences from one of the values are exact where it matters, so a flat series gives just 0.
    anchor = end_of(x, "last")
    offset = pool("sum")(filled(x - anchor, 0)) / count
    return anchor + offset, pool("sum")(filled(x - anchor - offset, 0) ** 2) / count


def running_moments(x: Blueprint, *, about_latest: bool = False) -> tuple[Blueprint, Blueprint]:
    """The same for the steps up to each one.

    about_latest: takes each step's deviation from the mean as it then was, as FlowState does.
    """

    def step(now: Blueprint, state: State) -> tuple[Blueprint, State]:
        count = state["count"] + (1 - np.isnan(now))
        change = now - state["mean"] - state["mean_rest"]
        mean, mean_rest = _added(state["mean"], state["mean_rest"], filled(change / count, 0))
        left = change - change / count
        square = left * (left if about_latest else change)
        more = filled((square - state["variance"]) / count, 0)
        variance, variance_rest = _added(state["variance"], state["variance_rest"], more)
        values = count, mean, mean_rest, variance, variance_rest
        return concat(mean, variance), dict(zip(keys, values, strict=True))

    keys = "count", "mean", "mean_rest", "variance", "variance_rest"
    both = scan(step, state=dict.fromkeys(keys, x.shape))(x)
    return both[..., : x.width], both[..., x.width :]


def _added(total: Blueprint, rest: Blueprint, term: Blueprint) -> tuple[Blueprint, Blueprint]:
    """Kahan's sum. `rest` keeps what rounding took, which in a long stream is all of a term."""
    term += rest
    after = total + term
    return after, term - (after - total)


def spread_of(mean: Blueprint, variance: Blueprint) -> Blueprint:
    """The standard deviation, or 1 if that is 0 but for rounding."""
    deviation = np.sqrt(variance)
    return np.where(deviation > _ROUNDING * abs(mean), deviation, 1)  # type: ignore[no-any-return]
