"""From a table to a table, and what a model remembers for that."""

import pickle

import numpy as np
import pandas as pd
import polars as pl
import pytest
from support import assert_close, random_model, reloaded
from support.frames import in_polars
from support.java import java, loaded, sequences
from toolz import pipe

import dflow as d

DAYS = pd.date_range("2024-01-01", periods=40)
LEVELS = [0.1, 0.5, 0.9]
KEYS = {"time": "ds", "by": "id"}


def network(inputs=2, width=1, horizon=3, **options):
    head = d.chain(d.gru(4), d.abbreviate(), d.dense(horizon * width), d.unflatten(horizon))
    return head(d.sequence(inputs, **options))


@pytest.fixture
def table(random):
    """Shuffled, and its series end on different days."""
    parts = (
        pd.DataFrame({"id": key, "ds": DAYS[:end], "price": random.normal(size=end)})
        for key, end in [("b", 40), ("a", 35)]
    )
    table = pd.concat(parts, ignore_index=True)
    return table.assign(y=random.normal(size=75)).sample(frac=1, random_state=0)


@pytest.fixture
def fitted(table, random):
    def fit(loss="mse", width=1, targets=("y",)):
        windows = d.windows(table, 5, 3, **KEYS, targets=targets)
        return d.fit(random_model(network(width=width), random), windows, loss=loss, epochs=1)

    return fit


def last_days(table):
    return [
        part.sort_values("ds")[["price", "y"]].to_numpy()[-5:] for _, part in table.groupby("id")
    ]


@pytest.mark.parametrize("convert", [pd.DataFrame, in_polars])
def test_a_row_for_each_series_and_future_time(table, fitted, convert):
    model = fitted()
    future = d.forecast(model, convert(table))
    assert type(future) is type(convert(table)) and [*future.columns] == ["id", "ds", "y"]
    assert all(future[key].dtype == convert(table)[key].dtype for key in ("id", "ds"))
    assert [*future["id"]] == [*"aaabbb"]
    assert [*future["ds"]] == [*DAYS[35:38], *pd.date_range("2024-02-10", periods=3)]
    assert_close(future["y"].to_numpy(), np.ravel(d.predict(model, last_days(table))))


def test_quantiles_are_in_order_under_each_target(table, fitted):
    model = fitted(d.quantile([0.9, 0.1, 0.5]), 6, ["y", "price"])
    raw = np.reshape(d.predict(model, last_days(table)), (6, 2, 3))
    assert (np.diff(raw[..., [1, 2, 0]]) < 0).any()
    future = d.forecast(model, table)
    for at, target in enumerate(["y", "price"]):
        assert_close(future[[f"{target}_{p}" for p in LEVELS]], np.sort(raw[:, at]))
        assert future[target].equals(future[f"{target}_0.5"])
    assert [*d.forecast(model, table, levels=[0.9])][2:] == ["y", "y_0.9", "price", "price_0.9"]
    with pytest.raises(d.OptionError, match=r"not 0.2"):
        d.forecast(model, table, levels=[0.2])


def test_a_likelihood_gives_any_levels(table, fitted):
    model = fitted(d.gaussian(), 2)
    mean, log_spread = np.reshape(d.predict(model, last_days(table)), (6, 2)).T
    future = d.forecast(model, table, levels=[0.975])
    assert [*future] == ["id", "ds", "y", "y_0.975"]
    assert_close(future[["y", "y_0.975"]].T, [mean, mean + 1.959964 * np.exp(log_spread)])
    assert [*d.forecast(model, table)][2:] == ["y", "y_0.1", "y_0.5", "y_0.9"]


def test_a_backtest_has_actual_values_beside_its_forecasts(table, fitted):
    model, windows = fitted(), d.windows(table, 5, 3, **KEYS, targets=["y"])
    folds = list(d.backtest(windows, DAYS[[20, 36]]))
    results = d.forecast(model, iter(folds))
    assert [*results] == ["id", "ds", "cutoff", "y", "y_actual"]
    assert [*results["cutoff"]] == [DAYS[20]] * 6 + [DAYS[36]] * 3
    assert results["y_actual"].equals(results[["id", "ds"]].merge(table)["y"])
    assert_close(results["y"], np.concatenate([d.predict(model, f.test) for f in folds]).ravel())
    for part in folds[0], folds[0].test:
        assert_close(d.forecast(model, part)["y"], results["y"][:6])


@pytest.mark.parametrize(
    "times",
    [
        *(
            pd.date_range("2023-01-31", periods=33, freq=step)
            for step in ("15min", "B", "W", "MS", "ME", "QE", "YS")
        ),
        pd.date_range("2024-09-27", periods=33, tz="Europe/Berlin"),
        pd.date_range("2024-10-25 20:00", periods=33, freq="h", tz="Europe/Berlin"),
        pd.period_range("2020-01", periods=33, freq="M"),
        pd.to_timedelta(np.arange(33) * 5, "s"),
        pd.Index(np.arange(33) * 10),
    ],
    ids=lambda times: f"{times.dtype} {getattr(times, 'freqstr', '')}",
)
def test_the_future_keeps_the_calendar(times):
    table = pd.DataFrame({"t": times[:30], "y": 1.0})
    model = d.init(network(1))
    assert [*d.forecast(model, table, time="t")["t"]] == [*times[30:]]
    if not isinstance(times, pd.PeriodIndex):
        assert [*d.forecast(model, in_polars(table), time="t")["t"]] == [*times[30:]]


def test_future_and_static_inputs(table, random):
    past = pipe(d.sequence(1, name="past"), d.gru(2), d.abbreviate())
    shop = pipe(d.category(["a", "b"], name="shop"), d.embedding(2))
    net = d.dense(1)(d.concat(d.sequence(1, name="price"), past, shop))
    options = {"future": {"price": ["price"]}, "static": {"shop": "id"}, "targets": ["y"]}
    windows = d.windows(table, 5, 3, **KEYS, inputs={"past": ["y"]}, **options)
    model = d.fit(random_model(net, random), windows, loss="mse", epochs=1)
    ahead = table.groupby("id")["ds"].rank(ascending=False) <= 3
    future = d.forecast(model, table.assign(y=table["y"].mask(ahead)))
    assert [*future["ds"]] == [*DAYS[32:35], *DAYS[37:]]
    assert_close(future["y"], np.ravel(d.predict(model, windows[[27, -1]])))
    with pytest.raises(d.OptionError, match="must end in 3 rows"):
        d.forecast(model, table)


def test_short_series_and_gaps(table, random):
    x = d.sequence(1, missing=True)
    net = pipe(np.where(np.isnan(x), 9, x), d.gru(4), d.abbreviate(), d.dense(3), d.unflatten(3))
    windows = d.windows(table, 5, 3, **KEYS, inputs=["y"], missing=True)
    model = d.fit(random_model(net, random), windows, loss="mse", epochs=1)
    new = pd.DataFrame({"id": "c", "ds": DAYS[[0, 1, 3]], "y": [1.0, 2, 4]})
    expected = d.predict(model, np.reshape([9, 1, 2, 9, 4], (1, 5, 1)))
    assert_close(d.forecast(model, new)["y"], expected.ravel())


def test_a_model_that_remembers_nothing_reads_each_target_whole(table, random):
    model = random_model(network(1), random)
    future = d.forecast(model, table, **KEYS, targets=["y", "price"])
    for target in "y", "price":
        rows = [part.sort_values("ds")[[target]].to_numpy() for _, part in table.groupby("id")]
        assert_close(future[target], np.ravel(d.predict(model, rows)))
    short = d.forecast(model, table, **KEYS, targets=["price"], look_back=4)
    assert_close(short["price"], np.ravel(d.predict(model, [each[-4:] for each in rows])))


def test_columns_in_another_order(table, fitted):
    model, swapped = fitted(), table[["y", "ds", "price", "id"]]
    assert d.forecast(model, swapped).equals(d.forecast(model, table))
    usual, other = (d.windows(each, 5, 3, **KEYS, targets=["y"]) for each in (table, swapped))
    assert np.array_equal(d.predict(model, other), d.predict(model, usual))
    assert d.fit(model, other, loss="mse", epochs=1) == d.fit(model, usual, loss="mse", epochs=1)
    assert d.evaluate(model, other, loss="mse") == d.evaluate(model, usual, loss="mse")
    renamed = d.windows(swapped.rename(columns={"price": "cost"}), 5, 3, **KEYS, targets=["y"])
    assert np.array_equal(d.predict(model, renamed), d.predict(model, renamed.x))
    with pytest.raises(d.ShapeError, match="'price'"):
        d.forecast(model, table.drop(columns="price"))


@pytest.mark.parametrize("frame", [pd.DataFrame, pl.DataFrame])
def test_plain_frames_in_another_order(frame, random):
    x, y = (frame({name: random.normal(size=9) for name in names}) for names in ("abc", "uv"))
    model = d.fit(d.init(d.dense(2)(d.vector(3))), x, y, loss="mse", epochs=1)
    assert np.array_equal(d.predict(model, x[[*"cab"]]), d.predict(model, x.to_numpy()))
    again = d.fit(model, x[[*"cab"]], y[[*"vu"]], loss="mse", epochs=1)
    assert again == d.fit(model, x, y, loss="mse", epochs=1)
    assert again.input_columns == {"x": ["a", "b", "c"]}


def test_the_memory_is_kept_and_is_no_part_of_the_value(table, fitted, scope, tmp_path):
    model = fitted(d.quantile(LEVELS), 3)
    bare, expected = d.Model(model.blueprint, model.params), d.forecast(model, table)
    assert bare == model and not bare.input_columns
    digests = {scope.compile(each).run(np.ones((1, 2, 2)))[1].digest for each in (model, bare)}
    assert len(digests) == 1
    for copy in reloaded(model, tmp_path), pickle.loads(pickle.dumps(model)):
        assert d.forecast(copy, table).equals(expected)


def test_java_reads_the_columns_and_keeps_them_in_training(table, fitted, tmp_path):
    model = loaded(fitted(), tmp_path / "model")
    assert [*model.inputColumns("x")] == ["price", "y"]
    assert [*model.targetColumns(model.outputNames()[0])] == ["y"]
    with java("Scope").cpu() as scope:
        training = scope.train(model, java("Loss").mse(), java("Optimizer").sgd(0.1, 0))
        training.step(sequences(np.ones((2, 5, 2))), sequences(np.ones((2, 3, 1))))
        training.model().save(java("java.io.File")(str(tmp_path / "again")).toPath())
    assert [*d.forecast(d.load(tmp_path / "again"), table)] == ["id", "ds", "y"]


@pytest.mark.parametrize("loss", [d.quantile(LEVELS), d.student_t()], ids=repr)
def test_a_calibrated_band_holds_its_share_of_new_values(random, tmp_path, loss):
    series = [size * (5 + random.standard_t(5, 2000)) for size in (1e-2, 1e3)]
    train, held_out, test = d.split(d.windows(series, 20, 1), 60, 1000)
    layers = d.abbreviate(), d.dense(3), d.unflatten(1)
    options = {"likelihood": loss} if isinstance(loss, d.Likelihood) else {}
    net = d.centered(*layers, on="mean", scale=True, **options)(d.sequence(1))
    start = d.init(net)
    bias = [0, -1.5, 0] if options else [-0.2, 0, 0.2]
    start = d.Model(net, {"dense.weight": 0.1 * start.params["dense.weight"], "dense.bias": bias})
    model = d.fit(start, train, loss=loss, epochs=1)
    calibrated = reloaded(d.calibrate(model, d.forecast(model, held_out)), tmp_path)

    def share(results):
        return d.coverage(results[["0_0.1", "0_0.9"]], results["0_actual"])

    before, after = d.forecast(model, test), d.forecast(calibrated, test)
    assert share(before) < 0.4
    assert share(d.forecast(calibrated, held_out)) == pytest.approx(0.8, abs=0.002)
    assert [share(part) for _, part in after.groupby("series")] == pytest.approx(
        [0.8] * 2, abs=0.04
    )
    np.testing.assert_allclose(after[0], before[0], rtol=1e-6)
    assert d.coverage(d.predict(calibrated, test), test.y) == pytest.approx(share(after), abs=1e-3)


def test_refusals(table, fitted):
    plain, banded = fitted(), fitted(d.quantile(LEVELS), 3)
    windows = d.windows(table, 5, 3, **KEYS, targets=["y"])
    for call, error, message in [
        (lambda: d.forecast(plain, table, levels=[0.1]), d.OptionError, "fitted with quantile"),
        (lambda: d.forecast(plain, table, targets=["price"]), d.OptionError, "Leave targets out"),
        (lambda: d.forecast(plain, windows, time="ds"), d.OptionError, "Leave those out"),
        (lambda: d.forecast(plain, windows[:0]), d.ShapeError, "no windows"),
        (lambda: d.forecast(plain, table[:3]), d.ShapeError, "needs 5 rows"),
        (lambda: d.forecast(plain, d.windows(table, 5, 2, **KEYS)), d.ShapeError, "horizon of 3"),
        (lambda: d.forecast(d.init(d.sequence(1)), np.ones(9)), d.ShapeError, "unflatten"),
        (lambda: d.calibrate(banded, d.forecast(banded, table)), d.ShapeError, "actual values"),
        (lambda: d.calibrate(plain, d.forecast(plain, windows)), d.OptionError, "quantile"),
        (lambda: d.calibrate(banded, d.forecast(banded, windows[:1])), d.ShapeError, "too few"),
    ]:
        with pytest.raises(error, match=message):
            call()


def test_layers_that_keep_the_shape_keep_the_meaning(table, fitted):
    model, loss = fitted(d.quantile(np.arange(0.1, 0.4, 0.1)[:3]), 3), d.gaussian()
    plain, clipped = (d.forecast(m, table) for m in (model, d.extend(model, d.activation("relu"))))
    assert [*clipped] == ["id", "ds", "y", "y_0.1", "y_0.2", "y_0.3"]
    assert_close(clipped.filter(like="y"), plain.filter(like="y").clip(lower=0))
    model = fitted(loss, 2)
    assert d.forecast(d.extend(model, loss.quantiles(LEVELS)), table).equals(
        d.forecast(model, table)
    )
    with pytest.raises(d.OptionError, match="changed after fitting"):
        d.forecast(d.extend(model, d.dense(1)), table)


def test_counts_of_any_level(random):
    means, loss = [0.5, 30, 1000], d.negative_binomial()
    series = [random.poisson(mean, 300) for mean in means]
    layers = d.abbreviate(), d.dense(2), d.unflatten(1)
    net = d.centered(*layers, scale=True, on="mean", likelihood=loss)(d.sequence(1))
    windows = d.windows(series, 40, 1)
    model = d.fit(d.init(net), windows, loss=loss, optimizer=d.adam(0.03), epochs=10)
    np.testing.assert_allclose(d.forecast(model, series)[0], means, rtol=0.1, atol=0.6)
    results = d.forecast(model, windows)
    results["0_actual"] *= random.choice([0, 3], len(results), p=[0.1, 0.9])
    band = d.predict(d.calibrate(model, results.assign(**{"0_7d": 1, "0_2023": 1})), windows)
    assert band.min() == 0 and np.array_equal(band, band.round())


def test_doubtful_tables_get_a_warning(table, random):
    x = d.sequence(1, missing=True)
    net = pipe(np.where(np.isnan(x), 0, x), d.abbreviate(), d.dense(3), d.unflatten(3))
    windows = d.windows(table, 5, 3, **KEYS, inputs=["y"], missing=True)
    model, y = d.fit(d.init(net), windows, loss="mse", epochs=1), table["y"]
    for changed, message in [
        (table[table["ds"].dt.day_of_year % 2 == 0], "2 times the one"),
        (table[table["ds"].dt.day_of_week < 6], "do not follow its usual step"),
        (table.assign(y=y.mask(table["id"] == "a")), r"no value to look back on.*\['a'\]"),
        (table.assign(y=y.mask(table.groupby("id")["ds"].rank(ascending=False) < 4)), "ends in"),
    ]:
        with pytest.warns(UserWarning, match=message):
            d.forecast(model, changed)
