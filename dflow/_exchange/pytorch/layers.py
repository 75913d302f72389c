"""PyTorch's functions that have parameters. Their layers take the names of their modules."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np

from dflow._base.errors import UnsupportedError
from dflow._blueprint.blueprint import node_of
from dflow._exchange.building.builder import Array
from dflow._exchange.building.cells import PARTS, USUAL_FUNCTIONS, Cell, cell_weights
from dflow._exchange.building.functions import Function
from dflow._exchange.pytorch import attention
from dflow._exchange.refusals import only
from dflow._exchange.tracing import layers
from dflow._exchange.tracing.tensor import Tensor, Time
from dflow._exchange.tracing.trace import Lost

KINDS = ("lstm", "gru", "rnn_tanh", "rnn_relu")


@dataclass
class _Loop:
    """A cell that Python calls for each step: its whole layer, and the step that it has reached."""

    y: Tensor
    last: dict[str, Tensor]
    steps: list[int]
    state: Sequence[Tensor] = ()


class Layers:
    """`name_of` gives the name of the module whose first parameter an array is, if there is one."""

    def __init__(self, name_of: Callable[[Array], str | None]) -> None:
        self._name_of = name_of
        self._loops: dict[object, _Loop] = {}
        self.functions: dict[str, Callable[..., Any]] = {
            "linear": self._linear,
            "embedding": self._embedding,
            "conv1d": self._conv1d,
            "layer_norm": self._layer_norm,
            "scaled_dot_product_attention": attention.scaled_dot_product,
            "multi_head_attention_forward": partial(attention.multi_head, name_of),
            **{kind: partial(self._stack, kind) for kind in KINDS},
            **{f"{kind}_cell": partial(self._cell, kind) for kind in KINDS},
        }

    def _linear(self, x: Tensor, weight: Array, bias: Array | None = None) -> Tensor:
        return layers.linear(x, weight, bias, self._name_of(weight))

    def _embedding(
        self,
        ids: Tensor,
        weight: Array,
        padding_idx: int | None = None,
        max_norm: object = None,
        **_: Any,
    ) -> Tensor:
        only("max_norm", max_norm, None)
        return layers.embed(ids, weight, self._name_of(weight), padding_idx)

    def _layer_norm(
        self,
        x: Tensor,
        normalized_shape: Sequence[int],
        weight: Array | None = None,
        bias: Array | None = None,
        eps: float = 1e-5,
    ) -> Tensor:
        only("normalized_shape", list(normalized_shape), [x.shape[-1]])
        name = None if weight is None else self._name_of(weight)
        return x.map(lambda each: x.trace.builder.layer_norm(each, eps, weight, bias, name), -1)

    def _conv1d(
        self,
        x: Tensor,
        weight: Array,
        bias: Array | None = None,
        stride: Any = 1,
        padding: Any = 0,
        dilation: Any = 1,
        groups: int = 1,
    ) -> Tensor:
        only("groups", groups, 1)
        stride, padding, dilation = (
            np.asarray(each).item() for each in (stride, padding, dilation)
        )
        margins = {"same": None, "valid": (0, 0)}.get(padding, (padding, padding))
        name = self._name_of(weight)
        y = layers.convolve(x.with_rank(3), weight, bias, stride, dilation, margins, name)
        return y if x.ndim == 3 else y.squeeze(0)

    def _stack(self, kind: str, x: Tensor, *arguments: Any) -> list[Tensor]:
        sizes = None
        if isinstance(arguments[3], bool):  # Packed: the size of each step's batch comes first.
            sizes, *rest = arguments
            x, arguments = x.reshape([len(sizes), sizes[0], -1]), (*rest, False)
        first, weights, biased, depth, dropout, _, both, batch_first = arguments
        count = len(weights) // (depth * (1 + both))
        cells = [
            _make_cell(kind, weights[at : at + count], biased, both and at // count % 2 == 1)
            for at in range(0, len(weights), count)
        ]
        order = [1, 0, 2] if batch_first else [0, 1, 2]
        lengths = None if sizes is None else np.array(len(sizes))
        name = self._name_of(weights[0])
        y, last = layers.recur(x.transpose(order), cells, _entries(first), lengths, name, dropout)
        return [
            y.transpose(order) if sizes is None else y.reshape([-1, y.shape[2]]),
            *last.values(),
        ]

    def _cell(self, kind: str, x: Tensor, state: Any, *weights: Any) -> list[Tensor]:
        """One step. The first makes the layer, and each later one must carry on from the last."""
        time, step = x.step or (Time(1, 1), 0)
        key = (id(weights[0]), x.columns.tobytes())
        given = _entries(state)
        if key not in self._loops:
            if not x.step and not node_of(x.blueprint()).shape.sequence:
                raise UnsupportedError("it runs a cell on other than the steps of a sequence.")
            cell = _make_cell(kind, weights, biased=True, backward=step > 0)
            whole = replace(x.unsqueeze(0).with_axis(0, (time,)), step=None)
            first = {
                k: v.unsqueeze(0) if isinstance(v, Tensor) else v[None] for k, v in given.items()
            }
            y, last = layers.recur(whole, [cell], first, name=self._name_of(weights[0]))
            self._loops[key] = _Loop(y, last, sorted(range(time.size), reverse=not cell.backward))
        loop = self._loops[key]
        carried = all(map(_is_same, loop.state, given.values()))
        if not loop.steps or loop.steps.pop() != step or not carried:
            raise UnsupportedError(
                "its loop is not a plain pass over the steps that hands on the cell's state. "
                "Write the step with scan()."
            )
        h = replace(loop.y.with_axis(0, ()).squeeze(0), step=x.step)
        loop.state = [h]
        if kind == "lstm":
            c = loop.last["c"].squeeze(0)
            lost = x.trace.columns(Lost("it computes with c inside a loop."), c.columns.size)
            loop.state = [h, replace(c, columns=lost[None]) if loop.steps else c]
        return list(loop.state)


def _is_same(expected: Tensor, given: object) -> bool:
    return (
        isinstance(given, Tensor)
        and given.step == expected.step
        and np.array_equal(given.columns, expected.columns)
    )


def _entries(state: Any) -> dict[str, Any]:
    return dict(zip("hc", state if isinstance(state, tuple | list) else [state], strict=False))


def _make_cell(kind: str, parts: Sequence[Any], biased: bool, backward: bool) -> Cell:
    kind, _, function = kind.partition("_")
    if biased:
        usual, extra = parts[: len(PARTS)], parts[len(PARTS) :]
    else:
        usual, extra = [*parts[:2], None, None], parts[2:]
    weights = cell_weights(kind, "dflow", *usual) | dict(zip(["weight_hr"], extra, strict=False))
    functions = (Function(function),) if function else USUAL_FUNCTIONS[kind]
    return Cell(kind, weights, functions, backward)
