"""Convolution over time."""

from functools import partial
from typing import Any

import numpy as np

from dflow._base import checks
from dflow._blueprint.layer import Layer, define, need_sequence
from dflow._blueprint.node import Outline, Parameter, Shape
from dflow._layers.stepwise import optional_activation


@checks.public
def conv1d(
    width: int,
    kernel: int,
    *,
    stride: int = 1,
    dilation: int = 1,
    padding: str = "causal",
    activation: str | None = None,
    name: str | None = None,
) -> Layer:
    """A convolution over `kernel` steps: `[batch, time, inputs]` to `[batch, time', width]`.

    padding: "causal" sees only the past, and "same" both sides, with any odd zero at the end; both
    give `ceil(time / stride)` steps. "valid" gives only the windows that lie within the sequence.

    >>> pipe(d.sequence(12), d.conv1d(32, 3, dilation=2, activation="relu")).width
    32
    """
    kernel = checks.count("conv1d: kernel", kernel)
    return define(
        "conv1d",
        name,
        _convolution,
        width=checks.count("conv1d: width", width),
        kernel=kernel,
        stride=checks.count("conv1d: stride", stride),
        dilation=checks.count("conv1d: dilation", dilation, most=checks.MAX_SIZE // kernel),
        padding=checks.choice("conv1d: padding", padding, ("causal", "same", "valid")),
        activation=optional_activation("conv1d", activation),
    )


def _convolution(
    subject: str,
    x: Shape,
    width: int,
    kernel: int,
    stride: int,
    dilation: int,
    padding: str,
    **_: object,
) -> Outline:
    need_sequence(subject, x)
    reach = (kernel - 1) * dilation
    fan = x.width * kernel
    needs_whole = None
    if reach and padding != "causal":
        needs_whole = "looks ahead in time"
    elif stride > 1:
        needs_whole = "skips steps"
    return Outline(
        Shape(True, width),
        {
            "weight": Parameter((width, x.width, kernel), fan=fan),
            "bias": Parameter((width,), fan=fan),
        },
        {"history": (reach, x.width)} if reach and padding == "causal" else {},
        partial(_lengths, reach if padding == "valid" else 0, stride),
        needs_whole,
    )


def _lengths(lost: int, stride: int, lengths: Any) -> Any:
    return (np.maximum(lengths - lost, 0) + stride - 1) // stride
