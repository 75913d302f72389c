import re
import time

import numpy as np
import pytest
from toolz import pipe

import dflow as d


def test_each_layer_says_what_ran(scope):
    blueprint = pipe(d.tokens(5), d.embedding(8), d.gru(16), d.pool("max"), d.dense(4))
    network = scope.compile(d.init(blueprint))
    start = time.perf_counter()
    explained = network.explain([[1, 2, 3], [4]])
    assert 0 < sum(each.seconds for each in explained) < time.perf_counter() - start
    found = {(each.layer, each.primitive): each for each in explained}
    assert found["gru", "lbr_gru"].calls == 1
    assert {("embedding", "gather"), ("pool", "maximum"), ("dense", "matmul")} <= found.keys()
    assert re.search(r"^gru +lbr_gru +native:\w+ +packed +1 +[\d,.]+$", repr(explained), re.M)
    with pytest.raises(d.ShapeError):
        network.explain(np.ones((1, 2, 3)))


@pytest.mark.parametrize(
    ("layer", "primitives"),
    [
        (d.lstm(128, layers=2, direction="both"), {"lstm": 4}),
        (d.gru(5, reset="before"), {"vanilla_gru": 1}),
        (d.rnn(5, activation="sigmoid"), {"vanilla_rnn": 1}),
        (d.lstm(4, peephole=True), {"matmul": 1 + 9}),
    ],
)
def test_a_built_in_cell_takes_one_call_for_each_sweep(layer, primitives):
    with d.scope(threads=1) as scope:
        network = scope.compile(d.init(layer(d.sequence(3))))
        explained = network.explain([np.ones((length, 3)) for length in (9, 3, 4)])
    kinds = ("lstm", "vanilla_gru", "vanilla_rnn", "matmul")
    assert {
        each.primitive: each.calls for each in explained if each.primitive in kinds
    } == primitives
