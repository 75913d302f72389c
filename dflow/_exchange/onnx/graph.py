"""Reads an ONNX graph, and follows it. Whatever does not depend on the data is computed at once."""

import math
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import onnx
from onnx import numpy_helper
from onnx.reference import ReferenceEvaluator

from dflow._base.errors import FormatError, UnsupportedError
from dflow._exchange.formats import opening
from dflow._exchange.onnx.operators import shortest
from dflow._exchange.onnx.patterns import needed
from dflow._exchange.refusals import within
from dflow._exchange.tracing.layers import constant

NO_LAYER = (
    "dflow has no layer for this operator. Import the original with from_torch or from_keras, or "
    "export only the part that dflow has layers for."
)
_OLDEST_OPSET = 7
_DOMAINS = ("", "ai.onnx")
_MOST_NODES, _MOST_NESTED, _MOST_BYTES = 100_000, 16, 2**31

# From a node, the opset, and the node's inputs and attributes, to its output or a list of them.
Apply = Callable[[onnx.NodeProto, int, list[Any], dict[str, Any]], Any]


@dataclass(frozen=True)
class Graph:
    file: Path
    opset: int
    nodes: Sequence[onnx.NodeProto]
    weights: Mapping[str, Any]
    inputs: Mapping[str, onnx.ValueInfoProto]
    outputs: Sequence[onnx.ValueInfoProto]


def read_graph(path: object) -> Graph:
    with opening(path, "an ONNX file", "onnx") as (file, _):
        _need_limit(file, "bytes", file.stat().st_size, _MOST_BYTES)
        proto = onnx.load(file, format="protobuf", load_external_data=False)
        opset = max(each.version for each in proto.opset_import if each.domain in _DOMAINS)
        if opset < _OLDEST_OPSET:
            raise UnsupportedError(
                f"Cannot import {file}: its opset {opset} is too old. Use onnx.version_converter."
            )
        graph, nested = proto.graph, list(_subgraphs(proto.graph, 0))
        _need_limit(file, "levels of subgraphs", max(depth for _, depth in nested), _MOST_NESTED)
        _need_limit(file, "nodes", sum(len(each.node) for each, _ in nested), _MOST_NODES)
        values = sum(math.prod(t.dims) for each, _ in nested for t in each.initializer)
        _need_limit(file, "bytes of weights", 4 * values, _MOST_BYTES)
        try:
            onnx.load_external_data_for_model(proto, str(file.parent))
        except (onnx.checker.ValidationError, OSError, ValueError) as error:
            raise FormatError(
                f"Cannot read {file}. Its weights are in another file, which must lie whole beside "
                f"it: {error}"
            ) from None
        weights = _initializers(graph)
    inputs = {each.name: each for each in graph.input if each.name not in weights}
    nodes = needed(graph.node, {each.name for each in graph.output})
    return Graph(file, opset, nodes, weights, inputs, graph.output)


def _need_limit(file: Path, what: str, count: int, most: int) -> None:
    if count > most:
        raise UnsupportedError(
            f"Cannot import {file}: it has {count:,} {what}, and the limit is {most:,}."
        )


def _subgraphs(graph: onnx.GraphProto, depth: int) -> Iterator[tuple[onnx.GraphProto, int]]:
    yield graph, depth
    for attribute in (each for node in graph.node for each in node.attribute if each.HasField("g")):
        yield from _subgraphs(attribute.g, depth + 1)


def _initializers(graph: onnx.GraphProto) -> dict[str, Any]:
    return {each.name: numpy_helper.to_array(each) for each in graph.initializer}


def follow(
    graph: Graph,
    inputs: Mapping[str, Any],
    traced: type,
    apply: Apply,
    most: int,
    done: Callable[[onnx.NodeProto, Mapping[str, Any]], None] = lambda *_: None,
) -> dict[str, Any]:
    """The outputs. `apply` takes the nodes with a `traced` input, and `done` is told of each node.

    most: the size of the largest constant that may be computed.
    """

    def run(nodes: Sequence[onnx.NodeProto], values: dict[str, Any]) -> dict[str, Any]:
        for node in nodes:
            with within(f"{node.op_type} {node.name or next(filter(None, node.output))!r}"):
                results = evaluate(node, values)
            values.update(
                zip(node.output, results if isinstance(results, list) else [results], strict=False)
            )
            done(node, values)
        return values

    def evaluate(node: onnx.NodeProto, values: dict[str, Any]) -> Any:
        arguments = [values[name] if name else None for name in node.input]
        attributes = {each.name: _attribute(each) for each in node.attribute}
        if node.domain not in _DOMAINS:
            raise UnsupportedError(NO_LAYER)
        if node.op_type == "If":
            branch = attributes[
                "then_branch" if constant(arguments[0], "condition") else "else_branch"
            ]
            inner = run(branch.node, values | _initializers(branch))
            return [inner[each.name] for each in branch.output]
        if any(isinstance(each, onnx.GraphProto) for each in attributes.values()):
            raise UnsupportedError(
                "dflow follows no loop but those of the RNN, GRU and LSTM operators. If the "
                "model came from Keras, use from_keras."
            )
        if any(isinstance(each, traced) for each in arguments):
            return apply(node, graph.opset, arguments, attributes)
        return compute(node, graph.opset, arguments, most)

    found = run(graph.nodes, {**graph.weights, **inputs})
    return {each.name: found[each.name] for each in graph.outputs}


def implied(node: onnx.NodeProto, opset: int) -> dict[str, Any]:
    """What a node means without an attribute's saying so."""
    if node.op_type.endswith("Softmax"):
        return {"flattens": opset < 13}
    if node.op_type == "DFT":
        return {"usual_axis": 1 if opset < 20 else -2}
    if node.op_type == "MaxPool":
        return {"num_outputs": len([*filter(None, node.output)])}
    return {"num_outputs": len(node.output)} if node.op_type == "Split" else {}


def _attribute(attribute: onnx.AttributeProto) -> Any:
    def decoded(value: Any) -> Any:
        if isinstance(value, float):
            return shortest(value)
        return value.decode() if isinstance(value, bytes) else value

    value = onnx.helper.get_attribute_value(attribute)
    return list(map(decoded, value)) if isinstance(value, list) else decoded(value)


def compute(node: onnx.NodeProto, opset: int, arguments: list[Any], most: int) -> list[Any]:
    """A node of constants, by ONNX's own definitions in NumPy."""
    if "Random" in node.op_type or node.op_type in ("Bernoulli", "Multinomial"):
        raise UnsupportedError("it draws random numbers.")
    feeds = {name: value for name, value in zip(node.input, arguments, strict=True) if name}
    if (size := _result_size(node, opset, feeds)) > max(
        [most, *map(np.size, feeds.values())]
    ) and feeds:
        raise UnsupportedError(f"it makes an array of {size:,} values, and the limit is {most:,}.")
    untyped = onnx.helper.make_empty_tensor_value_info
    inputs, outputs = ([untyped(name) for name in names] for names in (feeds, node.output))
    graph = onnx.helper.make_graph([node], "constants", inputs, outputs)
    try:
        results = ReferenceEvaluator(graph, opsets={node.domain: opset}).run(None, feeds)
    except RuntimeError as error:
        raise ValueError(error) from error
    return [np.asarray(each) for each in results]


def _result_size(node: onnx.NodeProto, opset: int, feeds: Mapping[str, Any]) -> int:
    """By ONNX's inference of shapes, which allocates nothing. It is 0 if that cannot tell."""
    types = {
        name: onnx.helper.make_tensor_type_proto(
            onnx.helper.np_dtype_to_tensor_dtype(each.dtype), each.shape
        )
        for name, each in feeds.items()
    }
    small = {name: numpy_helper.from_array(each) for name, each in feeds.items() if each.size <= 64}
    try:
        found = onnx.shape_inference.infer_node_outputs(
            onnx.defs.get_schema(node.op_type, opset), node, types, small
        )
    except (
        onnx.shape_inference.InferenceError,
        onnx.checker.ValidationError,
        onnx.defs.SchemaError,
    ):
        return 0
    shapes = (each.tensor_type.shape.dim for each in found.values())
    return max((math.prod(each.dim_value for each in shape) for shape in shapes), default=0)
