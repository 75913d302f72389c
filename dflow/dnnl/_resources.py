"""Memory and primitives, which a scope owns."""

from typing import Any, NoReturn

import numpy as np

from dflow._base import checks
from dflow._base.arrays import Floats, as_floats
from dflow._base.errors import OptionError, ShapeError
from dflow._jvm import bridge
from dflow._running.scope import Scope
from dflow.dnnl._descriptors import GRADIENTS, TENSORS, MemoryDescriptor, call, check_names

ARGUMENTS = (*TENSORS, *GRADIENTS, "workspace", "scratchpad", "src", "dst")


class InScope:
    """A Java object that works for as long as its scope is open, and keeps the scope alive."""

    def __new__(cls, *arguments: Any, **options: Any) -> Any:
        if len(arguments) < 2 or not isinstance(arguments[0], Scope):
            raise OptionError(
                f"{cls.__name__} is not made directly. Start from dnnl.engine(scope)."
            )
        return super().__new__(cls)

    def __init__(self, scope: Scope, handle: Any) -> None:
        self._scope = scope
        self._handle = handle

    def __reduce__(self) -> NoReturn:
        raise OptionError(
            f"This {type(self).__name__} belongs to a scope, and cannot be copied or pickled. "
            "Send descriptors and arrays instead."
        )


class Owned(InScope):
    """Native memory that is freed when dropped or closed, or else with its scope."""

    def __init__(self, scope: Scope, handle: Any) -> None:
        super().__init__(scope, handle)
        self._close = bridge.closer(self, handle)

    def close(self) -> None:
        """Frees this before the scope does. Twice is harmless."""
        self._close()


class Memory(Owned):
    """A native buffer. Values are copied in and out, never shared. `Engine.memory` makes one.

    Arrays have the descriptor's `dims`, whatever the layout: here `[steps, rows, width]`.

    >>> with d.scope() as scope:
    ...     memory = dnnl.engine(scope).memory(dnnl.memory_descriptor((2, 1, 3), "ntc"))
    ...     memory.write([[[1, 2, 3]], [[4, 5, 6]]])
    ...     memory.read()[1].tolist()
    [[4.0, 5.0, 6.0]]
    """

    def __init__(self, scope: Scope, handle: Any, descriptor: MemoryDescriptor) -> None:
        super().__init__(scope, handle)
        self._descriptor = descriptor

    @property
    def descriptor(self) -> MemoryDescriptor:
        """The dimensions, type and layout."""
        return self._descriptor

    @checks.public
    def write(self, values: Any) -> None:
        """Replaces every value, from an array of the logical dimensions, whatever the layout."""
        array, dims = as_floats("values", values), self._descriptor.dims
        if array.shape != dims:
            raise ShapeError(
                f"This memory expects values of shape {list(dims)}, got {list(array.shape)}. "
                "The order of the dimensions does not depend on the format."
            )
        bridge.call_with("dnnl.EngineBridge.write", [array], self._handle)

    def read(self) -> Floats:
        """The values, as float32 of the logical dimensions."""
        array = np.empty(self._descriptor.dims, np.float32)
        bridge.call_with("dnnl.EngineBridge.read", [array], self._handle)
        return array

    def __array__(self, dtype: Any = None, copy: object = None) -> Any:
        return np.asarray(self.read(), dtype)

    def __bytes__(self) -> bytes:
        """The buffer as it lies in memory, padding included."""
        array = np.empty(int(call("byteCount", self._handle)), np.uint8)
        bridge.call_with("dnnl.EngineBridge.bytes", [array], self._handle)
        return array.tobytes()

    def __repr__(self) -> str:
        return f"Memory({self._descriptor})"


class Primitive(Owned):
    """A recurrent operation or a reorder, ready to run. Threads that share one take turns.

    `PrimitiveDescriptor.primitive` or `Engine.reorder` makes one. This stores `[2, 2]` by columns:

    >>> rows, columns = (dnnl.memory_descriptor((2, 2), format) for format in ("ab", "ba"))
    >>> with d.scope() as scope:
    ...     engine = dnnl.engine(scope)
    ...     src, dst = engine.memory(rows, [[1, 2], [3, 4]]), engine.memory(columns)
    ...     engine.reorder(rows, columns).execute(src=src, dst=dst)
    ...     np.frombuffer(bytes(dst), np.float32).tolist()
    [1.0, 3.0, 2.0, 4.0]
    """

    @checks.public
    def execute(self, **arguments: Memory) -> None:
        """Runs to completion, given memory of this scope for each of the primitive's layouts."""
        check_names("execute", arguments, ARGUMENTS)
        handles = [
            checks.instance(f"execute: {name}", each, Memory, "Use engine.memory(...).")._handle
            for name, each in arguments.items()
        ]
        call("execute", self._handle, list(arguments), handles)
