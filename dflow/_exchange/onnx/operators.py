"""What each ONNX operator does to a traced tensor: inputs by position, and attributes by name.

Older opsets give as an attribute what newer ones give as an input, so one parameter takes both.
"""

import math
from collections.abc import Callable, Sequence
from functools import partial, reduce
from typing import Any

import numpy as np
from onnx import TensorProto

from dflow._base.errors import UnsupportedError
from dflow._blueprint.blueprint import FUNCTIONS
from dflow._exchange.building.builder import Array
from dflow._exchange.building.functions import Function
from dflow._exchange.onnx.recurrent import ACTIVATIONS, recurrent
from dflow._exchange.refusals import only
from dflow._exchange.tracing import joins, layers
from dflow._exchange.tracing.joins import Value, combine
from dflow._exchange.tracing.layers import constant
from dflow._exchange.tracing.tensor import Tensor


def shortest(value: float) -> float:
    """The shortest decimal that gives the same float32."""
    return float(str(np.float32(value)))


def integers(values: object) -> list[int]:
    return [] if values is None else [int(each) for each in constant(values, "shape").flat]


def _reshape(x: Tensor, shape: Value, allowzero: int = 0) -> Tensor:
    sizes = enumerate(integers(shape))
    return x.reshape([size if size or allowzero else x.shape[axis] for axis, size in sizes])


def _flatten(x: Tensor, axis: int = 1) -> Tensor:
    return x.reshape([math.prod(x.shape[:axis]), -1])


def _squeeze(x: Tensor, axes: Any = None) -> Tensor:
    ones = [axis for axis, size in enumerate(x.shape) if size == 1]
    chosen = sorted(axis % x.ndim for axis in integers(axes) or ones)
    return reduce(Tensor.squeeze, chosen[::-1], x)


def _unsqueeze(x: Tensor, axes: Any) -> Tensor:
    rank = x.ndim + len(integers(axes))
    return reduce(Tensor.unsqueeze, sorted(axis % rank for axis in integers(axes)), x)


def _slice(x: Tensor, starts: Any, ends: Any, axes: Any = None, steps: Any = None) -> Tensor:
    starts = integers(starts)
    parts = map(slice, starts, integers(ends), integers(steps) or [1] * len(starts))
    for axis, part in zip(integers(axes) or range(len(starts)), parts, strict=True):
        early = part.step < 0 and part.start < -x.shape[axis]  # Python would then take nothing.
        x = x.slice(axis, slice(0, part.stop, part.step) if early else part)
    return x


def _split(x: Tensor, split: Any = None, *, axis: int = 0, num_outputs: int) -> list[Tensor]:
    equal = [math.ceil(x.shape[axis] / num_outputs)] * num_outputs
    return x.split(axis, integers(split) or equal)


def _gather(x: Value, indices: Value, axis: int = 0) -> Tensor:
    if isinstance(indices, Tensor):
        only("axis", axis, 0)
        return layers.embed(indices, x)
    assert isinstance(x, Tensor)
    if axis == 0 and len(x.axes[0]) == 2 and indices.shape == (x.axes[0][0].size,):
        # PyTorch's x[arange(rows), steps], with the rows laid end to end.
        rows, steps = (each.size for each in x.axes[0])
        own = (indices - steps * np.arange(rows))[:, None]
        return joins.gather(x.reshape([rows, steps, *x.shape[1:]]), 1, own).squeeze(1)
    return x.take(axis, indices) if indices.ndim else x.select(axis, int(indices))


def _gather_nd(x: Tensor, indices: Value, batch_dims: int = 0) -> Tensor:
    """Steps that each row picks for itself."""
    indices = constant(indices, "indices")
    only("batch_dims", batch_dims, 1)
    only("index depth", indices.shape[-1], 1)
    picked = joins.gather(x, 1, indices.reshape(len(indices), -1))
    return picked.reshape([*indices.shape[:-1], *x.shape[2:]])


def _reverse(x: Tensor, lengths: Value, batch_axis: int = 1, time_axis: int = 0) -> Tensor:
    if x.shape[time_axis] == 1:
        return x
    steps, counts = np.arange(x.shape[time_axis]), constant(lengths, "lengths")[:, None]
    indices = np.where(steps < counts, counts - 1 - steps, steps)
    return joins.gather(x, time_axis, indices if time_axis else indices.T)


def _pad(
    x: Tensor, pads: Any, value: Any = None, axes: Any = None, *, mode: str = "constant"
) -> Tensor:
    margins = [(0, 0)] * x.ndim
    pairs = np.reshape(integers(pads), (2, -1)).T.tolist()
    for axis, pair in zip(integers(axes) or range(x.ndim), pairs, strict=True):
        margins[axis] = tuple(pair)
    return layers.pad(x, margins, mode, value)


def _convolve(
    x: Tensor,
    weight: Value,
    bias: Value | None = None,
    *,
    auto_pad: str = "NOTSET",
    dilations: Sequence[int] = (1, 1),
    group: int = 1,
    kernel_shape: object = None,
    pads: Sequence[int] = (0, 0, 0, 0),
    strides: Sequence[int] = (1, 1),
) -> Tensor:
    """TensorFlow writes one over time as one over an image of height 1."""
    only("group", group, 1)
    only("auto_pad", auto_pad, "NOTSET", "VALID", "SAME_UPPER")
    weight, rank = constant(weight, "weight"), x.ndim - 2
    along = int(rank == 2 and not x.axes[2] and x.shape[2] == 1)
    before, after = pads[:rank], pads[rank : 2 * rank]
    if rank > 1:
        flat = 1 - along
        if rank > 2 or weight.shape[2 + flat] > 1 or before[flat] or after[flat]:
            raise UnsupportedError("it is over two axes or more, and dflow has only conv1d.")
        x, weight = x.squeeze(2 + flat), weight.squeeze(2 + flat)
    margins = None if auto_pad == "SAME_UPPER" else (before[along], after[along])
    y = layers.convolve(x, weight, bias, strides[along], dilations[along], margins)
    return y.unsqueeze(3 - along) if rank > 1 else y


def _gemm(
    a: Value,
    b: Value,
    c: Value | None = None,
    *,
    alpha: float = 1,
    beta: float = 1,
    transA: int = 0,
    transB: int = 0,
) -> Tensor:
    weight = constant(b, "second factor")
    weight = weight if alpha == 1 else alpha * weight
    y = layers.linear(a.transpose([1, 0]) if transA else a, weight if transB else weight.T, None)
    return y if c is None else combine("add", y, combine("multiply", c, beta))


def _reduce(
    kind: str, x: Tensor, axes: Any = None, *, keepdims: int = 1, noop_with_empty_axes: int = 0
) -> Tensor:
    if noop_with_empty_axes and not integers(axes):
        return x.map(Function("abs")) if kind == "norm" else x
    return layers.summarise(x, kind, integers(axes), bool(keepdims))


def _cumulate(x: Tensor, axis: Any, exclusive: int = 0, reverse: int = 0) -> Tensor:
    only("exclusive or reverse", exclusive or reverse, 0)
    return x.map(partial(FUNCTIONS["cumsum"], axis=-1), *integers(axis))


def _softmax(kind: str, x: Tensor, axis: int | None = None, *, flattens: bool) -> Tensor:
    """Before opset 13 it ran over all the axes from one on."""
    if not flattens:
        return layers.softmax(kind, x, -1 if axis is None else axis)
    flat = _flatten(x, 1 if axis is None else axis)
    return flat.map(Function(kind), 1).reshape(x.shape)


def function_of(name: str, **given: float) -> Function:
    kind, *defaults = FUNCTIONS_OF_ONE[name]
    names = ("alpha", "gamma" if kind == "selu" else "beta")
    return Function(kind, tuple(map(given.get, names, defaults)))


def _activate(name: str, x: Tensor, **given: float) -> Tensor:
    return x.map(function_of(name, **given))


def _layer_norm(
    x: Tensor,
    scale: Any,
    shift: Any = None,
    *,
    axis: int = -1,
    epsilon: float = 1e-5,
    stash_type: int = 1,
) -> Tensor:
    only("axis", axis, -1, x.ndim - 1)
    scale, shift = constant(scale, "scale"), constant(0 if shift is None else shift, "bias")
    scale, shift = (np.broadcast_to(each, x.shape[-1]) for each in (scale, shift))
    return x.map(lambda each: x.trace.builder.layer_norm(each, epsilon, scale, shift), -1)


def _rms_norm(
    x: Tensor, scale: Any, *, axis: int = -1, epsilon: float = 1e-5, stash_type: int = 1
) -> Tensor:
    only("axis", axis, -1, x.ndim - 1)
    return combine(
        "multiply", x.map(lambda each: x.trace.builder.rms_norm(each, epsilon, 1), -1), scale
    )


def _standardize(x: Tensor, epsilon: Value | float, *, axes: Sequence[int]) -> Tensor:
    axis, *others = sorted(axes, key=lambda each: -x.shape[each])
    if any(x.shape[each] > 1 for each in others):
        raise UnsupportedError("it normalises over more than the columns.")
    small = shortest(constant(epsilon, "epsilon").item())
    return x.map(lambda each: x.trace.builder.layer_norm(each, small), axis)


def _standardize_steps(
    x: Tensor,
    scale: Array,
    shift: Array,
    count: Array,
    *,
    axes: Sequence[int],
    epsilon: float = 1e-5,
) -> Tensor:
    plain = (scale == 1).all() and not shift.any() and count * x.shape[1] == math.prod(x.shape)
    if not plain or list(axes) != [0, *range(2, x.ndim)]:
        raise UnsupportedError("it normalises by the statistics of the batch.")
    return _standardize(x, epsilon, axes=axes)


def _batch_norm(x: Tensor, *given: Value, epsilon: float = 1e-5, **attributes: Any) -> Tensor:
    only("training_mode", attributes.get("training_mode", 0), 0)
    only("spatial", attributes.get("spatial", 1), 1)
    scale, shift, mean, variance = (constant(each, "statistics") for each in given)
    statistics = (mean, variance, epsilon, scale, shift)
    return x.map(lambda each: x.trace.builder.batch_norm(each, *statistics), 1)


def _dropout(x: Tensor, ratio: object = None, training: object = False, seed: int = 0) -> Tensor:
    only("training_mode", bool(training), False)
    return x


def _lp_normalization(x: Tensor, axis: int = -1, p: int = 2) -> Tensor:
    only("p", p, 2)
    return x.map(x.trace.builder.unit_norm, axis)


FUNCTIONS_OF_ONE: dict[str, tuple[Any, ...]] = {
    **ACTIVATIONS,
    **{name: (name.lower(),) for name in ("Abs", "Erf", "Exp", "Log", "Sqrt", "Sin", "Cos")},
    **{name: (name.lower(),) for name in ("Sign", "Reciprocal")},
    "Not": ("logical_not",),
    "HardSwish": ("hard_silu",),
    "Mish": ("mish",),
    "Selu": ("selu", 1.6732632423543772, 1.0507009873554805),
}

# With their names in NumPy. Truth values are 0 and 1.
FUNCTIONS_OF_TWO = {
    **{"Add": "add", "Sub": "subtract", "Mul": "multiply", "Div": "divide", "Pow": "power"},
    **{"Less": "less", "LessOrEqual": "less_equal", "Equal": "equal", "Xor": "not_equal"},
    **{"Greater": "greater", "GreaterOrEqual": "greater_equal", "And": "multiply", "Or": "maximum"},
}

OPERATORS: dict[str, Callable[..., Any]] = {
    "Identity": lambda x: x,
    "Dropout": _dropout,
    "Cast": lambda x, to, **_: x.cast(to not in (TensorProto.FLOAT, TensorProto.DOUBLE)),
    "Shape": lambda x, start=0, end=None: np.array(x.shape[start:end], np.int64),
    "Size": lambda x: np.array(math.prod(x.shape), np.int64),
    "Reshape": _reshape,
    "Flatten": _flatten,
    "Squeeze": _squeeze,
    "Unsqueeze": _unsqueeze,
    "Transpose": lambda x, perm=None: x.transpose(perm or range(x.ndim)[::-1]),
    "Expand": lambda x, shape: x.expand(integers(shape)),
    "Tile": lambda x, repeats: x.tile(integers(repeats)),
    "Slice": _slice,
    "Split": _split,
    "Concat": lambda *values, axis: joins.concat(values, axis),
    "Gather": _gather,
    "GatherElements": lambda x, at, axis=0: joins.gather(x, axis, constant(at, "indices")),
    "GatherND": _gather_nd,
    "ReverseSequence": _reverse,
    "Pad": _pad,
    **{name: partial(combine, kind) for name, kind in FUNCTIONS_OF_TWO.items()},
    "Sum": lambda *values: reduce(partial(combine, "add"), values),
    "Max": lambda *values: reduce(partial(combine, "maximum"), values),
    "Min": lambda *values: reduce(partial(combine, "minimum"), values),
    "Neg": lambda x: combine("multiply", x, -1),
    "Where": joins.where,
    "MatMul": layers.matmul,
    "Gemm": _gemm,
    "Conv": _convolve,
    **{kind.upper(): partial(recurrent, kind) for kind in ("rnn", "gru", "lstm")},
    "ReduceMean": partial(_reduce, "mean"),
    "ReduceSum": partial(_reduce, "sum"),
    "ReduceMax": partial(_reduce, "max"),
    "ReduceMin": partial(_reduce, "min"),
    "ReduceL2": partial(_reduce, "norm"),
    "GlobalAveragePool": lambda x: _reduce("mean", x, range(2, x.ndim)),
    "GlobalMaxPool": lambda x: _reduce("max", x, range(2, x.ndim)),
    **{name: partial(_activate, name) for name in FUNCTIONS_OF_ONE},
    "Clip": layers.clamp,
    "CumSum": _cumulate,
    "Gelu": layers.gelu,
    "Softmax": partial(_softmax, "softmax"),
    "LogSoftmax": partial(_softmax, "log_softmax"),
    "LayerNormalization": _layer_norm,
    "RMSNormalization": _rms_norm,
    "Standardize": _standardize,
    "StandardizeSteps": _standardize_steps,
    "BatchNormalization": _batch_norm,
    "LpNormalization": _lp_normalization,
}
