"""Turns the strings of an input into ids."""

from collections.abc import Mapping, Sequence
from itertools import count

import numpy as np
from numpy.typing import NDArray

from dflow._base import memory
from dflow._blueprint.graph import Graph
from dflow._blueprint.node import Node
from dflow._data import reading
from dflow._data.rows import Rows
from dflow._data.words import feature_of, spell


class Vocabularies:
    """Those of one input: its own, and then those of the layers that read its strings, in order."""

    def __init__(self, graph: Graph, source: Node) -> None:
        self._words = _index(source)
        self._features = [
            (node, _index(node))
            for node in graph.nodes
            if node.kind in ("word_feature", "characters") and node.inputs[0] is source
        ]

    def ids(self, subject: str, rows: Rows) -> Rows:
        """For each string, its ids from each vocabulary."""
        found = reading.look_up(subject, rows, self._words, unknown=0)
        if not self._features:
            return found
        words = rows.values.tolist()
        distinct = dict(zip(dict.fromkeys(words), count()))
        table = np.hstack([_columns(node, index, [*distinct]) for node, index in self._features])
        memory.need(8 * len(words) * table.shape[1])
        columns = table[np.fromiter(map(distinct.__getitem__, words), np.intp, len(words))]
        return Rows(np.hstack([found.values.reshape(-1, 1), columns]), rows.form)


def _columns(node: Node, index: Mapping[str, int], words: Sequence[str]) -> NDArray[np.int32]:
    if node.kind == "characters":
        return spell(words, node.options["size"], index)
    feature = feature_of(node.options["kind"], node.options["size"])
    return np.array([index.get(feature(word), 0) for word in words], np.int32).reshape(-1, 1)


def _index(node: Node) -> dict[str, int]:
    return dict(zip(node.options["vocabulary"], count(1)))
