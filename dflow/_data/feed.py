"""A network's inputs for one call, and the forms that its outputs will have."""

from __future__ import annotations

from collections.abc import Collection, Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from dflow import _checks as checks
from dflow._blueprint.graph import Graph
from dflow._blueprint.node import Node
from dflow._data import reading
from dflow._data.rows import Form, Rows, Selection
from dflow._errors import ShapeError


@dataclass(frozen=True, eq=False)
class Feed:
    """Both lists are in the graph's order."""

    graph: Graph
    inputs: list[Rows]
    outputs: list[Form]

    @property
    def rows(self) -> int:
        return self.inputs[0].form.rows

    def take(self, selection: Selection) -> Feed:
        inputs = [rows.take(selection) for rows in self.inputs]
        return Feed(self.graph, inputs, _output_forms(self.graph, inputs))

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
        return [
            form.blank(node.shape.width) for form, node in zip(self.outputs, nodes, strict=True)
        ]

    def restore(self, values: list[NDArray[Any]]) -> Any:
        """Compact outputs as the caller gets them."""
        pairs = zip(self.outputs, values, strict=True)
        return self.by_output([form.restore(each) for form, each in pairs])

    def by_output(self, results: list[Any]) -> Any:
        if self.graph.named_outputs:
            return dict(zip(self.graph.outputs, results, strict=True))
        return results[0]


class FeedReader:
    """Checks inputs against one graph."""

    def __init__(self, graph: Graph) -> None:
        self._graph = graph
        self._sequences = [name for name, node in graph.inputs.items() if node.shape.sequence]
        self._vocabularies = {
            name: {word: position for position, word in enumerate(words, 1)}
            for name, node in graph.inputs.items()
            if isinstance(words := node.options.get("vocabulary"), tuple)
        }

    def read(self, x: Any, lengths: Any) -> Feed:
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
        check_keys("lengths", "sequence input", lengths, self._sequences)
        inputs = [
            self._read(name, node, x[name], lengths.get(name)) for name, node in names.items()
        ]
        counts = {name: rows.form.rows for name, rows in zip(names, inputs, strict=True)}
        if len(set(counts.values())) > 1:
            raise ShapeError(f"Every input must have the same number of rows, got {counts}.")
        return Feed(self._graph, inputs, _output_forms(self._graph, inputs))

    def _read(self, name: str, node: Node, data: object, lengths: Any) -> Rows:
        subject, shape = f"Input {name!r}", node.shape
        if lengths is not None:
            lengths = reading.read_lengths("lengths", lengths)
        index = self._vocabularies.get(name)
        width = None if shape.ids else shape.width
        expected = reading.Expected(subject, shape.sequence, width, dtype=object if index else None)
        rows = reading.read_rows(expected, data, lengths)
        if index:
            return reading.look_up(subject, rows, index, unknown=0)
        if shape.ids:
            return reading.ids(subject, rows, shape.width, "Is the vocabulary large enough?")
        return reading.numbers(subject, rows)


def check_keys(
    subject: str, kind: str, given: Collection[Any], known: Collection[str], complete: bool = False
) -> None:
    for key in given:
        if key not in known:
            raise ShapeError(f"{subject}: there is no {kind} {key!r}. {checks.hint(key, known)}")
    if complete and len(given) < len(known):
        missing = [key for key in known if key not in given]
        raise ShapeError(f"{subject} needs every {kind}, and lacks {missing}.")


def _output_forms(graph: Graph, inputs: list[Rows]) -> list[Form]:
    forms = {node: rows.form for node, rows in zip(graph.inputs.values(), inputs, strict=True)}
    batch = inputs[0].form.rows
    listed = any(form.lengths is not None and form.steps is None for form in forms.values())
    for node in graph.nodes:
        if not node.inputs:
            continue
        form, rule = forms[node.inputs[0]], node.outline.lengths
        if not node.shape.sequence:
            form = Form(batch)
        elif rule and form.lengths is None:
            form = Form(batch, rule(np.zeros(batch, np.int32)), None if listed else int(rule(0)))
        elif rule:
            steps = None if form.steps is None else int(rule(form.steps))
            form = Form(batch, rule(form.lengths), steps)
        elif len(node.inputs) > 1 and not node.outline.state:
            form = _joined(graph.names[node], [forms[each] for each in node.inputs])
        forms[node] = form
    return [forms[node] for node in graph.outputs.values()]


def _joined(name: str, forms: list[Form]) -> Form:
    first, *others = (form for form in forms if form.lengths is not None)
    for other in others:
        assert first.lengths is not None and other.lengths is not None
        if other is not first and not np.array_equal(first.lengths, other.lengths):
            row = int(np.argmax(first.lengths != other.lengths))
            raise ShapeError(
                f"Layer {name!r} joins sequences of equal lengths, but row {row} has lengths "
                f"{first.lengths[row]} and {other.lengths[row]}. Summarise one of them with "
                "abbreviate() or pool(), or check the lengths."
            )
    return first


def read_like_output(
    subject: str, data: object, form: Form, width: int, lenient: bool = False
) -> Rows:
    """Values that have an output's rows and steps, as a list or as a padded array."""
    expected = reading.Expected(subject, form.lengths is not None, width, lenient)
    rows = reading.read_rows(expected, data, form.lengths)
    if rows.form.rows != form.rows:
        raise ShapeError(f"{subject} has {rows.form.rows} rows, but the input has {form.rows}.")
    return rows


def by_output(graph: Graph, subject: str, given: Any, complete: bool = False) -> list[Any]:
    """An argument's value for each output: from a dict by name, or else the same for all."""
    if not graph.named_outputs:
        return [given]
    if isinstance(given, Mapping):
        check_keys(subject, "output", given, graph.outputs, complete)
        return [given.get(name) for name in graph.outputs]
    return [given] * len(graph.outputs)


def need_dict(graph: Graph, subject: str, given: object) -> None:
    if graph.named_outputs and not isinstance(given, Mapping):
        raise ShapeError(
            f"This network has the outputs {list(graph.outputs)}. Pass {subject} as a dict by name."
        )


def about_output(graph: Graph, subject: str, name: str) -> str:
    return f"{subject}[{name!r}]" if graph.named_outputs else subject
