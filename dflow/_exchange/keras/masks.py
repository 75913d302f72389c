"""Keras's masks, as sequences of 0 and 1 that no training can move."""

from collections.abc import Callable, Sequence
from functools import reduce

import numpy as np

from dflow._base.errors import UnsupportedError
from dflow._blueprint.blueprint import Blueprint, node_of
from dflow._exchange.building.functions import blend, magnitude, positive
from dflow._exchange.building.marks import untrained
from dflow._exchange.keras.call import Call, Doubt, Entry, Mask, Signal
from dflow._layers.joins import multiply


def of_numbers(call: Call, value: float) -> Blueprint:
    """0 where every column has the value."""
    x, builder = call.x, call.builder
    distances = magnitude(builder.affine(x, 1, -value))
    total = builder.dense(distances, untrained(np.ones((1, x.width))), None, f"mask_{x.width}")
    return builder.keep(positive(total))


def of_ids(call: Call, ids: Blueprint) -> Blueprint:
    """0 for id 0."""
    table = untrained(np.minimum(np.arange(ids.width), 1)[:, None])
    return call.builder.keep(
        positive(call.builder.embedding(ids, table, f"{node_of(ids).name}_mask"))
    )


def merged(call: Call) -> Mask:
    """The mask after a layer that joins its inputs."""
    masks = [each.mask for each in call.inputs]
    if all(mask is masks[0] for mask in masks):
        return masks[0]
    present = [mask for mask in masks if mask]
    sure = [mask for mask in present if isinstance(mask, Blueprint)]
    if len(sure) < len(present) or (3,) <= call.context.version < (3, 10):
        return Doubt(f"dflow cannot tell how this Keras joins the masks at {call.name!r}.")
    if call.context.version < (3,):
        return multiply(*sure) if len(sure) > 1 else sure[0]
    return _either(sure) if len(sure) == len(masks) else None


def _either(masks: Sequence[Blueprint]) -> Blueprint:
    return reduce(lambda one, other: one if one is other else blend(one, one, other), masks)


# Some releases of Keras 3 spell a functional model's masks out, in operations that the file lists.
# Their results are signals with a mask, and with this in place of numbers.
_ONLY_MASK = Entry("a mask", ())
_NOWHERE = Entry("a mask of zeros", ())


def need_computed(signal: Signal) -> None:
    """Refuses a `mask=` that Keras did not work out itself."""
    if signal.source is not _ONLY_MASK:
        raise UnsupportedError(
            "it is given a mask= of the model's own. Pass masking=False, and then only the real "
            "steps of each row."
        )


def _not_equal(call: Call) -> list[Signal]:
    source, (value,) = call.inputs[0].source, call.keywords["arguments"]
    if not call.context.masking:
        return [Signal(_ONLY_MASK)]
    if isinstance(source, Entry) and len(source.shape) == 1 and value == 0:
        return [Signal(_ONLY_MASK, of_ids(call, call.builder.id_inputs[source.name]))]
    return [Signal(_ONLY_MASK, of_numbers(call, value))]


def _any_of(call: Call) -> list[Signal]:
    """An operation that keeps a step wherever one of its inputs does."""
    if any(each.source not in (_ONLY_MASK, _NOWHERE) for each in call.inputs):
        raise UnsupportedError("dflow follows this operation only on masks.")
    masks = [each.mask for each in call.inputs if each.source is _ONLY_MASK]
    sure = [mask for mask in masks if isinstance(mask, Blueprint)]
    return [Signal(_ONLY_MASK, _either(sure) if sure and len(sure) == len(masks) else None)]


OPERATIONS: dict[str, Callable[[Call], list[Signal]]] = {
    "NotEqual": _not_equal,
    "ZerosLike": lambda call: [Signal(_NOWHERE)],
    "OnesLike": lambda call: [Signal(_ONLY_MASK)],
    **dict.fromkeys(("Any", "LogicalOr", "Concatenate", "ExpandDims", "BroadcastTo"), _any_of),
    "ConvertToTensor": _any_of,
}
