"""The public ways to train."""

import inspect
import warnings
from collections.abc import Generator, Iterable, Mapping
from contextlib import closing
from typing import Any

from dflow import _checks as checks
from dflow._blueprint.graph import Graph
from dflow._data.feed import Feed, FeedReader
from dflow._errors import Error, OptionError, ShapeError
from dflow._layers.joins import outputs
from dflow._layers.stepwise import labels
from dflow._model import Model, need_model
from dflow._objective.objective import Objective
from dflow._objective.targets import found_labels, read_targets
from dflow._running.scope import check_settings
from dflow._training import metrics as measures
from dflow._training.batches import Examples
from dflow._training.checkpoint import Checkpoint
from dflow._training.optimizers import Optimizer, adam
from dflow._training.run import Run

_ADAM = adam()


@checks.public
def epochs(
    model: Model | Checkpoint,
    x: Any,
    y: Any,
    *,
    loss: Any,
    optimizer: Optimizer = _ADAM,
    epochs: int | None = None,
    batch_size: int = 32,
    lengths: Any = None,
    validation: tuple[Any, ...] | None = None,
    metrics: str | Iterable[str] = (),
    patience: int | None = None,
    seed: int = 0,
    shuffle: bool = True,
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

    model: a model, or a checkpoint to resume with the same data and options.
    x, lengths: as for `predict`.
    y: the targets, with the output's rows and steps; for `outputs`, a dict.
    loss: "mse", "mae", "huber", "cross_entropy", "binary_cross_entropy" or `quantile(levels)`;
        for `outputs`, one of those or a dict, with `loss_weights` by name.
    epochs: the epoch to stop after, counting those of a checkpoint; None never stops.
    validation: `(x, y)` or `(x, y, lengths)`, scored after each epoch.
    metrics: any of "accuracy", "mae", "mse" and "rmse", for the validation data.
    patience: stops after this many epochs without a lower validation loss.
    seed: fixes the order of the rows and the dropout masks.
    shuffle: makes random batches of similar length; False keeps the given order.
    frozen: names of layers or parameters that do not change.
    sample_weights: one for each row, or for each step of a sequence output.
    class_weights: one for each class, or a dict by id or label name.
    ignore: a label that counts for nothing.
    truncate: makes one update for every so many steps, carrying the state between them.
    progress: whether to show a bar; by default, only in a terminal.

    >>> model = d.init(pipe(d.vector(1), d.dense(1)))
    >>> run = d.epochs(model, [[0], [1], [2]], [1, 3, 5], loss="mse", optimizer=d.sgd(0.1))
    >>> checkpoint = next(each for each in run if each.history[-1]["loss"] < 1e-6)
    >>> checkpoint.model.params["dense.weight"].round(1)
    array([[2.]], dtype=float32)
    """
    resumed = model if isinstance(model, Checkpoint) else None
    model = resumed.model if resumed else need_model("fit", model)
    checks.instance("optimizer", optimizer, Optimizer, "Write adam(rate), for one.")
    batch_size = checks.count("batch_size", batch_size)
    truncate = None if truncate is None else checks.count("truncate", truncate)
    objective = Objective(model.blueprint._graph, loss, loss_weights)

    feed = FeedReader(model.blueprint._graph).read(x, lengths)
    if found := found_labels(feed, objective.losses, y, ignore):
        model = _labelled(model, found)
        feed = Feed(model.blueprint._graph, feed.inputs, feed.outputs)

    def examples(feed: Feed, y: Any, sample_weights: Any) -> Examples:
        if not feed.rows:
            raise ShapeError("x has no rows to train or validate on.")
        targets = read_targets(feed, objective.losses, y, sample_weights, class_weights, ignore)
        return Examples(feed, targets, batch_size, truncate)

    training, held_out = examples(feed, y, sample_weights), None
    wanted = measures.assign(metrics, objective.losses)
    if validation is not None:
        held_x, held_y, held_lengths = _triple(validation)
        try:
            held_out = examples(FeedReader(feed.graph).read(held_x, held_lengths), held_y, None)
        except Error as error:
            raise type(error)(f"In the validation data: {error}") from None
    elif wanted or patience is not None:
        raise OptionError("metrics and patience judge held-out data. Pass validation=(x, y).")

    run = Run(
        model=model,
        resumed=resumed,
        training=training,
        validation=held_out,
        objective=objective,
        optimizer=optimizer,
        frozen=_frozen_parameters(feed.graph, frozen),
        metrics=wanted,
        epochs=None if epochs is None else checks.count("epochs", epochs, least=0),
        patience=None if patience is None else checks.count("patience", patience),
        seed=checks.seed(seed),
        shuffle=checks.flag("shuffle", shuffle),
        progress=None if progress is None else checks.flag("progress", progress),
        scope=check_settings(device, threads, precision),
    )
    return run.checkpoints()


@checks.public
def fit(model: Model | Checkpoint, x: Any, y: Any, **options: Any) -> Model:
    """A new, trained model. `help(d.epochs)` explains the options; here `epochs` defaults to 1.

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


def _triple(validation: object) -> tuple[Any, Any, Any]:
    if not isinstance(validation, tuple | list) or len(validation) not in (2, 3):
        raise OptionError("validation must be (x, y), or (x, y, lengths).")
    return validation[0], validation[1], validation[2] if len(validation) == 3 else None


def _labelled(model: Model, found: Mapping[str, list[str]]) -> Model:
    graph, part = model.blueprint._graph, model.blueprint._part
    ends = {
        name: labels(found[name])(part(node)) if name in found else part(node)
        for name, node in graph.outputs.items()
    }
    return Model(outputs(**ends) if graph.named_outputs else ends.popitem()[1], model.params)


def _frozen_parameters(graph: Graph, frozen: object) -> set[str]:
    members = {name: {name} for name in graph.parameters}
    for name in graph.parameters:  # This finds the layers inside a scan.
        members.setdefault(name.rpartition(".")[0], set()).add(name)
    for node in graph.nodes:
        if node.outline.parameters:
            names = {f"{graph.owners[node]}.{suffix}" for suffix in node.outline.parameters}
            members[graph.names[node]] = members[graph.owners[node]] = names
    result: set[str] = set()
    for name in checks.names("frozen", frozen):
        if name not in members:
            hint = checks.hint(name, reversed(members))
            raise OptionError(f"frozen: {name!r} is no parameter, nor a layer that has any. {hint}")
        result |= members[name]
    if len(result) == len(graph.parameters):
        raise OptionError(
            "There is nothing to train: the model has no parameter that is not frozen."
        )
    return result
