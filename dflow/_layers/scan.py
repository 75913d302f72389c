"""A user's own recurrent cell."""

import dataclasses
import inspect
import json
from collections.abc import Callable, Mapping, Sequence
from functools import partial
from typing import Any

from dflow._base import checks
from dflow._base.errors import OptionError
from dflow._blueprint.blueprint import Blueprint, node_of, pins_of, single
from dflow._blueprint.graph import Graph
from dflow._blueprint.kinds import KINDS, need_numbers
from dflow._blueprint.layer import Layer, attach
from dflow._blueprint.node import Node, post_order, title
from dflow._blueprint.outlines import make_node
from dflow._blueprint.table import describe_call
from dflow._layers.inputs import vector
from dflow._layers.recurrent import FinalState, encoders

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
    state: Mapping[str, int | Sequence[int]],
    direction: str = "forward",
    initial: FinalState | None = None,
    name: str | None = None,
) -> Layer:
    """A recurrent layer from one step: `[batch, time, inputs]` to `[batch, time, y's width]`.

    step: `step(x, state)` gives `(y, next_state)`. It is called once, as the layer is applied, with
        a vector blueprint and a dict of them, and builds on those with layers and arithmetic.
        It may also use vector blueprints from outside.
    state: the name of each state entry, and its width or shape.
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
    options = KINDS["scan"].checked({"state": state, "direction": direction})
    apply = partial(_apply, step, options, encoders("scan", initial))
    return Layer(describe_call("scan", options), apply, name)


def _apply(
    step: Step,
    options: dict[str, Any],
    encoder: list[Blueprint],
    blueprint: Blueprint,
    name: str | None,
) -> Blueprint:
    subject = title("scan", name)
    shape = single(blueprint, subject).shape
    need_numbers(subject, shape)
    # It is named x only once it stands apart from outer values, which may come from another x.
    x = vector(shape.dims, name="step.x")
    state = {key: vector(dims, name=f"state.{key}") for key, dims in options["state"].items()}
    results = _results(subject, step(x, _Entries(state)), list(state))
    arguments = {node_of(each): node_of(each) for each in state.values()}
    arguments[node_of(x)] = node_of(vector(shape.dims))
    body, outer = _separate(results, arguments, node_of(x).serial)
    stored = {**options, "initial": bool(encoder), "step": json.loads(body.json)}
    return attach("scan", stored, [blueprint, *encoder, *outer], name, step=body)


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
    nodes = [single(each, f"What the step of {subject} returns") for each in given]
    for node in nodes:
        need_numbers(subject, node.shape)
    names = ("y", *(f"next.{key}" for key in keys))
    return Blueprint(make_node("outputs", {"names": names}, nodes, None), pins_of(*given))


def _separate(
    step: Blueprint, arguments: dict[Node, Node], start: int
) -> tuple[Graph, list[Blueprint]]:
    """The step's own graph, and the nodes that it reads from outside.

    A node is the step's if it depends on an argument, or on a parameter made after `start`.
    """
    inside = dict(arguments)
    outer: dict[Node, Node] = {}
    results = node_of(step)

    def within(node: Node) -> Node:
        if node.kind == "constant":
            return node
        if node not in inside and node not in outer:
            outer[node] = node_of(vector(node.shape.dims, name=f"outer.{len(outer)}"))
        return inside.get(node) or outer[node]

    for node in post_order(results):
        made_here = node.kind == "parameter" and node.serial > start
        if node is results or made_here or any(each in inside for each in node.inputs):
            inside[node] = dataclasses.replace(node, inputs=tuple(map(within, node.inputs)))
    return Graph(inside[results], {}), [Blueprint(node, pins_of(step)) for node in outer]
