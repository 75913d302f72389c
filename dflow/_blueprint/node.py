"""One application of a layer, and what is known of its result."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from typing import Any, Literal


@dataclass(frozen=True)
class Shape:
    """What a node gives for each row. For ids, `width` is how many different ones there are."""

    sequence: bool
    width: int
    ids: bool = False

    @property
    def dims(self) -> tuple[int, ...]:
        return (self.width,)

    @property
    def size(self) -> int:
        return self.width

    def __str__(self) -> str:
        axes = ["batch", *["time"] * self.sequence, *[str(self.width)] * (not self.ids)]
        return f"[{', '.join(axes)}]" + (f" ids < {self.width}" if self.ids else "")


@dataclass(frozen=True)
class Parameter:
    """A parameter's shape and how it starts. Uniform draws lie within 1 / sqrt(fan)."""

    shape: tuple[int, ...]
    start: Literal["uniform", "normal", "ones", "zeros"] = "uniform"
    fan: int = 1


@dataclass(frozen=True)
class Outline:
    """What a layer's rule makes of its input."""

    shape: Shape
    parameters: Mapping[str, Parameter] = field(default_factory=dict)
    # The depth and width of each state entry.
    state: Mapping[str, tuple[int, int]] = field(default_factory=dict)
    # Output lengths from input lengths, where they differ.
    lengths: Callable[[Any], Any] | None = None
    # Why the layer cannot take a sequence a piece at a time, if it cannot.
    needs_whole: str | None = None
    # The ties of the layers inside a scan's step.
    inner_ties: frozenset[Tie] = frozenset()


@dataclass(frozen=True, eq=False)
class Tie:
    """The identity of a set of parameters that several nodes share."""

    name: str | None
    parameters: Mapping[str, Parameter]


@dataclass(frozen=True, eq=False, repr=False)
class Node:
    """A vertex of the graph. Nodes are equal only to themselves."""

    kind: str
    options: Mapping[str, Any]
    inputs: tuple[Node, ...]
    outline: Outline
    name: str | None
    tie: Tie | None = None

    @property
    def shape(self) -> Shape:
        return self.outline.shape


def labels_of(node: Node) -> tuple[str, ...] | None:
    """The names of a node's columns, which last through an activation."""
    while node.kind == "activation":
        node = node.inputs[0]
    return node.options["names"] if node.kind == "labels" else None


def final_activation(node: Node) -> str | None:
    """The function that a node's values went through last, if any."""
    node = node.inputs[0] if node.kind == "labels" else node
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
