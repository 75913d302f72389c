"""ONNX graphs give the answers of ONNX's own tests, of ONNX Runtime and of their source."""

import importlib
import itertools
import json
import warnings

import numpy as np
import onnx
import pytest
from onnx import helper, numpy_helper
from support import ROOT, assert_close, normal
from support.onnx_runtime import onnx_session, run

import dflow as d

FOLDER = ROOT / "tests" / "fixtures" / "exchange"
GATES = {"RNN": 1, "GRU": 3, "LSTM": 4}


def node_cases():
    """Importing each operator's module builds its cases, and far sooner than all would be."""
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        for name in ("rnn", "gru", "lstm"):
            importlib.import_module(f"onnx.backend.test.case.node.{name}")
    return list(importlib.import_module("onnx.backend.test.case.node")._NodeTestCases)


NODE_CASES = node_cases()


def test_no_node_test_is_missed():
    assert len(NODE_CASES) >= 18


@pytest.mark.parametrize("case", NODE_CASES, ids=lambda case: case.name)
def test_onnx_node_tests(scope, tmp_path, case):
    proto = onnx.ModelProto.FromString(case.model.SerializeToString())
    ((inputs, outputs),), graph = case.data_sets, proto.graph
    given = dict(zip([each.name for each in graph.input], inputs, strict=True))
    expected = dict(zip([each.name for each in graph.output], outputs, strict=True))
    graph.initializer.extend(numpy_helper.from_array(given[n], n) for n in "WRBP" if n in given)
    onnx.save(proto, tmp_path / "model.onnx")
    layer = graph.node[0].op_type.lower()
    batchwise = any(each.name == "layout" and each.i for each in graph.node[0].attribute)
    first = {f"{layer}.{key}": given[f"initial_{key}"] for key in "hc" if f"initial_{key}" in given}
    x = given["X"] if batchwise else given["X"].swapaxes(0, 1)
    network = scope.compile(d.from_onnx(tmp_path / "model.onnx"))
    y, state = network.run(x, given.get("sequence_lens"), first)
    for name, value in expected.items():
        if name == "Y":
            value = value if batchwise else value.transpose(2, 0, 1, 3)
            assert_close(y, value.reshape(*x.shape[:2], -1))
        else:
            value = value.swapaxes(0, 1) if batchwise else value
            assert_close(state[f"{layer}.{name[-1]}"], value)
            if name == "Y_h" and "Y" not in expected:
                assert_close(y, np.hstack(value))


def write(folder, nodes, inputs, constants, outputs=("y",), opset=20):
    """An input's name says its type: lengths are int32, and the rest float."""
    declared = [
        helper.make_tensor_value_info(name, 6 if name == "lengths" else 1, shape)
        for name, shape in inputs.items()
    ]
    results = [helper.make_empty_tensor_value_info(name) for name in outputs]
    weights = [numpy_helper.from_array(np.asarray(v), name) for name, v in constants.items()]
    graph = helper.make_graph(nodes, "test", declared, results, weights)
    proto = helper.make_model(graph, opset_imports=[helper.make_opsetid("", opset)], ir_version=9)
    onnx.save(proto, folder / "model.onnx")
    return folder / "model.onnx"


def node(kind, inputs, outputs="y", **attributes):
    inputs = [name.strip("_") for name in inputs.split()]
    return helper.make_node(kind, inputs, outputs.split(), name=kind.lower(), **attributes)


def cell_weights(random, kind, sides=1):
    rows = GATES[kind] * 4
    shapes = {"W": (sides, rows, 3), "R": (sides, rows, 4), "B": (sides, 2 * rows)}
    shapes |= {"P": (sides, 12)} if kind == "LSTM" else {}
    return {name: 0.5 * normal(random, *shape) for name, shape in shapes.items()}


def functions(*names, alpha=(), beta=()):
    constants = {"activation_alpha": alpha, "activation_beta": beta}
    return {"activations": names, **{key: value for key, value in constants.items() if value}}


ATTRIBUTES = [
    ("LSTM", {}),
    ("LSTM", {"clip": 0.4}),
    ("LSTM", {"input_forget": 1}),
    ("LSTM", functions("HardSigmoid", "LeakyRelu", "Softsign", alpha=[0.3, 0.2], beta=[0.4])),
    ("LSTM", functions("Sigmoid", "ScaledTanh", "Affine", alpha=[0.9, 0.6], beta=[0.7, 0.1])),
    ("GRU", {}),
    ("GRU", {"linear_before_reset": 1}),
    ("GRU", {"linear_before_reset": 1, "clip": 0.5}),
    ("GRU", {"clip": 1000.0, **functions("Sigmoid", "Elu", alpha=[0.7])}),
    ("GRU", functions("Sigmoid", "ThresholdedRelu", alpha=[0.3])),
    ("RNN", {"clip": 0.6}),
    ("RNN", functions("Relu")),
    ("RNN", functions("Softplus")),
    ("RNN", functions("LeakyRelu", alpha=[0.2])),
]


@pytest.mark.parametrize("direction", ["forward", "reverse", "bidirectional"])
@pytest.mark.parametrize(("kind", "attributes"), ATTRIBUTES)
def test_every_attribute_on_a_ragged_batch(scope, tmp_path, random, kind, attributes, direction):
    sides, keys = 1 + (direction == "bidirectional"), "hc"[: 1 + (kind == "LSTM")]
    attributes = {k: v * sides if k.startswith("activation") else v for k, v in attributes.items()}
    names = f"x W R B lengths {' '.join(keys)}" + " P" * (kind == "LSTM")
    outputs = ["y", *(f"last_{key}" for key in keys)]
    cell = node(kind, names, " ".join(outputs), hidden_size=4, direction=direction, **attributes)
    inputs = {"x": ["t", "b", 3], "lengths": ["b"], **{key: [sides, "b", 4] for key in keys}}
    path = write(tmp_path, [cell], inputs, cell_weights(random, kind, sides), outputs)
    x, lengths = normal(random, 6, 5, 3), np.array([3, 6, 1, 6, 4], np.int32)
    first = {key: normal(random, sides, 5, 4) for key in keys}
    expected = run(onnx_session(path), {"x": x, "lengths": lengths, **first})

    model = d.from_onnx(path)
    entries = {k: [name for name in model.blueprint._graph.state if name[-1] == k] for k in keys}
    state = {}
    for key, names in entries.items():
        state |= zip(names, np.split(first[key], len(names)), strict=True)
    y, last = scope.compile(model).run(x.swapaxes(0, 1), lengths, state)
    assert_close(y, expected["y"].transpose(2, 0, 1, 3).reshape(5, 6, -1))
    for key, names in entries.items():
        assert_close(np.concatenate([last[name] for name in names]), expected[f"last_{key}"])


def test_a_graph_of_one_step_with_no_time_axis_streams(scope, tmp_path, random):
    nodes = [
        node("Unsqueeze", "x zero", "steps"),
        node("GRU", "steps W R B _ h", "all next", hidden_size=4),
        node("Reshape", "all shape"),
    ]
    constants = cell_weights(random, "GRU") | {"zero": [0], "shape": [-1, 4]}
    path = write(tmp_path, nodes, {"x": ["b", 3], "h": [1, "b", 4]}, constants, ["y", "next"])
    network, session = scope.compile(d.from_onnx(path)), onnx_session(path)
    ours, theirs = None, np.zeros((1, 2, 4), np.float32)
    for x in normal(random, 4, 2, 3):
        y, ours = network.step(x, ours)
        expected, theirs = session.run(None, {"x": x, "h": theirs})
        assert_close(y, expected)


def test_directions_may_differ_and_start_from_constants(tmp_path, random):
    attributes = functions("Sigmoid", "Tanh", "Sigmoid", "Relu")
    nodes = [node("GRU", "x W R B _ h", hidden_size=4, direction="bidirectional", **attributes)]
    constants = cell_weights(random, "GRU", 2) | {"h": normal(random, 2, 1, 4)}
    path, x = write(tmp_path, nodes, {"x": [5, 1, 3]}, constants), normal(random, 5, 1, 3)
    expected = run(onnx_session(path), {"x": x})["y"].reshape(5, 8)
    assert_close(d.predict(d.from_onnx(path), [x[:, 0], x[:2, 0]])[0], expected)


@pytest.mark.parametrize("name", ["autoencoder", "convolution", "normalised", "tagger"])
def test_what_tf2onnx_writes(name):
    name = f"tf2onnx-{name}.onnx"
    model, answers = d.from_onnx(FOLDER / name), np.load(FOLDER / "answers.npz")
    x = answers[f"{name}/x0"]
    assert_close(d.predict(model, x), answers[f"{name}/y0"], 1e-4)
    assert_close(
        d.predict(model, x[:2, :4]), *onnx_session(FOLDER / name).run(None, {"x": x[:2, :4]}), 1e-4
    )


@pytest.mark.parametrize(
    ("kernel", "attributes"),
    [
        *((3, {"pads": pads, "strides": [s]}) for pads in ([0, 0], [1, 1], [2, 0]) for s in (1, 2)),
        *(
            (k, {"auto_pad": "SAME_UPPER", "strides": [s]})
            for k, s in itertools.product((1, 4), (1, 3))
        ),
        (2, {"pads": [3, 0], "dilations": [3]}),
    ],
)
def test_convolutions_at_every_length(scope, tmp_path, random, kernel, attributes):
    constants = {"w": normal(random, 2, 3, kernel), "b": normal(random, 2)}
    path = write(tmp_path, [node("Conv", "x w b", **attributes)], {"x": ["n", 3, "t"]}, constants)
    network, session = scope.compile(d.from_onnx(path)), onnx_session(path)
    for x in (normal(random, 2, 3, steps) for steps in range(5, 9)):
        assert_close(network(x.swapaxes(1, 2)), run(session, {"x": x})["y"].swapaxes(1, 2))


@pytest.mark.parametrize(
    "operator",
    [
        *(node(kind, "x") for kind in ("Selu", "Mish", "HardSwish", "HardSigmoid", "Abs", "Neg")),
        *(node(kind, "x") for kind in ("Softsign", "Gelu", "Softmax", "LpNormalization")),
        node("Gelu", "x", approximate="tanh"),
        node("Clip", "x low high"),
        node("Sub", "high x"),
        node("Div", "x high"),
        node("Div", "high x"),
        node("Max", "low x"),
        node("Min", "x high low"),
    ],
    ids=lambda operator: operator.op_type,
)
def test_functions_over_a_wide_range(tmp_path, random, operator):
    constants = {"low": np.float32(-0.5), "high": np.float32(700)}
    path = write(tmp_path, [operator], {"x": ["n", 4]}, constants)
    x = normal(random, 60, 4) * np.logspace(-4, 9, 60, dtype=np.float32)[:, None]
    expected = run(onnx_session(path), {"x": x})["y"]
    np.testing.assert_allclose(
        d.predict(d.from_onnx(path), x), expected, 1e-5, 1e-6, equal_nan=False
    )


@pytest.mark.parametrize(
    ("nodes", "most"),
    [
        ([node("Softsign", "x")], 5),
        ([node("Clip", "x low high")], 4),
        ([node("Softplus", "x", "a"), node("Div", "x a")], 3),
        ([node("Tanh", "x", "a"), node("Max", "x a")], 3),
        *(([node(kind, "x last")], 2) for kind in ("ReduceSum", "ReduceMean", "ReduceMax")),
    ],
    ids=lambda value: value[-1].op_type if isinstance(value, list) else value,
)
def test_arithmetic_takes_a_few_layers_and_imports_again(tmp_path, random, nodes, most):
    constants = {"low": np.float32(-0.5), "high": np.float32(0.7), "last": [-1]}
    path, x = write(tmp_path, nodes, {"x": ["n", 20]}, constants), normal(random, 6, 20)
    model, expected = d.from_onnx(path), run(onnx_session(path), {"x": x})["y"]
    assert len(json.loads(model.blueprint.to_json())["nodes"]) <= most
    assert_close(d.predict(model, x), expected)
    if nodes[-1].op_type != "ReduceMax":  # Its export looks for NaN.
        d.to_onnx(model, path)
        assert_close(d.predict(d.from_onnx(path), x), expected)


@pytest.mark.filterwarnings("error")
def test_a_softmax_over_one_column_is_imported_quietly(tmp_path):
    path = write(tmp_path, [node("Softmax", "x")], {"x": ["n", 1]}, {})
    assert d.predict(d.from_onnx(path), [[3]]).tolist() == [[1]]


def test_the_denoiser_streams_in_step_with_onnx_runtime(scope, reference_data, random):
    path = reference_data / "models" / "dtln" / "model_1.onnx"
    model, session = d.from_onnx(path), onnx_session(path)
    assert list(model.blueprint._graph.names.values())[1:4] == ["lstm", "lstm_2", "dense"]
    time = np.arange(500 * 128 + 384) / 16000
    sound = np.sin(2000 * time * (1 + time)) * np.sin(9 * time) + 0.1 * normal(random, len(time))
    blocks = np.lib.stride_tricks.sliding_window_view(sound, 512)[::128]
    frames = abs(np.fft.rfft(blocks)).astype(np.float32)
    assert len(frames) == 500
    network, ours, theirs = scope.compile(model), None, np.zeros((1, 2, 128, 2), np.float32)
    for frame in frames:
        mask, ours = network.step(frame[None], ours)
        expected, theirs = session.run(None, {"input_2": frame[None, None], "input_3": theirs})
        assert_close(mask, expected[0], 1e-4)
    assert_close(ours["lstm_2.c"][0], theirs[:, 1, :, 1], 1e-4)
    assert_close(network([frames, frames[:9]])[0][-1], expected[0, 0], 1e-4)


@pytest.mark.parametrize("name", ["dtln/model_2", "gtcrn/gtcrn", "gtcrn/gtcrn_simple"])
def test_real_graphs_beyond_dflow_are_refused(reference_data, name):
    with pytest.raises(d.UnsupportedError, match=r"\.onnx: (\w+ '.+': |the input ')"):
        d.from_onnx(reference_data / "models" / f"{name}.onnx")


GRU = [node("GRU", "x W R B", "all", hidden_size=4), node("Squeeze", "all one", "h")]
RAGGED = [node("GRU", "x W R B lengths", "all", hidden_size=4), GRU[1]]
LENGTH = [node("Shape", "x", "t", end=1), node("Cast", "t", "steps", to=1)]


@pytest.mark.parametrize(
    ("nodes", "message"),
    [
        ([*GRU, node("Tan", "h")], "Tan 'tan': dflow has no layer.*from_torch"),
        ([*GRU, node("Softmax", "h", axis=1)], "Softmax 'softmax': it works across the batch"),
        ([*GRU, node("ReduceMean", "h one")], "ReduceMean.*across the batch"),
        ([*GRU, node("Gather", "h one")], "Gather.*step 1"),
        ([*GRU, node("Flatten", "h", axis=1)], "Flatten.*mixes the steps"),
        ([*GRU, *LENGTH, node("Mul", "h steps")], "the length as a number.*affine"),
        ([*RAGGED, node("Gather", "h last")], "Gather.*padding"),
        ([*RAGGED, node("ReduceMean", "h zero")], "ReduceMean.*padding"),
        ([node("GRU", "x W R B", hidden_size=4, **functions("Sigmoid", "Sin"))], "'Sin'"),
        ([node("GRU", "x W R B", hidden_size=4, novel=1)], "GRU 'gru'.*novel"),
        ([node("GRU", "x R R B", hidden_size=4)], r"weight_ih_l0' expects shape \[12, 3\]"),
        ([node("Relu", "x", domain="mine")], "Relu 'relu': dflow has no layer"),
    ],
)
def test_a_refusal_names_the_operator_and_the_reason(tmp_path, random, nodes, message):
    inputs = {"x": ["t", "b", 3], **({"lengths": ["b"]} if nodes[0] is RAGGED[0] else {})}
    constants = cell_weights(random, "GRU") | {"zero": [0], "one": [1], "last": -1}
    with pytest.raises(d.UnsupportedError, match=message):
        d.from_onnx(write(tmp_path, nodes, inputs, constants))


def test_weights_in_a_second_file(tmp_path, random):
    path = write(
        tmp_path, GRU, {"x": ["t", "b", 3]}, cell_weights(random, "GRU") | {"one": [1]}, ["h"]
    )
    model = d.from_onnx(path)
    onnx.save(onnx.load(path), path, save_as_external_data=True, location="data", size_threshold=99)
    assert d.from_onnx(path) == model
    (tmp_path / "data").unlink()
    with pytest.raises(d.FormatError, match="weights are in another file"):
        d.from_onnx(path)


def branch(kind, name):
    result = helper.make_empty_tensor_value_info(name)
    return helper.make_graph([node(kind, "x", name)], name, [], [result])


def rare_constants(random):
    shapes = {"w": (4, 3), "w_t": (3, 4), "c": (3,), "scale": (4,), "shift": (4,), "mean": (4,)}
    constants = {name: normal(random, *shape) for name, shape in shapes.items()}
    constants["variance"] = 0.5 + normal(random, 4) ** 2
    return constants | {"sizes": np.int64([1, 3]), "no": np.bool_(False)}


@pytest.mark.parametrize(
    ("nodes", "opset"),
    [
        ([node("Gemm", "x w c", alpha=0.5, beta=2.0)], 20),
        ([node("Gemm", "x w_t", transB=1)], 20),
        ([node("Split", "x", "a b", axis=1, num_outputs=2), node("Sub", "a b")], 20),
        ([node("Split", "x sizes", "a y", axis=1)], 20),
        ([node("BatchNormalization", "x scale shift mean variance", epsilon=0.1)], 20),
        ([node("Dropout", "x", "a"), node("Tanh", "a")], 20),
        ([node("ReduceSum", "x", "a", noop_with_empty_axes=1), node("Tanh", "a")], 20),
        ([node("Softmax", "x")], 11),
        ([node("If", "no", then_branch=branch("Relu", "a"), else_branch=branch("Tanh", "b"))], 20),
    ],
    ids=lambda value: value[0].op_type if isinstance(value, list) else value,
)
def test_rarer_operators_on_vectors(tmp_path, random, nodes, opset):
    path = write(tmp_path, nodes, {"x": ["batch", 4]}, rare_constants(random), opset=opset)
    x = normal(random, 5, 4)
    assert_close(d.predict(d.from_onnx(path), x), onnx_session(path).run(None, {"x": x})[0])


@pytest.mark.parametrize(
    ("nodes", "opset", "message"),
    [
        ([node("Tanh", "x")], 5, "opset 5 is too old"),
        ([node("RandomNormal", "", "a", shape=[4]), node("Add", "x a")], 20, "random numbers"),
        ([node("Concat", "x w_t", axis=0)], 20, "joins a constant"),
        ([node("Concat", "x x", axis=0)], 20, "not the columns"),
        (
            [node("Transpose", "x", "a"), node("MatMul", "x a")],
            20,
            "pairs each row or step",
        ),
        ([node("Tanh", "w")], 20, "depend on its inputs"),
        ([node("Loop", "sizes no x", body=branch("Tanh", "a"))], 20, "follows no loop"),
    ],
)
def test_rarer_refusals(tmp_path, random, nodes, opset, message):
    path = write(tmp_path, nodes, {"x": ["batch", 4]}, rare_constants(random), opset=opset)
    with pytest.raises(d.UnsupportedError, match=message):
        d.from_onnx(path)
