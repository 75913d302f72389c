"""ONNX Runtime as an oracle, and as what runs an exported model."""

import os

import numpy as np
import onnx

import dflow as d
from dflow._blueprint.blueprint import graph_of
from support import LENGTHS, assert_close, normal, pad, random_inputs, random_model


def onnx_session(path):
    os.environ["ORT_DISABLE_TELEMETRY"] = "1"  # It must be set before the import.
    import onnxruntime

    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads, options.log_severity_level = 1, 3
    return onnxruntime.InferenceSession(path, options)


def run(session, feeds):
    names = [each.name for each in session.get_outputs()]
    return dict(zip(names, session.run(None, feeds), strict=True))


def exported(model, folder, **options):
    """A session of the model's file, which must pass ONNX's own checks."""
    d.to_onnx(model, folder / "model.onnx", **options)
    onnx.checker.check_model(folder / "model.onnx", full_check=True)
    return onnx_session(folder / "model.onnx")


def padded(blueprint, rows_by_name):
    """Arrays whose padding holds NaN, or an id that no table has, and each sequence's lengths."""
    x, lengths = {}, {}
    for name, node in graph_of(blueprint).inputs.items():
        rows = rows_by_name[name]
        if node.shape.sequence:
            fillers = {"f": np.float32("nan"), "i": 10**6, "U": "no known word"}
            x[name] = pad(rows, fillers[rows[0].dtype.kind])
            lengths[name] = np.array([len(row) for row in rows])
        else:
            x[name] = np.array(rows)
    return x, lengths


def assert_exports(scope, folder, blueprint, random, lengths=LENGTHS, state=False):
    """With random weights and a random first state, ONNX Runtime gives dflow's answers."""
    model, extents = random_model(blueprint, random), graph_of(blueprint).state
    x, sizes = padded(blueprint, random_inputs(blueprint, random, lengths))
    session, rows = exported(model, folder, state=state), len(next(iter(x.values())))
    names = [each.name for each in session.get_inputs()]
    feeds = dict(zip(names, [*x.values(), *sizes.values()], strict=False))
    first = {k: normal(random, extents[k][0], rows, extents[k][1]) for k in names[len(feeds) :]}
    y, last = scope.compile(model).run(x, sizes or None, first)
    expected = y if isinstance(y, dict) else {"y": y}
    expected |= {f"next.{key}": last[key] for key in last if state}
    actual = run(session, feeds | first)
    assert list(actual) == list(expected)
    for name, value in expected.items():
        assert_close(actual[name], value, 1e-4, f"{name} of\n{blueprint}")
