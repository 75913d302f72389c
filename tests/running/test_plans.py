"""Every way of running a call gives the same answer, and each is taken where it should be."""

import numpy as np
import pytest
import reference
from support import PLANS, assert_close, forced, normal, random_inputs, random_model
from test_layers import CELLS
from toolz import pipe

import dflow as d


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


@pytest.mark.parametrize("lengths", [[9, 2, 0, 14, 5, 5, 1], [0, 0, 6], [40, 1, 1, 1], [3, 3]])
@pytest.mark.parametrize("plan", PLANS)
def test_gradients_with_dropout_do_not_depend_on_the_plan(scope, random, plan, lengths):
    model, x, y, options = labelled(random, lengths)
    network = scope.compile(model)
    with forced("stepped"):
        expected_loss, expected = network.grad(x, y, seed=5, **options)
    with forced(plan):
        loss, gradients = network.grad(x, y, seed=5, **options)
    assert loss == pytest.approx(expected_loss, rel=1e-5)
    for name, gradient in expected.items():
        assert_close(gradients[name], gradient, what=name)


@pytest.mark.parametrize("plan", PLANS)
def test_training_repeats_exactly_and_agrees_across_plans(random, plan):
    model, x, y, options = labelled(random, [9, 2, 7, 14, 5, 5, 1, 8])

    def trained(plan):
        with forced(plan):
            return d.fit(
                model, x, y, optimizer=d.sgd(0.1), epochs=3, batch_size=5, **options
            ).params

    first, expected = trained(plan), trained("stepped")
    assert first == trained(plan)
    for name, value in expected.items():
        assert not np.array_equal(value, model.params[name])
        assert_close(first[name], value, what=name)


def test_a_failure_in_one_share_leaves_the_scope_usable(scope, random):
    network = scope.compile(d.init(pipe(d.tokens(5), d.embedding(2), d.gru(3))))
    ids = random.integers(5, size=(6, 4))
    feed = network._compiled.reader.read(ids, None)
    feed.inputs[0].values[-1] = 9  # Past Python's own check.
    with forced("stepped in shares"):
        with pytest.raises(d.ShapeError, match="from 0 to 4, got 9"):
            network._compiled.predict(feed)
        assert network(ids).shape == (6, 4, 3)


@pytest.mark.parametrize("cell", [d.lstm, d.gru])
@pytest.mark.parametrize("rows", [1, 33, 95, 600])
def test_products_of_every_block_size(scope, random, cell, rows):
    """Rows fall into several blocks and windows, and gate strides are multiples of 256."""
    model = d.init(cell(256 if rows < 100 else 64)(d.sequence(9)))
    lengths = random.integers(1, 9, rows) if rows > 1 else [700]
    x = [normal(random, length, 9) for length in lengths]
    network = scope.compile(model)
    with forced("fused"):
        y = network(x)
        expected = network.grad(x, [np.sign(row) for row in y], loss="mse")[1]
    with forced("stepped"):
        assert_close(np.concatenate(network(x)), np.concatenate(y))
        gradients = network.grad(x, [np.sign(row) for row in y], loss="mse")[1]
    assert_close(y[0], reference.run(model.blueprint, model.params, {"x": x[:1]})[0][0])
    for name, gradient in expected.items():
        assert_close(gradients[name] / abs(gradient).max(), gradient / abs(gradient).max(), 1e-4)


@pytest.mark.parametrize("plan", ["chosen", "fused in parts", "fused in shares"])
@pytest.mark.parametrize("width", [1, 17, 70])
@pytest.mark.parametrize("cell", ["lstm", "gru after", "gru before", "tanh"])
def test_widths_that_leave_part_of_a_vector(scope, random, cell, width, plan):
    """The weights are small enough for rounding errors to fade from step to step."""
    blueprint = CELLS[cell](width, layers=3, direction="both")(d.sequence(19))
    model, lengths = d.init(blueprint), random.integers(0, 12, 37)
    x = [normal(random, length, 19) for length in lengths]
    y = [normal(random, length, 2 * width) for length in lengths]
    network = scope.compile(model)
    with forced("stepped"):
        expected = network.grad(x, y, loss="mse")[1]
    with forced(plan):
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
def test_a_large_weights_gradient(scope, random, plan):
    """oneDNN takes it, by halves when there are this many rows."""
    model = d.init(d.dense(513)(d.vector(520)))
    x, d_y = normal(random, 17_000, 520), normal(random, 17_000, 513)
    with forced(plan):
        gradient = scope.compile(model).vjp(x)[2](d_y).params["dense.weight"]
    assert_close(gradient, reference.float64(d_y).T @ x)


@pytest.mark.parametrize("cell", CELLS)
def test_a_narrow_cell_on_a_wide_dense_batch(scope, random, cell):
    network = scope.compile(d.init(CELLS[cell](8)(d.sequence(64))))
    x = normal(random, 128, 5, 64)
    y = np.ones_like(network(x))
    gradients = network.grad(x, y, loss="mse")[1]
    with forced("stepped"):
        for name, expected in network.grad(x, y, loss="mse")[1].items():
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
