"""Operators and elementwise functions on blueprints, and the parameters that they work with."""

from collections.abc import Callable, Mapping, Sequence
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from dflow._base import checks
from dflow._base.arrays import as_array, as_real
from dflow._base.errors import OptionError, ShapeError
from dflow._blueprint import options
from dflow._blueprint.blueprint import COMPARISONS, FUNCTIONS, Blueprint, single
from dflow._blueprint.kinds import KINDS
from dflow._blueprint.layer import attach, operate

# NumPy for layers that are written with it. Its stubs do not know that it can give blueprints.
numpy: Any = np


@checks.public
def parameter(
    shape: int | Sequence[int],
    value: ArrayLike = 0.0,
    spread: float = 0.0,
    *,
    name: str | None = None,
) -> Blueprint:
    """A trainable array of any shape, such as `[width]`, which is the same for every row and step.

    It starts at `value`, a number or an array, plus uniform noise within ±`spread`.

    >>> x = d.sequence(3)
    >>> d.init(x * d.parameter(3, value=1.0, name="gain")).params["gain"]
    array([1., 1., 1.], dtype=float32)
    """
    dims = options.shape("parameter: shape", shape)
    start = _floats("parameter: value", value)
    if start.size != 1:
        try:
            start = np.broadcast_to(start, dims)
        except ValueError:
            raise ShapeError(
                f"parameter has the shape {list(dims)}, but its value has {list(start.shape)}."
            ) from None
    given = {"shape": dims, "value": start.ravel().tolist(), "spread": spread}
    name = None if name is None else checks.name("parameter: name", name)
    return attach("parameter", KINDS["parameter"].checked(given), [], name)


@checks.public
def stop_gradient(blueprint: Blueprint) -> Blueprint:
    """The same `[..., width]` values, through which training sends no gradient back.

    >>> pipe(d.sequence(3), d.gru(8), d.stop_gradient, d.dense(2)).width
    2
    """
    single(blueprint, "stop_gradient")
    return _elementwise("stop_gradient", blueprint)


def operand(subject: str, value: object) -> Blueprint:
    """A blueprint as it is, and a number or an array as a constant."""
    if isinstance(value, Blueprint):
        return value
    if isinstance(value, bool):
        raise OptionError(
            f"{subject} got the Python value {value}. On blueprints, == and != compare whole "
            "graphs: compare values with np.equal(x, 0) or np.not_equal(x, 0)."
        )
    if value is None:
        raise checks.refuse(
            f"Each operand of {subject}", "a blueprint, a number or an array", value
        )
    if callable(value) or isinstance(value, Mapping) or hasattr(value, "blueprint"):
        single(value, subject)  # It says what to do.
    array = _floats(subject, value)
    shape = options.shape(f"{subject}: the shape of an array", array.shape or 1)
    return attach("constant", {"shape": shape, "values": options.spelled(array)}, [])


def _floats(subject: str, value: object) -> Any:
    exact = as_real(subject, as_array(subject, value), np.float64)
    array = as_real(subject, exact, np.float32)
    if (np.isinf(array) & np.isfinite(exact)).any():
        raise ShapeError(f"{subject} got a number that is too large for float32.")
    return array


def _elementwise(function: str, *values: object) -> Blueprint:
    operands = [operand(function, value) for value in values]
    return attach("elementwise", {"function": function}, operands)


def _unary(function: str) -> Callable[..., Blueprint]:
    return lambda x: _elementwise(function, x)


def _binary(function: str) -> Callable[..., Blueprint]:
    return lambda x1, x2: _elementwise(function, x1, x2)


def _node(kind: str) -> Callable[..., Blueprint]:
    return lambda x1, x2: attach(kind, {}, [operand(kind, x1), operand(kind, x2)])


def _activation(kind: str) -> Callable[..., Blueprint]:
    return lambda x: operate("activation", x, kind=kind, alpha=None)


def _clip(
    a: object, a_min: object = None, a_max: object = None, *, min: Any = None, max: Any = None
) -> Blueprint:
    low = next(each for each in (a_min, min, -np.inf) if each is not None)
    high = next(each for each in (a_max, max, np.inf) if each is not None)
    return _elementwise("clip", a, low, high)


def _where(condition: object, x: object, y: object) -> Blueprint:
    branches = (float(each) if isinstance(each, bool) else each for each in (x, y))
    return _elementwise("where", condition, *branches)


_UNARY = "negative absolute sign square sqrt exp expm1 log log1p sin cos erf gammaln isnan"
_BINARY = ("divide", "power", "logaddexp", "maximum", "minimum", *COMPARISONS)

FUNCTIONS.update(
    {name: _binary(name) for name in _BINARY}
    | {name: _unary(name) for name in _UNARY.split()}
    | {name: _node(name) for name in ("add", "subtract", "multiply", "matmul")},
    positive=lambda x: x,
    clip=_clip,
    where=_where,
    tanh=_activation("tanh"),
    expit=_activation("sigmoid"),
)
