"""What a blueprint's JSON must be, beyond the layers' own checks. Java's Grammar agrees."""

from collections.abc import Mapping
from typing import Any

from dflow._base.checks import MAX_SIZE
from dflow._blueprint.graph import MAX_NODES, check_name
from dflow._blueprint.node import Node
from dflow._layers.recurrent import GATES, MAX_LAYERS, RECURRENT

MAX_ALL_LAYERS = 10_000

_KEYS = {"name": str, "kind": str, "inputs": list, "options": dict}
_NOT_IN_A_STEP = ("sequence", "tokens", "category", "scan")
_SHARING = ("dense", "conv1d", "embedding", "layer_norm", *RECURRENT)


def check_graph(graph: Any) -> None:
    """Refuses JSON of another form, or too large to build quickly, with a ValueError."""
    if (layers := _check_and_count(graph, in_step=False)) > MAX_ALL_LAYERS:
        raise ValueError(
            f"with those in stacks and steps it has {layers:,} layers, and the limit is "
            f"{MAX_ALL_LAYERS:,}"
        )


def _check_and_count(graph: Any, in_step: bool) -> int:
    if not isinstance(graph, dict) or len(graph) != 1 or not isinstance(graph["nodes"], list):
        raise ValueError("it must hold a list of nodes, and no more")
    if not 0 < len(graph["nodes"]) <= MAX_NODES:
        raise ValueError(f"it has {len(graph['nodes'])} layers, and the limit is {MAX_NODES}")
    count = 0
    for entry in graph["nodes"]:
        _check_entry(entry)
        kind, layers = entry["kind"], entry["options"].get("layers")
        if in_step and kind in _NOT_IN_A_STEP:
            raise ValueError(f"layer {entry['name']!r} cannot be inside a step")
        # The layer's own check refuses any other number of layers.
        count += layers if kind in GATES and layers in range(1, MAX_LAYERS + 1) else 1
        count += _check_and_count(entry["options"]["step"], in_step=True) if kind == "scan" else 0
    _check_sharing(graph["nodes"])
    return count


def _check_entry(entry: Any) -> None:
    types = {key: type(entry[key]) for key in entry} if isinstance(entry, dict) else None
    if types not in (_KEYS, {**_KEYS, "shares": str}):
        raise ValueError("each node must have a name, a kind, inputs and options, and no more")
    check_name(entry["name"])
    check_name(entry.get("shares", entry["name"]))


def _check_sharing(entries: list[dict[str, Any]]) -> None:
    by_name = {entry["name"]: entry for entry in entries}
    for name, entry in by_name.items():
        if (owner := entry.get("shares", name)) != name:
            for each in entry, by_name.get(owner, entry):
                if each["kind"] not in _SHARING or each.get("shares", owner) != owner:
                    raise ValueError(f"layer {name!r} cannot share the parameters of {owner!r}")


def check_options(entry: Mapping[str, Any], node: Node) -> None:
    """Refuses options that a function completed or converted, where Java would read others."""
    given = entry["options"]
    for key in sorted({*given, *node.options}):
        if key not in given or key not in node.options:
            fault = "lacks the" if key in node.options else "has the unknown"
            raise ValueError(f"layer {entry['name']!r} {fault} option {key!r}")
        if _form(given[key]) != _form(node.options[key]):
            raise ValueError(f"layer {entry['name']!r} has a {key!r} of the wrong type or length")


def _form(value: object) -> object:
    if isinstance(value, list | tuple):
        return len(value), {float if kind is int else kind for kind in set(map(type, value))}
    return float if type(value) is int else type(value)


class Budget:
    """The values that one step of one row reads or keeps, over all the nodes so far."""

    def __init__(self) -> None:
        self._values = 0

    def spend(self, node: Node, sweeps: int) -> None:
        read = [each.shape for each in node.inputs] if node.kind != "outputs" else []
        self._values += sweeps * sum(shape.width for shape in read if not shape.ids)
        self._values += sum(depth * width for depth, width in node.outline.state.values())
        if self._values > MAX_SIZE:
            raise ValueError(f"one step of it is past the limit of {MAX_SIZE:,} values")
