"""A feed: a network's inputs for one call, and the forms that its outputs will have."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from dflow._base.errors import ShapeError
from dflow._blueprint.graph import Graph
from dflow._blueprint.node import Node
from dflow._data import reading
from dflow._data.rows import Form, Rows, Selection
from dflow._data.schema import NO_SCHEMA, Schema, in_order
from dflow._running.inputs.lengths import output_forms
from dflow._running.inputs.names import check_keys
from dflow._running.inputs.vocabularies import Vocabularies


@dataclass(frozen=True, eq=False)
class Feed:
    """Both lists are in the graph's order."""

    graph: Graph
    inputs: list[Rows]
    outputs: list[Form]
    schema: Schema = NO_SCHEMA

    @property
    def rows(self) -> int:
        return self.inputs[0].form.rows

    def take(self, selection: Selection) -> Feed:
        inputs = [rows.take(selection) for rows in self.inputs]
        return Feed(self.graph, inputs, output_forms(self.graph, inputs))

    def frame(self) -> list[NDArray[Any] | None]:
        arrays: list[NDArray[Any] | None] = []
        for rows in self.inputs:
            arrays += (
                [rows.values] if rows.form.lengths is None else [rows.values, rows.form.lengths]
            )
        return arrays

    def blanks(self) -> list[NDArray[np.float32]]:
        """Room for each output."""
        nodes = self.graph.outputs.values()
        return [form.blank(node.shape.dims) for form, node in zip(self.outputs, nodes, strict=True)]

    def restore(self, values: list[NDArray[Any]]) -> Any:
        """Compact outputs as the caller gets them."""
        pairs = zip(self.outputs, values, strict=True)
        return self.as_result([form.restore(each) for form, each in pairs])

    def as_step(self, values: list[NDArray[Any]]) -> Any:
        """The compact outputs of one step of a stream. Only a horizon keeps its time axis."""
        horizons = map(self.graph.horizons.get, self.graph.outputs.values())
        return self.as_result(
            [
                each if steps is None else each.reshape(self.rows, steps, *each.shape[1:])
                for each, steps in zip(values, horizons, strict=True)
            ]
        )

    def as_result(self, results: list[Any]) -> Any:
        """One value for each output, as a dict if they are named."""
        if self.graph.named_outputs:
            return dict(zip(self.graph.outputs, results, strict=True))
        return results[0]


class FeedReader:
    """Checks inputs against one graph."""

    def __init__(self, graph: Graph, schema: Schema) -> None:
        self._graph, self.schema = graph, schema
        self._sequences = [name for name, node in graph.inputs.items() if node.shape.sequence]
        self._vocabularies = {
            name: Vocabularies(graph, node)
            for name, node in graph.inputs.items()
            if isinstance(node.options.get("vocabulary"), tuple)
        }

    def read(self, x: Any, lengths: Any, one_step: bool = False) -> Feed:
        """With `one_step`, each sequence comes as a single step with no time axis."""
        names = self._graph.inputs
        if not isinstance(x, Mapping):
            if len(names) > 1:
                raise ShapeError(f"This network has the inputs {list(names)}. Pass a dict by name.")
            x = {next(iter(names)): x}
        check_keys("x", "input", x, names, complete=True)
        if not isinstance(lengths, Mapping):
            if lengths is not None and not self._sequences:
                raise ShapeError("lengths is given, but no input is a sequence.")
            lengths = dict.fromkeys(self._sequences, lengths)
        if not self._graph.state.keys().isdisjoint(lengths):
            raise ShapeError("lengths is given a state. Pass it by keyword, as state=.")
        check_keys("lengths", "sequence input", lengths, self._sequences)
        inputs = [
            self._read(name, node, x[name], lengths.get(name), one_step)
            for name, node in names.items()
        ]
        counts = {name: rows.form.rows for name, rows in zip(names, inputs, strict=True)}
        if len(set(counts.values())) > 1:
            raise ShapeError(f"Every input must have the same number of rows, got {counts}.")
        return Feed(self._graph, inputs, output_forms(self._graph, inputs), self.schema)

    def _read(self, name: str, node: Node, data: object, lengths: Any, one_step: bool) -> Rows:
        subject, shape = f"Input {name!r}", node.shape
        if lengths is not None:
            lengths = reading.read_lengths("lengths", lengths)
        vocabularies = self._vocabularies.get(name)
        dims = None if shape.ids else shape.dims
        expected = reading.Expected(
            subject, shape.sequence and not one_step, dims, dtype=object if vocabularies else None
        )
        rows = reading.read_rows(expected, in_order(data, self.schema.inputs.get(name)), lengths)
        if one_step and shape.sequence:
            rows = Rows(rows.values, Form(rows.form.rows, np.ones(rows.form.rows, np.int32), 1))
        if vocabularies:
            return vocabularies.ids(subject, rows)
        if shape.ids:
            return reading.ids(subject, rows, shape.width, "Is the vocabulary large enough?")
        return reading.numbers(subject, rows, node.options["missing"])
