"""Scores FlowState with no training, as one unbroken stream that passes every origin."""

import argparse
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

import dflow as d

BIKES = Path(__file__).parent / "data" / "bike_sharing_hour.csv"
WEEK, DAY = 168, 24


def at_origins(series: Any, origins: Any, horizon: int) -> tuple[Any, Any]:
    """For `[columns, time]`, the quantiles at each origin, and the values that followed it."""
    forecasts, state = [], None
    with d.scope() as scope:
        network = scope.compile(d.pretrained.flowstate(season=DAY, horizon=horizon))
        for piece in np.split(series[..., None], origins, axis=1)[:-1]:
            _, state = network.run(piece[:, :-1], state=state)
            forecast, state = network.step(piece[:, -1], state)
            forecasts.append(forecast)
    return np.concatenate(forecasts), np.concatenate(
        [series[:, at : at + horizon] for at in origins]
    )


def bikes() -> None:
    table = pd.read_csv(BIKES, parse_dates=["dteday"])
    rentals = table.set_index(table["dteday"] + pd.to_timedelta(table["hr"], "h"))["cnt"].asfreq(
        "h"
    )
    values = rentals.to_numpy()
    midnights = rentals.index.get_indexer(pd.date_range("2012-07-01", "2012-12-31"))
    origins = [at for at in midnights if np.isfinite(values[at - WEEK : at + DAY]).all()]
    quantiles, actual = at_origins(values[None], origins, DAY)
    print(f"Bikes, {len(origins)} origins: MAE {d.mae(quantiles[..., 4], actual):.1f}")
    print(f"The 80% band held {d.coverage(quantiles, actual):.1%} of the hours.")


def etth1(file: Path) -> None:
    values = pd.read_csv(file, index_col="date").to_numpy()
    series = ((values - values[:8640].mean(axis=0)) / values[:8640].std(axis=0)).T
    origins = np.arange(11_520, 14_305, 29)
    quantiles, actual = at_origins(series, origins, 96)
    print(f"ETTh1, {len(origins)} origins: MSE {d.mse(quantiles[..., 4], actual):.3f}")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("etth1", nargs="?", type=Path, help="ETTh1.csv, to score on that too")
    file = parser.parse_args().etth1
    bikes()
    if file:
        etth1(file)


if __name__ == "__main__":
    main()
