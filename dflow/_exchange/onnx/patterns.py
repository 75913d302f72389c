"""Finds the layer normalisations that exporters spell out, and drops unused nodes."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import onnx
from onnx import numpy_helper

# A pattern is an operator and the patterns of its first inputs, or a name that stands for a value.
Pattern = str | tuple[Any, ...]

_CENTRED = ("Sub", "x", ("ReduceMean", "x"))
_SQUARES = [("Pow", _CENTRED, "two"), ("Mul", _CENTRED, _CENTRED)]
# As PyTorch writes it before opset 17.
_DIVISIONS = [
    ("Div", _CENTRED, ("Sqrt", ("Add", ("ReduceMean", square), "epsilon"))) for square in _SQUARES
]
# As tf2onnx writes it, with the steps for channels.
_BATCH_NORM = (
    *("BatchNormalization", "x", "scale", "shift", ("Squeeze", ("ReduceMean", "x"))),
    ("Div", ("ReduceSumSquare", _CENTRED), "count"),
)


def simplified(
    nodes: Sequence[onnx.NodeProto],
    outputs: Sequence[onnx.ValueInfoProto],
    weights: Mapping[str, Any],
) -> list[onnx.NodeProto]:
    makers = {name: node for node in nodes for name in node.output}
    nodes = [_standardization(node, makers, weights) or node for node in nodes]
    return needed(nodes, {each.name for each in outputs})


def needed(nodes: Sequence[onnx.NodeProto], outputs: set[str]) -> list[onnx.NodeProto]:
    """The nodes that lead to the outputs."""
    wanted, kept = set(outputs), []
    for node in reversed(nodes):
        if not wanted.isdisjoint(filter(None, node.output)):
            wanted |= reads(node)
            kept.append(node)
    return kept[::-1]


def reads(node: onnx.NodeProto) -> set[str]:
    """The names of its inputs, and of all that its subgraphs read."""
    graphs = [attribute.g for attribute in node.attribute]
    inner = (reads(each) for graph in graphs for each in graph.node)
    return {*node.input, *(each.name for graph in graphs for each in graph.output)}.union(*inner)


def _standardization(
    node: onnx.NodeProto, makers: Mapping[str, onnx.NodeProto], weights: Mapping[str, Any]
) -> onnx.NodeProto | None:
    """One `Standardize` node in place of the pattern that ends here, if one does."""

    def value(name: str) -> Any:
        if name in makers and makers[name].op_type == "Constant":
            return numpy_helper.to_array(makers[name].attribute[0].t)
        return weights.get(name)

    def axes(reduction: onnx.NodeProto) -> Any:
        given = [each.ints for each in reduction.attribute if each.name == "axes"]
        return tuple(np.ravel(given or [value(name) for name in reduction.input[1:]]).tolist())

    def match(pattern: Pattern, name: str) -> bool:
        if isinstance(pattern, str):
            return bound.setdefault(pattern, name) == name
        maker = makers.get(name)
        if maker is None or maker.op_type != pattern[0] or len(maker.input) < len(pattern) - 1:
            return False
        if maker.op_type.startswith("Reduce"):
            reduced.add(axes(maker))
            dropped = any(each.name == "keepdims" and not each.i for each in maker.attribute)
            if dropped != (maker.op_type == "ReduceSumSquare"):
                return False
        return all(map(match, pattern[1:], maker.input))

    for pattern in (*_DIVISIONS, _BATCH_NORM):
        bound: dict[str, str] = {}
        reduced: set[Any] = set()
        if not match(pattern, node.output[0]) or len(reduced) > 1:
            continue
        (across,) = reduced
        squared = "two" not in bound or np.all(value(bound["two"]) == 2)
        if not across or None in across or not squared:
            continue
        kind = "StandardizeSteps" if pattern is _BATCH_NORM else "Standardize"
        inputs = [bound[k] for k in ("x", "scale", "shift", "count", "epsilon") if k in bound]
        result = onnx.helper.make_node(kind, inputs, node.output[:1], node.name, axes=across)
        result.attribute.extend(each for each in node.attribute if each.name == "epsilon")
        return result
    return None
