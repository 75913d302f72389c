"""Other frameworks' functions of one value, spelled with dflow's layers."""

import math
from collections.abc import Callable
from dataclasses import dataclass

from toolz import pipe

import dflow as d
from dflow._blueprint.blueprint import Blueprint
from dflow._layers.stepwise import ACTIVATIONS

# From here up, float32 cannot tell n from n + 1.
_LARGE = 2.0**24


@dataclass(frozen=True)
class Function:
    """One of dflow's activations, or a key of SPELLED, with its constants."""

    kind: str
    constants: tuple[float, ...] = ()

    def __call__(self, x: Blueprint) -> Blueprint:
        if self.kind in ACTIVATIONS:
            return d.activation(self.kind, alpha=self.constants[0] if self.constants else None)(x)
        return SPELLED[self.kind](x, *self.constants)


def positive(x: Blueprint) -> Blueprint:
    """Exactly 1 above zero and exactly 0 elsewhere. No gradient passes through it."""
    # The two scales take the smallest float32 past the flat end of the hard sigmoid.
    return d.chain(d.affine(1e30, 0), d.affine(1e20, -4), d.activation("hard_sigmoid"))(x)


def magnitude(x: Blueprint) -> Blueprint:
    return d.activation("leaky_relu", alpha=-1)(x)


def complement(x: Blueprint) -> Blueprint:
    return d.affine(-1, 1)(x)


def blend(share: Blueprint, first: Blueprint, second: Blueprint) -> Blueprint:
    """`first` where the share is 1, and `second` where it is 0."""
    return d.add(d.multiply(share, first), d.multiply(complement(share), second))


def reciprocal(x: Blueprint) -> Blueprint:
    """1 / x from 1 to 2^24, by Newton's method: no layer divides."""
    guess = d.affine(0, 1 / _LARGE)(x)
    # Each round doubles a guess that is far too small, and then squares its error.
    for _ in range(29):
        guess = d.multiply(guess, d.affine(-1, 2)(d.multiply(x, guess)))
    return guess


def clip(x: Blueprint, low: float, high: float) -> Blueprint:
    for bound, sign in ((low, -1), (high, 1)):
        if (bound, sign) == (0, -1):
            x = d.activation("relu")(x)
        elif abs(bound) < 3e38:
            x = blend(positive(d.affine(sign, -sign * bound)(x)), d.affine(0, bound)(x), x)
    return x


def _ramp(x: Blueprint, slope: float, offset: float) -> Blueprint:
    """clip(slope * x + offset, 0, 1), which is every framework's hard sigmoid."""
    if not (math.isclose(slope, 1 / 6, rel_tol=1e-7) and offset == 0.5):
        x = d.affine(6 * slope, 6 * offset - 3)(x)
    return d.activation("hard_sigmoid")(x)


def _softsign(x: Blueprint) -> Blueprint:
    x = clip(x, -_LARGE, _LARGE)
    return d.multiply(x, reciprocal(d.affine(1, 1)(magnitude(x))))


def _gelu_tanh(x: Blueprint) -> Blueprint:
    scale = 2 * math.sqrt(2 / math.pi)  # (1 + tanh(z)) / 2 is sigmoid(2z).
    inner = d.multiply(x, d.affine(0.044715 * scale, scale)(d.multiply(x, x)))
    return d.multiply(x, d.activation("sigmoid")(inner))


def _selu(
    x: Blueprint, alpha: float = 1.6732632423543772, scale: float = 1.0507009873554805
) -> Blueprint:
    return d.affine(scale, 0)(d.activation("elu", alpha=alpha)(x))


SPELLED: dict[str, Callable[..., Blueprint]] = {
    "linear": lambda x: x,
    "affine": lambda x, scale, shift: d.affine(scale, shift)(x),
    "abs": magnitude,
    "clip": clip,
    "ramp": _ramp,
    "softsign": _softsign,
    "gelu_tanh": _gelu_tanh,
    "selu": _selu,
    "hard_silu": lambda x: d.multiply(x, d.activation("hard_sigmoid")(x)),
    "mish": lambda x: d.multiply(x, pipe(x, d.activation("softplus"), d.activation("tanh"))),
    "scaled_tanh": lambda x, outer, inner: pipe(
        x, d.affine(inner, 0), d.activation("tanh"), d.affine(outer, 0)
    ),
    "thresholded_relu": lambda x, level: d.multiply(x, positive(d.affine(1, -level)(x))),
}

SIGMOID, TANH = Function("sigmoid"), Function("tanh")
