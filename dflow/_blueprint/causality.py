"""Whether a graph can take its sequences an event at a time. Causality.java has the same rules."""

from collections.abc import Mapping, Sequence

from dflow._blueprint.kinds import KINDS
from dflow._blueprint.node import Node


def in_step(node: Node) -> list[Node]:
    """The sequences that advance with a node's result."""
    count = KINDS[node.kind].count_in_step(node.options, node.inputs)
    return [each for each in node.inputs[:count] if each.shape.sequence and node.shape.sequence]


def horizons(nodes: Sequence[Node]) -> dict[Node, int]:
    found: dict[Node, int] = {}
    for node in nodes:
        sources = in_step(node)
        if node.inputs and node.shape.sequence and all(each in found for each in sources):
            steps = found[sources[0]] if sources else 0
            found[node] = int(node.outline.lengths(steps)) if node.outline.lengths else steps
    return found


def first_obstacle(nodes: Sequence[Node], made: Mapping[Node, int]) -> tuple[Node, str] | None:
    """A node that needs more than the events so far, and why. `made` are the horizons."""
    summaries: set[Node] = set()
    for node in nodes:
        streamed = [each for each in node.inputs if each.shape.sequence and each not in made]
        summarised = not summaries.isdisjoint(node.inputs)
        reason = node.outline.needs_whole
        if node in made or not streamed:
            # A decoder starts from a copy of its encoder's state, and reads none of its steps.
            starts = node.options.get("initial", "layers" in node.options) and node.inputs[1:]
            read = [each for at, each in enumerate(node.inputs) if not (starts and at == 1)]
            reason = KINDS[node.kind].in_step[1] if set(read) & set(streamed) else None
        elif node.shape.sequence and summarised:
            reason = "spreads a summary of the whole sequence over time"
        elif any(each in made for each in in_step(node)):
            reason = "joins the stream to a sequence that has its own time axis"
        if reason:
            return node, reason
        if not node.shape.sequence and (summarised or any(n.shape.sequence for n in node.inputs)):
            summaries.add(node)
    return None
