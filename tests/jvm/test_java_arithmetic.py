"""Java runs and trains what Python wrote with operators, from the file alone."""

import numpy as np
import pytest
from support import assert_close
from support.java import java, loaded, sequences, vectors
from support.random_expressions import Expression

import dflow as d


@pytest.mark.parametrize("seed", range(12))
def test_random_expressions(scope, tmp_path, seed):
    expression = Expression(seed, recurrent=seed % 2 == 1)
    data, model = expression.data(), d.init(expression.blueprint())
    twin, expected = loaded(model, tmp_path / "model"), expression.expected(data)
    assert tuple(twin.inputShape("x")) == expression.inputs["x"]
    assert tuple(twin.outputShape(twin.outputNames()[0])) == expression.shapes[-1]
    inputs = java("java.util.HashMap")({"x": sequences(data["x"]), "v": vectors(data["v"])})
    y = [np.sin(row) for row in expected]
    with java("Scope").cpu() as own:
        network = own.compile(twin)
        (found,) = network.predict(inputs).values()
        assert_close(np.array(found.toFlat()), np.concatenate(expected).ravel(), 2e-5)
        gradient = network.grad(inputs, sequences(y), java("Loss").mse(), 0)
    assert_close(gradient.loss(), np.mean(np.square(np.concatenate(expected) - np.concatenate(y))))
    for name, slope in scope.compile(model).grad(data, y, loss="mse")[1].items():
        assert_close(np.array(gradient.get(name)), slope.ravel())


def test_only_an_input_that_admits_nan_takes_it(scope, tmp_path):
    x = d.sequence(2, missing=True)
    model = loaded(d.init(np.where(np.isnan(x), -1, x)), tmp_path / "model")
    strict = loaded(d.init(2 * d.sequence(2)), tmp_path / "strict")
    assert model.admitsMissing("x") and not strict.admitsMissing("x")
    with java("Scope").cpu() as own:
        step = own.compile(model).step(np.float32([np.nan, 2]), model.initialState())
        assert list(step.output()) == [-1, 2]
        for each, value in (model, np.inf), (strict, np.nan):
            with pytest.raises(java("ShapeException"), match="expects finite numbers"):
                own.compile(each).step(np.float32([value, 2]), each.initialState())
