"""The public face of a graph."""

from __future__ import annotations

import inspect
from collections.abc import Callable, Mapping, Sequence
from functools import cached_property
from typing import TYPE_CHECKING, Any, NoReturn

import numpy as np
from numpy.lib.mixins import NDArrayOperatorsMixin

from dflow._base import checks
from dflow._base.errors import OptionError, ShapeError
from dflow._blueprint.graph import Graph
from dflow._blueprint.naming import Holders, Pins, claim
from dflow._blueprint.node import Node, post_order
from dflow._blueprint.picture import to_html
from dflow._blueprint.reader import read_graph
from dflow._blueprint.table import rows_of, tabulate

# What NumPy's and SciPy's functions do to blueprints, by name. The layers fill this in.
FUNCTIONS: dict[str, Callable[..., Blueprint]] = {}

COMPARISONS = ("less", "less_equal", "greater", "greater_equal", "equal", "not_equal", "isnan")

# Functions that blueprints lack, and how to write them.
_SPELLINGS = {
    **dict.fromkeys(("bitwise_and", "logical_and"), "Multiply the conditions."),
    **dict.fromkeys(("bitwise_or", "logical_or"), "Use np.maximum."),
    **dict.fromkeys(("invert", "logical_not"), "Write 1 - condition."),
    **dict.fromkeys(("var", "std"), "Write it with np.mean."),
    "dot": "Use @.",
    **dict.fromkeys(("reshape", "view", "flatten", "squeeze"), "Use the layer reshape(shape)."),
    **dict.fromkeys(("transpose", "permute", "T"), "Use np.swapaxes."),
    **dict.fromkeys(("expand_dims", "unsqueeze"), "Write x[..., None]."),
    **dict.fromkeys(("split", "chunk"), "Write x[..., a:b] for each part."),
    "detach": "Use stop_gradient(x).",
}


class Blueprint(NDArrayOperatorsMixin):
    """A network without its numbers. Start from an input and apply layers to make one.

    Blueprints take arithmetic operators, `x[..., a:b]` and many of NumPy's functions. They are
    immutable, hashable and picklable, and equal when their JSON is. One prints as a table of
    layers, shapes such as `[batch, time, width]` and parameter counts, and shows as a graph in a
    notebook.

    >>> net = pipe(d.sequence(3), d.gru(8), d.abbreviate())
    >>> np.exp(2 * net[..., :4]).width
    4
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

    @cached_property
    def _holders(self) -> Holders:
        """The names that are taken, outside any block."""
        holders: Holders = {}
        for node in post_order(self._node):
            if not node.block:
                claim(holders, node, self._pins)
        return holders

    @property
    def shape(self) -> tuple[int, ...]:
        """The shape of the array in each row or step: what follows `[batch]` or `[batch, time]`.

        >>> pipe(d.sequence((20, 4)), d.dense(8)).shape
        (20, 8)
        """
        shape = single(self, "shape").shape
        return shape.dims[:-1] if shape.ids else shape.dims

    @property
    def width(self) -> int:
        """The last axis of the result, `[..., width]`; for an input of ids, the number of ids.

        >>> pipe(d.sequence(3), d.gru(8, direction="both")).width
        16
        """
        return single(self, "width").shape.width

    @property
    def layers(self) -> tuple[str, ...]:
        """The name of each input and layer, in the printed order, as `cut` and `tap` take them.

        `cut(model, name)` gives the part up to a layer, and so its shape.

        >>> pipe(d.sequence(3), d.gru(8), d.dense(2)).layers
        ('x', 'gru', 'dense')
        """
        return tuple(row.name for row in rows_of(self._graph) if row.node.kind != "outputs")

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
        return Blueprint(read_graph(text).root)

    def __array_ufunc__(self, ufunc: Any, method: str, *inputs: Any, **options: Any) -> Blueprint:
        # `x += y` asks for x as the output, and then names the result x.
        if options.get("out", [None])[0] is inputs[0] is self:
            del options["out"]
        name = ufunc.__name__ if method == "__call__" else f"{ufunc.__name__}.{method}"
        return _call(name, inputs, options)

    def __array_function__(self, function: Any, _: Any, arguments: Any, options: Any) -> Blueprint:
        inner = function.__module__.removeprefix("numpy").lstrip(".")
        return _call(f"{inner}.{function.__name__}".lstrip("."), arguments, options)

    def __getitem__(self, index: Any) -> Blueprint:
        return FUNCTIONS["__getitem__"](self, index)

    __iter__ = None

    def __bool__(self) -> bool:
        if self._node.options.get("function") in COMPARISONS:
            raise OptionError(
                "A comparison of blueprints is not true or false until the network runs. In place "
                "of if, and, or, max and min, use np.where, *, np.maximum and np.minimum."
            )
        return True

    def __eq__(self, other: object) -> bool:
        if isinstance(other, Blueprint):
            return self.to_json() == other.to_json()
        return False if isinstance(other, np.ndarray | np.generic) else NotImplemented

    def __ne__(self, other: object) -> bool:
        return not self == other

    def __hash__(self) -> int:
        return hash(self.to_json())

    def __reduce__(self) -> tuple[Any, ...]:
        return Blueprint.from_json, (self.to_json(),)

    if not TYPE_CHECKING:

        def __getattr__(self, name: str) -> NoReturn:
            advice = f" Use np.{name}(x, ...)." if name in FUNCTIONS else ""
            advice = f" {_SPELLINGS[name]}" if name in _SPELLINGS else advice
            raise AttributeError(f"'Blueprint' object has no attribute {name!r}.{advice}")

    def __setattr__(self, name: str, value: object) -> None:
        raise AttributeError("A blueprint cannot be changed. Apply a layer to make a new one.")

    def __setitem__(self, index: object, value: object) -> NoReturn:
        raise OptionError("A blueprint cannot be changed. Use np.where or np.concatenate.")

    def __repr__(self) -> str:
        return tabulate(self._graph)

    def _repr_html_(self) -> str:
        return to_html(self._graph)


def _call(name: str, arguments: Sequence[Any], options: Mapping[str, Any]) -> Blueprint:
    if name not in FUNCTIONS:
        known = ", ".join(sorted(each for each in FUNCTIONS if not each.startswith("_")))
        advice = _SPELLINGS.get(name, f"Those that do are {known}.")
        raise OptionError(f"The function {name!r} does not work on blueprints. {advice}")
    function = FUNCTIONS[name]
    try:
        return function(*arguments, **options)
    except TypeError as error:
        if error.__traceback__.tb_next:  # type: ignore[union-attr]
            raise
        known = ", ".join(inspect.signature(function).parameters)
        given = f"{len(arguments)} arguments" + "".join(f", {key}=" for key in options)
        raise OptionError(f"On blueprints, {name} takes only {known}, got {given}.") from None


def node_of(blueprint: Blueprint) -> Node:
    return blueprint._node


def graph_of(blueprint: Blueprint) -> Graph:
    return blueprint._graph


def pins_of(*blueprints: Blueprint) -> Pins:
    """The names that any of the blueprints has settled."""
    pins: Pins = {}
    for other in (each._pins for each in blueprints):
        if other and other is not pins:
            pins = {**other, **pins} if pins else other
    return pins


def part_of(blueprint: Blueprint, node: Node) -> Blueprint:
    """What computes one node, with names that stay as they are when it is extended."""
    if node is blueprint._node and blueprint._pins == blueprint._graph.pins:
        return blueprint
    return Blueprint(node, blueprint._graph.pins)


def ending_in(node: Node, sources: Sequence[Blueprint]) -> Blueprint:
    """The blueprint of a node that reads the sources, unless some name would be used twice.

    Each blueprint hands its names on to the next, so that this need not walk the whole graph.
    """
    result = Blueprint(node, pins_of(*sources))
    tables = sorted((each._holders for each in sources), key=len, reverse=True) or [{}]
    holders = tables[0]
    for other in tables[1:]:
        if other is not holders and not other.items() <= holders.items():
            before, holders = holders, holders | other
            if not before.items() <= holders.items():
                holders = result._holders  # The walk finds the name that clashes.
    if not node.block and (node.name or (node.tie and node.tie.name)):
        claim(holders := dict(holders), node, result._pins)
    result.__dict__["_holders"] = holders
    return result


def single(blueprint: object, subject: str) -> Node:
    """The node of a blueprint that has one output."""
    if not isinstance(blueprint, Blueprint):
        fix = "Start from an input, such as sequence(width)."
        if blueprint is None:
            fix = (
                "Does a function lack its return? thread_first also gives None, after a step that "
                "is neither callable nor a tuple."
            )
        elif isinstance(blueprint, tuple | list):
            fix = "Join several blueprints into one with concat."
        elif hasattr(blueprint, "blueprint"):
            fix = "To put layers on a model, use extend(model, *layers), or its .blueprint."
        elif isinstance(blueprint, int | float | np.ndarray):
            fix = "Numbers and arrays go with operators, as in 1 - x."
        elif isinstance(blueprint, Mapping):
            fix = "Pass one entry, such as state['h']."
        elif callable(blueprint):
            fix = "Apply the layer to a blueprint first, or combine layers with chain()."
        raise OptionError(f"{subject} takes a blueprint, got {checks.describe(blueprint)}. {fix}")
    if blueprint._node.kind == "outputs":
        raise ShapeError(f"{subject} needs one output, got outputs(...). Apply outputs() last.")
    return blueprint._node
