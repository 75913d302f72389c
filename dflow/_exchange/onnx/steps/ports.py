"""Checks `state=`, `fixed=` and `shapes=` against a graph's inputs and outputs."""

from collections.abc import Iterable, Mapping
from typing import Any

import numpy as np
import onnx

from dflow._base import checks
from dflow._base.errors import OptionError, UnsupportedError
from dflow._exchange.building.builder import Array
from dflow._exchange.onnx.graph import Graph
from dflow._exchange.onnx.steps.arrays import need_size


def need_names(option: str, given: Any, known: Any, what: str) -> None:
    for name in given:
        if not isinstance(name, str) or name not in known:
            raise OptionError(
                f"from_onnx: {option} names {name!r}, which is no {what}. "
                + checks.hint(name, known)
            )


def dtype_of(port: onnx.ValueInfoProto) -> Any:
    if not port.type.HasField("tensor_type"):
        raise UnsupportedError(f"the input {port.name!r} is not a tensor.")
    return onnx.helper.tensor_dtype_to_np_dtype(port.type.tensor_type.elem_type)


def _stated(port: onnx.ValueInfoProto) -> list[int | str]:
    return [
        each.dim_value if each.dim_value > 0 else each.dim_param or "?"
        for each in port.type.tensor_type.shape.dim
    ]


def _fit(one: Any, other: Any) -> bool:
    pairs = zip(one, other, strict=False)
    return len(one) == len(other) and all(a == b or str in (type(a), type(b)) for a, b in pairs)


def fixed_value(port: onnx.ValueInfoProto, given: Any) -> Array:
    try:
        value = np.array(given, dtype_of(port))
        exact = value.dtype.kind == "f" or np.array_equal(value, given)
    except (TypeError, ValueError, OverflowError):
        exact = False
    if (
        exact
        and not value.ndim
        and not any(isinstance(size, str) or size > 1 for size in _stated(port))
    ):
        value = value.reshape([1] * len(_stated(port)))
    if not exact or not _fit(value.shape, _stated(port)):
        raise checks.refuse(
            f"from_onnx: fixed[{port.name!r}]", f"{dtype_of(port)} of shape {_stated(port)}", given
        )
    return value


def shape_of(port: onnx.ValueInfoProto, given: Any) -> tuple[int, ...]:
    """A free axis is the batch if its name says so, or if it is the only one and not the last."""
    name, stated = port.name, _stated(port)
    if dtype_of(port).kind != "f":
        raise UnsupportedError(
            f"the input {name!r} holds {dtype_of(port)}. Give it a value, in fixed=."
        )
    if given is not None:
        subject = f"from_onnx: shapes[{name!r}]"
        shape = [checks.count(subject, size) for size in checks.items(subject, given, "sizes")]
        if port.type.tensor_type.HasField("shape") and not _fit(shape, stated):
            raise checks.refuse(subject, f"a shape like the graph's {stated}", given)
    else:
        free = [
            at
            for at, size in enumerate(stated)
            if isinstance(size, str) and "batch" not in size.lower()
        ]
        if free[1:] or free == [len(stated) - 1] or not port.type.tensor_type.HasField("shape"):
            raise UnsupportedError(
                f"the input {name!r} has the shape {stated}. Give its sizes for one step of one "
                f"stream, in shapes={{{name!r}: (...)}}."
            )
        shape = [size if isinstance(size, int) else 1 for size in stated]
    need_size(shape)
    return tuple(shape)


def _namesakes(port: onnx.ValueInfoProto, outputs: Iterable[str]) -> list[str]:
    return [name for name in outputs if port.name.removesuffix("_in") in name]


def likely_state(graph: Graph) -> Mapping[str, str]:
    """The pairs that names or shapes make plain. The first input and output are taken for data."""
    outputs = {each.name: _stated(each) for each in graph.outputs[1:]}
    pairs: dict[str, str] = {}
    ports = list(graph.inputs.values())[1:]
    for port in sorted(ports, key=lambda each: not _namesakes(each, outputs)):
        fitting = [
            name
            for name in outputs
            if _fit(_stated(port), outputs[name]) and name not in pairs.values()
        ]
        named = _namesakes(port, fitting)
        if len(named or fitting) == 1 and port.type.tensor_type.elem_type == onnx.TensorProto.FLOAT:
            pairs[port.name] = (named or fitting)[0]
    return pairs
