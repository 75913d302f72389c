"""Walks a Keras model's configuration: sequential or functional, and models within it."""

from collections.abc import Iterator, Mapping, Sequence
from typing import Any

from dflow._base.errors import UnsupportedError
from dflow._blueprint.blueprint import graph_of
from dflow._exchange.keras import masks
from dflow._exchange.keras.call import Call, Context, Entry, Signal, class_of
from dflow._exchange.keras.files import Weights, read_file
from dflow._exchange.keras.layers import convert
from dflow._exchange.refusals import only, within
from dflow._layers.time import pool
from dflow._model.model import Model

Config = Mapping[str, Any]
_MODELS = ("Sequential", "Functional", "Model")


def import_file(path: object, masking: bool, stateful: bool) -> Model:
    saved = read_file(path)
    context = Context(saved.version, masking)
    with within(f"Cannot import {saved.file}"):
        if saved.version < (2,):
            raise UnsupportedError("Keras 1 saved it. Load and save it with Keras 2.")
        if class_of(saved.config) not in _MODELS:
            raise UnsupportedError(
                f"{class_of(saved.config)} is a subclass of Model, so its architecture is code and "
                "not in the file. Build it as a sequential or functional model."
            )
        outputs = _Network(context, saved.config, saved.weights, "").apply(None)
        model = context.builder.model({name: context.numbers(y) for name, y in outputs.items()})
        if stateful and context.stateful:
            _need_all_stateful(model, context.stateful)
        return model


def _need_all_stateful(model: Model, stateful: set[str]) -> None:
    own = {
        name + side + copy for name in stateful for side in ("", "_reverse") for copy in ("", "_c")
    }
    holders = (key.rpartition(".")[0] for key in graph_of(model.blueprint).state)
    if others := [name for name in holders if name not in own]:
        raise UnsupportedError(
            f"layer {min(stateful)!r} is stateful and {others[0]!r} is not, but a State carries "
            "both on. Pass stateful=False, and give run only the entries of the stateful layers."
        )


class _Network:
    """prefix: comes before the names of the layers."""

    def __init__(self, context: Context, model: Config, weights: Weights, prefix: str) -> None:
        self._context, self._prefix = context, prefix
        self._sequential, self._config = class_of(model) == "Sequential", model["config"]
        layers = self._config if isinstance(self._config, list) else self._config["layers"]
        self._layers = {each.get("name") or each["config"]["name"]: each for each in layers}
        own = [each for each in layers if not _is_operation(each)]
        self._weights = {
            id(each): share for each, share in zip(own, weights.of_layers(own), strict=True)
        }
        self._results: dict[tuple[str, int], list[Signal]] = {}

    def apply(self, inputs: Sequence[Signal] | None, keys: Sequence[str] = ()) -> dict[str, Signal]:
        """The outputs by name. The outermost model makes its own inputs.

        keys: those of the inputs, if they came as a dict. Keras orders any dict by its keys.
        """
        if self._sequential:
            signals = inputs or [self._input("x", next(iter(self._layers.values())))]
            for name, layer in self._layers.items():
                if class_of(layer) != "InputLayer":
                    signals = self._call(name, signals, {})
            return {f"output_{position}": each for position, each in enumerate(signals)}
        entries, ends = (
            _sorted(self._config[k]) if inputs else self._config[k]
            for k in ("input_layers", "output_layers")
        )
        for position, (key, (name, *_)) in enumerate(_references(entries)):
            position = keys.index(key or name) if (key or name) in keys else position
            given = inputs[position] if inputs else self._input(name, self._layers[name])
            self._results[name, 0] = [given]
        outputs: dict[str, Signal] = {}
        for key, reference in _references(ends):
            name = key or reference[0]
            outputs[f"{name}_{len(outputs)}" if name in outputs else name] = self._value(reference)
        return outputs

    def _input(self, name: str, layer: Config) -> Signal:
        config = layer["config"]
        built = self._config.get("build_input_shape") if isinstance(self._config, dict) else None
        shape = config.get("batch_shape") or config.get("batch_input_shape") or built
        if not shape:
            raise UnsupportedError("it does not state its input's shape. Start it with an Input.")
        return Signal(Entry(name, tuple(shape[1:])), one_step=len(shape) == 3 and shape[1] == 1)

    def _value(self, reference: Sequence[Any]) -> Signal:
        """One result of one call of a layer. Calls are made as they are needed."""
        name, number, position = reference[:3]
        if (name, number) not in self._results:
            layer = self._layers[name]
            # A model may count its own graph as its first call.
            first = self._first_call(name) if class_of(layer) in _MODELS else 0
            node = layer["inbound_nodes"][number - first]
            self._results[name, number] = self._call(name, *self._arguments(node))
        return self._results[name, number][int(position)]

    def _first_call(self, name: str) -> int:
        """The lowest number by which any layer or output refers to a call of this layer."""
        users = [
            self._config["output_layers"],
            *(each["inbound_nodes"] for each in self._layers.values()),
        ]
        return min(int(each[1]) for _, each in _references(users) if each[0] == name)

    def _arguments(self, node: Any) -> tuple[list[Signal], dict[str, Any]]:
        """The signals that a call takes by position, and its other arguments."""
        if isinstance(node, dict):
            positional, keywords = _sorted(node["args"]), dict(node["kwargs"])
            if positional and isinstance(positional[0], dict) and "class_name" not in positional[0]:
                keywords["keys"] = list(positional[0])
            keywords["arguments"] = [each for each in positional if not any(_references(each))]
        else:
            positional = [each for _, each in _references(node)]
            keywords = {k: v for each in positional for extra in each[3:] for k, v in extra.items()}
        inputs = [self._value(each) for _, each in _references(positional)]
        for key, value in keywords.items():
            if found := [self._value(each) for _, each in _references(value)]:
                keywords[key] = found[0] if key == "mask" else found
        return inputs, keywords

    def _call(self, name: str, inputs: Sequence[Signal], keywords: Config) -> list[Signal]:
        layer, title = self._layers[name], self._prefix + name
        kind = class_of(layer)
        with within(f"layer {name!r} ({kind})"):
            only("training", bool(keywords.get("training")), False)
            if isinstance(keywords.get("mask"), Signal) and self._context.masking:
                masks.need_computed(keywords["mask"])
            if _is_operation(layer):
                call = Call(self._context, title, layer["config"], [], inputs, keywords)
                return _operate(kind, call)
            weights = self._weights[id(layer)]
            if kind in _MODELS:
                inner = _Network(self._context, layer, weights, f"{title}.")
                return list(inner.apply(inputs, keywords.get("keys", ())).values())
            arrays = [array for _, array in weights.arrays]
            call = Call(self._context, title, layer["config"], arrays, inputs, keywords)
            results = convert(kind, call)
            if arrays:
                raise UnsupportedError("it has more weights than dflow knows a use for.")
            return results


def _is_operation(layer: Config) -> bool:
    """Keras 3 lists the operations of a functional model among its layers."""
    if module := layer.get("module"):
        return ".ops." in module
    known = layer["class_name"] in ("GetItem", *masks.OPERATIONS)
    return known and "trainable" not in layer["config"]


def _operate(kind: str, call: Call) -> list[Signal]:
    if kind == "GetItem":
        everything = {"class_name": "__slice__", "config": dict.fromkeys(("start", "stop", "step"))}
        key = call.keywords["arguments"][0]
        key = key["config"] if isinstance(key, dict) else key
        for step, summary in ((0, "first"), (-1, "last")):
            if key in ([everything, step], [everything, step, everything]):
                return [Signal(pool(summary)(call.x))]
    if kind not in masks.OPERATIONS:
        raise UnsupportedError("dflow has no layer for this operation. Use Keras's layers instead.")
    return masks.OPERATIONS[kind](call)


def _sorted(value: Any) -> Any:
    if isinstance(value, dict):
        return {key: _sorted(value[key]) for key in sorted(value)}
    return list(map(_sorted, value)) if isinstance(value, list) else value


def _references(value: Any, key: str = "") -> Iterator[tuple[str, Sequence[Any]]]:
    """Each [layer, call, result] in a nest of lists and dicts, with the key that it lies under."""
    if isinstance(value, dict):
        for name, item in value.items():
            yield from _references(item, name)
    elif isinstance(value, list):
        if len(value) >= 3 and [type(each) for each in value[:3]] == [str, int, int]:
            yield key, value
        else:
            for item in value:
                yield from _references(item, key)
