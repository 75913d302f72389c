"""The RNN, GRU and LSTM operators as cells."""

from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np

from dflow._base.errors import UnsupportedError
from dflow._exchange.building.cells import USUAL_FUNCTIONS, Cell, cell_weights, reorder
from dflow._exchange.building.functions import Function
from dflow._exchange.tracing import layers
from dflow._exchange.tracing.tensor import Tensor

# Each activation's kind, and the defaults of its alpha and beta. It is also an operator by itself.
ACTIVATIONS: dict[str, tuple[Any, ...]] = {
    "Relu": ("relu",),
    "Tanh": ("tanh",),
    "Sigmoid": ("sigmoid",),
    "Softsign": ("softsign",),
    "Softplus": ("softplus",),
    "LeakyRelu": ("leaky_relu", 0.01),
    "ThresholdedRelu": ("thresholded_relu", 1.0),
    "Elu": ("elu", 1.0),
    "Affine": ("affine", 1.0, 0.0),
    "ScaledTanh": ("scaled_tanh", 1.0, 1.0),
    "HardSigmoid": ("ramp", 0.2, 0.5),
}
_SIDES = {"forward": [False], "reverse": [True], "bidirectional": [False, True]}


def recurrent(
    kind: str,
    x: Tensor,
    weight_ih: Any,
    weight_hh: Any,
    bias: Any = None,
    lengths: Any = None,
    h: Any = None,
    c: Any = None,
    peephole: Any = None,
    *,
    layout: int = 0,
    **attributes: Any,
) -> list[Tensor]:
    cells = cells_of(kind, weight_ih, weight_hh, bias, peephole, **attributes)
    order = [1, 0, 2] if layout else [0, 1, 2]
    first = {key: v.transpose(order) for key, v in (("h", h), ("c", c)) if v is not None}
    y, last = layers.recur(x.transpose(order), cells, first, lengths)
    y = y.reshape([*y.shape[:2], len(cells), -1]).transpose(
        [1, 0, 2, 3] if layout else [0, 2, 1, 3]
    )
    return [y, *(entry.transpose(order) for entry in last.values())]


def cells_of(
    kind: str,
    weight_ih: Any,
    weight_hh: Any,
    bias: Any,
    peephole: Any,
    *,
    hidden_size: int | None = None,
    direction: str = "forward",
    activations: Sequence[str] = (),
    activation_alpha: Sequence[float] = (),
    activation_beta: Sequence[float] = (),
    clip: float | None = None,
    linear_before_reset: int = 0,
    input_forget: int = 0,
) -> list[Cell]:
    if not all(
        isinstance(each, np.ndarray | None) for each in (weight_ih, weight_hh, bias, peephole)
    ):
        raise UnsupportedError("its weights are inputs. Make them initializers of the graph.")
    usual, sides = USUAL_FUNCTIONS[kind], _SIDES[direction]
    functions = [*_functions(activations, activation_alpha, activation_beta)] or usual * len(sides)
    if len(functions) < len(usual) * len(sides):
        raise UnsupportedError(f"it has too few activations={activations}.")
    reset = "before" if kind == "gru" and not linear_before_reset else "after"
    cells = []
    for side, backward in enumerate(sides):
        biases = [None, None] if bias is None else np.split(bias[side], 2)
        weights = cell_weights(kind, "onnx", weight_ih[side], weight_hh[side], *biases)
        if peephole is not None:
            weights["weight_peephole"] = reorder(peephole[side], "peephole", "onnx").reshape(3, -1)
        own = tuple(functions[side * len(usual) :][: len(usual)])
        cells.append(Cell(kind, weights, own, backward, reset, clip, bool(input_forget)))
    return cells


def _functions(
    names: Sequence[str], alphas: Sequence[float], betas: Sequence[float]
) -> Iterator[Function]:
    """Each function takes the next alpha and the next beta, if it has use for one."""
    known = {name.lower(): entry for name, entry in ACTIVATIONS.items()}
    supplies = (iter(alphas), iter(betas))
    for name in names:
        if name.lower() not in known:
            raise UnsupportedError(f"dflow has no activation {name!r}.")
        kind, *defaults = known[name.lower()]
        yield Function(kind, tuple(map(next, supplies, defaults)))
