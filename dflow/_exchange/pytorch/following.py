"""Follows a recording with traced tensors in place of PyTorch's."""

from collections.abc import Callable, Mapping, Set
from contextlib import suppress
from dataclasses import replace
from typing import Any

import numpy as np
import torch

from dflow._base.errors import UnsupportedError
from dflow._exchange.building.builder import Array
from dflow._exchange.building.marks import untrained
from dflow._exchange.pytorch.functions import CONVERTING, FUNCTIONS, RESHAPING
from dflow._exchange.pytorch.layers import Layers
from dflow._exchange.pytorch.recording import Call, Recording, leaves, replaced
from dflow._exchange.refusals import only, within
from dflow._exchange.tracing.tensor import Tensor
from dflow._exchange.tracing.trace import Lost, Trace

_ALIASES = {"axis": "dim", "keepdims": "keepdim"}
# In these, a parameter belongs to no layer.
_ARITHMETIC = (
    "add",
    "sub",
    "rsub",
    "mul",
    "div",
    "rdiv",
    "pow",
    "maximum",
    "minimum",
    "where",
    "rms_norm",
)
_OVERWRITTEN = Lost(
    "it reads a tensor that was changed in place through another view. Assign the result instead."
)


def layer_names(module: Any) -> dict[str, Any]:
    """The modules by the names of their layers. The outermost has no path, so takes its class's."""
    return {path or type(part).__name__.lower(): part for path, part in module.named_modules()}


class Follower:
    """`values` are what the recording's inputs stand for, by the id of each.

    frozen: by id, the parameters that ask for a gradient and get none.
    """

    def __init__(
        self, module: Any, trace: Trace, values: Mapping[int, Tensor], frozen: Set[int]
    ) -> None:
        self._trace, self._values, self._frozen = trace, dict(values), frozen
        self._names = {id(part): name for name, part in layer_names(module).items()}
        self._constants: dict[int, Array] = {}
        # The traced tensors that share each piece of memory, by their ids.
        self._views: dict[int, dict[int, Any]] = {}
        self._functions = {**FUNCTIONS, **Layers(self._name_of).functions}
        self._module = module
        self._trained: Mapping[int, Call | None] = {}
        self._parameters = {
            id(each): f"{layer}.{suffix}"
            for layer, part in reversed(layer_names(module).items())
            for suffix, each in part.named_parameters(recurse=False)
        }

    def follow(self, recording: Recording) -> dict[str, Tensor | None]:
        """The module's results by name."""
        self._trained = recording.trained
        for call in recording.calls:
            self._module, self._trace.progress = call.module, call.number
            with within(call.place):
                loose = call.name.strip("_") in _ARITHMETIC
                results = self._apply(call, self._trainable if loose else self._value)
                made = [each for _, each in leaves(call.result)]
                for real, value in zip(made, results, strict=False):
                    if value.shape != real.shape:
                        raise UnsupportedError("dflow cannot follow it with these arguments.")
                    self._note(real, value)
        self._trace.progress += 1
        return {name: self._values.get(id(each)) for name, each in results_of(recording.result)}

    def _note(self, real: Any, value: Tensor) -> None:
        """A tensor that has a value already was changed in place, and so were its other views."""
        if real.is_floating_point() and real.element_size() < 4:
            raise UnsupportedError(f"it computes in {real.dtype}, and dflow keeps float32.")
        views, before = self._views_of(real), self._values.get(id(real))
        if before and not np.array_equal(before.columns, value.columns):
            for key, view in views.items():
                if np.shares_memory(view.detach().numpy(), real.detach().numpy()):
                    old = self._values.get(key, before)
                    lost = self._trace.columns(_OVERWRITTEN, old.columns.size)
                    self._values[key] = replace(old, columns=lost.reshape(old.columns.shape))
        self._values[id(real)] = value

    def _views_of(self, real: Any) -> dict[int, Any]:
        views = self._views.setdefault(real.untyped_storage().data_ptr(), {})
        views[id(real)] = real
        return views

    def _apply(self, call: Call, value_of: Callable[[Any], Any]) -> list[Tensor]:
        name = call.name.strip("_")
        arguments, options = replaced((call.arguments, call.options), value_of)
        if not any(isinstance(each, Tensor) for _, each in leaves((arguments, options))):
            return []  # The sizes of a packed sequence are constants.
        options = {_ALIASES.get(key, key): value for key, value in options.items()}
        if "input" in options:
            arguments = (options.pop("input"), *arguments)
        if name in RESHAPING:
            return [RESHAPING[name](arguments[0], call.result.shape)]
        if name in CONVERTING:
            whole = not call.result.is_floating_point() and call.arguments[0].is_floating_point()
            return [arguments[0].cast(whole or call.result.element_size() < 4)]
        if name not in self._functions:
            raise UnsupportedError(
                "dflow has no layer for it. Write the blueprint yourself, and take the parameters "
                "from module.state_dict() or read_params(path)."
            )
        if name in ("add", "sub", "rsub", "div"):
            only("alpha", options.pop("alpha", 1), 1)
            only("rounding_mode", options.pop("rounding_mode", None), None)
        results = self._functions[name](*arguments, **options)
        return results if isinstance(results, list) else [results]

    def _value(self, tensor: Any) -> Tensor | Array:
        if id(tensor) in self._values:
            self._views_of(tensor)
            return self._values[id(tensor)]
        return self._constants.setdefault(id(tensor), self._array(tensor))

    def _array(self, tensor: Any) -> Any:
        array = tensor.detach().numpy()
        return array if self._learns(tensor) else untrained(array)

    def _learns(self, tensor: Any) -> bool:
        pending, seen = [tensor], set()
        while pending:
            if (key := id(pending.pop())) in self._trained and key not in seen:
                seen.add(key)
                if call := self._trained[key]:
                    pending += [each for _, each in leaves((call.arguments, call.options))]
                elif key not in self._frozen:
                    return True
        return False

    def _trainable(self, tensor: Any) -> Tensor | Array:
        """A parameter, or what is computed from one, as a part of the network if it can be."""
        if id(tensor) in self._values or id(tensor) not in self._trained:
            return self._value(tensor)
        if (call := self._trained[id(tensor)]) is None:
            own = self._trace.builder.parameter(self._array(tensor), self._parameters[id(tensor)])
            return Tensor(
                self._trace, self._trace.columns(own).reshape(tensor.shape), ((),) * tensor.ndim
            )
        with suppress(UnsupportedError), within(call.place):
            for (_, real), value in zip(
                leaves(call.result), self._apply(call, self._trainable), strict=False
            ):
                if real is tensor and value.shape == real.shape:
                    return value
        return self._value(tensor)

    def _name_of(self, weight: Array) -> str | None:
        """Attention uses the weights of its last layer without calling it."""
        for part in (
            self._module,
            *[*self._module.children()] * isinstance(self._module, torch.nn.MultiheadAttention),
        ):
            first = next(part.parameters(recurse=False), None)
            if first is not None and self._constants.get(id(first)) is weight:
                return self._names[id(part)]
        return None


def results_of(result: object) -> list[tuple[str, Any]]:
    named = isinstance(result, Mapping) or hasattr(result, "_fields")
    return [each for each in leaves(result, "" if named else "output") if torch.is_tensor(each[1])]
