"""Windows, splits and backtests against a plain loop over the rows."""

import datetime
import pickle
import tracemalloc
from functools import partial

import numpy as np
import pandas as pd
import polars as pl
import pytest
from toolz import thread_first

import dflow as d

HOUR = datetime.timedelta(hours=1)
START = datetime.datetime(2024, 3, 30)


def records(random):
    """Three shops' hours, with gaps, in no order. A value tells its shop and hour."""
    rows = [
        {"shop": shop, "hour": hour, "sales": 1000.0 * number + hour, "price": -hour}
        for number, shop in enumerate(["north", "east", "süd"])
        for hour in range(number, 40 + 7 * number)
        if random.random() > 0.08
    ]
    return [rows[at] for at in random.permutation(len(rows))]


def by_hand(rows, look_back, horizon, stride=1):
    """Each window's sales."""
    present, found = {row["sales"] for row in rows}, []
    for first in sorted(present):
        run = next(count for count in range(99) if first - count - 1 not in present)
        window = [first + step for step in range(look_back + horizon)]
        if run % stride == 0 and present.issuperset(window):
            found.append(window)
    return found


def sales(windows):
    return sorted(np.hstack([windows.x[..., 0], windows.y[..., 0]]).tolist())


def hourly(rows):
    return [{**row, "hour": START + row["hour"] * HOUR} for row in rows]


FRAMES = {
    "pandas": pd.DataFrame,
    "polars": pl.DataFrame,
    "pandas dates": lambda rows: pd.DataFrame(hourly(rows)),
    "polars dates": lambda rows: pl.DataFrame(hourly(rows)),
    "pandas text": lambda rows: pd.DataFrame(hourly(rows)).astype({"hour": str}),
    "polars text": lambda rows: pl.DataFrame(hourly(rows)).cast({"hour": pl.String}),
    "pandas zoned text": lambda rows: pd.DataFrame(hourly(rows)).assign(
        hour=lambda table: (
            table["hour"].dt.tz_localize("UTC").dt.tz_convert("Europe/Berlin").astype(str)
        )
    ),
    "pandas durations": lambda rows: pd.DataFrame(hourly(rows)).assign(
        hour=lambda t: t["hour"] - START
    ),
    "pandas levels": lambda rows: pd.DataFrame(rows).set_index(["shop", "hour"]),
    "polars decimals": lambda rows: pl.DataFrame(rows).cast({"sales": pl.Decimal(9, 2)}),
    "pandas nullable": lambda rows: pd.DataFrame(rows).convert_dtypes(),
    "pandas categories": lambda rows: pd.DataFrame(rows).astype({"shop": "category"}),
}


@pytest.mark.parametrize("sizes", [(1, 1, 1), (5, 2, 1), (3, 4, 3)], ids=str)
@pytest.mark.parametrize("frame", FRAMES)
def test_no_window_crosses_a_series_or_a_gap(random, frame, sizes):
    rows = records(random)
    windows = d.windows(FRAMES[frame](rows), *sizes[:2], stride=sizes[2], time="hour", by="shop")
    assert sales(windows) == by_hand(rows, *sizes)
    assert (
        windows.x.dtype == np.float32 and (windows.x[..., 1] == -(windows.x[..., 0] % 1000)).all()
    )
    shops = np.array(["north", "east", "süd"])[windows.y[:, 0, 0].astype(int) // 1000]
    assert (windows.series == shops).all()


def test_a_pandas_index_tells_the_time_and_the_series(random):
    rows = records(random)
    for frame in "pandas dates", "pandas text", "pandas durations":
        table = FRAMES[frame](rows)
        assert sales(d.windows(table.set_index(["shop", "hour"]), 3, 1)) == by_hand(rows, 3, 1)
        north = table[table["shop"] == "north"].set_index("hour")["sales"]
        assert sales(d.windows(north, 3, 1)) == [w for w in by_hand(rows, 3, 1) if w[0] < 1000]
    assert d.windows(north, 3, 1, time=False).y.ravel().tolist() == north.tolist()[3:]


def test_a_few_odd_steps_cost_only_the_windows_around_them():
    times = np.r_[np.arange(30), 29.5, 30, 30.5, np.arange(31, 40)]
    windows = d.windows(np.c_[times, times], 2, 1, time=0)
    assert [row[0] for row in sales(windows)] == [*range(28), *range(31, 38)]


def test_the_order_of_the_rows_does_not_change_that_of_the_windows(random):
    rows = records(random)
    one, other = (
        d.windows(pd.DataFrame(each), 3, 1, time="hour", by="shop") for each in (rows, rows[::-1])
    )
    assert np.array_equal(one.x, other.x) and one.series[0] == "east"


def test_the_latest_window_ends_at_the_last_row_or_is_named():
    hours = {"a": [0, 1, 2, 3, 4], "gap": [0, 1, 2, 4], "hole": [0, 1, 2, 3], "z": [0, 2, 3, 4]}
    rows = [
        {"key": key, "t": t, "v": None if (key, t) == ("hole", 2) else t}
        for key in hours
        for t in hours[key]
    ]
    options = {"time": "t", "by": "key", "stride": 4, "skip_missing": True, "latest": True}
    with pytest.warns(UserWarning, match=r"no window: \['gap', 'hole'\]"):
        windows = d.windows(pl.DataFrame(rows), 2, 0, **options)
    assert windows.x[..., 0].tolist() == [[3, 4], [3, 4]] and windows.series.tolist() == ["a", "z"]
    assert windows.times.tolist() == [[4], [4]]
    assert d.windows([1, 2, 3, np.nan], 2, 1, latest=True).x.ravel().tolist() == [2, 3]


def test_arrays_and_lists_of_them():
    series = [np.arange(5), np.arange(2), 10 + np.arange(4.0), np.arange(0)]
    expected = [[0, 1, 2], [1, 2, 3], [2, 3, 4], [10, 11, 12], [11, 12, 13]]
    for data in series, [pd.Series(each) for each in series], [each[:, None] for each in series]:
        with pytest.warns(UserWarning, match=r"2 series got no window: \[1, 3\]"):
            windows = d.windows(data, 2, 1)
        assert sales(windows) == expected
        assert windows.series.tolist() == [0, 0, 0, 2, 2]
        assert windows.times.ravel().tolist() == [2, 3, 4, 2, 3]
    assert sales(d.windows(np.arange(6).reshape(2, 3, 1), 2, 1)) == [[0, 1, 2], [3, 4, 5]]
    assert sales(d.windows([3, 4, 5], 2, 1)) == sales(d.windows(pl.Series([3, 4, 5]), 2, 1))
    assert sales(pickle.loads(pickle.dumps(windows))) == expected


def test_named_inputs_and_targets(random):
    table = pd.DataFrame(records(random)).assign(odd=lambda t: (t["hour"] % 2).astype(str))
    windows = d.windows(
        table,
        3,
        2,
        time="hour",
        by=["shop"],
        inputs=["sales"],
        future={"price": ["price"], "odd": "odd"},
        static={"shop": "shop", "last": ["sales", "price"]},
        targets={"sales": ["sales"], "hour": "hour"},
    )
    x, y = windows.x, windows.y
    assert (x["price"][..., 0] == -y["hour"]).all() and (y["hour"] == windows.times).all()
    assert (x["odd"] == (y["hour"] % 2).astype(str)).all() and (x["shop"] == windows.series).all()
    assert (x["last"][:, 0] == x["x"][:, -1, 0]).all()
    assert (y["sales"][:, 0] == x["x"][:, -1] + 1).all()
    assert windows[-1][0]["shop"] == x["shop"][-1]
    assert np.array_equal([each["hour"] for _, each in windows], y["hour"])
    assert f"x['last']: [{len(windows)}, 2] from ['sales', 'price']" in repr(windows)


def test_no_horizon_forecasts_past_the_end():
    windows = d.windows(np.arange(5), 3, 0)
    assert windows[-1:].x.ravel().tolist() == [2, 3, 4] and windows.y is None
    assert [len(part) for part in d.split(windows, 4, reach_back=True)] == [2, 1]


@pytest.mark.parametrize(
    "times",
    [
        pd.date_range("2023-11-01", periods=12, freq="MS"),
        pd.date_range("2024-03-26", periods=12, freq="D", tz="Europe/Berlin"),
        pd.period_range("2020", periods=12, freq="Y"),
        pd.Index([datetime.date(2024, 2, 20) + 24 * HOUR * day for day in range(12)]),
    ],
    ids=["months", "summer time", "years", "dates"],
)
def test_a_calendars_unequal_steps_are_no_gaps_but_a_missing_row_is(times):
    series = pd.Series(np.arange(12), times).drop(times[8])
    assert [row[0] for row in sales(d.windows(series, 2, 1))] == [0, 1, 2, 3, 4, 5, 9]


def test_max_gap_lets_windows_span_weekends():
    days = pd.Series(np.arange(15), pd.bdate_range("2024-01-01", periods=15)).drop("2024-01-15")
    with pytest.warns(UserWarning, match="Over half.*the step 1 day.*max_gap="):
        assert len(d.windows(days, 3, 1)) == 5
    assert len(d.windows(days, 3, 1, max_gap=pd.Timedelta(days=3))) == 8


@pytest.mark.parametrize("frame", [np.asarray, pd.DataFrame, pl.DataFrame])
def test_windows_cost_no_copy_of_the_data(frame):
    data = frame(np.zeros((100_000, 50)))
    tracemalloc.start()
    train, _ = d.split(d.windows(data, 96, 96), 90_000)
    x, _ = next(iter(d.batches(d.shuffle(train), 8)))
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert x.shape == (8, 96, 50) and peak < 100_000 * 50 * 8 / 5


@pytest.mark.parametrize("frame", [pd.DataFrame, pl.DataFrame, FRAMES["pandas nullable"]])
def test_a_missing_input_is_reported_by_row_and_column(frame):
    rows = [{"t": t, "a": t, "b": None if t == 4 else -t} for t in [9, 8, 4, 7, 6, 5, 3, 2, 1, 0]]
    windows = d.windows(frame(rows), 2, 1, time="t")
    with pytest.raises(d.ShapeError, match=r"in row 2 \(time 4\), column 'b'"):
        _ = windows.x
    assert np.isnan(windows[:3].y[:, 0, 1]).tolist() == [False, False, True]
    assert not np.isnan(windows[:3].x).any()
    kept = d.windows(frame(rows), 2, 1, time="t", skip_missing=True)
    assert kept.times.ravel().tolist() == [2, 3, 4, 7, 8, 9]


@pytest.mark.parametrize("reach_back", [False, True])
@pytest.mark.parametrize("frame", ["pandas", "polars dates"])
def test_no_window_crosses_a_cutoff(random, frame, reach_back):
    rows = records(random)
    windows = d.windows(FRAMES[frame](rows), 4, 2, time="hour", by="shop")
    cutoffs = (15, 30) if frame == "pandas" else ("2024-03-30 15:00", START + 30 * HOUR)
    parts = d.split(windows, *cutoffs, reach_back=reach_back)
    for part, start, stop in zip(parts, [0, 15, 30], [15, 30, 99], strict=True):
        expected = [
            window
            for window in by_hand(rows, 4, 2)
            if start <= window[4 * reach_back] % 1000 and window[-1] % 1000 < stop
        ]
        assert sales(part) == expected
        assert sorted(part.values("sales")) == sorted({at for each in expected for at in each})


@pytest.mark.parametrize("frame", ["pandas", "polars", "pandas text"])
def test_tables_split_into_their_own_type(random, frame):
    rows = records(random)
    table = FRAMES[frame](rows)
    early, late = d.split(table, "2024-03-31" if "text" in frame else 24, time="hour")
    assert type(early) is type(table)
    assert list(early["sales"]) == [row["sales"] for row in rows if row["hour"] < 24]
    assert list(late["sales"]) == [row["sales"] for row in rows if row["hour"] >= 24]


def test_an_array_splits_into_views():
    array = np.arange(12).reshape(6, 2)
    parts = d.split(array, 1, 4)
    assert [part[:, 0].tolist() for part in parts] == [[0], [2, 4, 6], [8, 10]]
    assert all(np.shares_memory(part, array) for part in parts)


def test_a_cutoff_with_no_zone_is_in_the_tables():
    table = pd.DataFrame({"t": pd.date_range("2024-07-01", periods=9, freq="h", tz="Asia/Tokyo")})
    zoned = pl.DataFrame({"t": [each.to_pydatetime() for each in table["t"]]})
    zoned = zoned.with_columns(pl.col("t").dt.convert_time_zone("Asia/Tokyo"))
    third = d.windows(table.assign(v=0), 3, 1, time="t").times[0, 0]
    for frame in table, zoned, table.astype(str):
        for cutoff in "2024-07-01 03:00", "2024-06-30T18:00Z", table["t"][3], third:
            assert len(d.split(frame, cutoff, time="t")[0]) == 3


@pytest.mark.parametrize("span", [None, 12])
def test_a_fold_holds_what_was_known_at_its_cutoff(random, span):
    rows = records(random)
    windows = d.windows(pl.DataFrame(rows), 4, 2, time="hour", by="shop")
    folds = list(d.backtest(windows, [13, 31, 53], span=span, skip_gaps=True))
    assert [fold.cutoff for fold in folds] == [13, 31]
    for cutoff, train, test in folds:
        every = by_hand(rows, 4, 2)
        recent = [each for each in every if each[0] % 1000 >= cutoff - (span or 99)]
        assert sales(train) == [each for each in recent if each[-1] % 1000 < cutoff]
        assert sales(test) == [each for each in every if each[4] % 1000 == cutoff]


def test_pipelines_thread():
    split = partial(d.split, reach_back=True)
    test = thread_first(np.arange(20), (d.windows, 3, 1), (split, 15))[1]
    batches = thread_first(test, (d.shuffle, 1), (d.batches, 2))
    assert [len(x) for x, _ in batches] == [2, 2, 1]
    assert sorted(value for _, y in batches for value in y.ravel()) == [15, 16, 17, 18, 19]


TABLE = pd.DataFrame({"when": pd.date_range("2024-01-01", periods=6), "a": range(6), "b": "x"})
DATED = d.windows(TABLE, 2, 1, time="when", inputs=["a"])


def cut(data=TABLE, **options):
    return lambda: d.windows(data, 2, 1, **{"time": "when", "inputs": ["a"], **options})


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (cut(inputs=["aa"]), "no column 'aa'. Did you mean 'a'"),
        (cut(inputs=None), "column 'b' expects real numbers, got 'x' at row 0"),
        (cut(time=None), "column 'when' holds times. Pass time='when'"),
        (cut(TABLE.astype({"when": str}), time=None), "column 'when' holds times"),
        (cut(pl.DataFrame({"a": [1], "on": ["2024-01-01"]}), time=None), "'on' holds times"),
        (cut(TABLE.set_index("b")[["a"]], time=None), "got 'x' in row 0.*time=False"),
        (cut(TABLE.set_index(["b", "a"])[[]], time=None), "the index has the levels"),
        (cut(TABLE.assign(a=["0", "1.5", "2", "?", "4", "5"])), r"got '\?' at row 3"),
        (cut(TABLE.set_index(["b", "when"]), time=False), "by=False means one series"),
        (cut(TABLE.set_index("b")), "by=False means one series"),
        (lambda: d.windows([1, 2, 3, np.nan], 2, 2, latest=True), "their targets are known"),
        (cut(time=False, max_gap=HOUR), "max_gap needs times"),
        (cut(inputs={"x": "a"}), "which columns are the targets="),
        (cut(future={"f": ["a"]}), "'a' is both a target and known in the future"),
        (cut(future=["b"]), "future must be a dict"),
        (cut(static={"x": "b"}), "two inputs are named 'x'"),
        (cut(max_gap=3), "must be a timedelta"),
        (cut(max_gap=HOUR), "longest stretch with no gap has 1"),
        (cut(pd.concat([TABLE, TABLE])), r"row 6 \(time 2024-01-01\) repeats the time.*by="),
        (cut(TABLE.assign(when=TABLE["when"].shift())), "lack row 0"),
        (
            cut(TABLE.assign(when="01/02/2024")),
            "got '01/02/2024' in row 0. That spelling is ambiguous",
        ),
        (cut(TABLE.assign(when="20240102")), "Parse them first"),
        (cut(TABLE[:2].assign(when=["2024-01-02T03:00Z", "2024-01-03"])), "in some rows only"),
        (cut(TABLE.assign(b=None), by="b"), "names no series in row 0"),
        (cut(TABLE.set_axis(["when", "a", "a"], axis=1)), "two columns are named 'a'"),
        (cut(TABLE[:0]), "no rows"),
        (cut("table.csv"), "Read files with pandas or Polars"),
        (cut(pl.LazyFrame({"a": [1]})), "collect"),
        (cut(np.ones((5, 2))), "An array's columns go by position, here 0 to 1"),
        (lambda: d.windows(np.ones(10**5), 50_000, 1).x, "limit for an array"),
        (lambda: DATED[9], "Cannot choose these of 4 windows"),
        (lambda: d.split(DATED, 3), "must be a date"),
        (lambda: d.split(DATED, "soon"), "must be a date"),
        (lambda: d.split(DATED, "2024-01-04T00:00Z"), "without a time zone"),
        (lambda: d.split(DATED, "2024-01-05", "2024-01-04"), "in order of time"),
        (lambda: d.split(DATED, "2025"), "from 2025 would be empty.*2024-01-01 to 2024-01-06"),
        (lambda: d.split(np.ones(9), 0.8), "not a share"),
        (lambda: d.split(TABLE, "2024-01-04"), "must be a number.*time="),
        (lambda: d.split(TABLE, 3, reach_back=True), "belongs to windows"),
        (lambda: d.backtest(TABLE, ["2024-01-04"]), "Call windows"),
        (lambda: d.backtest(DATED, ["2024-01-02"]), "no window ends before 2024-01-02"),
        (lambda: d.backtest(DATED, ["2024-01-05", "2025"]), "horizon starts at 2025"),
    ],
)
def test_faults_are_named(call, message):
    with pytest.raises(d.Error, match=message):
        call()
