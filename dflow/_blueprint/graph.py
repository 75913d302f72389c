"""A whole graph with its names resolved: what every later stage reads."""

import itertools
import json
from collections.abc import Container, Iterable, Mapping
from functools import cached_property
from typing import Any

from dflow._base.checks import describe, is_stored_name
from dflow._base.errors import OptionError, ShapeError
from dflow._blueprint.node import Node, Parameter, Tie, post_order

MAX_NODES = 2000
MAX_NAME = 1000


# The names that a model has settled: of its nodes, and of the parameters that they share.
Pins = Mapping[Node | Tie, str]


def fixed_names(nodes: Iterable[Node], pins: Pins) -> set[str]:
    """The names that are given or settled. Each may belong to one node, or to one tie."""
    holders: dict[str, Node | Tie] = {}
    for node in nodes:
        claims = {pins.get(each, each.name): each for each in (node, node.tie) if each}
        for name, holder in claims.items():
            if name is not None and holders.setdefault(name, holder) is not holder:
                fix = (
                    "To use one layer's parameters twice, wrap it in shared()."
                    if node.inputs
                    else "Give each input its own name=, or make the input once and reuse it."
                )
                raise ShapeError(f"The name {name!r} is used twice in one blueprint. {fix}")
    return set(holders)


def check_name(name: str) -> None:
    """Refuses a layer's name that a file could not hold."""
    if len(name) > MAX_NAME or not is_stored_name(name):
        raise OptionError(
            f"A layer's name must be 1 to {MAX_NAME:,} printable characters, got {describe(name)}. "
            "Rename it."
        )


def unused_name(stem: str, taken: Container[str]) -> str:
    """The first of stem, stem_2, stem_3 and so on that is free."""
    numbered = (f"{stem}_{number}" for number in itertools.count(2))
    return next(each for each in itertools.chain([stem], numbered) if each not in taken)


class Graph:
    def __init__(self, root: Node, pins: Pins) -> None:
        self.root = root
        self.nodes = post_order(root)
        if len(self.nodes) > MAX_NODES:
            raise ShapeError(f"A blueprint holds up to {MAX_NODES} layers, got {len(self.nodes)}.")
        self.names: dict[Node, str] = {}
        # The name that each node's parameters go under.
        self.owners: dict[Node, str] = {}
        self._resolve_names(pins)
        self._check_inner_ties()
        self.parameters = self._gather_parameters()
        self.inputs = {self.names[node]: node for node in self.nodes if not node.inputs}
        self.named_outputs = root.kind == "outputs"
        self.outputs: dict[str, Node] = (
            dict(zip(root.options["names"], root.inputs, strict=True))
            if self.named_outputs
            else {self.names[root]: root}
        )

    def _resolve_names(self, pins: Pins) -> None:
        taken = fixed_names(self.nodes, pins)
        used = {pins.get(node, node.name) for node in self.nodes}
        tie_owners: dict[Tie, str] = {}
        for node in self.nodes:
            tie = node.tie
            tie_name = pins.get(tie, tie.name) if tie else None
            name = pins.get(node, node.name) or (None if tie_name in used else tie_name)
            if name is None:
                name = unused_name((tie and tie.name) or node.kind, taken)
                taken.add(name)
            check_name(name)
            used.add(name)
            self.names[node] = name
            owner = tie_owners.setdefault(tie, tie_name or name) if tie else name
            self.owners[node] = owner if node.outline.parameters else name
        self.pins: Pins = dict(itertools.chain(self.names.items(), tie_owners.items()))

    def _check_inner_ties(self) -> None:
        homes = {node.tie: "" for node in self.nodes}
        for node in self.nodes:
            owner = self.owners[node]
            if any(homes.setdefault(tie, owner) != owner for tie in node.outline.inner_ties):
                raise ShapeError(
                    f"A shared layer is used both inside the step of {self.names[node]!r} and "
                    "outside it, where its parameters cannot reach. Share the whole scan instead."
                )

    def _gather_parameters(self) -> dict[str, Parameter]:
        parameters: dict[str, Parameter] = {}
        holders: dict[str, str] = {}
        for node, owner in self.owners.items():
            for suffix, parameter in node.outline.parameters.items():
                name = f"{owner}.{suffix}"
                if holders.setdefault(name, owner) != owner:
                    raise ShapeError(
                        f"The layers {holders[name]!r} and {owner!r} would both have a parameter "
                        f"named {name!r}. Rename one."
                    )
                parameters[name] = parameter
        return parameters

    @cached_property
    def state(self) -> dict[str, tuple[int, int]]:
        """The depth and width of each state entry."""
        return {
            f"{self.names[node]}.{suffix}": extent
            for node in self.nodes
            for suffix, extent in node.outline.state.items()
        }

    def need_causal(self, subject: str) -> None:
        """Refuses a graph whose answer would change if its sequences came in pieces."""
        if self._obstacle:
            raise OptionError(f"{subject} feeds sequences a piece at a time, but {self._obstacle}")

    @cached_property
    def _obstacle(self) -> str | None:
        if not any(node.shape.sequence for node in self.inputs.values()):
            return "no input is a sequence."
        summaries: set[Node] = set()
        for node in self.nodes:
            reason = node.outline.needs_whole
            summarised = not summaries.isdisjoint(node.inputs)
            if summarised and node.shape.sequence:
                reason = "spreads a summary of the whole sequence over time"
            if reason:
                return f"layer {self.names[node]!r} {reason}. Give it whole sequences."
            if not node.shape.sequence and (
                summarised or any(n.shape.sequence for n in node.inputs)
            ):
                summaries.add(node)
        return None

    @cached_property
    def json(self) -> str:
        """The canonical form: sorted keys, no spaces, ASCII."""
        nodes = [self._entry(node) for node in self.nodes]
        return json.dumps({"nodes": nodes}, sort_keys=True, separators=(",", ":"))

    def _entry(self, node: Node) -> dict[str, Any]:
        name, owner = self.names[node], self.owners[node]
        return {
            "name": name,
            "kind": node.kind,
            "inputs": [self.names[each] for each in node.inputs],
            "options": node.options,
            **({} if owner == name else {"shares": owner}),
        }
