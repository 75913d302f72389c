"""Descriptors as values. Python checks names and types; Java checks the rest, on first use."""

from collections.abc import Collection, Iterable, Mapping
from dataclasses import dataclass, replace
from types import MappingProxyType
from typing import Any, TypeVar

from dflow._base import checks
from dflow._base.errors import OptionError
from dflow._jvm import bridge

Kind = TypeVar("Kind")

DTYPES = ("float32", "bfloat16", "uint8")
CELLS = ("vanilla_rnn", "lstm", "gru", "lbr_gru", "augru", "lbr_augru")
PROPAGATIONS = ("forward_inference", "forward_training")
DIRECTIONS = ("left2right", "right2left", "bidirectional_concat", "bidirectional_sum")
ACTIVATIONS = ("tanh", "relu", "logistic")
TENSORS = (
    *("src_layer", "src_iter", "src_iter_c", "attention"),
    *("weights_layer", "weights_iter", "weights_peephole", "weights_projection", "bias"),
    *("dst_layer", "dst_iter", "dst_iter_c"),
)
GRADIENTS = tuple(f"diff_{name}" for name in TENSORS)


def _checked(kind: type[Kind]) -> type[Kind]:
    """Makes a call of the class with the wrong arguments an OptionError."""
    kind.__init__ = checks.public(kind.__init__)  # type: ignore[method-assign]
    return kind


@_checked
@dataclass(frozen=True, repr=False)
class MemoryDescriptor:
    """A tensor's `dims`, `dtype`, and `format` or `strides`. Make one with `memory_descriptor`.

    >>> tensor = dnnl.memory_descriptor((5, 2, 3), "tnc")  # [steps, rows, width]
    >>> tensor.dims, tensor.dtype, tensor.format, tensor.strides
    ((5, 2, 3), 'float32', 'tnc', None)
    """

    dims: tuple[int, ...]
    dtype: str
    format: str | None
    strides: tuple[int, ...] | None

    def __repr__(self) -> str:
        layout = repr(self.format) if self.strides is None else f"strides={self.strides}"
        return f"memory_descriptor({self.dims}, {layout}, dtype={self.dtype!r})"


@_checked
@dataclass(frozen=True, repr=False)
class RnnDescriptor:
    """A recurrent operation of fixed sizes. Make one with `rnn_forward` or `rnn_backward`.

    >>> x = dnnl.memory_descriptor((5, 2, 3), "tnc")  # [steps, rows, width]
    >>> operation = dnnl.rnn_forward("gru", src_layer=x)
    >>> operation.cell, operation.propagation, dict(operation.tensors) == {"src_layer": x}
    ('gru', 'forward_inference', True)
    """

    cell: str
    propagation: str
    direction: str
    activation: str | None
    alpha: float
    hint: "RnnDescriptor | None"
    _tensors: tuple[tuple[str, MemoryDescriptor], ...]

    @property
    def tensors(self) -> Mapping[str, MemoryDescriptor]:
        """The memory descriptors that were given, by name."""
        return MappingProxyType(dict(self._tensors))

    def __repr__(self) -> str:
        tensors = ", ".join(f"{name}={list(each.dims)}" for name, each in self._tensors)
        return f"RnnDescriptor({self.cell} {self.propagation} {self.direction}: {tensors})"


def call(method: str, *arguments: Any) -> Any:
    return bridge.call(f"dnnl.EngineBridge.{method}", *arguments)


def java_tensor(tensor: MemoryDescriptor) -> Any:
    return call("memoryDescriptor", tensor.dims, tensor.dtype, tensor.format, tensor.strides)


def java_operation(rnn: RnnDescriptor) -> Any:
    tensors = list(rnn.tensors), [java_tensor(each) for each in rnn.tensors.values()]
    if rnn.hint is not None:
        return call("backward", java_operation(rnn.hint), *tensors)
    options = rnn.cell, rnn.propagation, rnn.direction, rnn.activation, rnn.alpha
    return call("forward", *options, *tensors)


def need_descriptor(subject: str, value: object) -> MemoryDescriptor:
    return checks.instance(subject, value, MemoryDescriptor, "Write memory_descriptor(dims, ...).")


def check_names(subject: str, given: Iterable[str], known: Collection[str]) -> None:
    for name in given:
        if name not in known:
            raise OptionError(f"{subject} has no argument {name!r}. {checks.hint(name, known)}")


@checks.public
def memory_descriptor(
    dims: Iterable[int],
    format: str | None = None,
    *,
    strides: Iterable[int] | None = None,
    dtype: str = "float32",
) -> MemoryDescriptor:
    """Describes a tensor.

    dims: the logical dimensions, such as `[steps, rows, width]`. Their order does not depend on
    the layout.
    format: a tag such as "tnc", or "any" for oneDNN to choose.
    strides: in place of a format, one for each dimension, counted in values.
    dtype: "float32", "bfloat16", or "uint8" for workspaces and scratchpads.

    >>> dnnl.memory_descriptor((5, 2, 3), "ntc").dims
    (5, 2, 3)
    """
    if (format is None) == (strides is None):
        raise OptionError(
            "memory_descriptor takes a format, such as 'tnc' or 'any', or else strides: "
            f"got {'neither' if format is None else 'both'}."
        )
    return MemoryDescriptor(
        _sizes("dims", dims),
        checks.choice("memory_descriptor: dtype", dtype, DTYPES),
        None if format is None else checks.name("memory_descriptor: format", format),
        None if strides is None else _sizes("strides", strides),
    )


@checks.public
def rnn_forward(
    cell: str,
    *,
    propagation: str = "forward_inference",
    direction: str = "left2right",
    activation: str | None = None,
    alpha: float = 0.0,
    **tensors: MemoryDescriptor | None,
) -> RnnDescriptor:
    """Describes the forward pass of a recurrent stack.

    cell: "vanilla_rnn", "lstm", "gru", "lbr_gru", "augru" or "lbr_augru".
    propagation: "forward_inference", or "forward_training" to fill a workspace.
    direction: "left2right", "right2left", "bidirectional_concat" or "bidirectional_sum".
    activation: of a vanilla_rnn, "tanh" (the default), "logistic", or "relu" with slope `alpha`.
    tensors: as below, for T steps, N rows, I inputs, H units, a projection to P (H if none), L
    layers, D directions and G gates. One that is None is absent.

        src_layer               [T, N, I]
        dst_layer               [T, N, P], or 2P for concatenated directions
        weights_layer           [L, D, I, G, H]
        weights_iter            [L, D, P, G, H]
        bias                    [L, D, G, H], or G + 1 for "lbr_gru" and "lbr_augru"
        src_iter, dst_iter      [L, D, N, P], each optional
        src_iter_c, dst_iter_c  [L, D, N, H], with those in an LSTM
        weights_peephole        [L, D, 3, H], optional in an LSTM
        weights_projection      [L, D, H, P], optional in an LSTM
        attention               [T, N, 1], in an AUGRU

    >>> operation = dnnl.rnn_forward(
    ...     "lstm",
    ...     src_layer=dnnl.memory_descriptor((5, 2, 3), "tnc"),
    ...     weights_layer=dnnl.memory_descriptor((1, 1, 3, 4, 8), "any"),
    ...     weights_iter=dnnl.memory_descriptor((1, 1, 8, 4, 8), "any"),
    ...     bias=dnnl.memory_descriptor((1, 1, 4, 8), "ldgo"),
    ...     dst_layer=dnnl.memory_descriptor((5, 2, 8), "tnc"),
    ... )
    >>> with d.scope() as scope:
    ...     dnnl.engine(scope).primitive_descriptor(operation).layouts["dst_layer"]
    memory_descriptor((5, 2, 8), 'tnc', dtype='float32')
    """
    if activation is not None:
        activation = checks.choice("rnn_forward: activation", activation, ACTIVATIONS)
    cell = checks.choice("rnn_forward: cell", cell, CELLS)
    return RnnDescriptor(
        cell,
        checks.choice("rnn_forward: propagation", propagation, PROPAGATIONS),
        checks.choice("rnn_forward: direction", direction, DIRECTIONS),
        activation or ("tanh" if cell == "vanilla_rnn" else None),
        checks.number("rnn_forward: alpha", alpha),
        None,
        _tensors("rnn_forward", tensors, TENSORS),
    )


@checks.public
def rnn_backward(hint: RnnDescriptor, **tensors: MemoryDescriptor | None) -> RnnDescriptor:
    """Describes the backward pass of `hint`, a forward pass in training.

    tensors: a float32 `diff_*` for each of the hint's, of the same dimensions: `diff_src_layer` is
    `[T, N, I]`, and so on. The forward tensors are the hint's, but the weight matrices have format
    "any" unless they are given again: backward wants other layouts.

    >>> x = dnnl.memory_descriptor((5, 2, 3), "tnc")
    >>> w = dnnl.memory_descriptor((1, 1, 3, 1, 3), "any")
    >>> b = dnnl.memory_descriptor((1, 1, 1, 3), "ldgo")
    >>> tensors = dict(src_layer=x, weights_layer=w, weights_iter=w, bias=b, dst_layer=x)
    >>> forward = dnnl.rnn_forward("vanilla_rnn", propagation="forward_training", **tensors)
    >>> backward = dnnl.rnn_backward(forward, **{f"diff_{key}": tensors[key] for key in tensors})
    >>> with d.scope() as scope:
    ...     dnnl.engine(scope).primitive_descriptor(backward).layouts["diff_bias"].dims
    (1, 1, 1, 3)
    """
    if not isinstance(hint, RnnDescriptor) or hint.hint is not None:
        raise checks.refuse("rnn_backward: hint", "a descriptor from rnn_forward", hint)
    given = _tensors("rnn_backward", tensors, TENSORS + GRADIENTS)
    return replace(hint, propagation="backward", hint=hint, _tensors=given)


def _sizes(name: str, values: object) -> tuple[int, ...]:
    subject = f"memory_descriptor: {name}"
    return tuple(
        checks.count(f"Each of {subject}", each, most=4 * checks.MAX_SIZE)
        for each in checks.items(subject, values, "whole numbers")
    )


def _tensors(
    subject: str, given: Mapping[str, object], known: tuple[str, ...]
) -> tuple[tuple[str, MemoryDescriptor], ...]:
    check_names(subject, given, known)
    return tuple(
        (name, need_descriptor(f"{subject}: {name}", given[name]))
        for name in known
        if given.get(name) is not None
    )
