"""Forecasts a day of hourly bicycle rentals with a band, and backtests that over half a year."""

from itertools import groupby
from pathlib import Path

import numpy as np
import pandas as pd
from pandas.tseries.holiday import USFederalHolidayCalendar
from toolz import pipe

import dflow as d

DATA = Path(__file__).parent / "data" / "bike_sharing_hour.csv"
WEEK, DAY = 168, 24
PAST = ["cnt", "temp", "hum"]
LEVELS = [0.1, 0.5, 0.9]
# May and June only serve to calibrate the first band that is scored.
CUTOFFS, SCORED_FROM = pd.date_range("2012-05-01", "2012-12-31"), pd.Timestamp("2012-07-01")


def read() -> pd.DataFrame:
    table = pd.read_csv(DATA, parse_dates=["dteday"])
    return table.set_index(table["dteday"] + pd.to_timedelta(table["hr"], "h"))[PAST]


def cut(table: pd.DataFrame) -> d.Windows:
    """Only the calendar is known in advance: it follows from the time. Holidays are an 8th day."""
    times = table.index
    holidays = USFederalHolidayCalendar().holidays(times.min(), times.max())
    days = np.where(times.normalize().isin(holidays), 7, times.day_of_week)
    return d.windows(
        table.assign(hour=times.hour, day=days),
        WEEK,
        DAY,
        inputs={"past": PAST},
        future={"hour": "hour", "day": "day"},
        targets=["cnt"],
    )


def train(windows: d.Windows, epochs: int) -> d.Model:
    past = pipe(
        d.sequence(len(PAST), name="past"),
        d.standardize(windows.values(PAST)),
        # For each hour ahead, this reads the same hour of the seven days before.
        d.conv1d(8, 7, dilation=DAY, padding="valid"),
    )
    hour = pipe(d.tokens(24, name="hour"), d.embedding(16))
    day = pipe(d.tokens(8, name="day"), d.embedding(4))
    hidden = pipe(d.concat(past, hour, day), d.dropout(0.4), d.gru(32))
    head = d.chain(d.dense(len(LEVELS)), d.unstandardize(windows.values("cnt")))
    return d.fit(
        d.init(head(d.concat(hidden, past))),
        windows,
        loss=d.quantile(LEVELS),
        optimizer=d.adamw(d.cosine_decay(0.01, epochs * len(windows) // 64), weight_decay=0.3),
        epochs=epochs,
        batch_size=64,
    )


def backtest(table: pd.DataFrame, cutoffs: pd.DatetimeIndex, epochs: int) -> list[pd.DataFrame]:
    """The forecasts at each cut-off, before and after calibration.

    Every two months a new model is trained, and is calibrated on the backtest so far.
    """
    plain: list[pd.DataFrame] = []
    calibrated = []
    folds = d.backtest(cut(table), cutoffs, skip_gaps=True)
    for _, group in groupby(folds, lambda fold: (fold.cutoff.month - 1) // 2):
        period = list(group)
        model = train(period[0].train, epochs)
        calibrated.append(d.forecast(d.calibrate(model, plain) if plain else model, period))
        plain.append(d.forecast(model, period))
    return [pd.concat(each) for each in (plain, calibrated)]


def main() -> None:
    table = read()
    print(cut(table), end="\n\n")
    plain, result = (each[each["cutoff"] >= SCORED_FROM] for each in backtest(table, CUTOFFS, 4))

    rentals, actual = table["cnt"].asfreq("h"), result["cnt_actual"]
    history, _ = d.split(rentals, SCORED_FROM)
    print(f"{len(result) // DAY} forecasts at midnight, of the {DAY} hours that follow")
    for name, forecast in (
        ("Model", result["cnt"]),
        ("Last week", rentals.shift(WEEK)[result["time"]]),
        ("Yesterday", rentals.shift(DAY)[result["time"]]),
    ):
        scaled = d.mase(forecast, actual, history=history, period=WEEK)
        print(f"{name}: MAE {d.mae(forecast, actual):.1f} rentals an hour, MASE {scaled:.2f}")
    before, after = (d.coverage(each[["cnt_0.1", "cnt_0.9"]], actual) for each in (plain, result))
    print(f"The 80% band held {after:.1%} of the hours. Without calibration: {before:.1%}.")


if __name__ == "__main__":
    main()
