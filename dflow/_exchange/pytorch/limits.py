"""Finds the lengths at which a `forward` may branch, as in `if x.size(1) > 512`."""

import operator
from collections.abc import Callable
from typing import Any

import torch


class Limits(torch.overrides.TorchFunctionMode):  # type: ignore[misc]
    """found: the numbers that one of the `sizes` was compared with, while this was entered."""

    def __init__(self, sizes: set[int]) -> None:
        super().__init__()
        self.found: set[int] = set()
        names = ("__lt__", "__le__", "__gt__", "__ge__")
        watched = type("Size", (int,), {name: self._noting(name) for name in names})
        self._watched = {size: watched(size) for size in sizes}

    def _noting(self, name: str) -> Callable[[int, Any], Any]:
        def compare(size: int, other: Any) -> Any:
            if type(other) in (int, float) and 0 < other < float("inf"):
                self.found.add(int(other))
            return getattr(operator, name)(int(size), other)

        return compare

    def __torch_function__(
        self, function: Any, _: object, arguments: Any = (), options: Any = None
    ) -> Any:
        result = function(*arguments, **options or {})
        if isinstance(result, torch.Size):
            return torch.Size([self._watched.get(size, size) for size in result])
        return self._watched.get(result, result) if function is torch.Tensor.size else result
