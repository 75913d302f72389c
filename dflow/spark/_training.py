"""Data-parallel training over a DataFrame."""

import math
from contextlib import closing
from typing import Any

from dflow._base import checks
from dflow._base.errors import OptionError, ShapeError
from dflow._blueprint.blueprint import Blueprint, graph_of
from dflow._blueprint.node import Shape
from dflow._model.model import Model, need_model, schema_of, with_history, with_schema
from dflow._running.inputs.names import by_output
from dflow._running.objective.costs import Cost, read_loss, traced
from dflow._running.objective.objective import Objective
from dflow._running.objective.tracing import Dims
from dflow._running.updates.optimizers import DEFAULT_OPTIMIZER, Optimizer, hyperparameters_of
from dflow._running.updates.schedules import rate_at
from dflow.spark._gateway import Columns, Gateway


@checks.public
def fit(
    model: Model,
    frame: Any,
    *,
    y: str,
    loss: Any,
    x: Columns = None,
    optimizer: Optimizer = DEFAULT_OPTIMIZER,
    epochs: int = 1,
    batch_size: int = 4096,
    seed: int = 0,
) -> Model:
    """A new model, trained on all partitions at once. It must have one output.

    Each update is one Spark job, and equals what one machine would make from the same rows.

    y: the column of targets, shaped like the output: `[time, width]` or `[width]`. For
    "cross_entropy" each is a class id, or a label name if the blueprint ends in `labels`.
    For a loss that is a function, the column gives the target's width.
    x: as for `predict`.
    batch_size: the rows of one update, over all partitions together.
    loss, optimizer, epochs, seed: as for `dflow.fit`.

    >>> model = d.init(pipe(d.sequence(1), d.gru(8), d.abbreviate(), d.dense(1)))
    >>> frame = spark.range(8).selectExpr("array(id, id + 1) as x", "id + 2 as next")
    >>> len(d.spark.fit(model, frame, y="next", loss="mse", epochs=2).history)
    2
    """
    graph = graph_of(need_model("fit", model).blueprint)
    if len(graph.outputs) > 1:
        raise OptionError(f"fit on Spark takes one output, got {list(graph.outputs)}.")
    ((name, node),) = graph.outputs.items()
    cost = read_loss(name, node, *by_output(graph, "loss", loss, complete=True))
    checks.instance("optimizer", optimizer, Optimizer, "Write adam(rate), for one.")
    epochs, y = checks.count("epochs", epochs, least=0), checks.name("y", y)
    settings = checks.count("batch_size", batch_size), checks.seed(seed)
    gateway = Gateway("fit: frame", frame)
    history = []
    with gateway.errors():
        if not isinstance(cost, Cost):
            cost = traced(cost, node.shape, _target_shape(frame, y, node.shape))
        rates = gateway.java.dflow.internal.spark.Rates()
        rule = _optimizer(gateway.java, optimizer).schedule(rates)
        wired = gateway.spark_model(model, x)
        training = wired.train(gateway.data, y, _loss(gateway, cost), rule, *settings)
        with closing(training):
            count = training.updatesPerEpoch()
            for epoch in range(epochs):
                updates = range(epoch * count, (epoch + 1) * count)
                coming = [rate_at(optimizer.rate, update) for update in updates]
                rates.extend(coming)
                history.append({"epoch": epoch + 1, "loss": training.epoch(), "rate": coming[-1]})
            schema = Objective(graph, loss).described(schema_of(model))
            return with_history(with_schema(gateway.model(training.model()), schema), history)


def _target_shape(frame: Any, y: str, output: Shape) -> Dims:
    """From the first target that is not null. A column is flat, so the output lends it its axes."""
    from pyspark.sql import functions, types

    if frame.columns.count(y) != 1:
        raise ShapeError(f"Expected one column named '{y}', but the columns are {frame.columns}.")
    items = frame.select(functions.col(f"`{y.replace('`', '``')}`").alias("y"))
    if output.sequence and isinstance(items.schema[0].dataType, types.ArrayType):
        items = items.select(functions.explode("y").alias("y"))
    if not isinstance(items.schema[0].dataType, types.ArrayType):
        return (1,)
    first = items.where("size(y) > 0").select(functions.size("y")).first()
    size = first[0] if first else output.size
    leading = output.dims[:-1]
    if size % math.prod(leading):
        return (size,)
    width = size // math.prod(leading)
    return leading if leading and width == 1 < output.width else (*leading, width)


def _loss(gateway: Gateway, cost: Cost) -> Any:
    if cost.graph:
        model = Model(Blueprint(cost.graph.root, cost.graph.pins), {})
        return gateway.java.dflow.Loss.of(gateway.java_model(model))
    if cost.levels:
        return gateway.java.dflow.Loss.quantile(gateway.floats(cost.levels))
    first, *others = cost.kind.split("_")
    return getattr(gateway.java.dflow.Loss, first + "".join(map(str.title, others)))()


def _optimizer(java: Any, optimizer: Optimizer) -> Any:
    """The rule with a rate of 0, for a schedule to replace."""
    momentum, square_momentum, epsilon, decay, clip_norm = hyperparameters_of(optimizer)
    kinds = java.dflow.Optimizer
    if optimizer.kind == "sgd":
        return kinds.sgd(0.0, momentum).clipNorm(clip_norm)
    return kinds.adamw(0.0, decay, momentum, square_momentum, epsilon).clipNorm(clip_norm)
