"""bfloat16 products. On a CPU that lacks them, the kernels multiply the same factors in float32."""

import contextlib
import os
from pathlib import Path

import numpy as np
import pytest
from support import normal, run_python
from support.plans import FIXED, planned
from toolz import pipe

import dflow as d
from dflow._running.scope import describe_device


@pytest.fixture(params=FIXED)
def rounding(request):
    with planned(request.param, precision="bfloat16") as opened:
        yield opened


def bfloat16(values):
    fraction, exponent = np.frexp(np.float64(values))
    return np.ldexp(np.rint(256 * fraction), exponent - 8)


def error(actual, expected):
    return np.linalg.norm(actual - expected) / np.linalg.norm(expected)


@pytest.mark.parametrize("cell", [d.lstm, d.gru])
@pytest.mark.parametrize("lengths", [[30], [9, 40, 1, 17, 0, 17, 3, 26] * 6])
def test_results_are_near_float32s_and_not_the_same(scope, rounding, random, cell, lengths):
    """Each factor keeps 8 bits, so it is off by up to 0.4%."""
    model = d.init(pipe(d.sequence(19), cell(70, layers=2, direction="both"), d.dense(5)))
    x = [normal(random, length, 19) for length in lengths]
    y = [normal(random, length, 5) for length in lengths]
    exact, rounded = scope.compile(model), rounding.compile(model)
    assert 1e-5 < error(np.concatenate(rounded(x)), np.concatenate(exact(x))) < 1e-2
    expected, gradients = (network.grad(x, y, loss="mse")[1] for network in (exact, rounded))
    for name, gradient in expected.items():
        assert error(gradients[name], gradient) < 2e-2, name


def test_training_keeps_float32_weights(random):
    model = d.init(pipe(d.sequence(17), d.gru(40), d.dense(17)))
    x = normal(random, 16, 20, 17)
    options = {"loss": "mse", "optimizer": d.adam(1e-2), "epochs": 30, "batch_size": 16}
    exact = d.fit(model, x, x, **options)
    with planned("fused in shards"):
        rounded = d.fit(model, x, x, precision="bfloat16", **options)
    assert rounded.history[-1]["loss"] != exact.history[-1]["loss"]
    assert rounded.history[-1]["loss"] == pytest.approx(exact.history[-1]["loss"], rel=0.05)
    assert (rounded.params["gru.weight_hh_l0"].view(np.uint32) & 0xFFFF).any()


def test_another_cpu_is_told_what_it_lacks(monkeypatch):
    monkeypatch.setenv("ONEDNN_MAX_CPU_ISA", "AVX2")
    output = run_python("""
        try:
            d.scope(precision="bfloat16")
        except d.SetupError as error:
            print(error)
    """)
    assert "AVX512-BF16" in output and "Use float32" in output


def test_a_scope_opens_exactly_where_the_cpu_has_the_instructions():
    if not (cpu := Path("/proc/cpuinfo")).exists() or "ONEDNN_MAX_CPU_ISA" in os.environ:
        pytest.skip("needs Linux's list of the CPU's instructions, and no limit on them")
    flags = cpu.read_text().split()
    refused = "avx512_bf16" not in flags
    with (
        pytest.raises(d.SetupError, match="AVX512-BF16") if refused else contextlib.nullcontext(),
        d.scope(precision="bfloat16") as scope,
    ):
        assert ("AMX" in describe_device(scope)) == ("amx_bf16" in flags)


def test_explain_shows_fused_cells_and_which_products_are_rounded():
    model = d.init(pipe(d.sequence(3), d.lstm(40), d.dense(70), d.dense(4)))
    with planned("fused", precision="bfloat16") as scope:
        ran = scope.compile(model).explain(np.ones((4, 5, 3)))
    layouts = [
        (each.primitive, each.layout) for each in ran if each.primitive in ("lstm", "matmul")
    ]
    assert layouts == [("lstm", "bfloat16"), ("matmul", "bfloat16"), ("matmul", "packed")]


@pytest.mark.parametrize(("rows", "inputs", "outputs"), [(1301, 70, 33), (17, 333, 799)])
def test_products_are_those_of_the_rounded_factors(rounding, random, rows, inputs, outputs):
    x, d_y = normal(random, rows, inputs), normal(random, rows, outputs)
    weight, bias = normal(random, outputs, inputs), normal(random, outputs)
    model = d.Model(
        d.dense(outputs)(d.vector(inputs)), {"dense.weight": weight, "dense.bias": bias}
    )
    y, _, pullback = rounding.compile(model).vjp(x)
    gradients = pullback(d_y)
    x, d_y, weight = map(bfloat16, (x, d_y, weight))
    assert error(y, x @ weight.T + bias) < 1e-6
    assert error(gradients.inputs, d_y @ weight) < 1e-6
    # A shard of few rows keeps its share of this in float32.
    assert error(gradients.params["dense.weight"], d_y.T @ x) < (1e-6 if rows > 100 else 1e-2)


def test_a_cells_steps_are_those_of_the_rounded_factors(rounding, random):
    model, x = d.init(d.rnn(37)(d.sequence(21))), normal(random, 35, 9, 21)
    w = {name.removeprefix("rnn.").removesuffix("_l0"): v for name, v in model.params.items()}
    y = rounding.compile(model)(x)
    before = np.concatenate([np.zeros_like(y[:, :1]), y[:, :-1]], axis=1)
    sums = bfloat16(x) @ bfloat16(w["weight_ih"]).T + bfloat16(before) @ bfloat16(w["weight_hh"]).T
    np.testing.assert_allclose(y, np.tanh(sums + w["bias_ih"] + w["bias_hh"]), atol=2e-6)


def test_a_row_gets_the_same_answer_alone_in_a_batch_and_step_by_step(rounding, random):
    network = rounding.compile(d.init(pipe(d.sequence(19), d.gru(50, layers=2), d.dense(17))))
    x = [normal(random, length, 19) for length in [12, 3, 7] * 13]
    together, state = network(x)[0], None
    np.testing.assert_allclose(network(x[:1])[0], together, atol=1e-6)
    for reading, expected in zip(x[0], together, strict=True):
        found, state = network.step(reading[None], state)
        np.testing.assert_allclose(found[0], expected, atol=1e-6)


@pytest.mark.parametrize("huge", ["input", "weight", "gradient"])
def test_factors_near_the_largest_float32_stay_finite(rounding, random, huge):
    """They would round to infinity. With this many rows, the weight's gradient is rounded too."""
    shapes = {"input": (512, 19), "weight": (70, 19), "gradient": (512, 70)}
    factors = {name: 1e-3 * normal(random, *shape) for name, shape in shapes.items()}
    factors[huge][-1, :2] = np.finfo(np.float32).max * np.array([1, -0.999])
    x, weight, d_y = (factor.astype(np.float64) for factor in factors.values())
    blueprint = d.dense(70)(d.vector(19))
    model = d.Model(blueprint, {"dense.weight": weight, "dense.bias": np.zeros(70)})
    y, _, pullback = rounding.compile(model).vjp(x)
    gradients = pullback(d_y)
    for found, left, right in (
        (y, x, weight.T),
        (gradients.inputs, d_y, weight),
        (gradients.params["dense.weight"], d_y.T, x),
    ):
        # Each of two factors is off by up to 0.4%.
        assert (abs(found - left @ right) <= 1e-2 * abs(left) @ abs(right)).all()
