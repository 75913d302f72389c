"""Random data for any blueprint, and comparisons with the reference."""

import json
import subprocess
import sys
import textwrap
from pathlib import Path

import numpy as np

import dflow as d
from support import reference
from support.reference import float64

ROOT = Path(__file__).parents[2]
LENGTHS = [3, 6, 0, 1, 6, 4]


def assert_close(actual, expected, tolerance=1e-5, what=""):
    """Within a share of the largest expected value, or of 1 if that is smaller."""
    expected = np.asarray(expected)
    assert np.shape(actual) == expected.shape, what
    bound = tolerance * max(1, abs(expected).max(initial=0))
    np.testing.assert_allclose(actual, expected, rtol=0, atol=bound, equal_nan=False, err_msg=what)


def normal(random, *shape):
    return random.standard_normal(shape, np.float32)


def random_model(blueprint, random):
    """No parameter is zero or one, unlike some of those that `init` makes."""
    params = d.init(blueprint).params
    return d.Model(blueprint, {name: 0.5 * normal(random, *params[name].shape) for name in params})


def random_inputs(blueprint, random, lengths=LENGTHS):
    """A list of rows for each input. `lengths` may be a dict by name."""
    x = {}
    for node in json.loads(blueprint.to_json())["nodes"]:
        name, kind, options = node["name"], node["kind"], node["options"]
        if kind not in ("sequence", "vector", "tokens", "category"):
            continue
        own = lengths.get(name, LENGTHS) if isinstance(lengths, dict) else lengths
        shapes = [(length,) if kind in ("sequence", "tokens") else () for length in own]
        if "width" in options:
            dims = *options.get("leading", ()), options["width"]
            x[name] = [normal(random, *shape, *dims) for shape in shapes]
        else:
            words = options["vocabulary"]
            choices = np.array([*words, "unseen"]) if isinstance(words, list) else np.arange(words)
            x[name] = [choices[random.integers(len(choices), size=shape)] for shape in shapes]
    return x


def pad(rows, filler=0.0, steps=None):
    steps = steps or max(map(len, rows))
    padded = np.full((len(rows), steps, *rows[0].shape[1:]), filler)
    for target, row in zip(padded, rows, strict=True):
        target[: len(row)] = row
    return padded


def assert_slope(function, point, gradient, random, what):
    """The gradient agrees with central differences of a float64 function, in random directions."""
    point = float64(point)
    assert gradient.shape == point.shape, what
    for direction in random.standard_normal((2, *point.shape)):
        expected = (function(point + 1e-7 * direction) - function(point - 1e-7 * direction)) / 2e-7
        bound = 1e-4 * max(1, np.linalg.norm(gradient))
        assert abs((gradient * direction).sum() - expected) <= bound, what


def assert_matches_reference(scope, blueprint, random, lengths=LENGTHS, seed=None):
    """Output, last state, and the gradient of every parameter, input and state entry."""
    model, noise = random_model(blueprint, random), None if seed is None else (seed, 0)
    x = random_inputs(blueprint, random, lengths)
    network = scope.compile(model)

    def by_name(y):
        return y if isinstance(y, dict) else {"y": y}

    def expect(params, x, state, noise=noise):
        rows, last = reference.run(blueprint, params, x, state, noise)
        return {name: [by_name(row)[name] for row in rows] for name in by_name(rows[0])}, last

    def compare(actual, expected):
        assert actual[1].keys() == expected[1].keys()
        for name, entry in expected[1].items():
            assert_close(actual[1][name], entry, what=name)
        for name, rows in expected[0].items():
            for got, wanted in zip(by_name(actual[0])[name], rows, strict=True):
                assert_close(got, wanted, what=name)

    y, last = network.run(x)
    compare((y, last), expect(model.params, x, {}, noise=None))

    # The first entry is left out, so that a missing one is tested beside those that are given.
    first = {name: normal(random, *last[name].shape) for name in list(last)[1:]}
    if len(last) == 1:
        first = {name: normal(random, *last[name].shape) for name in last}
    y, last, pullback = network.vjp(x, state=first, seed=seed)
    compare((y, last), expect(model.params, x, first))

    d_y = {name: [normal(random, *row.shape) for row in rows] for name, rows in by_name(y).items()}
    d_state = {name: normal(random, *entry.shape) for name, entry in last.items()}
    gradients = pullback(d_y if isinstance(y, dict) else d_y["y"], d_state)

    def total(params=model.params, x=x, state=first):
        outputs, last = expect(params, x, state)
        pairs = [pair for name in d_y for pair in zip(outputs[name], d_y[name], strict=True)]
        return sum((a * b).sum() for a, b in [*pairs, *((last[key], d_state[key]) for key in last)])

    assert gradients.params.keys() == model.params.keys()
    for name, value in model.params.items():
        assert_slope(
            lambda at, name=name: total(params={**model.params, name: at}),
            value,
            gradients.params[name],
            random,
            name,
        )
    for name, value in first.items():
        assert_slope(
            lambda at, name=name: total(state={**first, name: at}),
            value,
            gradients.state[name],
            random,
            name,
        )
    for name, rows in x.items():
        if rows[0].dtype != np.float32:
            assert gradients.inputs[name] is None
            continue
        cuts = np.cumsum([len(row) for row in rows])[:-1]
        assert_slope(
            lambda at, name=name, cuts=cuts: total(x={**x, name: np.split(at, cuts)}),
            np.concatenate(rows),
            np.concatenate(gradients.inputs[name]),
            random,
            name,
        )
    network.close()


PRELUDE = """
import numpy as np
from toolz import pipe
import dflow as d
"""


def python_command(code, python=sys.executable):
    return [str(python), "-c", PRELUDE + textwrap.dedent(code)]


def run_command(command, **options):
    """The standard output of a command that must succeed."""
    result = subprocess.run(command, capture_output=True, text=True, timeout=900, **options)
    assert result.returncode == 0, result.stdout + result.stderr
    return result.stdout


def run_python(code, **options):
    return run_command(python_command(code), **options)


def assert_streams(scope, model, x, **vectors):
    """Steps, pieces and keyed streams all give what the padded sequences of input x do whole."""
    network = scope.compile(model)
    whole, state, keyed = network({"x": x, **vectors}), None, network.keyed_streams()
    for step in range(x.shape[1]):
        event = {"x": x[:, step], **vectors}
        y, state = network.step(event, state)
        assert_close(y, whole[:, step])
        assert_close(keyed.step(list(map(str, range(len(x)))), event), whole[:, step])
    state, pieces = None, []
    for piece in np.split(x, [1, 1, 4], axis=1):
        y, state = network.run({"x": piece, **vectors}, state=state)
        pieces.append(y)
    assert_close(np.concatenate(pieces, axis=1), whole)


def reloaded(model, folder):
    d.save(model, folder / "model")
    loaded = d.load(folder / "model")
    assert loaded == model
    return loaded
