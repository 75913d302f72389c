"""What each of PyTorch's functions does to a traced tensor. The arguments have PyTorch's names."""

import math
from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

from dflow._base.errors import UnsupportedError
from dflow._exchange.building.builder import Array
from dflow._exchange.building.functions import PLAIN, Function
from dflow._exchange.refusals import only
from dflow._exchange.tracing import joins, layers
from dflow._exchange.tracing.joins import combine
from dflow._exchange.tracing.tensor import Tensor
from dflow._exchange.tracing.trace import Lost
from dflow._layers.stepwise import dropout

# These take the shape of the call's real result, in place of its arguments.
RESHAPING: dict[str, Callable[[Tensor, Sequence[int]], Tensor]] = {
    **dict.fromkeys(("view", "view_as", "reshape", "reshape_as"), Tensor.reshape),
    **dict.fromkeys(("flatten", "unflatten", "squeeze", "unsqueeze"), Tensor.reshape),
    **dict.fromkeys(("expand", "expand_as", "broadcast_to"), Tensor.expand),
}
# These change nothing, as long as numbers stay numbers.
CONVERTING = {
    *("contiguous", "clone", "detach", "data", "requires_grad", "cpu", "to", "type", "type_as"),
    *("float", "double", "long", "int"),
}


# Functions of two values, with their names in NumPy.
_PAIRED = {
    **{name: name for name in ("maximum", "minimum", "logaddexp")},
    **{"pow": "power", "lt": "less", "le": "less_equal", "gt": "greater", "ge": "greater_equal"},
    **{"eq": "equal", "ne": "not_equal", "and": "multiply", "or": "maximum"},
}


def _listed(values: Sequence[Any]) -> list[int]:
    """PyTorch takes f(1, 2) and f((1, 2)) alike."""
    return np.ravel(values).tolist()  # type: ignore[no-any-return]


def _transpose(x: Tensor, dim0: int, dim1: int) -> Tensor:
    order = list(range(x.ndim))
    order[dim0], order[dim1] = order[dim1], order[dim0]
    return x.transpose(order)


def _index(x: Tensor, key: Any) -> Tensor:
    items = list(key) if isinstance(key, tuple) else [key]
    spare = x.ndim - sum(item is not None and item is not ... for item in items)
    by_row = sum(np.ndim(layers.constant(item, "index")) > 0 for item in items) > 1
    axis = 0
    for item in items:
        if item is ...:
            axis += spare
        elif item is None:
            x, axis = x.unsqueeze(axis), axis + 1
        elif isinstance(item, slice):
            x, axis = x.slice(axis, item), axis + 1
        elif np.ndim(item) == 0:
            x = x.select(axis, int(item))
        elif by_row and x.time_along(axis) and np.ptp(item) == 0:  # x[arange(rows), lengths - 1]
            x = x.select(axis, int(item[0]), by_length=True)
        elif by_row and not np.array_equal(item, np.arange(x.shape[axis])):
            raise UnsupportedError("it picks other positions for each row.")
        else:
            x, axis = x.take(axis, np.asarray(item)), axis + 1
    return x


def _split(x: Tensor, split_size_or_sections: Any, dim: int = 0) -> list[Tensor]:
    sizes = split_size_or_sections
    return x.split(dim, sizes if np.ndim(sizes) else [sizes] * math.ceil(x.shape[dim] / sizes))


def _stack(tensors: Sequence[Any], dim: int = 0) -> Tensor:
    parts = [x.unsqueeze(dim) if isinstance(x, Tensor) else x for x in tensors]
    return joins.concat(parts, dim)


def _flip(x: Tensor, *axes: Any, dims: Sequence[int] = ()) -> Tensor:
    for axis in _listed(axes or dims):
        x = x.slice(axis, slice(None, None, -1))
    return x


def _summarise(
    kind: str, x: Tensor, dim: Any = None, keepdim: bool = False, dtype: object = None
) -> Tensor:
    return layers.summarise(x, kind, None if dim is None else _listed([dim]), keepdim)


def _extreme(kind: str, x: Tensor, dim: Any = None, keepdim: bool = False) -> list[Tensor]:
    if isinstance(dim, Tensor | np.ndarray):
        return [combine(f"{kind}imum", x, dim)]
    values = _summarise(kind, x, dim, keepdim)
    places = x.trace.columns(Lost(f"it uses the place of a {kind}imum."), values.columns.size)
    return [values, replace(values, columns=places.reshape(values.columns.shape))]


def _variance(
    x: Tensor, dim: Any, unbiased: bool = True, keepdim: bool = False, *, correction: Any = None
) -> Tensor:
    squares = combine("subtract", x, _summarise("mean", x, dim, True)).map(Function("square"))
    count, lost = (
        math.prod(x.shape[at] for at in _listed([dim])),
        unbiased if correction is None else correction,
    )
    return combine("multiply", _summarise("mean", squares, dim, keepdim), count / (count - lost))


def _norm(x: Tensor, p: object = 2, *arguments: Any, out: None = None, **options: Any) -> Tensor:
    only("p", options.pop("ord", p), 2, "fro", None)
    return _summarise("norm", x, *arguments, **options)


def _normalize(x: Tensor, p: float = 2, dim: int = 1, eps: float = 0, out: None = None) -> Tensor:
    only("p", p, 2)
    only("eps", max(eps, 1e-12), 1e-12)
    return x.map(x.trace.builder.unit_norm, dim)


def _adaptive_pool(kind: str, x: Tensor, output_size: Any, return_indices: bool = False) -> Tensor:
    only("output_size", _listed([output_size]), [1])
    return layers.summarise(x, kind, [-1], keep=True)


def _activation(kind: str, **defaults: float) -> Callable[..., Tensor]:
    """A function whose constants are the arguments that have these defaults."""

    def apply(x: Tensor, *given: float, inplace: bool = False, **options: float) -> Tensor:
        values = {**defaults, **dict(zip(defaults, given, strict=False)), **options}
        return x.map(Function(kind, tuple(map(float, values.values()))))

    return apply


def _softplus(x: Tensor, beta: float = 1, threshold: float = 20) -> Tensor:
    only("threshold", min(threshold, 20), 20)
    return combine("divide", combine("multiply", x, beta).map(Function("softplus")), beta)


def _glu(x: Tensor, dim: int = -1) -> Tensor:
    value, gate = _split(x, x.shape[dim] // 2, dim)
    return combine("multiply", value, gate.map(Function("sigmoid")))


def _softmax(kind: str, x: Tensor, dim: int | None = None, **_: object) -> Tensor:
    return layers.softmax(kind, x, int(x.ndim not in (1, 3)) if dim is None else dim)


def _dropout(x: Tensor, p: float = 0.5, training: bool = True, inplace: bool = False) -> Tensor:
    if p and training:
        raise UnsupportedError(
            "it has training=True in evaluation mode, so draws random numbers. "
            "Pass training=self.training."
        )
    return replace(x.map(dropout(p)), padding=x.padding) if p else x


def _pad(x: Tensor, pad: Sequence[int], mode: str = "constant", value: object = None) -> Tensor:
    margins = [(0, 0)] * (x.ndim - len(pad) // 2) + [*zip(pad[::2], pad[1::2], strict=True)][::-1]
    return layers.pad(x, margins, mode, value)


def _batch_norm(
    x: Tensor,
    running_mean: Array,
    running_var: Array,
    weight: Array | None = None,
    bias: Array | None = None,
    training: bool = False,
    momentum: float = 0.1,
    eps: float = 1e-5,
) -> Tensor:
    only("track_running_stats", not training, True)
    statistics = (running_mean, running_var, eps, weight, bias)
    return x.map(lambda each: x.trace.builder.batch_norm(each, *statistics), 1)


def _rms_norm(
    x: Tensor, normalized_shape: Sequence[int], weight: Any = None, eps: float | None = None
) -> Tensor:
    only("normalized_shape", list(normalized_shape), [x.shape[-1]])
    epsilon = float(np.finfo(np.float32).eps) if eps is None else eps
    if isinstance(weight, Tensor):
        return combine("multiply", _rms_norm(x, normalized_shape, None, eps), weight)
    scale = 1 if weight is None else weight
    return x.map(lambda each: x.trace.builder.rms_norm(each, epsilon, scale), -1)


def _pack(x: Tensor, lengths: Array, batch_first: bool) -> list[Tensor]:
    x = _transpose(x, 0, 1) if batch_first else x
    time = x.time_along(0)
    if not time or (lengths != time.real).any():
        raise UnsupportedError("its lengths are not those of the sequence that it packs.")
    x = x.with_axis(0, (replace(time, size=time.real),))
    return [x.reshape([x.shape[0] * x.shape[1], *x.shape[2:]])]


def _unpack(
    x: Tensor, batch_sizes: Array, batch_first: bool, padding_value: float, total_length: int
) -> list[Tensor]:
    x = x.reshape([len(batch_sizes), batch_sizes[0], *x.shape[1:]])
    if x.time:
        x = replace(x.with_axis(0, (replace(x.time, size=total_length),)), padding=padding_value)
    return [_transpose(x, 0, 1) if batch_first else x]


FUNCTIONS: dict[str, Callable[..., Any]] = {
    "getitem": _index,
    "select": lambda x, dim, index: x.select(dim, index),
    "narrow": lambda x, dim, start, length: x.take(dim, np.arange(start, start + length)),
    "index_select": lambda x, dim, index: x.take(dim, layers.constant(index, "index")),
    "gather": lambda x, dim, index: joins.gather(x, dim, layers.constant(index, "index")),
    **dict.fromkeys(("transpose", "swapaxes"), _transpose),
    **dict.fromkeys(("t", "T"), lambda x: x.transpose(range(x.ndim)[::-1])),
    "mT": lambda x: _transpose(x, -1, -2),
    "permute": lambda x, *axes, dims=(): x.transpose(_listed(axes or dims)),
    "repeat": lambda x, *counts: x.tile(_listed(counts)),
    "flip": _flip,
    "split": _split,
    "chunk": lambda x, chunks, dim=0: _split(x, math.ceil(x.shape[dim] / chunks), dim),
    "unbind": lambda x, dim=0: [x.select(dim, at) for at in range(x.shape[dim])],
    **dict.fromkeys(
        ("cat", "concat", "concatenate"), lambda parts, dim=0: joins.concat(parts, dim)
    ),
    "stack": _stack,
    "add": partial(combine, "add"),
    "sub": partial(combine, "subtract"),
    "rsub": lambda x, other: combine("subtract", other, x),
    "mul": partial(combine, "multiply"),
    "div": partial(combine, "divide"),
    "rdiv": lambda x, other: combine("divide", other, x),
    "rpow": lambda x, other: combine("power", other, x),
    **{name: partial(combine, kind) for name, kind in _PAIRED.items()},
    **{kind: _activation(kind) for kind in (*PLAIN, "reciprocal", "rsqrt", "logical_not")},
    "invert": _activation("logical_not"),
    "neg": lambda x: combine("multiply", x, -1),
    **dict.fromkeys(("matmul", "mm", "bmm"), layers.matmul),
    "where": joins.where,
    "masked_fill": lambda x, mask, value: joins.where(mask, np.asarray(value), x),
    "mean": partial(_summarise, "mean"),
    "sum": partial(_summarise, "sum"),
    "amax": partial(_summarise, "max"),
    "amin": partial(_summarise, "min"),
    **{kind: partial(_extreme, kind) for kind in ("max", "min")},
    "var": _variance,
    "std": lambda *given, **options: _variance(*given, **options).map(Function("sqrt")),
    "cumsum": lambda x, dim: x.map(partial(np.cumsum, axis=-1), dim),
    **dict.fromkeys(("norm", "linalg_norm", "linalg_vector_norm"), _norm),
    "normalize": _normalize,
    "adaptive_avg_pool1d": partial(_adaptive_pool, "mean"),
    "adaptive_max_pool1d": partial(_adaptive_pool, "max"),
    **{kind: _activation(kind) for kind in ("relu", "tanh", "sigmoid", "silu", "selu", "mish")},
    **{kind: _activation(kind) for kind in ("abs", "softsign")},
    "hardsigmoid": _activation("hard_sigmoid"),
    "hardswish": _activation("hard_silu"),
    "leaky_relu": _activation("leaky_relu", negative_slope=0.01),
    "elu": _activation("elu", alpha=1),
    "hardtanh": _activation("clip", min_val=-1, max_val=1),
    "relu6": _activation("clip", min_val=0, max_val=6),
    "gelu": layers.gelu,
    "glu": _glu,
    **dict.fromkeys(("clamp", "clip", "clamp_min"), layers.clamp),
    "softplus": _softplus,
    "softmax": partial(_softmax, "softmax"),
    "log_softmax": partial(_softmax, "log_softmax"),
    **dict.fromkeys(("dropout", "dropout1d"), _dropout),
    "pad": _pad,
    "batch_norm": _batch_norm,
    "rms_norm": _rms_norm,
    "pack_padded_sequence": _pack,
    "pad_packed_sequence": _unpack,
}
