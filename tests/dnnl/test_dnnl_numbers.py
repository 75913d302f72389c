"""dflow.dnnl's answers, against float64 NumPy and its finite differences."""

import itertools
import os
import sys

import numpy as np
import pytest
from support import assert_close, assert_slope, normal, run_command
from support.reference import float64, sigmoid
from toolz import pipe

import dflow as d
from dflow import dnnl

DIRECTIONS = ["left2right", "right2left", "bidirectional_concat", "bidirectional_sum"]
VARIANTS = {
    "tanh": ("vanilla_rnn", {}),
    "relu": ("vanilla_rnn", {"activation": "relu", "alpha": 0.25}),
    "logistic": ("vanilla_rnn", {"activation": "logistic"}),
    "lstm": ("lstm", {}),
    "peephole": ("lstm", {}),
    "projection": ("lstm", {}),
    "gru": ("gru", {}),
    "lbr_gru": ("lbr_gru", {}),
    "augru": ("augru", {}),
    "lbr_augru": ("lbr_augru", {}),
}
CASES = [
    (variant, direction, layers)
    for variant, direction, layers in itertools.product(VARIANTS, DIRECTIONS, (1, 2))
    if "augru" not in variant or (direction, layers) == ("left2right", 1)
]


def step(variant, x, h, c, attention, weights):
    """One step of one layer and direction, from the equations in oneDNN's manual."""
    bias = weights["bias"]
    from_x = np.einsum("ni,igh->gnh", x, weights["weights_layer"])
    from_h = np.einsum("ni,igh->gnh", h, weights["weights_iter"])
    gates = from_x + from_h + bias[: len(from_x), None]
    if VARIANTS[variant][0] == "vanilla_rnn":
        functions = {"tanh": np.tanh, "logistic": sigmoid, "relu": lambda v: np.maximum(v, v / 4)}
        return functions[variant](gates[0]), c
    if VARIANTS[variant][0] == "lstm":
        peep = weights.get("weights_peephole", np.zeros(3))
        c = sigmoid(gates[1] + peep[1] * c) * c + sigmoid(gates[0] + peep[0] * c) * np.tanh(
            gates[2]
        )
        h = sigmoid(gates[3] + peep[2] * c) * np.tanh(c)
        return h @ weights.get("weights_projection", np.eye(h.shape[1])), c
    update, reset = (1 - attention) * sigmoid(gates[0]), sigmoid(gates[1])
    if variant.startswith("lbr"):
        recurrent = reset * (from_h[2] + bias[3])
    else:
        recurrent = (reset * h) @ weights["weights_iter"][:, 2]
    return update * h + (1 - update) * np.tanh(from_x[2] + bias[2] + recurrent), c


def reference(variant, direction, inputs):
    given = {name: float64(values) for name, values in inputs.items()}
    layers, sides, outputs, _, hidden = given["weights_iter"].shape
    steps, rows, _ = given["src_layer"].shape
    h = given.get("src_iter", np.zeros((layers, sides, rows, outputs))).copy()
    c = given.get("src_iter_c", np.zeros((layers, sides, rows, hidden))).copy()
    attention = given.get("attention", np.zeros(steps))
    towers = []
    for side in range(sides):
        x = list(given["src_layer"])
        for at in ((layer, side) for layer in range(layers)):
            weights = {name: given[name][at] for name in given if name.startswith(("w", "b"))}
            for time in range(steps)[:: -1 if side or direction == "right2left" else 1]:
                x[time], c[at] = step(variant, x[time], h[at], c[at], attention[time], weights)
                h[at] = x[time]
        towers.append(np.array(x))
    joined = np.concatenate(towers, -1) if direction == "bidirectional_concat" else sum(towers)
    return {"dst_layer": joined, "dst_iter": h, "dst_iter_c": c}


def draw(
    random, variant, direction, layers, states=("src", "dst"), steps=4, rows=3, hidden=7, width=6
):
    """Random inputs, and the dims of the outputs."""
    cell = VARIANTS[variant][0]
    outputs = 5 if variant == "projection" else hidden
    width = outputs if layers > 1 else width
    stack = (layers, 2 if direction.startswith("bi") else 1)
    gates = {"vanilla_rnn": 1, "lstm": 4}.get(cell, 3)
    dims = {
        "src_layer": (steps, rows, width),
        "weights_layer": (*stack, width, gates, hidden),
        "weights_iter": (*stack, outputs, gates, hidden),
        "bias": (*stack, gates + cell.startswith("lbr"), hidden),
        "dst_layer": (steps, rows, outputs * (2 if direction.endswith("concat") else 1)),
    }
    for end in states:
        dims[f"{end}_iter"] = (*stack, rows, outputs)
        if cell == "lstm":
            dims[f"{end}_iter_c"] = (*stack, rows, hidden)
    if variant == "peephole":
        dims["weights_peephole"] = (*stack, 3, hidden)
    if variant == "projection":
        dims["weights_projection"] = (*stack, hidden, outputs)
    scale = np.float32(hidden**-0.5)
    inputs = {name: scale * normal(random, *dims[name]) for name in dims if name[:3] != "dst"}
    if "augru" in cell:
        inputs["attention"] = random.random((steps, rows, 1), np.float32)
    return inputs, dims | {name: values.shape for name, values in inputs.items()}


def open_layout(name, dims):
    return dnnl.memory_descriptor(dims, "any")


def describe(variant, direction, dims, propagation, layout=open_layout):
    cell, options = VARIANTS[variant]
    tensors = {name: layout(name, each) for name, each in dims.items()}
    return dnnl.rnn_forward(
        cell, propagation=propagation, direction=direction, **options, **tensors
    )


def run(engine, operation, values, reused=None, **attributes):
    """Every argument's memory after one call."""
    described = engine.primitive_descriptor(operation, **attributes)
    memories = {
        name: engine.memory(layout, values.get(name)) for name, layout in described.layouts.items()
    } | (reused or {})
    described.primitive().execute(**memories)
    return memories


def check(engine, random, variant, direction, drawn, layout=open_layout, tolerance=1e-5, **options):
    """Inference, training, and every gradient."""
    inputs, dims = drawn
    results = [name for name in dims if name.startswith("dst")]
    expected = reference(variant, direction, inputs)
    for propagation in ("forward_inference", "forward_training"):
        forward = describe(variant, direction, dims, propagation, layout)
        memories = run(engine, forward, inputs, **options)
        for name in results:
            assert_close(memories[name].read(), expected[name], tolerance, f"{propagation} {name}")

    seeds = {f"diff_{name}": normal(random, *dims[name]) for name in results}
    gradients = {f"diff_{name}": layout(f"diff_{name}", each) for name, each in dims.items()}
    reused = {name: memories[name] for name in [*results, "workspace"]}
    after = run(engine, dnnl.rnn_backward(forward, **gradients), inputs | seeds, reused, **options)

    def loss(name, values):
        outputs = reference(variant, direction, inputs | {name: values})
        return sum((outputs[result] * seeds[f"diff_{result}"]).sum() for result in results)

    return {name: (lambda v, n=name: loss(n, v), after[f"diff_{name}"].read()) for name in inputs}


def check_float32(engine, random, variant, direction, drawn, **options):
    for name, (loss, found) in check(engine, random, variant, direction, drawn, **options).items():
        assert_slope(loss, drawn[0][name], found, random, name)


@pytest.mark.parametrize(("variant", "direction", "layers"), CASES)
def test_every_cell_direction_and_pass(engine, random, variant, direction, layers):
    check_float32(engine, random, variant, direction, draw(random, variant, direction, layers))


@pytest.mark.parametrize("states", [(), ("src",), ("dst",)], ids=str)
@pytest.mark.parametrize(("variant", "direction", "layers"), CASES)
def test_states_are_optional(engine, random, variant, direction, layers, states):
    drawn = draw(random, variant, direction, layers, states)
    check_float32(engine, random, variant, direction, drawn)


@pytest.mark.parametrize(("steps", "rows", "hidden"), [(1, 1, 1), (1, 17, 40), (3, 33, 64)])
@pytest.mark.parametrize("variant", VARIANTS)
def test_sizes_that_change_the_chosen_layouts(engine, random, variant, steps, rows, hidden):
    drawn = draw(random, variant, "left2right", 1, steps=steps, rows=rows, hidden=hidden)
    check_float32(engine, random, variant, "left2right", drawn)


@pytest.mark.parametrize("variant", VARIANTS)
def test_an_input_much_wider_than_the_state(engine, random, variant):
    drawn = draw(random, variant, "left2right", 1, steps=2, rows=70, hidden=8, width=64)
    check_float32(engine, random, variant, "left2right", drawn)


def test_a_gru_that_would_overrun_its_memory_is_refused(engine, random):
    drawn = draw(random, "gru", "right2left", 1, width=64)
    with pytest.raises(d.Error, match="must be left2right"):
        check(engine, random, "gru", "right2left", drawn)


def test_a_cpu_whose_choice_would_be_opaque():
    """Without AVX2, oneDNN would pack these weights."""
    test = f"{__file__}::test_sizes_that_change_the_chosen_layouts[lstm-1-17-40]"
    command = [sys.executable, "-m", "pytest", "-p", "no:cacheprovider", test]
    assert "1 passed" in run_command(command, env=os.environ | {"ONEDNN_MAX_CPU_ISA": "AVX"})


def batch_major(name, dims):
    if name.endswith(("src_layer", "dst_layer")):
        return dnnl.memory_descriptor(dims, "ntc")
    return dnnl.memory_descriptor(dims, "ldigo" if len(dims) == 5 else "any")


def padded(name, dims):
    if "src" not in name and "dst" not in name:
        return open_layout(name, dims)
    strides = np.array(np.empty([size + 2 for size in dims], np.uint8).strides)
    return dnnl.memory_descriptor(dims, strides=strides)


def only_the_input_batch_major(name, dims):
    return dnnl.memory_descriptor(dims, "ntc" if name == "src_layer" else "any")


@pytest.mark.parametrize("layout", [batch_major, padded, only_the_input_batch_major])
@pytest.mark.parametrize(("variant", "direction", "layers"), CASES)
def test_the_callers_layouts(engine, random, variant, direction, layers, layout):
    drawn = draw(random, variant, direction, layers)
    check_float32(engine, random, variant, direction, drawn, layout=layout)


@pytest.mark.parametrize("math_mode", ["strict", "bf16", "f16", "tf32", "any"])
def test_attributes(engine, random, math_mode):
    """No math mode changes so narrow a layer."""
    drawn = draw(random, "lstm", "left2right", 2)
    options = {"scratchpad": "user", "math_mode": math_mode}
    check_float32(engine, random, "lstm", "left2right", drawn, **options)


@pytest.mark.parametrize("variant", ["tanh", "lstm", "gru", "lbr_gru"])
def test_bfloat16_is_right_or_else_refused(engine, random, variant):
    def narrow(name, dims):
        wide = name.startswith("diff") or name.endswith(("bias", "_c"))
        return dnnl.memory_descriptor(dims, "any", dtype="float32" if wide else "bfloat16")

    inputs, dims = drawn = draw(random, variant, "left2right", 1)
    try:
        forward = describe(variant, "left2right", dims, "forward_training", narrow)
        gradients = {f"diff_{name}": narrow(f"diff_{name}", each) for name, each in dims.items()}
        engine.primitive_descriptor(forward)
        engine.primitive_descriptor(dnnl.rnn_backward(forward, **gradients))
    except d.Error as error:
        assert ", AVX-512, " not in str(error), "this CPU has the instructions"
        assert "weights_layer=bfloat16 [1, 1, 6, " in str(error)
        assert "bfloat16 needs AVX-512" in str(error)
        return
    # bfloat16 keeps 8 bits, 0.4%, and each of four steps rounds its inputs, gates and state.
    found = check(engine, random, variant, "left2right", drawn, narrow, tolerance=3e-2)
    for name, (loss, gradient) in found.items():
        point, way = float64(inputs[name]), random.standard_normal(gradient.shape)
        slope = (loss(point + 1e-6 * way) - loss(point - 1e-6 * way)) / 2e-6
        assert abs((gradient * way).sum() - slope) <= 5e-2 * np.linalg.norm(gradient), name


@pytest.mark.parametrize("variant", ["peephole", "projection", "gru", "lbr_augru"])
def test_a_second_backward_pass_adds_only_to_the_weights_gradients(engine, random, variant):
    inputs, dims = draw(random, variant, "left2right", 1)
    forward = describe(variant, "left2right", dims, "forward_training")
    made = run(engine, forward, inputs)
    workspace = made["workspace"].descriptor
    spare = engine.memory(workspace)
    engine.reorder(workspace, workspace).execute(src=made["workspace"], dst=spare)
    gradients = {f"diff_{name}": open_layout(name, each) for name, each in dims.items()}
    backward = dnnl.rnn_backward(forward, **gradients)
    values = inputs | {"diff_dst_layer": normal(random, *dims["dst_layer"])}
    reused = {name: made[name] for name in made if name.startswith(("dst", "workspace"))}
    memories = run(engine, backward, values, reused)
    once = {name: memories[f"diff_{name}"].read() for name in inputs}
    with pytest.raises(d.Error, match="a backward pass uses it up"):
        run(engine, backward, {}, memories)
    run(engine, backward, {}, memories | {"workspace": spare})
    for name, first in once.items():
        times = 2 if name.startswith(("weights", "bias")) else 1
        assert abs(first).max() > 0.01
        assert_close(memories[f"diff_{name}"].read(), times * first, what=name)


class TestDeepDiamondsKnownAnswer:
    x = np.reshape([2, 3, 0.2, 0.3], (2, 1, 2))
    weights = np.reshape([0.1, 0.2, 0.3, 0.4, 0.3, 0.4, 0.5, 0.6], (2, 2, 2))
    recurrent = np.reshape([100, 200, 300, 400, 0.01, 0.02, 0.03, 0.04], (2, 2, 2))
    bias = np.reshape([0.3, 0.7, 1, 2], (2, 2))

    def check(self, y):
        np.testing.assert_allclose(y.ravel(), [2.57, 3.94, 850.697, 1054.889], rtol=1e-6)

    def test_through_the_layer(self):
        net = pipe(d.sequence(2), d.rnn(2, layers=2, activation="relu"))
        params = {}
        for layer in range(2):
            params[f"rnn.weight_ih_l{layer}"] = self.weights[layer].T
            params[f"rnn.weight_hh_l{layer}"] = self.recurrent[layer].T
            params[f"rnn.bias_ih_l{layer}"] = self.bias[layer]
            params[f"rnn.bias_hh_l{layer}"] = np.zeros(2)
        self.check(d.predict(d.Model(net, params), self.x.swapaxes(0, 1)))

    def test_through_the_descriptors(self, engine):
        values = {
            "src_layer": self.x,
            "weights_layer": self.weights.reshape(2, 1, 2, 1, 2),
            "weights_iter": self.recurrent.reshape(2, 1, 2, 1, 2),
            "bias": self.bias.reshape(2, 1, 1, 2),
        }
        tensors = {name: open_layout(name, each.shape) for name, each in values.items()}
        operation = dnnl.rnn_forward(
            "vanilla_rnn", activation="relu", dst_layer=tensors["src_layer"], **tensors
        )
        self.check(run(engine, operation, values)["dst_layer"].read())
