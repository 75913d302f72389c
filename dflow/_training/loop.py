"""The public ways to train."""

import inspect
import warnings
from collections.abc import Generator, Iterable, Mapping
from contextlib import closing
from dataclasses import replace
from typing import Any

from dflow._base import checks
from dflow._base.errors import OptionError, ShapeError
from dflow._blueprint.blueprint import graph_of
from dflow._data.pipelines.batching import first_windows
from dflow._data.pipelines.source import Source
from dflow._layers.stepwise import labels
from dflow._model.checkpoint import Checkpoint
from dflow._model.editing import with_ends
from dflow._model.model import Model, need_model, schema_of, with_schema
from dflow._running.inputs.names import about_output
from dflow._running.objective.objective import Objective
from dflow._running.scope import check_settings
from dflow._running.sources import Given
from dflow._running.updates.optimizers import DEFAULT_OPTIMIZER, Optimizer
from dflow._running.updates.trainer import Updating
from dflow._training.batches import Batching
from dflow._training.data import Reader
from dflow._training.metrics import Metrics, assign
from dflow._training.run import Datasets, Run
from dflow._training.stopping import VALIDATION, Monitor, Stopping


@checks.public
def epochs(
    model: Model | Checkpoint,
    x: Any,
    y: Any = None,
    *,
    loss: Any,
    optimizer: Optimizer = DEFAULT_OPTIMIZER,
    epochs: int | None = None,
    batch_size: int | None = None,
    lengths: Any = None,
    validation: Any = None,
    metrics: Metrics = (),
    patience: int | None = None,
    monitor: str | None = None,
    maximize: bool = False,
    seed: int = 0,
    shuffle: bool | None = None,
    frozen: str | Iterable[str] = (),
    loss_weights: Mapping[str, float] | None = None,
    sample_weights: Any = None,
    class_weights: Any = None,
    ignore: Any = None,
    truncate: int | None = None,
    progress: bool | None = None,
    device: str = "cpu",
    threads: int | None = None,
    precision: str = "float32",
) -> Generator[Checkpoint, None, None]:
    """Trains lazily, and yields a checkpoint after each epoch. Abandoning it frees its scope.

    `x` is `[batch, time, width]`, or a list of sequences, and `y` has the output's shape, less its
    last axis for classes.

    model: a model, or a checkpoint to resume with the same data and options.
    x, lengths: as for `predict`. With no `y`, `x` is `windows`, or a source of batches `(x, y)`:
        a collection, `batches(...)`, or a function that gives them afresh for each epoch.
    y: the targets, with the output's rows and steps; for `outputs`, a dict. Missing ones (NaN or
        None) count for nothing.
    loss: "mse", "mae", "huber", "cross_entropy", "binary_cross_entropy", "crf",
        `quantile(levels)`, a function of two blueprints, the prediction and the target, or what
        `trace_loss` gives. For `outputs`, one of those or a dict, with `loss_weights` by name.
    epochs: the epoch to stop after, counting those of a checkpoint; None never stops.
    batch_size: the rows in each update; by default, 32.
    validation: `(x, y)`, `(x, y, lengths)`, windows or batches, scored after each epoch.
    metrics: for validation, any of "accuracy", "entity_f1", "perplexity", "mae", "mse", "rmse" and
        "coverage", and functions of two arrays, the predictions and the targets. For `outputs`,
        also a dict.
    patience: stops after this many epochs without a better value of `monitor`.
    monitor: the key of the history that decides the best epoch; by default, "validation_loss".
    maximize: True if a higher value of it is better. For accuracy and F1 it always is.
    seed: fixes the order of the rows and the dropout masks.
    shuffle: False keeps the given order, in place of random batches of similar length.
    frozen: names of layers or parameters that do not change, besides those of `model.frozen`.
    sample_weights: one for each row or window, or for each step of a sequence output.
    class_weights: one for each class, or a dict by id or label name.
    ignore: a label that counts for nothing.
    truncate: makes one update for every so many steps, carrying the state between them.
    progress: whether to show a bar; by default, only in a terminal or a notebook.

    >>> model = d.init(pipe(d.vector(1), d.dense(1)))
    >>> run = d.epochs(model, [[0], [1], [2]], [1, 3, 5], loss="mse", optimizer=d.sgd(0.1))
    >>> checkpoint = next(each for each in run if each.history[-1]["loss"] < 1e-6)
    >>> checkpoint.model.params["dense.weight"].round(1)
    array([[2.]], dtype=float32)
    """
    resumed = model if isinstance(model, Checkpoint) else None
    model = resumed.model if resumed else need_model("fit", model)
    graph = graph_of(model.blueprint)
    objective = Objective(graph, loss, loss_weights, class_weights, ignore)
    updating = Updating.checked(model, optimizer, frozen, seed)
    batching = Batching(
        32 if batch_size is None else checks.count("batch_size", batch_size),
        updating.seed if shuffle is None or checks.flag("shuffle", shuffle) else None,
        None if truncate is None else checks.count("truncate", truncate),
    )

    schema = schema_of(model).fitted_on(first_windows(x) or x, y, [*graph.inputs], [*graph.outputs])
    model, reader = with_schema(model, schema), Reader("fit", graph, schema, objective, batching)
    given = Given(x, y, lengths, sample_weights)
    training = reader.data(given, {"batch_size": batch_size, "shuffle": shuffle})
    if found := reader.label_names(training):
        model = _labelled(model, found)
        reader = replace(reader, graph=graph_of(model.blueprint), schema=schema_of(model))
    data = _datasets(reader, training, validation, metrics)

    if patience is not None and validation is None and monitor is None:
        raise OptionError(
            "patience watches the loss on held-out data. Pass validation=(x, y), or monitor='loss'."
        )
    stopping = Stopping(
        None if epochs is None else checks.count("epochs", epochs, least=0),
        None if patience is None else checks.count("patience", patience),
        Monitor.checked(monitor, maximize, _figure_keys(objective, data)),
    )
    shown = None if progress is None else checks.flag("progress", progress)
    settings = check_settings(device, threads, precision)
    return Run(data, objective, updating, stopping, settings, shown).start(model, resumed)


@checks.public
def fit(model: Model | Checkpoint, x: Any, y: Any = None, **options: Any) -> Model:
    """A new, trained model. `help(d.epochs)` explains the options; here `epochs` defaults to 1.

    `x` is `[batch, time, width]`, or a list of sequences, and `y` has the output's shape, less its
    last axis for classes.

    With `patience`, the result has the weights of the best epoch. On Ctrl-C this warns, and
    returns what the finished epochs gave.

    >>> model = d.init(pipe(d.vector(1), d.dense(1)))
    >>> x, y = [[0], [1], [2]], [1, 3, 5]
    >>> model = d.fit(model, x, y, loss="mse", optimizer=d.sgd(0.1), epochs=200)
    >>> d.predict(model, [[3]]).round(2)
    array([[7.]], dtype=float32)
    """
    last = model if isinstance(model, Checkpoint) else None
    try:
        inspect.signature(fit).bind(model, x, y, **options)
    except TypeError as error:
        raise checks.call_error(fit, options, error) from None
    if last and "epochs" not in options:
        raise OptionError(f"To resume after epoch {last.epoch}, say with epochs= where to stop.")
    with closing(epochs(model, x, y, **{"epochs": 1, **options})) as run:
        try:
            for last in run:  # noqa: B007
                pass
        except KeyboardInterrupt:
            finished = last.epoch if last else 0
            warnings.warn(f"Training was interrupted after {finished} epochs.", stacklevel=3)
    if last is None:
        return need_model("fit", model)
    return last.model if options.get("patience") is None else last.best


def _signature_of_fit() -> inspect.Signature:
    signature = inspect.signature(epochs)
    parameters = dict(signature.parameters)
    parameters["epochs"] = parameters["epochs"].replace(default=1)
    return signature.replace(parameters=list(parameters.values()), return_annotation=Model)


fit.__signature__ = _signature_of_fit()  # type: ignore[attr-defined]


def _labelled(model: Model, found: Mapping[str, set[str]]) -> Model:
    graph = graph_of(model.blueprint)
    for name, names in found.items():
        if len(names) != (width := graph.outputs[name].shape.width):
            raise ShapeError(
                f"{about_output(graph, 'y', name)} holds {len(names)} different labels, but the "
                f"output has width {width}. Match the width, or name every class by ending the "
                "blueprint with labels([...])."
            )
    return with_ends(model, {name: labels(sorted(names)) for name, names in found.items()})


def _datasets(reader: Reader, data: Given | Source, validation: Any, metrics: Metrics) -> Datasets:
    training, held_out = reader.read(data), None
    wanted = assign(metrics, reader.graph, reader.objective)
    if validation is not None:
        in_order = replace(reader, batching=replace(reader.batching, seed=None))
        with checks.located("the validation data"):
            held_out = in_order.read(in_order.validation_data(validation))
    elif wanted:
        raise OptionError("metrics judge held-out data. Pass validation=(x, y).")
    return Datasets(training, reader.batching, held_out, wanted)


def _figure_keys(objective: Objective, data: Datasets) -> list[str]:
    """The keys of the history that can be watched."""
    losses = list(objective.figures(objective.blank_sums()))
    held_out = [*losses, *(metric.key for metric in data.metrics)] if data.validation else []
    return [*losses, *(VALIDATION + key for key in held_out)]
