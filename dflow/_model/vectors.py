"""Pretrained word vectors."""

from collections.abc import Iterable

import numpy as np
from numpy.typing import ArrayLike

from dflow._base import checks
from dflow._base.arrays import as_floats
from dflow._base.errors import ShapeError
from dflow._blueprint.blueprint import graph_of
from dflow._model.model import Model, need_model, schema_of, with_schema


@checks.public
def with_vectors(
    model: Model, words: Iterable[str], vectors: ArrayLike, *, layer: str | None = None
) -> Model:
    """The model, with pretrained vectors in an embedding. To keep them, `fit` it with `frozen=`.

    Each word of the embedding's vocabulary gets its vector, and one that has none keeps its own.

    words, vectors: `[count]` strings and `[count, width]` numbers, in any order that they share.
        If a word comes twice, its first vector counts.
    layer: the embedding's name, if the model has several that read strings.

    >>> model = d.init(pipe(d.tokens(["cat", "dog"]), d.embedding(2)))
    >>> model = d.with_vectors(model, ["dog", "emu", "cat"], [[1, 2], [3, 4], [5, 6]])
    >>> d.predict(model, [["cat", "dog"]])[0].tolist()
    [[5.0, 6.0], [1.0, 2.0]]
    """
    graph = graph_of(need_model("with_vectors", model).blueprint)
    embeddings = {
        name: node
        for node, name in graph.names.items()
        if node.kind == "embedding" and isinstance(node.inputs[0].options["vocabulary"], tuple)
    }
    if not embeddings:
        raise ShapeError(
            "with_vectors needs an embedding of strings. Give tokens a list as its vocabulary."
        )
    layer = next(iter(embeddings)) if layer is None and len(embeddings) == 1 else layer
    node = embeddings[checks.choice("with_vectors: layer", layer, embeddings)]
    given = checks.items("with_vectors: words", words, "strings")
    values = as_floats("with_vectors: vectors", vectors)
    if values.shape != (len(given), node.shape.width):
        raise ShapeError(
            f"with_vectors expects a vector of width {node.shape.width} for each of "
            f"{len(given):,} words, got {list(values.shape)}."
            + " Give embedding the vectors' width."
            * (values.shape[:1] == (len(given),))
        )
    rows: dict[str, int] = {}
    for row, word in enumerate(given):
        rows.setdefault(checks.instance("with_vectors: each word", word, str), row)
    vocabulary = enumerate(node.inputs[0].options["vocabulary"], 1)
    found = {position: rows[word] for position, word in vocabulary if word in rows}
    if not found:
        raise ShapeError(
            f"with_vectors has a vector for no word that {layer!r} knows. If the vectors' words "
            "are in lower case, embed word_feature('lower', ...)."
        )
    (name,) = graph.parameters_of(node)
    weight = np.array(model.params[name])
    weight[list(found)] = values[list(found.values())]
    twins = next((group for group in schema_of(model).tied if name in group), [name])
    params = {**model.params, **dict.fromkeys(twins, weight)}
    return with_schema(Model(model.blueprint, params), schema_of(model))
