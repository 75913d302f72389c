"""Every way of running a call gives the same answer, and each is taken where it should be."""

import numpy as np
import pytest
from support import assert_close, assert_slope, normal, random_inputs, random_model, reference
from support.networks import CELLS
from support.plans import FIXED, PLANS, planned
from toolz import pipe

import dflow as d
from dflow._jvm.start import connect

# The other plans are compared with "stepped", and that one with the float64 reference.
OTHERS = [plan for plan in PLANS if plan != "stepped"]
LENGTHS = [[9, 2, 0, 14, 5, 5, 1], [0, 0, 6], [40, 1, 1, 1], [3, 3]]


def tangled():
    """Dropout in every place that it can be, with state, a change of length and two outputs."""
    words = d.embedding(3, word_dropout=0.3)(d.tokens(7, name="words"))

    def step(x, state):
        h = pipe(
            d.concat(d.dropout(0.2)(x), state["h"]), d.dropout(0.3), d.dense(4, activation="tanh")
        )
        return h, {"h": h}

    body = pipe(
        d.concat(words, d.sequence(2), d.dropout(0.4)(d.vector(2, name="site"))),
        d.conv1d(5, 3, stride=2),
        d.lstm(6, layers=2, direction="both", dropout=0.25),
        d.scan(step, state={"h": 4}),
    )
    return d.outputs(tags=d.dense(3)(body), level=pipe(body, d.pool("mean"), d.dense(2)))


def labelled(random, lengths):
    blueprint = tangled()
    x = random_inputs(blueprint, random, lengths)
    tags = [random.integers(3, size=-(-length // 2)) for length in lengths]
    options = {
        "loss": {"tags": "cross_entropy", "level": "mse"},
        "sample_weights": random.random(len(lengths)),
    }
    y = {"tags": tags, "level": normal(random, len(lengths), 2)}
    return random_model(blueprint, random), x, y, options


def helper_threads():
    threads = connect().JClass("java.lang.Thread").getAllStackTraces().keySet()
    return {thread for thread in threads if thread.getName() == "dflow-helper"}


@pytest.mark.parametrize("plan", PLANS)
def test_each_plan_is_what_runs(random, plan):
    """This case is so small that, left to choose, one thread takes it whole."""
    fuses, shards, parts = FIXED.get(plan, (True, 1, 1))
    before = helper_threads()
    with planned(plan, threads=2) as scope:
        network = scope.compile(d.init(pipe(d.sequence(3), d.lstm(40), d.dense(2))))
        ran = network.explain(normal(random, 6, 4, 3))
        helped = bool(helper_threads() - before)
    calls = {(each.layer, each.primitive): each.calls for each in ran}
    assert calls.get(("lstm", "lstm")) == (shards if fuses else None)
    assert calls["dense", "matmul"] == shards
    assert helped == (shards * parts > 1 and cores() > 1)


def cores():
    return connect().JClass("java.lang.Runtime").getRuntime().availableProcessors()


def grad_with(plan, model, *data, **options):
    with planned(plan) as scope:
        return scope.compile(model).grad(*data, **options)


@pytest.mark.parametrize("lengths", LENGTHS)
def test_stepped_gradients_with_dropout_are_the_references(random, lengths):
    model, x, y, options = labelled(random, lengths)

    def expected(params):
        rows = reference.run(model.blueprint, params, x, noise=(5, 0))[0]
        tags, level = (np.vstack([row[name] for row in rows]) for name in ("tags", "level"))
        by_step = reference.losses("cross_entropy", tags, np.concatenate(y["tags"])[:, None])
        by_row, weights = reference.losses("mse", level, y["level"]), options["sample_weights"]
        tagging = np.average(by_step[:, 0], weights=weights.repeat(list(map(len, y["tags"]))))
        return tagging + np.average(by_row.mean(1), weights=weights)

    loss, gradients = grad_with("stepped", model, x, y, seed=5, **options)
    assert_close(loss, expected(model.params))
    assert_slopes(expected, model.params, gradients, random)


def assert_slopes(function, params, gradients, random):
    for name, point in params.items():
        assert_slope(
            lambda at, n=name: function({**params, n: at}), point, gradients[name], random, name
        )


@pytest.mark.parametrize("lengths", LENGTHS)
@pytest.mark.parametrize("plan", OTHERS)
def test_gradients_with_dropout_do_not_depend_on_the_plan(random, plan, lengths):
    model, x, y, options = labelled(random, lengths)
    expected_loss, expected = grad_with("stepped", model, x, y, seed=5, **options)
    loss, gradients = grad_with(plan, model, x, y, seed=5, **options)
    assert loss == pytest.approx(expected_loss, rel=1e-5)
    for name, gradient in expected.items():
        assert_close(gradients[name], gradient, what=name)


@pytest.mark.parametrize("plan", OTHERS)
def test_training_repeats_exactly_and_agrees_across_plans(random, plan):
    model, x, y, options = labelled(random, [9, 2, 7, 14, 5, 5, 1, 8])

    def trained(plan):
        with planned(plan):
            return d.fit(
                model, x, y, optimizer=d.sgd(0.1), epochs=3, batch_size=5, **options
            ).params

    first, expected = trained(plan), trained("stepped")
    assert first == trained(plan) and expected == trained("stepped")
    assert first != expected, "Another plan rounds differently, so `fit` did not take it."
    for name, value in expected.items():
        assert not np.array_equal(value, model.params[name])
        assert_close(first[name], value, what=name)


@pytest.mark.parametrize("plan", ["stepped in shards"], indirect=True)
def test_a_failure_in_one_shard_leaves_the_scope_usable(scope, plan, random):
    network = scope.compile(d.init(pipe(d.tokens(5), d.embedding(2), d.gru(3))))
    ids = random.integers(5, size=(6, 4))
    feed = network._compiled.reader.read(ids, None)
    feed.inputs[0].values[-1] = 9  # Past Python's own check.
    with pytest.raises(d.ShapeError, match="from 0 to 4, got 9"):
        network._compiled.predict(feed)
    assert network(ids).shape == (6, 4, 3)


@pytest.mark.parametrize("cell", [d.lstm, d.gru])
@pytest.mark.parametrize("rows", [1, 33, 95, 600])
def test_products_of_every_block_size(random, cell, rows):
    """Rows fall into several blocks and windows, and gate strides are multiples of 256."""
    model = d.init(cell(256 if rows < 100 else 64)(d.sequence(9)))
    lengths = random.integers(1, 9, rows) if rows > 1 else [700]
    x = [normal(random, length, 9) for length in lengths]
    with planned("fused") as scope:
        network = scope.compile(model)
        y = network(x)
        expected = network.grad(x, [np.sign(row) for row in y], loss="mse")[1]
    with planned("stepped") as scope:
        network = scope.compile(model)
        assert_close(np.concatenate(network(x)), np.concatenate(y))
        gradients = network.grad(x, [np.sign(row) for row in y], loss="mse")[1]
    assert_close(y[0], reference.run(model.blueprint, model.params, {"x": x[:1]})[0][0])
    for name, gradient in expected.items():
        assert_close(gradients[name] / abs(gradient).max(), gradient / abs(gradient).max(), 1e-4)


@pytest.mark.parametrize("plan", ["chosen", "fused in parts", "fused in shards"])
@pytest.mark.parametrize("width", [1, 17, 70])
@pytest.mark.parametrize("cell", ["lstm", "gru after", "gru before", "tanh"])
def test_widths_that_leave_part_of_a_vector(random, cell, width, plan):
    """The weights are small enough for rounding errors to fade from step to step."""
    blueprint = CELLS[cell](width, layers=3, direction="both")(d.sequence(19))
    model, lengths = d.init(blueprint), random.integers(0, 12, 37)
    x = [normal(random, length, 19) for length in lengths]
    y = [normal(random, length, 2 * width) for length in lengths]
    expected = grad_with("stepped", model, x, y, loss="mse")[1]
    with planned(plan) as scope:
        network = scope.compile(model)
        outputs, gradients = network(x), network.grad(x, y, loss="mse")[1]
    exact = reference.run(blueprint, model.params, {"x": x})[0]
    assert_close(np.concatenate(outputs), np.concatenate(exact))
    for name, gradient in expected.items():
        assert_close(gradients[name] / abs(gradient).max(), gradient / abs(gradient).max(), 1e-4)


@pytest.mark.parametrize("threads", [3, 8, 64, 1024])
@pytest.mark.parametrize("rows", [1, 9])
def test_more_threads_than_cores_agree_and_repeat_exactly(random, threads, rows):
    model = d.init(pipe(d.sequence(20), d.lstm(200, layers=2), d.dense(700)))
    x, y = normal(random, rows, 30, 20), normal(random, rows, 30, 700)

    def results(threads):
        with d.scope(threads=threads) as scope:
            network = scope.compile(model)
            return {"y": network(x), **network.grad(x, y, loss="mse")[1]}

    first, again = results(threads), results(threads)
    for name, expected in results(1).items():
        np.testing.assert_array_equal(first[name], again[name])
        assert_close(first[name] / abs(expected).max(), expected / abs(expected).max(), what=name)


@pytest.mark.parametrize("plan", ["chosen", "fused in parts"])
def test_a_large_weights_gradient(random, plan):
    """oneDNN takes it, by halves when there are this many rows."""
    model = d.init(d.dense(513)(d.vector(520)))
    x, d_y = normal(random, 17_000, 520), normal(random, 17_000, 513)
    with planned(plan) as scope:
        gradient = scope.compile(model).vjp(x)[2](d_y).params["dense.weight"]
    assert_close(gradient, reference.float64(d_y).T @ x)


@pytest.mark.parametrize("cell", CELLS)
def test_a_narrow_cell_on_a_wide_dense_batch(scope, random, cell):
    model, x = d.init(CELLS[cell](8)(d.sequence(64))), normal(random, 128, 5, 64)
    network = scope.compile(model)
    y = np.ones_like(network(x))
    gradients = network.grad(x, y, loss="mse")[1]

    def exact(params):
        return np.mean((np.array(reference.run(model.blueprint, params, {"x": x})[0]) - y) ** 2)

    assert_slopes(exact, model.params, gradients, random)
    for name, expected in grad_with("stepped in shards", model, x, y, loss="mse")[1].items():
        assert_close(gradients[name], expected, what=name)


@pytest.mark.parametrize("layer", [d.dense(1), d.gru(1)], ids=repr)
def test_a_narrow_layer_of_many_inputs_is_not_padded(random, start, layer):
    model = d.init(layer(d.sequence(300_000)))
    x = normal(random, 1, 2, 300_000)
    with d.scope(threads=1) as scope:
        network = scope.compile(model)
        assert_close(network(x)[0], reference.run(model.blueprint, model.params, {"x": x})[0][0])
        assert d.memory() - start < 5 * sum(array.nbytes for array in model.params.values())


@pytest.mark.heavy
def test_a_sweep_may_save_more_than_one_array_holds(random):
    model = d.init(pipe(d.sequence(1), d.lstm(16), d.abbreviate()))
    x, y = normal(random, 1, 1000, 1), np.ones((1, 16))
    with d.scope(threads=1) as scope:
        network = scope.compile(model)
        gradients = network.grad(x.repeat(5300, 0), y.repeat(5300, 0), loss="mse")[1]
        for name, expected in network.grad(x, y, loss="mse")[1].items():
            assert_close(gradients[name], expected, what=name)
