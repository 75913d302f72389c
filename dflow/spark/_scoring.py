"""Adds a model's outputs to a DataFrame."""

from collections.abc import Iterable
from datetime import timedelta
from typing import Any

from dflow._base import checks
from dflow._blueprint.blueprint import graph_of
from dflow._model.model import Model, need_model
from dflow._running.keyed import check_expiry, check_other_model
from dflow.spark._gateway import Columns, Gateway


@checks.public
def predict(
    model: Model,
    frame: Any,
    *,
    x: Columns = None,
    output: Columns = None,
    label: Columns = None,
    status: str | None = None,
    batch_size: int | None = None,
    precision: str = "float32",
) -> Any:
    """The DataFrame with each output as one more column. A row holds whole sequences.

    x: the input's column, or a dict of columns by input; by default, the inputs' own names.
    output: the same for the outputs; by default "prediction", or for several, their own names.
    label: a further column for the name of an output's best label, or a dict of them by output.
    status: a further column, with "ok", or "rejected: " and the reason. A bad row then gets null
    outputs, and does not fail the job.
    batch_size: run so many rows at a time. That is faster for short rows and large models, but
    Spark cannot then push a later filter or choice of columns down to the source.
    precision: as for `dflow.scope`, on the executors' CPUs.

    A sequence is `[time, width]` as `array<array<float>>`, and a vector `[width]` as
    `array<float>` or a Spark ML vector. A plain number stands for a width of 1. A null input
    gives null outputs. An input made with `missing=True` takes a null number or vector as NaN.

    >>> model = d.init(pipe(d.sequence(2), d.gru(8)))
    >>> frame = spark.sql("select array(array(1, 2), array(3, 4), array(5, 6)) as x")
    >>> np.shape(d.spark.predict(model, frame).first().prediction)
    (3, 8)
    """
    model = need_model("predict", model)
    batches = () if batch_size is None else (checks.count("batch_size", batch_size),)
    gateway = Gateway("predict: frame", frame)
    with gateway.errors():
        wired = gateway.spark_model(model, x, output, label, status, precision)
        return gateway.frame(wired.predict(gateway.data, *batches))


@checks.public
def step(
    model: Model,
    events: Any,
    *,
    key: str | Iterable[str],
    time: str,
    x: Columns = None,
    output: Columns = None,
    label: Columns = None,
    status: str = "status",
    expiry: float | timedelta | None = None,
    other_model: str = "refuse",
    precision: str = "float32",
) -> Any:
    """Steps each key's events in time order, with the state in Spark's store. A row is one event.

    Each row gains the outputs and a "status": "ok"; or, with null outputs and no change of state,
    "late", "repeated" or "rejected: " and the reason. If `time` has a watermark, events wait until
    that passes them, and Spark drops those that come behind it. The result keeps the watermark.

    key: one column, or several.
    time: a column of timestamps, or of whole numbers.
    x, output, label, precision: as for `predict`.
    status: the name of that column.
    expiry: seconds, or a timedelta. A longer gap between two events starts the key afresh.
    other_model: "refuse", "reset" or "adopt" a checkpoint's states that another model made.

    An event and its outputs have no time axis: each is `[width]`, as `array<float>`.

    >>> model = d.init(pipe(d.sequence(2), d.gru(8)))
    >>> events = spark.range(3).selectExpr("'a' as sensor", "id as time", "array(id, 1) as x")
    >>> scores = d.spark.step(model, events, key="sensor", time="time").collect()
    >>> [(row.status, len(row.prediction)) for row in scores]
    [('ok', 8), ('ok', 8), ('ok', 8)]
    """
    graph_of(need_model("step", model).blueprint).need_causal("step")
    keys, time = checks.names("key", key), checks.name("time", time)
    millis, other_model = check_expiry(expiry), check_other_model(other_model)
    gateway = Gateway("step: events", events)
    with gateway.errors():
        duration = None if expiry is None else gateway.java.java.time.Duration.ofMillis(millis)
        policy = gateway.java.dflow.OtherModel.valueOf(other_model)
        wired = gateway.spark_model(model, x, output, label, status, precision)
        return gateway.frame(wired.step(gateway.data, keys, time, duration, policy))
