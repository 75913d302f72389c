"""Runs a module, and notes each call of PyTorch that the inputs reach."""

import itertools
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import ExitStack
from dataclasses import dataclass
from typing import Any

import torch

# These read a tensor's shape or type, and none of its values.
_INSPECTIONS = {
    *("shape", "size", "dim", "ndim", "ndimension", "numel", "__len__", "dtype", "device"),
    *("is_cuda", "is_nested", "is_floating_point", "is_contiguous", "requires_grad", "layout"),
    *("new_zeros", "new_ones", "new_full", "new_tensor", "zeros_like", "ones_like", "full_like"),
}


@dataclass(frozen=True)
class Call:
    """number: counts all calls, noted or not.
    path, module: the innermost module that was running.
    """

    number: int
    name: str
    arguments: Sequence[Any]
    options: Mapping[str, Any]
    result: Any
    path: str
    module: Any

    @property
    def place(self) -> str:
        kind = type(self.module).__name__
        return f"{self.name} in {f'{self.path!r} ({kind})' if self.path else kind}"


def leaves(value: object, path: str = "") -> Iterator[tuple[str, Any]]:
    """What nested tuples, lists and dicts hold, each with a name made from its place."""
    if isinstance(value, tuple | list):
        value = dict(zip(getattr(value, "_fields", range(len(value))), value, strict=True))
    if isinstance(value, Mapping):
        for key, item in value.items():
            yield from leaves(item, f"{path}_{key}" if path else str(key))
    else:
        yield path, value


def replaced(value: Any, change: Callable[[Any], Any]) -> Any:
    """The same nest of tuples, lists and dicts, with each tensor changed."""
    if isinstance(value, Mapping):
        return {key: replaced(item, change) for key, item in value.items()}
    if type(value) in (tuple, list):
        return type(value)(replaced(item, change) for item in value)
    return change(value) if torch.is_tensor(value) else value


class Recording(torch.overrides.TorchFunctionMode):  # type: ignore[misc]
    """The calls that depend on the `traced` tensors, and the module's result."""

    def __init__(self, module: Any, arguments: Sequence[Any], traced: Sequence[Any]) -> None:
        super().__init__()
        self.calls: list[Call] = []
        self._traced = {id(each): each for each in traced}
        # By id, the trainable parameters and what comes from those alone, with its call.
        self.trained: dict[int, Call | None] = {
            id(each): None for each in module.parameters() if each.requires_grad
        }
        self._numbers = itertools.count()
        self._running = [("", module)]
        with ExitStack() as hooks:
            for path, part in module.named_modules():
                hooks.enter_context(part.register_forward_pre_hook(self._entering(path)))
                hooks.enter_context(part.register_forward_hook(self._leave))
            with self:
                self.result = module(*arguments)

    def _entering(self, path: str) -> Callable[[Any, Any], None]:
        return lambda module, _: self._running.append((path, module))

    def _leave(self, *_: object) -> None:
        self._running.pop()

    def __torch_function__(
        self, function: Any, _: object, arguments: Any = (), options: Any = None
    ) -> Any:
        options, number = options or {}, next(self._numbers)
        name = function.__name__ if function.__name__ != "__get__" else function.__self__.__name__
        # In x.type_as(y) and its kin, y gives only a type or a shape.
        read = arguments[:1] if name.endswith("_as") or name == "to" else (arguments, options)
        ids = {id(each) for _, each in leaves(read)}
        if name in _INSPECTIONS or ids.isdisjoint(self._traced):
            result = function(*arguments, **options)
            derived = name not in (*_INSPECTIONS, "detach", "data") and not ids.isdisjoint(
                self.trained
            )
            for _, each in leaves(result) if derived else ():
                if torch.is_tensor(each):
                    call = Call(number, name, arguments, options, result, *self._running[-1])
                    self.trained.setdefault(id(each), call)
            return result
        kept, kept_options = replaced((arguments, options), self._snapshot)
        result = function(*arguments, **options)
        if name.startswith("dropout") and not options.get("inplace"):
            result = result.view_as(result)  # It gave back its input, which has no dropout.
        self.calls.append(Call(number, name, kept, kept_options, result, *self._running[-1]))
        self._traced |= {id(each): each for _, each in leaves(result) if torch.is_tensor(each)}
        return result

    def _snapshot(self, tensor: Any) -> Any:
        """A constant as it is now, in case the module changes it later."""
        if id(tensor) in self._traced or isinstance(tensor, torch.nn.Parameter):
            return tensor
        return tensor if id(tensor) in self.trained else tensor.clone()
