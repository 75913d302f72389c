"""From a table of series to a table of their futures."""

from collections.abc import Iterable, Iterator
from dataclasses import replace
from typing import Any

import numpy as np

from dflow._base import checks
from dflow._base.arrays import Floats
from dflow._base.errors import OptionError, ShapeError
from dflow._blueprint.blueprint import graph_of
from dflow._data.schema import Schema
from dflow._forecasting.cutting import Job, Options, given_windows, jobs
from dflow._forecasting.doubts import warn_of_blanks, warn_of_doubts
from dflow._forecasting.frames import long_frame
from dflow._layers.likelihoods import Likelihood
from dflow._model.editing import with_ends
from dflow._model.model import Model, need_model, schema_of, with_schema
from dflow._running.compiled import Compiled
from dflow._running.scope import Scope, check_settings, compile_in

USUAL_LEVELS = (0.1, 0.5, 0.9)

# About the most steps of input that are run at once.
_BATCH_STEPS = 2**14


@checks.public
def forecast(
    model: Model,
    data: Any,
    *,
    time: Any = None,
    by: Any = None,
    targets: Any = None,
    levels: Iterable[float] | None = None,
    look_back: int | None = None,
    device: str = "cpu",
    threads: int | None = None,
    precision: str = "float32",
) -> Any:
    """A long frame of the table's own library, `[series * horizon]` rows of what is to come.

    It has the series' keys and the future times. Each target has its point forecast under its own
    name, and any quantiles in rising order under names such as "y_0.9". The point forecast is the
    median, if there are quantiles.

    data: a table, whose series are forecast from their ends. For a model with `future` inputs, each
        series ends in the horizon's rows, with those columns filled in and the targets missing.
        Or windows, a fold or a whole backtest. The frame then also has each horizon's first time as
        "cutoff", and what happened under names such as "y_actual".
    time, by, look_back: as for `windows`. By default, those that the model was fitted with. One
        that was not fitted on windows reads each series whole.
    targets: the columns to forecast from their own past, for a model that remembers none.
    levels: those of the quantiles. For a likelihood, by default 0.1, 0.5 and 0.9.

    >>> import pandas as pd
    >>> table = pd.DataFrame({"day": pd.date_range("2024-01-01", periods=9), "y": range(9)})
    >>> net = pipe(d.sequence(1), d.centered(d.abbreviate(), d.dense(6), d.unflatten(2)))
    >>> windows = d.windows(table, 3, 2, time="day")
    >>> future = d.forecast(d.fit(d.init(net), windows, loss=d.quantile([0.1, 0.5, 0.9])), table)
    >>> list(future.columns), future["day"].dt.day.tolist()
    (['day', 'y', 'y_0.1', 'y_0.5', 'y_0.9'], [10, 11])
    """
    need_model("forecast", model)
    wanted = None if levels is None else sorted(set(tidy(checks.levels("forecast", levels))))
    shown = dict.fromkeys(schema_of(model).likelihoods, wanted or USUAL_LEVELS)
    if wanted and not (shown or schema_of(model).levels):
        raise OptionError(
            "forecast: levels needs a model that was fitted with quantile(levels) or a likelihood."
        )
    fitted, model = model, with_quantiles(model, sorted({0.5, *(wanted or USUAL_LEVELS)}))
    graph, schema = graph_of(model.blueprint), schema_of(model)
    wishes = [shown.get(name, wanted) for name in graph_of(fitted.blueprint).outputs]
    steps = None if look_back is None else checks.count("forecast: look_back", look_back)
    data, given = given_windows(data)
    passes = jobs(graph, schema, data, given, Options(time, by, targets, steps))
    index, columns = passes[0].index, []
    if not len(index):
        raise ShapeError("forecast has no windows to start from.")
    for job in passes:
        with checks.located("the table to forecast from" if given is None else "the windows"):
            job.index.need_inputs()
    if given is None:
        read = [
            column for job in passes for part in job.index.inputs.values() for column in part.names
        ]
        named = [column for job in passes for each in job.targets.values() for column in each]
        warn_of_doubts(index, schema.windows, [each for each in named if each in read])
    with Scope(*check_settings(device, threads, precision)) as scope:
        network = compile_in(scope, model)
        for job in passes:
            for name, wish, values in zip(graph.outputs, wishes, _run(network, job), strict=True):
                for target, each in _by_target(job, schema, name, values):
                    columns += _columns(target, each, schema.levels.get(name), wish)
                    if given is not None and given.horizon:
                        actual = index.timeline.read(
                            [target], index.positions(range(given.horizon)), float
                        )
                        columns.append((f"{target}_actual", actual))
    return long_frame(index, columns[0][1].shape[1], columns, cutoffs=given is not None)


def tidy(levels: Iterable[float]) -> list[float]:
    """Levels become the names of columns, and `np.arange` gives such as 0.30000000000000004."""
    return [float(f"{level:.7g}") for level in levels]


def with_quantiles(model: Model, levels: list[float]) -> Model:
    """The model with quantiles in place of any likelihood's parameters."""
    kinds = schema_of(model).likelihoods
    if not kinds:
        return model
    model = with_ends(model, {name: Likelihood(kinds[name]).quantiles(levels) for name in kinds})
    schema = schema_of(model)
    known = {**schema.levels, **dict.fromkeys(schema.likelihoods, levels)}
    return with_schema(model, replace(schema, levels=known, likelihoods={}))


def _run(network: Compiled, job: Job) -> list[Floats]:
    """Each output, with a flat row for each window."""
    parts, blank = [], []
    for x in _inputs(job):
        feed = network.reader.read(x, None)
        parts.append([each.reshape(feed.rows, -1) for each in network.predict(feed)])
        past = next(iter(x.values())) if isinstance(x, dict) else x
        blank += [np.asarray(row).dtype.kind == "f" and np.isnan(row).all() for row in past]
    if any(blank):
        warn_of_blanks(
            [*dict.fromkeys(job.index.timeline.keys(job.index.origins[blank] - 1).tolist())]
        )
    return [np.concatenate(output) for output in zip(*parts, strict=True)]


def _inputs(job: Job) -> Iterator[Any]:
    index, timeline = job.index, job.index.timeline
    starts = (
        timeline.stretch_of(index.origins - 1)[0] if job.whole else index.origins - index.look_back
    )
    batches = np.cumsum(index.origins - starts) // _BATCH_STEPS
    for rows in np.split(np.arange(len(index)), np.flatnonzero(np.diff(batches)) + 1):
        if not job.own_past:
            yield replace(index, origins=index.origins[rows]).read(index.inputs)
            continue
        (part,) = index.inputs.values()
        pasts = (timeline.read(part.names, np.arange(starts[at], index.origins[at])) for at in rows)
        # A series starts at its first value: missing steps before that would move the forecast.
        yield [past[(~np.isnan(past)).any(axis=1).argmax() :] for past in pasts]


def _by_target(job: Job, schema: Schema, output: str, values: Floats) -> list[tuple[Any, Floats]]:
    """For each target of an output, `[windows, horizon, levels]`."""
    targets, levels = job.targets.get(output, []), len(schema.levels.get(output, [0.5]))
    if not targets:
        return []
    horizon, rest = divmod(values.shape[1], len(targets) * levels)
    needed = schema.windows.horizon if schema.windows else job.index.horizon
    if rest or horizon < needed or (schema.windows and horizon > needed):
        raise ShapeError(
            f"forecast expects output {output!r} to hold {levels} values for each of {targets} at "
            f"each of {needed or 'some'} steps, got {values.shape[1]} in all, which is "
            f"{horizon} steps. Make the model's horizon that of the windows."
        )
    arranged = values.reshape(len(values), horizon, len(targets), levels)[:, : needed or None]
    return [(target, arranged[:, :, at]) for at, target in enumerate(targets)]


def _columns(target: Any, values: Floats, levels: Any, wanted: Any) -> list[tuple[Any, Floats]]:
    if not levels:
        return [(target, values[..., 0])]
    levels, values = sorted(tidy(levels)), np.sort(values, axis=-1)
    if absent := [level for level in wanted or () if level not in levels]:
        raise OptionError(f"forecast: the model gives the levels {levels}, and not {absent[0]}.")
    # If the median is not among the levels, it lies between its neighbours.
    place = np.interp(0.5, levels, range(len(levels)))
    below, above = values[..., int(place)], values[..., int(np.ceil(place))]
    median = below + np.float32(place % 1) * (above - below)
    return [(target, median)] + [
        (f"{target}_{p}", values[..., levels.index(p)]) for p in wanted or levels
    ]
