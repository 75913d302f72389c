import itertools
import json
import pickle

import numpy as np
import pytest
from support import ROOT, assert_close, normal, reference, run_python
from support.reference import float64
from toolz import pipe

import dflow as d

RANDOM = np.random.default_rng(1)
X = [normal(RANDOM, length, 3) for length in RANDOM.integers(1, 9, 22)]
Y = np.array([int(row[:, 0].sum() > 0) for row in X])
BODY = pipe(d.sequence(3), d.gru(6, layers=2, dropout=0.2), d.abbreviate())
MODEL = d.init(pipe(BODY, d.dropout(0.1), d.dense(2)))
PLAIN = d.init(pipe(d.sequence(3), d.lstm(4, direction="both"), d.abbreviate(), d.dense(2)))
OPTIONS = {"loss": "cross_entropy", "optimizer": d.adam(0.02), "batch_size": 8}


def assert_same_weights(model, params, tolerance=1e-5):
    for name, value in params.items():
        assert_close(model.params[name], value, tolerance, name)


def by_hand(scope, model, batches, rule, clip_norm=np.inf):
    """A float64 training loop over `grad`. The rule takes an update's number, from 1."""
    params = {name: float64(value) for name, value in model.params.items()}
    memory = {name: {"mean": 0, "square": 0} for name in params}
    for number, (x, y) in enumerate(batches, 1):
        network = scope.compile(d.Model(model.blueprint, params))
        gradients = network.grad(x, y, loss="cross_entropy")[1]
        norm = np.sqrt(sum((float64(each) ** 2).sum() for each in gradients.values()))
        for name, gradient in gradients.items():
            gradient = float64(gradient) * min(1, clip_norm / (norm + 1e-6))
            params[name] = rule(number, params[name], gradient, memory[name])
    return params


def sgd_rule(rate, momentum):
    def rule(number, value, gradient, memory):
        memory["mean"] = momentum * memory["mean"] + gradient
        return value - rate(number - 1) * memory["mean"]

    return rule


def adam_rule(rate, first=0.9, second=0.999, epsilon=1e-8, decay=0):
    def rule(number, value, gradient, memory):
        memory["mean"] = first * memory["mean"] + (1 - first) * gradient
        memory["square"] = second * memory["square"] + (1 - second) * gradient**2
        mean, square = memory["mean"] / (1 - first**number), memory["square"] / (1 - second**number)
        return value * (1 - rate * decay) - rate * mean / (np.sqrt(square) + epsilon)

    return rule


@pytest.mark.parametrize(
    ("optimizer", "rule", "clip_norm"),
    [
        (d.sgd(0.3), sgd_rule(lambda _: 0.3, 0), np.inf),
        (d.sgd(0.3, momentum=0.8, clip_norm=0.05), sgd_rule(lambda _: 0.3, 0.8), 0.05),
        (
            d.sgd(d.step_decay(0.4, 2, factor=0.5)),
            sgd_rule(lambda n: 0.4 / 2 ** (n // 2), 0),
            np.inf,
        ),
        (d.adam(0.01), adam_rule(0.01), np.inf),
        (
            d.adam(0.01, betas=(0.5, 0.9), epsilon=0.01, clip_norm=0.1),
            adam_rule(0.01, 0.5, 0.9, 0.01),
            0.1,
        ),
        (d.adamw(0.01, weight_decay=0.5), adam_rule(0.01, decay=0.5), np.inf),
    ],
)
def test_optimizers_over_batches_with_a_partial_last_one(scope, optimizer, rule, clip_norm):
    options = {**OPTIONS, "optimizer": optimizer}
    trained = d.fit(PLAIN, X, Y, **options, epochs=2, shuffle=False)
    batches = [(X[start : start + 8], Y[start : start + 8]) for start in (0, 8, 16)] * 2
    assert_same_weights(trained, by_hand(scope, PLAIN, batches, rule, clip_norm))


def test_a_parameter_that_is_updated_by_several_threads(scope):
    model = d.init(pipe(d.vector(300), d.dense(500), d.dense(2)))
    x, optimizer = normal(RANDOM, 22, 300), d.adam(0.01, epsilon=1e-3, clip_norm=0.1)
    options = {"loss": "cross_entropy", "optimizer": optimizer, "epochs": 2, "shuffle": False}
    expected = by_hand(scope, model, [(x, Y)] * 2, adam_rule(0.01, epsilon=1e-3), 0.1)
    assert_same_weights(d.fit(model, x, Y, **options, threads=3), expected)


def test_schedules():
    def rates(schedule):
        return [pickle.loads(pickle.dumps(schedule))(updates) for updates in range(6)]

    assert_close(rates(d.linear_decay(1, 4, floor=0.2)), [1, 0.8, 0.6, 0.4, 0.2, 0.2])
    assert_close(rates(d.cosine_decay(1, 3)), [1, 0.75, 0.25, 0, 0, 0])
    assert_close(rates(d.warmup(1, 4)), [0.25, 0.5, 0.75, 1, 1, 1])
    assert_close(rates(d.warmup(d.step_decay(1, 2), 2)), [0.5, 1, 1, 1, 0.1, 0.1])
    assert d.adam(d.cosine_decay(1, 3)) == d.adam(d.cosine_decay(1.0, 3)) != d.adam(1)


def test_the_history_sums_both_parts_of_the_loss_over_batches(scope):
    weights, still = RANDOM.random(22), {**OPTIONS, "optimizer": d.sgd(0), "class_weights": [1, 3]}
    model = d.fit(
        PLAIN,
        X,
        Y,
        **still,
        sample_weights=weights,
        validation=(X[:11], Y[:11]),
        metrics="accuracy",
    )
    scores = np.array(reference.run(PLAIN.blueprint, PLAIN.params, {"x": X})[0])
    each, by_class = reference.losses("cross_entropy", scores, Y[:, None])[:, 0], 1 + 2 * Y
    expected = {
        "epoch": 1,
        "loss": np.average(each, weights=weights * by_class),
        "rate": 0,
        "validation_loss": np.average(each[:11], weights=by_class[:11]),
        "validation_accuracy": np.mean(scores[:11].argmax(1) == Y[:11]),
    }
    assert json.loads(json.dumps(model.history)) == [pytest.approx(expected, rel=1e-5)]
    assert PLAIN.history == []


def test_several_outputs_have_figures_of_their_own():
    steps = d.gru(3)(d.sequence(3))
    model = d.init(d.outputs(copy=steps, sign=pipe(steps, d.pool("sum"), d.dense(1))))
    y = {"copy": X, "sign": Y}
    trained = d.fit(
        model,
        X,
        y,
        loss={"copy": "huber", "sign": "binary_cross_entropy"},
        loss_weights={"copy": 2},
        validation=(X, y),
        metrics=["accuracy", "mae", "mse", "rmse"],
        batch_size=5,
    )
    record, predicted = trained.history[0], d.predict(trained, X)
    errors = np.vstack(predicted["copy"]) - np.vstack(X)
    assert_close(record["loss"], 2 * record["copy.loss"] + record["sign.loss"])
    assert_close(record["validation_copy.mae"], abs(errors).mean())
    assert_close(record["validation_copy.mse"], (errors**2).mean())
    assert_close(record["validation_copy.rmse"], (errors**2).mean() ** 0.5)
    assert record["validation_sign.accuracy"] == np.mean((predicted["sign"][:, 0] > 0) == Y)


def test_the_seed_fixes_the_run():
    first, again, other = (d.fit(MODEL, X, Y, **OPTIONS, epochs=2, seed=seed) for seed in (1, 1, 2))
    assert first == again != other


def test_dropout_draws_a_new_mask_for_each_update():
    options = {**OPTIONS, "optimizer": d.sgd(0), "batch_size": 22, "shuffle": False, "seed": 9}
    for update, record in enumerate(d.fit(MODEL, X, Y, **options, epochs=3).history):
        scores = np.array(
            reference.run(MODEL.blueprint, MODEL.params, {"x": X}, noise=(9, update))[0]
        )
        assert_close(record["loss"], reference.losses("cross_entropy", scores, Y[:, None]).mean())


def test_shuffling_uses_each_row_once_in_batches_of_similar_length():
    # Row n alone has id n, and each update lowers the entries that it sees by the update's rate.
    lengths = RANDOM.permutation(np.geomspace(1, 1000, 203).astype(int))
    x = [np.full(length, row) for row, length in enumerate(lengths)]
    blueprint = pipe(d.tokens(203), d.embedding(1), d.pool("first"))
    model = d.Model(blueprint, {"embedding.weight": np.zeros((203, 1))})
    optimizer = d.sgd(d.step_decay(1, 1, factor=0.93))

    def batches(seed):
        trained = d.fit(
            model, x, np.full(203, -9), loss="mae", optimizer=optimizer, batch_size=20, seed=seed
        )
        table = trained.params["embedding.weight"][:, 0]
        assert (table < 0).all()
        return [np.flatnonzero(table == value) for value in np.unique(table)]

    first = batches(0)
    assert sorted(map(len, first)) == [3] + [20] * 10
    assert np.mean([np.log(lengths[rows]).std() for rows in first]) < np.log(lengths).std() / 2
    assert len({tuple(rows) for rows in first + batches(1)}) > 18


def test_frozen_layers_and_parameters_stay(scope):
    options = {**OPTIONS, "optimizer": d.adamw(0.1, weight_decay=0.5, clip_norm=1)}
    trained = d.fit(MODEL, X, Y, **options, frozen=["gru", "dense.bias"])
    changed = [name for name in MODEL.params if (trained.params[name] != MODEL.params[name]).any()]
    assert changed == ["dense.weight"]
    # The gradient still passes through a frozen layer.
    whole = {**OPTIONS, "optimizer": d.sgd(1), "batch_size": 22}
    gradients = scope.compile(PLAIN).grad(X, Y, loss="cross_entropy")[1]
    expected = {name: PLAIN.params[name] - gradients[name] * ("lstm" in name) for name in gradients}
    assert_same_weights(d.fit(PLAIN, X, Y, **whole, frozen="dense"), expected)


def test_label_names_are_found_and_kept(tmp_path):
    names = np.array(["yes", "no"])[Y]
    model = d.fit(PLAIN, X, names, **OPTIONS, epochs=30, validation=(X, names), metrics="accuracy")
    d.save(model, tmp_path / "model")
    assert d.load(tmp_path / "model").labels == ("no", "yes") and PLAIN.labels is None
    assert d.classify(model, X).tolist() == names.tolist()
    assert model.params == d.fit(PLAIN, X, 1 - Y, **OPTIONS, epochs=30).params


def test_early_stopping_keeps_the_best_weights():
    options = {**OPTIONS, "validation": (X[:9], 1 - Y[:9]), "patience": 3, "epochs": 50}
    checkpoints = list(d.epochs(MODEL, X, Y, **options))
    losses = [record["validation_loss"] for record in checkpoints[-1].history]
    assert len(losses) == np.argmin(losses) + 4 < 50
    model = d.fit(MODEL, X, Y, **options)
    assert model == checkpoints[np.argmin(losses)].model != checkpoints[-1].model
    assert model.history == checkpoints[-1].history


@pytest.mark.parametrize(
    "optimizer", [d.adamw(d.warmup(d.cosine_decay(0.05, 20), 4)), d.sgd(0.1, momentum=0.9)]
)
@pytest.mark.parametrize("stop", [1, 3])
def test_a_checkpoint_resumes_to_the_same_weights(tmp_path, optimizer, stop):
    options = {**OPTIONS, "optimizer": optimizer, "epochs": 6, "seed": 4, "patience": 4}
    options["validation"] = (X[:9], 1 - Y[:9])
    unbroken = list(d.epochs(MODEL, X, Y, **options))
    d.save(unbroken[stop - 1], tmp_path / "checkpoint")
    loaded = d.load(tmp_path / "checkpoint")
    assert loaded == unbroken[stop - 1] == pickle.loads(pickle.dumps(loaded))
    resumed = list(d.epochs(loaded, X, Y, **options))
    assert resumed == unbroken[stop:] and resumed[-1].history == unbroken[-1].history
    assert d.fit(loaded, X, Y, **options) == d.fit(MODEL, X, Y, **options)
    assert d.fit(unbroken[-1], X, Y, **options) == unbroken[-1].best


def test_epochs_is_lazy_and_abandoning_it_frees_its_scope(start):
    run = d.epochs(MODEL, X, Y, **OPTIONS)
    assert d.memory() == start
    assert [each.updates for each in itertools.islice(run, 2)] == [3, 6]
    assert d.memory() > start
    del run
    assert d.memory() == start


def test_truncation_carries_state_but_no_gradient(scope):
    model = d.init(pipe(d.sequence(3), d.conv1d(4, 3), d.lstm(5), d.dense(3)))
    x, y = (
        [normal(RANDOM, length, 3) for length in (4, 11, 7)],
        [normal(RANDOM, n, 3) for n in (4, 11, 7)],
    )
    params, state = dict(model.params), None
    for window in (slice(0, 5), slice(5, 10), slice(10, 15)):
        network = scope.compile(d.Model(model.blueprint, params))
        predicted, state, pullback = network.vjp([row[window] for row in x], state=state)
        errors = [got - wanted[window] for got, wanted in zip(predicted, y, strict=True)]
        gradients = pullback([2 * error / np.vstack(errors).size for error in errors]).params
        params = {name: params[name] - 0.5 * gradients[name] for name in params}
    trained = d.fit(model, x, y, loss="mse", optimizer=d.sgd(0.5), truncate=5, validation=(x, y))
    assert_same_weights(trained, params)
    whole = scope.compile(trained).grad(x, y, loss="mse")[0]
    assert_close(trained.history[0]["validation_loss"], whole)


def test_truncation_with_one_target_for_each_sequence(scope):
    model = d.init(pipe(d.sequence(3), d.gru(4), d.abbreviate(), d.dense(1)))
    x, y = [normal(RANDOM, length, 3) for length in (9, 2, 6)], normal(RANDOM, 3, 1)
    network = scope.compile(model)
    state = network.run([row[:-4] for row in x])[1]
    predicted, _, pullback = network.vjp([row[-4:] for row in x], state=state)
    gradients = pullback(2 * (predicted - y) / 3).params
    checkpoint = next(d.epochs(model, x, y, loss="mse", optimizer=d.sgd(1), truncate=4))
    assert checkpoint.updates == 1
    assert_same_weights(checkpoint.model, {n: model.params[n] - gradients[n] for n in gradients})


def test_a_non_finite_loss_stops_and_keeps_the_last_epoch(start):
    model = d.init(d.dense(1)(d.vector(1)))
    options = {"loss": "mse", "optimizer": d.sgd(10)}
    with pytest.raises(d.TrainingError, match=r"non-finite.*learning rate") as caught:
        d.fit(model, [[10], [20]], [1, 2], **options, epochs=100)
    last = caught.value.checkpoint
    assert last.epoch > 1 and d.memory() == start
    assert last.model == d.fit(model, [[10], [20]], [1, 2], **options, epochs=last.epoch)


def test_progress_shows_only_when_asked(capsys):
    d.fit(MODEL, X, Y, **OPTIONS)
    assert capsys.readouterr().err == ""
    d.fit(MODEL, X, Y, **OPTIONS, epochs=2, progress=True)
    shown = capsys.readouterr().err
    assert "epoch 2/2 100%" in shown and "loss=" in shown


def summarised_then_spread():
    x = d.sequence(3)
    return d.init(pipe(d.subtract(x, d.pool("last")(x)), d.gru(2), d.abbreviate()))


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"epoch": 3}, "no option 'epoch'. Did you mean 'epochs'"),
        ({"optimizer": "adam"}, r"adam\(rate\)"),
        ({"batch_size": 0}, "batch_size"),
        ({"patience": 2}, "validation="),
        ({"validation": X}, r"\(x, y\)"),
        ({"validation": (X, Y[:3])}, "In the validation data: y.* 3 rows"),
        ({"validation": (X, Y), "metrics": "mae"}, "goes with the losses"),
        ({"frozen": "lstn"}, "Did you mean 'lstm'"),
        ({"frozen": ["lstm", "dense"]}, "nothing to train"),
        ({"truncate": 3}, "'lstm' runs backward"),
        ({"truncate": 3, "model": summarised_then_spread()}, "'subtract' spreads a summary"),
        ({"x": [], "y": []}, "no rows"),
        ({"y": ["a"] * 21 + [1.5]}, "expects strings, got 1.5 at row 21"),
        ({"y": ["a", "b"] * 11, "ignore": ["a"]}, "ignore"),
        ({"y": ["a"] * 22}, "1 different labels.*width 2"),
        ({"y": ["a", "b"] * 11, "validation": (X[:1], ["c"])}, "unknown label 'c'"),
    ],
)
def test_bad_options_fail_before_any_training(changes, message):
    with pytest.raises(d.Error, match=message):
        d.epochs(**{"model": PLAIN, "x": X, "y": Y, **OPTIONS, **changes})


def test_a_checkpoint_refuses_another_optimizer():
    checkpoint = next(d.epochs(PLAIN, X, Y, **OPTIONS))
    with pytest.raises(d.OptionError, match="state of adam"):
        d.fit(checkpoint, X, Y, loss="cross_entropy", optimizer=d.sgd(0.1), epochs=2)


def test_resuming_differently_is_never_silent():
    *_, checkpoint = d.epochs(PLAIN, X, Y, **OPTIONS, epochs=3, seed=5)
    with pytest.raises(d.OptionError, match="after epoch 3"):
        d.fit(checkpoint, X, Y, **OPTIONS)
    with pytest.raises(d.OptionError, match="pass epochs=5"):
        d.fit(checkpoint, X, Y, **OPTIONS, epochs=2)
    with pytest.warns(match="another optimizer and seed,"):
        d.fit(checkpoint, X, Y, loss="cross_entropy", batch_size=8, epochs=4)


def test_clipping_tames_a_gradient_whose_square_overflows():
    model = d.Model(d.dense(1)(d.vector(1)), {"dense.weight": [[1]], "dense.bias": [0]})
    trained = d.fit(model, [[1e10]], [0], loss="mse", optimizer=d.sgd(0.1, clip_norm=1))
    assert_close(trained.params["dense.weight"], [[0.9]])


def test_class_weights_with_an_index_are_read_by_it():
    class Series(list):
        def items(self):
            return zip([1, 0], self, strict=True)

    by_index, by_position = (
        d.fit(PLAIN, X, Y, **OPTIONS, class_weights=w) for w in (Series([9, 1]), [1, 9])
    )
    assert by_index == by_position


def test_probabilities_warn_in_training_and_keep_their_labels():
    squashed = d.init(pipe(d.vector(2), d.labels(["a", "b"]), d.activation("softmax")))
    assert d.classify(squashed, [[0, 1]]).tolist() == ["b"]
    assert d.classify(d.init(d.activation("sigmoid")(d.vector(1))), [[-1], [1]]).tolist() == [0, 1]
    with pytest.warns(match="raw scores.*sigmoid"):
        d.fit(d.init(d.dense(1, activation="sigmoid")(BODY)), X, Y, loss="binary_cross_entropy")


@pytest.mark.cpu
def test_japanese_vowels():
    code = """
        import vowels
        (x, y), (x_test, y_test) = vowels.read("train"), vowels.read("test")
        for seed in range(3):
            model = vowels.train(x, y, seed, progress=False)
            for precision in "float32", "int8":
                print(np.mean(d.classify(model, x_test, precision=precision) == y_test))
    """
    exact, rounded = (
        np.loadtxt(run_python(code, cwd=ROOT / "examples").splitlines()).reshape(3, 2).T
    )
    assert exact.mean() >= 0.94 and rounded.mean() == pytest.approx(exact.mean(), abs=0.003)
