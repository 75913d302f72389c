"""Times FlowState beside its reference code, and a global LSTM beside neuralforecast's.

`make bench` installs those two in an environment of their own.
"""

import argparse
import itertools
import logging
import statistics
import time
from functools import partial
from typing import Any

import numpy as np
import pandas as pd
import timing
import torch
from neuralforecast import NeuralForecast
from neuralforecast.models import LSTM
from tsfm_public import FlowStateForPrediction

import dflow as d
from dflow.pretrained._flowstate import COMMIT, NAME

CONTEXT, KEYS, DAY = 2048, 256, 24
LOOK_BACK, HORIZON, UPDATES, BATCH = 56, 14, 1000, 128


def flowstate(rounds: int) -> None:
    random = np.random.default_rng(0)
    wave = 50 + 20 * np.sin(np.arange(CONTEXT)[:, None] * 2 * np.pi / DAY)
    x = (wave + random.normal(0, 3, (KEYS, CONTEXT, 1))).astype(np.float32)
    peer = FlowStateForPrediction.from_pretrained(NAME, revision=COMMIT).eval()

    def reference(rows: int) -> Any:
        options = {"scale_factor": 1.0, "prediction_length": DAY, "batch_first": True}
        with torch.inference_mode():
            return peer(torch.from_numpy(x[:rows]), **options).quantile_outputs[:, 4, :, 0].numpy()

    with d.scope() as scope:
        network = scope.compile(d.pretrained.flowstate(season=DAY, horizon=DAY))
        np.testing.assert_allclose(network(x[:8])[..., 4], reference(8), rtol=1e-4)
        streams, keys = network.keyed_streams(), list(map(str, range(KEYS)))
        work = {
            "one": (partial(streams.step, keys[:1], x[:1, -1]), 200),
            "many": (partial(streams.step, keys, x[:, -1]), 20),
            "whole": (partial(network, x[:8]), 1),
            "their one": (partial(reference, 1), 1),
            "their whole": (partial(reference, 8), 1),
        }
        turns = {(name, timing.CORES): timing.repeating(*each) for name, each in work.items()}
        times = timing.compete(turns, rounds)
    # The reference would need minutes for all the keys, so its best time for one is multiplied.
    best = min(
        times["their one"], [each / 8 for each in times["their whole"]], key=statistics.median
    )
    timing.heading("FlowState", "work", "dflow", "granite-tsfm", "ratio")
    for title, own, theirs in (
        ("a new observation of one key", times["one"], times["their one"]),
        (f"a new observation of {KEYS} keys", times["many"], [KEYS * each for each in best]),
        ("8 whole histories", times["whole"], times["their whole"]),
    ):
        timing.row(title, timing.spread(own), timing.spread(theirs), timing.ratio(theirs, own))


def demand(seed: int) -> pd.DataFrame:
    """200 daily series of sizes from 1 to a million, each with its own week, drift and noise."""
    random, days = np.random.default_rng(seed), pd.date_range("2023-01-02", periods=420)
    week = random.normal(0, 0.2, (200, 7))[:, days.day_of_week]
    drift = np.cumsum(random.normal(random.normal(0, 1e-3, (200, 1)), 0.01, week.shape), axis=1)
    y = np.logspace(0, 6, 200)[:, None] * np.exp(week + drift + random.normal(0, 0.1, week.shape))
    y[random.random(y.shape) < 0.02] = np.nan
    rows = pd.MultiIndex.from_product([range(200), days], names=["unique_id", "ds"])
    return pd.DataFrame({"y": y.ravel()}, rows).reset_index()


def _filled(x: Any) -> Any:
    return np.where(np.isnan(x), 0, x)


def own_forecast(past: pd.DataFrame, layers: int, width: int, seed: int) -> tuple[Any, float]:
    start = time.perf_counter()
    windows = d.windows(past, LOOK_BACK, HORIZON, time="ds", by="unique_id", missing=True)
    windows = windows[np.random.default_rng(seed).integers(len(windows), size=UPDATES * BATCH)]
    network = d.centered(
        _filled,
        *(d.lstm(width) for _ in range(layers)),
        # As in the peer, each of the last steps gives a step of the horizon.
        d.conv1d(width, 2, dilation=LOOK_BACK - HORIZON, padding="valid", activation="relu"),
        d.dense(1),
        on="mean",
        scale=True,
    )(d.sequence(1, missing=True))
    weights = 1 / past.groupby("unique_id")["y"].std()[windows.series]
    model = d.fit(
        d.init(network, seed),
        windows,
        loss="mae",
        sample_weights=weights,
        batch_size=BATCH,
        epochs=1,
    )
    seconds = time.perf_counter() - start
    return d.forecast(model, past), seconds


def peer_forecast(past: pd.DataFrame, layers: int, width: int, seed: int) -> tuple[Any, float]:
    start = time.perf_counter()
    sizes = {"encoder_n_layers": layers, "encoder_hidden_size": width, "decoder_hidden_size": width}
    quiet = dict.fromkeys(("enable_progress_bar", "enable_model_summary", "logger"), False)
    # One decay, at the very end, is none. Its own way to say so fails on a recent PyTorch.
    steps = {"max_steps": UPDATES, "num_lr_decays": 1}
    model = LSTM(HORIZON, LOOK_BACK, **sizes, **quiet, **steps, random_seed=seed)
    # It takes no NaN. Carrying the last value forward suits it better than a zero does.
    filled = past.groupby("unique_id")["y"].ffill().fillna(0)
    peer = NeuralForecast([model], "D")
    peer.fit(past.assign(y=filled, available_mask=past["y"].notna().astype(float)))
    seconds = time.perf_counter() - start
    return peer.predict().rename(columns={"LSTM": "y"}), seconds


def global_lstm(seeds: int) -> None:
    columns = "seconds to fit", "ratio", "dflow's MASE", "neuralforecast's", "last week's"
    timing.heading("A global LSTM", "layers", *columns)
    for layers, width in (2, 128), (1, 64):
        figures = []
        for seed in range(seeds):
            table = demand(seed)
            past, future = d.split(table, table["ds"].unique()[-HORIZON], time="ds")
            history, actual = (each["y"].to_numpy().reshape(200, -1) for each in (past, future))
            runs = [run(past, layers, width, seed) for run in (own_forecast, peer_forecast)]
            last_week = pd.DataFrame(history).ffill(axis=1).to_numpy()[:, -7:]
            answers = [each["y"].to_numpy().reshape(200, -1) for each, _ in runs]
            scores = (
                d.mase(each, actual, history=list(history), period=7)
                for each in itertools.chain(answers, [np.tile(last_week, HORIZON // 7)])
            )
            figures.append([runs[0][1], runs[1][1], *scores])
        own, theirs, *means = np.mean(figures, axis=0)
        cells = f"{own:.3g}, {theirs:.3g}", theirs / own, *(f"{each:.3f}" for each in means)
        timing.row(f"{layers} of {width}", *cells)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument(
        "--parts", nargs="+", choices=(parts := ["flowstate", "lstm"]), default=parts
    )
    parser.add_argument("--rounds", type=int, default=3, help="of FlowState; and the LSTM's seeds")
    options = parser.parse_args()
    logging.disable(logging.WARNING)
    torch.set_num_threads(timing.CORES)
    if "flowstate" in options.parts:
        flowstate(max(options.rounds, 2))
    if "lstm" in options.parts:
        global_lstm(options.rounds)


if __name__ == "__main__":
    main()
