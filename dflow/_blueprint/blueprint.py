"""The public face of a graph."""

from __future__ import annotations

import json
from collections.abc import Mapping
from functools import cached_property
from typing import Any, NoReturn

from dflow._base import checks
from dflow._base.errors import OptionError, ShapeError
from dflow._blueprint.graph import Graph, Pins
from dflow._blueprint.node import Node
from dflow._blueprint.table import tabulate


class Blueprint:
    """A network without its numbers. Start from an input and apply layers to make one.

    Blueprints are immutable, hashable and picklable, and equal when their JSON is. One prints as a
    table of layers, shapes such as `[batch, time, width]` and parameter counts, and shows as a
    graph in a notebook.

    >>> net = pipe(d.sequence(3), d.gru(8), d.abbreviate())
    >>> net.width
    8
    >>> d.Blueprint.from_json(net.to_json()) == net
    True
    """

    _node: Node
    _pins: Pins

    @checks.public
    def __init__(self, node: Node, pins: Pins | None = None) -> None:
        checks.instance("Blueprint's argument", node, Node, "Start from an input: sequence(width).")
        self.__dict__.update(_node=node, _pins=pins or {})

    @cached_property
    def _graph(self) -> Graph:
        return Graph(self._node, self._pins)

    @property
    def width(self) -> int:
        """The last axis of the result, `[..., width]`; for an input of ids, the number of ids.

        >>> pipe(d.sequence(3), d.gru(8, direction="both")).width
        16
        """
        return single(self, "width").shape.width

    def to_json(self) -> str:
        """The canonical JSON, as the model file holds it.

        >>> print(d.vector(3).to_json())
        {"nodes":[{"inputs":[],"kind":"vector","name":"x","options":{"width":3}}]}
        """
        return self._graph.json

    @staticmethod
    @checks.public
    def from_json(text: str) -> Blueprint:
        """The blueprint that `to_json` wrote.

        >>> d.Blueprint.from_json(d.vector(3).to_json()).width
        3
        """
        from dflow._layers.reader import read_blueprint  # The layers import this module.

        return read_blueprint(text)

    def _part(self, node: Node) -> Blueprint:
        """What computes one node, with names that stay as they are when it is extended."""
        if node is self._node and self._pins == self._graph.pins:
            return self
        return Blueprint(node, self._graph.pins)

    def __eq__(self, other: object) -> bool:
        return self.to_json() == other.to_json() if isinstance(other, Blueprint) else NotImplemented

    def __hash__(self) -> int:
        return hash(self.to_json())

    def __reduce__(self) -> tuple[Any, ...]:
        return Blueprint.from_json, (self.to_json(),)

    def _no_arithmetic(self, *_: object, **__: object) -> NoReturn:
        raise OptionError(
            "A blueprint holds no numbers, so operators and NumPy do not work on it. Use add, "
            "subtract, multiply, affine, columns, activation or dense."
        )

    __add__ = __sub__ = __mul__ = __matmul__ = __truediv__ = __neg__ = _no_arithmetic
    __radd__ = __rsub__ = __rmul__ = __rmatmul__ = __array_ufunc__ = _no_arithmetic

    def __setattr__(self, name: str, value: object) -> None:
        raise AttributeError("A blueprint cannot be changed. Apply a layer to make a new one.")

    def __repr__(self) -> str:
        return tabulate(self._graph)

    def _repr_html_(self, *notes: str) -> str:
        from dflow._blueprint.picture import to_html  # It imports this module.

        return to_html(self._graph, notes)


def step_of(scan: Node) -> Graph:
    """The graph of a scan's step."""
    return Blueprint.from_json(json.dumps(scan.options["step"]))._graph


def single(blueprint: object, subject: str) -> Node:
    """The node of a blueprint that has one output."""
    if not isinstance(blueprint, Blueprint):
        fix = "Start from an input, such as sequence(width)."
        if blueprint is None:
            fix = "thread_first gives None after a step that is neither callable nor a tuple."
        elif hasattr(blueprint, "blueprint"):
            fix = "To put layers on a model, use extend(model, *layers), or its .blueprint."
        elif isinstance(blueprint, int | float):
            fix = "Constants go in affine(scale, shift): 1 - x is affine(-1, 1)(x)."
        elif isinstance(blueprint, Mapping):
            fix = "Pass one entry, such as state['h']."
        elif callable(blueprint):
            fix = "Apply the layer to a blueprint first, or combine layers with chain()."
        raise OptionError(f"{subject} takes a blueprint, got {checks.describe(blueprint)}. {fix}")
    if blueprint._node.kind == "outputs":
        raise ShapeError(f"{subject} needs one output, got outputs(...). Apply outputs() last.")
    return blueprint._node
