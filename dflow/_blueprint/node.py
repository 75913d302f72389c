"""One application of a layer, and what is known of its result."""

from __future__ import annotations

import itertools
import math
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from typing import Any, Literal

INPUTS = ("sequence", "vector", "tokens", "category")


@dataclass(frozen=True)
class Shape:
    """What a node gives.

    dims: the shape of the array in each row or step. For ids, its last size is how many
        different ones there are.
    fixed: whether it is the same for every row, as a parameter is.
    """

    sequence: bool
    dims: tuple[int, ...]
    ids: bool = False
    fixed: bool = False

    @property
    def width(self) -> int:
        return self.dims[-1]

    @property
    def size(self) -> int:
        return math.prod(self.dims)

    @property
    def level(self) -> str:
        return "sequence" if self.sequence else "fixed" if self.fixed else "vector"

    def __str__(self) -> str:
        axes = [*["batch"] * (not self.fixed), *["time"] * self.sequence]
        axes += map(str, self.dims[: -1 if self.ids else None])
        return f"[{', '.join(axes)}]" + (f" ids < {self.width}" if self.ids else "")


@dataclass(frozen=True)
class Parameter:
    """A parameter's shape and how it starts: normally distributed, or evenly around a value."""

    shape: tuple[int, ...]
    start: Literal["uniform", "normal"] = "uniform"
    value: tuple[float, ...] = field(default=(0.0,), compare=False)
    spread: float = field(default=0.0, compare=False)


@dataclass(frozen=True)
class Outline:
    """What is known of a node before any data comes."""

    shape: Shape
    # By what follows the node's name in theirs.
    parameters: Mapping[str, Parameter] = field(default_factory=dict)
    # The depth and width of each state entry.
    state: Mapping[str, tuple[int, int]] = field(default_factory=dict)
    # Output lengths from input lengths, where they differ.
    lengths: Callable[[Any], Any] | None = None
    # Why the layer cannot take a sequence a piece at a time, if it cannot.
    needs_whole: str | None = None
    # The oldest file format that can hold the node.
    format: int = 1
    # The Graph of a scan's step, or of the layers of a within.
    step: Any = None


@dataclass(frozen=True, eq=False)
class Block:
    """The identity of one application of `block`. `stem` is what it is called if it has no name."""

    stem: str
    parent: Block | None


@dataclass(frozen=True, eq=False)
class Tie:
    """The identity of tied parameters: a set that several nodes share."""

    name: str | None
    parameters: Mapping[str, Parameter]


@dataclass(frozen=True, eq=False, repr=False)
class Node:
    """A vertex of the graph. Nodes are equal only to themselves.

    block: the block that it was made in. closes: for a node of the kind "block", its own.
    serial: is larger for a node that was made later.
    """

    kind: str
    options: Mapping[str, Any]
    inputs: tuple[Node, ...]
    outline: Outline
    name: str | None
    tie: Tie | None = None
    block: Block | None = None
    closes: Block | None = None
    serial: int = field(default_factory=itertools.count().__next__)

    @property
    def shape(self) -> Shape:
        return self.outline.shape


def title(kind: str, name: str | None) -> str:
    """What a message calls a layer."""
    return f"{kind} {name!r}" if name else kind


def parameter_name(owner: str, suffix: str) -> str:
    return f"{owner}.{suffix}" if suffix else owner


def labels_of(node: Node) -> tuple[str, ...] | None:
    """The names of a node's columns, which last through an activation or a CRF."""
    while node.kind in ("activation", "block", "crf"):
        node = node.inputs[0]
    return node.options["names"] if node.kind == "labels" else None


def final_crf(node: Node) -> Node | None:
    """The CRF that a node's values come from unchanged, if any."""
    while node.kind in ("labels", "block"):
        node = node.inputs[0]
    return node if node.kind == "crf" else None


def final_activation(node: Node) -> str | None:
    """The function that a node's values went through last, if any."""
    while node.kind in ("labels", "block"):
        node = node.inputs[0]
    if node.kind not in ("activation", "dense", "conv1d"):
        return None
    kind: str | None = node.options["kind" if node.kind == "activation" else "activation"]
    return kind


def post_order(root: Node) -> list[Node]:
    """Each node once, after its inputs, taken left to right."""
    order: list[Node] = []
    seen = {root}
    stack = [(root, iter(root.inputs))]
    while stack:
        node, inputs = stack[-1]
        child = next((each for each in inputs if each not in seen), None)
        if child is None:
            order.append(node)
            stack.pop()
        else:
            seen.add(child)
            stack.append((child, iter(child.inputs)))
    return order
