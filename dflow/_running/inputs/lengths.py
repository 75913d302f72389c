"""Follows the inputs' lengths through a graph."""

from collections.abc import Mapping

import numpy as np

from dflow._base.errors import ShapeError
from dflow._blueprint.graph import Graph
from dflow._blueprint.kinds import KINDS
from dflow._blueprint.node import Node
from dflow._blueprint.outlines import outer_inputs
from dflow._data.rows import Form, Rows


def output_forms(graph: Graph, inputs: list[Rows]) -> list[Form]:
    given = {name: rows.form for name, rows in zip(graph.inputs, inputs, strict=True)}
    forms = _follow(graph, given, inputs[0].form.rows, "")
    return [forms[node] for node in graph.outputs.values()]


def _follow(graph: Graph, given: Mapping[str, Form], batch: int, prefix: str) -> dict[Node, Form]:
    forms = {node: given[name] for name, node in graph.inputs.items() if name in given}
    listed = any(form.lengths is not None and form.steps is None for form in forms.values())
    for node in graph.nodes:
        if not node.inputs:
            forms.setdefault(node, Form(batch))
            continue
        form, rule = forms[node.inputs[0]], node.outline.lengths
        if node.kind == "attention":
            _check_attention(prefix + graph.names[node], node, forms)
        elif node.kind == "scan" and node.outline.needs_whole:
            outer = {f"outer.{at}": forms[each] for at, each in enumerate(outer_inputs(node))}
            _follow(node.outline.step, outer, batch, f"{prefix}{graph.names[node]}.")
        if not node.shape.sequence:
            form = Form(batch)
        elif rule and form.lengths is None:
            form = Form(batch, rule(np.zeros(batch, np.int32)), None if listed else int(rule(0)))
        elif rule:
            steps = None if form.steps is None else int(rule(form.steps))
            form = Form(batch, rule(form.lengths), steps)
        elif len(node.inputs) > 1 and not KINDS[node.kind].in_step:
            form = _joined(prefix + graph.names[node], [forms[each] for each in node.inputs])
        forms[node] = form
    return forms


def _check_attention(name: str, node: Node, forms: Mapping[Node, Form]) -> None:
    query, keys, values = (forms[each] for each in node.inputs)
    _need_equal(name, keys, values, "takes keys and values", "Make both from one sequence.")
    if node.options["window"]:
        _need_equal(name, query, keys, "has a window, for queries and keys", "Leave window out.")


def _joined(name: str, forms: list[Form]) -> Form:
    first, *others = (form for form in forms if form.lengths is not None)
    fix = "Summarise one of them with abbreviate() or pool(), or check the lengths."
    for other in others:
        _need_equal(name, first, other, "joins sequences", fix)
    return first


def _need_equal(name: str, one: Form, other: Form, does: str, fix: str) -> None:
    assert one.lengths is not None and other.lengths is not None
    if other is not one and not np.array_equal(one.lengths, other.lengths):
        row = int(np.argmax(one.lengths != other.lengths))
        raise ShapeError(
            f"Layer {name!r} {does} of equal lengths, but row {row} has lengths "
            f"{one.lengths[row]} and {other.lengths[row]}. {fix}"
        )
