"""Gives every node of a graph a name of its own."""

import itertools
from collections import defaultdict
from collections.abc import Container, Iterable, Iterator, Mapping, Sequence

from dflow._base.checks import describe, is_stored_name
from dflow._base.errors import OptionError, ShapeError
from dflow._blueprint.node import INPUTS, Block, Node, Tie

MAX_NAME = 1000

# The names that a model has settled: of its nodes, and of the parameters that they share.
Pins = Mapping[Node | Tie, str]

# Which node or tie has each name.
Holders = dict[str, Node | Tie]


def claim(holders: Holders, node: Node, pins: Pins, prefix: str = "") -> None:
    """Adds a node's given or settled names. Each may belong to one node, or to one tie."""
    claims = {_fixed(each, pins, prefix): each for each in (node, node.tie) if each}
    for name, holder in claims.items():
        if name is not None and holders.setdefault(name, holder) is not holder:
            fix = "To use one layer's parameters twice, wrap it in shared()."
            if node.kind in INPUTS:
                fix = "Give each input its own name=, or make the input once and reuse it."
            elif node.kind == "parameter":
                fix = "To apply a function twice, wrap it in block(), which keeps its names apart."
            raise ShapeError(f"The name {name!r} is used twice in one blueprint. {fix}")


def _fixed(holder: Node | Tie, pins: Pins, prefix: str) -> str | None:
    return pins.get(holder) or (prefix + holder.name if holder.name else None)


def check_name(name: str) -> None:
    """Refuses a layer's name that a file could not hold."""
    if len(name) > MAX_NAME or not is_stored_name(name):
        raise OptionError(
            f"A layer's name must be 1 to {MAX_NAME:,} printable characters, got {describe(name)}. "
            "Rename it."
        )


def unused_name(stem: str, taken: Container[str]) -> str:
    return next(each for each in _candidates(stem) if each not in taken)


def _candidates(stem: str) -> Iterator[str]:
    return itertools.chain([stem], (f"{stem}_{number}" for number in itertools.count(2)))


class Names:
    """Those of the nodes, and of the tied parameters. A block's nodes start with its name."""

    def __init__(self, nodes: Sequence[Node], pins: Pins) -> None:
        self.of_nodes: dict[Node, str] = {}
        self.of_ties: dict[Tie, str] = {}
        self._pins = pins
        self._holders: Holders = {}
        self._used: set[str | None] = set()
        self._candidates: dict[str, Iterator[str]] = {}
        ends = {node.closes: node for node in nodes if node.closes}
        members: dict[Block | None, list[Node]] = defaultdict(list)
        for node in nodes:
            block = node.block
            while block and block not in ends:  # Its end was cut off, or lies outside a step.
                block = block.parent
            members[block].append(node)
        waiting: list[tuple[Block | None, str]] = [(None, "")]
        for block, prefix in waiting:
            self._name(members[block], prefix)
            closed = (node for node in members[block] if node.closes)
            waiting += [(node.closes, f"{self.of_nodes[node]}.") for node in closed]

    def _name(self, nodes: Iterable[Node], prefix: str) -> None:
        for node in nodes:
            claim(self._holders, node, self._pins, prefix)
            self._used.add(_fixed(node, self._pins, prefix))
        for node in nodes:
            tie_name = _fixed(node.tie, self._pins, prefix) if node.tie else None
            name = _fixed(node, self._pins, prefix)
            name = name or (None if tie_name in self._used else tie_name)
            name = name or self._fresh(node, prefix)
            check_name(name)
            self._used.add(name)
            self.of_nodes[node] = name
            if node.tie:
                self.of_ties.setdefault(node.tie, tie_name or name)

    def _fresh(self, node: Node, prefix: str) -> str:
        own = node.closes.stem if node.closes else node.options.get("function", node.kind)
        stem = prefix + ((node.tie and node.tie.name) or own)
        candidates = self._candidates.setdefault(stem, _candidates(stem))
        name = next(each for each in candidates if each not in self._holders)
        self._holders[name] = node
        return name
