"""Attention, CRFs, inner sequences, projections and first states, run by ONNX Runtime."""

import numpy as np
import pytest
from support import LENGTHS, assert_close, normal, random_model
from support.onnx_runtime import assert_exports, exported, run
from toolz import pipe

import dflow as d

X, OTHER, Z = d.sequence(4), d.sequence(4, name="other"), d.vector(3, name="z")
ARRAYS = d.sequence((5, 2))


def attending(x, state):
    found = d.attention(d.dense(4)(d.concat(x, state["h"])), OTHER, np.tanh(OTHER), heads=2)
    return found + d.pool("mean")(OTHER * x), {"h": d.dense(3, activation="tanh")(found)}


NETWORKS = {
    "projection": d.lstm(5, projection=2, layers=2, direction="both")(X),
    "projection backward": d.lstm(5, projection=2, direction="backward", peephole=True)(X),
    "projection summed": d.lstm(5, projection=2, direction="sum")(ARRAYS),
    "from a vector": d.gru(3, layers=2, initial=Z)(X),
    "from two vectors": d.lstm(3, direction="both", initial={"h": Z, "c": d.parameter((2, 3))})(X),
    "attention": d.attention(X, OTHER, d.dense(6)(OTHER), heads=2),
    "causal": d.attention(X, OTHER, OTHER, causal=True),
    "window": d.attention(X, d.dense(4)(X), X, heads=2, causal=True, window=3),
    "a vector's attention": d.attention(d.dense(4)(Z), X, X),
    "attention with axes": d.attention(ARRAYS, ARRAYS, d.dense(4)(ARRAYS), heads=2),
    "decoder": d.scan(attending, state={"h": 3}, initial=Z)(X),
    "within": d.within(d.gru(3, direction="both", initial=Z), d.abbreviate())(ARRAYS),
    "within, counted": d.within(d.conv1d(3, 2), lengths=1 + 3 * (ARRAYS[..., 0, :1] > 0))(ARRAYS),
    "within a vector": d.within(d.lstm(2), d.pool("max"))(d.vector((3, 2))),
    "crf": d.crf()(X),
    "constrained": pipe(X, d.labels(["O", "B-A", "I-A", "B-B"]), d.crf(constraints="bio"), np.exp),
    "linear recurrences": pipe(X, d.min_gru(3), d.lru(3), np.tanh, d.mamba(2)),
}


@pytest.mark.parametrize("state", [False, True])
@pytest.mark.parametrize("name", NETWORKS)
def test_ragged_batches(scope, tmp_path, random, name, state):
    assert_exports(scope, tmp_path, NETWORKS[name], random, {"other": LENGTHS[::-1]}, state)


def test_a_new_stream_takes_its_vector_once(tmp_path, random):
    model, x, z = (
        random_model(NETWORKS["from a vector"], random),
        normal(random, 2, 4, 4),
        normal(random, 2, 3),
    )
    session, pieces = exported(model, tmp_path, state=True), []
    state = {"gru.h": np.zeros((2, 2, 3), "f"), "gru.initial.taken": np.zeros((1, 2, 1), "f")}
    for piece in np.split(x, 2, axis=1):
        found = run(session, {"x": piece, "z": z, "lengths": np.array([2, 2]), **state})
        state = {key: found[f"next.{key}"] for key in state}
        pieces.append(found["y"])
    assert_close(np.concatenate(pieces, axis=1), d.predict(model, {"x": x, "z": z}))
