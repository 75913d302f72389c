"""Makes a one-step graph the step of a scan."""

import math
import re
from collections.abc import Iterable, Mapping
from typing import Any

import numpy as np
import onnx

from dflow._base.errors import OptionError, UnsupportedError
from dflow._blueprint.blueprint import Blueprint, graph_of
from dflow._data.schema import Schema
from dflow._exchange.building.marks import Untrained
from dflow._exchange.onnx.graph import Graph, compute, follow, implied
from dflow._exchange.onnx.steps import ports
from dflow._exchange.onnx.steps.arrays import MOST_VALUES, Step, Traced, shaped
from dflow._exchange.onnx.steps.operators import MOVING, OPERATORS
from dflow._exchange.refusals import only
from dflow._exchange.tracing.layers import constant
from dflow._layers import joins
from dflow._layers.axes import reshape
from dflow._layers.inputs import sequence
from dflow._layers.scan import scan
from dflow._model.model import Model, with_schema

Shapes = Mapping[str, tuple[int, ...]]
_SCAN = "step"


def check_options(graph: Graph, state: Mapping[str, str], fixed: Any, shapes: Any) -> None:
    ports.need_names("state", state, graph.inputs, "input")
    ports.need_names("state", state.values(), [each.name for each in graph.outputs], "output")
    for name in state:
        if (kind := ports.dtype_of(graph.inputs[name])).kind != "f":
            raise UnsupportedError(
                f"Cannot import {graph.file}: the state {name!r} holds {kind}, and dflow carries "
                "only floats. Export the graph with floats there."
            )
    ports.need_names(
        "fixed",
        fixed,
        [name for name in graph.inputs if name not in state],
        "input besides the state",
    )
    ports.need_names(
        "shapes", shapes, [name for name in graph.inputs if name not in fixed], "input that varies"
    )
    if graph.inputs.keys() <= {*state, *fixed} or {each.name for each in graph.outputs} <= {
        *state.values()
    }:
        raise OptionError("from_onnx: state and fixed must leave the model an input and an output.")


def import_steps(
    graph: Graph, state: Mapping[str, str], constants: Mapping[str, Any], sizes: Shapes
) -> Model:
    keys = _keys(state)
    data = {name: shape for name, shape in sizes.items() if name not in state}
    step, results = Step(), dict[str, tuple[int, ...]]()

    def body(x: Blueprint, entries: Mapping[str, Blueprint]) -> Any:
        sources = _parts(x, data) | {name: entries[keys[name]] for name in state}
        values = {name: Traced(step, step.new(sources[name], sizes[name])) for name in sizes}
        found = follow(graph, {**constants, **values}, Traced, _apply, MOST_VALUES)
        for name, output in state.items():
            if np.shape(found[output]) != sizes[name]:
                raise UnsupportedError(
                    f"the output {output!r} has the shape {list(np.shape(found[output]))}, so it "
                    f"cannot be the next {name!r}, which has {list(sizes[name])}."
                )
        kept = {name: each for name, each in found.items() if name not in state.values()}
        if lost := [name for name, each in kept.items() if not isinstance(each, Traced)]:
            raise UnsupportedError(f"the output {lost[0]!r} does not depend on the inputs.")
        results.update({name: each.shape for name, each in kept.items()})
        y = step.gather(np.concatenate([each.ids.ravel() for each in kept.values()]))
        return y, {keys[name]: step.gather(step.ids(found[state[name]])) for name in state}

    inputs = [
        shaped(sequence(_inner(shape), name=name), math.prod(shape)) for name, shape in data.items()
    ]
    x = joins.concat(*inputs) if inputs[1:] else inputs[0]
    widths = {keys[name]: math.prod(sizes[name]) for name in state}
    y = scan(body, state=widths, name=_SCAN)(x) if state else body(x, {})[0]
    outputs = {
        name: reshape(_inner(results[name]))(part) for name, part in _parts(y, results).items()
    }
    blueprint = joins.outputs(**outputs) if len(outputs) > 1 else outputs.popitem()[1]
    names = graph_of(blueprint).parameters
    params = {name: step.params[name.removeprefix(f"{_SCAN}.")] for name in names}
    frozen = [name for name, each in params.items() if isinstance(each, Untrained)]
    return with_schema(Model(blueprint, params), Schema(frozen=frozen))


def _keys(state: Iterable[str]) -> dict[str, str]:
    """A scan takes only plain names. Those that are plain already stay as they are."""
    keys = {name: re.sub(r"\W|^(?=\d)", "_", name, flags=re.ASCII) for name in state}
    taken = {name for name, key in keys.items() if key == name}
    for name in sorted(keys.keys() - taken):
        while keys[name] in taken:
            keys[name] += "_"
        taken.add(keys[name])
    return keys


def _inner(shape: tuple[int, ...]) -> tuple[int, ...]:
    """Less a leading axis of size 1."""
    return shape[shape[:1] == (1,) :] or (1,)


def _parts(whole: Blueprint, shapes: Shapes) -> dict[str, Blueprint]:
    ends = np.cumsum([math.prod(shape) for shape in shapes.values()]).tolist()
    return {
        name: whole[..., start:end]
        for name, start, end in zip(shapes, [0, *ends], ends, strict=False)
    }


def _apply(node: onnx.NodeProto, opset: int, arguments: list[Any], attributes: Any) -> Any:
    kind = node.op_type
    if kind in OPERATORS:
        counted = (
            {"num_outputs": len([*filter(None, node.output[2:])]) + 2}
            if kind in ("RNN", "GRU", "LSTM")
            else {}
        )
        return OPERATORS[kind](*arguments, **implied(node, opset) | attributes | counted)
    if kind not in MOVING:
        raise UnsupportedError(
            "dflow lacks this operator. The manual lists those it has, under Streaming ONNX models."
        )
    only("reduction", attributes.get("reduction", "none"), "none")
    step = next(each.step for each in arguments if isinstance(each, Traced))
    arguments[MOVING[kind]] = map(step.ids, arguments[MOVING[kind]])
    given = [None if each is None else constant(each, "shape and indices") for each in arguments]
    return [step.value(each) for each in compute(node, opset, given, MOST_VALUES)]
