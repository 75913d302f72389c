"""Graphs of one step, against ONNX's own node tests and against ONNX Runtime."""

import re
import sys
import warnings
import wave

import numpy as np
import onnx
import pytest
from support import ROOT, assert_close, normal, reloaded, run_command
from support.java import java, loaded, vectors
from support.onnx_runtime import onnx_session, run

import dflow as d
from dflow._exchange.onnx.steps.operators import MOVING, OPERATORS

# The last two are activations of the recurrent operators, and no operators themselves.
ACCEPTED = {*OPERATORS, *MOVING} - {"Affine", "ScaledTanh"}


def saved(folder, signature, body, opset=18, **weights):
    model = onnx.parser.parse_model(
        f'<ir_version: 9, opset_import: ["" : {opset}]> g {signature} {{ {body} }}'
    )
    model.graph.initializer.extend(onnx.numpy_helper.from_array(v, k) for k, v in weights.items())
    onnx.save(model, folder / "model.onnx")
    return folder / "model.onnx"


def assert_steps_match(scope, path, random, state=None):
    session, state = onnx_session(path), state or {}
    shapes = {each.name: each.shape for each in session.get_inputs()}
    x, feed, expected = (
        normal(random, 4, *shapes["x"]),
        {k: np.zeros(shapes[k], "f") for k in state},
        [],
    )
    for frame in x:
        found = run(session, feed | {"x": frame})
        feed = {name: found[output] for name, output in state.items()}
        expected.append(found["y"])
    network = scope.compile(d.from_onnx(path, state=state))
    rows = x[:, 0] if x.shape[1] == 1 else x
    expected = np.array(expected)[:, 0] if len(expected[0]) == 1 else np.array(expected)
    for found in network([rows[:2], rows])[1], np.stack([*network.stream(rows)]):
        assert_close(found, expected, 2e-5, onnx.printer.to_text(onnx.load(path).graph)[-600:])


def test_the_page_lists_the_operators():
    text = (ROOT / "docs/one-step-graphs.md").read_text("utf-8").split("## Operators")[1]
    assert set(re.findall(r"`([A-Z]\w+)`", text)) - {"If"} == ACCEPTED


@pytest.mark.parametrize("seed", range(40))
def test_convolutions(scope, tmp_path, seed):
    random = np.random.default_rng(seed)
    rank, group, transposed = 1 + seed % 2, int(random.integers(1, 4)), seed % 4 > 1
    inputs, outputs = (group * int(random.integers(1, 3)) for _ in range(2))
    kernel, strides, dilations = (random.integers(1, top, rank).tolist() for top in (4, 4, 3))
    options = f"group = {group}, strides = {strides}"
    if seed % 5 == 0:
        kernel = np.maximum(kernel, strides).tolist()
        options += f', auto_pad = "{random.choice(["SAME_UPPER", "SAME_LOWER"])}"'
    else:
        options += f", dilations = {dilations}, pads = {random.integers(0, 3, 2 * rank).tolist()}"
        options += f", output_padding = {random.integers(0, strides).tolist()}" * transposed
    channels = (inputs, outputs // group) if transposed else (outputs, inputs // group)
    shape = [1 + seed % 3, inputs, *random.integers(5, 9, rank).tolist()]
    body = f"y = Conv{'Transpose' * transposed} <{options}> (x, w, b)"
    weights = {"w": normal(random, *channels, *kernel), "b": normal(random, outputs)}
    free = ", ".join("?" * (rank + 2))
    path = saved(tmp_path, f"(float{shape} x) => (float[{free}] y)", body, **weights)
    assert_steps_match(scope, path, random)


@pytest.mark.parametrize("kind", ["RNN", "GRU", "LSTM"])
@pytest.mark.parametrize("direction", ["forward", "reverse", "bidirectional"])
@pytest.mark.parametrize(
    ("positions", "rows", "carried"), [(1, 3, True), (5, 1, False), (3, 2, False), (3, 2, True)]
)
def test_recurrent_operators(scope, tmp_path, random, kind, direction, positions, rows, carried):
    sides, size = 1 + (direction == "bidirectional"), 4 * {"RNN": 1, "GRU": 3, "LSTM": 4}[kind]
    shapes = {"w": (sides, size, 3), "r": (sides, size, 4), "b": (sides, 2 * size)}
    options = (
        f'hidden_size = 4, direction = "{direction}"'
        + f", linear_before_reset = {rows % 2}" * (kind == "GRU")
    )
    body = f"all, last = {kind} <{options}> (x, w, r, b{', , h' * carried}) y = Mul (all, last)"
    signature = f"(float[{positions}, {rows}, 3] x{f', float[{sides}, {rows}, 4] h' * carried}) => "
    signature += f"(float[?, ?, ?, ?] y{', float[?, ?, ?] last' * carried})"
    path = saved(
        tmp_path, signature, body, **{k: normal(random, *v) / 2 for k, v in shapes.items()}
    )
    assert_steps_match(scope, path, random, {"h": "last"} if carried else {})


@pytest.mark.parametrize("seed", range(24))
def test_pools(scope, tmp_path, seed):
    random, rank = np.random.default_rng(seed), 1 + seed // 2 % 2
    kernel, strides, dilations = (random.integers(1, top, rank).tolist() for top in (4, 4, 3))
    options = f"kernel_shape = {kernel}, strides = {strides}, dilations = {dilations}"
    options += f", pads = {random.integers(0, kernel * 2).tolist()}, ceil_mode = {seed % 3 % 2}"
    options += f", count_include_pad = {int(seed % 3 == 0)}" * (seed % 2)
    body = f"y = {('Max', 'Average')[seed % 2]}Pool <{options}> (x)"
    shape, free = [1, 2, *random.integers(5, 9, rank).tolist()], ", ".join("?" * (rank + 2))
    path = saved(tmp_path, f"(float{shape} x) => (float[{free}] y)", body, 22)
    assert_steps_match(scope, path, random)


@pytest.mark.parametrize(
    "kind", ["half_pixel", "pytorch_half_pixel", "asymmetric", "align_corners"]
)
@pytest.mark.parametrize(
    "way", ["linear", "floor", "ceil", "round_prefer_floor", "round_prefer_ceil"]
)
def test_resizing(scope, tmp_path, random, kind, way):
    options = f'coordinate_transformation_mode = "{kind}", '
    options += 'mode = "linear"' if way == "linear" else f'nearest_mode = "{way}"'
    given = {f"k{n}": np.array([1, 1, 3, n]) for n in (1, 4, 9, 14, 25)}
    given |= {f"s{n}": np.float32([1, 1, 1.5, n / 2]) for n in (1, 3, 4)}
    body = "".join(
        f"r{k} = Resize <{options}> (x, , {', ' * ('k' in k)}{k}) f{k} = Flatten (r{k}) "
        for k in given
    )
    body += f"y = Concat <axis = 1> ({', '.join(f'f{k}' for k in given)})"
    path = saved(tmp_path, "(float[1, 1, 2, 6] x) => (float[1, ?] y)", body, **given)
    assert_steps_match(scope, path, random)


@pytest.mark.parametrize(
    "body",
    [
        'y = Einsum <equation = "btgi,gih->bthg"> (x, w)',
        'y = Einsum <equation = "gih,...gi"> (w, x)',
        'y = Einsum <equation = "btgi,bsgi,gjh->sbh"> (x, x, w)',
        'y = Einsum <equation = "gih,gjh,btkj->ti"> (w, w, x)',
        'y = Einsum <equation = "biig->g"> (x)',
        "e = Exp (x) p = Pow (e, three) q = Mul (p, x) y = Atan (q)",
        "zero = Sub (x, x) q = Div (x, zero) y = Atan (q)",
        "l = Log (x) n = IsNaN (l) y = Where (n, x, l)",
        "r = Relu (x) l = Log (r) n = IsInf (l) y = Where (n, x, l)",
        "r = Relu (x) l = Log (r) s = Softmax <axis = 1> (l) n = IsNaN (s) y = Where (n, x, s)",
        "r = Relu (x) y = LpNormalization <axis = 1> (r)",
        "y = CumSum <exclusive = 1, reverse = 1> (x, two)",
        "y = Trilu <upper = 0> (x)",
        "y = DFT (x, five, two)",
        "y = DFT <inverse = 1> (x, two)",
        "y = DFT <inverse = 1, onesided = 1> (x)",
        "y = DFT <inverse = 1, onesided = 1> (x, five)",
        "r = Reshape (x, signal) y = STFT (r, two, window)",
    ],
)
def test_operators_against_onnx_runtime(scope, tmp_path, random, body):
    constants = {"two": np.array(2), "five": np.array(5), "three": np.array(3, "f")}
    constants |= {"w": normal(random, 3, 2, 4), "window": normal(random, 6)}
    constants |= {"signal": np.array([1, 18, 1])}
    path = saved(tmp_path, "(float[1, 3, 3, 2] x) => (float[] y)", body, 20, **constants)
    assert_steps_match(scope, path, random)


def test_fine_tuning_leaves_a_fourier_transform_as_it_is(tmp_path, random):
    body = "f = DFT <onesided = 1> (x) g = Flatten (f) y = MatMul (g, w)"
    path = saved(tmp_path, "(float[1, 4, 1] x) => (float[1, 1] y)", body, w=np.ones((6, 1), "f"))
    start, x = d.from_onnx(path, state={}), normal(random, 2, 3, 4, 1)
    model = d.fit(start, x, x[:, :, 0], loss="mse", epochs=1)
    changed = [name for name, each in start.params.items() if (each != model.params[name]).any()]
    assert changed == ["dense_2.weight"]


@pytest.mark.parametrize(
    ("body", "message"),
    [
        ("y, at = MaxPool <kernel_shape = [2]> (x)", "number of outputs=2"),
        (
            "y = AveragePool <kernel_shape=[2], strides=[2], ceil_mode=1, count_include_pad=1> (x)",
            "its last window",
        ),
        ('y = Resize <mode = "cubic"> (x, , k)', "mode='cubic'"),
        ('y = Resize <coordinate_transformation_mode = "align_corners"> (x, , k)', "into 7.5"),
    ],
)
def test_options_that_are_refused(tmp_path, body, message):
    path = saved(tmp_path, "(float[1, 1, 5] x) => (float[] y)", body, k=np.float32([1, 1, 1.5]))
    with pytest.raises(d.UnsupportedError, match=message):
        d.from_onnx(path, state={})


CACHED = (
    "(float[batch, 2] x, float[batch, n] z, float[3, 2] cache, int64 mode) => "
    "(float[1, 2] y, bool[1] sign, float[3, 2] cache_out)",
    """at = Constant <value = int64[1, 1] {0}> () order = Constant <value = int64[3] {2, 0, 1}> ()
    one = Constant <value = int64 {1}> () usual = Equal (mode, one) mixed = MatMul (x, w)
    fresh = If <then_branch = a () => (float[1, 2] p) { p = Tanh (mixed) },
                else_branch = b () => (float[1, 2] q) { q = Floor (mixed) }> (usual)
    moved = Gather (cache, order) cache_out = ScatterND (moved, at, fresh)
    y = ReduceMax <axes = [0]> (cache_out) total = ReduceL1 <axes = [1], keepdims = 0> (z)
    half = Constant <value = float {0.5}> () sign = Greater (total, half)""",
    17,
)
OPTIONS = {"state": {"cache": "cache_out"}, "fixed": {"mode": 1}, "shapes": {"z": (1, 1)}}


def test_several_inputs_and_outputs_and_training(tmp_path, random):
    w, x, z = normal(random, 2, 2), normal(random, 2, 6, 2), normal(random, 2, 6, 1)
    model = reloaded(d.from_onnx(saved(tmp_path, *CACHED, w=w), **OPTIONS), tmp_path)
    history = np.pad(np.tanh(x @ w), [(0, 0), (2, 0), (0, 0)])
    found = d.predict(model, {"x": x, "z": z})
    assert_close(found["y"], np.max([history[:, at : at + 6] for at in range(3)], axis=0))
    assert_close(found["sign"], abs(z) > 0.5)
    targets = {"y": found["y"] / 2, "sign": found["sign"]}
    history = d.fit(
        model, {"x": x, "z": z}, targets, loss="mse", optimizer=d.adam(0.05), epochs=40
    ).history
    assert history[-1]["loss"] < history[0]["loss"] / 2


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"state": None, "fixed": None, "shapes": None}, "pass state={'cache': 'cache_out'}"),
        ({"state": None}, "Pass state= too"),
        ({"state": ["cache"]}, "a dict"),
        ({"state": {"cash": "cache_out"}}, "no input.*'cache'"),
        ({"state": {"cache": "cache_ot"}}, "no output.*'cache_out'"),
        ({"state": {"cache": "y"}}, "cannot be the next 'cache'"),
        ({"state": {"mode": "y"}, "fixed": {}}, "the state 'mode' holds int64"),
        ({"fixed": {}}, "'mode' holds int64"),
        ({"fixed": {"mode": 1.5}}, "int64 of shape"),
        ({"fixed": {"mode": 2}}, "Floor 'q': dflow lacks"),
        ({"shapes": {}}, "'z' has the shape"),
        ({"shapes": {"z": (1, 1, 1)}}, "a shape like"),
        ({"shapes": {"z": (10**4, 10**4)}}, "the limit is"),
    ],
)
def test_refusals(tmp_path, change, message):
    with pytest.raises(d.Error, match=message):
        d.from_onnx(saved(tmp_path, *CACHED, w=np.eye(2, dtype="f")), **OPTIONS | change)


@pytest.mark.parametrize("state", [None, {}])
@pytest.mark.parametrize(
    "body",
    [
        "k = ConstantOfShape (vast)",
        "k = Expand (one, vast)",
        "zero = Sub (one, one) far = Constant <value = float {1e12}> () k = Range (zero, far, one)",
        "k = Identity (one) " + "".join(f"k{n} = Neg (x) " for n in range(100_000)),
    ],
    ids=["filled", "expanded", "a range", "many nodes"],
)
def test_what_is_past_a_limit_is_refused(tmp_path, body, state):
    constants = {"vast": np.array([10**6, 10**6]), "one": np.array(1, "f")}
    path = saved(
        tmp_path, "(float[1, 2] x) => (float[1, 2] y)", f"{body} y = Add (x, k)", **constants
    )
    with pytest.raises(d.UnsupportedError, match="the limit is"):
        d.from_onnx(path, state=state)


def divide_first(graph, x):
    """A model takes only finite inputs, so the graph divides by zero to make the other values."""
    graph.node[0].input[0] = "quotient"
    graph.node.insert(0, onnx.helper.make_node("Div", ["x", "divisor"], ["quotient"]))
    graph.initializer.append(onnx.numpy_helper.from_array(np.float32(np.isfinite(x)), "divisor"))
    return np.nan_to_num(x, posinf=1, neginf=-1)


@pytest.mark.heavy
def test_the_node_tests_of_onnx(scope, tmp_path):
    """Each case runs with only its first input as data, and with all its floats as data."""
    from onnx.backend.test.loader import load_model_tests

    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        cases, passed, wrong = load_model_tests(kind="node"), set(), []
    for case in cases:
        graph, (inputs, outputs) = case.model.graph, case.data_sets[0]
        if len(graph.node) > 1 or graph.node[0].op_type not in ACCEPTED:
            continue
        inputs, outputs = (
            [onnx.numpy_helper.to_array(v) if isinstance(v, onnx.TensorProto) else v for v in each]
            for each in (inputs, outputs)
        )
        given = dict(zip((each.name for each in graph.input), inputs, strict=True))
        if graph.node[0].op_type in ("IsNaN", "IsInf") and given["x"].dtype == "f":
            given["x"] = divide_first(graph, given["x"])
        if graph.node[0].op_type == "Trilu":  # Its cases hold small integers.
            graph.input[0].type.tensor_type.elem_type = onnx.TensorProto.FLOAT
            given["x"] = np.float32(given["x"])
        floats = [
            k
            for k, v in given.items()
            if getattr(v, "dtype", 0) in ("f", "d") and v.size and np.isfinite(v).all()
        ]
        onnx.save(case.model, tmp_path / "model.onnx")
        for data in {tuple(floats), tuple(floats[:1])} - {()}:
            try:
                fixed = {name: given[name] for name in given if name not in data}
                model = d.from_onnx(tmp_path / "model.onnx", state={}, fixed=fixed)
            except d.Error:
                continue
            x = {
                name: given[name].reshape(1, 1, *d.cut(model, name).blueprint.shape)
                for name in data
                if name in model.layers
            }
            found = scope.compile(model)(x)
            for got, wanted in zip(
                found.values() if isinstance(found, dict) else [found], outputs, strict=True
            ):
                shape = wanted.shape[wanted.shape[:1] == (1,) :] or (1,)
                if got.shape[2:] != shape or not np.allclose(
                    got.ravel(), wanted.ravel(), case.rtol, 1e-6, True
                ):
                    wrong.append(case.name)
            passed.add(graph.node[-1].op_type)
    assert wrong == []
    # These have only cases of other types or with constant results. The next test covers them.
    assert ACCEPTED - passed == {"Cast", "And", "Or", "Xor", "Not", "Equal", "Shape", "Size"}


def test_logic_and_shapes(scope, tmp_path, random):
    body = """s = Sign (x) t = Tanh (x) a = Greater (x, t) b = Equal (s, k) c = Not (b)
    e = And (a, c) f = Xor (a, b)
    g = Or (e, f) n = Size (x) m = Cast <to = 1> (n) h = Where (g, x, m)
    i = Cast <to = 1> (e) j = Add (h, i) o = Shape (x) y = Reshape (j, o)"""
    path = saved(
        tmp_path, "(float[2, 4] x) => (float[2, 4] y)", body, 19, k=np.float32([1, -1, 1, 0])
    )
    assert_steps_match(scope, path, random)


@pytest.fixture(scope="module")
def real(tmp_path_factory, reference_data):
    with pytest.MonkeyPatch.context() as patch:
        patch.syspath_prepend(ROOT / "benchmarks")
        import one_step
    graphs = one_step.silero(tmp_path_factory.mktemp("silero"))
    return one_step, graphs | one_step.denoisers(reference_data / "models")


@pytest.mark.heavy
@pytest.mark.parametrize("number", range(10))
def test_real_models(scope, real, tmp_path, number):
    graph = list(real[1].values())[number]
    peer, model = real[0].Peer(graph), graph.model()
    x, network = peer.noise(2, 500), scope.compile(model)
    whole = network(x)
    expected = peer(x).reshape(whole.shape)
    assert expected.std() > 1e-3
    assert_close(whole, expected, 1e-4)
    assert_close(np.stack([*network.stream(x[0])]), expected[0], 1e-4)
    with java("Scope").cpu() as own:
        streams = own.compile(loaded(model, tmp_path / "model")).keyedStreams(9)
        keys = java("java.util.List").of("a", "b")
        found = [
            np.array(streams.step(keys, vectors(frame)).toFlat()) for frame in x.swapaxes(0, 1)
        ]
    assert_close(np.array(found), expected.swapaxes(0, 1).reshape(500, -1), 1e-4)


@pytest.mark.heavy
def test_the_benchmark(real, capsys, monkeypatch):
    monkeypatch.setattr(real[0].timing, "WARM_UP_SECONDS", 0)
    real[0].report({"Silero": real[1]["Silero"]}, 2)
    assert capsys.readouterr().out.count("±") == 6


def vowels(seconds):
    """A buzz whose pitch and resonances move as a voice's do."""
    time = np.arange(int(16_000 * seconds)) / 16_000
    pitch = 120 + 25 * np.sin(5 * time)
    formants = 550 + 250 * np.sin(9 * time), 1500 + 500 * np.sin(13 * time), 2600
    gains = (sum(1 / (1 + ((k * pitch - f) / 90) ** 2) for f in formants) for k in range(1, 30))
    sound = sum(
        gain * np.sin(k * np.cumsum(pitch) * np.pi / 8000) for k, gain in enumerate(gains, 1)
    )
    return 0.1 * sound * abs(np.sin(7 * time))


@pytest.mark.heavy
def test_voice_activity_in_java(real, tmp_path):
    graph, expected = real[1]["Silero"], []
    d.save(graph.model(), tmp_path / "model")
    for name, silence in ("a.wav", 8000), ("b.wav", 20_000):
        samples = np.int16(32_768 * np.r_[np.zeros(silence), vowels(1.5), np.zeros(9000)])
        with wave.open(str(tmp_path / name), "wb") as file:
            file.setparams((1, 2, 16_000, 0, "NONE", ""))
            file.writeframes(samples.tobytes())
        frames = np.lib.stride_tricks.sliding_window_view(np.r_[np.zeros(64), samples], 576)[::512]
        speaking = False
        for at, chance in enumerate(real[0].Peer(graph)(np.float32(frames[None] / 32_768)).ravel()):
            if speaking != (speaking := chance > (0.35 if speaking else 0.5)):
                expected.append(f"{at * 0.032:.3f} {'starts' if speaking else 'stops'} {name}")
    classpath = run_command([sys.executable, "-m", "dflow", "classpath"]).strip()
    command = [
        "java",
        "-cp",
        classpath,
        ROOT / "examples/VoiceActivity.java",
        "model",
        "a.wav",
        "b.wav",
    ]
    assert len(expected) >= 4
    assert sorted(run_command(command, cwd=tmp_path).splitlines()) == sorted(expected)


def test_a_state_may_have_any_name(scope, tmp_path, random):
    names = {"a": "h.1", "b": "h_1", "c": "h:1", "e": "0/é"}
    ports = ", ".join(f"float[1, 2] {name}" for name in names)
    path = saved(
        tmp_path,
        f"(float[1, 2] x, {ports}) => (float[1, 2] y, {ports.replace('] ', '] next_')})",
        "next_a = Add (x, e) next_b = Tanh (a) next_c = Sub (b, x) next_e = Neg (c) y = Add (a, b)",
    )
    model = onnx.load(path)
    for port in model.graph.input:
        port.name = names.get(port.name, port.name)
    for node in model.graph.node:
        node.input[:] = [names.get(name, name) for name in node.input]
    onnx.save(model, path)
    state = {name: f"next_{short}" for short, name in names.items()}
    assert_steps_match(scope, path, random, state)
    _, found = scope.compile(d.from_onnx(path, state=state)).step(np.ones((1, 2)), None)
    assert set(found) == {"step.h_1", "step.h_1_", "step.h_1__", "step._0__"}
