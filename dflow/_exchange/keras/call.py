"""One call of a Keras layer, and the values that pass between layers."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

from dflow._base.errors import UnsupportedError
from dflow._blueprint.blueprint import Blueprint, node_of
from dflow._exchange.building.builder import Array, Builder
from dflow._exchange.building.functions import Function
from dflow._exchange.building.marks import untrained
from dflow._exchange.building.recurrence import Final
from dflow._exchange.refusals import only
from dflow._layers.inputs import sequence, vector

# Options that matter only to training or to speed, or that the weights' shapes repeat.
_HARMLESS = (
    *("_initializer", "_regularizer", "_constraint", "name", "trainable", "seed", "dropout"),
    *("batch_input_shape", "input_length", "implementation", "unroll", "use_cudnn"),
    *("unit_forget_bias", "momentum", "synchronized", "noise_shape", "autocast", "units"),
    *("input_dim", "output_dim", "filters", "kernel_size"),
)
_FUNCTIONS = {
    "swish": Function("silu"),
    "relu6": Function("clip", (0, 6)),
    "hard_tanh": Function("clip", (-1, 1)),
    "hard_swish": Function("hard_silu"),
    "leaky_relu": Function("leaky_relu", (0.2,)),
    **{
        kind: Function(kind)
        for kind in (
            *("linear", "relu", "elu", "selu", "gelu", "silu", "hard_silu", "mish", "tanh"),
            *("sigmoid", "hard_sigmoid", "softplus", "softsign", "softmax", "log_softmax"),
        )
    },
}


@dataclass(frozen=True)
class Doubt:
    """In place of a mask that dflow cannot be sure of. It is refused if a layer would read it."""

    reason: str


# A sequence of width 1, with 0 for each step to skip and 1 for the others.
Mask = Blueprint | Doubt | None


@dataclass(frozen=True)
class Entry:
    """An input, which holds ids if an embedding reads it, and otherwise numbers."""

    name: str
    shape: Sequence[int | None]


@dataclass(frozen=True, eq=False)
class Signal:
    """one_step: Keras takes only sequences of one step here."""

    source: Blueprint | Entry | Final
    mask: Mask = None
    one_step: bool = False


@dataclass
class Context:
    """version: of the Keras that saved the file."""

    version: tuple[int, ...]
    masking: bool
    # The names of the stateful layers.
    stateful: set[str] = field(default_factory=set)
    builder: Builder = field(default_factory=Builder)

    def numbers(self, signal: Signal) -> Blueprint:
        source = signal.source
        if not isinstance(source, Entry):
            return self.builder.keep(source.vector() if isinstance(source, Final) else source)
        if len(source.shape) not in (1, 2) or not source.shape[-1]:
            raise UnsupportedError(
                f"the input {source.name!r} has the shape {[None, *source.shape]}, which is not "
                "that of sequences or vectors of a fixed width."
            )
        make = sequence if len(source.shape) == 2 else vector
        return self.builder.keep(make(source.shape[-1], name=source.name))


class Call:
    """Notes which options and weights are used, so that none is passed over unseen."""

    def __init__(
        self,
        context: Context,
        name: str,
        config: Mapping[str, Any],
        weights: list[Array],
        inputs: Sequence[Signal],
        keywords: Mapping[str, Any],
    ) -> None:
        self.context, self.builder = context, context.builder
        self.name, self.inputs, self.keywords = name, inputs, keywords
        self._config, self._unread, self._weights = config, set(config), weights

    @property
    def x(self) -> Blueprint:
        return self.context.numbers(self.inputs[0])

    def inner(self, config: Mapping[str, Any]) -> Call:
        """The call of a layer that this one wraps. It takes the next weights."""
        return Call(self.context, self.name, config, self._weights, self.inputs, self.keywords)

    def option(self, key: str, default: Any = None) -> Any:
        self._unread.discard(key)
        return self._config.get(key, default)

    def function(self, key: str, default: str = "linear") -> Function:
        name = self.option(key) or default
        if name == "hard_sigmoid" and self.context.version < (3,):
            return Function("ramp", (0.2, 0.5))
        if not isinstance(name, str) or name not in _FUNCTIONS:
            if isinstance(name, dict):  # A function has its name for a config, and a layer a dict.
                name = name["config" if isinstance(name["config"], str) else "class_name"]
            raise UnsupportedError(f"dflow has no {key}={name!r}.")
        return _FUNCTIONS[name]

    def last_axis(self, key: str = "axis") -> None:
        """Refuses any axis but that of the columns."""
        last, axis = 1 + node_of(self.x).shape.sequence, self.option(key, -1)
        only(key, axis, -1, last, [-1], [last])

    def weight(self) -> Array:
        if not self._weights:
            raise UnsupportedError("the file lacks some of its weights. Save the model again.")
        array = self._weights.pop(0)
        return array if self._config.get("trainable", True) else untrained(array)

    def weight_if(self, key: str) -> Array | None:
        """The next weight, unless an option turns it off."""
        return self.weight() if self.option(key, True) else None

    @property
    def offered_mask(self) -> Mask:
        signal: Signal = self.keywords.get("mask") or self.inputs[0]
        return signal.mask

    def mask(self) -> Blueprint | None:
        """The mask, for a layer that reads it."""
        mask = self.offered_mask
        if isinstance(mask, Doubt):
            raise UnsupportedError(
                f"{mask.reason} Pass masking=False, and then only the real steps of each row."
            )
        return mask

    def passing(self, y: Blueprint, masked: bool = True) -> list[Signal]:
        """A result with the steps of the input, and with its mask unless the layer ends that."""
        x = self.inputs[0]
        return [Signal(y, x.mask if masked else None, x.one_step)]

    def finish(self) -> None:
        policy = self.option("dtype") or "float32"
        if isinstance(policy, dict):
            policy = policy["config"].get("name", policy["class_name"])
        if "_from_" in policy or "Quantized" in policy:
            raise UnsupportedError(f"dflow has no dtype={policy!r}. Save the model unquantized.")
        for key in sorted(self._unread):
            if self._config[key] and not key.endswith(_HARMLESS):
                raise UnsupportedError(f"dflow has no {key}={self._config[key]!r}.")


def class_of(layer: Mapping[str, Any]) -> str:
    """A class of the user's own is never taken for the one of Keras that has its name."""
    module = layer.get("module") or "keras"
    builtin = module.startswith(("keras.", "tf_keras.", "tensorflow.")) or module == "keras"
    return str(layer["class_name"] if builtin else f"{module}.{layer['class_name']}")


def beyond_recurrence(call: Call, mask: Mask) -> Mask:
    """The mask after a recurrent layer or TimeDistributed. Keras 3.16.0 ends it there."""
    if mask is None or call.context.version < (3, 16):
        return mask
    if call.context.version == (3, 16, 0):
        return None
    return Doubt(f"dflow does not know if this Keras hands a mask on past {call.name!r}.")
