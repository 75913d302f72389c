"""What each ONNX operator does within a step: inputs by position, and attributes by name."""

import math
from collections.abc import Callable, Sequence
from functools import partial, reduce
from typing import Any

from onnx import TensorProto

from dflow._exchange.building.functions import Function
from dflow._exchange.onnx.operators import FUNCTIONS_OF_ONE, FUNCTIONS_OF_TWO, function_of, integers
from dflow._exchange.onnx.steps.arrays import Step, Traced, need_size
from dflow._exchange.onnx.steps.convolution import convolve, convolve_transposed, padded
from dflow._exchange.onnx.steps.fourier import dft, stft
from dflow._exchange.onnx.steps.recurrent import recurrent
from dflow._exchange.onnx.steps.resampling import average_pool, max_pool, resize
from dflow._exchange.refusals import only
from dflow._exchange.tracing.layers import constant
from dflow._layers.arithmetic import numpy as np
from dflow._layers.axes import reshape

# These only rearrange the inputs at these positions. So ONNX's own definitions can run on the ids.
MOVING = {
    **dict.fromkeys(("Identity", "Reshape", "Flatten", "Squeeze", "Unsqueeze"), slice(1)),
    **dict.fromkeys(("Transpose", "Expand", "Tile", "Split", "Gather", "GatherND"), slice(1)),
    **dict.fromkeys(("DepthToSpace", "SpaceToDepth", "Trilu"), slice(1)),
    "Concat": slice(None),
    **dict.fromkeys(("ScatterND", "ScatterElements"), slice(0, 3, 2)),
}
_LARGEST = float(np.finfo(np.float32).max)


def _step(*values: Any) -> Step:
    return next(each.step for each in values if isinstance(each, Traced))


def _map(function: Callable[..., Any], *values: Any) -> Any:
    traced = any(isinstance(each, Traced) for each in values)
    return _step(*values).elementwise(function, *values) if traced else function(*values)


def _moved(x: Any, change: Callable[[Any], Any]) -> Any:
    return x.moved(change) if isinstance(x, Traced) else change(x)


def _fold(function: Callable[..., Any], *values: Any) -> Any:
    return reduce(partial(_map, function), values)


def _power(x: Any, exponent: Any) -> Any:
    return x * x if isinstance(exponent, np.ndarray) and (exponent == 2).all() else x**exponent


def _clip(x: Any, min: Any = -np.inf, max: Any = np.inf) -> Any:
    low, high = (-np.inf if min is None else min), (np.inf if max is None else max)
    return _map(lambda a, b, c: np.minimum(np.maximum(a, b), c), x, low, high)


def _gelu(x: Traced, approximate: str = "none") -> Any:
    return _map(Function("gelu" if approximate == "none" else "gelu_tanh"), x)


def _cast(x: Traced, to: int, saturate: int = 1, round_mode: str = "up") -> Any:
    if to == TensorProto.BOOL:
        return _map(np.not_equal, x, 0)
    only("to", TensorProto.DataType.Name(to), "FLOAT", "DOUBLE")
    return x


def _atan(x: Any) -> Any:
    """A guess, plus the tangent of its error. That leaves the cube of the error, below 1e-7."""
    steep = abs(x) > 1
    slope = np.where(steep, -1 / x, x)
    guess = slope / (1 + 0.28 * slope * slope)
    sine, cosine = np.sin(guess), np.cos(guess)
    angle = guess + (slope * cosine - sine) / (cosine + slope * sine)
    return angle + steep * np.sign(x) * (np.pi / 2)


def _is_inf(x: Traced, detect_negative: int = 1, detect_positive: int = 1) -> Any:
    return _map(lambda y: (y > _LARGEST) * detect_positive + (y < -_LARGEST) * detect_negative, x)


def _gather_elements(x: Traced, indices: Any, axis: int = 0) -> Any:
    places = [*np.indices(constant(indices, "indices").shape, sparse=True)]
    places[axis] = indices
    return x.moved(lambda ids: ids[tuple(places)])


def _cumsum(x: Traced, axis: Any, *, exclusive: int = 0, reverse: int = 0) -> Any:
    (axis,), order = integers(axis), slice(None, None, -1 if reverse else 1)
    ids = np.moveaxis(x.ids, axis, -1)[..., order]
    ids = padded(ids, [(0, 0)] * (x.ndim - 1) + [(exclusive, -exclusive)])
    totals = x.step.by_rows(partial(np.cumsum, axis=-1), ids)
    return Traced(x.step, np.moveaxis(totals[..., order], -1, axis))


def _dropout(x: Traced, ratio: Any = None, training: Any = False, seed: int = 0) -> list[Any]:
    only("training_mode", bool(constant(training, "training_mode")), False)
    return [x, np.ones(x.shape, bool)]


def _slice(x: Traced, starts: Any, ends: Any, axes: Any = None, steps: Any = None) -> Any:
    starts, parts = integers(starts), [slice(None)] * x.ndim
    axes, steps = integers(axes) or range(len(starts)), integers(steps) or [1] * len(starts)
    for axis, start, end, stride in zip(axes, starts, integers(ends), steps, strict=True):
        parts[axis] = slice(max(start, -x.shape[axis]), end, stride)
    return x.moved(lambda ids: ids[tuple(parts)])


def _pad(
    x: Traced, pads: Any, value: Any = None, axes: Any = None, *, mode: str = "constant"
) -> Any:
    margins = np.zeros((x.ndim, 2), int)
    margins[integers(axes) or ...] = np.reshape(integers(pads), (2, -1)).T
    filler = x.step.ids(0 if value is None else value).item()
    return x.moved(lambda ids: padded(ids, margins, mode, filler))


def _reduce(
    function: Callable[..., Any],
    x: Traced,
    axes: Any = None,
    *,
    keepdims: int = 1,
    noop_with_empty_axes: int = 0,
) -> Any:
    """With no axis to reduce, each value is still a group of one."""
    axes = integers(axes) or [*range(0 if noop_with_empty_axes else x.ndim)]
    y = x.step.along(function, x, axes)
    return y if keepdims else y.moved(lambda ids: ids.squeeze(tuple(axes)))


def _sum(x: Any) -> Any:
    return np.sum(x, axis=-1, keepdims=True)


def _mean(x: Any) -> Any:
    return np.mean(x, axis=-1, keepdims=True)


def _log_sum_exp(x: Any) -> Any:
    top = np.clip(np.max(x, axis=-1, keepdims=True), -_LARGEST, _LARGEST)
    return top + np.log(_sum(np.exp(x - top)))


def _softmax(kind: str, x: Traced, axis: int | None = None, *, flattens: bool) -> Any:
    axis = (1 if flattens else -1) if axis is None else axis
    return x.step.along(Function(kind), x, range(x.ndim)[axis:] if flattens else [axis])


def _matmul(a: Any, b: Any, bias: Any = None) -> Any:
    step = _step(a, b)
    if not isinstance(b, Traced) and b.ndim == 2:
        return Traced(step, step.linear(a.ids, b.T, bias))
    if not isinstance(a, Traced) and a.ndim == 2 <= b.ndim:
        return Traced(step, step.linear(b.ids.swapaxes(-1, -2), a, None).swapaxes(-1, -2))
    shape = np.broadcast_shapes(a.shape[:-2], b.shape[:-2]) + a.shape[-2:-1] + b.shape[1:][-1:]
    need_size(shape)
    left, right = (
        reshape(x.shape)(step.gather(x.ids)) if isinstance(x, Traced) else x for x in (a, b)
    )
    return Traced(step, step.new(left @ right, shape))


def _gemm(
    a: Any,
    b: Any,
    c: Any = None,
    *,
    alpha: float = 1,
    beta: float = 1,
    transA: int = 0,
    transB: int = 0,
) -> Any:
    a, b = (_moved(x, np.transpose) if flag else x for x, flag in ((a, transA), (b, transB)))
    if (
        alpha == 1
        and isinstance(b, np.ndarray)
        and isinstance(c, np.ndarray)
        and c.shape == b.shape[1:]
    ):
        return _matmul(a, b, beta * c)
    product = _matmul(a, b) if isinstance(a, Traced) or isinstance(b, Traced) else a @ b
    return _map(lambda y, shift: alpha * y + beta * shift, product, 0 if c is None else c)


def _einsum(*operands: Any, equation: str) -> Any:
    """One product for each operand after the first. The axes of `...` are labelled by numbers."""

    def labelled(term: str, spare: int) -> list[Any]:
        before, dots, after = term.partition("...")
        return [*before, *range(-spare * bool(dots), 0), *after]

    given, arrow, result = equation.replace(" ", "").partition("->")
    pairs = list(zip(given.split(","), operands, strict=True))
    spares = [x.ndim - len(term.replace("...", "")) for term, x in pairs]
    terms = [labelled(term, spare) for (term, _), spare in zip(pairs, spares, strict=True)]
    once = sorted(each for each in given if each.isalpha() and given.count(each) == 1)
    wanted = labelled(result if arrow else "..." + "".join(once), max(spares))
    labels = list(dict.fromkeys([*wanted, *(each for term in terms for each in term)]))

    def aligned(values: Any, term: list[Any]) -> Any:
        """With an axis for every label. A label that comes twice takes a diagonal."""
        axes = [labels.index(each) for each in term]
        missing = tuple({*range(len(labels))} - {*axes})
        return np.expand_dims(np.einsum(values, axes, sorted({*axes})), missing)

    y, *rest = (_moved(x, partial(aligned, term=t)) for x, t in zip(operands, terms, strict=True))
    summed = range(len(wanted), len(labels))
    while rest:
        other = rest.pop(0)
        y = _contracted(y, other, [at for at in summed if all(x.shape[at] == 1 for x in rest)])
    if left := [at for at in summed if y.shape[at] > 1]:
        y = _reduce(_sum, y, left)
    return y.moved(lambda ids: ids.reshape(ids.shape[: len(wanted)]))


def _contracted(a: Any, b: Any, axes: Sequence[int]) -> Any:
    """The product of arrays of one rank, summed over those of the axes that both of them have."""
    both = [at for at in range(a.ndim) if a.shape[at] > 1 < b.shape[at]]
    inner, batch = [at for at in both if at in axes], [at for at in both if at not in axes]
    if not inner:
        return _map(np.multiply, a, b)
    columns = [at for at in range(a.ndim) if a.shape[at] == 1 < b.shape[at]]
    rows = [at for at in range(a.ndim) if at not in both + columns]

    def matrix(values: Any, first: list[int], second: list[int]) -> Any:
        order = batch + first + second
        sizes = [math.prod(values.shape[at] for at in each) for each in (batch, first, second)]
        return np.moveaxis(values, order, range(len(order))).reshape(sizes[not batch :])

    left = _moved(a, partial(matrix, first=rows, second=inner))
    right = _moved(b, partial(matrix, first=inner, second=columns))
    y = _matmul(left, right) if isinstance(a, Traced) or isinstance(b, Traced) else left @ right
    order = batch + rows + columns + inner
    shape = [1 if at in inner else max(a.shape[at], b.shape[at]) for at in order]
    return _moved(y, lambda values: values.reshape(shape).transpose(np.argsort(order)))


def _channels(x: Any, values: Any) -> Any:
    """Values for each channel, shaped to broadcast."""
    return _moved(values, lambda each: each.reshape(-1, *[1] * (x.ndim - 2)))


def _batch_norm(
    x: Any,
    *given: Any,
    epsilon: float = 1e-5,
    momentum: float = 0,
    training_mode: int = 0,
    spatial: int = 1,
) -> Any:
    only("training_mode", training_mode, 0)
    only("spatial", spatial, 1)
    scale, shift, mean, variance = (_channels(x, each) for each in given)
    factor = _map(lambda gain, spread: gain / np.sqrt(spread + epsilon), scale, variance)
    return _map(lambda y, centre, gain, bias: (y - centre) * gain + bias, x, mean, factor, shift)


def _normalized(x: Traced, axes: Sequence[int], epsilon: float, centred: bool = True) -> list[Any]:
    """The result, and the mean and the inverse deviation that it came from."""
    mean = _reduce(_mean, x, axes)
    x = _map(np.subtract, x, mean) if centred else x
    inverse = _reduce(lambda y: 1 / np.sqrt(_mean(y * y) + epsilon), x, axes)
    return [_map(np.multiply, x, inverse), mean, inverse]


def _layer_norm(
    centred: bool,
    x: Traced,
    scale: Any,
    shift: Any = None,
    *,
    axis: int = -1,
    epsilon: float = 1e-5,
    stash_type: int = 1,
) -> list[Any]:
    y, *statistics = _normalized(x, range(x.ndim)[axis:], epsilon, centred)
    return [_map(lambda a, b, c: a * b + c, y, scale, 0 if shift is None else shift), *statistics]


def _instance_norm(x: Traced, scale: Any, shift: Any, *, epsilon: float = 1e-5) -> Any:
    y = _normalized(x, range(2, x.ndim), epsilon)[0]
    return _map(lambda a, b, c: a * b + c, y, _channels(x, scale), _channels(x, shift))


def _group_norm(
    x: Traced,
    scale: Any,
    shift: Any,
    *,
    num_groups: int,
    epsilon: float = 1e-5,
    stash_type: int = 1,
) -> Any:
    """Before opset 21, the scale and the shift have a value for each group."""
    groups = x.moved(lambda ids: ids.reshape(len(ids), num_groups, -1))
    y = _normalized(groups, [2], epsilon)[0].moved(lambda ids: ids.reshape(x.shape))
    spread = (_moved(each, lambda v: v.repeat(x.shape[1] // len(v))) for each in (scale, shift))
    return _map(lambda a, b, c: a * b + c, y, *(_channels(x, each) for each in spread))


def _lp_norm(x: Traced, *, axis: int = -1, p: int = 2) -> Any:
    only("p", p, 2, 1)
    norm = _reduce(_REDUCTIONS[f"L{p}"], x, [axis])
    return _map(lambda y, length: np.where(np.equal(length, 0), 0, y / length), x, norm)


_ELEMENTWISE: dict[str, Callable[..., Any]] = {
    **{name: getattr(np, kind) for name, kind in FUNCTIONS_OF_TWO.items()},
    "Pow": _power,
    "Neg": np.negative,
    "Atan": _atan,
    "IsNaN": np.isnan,
    "Where": np.where,
    "PRelu": lambda x, slope: np.maximum(x, 0) + slope * np.minimum(x, 0),
}
_REDUCTIONS: dict[str, Callable[..., Any]] = {
    "Sum": _sum,
    "Mean": _mean,
    "Max": partial(np.max, axis=-1, keepdims=True),
    "Min": partial(np.min, axis=-1, keepdims=True),
    "SumSquare": lambda x: _sum(x * x),
    "LogSum": lambda x: np.log(_sum(x)),
    "LogSumExp": _log_sum_exp,
    "L1": lambda x: _sum(abs(x)),
    "L2": lambda x: np.sqrt(_sum(x * x)),
}

OPERATORS: dict[str, Callable[..., Any]] = {
    **{name: partial(_map, function) for name, function in _ELEMENTWISE.items()},
    **{
        name: lambda x, _name=name, **given: _map(function_of(_name, **given), x)
        for name in FUNCTIONS_OF_ONE
    },
    **{f"Reduce{name}": partial(_reduce, function) for name, function in _REDUCTIONS.items()},
    **{kind.upper(): partial(recurrent, kind) for kind in ("rnn", "gru", "lstm")},
    "Sum": partial(_fold, np.add),
    "Max": partial(_fold, np.maximum),
    "Min": partial(_fold, np.minimum),
    "Mean": lambda *values: _map(np.divide, _fold(np.add, *values), len(values)),
    "Clip": _clip,
    "Gelu": _gelu,
    "Celu": lambda x, alpha=1: _map(lambda y: alpha * Function("elu", (1,))(y / alpha), x),
    "Swish": lambda x, alpha=1: _map(lambda y: y * Function("sigmoid")(alpha * y), x),
    "IsInf": _is_inf,
    "CumSum": _cumsum,
    "Cast": _cast,
    "Dropout": _dropout,
    "Shape": lambda x, start=0, end=None: np.array(x.shape[start:end], np.int64),
    "Size": lambda x: np.array(math.prod(x.shape), np.int64),
    "Slice": _slice,
    "Pad": _pad,
    "GatherElements": _gather_elements,
    "Resize": resize,
    "MaxPool": max_pool,
    "AveragePool": average_pool,
    "GlobalAveragePool": lambda x: _reduce(_mean, x, range(2, x.ndim)),
    "GlobalMaxPool": lambda x: _reduce(_REDUCTIONS["Max"], x, range(2, x.ndim)),
    "Softmax": partial(_softmax, "softmax"),
    "LogSoftmax": partial(_softmax, "log_softmax"),
    "MatMul": _matmul,
    "Gemm": _gemm,
    "Einsum": _einsum,
    "DFT": dft,
    "STFT": stft,
    "Conv": convolve,
    "ConvTranspose": convolve_transposed,
    "BatchNormalization": _batch_norm,
    "LayerNormalization": partial(_layer_norm, True),
    "RMSNormalization": partial(_layer_norm, False),
    "InstanceNormalization": _instance_norm,
    "GroupNormalization": _group_norm,
    "LpNormalization": _lp_norm,
}
