"""Each kind of layer in ONNX's operators. Steps past a row's end may hold anything in between."""

import itertools
from dataclasses import replace
from functools import partial, reduce
from typing import Any

import numpy as np
from onnx import TensorProto

from dflow._base.errors import UnsupportedError
from dflow._blueprint.blueprint import graph_of
from dflow._blueprint.node import Node
from dflow._blueprint.outlines import DIRECTIONS, GATES
from dflow._exchange.building.builder import Array
from dflow._exchange.building.cells import reorder
from dflow._exchange.onnx.builder import GraphBuilder, Steps, Value
from dflow._model.model import Model

_ACTIVATIONS: dict[str, tuple[str, dict[str, float]]] = {
    "relu": ("Relu", {}),
    "leaky_relu": ("LeakyRelu", {}),
    "elu": ("Elu", {}),
    "gelu": ("Gelu", {}),
    "tanh": ("Tanh", {}),
    "sigmoid": ("Sigmoid", {}),
    "hard_sigmoid": ("HardSigmoid", {"alpha": 1 / 6, "beta": 0.5}),
    "softplus": ("Softplus", {}),
    "softmax": ("Softmax", {}),
    "log_softmax": ("LogSoftmax", {}),
}
_JOINS = {"add": "Add", "subtract": "Sub", "multiply": "Mul"}
_DIRECTIONS = {"forward": "forward", "backward": "reverse"}
_LOWEST = float(np.finfo(np.float32).min)


class Writer:
    """With `state`, each layer that does not start from another's reads its first state."""

    def __init__(self, builder: GraphBuilder, model: Model, state: bool) -> None:
        self._builder, self._add = builder, builder.add
        self._model, self._graph, self._state = model, graph_of(model.blueprint), state
        self.state_inputs: list[str] = []
        self.last: dict[str, str] = {}

    def write(self, node: Node, inputs: list[Value]) -> Value:
        self._node, self._builder.prefix = node, self._graph.names[node]
        kind = "stack" if node.kind in GATES else "join" if node.kind in _JOINS else node.kind
        if not hasattr(self, f"_{kind}"):
            raise UnsupportedError(f"ONNX has no operator for a {kind}.")
        return getattr(self, f"_{kind}")(*inputs, **node.options)  # type: ignore[no-any-return]

    def _array(self, suffix: str) -> Array:
        return self._model.params[f"{self._graph.owners[self._node]}.{suffix}"]

    def _constant(self, suffix: str, array: Array | None = None) -> str:
        """A parameter, perhaps in another layout. Layers that share it share the constant."""
        name = f"{self._graph.owners[self._node]}.{suffix}"
        return self._builder.constant(self._array(suffix) if array is None else array, name)

    def _first(self, key: str) -> str | None:
        if len(self._node.inputs) > 1:
            return self.last.get(f"{self._graph.names[self._node.inputs[1]]}.{key}")
        if self._state:
            self.state_inputs.append(f"{self._builder.prefix}.{key}")
            return self.state_inputs[-1]
        return None

    def _activated(self, x: str, kind: str | None, alpha: float | None = None) -> str:
        if kind == "silu":
            return self._add("Mul", x, self._add("Sigmoid", x))
        if kind is None:
            return x
        operator, attributes = _ACTIVATIONS[kind]
        return self._add(operator, x, **(attributes if alpha is None else {"alpha": alpha}))

    def _dense(self, x: Value, width: int, activation: str | None, bias: bool) -> Value:
        product = self._add("MatMul", x.name, self._constant("weight", self._array("weight").T))
        y = self._add("Add", product, self._constant("bias")) if bias else product
        return Value(self._activated(y, activation), x.steps)

    def _embedding(self, x: Value, **_: object) -> Value:
        return Value(self._add("Gather", self._constant("weight"), x.name), x.steps)

    def _layer_norm(self, x: Value, epsilon: float) -> Value:
        parameters = map(self._constant, ("weight", "bias"))
        return Value(self._add("LayerNormalization", x.name, *parameters, epsilon=epsilon), x.steps)

    def _activation(self, x: Value, kind: str, alpha: float | None) -> Value:
        return replace(x, name=self._activated(x.name, kind, alpha))

    def _affine(self, x: Value, scale: Any, shift: Any) -> Value:
        return replace(x, name=self._add("Add", self._add("Mul", x.name, scale), shift))

    def _columns(self, x: Value, start: int, stop: int) -> Value:
        backward = None if x.backward is None else x.backward[start:stop]
        return Value(self._add("Slice", x.name, [start], [stop], [-1]), x.steps, backward)

    def _dropout(self, x: Value, rate: float) -> Value:
        return x

    def _labels(self, x: Value, names: object) -> Value:
        return Value(x.name, x.steps)

    def _aligned(self, parts: tuple[Value, ...], spread: bool) -> tuple[list[str], Steps | None]:
        """The parts on the first sequence's time axis. Vectors get one step, or all if `spread`."""
        steps = next((part.steps for part in parts if part.steps), None)
        if steps is None:
            return [part.name for part in parts], None
        return [
            part.steps.resized(part.name, steps.room)
            if part.steps
            else self._spread(part.name, steps.room if spread else [1])
            for part in parts
        ], steps

    def _spread(self, vector: str, count: Any) -> str:
        shape = self._add("Concat", [1], count, [1], axis=0)
        return self._add("Expand", self._add("Unsqueeze", vector, [1]), shape)

    def _join(self, *parts: Value) -> Value:
        names, steps = self._aligned(parts, spread=False)
        return Value(reduce(partial(self._add, _JOINS[self._node.kind]), names), steps)

    def _concat(self, *parts: Value) -> Value:
        names, steps = self._aligned(parts, spread=True)
        backward = [
            np.zeros(node.shape.width, bool) if part.backward is None else part.backward
            for part, node in zip(parts, self._node.inputs, strict=True)
        ]
        return Value(self._add("Concat", *names, axis=-1), steps, np.concatenate(backward))

    def _repeat(self, x: Value, steps: int) -> Value:
        axis = self._own_axis(x, steps)
        return Value(self._spread(x.name, axis.size), axis)

    def _unflatten(self, x: Value, steps: int) -> Value:
        shape = [-1, steps, self._node.shape.width]
        return Value(self._add("Reshape", x.name, shape), self._own_axis(x, steps))

    def _own_axis(self, x: Value, steps: int) -> Steps:
        size = self._builder.constant([steps])
        lengths = self._add("Expand", size, self._add("Shape", x.name, end=1))
        return Steps(self._builder, lengths, size, size)

    def _reverse(self, x: Value) -> Value:
        assert x.steps
        axes = {"batch_axis": 0, "time_axis": 1}
        return Value(self._add("ReverseSequence", x.name, x.steps.lengths, **axes), x.steps)

    def _abbreviate(self, x: Value) -> Value:
        if x.backward is None or not x.backward.any():
            return self._pool(x, "last")
        ends = [self._pool(x, kind) for kind in ("last", "first")]
        bounds = [0, *np.flatnonzero(np.diff(x.backward)) + 1, len(x.backward)]
        parts = [
            self._columns(ends[int(x.backward[start])], start, stop).name
            for start, stop in itertools.pairwise(bounds)
        ]
        return Value(self._add("Concat", *parts, axis=-1))

    def _pool(self, x: Value, kind: str) -> Value:
        steps, add = x.steps, self._add
        assert steps
        if kind == "first":
            y = add("Gather", x.name, 0, axis=1)
        elif kind == "last":
            y = add("Squeeze", steps.pick(x.name, add("Max", add("Sub", steps.column, 1), 0)), [1])
        elif kind == "max":
            y = add("ReduceMax", steps.masked(x.name, _LOWEST), [1], keepdims=0)
        else:
            y = add("ReduceSum", steps.masked(x.name), [1], keepdims=0)
        if kind == "mean":
            y = add("Div", y, add("Cast", steps.column, to=TensorProto.FLOAT))
        return Value(add("Where", steps.filled, y, 0.0))

    def _conv1d(
        self, x: Value, kernel: int, stride: int, dilation: int, padding: str, **options: Any
    ) -> Value:
        steps, add, reach = x.steps, self._add, (kernel - 1) * dilation
        assert steps
        lost = reach if padding == "valid" else 0

        def shortened(count: str) -> str:
            return add(
                "Div", add("Add", add("Max", add("Sub", count, lost), 0), stride - 1), stride
            )

        room, pads = steps.room, [0, 0]
        if not reach:
            whole = x.name
        elif padding == "valid":
            room = add("Max", room, reach + 1)  # The operator needs one whole window.
            whole = steps.resized(x.name, room)
        elif padding == "causal":
            whole, pads = self._with_history(x, steps, reach)
        elif stride == 1:
            whole, pads = steps.masked(x.name), [reach // 2, reach - reach // 2]
        else:
            whole = self._centred(x, steps, reach, stride)
        parameters = map(self._constant, ("weight", "bias"))
        attributes = {"dilations": [dilation], "strides": [stride], "pads": pads}
        y = add("Conv", add("Transpose", whole, perm=[0, 2, 1]), *parameters, **attributes)
        if lost or stride > 1:
            steps = Steps(self._builder, *map(shortened, (steps.lengths, steps.size, room)))
        y = add("Transpose", y, perm=[0, 2, 1])
        return Value(self._activated(y, options["activation"]), steps)

    def _with_history(self, x: Value, steps: Steps, reach: int) -> tuple[str, list[int]]:
        add, first = self._add, self._first("history")
        if first is None:
            return x.name, [reach, 0]
        whole = add("Concat", add("Transpose", first, perm=[1, 0, 2]), x.name, axis=1)
        latest = steps.pick(whole, add("Add", steps.column, np.arange(reach)))
        self.last[first] = add("Transpose", latest, perm=[1, 0, 2])
        return whole, [0, 0]

    def _centred(self, x: Value, steps: Steps, reach: int, stride: int) -> str:
        """With a stride, the zeros that "same" puts before a row depend on its length."""
        add = self._add
        overhang = add("Mod", add("Add", steps.column, stride - 1), stride)
        before = add("Div", add("Max", add("Sub", reach, overhang), 0), 2)
        count = add("Squeeze", add("Add", steps.room, reach))
        positions = add("Add", add("Range", 0, count, 1), add("Sub", reach, before))
        return steps.pick(steps.padded(steps.masked(x.name), [reach], [reach]), positions)

    def _stack(
        self, x: Value, *_: Value, width: int, layers: int, direction: str, **options: Any
    ) -> Value:
        steps, add, kind = x.steps, self._add, self._node.kind
        assert steps
        if options.get("projection"):
            raise UnsupportedError("ONNX's LSTM has no projection=.")
        sides, keys = DIRECTIONS[direction], list(self._node.outline.state)
        attributes = _cell_attributes(options, sides)
        attributes |= {
            "hidden_size": width,
            "direction": _DIRECTIONS.get(direction, "bidirectional"),
        }
        lengths = add("Cast", steps.lengths, to=TensorProto.INT32)
        first = [self._first(key) for key in keys]
        y, lasts = add("Transpose", x.name, perm=[1, 0, 2]), []
        for layer in range(layers):
            span = [layer * sides], [(layer + 1) * sides], [0]
            starts = [entry and add("Slice", entry, *span) for entry in first]
            weights = self._cell_weights(layer, sides)
            inputs = [y, *weights[:3], lengths, *starts, *weights[3:]]
            y, *ends = self._builder.add_several(1 + len(keys), kind.upper(), *inputs, **attributes)
            lasts.append(ends)
            if direction == "sum":
                y = add("ReduceSum", y, [1], keepdims=0)
            else:
                y = add("Reshape", add("Transpose", y, perm=[0, 2, 1, 3]), [0, 0, sides * width])
        for key, start, *ends in zip(keys, first, *lasts, strict=True):
            # ONNX gives zeros for a row with no steps, where dflow keeps its state.
            end = add("Concat", *ends, axis=0)
            self.last[f"{self._builder.prefix}.{key}"] = add(
                "Where", steps.filled, end, start or 0.0
            )
        backward = {"backward": [True], "both": [False, True]}.get(direction, [False])
        return Value(add("Transpose", y, perm=[1, 0, 2]), steps, np.repeat(backward, width))

    def _cell_weights(self, layer: int, sides: int) -> list[str]:
        """W, R and B, and P if there are peepholes."""

        def stacked(part: str, gates: str = self._node.kind) -> Array:
            names = [f"{part}_l{layer}{side}" for side in ("", "_reverse")[:sides]]
            return np.stack([reorder(self._array(name), gates, "dflow", "onnx") for name in names])

        arrays = {"W": stacked("weight_ih"), "R": stacked("weight_hh")}
        arrays["B"] = np.hstack([stacked("bias_ih"), stacked("bias_hh")])
        if self._node.options.get("peephole"):
            arrays["P"] = stacked("weight_peephole", "peephole").reshape(sides, -1)
        return [self._constant(f"{name}{layer}", array) for name, array in arrays.items()]


def _cell_attributes(options: dict[str, Any], sides: int) -> dict[str, Any]:
    if "reset" in options:
        return {"linear_before_reset": int(options["reset"] == "after")}
    if options.get("alpha"):
        return {
            "activations": ["LeakyRelu"] * sides,
            "activation_alpha": [options["alpha"]] * sides,
        }
    if "activation" in options:
        return {"activations": [_ACTIVATIONS[options["activation"]][0]] * sides}
    return {}
