"""Tables as forecasters really have them."""

from datetime import timedelta

import numpy as np
import pandas as pd
import polars as pl
import pytest
from support.frames import in_polars
from toolz import pipe

import dflow as d

DAYS = pd.date_range("2024-01-01", periods=60)
NAN = np.nan


@pytest.mark.parametrize("start", ["2024-03-15", "2024-10-15"])
def test_a_day_of_23_or_25_hours_is_one_day(start):
    table = pd.DataFrame({"ds": pd.date_range(start, periods=30, tz="Europe/Berlin"), "y": 1.0})
    for each in table, in_polars(table):
        assert len(d.windows(each, 5, 2, time="ds", max_gap=timedelta(days=1))) == 24
    assert len(d.windows(table.drop(index=20), 5, 2, time="ds", max_gap=timedelta(days=1))) == 17


@pytest.mark.parametrize("missing", [False, True])
def test_a_backtest_has_every_series_whatever_the_stride(missing):
    table = pd.concat(
        pd.DataFrame({"id": name, "ds": DAYS[late:], "y": np.arange(late, 60.0)})
        for name, late in [("a", 0), ("b", 3)]
    )
    windows = d.windows(table, 7, 7, time="ds", by="id", stride=7, missing=missing)
    (fold,) = d.backtest(windows, [DAYS[42]])
    assert fold.test.series.tolist() == ["a", "b"]
    assert fold.test.y[..., 0].tolist() == [[*range(42, 49)]] * 2
    assert fold.train.times.max() < DAYS[42]


def test_a_period_as_a_cut_off():
    months = pd.period_range("2019-01", periods=30, freq="M")
    windows = d.windows(pd.DataFrame({"y": np.arange(30.0)}, index=months), 4, 2)
    assert [len(part) for part in d.split(windows, months[15])] == [10, 10]
    assert next(d.backtest(windows, [months[15]])).test.y.ravel().tolist() == [15, 16]


def shop(name, ahead):
    sales = [1.0] * 20 + [NAN] * ahead
    return pd.DataFrame({"id": name, "ds": DAYS[: 20 + ahead], "y": sales, "offer": 0.0})


def test_an_error_about_one_series_names_it():
    table = pd.concat([shop("harbour", 3), shop("market", 2), shop("station", 3)])
    options = {"time": "ds", "by": "id", "inputs": ["y"]}
    with pytest.raises(d.OptionError, match="series 'market'"):
        d.windows(table, 5, 3, **options, future={"offer": ["offer"]}, latest=True)
    with pytest.raises(d.ShapeError, match=r"series 'station'.*repeats"):
        d.windows(pd.concat([table, table[-1:]]), 5, 3, **options)
    with pytest.raises(d.ShapeError, match=r"missing or infinite.*series 'market'"):
        _ = d.windows(pd.concat([shop("harbour", 0), shop("market", 9)]), 5, 3, **options).x


@pytest.mark.parametrize(
    "flat",
    [np.zeros(9), np.resize([0.3, 0.1 + 0.2], 9), np.float32([1, 1 + 2**-23] * 4)],
    ids=["exactly", "but for rounding", "in float32"],
)
def test_mase_leaves_out_a_flat_series(flat):
    with pytest.warns(UserWarning, match="series 1"):
        assert d.mase([[9.0, 10], [0, 0]], [[10.0, 11], [5, 5]], history=[np.arange(9), flat]) == 1


@pytest.mark.filterwarnings("ignore:.*float32")
def test_small_changes_on_a_large_offset_are_scaled():
    seconds = 1.7e9 + np.linspace(-280, 280, 50)[:, None]
    assert 0.8 < d.predict(d.init(pipe(d.vector(1), d.standardize(seconds))), seconds).std() < 1.2


@pytest.mark.parametrize("layer", [d.standardize, d.unstandardize])
def test_scaling_by_series_of_unequal_length(layer):
    series = [np.arange(5.0), np.arange(9.0)]
    assert layer(series)(d.vector(1)) == layer(np.concatenate(series))(d.vector(1))


@pytest.mark.parametrize("frame", [pd.DataFrame, pl.DataFrame])
@pytest.mark.parametrize(
    "spelling", ["%Y/%m/%d", "%d %b %Y", "%B %d, %Y", "%Y.%m.%d", " %Y-%m-%d", "%Y/%m/%d %H:%M"]
)
def test_dates_that_mean_one_thing(frame, spelling, random):
    order = random.permutation(60)
    windows = d.windows(
        frame({"ds": [*DAYS[order].strftime(spelling)], "y": order}), 5, 2, time="ds"
    )
    assert windows.x[:, 0, 0].tolist() == [*range(54)]
    assert (windows.times[:, 0] == DAYS[5:59]).all()


@pytest.mark.parametrize("frame", [pd.DataFrame, pl.DataFrame])
def test_dates_that_could_mean_two(frame):
    with pytest.raises(d.ShapeError, match=r"'01/01/2024'.*ambiguous"):
        d.windows(frame({"ds": [*DAYS.strftime("%d/%m/%Y")], "y": range(60)}), 5, 2, time="ds")


def test_unusual_polars_columns():
    wide = pl.DataFrame({"y": pl.Series(range(20), dtype=pl.Int128)})
    assert d.windows(wide, 5, 2).y[0].tolist() == [[5], [6]]
    for column in np.ones((20, 2)), [{"a": 1.0}] * 20, [[1.0]] * 20:
        with pytest.raises(d.ShapeError, match="'y'"):
            d.windows(pl.DataFrame({"y": column}), 5, 2, inputs=["y"])


def test_missing_values_absent_times_and_short_series_are_kept():
    table = pd.DataFrame(
        {"id": [*"aaaaabb"], "t": [0, 1, 2, 4, 5, 7, 8], "y": [1, NAN, 3, 5, 6, 8, 9]}
    )
    windows = d.windows(table, 3, 1, time="t", by="id", missing=True)
    assert windows.series.tolist() == [*"aab"] and windows.times.tolist() == [[4], [5], [8]]
    expected = [[NAN, 3, NAN], [3, NAN, 5], [NAN, NAN, 8]]
    np.testing.assert_array_equal(windows.x[..., 0], expected)
    assert windows.y.ravel().tolist() == [5, 6, 9]


def test_two_percent_missing_loses_few_windows(random):
    table = pd.DataFrame({"y": random.normal(size=2000)}, pd.date_range("2020", periods=2000))
    kept = table.drop(table.index[random.choice(np.arange(1, 1999), 40, replace=False)])
    windows = d.windows(kept, 90, 7, missing=True)
    expected = d.windows(kept.reindex(table.index).fillna(-99), 90, 7)
    np.testing.assert_array_equal(np.nan_to_num(windows.x, nan=-99), expected.x)
    np.testing.assert_array_equal(windows.times, expected.times)


def test_a_wrong_time_is_not_filled_in():
    times = [*pd.date_range("2024", periods=9, freq="s"), pd.Timestamp("2204")]
    with pytest.raises(d.ShapeError, match=r"would fill in.*row 8"):
        d.windows(pd.DataFrame({"y": range(10)}, times), 3, 1, missing=True)


def test_windows_whose_target_is_their_input():
    windows = d.windows(np.arange(12).reshape(6, 2), 4, 0, reconstruct=True)
    assert windows.x.shape == (3, 4, 2) and np.array_equal(windows.x, windows.y)
    with pytest.raises(d.OptionError, match="horizon of 0"):
        d.windows(np.arange(6), 4, 1, reconstruct=True)


@pytest.mark.parametrize("shape", [(33,), (33, 3)])
def test_weights_for_windows(random, shape):
    windows, weights = d.windows(random.normal(size=40), 5, 3), random.uniform(0, 2, shape)
    model = d.init(pipe(d.sequence(1), d.gru(4), d.abbreviate(), d.dense(3), d.unflatten(3)))
    options = {"loss": "mse", "sample_weights": weights, "epochs": 2, "batch_size": 8}
    assert d.fit(model, windows, **options, shuffle=False) == d.fit(
        model, windows.x, windows.y, **options, shuffle=False
    )
    del options["epochs"]
    assert d.evaluate(model, windows, **options) == d.evaluate(
        model, windows.x, windows.y, **options
    )
    first = windows[:1]
    alone = d.fit(model, first, loss="mse", optimizer=d.sgd(0.1), epochs=1)
    options |= {"sample_weights": np.arange(33) == 0, "batch_size": 33}
    shuffled = d.fit(model, windows, **options, optimizer=d.sgd(0.1), epochs=1)
    np.testing.assert_allclose(d.predict(shuffled, first), d.predict(alone, first), atol=1e-6)
    with pytest.raises(d.ShapeError, match="33"):
        d.fit(model, windows, loss="mse", sample_weights=np.ones(32))


def test_pinball_is_what_the_quantile_loss_reports(random):
    levels, x, y = [0.1, 0.5, 0.8], random.normal(size=(9, 6)), random.normal(size=(9, 2))
    y[3, 1] = NAN
    short = y[..., None] - x.reshape(9, 2, 3)
    expected = np.nanmean(np.where(short > 0, short * levels, short * (np.array(levels) - 1)))
    assert d.pinball(x, y, levels=levels) == pytest.approx(expected)
    found = d.evaluate(d.init(d.vector(6)), x, y, loss=d.quantile(levels))["loss"]
    assert found == pytest.approx(expected, rel=1e-5)
