"""Imports an ONNX graph that takes whole sequences, by tracing it at several sizes."""

import itertools
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from typing import Any

import numpy as np
import onnx

from dflow._base.errors import UnsupportedError
from dflow._exchange.onnx.graph import NO_LAYER, Graph, follow, implied, read_graph
from dflow._exchange.onnx.operators import OPERATORS
from dflow._exchange.onnx.patterns import simplified
from dflow._exchange.onnx.steps import ports
from dflow._exchange.onnx.steps.reading import check_options, import_steps
from dflow._exchange.refusals import within
from dflow._exchange.tracing.probing import LONGEST, PROBES, Input, Probe, Role, Run, search
from dflow._exchange.tracing.tensor import Tensor
from dflow._exchange.tracing.trace import Trace
from dflow._model.model import Model

_MOST_VALUES = 2**27
_COMPARISONS = ("Equal", "Less", "LessOrEqual", "Greater", "GreaterOrEqual")


def import_file(path: object, state: Any, fixed: Any, shapes: Any) -> Model:
    graph = read_graph(path)
    if state is not None:
        check_options(graph, state, fixed, shapes)
        constants = {name: ports.fixed_value(graph.inputs[name], fixed[name]) for name in fixed}
        free = (port for name, port in graph.inputs.items() if name not in fixed)
        with within(f"Cannot import {graph.file}"):
            sizes = {port.name: ports.shape_of(port, shapes.get(port.name)) for port in free}
            return import_steps(graph, state, constants, sizes)
    try:
        with within(f"Cannot import {graph.file}"):
            return _import_sequences(
                replace(graph, nodes=simplified(graph.nodes, graph.outputs, graph.weights))
            )
    except UnsupportedError as error:
        if pairs := ports.likely_state(graph):
            error.args = (f"{error} If the graph computes one step, pass state={pairs}.",)
        raise


def _import_sequences(graph: Graph) -> Model:
    inputs = [_input(each) for each in graph.inputs.values()]

    def runs(roles: Sequence[Role]) -> list[Run]:
        return [Run(inputs, roles, probe) for probe in PROBES]

    result = search(inputs, runs, _Tracer(graph))
    _need_one_path(graph, result.run)
    return result.model


class _Tracer:
    """choices: the way that the graph went at each comparison of two numbers and at each padding.

    limits: the numbers that it compared.
    steady: for each constant that has a time axis, whether all its steps are the same.
    """

    def __init__(self, graph: Graph) -> None:
        self._graph = graph
        self.choices: dict[tuple[str, str], bool] = {}
        self.limits: set[int] = set()
        self.steady: dict[tuple[str, str], bool] = {}

    def __call__(self, run: Run, trace: Trace) -> Mapping[str, object]:
        def done(node: onnx.NodeProto, values: Mapping[str, Any]) -> None:
            trace.progress += 1
            key, result = (node.op_type, node.name or node.output[0]), values.get(node.output[0])
            if node.op_type == "Pad" and isinstance(result, Tensor) and (time := result.time):
                # With lengths, more padding at the end changes nothing.
                self.choices[key] = any(time.margins[: 1 if time.ragged else 2])
            elif (
                node.op_type in _COMPARISONS and isinstance(result, np.ndarray) and result.size == 1
            ):
                self.choices[key] = bool(result)
                numbers = (values[name].item() for name in node.input)
                self.limits |= {int(each) for each in numbers if 0 < each < LONGEST}
            elif isinstance(result, np.ndarray):
                timed = (at for at, size in enumerate(result.shape) if size in trace.sequences)
                for axis in timed:
                    self.steady[key] = bool((result == result.take([0], axis)).all())

        values = dict(zip(self._graph.inputs, run.values(trace), strict=True))
        return follow(self._graph, values, Tensor, _apply, _MOST_VALUES, done)


def _need_one_path(graph: Graph, run: Run) -> None:
    """A choice that the probes agree on must go that way at short and long lengths too."""

    def traced(probe: Probe) -> _Tracer:
        tracer = _Tracer(graph)
        with suppress(UnsupportedError):  # The graph need not take every length.
            tracer(replace(run, probe=probe), Trace())
        return tracer

    if not any(
        node.op_type in (*_COMPARISONS, "If", "Pad", "Range", "CumSum") for node in graph.nodes
    ):
        return
    first, second = map(traced, PROBES)
    usual = dict(first.choices.items() & second.choices.items())
    near = (limit + shift for limit in first.limits & second.limits for shift in (0, 1))
    steady = [key for key, same in second.steady.items() if same and key in first.steady]
    lengths = {2, 3, LONGEST, *itertools.islice(near, 32)} - {1} if usual else set()
    for steps in sorted(lengths | {LONGEST} if steady else lengths):
        found = traced(Probe(PROBES[0].rows, steps, 0))
        changed = [key for key, way in found.choices.items() if usual.get(key, way) != way]
        if steps == LONGEST:  # A short length could be the size of another axis too.
            changed += [key for key in steady if not found.steady.get(key, True)]
        for kind, name in changed:
            raise UnsupportedError(
                f"{kind} {name!r} does something else at a length of {steps:,}, and a "
                "blueprint cannot branch on the length."
            )


def _input(declared: onnx.ValueInfoProto) -> Input:
    tensor = declared.type.tensor_type
    kind = onnx.TensorProto.DataType.Name(tensor.elem_type).lower()
    if kind not in ("float", "double") and "int" not in kind:
        raise UnsupportedError(f"the input {declared.name!r} holds {kind}, not float32 or ids.")
    shape = tuple(max(each.dim_value, 0) for each in tensor.shape.dim)
    return Input(declared.name, shape, onnx.helper.tensor_dtype_to_np_dtype(tensor.elem_type))


def _apply(node: onnx.NodeProto, opset: int, arguments: list[Any], attributes: Any) -> Any:
    if node.op_type not in OPERATORS:
        raise UnsupportedError(NO_LAYER)
    return OPERATORS[node.op_type](*arguments, **implied(node, opset) | attributes)
