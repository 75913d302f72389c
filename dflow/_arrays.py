"""NumPy arrays as dflow takes and keeps them."""

from collections.abc import Iterator, Mapping
from typing import Any, TypeVar

import numpy as np
from numpy.typing import NDArray

from dflow import _checks as checks
from dflow._errors import ShapeError

Floats = NDArray[np.float32]
Integers = NDArray[np.int32]
Kind = TypeVar("Kind", bound="Arrays")


def as_array(subject: str, data: object, dtype: Any = None) -> NDArray[Any]:
    if isinstance(data, np.ma.MaskedArray) and np.ma.is_masked(data):
        raise ShapeError(f"{subject} has masked values. Fill them first, with .filled().")
    try:
        return np.asarray(data, dtype)
    except (ValueError, TypeError, RuntimeError) as error:
        raise ShapeError(f"{subject} is not a rectangular array: {error}") from None


def as_floats(subject: str, data: object) -> Floats:
    """Contiguous native float32, copied only if need be. Overflow gives infinity."""
    array = as_array(subject, data)
    if array.dtype == np.float32 and array.flags.c_contiguous:
        return array
    real = array.dtype.kind in "biuf" or (
        array.dtype.kind == "O" and all(map(_is_real, array.ravel()))
    )
    if not real:
        example = next((item for item in array.ravel().tolist() if not _is_real(item)), None)
        raise ShapeError(
            f"{subject} expects real numbers, got {checks.describe(example)} ({array.dtype})."
        )
    with np.errstate(over="ignore"):
        return array.astype(np.float32, order="C")


def _is_real(item: object) -> bool:
    return isinstance(item, int | float | np.integer | np.floating | np.bool_)


def finite(subject: str, data: object, shape: tuple[int, ...], axes: str = "") -> Floats:
    """Float32 of exactly one shape, with no NaN or infinity."""
    array = as_floats(subject, data)
    if array.shape != shape:
        raise ShapeError(f"{subject} expects shape {list(shape)}{axes}, got {list(array.shape)}.")
    if not np.isfinite(array).all():
        raise ShapeError(f"{subject} holds a value that is not finite in float32.")
    return array


def _sealed(array: Floats) -> Floats:
    """A view of a read-only array, which NumPy refuses to make writable."""
    array.flags.writeable = False
    return array.view()


class Arrays(Mapping[str, Floats]):
    """An immutable mapping of names to read-only arrays, compared by content."""

    def __init__(self, arrays: Mapping[str, Any]) -> None:
        self._arrays = {
            name: _sealed(as_floats(repr(name), data).copy()) for name, data in arrays.items()
        }

    @classmethod
    def _adopt(cls: type[Kind], arrays: Mapping[str, Floats]) -> Kind:
        """Takes over arrays that nothing else refers to, without copying them."""
        result = cls({})
        result._arrays = {name: _sealed(array) for name, array in arrays.items()}
        return result

    def __getitem__(self, name: str) -> Floats:
        return self._arrays[name]

    def __iter__(self) -> Iterator[str]:
        return iter(self._arrays)

    def __len__(self) -> int:
        return len(self._arrays)

    def __eq__(self, other: object) -> bool:
        if not isinstance(other, Mapping):
            return NotImplemented
        return self.keys() == other.keys() and all(
            np.array_equal(array, other[name]) for name, array in self.items()
        )

    def __reduce__(self) -> tuple[Any, ...]:
        return type(self), (self._arrays,)

    def __repr__(self) -> str:
        shapes = ", ".join(f"{name!r}: {list(array.shape)}" for name, array in self.items())
        return f"{type(self).__name__}({{{shapes}}})"
