"""A loss that has been fitted to one output, so that the shapes of both its sides are known."""

import math
import warnings
from dataclasses import dataclass

from dflow._base import checks
from dflow._base.errors import ShapeError
from dflow._blueprint.blueprint import graph_of
from dflow._blueprint.graph import Graph
from dflow._blueprint.node import Node, Shape, final_activation, final_crf
from dflow._layers.likelihoods import Likelihood
from dflow._model.model import Model
from dflow._running.objective.losses import NAMES, Loss
from dflow._running.objective.tracing import Dims, Function, check_function, check_graph, trace

# Class ids cross to Java as float32, which holds whole numbers exactly up to here.
MAX_CLASSES = 2**24


@dataclass(frozen=True)
class Cost:
    """Python's side of Cost.java.

    kind: a named loss's name, or "function" for one whose arithmetic is `graph`.
    target: the shape of one row's or step's target. Class ids have a last axis of 1.
    """

    kind: str
    output: Shape
    target: Dims
    levels: tuple[float, ...] = ()
    graph: Graph | None = None
    likelihood: Likelihood | None = None

    @property
    def counts(self) -> bool:
        """Whether the targets are counts, and so cannot be negative."""
        return self.likelihood is not None and self.likelihood.name == "negative_binomial"

    @property
    def classifies(self) -> bool:
        return self.takes_classes or self.kind == "binary_cross_entropy"

    @property
    def takes_classes(self) -> bool:
        """Whether the targets are class ids or label names."""
        return self.kind in ("cross_entropy", "crf")

    @property
    def weight_width(self) -> int:
        """How many results, and so weights, each row or step has."""
        return self.graph.root.shape.size if self.graph else math.prod(self.target)

    @property
    def pools(self) -> bool:
        """Whether the loss reduces each sequence to one result."""
        return bool(self.graph and self.output.sequence and not self.graph.root.shape.sequence)

    @property
    def across_steps(self) -> bool:
        """Whether a result depends on other steps than its own."""
        return any(
            node.outline.state
            or node.outline.needs_whole
            or (not node.shape.sequence and any(each.shape.sequence for each in node.inputs))
            for node in (self.graph.nodes if self.graph and self.output.sequence else ())
        )


def read_loss(name: str, node: Node, given: object) -> Cost | Function:
    """The cost of the named output, or a function that must wait for its target's shape."""
    if isinstance(given, Model):
        graph = graph_of(given.blueprint)
        target = graph.inputs.get("target", graph.root).shape.dims
        with checks.located("the model that is given as a loss"):
            check_graph(graph, node.shape, target)
        if "target" in graph.inputs:
            return Cost("function", node.shape, target, graph=graph)
        return lambda prediction, target: given.blueprint  # It leaves the target's shape open.
    if callable(given):
        check_function(given)
        return given
    if not isinstance(given, Loss) and not (isinstance(given, str) and given in NAMES):
        expected = "a name, quantile(levels) or a function of the prediction and the target"
        raise checks.refuse("loss", expected, given, checks.hint(given, NAMES))
    return _named(name, node, given if isinstance(given, Loss) else Loss(checks.plain(given)))


def traced(function: Function, output: Shape, target: Dims) -> Cost:
    graph = graph_of(trace(function, output, target))
    likelihood = function if isinstance(function, Likelihood) else None
    return Cost("function", output, target, graph=graph, likelihood=likelihood)


def _named(name: str, node: Node, loss: Loss) -> Cost:
    *leading, width = node.shape.dims
    if loss.levels and width % len(loss.levels):
        raise ShapeError(
            f"Output {name!r} has width {width}, but the quantile loss needs {len(loss.levels)} "
            "columns for each target, one for each level."
        )
    if loss.kind == "cross_entropy" and width == 1:
        raise ShapeError(
            f"Output {name!r} has width 1, and cross_entropy needs a column for each class. "
            "Use binary_cross_entropy, or a wider output."
        )
    if loss.kind == "cross_entropy" and width > MAX_CLASSES:
        raise ShapeError(
            f"Output {name!r} has {width:,} classes, and the limit is {MAX_CLASSES:,}."
        )
    if loss.kind == "crf" and not final_crf(node):
        raise ShapeError(
            f"The loss 'crf' needs an output that ends in crf(), but {name!r} does not. Put crf() "
            "after its scores, or use cross_entropy."
        )
    if loss.kind == "cross_entropy" and final_crf(node):
        warnings.warn(
            f"Output {name!r} ends in crf(), which is usually trained with loss='crf'. "
            "cross_entropy scores each tag by itself, and is infinite for a forbidden one.",
            stacklevel=checks.caller_level(),
        )
    last = 1 if loss.kind in ("cross_entropy", "crf") else width // (len(loss.levels) or 1)
    cost = Cost(loss.kind, node.shape, (*leading, last), loss.levels)
    if cost.classifies and final_activation(node) in ("sigmoid", "softmax"):
        warnings.warn(
            f"{loss.kind} takes raw scores, but output {name!r} ends in {final_activation(node)}, "
            "which would then be applied twice. Leave that activation out while training.",
            stacklevel=checks.caller_level(),
        )
    return cost
