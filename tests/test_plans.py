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


@pytest.mark.parametrize(
    ("width", "lengths", "primitive"),
    [
        (128, [5], "lstm"),
        (16, [5] * 8, "lstm"),
        (128, [5] * 8, "matmul"),
        (16, [5, 3, 4], "matmul"),
    ],
)
def test_the_choice_goes_by_shape(random, width, lengths, primitive):
    with d.scope(threads=1) as scope:
        network = scope.compile(d.init(d.lstm(width)(d.sequence(3))))
        explained = network.explain([normal(random, length, 3) for length in lengths])
    assert {each.primitive for each in explained} & {"lstm", "matmul"} == {primitive}


@pytest.mark.parametrize("cell", CELLS)
def test_a_narrow_cell_on_a_wide_dense_batch(scope, random, cell):
    network = scope.compile(d.init(CELLS[cell](8)(d.sequence(64))))
    x = normal(random, 128, 5, 64)
    y = np.ones_like(network(x))
    gradients = network.grad(x, y, loss="mse")[1]
    with forced("stepped"):
        for name, expected in network.grad(x, y, loss="mse")[1].items():
            assert_close(gradients[name], expected, what=name)


def test_adam_takes_full_steps_on_tiny_gradients():
    model = d.Model(d.dense(1)(d.vector(1)), {"dense.weight": [[0]], "dense.bias": [0]})
    trained = d.fit(model, [[1e-15]], [[-1.0]], loss="mse", optimizer=d.adam(1e-3, epsilon=1e-16))
    assert trained.params["dense.weight"].item() == pytest.approx(-1e-3 * 20 / 21, rel=1e-3)
    with pytest.raises(d.OptionError, match="epsilon"):
        d.adam(epsilon=1e-20)


def through_a_step(scope, kind, values):
    def step(x, state):
        return d.activation(kind)(d.add(x, state["zero"])), state

    network = scope.compile(d.init(d.scan(step, state={"zero": 1})(d.sequence(1))))
    return network(values.reshape(-1, 1, 1)).ravel()


def test_the_fast_tanh_and_sigmoid_are_accurate_and_bounded(scope):
    near_the_clamp = np.arange(*np.float32([7, 8]).view(np.int32), dtype=np.int32).view(np.float32)
    x = np.float32([*np.geomspace(1e-20, 3e38, 5000), *np.linspace(0, 20, 50_000)])
    x = np.concatenate([x, near_the_clamp, -x])
    tanh, sigmoid = (through_a_step(scope, kind, x) for kind in ("tanh", "sigmoid"))
    exact = reference.float64(x)
    np.testing.assert_allclose(tanh, np.tanh(exact), rtol=6e-7)
    np.testing.assert_allclose(sigmoid, (1 + np.tanh(exact / 2)) / 2, atol=3e-7)
    assert (tanh.min(), tanh.max(), sigmoid.min(), sigmoid.max()) == (-1, 1, 0, 1)


def is_denormal(values):
    return (values != 0) & (abs(values) < np.finfo(np.float32).tiny)


def test_vanishing_gradients_skip_the_denormals_and_numpy_keeps_them(scope, random):
    network = scope.compile(d.init(pipe(d.sequence(3), d.lstm(48), d.abbreviate())))
    y, _, pullback = network.vjp(normal(random, 3, 400, 3))
    gradient = pullback(np.ones_like(y)).inputs
    assert abs(gradient[:, -1]).min() > 1e-4 and abs(gradient[:, 0]).max() < 1e-30
    assert not is_denormal(gradient).any()
    assert is_denormal(np.float32([1e-30]) * np.float32(1e-10)).all()


def test_an_unused_embeddings_averages_never_become_denormal():
    model = d.init(pipe(d.category(2), d.embedding(2)))
    ids = np.array([1] + [0] * 1000)
    options = {"loss": "mse", "optimizer": d.adam(1e-3), "batch_size": 1, "shuffle": False}
    checkpoint = next(d.epochs(model, ids, np.zeros((len(ids), 2)), **options))
    means = checkpoint._slots[0]["embedding.weight"][1]
    assert abs(means).max() < 1e-25 and not is_denormal(means).any()


@pytest.mark.parametrize("dtype", [np.float32, np.float64, np.int32])
def test_steps_take_any_array_and_never_change_a_state(scope, random, dtype):
    network = scope.compile(d.init(pipe(d.sequence(3), d.conv1d(4, 2), d.lstm(5, layers=2))))
    x = (3 * normal(random, 2, 6, 3)).astype(dtype)
    x.flags.writeable = False
    whole, states = network(x), [None]
    for time in range(6):
        y, state = network.step(x[:, time], states[-1])
        assert_close(y, whole[:, time])
        states.append(state)
    assert_close(network.step(x[:, 2], states[2])[0], whole[:, 2])
    with pytest.raises(ValueError, match="WRITEABLE"):
        states[1]["lstm.h"].flags.writeable = True


@pytest.mark.parametrize(
    ("x", "message"),
    [
        (np.float32([[0, np.nan, 0]]), "got nan at row 0, step 0, column 1"),
        (np.array([[0, 0, 1e300]]), "Scale the data down"),
        (np.zeros((1, 4), np.float32), "Its width is 4"),
        (np.zeros((2, 3), np.float32), r"expects shape \[1, 2, 5\]"),
    ],
)
def test_a_bad_step_in_mid_stream_is_named(scope, x, message):
    network = scope.compile(d.init(pipe(d.sequence(3), d.gru(5))))
    _, state = network.step(np.ones((1, 3)), None)
    with pytest.raises(d.ShapeError, match=message):
        network.step(x, state)
