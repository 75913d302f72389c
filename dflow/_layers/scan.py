"""A user's own recurrent cell."""

import dataclasses
import inspect
import json
from collections.abc import Callable, Mapping, Sequence
from functools import partial
from typing import Any

from dflow._base import checks
from dflow._base.errors import OptionError, ShapeError
from dflow._blueprint.blueprint import Blueprint, single
from dflow._blueprint.layer import Layer, attach, need_numbers, need_sequence, pins_of, title
from dflow._blueprint.node import Node, Outline, Shape, post_order
from dflow._blueprint.table import describe_call
from dflow._layers.inputs import vector
from dflow._layers.recurrent import DIRECTIONS, FinalState, check_initial, reason_for_whole, started

Step = Callable[[Blueprint, Mapping[str, Blueprint]], tuple[Blueprint, Mapping[str, Blueprint]]]


class _Entries(dict[str, Blueprint]):
    """The state as a step gets it."""

    def __missing__(self, key: object) -> Blueprint:
        raise OptionError(
            f"The step reads state[{key!r}], but scan's state= declares {list(self)}."
        )


@checks.public
def scan(
    step: Step,
    *,
    state: Mapping[str, int],
    direction: str = "forward",
    initial: FinalState | None = None,
    name: str | None = None,
) -> Layer:
    """A recurrent layer from one step: `[batch, time, inputs]` to `[batch, time, y's width]`.

    step: `step(x, state)` gives `(y, next_state)`. It is called once, as the layer is applied, with
        a vector blueprint and a dict of them, and builds on those with ordinary layers and joins.
        It may also use vector blueprints from outside.
    state: the name and width of each state entry.
    direction: as for `lstm`. A second direction has parameters of its own.
    initial: `final_state(encoder)`. The entries that the encoder lacks start as zeros.

    >>> def step(x, state):
    ...     h = d.dense(8, activation="tanh")(d.concat(x, state["h"]))
    ...     return h, {"h": h}
    >>> list(d.init(pipe(d.sequence(3), d.scan(step, state={"h": 8}))).params)
    ['scan.dense.weight', 'scan.dense.bias']
    """
    try:
        inspect.signature(step).bind("x", "state")
    except (TypeError, ValueError):
        raise checks.refuse(
            "scan: step", "a function of two arguments, x and state", step
        ) from None
    options = _options(state, direction)
    check_initial("scan", initial)
    return Layer(describe_call("scan", options), partial(_apply, step, options, initial), name)


def _options(state: object, direction: object) -> dict[str, Any]:
    if not isinstance(state, Mapping) or not state:
        raise checks.refuse("scan: state", "a dict of names and widths, such as {'h': 64}", state)
    for key in state:
        if not (isinstance(key, str) and key.isascii() and key.isidentifier()):
            raise checks.refuse("scan: each key of state", "a plain name, such as 'h'", key)
    return {
        "state": {key: checks.count(f"scan: state[{key!r}]", state[key]) for key in sorted(state)},
        "direction": checks.choice("scan: direction", direction, DIRECTIONS),
    }


def _apply(
    step: Step,
    options: dict[str, Any],
    initial: FinalState | None,
    blueprint: Blueprint,
    name: str | None,
) -> Blueprint:
    subject = title("scan", name)
    # It is named x only once it stands apart from outer values, which may come from another x.
    x = vector(single(blueprint, subject).shape.width, name="step.x")
    state = {key: vector(width, name=f"state.{key}") for key, width in options["state"].items()}
    results = _results(subject, step(x, _Entries(state)), list(state))
    arguments = {each._node: each._node for each in state.values()}
    body, outer = _separate(results, {x._node: vector(x.width)._node, **arguments})
    encoder = [initial._source] if initial else []
    return _attach(options, body, [blueprint, *encoder, *outer], bool(initial), name)


def _results(subject: str, returned: Any, keys: list[str]) -> Blueprint:
    """The outputs that the step gave: `y`, then each state entry."""
    paired = isinstance(returned, tuple | list) and len(returned) == 2
    if not paired or not isinstance(returned[1], Mapping) or set(returned[1]) != set(keys):
        got = list(returned[1]) if paired and isinstance(returned[1], Mapping) else returned
        raise OptionError(
            f"{subject} expects its step to return (y, state), where state is a dict with the keys "
            f"{keys}, got {checks.describe(got)}."
        )
    given = [returned[0], *(returned[1][key] for key in keys)]
    nodes = tuple(single(each, f"What the step of {subject} returns") for each in given)
    names = ("y", *(f"next.{key}" for key in keys))
    node = Node("outputs", {"names": names}, nodes, Outline(Shape(False, 0)), None)
    return Blueprint(node, pins_of(given))


def _separate(step: Blueprint, arguments: dict[Node, Node]) -> tuple[Blueprint, list[Blueprint]]:
    """The step's own graph, and the nodes that it reads which depend on none of its arguments."""
    inside = dict(arguments)
    outer: dict[Node, Node] = {}
    results = step._node

    def within(node: Node) -> Node:
        if node not in inside and node not in outer:
            stand_in = vector(node.shape.width, name=f"outer.{len(outer)}")._node
            outer[node] = stand_in
        return inside.get(node) or outer[node]

    for node in post_order(results):
        if node is results or any(each in inside for each in node.inputs):
            inside[node] = dataclasses.replace(node, inputs=tuple(map(within, node.inputs)))
    return Blueprint(inside[results]), [Blueprint(node, step._pins) for node in outer]


def _attach(
    options: dict[str, Any],
    body: Blueprint,
    sources: Sequence[Blueprint],
    initial: bool,
    name: str | None,
) -> Blueprint:
    subject, graph, direction = title("scan", name), body._graph, options["direction"]
    inputs = [single(source, subject) for source in sources]
    need_sequence(subject, inputs[0].shape)
    outer = inputs[1 + initial :]
    for node in inputs:
        need_numbers(subject, node.shape)
    for node in [*graph.nodes, *outer]:
        if node.shape.sequence:
            raise ShapeError(
                f"The step of {subject} works on vectors, but uses the sequence {node.shape} of "
                f"{title(node.kind, node.name)}. Join it to the layer's input, or summarise it."
            )
    widths = {
        "x": inputs[0].shape.width,
        **{f"outer.{at}": n.shape.width for at, n in enumerate(outer)},
    }
    for key, width in options["state"].items():
        widths[f"state.{key}"] = width
        if graph.outputs[f"next.{key}"].shape.width != width:
            raise ShapeError(
                f"{subject} expects its step to keep state[{key!r}] at width {width}, "
                f"got {graph.outputs[f'next.{key}'].shape.width}."
            )
    if any(widths.get(key) != node.shape.width for key, node in graph.inputs.items()):
        raise ShapeError(f"The step of {subject} expects other inputs than {widths}.")
    sides = ("", "_reverse")[: DIRECTIONS[direction]]
    outline = Outline(
        Shape(True, graph.outputs["y"].shape.width * (2 if direction == "both" else 1)),
        {key + side: each for side in sides for key, each in graph.parameters.items()},
        {key: (len(sides), width) for key, width in options["state"].items()},
        needs_whole=reason_for_whole(direction, initial),
        inner_ties=frozenset(
            node.tie for node in graph.nodes if node.tie and node.outline.parameters
        ),
    )
    if initial:
        started(subject, outline, sources[1])
    stored = {**options, "initial": initial, "step": json.loads(graph.json)}
    return attach("scan", stored, sources, outline, name)


def restore(options: Mapping[str, Any], body: Blueprint, arguments: list[Blueprint]) -> Blueprint:
    """The node whose JSON has these options."""
    checked = _options(options["state"], options["direction"])
    if list(body._graph.outputs) != ["y", *(f"next.{key}" for key in checked["state"])]:
        raise ShapeError("The step of a scan has other results than its state.")
    return _attach(checked, body, arguments, checks.flag("initial", options["initial"]), None)
