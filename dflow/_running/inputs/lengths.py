"""Follows the inputs' lengths through a graph."""

import numpy as np

from dflow._base.errors import ShapeError
from dflow._blueprint.graph import Graph
from dflow._data.rows import Form, Rows


def output_forms(graph: Graph, inputs: list[Rows]) -> list[Form]:
    forms = {node: rows.form for node, rows in zip(graph.inputs.values(), inputs, strict=True)}
    batch = inputs[0].form.rows
    listed = any(form.lengths is not None and form.steps is None for form in forms.values())
    for node in graph.nodes:
        if not node.inputs:
            forms.setdefault(node, Form(batch))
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
