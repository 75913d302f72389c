"""bfloat16 products, where the CPU has them."""

import re

import numpy as np
import pytest
from support import normal, run_python
from toolz import pipe

import dflow as d


@pytest.fixture(scope="module")
def rounding():
    try:
        opened = d.scope(precision="bfloat16")
    except d.SetupError as error:
        pytest.skip(str(error))
    with opened:
        yield opened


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


def test_training_keeps_float32_weights(rounding, random):
    model = d.init(pipe(d.sequence(3), d.gru(40), d.dense(3)))
    x = normal(random, 16, 20, 3)
    options = {"loss": "mse", "optimizer": d.adam(1e-2), "epochs": 30, "batch_size": 16}
    exact, rounded = (d.fit(model, x, x, precision=p, **options) for p in ("float32", "bfloat16"))
    assert rounded.history[-1]["loss"] == pytest.approx(exact.history[-1]["loss"], rel=0.05)
    assert (rounded.params["dense.weight"].view(np.uint32) & 0xFFFF).any()


def test_another_cpu_is_told_what_it_lacks(monkeypatch):
    monkeypatch.setenv("ONEDNN_MAX_CPU_ISA", "AVX2")
    output = run_python("""
        try:
            d.scope(precision="bfloat16")
        except d.SetupError as error:
            print(error)
    """)
    assert "AVX512-BF16" in output and "Use float32" in output


def test_explain_agrees_with_onednns_own_log(rounding, monkeypatch):
    monkeypatch.setenv("ONEDNN_VERBOSE", "profile_exec")
    output = run_python("""
        model = d.init(pipe(d.vector(100), d.dense(70), d.dense(4)))
        for each in d.scope(precision="bfloat16").compile(model).explain(np.ones((4, 100))):
            if each.primitive == "matmul":
                print("explained", each.implementation, each.layout)
    """)
    explained = re.findall(r"^explained (\S+) (\S+)$", output, re.M)
    logged = re.findall(r"exec,cpu,matmul,([^,]+),.*wei:bf16:\w*:blocked:(\w+):", output)
    assert len(explained) == 2 and explained == logged[-2:]


@pytest.mark.parametrize("threads", [1, 3])
@pytest.mark.parametrize(("rows", "inputs", "outputs"), [(1301, 70, 33), (300, 333, 700)])
def test_products_that_are_cut_among_threads(
    scope, rounding, random, threads, rows, inputs, outputs
):
    model = d.init(pipe(d.vector(inputs), d.dense(inputs), d.dense(outputs)))
    x, y = normal(random, rows, inputs), normal(random, rows, outputs)
    with d.scope(precision="bfloat16", threads=threads) as own:
        exact, rounded = scope.compile(model), own.compile(model)
        assert 1e-5 < error(rounded(x), exact(x)) < 1e-2
        expected, gradients = (network.grad(x, y, loss="mse")[1] for network in (exact, rounded))
    for name, gradient in expected.items():
        assert error(gradients[name], gradient) < 2e-2, name


@pytest.mark.parametrize("huge", ["input", "weight", "gradient"])
def test_factors_near_the_largest_float32_stay_finite(rounding, random, huge):
    """They would round to infinity. With this many rows, the weight's gradient is rounded too."""
    shapes = {"input": (512, 9), "weight": (70, 9), "gradient": (512, 70)}
    factors = {name: 1e-3 * normal(random, *shape) for name, shape in shapes.items()}
    factors[huge][-1, :2] = np.finfo(np.float32).max * np.array([1, -0.999])
    x, weight, d_y = (factor.astype(np.float64) for factor in factors.values())
    blueprint = d.dense(70)(d.vector(9))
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
