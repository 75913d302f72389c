"""Losses that are functions, and named losses on outputs with several axes.

The oracle is the same function on float64 arrays, after a dense layer written in NumPy.
"""

import math

import numpy as np
import pytest
from support import assert_close, assert_slope, normal, pad, random_model
from toolz import pipe

import dflow as d

pytestmark = pytest.mark.usefixtures("plan")

RANDOM = np.random.default_rng(6)
LENGTHS = [4, 0, 2, 5, 1]
X = [normal(RANDOM, length, 3) for length in LENGTHS]
ROWS = np.array([0.5, 1, 0, 3, 2])
LEVELS = np.array([0.1, 0.5, 0.8])


def by_row(steps):
    return np.split(steps, np.cumsum(LENGTHS)[:-1])


def linear(shape, random, source=d.sequence):
    return random_model(pipe(source(3), d.dense(math.prod(shape)), d.reshape(shape)), random)


def scores(params, shape):
    flat = np.vstack(X).astype(float) @ params["dense.weight"].T + params["dense.bias"]
    return flat.reshape(-1, *shape)


def check(found, model, expected, random):
    """`expected` gives the loss from the parameters."""
    loss, gradients = found
    assert_close(loss, expected(model.params))
    for name, point in model.params.items():
        assert_slope(
            lambda at, name=name: expected({**model.params, name: at}),
            point,
            gradients[name],
            random,
            name,
        )


def late_costs_more(prediction, target):
    error = prediction - target
    return np.where(error > 0, 3 * error, -error)


def gaussian(prediction, target):
    mean, log_variance = prediction[..., :2], prediction[..., 2:]
    return (log_variance + (target - mean) ** 2 / np.exp(log_variance)) / 2


def distance(prediction, target):
    return np.sqrt(np.sum((prediction - target) ** 2, axis=-1))


def relative(prediction, target):
    """It is not finite, and nor is its slope, where a missing target has become 0."""
    return abs(prediction - target) / target**2


def priced(prediction, target):
    return target[..., 1:] ** 2 * (prediction - target[..., :1]) ** 2


def pinball(prediction, target):
    error = target[..., None] - prediction
    return np.mean(np.maximum(LEVELS * error, (LEVELS - 1) * error), axis=-1)


def size(prediction, target):
    return prediction**2


# Each function, with the shapes of its prediction and its target.
CASES = [
    (late_costs_more, (3,), (3,)),
    (late_costs_more, (2, 3), (2, 3)),
    (gaussian, (4,), (2,)),
    (distance, (3,), (3,)),
    (relative, (2,), (2,)),
    (priced, (1,), (2,)),
    (pinball, (2, 3), (2,)),
    (size, (2,), (2,)),
]


@pytest.mark.parametrize("form", ["steps", "padded steps", "rows"])
@pytest.mark.parametrize(("function", "shape", "target"), CASES)
def test_values_and_gradients_with_holes_and_weights(scope, random, function, shape, target, form):
    y = 3 + normal(random, 12, *target).astype(float)
    holes = np.zeros(y.shape, bool)
    holes.reshape(12, -1)[[1, 8], [0, -1]] = True
    given, steps = np.where(holes, np.nan, y), np.repeat(ROWS, LENGTHS)

    def expected(params):
        each = function(scores(params, shape), y).reshape(12, -1)
        kept = ~holes.reshape(12, -1)
        kept = kept if each.shape == kept.shape else kept.all(axis=1, keepdims=True)
        return np.average(each, weights=kept * steps[:, None])

    model = linear(shape, random, d.vector if form == "rows" else d.sequence)
    x, targets, options = {
        "steps": (X, by_row(given), {"sample_weights": by_row(steps)}),
        "padded steps": (pad(X), pad(by_row(given)), {"sample_weights": ROWS, "lengths": LENGTHS}),
        "rows": (np.vstack(X), given, {"sample_weights": steps}),
    }[form]
    check(scope.compile(model).grad(x, targets, loss=function, **options), model, expected, random)


@pytest.mark.parametrize(
    "function",
    [
        lambda p, t: d.activation("softmax")(p * np.log(t)) * t,
        lambda p, t: np.sum((p[..., None] @ np.log(t)[..., None, :]) ** 2, axis=-1),
    ],
    ids=["softmax", "product"],
)
def test_a_missing_row_passes_no_nan_back(scope, random, function):
    network = scope.compile(linear((2,), random, d.vector))
    x, y = normal(random, 6, 3), 1 + random.random((6, 2))
    expected = network.grad(x[1:], y[1:], loss=function)
    y[0] = np.nan
    loss, gradients = network.grad(x, y, loss=function)
    assert_close(loss, expected[0])
    for name, gradient in gradients.items():
        assert_close(gradient, expected[1][name])
    y[1] = 0  # This row counts, so its fault must show.
    assert not np.isfinite(network.grad(x, y, loss=function)[1]["dense.bias"]).all()


@pytest.mark.parametrize("per_column", [False, True])
@pytest.mark.parametrize("kind", ["mean", "max", "sum"])
def test_a_loss_of_whole_sequences_counts_each_row_once(scope, random, kind, per_column):
    def pooled(prediction, target):
        errors = (prediction - target) ** 2
        return np.sqrt(d.pool(kind)(errors if per_column else np.sum(errors, axis=-1)))

    model, y = linear((2,), random), normal(random, 12, 2)
    y[11, 1] = np.nan  # The last row has only this step.

    def expected(params):
        errors = (scores(params, (2,)) - y) ** 2
        rows = by_row(errors if per_column else errors.sum(axis=1, keepdims=True))
        each = np.sqrt([getattr(np, kind)(row, axis=0) for row in rows if len(row)])
        return np.average(
            np.nan_to_num(each), weights=np.delete(ROWS, 1)[:, None] * ~np.isnan(each)
        )

    found = scope.compile(model).grad(X, by_row(y), loss=pooled, sample_weights=ROWS)
    check(found, model, expected, random)


def test_a_loss_may_compare_a_step_with_its_whole_sequence(scope, random):
    def centred(prediction, target):
        return (prediction - d.pool("mean")(prediction) - target) ** 2

    model, y = linear((2,), random), normal(random, 12, 2)

    def expected(params):
        rows = [row - row.mean(axis=0) for row in by_row(scores(params, (2,))) if len(row)]
        return np.mean((np.vstack(rows) - y) ** 2)

    check(scope.compile(model).grad(X, by_row(y), loss=centred), model, expected, random)


@pytest.mark.parametrize("name", ["mse", "binary_cross_entropy", "cross_entropy", "quantile"])
def test_named_losses_work_on_the_last_axis(scope, random, name):
    model = linear((2, 3), random)
    y = {"cross_entropy": random.integers(3, size=(12, 2)), "quantile": normal(random, 12, 2)}.get(
        name, random.random((12, 2, 3))
    )
    kept = random.random(y.shape) < 0.8

    def expected(params):
        said = scores(params, (2, 3))
        if name == "cross_entropy":
            each = np.log(np.exp(said).sum(-1)) - np.take_along_axis(said, y[..., None], -1)[..., 0]
        elif name == "quantile":
            each = pinball(said, y)
        else:
            each = (said - y) ** 2 if name == "mse" else np.logaddexp(0, said) - y * said
        return np.average(each, weights=kept)

    loss = d.quantile(LEVELS) if name == "quantile" else name
    found = scope.compile(model).grad(X, by_row(np.where(kept, y, np.nan)), loss=loss)
    check(found, model, expected, random)


def test_classes_on_several_axes_have_names_weights_and_metrics(random):
    model, ids = linear((2, 3), random), random.integers(3, size=(12, 2))
    names, shapes = by_row(np.array(list("abc"))[ids]), []

    def seen(prediction, target):
        shapes.extend([prediction.shape, target.shape])
        return 0

    options = {"loss": "cross_entropy", "class_weights": {"b": 3}}
    model = d.fit(model, X, names, optimizer=d.sgd(0), **options)
    figures = d.evaluate(model, X, names, metrics=["accuracy", seen], **options)
    said = scores(model.params, (2, 3))
    each = np.log(np.exp(said).sum(-1)) - np.take_along_axis(said, ids[..., None], -1)[..., 0]
    assert_close(figures["loss"], np.average(each, weights=np.where(ids == 1, 3, 1)))
    assert figures["accuracy"] == np.mean(said.argmax(-1) == ids)
    assert shapes == [(12, 2, 3), (12, 2)]
    assert np.array_equal(np.vstack(d.classify(model, X)), np.array(list("abc"))[said.argmax(-1)])


@pytest.mark.parametrize(("bad", "message"), [(7, "got 7"), ("z", "'z'"), (1.5, "got 1.5")])
def test_a_bad_class_on_several_axes_is_located(random, bad, message):
    model = d.extend(linear((2, 3), random), d.labels(list("abc")))
    y = np.full((12, 2), "a" if isinstance(bad, str) else 0, object)
    y[10, 1] = bad
    with pytest.raises(d.ShapeError, match=f"{message} at row 3, step 4"):
        d.evaluate(model, X, by_row(y), loss="cross_entropy")


@pytest.mark.parametrize("truncate", [None, 2])
def test_a_function_trains_as_the_named_loss_does_and_is_called_once(random, truncate):
    calls = []

    def squared(prediction, target):
        calls.append((prediction.shape, target.shape))
        return (prediction - target) ** 2

    steps = d.gru(4)(d.sequence(3))
    net = d.outputs(each=d.dense(2)(steps), last=pipe(steps, d.abbreviate(), d.dense(1)))
    model, y = random_model(net, random), {"each": by_row(normal(random, 12, 2)), "last": ROWS}
    options = {"optimizer": d.sgd(0.1), "epochs": 3, "batch_size": 2, "truncate": truncate}
    options |= {"validation": [(X, y)], "metrics": "rmse", "loss_weights": {"last": 0.3}}
    own, named = (d.fit(model, X, y, loss=loss, **options) for loss in (squared, "mse"))
    assert calls == [((2,), (2,)), ((1,), (1,))]
    assert own.history == [pytest.approx(record, rel=1e-5) for record in named.history]
    for name, values in named.params.items():
        assert_close(own.params[name], values, what=name)


def test_targets_that_were_refused_do_not_settle_the_shape(scope, random):
    def total(prediction, target):
        return (prediction - np.sum(target, axis=-1, keepdims=True)) ** 2

    training = scope.train(linear((1,), random, d.vector), loss=total)
    with pytest.raises(d.ShapeError, match="3 rows"):
        training.step(np.ones((2, 3)), np.ones((3, 5)))
    training.step(np.ones((2, 3)), np.ones((2, 4)))
    with pytest.raises(d.ShapeError, match=r"expects \[batch, 4\], got \[2, 5\]"):
        training.step(np.ones((2, 3)), np.ones((2, 5)))


def test_named_metrics_go_by_the_shapes(random):
    def focal(prediction, target):
        chances = np.exp(prediction) / np.sum(np.exp(prediction), axis=-1, keepdims=True)
        right = np.sum(chances * np.equal(target, np.arange(3)), axis=-1)
        return -((1 - right) ** 2) * np.log(right)

    model, ids = linear((3,), random), random.integers(3, size=12)
    said = scores(model.params, (3,))
    figures = d.evaluate(model, X, by_row(ids), loss=focal, metrics=["accuracy", "perplexity"])
    assert figures["accuracy"] == np.mean(said.argmax(1) == ids)
    assert_close(figures["perplexity"], d.perplexity(said, ids))
    with pytest.raises(d.ShapeError, match=r"class ids from 0 to 2, got .*\.5"):
        d.evaluate(model, X, by_row(ids + 0.5), loss=focal, metrics="accuracy")
    with pytest.raises(d.OptionError, match="targets of the output's shape"):
        d.evaluate(model, X, by_row(ids), loss=focal, metrics="mae")

    model, y = linear((2, 3), random), normal(random, 12, 2)
    figures = d.evaluate(model, X, by_row(y), loss=pinball, metrics="coverage")
    said = scores(model.params, (2, 3))
    assert figures["coverage"] == np.mean((said.min(-1) <= y) & (y <= said.max(-1)))


@pytest.mark.parametrize(("function", "shape", "target"), CASES)
def test_a_saved_loss_is_the_function(scope, random, tmp_path, function, shape, target):
    model, y = linear(shape, random), by_row(3 + normal(random, 12, *target))
    d.save(d.trace_loss(function, model, target_shape=target), tmp_path / "loss")
    checkpoint = next(d.epochs(model, X, y, loss=function))
    resumed = d.fit(checkpoint, X, y, loss=d.load(tmp_path / "loss"), epochs=2)
    assert resumed == d.fit(model, X, y, loss=function, epochs=2) != model


def test_resuming_with_another_function_warns(random):
    model, y = linear((2,), random), by_row(normal(random, 12, 2))
    checkpoint = next(d.epochs(model, X, y, loss=lambda a, b: 2 * abs(a - b)))
    with pytest.warns(UserWarning, match="another loss,"):
        d.fit(checkpoint, X, y, loss=lambda a, b: 3 * abs(a - b), epochs=2)


def test_a_loss_that_is_not_finite_stops_training(random):
    with pytest.raises(d.TrainingError, match="the loss and its slope"):
        d.fit(linear((2,), random), X, by_row(np.zeros((12, 2))), loss=relative)


def whole(prediction, target):
    return d.pool("mean")(abs(prediction - target))


MODEL = d.init(pipe(d.sequence(3), d.dense(2)))
OTHER = d.sequence(2, name="other")


@pytest.mark.parametrize(
    ("loss", "options", "message"),
    [
        (lambda p, t: p * d.parameter(1, name="s") - t, {}, "no parameters, but this one has 's'"),
        (lambda p, t: d.dense(1)(p - t), {}, "no parameters"),
        (lambda p, t: p - t + OTHER, {}, "reads 'other'"),
        (lambda p, t: t**2, {}, "never reads the prediction"),
        (lambda p, t: np.concatenate([p, t], axis=-1), {}, r"shape \(2,\).*gives shape \(4,\)"),
        (lambda p, t: p - t, {"y": by_row(np.ones(12))}, r"shape \(1,\).*gives shape \(2,\)"),
        (lambda p, t: p - t, {"y": by_row(np.ones((12, 3)))}, r"target of shape \(3,\)"),
        (lambda p, t: d.repeat(3)(whole(p, t)), {}, "steps of its own"),
        (lambda p, t: d.outputs(a=p, b=t), {}, "one result"),
        (lambda p, t: np.mean(p - t), {}, "In the loss <lambda>.*axis"),
        (lambda p, t: 1.0, {}, "must be a blueprint, got 1.0"),
        (lambda p, t: p if p > t else t, {}, "np.where"),
        (lambda p: p, {}, "takes two arguments"),
        (d.quantile, {}, "call it first"),
        (d.mse, {}, "is a metric"),
        (MODEL, {}, "given as a loss: A loss has no parameters"),
        (d.trace_loss(distance, d.vector(2)), {}, r"traced for a prediction of \[batch, 2\]"),
        (d.trace_loss(distance, d.sequence(5)), {}, "Trace it again"),
        (distance, {"y": by_row(np.array(list("ab" * 6)))}, "real numbers, got 'a'"),
        (distance, {"y": np.ones(5)}, r"abbreviate\(\)"),
        (distance, {"y": 3}, "expects an array"),
        (distance, {"class_weights": [1, 2]}, "not to a function"),
        (whole, {"truncate": 2}, "works across steps"),
        (lambda p, t: d.reverse()(p) - t, {"truncate": 2}, "works across steps"),
        (whole, {"sample_weights": by_row(np.ones(12))}, "one weight for each row"),
    ],
)
def test_mistakes_are_named_before_any_training(loss, options, message):
    with pytest.raises(d.Error, match=message):
        d.epochs(MODEL, **{"x": X, "y": by_row(np.ones((12, 2))), "loss": loss, **options})


def test_tracing_takes_one_of_several_outputs():
    net = d.outputs(a=MODEL.blueprint, b=pipe(MODEL.blueprint, d.abbreviate(), d.dense(4)))
    loss = d.trace_loss(gaussian, net, target_shape=2, output="b")
    prediction, target = normal(RANDOM, 3, 4), normal(RANDOM, 3, 2)
    found = d.predict(loss, {"prediction": prediction, "target": target})
    assert_close(found, gaussian(prediction, target))
    with pytest.raises(d.OptionError, match="one of 'a', 'b'"):
        d.trace_loss(gaussian, net)


@pytest.mark.heavy
def test_updates_follow_pytorch(scope, torch, random):
    model = random_model(pipe(d.sequence(3), d.gru(5), d.dense(4)), random)
    module = torch.nn.ModuleDict({"gru": torch.nn.GRU(3, 5), "dense": torch.nn.Linear(5, 4)})
    module.load_state_dict({name: torch.tensor(array) for name, array in model.params.items()})
    optimizer = torch.optim.AdamW(module.parameters(), 0.01, weight_decay=0.1)
    training = scope.train(
        model, loss=gaussian, optimizer=d.adamw(0.01, weight_decay=0.1, clip_norm=0.5)
    )
    for _ in range(8):
        y = normal(random, 12, 2)
        said = torch.cat([module.dense(module.gru(torch.tensor(x))[0]) for x in X if len(x)])
        mean, variance = said[:, :2], said[:, 2:].exp()
        loss = torch.nn.functional.gaussian_nll_loss(mean, torch.tensor(y), variance)
        optimizer.zero_grad()
        loss.backward()
        torch.nn.utils.clip_grad_norm_(module.parameters(), 0.5)
        optimizer.step()
        assert_close(training.step(X, by_row(y)), loss.item())
    for name, values in module.state_dict().items():
        assert_close(training.model().params[name], values.numpy(), what=name)


def test_a_target_for_each_step_of_an_output_that_has_none_warns(scope):
    network = scope.compile(d.init(d.dense(1)(d.abbreviate()(d.sequence(3)))))
    with pytest.warns(UserWarning, match="first axis is time"):
        network.grad(np.ones((2, 5, 3)), np.ones((2, 5, 1)), loss=lambda p, t: (p - t) ** 2)
