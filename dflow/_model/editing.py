"""New models from the layers of an old one, with their names and weights."""

import json
from collections.abc import Callable, Mapping
from dataclasses import replace
from typing import Any, TypeVar, cast

from dflow._base import checks
from dflow._base.errors import OptionError, ShapeError
from dflow._blueprint.blueprint import Blueprint, graph_of, node_of, part_of, pins_of
from dflow._blueprint.graph import Graph
from dflow._blueprint.kinds import need_numbers
from dflow._blueprint.naming import unused_name
from dflow._blueprint.node import Node
from dflow._layers.joins import outputs
from dflow._layers.likelihoods import Quantiles
from dflow._model.model import Model, draw, need_model, schema_of, with_schema

BlueprintOrModel = TypeVar("BlueprintOrModel", bound=Blueprint | Model)

# A node as a blueprint's JSON has it.
Entry = dict[str, Any]


@checks.public
def cut(model: BlueprintOrModel, name: str) -> BlueprintOrModel:
    """The part of a blueprint or model that computes the named layer, with its names unchanged.

    Its output has that layer's shape, and it takes only the inputs that lead there.

    >>> model = d.init(pipe(d.sequence(3), d.lstm(8), d.abbreviate(), d.dense(2)))
    >>> d.predict(d.cut(model, "abbreviate"), np.ones((4, 5, 3))).shape
    (4, 8)
    """
    blueprint = _blueprint_of("cut", model)
    return _like(model, part_of(blueprint, _layer("cut", graph_of(blueprint), name)))


@checks.public
def tap(model: BlueprintOrModel, *names: str) -> BlueprintOrModel:
    """The same blueprint or model, with the named layers' outputs beside its own, in a dict.

    Each has the shape that the printed table gives. A lone output goes under its layer's name.
    A layer in the step of a scan is named as its parameters are, "scan.dense", and gives a
    sequence, `[batch, time, width]`, whose directions are joined as the scan's are.

    >>> model = d.init(pipe(d.sequence(3), d.lstm(8), d.abbreviate(), d.dense(2)))
    >>> seen = d.predict(d.tap(model, "lstm", "abbreviate"), np.ones((4, 5, 3)))
    >>> {name: y.shape for name, y in seen.items()}
    {'dense': (4, 2), 'lstm': (4, 5, 8), 'abbreviate': (4, 8)}
    """
    graph = graph_of(_blueprint_of("tap", model))
    if not names or isinstance(names[0], list | tuple):
        raise OptionError("tap takes layers' names as separate arguments: tap(model, *names).")
    # The JSON is edited because only there can a new node share the parameters of any old one.
    entries: list[Entry] = json.loads(graph.json)["nodes"][: -1 if graph.named_outputs else None]
    ends = {key: graph.names[node] for key, node in graph.outputs.items()}
    layers = _layers(graph)
    steps = {name: node.outline.step for name, node in layers.items() if node.kind == "scan"}
    inner = {
        f"{scan}.{name}": (scan, name) for scan, step in steps.items() for name in _layers(step)
    }
    for name in dict.fromkeys(checks.name("tap: each name", each) for each in names):
        if name in layers:
            need_numbers(f"tap: as an output, {name!r}", layers[name].shape)
        elif name in inner:
            scan, within = inner[name]
            if _layers(steps[scan])[within].shape.sequence:
                raise ShapeError(
                    f"tap: {name!r} is a whole sequence at each step of its scan, which no output "
                    "can hold. For the weights of attention, use attention_weights."
                )
            original = next(entry for entry in entries if entry["name"] == scan)
            entries += _exposed(original, steps[scan], within)
        else:
            hint = checks.hint(name, [*layers, *inner])
            raise ShapeError(f"tap: there is no layer {name!r}. {hint}")
        if ends.setdefault(name, name) != name:
            raise ShapeError(
                f"tap: the output {name!r} already comes from layer {ends[name]!r}. For the layer "
                f"of that name, use cut(model, {name!r})."
            )
    last = unused_name(
        "outputs", {each.get(key, "") for each in entries for key in ("name", "shares")}
    )
    entries.append(_entry(last, "outputs", [*ends.values()], names=[*ends]))
    return _like(model, Blueprint.from_json(json.dumps({"nodes": entries})))


def _exposed(scan: Entry, step: Graph, within: str) -> list[Entry]:
    """A twin of a scan whose step also gives one of its layers, then what picks that out."""
    name = f"{scan['name']}.{within}"
    *body, results = scan["options"]["step"]["nodes"]
    y, *state = results["inputs"]
    # The twin keeps y, so that it has all the parameters of the scan that it shares them with.
    seen, output = _layers(step)[within].shape, step.outputs["y"].shape
    flat = len(seen.dims) == len(output.dims) == 1
    both = unused_name("tap.y", {entry["name"] for entry in body})
    parts = [within, y]
    if not flat:
        parts = [f"{both}.0", f"{both}.1"]
        for part, source, shape in zip(parts, (within, y), (seen, output), strict=True):
            body.append(_entry(part, "reshape", [source], shape=[shape.size]))
    body += [_entry(both, "concat", parts), {**results, "inputs": [both, *state]}]
    twin = {
        **scan,
        "name": f"{name}.scan",
        "shares": scan.get("shares", scan["name"]),
        "options": {**scan["options"], "step": {"nodes": body}},
    }

    def picked(side: str, start: int) -> list[Entry]:
        cut = side if flat else f"{side}.flat"
        columns = _entry(cut, "columns", [twin["name"]], start=start, stop=start + seen.size)
        return [columns] if flat else [columns, _entry(side, "reshape", [cut], shape=seen.dims)]

    if scan["options"]["direction"] != "both":
        return [twin, *picked(name, 0)]
    sides = [f"{name}.forward", f"{name}.backward"]
    halves = [*picked(sides[0], 0), *picked(sides[1], seen.size + output.size)]
    return [twin, *halves, _entry(name, "concat", sides)]


def _entry(name: str, kind: str, inputs: list[str], **options: object) -> Entry:
    return {"name": name, "kind": kind, "inputs": inputs, "options": options}


@checks.public
def extend(
    model: Model,
    *layers: Callable[[Blueprint], Blueprint],
    after: str | None = None,
    seed: int = 0,
) -> Model:
    """A model with new layers on top of an old one's, which keep their names and weights.

    layers: applied in turn. Any function of a blueprint will do, and the last may give `outputs`.
    after: the layer to build on, whose shape the first new one gets. What followed it is dropped,
        so this swaps a head. By default, the model's output.
    seed: the new layers start as in `init`, even one that takes the name of a dropped layer.

    >>> model = d.init(pipe(d.sequence(3), d.lstm(8), d.abbreviate(), d.dense(2)), seed=1)
    >>> swapped = d.extend(model, d.dense(5), after="abbreviate")
    >>> swapped.params["dense.weight"].shape
    (5, 8)
    >>> d.cut(swapped, "lstm") == d.cut(model, "lstm")
    True
    """
    seed, blueprint = checks.seed(seed), need_model("extend", model).blueprint
    old = graph_of(blueprint)
    if after is not None:
        blueprint = part_of(blueprint, _layer("extend", old, after))
    elif old.named_outputs:
        raise OptionError("extend: the model has several outputs. Name a layer with after=.")
    if not layers:
        raise OptionError("extend needs at least one layer. To drop layers, use cut(model, name).")
    # The new output means what the old one did, as long as the layers keep its shape.
    schema, (output, *_) = schema_of(model), old.outputs
    meant = after is None
    for layer in layers:
        shape = node_of(blueprint).shape
        if not callable(layer):
            fix = f"Write after={layer!r}." if isinstance(layer, str) else ""
            raise checks.refuse("extend: each of layers", "a layer", layer, fix)
        blueprint = checks.instance(f"What follows {layer!r}", layer(blueprint), Blueprint)
        if isinstance(layer, Quantiles):
            schema = replace(schema, levels={output: [*layer.levels]}, likelihoods={})
        meant &= isinstance(layer, Quantiles) or node_of(blueprint).shape == shape
    strangers = pins_of(blueprint).keys() - old.pins.keys()
    blueprint = Blueprint(node_of(blueprint), {**pins_of(blueprint), **old.pins})
    new = graph_of(blueprint)
    for node in new.nodes:
        if node in strangers and node.outline.parameters:
            raise OptionError(
                f"extend: layer {new.names[node]!r} comes from another model, whose weights would "
                "be lost. Extend the uncut model with after=, or join two with "
                "Model(blueprint, params)."
            )
    # Weights follow the layer itself, never its name.
    kept = {
        name
        for node in new.nodes
        if node in old.pins or node.tie in old.pins
        for name in new.parameters_of(node)
    }
    params = {
        name: model.params[name] if name in kept else draw(seed, name, parameter)
        for name, parameter in new.parameters.items()
    }
    renamed = {output: next(iter(new.outputs))} if meant else {}
    return with_schema(Model(blueprint, params), schema.among(kept).kept_for(new.inputs, renamed))


def _blueprint_of(subject: str, model: object) -> Blueprint:
    if isinstance(model, Blueprint):
        return model
    return need_model(subject, model).blueprint


def _like(model: BlueprintOrModel, blueprint: Blueprint) -> BlueprintOrModel:
    """The blueprint, or for a model, a model of it with the same weights."""
    if not isinstance(model, Model):
        return cast(BlueprintOrModel, blueprint)
    old, new = graph_of(model.blueprint), graph_of(blueprint)
    keys = {new.names[node]: key for key, node in new.outputs.items()}
    stay = {
        key: keys[old.names[node]] for key, node in old.outputs.items() if old.names[node] in keys
    }
    result = Model(blueprint, {name: model.params[name] for name in new.parameters})
    return cast(BlueprintOrModel, with_schema(result, schema_of(model).kept_for(new.inputs, stay)))


def with_ends(model: Model, ends: Mapping[str, Callable[[Blueprint], Blueprint]]) -> Model:
    """A model with a layer that has no parameters after some of its outputs."""
    graph = graph_of(model.blueprint)
    parts = {name: part_of(model.blueprint, node) for name, node in graph.outputs.items()}
    parts |= {name: layer(parts[name]) for name, layer in ends.items()}
    result = Model(outputs(**parts) if graph.named_outputs else parts.popitem()[1], model.params)
    names = dict(zip(graph.outputs, graph_of(result.blueprint).outputs, strict=True))
    return with_schema(result, schema_of(model).kept_for(graph.inputs, names))


def _layers(graph: Graph) -> dict[str, Node]:
    return {name: node for node, name in graph.names.items() if node.kind != "outputs"}


def _layer(subject: str, graph: Graph, name: str) -> Node:
    layers = _layers(graph)
    if checks.name(f"{subject}: a layer's name", name) in layers:
        return layers[name]
    hint = checks.hint(name, layers)
    if name in graph.outputs:
        hint = f"The output of that name comes from {graph.names[graph.outputs[name]]!r}."
    raise ShapeError(f"{subject}: there is no layer {name!r}. {hint}")
