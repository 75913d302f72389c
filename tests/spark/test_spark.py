"""PySpark with two executor processes, and no Python that a worker could start."""

import itertools
import json
import os
import signal
import subprocess
import time
from datetime import timedelta

import numpy as np
import pandas as pd
import pytest
from support import assert_close, normal, python_command, random_inputs, random_model, reference
from support.documented import run_example
from support.serving import CAUSAL, mixed, spark_environment, whole
from toolz import groupby, pipe

import dflow as d
import dflow.spark

pytestmark = pytest.mark.heavy

EVENT = "key string, time timestamp, x array<double>"
SETTINGS = {
    "spark.ui.enabled": "false",
    "spark.ui.showConsoleProgress": "false",
    "spark.sql.shuffle.partitions": "2",
    "spark.serializer": "org.apache.spark.serializer.KryoSerializer",
}


@pytest.fixture(scope="module")
def spark(tmp_path_factory):
    from pyspark.sql import SparkSession

    folder = tmp_path_factory.mktemp("spark")
    with pytest.MonkeyPatch.context() as patch:
        for name, value in spark_environment(folder / "home").items():
            patch.setenv(name, value)
        patch.setenv("PYSPARK_PYTHON", str(folder / "no-python"))
        builder = SparkSession.builder.master("local-cluster[2,1,1024]").config(map=SETTINGS)
        builder.config("spark.scheduler.minRegisteredResourcesRatio", "1")
        builder.config("spark.cores.max", "2")
        with builder.config("spark.jars", dflow.spark.jars()).getOrCreate() as session:
            yield session


@pytest.fixture
def model(random):
    return random_model(CAUSAL, random)


@pytest.fixture
def table(spark, tmp_path):
    """Makes a DataFrame from a file, since one made from a list would need Python workers."""
    numbers = itertools.count()

    def make(schema, rows):
        path = write(tmp_path / f"table-{next(numbers)}.json", rows)
        return spark.read.schema(schema).json(str(path)).repartition(3)

    return make


@pytest.fixture
def stream(spark, tmp_path):
    """Gives a query more events, one micro-batch a list, restarting it from its checkpoint."""
    numbers = itertools.count()
    source, sink = tmp_path / "events", tmp_path / "scores"
    source.mkdir()

    def run(model, *batches, delay=None, **options):
        for batch in batches:
            number = next(numbers)
            os.utime(write(source / f"{number}.json", batch), (number, number))
        events = spark.readStream.schema(EVENT).option("maxFilesPerTrigger", 1).json(str(source))
        events = events.withWatermark("time", delay) if delay else events
        scores = dflow.spark.step(model, events, key="key", time="time", **options)
        writer = scores.writeStream.option("checkpointLocation", str(tmp_path / "checkpoint"))
        run.query = writer.trigger(availableNow=True).start(str(sink))
        run.query.awaitTermination()
        rows = spark.read.parquet(str(sink)).selectExpr("*", "unix_seconds(time) as second")
        return groupby("key", rows.orderBy("second", "status").collect())

    return run


def write(path, rows):
    path.write_text("\n".join(json.dumps(row, default=lambda x: x.tolist()) for row in rows))
    return path


def event(key, second, x):
    return {"key": key, "time": second, "x": x}


def assert_stream(model, rows, steps):
    """The stepped rows are the reference's answer for these steps as one sequence."""
    stepped = [row.prediction for row in rows if row.status == "ok"]
    assert_close(stepped, whole(model, steps)[0])


def test_predict_matches_the_reference_and_opens_the_model_once(spark, table, random):
    model = random_model(pipe(d.sequence(3), d.lstm(5, direction="both"), d.dense(2)), random)
    x = [normal(random, length, 3) for length in random.integers(0, 9, size=50)]
    rows = [{"id": number, "steps": steps} for number, steps in enumerate([*x, None])]
    frame = table("id int, steps array<array<float>>", rows)
    scored = dflow.spark.predict(model, frame, x="steps", output="y", batch_size=7)
    *results, absent = scored.orderBy("id").collect()
    assert absent.y is None
    for row, expected in zip(results, whole(model, *x), strict=True):
        assert_close(np.reshape(row.y, (-1, 2)), expected)

    def opened(frame):
        process = "reflect('java.lang.System', 'getProperty', 'user.dir')"
        return dict(frame.selectExpr(process, f"reflect('{networks}', 'opened')").collect())

    networks, other = "dflow.internal.spark.Networks", random_model(model.blueprint, random)
    before = opened(frame.repartition(12))
    for _ in range(2):
        after = opened(dflow.spark.predict(other, frame.repartition(12), x="steps"))
    assert len(after) == 2
    assert {process: int(count) - 1 for process, count in after.items()} == {
        process: int(count) for process, count in before.items()
    }


def test_every_kind_of_column(table, random):
    model = random_model(mixed(), random)
    x = random_inputs(model.blueprint, random)
    rows = [{"id": row, **{name: x[name][row] for name in x}} for row in range(6)]
    rows = [{**row, "site": row["site"][0]} for row in rows]
    schema = "id int, word array<string>, signal array<array<double>>, site float, day long"
    results = dflow.spark.predict(model, table(schema, rows)).orderBy("id").collect()
    expected, _ = reference.run(model.blueprint, model.params, x)
    for row, outputs in zip(results, expected, strict=True):
        assert_close(np.reshape(row.now, (-1, 2)), outputs["now"])
        assert_close(row.level, outputs["level"])


def test_mistakes_are_named(table, model):
    frame = table("key int, x array<array<float>>, `a.b` string", [{"key": 1, "x": [[1, 2]]}])
    for options, fault in [
        ({"x": "absent"}, "one column named 'absent'"),
        ({"x": "a.b"}, "array<array<float>>, but 'a.b' is string"),
        ({"x": {"z": "x"}}, "no input 'z'"),
        ({"output": "KEY"}, "already is one"),
    ]:
        with pytest.raises(d.ShapeError, match=fault):
            dflow.spark.predict(model, frame, **options)
    with pytest.raises(d.OptionError, match="a Spark DataFrame"):
        dflow.spark.predict(model, [[1, 2, 3]])
    with pytest.raises(d.OptionError, match="'gru' runs backward"):
        ahead = d.init(d.gru(2, direction="both")(d.sequence(3)))
        dflow.spark.step(ahead, frame, key="key", time="key")
    with pytest.raises(d.ShapeError, match="'x' expects width 3, got 2"):
        dflow.spark.fit(model, frame, y="x", loss="mse")


def test_stored_events_step_by_several_keys_and_a_counter(table, model, random):
    x = normal(random, 4, 6, 3)
    rows = [
        {"a.b": key // 2, "c": key % 2, "n": step, "x": x[key, step]}
        for key, step in random.permutation(list(np.ndindex(4, 6)))
    ]
    frame = table("`a.b` int, c string, n int, x array<float>", rows)
    stepped = dflow.spark.step(model, frame, key=["a.b", "c"], time="n")
    results = [row.prediction for row in stepped.orderBy("`a.b`", "c", "n").collect()]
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


def test_another_models_checkpoint_is_refused_or_reset(stream, model, random):
    from pyspark.errors import StreamingQueryException

    other, x = random_model(CAUSAL, random), normal(random, 3, 3)
    stream(model, [event("k", 1, x[0])])
    with pytest.raises(StreamingQueryException, match=r"belongs to another model.*other_model="):
        stream(other, [event("k", 2, x[1]), event("k", 3, x[2])])
    assert_stream(other, stream(other, other_model="reset")["k"][1:], x[1:])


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


@pytest.mark.parametrize("loss", ["cross_entropy", d.quantile([0.2, 0.5, 0.9])], ids=str)
def test_fit_makes_the_updates_of_one_machine(table, random, loss):
    names = ["up", "down", "flat"]
    model = random_model(pipe(d.sequence(3), d.gru(5), d.dense(3), d.labels(names)), random)
    x = [normal(random, length, 3) for length in random.integers(0, 9, size=20)]
    named = loss == "cross_entropy"
    y = [random.choice(names, len(row)) if named else normal(random, len(row)) for row in x]
    schema = f"x array<array<float>>, y array<{'string' if named else 'float'}>"
    frame = table(schema, [{"x": steps, "y": targets} for steps, targets in zip(x, y, strict=True)])
    rate = d.cosine_decay(0.05, 5)
    optimizer = d.adamw(rate, clip_norm=0.1) if named else d.sgd(rate, momentum=0.9)
    options = {"loss": loss, "optimizer": optimizer, "epochs": 4, "batch_size": 20}
    spread = dflow.spark.fit(model, frame.repartition(3 if named else 22), y="y", **options)
    alone = d.fit(model, x, y, **options)
    for name, values in alone.params.items():
        assert_close(spread.params[name], values, what=name)
    assert spread.history == [pytest.approx(record, rel=1e-5) for record in alone.history]


def gaussian(prediction, target):
    return prediction[..., 2:] + (target - prediction[..., :2]) ** 2 / np.exp(prediction[..., 2:])


def worst(prediction, target):
    return d.pool("max")(abs(np.sum(prediction, axis=-1) - target))


@pytest.mark.parametrize(
    ("loss", "shape", "target"),
    [
        (gaussian, (4,), (2,)),
        (gaussian, (2, 4), (2, 2)),
        (worst, (3,), ()),
        ("cross_entropy", (2, 3), (2,)),
    ],
)
def test_functions_and_inner_shapes_train_as_on_one_machine(table, random, loss, shape, target):
    net = pipe(d.sequence(3), d.gru(5), d.dense(np.prod(shape)), d.reshape(shape))
    model, x = random_model(net, random), [normal(random, length, 3) for length in (0, 3, 7, 1, 5)]
    y = [random.integers(3, size=(len(row), *target)).astype(float) for row in x]
    y[2].flat[3] = np.nan
    flat = [row.reshape(-1, np.prod(target)) if target else row for row in y]
    schema = f"x array<array<float>>, `y.0` array<{'array<float>' if target else 'float'}>"
    frame = table(schema, [{"x": steps, "y.0": row} for steps, row in zip(x, flat, strict=True)])
    options = {"loss": loss, "optimizer": d.sgd(0.1), "epochs": 2}
    spread, alone = dflow.spark.fit(model, frame, y="y.0", **options), d.fit(model, x, y, **options)
    for name, values in alone.params.items():
        assert_close(spread.params[name], values, what=name)
    assert spread.history == [pytest.approx(record, rel=1e-5) for record in alone.history]
    with pytest.raises(d.ShapeError, match="one column named 'y'"):
        dflow.spark.fit(model, frame, y="y", **options)


def test_an_input_that_admits_missing_values_takes_nulls(table, random):
    x = d.sequence((1, 2), missing=True)
    model = random_model(pipe(np.where(np.isnan(x), 3, x), d.reshape(2), d.gru(4)), random)
    steps = [[1.0, None], None, [float("nan"), -1.0]]
    expected = d.predict(model, [[[[1, np.nan]], [[np.nan, np.nan]], [[np.nan, -1]]]])[0]
    frame = table("id int, x array<array<float>>", [{"id": 0, "x": steps}, {"id": 1, "x": None}])
    whole_row, absent = dflow.spark.predict(model, frame).orderBy("id").collect()
    assert_close(whole_row.prediction, expected)
    assert absent.prediction is None
    events = frame.selectExpr("id", "posexplode(x) as (time, x)")
    stepped = dflow.spark.step(model, events, key="id", time="time").orderBy("time").collect()
    assert_close([row.prediction for row in stepped], expected)

    flags = d.init(np.isnan(d.vector(1, missing=True)))
    scored = dflow.spark.predict(flags, table("x float", [{"x": None}, {"x": 2.0}])).collect()
    assert {row.x: row.prediction for row in scored} == {None: [1], 2: [0]}


def test_an_epoch_of_several_batches_takes_each_row_once(table, random):
    model = random_model(pipe(d.vector(2), d.dense(1)), random)
    x, y = normal(random, 23, 2), normal(random, 23)
    frame = table("x array<float>, y float", [{"x": x[row], "y": y[row]} for row in range(23)])
    still = dflow.spark.fit(model, frame, y="y", loss="mse", optimizer=d.sgd(0), batch_size=5)
    expected = np.mean((x @ model.params["dense.weight"][0] + model.params["dense.bias"] - y) ** 2)
    assert still.history[0]["loss"] == pytest.approx(expected, rel=1e-5)


def test_missing_targets_count_for_nothing(table, random):
    model = random_model(pipe(d.vector(1), d.dense(1)), random)
    rows = [(1.0, 2.0), (2.0, None), (3.0, float("nan")), (4.0, -1.0), (5.0, 0.5)]
    options = {"loss": "mse", "optimizer": d.sgd(0.02), "epochs": 2}
    frame = table("x double, y double", [{"x": x, "y": y} for x, y in rows]).repartition(4)
    spread = dflow.spark.fit(model, frame, y="y", **options)
    alone = d.fit(model, [[1], [4], [5]], [2, -1, 0.5], **options)
    for name, values in alone.params.items():
        assert_close(spread.params[name], values, what=name)


def test_partitions_with_fewer_rows_than_batches_still_fill_each_batch(spark, random):
    model = random_model(pipe(d.vector(1), d.dense(1)), random)
    frame = spark.range(6, numPartitions=6).selectExpr("2 as x", "5 as y")
    options = {"loss": "mse", "optimizer": d.sgd(0.02), "batch_size": 2}
    spread = dflow.spark.fit(model, frame, y="y", **options)
    alone = d.fit(model, np.full((6, 1), 2), np.full((6, 1), 5), epochs=1, **options)
    assert_close(spread.params["dense.weight"], alone.params["dense.weight"])


@pytest.mark.parametrize("name", dflow.spark.__all__)
def test_the_examples_in_the_help(spark, name):
    run_example(dflow.spark, name, spark=spark)


def test_a_forecaster_finds_the_columns_that_it_was_fitted_on(table, random):
    x = normal(random, 9, 2)
    windows = d.windows(pd.DataFrame(x, columns=["price", "sales"]), 3, 2, targets=["sales"])
    net = pipe(d.sequence(2), d.gru(3), d.abbreviate(), d.dense(2), d.unflatten(2))
    model = d.fit(random_model(net, random), windows, loss="mse", epochs=1)
    rows = [{"id": 1, "t": t, "price": a, "sales": b} for t, (a, b) in enumerate(x.tolist())]
    events = table(
        "sales double, id int, t int, price float", [*rows, {"id": 1, "t": 9, "price": 1}]
    )
    *found, last = dflow.spark.step(model, events, key="id", time="t").orderBy("t").collect()
    expected = np.reshape(d.predict(model, [x[: t + 1] for t in range(9)]), (9, 2))
    assert_close([row.prediction for row in found], expected)
    assert last.status.startswith("rejected")
    with pytest.raises(d.ShapeError, match="one column named 'price'"):
        dflow.spark.step(model, events.drop("price"), key="id", time="t")
