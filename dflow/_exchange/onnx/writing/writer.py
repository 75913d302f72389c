"""Walks a graph, and hands each node to the rule for its kind."""

from __future__ import annotations

import math
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from typing import Any

from dflow._base.errors import UnsupportedError
from dflow._blueprint.graph import Graph
from dflow._blueprint.node import Node, parameter_name
from dflow._exchange.building.builder import Array
from dflow._exchange.onnx.writing.builder import GraphBuilder
from dflow._exchange.onnx.writing.values import Steps, Value
from dflow._exchange.refusals import within

# It takes a Call, the node's inputs by position, and its options by keyword.
Rule = Callable[..., Value]
_TAKEN = "initial.taken"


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
                    if node.kind not in self.rules:
                        raise UnsupportedError(
                            f"ONNX cannot read a string's letters, as {node.kind} does."
                        )
                    arguments = [values[each] for each in node.inputs]
                    rule = self.rules[node.kind]
                    values[node] = rule(Call(self, node, arguments), *arguments, **node.options)
        return {name: self.per_row(values[node]) for name, node in self.graph.outputs.items()}

    def per_row(self, x: Value) -> Value:
        """With a copy for each row, if it is fixed."""
        if not x.fixed:
            return x
        shape = self.builder.add("Concat", self.rows, x.dims, axis=0)
        return Value(self.builder.add("Expand", x.name, shape), x.dims)


class Call:
    """One node, as its rule sees it."""

    def __init__(self, writer: Writer, node: Node, arguments: list[Value]) -> None:
        self.writer, self.node, self.name = writer, node, writer.graph.names[node]
        self._arguments = arguments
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
        writer, inputs, starts = self.writer, self.node.inputs, self.node.options.get("starts")
        if starts and key in starts:
            return self._from_vector(key, self._arguments[1 + starts.index(key)])
        if self.node.options.get(
            "initial", "layers" in self.node.options and not starts and inputs[1:]
        ):
            return writer.last.get(f"{writer.graph.names[inputs[1]]}.{key}")
        return self._given(key)

    @property
    def entries(self) -> dict[str, tuple[int, int]]:
        """The state of the layer's own cell, with the depth and the size of each entry."""
        return {key: each for key, each in self.node.outline.state.items() if key != _TAKEN}

    def _given(self, key: str) -> str | None:
        name = f"{self.name}.{key}"
        if self.writer.reads_state and name not in self.writer.state_inputs:
            self.writer.state_inputs.append(name)
        return name if self.writer.reads_state else None

    def _from_vector(self, key: str, vector: Value) -> str:
        """A stream takes its vectors once, and has an entry that says whether it has."""
        add, (depth, size) = self.add, self.node.outline.state[key]
        rows = add(
            "Reshape", self.writer.per_row(vector).name, [0, math.prod(vector.dims) // size, size]
        )
        entry = add("Expand", add("Transpose", rows, perm=[1, 0, 2]), [depth, 1, 1])
        if f"{self.name}.{_TAKEN}" not in self.writer.graph.state or not (
            taken := self._given(_TAKEN)
        ):
            return entry
        self.end_in(_TAKEN, add("Expand", 1.0, add("Shape", taken)))
        return add("Where", add("Equal", taken, 0.0), entry, self._given(key))

    def end_in(self, key: str, entry: str) -> None:
        self.writer.last[f"{self.name}.{key}"] = entry
