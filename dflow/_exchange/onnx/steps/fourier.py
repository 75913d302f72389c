"""Fourier transforms within a step, as products with matrices that are not trained."""

from typing import Any

import numpy as np

from dflow._base.errors import UnsupportedError
from dflow._exchange.building.builder import Array
from dflow._exchange.building.marks import untrained
from dflow._exchange.onnx.operators import integers
from dflow._exchange.onnx.steps.arrays import Step, Traced, need_size
from dflow._exchange.tracing.layers import constant


def dft(
    x: Traced,
    length: Any = None,
    axis: Any = None,
    *,
    usual_axis: int,
    inverse: int = 0,
    onesided: int = 0,
) -> Traced:
    (axis,) = integers(axis) or [usual_axis]
    ids, real = np.moveaxis(x.ids, axis, -2), bool(inverse and onesided)
    (size,) = integers(length) or [2 * (ids.shape[-2] - 1) if real else ids.shape[-2]]
    ids = ids[..., : size // 2 + 1 if real else size, :]
    taken = np.arange(ids.shape[-2])
    # Each frequency of a half spectrum stands for its mirror image too, unless it is its own.
    gains = np.where(real & (2 * taken % size > 0), 2, 1) / (size if inverse else 1)
    y = _transform(x.step, ids, size, gains, inverse, onesided)
    return Traced(x.step, np.moveaxis(y, -2, axis))


def stft(x: Traced, hop: Any, window: Any = None, length: Any = None, *, onesided: int = 1) -> Any:
    (size,) = integers(length) or [x.shape[1] if window is None else window.shape[0]]
    frames = np.lib.stride_tricks.sliding_window_view(x.ids, size, 1)[:, :: integers(hop)[0]]
    need_size(frames.shape)
    gains = np.ones(size) if window is None else constant(window, "window")
    return Traced(x.step, _transform(x.step, frames.swapaxes(2, 3), size, gains, 0, onesided))


def _transform(step: Step, ids: Array, size: int, gains: Array, inverse: int, onesided: int) -> Any:
    """`ids` is `[..., values, 1 or 2]`, where 2 is a real and an imaginary part."""
    *rows, taken, parts = ids.shape
    if onesided and parts != 1 + inverse:
        raise UnsupportedError("a one-sided transform goes between real and complex values.")
    count = size // 2 + 1 if onesided and not inverse else size
    kept = 1 if onesided and inverse else 2
    need_size([count, kept, taken, parts])
    need_size([*rows, count, kept])
    turns = np.outer(range(count), range(taken)) % size / size
    waves = gains * np.exp((2j if inverse else -2j) * np.pi * turns)
    waves = np.stack([waves, 1j * waves][:parts], axis=-1).reshape(count, -1)
    # Rounding keeps zeros exact, such as the imaginary part at the highest frequency.
    matrix = np.stack([waves.real, waves.imag][:kept], axis=1).round(14).astype(np.float32)
    y = step.linear(ids.reshape(*rows, -1), untrained(matrix.reshape(count * kept, -1)), None)
    return y.reshape(*rows, count, kept)
