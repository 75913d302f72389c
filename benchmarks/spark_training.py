"""What an update costs on two Spark executors of one core each, beside `fit` on one core."""

import os
import statistics
import time
from collections.abc import Callable
from functools import partial

import numpy as np
import pyspark
from pyspark.sql import SparkSession
from toolz import pipe

import dflow as d
import dflow.spark

STEPS, INPUTS, HIDDEN = 100, 8, 128
UPDATES = {32: 20, 256: 8, 2048: 2}  # For each batch size.
MODEL = d.init(pipe(d.sequence(INPUTS), d.lstm(HIDDEN), d.abbreviate(), d.dense(1)))


def update_seconds(fit: Callable[..., object], updates: int) -> float:
    """From the difference of two runs, which leaves out reading the data. An epoch is one batch."""

    def seconds(epochs: int) -> float:
        start = time.perf_counter()
        fit(loss="mse", epochs=epochs)
        return time.perf_counter() - start

    seconds(updates)
    return statistics.median((seconds(1 + updates) - seconds(1)) / updates for _ in range(2))


def main() -> None:
    os.environ.setdefault("SPARK_HOME", os.path.dirname(pyspark.__file__))
    os.environ |= {"SPARK_LOCAL_IP": "127.0.0.1", "SPARK_SCALA_VERSION": "2.13"}
    builder = SparkSession.builder.master("local-cluster[2,1,2048]")
    settings = {"spark.jars": dflow.spark.jars(), "spark.ui.enabled": "false"}
    with builder.config(
        map={**settings, "spark.ui.showConsoleProgress": "false"}
    ).getOrCreate() as spark:
        print("| batch | one core, ms | Spark on two, ms | speed-up |\n|---|---|---|---|")
        for rows, updates in UPDATES.items():
            steps = f"transform(sequence(1, {STEPS}), t -> array_repeat(sin(id + t), {INPUTS}))"
            frame = spark.range(0, rows, 1, 2).selectExpr(f"{steps} as x", "cos(id) as y")
            ids = np.arange(rows)
            x = np.sin(ids[:, None] + np.arange(1, STEPS + 1))[..., None].repeat(INPUTS, axis=2)
            alone = update_seconds(
                partial(d.fit, MODEL, x, np.cos(ids), batch_size=rows, threads=1), updates
            )
            spread = update_seconds(
                partial(dflow.spark.fit, MODEL, frame, y="y", batch_size=rows), updates
            )
            print(
                f"| {rows} | {1000 * alone:.0f} | {1000 * spread:.0f} | {alone / spread:.2f} |",
                flush=True,
            )


if __name__ == "__main__":
    main()
