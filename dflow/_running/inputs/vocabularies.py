"""Turns the strings of an input into ids."""

import numpy as np

from dflow._blueprint.graph import Graph
from dflow._blueprint.node import Node
from dflow._data import reading
from dflow._data.rows import Rows
from dflow._data.words import feature_of


class Vocabularies:
    """Those of one input: its own, and then that of each word feature, in the graph's order."""

    def __init__(self, graph: Graph, source: Node) -> None:
        self._words = _index(source)
        self._features = [
            (feature_of(node.options["kind"], node.options["size"]), _index(node))
            for node in graph.nodes
            if node.kind == "word_feature" and node.inputs[0] is source
        ]

    def ids(self, subject: str, rows: Rows) -> Rows:
        """For each string, one id from each vocabulary."""
        found = reading.look_up(subject, rows, self._words, unknown=0)
        if not self._features:
            return found
        words = rows.values.tolist()
        distinct = {word: position for position, word in enumerate(dict.fromkeys(words))}
        table = np.array(
            [
                [index.get(feature(word), 0) for word in distinct]
                for feature, index in self._features
            ],
            np.int32,
        )
        columns = table[:, [distinct[word] for word in words]]
        return Rows(np.ascontiguousarray(np.vstack([found.values, columns]).T), rows.form)


def _index(node: Node) -> dict[str, int]:
    return {word: position for position, word in enumerate(node.options["vocabulary"], 1)}
