"""Other frameworks' functions of one value.

Users' stored states are tied to the digests of the models that they imported. So whatever a few
layers of format 1 can say is spelled with those, and a constant goes in `affine`.
"""

import math
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np
from toolz import pipe

from dflow._blueprint.blueprint import FUNCTIONS, Blueprint
from dflow._blueprint.layer import operate
from dflow._layers.stepwise import ACTIVATIONS, activation, affine

# Exporters write a bound that is none as float32's largest number.
_UNBOUNDED = 3e38

# The functions that have one name in NumPy and in PyTorch.
PLAIN = ("exp", "expm1", "log", "log1p", "sqrt", "square", "sin", "cos", "sign", "erf")


@dataclass(frozen=True)
class Function:
    """One of dflow's activations, or a key of SPELLED, with its constants."""

    kind: str
    constants: tuple[float, ...] = ()

    def __call__(self, x: Blueprint) -> Blueprint:
        if self.kind.endswith("softmax"):  # The layer would warn of a source's choice of width.
            return operate("activation", x, kind=self.kind, alpha=None)
        if self.kind in ACTIVATIONS:
            return activation(self.kind, alpha=self.constants[0] if self.constants else None)(x)
        return SPELLED[self.kind](x, *self.constants)


SIGMOID, TANH = Function("sigmoid"), Function("tanh")
_HARD_SIGMOID = Function("hard_sigmoid")


def positive(x: Blueprint) -> Blueprint:
    """`x > 0`. The two scales take the smallest float32 past the flat end of the hard sigmoid."""
    return _HARD_SIGMOID(affine(1e20, -4)(affine(1e30, 0)(x)))


def magnitude(x: Blueprint) -> Blueprint:
    return activation("leaky_relu", alpha=-1)(x)


def complement(x: Blueprint) -> Blueprint:
    return affine(-1, 1)(x)


def blend(share: Blueprint, first: Blueprint, second: Blueprint) -> Any:
    """`first` where the share is 1, and `second` where it is 0."""
    return share * first + complement(share) * second


def clip(x: Any, low: float, high: float) -> Any:
    low, high = (math.copysign(math.inf, v) if abs(v) >= _UNBOUNDED else v for v in (low, high))
    if high == math.inf and low in (0, -math.inf):
        return activation("relu")(x) if low == 0 else x
    return np.clip(x, low, high)


def _ramp(x: Blueprint, slope: float, offset: float) -> Blueprint:
    """clip(slope * x + offset, 0, 1), which is every framework's hard sigmoid."""
    if not (math.isclose(slope, 1 / 6, rel_tol=1e-7) and offset == 0.5):
        x = affine(6 * slope, 6 * offset - 3)(x)
    return _HARD_SIGMOID(x)


def _gelu_tanh(x: Blueprint) -> Any:
    scale = 2 * math.sqrt(2 / math.pi)  # (1 + tanh(z)) / 2 is sigmoid(2z).
    return x * SIGMOID(x * affine(0.044715 * scale, scale)(x * x))


def _selu(
    x: Blueprint, alpha: float = 1.6732632423543772, scale: float = 1.0507009873554805
) -> Blueprint:
    return affine(scale, 0)(activation("elu", alpha=alpha)(x))


SPELLED: dict[str, Callable[..., Blueprint]] = {
    "linear": lambda x: x,
    "affine": lambda x, scale, shift: affine(scale, shift)(x),
    "abs": magnitude,
    "clip": clip,
    "ramp": _ramp,
    "softsign": lambda x: x / (1 + abs(x)),
    "gelu_tanh": _gelu_tanh,
    "selu": _selu,
    "hard_silu": lambda x: x * _HARD_SIGMOID(x),
    "mish": lambda x: x * TANH(activation("softplus")(x)),
    "scaled_tanh": lambda x, outer, inner: pipe(x, affine(inner, 0), TANH, affine(outer, 0)),
    **{name: FUNCTIONS[name] for name in PLAIN},
    "reciprocal": lambda x: 1 / x,
    "rsqrt": lambda x: 1 / np.sqrt(x),
    "logical_not": lambda x: np.equal(x, 0),
    "thresholded_relu": lambda x, level: x * positive(affine(1, -level)(x)),
}
