"""Convolution over time."""

from dflow._base import checks
from dflow._blueprint.layer import Layer
from dflow._layers.stepwise import activated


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
    sizes = {"width": width, "kernel": kernel, "stride": stride, "dilation": dilation}
    return activated("conv1d", name, **sizes, padding=padding, activation=activation)
