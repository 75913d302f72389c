"""Prediction in a scope of its own."""

from collections.abc import Iterable
from functools import partial
from typing import Any

import numpy as np

from dflow._base import checks, memory
from dflow._base.arrays import Floats
from dflow._base.errors import OptionError
from dflow._blueprint.node import final_activation, labels_of
from dflow._data.pipelines.windows import Windows
from dflow._data.rows import Selection
from dflow._model.model import Model, need_model
from dflow._running.inputs.feed import Feed, FeedReader
from dflow._running.scope import Scope, Settings, check_settings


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
    array with zeros past each length. One vector a row gives a `[batch, width]` array. `windows`
    are read a batch at a time. For many small calls, compile the model once in a `scope`.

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

    >>> model = d.init(pipe(d.vector(2), d.labels(["left", "right"])))
    >>> d.classify(model, [[0.1, 0.9], [2.0, 1.0]]).tolist()
    ['right', 'left']
    """
    settings = check_settings(device, threads, precision)
    feed, outputs = _run(need_model("classify", model), x, lengths, batch_size, settings)
    results = []
    for node, form, scores in zip(feed.graph.outputs.values(), feed.outputs, outputs, strict=True):
        labels = labels_of(node)
        binary = node.shape.width == 1 and not labels
        even = 0.5 if final_activation(node) == "sigmoid" else 0
        best = (scores[:, 0] > even).astype(np.intp) if binary else scores.argmax(axis=1)
        results.append(
            form.restore(np.array(labels)[best], "") if labels else form.restore(best, -1)
        )
    return feed.as_result(results)


def _run(
    model: Model, x: Any, lengths: Any, batch_size: int, settings: Settings
) -> tuple[Feed, list[Floats]]:
    batch_size = checks.count("batch_size", batch_size)
    graph = model.blueprint._graph
    if isinstance(x, Windows) and len(x):
        x._need_inputs()
        if lengths is not None:
            raise OptionError("Windows have no padding. Leave lengths out.")
        read = partial(FeedReader(graph).read, lengths=None)
        first = read(x[:1].x)
        whole = Feed(graph, [], [form.repeated(len(x)) for form in first.outputs])
        feeds: Iterable[Feed] = (read(part.x) for part in x._parts(batch_size))
    else:
        whole = FeedReader(graph).read(x.x if isinstance(x, Windows) else x, lengths)
        groups = np.split(np.arange(whole.rows), range(batch_size, whole.rows, batch_size))
        feeds = map(whole.take, map(Selection, groups)) if len(groups) > 1 else [whole]
    with Scope(*settings) as scope:
        parts = list(map(scope.compile(model)._compiled.predict, feeds))
    if len(parts) == 1:
        return whole, parts[0]
    memory.need(sum(output.nbytes for part in parts for output in part))
    return whole, [np.concatenate(output) for output in zip(*parts, strict=True)]
