"""Dates as people write them."""

import datetime
import re
from typing import Any

import numpy as np

from dflow._base.errors import ShapeError
from dflow._base.extras import optional
from dflow._data.pipelines.table import ISO_DATE

# The year comes first, or the month is a word.
_UNAMBIGUOUS = re.compile(r"\d{4}[./]\d\d?\b|(?=.*\b\d{4}\b).*[A-Za-z]{3}")
_AMBIGUOUS = re.compile(r"\d\d?[./-]\d\d?[./-]\d{2,4}\b")

# Polars does not work these out by itself. Its %B also reads a month's short name.
_FORMATS = [
    day + time
    for day in ("%Y/%m/%d", "%Y.%m.%d", "%d %B %Y", "%d-%B-%Y", "%B %d, %Y", "%B %d %Y")
    for time in ("", " %H:%M", " %H:%M:%S")
]


def as_datetime(given: Any) -> datetime.datetime:
    """From ISO text, a date or a period. Anything else is a ValueError."""
    given = getattr(given, "start_time", given)
    if isinstance(given, str) and len(given) > len("2024-03-01"):
        given = datetime.datetime.fromisoformat(given.replace("Z", "+00:00"))
    elif isinstance(given, str | np.datetime64 | datetime.date) and not hasattr(given, "hour"):
        given = np.array(given, "datetime64[us]").item()
    if not isinstance(given, datetime.datetime) or given != given:
        raise ValueError(given)
    return given


def parse(subject: str, column: list[Any], library: str | None) -> dict[Any, datetime.datetime]:
    """The moment that each different item of a column stands for."""
    texts = {item: str(item).strip() for item in dict.fromkeys(column)}
    spelled = [text for text in texts.values() if _UNAMBIGUOUS.match(text) and library]
    read = dict(zip(spelled, _by_library(spelled, library), strict=True)) if spelled else {}
    moments = {}
    for item, text in texts.items():
        try:
            iso = text if isinstance(item, str) else item
            moments[item] = as_datetime(iso if ISO_DATE.match(text) else read.get(text))
        except ValueError:
            fix = "Parse them first, or if they are no times, pass time=False."
            if _AMBIGUOUS.match(text):
                fix = "That spelling is ambiguous: the day or the month may come first. Parse "
                fix += "them first, with their format."
            raise ShapeError(
                f"{subject} must be dates, numbers, or text like '2024-03-01 12:00', got {item!r} "
                f"in row {column.index(item)}. {fix}"
            ) from None
    return moments


def _by_library(texts: list[str], library: Any) -> list[Any]:
    """What cannot be read is None or NaT."""
    frames = optional(library)
    if library == "pandas":
        return [*frames.to_datetime(texts, format="mixed", errors="coerce")]
    readings = (frames.lit(frames.Series(texts)).str.to_datetime(f, strict=False) for f in _FORMATS)
    return [*frames.select(frames.coalesce(readings)).to_series()]
