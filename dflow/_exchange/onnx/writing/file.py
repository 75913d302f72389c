"""A model as an ONNX file: its inputs and outputs, around the layers."""

import json
from importlib.metadata import version
from typing import Any

import onnx
from onnx import TensorProto, helper

from dflow._base.errors import UnsupportedError
from dflow._base.paths import file_errors, write_atomically
from dflow._blueprint.blueprint import graph_of
from dflow._blueprint.node import Node, labels_of
from dflow._exchange.onnx.patterns import needed, reads
from dflow._exchange.onnx.writing import (
    attention,
    axes,
    convolution,
    crf,
    joins,
    recurrent,
    scan,
    stepwise,
    time,
)
from dflow._exchange.onnx.writing import within as nested
from dflow._exchange.onnx.writing.builder import GraphBuilder, declare
from dflow._exchange.onnx.writing.values import Steps, Value
from dflow._exchange.onnx.writing.writer import Writer
from dflow._exchange.refusals import within
from dflow._model.model import Model

_OPSETS = {"": 20, "ai.onnx.ml": 2}
_IR_VERSION = 9
RULES = {
    kind: rule
    for module in (
        attention,
        axes,
        convolution,
        crf,
        joins,
        nested,
        recurrent,
        scan,
        stepwise,
        time,
    )
    for kind, rule in module.RULES.items()
}


def export_file(model: Model, path: object, state: bool) -> None:
    with within("Cannot export the model"):
        content = _Export(model, state).proto().SerializeToString()
    with file_errors("write", path) as file:
        write_atomically(file.resolve(), content)


class _Export:
    def __init__(self, model: Model, state: bool) -> None:
        self._model, self._graph, self._state = model, graph_of(model.blueprint), state
        self._builder = GraphBuilder()
        self._inputs: list[onnx.ValueInfoProto] = []
        self._lengths: list[onnx.ValueInfoProto] = []
        self._outputs: list[onnx.ValueInfoProto] = []
        self._sequences = [name for name, node in self._graph.inputs.items() if node.shape.sequence]

    def proto(self) -> onnx.ModelProto:
        graph, builder = self._graph, self._builder
        if sum(each.nbytes for each in self._model.params.values()) > 2e9:
            raise UnsupportedError("its parameters pass the 2 GB that one ONNX file holds.")
        inputs = {name: self._input(name, node) for name, node in graph.inputs.items()}
        rows = builder.add("Shape", next(iter(inputs)), end=1)
        writer = Writer(builder, RULES, graph, self._model.params, rows, self._state)
        for name, value in writer.outputs(inputs).items():
            self._output(name if graph.named_outputs else "y", value)
        shapes = {key: [depth, "batch", width] for key, (depth, width) in graph.state.items()}
        states = [declare(key, shapes[key]) for key in writer.state_inputs]
        for key in graph.state if self._state else ():
            self._give(f"next.{key}", writer.last[key], shapes[key])
        return self._finished([*self._inputs, *self._lengths, *states])

    def _input(self, name: str, node: Node) -> Value:
        builder, shape, words = self._builder, node.shape, node.options.get("vocabulary")
        builder.prefix, value, steps = name, name, None
        own = f"{name}_" * (len(self._sequences) > 1)
        sizes = ["batch", *[f"{own}time"] * shape.sequence, *shape.dims * (not shape.ids)]
        kind = TensorProto.INT64 if shape.ids else TensorProto.FLOAT
        if isinstance(words, tuple):
            table = {"keys_strings": words, "values_int64s": range(1, len(words) + 1)}
            value = builder.add("LabelEncoder", name, domain="ai.onnx.ml", default_int64=0, **table)
            kind = TensorProto.STRING
        self._inputs.append(declare(name, sizes, kind))
        if shape.sequence:
            self._lengths.append(declare(f"{own}lengths", ["batch"], TensorProto.INT64))
            size = builder.add("Shape", name, start=1, end=2)
            steps = Steps(builder, f"{own}lengths", size, size)
            # Padding may hold anything, but an id must be in its table.
            value = builder.add("Where", steps.real, value, 0) if shape.ids else value
        return Value(value, shape.dims, steps)

    def _output(self, name: str, value: Value) -> None:
        self._builder.prefix, steps = name, value.steps
        result = steps.resized(steps.masked(value), steps.size) if steps else value.name
        self._give(name, result, ["batch", *[f"{name}_time"] * bool(steps), *value.dims])

    def _give(self, name: str, value: str, sizes: list[Any]) -> None:
        self._builder.nodes.append(helper.make_node("Identity", [value], [name]))
        self._outputs.append(declare(name, sizes))

    def _finished(self, inputs: list[onnx.ValueInfoProto]) -> onnx.ModelProto:
        names = [each.name for each in (*inputs, *self._outputs)]
        for name in names:
            if names.count(name) > 1:
                raise UnsupportedError(
                    f"two of its inputs and outputs would be {name!r}. Rename one."
                )
        nodes = needed(self._builder.nodes, {each.name for each in self._outputs})
        read = {name for node in nodes for name in reads(node)}
        constants = [tensor for name, tensor in self._builder.constants.items() if name in read]
        domains = {""} | {node.domain for node in nodes}
        proto = helper.make_model(
            helper.make_graph(nodes, "dflow", inputs, self._outputs, constants),
            opset_imports=[helper.make_opsetid(each, _OPSETS[each]) for each in sorted(domains)],
            ir_version=_IR_VERSION,
            producer_name="dflow",
            producer_version=version("dflow"),
        )
        outputs = zip(self._outputs, self._graph.outputs.values(), strict=False)
        labels = {f"{each.name}.labels": labels_of(node) for each, node in outputs}
        helper.set_model_props(proto, {k: json.dumps(v) for k, v in labels.items() if v})
        return proto
