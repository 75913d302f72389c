"""Finds the windows that a forecast starts from, and which of their columns the model reads."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from datetime import timedelta
from typing import Any, NamedTuple

import numpy as np

from dflow._base import checks
from dflow._base.arrays import each_series
from dflow._base.errors import OptionError, ShapeError
from dflow._blueprint.graph import Graph
from dflow._data.pipelines.clock import read_times
from dflow._data.pipelines.splits import Fold
from dflow._data.pipelines.table import Table
from dflow._data.pipelines.windowing import windows
from dflow._data.pipelines.windows import (
    Part,
    WindowIndex,
    Windows,
    as_list,
    index_of,
    read_columns,
)
from dflow._data.schema import Cutting, Schema


class Options(NamedTuple):
    """Those of `forecast` that say how to read a table."""

    time: Any
    by: Any
    targets: Any
    look_back: int | None


@dataclass(frozen=True)
class Job:
    """One pass of the model over some windows.

    targets: by output, the columns that it forecasts.
    own_past: whether its only input is the past of those columns, which may have any length.
    whole: whether that reaches back to the start of each series.
    """

    index: WindowIndex
    targets: dict[str, list[Any]]
    own_past: bool = False
    whole: bool = False


def given_windows(data: Any) -> tuple[Any, WindowIndex | None]:
    """The data, and its windows if it is windows, a fold or some folds."""
    data = [data] if isinstance(data, Fold) else list(data) if isinstance(data, Iterator) else data
    if isinstance(data, list | tuple) and data and all(isinstance(each, Fold) for each in data):
        tests = [index_of(fold.test) for fold in data]
        if any(each.timeline is not tests[0].timeline for each in tests):
            raise OptionError("forecast takes the folds of one backtest. Pass the others apart.")
        return data, replace(tests[0], origins=np.concatenate([each.origins for each in tests]))
    return data, index_of(data) if isinstance(data, Windows) else None


def jobs(
    graph: Graph, schema: Schema, data: Any, index: WindowIndex | None, options: Options
) -> list[Job]:
    if index is not None and (options.time, options.by, options.look_back) != (None,) * 3:
        raise OptionError("forecast: windows have their time, by and look_back. Leave those out.")
    targets = None
    if options.targets is not None:
        targets = as_list(read_columns("forecast: targets", options.targets))
    cutting = schema.windows
    if cutting and not cutting.horizon:
        raise OptionError(
            "forecast: this model was fitted on windows with no horizon. Use predict."
        )
    known = [name for each in schema.targets.values() for name in as_list(each)]
    if cutting and known and targets in (None, known):
        columns = {name: as_list(each) for name, each in schema.targets.items()}
        if index is None:
            index = _latest(schema, cutting, data, options)
        return [Job(_reading(schema, cutting, index), columns)]
    if cutting and not known:
        raise OptionError(
            "forecast does not know what this model's output means, since it was changed after "
            "fitting. Fit it on windows again, or use predict."
        )
    if cutting and (known[1:] or [*schema.inputs.values()] != [known]):
        raise OptionError(
            f"forecast: this model forecasts {known}, not {targets}. Leave targets out."
        )
    return _by_own_past(graph, data, index, _defaulted(options, cutting)._replace(targets=targets))


def _defaulted(options: Options, cutting: Cutting | None) -> Options:
    if cutting is None:
        return options
    time, by = False if cutting.time is None else cutting.time, cutting.by or False
    usual = Options(time, by, None, cutting.look_back)
    return Options(*(old if new is None else new for new, old in zip(options, usual, strict=True)))


def _latest(schema: Schema, cutting: Cutting, data: Any, options: Options) -> WindowIndex:
    """The last window of each series, cut as those of training were."""
    time, by, _, look_back = _defaulted(options, cutting)
    assert look_back is not None
    gap: Any = cutting.max_gap
    if gap and time is not False:
        clock, _ = read_times("forecast", Table("forecast", each_series(data)[0]), time)
        gap = timedelta(seconds=gap) if clock.dated else gap
    future, static = (
        {name: each for name, each in schema.inputs.items() if name in names}
        for names in (cutting.future, cutting.static)
    )
    past = {name: each for name, each in schema.inputs.items() if name not in future | static}
    ahead = f", whose series must end in {cutting.horizon} rows with future inputs and no targets"
    with checks.located("the table to forecast from" + ahead * bool(future)):
        return index_of(
            windows(
                data,
                look_back,
                cutting.horizon if future else 0,
                inputs=past,
                targets=dict(schema.targets) if future else past,
                future=future,
                static=static,
                time=time,
                by=by,
                max_gap=gap,
                latest=True,
                missing=cutting.missing,
            )
        )


def _reading(schema: Schema, cutting: Cutting, index: WindowIndex) -> WindowIndex:
    """The same windows, with the columns that the model remembers."""
    if index.horizon != cutting.horizon and (index.horizon or cutting.future):
        raise ShapeError(
            f"forecast: this model was fitted for a horizon of {cutting.horizon}, but the windows "
            f"have {index.horizon}."
        )
    spans = dict.fromkeys(cutting.future, range(index.horizon))
    spans |= dict.fromkeys(cutting.static, range(-1, 0))
    inputs = {
        name: Part(each, spans.get(name, range(-index.look_back, 0)), name in cutting.static)
        for name, each in schema.inputs.items()
    }
    return replace(index, inputs=inputs)


def _by_own_past(graph: Graph, data: Any, index: WindowIndex | None, options: Options) -> list[Job]:
    """For a model that knows no columns. If its input has one, it takes each target in turn."""
    (name, node), *others = graph.inputs.items()
    plain = node.kind == "sequence" and not others
    if len(graph.outputs) > 1 or (index is None and not plain):
        raise OptionError(
            "forecast does not know which columns this model reads and gives, since it was not "
            "fitted on windows. Fit it on those, or use predict."
        )
    targets, whole = options.targets, index is None and options.look_back is None
    if index is None:
        with checks.located("the table to forecast from"):
            cut = windows(
                data,
                options.look_back or 1,
                0,
                inputs=targets,
                time=options.time,
                by=options.by,
                latest=True,
                missing=node.options["missing"],
            )
        index = index_of(cut)
    parts = index.targets or index.inputs
    targets = targets or [column for part in parts.values() for column in part.names]
    (output,), width = graph.outputs, sum(len(part.names) for part in index.inputs.values())
    own_past = plain and all(
        each in graph.horizons or not each.shape.sequence for each in graph.outputs.values()
    )
    if whole and not own_past:
        raise ShapeError(
            "forecast needs an output for each step of a horizon, but this model gives one for "
            "each step of the past. End it with abbreviate(), dense and unflatten(horizon)."
        )
    if not (plain and node.shape.size == 1) or (width == len(targets) == 1 and not options.targets):
        return [Job(index, {output: targets}, own_past, whole)]
    steps = range(-index.look_back, 0)
    return [
        Job(replace(index, inputs={name: Part([each], steps)}), {output: [each]}, own_past, whole)
        for each in targets
    ]
