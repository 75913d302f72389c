"""The loss of each output of a network, and how they add up."""

import warnings
from collections.abc import Mapping
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import NDArray

from dflow._base import checks
from dflow._base.errors import OptionError, ShapeError
from dflow._blueprint.graph import Graph
from dflow._blueprint.node import Node, final_activation
from dflow._jvm import bridge
from dflow._running.inputs.names import by_output
from dflow._running.objective.losses import NAMES, Loss
from dflow._running.objective.targets import Target

# Class ids cross to Java as float32, which holds whole numbers exactly up to here.
MAX_CLASSES = 2**24

# For each output: the sum of weight times loss, and the sum of the weights.
Sums = NDArray[np.float64]


class Objective:
    def __init__(self, graph: Graph, loss: Any, loss_weights: Any) -> None:
        if loss_weights is not None and not (
            graph.named_outputs and isinstance(loss_weights, Mapping)
        ):
            raise OptionError("loss_weights must be a dict with the keys of outputs(...).")
        given = by_output(graph, "loss", loss, complete=True)
        self.losses = [
            _suited(name, node, each)
            for (name, node), each in zip(graph.outputs.items(), given, strict=True)
        ]
        self.shares = [
            1.0 if share is None else checks.number("Each of loss_weights", share, least=0)
            for share in by_output(graph, "loss_weights", loss_weights)
        ]

    @cached_property
    def handle(self) -> Any:
        handle = bridge.call("objective")
        for loss, share in zip(self.losses, self.shares, strict=True):
            bridge.call("addLoss", handle, loss.kind, list(loss.levels), share)
        return handle

    def frame(self, targets: list[Target]) -> list[NDArray[Any] | None]:
        return [array for target in targets for array in (target.values, target.weights)]

    def blank_sums(self) -> Sums:
        return np.zeros((len(self.losses), 2))

    def each(self, sums: Sums) -> list[float]:
        return [loss / weight if weight else 0.0 for loss, weight in sums.tolist()]

    def total(self, sums: Sums) -> float:
        return sum(share * loss for share, loss in zip(self.shares, self.each(sums), strict=True))


def _suited(name: str, node: Node, given: object) -> Loss:
    if not isinstance(given, Loss) and not (isinstance(given, str) and given in NAMES):
        raise checks.refuse("loss", "a name or quantile(levels)", given, checks.hint(given, NAMES))
    loss = given if isinstance(given, Loss) else Loss(given)
    width = node.shape.width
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
    if loss._classifies and final_activation(node) in ("sigmoid", "softmax"):
        warnings.warn(
            f"{loss.kind} takes raw scores, but output {name!r} ends in {final_activation(node)}, "
            "which would then be applied twice. Leave that activation out while training.",
            stacklevel=2,
        )
    return loss
