"""What an importer knows of an array's training. The mark survives slicing and reordering."""

from collections.abc import Mapping
from typing import Any

import numpy as np
from numpy.typing import NDArray

from dflow._data.schema import Schema


class Untrained(np.ndarray[Any, Any]):
    """Values that the source does not train, or that it does not have at all."""

    __array_priority__ = 1.0


def untrained(values: Any) -> NDArray[Any]:
    return np.asarray(values).view(Untrained)


def place_of(array: NDArray[Any]) -> object:
    """Arrays in one place are one parameter of the source."""
    strides = tuple(step for step, size in zip(array.strides, array.shape, strict=True) if size > 1)
    return array.ctypes.data, array.shape, strides


def schema_for(params: Mapping[str, NDArray[Any]], padding: Mapping[str, int]) -> Schema:
    frozen = [name for name, each in params.items() if isinstance(each, Untrained)]
    places: dict[object, list[str]] = {}
    for name, each in params.items():
        places.setdefault(name if name in frozen else place_of(each), []).append(name)
    tied = [group for group in places.values() if group[1:]]
    return Schema(frozen=frozen, tied=tied, padding=padding)
