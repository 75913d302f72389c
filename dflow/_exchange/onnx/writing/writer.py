"""Walks a graph, and hands each node to the rule for its kind."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from typing import Any

from dflow._base.errors import UnsupportedError
from dflow._blueprint.graph import Graph
from dflow._blueprint.node import Node, parameter_name
from dflow._blueprint.outlines import outer_inputs
from dflow._exchange.building.builder import Array
from dflow._exchange.onnx.writing.builder import GraphBuilder
from dflow._exchange.onnx.writing.values import Steps, Value
from dflow._exchange.refusals import within

# It takes a Call, the node's inputs by position, and its options by keyword.
Rule = Callable[..., Value]


@dataclass(frozen=True)
class Writer:
    """rows: `[1]`, the batch size.
    reads_state: whether the layers that do not start from another's read their first state.
    around: in a scan's step, what comes before and after the name of each parameter.
    """

    builder: GraphBuilder
    rules: Mapping[str, Rule]
    graph: Graph
    params: Mapping[str, Array]
    rows: str
    reads_state: bool
    around: tuple[str, str] = ("", "")
    state_inputs: list[str] = field(default_factory=list)
    # Each entry of the last state, as `[depth, batch, size]`.
    last: dict[str, str] = field(default_factory=dict)

    def outputs(self, inputs: Mapping[str, Value]) -> dict[str, Value]:
        values = {node: inputs[name] for name, node in self.graph.inputs.items()}
        for node, name in self.graph.names.items():
            if node not in values and node.kind != "outputs":
                self.builder.prefix = name.join(self.around)
                with within(f"layer {name!r}"):
                    _need_exportable(node, self.rules)
                    arguments = [values[each] for each in node.inputs]
                    rule = self.rules[node.kind]
                    values[node] = rule(Call(self, node), *arguments, **node.options)
        return {name: self.per_row(values[node]) for name, node in self.graph.outputs.items()}

    def per_row(self, x: Value) -> Value:
        """With a copy for each row, if it is fixed."""
        if not x.fixed:
            return x
        shape = self.builder.add("Concat", self.rows, x.dims, axis=0)
        return Value(self.builder.add("Expand", x.name, shape), x.dims)


def _need_exportable(node: Node, rules: Mapping[str, Rule]) -> None:
    if node.kind not in rules:
        raise UnsupportedError(f"A layer of the kind {node.kind!r} has no ONNX form in dflow.")
    if node.options.get("starts"):
        raise UnsupportedError("A layer whose initial state is a vector has no ONNX form in dflow.")
    if node.kind == "scan" and any(each.shape.sequence for each in outer_inputs(node)):
        raise UnsupportedError("A scan that reads another sequence has no ONNX form in dflow.")


class Call:
    """One node, as its rule sees it."""

    def __init__(self, writer: Writer, node: Node) -> None:
        self.writer, self.node, self.name = writer, node, writer.graph.names[node]
        self.builder, self.add = writer.builder, writer.builder.add

    def result(self, name: str, steps: Steps | None = None, backward: Any = None) -> Value:
        """A value of the node's shape."""
        return Value(name, self.node.shape.dims, steps, self.node.shape.fixed, backward)

    def full_name(self, suffix: str) -> str:
        return parameter_name(self.writer.graph.owners[self.node], suffix).join(self.writer.around)

    def array(self, suffix: str) -> Array:
        return self.writer.params[self.full_name(suffix)]

    def weight(self, suffix: str, array: Array | None = None) -> str:
        """A parameter, perhaps in another layout. Layers that share it share the constant."""
        array = self.array(suffix) if array is None else array
        return self.builder.constant(array, self.full_name(suffix))

    def first_state(self, key: str) -> str | None:
        """`[depth, batch, size]`, or None for zeros."""
        writer, inputs = self.writer, self.node.inputs
        if self.node.options.get("initial", len(inputs) > 1):
            return writer.last.get(f"{writer.graph.names[inputs[1]]}.{key}")
        if writer.reads_state:
            writer.state_inputs.append(f"{self.name}.{key}")
            return writer.state_inputs[-1]
        return None

    def end_in(self, key: str, entry: str) -> None:
        self.writer.last[f"{self.name}.{key}"] = entry
