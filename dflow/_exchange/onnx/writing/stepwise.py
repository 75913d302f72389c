"""The layers that treat each step by itself, and the values that need no input."""

from dataclasses import replace
from typing import Any

import numpy as np

from dflow._exchange.onnx.writing.functions import activated
from dflow._exchange.onnx.writing.values import Value
from dflow._exchange.onnx.writing.writer import Call, Rule


def _parameter(call: Call, **_: object) -> Value:
    # Its bare name could be that of an output, or of an entry of the state.
    name = call.builder.constant(call.array(""), f"{call.full_name('')}/value")
    return call.result(call.add("Unsqueeze", name, [0]))


def _constant(call: Call, shape: tuple[int, ...], values: Any) -> Value:
    return call.result(call.builder.constant(np.reshape([*map(float, values)], (1, *shape))))


def _dense(call: Call, x: Value, width: int, activation: str | None, bias: bool) -> Value:
    y = call.add("MatMul", x.name, call.weight("weight", call.array("weight").T))
    y = call.add("Add", y, call.weight("bias")) if bias else y
    return call.result(activated(call.builder, y, activation), x.steps)


def _embedding(call: Call, x: Value, **_: object) -> Value:
    return call.result(call.add("Gather", call.weight("weight"), x.name), x.steps)


def _layer_norm(call: Call, x: Value, epsilon: float) -> Value:
    parameters = map(call.weight, ("weight", "bias"))
    y = call.add("LayerNormalization", x.name, *parameters, epsilon=epsilon)
    return call.result(y, x.steps)


def _activation(call: Call, x: Value, kind: str, alpha: float | None) -> Value:
    return replace(x, name=activated(call.builder, x.name, kind, alpha))


def _affine(call: Call, x: Value, scale: Any, shift: Any) -> Value:
    return replace(x, name=call.add("Add", call.add("Mul", x.name, scale), shift))


RULES: dict[str, Rule] = {
    "parameter": _parameter,
    "constant": _constant,
    "dense": _dense,
    "embedding": _embedding,
    "layer_norm": _layer_norm,
    "activation": _activation,
    "affine": _affine,
    "dropout": lambda call, x, rate: call.writer.per_row(x),
    "labels": lambda call, x, names: replace(x, backward=None),
    "block": lambda call, x: x,
}
