"""Cuts out the graph that a scan or a within holds."""

import dataclasses
from collections.abc import Mapping

from dflow._blueprint.blueprint import Blueprint, node_of, pins_of
from dflow._blueprint.graph import Graph
from dflow._blueprint.kinds import need_numbers
from dflow._blueprint.node import Node, post_order
from dflow._blueprint.outlines import make_node
from dflow._layers.inputs import sequence, vector


def separate(
    results: Mapping[str, Blueprint], x: Blueprint, *others: Blueprint
) -> tuple[Graph, list[Blueprint]]:
    """The graph from some stand-in inputs to the results, and what it reads from outside.

    A node is inside if it depends on a stand-in, or on a parameter made after `x`. That one is
    named x only now, since a value from outside may come from another x.
    """
    first, pins = node_of(x), pins_of(*results.values())
    root = make_node("outputs", {"names": tuple(results)}, [*map(node_of, results.values())], None)
    inside = {node: node for node in map(node_of, others)}
    inside[first] = dataclasses.replace(first, name="x")
    outer: dict[Node, Node] = {}

    def seen_inside(node: Node) -> Node:
        if node.kind == "constant":
            return node
        if node not in inside and node not in outer:
            need_numbers("A layer inside a scan or a within", node.shape)
            make = sequence if node.shape.sequence else vector
            outer[node] = node_of(make(node.shape.dims, name=f"outer.{len(outer)}"))
        return inside.get(node) or outer[node]

    for node in post_order(root):
        made_here = node.kind == "parameter" and node.serial > first.serial
        if node is root or made_here or any(each in inside for each in node.inputs):
            inside[node] = dataclasses.replace(node, inputs=tuple(map(seen_inside, node.inputs)))
    return Graph(inside[root], {}), [Blueprint(node, pins) for node in outer]
