"""The types of option that kinds.json names. Each check gives the value in its canonical form."""

import math
import numbers
from collections.abc import Callable, Mapping
from functools import partial
from typing import Any

import numpy as np

from dflow._base import checks

MAX_AXES = 16

# JSON has no such numbers, so a constant spells them as text.
_NOT_FINITE = ("inf", "-inf", "nan")


def shape(subject: str, value: object) -> tuple[int, ...]:
    """A caller's shape: one size, or several."""
    if not isinstance(value, tuple | list):
        return (checks.count(subject, value),)
    if not value:
        raise checks.refuse(subject, "a size, or a tuple of at least one", value)
    return _sizes(subject, value)


def spelled(values: Any) -> tuple[float | str, ...]:
    """The shortest decimals that give the same float32 values."""
    texts = map(str, np.asarray(values, np.float32).flat)
    return tuple(text if text in _NOT_FINITE else float(text) for text in texts)


def _sizes(subject: str, value: object) -> tuple[int, ...]:
    sizes = checks.items(subject, value, "sizes")
    if len(sizes) > MAX_AXES:
        raise checks.refuse(subject, f"a shape of at most {MAX_AXES} axes", value)
    return tuple(checks.count(f"{subject}: each size", size) for size in sizes)


def _positions(subject: str, value: object) -> tuple[int, ...]:
    positions = checks.items(subject, value, "positions")
    if not positions:
        raise checks.refuse(subject, "a list of at least one position", value)
    return tuple(checks.count(subject, each, least=0) for each in positions)


def _floats(words: tuple[str, ...], subject: str, value: object) -> tuple[float | str, ...]:
    given = checks.items(subject, value, "numbers")
    finite = [each for each in given if each not in words]
    with np.errstate(over="ignore"):
        plain = {int, float}.issuperset(map(type, finite))
        if not (given and plain and np.isfinite(np.array(finite, np.float32)).all()):
            raise checks.refuse(subject, "a finite number, or a flat list of them", value)
    return spelled([float(each) for each in given])


def _vocabulary(subject: str, value: object) -> int | tuple[str, ...]:
    check = checks.count if isinstance(value, numbers.Number) else checks.distinct_strings
    return check(subject, value)


def _state(subject: str, value: object) -> dict[str, int | tuple[int, ...]]:
    if not isinstance(value, Mapping) or not value:
        raise checks.refuse(subject, "a dict of names and widths, such as {'h': 64}", value)
    for key in value:
        if not (isinstance(key, str) and key.isascii() and key.isidentifier()):
            raise checks.refuse("scan: each key of state", "a plain name, such as 'h'", key)
    shapes = {key: shape(f"{subject}[{key!r}]", value[key]) for key in sorted(value)}
    for key, dims in shapes.items():
        checks.count(f"The size of {subject}[{key!r}]", math.prod(dims))
    return {key: dims if len(dims) > 1 else dims[0] for key, dims in shapes.items()}


TYPES: dict[str, Callable[[str, Any], Any]] = {
    "count": checks.count,
    "position": partial(checks.count, least=0),
    "number": checks.number,
    "nonnegative": partial(checks.number, least=0),
    "positive": checks.positive,
    "fraction": checks.fraction,
    "flag": checks.flag,
    "sizes": _sizes,
    "positions": _positions,
    "numbers": partial(_floats, ()),
    "floats": partial(_floats, _NOT_FINITE),
    "strings": checks.distinct_strings,
    "vocabulary": _vocabulary,
    "state": _state,
    "blueprint": partial(checks.instance, kind=dict),
}
