"""Own cells, against the fused ones and the float64 reference."""

import pickle

import numpy as np
import pytest
from support import assert_close, assert_matches_reference, normal, random_model
from toolz import pipe

import dflow as d

X = d.sequence(3)
DIRECTIONS = ["forward", "backward", "both", "sum"]


def lstm(width, normalised=False, dropout=0.0, **options):
    def step(x, state):
        gates = d.add(d.dense(4 * width, name="ih")(x), d.dense(4 * width, name="hh")(state["h"]))
        gates = d.layer_norm()(gates) if normalised else gates
        i, f, g, o = (
            pipe(gates, d.columns(at * width, (at + 1) * width), d.activation(kind))
            for at, kind in enumerate(["sigmoid", "sigmoid", "tanh", "sigmoid"])
        )
        c = d.add(d.multiply(f, state["c"]), d.multiply(i, d.dropout(dropout)(g)))
        h = d.multiply(o, d.activation("tanh")(c))
        return h, {"h": h, "c": c}

    return d.scan(step, state={"h": width, "c": width}, **options)


@pytest.mark.usefixtures("plan")
@pytest.mark.parametrize("direction", DIRECTIONS)
def test_an_lstm_matches_the_fused_one(scope, random, direction):
    fused = random_model(d.lstm(5, direction=direction, name="cell")(X), random)

    def renamed(params):
        names = {name: name.removeprefix("cell.").split("_") for name in params}
        return {
            f"cell.{side}.{kind}{'_reverse' * len(rest)}": params[name]
            for name, (kind, side, _, *rest) in names.items()
        }

    own = d.Model(lstm(5, direction=direction, name="cell")(X), renamed(fused.params))
    x, lengths = normal(random, 5, 12, 3), [4, 12, 0, 7, 4]
    y, first = scope.compile(fused).run(x)
    results = []
    for model in (fused, own):
        network, first = scope.compile(model), dict(first)
        _, last, pullback = network.vjp(x, lengths, first)
        gradients = pullback(y, first)
        params = gradients.params if model is own else renamed(gradients.params)
        inferred, inferred_last = network.run(x, lengths, first)
        results.append(
            {"y": inferred, "x": gradients.inputs, **params}
            | {
                f"{which} {key}": entry
                for which, state in enumerate((last, inferred_last, gradients.state))
                for key, entry in state.items()
            }
        )
    assert results[0].keys() == results[1].keys()
    for name, expected in results[0].items():
        assert_close(results[1][name], expected, what=name)


def own_cells():
    site = d.dense(2)(d.vector(2, name="site"))
    encoder = d.gru(4)(X)

    def fed_back(x, state):
        joined = d.concat(x, state["y"], state["h"], site)
        h = d.dense(4, activation="tanh")(joined)
        y = d.dense(1)(h)
        return y, {"h": h, "y": y}

    def noisy(x, state):
        lifted = pipe(d.concat(x, site), d.dropout(0.3), d.dense(2))
        h = pipe(d.add(lifted, d.dropout(0.4)(state["h"])), d.activation("tanh"))
        return h, {"h": h}

    def tied(x, state):
        layer = d.shared(d.dense(3, activation="tanh"))
        h = d.add(layer(x), layer(state["h"]))
        return h, {"h": h}

    def nd4j(x, state):
        h = d.ops.gru_cell(x, state["h"]).h
        return h, {"h": h}

    twice = d.shared(lstm(3))
    return {
        "layer-normalised": d.abbreviate()(lstm(3, normalised=True, direction="both")(X)),
        "dropout": lstm(3, dropout=0.4, direction="sum")(X),
        "lifted dropout": d.scan(noisy, state={"h": 2}, direction="both")(X),
        "fed its predictions": pipe(
            encoder,
            d.abbreviate(),
            d.repeat(3),
            d.scan(fed_back, state={"h": 4, "y": 1}, initial=d.final_state(encoder)),
        ),
        "starts a fused layer": d.lstm(2, initial=d.final_state(lstm(2)(X)))(X),
        "delay line": d.scan(lambda x, s: (s["b"], {"a": x, "b": s["a"]}), state={"a": 3, "b": 3})(
            X
        ),
        "swap": d.scan(lambda x, s: (x, {"a": s["b"], "b": s["a"]}), state={"a": 2, "b": 2})(X),
        "outer alone": d.scan(lambda x, s: (site, {"h": site}), state={"h": 2})(X),
        "outer from x": d.scan(lambda x, s: (d.add(x, d.pool("mean")(X)), s), state={"h": 2})(X),
        "shared inside": d.scan(tied, state={"h": 3}, direction="both")(X),
        "gru_cell": d.scan(nd4j, state={"h": 2})(X),
        "shared whole": pipe(X, twice, twice),
    }


@pytest.mark.parametrize("name", own_cells())
def test_own_cells(scope, random, name):
    assert_matches_reference(scope, own_cells()[name], random, [3, 5, 0, 1], seed=3)


@pytest.mark.parametrize("name", own_cells())
def test_own_cells_are_values_that_can_be_saved(tmp_path, name):
    model = d.init(own_cells()[name])
    d.save(model, tmp_path / "model")
    assert d.load(tmp_path / "model") == model == pickle.loads(pickle.dumps(model))
    assert model.blueprint == own_cells()[name] and "scan(" in repr(model)


def random_step(seed):
    """A tangle of the layers that fuse, with overlapping columns and some layers that do not."""

    def step(x, state):
        random = np.random.default_rng(seed)
        made = [x, d.dense(6)(x), d.dense(6)(state["a"]), *state.values()]

        def pick(width):
            wide = [each for each in made if each.width >= width]
            source = wide[random.integers(len(wide))]
            start = int(random.integers(source.width - width + 1))
            return source if source.width == width else d.columns(start, start + width)(source)

        kinds = ["tanh", "sigmoid", "relu", "leaky_relu", "hard_sigmoid", "gelu"]
        for _ in range(12):
            width = int(random.choice([2, 3, 6]))
            join = [d.add, d.subtract, d.multiply][random.integers(3)]
            joined = join(pick(width), pick(width if random.random() < 0.9 else 1))
            layers = [d.activation(str(random.choice(kinds))), d.affine(-0.5, 0.25), d.dense(width)]
            made.append(layers[random.choice(3, p=[0.7, 0.15, 0.15])](joined))
        bounded = d.activation("tanh")
        return d.add(pick(2), d.columns(0, 2)(made[-1])), {
            "a": bounded(pick(3)),
            "b": bounded(pick(2)),
        }

    return d.scan(step, state={"a": 3, "b": 2})


@pytest.mark.parametrize("seed", range(20))
def test_random_steps(scope, random, seed):
    assert_matches_reference(scope, random_step(seed)(X), random, [3, 4, 0, 1])


def test_a_chain_longer_than_one_formula_and_wider_than_one_tile(scope, random):
    def step(x, state):
        h = d.add(d.dense(1100)(x), state["h"])
        for _ in range(80):
            h = d.affine(0.6, 0.01)(d.add(h, d.activation("tanh")(h)))
        return h, {"h": h}

    assert_matches_reference(scope, d.scan(step, state={"h": 1100})(X), random, [2, 1])


@pytest.mark.parametrize("lengths", [[0, 0], [1]], ids=str)
def test_the_shortest_batches(scope, random, lengths):
    assert_matches_reference(scope, lstm(2)(X), random, lengths)
    assert scope.compile(d.init(lstm(2)(X)))([]) == []


def test_a_running_sum_in_pieces(scope):
    calls = []

    def step(x, state):
        calls.append(x.width)
        total = d.add(x, state["total"])
        return total, {"total": total}

    network = scope.compile(d.init(d.scan(step, state={"total": 1})(d.sequence(1))))
    _, state = network.run([[[1], [2]]])
    assert network.run([[[3], [4]]], state=state)[0][0].tolist() == [[6], [10]]
    assert calls == [1]


def test_what_does_not_depend_on_the_state_runs_once(scope):
    explained = scope.compile(d.init(lstm(4)(X))).explain(np.ones((2, 9, 3)))
    assert sum(each.calls for each in explained if each.primitive == "matmul") == 1 + 9
    # All the rest is one formula before the dropout, and one after.
    assert sum(each.calls for each in explained if each.primitive == "evaluate") == 2 * 9


@pytest.mark.usefixtures("start")
def test_inference_keeps_no_step():
    with d.scope() as scope:
        network, before = scope.compile(d.init(lstm(32)(X))), d.memory()
        y = network(np.ones((8, 2000, 3)))
        assert d.memory() - before < 5 * y.nbytes  # The lifted product alone would be 4 of these.


def test_training_with_truncation_and_a_frozen_part(random):
    model, x = d.init(lstm(3)(X)), normal(random, 4, 20, 3)
    options = {"loss": "mse", "optimizer": d.adam(0.05), "truncate": 5, "frozen": "scan.hh"}
    trained = d.fit(model, x, np.tanh(x) / 2, **options, epochs=20)
    assert trained.history[-1]["loss"] < trained.history[0]["loss"] / 4
    same = [name for name in model.params if (model.params[name] == trained.params[name]).all()]
    assert same == ["scan.hh.weight", "scan.hh.bias"]


OUTSIDE = d.shared(d.dense(3))


@pytest.mark.parametrize(
    ("step", "message"),
    [
        (lambda x, s: x, r"return \(y, state\)"),
        (lambda x, s: (x, {"c": x}), r"keys \['h'\], got \['c'\]"),
        (lambda x, s: (None, s), "takes a blueprint"),
        (lambda x, s: (x, x), "got a state of type Blueprint"),
        (lambda x, h, c: (x, h), "two arguments"),
        (lambda x, s: (s["c"], s), r"declares \['h'\]"),
        (lambda x, s: (d.subtract(1, x), s), "as in 1 - x"),
        (lambda x, s: (d.concat(x, s), s), r"state\['h'\]"),
        (lambda x, s: (x, {"h": d.dense(4)(x)}), r"keep state\['h'\] at width 3, got 4"),
        (lambda x, s: (d.pool("sum")(d.repeat(2)(x)), s), "works on vectors"),
        (lambda x, s: (d.sequence(1, name="z"), s), "works on vectors"),
        (lambda x, s: (d.lstm(2)(x), s), "expects a sequence"),
        (lambda x, s: (OUTSIDE(x), s), "both inside the step of 'scan' and outside"),
    ],
)
def test_a_wrong_step_is_named(step, message):
    with pytest.raises(d.Error, match=message):
        d.init(pipe(X, OUTSIDE, d.scan(step, state={"h": 3})))


@pytest.mark.parametrize("state", [{}, 64, {"h": 0}, {"a.b": 1}], ids=str)
def test_a_wrong_state_is_named(state):
    with pytest.raises(d.OptionError, match="state"):
        d.scan(lambda x, s: (x, s), state=state)
