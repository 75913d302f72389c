"""Conformal calibration of a forecaster's bands."""

import math
import re
from dataclasses import replace
from functools import partial, update_wrapper
from typing import Any

from numpy.typing import NDArray

from dflow._base import checks
from dflow._base.errors import OptionError, ShapeError
from dflow._blueprint.blueprint import Blueprint, graph_of
from dflow._data.pipelines.table import Table
from dflow._data.pipelines.windows import as_list
from dflow._forecasting.forecast import tidy, with_quantiles
from dflow._layers.arithmetic import numpy as np
from dflow._layers.axes import reshape
from dflow._layers.combinators import block
from dflow._layers.distributions import rounded
from dflow._model.editing import with_ends
from dflow._model.model import Model, need_model, schema_of, with_schema


@checks.public
def calibrate(model: Model, results: Any) -> Model:
    """The model, with each band made as wide as it had to be to hold its share of a backtest.

    A band is a pair of levels such as 0.1 and 0.9. Both its ends move by one multiple of its own
    width, so series of any size can share the correction. That becomes part of the network, whose
    output is then sorted quantiles, `[..., targets * levels]`, even if it was a likelihood's.

    results: a frame from `forecast` on windows or folds that it was not trained on, or several.

    >>> series = np.random.default_rng(0).normal(size=900)
    >>> train, held_out = d.split(d.windows(series, 4, 1), 300)
    >>> net = pipe(d.sequence(1), d.abbreviate(), d.dense(2), d.unflatten(1))
    >>> model = d.fit(d.init(net), train, loss=d.gaussian())
    >>> results = d.forecast(d.calibrate(model, d.forecast(model, held_out)), held_out)
    >>> round(d.coverage(results[["0_0.1", "0_0.9"]], results["0_actual"]), 2)
    0.8
    """
    need_model("calibrate", model)
    frames = results if isinstance(results, list | tuple) else [results]
    if not frames or not all(hasattr(each, "columns") for each in frames):
        raise checks.refuse(
            "calibrate: results", "a frame", results, "Pass forecast(model, folds)."
        )
    tables = [Table("calibrate", each) for each in frames]
    names = list(map(str, tables[0].names))
    found = [name.removesuffix("_actual") for name in names if name.endswith("_actual")]
    if not found:
        raise ShapeError(
            f"calibrate needs forecasts beside actual values, got the columns {names}. Pass what "
            "forecast gives for windows, or for the folds of a backtest."
        )
    stems = (name.rpartition("_") for name in names)
    levels = [
        float(end) for stem, _, end in stems if stem == found[0] and re.fullmatch(r"0\.\d+", end)
    ]
    counts = [
        schema_of(model).likelihoods.get(name) == "negative_binomial"
        for name in graph_of(model.blueprint).outputs
    ]
    model = with_quantiles(model, levels) if levels else model
    schema, ends = schema_of(model), {}
    for output, whole in zip(graph_of(model.blueprint).outputs, counts, strict=True):
        if own := sorted(tidy(schema.levels.get(output, ()))):
            groups = [[each] for each in as_list(schema.targets.get(output, []))] or [found]
            factors = np.array([_factors(tables, group, own) for group in groups])
            ends[output] = block(
                update_wrapper(partial(_calibrated, own, factors, whole), _calibrated)
            )
    if not ends:
        raise OptionError(
            "calibrate needs a model that was fitted with quantile(levels) or a likelihood."
        )
    model = with_ends(model, ends)
    schema = schema_of(model)
    return with_schema(
        model, replace(schema, levels={k: sorted(v) for k, v in schema.levels.items()})
    )


def _partners(levels: list[float]) -> list[int]:
    """The position of the other end of each level's band, or its own if it has none."""
    pairs = np.isclose(np.add.outer(levels, levels), 1, rtol=0, atol=1e-9)
    return np.where(pairs.any(axis=1), pairs.argmax(axis=1), range(len(levels))).tolist()  # type: ignore[no-any-return]


def _factors(tables: list[Table], targets: list[Any], levels: list[float]) -> Any:
    """For each level, by what multiple of its band's width it moves outward."""

    def read(ending: object) -> Any:
        return np.concatenate(
            [t.numbers(f"{name}_{ending}") for t in tables for name in targets], dtype=float
        )

    actual, factors = read("actual"), np.zeros(len(levels))
    bands = [(low, high) for low, high in enumerate(_partners(levels)) if low < high]
    if not bands:
        raise OptionError(
            f"calibrate needs a band, such as 0.1 and 0.9, among the levels {levels}."
        )
    for low, high in bands:
        bottom, top, share = read(levels[low]), read(levels[high]), levels[high] - levels[low]
        outside = np.maximum(bottom - actual, actual - top)
        with np.errstate(divide="ignore", invalid="ignore"):
            scores = np.sort(
                np.where(outside == 0, 0, outside / (top - bottom))[~np.isnan(outside)]
            )
        # One more than the share of the scores makes the promise hold for a new value too.
        rank = math.ceil(share * (len(scores) + 1) - 1e-9)
        if rank > len(scores) or not np.isfinite(scores[rank - 1]):
            raise ShapeError(
                f"calibrate cannot make a band hold {share:.0%} from these {len(scores):,} actual "
                "values. They are too few, or the band too often has no width."
            )
        factors[[low, high]] = scores[rank - 1]
    return factors


def _calibrated(levels: list[float], factors: NDArray[Any], counts: bool, x: Any) -> Blueprint:
    """`factors` is `[targets, levels]`. A band that shrinks stops at the median."""
    each = np.sort(reshape((-1, *factors.shape))(x), axis=-1)
    moved = each + factors * (each - each[..., _partners(levels)])
    if 0.5 in levels:
        median, above = each[..., [levels.index(0.5)]], np.array(levels) >= 0.5
        moved = np.clip(
            moved, median - np.where(above, 0, np.inf), median + np.where(above, np.inf, 0)
        )
    moved = rounded(np.maximum(moved, 0)) if counts else moved
    return reshape(x.shape)(np.sort(moved, axis=-1))
