"""Rare mistakes in running a model."""

import copy
import re

import numpy as np
import pytest

import dflow as d

GRU = d.init(d.gru(2)(d.sequence(1)))
DENSE = d.init(d.dense(2)(d.vector(1)))
WORDS = d.init(d.embedding(2)(d.tokens(["1", "a"])))
DATES = np.array(["2024-01-01"], "datetime64[D]")[:, None]

REFUSALS = {
    "no input is a sequence": lambda scope: scope.compile(DENSE)(np.ones((2, 1)), [1, 1]),
    "a function that gives seconds": lambda scope: scope.compile(GRU).keyed_streams(clock=5),
    "Take a snapshot instead": lambda scope: copy.copy(scope.compile(GRU).keyed_streams()),
    "one item for each step": lambda scope: scope.compile(GRU).stream({"x": [[1.0]]}),
    "Leave lengths out": lambda _: d.predict(GRU, d.windows(np.arange(6), 3, 1), [3, 3, 3]),
    "Add the last axis": lambda scope: scope.compile(d.init(d.dense(1)(d.vector((2, 1)))))(
        np.ones((3, 2))
    ),
    "If it is one example, wrap it": lambda scope: scope.compile(GRU)(np.ones((48, 1))),
    "and unflatten(steps)": lambda _: d.fit(
        d.init(d.gru(1)(d.sequence(1))), d.windows(np.arange(9), 3, 2), loss="mse"
    ),
    "In batch 0 of the source: y": lambda _: d.fit(GRU, d.windows(np.arange(9), 3, 2), loss="mse"),
    "types that do not go together": lambda scope: scope.compile(GRU)([np.ones((1, 1)), DATES]),
    "got 'a'": lambda scope: scope.compile(GRU)([np.ones((1, 1)), np.array([["a"]])]),
    "got 1.5": lambda scope: scope.compile(WORDS)([["a"], [1.5]]),
}


@pytest.mark.parametrize("message", REFUSALS)
def test_a_refusal_says_what_is_wrong(scope, message):
    with pytest.raises(d.Error, match=re.escape(message)):
        REFUSALS[message](scope)


def test_streams_and_pullbacks_print_their_sizes(scope):
    network = scope.compile(GRU)
    streams = network.keyed_streams()
    streams.step(["a", "b", "a"], np.ones((3, 1)))
    assert "'keys': 2" in repr(streams)
    assert "a batch of 3" in repr(network.vjp(np.ones((3, 4, 1)))[-1])
