"""A user's own cell, as one Scan for each direction.

Each passes over all the padded steps, and a row keeps its state through those that are not its
own. So a backward one starts at the row's real end.
"""

from collections.abc import Mapping
from dataclasses import replace

import onnx
from onnx import TensorProto, helper

from dflow._blueprint.outlines import DIRECTIONS, outer_inputs
from dflow._exchange.onnx.patterns import needed
from dflow._exchange.onnx.writing.builder import declare
from dflow._exchange.onnx.writing.recurrent import SUFFIXES, directed
from dflow._exchange.onnx.writing.values import Value, unsqueezed
from dflow._exchange.onnx.writing.writer import Call, Rule

Shapes = Mapping[str, tuple[int, ...]]


def _scan(call: Call, x: Value, *others: Value, direction: str, **options: object) -> Value:
    assert x.steps
    add, step, sizes = call.add, call.node.outline.step, call.entries
    shapes = {key: step.outputs[f"next.{key}"].shape.dims for key in sizes}
    outside = others[len(others) - len(outer_inputs(call.node)) :]
    outer = {f"outer.{at}": call.writer.per_row(each) for at, each in enumerate(outside)}
    first = {key: call.first_state(key) for key in shapes}
    steps = replace(x.steps, room=add("Max", x.steps.room, 1))  # The operator needs a step.
    by_time = [
        add("Transpose", x.steps.resized(x, steps.room), perm=[1, 0, *range(2, 2 + len(x.dims))]),
        add("Transpose", steps.real, perm=[1, 0]),
    ]
    sweeps = []
    for side in range(DIRECTIONS[direction]):
        backward = int(side == 1 or direction == "backward")
        starts = [_start(call, first[key], side, dims) for key, dims in shapes.items()]
        attributes = {
            "body": _body(call, SUFFIXES[side], x.dims, shapes, outer),
            "num_scan_inputs": len(by_time),
            "scan_input_directions": [backward] * len(by_time),
            "scan_output_directions": [backward],
        }
        sweeps.append(
            call.builder.add_several(len(shapes) + 1, "Scan", *starts, *by_time, **attributes)
        )
    *ends, sides = zip(*sweeps, strict=True)
    for (key, (_, size)), entries in zip(sizes.items(), ends, strict=True):
        flat = [add("Unsqueeze", add("Reshape", entry, [0, size]), [0]) for entry in entries]
        call.end_in(key, add("Concat", *flat, axis=0))
    y = add("Add", *sides) if direction == "sum" else add("Concat", *sides, axis=-1)
    y = add("Transpose", y, perm=[1, 0, *range(2, 2 + len(call.node.shape.dims))])
    return directed(call.result(y, steps), direction)


def _start(call: Call, entry: str | None, side: int, dims: tuple[int, ...]) -> str:
    """One direction's part of an entry of the first state, as `[batch, *dims]`."""
    if entry is None:
        return call.add("Expand", 0.0, call.add("Concat", call.writer.rows, dims, axis=0))
    return call.add("Reshape", call.add("Gather", entry, side, axis=0), [0, *dims])


def _body(
    call: Call, suffix: str, x_dims: tuple[int, ...], shapes: Shapes, outer: Mapping[str, Value]
) -> onnx.GraphProto:
    """From the state, x and which rows are live, to the next state and y."""
    builder, around = call.builder, (f"{call.full_name('')}.", suffix)
    writer = replace(call.writer, graph=call.node.outline.step, around=around)
    state = {key: Value(builder.fresh_name(key), dims) for key, dims in shapes.items()}
    x, live = Value(builder.fresh_name("x"), x_dims), builder.fresh_name("live")
    # A time axis remembers the nodes that it has made, and those in the body must stay there.
    axes = {each.steps: replace(each.steps) for each in outer.values() if each.steps}
    outer = {
        key: replace(each, steps=each.steps and axes[each.steps]) for key, each in outer.items()
    }
    with builder.subgraph() as nodes:
        results = writer.outputs({"x": x, **outer, **{f"state.{key}": state[key] for key in state}})
        outputs = []
        for key, old in state.items():
            mask = unsqueezed(builder, live, 1, len(old.dims))
            new = builder.add("Where", mask, results[f"next.{key}"].name, old.name)
            outputs.append(replace(old, name=new))
        outputs.append(replace(results["y"], name=builder.add("Identity", results["y"].name)))
    inputs = [declare(each.name, ["batch", *each.dims]) for each in (*state.values(), x)]
    return helper.make_graph(
        needed(nodes, {each.name for each in outputs}),
        builder.fresh_name("step"),
        [*inputs, declare(live, ["batch"], TensorProto.BOOL)],
        [declare(each.name, ["batch", *each.dims]) for each in outputs],
    )


RULES: dict[str, Rule] = {"scan": _scan}
