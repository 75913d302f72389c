import re
import time

import numpy as np
import pytest
from support import forced, run_python
from toolz import pipe

import dflow as d


def test_each_layer_says_what_ran(scope):
    blueprint = pipe(d.tokens(5), d.embedding(8), d.gru(16), d.pool("max"), d.dense(4))
    network = scope.compile(d.init(blueprint))
    start = time.perf_counter()
    with forced("fused"):
        explained = network.explain([[1, 2, 3], [4]])
    assert 0 < sum(each.seconds for each in explained) < time.perf_counter() - start
    found = {(each.layer, each.primitive): each for each in explained}
    # One block has both rows, and one the longer alone.
    assert sum(each.calls for each in explained if each.primitive == "lbr_gru") == 2
    assert found["embedding", "gather"].implementation == "java"
    assert {("pool", "maximum"), ("dense", "matmul")} <= found.keys()
    assert re.search(r"^gru +lbr_gru +\S+ +ld\w+ +[12] +[\d,.]+$", repr(explained), re.M)
    with pytest.raises(d.ShapeError):
        network.explain(np.ones((1, 2, 3)))


def test_it_agrees_with_onednns_own_log(monkeypatch):
    monkeypatch.setenv("ONEDNN_VERBOSE", "profile_exec")
    output = run_python("""
        layers = d.lstm(32), d.gru(8), d.dense(4, activation="relu")
        network = d.scope().compile(d.init(pipe(d.sequence(20), *layers)))
        for each in network.explain(np.ones((4, 4, 20))):
            if each.implementation != "java":
                print("explained", each.implementation, each.layout)
    """)
    explained = re.findall(r"^explained (\S+) (\S+)$", output, re.M)
    logged = re.findall(r"exec,cpu,(?:rnn|matmul|eltwise),([^,]+),(.*)", output)[-4:]
    assert [name for name, _ in explained] == [name for name, _ in logged]
    for (_, layout), (_, details) in zip(explained[:2], logged, strict=False):
        neutral = layout.translate(str.maketrans("ldigoLDIGO", "abcdeABCDE"))
        assert re.search(rf"wei_iter:f32:\w*:blocked:{neutral}:", details)
