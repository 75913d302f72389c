"""A blueprint with its numbers."""

import hashlib
import math
from collections.abc import Iterable, Mapping
from typing import Any

import numpy as np

from dflow._base import checks, memory
from dflow._base.arrays import Arrays, Floats, finite
from dflow._base.errors import ShapeError
from dflow._blueprint.blueprint import Blueprint, graph_of, node_of, part_of
from dflow._blueprint.kinds import need_numbers
from dflow._blueprint.node import Parameter, labels_of
from dflow._blueprint.picture import to_html
from dflow._data.pipelines.windows import as_list
from dflow._data.schema import NO_SCHEMA, Schema
from dflow._model.history import Record, best_epoch


class Params(Arrays):
    """A model's parameters by name, known to be finite."""


class Model:
    """A blueprint and its parameters: an immutable value that holds no native memory.

    `params` maps PyTorch's names to arrays of PyTorch's shapes and any real type, which are copied.
    Models are equal when their blueprints and parameters are. A model prints as a table of layers,
    shapes and parameter counts, and shows as a graph in a notebook.

    >>> net = pipe(d.vector(2), d.dense(1))
    >>> model = d.Model(net, {"dense.weight": [[1, 2]], "dense.bias": [3]})
    >>> model.params["dense.weight"]
    array([[1., 2.]], dtype=float32)
    """

    __slots__ = ("_blueprint", "_history", "_params", "_schema")

    @checks.public
    def __init__(self, blueprint: Blueprint, params: Mapping[str, Any]) -> None:
        self._blueprint = part_of(_complete("Model", blueprint), node_of(blueprint))
        self._params = _checked(graph_of(self._blueprint).parameters, params)
        self._history: tuple[Record, ...] = ()
        self._schema = NO_SCHEMA

    @property
    def blueprint(self) -> Blueprint:
        """The network. Its layers keep their names when it is extended.

        >>> d.init(pipe(d.sequence(3), d.gru(8))).blueprint.width
        8
        """
        return self._blueprint

    @property
    def layers(self) -> tuple[str, ...]:
        """The name of each input and layer, in the printed order, as `cut` and `tap` take them.

        `cut(model, name)` gives the part up to a layer, and so its shape.

        >>> d.init(pipe(d.sequence(3), d.gru(8), d.dense(2, name="head"))).layers
        ('x', 'gru', 'head')
        """
        return self._blueprint.layers

    @property
    def params(self) -> Mapping[str, Floats]:
        """Read-only float32 arrays by name, in PyTorch's shapes.

        >>> d.init(pipe(d.vector(3), d.dense(2))).params
        Params({'dense.weight': [2, 3], 'dense.bias': [2]})
        """
        return self._params

    @property
    def history(self) -> list[dict[str, float]]:
        """A record for each epoch of the run that made this model.

        >>> model = d.fit(d.init(pipe(d.vector(1), d.dense(1))), [[0], [1]], [1, 3], loss="mse")
        >>> [list(record) for record in model.history]
        [['epoch', 'loss', 'rate']]
        """
        return [dict(record) for record in self._history]

    @property
    def labels(self) -> Any:
        """The names of the output's classes, or None; for several outputs, a dict of those.

        >>> d.init(pipe(d.vector(3), d.dense(2), d.labels(["no", "yes"]))).labels
        ('no', 'yes')
        """
        graph = graph_of(self._blueprint)
        names = {key: labels_of(node) for key, node in graph.outputs.items()}
        return names if graph.named_outputs else labels_of(graph.root)

    @property
    def input_columns(self) -> dict[str, list[Any]]:
        """By input, the `[width]` columns that it was fitted on, if those were a table's.

        >>> windows = d.windows(np.ones((9, 3)), 2, 2, inputs=[0, 2], targets=[1])
        >>> model = d.fit(d.init(pipe(d.sequence(2), d.dense(1))), windows, loss="mse")
        >>> model.input_columns
        {'x': [0, 2]}
        """
        return {name: [*as_list(each)] for name, each in schema_of(self).inputs.items()}

    @property
    def target_columns(self) -> dict[str, list[Any]]:
        """By output, the `[width]` columns that it was fitted to, if those were a table's.

        >>> windows = d.windows(np.ones((9, 3)), 2, 2, inputs=[0, 2], targets=[1])
        >>> model = d.fit(d.init(pipe(d.sequence(2), d.dense(1))), windows, loss="mse")
        >>> model.target_columns
        {'dense': [1]}
        """
        return {name: [*as_list(each)] for name, each in schema_of(self).targets.items()}

    @property
    def frozen(self) -> tuple[str, ...]:
        """The parameters that training leaves alone, since an import's source does not train them.

        >>> d.init(pipe(d.vector(3), d.dense(2))).frozen
        ()
        """
        return tuple(schema_of(self).frozen)

    def __eq__(self, other: object) -> bool:
        if not isinstance(other, Model):
            return NotImplemented
        return self._blueprint == other._blueprint and self._params == other._params

    def __hash__(self) -> int:
        return hash(self._blueprint)

    def __repr__(self) -> str:
        return "\n".join(["Model, with its weights", repr(self._blueprint), *self._notes()])

    def _repr_html_(self, *notes: str) -> str:
        return to_html(
            graph_of(self._blueprint), [*notes, "Model, with its weights", *self._notes()]
        )

    def _notes(self) -> list[str]:
        """The figures of the last epoch and of the best."""
        lines = []
        shown = {"Last": self._history[-1]} if self._history else {}
        if best := best_epoch(self._history):
            shown["Best"] = self._history[best - 1]
        for which, record in shown.items():
            figures = ", ".join(f"{key} {value:.6g}" for key, value in record.items())
            lines.append(f"{which}: {figures}")
        return lines


def history_of(model: Model) -> tuple[Record, ...]:
    """The records themselves, which may also know the best epoch."""
    return model._history


def with_history(model: Model, history: Iterable[Record]) -> Model:
    result = with_schema(model, schema_of(model))
    result._history = history if isinstance(history, tuple) else tuple(history)
    return result


def schema_of(model: Model) -> Schema:
    return getattr(model, "_schema", NO_SCHEMA)  # The first release's pickles have none.


def with_schema(model: Model, schema: Schema) -> Model:
    result = Model(model.blueprint, model.params)
    result._history, result._schema = model._history, schema.among(model.params)
    return result


def need_model(subject: str, model: object) -> Model:
    fix = "Call init(blueprint) first." if isinstance(model, Blueprint) else ""
    fix = "Pass checkpoint.model." if hasattr(model, "model") else fix
    return checks.instance(f"{subject}: model", model, Model, fix)


def _complete(subject: str, given: object) -> Blueprint:
    fix = "Start from an input, as in pipe(sequence(width), layers...)."
    blueprint = checks.instance(f"{subject}: blueprint", given, Blueprint, fix)
    need_numbers("A model's output", node_of(blueprint).shape)
    if not graph_of(blueprint).inputs:
        raise ShapeError(f"{subject} needs a blueprint that has an input. {fix}")
    return blueprint


def _checked(expected: Mapping[str, Parameter], params: Mapping[str, Any]) -> Params:
    if not isinstance(params, Mapping):
        raise checks.refuse("Model: params", "a mapping of names to arrays", params)
    missing = [name for name in expected if name not in params]
    unused = [name for name in params if name not in expected]
    faults = [
        f"{fault}: {', '.join(map(repr, names[:8]))}{', ...' if len(names) > 8 else ''}."
        for fault, names in (("Missing parameters", missing), ("Unused parameters", unused))
        if names
    ]
    if faults:
        raise ShapeError(" ".join([*faults, "Each name is a layer's name, a dot, and PyTorch's."]))
    if isinstance(params, Params) and all(
        params[name].shape == parameter.shape for name, parameter in expected.items()
    ):
        return params
    return Params(
        {
            name: finite(f"Parameter {name!r}", params[name], parameter.shape)
            for name, parameter in expected.items()
        }
    )


@checks.public
def init(blueprint: Blueprint, seed: int = 0) -> Model:
    """A model with PyTorch's default initialisation. A draw depends on the seed and on the name.

    Each parameter has PyTorch's shape: a dense layer's weight is `[width, inputs]`.

    >>> model = d.init(pipe(d.sequence(3), d.lstm(8)), seed=1)
    >>> model.params["lstm.weight_ih_l0"].shape
    (32, 3)
    """
    seed = checks.seed(seed)
    parameters = graph_of(_complete("init", blueprint)).parameters
    memory.need(8 * sum(math.prod(each.shape) for each in parameters.values()))  # With the copy.
    return Model(blueprint, {name: draw(seed, name, each) for name, each in parameters.items()})


def draw(seed: int, name: str, parameter: Parameter) -> Any:
    """A parameter's first values."""
    memory.need(4 * math.prod(parameter.shape))
    key = int.from_bytes(hashlib.sha256(name.encode()).digest()[:8], "little")
    random = np.random.default_rng([seed, key])
    if parameter.start == "normal":
        return random.standard_normal(parameter.shape, np.float32)
    value = np.array(parameter.value, np.float32)
    value = value.reshape(parameter.shape) if value.size > 1 else value
    return (2 * random.random(parameter.shape, np.float32) - 1) * parameter.spread + value
