"""Rebuilds a blueprint from JSON through the public constructors, so that their checks apply."""

import dataclasses
import json
from collections.abc import Callable
from typing import Any

from dflow._base.errors import FormatError
from dflow._blueprint.blueprint import Blueprint
from dflow._blueprint.node import Node, Outline, Shape, Tie
from dflow._layers import convolution, grammar, inputs, joins, recurrent, scan, stepwise, time
from dflow._layers import text as words


def _by_name(*functions: Callable[..., Any]) -> dict[str, Callable[..., Any]]:
    return {function.__name__: function for function in functions}


_INPUTS = _by_name(inputs.sequence, inputs.vector, inputs.tokens, inputs.category)
_JOINS = _by_name(joins.concat, joins.add, joins.subtract, joins.multiply)
_LAYERS: dict[str, Callable[..., Any]] = _by_name(
    recurrent.lstm,
    recurrent.gru,
    recurrent.rnn,
    convolution.conv1d,
    stepwise.dense,
    stepwise.embedding,
    stepwise.dropout,
    stepwise.layer_norm,
    stepwise.activation,
    stepwise.affine,
    stepwise.columns,
    stepwise.labels,
    time.abbreviate,
    time.pool,
    time.repeat,
    time.reverse,
    time.unflatten,
) | {"word_feature": words.restore}
_PAST = (Node("vector", {}, (), Outline(Shape(False, 1)), None),)


def read_blueprint(text: str) -> Blueprint:
    try:
        graph = json.loads(text)
        grammar.check_graph(graph)
        return _read(graph["nodes"], grammar.Budget())
    except (ValueError, TypeError, LookupError, AttributeError, RecursionError) as error:
        reason = f"{error} is missing" if isinstance(error, KeyError) else str(error).rstrip(".")
        raise FormatError(f"The blueprint's JSON is not valid: {reason}.") from None


def _read(entries: list[dict[str, Any]], budget: grammar.Budget, sweeps: int = 1) -> Blueprint:
    built: dict[str, Node] = {}
    # Each layer is applied to nodes cut off from their past, or every join would walk all of it.
    stumps: dict[str, Blueprint] = {}
    ties: dict[str, Tie] = {}
    for entry in entries:
        node = _build(entry, [stumps[name] for name in entry["inputs"]], budget)._node
        grammar.check_options(entry, node)
        budget.spend(node, sweeps)
        owner, parameters = entry.get("shares", entry["name"]), node.outline.parameters
        tie = ties.setdefault(owner, Tie(owner, parameters))
        if tie.parameters != parameters or entry["name"] in built:
            raise ValueError(f"layer {entry['name']!r} clashes with an earlier one")
        sources = tuple(built[name] for name in entry["inputs"])
        built[entry["name"]] = dataclasses.replace(
            node, inputs=sources, name=entry["name"], tie=tie
        )
        stumps[entry["name"]] = Blueprint(dataclasses.replace(node, inputs=_PAST[: len(sources)]))
    last = Blueprint(built[entries[-1]["name"]])
    if len(last._graph.nodes) != len(entries):
        raise ValueError("some layers lead to no output")
    return last


def _build(entry: dict[str, Any], arguments: list[Blueprint], budget: grammar.Budget) -> Blueprint:
    kind, options = entry["kind"], entry["options"]
    result: Blueprint
    if kind == "outputs":
        result = joins.outputs(**dict(zip(options["names"], arguments, strict=True)))
    elif kind == "scan":
        sweeps = recurrent.DIRECTIONS.get(options["direction"], 1)
        result = scan.restore(options, _read(options["step"]["nodes"], budget, sweeps), arguments)
    elif kind in _JOINS:
        result = _JOINS[kind](*arguments, **options)
    elif kind in _INPUTS:
        result = _INPUTS[kind](*arguments, **options, name=entry["name"])
    elif kind in recurrent.GATES and len(arguments) == 2:
        result = _LAYERS[kind](**options, initial=recurrent.final_state(arguments[1]))(arguments[0])
    elif kind in _LAYERS:
        result = _LAYERS[kind](**options)(*arguments)
    else:
        raise ValueError(f"layer {entry['name']!r} is of the unknown kind {kind!r}. Upgrade dflow")
    return result
