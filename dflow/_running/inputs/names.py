"""Arguments that are given by the name of an input, an output or a state entry."""

from collections.abc import Collection, Mapping
from typing import Any

from dflow._base import checks
from dflow._base.errors import ShapeError
from dflow._blueprint.graph import Graph


def check_keys(
    subject: str, kind: str, given: Collection[Any], known: Collection[str], complete: bool = False
) -> None:
    for key in given:
        if key not in known:
            raise ShapeError(f"{subject}: there is no {kind} {key!r}. {checks.hint(key, known)}")
    if complete and len(given) < len(known):
        missing = [key for key in known if key not in given]
        raise ShapeError(f"{subject} needs every {kind}, and lacks {missing}.")


def by_output(graph: Graph, subject: str, given: Any, complete: bool = False) -> list[Any]:
    """An argument's value for each output: from a dict by name, or else the same for all."""
    if not graph.named_outputs:
        return [given]
    if isinstance(given, Mapping):
        check_keys(subject, "output", given, graph.outputs, complete)
        return [given.get(name) for name in graph.outputs]
    return [given] * len(graph.outputs)


def need_dict(graph: Graph, subject: str, given: object) -> None:
    if graph.named_outputs and not isinstance(given, Mapping):
        raise ShapeError(
            f"This network has the outputs {list(graph.outputs)}. Pass {subject} as a dict by name."
        )


def about_output(graph: Graph, subject: str, name: str) -> str:
    return f"{subject}[{name!r}]" if graph.named_outputs else subject
