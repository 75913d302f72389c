"""The weights that attention gives to each key."""

from typing import Any

import numpy as np

from dflow._base import checks, memory
from dflow._base.arrays import Floats
from dflow._base.errors import ShapeError
from dflow._blueprint.blueprint import graph_of
from dflow._blueprint.graph import Graph
from dflow._blueprint.node import Node
from dflow._blueprint.outlines import outer_inputs
from dflow._model.editing import tap
from dflow._model.model import Model, need_model, schema_of
from dflow._running.inputs.feed import FeedReader
from dflow._running.scope import Scope, check_settings, compile_in


@checks.public
def attention_weights(
    model: Model, x: Any, lengths: Any = None, *, layer: str | None = None
) -> list[Floats]:
    """How much each query attends to each key: for each row, `[heads, queries, keys]`.

    The layer itself never stores its weights, so this taps its query and its keys, and works them
    out again. A query that is a vector counts as one step.

    x, lengths: as for `predict`.
    layer: its name, if the model has several. One in the step of a scan is "scan.attention".

    >>> x = d.sequence(4)
    >>> model = d.init(d.attention(x, x, x, heads=2))
    >>> [row.shape for row in d.attention_weights(model, [np.ones((5, 4)), np.ones((3, 4))])]
    [(2, 5, 5), (2, 3, 3)]
    """
    graph = graph_of(need_model("attention_weights", model).blueprint)
    node, names = _find(graph, layer)
    tapped = tap(model, *names)
    feed = FeedReader(graph_of(tapped.blueprint), schema_of(model)).read(x, lengths)
    with Scope(*check_settings("cpu", None, "float32")) as scope:
        outputs = compile_in(scope, tapped).predict(feed)
    rows = {
        name: np.split(values, feed.rows if form.lengths is None else form.starts[1:])
        for name, form, values in zip(feed.graph.outputs, feed.outputs, outputs, strict=True)
        if name in names and feed.rows
    }
    pairs = zip(*(rows.get(name, ()) for name in names), strict=True)
    return [_weights(queries, keys, node) for queries, keys in pairs]


def _find(graph: Graph, layer: str | None) -> tuple[Node, list[str]]:
    """An attention node, and the names under which `tap` has its query and its keys."""
    found = {
        name: (node, [graph.names[each] for each in node.inputs[:2]])
        for node, name in graph.names.items()
        if node.kind == "attention"
    }
    for scan, name in graph.names.items():
        if scan.kind == "scan" and scan.options["direction"] in ("forward", "backward"):
            step, outer = scan.outline.step, outer_inputs(scan)
            outside = {f"outer.{at}": graph.names[each] for at, each in enumerate(outer)}
            for node, own in step.names.items():
                sources = [step.names[each] for each in node.inputs[:2]]
                if node.kind == "attention" and not node.shape.sequence and sources[1] in outside:
                    found[f"{name}.{own}"] = node, [f"{name}.{sources[0]}", outside[sources[1]]]
    if not found:
        raise ShapeError(
            "attention_weights finds no attention layer that it can tap. In a scan, that needs one "
            "direction, and keys from outside the step."
        )
    if layer is None and len(found) == 1:
        return found.popitem()[1]
    return found[checks.choice("attention_weights: layer", layer, found)]


def _weights(queries: Floats, keys: Floats, node: Node) -> Floats:
    depth = node.inputs[1].shape.width // node.options["heads"]
    heads = node.inputs[1].shape.size // depth
    memory.need(16 * heads * len(queries) * len(keys))
    queries, keys = (each.reshape(-1, heads, depth).swapaxes(0, 1) for each in (queries, keys))
    scores = queries @ keys.swapaxes(1, 2) * depth**-0.5
    if node.options["causal"]:
        age = np.arange(scores.shape[1])[:, None] - np.arange(scores.shape[2])
        scores[:, (age < 0) | (age >= (node.options["window"] or np.inf))] = -np.inf
    weights = np.exp(scores - scores.max(axis=-1, keepdims=True, initial=-np.inf))
    return weights / weights.sum(axis=-1, keepdims=True)  # type: ignore[no-any-return]
