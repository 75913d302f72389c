"""Random expressions against NumPy on plain arrays, and their gradients against PyTorch."""

import numpy as np
import pytest
from support.random_expressions import AXES, BINARY, UNARY, Expression, torch_functions

import dflow as d

SEEDS = range(60)
CASES = [(seed, recurrent) for seed in SEEDS for recurrent in (False, True)]


def close(found, expected):
    for one, other in zip(found, expected, strict=True):
        assert one.shape == other.shape
        np.testing.assert_allclose(one, other, rtol=2e-5, atol=2e-5)


def test_the_seeds_draw_every_operation():
    assert set().union(*(Expression(*case).used for case in CASES)) == {*UNARY, *BINARY, *AXES}


@pytest.mark.parametrize(("seed", "recurrent"), CASES)
def test_values_whole_saved_and_streamed(scope, tmp_path, seed, recurrent):
    expression = Expression(seed, recurrent)
    data, model = expression.data(), d.init(expression.blueprint())
    assert model.blueprint.shape == expression.shapes[-1]
    d.save(model, tmp_path / "model")
    assert d.load(tmp_path / "model") == model
    network, expected = scope.compile(d.load(tmp_path / "model")), expression.expected(data)
    close(network(data), expected)
    items = [{"x": step, "v": data["v"][2]} for step in data["x"][2]]
    close(list(network.stream(items)), expected[2])


@pytest.mark.heavy
@pytest.mark.parametrize(("seed", "recurrent"), CASES)
def test_gradients(scope, torch, seed, recurrent):
    expression = Expression(seed, recurrent)
    data = expression.data()
    y, _, pullback = scope.compile(d.init(expression.blueprint())).vjp(data)
    d_y = [expression.random.normal(size=row.shape) for row in y]
    found = pullback(d_y)

    def tracked(array):
        return torch.tensor(array, dtype=torch.float64, requires_grad=True)

    leaves = {key: tracked(each) for key, each in expression.leaves.items() if each is not None}
    xs, v, functions = [tracked(row) for row in data["x"]], tracked(data["v"]), torch_functions()
    total = 0 * sum(each.sum() for each in (*xs, v, *leaves.values()))
    for x, vector, weights in zip(xs, v, d_y, strict=True):
        steps = expression.steps_of(functions, leaves, x, vector)
        total += sum((a * torch.tensor(b)).sum() for a, b in zip(steps, weights, strict=True))
    total.backward()
    pairs = [(found.inputs["v"], v), *zip(found.inputs["x"], xs, strict=True)]
    pairs += [(each, leaves[key.removeprefix("scan.")]) for key, each in found.params.items()]
    for gradient, leaf in pairs:
        scale = max(1, np.abs(gradient).max(initial=0))
        np.testing.assert_allclose(gradient, leaf.grad.numpy(), atol=3e-5 * scale)
