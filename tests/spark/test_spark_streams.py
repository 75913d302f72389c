"""Streams by key on Spark."""

import itertools
import os
import signal
import subprocess
import time
from datetime import timedelta

import numpy as np
import pytest
from support import (
    assert_close,
    normal,
    python_command,
    random_model,
    reference,
    spark_checkpoints,
)
from support.serving import CAUSAL, FIXTURES, whole
from support.spark import SETTINGS, write
from toolz import groupby, identity, pipe

import dflow as d
import dflow.spark

pytestmark = pytest.mark.heavy

EVENT = "key string, time timestamp, x array<double>"


@pytest.fixture
def stream(spark, tmp_path):
    """Gives a query more events, one micro-batch a list, restarting it from its checkpoint."""
    numbers = itertools.count()
    source, sink = tmp_path / "events", tmp_path / "scores"
    source.mkdir()

    def run(model, *batches, delay=None, before=identity, after=identity, **options):
        for batch in batches:
            number = next(numbers)
            os.utime(write(source / f"{number}.json", batch), (number, number))
        events = spark.readStream.schema(EVENT).option("maxFilesPerTrigger", 1).json(str(source))
        events = before(events.withWatermark("time", delay) if delay else events)
        scores = after(dflow.spark.step(model, events, time="time", **{"key": "key", **options}))
        writer = scores.writeStream.option("checkpointLocation", str(tmp_path / "checkpoint"))
        run.query = writer.trigger(availableNow=True).start(str(sink))
        run.query.awaitTermination()
        rows = spark.read.parquet(str(sink), mergeSchema=True)
        rows = rows.selectExpr("*", "unix_seconds(time) as second")
        return groupby("key", rows.orderBy("second", "status").collect())

    return run


def event(key, second, x):
    return {"key": key, "time": second, "x": x}


def assert_stream(model, rows, steps):
    """The stepped rows are the reference's answer for these steps as one sequence."""
    stepped = [row.prediction for row in rows if row.status == "ok"]
    assert_close(stepped, whole(model, steps)[0])


def test_stored_events_step_by_several_keys_and_a_counter(table, model, random):
    x = normal(random, 4, 6, 3)
    rows = [
        {"a.b": key // 2, "c": key % 2, "n": step, "x": x[key, step]}
        for key, step in random.permutation(list(np.ndindex(4, 6)))
    ]
    frame = table("`a.b` int, c string, n int, x array<float>", rows)
    stepped = dflow.spark.step(model, frame, key=["a.b", "c"], time="n")
    copied = d.init(d.vector(2) * 1)  # Spark hands this the very rows that the step made.
    stepped = dflow.spark.predict(copied, stepped, x="prediction", output="y", batch_size=5)
    results = [row.y for row in stepped.orderBy("`a.b`", "c", "n").collect()]
    assert_close(np.reshape(results, (4, 6, 2)), whole(model, *x))


def test_late_repeated_and_bad_events_change_nothing(stream, model, random):
    x, noise = normal(random, 4, 3), normal(random, 3)
    first = [
        event("k", 20, x[1]),
        event("k", 10, x[0]),
        event("k", 20, x[1]),
        event(None, 1, noise),
    ]
    second = [
        event("k", 15, noise),
        event("k", 20, noise),
        event("k", 25, [0, float("nan"), 0]),
        event("k", 26, [0, 0]),
        event("k", 27, None),
        event("k", 40, x[3]),
        event("k", 30, x[2]),
    ]
    results = stream(model, first, second)
    statuses = [row.status.partition(":")[0] for row in results["k"]]
    assert statuses == ["ok", "late", "ok", *["repeated"] * 2, *["rejected"] * 3, "ok", "ok"]
    assert "NaN" in results["k"][5].status and "null" in results[None][0].status
    assert_stream(model, results["k"], x)


def test_a_watermark_orders_events_across_batches_and_expires_keys(stream, model, random):
    x, noise = normal(random, 6, 3), normal(random, 3)
    options = {"delay": "30 seconds", "expiry": timedelta(seconds=100)}
    first = [event("k", 1020, x[2]), event("idle", 1000, noise)]
    assert stream(model, first, [event("k", 1000, x[0])], **options) == {}
    second = [event("k", 1010, x[1]), event("k", 900, noise), event("k", 1060, x[3])]
    third = [event("k", 1200, x[4]), event("k", 1210, x[5]), event("clock", 1250, noise)]
    results = stream(model, second, third, **options)
    assert [row.second for row in results["k"]] == [1000, 1010, 1020, 1060, 1200, 1210]
    assert_stream(model, results["k"][:4], x[:4])
    assert_stream(model, results["k"][4:], x[4:])
    assert stream.query.lastProgress.stateOperators[0].numRowsTotal == 2  # "idle" is gone.


def test_another_models_checkpoint_is_refused_at_once_or_adopted_or_reset(stream, model, random):
    from pyspark.errors import StreamingQueryException

    other, x = random_model(CAUSAL, random), normal(random, 4, 3)
    stream(model, [event("k", 1, x[0]), event("j", 1, x[0])])
    with pytest.raises(StreamingQueryException, match=r"belongs to another model.*other_model="):
        stream(other, [event("new", 2, x[1])])
    with pytest.raises(StreamingQueryException, match="cannot adopt"):
        stream(random_model(d.gru(2)(d.sequence(3)), random), other_model="adopt")
    _, adopted = stream(other, [event("j", 2, x[1])], other_model="adopt")["j"]
    _, state = reference.run(model.blueprint, model.params, {"x": [x[:1]]})
    expected, _ = reference.run(other.blueprint, other.params, {"x": [x[1:2]]}, state)
    assert_close(adopted.prediction, expected[0][0])
    results = stream(other, [event("k", 2, x[2]), event("k", 3, x[3])], other_model="reset")
    assert_stream(other, results["k"][1:], x[2:])


def test_waiting_events_outlive_a_change_of_columns(stream, model, random):
    x = normal(random, 3, 3)
    events = [event("k", second, step) for second, step in zip((10, 20, 30), x, strict=True)]

    def columns(*more):
        return lambda frame: frame.selectExpr(*more, "time", "key", "x")

    first = columns("100d as price", "7d as tax", "'old' as gone")
    assert stream(model, events, delay="1 minute", before=first) == {}
    second = columns("array(1) as added", "8d as tax", "200d as price")
    rows = stream(model, [event("clock", 500, x[0])], delay="1 minute", before=second)["k"]
    assert [(row.price, row.tax, row.added) for row in rows] == [(100, 7, None)] * 3
    assert_stream(model, rows, x)


def test_a_window_follows_a_step_and_a_predict(stream, model, random):
    from pyspark.sql.functions import window

    x = normal(random, 3)
    scorer = random_model(d.dense(1)(d.vector(3)), random)

    def counted(frame):
        frame = dflow.spark.predict(scorer, frame.where("status = 'ok'"), output="first")
        frame = dflow.spark.predict(scorer, frame, output="score", batch_size=4)
        counts = frame.groupBy("key", window("time", "100 seconds")).agg({"score": "count"})
        return counts.selectExpr("key", "window.end as time", "`count(score)` as n", "'' as status")

    options = {"delay": "30 seconds", "after": counted}
    batches = [[event("k", second, x) for second in each] for each in ([110, 190], [170, 170, 215])]
    assert stream(model, *batches, **options) == {}
    later = [[event("k", 199, x), event("k", 290, x)], [event("other", 1000, x)]]
    results = stream(model, *later, **options)
    assert [(row.second, row.n) for row in results["k"]] == [(200, 4), (300, 2)]


def test_a_step_follows_a_window_and_another_step(stream, model, random):
    from pyspark.sql.functions import first, window, window_time

    x, second = normal(random, 3, 3), random_model(d.gru(2)(d.sequence(2)), random)

    def resampled(frame):
        windows = frame.groupBy("key", window("time", "10 seconds")).agg(first("x").alias("x"))
        return windows.select("key", "x", window_time("window").alias("time"))

    def again(frame):
        frame = frame.selectExpr("key", "time", "prediction as x")
        return dflow.spark.step(second, frame, key="key", time="time")

    events = [event("k", 11 + 10 * at, step) for at, step in enumerate(x)]
    options = {"delay": "5 seconds", "before": resampled, "after": again}
    rows = stream(model, [*events, event("clock", 500, x[0])], **options)["k"]
    assert_stream(second, rows, whole(model, x)[0])


def test_a_restart_may_not_reorder_the_keys_or_rename_what_waiting_events_need(stream, model):
    from pyspark.errors import StreamingQueryException

    options = {"delay": "9 seconds", "before": lambda frame: frame.selectExpr("*", "key j", "x y")}
    stream(model, [event("k", 1, [1, 2, 3])], key=["key", "j"], **options)
    with pytest.raises(StreamingQueryException, match=r"key is \[key, j\], got \[j, key\]"):
        stream(model, [event("k", 2, [1, 2, 3])], key=["j", "key"], **options)
    options["before"] = lambda frame: frame.selectExpr("*", "key j", "x z")
    with pytest.raises(StreamingQueryException, match="with no column 'z'"):
        stream(model, key=["key", "j"], x="z", **options)


@pytest.mark.parametrize("key", ["{}", "named_struct('cells', array(float({})))"])
def test_the_two_zeros_are_one_key(stream, model, random, key):
    x = normal(random, 2, 3)
    zero = key.format("double(key)")
    results = stream(
        model,
        [event("0.0", 1, x[0])],
        [event("-0.0", 2, x[1])],
        before=lambda frame: frame.selectExpr(f"{zero} as key", "time", "x"),
        after=lambda frame: frame.selectExpr("'k' as key", "time", "prediction", "status"),
    )
    assert_stream(model, results["k"], x)


def test_a_wrong_date_silences_no_key(stream, random):
    names = ["a", "b"]
    model = random_model(pipe(d.sequence(3), d.gru(4), d.dense(2), d.labels(names)), random)
    x, future = normal(random, 3, 3), 10**11
    first = [event("k", 1, x[0]), event("k", future, x[2]), event("new", future, x[0])]
    second = [event("k", 2, x[1]), event("new", 2, x[1])]
    results = stream(model, first, second, label="name")
    assert "ahead of the clock" in results["k"][2].status
    assert_stream(model, results["k"], x[:2])
    assert_stream(model, results["new"][::-1], x[:2])
    best = [names[at] for at in whole(model, x[:2])[0].argmax(-1)]
    assert [row.name for row in results["k"]] == [*best, None]


@pytest.mark.parametrize("delay", [None, "3 seconds"])
def test_the_first_releases_checkpoints_resume(spark, tmp_path, delay):
    from pyspark.errors import StreamingQueryException

    model, case = d.load(FIXTURES / "stream-1.safetensors"), spark_checkpoints.CASE
    spark_checkpoints.unpack(tmp_path)
    found = []
    if delay:
        with pytest.raises(StreamingQueryException, match="tied to the columns key STRING,time"):
            spark_checkpoints.run(spark, model, tmp_path, [6], delay, ["time", "key", "x"])
    for steps in range(6, 9), range(9, 12):
        found += spark_checkpoints.run(spark, model, tmp_path, steps, delay)
    assert sorted((row.key, row.step) for row in found) == [
        (key, step) for key in "0123" for step in (range(3, 9) if delay else range(6, 12))
    ]
    assert_close([row.prediction for row in found], [case["y"][int(r.key)][r.step] for r in found])


def test_a_killed_query_goes_on_from_its_checkpoint(stream, model, random, tmp_path):
    x = normal(random, 5, 24, 3)
    for number, steps in enumerate(np.split(np.arange(24), 8)):
        batch = [event(str(key), step, x[key, step]) for key in range(5) for step in steps[::-1]]
        os.utime(write(tmp_path / "events" / f"{number}.json", batch), (number, number))
    d.save(model, tmp_path / "model")
    query = f"""
        import dflow.spark
        from pyspark.sql import SparkSession
        builder = SparkSession.builder.master("local[1]").config(map={SETTINGS!r})
        spark = builder.config("spark.jars", dflow.spark.jars()).getOrCreate()
        events = spark.readStream.schema({EVENT!r}).option("maxFilesPerTrigger", 1)
        events = events.json({str(tmp_path / "events")!r})
        scores = dflow.spark.step(d.load("model"), events, key="key", time="time")
        writer = scores.writeStream.option("checkpointLocation", "checkpoint")
        writer.start({str(tmp_path / "scores")!r}).awaitTermination()
    """
    with subprocess.Popen(python_command(query), cwd=tmp_path, start_new_session=True) as process:
        try:
            while not (tmp_path / "checkpoint/offsets/2").exists():
                assert process.poll() is None
                time.sleep(0.01)
        finally:
            os.killpg(process.pid, signal.SIGKILL)
    assert not (tmp_path / "checkpoint/commits/7").exists()
    results = stream(model)
    for key in range(5):
        assert len(results[str(key)]) == 24
        assert_stream(model, results[str(key)], x[key])
