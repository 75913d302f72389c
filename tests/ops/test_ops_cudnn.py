"""cudnn_rnn and its gradient, against a float64 oracle that reads `params` by its own count."""

import itertools
from dataclasses import dataclass, field

import numpy as np
import pytest
from support import LENGTHS, assert_close, assert_slope, normal, reference
from support.reference import float64

from dflow import Error, ops

UNITS, STEPS = 5, 7
GATES = {"rnn_relu": 1, "rnn_tanh": 1, "gru": 3, "lstm": 4}
DIRECTIONS = ["unidirectional", "bidirectional"]


@dataclass
class Case:
    """A network, by TensorFlow's definition."""

    width: int = 3
    layers: int = 2
    lengths: list = field(default_factory=lambda: LENGTHS)
    options: dict = field(default_factory=dict)

    def __post_init__(self):
        self.mode = self.options.get("rnn_mode", "lstm")
        self.sides = 2 if self.options.get("direction") == "bidirectional" else 1
        self.hidden = self.options.get("num_proj") or UNITS
        self.time_major = self.options.get("time_major", True)
        linear = self.options.get("input_mode", "linear_input") == "linear_input"
        self.skips = not linear and self.width == UNITS

    def shapes(self):
        """Those of the canonical weights, and of the biases."""
        weights, gates = [], GATES[self.mode]
        for layer in range(self.layers):
            width = self.sides * self.hidden if layer else self.width
            inputs = [] if self.skips and not layer else [(UNITS, width)] * gates
            projection = [(self.hidden, UNITS)] * (self.hidden < UNITS)
            weights += (inputs + [(UNITS, self.hidden)] * gates + projection) * self.sides
        return weights, [(UNITS,)] * (2 * gates * self.layers * self.sides)

    def canonical(self, params):
        weights, biases = self.shapes()
        pieces = np.split(params, np.cumsum([np.prod(shape) for shape in weights + biases])[:-1])
        arrays = [p.reshape(shape) for p, shape in zip(pieces, weights + biases, strict=True)]
        return arrays[: len(weights)], arrays[len(weights) :]

    def inputs(self, random):
        def array(depth, width):
            rows = len(self.lengths)
            return normal(random, *((depth, rows) if self.time_major else (rows, depth)), width)

        size = sum(np.prod(shape) for shapes in self.shapes() for shape in shapes)
        depth = self.layers * self.sides
        memory = array(depth, UNITS) if self.mode == "lstm" else np.zeros((), np.float32)
        params = 0.4 * normal(random, size)
        return [array(STEPS, self.width), array(depth, self.hidden), memory, params]

    def cells(self, params):
        weights, biases = map(iter, self.canonical(params))
        gates = GATES[self.mode]

        def take(source, count=gates):
            return np.concatenate(list(itertools.islice(source, count)))

        for index in range(self.layers * self.sides):
            skipped = self.skips and index < self.sides
            yield {
                "weight_ih": np.tile(np.eye(UNITS), (gates, 1)) if skipped else take(weights),
                "weight_hh": take(weights),
                "weight_hr": take(weights, 1) if self.hidden < UNITS else None,
                "bias_ih": take(biases),
                "bias_hh": take(biases),
            }

    def drop(self, x, layer, row):
        rate = self.options.get("dropout", 0) * self.options.get("is_training", True)
        if not rate or not layer or not len(x):
            return x
        seed = self.options.get("seed", 0) % 2**32 * 2**32 + self.options.get("seed2", 0) % 2**32
        name, units = f"cudnn_rnn/{layer}", x.shape[1]
        mask = [reference.kept(seed, 0, name, row, step, units, rate) for step in range(len(x))]
        return x * mask / (1 - rate)

    def expect(self, x, h, c, params):
        x, cells = float64(x), list(self.cells(float64(params)))
        x = x if self.time_major else x.swapaxes(0, 1)
        given = [h, c] if self.mode == "lstm" else [h]
        states = [
            np.array(each, float).reshape(len(cells), len(self.lengths), -1) for each in given
        ]
        kind, _, activation = self.mode.partition("_")
        formula = {"peephole": False, "projection": self.hidden < UNITS, "reset": "after"}
        formula |= {"activation": activation, "alpha": None}
        output = np.zeros((STEPS, len(self.lengths), self.sides * self.hidden))
        for row, length in enumerate(self.lengths):
            below = x[:length, row]
            for layer in range(self.layers):
                below, above = self.drop(below, layer, row), output[:length, row].copy()
                for side in range(self.sides):
                    depth = layer * self.sides + side
                    for step in range(length)[:: 1 - 2 * side]:
                        before = [state[depth, row] for state in states]
                        after = reference.CELLS[kind](
                            cells[depth].get, formula, below[step], *before
                        )
                        for state, value in zip(states, after, strict=True):
                            state[depth, row] = value
                        above[step, side * self.hidden : (side + 1) * self.hidden] = after[0]
                below = above
            output[:length, row] = below
        last = [state.reshape(each.shape) for state, each in zip(states, given, strict=True)]
        return [output if self.time_major else output.swapaxes(0, 1), *last, np.zeros(())][:3]


def check(scope, random, **settings):
    sizes = {key: settings.pop(key) for key in ("width", "layers", "lengths") if key in settings}
    case = Case(**sizes, options=settings)
    inputs = case.inputs(random)
    *outputs, reserve, host = ops.cudnn_rnn(*inputs, case.lengths, **settings, scope=scope)
    for actual, expected in zip(outputs, case.expect(*inputs), strict=True):
        assert_close(actual, expected)

    given = [normal(random, *output.shape) for output in outputs]
    arguments = (*inputs, case.lengths, *outputs, *given, reserve, host)
    gradients = ops.cudnn_rnn_backprop(*arguments, **settings)
    for position, gradient in enumerate(gradients):

        def total(at, position=position):
            results = case.expect(*inputs[:position], at, *inputs[position + 1 :])
            return sum((a * b).sum() for a, b in zip(results, given, strict=True))

        assert_slope(total, inputs[position], gradient, random, gradients._fields[position])
    again = ops.cudnn_rnn_backprop(*arguments, **settings, scope=scope)
    for first, second in zip(gradients, again, strict=True):
        np.testing.assert_array_equal(first, second)


@pytest.mark.parametrize("time_major", [True, False])
@pytest.mark.parametrize("direction", DIRECTIONS)
@pytest.mark.parametrize(
    ("input_mode", "width"),
    [("linear_input", UNITS), ("skip_input", UNITS), ("auto_select", UNITS), ("auto_select", 3)],
)
@pytest.mark.parametrize("rnn_mode", GATES)
def test_every_mode(scope, random, rnn_mode, input_mode, width, direction, time_major):
    options = {"input_mode": input_mode, "direction": direction, "time_major": time_major}
    check(scope, random, width=width, rnn_mode=rnn_mode, **options)


@pytest.mark.parametrize("direction", DIRECTIONS)
@pytest.mark.parametrize(
    "settings",
    [
        {"num_proj": 2},
        {"num_proj": 2, "time_major": False, "input_mode": "skip_input", "width": UNITS},
        {"num_proj": UNITS},
        {"num_proj": 2, "dropout": 0.3, "seed": 7, "seed2": -9},
        {"rnn_mode": "gru", "dropout": 0.5, "layers": 3, "time_major": False},
        {"rnn_mode": "rnn_relu", "dropout": 0.5, "seed": -(2**31), "seed2": 2**31 - 1},
        {"dropout": 0.5, "layers": 1},
        {"lengths": [0, 0, 0]},
        {"lengths": [STEPS]},
    ],
    ids=str,
)
def test_projection_dropout_and_lengths(scope, random, settings, direction):
    check(scope, random, direction=direction, **settings)


@pytest.mark.parametrize("rnn_mode", GATES)
def test_inference_drops_nothing(random, rnn_mode):
    case = Case(options={"rnn_mode": rnn_mode, "dropout": 0.5, "is_training": False})
    inputs = case.inputs(random)
    *outputs, reserve, host = ops.cudnn_rnn(*inputs, LENGTHS, **case.options)
    for actual, expected in zip(outputs, case.expect(*inputs), strict=True):
        assert_close(actual, expected)
    assert (reserve.shape, host.shape, host.dtype) == ((), (), np.int8)


def test_padding_is_never_read(random):
    x, *rest = Case().inputs(random)
    padding = np.arange(STEPS)[:, None] >= LENGTHS

    def both_passes(filler):
        x[padding] = filler
        *outputs, reserve, host = ops.cudnn_rnn(x, *rest, LENGTHS)
        d_y = np.where(padding[..., None], np.float32(filler), outputs[0])
        given = (*outputs, d_y, None, None, reserve, host)
        return [outputs[0], *ops.cudnn_rnn_backprop(x, *rest, LENGTHS, *given)]

    clean = both_passes(0)
    assert not clean[0][padding].any() and not clean[1][padding].any()
    for actual, expected in zip(both_passes(np.nan), clean, strict=True):
        assert_close(actual, expected, tolerance=0)


@pytest.mark.parametrize(("steps", "lengths"), [(0, [0, 0]), (4, [])])
def test_empty_batches(random, steps, lengths):
    x, h = normal(random, steps, len(lengths), 3), normal(random, 2, len(lengths), UNITS)
    inputs = x, h, h, Case().inputs(random)[3], lengths
    y, last_h, last_c, reserve, host = ops.cudnn_rnn(*inputs)
    gradients = ops.cudnn_rnn_backprop(*inputs, y, last_h, last_c, y, h, None, reserve, host)
    assert y.shape == (steps, len(lengths), UNITS)
    assert np.array_equal(last_h, h) and np.array_equal(gradients.input_h_backprop, h)
    assert not gradients.params_backprop.any()


@pytest.mark.parametrize("direction", DIRECTIONS)
@pytest.mark.parametrize("input_mode", ["linear_input", "skip_input"])
@pytest.mark.parametrize(
    "cell", [*({"rnn_mode": mode} for mode in GATES), {"num_proj": 2}], ids=str
)
def test_canonical_form(random, cell, input_mode, direction):
    options = {**cell, "input_mode": input_mode, "direction": direction}
    case = Case(width=UNITS if input_mode == "skip_input" else 3, layers=3, options=options)
    params, sizes = case.inputs(random)[3], (3, UNITS, case.width)
    assert ops.cudnn_rnn_params_size(*sizes, **options) == len(params)
    canonical = ops.cudnn_rnn_params_to_canonical(*sizes, params, **options)
    for actual, expected in zip(canonical, case.canonical(params), strict=True):
        assert [array.tolist() for array in actual] == [array.tolist() for array in expected]
    assert np.array_equal(ops.cudnn_rnn_canonical_to_params(*sizes, *canonical, **options), params)


def test_outputs_swapped_with_their_gradients_are_refused(random):
    params = normal(random, ops.cudnn_rnn_params_size(1, 4, 3))
    inputs = (
        normal(random, 5, 2, 3),
        normal(random, 1, 2, 4),
        normal(random, 1, 2, 4),
        params,
        [5, 2],
    )
    *outputs, reserve, host = ops.cudnn_rnn(*inputs)
    gradients = [normal(random, *output.shape) for output in outputs]
    with pytest.raises(Error, match="outputs come first"):
        ops.cudnn_rnn_backprop(*inputs, *gradients, *outputs, reserve, host)
