"""A whole graph with its names resolved: what every later stage reads."""

import dataclasses
import itertools
import json
from collections.abc import Iterable
from functools import cached_property
from typing import Any

from dflow._blueprint.node import Node, Parameter, Tie, post_order
from dflow._errors import ShapeError

MAX_NODES = 2000


def explicit_names(nodes: Iterable[Node]) -> set[str]:
    """The names that were given by hand. Each may belong to one node, or to one tie."""
    holders: dict[str, Node | Tie] = {}
    for node in nodes:
        claims: dict[str | None, Node | Tie] = {node.name: node}
        if node.tie:
            claims[node.tie.name] = node.tie
        for name, holder in claims.items():
            if name is not None and holders.setdefault(name, holder) is not holder:
                fix = (
                    "To use one layer's parameters twice, wrap it in shared()."
                    if node.inputs
                    else "Give each input its own name=, or make the input once and reuse it."
                )
                raise ShapeError(f"The name {name!r} is used twice in one blueprint. {fix}")
    return set(holders)


class Graph:
    def __init__(self, root: Node) -> None:
        self.root = root
        self.nodes = post_order(root)
        if len(self.nodes) > MAX_NODES:
            raise ShapeError(f"A blueprint holds up to {MAX_NODES} layers, got {len(self.nodes)}.")
        self.names: dict[Node, str] = {}
        # The name that each node's parameters go under.
        self.owners: dict[Node, str] = {}
        self._resolve_names()
        self._check_inner_ties()
        self.inputs = {self.names[node]: node for node in self.nodes if not node.inputs}
        self.named_outputs = root.kind == "outputs"
        self.outputs: dict[str, Node] = (
            dict(zip(root.options["names"], root.inputs, strict=True))
            if self.named_outputs
            else {self.names[root]: root}
        )

    def _resolve_names(self) -> None:
        taken = explicit_names(self.nodes)
        tie_owners: dict[Tie, str] = {}
        for node in self.nodes:
            tie = node.tie
            name = node.name or (tie.name if tie and tie not in tie_owners else None)
            if name is None:
                stem = (tie and tie.name) or node.kind
                numbered = (f"{stem}_{number}" for number in itertools.count(2))
                name = next(each for each in itertools.chain([stem], numbered) if each not in taken)
                taken.add(name)
            self.names[node] = name
            owner = tie_owners.setdefault(tie, tie.name or name) if tie else name
            self.owners[node] = owner if node.outline.parameters else name

    def _check_inner_ties(self) -> None:
        homes = {node.tie: "" for node in self.nodes}
        for node in self.nodes:
            owner = self.owners[node]
            if any(homes.setdefault(tie, owner) != owner for tie in node.outline.inner_ties):
                raise ShapeError(
                    f"A shared layer is used both inside the step of {self.names[node]!r} and "
                    "outside it, where its parameters cannot reach. Share the whole scan instead."
                )

    @cached_property
    def parameters(self) -> dict[str, Parameter]:
        return {
            f"{self.owners[node]}.{suffix}": parameter
            for node in self.nodes
            for suffix, parameter in node.outline.parameters.items()
        }

    @cached_property
    def state(self) -> dict[str, tuple[int, int]]:
        """The depth and width of each state entry."""
        return {
            f"{self.names[node]}.{suffix}": extent
            for node in self.nodes
            for suffix, extent in node.outline.state.items()
        }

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

    def pinned(self) -> dict[str, Node]:
        """Copies of the nodes by name, which keep those names in any graph that they join."""
        copies: dict[str, Node] = {}
        ties: dict[str, Tie] = {}
        for node in self.nodes:
            owner, parameters = self.owners[node], node.outline.parameters
            copies[self.names[node]] = dataclasses.replace(
                node,
                name=self.names[node],
                inputs=tuple(copies[self.names[each]] for each in node.inputs),
                tie=ties.setdefault(owner, Tie(owner, parameters)),
            )
        return copies
