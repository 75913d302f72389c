"""Sequences inside the steps, as a batch with a row for each step."""

from dataclasses import replace

from onnx import TensorProto

from dflow._exchange.onnx.writing.joins import spread
from dflow._exchange.onnx.writing.values import Steps, Value
from dflow._exchange.onnx.writing.writer import Call, Rule


def _within(call: Call, *given: Value, lengths: bool, steps: int | None, **_: object) -> Value:
    add, time = call.add, next((each.steps for each in given if each.steps), None)
    outer = add("Concat", call.writer.rows, *([time.room] if time else []), axis=0)
    rows = add("ReduceProd", outer)

    def folded(x: Value) -> Value:
        name = call.writer.per_row(x).name
        if time and x.steps:
            name = x.steps.resized(x.steps.masked(x), time.room)
        elif time:
            name = spread(call, add("Unsqueeze", name, [1]), time, len(x.dims))
        return Value(add("Reshape", name, add("Concat", rows, x.dims, axis=0), allowzero=1), x.dims)

    x, *others = map(folded, given)
    size = call.builder.constant(x.dims[:1])
    counts = add("Expand", size, rows)
    if lengths:
        counts = add("Cast", add("Reshape", others.pop(0).name, [-1]), to=TensorProto.INT64)
    inputs = {"x": Value(x.name, x.dims[1:], Steps(call.builder, counts, size, size))}
    inputs |= {f"outer.{at}": each for at, each in enumerate(others)}
    before, after = call.writer.around
    around = f"{before}{call.writer.graph.owners[call.node]}.", after
    writer = replace(
        call.writer,
        graph=call.node.outline.step,
        rows=rows,
        reads_state=False,
        around=around,
        last={},
    )
    y = writer.outputs(inputs)["y"]
    name = y.steps.resized(y.steps.masked(y), call.builder.constant([steps])) if y.steps else y.name
    shape = add("Concat", outer, call.node.shape.dims, axis=0)
    return replace(call.result(add("Reshape", name, shape, allowzero=1), time), fixed=False)


RULES: dict[str, Rule] = {"within": _within}
