"""Recurrent layers that start from vectors."""

import numpy as np
import pytest
from support import (
    assert_close,
    assert_matches_reference,
    assert_streams,
    normal,
    random_model,
    reloaded,
)

import dflow as d

X, SITE = d.sequence(3), d.vector(2, name="site")


def start(width):
    return d.dense(width)(SITE)


def step(x, state):
    h = np.tanh(d.dense(4)(d.concat(x, state["h"], state["m"])))
    return h, {"h": h, "m": state["m"] * d.dense(2)(h)}


ENCODER = d.gru(4, initial=start(4))(X)
CASES = {
    "gru": d.gru(4, initial=start(4))(X),
    "every layer": d.lstm(4, layers=2, initial=start(4))(X),
    "both entries": d.lstm(4, projection=3, initial={"c": start(4), "h": start(3)})(X),
    "each direction": d.rnn(4, direction="both", initial=d.reshape((2, 4))(start(8)))(X),
    "scan": d.scan(step, state={"h": 4, "m": 2}, initial={"m": SITE, "h": start(4)})(X),
    "a summary": d.gru(3, initial=d.pool("mean")(X))(X),
    "handed on": d.gru(4, initial=d.final_state(ENCODER))(X),
}


@pytest.mark.parametrize("name", CASES)
def test_values_states_and_gradients(plan, random, name):
    assert_matches_reference(plan, CASES[name], random)


@pytest.mark.parametrize("name", ["gru", "every layer", "both entries", "scan"])
def test_a_stream_takes_its_vectors_once(scope, random, tmp_path, name):
    model = reloaded(random_model(CASES[name], random), tmp_path)
    assert_streams(scope, model, normal(random, 3, 7, 3), site=normal(random, 3, 2))


def test_a_learned_start_is_a_given_state(scope, random):
    model = random_model(d.gru(4, initial=d.parameter(4, name="h0"))(X), random)
    params, x = dict(model.params), normal(random, 2, 5, 3)
    state = {"gru.h": np.tile(params.pop("h0"), (1, 2, 1))}
    plain = scope.compile(d.Model(d.gru(4)(X), params))
    assert_close(scope.compile(model)(x), plain.run(x, state=state)[0])
    assert_streams(scope, model, x)


@pytest.mark.parametrize(
    ("build", "message"),
    [
        (lambda: d.gru(4, initial=SITE)(X), "initial 'h' of width 4.*dense\\(4\\)"),
        (lambda: d.gru(3, initial=X)(X), "from a vector, got the sequence.*final_state"),
        (lambda: d.gru(2, initial={"c": SITE}), "each key of initial"),
        (lambda: d.gru(2, initial={"h": np.ones(2)}), "takes a blueprint"),
        (lambda: d.gru(2, initial=np.ones(2)), "a vector blueprint"),
        (lambda: d.scan(step, state={"a": 2, "b": 2}, initial=SITE), "Pass a dict by entry"),
    ],
)
def test_refusals(build, message):
    with pytest.raises(d.Error, match=message):
        build()
