"""The settings and the result of `generate`. The loop itself is Java's."""

from __future__ import annotations

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from dflow._base import checks
from dflow._base.errors import OptionError, ShapeError
from dflow._blueprint.graph import Graph
from dflow._blueprint.node import final_activation, labels_of
from dflow._data.rows import Form
from dflow._jvm import bridge
from dflow._running.compiled import Compiled
from dflow._running.inputs.feed import Feed


class Generated(NamedTuple):
    """What `generate` wrote.

    tokens: for each row, a list of its new tokens, without the prompt or the end token. They are
        label names if the output has labels, and otherwise ids.
    scores: `[batch]`: each row's log-probability under the model, with the end token's if it came.

    >>> model = d.init(pipe(d.tokens(5), d.embedding(4), d.gru(8), d.dense(5)))
    >>> tokens, scores = d.generate(model, [[1, 2], [3]], max_steps=6)
    >>> len(tokens[0]), scores.shape
    (6, (2,))
    """

    tokens: list[list[Any]]
    scores: NDArray[np.float64]


class Choice(NamedTuple):
    """How each token is chosen, in the order of Search.java."""

    beam: int
    length_penalty: float
    temperature: float
    top_k: int
    seed: int

    @staticmethod
    def checked(beam: Any, length_penalty: Any, temperature: Any, top_k: Any, seed: Any) -> Choice:
        choice = Choice(
            checks.count("generate: beam", beam, most=10_000),
            checks.number("generate: length_penalty", length_penalty, least=0, below=10),
            checks.number("generate: temperature", temperature, least=0),
            checks.MAX_SIZE if top_k is None else checks.count("generate: top_k", top_k),
            checks.seed(seed),
        )
        if choice.temperature and (choice.beam > 1 or choice.length_penalty):
            raise OptionError(
                "generate either samples, with temperature, or searches, with beam and "
                "length_penalty. Leave one of them out."
            )
        if top_k is not None and not choice.temperature:
            raise OptionError("generate: top_k limits sampling. Also pass temperature=1, say.")
        return choice


class Decoding:
    """The options of `generate`, checked against a graph."""

    def __init__(
        self, graph: Graph, max_steps: Any, end: Any, choice: Choice, feedback: Any
    ) -> None:
        if len(graph.outputs) > 1:
            raise ShapeError(
                f"generate needs one output, got {list(graph.outputs)}. Take that part of the "
                "model with cut."
            )
        (output,) = graph.outputs.values()
        if final_activation(output) in ("softmax", "sigmoid"):
            raise ShapeError(
                f"generate takes raw scores, but the output ends in {final_activation(output)}. "
                "Leave that activation out, or use log_softmax."
            )
        self._labels = labels_of(output)
        words = [each.options.get("vocabulary") for each in graph.inputs.values()]
        known = {word for each in words if isinstance(each, tuple) for word in each}
        spelled = any(node.kind in ("characters", "word_feature") for node in graph.nodes)
        if known and self._labels and known.isdisjoint(self._labels) and not spelled:
            raise ShapeError(
                f"generate feeds each label back in, but no input knows one, such as "
                f"{self._labels[0]!r}. Give tokens and labels the same vocabulary."
            )
        if isinstance(end, list | tuple | set):
            raise checks.refuse("generate: end", "one label or one id", end)
        if isinstance(end, str):
            if end not in (self._labels or ()):
                hint = checks.hint(end, self._labels) if self._labels else "Pass its id."
                raise ShapeError(f"generate: the output has no label {end!r} to end at. {hint}")
            end = (self._labels or ()).index(end)
        self._search = (
            checks.count("generate: max_steps", max_steps, most=100_000),
            -1 if end is None else checks.count("generate: end", end, 0, output.shape.width - 1),
            *choice,
        )
        if feedback is not None:
            feedback = checks.choice("generate: feedback", feedback, graph.inputs)
        self._feedback = feedback

    def run(self, network: Compiled, feed: Feed) -> Generated:
        lengths, scores = np.zeros(feed.rows, np.int32), np.zeros(feed.rows)
        frame = [*feed.frame(), *network.state.absent, lengths, scores]
        search = bridge.call("search", *self._search)
        ids = np.array(
            bridge.call_with("generate", frame, network.handle, feed.rows, self._feedback, search),
            np.int32,
        )
        tokens = np.array(self._labels, object)[ids] if self._labels else ids
        return Generated(Form(feed.rows, lengths).restore(tokens.tolist()), scores)
