"""Rare mistakes with tables, windows, sources and metrics."""

import re

import numpy as np
import pandas as pd
import pytest

import dflow as d

SERIES = np.arange(12.0)
WINDOWS = d.windows(SERIES, 3, 2)
FRAME = pd.DataFrame({"a": SERIES, "b": -SERIES, "key": [1] * 6 + ["two"] * 6})
DATED = pd.DataFrame({"a": SERIES}, pd.date_range("2024-01-01", periods=12))
BOTH = d.windows([SERIES, SERIES], 3, 2)
PAIR = np.ones((2, 2, 1))

REFUSALS = {
    "has 3 labels, but 2 classes": lambda: d.perplexity([[0.1, 0.9]], ["a"], labels=list("abc")),
    "labels has a class twice": lambda: d.confusion_matrix(["a"], ["a"], labels=["a", "a"]),
    "has 2 rows, but 3 histories": lambda: d.mase(PAIR, PAIR, history=[SERIES] * 3),
    "no window of the series 1": lambda: d.mase(BOTH.y, BOTH, history=BOTH[:3]),
    "have no targets": lambda: d.mase(PAIR, PAIR, history=d.windows(SERIES, 3, 0)),
    "in every row of predicted": lambda: d.perplexity(
        [np.ones((1, 2)), np.ones((2, 3))], [[0], [0, 1]]
    ),
    "span must be above 0": lambda: d.backtest(WINDOWS, [6], span=0),
    "has no len()": lambda: len(d.shuffle(lambda: range(3))),
    "Cut a table into windows": lambda: d.shuffle(FRAME),
    "windows know their times": lambda: d.split(WINDOWS, 6, time="a"),
    "windows that have a horizon": lambda: d.backtest(d.windows(SERIES, 3, 0), [6]),
    "at any of the cut-offs": lambda: d.backtest(WINDOWS, [11], skip_gaps=True),
    "the same kind of times": lambda: d.windows([DATED, FRAME[["a"]]], 3, 2),
    "mixes types. Convert": lambda: d.windows(FRAME, 3, 2, inputs=["a"], by="key"),
    "future needs a horizon": lambda: d.windows(FRAME, 3, 0, inputs=["a"], future={"f": ["b"]}),
    "inputs names no column": lambda: d.windows(FRAME, 3, 2, inputs={}, targets=["a"]),
    "a slice, a mask or positions": lambda: WINDOWS[[[0, 1]]],
    "a column's name or position": lambda: WINDOWS.values([0.5]),
}


@pytest.mark.parametrize("message", REFUSALS)
def test_a_refusal_says_what_is_wrong(message):
    with pytest.raises(d.Error, match=re.escape(message)):
        REFUSALS[message]()


def test_no_windows_print_their_sizes():
    assert repr(WINDOWS[:0]) == "0 windows of 3 + 2 steps"


def test_a_source_is_false_only_if_it_is_known_to_be_empty():
    assert [bool(d.shuffle(each)) for each in ([], [1], lambda: [])] == [False, True, True]
