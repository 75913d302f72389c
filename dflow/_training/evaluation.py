"""Scores a model on data that it is not trained on."""

import warnings
from collections.abc import Iterable, Mapping
from functools import cache, partial
from typing import Any

from dflow._base import checks
from dflow._blueprint.blueprint import graph_of
from dflow._blueprint.node import final_crf
from dflow._model.model import Model, need_model, schema_of
from dflow._running.compiled import Compiled
from dflow._running.objective.objective import Objective, Sums
from dflow._running.scope import Scope, check_settings, compile_in
from dflow._running.sources import Given
from dflow._training.batches import Batch, Batching, with_states
from dflow._training.data import Reader
from dflow._training.metrics import Metric, Metrics, Tally, assign


@checks.public
def evaluate(
    model: Model,
    x: Any,
    y: Any = None,
    *,
    loss: Any,
    metrics: Metrics = (),
    lengths: Any = None,
    batch_size: int | None = None,
    loss_weights: Mapping[str, float] | None = None,
    sample_weights: Any = None,
    class_weights: Any = None,
    ignore: Any = None,
    device: str = "cpu",
    threads: int | None = None,
    precision: str = "float32",
) -> dict[str, float]:
    """The model's loss and metrics on a whole data set, with dropout off, as a dict.

    These are the figures that `fit` reports for its validation data. The data, its shapes and the
    options are as for `epochs`, so `x` may also be windows or a source of batches.

    batch_size: the rows that are computed at a time; by default, 256.

    >>> def worst(prediction, target):
    ...     return abs(prediction - target).max()
    >>> model = d.Model(d.dense(1)(d.vector(1)), {"dense.weight": [[2]], "dense.bias": [0]})
    >>> d.evaluate(model, [[1], [2]], [3, 7], loss="mse", metrics=["mae", worst])
    {'loss': 5.0, 'mae': 2.0, 'worst': 3.0}
    """
    graph = graph_of(need_model("evaluate", model).blueprint)
    settings = check_settings(device, threads, precision)
    objective = Objective(graph, loss, loss_weights, class_weights, ignore)
    size = 256 if batch_size is None else checks.count("batch_size", batch_size)
    reader = Reader("evaluate", graph, schema_of(model), objective, Batching(size))
    given = Given(x, y, lengths, sample_weights)
    data = reader.read(reader.data(given, {"batch_size": batch_size}))
    wanted = assign(metrics, graph, objective)
    with Scope(*settings) as scope:
        return measure("evaluated", compile_in(scope, model), objective, data.batches(1), wanted)


def measure(
    data: str,
    network: Compiled,
    objective: Objective,
    batches: Iterable[Batch],
    metrics: list[Metric],
) -> dict[str, float]:
    """The losses and then the metrics. `data` is what a warning calls the batches."""
    total, tallies = objective.blank_sums(), list(map(Tally, metrics))
    for batch, _ in with_states(batches, network.state):
        outputs = batch.feed.blanks() if metrics else []
        total += objective.score(network, batch, outputs)
        # Scoring may stop short of a CRF, whose classes are also more than its largest values.
        predict = cache(partial(network.predict, batch.feed))
        for metric, tally in zip(metrics, tallies, strict=True):
            best_path = metric.measure in ("accuracy", "entity_f1")
            judged = predict(best_path) if final_crf(metric.node) else outputs
            tally.add(judged[metric.output], batch.targets[metric.output])
    warn_if_empty(data, total)
    figures = {metric.key: tally.figure() for metric, tally in zip(metrics, tallies, strict=True)}
    return objective.figures(total) | figures


def warn_if_empty(data: str, sums: Sums) -> None:
    if not sums[:, 1].any():
        warnings.warn(
            f"Every {data} target is missing, ignored or of weight 0, so its loss says nothing.",
            stacklevel=checks.caller_level(),
        )
