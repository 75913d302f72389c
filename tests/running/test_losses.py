import numpy as np
import pytest
from support import assert_close, assert_slope, normal, pad, random_model, reference
from toolz import pipe

import dflow as d

pytestmark = pytest.mark.usefixtures("plan")

LENGTHS = [4, 0, 2, 5]
QUANTILES = d.quantile([0.1, 0.5, 0.8])
LOSSES = ["mse", "mae", "huber", "cross_entropy", "binary_cross_entropy", QUANTILES]
TAGGER = pipe(d.sequence(3), d.gru(4), d.dense(6))


def targets_for(loss, random, count):
    if loss == "cross_entropy":
        return random.integers(6, size=(count, 1))
    if loss == "binary_cross_entropy":
        return random.random((count, 6), np.float32)
    return 2 * normal(random, count, 2 if loss == QUANTILES else 6)


def check(scope, random, blueprint, loss, y, weights, given=None, **options):
    """`y` and `weights` have one [count, width] array for each row."""
    model = random_model(blueprint, random)
    x = [normal(random, length, 3) for length in LENGTHS]

    def expected(params):
        scores = np.vstack(reference.run(blueprint, params, {"x": x})[0])
        each = reference.losses(loss, scores, np.vstack(y))
        return np.average(each, weights=np.broadcast_to(np.vstack(weights), each.shape))

    given = y if given is None else given
    value, gradients = scope.compile(model).grad(x, given, loss=loss, **options)
    assert type(value) is float
    assert_close(value, expected(model.params))
    for name, point in model.params.items():
        assert_slope(
            lambda at, name=name: expected({**model.params, name: at}),
            point,
            gradients[name],
            random,
            name,
        )


@pytest.fixture(params=[np.nan, None, pytest.param("<NA>", marks=pytest.mark.cpu)], ids=str)
def hole(request):
    """A missing value. The GPU's checks run where there may be no pandas."""
    if request.param != "<NA>":
        return request.param
    import pandas

    return pandas.NA


@pytest.mark.parametrize("loss", LOSSES, ids=str)
def test_missing_targets_count_for_nothing(scope, random, loss, hole):
    y = [targets_for(loss, random, length) for length in LENGTHS]
    kept = [random.random(row.shape) < 0.6 for row in y]
    given = [np.where(keep, row, hole) for keep, row in zip(kept, y, strict=True)]
    rows = [0.5, 1, 2, 3]
    weights = [keep * weight for keep, weight in zip(kept, rows, strict=True)]
    check(scope, random, TAGGER, loss, y, weights, given, sample_weights=rows)


def test_missing_label_names_count_for_nothing(scope, random, hole):
    y = [targets_for("cross_entropy", random, length) for length in LENGTHS]
    names = np.array([hole, *"bcdef"], object)
    blueprint = d.labels(list("abcdef"))(TAGGER)
    weights = [(row != 0) & (row != 2) for row in y]
    given = [names[row[:, 0]] for row in y]
    check(scope, random, blueprint, "cross_entropy", y, weights, given, ignore="c")


@pytest.mark.parametrize("weighting", ["none", "rows", "steps"])
@pytest.mark.parametrize("loss", LOSSES, ids=str)
def test_at_every_step(scope, random, loss, weighting):
    y = [targets_for(loss, random, length) for length in LENGTHS]
    rows, steps = [0.5, 1, 0, 3], [random.random(length, np.float32) for length in LENGTHS]
    given = {"none": None, "rows": rows, "steps": steps}[weighting]
    weights = [
        np.broadcast_to(1 if given is None else given[row], length)[:, None]
        for row, length in enumerate(LENGTHS)
    ]
    check(scope, random, TAGGER, loss, y, weights, pad(y, np.nan), sample_weights=given)


@pytest.mark.parametrize("loss", LOSSES, ids=str)
def test_once_for_each_row(scope, random, loss):
    y, weights = targets_for(loss, random, 4), np.array([1, 2, 0.25, 3])
    check(scope, random, d.abbreviate()(TAGGER), loss, y, weights[:, None], sample_weights=weights)


def test_class_weights_and_an_ignored_id(scope, random):
    given = [np.array(row, int) for row in ([0, 5, -100, 2], [], [-100, 1], [3, 3, 4, 0, 5])]
    table = np.array([1, 2, 3, 0.5, 0, 4])
    y = [np.maximum(row, 0)[:, None] for row in given]
    weights = [(table[np.maximum(row, 0)] * (row >= 0))[:, None] for row in given]
    options = {"class_weights": table, "ignore": -100}
    check(scope, random, TAGGER, "cross_entropy", y, weights, given, **options)


def test_label_names(scope, random):
    given = [list(row) for row in ("af-c", "", "-b", "ddeaf")]
    y = [np.array(["abcdef-".index(tag) % 6 for tag in row], int)[:, None] for row in given]
    weights = [np.array([{"-": 0, "f": 3}.get(tag, 1) for tag in row])[:, None] for row in given]
    blueprint, options = (
        d.labels(list("abcdef"))(TAGGER),
        {"class_weights": {"f": 3}, "ignore": "-"},
    )
    check(scope, random, blueprint, "cross_entropy", y, weights, given, **options)


def test_binary_class_weights_and_an_ignored_value(scope, random):
    given = [random.integers(-1, 2, (length, 6)) for length in LENGTHS]
    weights = [np.choose(row + 1, [0, 1, 4]) for row in given]
    y, options = [abs(row) for row in given], {"class_weights": [1, 4], "ignore": -1}
    check(scope, random, TAGGER, "binary_cross_entropy", y, weights, given, **options)


def test_more_targets_than_one_tile_holds(scope, random):
    model = random_model(d.dense(6)(d.vector(3)), random)
    x, y, weights = normal(random, 700, 3), normal(random, 700, 2), random.random(700)
    scores = np.vstack(reference.run(model.blueprint, model.params, {"x": x})[0])
    expected = np.average(reference.losses(QUANTILES, scores, y).mean(1), weights=weights)
    assert_close(
        scope.compile(model).grad(x, y, loss=QUANTILES, sample_weights=weights)[0], expected
    )


def test_several_outputs_add_up_by_their_weights(scope, random):
    blueprint = d.outputs(tags=TAGGER, size=pipe(TAGGER, d.pool("mean"), d.dense(1)))
    model = random_model(blueprint, random)
    x, y = normal(random, 2, 4, 3), {"tags": [[0, 1, -1, 3], [4, 5, 0, 1]], "size": [1.5, -1]}
    losses = {"tags": "cross_entropy", "size": "mae"}
    total, gradients = scope.compile(model).grad(
        x, y, loss=losses, loss_weights={"size": 0.25}, ignore=-1
    )
    tags = scope.compile(d.cut(model, "dense")).grad(x, y["tags"], loss="cross_entropy", ignore=-1)
    size = scope.compile(d.cut(model, "dense_2")).grad(x, y["size"], loss="mae")
    assert_close(total, tags[0] + 0.25 * size[0])
    for name, gradient in gradients.items():
        assert_close(gradient, tags[1].get(name, 0) + 0.25 * size[1][name])


@pytest.mark.parametrize(("x", "y"), [([], []), ([np.ones((2, 3))], [[7, 7]])])
def test_no_targets_give_zero(scope, x, y):
    loss, gradients = scope.compile(d.init(TAGGER)).grad(x, y, loss="cross_entropy", ignore=7)
    assert loss == 0
    assert not any(gradient.any() for gradient in gradients.values())


@pytest.mark.parametrize(
    ("loss", "y", "expected"),
    [("cross_entropy", [1], 2e4), ("binary_cross_entropy", [[0, 1]], 1e4)],
)
def test_entropies_survive_huge_scores(scope, loss, y, expected):
    assert scope.compile(d.init(d.vector(2))).grad([[1e4, -1e4]], y, loss=loss)[0] == expected


@pytest.mark.parametrize(
    ("y", "options", "message"),
    [
        ([[0, 6]], {}, "0 to 5, got 6 at row 0, step 1"),
        ([[0, 0.5]], {}, "whole ids"),
        ([[0]], {}, "expects 2 steps in row 0, got 1"),
        ([[0, 1], [0, 1]], {}, "2 rows"),
        (np.ones((1, 2, 6)), {}, "one class id or label name.*argmax"),
        (np.ones(1), {"loss": "mse"}, r"abbreviate\(\)"),
        ([["a", "b"]], {}, r"labels\(\["),
        ([[0, 1]], {"loss": "crossentropy"}, "Did you mean 'cross_entropy'"),
        ([[0, 1]], {"loss": d.quantile([0.1, 0.2, 0.3, 0.4])}, "width 6.*4 columns"),
        ([[0, 1]], {"class_weights": [1, 2]}, r"\[6\], one for each class"),
        ([[0, 1]], {"class_weights": {9: 2}}, "0 to 5"),
        ([[0, 1]], {"sample_weights": [-1]}, "negative"),
        ([[0, 1]], {"sample_weights": [1, 2]}, "2 rows"),
        ([[0, 1]], {"ignore": "pad"}, "ignore"),
        ([[0, 1]], {"loss_weights": {"a": 1}}, "outputs"),
        (np.ones((1, 2, 6)), {"loss": "mse", "ignore": 0}, "entropy"),
        (np.full((1, 2, 6), np.inf), {"loss": "mse"}, "got inf at row 0, step 0"),
        (np.full((1, 2, 6), 2), {"loss": "binary_cross_entropy"}, "from 0 to 1"),
    ],
)
def test_bad_targets_are_named(scope, y, options, message):
    network = scope.compile(d.init(TAGGER))
    with pytest.raises(d.Error, match=message):
        network.grad(np.ones((1, 2, 3)), y, **{"loss": "cross_entropy", **options})
