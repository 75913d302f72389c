"""The elementwise functions of kinds.json, and the activations, in ONNX's operators."""

from __future__ import annotations

import math
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import reduce
from typing import Any

import numpy as np
from onnx import helper

from dflow._exchange.onnx.writing.builder import GraphBuilder

# Of Stirling's series for the logarithm of the gamma function, from the term in 1 / x on.
_STIRLING = (1 / 12, -1 / 360, 1 / 1260, -1 / 1680, 1 / 1188, -691 / 360360, 1 / 156)
# From here up, those terms are exact in float64.
_STIRLING_START = 8


@dataclass(frozen=True)
class Term:
    """A value in the graph that takes Python's operators. Numbers beside it get its type."""

    builder: GraphBuilder
    name: str
    dtype: Any = np.float32

    def apply(self, operator: str, *others: Term | float, **attributes: Any) -> Term:
        names = [self.name, *(self.like(each).name for each in others)]
        return replace(self, name=self.builder.add(operator, *names, **attributes))

    def like(self, value: Term | float) -> Term:
        if isinstance(value, Term):
            return value
        return replace(self, name=self.builder.constant(value, dtype=self.dtype))

    def cast(self, dtype: Any) -> Term:
        kind = helper.np_dtype_to_tensor_dtype(np.dtype(dtype))
        return replace(self.apply("Cast", to=kind), dtype=dtype)

    def equals(self, other: Term | float) -> Term:
        return self.apply("Equal", other)

    def where(self, condition: Term, replacement: Term | float) -> Term:
        """The replacement where the condition holds, and elsewhere this."""
        return replace(self, name=condition.apply("Where", self.like(replacement), self).name)

    def __add__(self, other: Term | float) -> Term:
        return self.apply("Add", other)

    def __sub__(self, other: Term | float) -> Term:
        return self.apply("Sub", other)

    def __mul__(self, other: Term | float) -> Term:
        return self.apply("Mul", other)

    def __truediv__(self, other: Term | float) -> Term:
        return self.apply("Div", other)

    def __gt__(self, other: Term | float) -> Term:
        return self.apply("Greater", other)

    def __lt__(self, other: Term | float) -> Term:
        return self.apply("Less", other)

    def __neg__(self) -> Term:
        return self.apply("Neg")

    def __abs__(self) -> Term:
        return self.apply("Abs")


def _operator(name: str, **attributes: Any) -> Callable[..., Term]:
    return lambda x, *others: x.apply(name, *others, **attributes)


def _test(name: str) -> Callable[..., Term]:
    return lambda x, *others: x.apply(name, *others).cast(np.float32)


_exp, _log = _operator("Exp"), _operator("Log")


def _log1p(x: Term) -> Term:
    """The last factor undoes the rounding of 1 + x."""
    total = x + 1
    rounded, logarithm = total - 1, _log(total)
    corrected = (logarithm * (x / rounded)).where(rounded.equals(0), x)
    return corrected.where(rounded.equals(x), logarithm)


def _expm1(x: Term) -> Term:
    """Near 0, the last factor undoes the rounding of the exponential."""
    power = _exp(x)
    plain = power - 1
    return (plain * (x / _log(power))).where(plain.equals(0), x).where(abs(x) > 1, plain)


def _logaddexp(x: Term, y: Term) -> Term:
    gap = abs(x - y).where(x.equals(y), 0)  # Two equal infinities differ by NaN.
    return x.apply("Max", y) + _log1p(_exp(-gap))


def _gammaln(given: Term) -> Term:
    """In float64, since the terms cancel near the roots. What is below a half is reflected."""
    x, reflects = given.cast(np.float64), given < 0.5
    low = x.where(reflects, -x + 1)
    high = low + _STIRLING_START
    climbed = reduce(lambda total, step: total * (low + step), range(1, _STIRLING_START), low)
    square = high * high
    series = reduce(
        lambda rest, term: rest / square + term, _STIRLING[-2::-1], x.like(_STIRLING[-1])
    )
    stirling = (high - 0.5) * _log(high) - high + math.log(2 * math.pi) / 2 + series / high
    result = stirling - _log(climbed)
    sine = ((given - given.apply("Round")).cast(np.float64) * math.pi).apply("Sin")
    result = result.where(reflects, -_log(abs(sine) / math.pi) - result).cast(np.float32)
    roots = given.equals(1).apply("Or", given.equals(2))
    return result.where(roots, 0).where(abs(given).equals(math.inf), math.inf)


# The activations that are one operator, with its attributes.
ACTIVATIONS: dict[str, tuple[str, dict[str, float]]] = {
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
_OPERATORS = {
    **{"add": "Add", "subtract": "Sub", "multiply": "Mul", "divide": "Div", "power": "Pow"},
    **{"negative": "Neg", "absolute": "Abs", "maximum": "Max", "minimum": "Min"},
    **{name: name.title() for name in ("sign", "sqrt", "exp", "log", "sin", "cos", "erf")},
}
_TESTS = {
    **{"less": "Less", "less_equal": "LessOrEqual", "equal": "Equal", "isnan": "IsNaN"},
    **{"greater": "Greater", "greater_equal": "GreaterOrEqual"},
}

FUNCTIONS: dict[str, Callable[..., Term]] = {
    **{name: _operator(operator, **fixed) for name, (operator, fixed) in ACTIVATIONS.items()},
    **{name: _operator(operator) for name, operator in _OPERATORS.items()},
    **{name: _test(operator) for name, operator in _TESTS.items()},
    "not_equal": lambda x, y: x.equals(y).apply("Not").cast(np.float32),
    "square": lambda x: x * x,
    "expm1": _expm1,
    "log1p": _log1p,
    "logaddexp": _logaddexp,
    "gammaln": _gammaln,
    "clip": lambda x, low, high: x.apply("Max", low).apply("Min", high),
    "where": lambda condition, x, y: x.where(condition.equals(0), y),
    "stop_gradient": lambda x: x,
    "silu": lambda x: x * x.apply("Sigmoid"),
    # Here alpha is a value, where the operators take only an attribute.
    "leaky_relu": lambda x, alpha: x.where(x < 0, (x * alpha).where(alpha.equals(0), 0)),
    "elu": lambda x, alpha: x.where(x < 0, _expm1(x) * alpha),
}


def activated(builder: GraphBuilder, x: str, kind: str | None, alpha: float | None = None) -> str:
    if kind not in ACTIVATIONS:
        return x if kind is None else FUNCTIONS[kind](Term(builder, x)).name
    operator, attributes = ACTIVATIONS[kind]
    return builder.add(operator, x, **(attributes if alpha is None else {"alpha": alpha}))


def with_nan(extreme: Term, x: Term, axis: int, keepdims: bool) -> Term:
    """A maximum or minimum of x, as NaN wherever it met one. ONNX leaves that case open."""
    gaps = x.like(0).where(x.apply("IsNaN"), x)
    return extreme + replace(
        x, name=x.builder.add("ReduceSum", gaps.name, [axis], keepdims=keepdims)
    )
