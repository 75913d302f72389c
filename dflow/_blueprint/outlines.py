"""Works out a node's outline: its shape from the table, and then any parameters and state."""

import math
from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

from dflow._base import checks
from dflow._base.errors import ShapeError
from dflow._blueprint.graph import MAX_DEPTH, Graph
from dflow._blueprint.kinds import KINDS
from dflow._blueprint.node import INPUTS, Node, Outline, Parameter, Shape, title

GATES = {"lstm": 4, "gru": 3, "rnn": 1}
RECURRENT = (*GATES, "scan")
DIRECTIONS = {"forward": 1, "backward": 1, "both": 2, "sum": 2}

# The state entry of a layer that starts from vectors, which is 1 once it has taken them.
TAKEN = "initial.taken"

Options = Mapping[str, Any]


def make_node(
    kind: str, options: Options, inputs: Sequence[Node], name: str | None, step: Graph | None = None
) -> Node:
    """A node with checked options, if it fits its inputs. `step` is a scan's or a within's."""
    row, subject = KINDS[kind], title(options.get("function", kind), name)
    if any(node.kind == "outputs" for node in inputs):
        raise ShapeError(f"{subject} needs one output, got outputs(...). Apply outputs() last.")
    if step and step.depth > MAX_DEPTH:
        raise ShapeError(f"{subject} nests scans and withins more than {MAX_DEPTH} deep.")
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
    if options.get("starts"):
        _check_starts(subject, node)
        if options["direction"] == "forward":
            state = {**node.outline.state, TAKEN: (1, 1)}
            node = replace(node, outline=replace(node.outline, state=state))
    elif kind in RECURRENT and options.get("initial", len(inputs) > 1):
        _check_encoder(subject, node.outline, inputs[1])
    return node


def outer_inputs(node: Node) -> tuple[Node, ...]:
    """What the graph in a scan or a within reads from outside, as `outer.0` and so on."""
    options = node.options
    own = len(options.get("starts") or ()) + options.get("initial", options.get("lengths"))
    return node.inputs[1 + own :]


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


def _scan(node: Node, state: Options, direction: str, **_: object) -> Options:
    subject, step = title("scan", node.name), node.outline.step
    for each in step.nodes:
        if each.kind in ("repeat", "unflatten") or each.outline.state:
            fault = "has a state of its own" if each.outline.state else "makes a new sequence"
            raise ShapeError(
                f"The step of {subject} works on vectors, but {title(each.kind, each.name)} in it "
                f"{fault}. Apply that layer outside the scan."
            )
    for key, each in step.outputs.items():
        if each.shape.sequence:
            raise ShapeError(
                f"The step of {subject} works on vectors, but gives the sequence {each.shape} as "
                f"{key}. Summarise it with pool or attention, or join it to the layer's input."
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
    arguments = {f"state.{key}": Shape(False, dims) for key, dims in shapes.items()}
    _check_arguments(node, {"x": Shape(False, node.inputs[0].shape.dims), **arguments})
    sides = _sides(direction)
    parameters = {key + side: each for side in sides for key, each in step.parameters.items()}
    if len(parameters) < len(sides) * len(step.parameters):
        raise ShapeError(f"{subject} adds '_reverse' to names, and then has one twice. Rename it.")
    return {
        "parameters": parameters,
        "state": {key: (len(sides), math.prod(dims)) for key, dims in shapes.items()},
    }


def _check_arguments(node: Node, own: Mapping[str, Shape]) -> None:
    outer = enumerate(replace(each.shape, fixed=False) for each in outer_inputs(node))
    arguments = {**own, **{f"outer.{at}": shape for at, shape in outer}}
    if any(arguments.get(key) != each.shape for key, each in node.outline.step.inputs.items()):
        shown = {key: str(shape) for key, shape in arguments.items()}
        raise ShapeError(
            f"The step of {title(node.kind, node.name)} expects other inputs than {shown}."
        )


def _within(node: Node, lengths: bool, steps: int | None, **_: object) -> Options:
    subject, step, x = title("within", node.name), node.outline.step, node.inputs[0].shape
    if lengths and x.ids:
        raise ShapeError(f"{subject} knows the length of each word. Leave lengths out.")
    for each in outer_inputs(node):
        if each.shape.sequence:
            raise ShapeError(
                f"The layers of {subject} use the sequence {each.shape} from outside, whose steps "
                "are not theirs. Join it to the input of within, or to its result."
            )
    _check_arguments(node, {"x": Shape(True, x.dims[1:], x.ids)})
    if list(step.outputs) != ["y"] or steps != steps_left(step, x.dims[0]):
        raise ShapeError(f"{subject} has other results than its layers give.")
    return {"parameters": step.parameters}


def steps_left(graph: Graph, steps: int) -> int | None:
    """The steps of the output `y` if the input has so many, or None if it is a vector."""
    node, rules = graph.outputs["y"], []
    if not node.shape.sequence:
        return None
    while node.inputs and node.shape.sequence:
        rules += [node.outline.lengths] if node.outline.lengths else []
        node = max(node.inputs, key=lambda each: each.shape.sequence)
    for rule in reversed(rules):
        steps = int(rule(steps))
    return steps


def _attention(node: Node, window: int | None, **_: object) -> Options:
    sizes = {"keys": node.inputs[1].shape.size, "values": node.shape.size, "present": 1}
    reach = (window or 1) - 1
    return {"state": {key: (reach, size) for key, size in sizes.items() if reach}}


def _crf(node: Node, **_: object) -> Options:
    tags = node.shape.width
    shapes = {"transitions": (tags, tags), "start": (tags,), "end": (tags,)}
    return {"parameters": {key: Parameter(shape, spread=0.1) for key, shape in shapes.items()}}


def _check_starts(subject: str, node: Node) -> None:
    state = node.outline.state
    for key, source in zip(node.options["starts"], node.inputs[1:], strict=False):
        if key not in state:
            raise ShapeError(
                f"{subject} has no state entry {key!r} to start. Its entries are {list(state)}."
            )
        (depth, width), shape = state[key], source.shape
        stacked = (shape.dims[0], shape.size) == (depth, depth * width)
        if shape.sequence or not (stacked or shape.size == width):
            each = f", or the shape [{depth}, {width}] for each layer and direction" * (depth > 1)
            raise ShapeError(
                f"{subject} expects an initial {key!r} of width {width}{each}, got {shape}. Bring "
                f"it to that width with dense({width})."
            )


def _describe(dims: tuple[int, ...]) -> str:
    return f"width {dims[0]}" if len(dims) == 1 else f"shape {list(dims)}"


def _check_encoder(subject: str, outline: Outline, encoder: Node) -> None:
    """Each entry of the encoder's state needs a place in the outline's."""

    def entries(each: Outline) -> dict[str, tuple[int, int]]:
        return {key: extent for key, extent in each.state.items() if key != TAKEN}

    def describe(each: Outline) -> str:
        pairs = entries(each).items()
        return " and ".join(f"{key} [{depth}, batch, {width}]" for key, (depth, width) in pairs)

    if encoder.kind not in RECURRENT or entries(encoder.outline).items() - outline.state.items():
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
    "attention": _attention,
    "characters": _word_feature,
    "conv1d": _convolution,
    "crf": _crf,
    "dense": _dense,
    "embedding": _embedding,
    "layer_norm": _layer_norm,
    "parameter": _parameter,
    "repeat": _horizon,
    "scan": _scan,
    "unflatten": _horizon,
    "within": _within,
    "word_feature": _word_feature,
}
