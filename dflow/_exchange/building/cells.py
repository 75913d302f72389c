"""One recurrent cell of any framework: as a fused layer's options, or spelled out for `scan`."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np

from dflow._blueprint.blueprint import Blueprint
from dflow._blueprint.layer import Layer
from dflow._blueprint.outlines import GATES
from dflow._exchange.building.builder import Array
from dflow._exchange.building.functions import SIGMOID, TANH, Function, blend, clip, complement
from dflow._exchange.building.marks import untrained
from dflow._layers.stepwise import affine, columns, dense

# The order of the gates' blocks. dflow's is PyTorch's.
_GATE_ORDERS = {
    "dflow": {"lstm": "ifgo", "gru": "rzn", "rnn": "h", "peephole": "ifo"},
    "keras": {"lstm": "ifgo", "gru": "zrn", "rnn": "h"},
    "onnx": {"lstm": "iofg", "gru": "zrn", "rnn": "h", "peephole": "iof"},
}
# Of the gates, the candidate and the output, as far as a cell has them.
USUAL_FUNCTIONS = {"lstm": (SIGMOID, TANH, TANH), "gru": (SIGMOID, TANH), "rnn": (TANH,)}
PARTS = ("weight_ih", "weight_hh", "bias_ih", "bias_hh")

State = Mapping[str, Blueprint]


def reorder(blocks: Array, kind: str, source: str, target: str = "dflow") -> Array:
    """Blocks along the first axis, from one framework's order of gates into another's."""
    order = _GATE_ORDERS[source][kind]
    if order == _GATE_ORDERS[target][kind]:
        return blocks
    named = dict(zip(order, np.split(blocks, len(order)), strict=True))
    return np.concatenate([named[gate] for gate in _GATE_ORDERS[target][kind]])


def cell_weights(kind: str, source: str, *parts: Any) -> dict[str, Array]:
    """The two matrices, with a row for each unit, and the two biases, which may be None."""
    zeros = untrained(np.zeros(len(parts[0]), np.float32))
    return {
        name: zeros if part is None else reorder(part, kind, source)
        for name, part in zip(PARTS, parts, strict=True)
    }


@dataclass(frozen=True, eq=False)
class Cell:
    """One direction of one layer.

    weights: by dflow's names, less the ending that counts the layers.
    limit: bounds what goes into the functions of the gates and of the candidate.
    coupled: an LSTM's forget gate is 1 less its input gate.
    """

    kind: str
    weights: Mapping[str, Array]
    functions: tuple[Function, ...]
    backward: bool = False
    reset: str = "after"
    limit: float | None = None
    coupled: bool = False

    @property
    def width(self) -> int:
        return len(self.weights["weight_ih"]) // GATES[self.kind]

    @property
    def state(self) -> dict[str, int]:
        """The width of each entry."""
        hidden = {"h": self.weights["weight_hh"].shape[1]}
        return {**hidden, "c": self.width} if self.kind == "lstm" else hidden

    def fused_options(self) -> dict[str, Any] | None:
        """The arguments of the layer of this kind, or None if that layer cannot be this cell."""
        if self.limit is not None or self.coupled:
            return None
        if self.kind == "rnn":
            kind, constants = self.functions[0].kind, self.functions[0].constants
            if kind == "leaky_relu" and constants and constants[0] >= 0:
                return {"width": self.width, "activation": "relu", "alpha": constants[0]}
            fused = kind in ("tanh", "sigmoid", "relu")
            return {"width": self.width, "activation": kind, "alpha": 0} if fused else None
        if self.functions != USUAL_FUNCTIONS[self.kind]:
            return None
        if self.kind == "gru":
            return {"width": self.width, "reset": self.reset}
        projection = self.state["h"] if "weight_hr" in self.weights else None
        peephole = "weight_peephole" in self.weights
        return {"width": self.width, "projection": projection, "peephole": peephole}

    def spelled_params(self) -> dict[str, Array]:
        """The parameters of the layers in `step`."""
        weights = self.weights
        layers = {"input": (weights["weight_ih"], weights["bias_ih"])}
        split = 2 * self.width if self.reset == "before" else len(weights["weight_hh"])
        layers["hidden"] = weights["weight_hh"][:split], weights["bias_hh"][:split]
        if self.reset == "before":
            layers["candidate"] = weights["weight_hh"][split:], weights["bias_hh"][split:]
        return {
            f"{layer}.{part}": value
            for layer, values in layers.items()
            for part, value in zip(("weight", "bias"), values, strict=True)
        }

    def step(self, x: Blueprint, state: State, dense: Callable[..., Layer] = dense) -> State:
        """The next state. `dense` makes its layers."""
        driven = dense(GATES[self.kind] * self.width, name="input")(x)
        if self.kind == "gru":
            return {"h": self._gru(driven, state["h"], dense)}
        total = driven + dense(driven.width, name="hidden")(state["h"])
        if self.kind == "lstm":
            return self._lstm(total, state["c"])
        return {"h": self._fire(0, total)}

    def _lstm(self, total: Blueprint, c: Blueprint) -> State:
        def gate(position: int, total: Blueprint, c: Blueprint) -> Blueprint:
            if "weight_peephole" in self.weights:
                total = total + affine(self.weights["weight_peephole"][position], 0)(c)
            return self._fire(0, total)

        i, f, g, o = self._blocks(total)
        admit = gate(0, i, c)
        retain = complement(admit) if self.coupled else gate(1, f, c)
        c = retain * c + admit * self._fire(1, g)
        return {"h": gate(2, o, c) * self.functions[2](c), "c": c}

    def _gru(self, driven: Blueprint, h: Blueprint, dense: Callable[..., Layer]) -> Any:
        after = self.reset == "after"
        inputs = self._blocks(driven)
        hidden = self._blocks(dense((2 + after) * self.width, name="hidden")(h))
        r, z = (self._fire(0, inputs[gate] + hidden[gate]) for gate in range(2))
        memory = r * hidden[2] if after else dense(self.width, name="candidate")(r * h)
        return blend(z, h, self._fire(1, inputs[2] + memory))

    def _blocks(self, x: Blueprint) -> list[Blueprint]:
        return [columns(at, at + self.width)(x) for at in range(0, x.width, self.width)]

    def _fire(self, function: int, x: Blueprint) -> Blueprint:
        bounded = x if self.limit is None else clip(x, -self.limit, self.limit)
        return self.functions[function](bounded)
