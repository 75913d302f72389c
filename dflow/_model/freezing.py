"""Which parameters training leaves alone."""

from collections.abc import Iterable
from dataclasses import replace

from dflow._base import checks
from dflow._base.errors import OptionError
from dflow._blueprint.blueprint import graph_of
from dflow._model.model import Model, need_model, schema_of, with_schema


@checks.public
def unfreeze(model: Model, names: str | Iterable[str] | None = None) -> Model:
    """The model, set to train what its source does not: frozen layers, absent biases, padding rows.

    names: of layers or parameters; by default, all. Tied parameters stay tied.

    >>> import torch
    >>> model = d.from_torch(torch.nn.Linear(3, 2, bias=False), torch.ones(4, 3))
    >>> model.frozen, d.unfreeze(model).frozen
    (('linear.bias',), ())
    """
    schema = schema_of(need_model("unfreeze", model))
    chosen = set(model.params) if names is None else parameters_named("unfreeze", model, names)
    frozen = [name for name in schema.frozen if name not in chosen]
    padding = {name: row for name, row in schema.padding.items() if name not in chosen}
    return with_schema(model, replace(schema, frozen=frozen, padding=padding))


def parameters_named(subject: str, model: Model, names: object) -> set[str]:
    """Those of some layers or parameters, and any that are tied to them."""
    graph = graph_of(model.blueprint)
    members = {name: {name} for name in graph.parameters}
    for name in graph.parameters:  # This finds the layers inside a scan or a block.
        for position in (at for at, character in enumerate(name) if character == "."):
            members.setdefault(name[:position], set()).add(name)
    for node in graph.nodes:
        if node.outline.parameters:
            members[graph.names[node]] = members[graph.owners[node]] = {*graph.parameters_of(node)}
    result: set[str] = set()
    for name in checks.names(subject, names):
        if name not in members:
            hint = checks.hint(name, reversed(members))
            raise OptionError(
                f"{subject}: {name!r} is no parameter, nor a layer that has any. {hint}"
            )
        result |= members[name]
    return result.union(*(group for group in schema_of(model).tied if result.intersection(group)))
