"""A scope's oneDNN engine, and the implementations that it finds."""

import json
from collections.abc import Iterator, Mapping
from types import MappingProxyType
from typing import Any

from dflow._base import checks
from dflow._base.errors import Error
from dflow._running.scope import Scope, handle_of
from dflow.dnnl._descriptors import (
    MemoryDescriptor,
    RnnDescriptor,
    call,
    java_operation,
    java_tensor,
    memory_descriptor,
    need_descriptor,
)
from dflow.dnnl._resources import InScope, Memory, Primitive

SCRATCHPADS = ("library", "user")
MATH_MODES = ("strict", "bf16", "f16", "tf32", "any")


class PrimitiveDescriptor(InScope):
    """One implementation of an operation on an engine. It holds no native memory.

    `Engine.primitive_descriptor` gives one. This is h = relu(2x + h / 2), over `[2, 1, 1]` values:

    >>> x = dnnl.memory_descriptor((2, 1, 1), "tnc")
    >>> w = dnnl.memory_descriptor((1, 1, 1, 1, 1), "any")
    >>> b = dnnl.memory_descriptor((1, 1, 1, 1), "ldgo")
    >>> tensors = dict(src_layer=x, weights_layer=w, weights_iter=w, bias=b, dst_layer=x)
    >>> operation = dnnl.rnn_forward("vanilla_rnn", activation="relu", **tensors)
    >>> with d.scope() as scope:
    ...     engine = dnnl.engine(scope)
    ...     described = engine.primitive_descriptor(operation)
    ...     memory = {name: engine.memory(each) for name, each in described.layouts.items()}
    ...     memory["src_layer"].write([[[1]], [[3]]])
    ...     memory["weights_layer"].write(np.full(w.dims, 2))
    ...     memory["weights_iter"].write(np.full(w.dims, 0.5))
    ...     described.primitive().execute(**memory)
    ...     memory["dst_layer"].read().ravel().tolist()
    [2.0, 7.0]
    """

    def __init__(self, scope: Scope, handle: Any) -> None:
        super().__init__(scope, handle)
        name, workspace_size, layouts = json.loads(str(call("facts", handle)))
        self._implementation = str(name)
        self._workspace_size = int(workspace_size)
        self._layouts = {
            argument: memory_descriptor(dtype=fields.pop("type").lower(), **fields)
            for argument, fields in layouts.items()
        }

    @property
    def implementation(self) -> str:
        """oneDNN's name for the implementation, such as "brgemm:avx2"."""
        return self._implementation

    @property
    def layouts(self) -> Mapping[str, MemoryDescriptor]:
        """Every argument that the primitive takes, with each "any" resolved."""
        return MappingProxyType(self._layouts)

    @property
    def workspace_size(self) -> int:
        """The bytes of the workspace; 0 for inference."""
        return self._workspace_size

    def primitive(self) -> Primitive:
        """Makes the primitive, in the engine's scope."""
        return Primitive(self._scope, call("primitive", self._handle))

    def __repr__(self) -> str:
        return f"PrimitiveDescriptor({self._implementation!r})"


class Engine(InScope):
    """Makes memory and primitives that belong to a scope. Get one with `engine`.

    >>> tensor = dnnl.memory_descriptor((5, 2, 3), "tnc")  # [steps, rows, width]
    >>> with d.scope() as scope:
    ...     dnnl.engine(scope).memory(tensor, np.ones((5, 2, 3))).read().shape
    (5, 2, 3)
    """

    @checks.public
    def memory(self, descriptor: MemoryDescriptor, values: Any = None) -> Memory:
        """Memory that holds `values`, or else zeros. The format cannot be "any".

        values: an array whose shape is `descriptor.dims`.
        """
        described = java_tensor(need_descriptor("memory: descriptor", descriptor))
        memory = Memory(self._scope, call("memory", self._handle, described), descriptor)
        if values is not None:
            try:
                memory.write(values)
            except Error:
                memory.close()
                raise
        return memory

    @checks.public
    def reorder(self, source: MemoryDescriptor, destination: MemoryDescriptor) -> Primitive:
        """A primitive that copies `src` to `dst`, which has another layout or type."""
        ends = (
            java_tensor(need_descriptor("reorder: source", source)),
            java_tensor(need_descriptor("reorder: destination", destination)),
        )
        return Primitive(self._scope, call("reorder", self._handle, *ends))

    @checks.public
    def primitive_descriptor(
        self, operation: RnnDescriptor, *, scratchpad: str = "library", math_mode: str = "strict"
    ) -> PrimitiveDescriptor:
        """The implementation that oneDNN prefers for an operation, given its attributes.

        scratchpad: the primitive's own ("library"), or an argument of each call ("user").
        math_mode: "strict", or the narrowest type that oneDNN may compute float32 in: "bf16",
        "f16", "tf32" or "any".
        """
        return next(self.implementations(operation, scratchpad=scratchpad, math_mode=math_mode))

    @checks.public
    def implementations(
        self, operation: RnnDescriptor, *, scratchpad: str = "library", math_mode: str = "strict"
    ) -> Iterator[PrimitiveDescriptor]:
        """Every implementation, best first. Each is sought when asked for; none is an error."""
        fix = "Write rnn_forward(...) or rnn_backward(...)."
        cursor = call(
            "implementations",
            self._handle,
            java_operation(checks.instance("operation", operation, RnnDescriptor, fix)),
            checks.choice("scratchpad", scratchpad, SCRATCHPADS),
            checks.choice("math_mode", math_mode, MATH_MODES),
        )
        return self._follow(cursor)

    def _follow(self, cursor: Any) -> Iterator[PrimitiveDescriptor]:
        while (found := call("next", cursor)) is not None:
            yield PrimitiveDescriptor(self._scope, found)

    def __repr__(self) -> str:
        return f"engine({self._scope})"


@checks.public
def engine(scope: Scope) -> Engine:
    """The oneDNN engine of a CPU scope.

    >>> with d.scope() as scope:
    ...     columns = dnnl.memory_descriptor((2, 2), "ba")
    ...     memory = dnnl.engine(scope).memory(columns, [[1, 2], [3, 4]])
    ...     np.frombuffer(bytes(memory), np.float32).tolist()
    [1.0, 3.0, 2.0, 4.0]
    """
    checks.instance("engine: scope", scope, Scope, "Open one with d.scope().")
    return Engine(scope, call("engine", handle_of(scope)))
