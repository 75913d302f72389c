"""A CRF's log-probabilities of each tag, from one Scan in each direction."""

import numpy as np
from onnx import TensorProto, helper

from dflow._exchange.building.builder import Array
from dflow._exchange.onnx.writing.builder import declare
from dflow._exchange.onnx.writing.values import Value
from dflow._exchange.onnx.writing.writer import Call, Rule

# In place of minus infinity, of which runtimes make NaN. Sums of it still fit in float32.
_NEVER = -1e30


def _crf(call: Call, x: Value, forbidden: list[int] | None) -> Value:
    assert x.steps
    add, steps = call.add, x.steps
    table = np.vstack([call.array("transitions"), call.array("start")])
    table.flat[list(forbidden or ())] = _NEVER
    room = add("Max", steps.room, 1)  # The operator needs a step.
    scores = steps.resized(steps.masked(x), room)
    live = add(
        "Less", add("Unsqueeze", add("Range", 0, add("Squeeze", room), 1), [1, 2]), steps.column
    )
    by_time = add("Transpose", scores, perm=[1, 0, 2]), live
    before = _priors(call, by_time, table[-1], table[:-1], backward=0)
    after = _priors(call, by_time, call.array("end"), table[:-1].T, backward=1)
    total = add("Add", add("Transpose", add("Add", before, after), perm=[1, 0, 2]), scores)
    y = add("LogSoftmax", total)
    y = add("Where", add("Less", y, _NEVER / 2), -np.inf, y)
    return call.result(add("Slice", y, [0], steps.room, [1]), steps)


def _priors(call: Call, by_time: tuple[str, str], first: Array, moves: Array, backward: int) -> str:
    """For each step and tag, the log of the total score of all the ways to reach it."""
    add, builder, shape = call.add, call.builder, ["batch", len(first)]
    prior, scores, live = map(builder.fresh_name, ("prior", "scores", "live"))
    with builder.subgraph() as nodes:
        ways = add(
            "Add", add("Unsqueeze", add("LogSoftmax", add("Add", prior, scores)), [2]), moves
        )
        reached = add("Max", add("ReduceLogSumExp", ways, [1], keepdims=0), _NEVER)
        results = add("Where", live, reached, prior), add("Identity", prior)
    inputs = [
        declare(prior, shape),
        declare(scores, shape),
        declare(live, ["batch", 1], TensorProto.BOOL),
    ]
    body = helper.make_graph(
        nodes, builder.fresh_name("step"), inputs, [declare(each, shape) for each in results]
    )
    start = add("Expand", first, add("Concat", call.writer.rows, [len(first)], axis=0))
    directions = {"scan_input_directions": [backward] * 2, "scan_output_directions": [backward]}
    return builder.add_several(
        2, "Scan", start, *by_time, body=body, num_scan_inputs=2, **directions
    )[1]


RULES: dict[str, Rule] = {"crf": _crf}
