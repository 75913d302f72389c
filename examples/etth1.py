"""Forecasts ETTh1, an electricity transformer's loads and temperature, 96 hours from 96."""

import argparse
from pathlib import Path

import numpy as np
import pandas as pd
from toolz import pipe

import dflow as d

STEPS, DAY = 96, 24

# The usual protocol: the rows where training, validation and testing end.
CUTOFFS, END = (8640, 11520), 14400

# Each column alone, less its last value, read a day at a time.
NETWORK = pipe(
    d.sequence(1),
    d.centered(
        d.conv1d(128, DAY, stride=DAY, padding="valid", activation="relu"),
        d.gru(128),
        d.abbreviate(),
        d.dropout(0.1),
        d.dense(STEPS),
        d.unflatten(STEPS),
    ),
)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("csv", type=Path, help="ETTh1.csv, from github.com/zhouhaoyi/ETDataset")
    parser.add_argument("--seed", type=int, default=0)
    arguments = parser.parse_args()

    values = pd.read_csv(arguments.csv, index_col="date").to_numpy()[:END]
    known = values[: CUTOFFS[0]]
    scaled = (values - known.mean(axis=0)) / known.std(axis=0)  # The protocol scores on this scale.
    windows = d.windows(list(scaled.T), STEPS, STEPS)
    train, validation, test = d.split(windows, *CUTOFFS, reach_back=True)

    model = d.fit(
        d.init(NETWORK, seed=arguments.seed),
        train,
        loss="mae",
        optimizer=d.adam(d.cosine_decay(2e-3, 10 * len(train) // 256)),
        epochs=10,
        batch_size=256,
        validation=validation,
        patience=3,
        seed=arguments.seed,
    )

    print(f"{len(test) // values.shape[1]} test windows of {values.shape[1]} columns")
    yesterday = np.tile(test.x[:, -DAY:], (1, STEPS // DAY, 1))
    for name, forecast in ("Model", d.predict(model, test)), ("Yesterday repeated", yesterday):
        print(f"{name}: MSE {d.mse(forecast, test.y):.4f}, MAE {d.mae(forecast, test.y):.4f}")


if __name__ == "__main__":
    main()
