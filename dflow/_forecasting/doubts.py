"""Warnings for the forecasts that can be made, but are likely not what was meant."""

import warnings

import numpy as np

from dflow._base import checks
from dflow._data.pipelines.windows import WindowIndex
from dflow._data.schema import Cutting

# A few absent rows stay below this share. Even one odd step in twelve is a pattern.
_IRREGULAR = 0.08


def warn_of_doubts(index: WindowIndex, trained: Cutting | None, targets: list[object]) -> None:
    """For the last window of each series of a table."""
    timeline, step = index.timeline, Cutting.of(index).step
    if trained and trained.step and step and not 1 / 1.5 < step / trained.step < 1.5:
        _warn(
            f"the table's usual step is {step / trained.step:.3g} times the one that the model was "
            "fitted on. Resample it, or add its absent rows."
        )
    elif (
        not index.horizon and timeline.size > 12 and (share := timeline.irregularity()) > _IRREGULAR
    ):
        _warn(
            f"{share:.0%} of the table's rows do not follow its usual step, but the future's times "
            "will. If it keeps another calendar, replace those times with your own."
        )
    latest = index.positions(range(-min(index.look_back, 2), 0))
    if targets and np.isnan(timeline.read(targets, latest)).all():
        _warn(
            "every series ends in missing targets, and the forecast starts after those. Add rows "
            "only for future inputs, and no more than the horizon."
        )


def warn_of_blanks(keys: list[object]) -> None:
    _warn(
        f"{len(keys)} series have no value to look back on, so their forecasts mean little: "
        f"{checks.describe(keys)}."
    )


def _warn(message: str) -> None:
    warnings.warn(f"forecast: {message}", stacklevel=checks.caller_level())
