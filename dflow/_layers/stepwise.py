"""The layers that treat each step, or each vector, by itself."""

from collections.abc import Iterable

import numpy as np
from numpy.typing import ArrayLike

from dflow._base import checks
from dflow._base.arrays import as_floats
from dflow._base.errors import OptionError, ShapeError
from dflow._blueprint.layer import Layer, define
from dflow._blueprint.node import Outline, Parameter, Shape

ACTIVATIONS = (
    "relu",
    "leaky_relu",
    "elu",
    "gelu",
    "silu",
    "tanh",
    "sigmoid",
    "hard_sigmoid",
    "softplus",
    "softmax",
    "log_softmax",
)
_DEFAULT_ALPHA = {"leaky_relu": 0.01, "elu": 1.0}


def optional_activation(kind: str, value: str | None) -> str | None:
    return None if value is None else checks.choice(f"{kind}: activation", value, ACTIVATIONS)


@checks.public
def dense(width: int, *, activation: str | None = None, name: str | None = None) -> Layer:
    """A matrix product and a bias, then any activation: `[..., inputs]` to `[..., width]`.

    >>> pipe(d.sequence(12), d.dense(32, activation="relu")).width
    32
    """
    width = checks.count("dense: width", width)
    activation = optional_activation("dense", activation)
    return define("dense", name, _dense, width=width, activation=activation)


def _dense(subject: str, x: Shape, width: int, **_: object) -> Outline:
    parameters = {
        "weight": Parameter((width, x.width), fan=x.width),
        "bias": Parameter((width,), fan=x.width),
    }
    return Outline(Shape(x.sequence, width), parameters)


@checks.public
def embedding(width: int, *, word_dropout: float = 0.0, name: str | None = None) -> Layer:
    """A learned vector for each id: `[...]` ids to `[..., width]`.

    word_dropout: the share of ids that training replaces by 0, so that the vector for unknown
    strings is learned too.

    >>> pipe(d.tokens(1000), d.embedding(64)).width
    64
    """
    width = checks.count("embedding: width", width)
    rate = checks.fraction("embedding: word_dropout", word_dropout)
    return define("embedding", name, _embedding, width=width, word_dropout=rate)


def _embedding(subject: str, x: Shape, width: int, **_: object) -> Outline:
    if not x.ids:
        raise ShapeError(
            f"{subject} expects ids, got numbers {x}. Apply it to tokens() or category(), "
            "or use dense(width)."
        )
    return Outline(Shape(x.sequence, width), {"weight": Parameter((x.width, width), "normal")})


@checks.public
def dropout(rate: float, *, name: str | None = None) -> Layer:
    """In training, zeroes a share of the values and scales up the rest. `[..., width]` stays.

    >>> pipe(d.sequence(12), d.dropout(0.2)).width
    12
    """
    return define("dropout", name, _unchanged, rate=checks.fraction("dropout: rate", rate))


def _unchanged(subject: str, x: Shape, **_: object) -> Outline:
    return Outline(x)


@checks.public
def layer_norm(*, epsilon: float = 1e-5, name: str | None = None) -> Layer:
    """Gives each step zero mean and unit variance, then a learned scale and shift.

    The shape, `[..., width]`, is unchanged.

    >>> pipe(d.sequence(12), d.layer_norm()).width
    12
    """
    epsilon = checks.positive("layer_norm: epsilon", epsilon)
    return define("layer_norm", name, _layer_norm, epsilon=epsilon)


def _layer_norm(subject: str, x: Shape, **_: object) -> Outline:
    return Outline(
        x, {"weight": Parameter((x.width,), "ones"), "bias": Parameter((x.width,), "zeros")}
    )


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
    if alpha is None:
        alpha = _DEFAULT_ALPHA.get(kind)
    elif kind in _DEFAULT_ALPHA:
        alpha = checks.number("activation: alpha", alpha)
    else:
        raise OptionError(f"activation: alpha belongs to 'leaky_relu' and 'elu', not to {kind!r}.")
    return define("activation", name, _unchanged, kind=kind, alpha=alpha)


@checks.public
def affine(scale: ArrayLike, shift: ArrayLike, *, name: str | None = None) -> Layer:
    """`x * scale + shift` with constants, each one number or one for each column.

    The shape, `[..., width]`, is unchanged.
    It carries fitted scaling into the model file: `affine(1 / deviation, -mean / deviation)`.

    >>> pipe(d.sequence(2), d.affine([0.5, 0.1], -1)).width
    2
    """
    scale, shift = _constants("affine: scale", scale), _constants("affine: shift", shift)
    return define("affine", name, _affine, scale=scale, shift=shift)


def _constants(subject: str, given: ArrayLike) -> tuple[float, ...]:
    values = as_floats(subject, given)
    if values.ndim > 1 or not values.size or not np.isfinite(values).all():
        raise checks.refuse(subject, "a finite number, or a flat list of them", values.tolist())
    # The shortest decimals that give the same float32.
    return tuple(float(str(value)) for value in values.ravel())


def _affine(subject: str, x: Shape, **constants: tuple[float, ...]) -> Outline:
    for option, values in constants.items():
        if len(values) not in (1, x.width):
            raise ShapeError(
                f"{subject} has {len(values)} values of {option}, but its input has width "
                f"{x.width}. Give one value, or one for each column."
            )
    return Outline(x)


@checks.public
def columns(start: int, stop: int, *, name: str | None = None) -> Layer:
    """The columns from `start` up to, but not including, `stop`: to `[..., stop - start]`.

    >>> pipe(d.sequence(12), d.columns(2, 5)).width
    3
    """
    start = checks.count("columns: start", start, least=0)
    stop = checks.count("columns: stop", stop, least=start + 1)
    return define("columns", name, _columns, start=start, stop=stop)


def _columns(subject: str, x: Shape, start: int, stop: int) -> Outline:
    if stop > x.width:
        raise ShapeError(
            f"{subject} asks for columns {start} to {stop}, but its input has width {x.width}."
        )
    return Outline(Shape(x.sequence, stop - start))


@checks.public
def labels(names: Iterable[str], *, name: str | None = None) -> Layer:
    """Names an output's columns as classes, and leaves its `[..., classes]` scores as they are.

    Targets may then be these names, and `classify` returns them.

    >>> d.init(pipe(d.vector(4), d.dense(2), d.labels(["no", "yes"]))).labels
    ('no', 'yes')
    """
    return define("labels", name, _labels, names=checks.distinct_strings("labels: names", names))


def _labels(subject: str, x: Shape, names: tuple[str, ...]) -> Outline:
    if len(names) != x.width:
        raise ShapeError(
            f"{subject} has {len(names)} names, but its input has width {x.width}. "
            f"Put dense({len(names)}) before it."
        )
    return Outline(x)
