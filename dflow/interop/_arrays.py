"""Copies between NumPy's arrays and those of Java's libraries. The Java converters do the work."""

import functools
from collections.abc import Callable
from typing import Any

import numpy as np

from dflow._base import checks
from dflow._base.arrays import Floats, as_floats
from dflow._jvm import bridge

_LIBRARIES = {
    "org.nd4j.linalg.api.ndarray.INDArray": "ND4J",
    "ai.djl.ndarray.NDArray": "DJL",
    "org.tensorflow.Tensor": "TensorFlow",
}


@checks.public
def to_numpy(array: Any) -> Floats:
    """A float32 copy of an `INDArray`, an `NDArray` or a TensorFlow `Tensor` of any real type.

    It has the same shape.

    >>> d.interop.to_numpy(d.interop.to_nd4j([[1, 2, 3]]).transpose()).shape
    (3, 1)
    """
    library = _library(array)
    if library is None:
        raise checks.refuse("to_numpy: array", "an array of ND4J, DJL or TensorFlow Java", array)
    copy = bridge.call("interop.InteropBridge.read", library, array)
    result = np.empty(list(bridge.call("interop.InteropBridge.shape", copy)), np.float32)
    bridge.call_with("interop.InteropBridge.values", [result], copy)
    return result


@checks.public
def to_nd4j(array: Any) -> Any:
    """A float32 copy of the same shape, as an `INDArray`.

    >>> list(d.interop.to_nd4j(np.ones((4, 10, 3))).shape())
    [4, 10, 3]
    """
    return _write("ND4J", array, None)


@checks.public
def to_djl(array: Any, manager: Any) -> Any:
    """A float32 copy of the same shape, as an `NDArray` that belongs to the `NDManager`.

    The JVM must be running for you to make a manager: opening a scope starts it.

    >>> import jpype
    >>> with d.scope(), jpype.JClass("ai.djl.ndarray.NDManager").newBaseManager() as manager:
    ...     print(d.interop.to_djl(np.ones((4, 10, 3)), manager).getShape())
    (4, 10, 3)
    """
    if "ai.djl.ndarray.NDManager" not in _types(manager):
        raise checks.refuse("to_djl: manager", "an NDManager", manager)
    return _write("DJL", array, manager)


@checks.public
def to_tensorflow(array: Any) -> Any:
    """A copy of the same shape, as a `TFloat32` that the caller closes.

    >>> with d.interop.to_tensorflow(np.ones((4, 10, 3))) as tensor:
    ...     print(tensor.shape())
    [4, 10, 3]
    """
    return _write("TensorFlow", array, None)


@checks.public
def lift(function: Callable[..., Any]) -> Callable[..., Any]:
    """A function such as `predict`, a network or its `step`, made to take and give Java's arrays.

    Those may lie in lists, tuples and dicts. The arrays of the result are of the same library as
    the first that was given. A `State` stays as it is. Shapes are the function's own.

    >>> model = d.init(pipe(d.sequence(3), d.gru(8)))
    >>> x = d.interop.to_nd4j(np.ones((4, 10, 3)))  # [batch, time, width]
    >>> list(d.interop.lift(d.predict)(model, x).shape())
    [4, 10, 8]
    """
    if not callable(function):
        raise checks.refuse("lift: function", "callable", function)

    def lifted(*arguments: Any, **options: Any) -> Any:
        writers = []

        def take(value: Any) -> Any:
            if library := _library(value):
                writers.append(functools.partial(_write, library, owner=value))
            return to_numpy(value) if library else value

        def give(value: Any) -> Any:
            numbers = isinstance(value, np.ndarray) and value.dtype.kind in "biuf"
            return writers[0](value) if writers and numbers else value

        return _walk(give, function(*_walk(take, arguments), **_walk(take, options)))

    return lifted


def _walk(function: Callable[[Any], Any], value: Any) -> Any:
    if type(value) in (list, tuple):
        return type(value)(_walk(function, each) for each in value)
    if type(value) is dict:
        return {key: _walk(function, each) for key, each in value.items()}
    return function(value)


def _write(library: str, array: Any, owner: Any) -> Any:
    values = as_floats("array", array)
    frame = [np.array(values.shape, np.int32), values]
    return bridge.call_with("interop.InteropBridge.write", frame, library, owner)


def _library(value: object) -> str | None:
    return next((_LIBRARIES[name] for name in _types(value) if name in _LIBRARIES), None)


def _types(value: object) -> list[str]:
    """JPype names a Java class in full, and lists its interfaces among its bases."""
    return [kind.__name__ for kind in type(value).__mro__]
