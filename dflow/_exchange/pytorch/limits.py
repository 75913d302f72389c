"""Finds the lengths at which a `forward` may branch, as in `if x.size(1) - 12 > 500`."""

from __future__ import annotations

import operator
from collections.abc import Callable
from typing import Any

import torch


class _Size(int):
    """A length, or a number that goes up by `slope` with it. It notes where comparisons turn."""

    length: int
    slope: float
    found: set[int]

    @staticmethod
    def of(value: int, length: int, slope: float, found: set[int]) -> _Size:
        size = _Size(value)
        size.length, size.slope, size.found = length, slope, found
        return size

    __hash__ = int.__hash__


def _comparing(name: str) -> Callable[[_Size, Any], Any]:
    def compare(size: _Size, other: Any) -> Any:
        if type(other) in (int, float) and size.slope and abs(other) < float("inf"):
            # After a division, a number stays the same for a while.
            for past in {0, 1} if abs(size.slope) < 1 else {0}:
                size.found.add(int(size.length + (other + past - int(size)) / size.slope))
        return getattr(operator, name)(int(size), other)

    return compare


def _computing(name: str, slope: Callable[[float, int], float]) -> Callable[[_Size, Any], Any]:
    def compute(size: _Size, other: Any) -> Any:
        value = getattr(int, name)(size, other)
        plain = type(other) is int
        return (
            _Size.of(value, size.length, slope(size.slope, other), size.found) if plain else value
        )

    return compute


for _name in ("__lt__", "__le__", "__gt__", "__ge__", "__eq__", "__ne__"):
    setattr(_Size, _name, _comparing(_name))
_SLOPES: dict[str, Callable[[float, int], float]] = {
    **dict.fromkeys(("__add__", "__radd__", "__sub__"), lambda slope, _: slope),
    **dict.fromkeys(("__mul__", "__rmul__"), operator.mul),
    "__rsub__": lambda slope, _: -slope,
    "__floordiv__": operator.truediv,
}
for _name, _slope in _SLOPES.items():
    setattr(_Size, _name, _computing(_name, _slope))


class Limits(torch.overrides.TorchFunctionMode):  # type: ignore[misc]
    """found: the lengths at which a comparison of one of the `sizes` turns."""

    def __init__(self, sizes: set[int]) -> None:
        super().__init__()
        self.found: set[int] = set()
        self._watched = {size: _Size.of(size, size, 1, self.found) for size in sizes}

    def __torch_function__(
        self, function: Any, _: object, arguments: Any = (), options: Any = None
    ) -> Any:
        result = function(*arguments, **options or {})
        if isinstance(result, torch.Size):
            return torch.Size([self._watched.get(size, size) for size in result])
        return self._watched.get(result, result) if function is torch.Tensor.size else result
