"""A graph as text."""

import math
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

from dflow._base.text import align
from dflow._blueprint.graph import Graph
from dflow._blueprint.node import Node

# Options at these values say nothing that a reader would not assume.
_USUAL = {
    "alpha": 0.0,
    "bias": True,
    "causal": False,
    "dilation": 1,
    "direction": "forward",
    "dropout": 0.0,
    "epsilon": 1e-5,
    "heads": 1,
    "initial": False,
    "keepdims": False,
    "layers": 1,
    "leading": (),
    "lengths": False,
    "missing": False,
    "padding": "causal",
    "peephole": False,
    "reset": "after",
    "spread": 0.0,
    "stride": 1,
    "value": (0.0,),
    "word_dropout": 0.0,
}


def describe_call(kind: str, options: Mapping[str, Any]) -> str:
    """A layer as it might have been written, with long lists cut short."""

    def show(key: str, value: object) -> str:
        if key == "step":
            return "step"
        if key == "shape" and isinstance(value, tuple):
            return str(list(value))
        if isinstance(value, tuple):
            items = [f"{each:.3g}" if isinstance(each, float) else repr(each) for each in value[:4]]
            return f"{key}=<{len(value)}>" if len(value) > 3 else f"{key}=[{', '.join(items)}]"
        return repr(value) if key in ("width", "kind") else f"{key}={value!r}"

    if options.get("leading"):
        options = {**options, "width": [*options["leading"], options["width"]], "leading": ()}
    shown = [
        show(key, value)
        for key, value in options.items()
        if key != "function" and value not in (None, _USUAL.get(key))
    ]
    return f"{options.get('function', kind)}({', '.join(shown)})"


@dataclass(frozen=True)
class Row:
    """A layer as it is shown. A block stands for all its members, and constants have no row."""

    node: Node
    name: str
    sources: list[Node]
    members: list[Node]


def rows_of(graph: Graph) -> list[Row]:
    blocks = {name: node for node, name in graph.names.items() if node.kind == "block"}
    members: dict[Node, list[Node]] = {}
    for node, name in graph.names.items():
        prefixes = (name[:at] for at, letter in enumerate(name) if letter == ".")
        outermost = next((blocks[each] for each in prefixes if each in blocks), node)
        members.setdefault(outermost, []).append(node)
    rows = []
    for node, name in graph.names.items():
        if node in members and (node.kind != "constant" or node is graph.root):
            sources, inside = list(node.inputs), set(members[node])
            if node.kind == "block":
                read = dict.fromkeys(each for member in members[node] for each in member.inputs)
                sources = [each for each in read if each not in inside and each.kind != "constant"]
            rows.append(Row(node, name, sources, members[node]))
    return rows


def tabulate(graph: Graph) -> str:
    """One line for each layer, then the number of parameters."""
    lines = [("name", "layer", "from", "output", "parameters")]
    lines += [
        (
            row.name,
            describe_call(row.node.kind, row.node.options),
            describe_sources(graph, row),
            "" if row.node.kind == "outputs" else str(row.node.shape),
            describe_parameters(graph, row),
        )
        for row in rows_of(graph)
    ]
    return "\n".join([*align(lines, numbers=1), describe_total(graph)])


def describe_total(graph: Graph) -> str:
    return f"{sum(math.prod(each.shape) for each in graph.parameters.values()):,} parameters"


def describe_sources(graph: Graph, row: Row) -> str:
    def show(node: Node) -> str:
        if node.kind != "constant":
            return graph.names[node]
        return f"{float(node.options['values'][0]):g}" if node.shape.size == 1 else str(node.shape)

    return ", ".join(map(show, row.sources))


def describe_parameters(graph: Graph, row: Row) -> str:
    """How many a layer has, or whose it uses, or nothing."""
    holders = [node for node in row.members if node.outline.parameters]
    own = [node for node in holders if graph.owners[node] == graph.names[node]]
    if holders and not own:
        first = holders[0]
        return f"shares {graph.owners[first].removesuffix(graph.names[first][len(row.name) :])}"
    size = sum(math.prod(each.shape) for node in own for each in node.outline.parameters.values())
    return f"{size:,}" if size else ""
