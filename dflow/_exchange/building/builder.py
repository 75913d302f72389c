"""Grows a blueprint and its parameters together."""

import dataclasses
import json
from collections.abc import Mapping
from typing import Any

import numpy as np
from numpy.typing import NDArray

from dflow._base.errors import UnsupportedError
from dflow._blueprint.blueprint import Blueprint, graph_of, node_of
from dflow._blueprint.layer import operate
from dflow._blueprint.node import Node, Tie, parameter_name
from dflow._exchange.building.marks import schema_for, untrained
from dflow._layers import joins
from dflow._layers.arithmetic import parameter
from dflow._layers.axes import reshape
from dflow._layers.inputs import category, tokens
from dflow._layers.stepwise import affine, columns, embedding, layer_norm
from dflow._model.model import Model, with_schema

Array = NDArray[Any]

# Added to a sum of squares only so that a vector of zeros stays one.
_TINY = 1e-24


class Builder:
    """Layers of one name share their parameters. Asking twice for a thing gives the same node."""

    def __init__(self) -> None:
        self._params: dict[Node, Mapping[str, Array]] = {}
        self._kept: dict[Node, Blueprint] = {}
        self._described: dict[object, Blueprint] = {}
        self._named: dict[str, Mapping[str, Array]] = {}
        self._ties: dict[str, Tie] = {}
        self._loose: dict[str, Blueprint] = {}
        self._padding: dict[Node, int] = {}
        self.id_inputs: dict[str, Blueprint] = {}

    def keep(
        self, result: Blueprint, params: Mapping[str, Array] | None = None, name: str | None = None
    ) -> Blueprint:
        """Takes in a blueprint whose last layer has these parameters, in PyTorch's layout."""
        node = node_of(result)
        if name and params and not _equal(self._named.setdefault(name, params), params):
            raise UnsupportedError(f"two layers would have the name {name!r}. Rename one.")
        if node not in self._kept:
            inputs = tuple(node_of(self.keep(Blueprint(each))) for each in node.inputs)
            # Parameters that have no name are like no others.
            owner = name or (node if params else node.name)
            description = (node.kind, json.dumps(node.options), inputs, owner)
            if description not in self._described:
                parameters = node.outline.parameters
                tie = self._ties.setdefault(name, Tie(name, parameters)) if name else None
                kept = Blueprint(
                    dataclasses.replace(node, inputs=inputs, tie=tie) if inputs else node
                )
                self._described[description] = self._kept[node_of(kept)] = kept
                self._params[node_of(kept)] = params or {}
            self._kept[node] = self._described[description]
        return self._kept[node]

    def model(self, outputs: Mapping[str, Blueprint]) -> Model:
        """One output is the model's result. Several keep their names."""
        kept = {name: self.keep(output) for name, output in outputs.items()}
        blueprint = joins.outputs(**kept) if len(kept) > 1 else next(iter(kept.values()))
        params = {
            parameter_name(owner, suffix): value
            for node, owner in graph_of(blueprint).owners.items()
            for suffix, value in self._params.get(node, {}).items()
        }
        owners = graph_of(blueprint).owners
        padding = {f"{owners[n]}.weight": row for n, row in self._padding.items() if n in owners}
        return with_schema(Model(blueprint, params), schema_for(params, padding))

    # These two make their nodes directly. The layers would warn of a softmax over one column.

    def dense(
        self,
        x: Blueprint,
        weight: Array,
        bias: Array | None,
        name: str | None,
        activation: str | None = None,
    ) -> Blueprint:
        """`weight` is `[width, inputs]`."""
        y = operate("dense", x, width=len(weight), activation=activation, bias=True)
        return self.keep(y, _weighted(weight, bias), name)

    def conv1d(
        self, x: Blueprint, weight: Array, bias: Array | None, name: str | None, **options: Any
    ) -> Blueprint:
        """`weight` is `[width, inputs, kernel]`."""
        options = {"stride": 1, "dilation": 1, "padding": "causal", "activation": None, **options}
        y = operate("conv1d", x, width=len(weight), kernel=weight.shape[2], **options)
        return self.keep(y, _weighted(weight, bias), name)

    def ids(self, name: str, sequence: bool, count: int) -> Blueprint:
        """An input of ids, whose vocabulary is the size of the tables that read it."""
        if name not in self.id_inputs:
            self.id_inputs[name] = (tokens if sequence else category)(count, name=name)
        if self.id_inputs[name].width != count:
            raise UnsupportedError(f"the ids of {name!r} are looked up in tables of two sizes.")
        return self.id_inputs[name]

    def embedding(
        self, ids: Blueprint, table: Array, name: str | None = None, padding: int | None = None
    ) -> Blueprint:
        y = self.keep(embedding(table.shape[1])(ids), {"weight": table}, name)
        if padding is not None:
            self._padding[node_of(y)] = padding % len(table)
        return y

    def parameter(self, values: Array, name: str) -> Blueprint:
        """A flat blueprint of a parameter that belongs to no layer."""
        if name not in self._loose:
            own = self.keep(parameter(values.shape or 1, name=name), {"": np.atleast_1d(values)})
            self._loose[name] = own if values.ndim < 2 else reshape(values.size)(own)
        return self._loose[name]

    def layer_norm(
        self,
        x: Blueprint,
        epsilon: float,
        weight: Array | None = None,
        bias: Array | None = None,
        name: str | None = None,
    ) -> Blueprint:
        weight = untrained(np.ones(x.width)) if weight is None else weight
        return self.keep(layer_norm(epsilon=epsilon)(x), _weighted(weight, bias), name)

    def rms_norm(self, x: Blueprint, epsilon: float, scale: Array | float) -> Blueprint:
        """Beside its negative, x has a mean of zero and its mean square for a variance."""
        mirrored = self.layer_norm(joins.concat(x, affine(-1, 0)(x)), epsilon)
        return self.affine(columns(0, x.width)(mirrored), scale, 0)

    def unit_norm(self, x: Blueprint) -> Blueprint:
        return self.rms_norm(x, _TINY / x.width, x.width**-0.5)

    def batch_norm(
        self,
        x: Blueprint,
        mean: Array,
        variance: Array,
        epsilon: float,
        weight: Array | None,
        bias: Array | None,
    ) -> Blueprint:
        """With its statistics fixed, it is a scale and a shift."""
        scale = (1 if weight is None else weight) / np.sqrt(np.float64(variance) + epsilon)
        return self.affine(self.affine(x, 1, -mean), scale, 0 if bias is None else bias)

    def affine(self, x: Blueprint, scale: Array | float, shift: Array | float) -> Blueprint:
        """`x * scale + shift`. A shift alone joins the scale or the nameless layer before it."""
        x, scale, shift = self.keep(x), _brief(scale), _brief(shift)
        node, params = node_of(x), self._params[node_of(x)]
        if (scale != 1).any():
            return self.keep(affine(scale, shift)(x))
        if not shift.any():
            return x
        if node.kind == "affine" and not any(node.options["shift"]):
            return self.keep(affine(node.options["scale"], shift)(Blueprint(node.inputs[0])))
        linear = node.kind in ("dense", "conv1d") and not node.options["activation"]
        if linear and not node.tie and not params["bias"].any():
            biased = {**params, "bias": np.broadcast_to(shift, x.width, subok=True).copy()}
            return self.keep(Blueprint(dataclasses.replace(node)), biased)
        return self.keep(affine(scale, shift)(x))


def _equal(left: Mapping[str, Array], right: Mapping[str, Array]) -> bool:
    return left.keys() == right.keys() and all(
        left[key] is right[key] or np.array_equal(left[key], right[key], equal_nan=True)
        for key in left
    )


def _weighted(weight: Array, bias: Array | None) -> dict[str, Array]:
    return {"weight": weight, "bias": untrained(np.zeros(len(weight))) if bias is None else bias}


def _brief(constants: Array | float) -> Array:
    """One value in place of many that are equal."""
    values = np.ravel(constants)
    return values[:1] if (values == values[0]).all() else values
