"""A graph as text."""

import math
from collections.abc import Mapping

from dflow._base.text import align
from dflow._blueprint.graph import Graph
from dflow._blueprint.node import Node, Parameter

# Options at these values say nothing that a reader would not assume.
_USUAL = {
    "alpha": 0.0,
    "dilation": 1,
    "direction": "forward",
    "dropout": 0.0,
    "epsilon": 1e-5,
    "initial": False,
    "layers": 1,
    "padding": "causal",
    "peephole": False,
    "reset": "after",
    "stride": 1,
    "word_dropout": 0.0,
}


def describe_call(kind: str, options: Mapping[str, object]) -> str:
    """A layer as it might have been written, with long lists cut short."""

    def show(key: str, value: object) -> str:
        if key == "step":
            return "step"
        if isinstance(value, tuple):
            items = [f"{each:.3g}" if isinstance(each, float) else repr(each) for each in value[:4]]
            return f"{key}=<{len(value)}>" if len(value) > 3 else f"{key}=[{', '.join(items)}]"
        return repr(value) if key in ("width", "kind") else f"{key}={value!r}"

    shown = [
        show(key, value) for key, value in options.items() if value not in (None, _USUAL.get(key))
    ]
    return f"{kind}({', '.join(shown)})"


def tabulate(graph: Graph) -> str:
    """One line for each node, then the number of parameters."""
    rows = [("name", "layer", "from", "output", "parameters")]
    rows += [_row(graph, node) for node in graph.nodes]
    return "\n".join([*align(rows, numbers=1), describe_total(graph)])


def describe_total(graph: Graph) -> str:
    return f"{_size(graph.parameters):,} parameters"


def describe_parameters(graph: Graph, node: Node) -> str:
    """How many a node has, or whose it uses, or nothing."""
    if graph.owners[node] != graph.names[node]:
        return f"shares {graph.owners[node]}"
    return f"{_size(node.outline.parameters):,}" if node.outline.parameters else ""


def _size(parameters: Mapping[str, Parameter]) -> int:
    return sum(math.prod(parameter.shape) for parameter in parameters.values())


def _row(graph: Graph, node: Node) -> tuple[str, str, str, str, str]:
    return (
        graph.names[node],
        describe_call(node.kind, node.options),
        ", ".join(graph.names[each] for each in node.inputs),
        "" if node.kind == "outputs" else str(node.shape),
        describe_parameters(graph, node),
    )
