"""Works out a node's outline: its shape from the table, and then any parameters and state."""

import math
from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

from dflow._base import checks
from dflow._base.errors import ShapeError
from dflow._blueprint.graph import Graph
from dflow._blueprint.kinds import KINDS
from dflow._blueprint.node import INPUTS, Node, Outline, Parameter, title

GATES = {"lstm": 4, "gru": 3, "rnn": 1}
RECURRENT = (*GATES, "scan")
DIRECTIONS = {"forward": 1, "backward": 1, "both": 2, "sum": 2}

Options = Mapping[str, Any]


def make_node(
    kind: str, options: Options, inputs: Sequence[Node], name: str | None, step: Graph | None = None
) -> Node:
    """A node with checked options, if it fits its inputs. `step` is a scan's."""
    row, subject = KINDS[kind], title(options.get("function", kind), name)
    if any(node.kind == "outputs" for node in inputs):
        raise ShapeError(f"{subject} needs one output, got outputs(...). Apply outputs() last.")
    shapes = [node.shape for node in inputs]
    outline = Outline(
        row.shape_of(subject, options, shapes, step.outputs["y"].shape if step else None),
        needs_whole=row.needs_whole(options, shapes),
        format=max(row.format_of(options), step.format if step else 1),
        step=step,
    )
    node = Node(kind, options, tuple(inputs), outline, name)
    if kind not in _DETAILS:
        return node
    node = replace(node, outline=replace(outline, **_DETAILS[kind](node, **options)))
    for suffix, parameter in node.outline.parameters.items():
        if math.prod(parameter.shape) > checks.MAX_SIZE:
            raise ShapeError(
                f"{subject} would have a {suffix or 'value'} of shape {list(parameter.shape)}, and "
                f"the limit is {checks.MAX_SIZE:,} values. Make it narrower."
            )
    if kind in RECURRENT and options.get("initial", len(inputs) > 1):
        _check_encoder(subject, node.outline, inputs[1])
    return node


def _scaled(fan: int, **shapes: tuple[int, ...]) -> dict[str, Parameter]:
    """Parameters that start as PyTorch's do."""
    return {key: Parameter(shape, spread=fan**-0.5) for key, shape in shapes.items()}


def _dense(node: Node, width: int, bias: bool, **_: object) -> Options:
    inputs = node.inputs[0].shape.width
    biases = {"bias": (width,)} if bias else {}
    return {"parameters": _scaled(inputs, weight=(width, inputs), **biases)}


def _embedding(node: Node, width: int, **_: object) -> Options:
    return {"parameters": {"weight": Parameter((node.inputs[0].shape.width, width), "normal")}}


def _layer_norm(node: Node, **_: object) -> Options:
    shape = (node.shape.width,)
    return {"parameters": {"weight": Parameter(shape, value=(1.0,)), "bias": Parameter(shape)}}


def _parameter(node: Node, **options: Any) -> Options:
    return {"parameters": {"": Parameter(**options)}}


def _convolution(
    node: Node, width: int, kernel: int, stride: int, dilation: int, padding: str, **_: object
) -> Options:
    x, reach = node.inputs[0].shape, (kernel - 1) * dilation
    return {
        "parameters": _scaled(x.width * kernel, weight=(width, x.width, kernel), bias=(width,)),
        "state": {"history": (reach, x.size)} if reach and padding == "causal" else {},
        "lengths": partial(_strided, reach if padding == "valid" else 0, stride),
    }


def _strided(lost: int, stride: int, lengths: Any) -> Any:
    return (np.maximum(lengths - lost, 0) + stride - 1) // stride


def _horizon(node: Node, steps: int) -> Options:
    return {"lengths": partial(np.full_like, fill_value=steps)}


def _stack(node: Node, width: int, layers: int, direction: str, **cell: Any) -> Options:
    x, hidden, rows = (
        node.inputs[0].shape,
        cell.get("projection") or width,
        GATES[node.kind] * width,
    )
    shapes: dict[str, tuple[int, ...]] = {}
    for layer in range(layers):
        parts = {
            "weight_ih": (rows, node.shape.width if layer else x.width),
            "weight_hh": (rows, hidden),
            "bias_ih": (rows,),
            "bias_hh": (rows,),
            **({"weight_hr": (hidden, width)} if cell.get("projection") else {}),
            **({"weight_peephole": (3, width)} if cell.get("peephole") else {}),
        }
        for side in _sides(direction):
            shapes |= {f"{part}_l{layer}{side}": shape for part, shape in parts.items()}
    # Each position of the leading axes is a sequence of its own.
    depth, copies = layers * DIRECTIONS[direction], x.size // x.width
    state = {"h": (depth, copies * hidden), "c": (depth, copies * width)}
    return {
        "parameters": _scaled(width, **shapes),
        "state": state if node.kind == "lstm" else {"h": state["h"]},
    }


def _sides(direction: str) -> tuple[str, ...]:
    return ("", "_reverse")[: DIRECTIONS[direction]]


def _scan(node: Node, state: Options, direction: str, initial: bool, **_: object) -> Options:
    subject, step, outer = title("scan", node.name), node.outline.step, node.inputs[1 + initial :]
    for each in [*step.nodes, *outer]:
        if each.shape.sequence:
            raise ShapeError(
                f"The step of {subject} works on vectors, but uses the sequence {each.shape} of "
                f"{title(each.kind, each.name)}. Join it to the layer's input, or summarise it."
            )
    if list(step.outputs) != ["y", *(f"next.{key}" for key in state)]:
        raise ShapeError(f"The step of {subject} has other results than its state.")
    shapes = {key: dims if isinstance(dims, tuple) else (dims,) for key, dims in state.items()}
    for key, dims in shapes.items():
        if (got := step.outputs[f"next.{key}"].shape.dims) != dims:
            raise ShapeError(
                f"{subject} expects its step to keep state[{key!r}] at {_describe(dims)}, "
                f"got {got[0] if len(got) == len(dims) == 1 else _describe(got)}."
            )
    arguments = {"x": node.inputs[0].shape.dims}
    arguments |= {f"outer.{at}": each.shape.dims for at, each in enumerate(outer)}
    arguments |= {f"state.{key}": dims for key, dims in shapes.items()}
    if any(n.shape.ids or arguments.get(key) != n.shape.dims for key, n in step.inputs.items()):
        raise ShapeError(f"The step of {subject} expects other inputs than {arguments}.")
    sides = _sides(direction)
    parameters = {key + side: each for side in sides for key, each in step.parameters.items()}
    if len(parameters) < len(sides) * len(step.parameters):
        raise ShapeError(f"{subject} adds '_reverse' to names, and then has one twice. Rename it.")
    return {
        "parameters": parameters,
        "state": {key: (len(sides), math.prod(dims)) for key, dims in shapes.items()},
    }


def _describe(dims: tuple[int, ...]) -> str:
    return f"width {dims[0]}" if len(dims) == 1 else f"shape {list(dims)}"


def _check_encoder(subject: str, outline: Outline, encoder: Node) -> None:
    """Each entry of the encoder's state needs a place in the outline's."""

    def describe(each: Outline) -> str:
        entries = each.state.items()
        return " and ".join(f"{key} [{depth}, batch, {width}]" for key, (depth, width) in entries)

    if encoder.kind not in RECURRENT or not encoder.outline.state.items() <= outline.state.items():
        raise ShapeError(
            f"{subject} expects an initial state {describe(outline)}, but the {encoder.kind} "
            f"leaves {describe(encoder.outline)}. "
            "Each of those needs an entry of its name and shape: match the widths, layers and "
            "directions, and use the same cell or declare the entries in scan's state=."
        )


def need_strings(subject: str, source: Node) -> None:
    if source.kind not in INPUTS or not isinstance(source.options.get("vocabulary"), tuple):
        raise ShapeError(
            f"{subject} expects an input of strings, got {source.shape} from {source.kind}. "
            "Apply it directly to tokens(vocabulary(texts)), or to such a category."
        )


def _word_feature(node: Node, **_: object) -> Options:
    need_strings(title(node.kind, node.name), node.inputs[0])
    return {}


_DETAILS: dict[str, Callable[..., Options]] = {
    **dict.fromkeys(GATES, _stack),
    "conv1d": _convolution,
    "dense": _dense,
    "embedding": _embedding,
    "layer_norm": _layer_norm,
    "parameter": _parameter,
    "repeat": _horizon,
    "scan": _scan,
    "unflatten": _horizon,
    "word_feature": _word_feature,
}
