"""Scaling each sequence by its own steps."""

from collections.abc import Sequence
from functools import partial

from dflow._base import checks
from dflow._base.errors import OptionError, ShapeError
from dflow._blueprint.blueprint import Blueprint, node_of, single
from dflow._blueprint.causality import in_step
from dflow._blueprint.kinds import need_numbers, need_sequence
from dflow._blueprint.layer import Layer, Step, attach, describe_step
from dflow._blueprint.node import post_order, title
from dflow._layers.combinators import chain
from dflow._layers.joins import add, concat, subtract
from dflow._layers.likelihoods import Likelihood, moved
from dflow._layers.moments import end_of, moments, running_moments, spread_of
from dflow._layers.stepwise import columns as take_columns
from dflow._layers.time import pool


@checks.public
def centered(
    *layers: Step,
    on: str = "last",
    columns: Sequence[int] | None = None,
    levels: int = 1,
    scale: bool = False,
    likelihood: Likelihood | None = None,
    name: str | None = None,
) -> Layer:
    """Subtracts each sequence's own centre, applies the layers, and adds that centre back.

    The layers then forecast a change, and cope with values that training never saw. The input is
    `[batch, time, width]`, and the result has the shape that the layers give. Missing steps count
    for nothing, and reach the layers as NaN.

    on: a sequence's "last" or "first" step, or its "mean". Every step sees those, so forecast what
        follows the sequence. "running" is the mean of the steps so far, and can stream.
    columns: the positions of the input columns that the layers forecast; by default, all.
    levels: how many adjacent output columns belong to each of those, as with `quantile`.
    scale: also divides by the sequence's standard deviation, or by 1 if that is 0, and multiplies
        it back. One model can then serve series of very different sizes.
    likelihood: that of the loss, if the layers give its parameters. A location is shifted and a
        spread is scaled. For counts, the mean alone is multiplied, by the sequence's mean.

    >>> no_change = d.affine(0, 0)
    >>> model = d.init(pipe(d.sequence(1), d.centered(d.abbreviate(), no_change, on="mean")))
    >>> d.predict(model, [[[10], [20]]])
    array([[15.]], dtype=float32)
    """
    on = checks.choice("centered: on", on, ("last", "first", "mean", "running"))
    levels = checks.count("centered: levels", levels)
    if columns is not None:
        given = checks.items("centered: columns", columns, "positions")
        columns = [checks.count("centered: each column", each, least=0) for each in given]
    if likelihood is not None:
        checks.instance(
            "centered: likelihood", likelihood, Likelihood, "Write gaussian(), for one."
        )
        if levels > 1:
            raise OptionError("centered takes levels for quantiles, or a likelihood, but not both.")
    scale = checks.flag("centered: scale", scale)
    apply = partial(center, chain(*layers), on, columns, levels, scale=scale, likelihood=likelihood)
    description = f"centered({', '.join(map(describe_step, layers))})"
    return Layer(description, apply, name)


def center(
    body: Layer,
    on: str,
    columns: Sequence[int] | None,
    levels: int,
    x: Blueprint,
    name: str | None,
    scale: bool = False,
    likelihood: Likelihood | None = None,
) -> Blueprint:
    subject = title("centered", name)
    shape = single(x, subject).shape
    need_numbers(subject, shape)
    need_sequence(subject, shape)
    centre, spread = _measured(x, on, scale)
    result = body(subtract(x, centre) if spread is None else subtract(x, centre) / spread)
    chosen = list(range(shape.width)) if columns is None else list(columns)
    if max(chosen, default=shape.width) >= shape.width:
        raise ShapeError(f"{subject} expects columns from 0 to {shape.width - 1}, got {chosen}.")
    each = likelihood.width if likelihood else levels
    if (len(chosen) > 1 or likelihood) and result.width != len(chosen) * each:
        raise ShapeError(
            f"{subject} adds back {len(chosen)} columns, but its layers give width {result.width}. "
            "Say which input columns they forecast with columns=, and "
            + (
                f"give each {each} parameters."
                if likelihood
                else "how many quantiles each has with levels=."
            )
        )

    def for_result(value: Blueprint) -> Blueprint:
        if on == "running" and not _keeps_steps(result, x):
            value = pool("last")(value)
        if chosen == list(range(shape.width)) and (levels == 1 or len(chosen) == 1):
            return value
        parts = [take_columns(column, column + 1)(value) for column in chosen]
        return concat(*(part for part in parts for _ in range(levels))) if parts[1:] else parts[0]

    if likelihood and likelihood.name == "negative_binomial":
        centre = centre if on in ("mean", "running") else moments(x)[0]
    factor = None if spread is None else for_result(spread)
    if likelihood:
        return attach("block", {}, [moved(likelihood, result, for_result(centre), factor)], name)
    return add(result if factor is None else result * factor, for_result(centre), name=name)


def _measured(x: Blueprint, on: str, scale: bool) -> tuple[Blueprint, Blueprint | None]:
    """The centre, and the spread if it is wanted."""
    gaps = any(node.options.get("missing") for node in post_order(node_of(x)))
    if not (gaps or scale or on == "running"):
        return pool(on)(x), None
    mean, variance = running_moments(x) if on == "running" else moments(x)
    centre = end_of(x, on) if on in ("first", "last") else mean
    return centre, spread_of(mean, variance) if scale else None


def _keeps_steps(result: Blueprint, x: Blueprint) -> bool:
    """Whether the result has the steps of x, and is not a summary or a horizon."""
    reached = {node_of(x)}
    for node in post_order(node_of(result)):
        reached |= {node} if reached.intersection(in_step(node)) else set()
    return node_of(result) in reached
