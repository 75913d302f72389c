"""What the plots share. matplotlib is imported only when one is drawn."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import NDArray

from dflow._base import checks
from dflow._base.arrays import as_array, as_real
from dflow._base.extras import optional

if TYPE_CHECKING:
    from matplotlib.axes import Axes


def axes_or_new(given: object, width: float, height: float) -> Axes:
    """The caller's axes, or those of a new figure of so many inches."""
    optional("matplotlib", "plots")
    from matplotlib.axes import Axes

    if given is not None:
        return checks.instance("axes", given, Axes, "Pass one of those that plt.subplots gives.")
    from matplotlib import pyplot

    return pyplot.subplots(figsize=(width, height), layout="constrained")[1]


def as_numbers(subject: str, data: object) -> NDArray[Any]:
    return as_real(subject, as_array(subject, data), np.float64)


def whole_ticks(*axes: Any) -> None:
    from matplotlib.ticker import MaxNLocator

    for axis in axes:
        axis.set_major_locator(
            MaxNLocator("auto", steps=[1, 2, 5, 10], integer=True, min_n_ticks=1)
        )


def as_label(label: object, longest: int = 24) -> str:
    """A user's text, kept visible, short, and out of the hands of matplotlib's mathematics."""
    text = str(label)
    text = text if text.isprintable() and text.strip() == text != "" else repr(text)
    text = text if len(text) <= longest else text[: longest - 1] + "…"
    return (" " + text if text.startswith("_") else text).replace("$", r"\$")  # Legends skip "_".
