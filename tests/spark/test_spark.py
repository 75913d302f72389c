"""Scoring and training on Spark."""

import numpy as np
import pandas as pd
import pytest
from support import assert_close, normal, random_inputs, random_model, reference
from support.documented import run_example
from support.serving import mixed, whole
from toolz import pipe

import dflow as d
import dflow.spark

pytestmark = pytest.mark.heavy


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
        found = frame.selectExpr(process, f"reflect('{networks}', 'opened')", "*").collect()
        return {row[0]: row[1] for row in found}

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


@pytest.mark.parametrize("name", [*dflow.spark.__all__, "DflowTransformer"])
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


@pytest.mark.parametrize("size", [None, 3])
def test_predict_after_predict_and_on_a_local_frame(spark, table, model, random, size):
    second, x = random_model(pipe(d.sequence(2), d.gru(3)), random), normal(random, 4, 3)
    local = spark.sql(f"select * from values ({sql_array(x)}) as t(x)")
    for frame in table("x array<array<float>>", [{"x": x}]), local:
        first = dflow.spark.predict(model, frame, output="first", batch_size=size)
        (row,) = dflow.spark.predict(second, first, x="first", batch_size=size).collect()
        assert_close(row.first, whole(model, x)[0])
        assert_close(row.prediction, whole(second, row.first)[0])


def sql_array(values):
    return f"array({', '.join(map(sql_array, values))})" if np.ndim(values) else f"{values:.9f}d"


def test_predict_keeps_metadata_and_lets_filters_and_pruning_through(spark, model, tmp_path):
    path = str(tmp_path / "rows")
    spark.range(4).selectExpr("id", "'wide' as unused", "array(array(1, 2, 3)) as x").write.parquet(
        path
    )
    frame = spark.read.parquet(path).withMetadata("id", {"unit": "m"})
    scored = dflow.spark.predict(model, frame).where("id > 2").select("id", "prediction")
    assert scored.schema["id"].metadata == {"unit": "m"}
    plan = scored._jdf.queryExecution().executedPlan().toString()
    assert "PushedFilters: [IsNotNull(id), GreaterThan(id,2)]" in plan and "unused" not in plan
    assert plan.count("dflow_predict") == 1 and [row.id for row in scored.collect()] == [3]


@pytest.mark.parametrize("size", [None, 3])
def test_bad_rows_go_to_a_status_column_and_labels_to_another(table, random, size):
    names = ["up", "down", "flat"]
    model = random_model(pipe(d.sequence(2), d.gru(5), d.dense(3), d.labels(names)), random)
    good = normal(random, 9, 2) * 3
    rows = [good, [[1, float("nan")]], [[1]], [None], None]
    frame = table("id int, x array<array<float>>", [{"id": i, "x": x} for i, x in enumerate(rows)])
    scored = dflow.spark.predict(
        model, frame.coalesce(1), status="why", label="tags", batch_size=size
    )
    first, *bad = scored.orderBy("id").collect()
    assert first.why == "ok" and first.tags == [names[i] for i in whole(model, good)[0].argmax(-1)]
    for row, fault in zip(bad, ["NaN", "width 2, got 1", "a null", "is null"], strict=True):
        assert row.why.startswith("rejected: ") and fault in row.why
        assert row.prediction is None and row.tags is None
    with pytest.raises(Exception, match="Column 'x'"):
        dflow.spark.predict(model, frame).collect()
    with pytest.raises(d.ShapeError, match="needs an output with labels"):
        dflow.spark.predict(d.init(d.gru(2)(d.sequence(2))), frame, label="tags")


def test_a_pipeline_takes_ml_vectors_and_saves(table, random, tmp_path):
    from pyspark.ml import Pipeline, PipelineModel
    from pyspark.ml.feature import VectorAssembler

    model = random_model(pipe(d.vector(4), d.dense(2), d.labels(["no", "yes"])), random)
    x = np.array([[0.5, -1, 2, 3], [0, 0, 0, 7]])  # The second becomes a sparse vector.
    rows = [{"id": i, **dict(zip("abcd", row, strict=True))} for i, row in enumerate(x.tolist())]
    frame = table("id int, a double, b double, c double, d double", rows)
    stage = dflow.spark.DflowTransformer(model, x="v", output="y", label="answer", status="s")
    pipeline = Pipeline(stages=[VectorAssembler(inputCols=list("abcd"), outputCol="v"), stage])
    pipeline.fit(frame).save(str(tmp_path / "pipeline"))
    loaded = PipelineModel.load(str(tmp_path / "pipeline"))
    assert loaded.stages[1].model == model and loaded.stages[1].uid == stage.uid
    found = loaded.copy().transform(frame).orderBy("id").collect()
    expected = x @ model.params["dense.weight"].T + model.params["dense.bias"]
    assert_close([row.y for row in found], expected)
    assert [(row.answer, row.s) for row in found] == [
        (["no", "yes"][best], "ok") for best in expected.argmax(-1)
    ]
    in_java = loaded._to_java().transform(frame._jdf)  # This one checks the schema first.
    assert in_java.where("s = 'ok'").count() == 2


def test_int8_is_as_on_one_machine(table, random):
    model, x = d.init(d.gru(20)(d.sequence(17))), normal(random, 5, 17)
    frame = table("id int, x array<array<float>>", [{"id": 0, "x": x}])
    events = frame.selectExpr("id", "posexplode(x) as (time, x)")
    for precision in "float32", "int8":
        expected = d.predict(model, [x], precision=precision)[0]
        stage = dflow.spark.DflowTransformer(model, precision=precision)
        assert_close(stage.transform(frame).first().prediction, expected)
        stepped = dflow.spark.step(model, events, key="id", time="time", precision=precision)
        assert_close([row.prediction for row in stepped.orderBy("time").collect()], expected)


def test_predict_never_meets_the_rows_that_a_join_dropped(table):
    model = d.init(d.vector(1) * 2)
    rows = table("id int, x float", [{"id": 0, "x": 1}, {"id": 1, "x": float("nan")}])
    kept = rows.join(table("id int", [{"id": 1}]), "id", "left_anti")
    (row,) = dflow.spark.predict(model, kept).where("prediction[0] > 0").collect()
    assert row.prediction == [2]
