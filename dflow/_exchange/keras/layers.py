"""Each class of Keras layer, as a function from a call to its results."""

import math
from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np

from dflow._base.errors import UnsupportedError
from dflow._blueprint.blueprint import Blueprint, node_of
from dflow._exchange.building.functions import Function
from dflow._exchange.keras import masks, recurrent
from dflow._exchange.keras.call import Call, Entry, Signal, beyond_recurrence, class_of
from dflow._exchange.refusals import only
from dflow._layers import stepwise
from dflow._layers.joins import add, concat, multiply, subtract
from dflow._layers.stepwise import ACTIVATIONS
from dflow._layers.time import pool, repeat

Converter = Callable[[Call], list[Signal]]


def convert(layer: str, call: Call) -> list[Signal]:
    if layer not in LAYERS:
        runs_code = "It holds code, which dflow never runs. " * (layer == "Lambda")
        raise UnsupportedError(
            f"dflow has no such layer. {runs_code}Save the part of the model that dflow has layers "
            "for, or write the blueprint yourself."
        )
    results = LAYERS[layer](call)
    call.finish()
    return results


def _activated(call: Call, make: Callable[..., Blueprint]) -> Blueprint:
    """A layer with the call's activation inside it if it can be, and otherwise after it."""
    function = call.function("activation")
    if function.kind in ACTIVATIONS and not function.constants:
        return make(activation=function.kind)
    return function(make())


def _dense(call: Call) -> list[Signal]:
    weight, bias = call.weight().T, call.weight_if("use_bias")
    return call.passing(
        _activated(call, partial(call.builder.dense, call.x, weight, bias, call.name))
    )


def _conv1d(call: Call) -> list[Signal]:
    only("data_format", call.option("data_format", "channels_last"), "channels_last")
    only("groups", call.option("groups", 1), 1)
    weight, bias = call.weight().T, call.weight_if("use_bias")
    stride, dilation = (np.asarray(call.option(k)).item() for k in ("strides", "dilation_rate"))
    options = {"stride": stride, "dilation": dilation, "padding": call.option("padding")}
    make = partial(call.builder.conv1d, call.x, weight, bias, call.name, **options)
    return call.passing(_activated(call, make), masked=False)


def _embedding(call: Call) -> list[Signal]:
    entry, table = call.inputs[0].source, call.weight()
    if not isinstance(entry, Entry) or len(entry.shape) > 1:
        raise UnsupportedError("its ids must come straight from an input of [batch, time].")
    ids = call.builder.ids(entry.name, bool(entry.shape), len(table))
    masked = call.option("mask_zero") and call.context.masking and entry.shape
    mask = masks.of_ids(call, ids) if masked else None
    return [Signal(call.builder.embedding(ids, table, call.name), mask, list(entry.shape) == [1])]


def _masking(call: Call) -> list[Signal]:
    value = call.option("mask_value")
    if not call.context.masking:
        return call.passing(call.x)
    mask = masks.of_numbers(call, value)
    return [Signal(call.x * mask if value else call.x, mask, call.inputs[0].one_step)]


def _time_distributed(call: Call) -> list[Signal]:
    layer = call.option("layer")
    only("layer", class_of(layer), *_STEPWISE)
    x = call.inputs[0]
    config = layer["config"]
    if config.get("axis") in (1, [1]):  # The inner layer counts its axes without time.
        config = {**config, "axis": -1}
    (y,) = convert(class_of(layer), call.inner(config))
    return [Signal(y.source, beyond_recurrence(call, x.mask), x.one_step)]


def _layer_norm(call: Call) -> list[Signal]:
    only("rms_scaling", call.option("rms_scaling", False), False)
    call.last_axis()
    weight, bias = call.weight_if("scale"), call.weight_if("center")
    return call.passing(
        call.builder.layer_norm(call.x, call.option("epsilon"), weight, bias, call.name)
    )


def _batch_norm(call: Call) -> list[Signal]:
    call.last_axis()
    weight, bias = call.weight_if("scale"), call.weight_if("center")
    statistics = (call.weight(), call.weight(), call.option("epsilon"))
    return call.passing(call.builder.batch_norm(call.x, *statistics, weight, bias))


def _normalization(call: Call) -> list[Signal]:
    if call.option("axis"):
        call.last_axis()
    mean, variance = call.option("mean"), call.option("variance")
    if mean is None:
        mean, variance, _ = call.weight(), call.weight(), call.weight()
    deviation, affine = np.maximum(np.sqrt(variance), 1e-7), call.builder.affine
    if call.option("invert"):
        return _preprocessed(call, affine(call.x, deviation, mean))
    return _preprocessed(call, affine(affine(call.x, 1, np.negative(mean)), 1 / deviation, 0))


def _rescaling(call: Call) -> list[Signal]:
    return _preprocessed(call, stepwise.affine(call.option("scale"), call.option("offset"))(call.x))


def _preprocessed(call: Call, y: Blueprint) -> list[Signal]:
    """In Keras 2, a preprocessing layer ends a mask."""
    return call.passing(y, masked=call.context.version >= (3,))


def _rms_norm(call: Call) -> list[Signal]:
    call.last_axis()
    y = call.builder.rms_norm(call.x, call.option("epsilon"), call.weight())
    return call.passing(y, masked=False)


def _unit_norm(call: Call) -> list[Signal]:
    call.last_axis()
    return call.passing(call.builder.unit_norm(call.x))


def _relu(call: Call) -> list[Signal]:
    y, slope, top = call.x, call.option("negative_slope"), call.option("max_value")
    y = Function("leaky_relu", (slope,))(y) if slope else Function("relu")(y)
    return call.passing(y if top is None else Function("clip", (-math.inf, top))(y))


def _softmax(call: Call) -> list[Signal]:
    call.last_axis()
    if call.mask():
        raise UnsupportedError("it reads a mask. Use Activation('softmax'), which does not.")
    return call.passing(Function("softmax")(call.x))


def _sloped(kind: str, call: Call) -> list[Signal]:
    alpha = call.option("negative_slope", call.option("alpha"))
    return call.passing(Function(kind, (alpha,))(call.x))


def _noise(call: Call) -> list[Signal]:
    """These act only in training."""
    for key in ("rate", "stddev", "l1", "l2"):
        call.option(key)
    return list(call.inputs)


def _flatten(call: Call) -> list[Signal]:
    call.option("data_format")
    if not node_of(call.x).shape.sequence:
        return [Signal(call.x)]
    if not call.inputs[0].one_step:
        raise UnsupportedError(
            "it turns steps into columns, which ties the model to one length. Summarise the "
            "sequence by its last step or by pooling."
        )
    return [Signal(pool("last")(call.x))]


def _pool(kind: str, call: Call) -> list[Signal]:
    only("data_format", call.option("data_format", "channels_last"), "channels_last")
    mask = call.mask() if kind == "mean" else None
    if mask is None:
        return [Signal(pool(kind)(call.x))]
    count: Any = pool("sum")(mask)
    return [Signal(pool("sum")(call.x * mask) / np.maximum(count, 1))]


def _merge(join: Callable[..., Blueprint], call: Call) -> list[Signal]:
    if join is concat:
        call.last_axis()
    if join is multiply and call.context.version >= (3,) and any(x.mask for x in call.inputs):
        raise UnsupportedError("releases of Keras 3 differ in how it treats masked steps.")
    y = join(*map(call.context.numbers, call.inputs))
    return [Signal(y, masks.merged(call), all(x.one_step for x in call.inputs))]


def _average(*parts: Blueprint) -> Blueprint:
    return stepwise.affine(1 / len(parts), 0)(add(*parts))


_STEPWISE: dict[str, Converter] = {
    "Dense": _dense,
    "Activation": lambda call: call.passing(call.function("activation")(call.x)),
    "ReLU": _relu,
    "LeakyReLU": partial(_sloped, "leaky_relu"),
    "ELU": partial(_sloped, "elu"),
    "Softmax": _softmax,
    "Dropout": lambda call: call.passing(stepwise.dropout(call.option("rate"))(call.x)),
    "Rescaling": _rescaling,
    "LayerNormalization": _layer_norm,
    "BatchNormalization": _batch_norm,
    "Normalization": _normalization,
    "RMSNormalization": _rms_norm,
    "UnitNormalization": _unit_norm,
    **dict.fromkeys(("Identity", "ActivityRegularization", "SpatialDropout1D"), _noise),
    **dict.fromkeys(("GaussianNoise", "GaussianDropout", "AlphaDropout"), _noise),
}
LAYERS: dict[str, Converter] = {
    **_STEPWISE,
    **{layer: partial(recurrent.one_way, layer) for layer in ("RNN", *recurrent.KINDS)},
    "Bidirectional": recurrent.bidirectional,
    "Embedding": _embedding,
    "Masking": _masking,
    "TimeDistributed": _time_distributed,
    "RepeatVector": lambda call: [Signal(repeat(call.option("n"))(call.x))],
    "Conv1D": _conv1d,
    "Flatten": _flatten,
    "GlobalAveragePooling1D": partial(_pool, "mean"),
    "GlobalMaxPooling1D": partial(_pool, "max"),
    "Concatenate": partial(_merge, concat),
    "Add": partial(_merge, add),
    "Subtract": partial(_merge, subtract),
    "Multiply": partial(_merge, multiply),
    "Average": partial(_merge, _average),
}
