"""An ONNX graph as it is being written."""

import itertools
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import numpy as np
import onnx
from onnx import TensorProto, helper, numpy_helper


class GraphBuilder:
    """Values are known by their names."""

    def __init__(self) -> None:
        self.nodes: list[onnx.NodeProto] = []
        self.constants: dict[str, onnx.TensorProto] = {}
        # What the names of new values start with: the layer that is being written.
        self.prefix = ""
        self._numbers = itertools.count()

    def fresh_name(self, stem: str) -> str:
        return f"{self.prefix}/{stem}_{next(self._numbers)}"

    def add(self, operator: str, *inputs: Any, **attributes: Any) -> str:
        """A node with one output. An input is a value's name, None, or a constant."""
        return self.add_several(1, operator, *inputs, **attributes)[0]

    def add_several(self, count: int, operator: str, *inputs: Any, **attributes: Any) -> list[str]:
        names = [x if isinstance(x, str) else "" if x is None else self.constant(x) for x in inputs]
        name = self.fresh_name(operator)
        outputs = [f"{name}:{position}" for position in range(count)]
        self.nodes.append(helper.make_node(operator, names, outputs, name, **attributes))
        return outputs

    def constant(self, value: Any, name: str | None = None, dtype: Any = None) -> str:
        """By default, numbers are float32 and whole numbers int64."""
        array, name = np.asarray(value), name or self.fresh_name("constant")
        dtype = dtype or {"f": np.float32, "b": bool}.get(array.dtype.kind, np.int64)
        self.constants[name] = numpy_helper.from_array(array.astype(dtype), name)
        return name

    @contextmanager
    def subgraph(self) -> Iterator[list[onnx.NodeProto]]:
        """Collects the nodes of a loop's body, which may read all that was made before it."""
        outer, prefix, self.nodes = self.nodes, self.prefix, []
        yield self.nodes
        self.nodes, self.prefix = outer, prefix


def declare(name: str, axes: list[Any], kind: int = TensorProto.FLOAT) -> onnx.ValueInfoProto:
    return helper.make_tensor_value_info(name, kind, axes)
