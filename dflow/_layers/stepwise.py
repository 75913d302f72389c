"""The layers that treat each step, or each vector, by itself."""

import warnings
from collections.abc import Iterable, Mapping
from functools import partial
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from dflow._base import checks
from dflow._base.arrays import as_floats
from dflow._blueprint.blueprint import Blueprint, node_of
from dflow._blueprint.kinds import CHOICES, KINDS
from dflow._blueprint.layer import Layer, attach, define
from dflow._blueprint.node import final_activation, title
from dflow._blueprint.table import describe_call

ACTIVATIONS = tuple(CHOICES["activation"])
_DEFAULT_ALPHA = {"leaky_relu": 0.01, "elu": 1.0}


def activated(kind: str, name: str | None, /, **given: Any) -> Layer:
    """`define`, for a kind that may end in a softmax."""
    options = KINDS[kind].checked(given)
    return Layer(describe_call(kind, options), partial(_activate, kind, options), name)


def _activate(
    kind: str, options: Mapping[str, Any], blueprint: Blueprint, name: str | None
) -> Blueprint:
    result = attach(kind, options, [blueprint], name)
    function = final_activation(node_of(result))
    if function in ("softmax", "log_softmax") and result.width == 1:
        warnings.warn(
            f"{title(kind, name)} takes a {function} over one column, which gives the same answer "
            "whatever comes in. Use sigmoid, or one column for each class.",
            stacklevel=checks.caller_level(),
        )
    return result


@checks.public
def dense(
    width: int, *, activation: str | None = None, bias: bool = True, name: str | None = None
) -> Layer:
    """A matrix product and a bias, then any activation: `[..., inputs]` to `[..., width]`.

    >>> pipe(d.sequence(12), d.dense(32, activation="relu")).width
    32
    """
    return activated("dense", name, width=width, activation=activation, bias=bias)


@checks.public
def embedding(width: int, *, word_dropout: float = 0.0, name: str | None = None) -> Layer:
    """A learned vector for each id: `[...]` ids to `[..., width]`.

    word_dropout: the share of ids that training replaces by 0, so that the vector for unknown
    strings is learned too.

    >>> pipe(d.tokens(1000), d.embedding(64)).width
    64
    """
    return define("embedding", name, width=width, word_dropout=word_dropout)


@checks.public
def dropout(rate: float, *, name: str | None = None) -> Layer:
    """In training, zeroes a share of the values and scales up the rest. `[..., width]` stays.

    >>> pipe(d.sequence(12), d.dropout(0.2)).width
    12
    """
    return define("dropout", name, rate=rate)


@checks.public
def layer_norm(*, epsilon: float = 1e-5, name: str | None = None) -> Layer:
    """Gives each step zero mean and unit variance, then a learned scale and shift.

    The shape, `[..., width]`, is unchanged.

    >>> pipe(d.sequence(12), d.layer_norm()).width
    12
    """
    return define("layer_norm", name, epsilon=epsilon)


@checks.public
def activation(kind: str, *, alpha: float | None = None, name: str | None = None) -> Layer:
    """A function of each value, as PyTorch defines it. The softmaxes run across the columns.

    The shape, `[..., width]`, is unchanged.

    kind: relu, leaky_relu, elu, gelu, silu, tanh, sigmoid, hard_sigmoid, softplus, softmax or
    log_softmax.
    alpha: the slope of leaky_relu (0.01) or the scale of elu (1).

    >>> pipe(d.vector(4), d.activation("leaky_relu", alpha=0.2)).width
    4
    """
    kind = checks.choice("activation: kind", kind, ACTIVATIONS)
    alpha = _DEFAULT_ALPHA.get(kind) if alpha is None else alpha
    return activated("activation", name, kind=kind, alpha=alpha)


@checks.public
def affine(scale: ArrayLike, shift: ArrayLike, *, name: str | None = None) -> Layer:
    """`x * scale + shift` with constants, each one number or one for each column.

    The shape, `[..., width]`, is unchanged.
    It carries fitted scaling into the model file: `affine(1 / deviation, -mean / deviation)`.

    >>> pipe(d.sequence(2), d.affine([0.5, 0.1], -1)).width
    2
    """
    scale, shift = _constants("affine: scale", scale), _constants("affine: shift", shift)
    return define("affine", name, scale=scale, shift=shift)


def _constants(subject: str, given: ArrayLike) -> tuple[float, ...]:
    values = as_floats(subject, given)
    if values.ndim > 1 or not values.size or not np.isfinite(values).all():
        raise checks.refuse(subject, "a finite number, or a flat list of them", values.tolist())
    return tuple(values.ravel().tolist())


@checks.public
def columns(start: int, stop: int, *, name: str | None = None) -> Layer:
    """The columns from `start` up to, but not including, `stop`: to `[..., stop - start]`.

    >>> pipe(d.sequence(12), d.columns(2, 5)).width
    3
    """
    return define("columns", name, start=start, stop=stop)


@checks.public
def labels(names: Iterable[str], *, name: str | None = None) -> Layer:
    """Names an output's columns as classes, and leaves its `[..., classes]` scores as they are.

    Targets may then be these names, and `classify` returns them.

    >>> d.init(pipe(d.vector(4), d.dense(2), d.labels(["no", "yes"]))).labels
    ('no', 'yes')
    """
    return define("labels", name, names=names)
