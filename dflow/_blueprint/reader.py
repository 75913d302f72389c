"""Rebuilds a graph from its JSON, with the checks that applying the layers would have made."""

import dataclasses
import json
from typing import Any

from dflow._base.checks import MAX_SIZE, is_stored_name
from dflow._base.errors import FormatError
from dflow._blueprint.graph import MAX_DEPTH, MAX_NODES, Graph
from dflow._blueprint.kinds import KINDS
from dflow._blueprint.naming import check_name
from dflow._blueprint.node import Node, Tie, post_order
from dflow._blueprint.outlines import DIRECTIONS, GATES, make_node

MAX_STACKED = 10_000

_KEYS = {"name": str, "kind": str, "inputs": list, "options": dict}


def read_graph(text: str) -> Graph:
    try:
        graph = json.loads(text)
        _check_size(graph)
        return _Reader().read(graph["nodes"], sweeps=1)
    except (ValueError, TypeError, LookupError, AttributeError, OverflowError) as error:
        reason = f"{error} is missing" if isinstance(error, KeyError) else str(error).rstrip(".")
    except RecursionError:
        reason = "it is nested too deeply"
    raise FormatError(f"The blueprint's JSON is not valid: {reason}.")


def _check_size(graph: Any) -> None:
    """Refuses JSON of another form, or too large to build quickly."""
    entries = _entries(graph)
    latest = entries
    for depth in range(MAX_DEPTH + 1):
        holders = [entry for entry in latest if "step" in KINDS[entry["kind"]].options]
        if holders and depth == MAX_DEPTH:
            raise ValueError(f"layer {holders[0]['name']!r} is nested too deeply")
        latest = [entry for each in holders for entry in _entries(each["options"]["step"])]
        entries += latest
    if len(entries) > MAX_NODES:
        raise ValueError(f"it has {len(entries):,} layers, and the limit is {MAX_NODES:,}")
    layers = (entry["options"].get("layers") for entry in entries if entry["kind"] in GATES)
    if (stacked := sum(each for each in layers if isinstance(each, int))) > MAX_STACKED:
        raise ValueError(
            f"its recurrent stacks have {stacked:,} layers, and the limit is {MAX_STACKED:,}"
        )


def _entries(graph: Any) -> list[dict[str, Any]]:
    nodes = graph["nodes"] if isinstance(graph, dict) and len(graph) == 1 else None
    if not isinstance(nodes, list) or not nodes:
        raise ValueError("it must hold a list of nodes, and no more")
    for entry in nodes:
        types = {key: type(entry[key]) for key in entry} if isinstance(entry, dict) else None
        if types not in (_KEYS, {**_KEYS, "shares": str}):
            raise ValueError("each node must have a name, a kind, inputs and options, and no more")
        check_name(entry["name"])
        check_name(entry.get("shares", entry["name"]))
        if entry["kind"] not in KINDS:
            raise ValueError(
                f"layer {entry['name']!r} is of the unknown kind {entry['kind']!r}. Upgrade dflow"
            )
    return list(nodes)


class _Reader:
    def __init__(self) -> None:
        # What one step of one row reads or keeps, over all the nodes so far.
        self._values = 0

    def read(self, entries: list[dict[str, Any]], sweeps: int) -> Graph:
        _check_sharing(entries)
        built: dict[str, Node] = {}
        ties: dict[str, Tie] = {}
        for entry in entries:
            name = entry["name"]
            node = self._node(entry, [built[each] for each in entry["inputs"]], sweeps)
            self._count(node, sweeps)
            owner, parameters = entry.get("shares", name), node.outline.parameters
            tie = ties.setdefault(owner, Tie(owner, parameters))
            if tie.parameters != parameters or name in built:
                raise ValueError(f"layer {name!r} clashes with an earlier one")
            built[name] = dataclasses.replace(node, tie=tie)
        if len(post_order(root := built[entries[-1]["name"]])) != len(entries):
            raise ValueError("some layers lead to no output")
        return Graph(root, {})

    def _node(self, entry: dict[str, Any], inputs: list[Node], sweeps: int) -> Node:
        kind, name = KINDS[entry["kind"]], entry["name"]
        given = {**kind.added, **entry["options"]}
        for key in sorted(given.keys() ^ kind.options.keys()):
            fault = "has the unknown" if key in given else "lacks the"
            raise ValueError(f"layer {name!r} {fault} option {key!r}")
        options, step = kind.checked(given), None
        if "step" in options:
            sweeps *= DIRECTIONS[options.get("direction", "forward")]
            step = self.read(options["step"]["nodes"], sweeps)
            options["step"] = json.loads(step.json)
        if kind.name == "outputs" and not all(map(is_stored_name, options["names"])):
            raise ValueError(f"layer {name!r} has an unprintable key")
        return make_node(kind.name, options, inputs, name, step)

    def _count(self, node: Node, sweeps: int) -> None:
        read = [each.shape for each in node.inputs] if node.kind != "outputs" else []
        self._values += sweeps * sum(shape.size for shape in read if not shape.ids)
        self._values += sum(depth * width for depth, width in node.outline.state.values())
        if self._values > MAX_SIZE:
            raise ValueError(f"one step of it is past the limit of {MAX_SIZE:,} values")


def _check_sharing(entries: list[dict[str, Any]]) -> None:
    by_name = {entry["name"]: entry for entry in entries}
    for name, entry in by_name.items():
        if (owner := entry.get("shares", name)) != name:
            for each in entry, by_name.get(owner, entry):
                if not KINDS[each["kind"]].shares or each.get("shares", owner) != owner:
                    raise ValueError(f"layer {name!r} cannot share the parameters of {owner!r}")
