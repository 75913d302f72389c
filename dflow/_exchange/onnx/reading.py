"""Follows an ONNX graph. Whatever does not depend on the data is computed as it comes."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import onnx
from onnx import numpy_helper
from onnx.reference import ReferenceEvaluator

from dflow._base.errors import FormatError, UnsupportedError
from dflow._exchange.formats import opening
from dflow._exchange.onnx.operators import OPERATORS, shortest
from dflow._exchange.onnx.patterns import simplified
from dflow._exchange.refusals import within
from dflow._exchange.tracing.layers import constant
from dflow._exchange.tracing.probing import PROBES, Input, Role, Run, search
from dflow._exchange.tracing.tensor import Tensor
from dflow._exchange.tracing.trace import Trace
from dflow._model.model import Model

_OLDEST_OPSET = 7
_DOMAINS = ("", "ai.onnx")
_NO_LAYER = (
    "dflow has no layer for this operator. Import the original with from_torch or from_keras, or "
    "export only the part that dflow has layers for."
)


def import_file(path: object) -> Model:
    with opening(path, "an ONNX file", "onnx") as (file, _):
        proto = onnx.load(file, format="protobuf", load_external_data=False)
        opset = max(each.version for each in proto.opset_import if each.domain in _DOMAINS)
        try:
            onnx.load_external_data_for_model(proto, str(file.parent))
        except (onnx.checker.ValidationError, OSError, ValueError) as error:
            raise FormatError(
                f"Cannot read {file}. Its weights are in another file, which must lie whole beside "
                f"it: {error}"
            ) from None
        graph, weights = proto.graph, _initializers(proto.graph)
    with within(f"Cannot import {file}"):
        if opset < _OLDEST_OPSET:
            raise UnsupportedError(f"its opset {opset} is too old. Use onnx.version_converter.")
        inputs = [_input(each) for each in graph.input if each.name not in weights]
        nodes = simplified(graph, weights)

        def runs(roles: Sequence[Role]) -> list[Run]:
            return [Run(inputs, roles, probe) for probe in PROBES]

        def follow(run: Run, trace: Trace) -> Mapping[str, object]:
            values = weights | dict(
                zip((each.name for each in inputs), run.values(trace), strict=True)
            )
            _follow(nodes, values, opset, trace)
            return {each.name: values[each.name] for each in graph.output}

        return search(inputs, runs, follow).model


def _initializers(graph: onnx.GraphProto) -> dict[str, Any]:
    return {each.name: numpy_helper.to_array(each) for each in graph.initializer}


def _input(declared: onnx.ValueInfoProto) -> Input:
    tensor = declared.type.tensor_type
    kind = onnx.TensorProto.DataType.Name(tensor.elem_type).lower()
    if kind not in ("float", "double") and "int" not in kind:
        raise UnsupportedError(f"the input {declared.name!r} holds {kind}, not float32 or ids.")
    shape = tuple(max(each.dim_value, 0) for each in tensor.shape.dim)
    return Input(declared.name, shape, onnx.helper.tensor_dtype_to_np_dtype(tensor.elem_type))


def _follow(
    nodes: Sequence[onnx.NodeProto], values: dict[str, Any], opset: int, trace: Trace
) -> None:
    for node in nodes:
        with within(f"{node.op_type} {node.name or next(filter(None, node.output))!r}"):
            arguments = [values[name] if name else None for name in node.input]
            attributes = {each.name: _attribute(each) for each in node.attribute}
            if node.domain not in _DOMAINS:
                raise UnsupportedError(_NO_LAYER)
            if node.op_type == "If":
                branch = attributes[
                    "then_branch" if constant(arguments[0], "condition") else "else_branch"
                ]
                inner = values | _initializers(branch)
                _follow(branch.node, inner, opset, trace)
                results = [inner[each.name] for each in branch.output]
            elif any(isinstance(each, onnx.GraphProto) for each in attributes.values()):
                raise UnsupportedError(
                    "dflow follows no loop but those of the RNN, GRU and LSTM operators. If the "
                    "model came from Keras, use from_keras."
                )
            elif any(isinstance(each, Tensor) for each in arguments):
                results = _apply(node, opset, arguments, attributes)
            else:
                results = _compute(node, opset, arguments)
        values.update(zip(node.output, results, strict=False))
        trace.progress += 1


def _attribute(attribute: onnx.AttributeProto) -> Any:
    def decoded(value: Any) -> Any:
        if isinstance(value, float):
            return shortest(value)
        return value.decode() if isinstance(value, bytes) else value

    value = onnx.helper.get_attribute_value(attribute)
    return list(map(decoded, value)) if isinstance(value, list) else decoded(value)


def _apply(node: onnx.NodeProto, opset: int, arguments: list[Any], attributes: Any) -> Any:
    kind = node.op_type
    if kind not in OPERATORS:
        raise UnsupportedError(_NO_LAYER)
    implied: dict[str, int] = {"flattens": opset < 13} if kind.endswith("Softmax") else {}
    implied |= {"num_outputs": len(node.output)} if kind == "Split" else {}
    results = OPERATORS[kind](*arguments, **implied | attributes)
    return results if isinstance(results, list) else [results]


def _compute(node: onnx.NodeProto, opset: int, arguments: list[Any]) -> list[Any]:
    """A node of constants, by ONNX's own definitions in NumPy."""
    if "Random" in node.op_type or node.op_type in ("Bernoulli", "Multinomial"):
        raise UnsupportedError("it draws random numbers.")
    feeds = {name: value for name, value in zip(node.input, arguments, strict=True) if name}
    untyped = onnx.helper.make_empty_tensor_value_info
    inputs, outputs = ([untyped(name) for name in names] for names in (feeds, node.output))
    graph = onnx.helper.make_graph([node], "constants", inputs, outputs)
    try:
        results = ReferenceEvaluator(graph, opsets={node.domain: opset}).run(None, feeds)
    except RuntimeError as error:
        raise ValueError(error) from error
    return [np.asarray(each) for each in results]
