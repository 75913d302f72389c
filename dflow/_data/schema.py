"""What a model remembers: the table that it was fitted on, what its outputs mean, how it trains."""

from __future__ import annotations

import json
from collections.abc import Collection, Mapping
from dataclasses import asdict, dataclass, field, replace
from typing import Any

import numpy as np

from dflow._base import checks
from dflow._data.pipelines.batching import map_windows
from dflow._data.pipelines.windows import Part, WindowIndex, Windows, index_of, read_columns

LIKELIHOODS = ("gaussian", "student_t", "negative_binomial")

# By the name of an input or an output: a list of columns, or one alone.
Columns = Mapping[str, Any]


@dataclass(frozen=True)
class Cutting:
    """The options of `windows`. `future` and `static` name inputs, and spans are in seconds."""

    look_back: int
    horizon: int
    future: list[str]
    static: list[str]
    time: Any
    by: list[Any]
    max_gap: float | None
    missing: bool
    step: float | None

    @staticmethod
    def of(index: WindowIndex) -> Cutting:
        timeline, parts = index.timeline, index.inputs.items()
        step = timeline.cadence.span if timeline.cadence else None
        return Cutting(
            index.look_back,
            index.horizon,
            [name for name, part in parts if part.steps.start == 0],
            [name for name, part in parts if part.static],
            _plain(timeline.time),
            _plain(timeline.by),
            _seconds(timeline.max_gap),
            timeline.lead is not None,
            _seconds(step),
        )

    def check(self) -> None:
        checks.count("look_back", self.look_back)
        checks.count("horizon", self.horizon, least=0)
        checks.names("future and static", [*self.future, *self.static])
        checks.flag("missing", self.missing)
        read_columns("time and by", [*self.by, 0 if self.time is None else self.time])
        for span in self.max_gap, self.step:
            checks.positive("max_gap and step", 1 if span is None else span)


def _seconds(span: Any) -> float | None:
    dated = isinstance(span, np.timedelta64)
    return None if span is None else float(span / np.timedelta64(1, "s") if dated else span)


@dataclass(frozen=True)
class Schema:
    """No part of a model's value. `targets`, `levels` and `likelihoods` go by output.

    frozen, tied: the parameters that are not trained, and groups that are trained as one.
    padding: by parameter, a row that gets no gradient.
    """

    inputs: Columns = field(default_factory=dict)
    targets: Columns = field(default_factory=dict)
    levels: Mapping[str, list[float]] = field(default_factory=dict)
    likelihoods: Mapping[str, str] = field(default_factory=dict)
    windows: Cutting | None = None
    frozen: list[str] = field(default_factory=list)
    tied: list[list[str]] = field(default_factory=list)
    padding: Mapping[str, int] = field(default_factory=dict)

    def to_json(self) -> str:
        return json.dumps(asdict(self), sort_keys=True, separators=(",", ":"))

    @staticmethod
    def from_json(text: str) -> Schema:
        """What is not valid raises one of Python's own errors."""
        fields = json.loads(text)
        schema = Schema(**{**fields, "windows": fields["windows"] and Cutting(**fields["windows"])})
        for columns in *fields["inputs"].values(), *fields["targets"].values():
            read_columns("Each of its columns", columns)
        for levels in schema.levels.values():
            for level in checks.items("Its levels", levels, "numbers"):
                checks.fraction("Each of its levels", level)
        for name in schema.likelihoods.values():
            checks.choice("Its likelihood", name, LIKELIHOODS)
        if schema.windows:
            schema.windows.check()
        return schema

    def among(self, params: Collection[str]) -> Schema:
        """For a model that has only these parameters."""
        ties = ([name for name in group if name in params] for group in self.tied)
        return replace(
            self,
            frozen=[name for name in self.frozen if name in params],
            tied=[group for group in ties if group[1:]],
            padding={name: row for name, row in self.padding.items() if name in params},
        )

    def kept_for(self, inputs: Collection[str], outputs: Mapping[str, str]) -> Schema:
        """For a model with some of the inputs. `outputs` gives the new name of each that stays."""

        def renamed(by_output: Mapping[str, Any]) -> dict[str, Any]:
            return {outputs[name]: each for name, each in by_output.items() if name in outputs}

        kept = {name: each for name, each in self.inputs.items() if name in inputs}
        targets, levels, likelihoods = map(renamed, (self.targets, self.levels, self.likelihoods))
        return replace(self, inputs=kept, targets=targets, levels=levels, likelihoods=likelihoods)

    def fitted_on(self, x: Any, y: Any, inputs: list[str], outputs: list[str]) -> Schema:
        """With the columns of some data. Those that it knows already keep their order."""
        if isinstance(x, Windows):
            index = index_of(self.in_order(x))
            read, forecast = (
                {
                    names[0] if key is None else key: _plain(part.columns)
                    for key, part in parts.items()
                }
                for names, parts in ((inputs, index.inputs), (outputs, index.targets))
            )
            return replace(self, inputs=read, targets=forecast, windows=Cutting.of(index))
        return replace(
            self,
            inputs=_learned(self.inputs, x, inputs),
            targets=_learned(self.targets, y, outputs),
        )

    def in_order(self, data: Any) -> Any:
        """Windows, or a source of them, with their columns in the order that is remembered."""

        def change(windows: Windows) -> Windows:
            index = index_of(windows)
            inputs, targets = (
                _sorted(index.inputs, self.inputs),
                _sorted(index.targets, self.targets),
            )
            return Windows(replace(index, inputs=inputs, targets=targets))

        return map_windows(change, data) if self.inputs or self.targets else data


def in_order(data: Any, known: Any) -> Any:
    """A frame, or a list of frames, with its columns in a known order if they are those."""
    if not isinstance(known, list):
        return data
    if isinstance(data, list | tuple) and data and hasattr(data[0], "columns"):
        return [in_order(each, known) for each in data]
    return data[known] if _is_shuffle(_names(data), known) else data


def _names(data: Any) -> list[str] | None:
    """Those of a frame's columns, or of the first frame's in a list."""
    first = data[0] if isinstance(data, list | tuple) and data else data
    names = list(getattr(first, "columns", ()))
    named = names and all(isinstance(name, str) for name in names)
    return _plain(names) if named and len(set(names)) == len(names) else None


def _is_shuffle(given: Any, known: Any) -> bool:
    """Positions are no names, and are read as they come."""
    lists = isinstance(given, list) and isinstance(known, list) and given != known
    return (
        lists and all(isinstance(n, str) for n in given + known) and sorted(given) == sorted(known)
    )


def _sorted(parts: Mapping[Any, Part], columns: Columns) -> dict[Any, Part]:
    known: dict[Any, Any] = {**columns, None: next(iter(columns.values()), None)}
    return {
        key: replace(part, columns=known[key])
        if _is_shuffle(part.columns, known.get(key))
        else part
        for key, part in parts.items()
    }


def _learned(known: Columns, data: Any, ports: list[str]) -> Columns:
    given = data if isinstance(data, Mapping) else {ports[0]: data}
    found = {port: names for port in ports if (names := _names(given.get(port)))}
    return {**known, **{p: found[p] for p in found if not _is_shuffle(found[p], known.get(p))}}


def _plain(name: Any) -> Any:
    """A column's name, or a list of them, as JSON can hold it."""
    if isinstance(name, list):
        return [_plain(each) for each in name]
    if isinstance(name, int | np.integer):
        return int(name)
    return None if name is None else checks.plain(name) if isinstance(name, str) else str(name)


NO_SCHEMA = Schema()
