"""Layers: functions from a blueprint to a longer one."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from contextvars import ContextVar
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np

from dflow._base import checks
from dflow._base.errors import OptionError, ShapeError
from dflow._blueprint.blueprint import Blueprint, ending_in, single
from dflow._blueprint.graph import Graph
from dflow._blueprint.kinds import KINDS
from dflow._blueprint.node import Block, Tie, title
from dflow._blueprint.outlines import make_node
from dflow._blueprint.table import describe_call

# What a pipe takes: a layer, or any other function of a blueprint.
Step = Callable[[Blueprint], Blueprint]


@dataclass(frozen=True, eq=False, repr=False)
class Layer:
    """A function from a blueprint to a longer one. Each application has its own parameters.

    It works out its result's shape, such as `[batch, time, width]`, as it is applied. Layers are
    equal if they would build the same thing, but a `shared` layer equals only itself.

    >>> d.dense(4)(d.vector(3)).width
    4
    >>> d.gru(8) == d.gru(8)
    True
    """

    _description: str
    _apply: Callable[[Blueprint, str | None], Blueprint]
    _name: str | None

    def __post_init__(self) -> None:
        if self._name is not None:
            name = checks.name(f"{self._description}: name", self._name)
            object.__setattr__(self, "_name", name)

    @checks.public
    def __call__(self, blueprint: Blueprint) -> Blueprint:
        return self._apply(blueprint, self._name)

    def __eq__(self, other: object) -> bool:
        if not isinstance(other, Layer):
            return NotImplemented
        return self._name == other._name and _recipe(self._apply) == _recipe(other._apply)

    def __hash__(self) -> int:
        return hash((self._description.partition("(")[0], self._name))

    def __repr__(self) -> str:
        return self._description + (f" named {self._name!r}" if self._name else "")


def _recipe(value: object) -> object:
    """A layer's function and its arguments, in a form that == compares."""
    if isinstance(value, partial):
        return value.func, _recipe(value.args), _recipe(tuple(sorted(value.keywords.items())))
    if isinstance(value, np.ndarray):
        return value.shape, value.tolist()
    return [*map(_recipe, value)] if isinstance(value, tuple) else value


def apply(layer: Step, blueprint: Blueprint, name: str | None = None) -> Blueprint:
    """Applies a step of a combinator, which may hand its name on."""
    if name is None:
        result = layer(blueprint)
        single(result, f"The step after {describe_step(layer)}")
        return result
    if not isinstance(layer, Layer) or layer._name:
        raise OptionError(
            f"The name {name!r} cannot go to {describe_step(layer)}. Name the layers inside, or "
            "wrap a function in block()."
        )
    return layer._apply(blueprint, name)


def describe_step(step: object) -> str:
    return str(getattr(step, "__name__", None) or repr(step))


@dataclass
class Sharing:
    """One application of a shared layer: its nth new node gets the layer's nth tie."""

    ties: dict[int, Tie]
    position: int = 0

    def next_tie(self, offered: Tie) -> Tie:
        self.position += 1
        return self.ties.setdefault(self.position, offered)


# The shared layers being applied now, innermost first, and the innermost block.
SHARING: ContextVar[tuple[Sharing, ...]] = ContextVar("sharing", default=())
BLOCK: ContextVar[Block | None] = ContextVar("block", default=None)


def attach(
    kind: str,
    options: Mapping[str, Any],
    sources: Sequence[Blueprint],
    name: str | None = None,
    *,
    step: Graph | None = None,
    closes: Block | None = None,
) -> Blueprint:
    """A blueprint that ends in a new node. The options have been checked."""
    subject = title(options.get("function", kind), name)
    node = make_node(kind, options, [single(each, subject) for each in sources], name, step)
    tie = None
    # Arithmetic may need more nodes for one shape than for another, so it takes no place.
    if KINDS[kind].format == 1 or name or node.outline.parameters:
        for sharing in SHARING.get():
            tie = sharing.next_tie(tie or Tie(name, node.outline.parameters))
    if tie and tie.parameters != node.outline.parameters:
        raise ShapeError(
            f"The shared {subject} was first applied to another width, and now got "
            f"{(*node.inputs, node)[0].shape}. Every application must have parameters of the same "
            "shapes."
        )
    if tie or closes or BLOCK.get():
        node = replace(node, name=None if tie else name, tie=tie, block=BLOCK.get(), closes=closes)
    return ending_in(node, sources)


def operate(kind: str, /, *sources: Blueprint, **options: Any) -> Blueprint:
    """`attach`, for a node with no name whose options are still to be checked."""
    return attach(kind, KINDS[kind].checked({**KINDS[kind].added, **options}), sources)


def define(kind: str, name: str | None, /, **given: Any) -> Layer:
    """The layer of a kind that reads one blueprint."""
    options = KINDS[kind].checked(given)
    return Layer(describe_call(kind, options), partial(_apply, kind, options), name)


def _apply(
    kind: str, options: Mapping[str, Any], blueprint: Blueprint, name: str | None
) -> Blueprint:
    return attach(kind, options, [blueprint], name)
