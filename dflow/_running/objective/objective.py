"""The loss of each output of a network, and how they add up."""

from collections.abc import Collection, Mapping
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from dflow._base import checks
from dflow._base.arrays import Floats
from dflow._base.errors import OptionError
from dflow._blueprint.graph import Graph
from dflow._data.schema import Schema, in_order
from dflow._jvm import bridge
from dflow._layers.likelihoods import Likelihood
from dflow._running.compiled import Compiled
from dflow._running.inputs.feed import Feed
from dflow._running.inputs.names import about_output, by_output, need_dict
from dflow._running.objective.costs import Cost, read_loss, traced
from dflow._running.objective.losses import Loss
from dflow._running.objective.targets import Classes, Target, TargetReader, target_shape

NO_DROPOUT = -1

# For each output: the sum of weight times loss, and the sum of the weights.
Sums = NDArray[np.float64]


class Scored(NamedTuple):
    """Inputs with their targets.

    With truncation, `first` is the state to start from, and `last` is room for the one that is
    reached. Each is a frame with an array for every state entry.
    """

    feed: Feed
    targets: list[Target]
    first: bridge.Frame | None = None
    last: bridge.Frame | None = None


class Objective:
    """The options that say what to minimise, checked against a graph.

    A loss that is a function is traced when targets are first read, since they give its shape.
    """

    def __init__(
        self,
        graph: Graph,
        loss: Any,
        loss_weights: Any = None,
        class_weights: Any = None,
        ignore: Any = None,
    ) -> None:
        if loss_weights is not None and not (
            graph.named_outputs and isinstance(loss_weights, Mapping)
        ):
            raise OptionError("loss_weights must be a dict with the keys of outputs(...).")
        given = by_output(graph, "loss", loss, complete=True)
        self._losses = [
            read_loss(name, node, each)
            for (name, node), each in zip(graph.outputs.items(), given, strict=True)
        ]
        self.loss_weights = [
            1.0 if weight is None else checks.number("Each of loss_weights", weight, least=0)
            for weight in by_output(graph, "loss_weights", loss_weights)
        ]
        self.classes = list(
            map(
                Classes,
                self._for_entropies(graph, "class_weights", class_weights),
                self._for_entropies(graph, "ignore", ignore),
            )
        )
        # What goes before the name of each output's figures.
        self.prefixes = [f"{name}." if graph.named_outputs else "" for name in graph.outputs]
        self._given = dict(zip(graph.outputs, given, strict=True))
        self._handle: Any = None

    def described(self, schema: Schema) -> Schema:
        """A model's schema after training on this. A function of the user's own changes nothing."""
        levels, likelihoods = dict(schema.levels), dict(schema.likelihoods)
        for name, loss in self._given.items():
            if isinstance(loss, str | Loss | Likelihood):
                levels.pop(name, None)
                likelihoods.pop(name, None)
            if isinstance(loss, Likelihood):
                likelihoods[name] = loss.name
            elif isinstance(loss, Loss) and loss.levels:
                levels[name] = list(loss.levels)
        return replace(schema, levels=levels, likelihoods=likelihoods)

    @property
    def costs(self) -> list[Cost]:
        """Each output's. Targets must have been read."""
        costs = [loss for loss in self._losses if isinstance(loss, Cost)]
        assert len(costs) == len(self._losses)
        return costs

    @property
    def has_function(self) -> bool:
        return any(not isinstance(loss, Cost) or loss.graph for loss in self._losses)

    def need_stepwise(self, subject: str) -> None:
        """Refuses a loss whose value would change if its sequences came in pieces."""
        for cost in self.costs:
            if cost.across_steps:
                raise OptionError(
                    f"{subject} scores sequences a piece at a time, but the loss works across "
                    "steps. Give it whole sequences, or write a loss of each step alone."
                )

    def read(self, feed: Feed, y: Any, sample_weights: Any = None) -> list[Target]:
        graph, costs, targets = feed.graph, [], []
        weights = by_output(graph, "sample_weights", sample_weights)
        for at, (name, values) in enumerate(_by_name(graph, y)):
            loss, form, node = self._losses[at], feed.outputs[at], graph.outputs[name]
            subject, values = (
                about_output(graph, "y", name),
                in_order(values, feed.schema.targets.get(name)),
            )
            if not isinstance(loss, Cost):
                loss = traced(loss, node.shape, target_shape(subject, values, node.shape))
            reader = TargetReader(subject, node, loss, self.classes[at])
            target = reader.read(values, form)
            if weights[at] is not None:
                subject = about_output(graph, "sample_weights", name)
                target = target.weighted(reader.sample_factors(subject, weights[at], form))
            costs.append(loss)
            targets.append(target)
        self._losses = [*costs]  # Only now, so that targets that were refused settle nothing.
        return targets

    def unlabelled(self, graph: Graph) -> dict[str, TargetReader]:
        """A reader for each output that has classes, but no names for them."""
        outputs = zip(graph.outputs.items(), self._losses, self.classes, strict=True)
        readers = {
            name: TargetReader(about_output(graph, "y", name), node, loss, classes)
            for (name, node), loss, classes in outputs
            if isinstance(loss, Cost) and loss.takes_classes
        }
        return {name: reader for name, reader in readers.items() if not reader.labels}

    def label_names(self, feed: Feed, y: Any) -> dict[str, set[str]]:
        """The names in `y`, for each unlabelled output that is not given ids."""
        readers = self.unlabelled(feed.graph)
        found = {
            name: readers[name].names(values, form)
            for (name, values), form in zip(_by_name(feed.graph, y), feed.outputs, strict=True)
            if name in readers
        }
        return {name: names for name, names in found.items() if names is not None}

    def score(self, network: Compiled, batch: Scored, outputs: list[Floats] | None = None) -> Sums:
        """The sums with dropout off. `outputs` is room for the network's, if they are wanted."""
        sums = self.blank_sums()
        frame = [*self.frame(network, batch, sums), *self.results(network, batch, outputs)]
        bridge.call_with("evaluate", frame, network.handle, batch.feed.rows, self.handle(network))
        return sums

    def gradient(
        self,
        network: Compiled,
        batch: Scored,
        *,
        seed: int = NO_DROPOUT,
        updates: int = 0,
        frozen: Collection[str] = (),
    ) -> tuple[float, dict[str, Floats]]:
        """The loss, and its gradient for each parameter that is not frozen."""
        sums, blanks = self.blank_sums(), network.blank_parameters()
        gradients = {name: blank for name, blank in blanks.items() if name not in frozen}
        frame = [*self.frame(network, batch, sums), *map(gradients.get, network.parameters)]
        bridge.call_with(
            "gradient", frame, network.handle, batch.feed.rows, self.handle(network), seed, updates
        )
        return self.total(sums), gradients

    def handle(self, network: Compiled) -> Any:
        """The same in Java. It serves only the network that it was first asked for."""
        if self._handle is None:
            handle = bridge.call("objective", network.handle)
            for cost, weight in zip(self.costs, self.loss_weights, strict=True):
                if cost.graph:
                    bridge.call("addFunction", handle, cost.graph.json, weight)
                else:
                    bridge.call("addLoss", handle, cost.kind, list(cost.levels), weight)
            self._handle = handle
        return self._handle

    def frame(self, network: Compiled, batch: Scored, sums: Sums) -> bridge.Frame:
        """What Bridge.java calls the feed, the targets and the scores."""
        targets = (array for target in batch.targets for array in (target.values, target.weights))
        return [*batch.feed.frame(), *(batch.first or network.state.absent), *targets, sums]

    def results(
        self, network: Compiled, batch: Scored, outputs: list[Floats] | None = None
    ) -> bridge.Frame:
        rooms: bridge.Frame = outputs or [None] * len(batch.targets)
        return [*rooms, *(batch.last or network.state.absent)]

    def blank_sums(self) -> Sums:
        return np.zeros((len(self._losses), 2))

    def total(self, sums: Sums) -> float:
        pairs = zip(self.loss_weights, _means(sums), strict=True)
        return sum(weight * loss for weight, loss in pairs)

    def figures(self, sums: Sums) -> dict[str, float]:
        """The total loss and, for named outputs, each one's own."""
        own = zip(self.prefixes, _means(sums), strict=True)
        return {"loss": self.total(sums), **{f"{key}loss": loss for key, loss in own if key}}

    def _for_entropies(self, graph: Graph, subject: str, given: Any) -> list[Any]:
        """An option that only the entropies take. One value for all outputs skips the others."""
        kinds = [loss.kind if isinstance(loss, Cost) else "function" for loss in self._losses]
        takes = [isinstance(loss, Cost) and loss.classifies for loss in self._losses]
        values = by_output(graph, subject, given)
        meant = (graph.named_outputs and isinstance(given, Mapping)) or not any(takes)
        for kind, taken, value in zip(kinds, takes, values, strict=True):
            if value is not None and meant and not taken:
                other = "a function" if kind == "function" else repr(kind)
                raise OptionError(f"{subject} belongs to the entropy losses, not to {other}.")
        return [value if taken else None for taken, value in zip(takes, values, strict=True)]


def _by_name(graph: Graph, y: Any) -> list[tuple[str, Any]]:
    need_dict(graph, "y", y)
    return list(zip(graph.outputs, by_output(graph, "y", y, complete=True), strict=True))


def _means(sums: Sums) -> list[float]:
    return [loss / weight if weight else 0.0 for loss, weight in sums.tolist()]
