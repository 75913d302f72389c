"""Figures that judge a model's outputs, beside its loss."""

import math
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from dflow._base import checks
from dflow._base.arrays import Floats, is_real
from dflow._base.errors import OptionError, ShapeError
from dflow._blueprint.graph import Graph
from dflow._blueprint.node import Node, final_activation, labels_of
from dflow._data.metrics.classes import surprise
from dflow._data.metrics.entities import Scheme
from dflow._data.metrics.errors import covered
from dflow._running.inputs.names import by_output
from dflow._running.objective.costs import Cost
from dflow._running.objective.objective import Objective
from dflow._running.objective.targets import Target
from dflow._running.objective.tracing import name_of, takes_two

Function = Callable[[Any, Any], Any]
Metrics = str | Function | Iterable[str | Function] | Mapping[str, Any]

# A perplexity stays finite.
_LARGEST_EXPONENT = 700

# The named losses whose outputs each metric can judge, and what it needs of a function's targets.
_REGRESSION = ("mse", "mae", "huber"), "targets of the output's shape"
_CLASSES = "one class id for each set of scores"
_SUITS = {
    "accuracy": (("cross_entropy", "binary_cross_entropy", "crf"), _CLASSES),
    "entity_f1": (("cross_entropy", "crf"), _CLASSES),
    "perplexity": (("cross_entropy",), _CLASSES),
    "coverage": (("quantile",), "several columns of output for each target"),
    "mae": _REGRESSION,
    "mse": _REGRESSION,
    "rmse": _REGRESSION,
}


@dataclass(frozen=True)
class Metric:
    """One figure of one output. `key` is its name among all the figures."""

    key: str
    output: int
    node: Node
    cost: Cost
    measure: str | Function


def assign(metrics: Metrics, graph: Graph, objective: Objective) -> list[Metric]:
    """Each metric, for each output that it suits or that a dict gives it to."""
    nodes, costs = list(graph.outputs.values()), objective.costs
    wishes: list[tuple[Any, Iterable[int]]] = [(metrics, range(len(nodes)))]
    if graph.named_outputs and isinstance(metrics, Mapping):
        given = enumerate(by_output(graph, "metrics", metrics))
        wishes = [(each, [at]) for at, each in given if each is not None]
    found: dict[str, Metric] = {}
    for wanted, outputs in wishes:
        for measure in _listed(wanted):
            name = measure if isinstance(measure, str) else _function_name(measure)
            for at in _suited(measure, {at: costs[at] for at in outputs}):
                metric = Metric(objective.prefixes[at] + name, at, nodes[at], costs[at], measure)
                if measure == "entity_f1":
                    _need_tags(metric)
                if found.setdefault(metric.key, metric).measure != measure or name == "loss":
                    raise OptionError(
                        f"metrics: two figures would both be named {name!r}. A function goes by "
                        "its __name__, so define each with def, under a name of its own."
                    )
    return list(found.values())


def _need_tags(metric: Metric) -> None:
    shape, labels = metric.node.shape, labels_of(metric.node)
    if not (shape.sequence and len(shape.dims) == 1 and labels):
        raise ShapeError(
            f"The metric {metric.key!r} needs an output of [batch, time, tags] with labels([...]), "
            f"got {shape}{'' if labels else ' with no labels'}."
        )
    Scheme(metric.key, labels)


def _listed(metrics: Any) -> list[str | Function]:
    lone = isinstance(metrics, str) or not np.iterable(metrics)
    return [
        each if callable(each) else checks.choice("Each of metrics, if no function,", each, _SUITS)
        for each in ([metrics] if lone else metrics)
    ]


def _function_name(function: Function) -> str:
    if not takes_two(function):
        raise OptionError(
            f"A metric takes two arguments, the predictions and the targets, but "
            f"{name_of(function)} does not. Give it any others with functools.partial."
        )
    return checks.name("A metric's __name__", name_of(function))


def _suited(measure: str | Function, costs: Mapping[int, Cost]) -> list[int]:
    if not isinstance(measure, str):
        return list(costs)
    kinds, needs = _SUITS[measure]
    outputs = [
        at
        for at, cost in costs.items()
        if cost.kind in kinds
        or (cost.graph and not cost.likelihood and _shapes_suit(measure, cost))
    ]
    likelihood = next((cost.likelihood for cost in costs.values() if cost.likelihood), None)
    if not outputs and likelihood:
        raise OptionError(
            f"The metric {measure!r} cannot judge the parameters that {likelihood!r} fits. Score "
            f"the predictions of extend(model, {likelihood!r}.quantiles(levels)) instead."
        )
    if not outputs:
        raise OptionError(
            f"The metric {measure!r} goes with the losses {list(kinds)}, or with a loss function "
            f"that has {needs}. For another figure, pass a function of predictions and targets."
        )
    return outputs


def _shapes_suit(metric: str, cost: Cost) -> bool:
    """A function does not say what its output means, so the shapes decide."""
    *leading, width = cost.output.dims
    if cost.target == tuple(leading):
        columns = 1
    elif cost.target[:-1] == tuple(leading):
        columns = cost.target[-1]
    else:
        return False
    if metric in ("accuracy", "entity_f1", "perplexity"):
        return columns == 1 and (width > 1 or metric == "accuracy")
    return width > columns and width % columns == 0 if metric == "coverage" else width == columns


class Tally:
    """Gathers one metric over batches, leaving out the targets whose weight is zero."""

    def __init__(self, metric: Metric) -> None:
        self._metric = metric
        self._total, self._count = 0.0, 0
        self._steps: list[tuple[NDArray[Any], NDArray[Any]]] = []

    def add(self, scores: Floats, target: Target) -> None:
        counts = np.ones((1, 1), bool) if target.weights is None else target.weights > 0
        counts = np.broadcast_to(counts, target.values.shape)
        if self._metric.measure == "entity_f1":
            self._add_entities(scores, target, counts[:, 0])
        elif isinstance(self._metric.measure, str):
            each = self._metric.cost.output.size // target.values.shape[1]
            scores = scores.reshape(*target.values.shape, each)
            values = self._values(self._metric.measure, scores[counts], target.values[counts])
            self._total += float(values.sum(dtype=np.float64))
            self._count += values.size
        else:
            whole = counts.all(axis=1)
            self._steps.append((scores[whole], target.values[whole]))

    def _add_entities(self, scores: Floats, target: Target, counts: NDArray[np.bool_]) -> None:
        """F1 is the mean, over the claimed entities and the actual ones, of being in both."""
        assert target.form.lengths is not None
        places = np.arange(len(scores)) - np.repeat(target.form.starts, target.form.lengths)
        actual = self._classes(target.values[counts, 0], scores.shape[1])
        scheme = Scheme(self._metric.key, labels_of(self._metric.node) or ())
        right, claimed, present = scheme.count(scores[counts].argmax(1), actual, places[counts])
        self._total += math.nan if np.isnan(scores).any() else 2 * int(right.sum())
        self._count += int(claimed.sum() + present.sum())

    def figure(self) -> float:
        measure = self._metric.measure
        if not isinstance(measure, str):
            return self._call(measure)
        mean = self._total / self._count if self._count else 0.0
        if measure == "perplexity":
            return math.exp(min(mean, _LARGEST_EXPONENT))
        return math.sqrt(mean) if measure == "rmse" else mean

    def _values(self, metric: str, scores: Floats, actual: Floats) -> NDArray[Any]:
        """A figure for each of `[count]` targets, from its `[count, each]` scores."""
        if metric in ("mae", "mse", "rmse"):
            return abs(scores[:, 0].astype(np.float64) - actual) ** (1 if metric == "mae" else 2)
        if metric == "perplexity":
            with np.errstate(invalid="ignore"):
                return surprise(scores, self._classes(actual, scores.shape[1]))
        if metric == "coverage":
            right = covered(scores, actual)
        elif scores.shape[1] > 1:
            right = scores.argmax(axis=1) == self._classes(actual, scores.shape[1])
        else:
            even = 0.5 if final_activation(self._metric.node) == "sigmoid" else 0
            if self._metric.cost.graph:
                self._classes(actual, 2)
            right = (scores[:, 0] > even) == (actual > 0.5)
        return np.where(np.isnan(scores).any(axis=1), np.nan, right)

    def _classes(self, actual: Floats, count: int) -> NDArray[np.intp]:
        wrong = (actual < 0) | (actual >= count) | (actual != np.floor(actual))
        if wrong.any():
            raise ShapeError(
                f"The metric {self._metric.key!r} expects targets that are class ids from 0 to "
                f"{count - 1}, got {actual[wrong][0]}."
            )
        return actual.astype(np.intp)

    def _call(self, function: Function) -> float:
        cost = self._metric.cost
        predictions, targets = (np.concatenate(side) for side in zip(*self._steps, strict=True))
        if not len(targets):
            return math.nan
        if cost.takes_classes:
            targets = targets.astype(np.intp).reshape(-1, *cost.target[:-1])
        else:
            targets = targets.reshape(-1, *cost.target)
        with checks.located(f"the metric {self._metric.key}"):
            result = function(predictions.reshape(-1, *cost.output.dims), targets)
            lone = hasattr(result, "item") and math.prod(result.shape) == 1
            number = result.item() if lone else result
            if not is_real(number):
                raise checks.refuse("The result", "one number", result, "Take its mean.")
        return float(number)
