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
    """The sequences have one length, so they stack into a batch."""
    graph = onnx_graphs.build(WORK, "lstm", MODEL, "steps", "batch")

    def score(columns: Iterator[pd.Series]) -> Iterator[pd.Series]:
        import onnxruntime

        options = onnxruntime.SessionOptions()
        options.intra_op_num_threads = 1
        session = onnxruntime.InferenceSession(graph, options)
        for column in columns:
            steps = np.concatenate(column.to_numpy())
            x = np.concatenate(steps).reshape(len(column), -1, len(steps[0]))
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
    contenders = [dflow.spark.predict(MODEL, frame, batch_size=size) for size in (None, BATCH)]
    contenders.append(by_hand(frame))
    *answers, expected = (each.first().prediction for each in contenders)
    np.testing.assert_allclose(answers, [expected] * 2, atol=1e-5)
    laps = [[seconds(each) for each in contenders] for _ in range(rounds + 2)][2:]
    *ours, theirs = map(statistics.median, zip(*laps, strict=True))
    cells = " | ".join(f"{each:.2f} | {theirs / each:.2f}" for each in ours)
    print(f"| {rows:,} | {steps} | {theirs:.2f} | {cells} |", flush=True)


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
        print("\n| rows | steps | pandas UDF, s | dflow, s | ratio | in batches, s | ratio |")
        print("|---" * 7 + "|")
        for rows, steps in (100_000, 1), (10_000, 20):
            report(spark, rows, steps, rounds)


if __name__ == "__main__":
    main()
