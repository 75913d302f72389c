"""Layers: functions from a blueprint to a longer one."""

import math
from collections.abc import Callable, Mapping, Sequence
from contextvars import ContextVar
from dataclasses import dataclass, field
from functools import partial
from typing import Any

from dflow._base import checks
from dflow._base.errors import ShapeError
from dflow._blueprint.blueprint import Blueprint, single
from dflow._blueprint.graph import Pins, fixed_names
from dflow._blueprint.node import Node, Outline, Shape, Tie, post_order
from dflow._blueprint.table import describe_call

# A rule gets the layer's title for messages, the input's shape, and the options by keyword.
Rule = Callable[..., Outline]


@dataclass(frozen=True, eq=False, repr=False)
class Layer:
    """A function from a blueprint to a longer one. Each application has its own parameters.

    It works out its result's shape, such as `[batch, time, width]`, as it is applied.

    >>> d.dense(4)(d.vector(3)).width
    4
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

    def __repr__(self) -> str:
        return self._description + (f" named {self._name!r}" if self._name else "")


@dataclass
class Sharing:
    """One application of a shared layer: its nth new node gets the layer's nth tie."""

    ties: dict[int, Tie]
    position: int = field(default=0)

    def next_tie(self, offered: Tie) -> Tie:
        self.position += 1
        return self.ties.setdefault(self.position, offered)


# The shared layers being applied now, innermost first.
SHARING: ContextVar[tuple[Sharing, ...]] = ContextVar("sharing", default=())


def title(kind: str, name: str | None) -> str:
    return f"{kind} {name!r}" if name else kind


def attach(
    kind: str,
    options: Mapping[str, Any],
    sources: Sequence[Blueprint],
    outline: Outline,
    name: str | None,
) -> Blueprint:
    """A blueprint that ends in a new node."""
    for suffix, parameter in outline.parameters.items():
        if math.prod(parameter.shape) > checks.MAX_SIZE:
            raise ShapeError(
                f"{title(kind, name)} would have a {suffix} of shape {list(parameter.shape)}, and "
                f"the limit is {checks.MAX_SIZE:,} values. Make it narrower."
            )
    tie = None
    for sharing in SHARING.get():
        tie = sharing.next_tie(tie or Tie(name, outline.parameters))
    if tie and tie.parameters != outline.parameters:
        raise ShapeError(
            f"The shared {title(kind, name)} was first applied to another width, and now got "
            f"{sources[0]._node.shape}. Every application must have parameters of the same shapes."
        )
    inputs = tuple(source._node for source in sources)
    node, pins = Node(kind, options, inputs, outline, None if tie else name, tie), pins_of(sources)
    if name or len(inputs) > 1:
        fixed_names(post_order(node), pins)
    return Blueprint(node, pins)


def pins_of(sources: Sequence[Blueprint]) -> Pins:
    """The names that any of the blueprints has settled."""
    pins, *others = (source._pins for source in sources)
    for other in others:
        pins = pins if other is pins or not other else {**other, **pins}
    return pins


def define(kind: str, name: str | None, rule: Rule, /, **options: Any) -> Layer:
    """The layer of a kind that reads one blueprint."""
    return Layer(describe_call(kind, options), partial(_apply, kind, rule, options), name)


def _apply(
    kind: str, rule: Rule, options: Mapping[str, Any], blueprint: Blueprint, name: str | None
) -> Blueprint:
    subject = title(kind, name)
    node = single(blueprint, subject)
    if kind != "embedding":
        need_numbers(subject, node.shape)
    return attach(kind, options, [blueprint], rule(subject, node.shape, **options), name)


def need_numbers(subject: str, shape: Shape) -> None:
    if shape.ids:
        raise ShapeError(f"{subject} expects numbers, got {shape}. Put embedding(width) before it.")


def need_sequence(subject: str, shape: Shape) -> None:
    if not shape.sequence:
        raise ShapeError(
            f"{subject} expects a sequence [batch, time, width], got a vector {shape}. "
            "Put it before abbreviate() or pool(), or after repeat(steps)."
        )
