"""What the operators refuse, and how long a reserve lives."""

import gc
import pickle
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from support import assert_close, normal
from support.reference import float64

import dflow as d
from dflow import ops


def zeros(*shape):
    return np.zeros(shape, np.float32)


@pytest.fixture
def inputs(random):
    """For two layers of five units."""
    return {
        "input": normal(random, 4, 3, 6),
        "input_h": normal(random, 2, 3, 5),
        "input_c": normal(random, 2, 3, 5),
        "params": 0.4 * normal(random, 500),
        "sequence_lengths": [4, 0, 2],
    }


def backprop(inputs, forward, **changes):
    gradients = {f"{name}_backprop": getattr(forward, name) for name in forward._fields[:3]}
    return ops.cudnn_rnn_backprop(**inputs | forward._asdict() | gradients | changes)


def memory():
    gc.collect()
    return d.memory()


@pytest.mark.parametrize(
    "make",
    [
        ops.GRUWeights,
        ops.ReserveSpace,
        lambda: ops.GRUWeights(1, 2, 3, 4, 5),
        lambda: ops.GRUWeights(1, 2, 3, bias=4),
    ],
)
def test_a_class_called_with_the_wrong_arguments(make):
    with pytest.raises(d.OptionError, match="takes"):
        make()


def test_weights_are_a_named_tuple():
    weights = ops.GRUWeights(1, 2, c_bias=4, ru_bias=3)
    copy = pickle.loads(pickle.dumps(weights._replace(c_bias=5)))
    assert repr(copy) == "GRUWeights(ru_weight=1, c_weight=2, ru_bias=3, c_bias=5)"


@pytest.mark.parametrize(
    ("changes", "kind", "message"),
    [
        ({"rnn_mode": "LSTM"}, d.OptionError, "rnn_mode must be one of"),
        ({"input_mode": "skip"}, d.OptionError, "input_mode must be one of"),
        ({"direction": "both"}, d.OptionError, "direction must be one of"),
        ({"dropout": 1}, d.OptionError, "below 1"),
        ({"seed2": 2**31}, d.OptionError, "seed2 must be"),
        ({"num_proj": -1}, d.OptionError, "num_proj must be"),
        ({"is_training": "no"}, d.OptionError, "True or False"),
        ({"timemajor": False}, d.OptionError, "Did you mean 'time_major'"),
        ({"num_proj": 2, "rnn_mode": "gru"}, d.Error, "num_proj needs rnn_mode 'lstm'"),
        ({"num_proj": 2}, d.ShapeError, r"input_h expects shape \[2, 3, 2\]"),
        ({"num_proj": 6, "input_h": zeros(2, 3, 6)}, d.ShapeError, "at most num_units, 5"),
        ({"input_mode": "skip_input"}, d.ShapeError, "as wide as num_units, 5, got 6"),
        ({"time_major": False}, d.ShapeError, r"is read as \[batch, time, width\]"),
        ({"input": zeros(4, 3)}, d.ShapeError, r"input expects shape \[time, batch, width\]"),
        ({"input": zeros(4, 3, 6) + np.nan}, d.ShapeError, "input expects numbers that are finite"),
        ({"input": np.zeros((4, 3, 6), np.int32)}, d.ShapeError, "got int32"),
        ({"input": zeros(4, 3, 0)}, d.ShapeError, "input_size=0"),
        ({"input_h": zeros(2, 2, 5)}, d.ShapeError, r"input_h expects shape \[2, 3, 5\]"),
        ({"input_h": zeros(3, 3, 5), "direction": "bidirectional"}, d.ShapeError, "two slices"),
        ({"input_h": zeros(0, 3, 5), "rnn_mode": "gru"}, d.ShapeError, "num_layers=0"),
        ({"input_c": 0}, d.ShapeError, r"input_c expects shape \[2, 3, 5\]"),
        ({"input_c": None}, d.Error, "input_c is required"),
        ({"params": zeros(499)}, d.ShapeError, r"params expects shape \[500\] .*num_layers=2"),
        ({"sequence_lengths": [4, 2]}, d.ShapeError, "expects 3 lengths"),
        ({"sequence_lengths": [4, 5, 2]}, d.ShapeError, "got 5 in row 1"),
        ({"sequence_lengths": [4, -1, 2]}, d.ShapeError, "got -1 in row 1"),
        ({"sequence_lengths": [4, 2**32, 2]}, d.ShapeError, "32-bit integers"),
        ({"sequence_lengths": [4, 1.5, 2]}, d.ShapeError, "32-bit integers"),
    ],
)
def test_the_forward_pass_refuses(inputs, changes, kind, message):
    with pytest.raises(kind, match=message):
        ops.cudnn_rnn(**inputs | changes)


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"rnn_mode": "gru"}, "made with rnn_mode=lstm, got gru"),
        ({"input_mode": "auto_select"}, "made with input_mode="),
        ({"direction": "bidirectional"}, "made with direction="),
        ({"dropout": 0.5}, "made with dropout="),
        ({"seed": 1}, "made with seed=0"),
        ({"seed2": 1}, "made with seed2=0"),
        ({"num_proj": 5}, "made with num_proj="),
        ({"time_major": False}, "made with time_major="),
        ({"input": zeros(4, 3, 6)}, "a different input\\."),
        ({"input_h": zeros(2, 3, 5)}, "a different input_h"),
        ({"input_c": zeros(2, 3, 5)}, "a different input_c"),
        ({"params": zeros(500)}, "a different params"),
        ({"sequence_lengths": [4, 1, 2]}, "a different sequence_lengths"),
        ({"output": zeros(3, 4, 5)}, "output expects shape"),
        ({"output_backprop": zeros(3, 4, 5)}, "output_backprop expects shape"),
        ({"output_c_backprop": 0}, "output_c_backprop expects shape"),
        ({"reserve_space": zeros()}, "is_training=True"),
    ],
)
def test_the_backward_pass_refuses(inputs, changes, message):
    with pytest.raises(d.Error, match=message):
        backprop(inputs, ops.cudnn_rnn(**inputs), **changes)


def test_the_conversions_refuse():
    weights, biases = ops.cudnn_rnn_params_to_canonical(2, 5, 6, zeros(500))
    transposed = [weight.T for weight in weights]
    to_params = ops.cudnn_rnn_canonical_to_params
    for message, call in {
        "weights expects 16 arrays": lambda: to_params(2, 5, 6, weights[1:], biases),
        "biases expects 16 arrays": lambda: to_params(2, 5, 6, weights, []),
        r"weights\[0\] expects shape \[5, 6\]": lambda: to_params(2, 5, 6, transposed, biases),
        r"\[500\]": lambda: ops.cudnn_rnn_params_to_canonical(2, 5, 6, zeros(501)),
        "num_layers=1001": lambda: ops.cudnn_rnn_params_size(1001, 5, 6),
        "narrower": lambda: ops.cudnn_rnn_params_size(1, 2**31 - 1, 6),
    }.items():
        with pytest.raises(d.ShapeError, match=message):
            call()


def test_another_type_is_computed_in_float32_with_a_warning(inputs):
    with pytest.warns(UserWarning, match="cudnn_rnn computes in float32, but input is float64"):
        wide = ops.cudnn_rnn(**inputs | {"input": float64(inputs["input"])}).output
    assert wide.dtype == np.float64
    assert np.array_equal(wide, ops.cudnn_rnn(**inputs).output)


def test_a_reserve_keeps_its_own_scope_until_dropped(inputs):
    before = memory()
    ops.cudnn_rnn(**inputs, is_training=False)
    with pytest.raises(d.ShapeError) as failure:
        ops.cudnn_rnn(**inputs, rnn_mode="gru")
    assert d.memory() == before, failure
    forward = ops.cudnn_rnn(**inputs)
    assert memory() > before
    assert backprop(inputs, forward).params_backprop.any()
    del forward
    assert d.memory() == before


def test_a_scope_does_not_grow(inputs):
    with d.scope() as scope:

        def both():
            backprop(inputs, ops.cudnn_rnn(**inputs, scope=scope))
            ops.cudnn_rnn(**inputs, is_training=False, scope=scope)
            return d.memory()

        memory()
        both()
        assert both() == both()


def test_a_closed_or_foreign_reserve_is_refused(inputs, scope):
    with d.scope() as other:
        forward = ops.cudnn_rnn(**inputs, scope=other)
        with pytest.raises(d.OptionError, match="another scope"):
            backprop(inputs, forward, scope=scope)
    with pytest.raises(d.ClosedError, match="reserve_space is closed"):
        backprop(inputs, forward)
    for given in (None, scope):
        forward = ops.cudnn_rnn(**inputs, scope=given)
        with pytest.raises(d.OptionError, match="pickled"):
            pickle.dumps(forward)
        forward.reserve_space.close()
        with pytest.raises(d.ClosedError, match="reserve_space is closed"):
            backprop(inputs, forward)


def test_threads_share_a_reserve(inputs):
    forward = ops.cudnn_rnn(**inputs, dropout=0.5)
    with ThreadPoolExecutor(3) as pool:
        first, *rest = pool.map(lambda _: backprop(inputs, forward, dropout=0.5), range(9))
    for gradients in rest:
        assert_close(gradients.params_backprop, first.params_backprop, tolerance=0)


def test_gru_weights_come_from_a_mapping():
    with pytest.raises(d.OptionError, match=r"Pass model\.params"):
        ops.GRUWeights.from_params(d.init(d.gru(2)(d.sequence(3))))


def test_a_reserve_prints_its_scope(scope):
    x, h = np.ones((5, 2, 3), np.float32), np.zeros((1, 2, 4), np.float32)
    params = np.ones(ops.cudnn_rnn_params_size(1, 4, 3), np.float32)
    reserve = ops.cudnn_rnn(x, h, h, params, [5, 2], scope=scope).reserve_space
    assert repr(reserve) == f"ReserveSpace in {scope!r}"
