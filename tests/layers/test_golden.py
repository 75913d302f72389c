"""PyTorch's float64 answers for 40 recurrent stacks."""

import itertools
from functools import partial

import numpy as np
import pytest

import dflow as d

pytestmark = pytest.mark.usefixtures("plan")

CELLS = {
    "lstm": d.lstm,
    "lstm_projected": partial(d.lstm, projection=3),
    "gru": d.gru,
    "rnn_tanh": d.rnn,
    "rnn_relu": partial(d.rnn, activation="relu"),
}
CASES = list(itertools.product(CELLS, (1, 3), ("uni", "bi"), ("full", "ragged")))


@pytest.mark.parametrize(("cell", "layers", "sides", "batch"), CASES)
def test_outputs_and_every_gradient(scope, reference_data, cell, layers, sides, batch):
    case = dict(np.load(reference_data / "golden" / f"{cell}-{layers}-{sides}-{batch}.npz"))
    direction = {"uni": "forward", "bi": "both"}[sides]
    blueprint = CELLS[cell](7, layers=layers, direction=direction, name="s")(d.sequence(5))
    params = {f"s.{key}": case[key] for key in case if key.startswith(("weight", "bias"))}
    entries = [entry for entry in "hc" if f"{entry}0" in case]
    first = {f"s.{entry}": case[f"{entry}0"] for entry in entries}
    network = scope.compile(d.Model(blueprint, params))

    def results(y, last):
        return {"y": y} | {f"{entry}n": last[f"s.{entry}"] for entry in entries}

    y, last, pullback = network.vjp(case["x"], case["lengths"], first)
    gradients = pullback(case["d_y"], {f"s.{entry}": case[f"d_{entry}n"] for entry in entries})
    trained = results(y, last) | {"d_x": gradients.inputs}
    trained |= {f"d_{name[2:]}": value for name, value in gradients.params.items()}
    trained |= {f"d_{entry}0": gradients.state[f"s.{entry}"] for entry in entries}
    inferred = results(*network.run(case["x"], case["lengths"], first))

    given = {"x", "lengths", "h0", "c0", "d_y", "d_hn", "d_cn", *(name[2:] for name in params)}
    assert trained.keys() == case.keys() - given
    for key, value in [*trained.items(), *inferred.items()]:
        bound = 1e-4 * abs(case[key]).max()
        np.testing.assert_allclose(value, case[key], rtol=0, atol=bound, err_msg=key)
