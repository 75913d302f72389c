"""Prediction in a scope of its own."""

import itertools
from collections.abc import Collection, Iterable, Iterator, Mapping
from typing import Any

import numpy as np
from numpy.typing import NDArray

from dflow._base import checks, memory
from dflow._base.arrays import Floats
from dflow._base.errors import Error, OptionError, ShapeError
from dflow._blueprint.blueprint import graph_of
from dflow._data.pipelines.source import Source, as_source, windows_of
from dflow._data.pipelines.windows import Windows, in_batches, index_of
from dflow._data.rows import Form, Selection
from dflow._model.model import Model, need_model, schema_of
from dflow._running.classes import best_classes
from dflow._running.decoding import Choice, Decoding, Generated
from dflow._running.inputs.feed import Feed, FeedReader
from dflow._running.scope import Scope, Settings, check_settings, compile_in
from dflow._running.sources import Given, each_batch, is_batch


@checks.public
def predict(
    model: Model,
    x: Any,
    lengths: Any = None,
    *,
    batch_size: int = 256,
    device: str = "cpu",
    threads: int | None = None,
    precision: str = "float32",
) -> Any:
    """The model's output for `x`, computed `batch_size` rows at a time.

    A list of `[time, width]` sequences gives a list. A padded `[batch, time, width]` array gives an
    array with zeros past each length. One vector a row gives a `[batch, width]` array.

    `x` may also be `windows`, or a source of batches as for `fit`, whose targets are passed over.
    Those are read a batch at a time, and give one result with the rows in the order that they came.
    For many small calls, compile the model once in a `scope`.

    >>> model = d.init(pipe(d.sequence(3), d.gru(8)))
    >>> [y.shape for y in d.predict(model, [np.ones((5, 3)), np.ones((2, 3))])]
    [(5, 8), (2, 8)]
    """
    settings = check_settings(device, threads, precision)
    feed, outputs = _run(need_model("predict", model), x, lengths, batch_size, settings)
    return feed.restore(outputs)


@checks.public
def classify(
    model: Model,
    x: Any,
    lengths: Any = None,
    *,
    batch_size: int = 256,
    device: str = "cpu",
    threads: int | None = None,
    precision: str = "float32",
) -> Any:
    """What `predict` gives, with each vector of scores replaced by its best class.

    Scores of `[batch, classes]` give `[batch]`, and `[batch, time, classes]` give `[batch, time]`.

    A class is its label name if the output has labels, and otherwise its id. An output of width 1
    gives 1 where the score is above 0 (0.5 after a sigmoid), else 0. Padding holds "" or -1.
    After `crf`, the classes are those of each row's best path.
    A score that is NaN has no class, and is a `ShapeError`.

    >>> model = d.init(pipe(d.vector(2), d.labels(["left", "right"])))
    >>> d.classify(model, [[0.1, 0.9], [2.0, 1.0]]).tolist()
    ['right', 'left']
    """
    settings = check_settings(device, threads, precision)
    feed, outputs = _run(need_model("classify", model), x, lengths, batch_size, settings, True)
    return best_classes(feed, outputs)


@checks.public
def generate(
    model: Model,
    x: Any,
    lengths: Any = None,
    *,
    max_steps: int,
    end: str | int | None = None,
    beam: int = 1,
    length_penalty: float = 0.0,
    temperature: float = 0.0,
    top_k: int | None = None,
    seed: int = 0,
    feedback: str | None = None,
    device: str = "cpu",
    threads: int | None = None,
    precision: str = "float32",
) -> Generated:
    """Continues each row, by feeding the token that is chosen at one step back in at the next.

    The model gives a score for each token, `[batch, time, tokens]`. By default each step takes the
    likeliest. The result has each row's new `tokens`, and their `scores`.

    x, lengths: as for `predict`. The input that is fed back holds each row's prompt, which may be
        just a start token. Any others, such as a sentence to translate, are read once.
    max_steps: the most tokens to write for a row, with the end token. Up to 100,000.
    end: the label or id of a token that ends a row.
    beam: above 1, a beam search that keeps so many paths for each row. Up to 10,000.
    length_penalty: a beam search compares paths by their score over their length to this power.
    temperature: above 0, each token is drawn from the softmax of the scores over this number.
    top_k: draws only among so many of the likeliest tokens.
    seed: with the number of a row, fixes its draws.
    feedback: the name of the input to feed, if several could be.

    >>> letters = ["a", "b", "."]
    >>> net = pipe(d.tokens(letters), d.embedding(3), d.labels(letters))
    >>> follows = np.eye(3)[[0, 1, 2, 0]]  # After an unknown letter, "a", "b" and ".".
    >>> model = d.Model(net, {"embedding.weight": follows})
    >>> d.generate(model, [["."], ["b", "a"]], max_steps=5, end=".").tokens
    [['a', 'b'], ['b']]
    """
    graph = graph_of(need_model("generate", model).blueprint)
    choice = Choice.checked(beam, length_penalty, temperature, top_k, seed)
    decoding = Decoding(graph, max_steps, end, choice, feedback)
    feed = FeedReader(graph, schema_of(model)).read(x, lengths)
    with Scope(*check_settings(device, threads, precision)) as scope:
        return decoding.run(compile_in(scope, model), feed)


def _run(
    model: Model,
    x: Any,
    lengths: Any,
    batch_size: int,
    settings: Settings,
    best_paths: bool = False,
) -> tuple[Feed, list[Floats]]:
    """The outputs' forms over all the rows, and their compact values."""
    size, graph = checks.count("batch_size", batch_size), graph_of(model.blueprint)
    feeds = _feeds(FeedReader(graph, schema_of(model)), x, lengths, size)
    first = next(feeds, None)  # Most faults show here, before any work.
    if first is None:
        raise ShapeError("The source gave no batches. It must give them afresh when it is read.")
    forms, parts = [], list[list[Floats]]()
    with Scope(*settings) as scope:
        network = compile_in(scope, model)
        for feed in itertools.chain([first], feeds):
            forms.append(feed.outputs)
            parts += (network.predict(piece, best_paths) for piece in _pieces(feed, size))
    whole = Feed(graph, [], list(map(_joined, zip(*forms, strict=True))))
    if len(parts) == 1:
        return whole, parts[0]
    memory.need(sum(output.nbytes for part in parts for output in part))
    return whole, [np.concatenate(output) for output in zip(*parts, strict=True)]


def _feeds(reader: FeedReader, x: Any, lengths: Any, size: int) -> Iterator[Feed]:
    if not _is_source(reader, x):
        return iter([reader.read(x, lengths)])
    source = as_source("predict", reader.schema.in_order(x))
    if (of_epoch := windows_of(source)) is None:
        if lengths is not None:
            raise OptionError("A source gives its own lengths, in batches (x, y, lengths).")

        def read(batch: Given) -> Feed:
            return reader.read(batch.x, batch.lengths)

        # A batch with no targets may be the inputs alone.
        items = ((each,) if isinstance(each, np.ndarray | Mapping) else each for each in source)
        return each_batch(items, read, "predict expects a source of", least=1)
    windows = of_epoch(1)
    index_of(windows).need_inputs()
    if lengths is not None:
        raise OptionError("Windows have no padding. Leave lengths out.")
    parts = in_batches(windows, size) if windows else [windows]
    return (reader.read(part.x, None) for part in parts)


def _is_source(reader: FeedReader, x: Any) -> bool:
    if isinstance(x, Windows | Source):
        return True
    if isinstance(x, list) and x and isinstance(x[0], tuple) and is_batch(x[0]):
        # Rows may be tuples too, but the first item of a row is never a whole batch of inputs.
        try:
            return reader.read(x[0][0], Given(*x[0]).lengths).rows > 0
        except Error:
            return False
    if isinstance(x, Collection | Iterator) or hasattr(x, "__array__") or hasattr(x, "__getitem__"):
        return False
    return callable(x) or isinstance(x, Iterable)


def _pieces(feed: Feed, size: int) -> Iterable[Feed]:
    groups = np.split(np.arange(feed.rows), range(size, feed.rows, size))
    return map(feed.take, map(Selection, groups)) if len(groups) > 1 else [feed]


def _joined(forms: tuple[Form, ...]) -> Form:
    """Padded batches are padded to the longest. If any is a list, so is the whole."""
    rows = sum(form.rows for form in forms)
    lengths: list[NDArray[Any]] = [form.lengths for form in forms if form.lengths is not None]
    steps = [form.steps for form in forms if form.steps is not None]
    if not lengths:
        return Form(rows)
    return Form(rows, np.concatenate(lengths), max(steps) if len(steps) == len(forms) else None)
