"""Finds the lengths at which a `forward` may branch, as in `if x.size(1) - 12 > 500`."""

from __future__ import annotations

import operator
from collections.abc import Callable
from typing import Any

import torch

from dflow._exchange.pytorch.recording import leaves
from dflow._exchange.tracing.probing import LONGEST

_ATTENTIONS = ("scaled_dot_product_attention", "multi_head_attention_forward")
# With these, a number can mark a position.
_MARKING = {
    *("lt", "le", "gt", "ge", "eq", "ne", "less", "less_equal", "greater", "greater_equal"),
    *("add", "iadd", "radd", "sub", "isub", "rsub", "clamp", "clip"),
    *("floordiv", "floor_divide", "div", "mod", "remainder"),
}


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
    """found: the lengths at which a comparison of one of the `sizes` turns.

    marks: the positions at which a mask may turn, such as the width of a window.
    tables: the sizes of the square tables that are cut to a length, as a stored mask is.
    attends: whether there is an attention, whose work grows with the square of the length.
    """

    def __init__(self, sizes: set[int]) -> None:
        super().__init__()
        self.found: set[int] = set()
        self.marks: set[int] = set()
        self.tables: set[int] = set()
        self.attends = False
        # By id, what is computed from a count of the steps.
        self._positions: dict[int, Any] = {}
        self._watched = {size: _Size.of(size, size, 1, self.found) for size in sizes}

    def __torch_function__(
        self, function: Any, _: object, arguments: Any = (), options: Any = None
    ) -> Any:
        result = function(*arguments, **options or {})
        if torch.is_tensor(result) or function.__name__ in _ATTENTIONS:
            given = [each for _, each in leaves((arguments, options))]
            self._note(function.__name__.strip("_"), given, result)
        if isinstance(result, torch.Size):
            return torch.Size([self._watched.get(size, size) for size in result])
        return self._watched.get(result, result) if function is torch.Tensor.size else result

    def _note(self, name: str, given: list[Any], result: Any) -> None:
        self.attends |= name in _ATTENTIONS
        if name in _ATTENTIONS or self._watched.keys().isdisjoint(result.shape):
            return
        placed = any(id(each) in self._positions for each in given)
        others = (each for each in given if torch.is_tensor(each) and not _is_lone(each))
        data = any(each.is_floating_point() and id(each) not in self._positions for each in others)
        if name == "arange" or (placed and not data):
            self._positions[id(result)] = result
        if name in ("triu", "tril") or (placed and name in _MARKING):
            numbers = (each.item() if _is_lone(each) else each for each in given)
            self.marks |= {
                int(abs(each))
                for each in numbers
                if type(each) in (int, float) and abs(each) < LONGEST
            }
        square = name == "getitem" and given[0].ndim > 1 and len({*given[0].shape[-2:]}) == 1
        if square and result.shape[-2:] != given[0].shape[-2:]:
            self.tables.add(given[0].shape[-1])


def _is_lone(value: object) -> bool:
    return isinstance(value, torch.Tensor) and value.numel() == 1
