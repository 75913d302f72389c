"""Spark's `predict`, beside a pandas UDF on ONNX Runtime."""

import argparse
import dataclasses
import os
import statistics
import sys
import time
from collections.abc import Iterator
from typing import Any

import numpy as np
import onnx_graphs
import pandas as pd
from pyspark.sql import SparkSession, functions
from workloads import WORKLOADS

import dflow.spark

WORK = dataclasses.replace(WORKLOADS["step"], steps=2)  # The same layer, on whole sequences.
MODEL = WORK.model("lstm")
BATCH = 256


def by_hand(frame: Any) -> Any:
    """The sequences have one length, so they stack. Flat arrays are Arrow's fastest way back."""
    graph = onnx_graphs.build(WORK, "lstm", MODEL, "steps", "batch")

    def score(columns: Iterator[pd.Series]) -> Iterator[pd.Series]:
        import onnxruntime

        options = onnxruntime.SessionOptions()
        options.intra_op_num_threads = 1
        session = onnxruntime.InferenceSession(graph, options)
        for column in columns:
            x = np.concatenate(np.concatenate(column.to_numpy())).reshape(len(column), -1, 64)
            (y,) = session.run(None, {"x": x.swapaxes(0, 1)})
            yield pd.Series([list(row) for row in y.swapaxes(0, 1)])

    scorer = functions.pandas_udf(score, "array<array<float>>")
    return frame.withColumn("prediction", scorer("x"))


def seconds(scored: Any) -> float:
    start = time.perf_counter()
    scored.write.format("noop").mode("append").save()
    return time.perf_counter() - start


def report(spark: Any, rows: int, steps: int, rounds: int) -> None:
    step = f"transform(sequence(1, {WORK.inputs}), c -> float(sin(id + 3 * t + 7 * c)))"
    frame = spark.range(rows).selectExpr("id", f"transform(sequence(1, {steps}), t -> {step}) as x")
    frame = frame.localCheckpoint()
    contenders = dflow.spark.predict(MODEL, frame), by_hand(frame)
    np.testing.assert_allclose(*(each.first().prediction for each in contenders), atol=1e-5)
    laps = [[seconds(each) for each in contenders] for _ in range(rounds + 2)][2:]
    ours, theirs = map(statistics.median, zip(*laps, strict=True))
    print(f"| {rows:,} | {steps} | {ours:.2f} | {theirs:.2f} | {theirs / ours:.2f} |", flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rounds", type=int, default=5)
    rounds = parser.parse_args().rounds
    os.environ.update(
        PYSPARK_PYTHON=sys.executable, SPARK_LOCAL_IP="127.0.0.1", ORT_DISABLE_TELEMETRY="1"
    )
    settings = {
        "spark.jars": dflow.spark.jars(),
        "spark.driver.memory": "3g",
        "spark.ui.enabled": "false",
        "spark.ui.showConsoleProgress": "false",
        "spark.sql.execution.arrow.maxRecordsPerBatch": BATCH,
    }
    with SparkSession.builder.config(map=settings).getOrCreate() as spark:
        print("\n| rows | steps | dflow, s | pandas UDF, s | ratio |\n|---|---|---|---|---|")
        for rows, steps in (100_000, 1), (10_000, 20):
            report(spark, rows, steps, rounds)


if __name__ == "__main__":
    main()
