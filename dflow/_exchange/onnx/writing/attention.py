"""Attention, as products and a softmax over all pairs of steps."""

import math
from dataclasses import replace

import numpy as np

from dflow._exchange.onnx.writing.values import Value
from dflow._exchange.onnx.writing.writer import Call, Rule


def _attention(
    call: Call,
    query: Value,
    keys: Value,
    values: Value,
    heads: int,
    causal: bool,
    window: int | None,
) -> Value:
    assert keys.steps and values.steps
    add, steps, query = call.add, keys.steps, call.writer.per_row(query)
    heads *= math.prod(keys.dims[:-1])
    values = replace(values, name=values.steps.resized(values, steps.room), steps=steps)
    known, held = (
        add("Reshape", steps.masked(x).name, [0, 0, math.prod(x.dims)]) for x in (keys, values)
    )
    present, times = (
        add("Unsqueeze", steps.real, [2]),
        add("Range", 0, add("Squeeze", steps.room), 1),
    )
    if call.writer.reads_state and call.node.outline.state:
        reach = (window or 1) - 1
        latest = add("Add", steps.column, np.arange(reach))

        def with_history(key: str, fresh: str) -> str:
            whole = add(
                "Concat", add("Transpose", call.first_state(key), perm=[1, 0, 2]), fresh, axis=1
            )
            call.end_in(key, add("Transpose", steps.pick(whole, latest), perm=[1, 0, 2]))
            return whole

        known, held = with_history("keys", known), with_history("values", held)
        present = with_history("present", add("Where", present, 1.0, 0.0))
        present = add("Not", add("Equal", present, 0.0))
        times = add("Range", -reach, add("Squeeze", steps.room), 1)

    def split(name: str, x: Value, order: list[int]) -> str:
        return add(
            "Transpose", add("Reshape", name, [0, 0, heads, math.prod(x.dims) // heads]), perm=order
        )

    asking = query.name if query.steps else add("Unsqueeze", query.name, [1])
    scores = add("MatMul", split(asking, query, [0, 2, 1, 3]), split(known, keys, [0, 2, 3, 1]))
    allowed = add("Unsqueeze", add("Transpose", present, perm=[0, 2, 1]), [1])
    if causal and query.steps:
        own = add("Range", 0, add("Squeeze", query.steps.room), 1)
        lags = add("Sub", add("Unsqueeze", own, [1]), times)
        allowed = add("And", allowed, add("GreaterOrEqual", lags, 0))
        allowed = add("And", allowed, add("Less", lags, window)) if window else allowed
    scores = add("Mul", scores, (math.prod(keys.dims) // heads) ** -0.5)
    weights = add("Where", allowed, add("Softmax", add("Where", allowed, scores, -math.inf)), 0.0)
    y = add(
        "Transpose", add("MatMul", weights, split(held, values, [0, 2, 1, 3])), perm=[0, 2, 1, 3]
    )
    return call.result(add("Reshape", y, [0] * query.outer_axes + [*values.dims]), query.steps)


RULES: dict[str, Rule] = {"attention": _attention}
