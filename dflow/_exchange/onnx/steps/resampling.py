"""Pooling and resizing within a step."""

from collections.abc import Sequence
from typing import Any

from dflow._base.errors import UnsupportedError
from dflow._exchange.building.builder import Array
from dflow._exchange.onnx.operators import integers
from dflow._exchange.onnx.steps.arrays import ZERO, Traced, need_size
from dflow._exchange.onnx.steps.convolution import margins_of, padded, patches_of
from dflow._exchange.refusals import only
from dflow._exchange.tracing.layers import constant
from dflow._layers.arithmetic import numpy as np

# In place of ids: the padding that a pool asks for, and what `ceil_mode` adds beyond that.
_PADDING, _BEYOND = -1, -2


def _windows(
    x: Traced,
    *,
    kernel_shape: Sequence[int],
    auto_pad: str = "NOTSET",
    ceil_mode: int = 0,
    dilations: Sequence[int] = (),
    pads: Sequence[int] = (),
    strides: Sequence[int] = (),
) -> Any:
    """The ids as `[rows, channels, *positions, taps]`."""
    ones, sizes = [1] * (x.ndim - 2), np.array(x.shape[2:])
    stride, dilation = np.array(strides or ones), np.array(dilations or ones)
    reach = (np.array(kernel_shape) - 1) * dilation
    margins = margins_of(auto_pad, pads, np.maximum(reach - (sizes - 1) % stride, 0))
    last = sizes + margins.sum(axis=1) - reach - 1
    extra = -last % stride * ceil_mode
    extra[last + extra >= sizes + margins[:, 0]] = 0  # No window starts in the padding.
    if extra.any():
        only("ceil_mode=1 with auto_pad", auto_pad, "NOTSET")
    ids = padded(x.ids, [(0, 0), (0, 0), *margins], filler=_PADDING)
    ids = padded(ids, [(0, each) for each in (0, 0, *extra)], filler=_BEYOND)
    windows = patches_of(ids, kernel_shape, stride, dilation)
    if (windows < 0).all(axis=-1).any():
        raise UnsupportedError("one of its windows holds only padding.")
    return windows


def max_pool(x: Traced, *, num_outputs: int, storage_order: int = 0, **options: Any) -> Traced:
    """A value of the window stands in for its padding."""
    only("number of outputs", num_outputs, 1)
    ids = _windows(x, **options)
    ids = np.where(ids < 0, ids.max(axis=-1, keepdims=True), ids)
    return Traced(x.step, x.step.by_rows(lambda y: np.max(y, axis=-1, keepdims=True), ids)[..., 0])


def average_pool(x: Traced, *, count_include_pad: int = 0, **options: Any) -> Any:
    ids = _windows(x, **options)
    if count_include_pad and (ids == _BEYOND).any():
        raise UnsupportedError(
            "with ceil_mode=1 and count_include_pad=1, ONNX and ONNX Runtime divide its last "
            "window by different numbers. Export it with one of them turned off."
        )
    counts = ((ids >= 0) | bool(count_include_pad)).sum(axis=-1)
    totals = x.step.by_rows(lambda y: np.sum(y, axis=-1, keepdims=True), np.maximum(ids, ZERO))
    return x.step.elementwise(np.divide, Traced(x.step, totals[..., 0]), counts)


def resize(
    x: Traced,
    roi: Any = None,
    scales: Any = None,
    sizes: Any = None,
    *,
    antialias: int = 0,
    axes: Sequence[int] = (),
    coordinate_transformation_mode: str = "half_pixel",
    cubic_coeff_a: float = 0,
    exclude_outside: int = 0,
    extrapolation_value: float = 0,
    keep_aspect_ratio_policy: str = "stretch",
    mode: str = "nearest",
    nearest_mode: str = "round_prefer_floor",
) -> Traced:
    only("mode", mode, "nearest", "linear")
    only("antialias", antialias, 0)
    only("keep_aspect_ratio_policy", keep_aspect_ratio_policy, "stretch")
    if scales is None and sizes is None:
        raise UnsupportedError("dflow has it only from opset 11. Use onnx.version_converter.")
    axes = axes or range(x.ndim)
    old = np.array([x.shape[axis] for axis in axes], np.float32)
    if counts := integers(sizes):
        factors = np.array(counts, np.float32) / old
    else:
        factors = constant(scales, "scales").astype(np.float32)
        counts = integers(old * factors)
    for axis, count, factor in zip(axes, counts, factors, strict=True):
        size = x.shape[axis]
        need_size([x.ids.size // size, count])
        places = _places(coordinate_transformation_mode, size, count, factor)
        if mode == "nearest":
            only("nearest_mode", nearest_mode, *_ROUNDINGS)
            places = _ROUNDINGS[nearest_mode](places)
        x = _interpolated(x, axis % x.ndim, np.clip(places, 0, size - 1))
    return x


_ROUNDINGS: dict[str, Any] = {
    "round_prefer_floor": lambda places: np.ceil(places - 0.5),
    "round_prefer_ceil": lambda places: np.floor(places + 0.5),
    "floor": np.floor,
    "ceil": np.ceil,
}


def _places(kind: str, size: int, count: int, factor: Any) -> Any:
    """Where each output lies among the inputs. Float32 settles ties as ONNX Runtime does."""
    at = np.arange(count, dtype=np.float32)
    centres = (at + 0.5) / factor - 0.5
    kinds = {
        "half_pixel": centres,
        "pytorch_half_pixel": centres * (count > 1),
        "asymmetric": at / factor,
        "align_corners": at * (size - 1) / max(count - 1, 1),
    }
    only("coordinate_transformation_mode", kind, *kinds)
    disputed = kind == "align_corners" or count in (size, int(kind == "pytorch_half_pixel"))
    if disputed and not np.isclose(size * factor, count):
        raise UnsupportedError(
            f"its scale makes {size} values into {size * factor:.4g}, which runtimes treat in "
            "different ways. Export it with sizes instead."
        )
    return kinds[kind]


def _interpolated(x: Traced, axis: int, places: Array) -> Any:
    low, high = (
        Traced(x.step, x.ids.take(each(places).astype(int), axis)) for each in (np.floor, np.ceil)
    )
    share = (places % 1).reshape(-1, *[1] * (x.ndim - 1 - axis))
    if not share.any():
        return low
    return x.step.elementwise(lambda a, b, s, t: a * s + b * t, low, high, 1 - share, share)
