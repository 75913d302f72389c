"""Hands arrays to Java's operations, which check them. Calls.java says what each call expects."""

import contextlib
import warnings
from collections.abc import Iterator, Mapping
from typing import Any

import numpy as np
from numpy.typing import NDArray

from dflow._base import checks
from dflow._base.arrays import as_array, as_floats
from dflow._base.errors import ShapeError
from dflow._jvm import bridge
from dflow._running.scope import Scope, scope

Array = NDArray[Any]

LARGEST = 2**31 - 1


class Operands:
    """The arrays of one call, in float32. None is an absent one."""

    def __init__(self, operator: str, arrays: Mapping[str, Any]) -> None:
        self.frame: list[Array | None] = []
        # Lists and Python's numbers have no type of their own.
        types = {
            name: as_array(name, data).dtype.name
            for name, data in arrays.items()
            if hasattr(data, "dtype")
        }
        for name, data in arrays.items():
            values = None if data is None else as_floats(name, data)
            self.frame += [integers(name, () if values is None else values.shape), values]
        first = next(iter(arrays), "")
        self._type = types.get(first, "float32")
        bridge.call("ops.Calls.requireFloating", first, self._type)
        others = [f"{name} is {kind}" for name, kind in types.items() if kind != "float32"]
        if others:
            warnings.warn(
                f"{operator} computes in float32, but {others[0]}. Pass float32 arrays.",
                stacklevel=4,
            )

    def prepare(self, method: str, *arguments: Any) -> Any:
        """A checked operation, which may run for as long as this object lives."""
        return bridge.call_with(f"ops.Calls.{method}", self.frame, *arguments)

    def run(self, operation: Any) -> list[Array]:
        shapes = bridge.call("ops.Calls.shapes", operation)
        results = [np.zeros(tuple(shape), np.float32) for shape in shapes]
        bridge.call_with("ops.Calls.run", results, operation)
        return [result.astype(self._type, copy=False) for result in results]


def integers(subject: str, data: object) -> Array:
    """A flat int32 array."""
    array = as_array(subject, data)
    whole = array.dtype.kind in "iu" and (array.astype(np.int32) == array).all()
    if array.ndim != 1 or (array.size and not whole):
        raise ShapeError(
            f"{subject} expects a flat list of 32-bit integers, got "
            f"{checks.describe(array.tolist())}."
        )
    return array.astype(np.int32)


def need_scope(given: object) -> Scope:
    return checks.instance("scope", given, Scope, "Open one with scope(), or leave it out.")


@contextlib.contextmanager
def borrowed(given: Scope | None) -> Iterator[Scope]:
    """The caller's scope, or else one that closes afterwards."""
    if given is None:
        with scope() as own:
            yield own
    else:
        yield need_scope(given)
