"""Convolutions within a step: each output's patch is gathered, and multiplied by the weights."""

from collections.abc import Sequence
from typing import Any

from dflow._exchange.building.builder import Array
from dflow._exchange.onnx.steps.arrays import ZERO, Step, Traced, need_size, shaped
from dflow._exchange.refusals import only
from dflow._exchange.tracing.layers import constant
from dflow._layers.arithmetic import numpy as np
from dflow._layers.arithmetic import parameter


def padded(ids: Array, margins: Any, mode: str = "constant", filler: int = ZERO) -> Any:
    """`margins` has a pair for each axis. A negative one crops."""
    margins = np.asarray(margins, np.int64).reshape(-1, 2)
    need_size((ids.shape + np.maximum(margins, 0).sum(axis=1)).tolist())
    ids = ids[tuple(slice(max(-a, 0), min(b, 0) or None) for a, b in margins)]
    if mode == "constant":
        return np.pad(ids, np.maximum(margins, 0), constant_values=filler)
    only("mode", mode, "reflect", "edge", "wrap")
    return np.pad(ids, np.maximum(margins, 0), mode)


def convolve(
    x: Traced,
    weight: Any,
    bias: Any = None,
    *,
    auto_pad: str = "NOTSET",
    dilations: Sequence[int] = (),
    group: int = 1,
    kernel_shape: object = None,
    pads: Sequence[int] = (),
    strides: Sequence[int] = (),
) -> Traced:
    weight, ones = constant(weight, "weight"), [1] * (x.ndim - 2)
    stride, dilation = np.array(strides or ones), np.array(dilations or ones)
    reach, sizes = (np.array(weight.shape[2:]) - 1) * dilation, np.array(x.shape[2:])
    margins = margins_of(auto_pad, pads, np.maximum(reach - (sizes - 1) % stride, 0))
    return _slide(x.step, x.ids, weight, bias, group, margins, stride, dilation)


def convolve_transposed(
    x: Traced,
    weight: Any,
    bias: Any = None,
    *,
    auto_pad: str = "NOTSET",
    dilations: Sequence[int] = (),
    group: int = 1,
    kernel_shape: object = None,
    output_padding: Sequence[int] = (),
    output_shape: Sequence[int] = (),
    pads: Sequence[int] = (),
    strides: Sequence[int] = (),
) -> Traced:
    """A convolution with the mirrored kernel, over the input with zeros between its values."""
    weight, ones = constant(weight, "weight"), np.ones(x.ndim - 2, int)
    stride, dilation = np.array(strides or ones), np.array(dilations or ones)
    reach, sizes = (np.array(weight.shape[2:]) - 1) * dilation, np.array(x.shape[2:])
    spread, extra = (sizes - 1) * stride + 1, np.array(output_padding or 0 * ones)
    surplus = spread + reach + extra - (output_shape[-len(ones) :] or sizes * stride)
    if output_shape and auto_pad != "SAME_UPPER":
        auto_pad = "SAME_LOWER"
    margins = reach[:, None] - margins_of(auto_pad, pads, np.maximum(surplus, 0))
    margins[:, 1] += extra + (np.maximum(-surplus, 0) if output_shape else 0)
    need_size(shape := [*x.shape[:2], *spread.tolist()])
    ids = np.full(shape, ZERO)
    ids[(..., *(slice(None, None, each) for each in stride))] = x.ids
    mirrored = np.flip(weight, tuple(range(2, x.ndim)))
    kernels = np.concatenate([part.swapaxes(0, 1) for part in np.split(mirrored, group)])
    return _slide(x.step, ids, kernels, bias, group, margins, ones, dilation)


def margins_of(auto_pad: str, pads: Sequence[int], total: Array) -> Any:
    """`total` is what the "same" kinds divide between the two ends."""
    only("auto_pad", auto_pad, "NOTSET", "VALID", "SAME_UPPER", "SAME_LOWER")
    if not auto_pad.startswith("SAME"):
        return np.reshape(pads or [0] * 2 * len(total), (2, -1)).T
    before = (total + (auto_pad == "SAME_LOWER")) // 2
    return np.stack([before, total - before], axis=1)


def patches_of(ids: Array, kernel: Sequence[int], stride: Array, dilation: Array) -> Any:
    """From `[rows, channels, *sizes]` to `[rows, channels, *positions, taps]`."""
    spans = (np.array(kernel) - 1) * dilation + 1
    patches = np.lib.stride_tricks.sliding_window_view(ids, spans, tuple(range(2, ids.ndim)))
    patches = patches[(..., *(slice(None, None, each) for each in (*stride, *dilation)))]
    need_size(patches.shape)
    return patches.reshape(*patches.shape[: ids.ndim], -1)


def _slide(
    step: Step,
    ids: Array,
    weight: Array,
    bias: Any,
    group: int,
    margins: Array,
    stride: Array,
    dilation: Array,
) -> Traced:
    ids = padded(ids, [(0, 0), (0, 0), *margins])
    # [rows, *positions, channels, taps]
    patches = np.moveaxis(patches_of(ids, weight.shape[2:], stride, dilation), 1, -2)
    weight = weight.reshape(len(weight), -1)
    bias = None if bias is None else constant(bias, "bias")
    if 1 < group == len(weight) == patches.shape[-2]:
        return Traced(step, np.moveaxis(_depthwise(step, patches, weight, bias), -1, 1))
    shifts = [None] * group if bias is None else np.split(bias, group)
    groups = zip(np.split(patches, group, -2), np.split(weight, group), shifts, strict=True)
    parts = [step.linear(part.reshape(*part.shape[:-2], -1), w, b) for part, w, b in groups]
    return Traced(step, np.moveaxis(np.concatenate(parts, axis=-1), -1, 1))


def _depthwise(step: Step, patches: Array, weight: Array, bias: Array | None) -> Any:
    """Each channel has a kernel of its own, so the sum of the taps is elementwise work."""
    name, (*positions, channels, taps) = step.name("depthwise"), patches.shape
    step.params[f"{name}.weight"] = weight.T[:, None]
    kernel, size = parameter((taps, 1, channels), name=f"{name}.weight"), patches.size // taps
    places = np.arange(size) % channels
    weights = shaped(kernel, weight.size)[
        ..., (channels * np.arange(taps)[:, None] + places).ravel()
    ]
    values = step.gather(np.moveaxis(patches, -1, 0))
    first, *rest = (
        values[..., at : at + size] * weights[..., at : at + size]
        for at in range(0, patches.size, size)
    )
    if bias is not None:
        step.params[f"{name}.bias"] = bias
        rest.append(parameter(channels, name=f"{name}.bias")[..., places])
    return step.new(sum(rest, first), [*positions, channels])
