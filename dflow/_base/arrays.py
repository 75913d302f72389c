"""NumPy arrays as dflow takes and keeps them."""

import reprlib
from collections.abc import Callable, Iterator, Mapping
from decimal import Decimal
from numbers import Real
from typing import Any, TypeVar

import numpy as np
from numpy.typing import NDArray

from dflow._base import checks, memory
from dflow._base.errors import ShapeError

Floats = NDArray[np.float32]
Integers = NDArray[np.int32]
Kind = TypeVar("Kind", bound="Arrays")


def as_array(subject: str, data: object, dtype: Any = None) -> NDArray[Any]:
    try:
        if isinstance(data, np.ma.MaskedArray):
            data = np.ma.filled(data.astype(np.float64), np.nan)
        elif type(data).__module__.startswith("polars."):
            data = _without_128_bits(data)
        array = np.asarray(data, dtype)
        # Beside a string, NumPy would turn a number or a NaN into text.
        mixed = array.dtype.kind == "U" and not isinstance(data, np.ndarray)
        return np.asarray(data, object) if mixed else array
    except (ValueError, TypeError, RuntimeError) as error:
        reason = "its items differ in shape" if "inhomogeneous" in str(error) else error
        raise ShapeError(f"{subject} is not a rectangular array: {reason}.") from None


def _without_128_bits(data: Any) -> Any:
    """Polars panics if it is asked for such integers as an array."""
    if hasattr(data, "columns"):
        return data.cast({name: float for name in data.columns if "128" in str(data.schema[name])})
    return data.to_list() if "128" in str(getattr(data, "dtype", "")) else data


def each_series(data: Any) -> list[Any]:
    """The items of a list of arrays or frames, or of a 3-D array; or else the data alone."""
    listed = isinstance(data, list | tuple) and data and getattr(data[0], "shape", ())
    return list(data) if listed or getattr(data, "ndim", 0) == 3 else [data]


def as_floats(subject: str, data: object) -> Floats:
    """Contiguous native float32, copied only if need be. Overflow gives infinity."""
    return as_real(subject, as_array(subject, data), np.float32)


def as_real(
    subject: str, array: NDArray[Any], dtype: Any, locate: Callable[[int], str] | None = None
) -> NDArray[Any]:
    """The array in a contiguous float type. `locate` describes a position on the first axis."""
    if array.dtype == dtype and array.flags.c_contiguous:
        return array
    memory.need(array.size * np.dtype(dtype).itemsize)
    if array.dtype.kind not in "biuf":
        for position, item in enumerate(array.flat):
            if array.dtype != object or not is_real(item):
                where = f" at {locate(position * len(array) // array.size)}" if locate else ""
                got = reprlib.repr(item.item() if isinstance(item, np.generic) else item)
                raise ShapeError(f"{subject} expects real numbers, got {got}{where}.")
    try:
        with np.errstate(over="ignore"):
            return array.astype(dtype, order="C")
    except OverflowError:
        raise ShapeError(f"{subject} holds a number that is too large.") from None


def is_real(item: object) -> bool:
    return isinstance(item, Real | Decimal | np.bool_) and not isinstance(item, np.timedelta64)


def finite(subject: str, data: object, shape: tuple[int, ...], axes: str = "") -> Floats:
    """Float32 of exactly one shape, with no NaN or infinity."""
    array = as_floats(subject, data)
    if array.shape != shape:
        raise ShapeError(f"{subject} expects shape {list(shape)}{axes}, got {list(array.shape)}.")
    memory.need(array.size)
    if not np.isfinite(array).all():
        raise ShapeError(f"{subject} holds a value that is not finite in float32.")
    return array


def sealed(array: Floats) -> Floats:
    """A view of a read-only array, which NumPy refuses to make writable."""
    array.flags.writeable = False
    return array.view()


def _copy(array: Floats) -> Floats:
    memory.need(array.nbytes)
    return sealed(array.copy())


class Arrays(Mapping[str, Floats]):
    """An immutable mapping of names to read-only arrays, compared by content."""

    def __init__(self, arrays: Mapping[str, Any]) -> None:
        if not isinstance(arrays, Mapping):
            raise checks.refuse(type(self).__name__, "a mapping of names to arrays", arrays)
        self._arrays = {name: _copy(as_floats(repr(name), data)) for name, data in arrays.items()}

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


def adopt(kind: type[Kind], arrays: Mapping[str, Floats]) -> Kind:
    """Takes over arrays that nothing else refers to, without copying them."""
    result = kind({})
    result._arrays = {name: sealed(array) for name, array in arrays.items()}
    return result
