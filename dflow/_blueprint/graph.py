"""A whole graph with its names resolved: what every later stage reads."""

import json
from functools import cached_property
from typing import Any

from dflow._base.errors import OptionError, ShapeError
from dflow._blueprint import causality
from dflow._blueprint.kinds import KINDS
from dflow._blueprint.naming import Names, Pins
from dflow._blueprint.node import INPUTS, Node, Parameter, parameter_name, post_order

MAX_NODES = 50_000
MAX_DEPTH = 4
_MAX_NODES_IN_FORMAT_1 = 2000

# A checkpoint keeps other arrays under a parameter's name with these endings.
_ENDINGS = ("best", "mean", "momentum", "square")


class Graph:
    def __init__(self, root: Node, pins: Pins) -> None:
        self.root = root
        self.nodes = post_order(root)
        if len(self.nodes) > MAX_NODES:
            raise ShapeError(
                f"A blueprint holds up to {MAX_NODES:,} layers, got {len(self.nodes):,}."
            )
        names = Names(self.nodes, pins)
        self.names = {node: names.of_nodes[node] for node in self.nodes}
        # The name that each node's parameters go under.
        self.owners = {
            node: names.of_ties[node.tie] if node.tie and node.outline.parameters else name
            for node, name in self.names.items()
        }
        self.pins: Pins = {**names.of_nodes, **names.of_ties}  # type: ignore[dict-item]
        self._check_inner_ties()
        self.parameters = self._gather_parameters()
        self.inputs = {self.names[node]: node for node in self.nodes if node.kind in INPUTS}
        self.named_outputs = root.kind == "outputs"
        self.outputs: dict[str, Node] = (
            dict(zip(root.options["names"], root.inputs, strict=True))
            if self.named_outputs
            else {self.names[root]: root}
        )

    def _check_inner_ties(self) -> None:
        homes = {node.tie: "" for node in self.nodes}
        for node, owner in self.owners.items():
            inner = node.outline.step.all_nodes if node.outline.step else ()
            ties = (each.tie for each in inner if each.tie and each.outline.parameters)
            if any(homes.setdefault(tie, owner) != owner for tie in ties):
                raise ShapeError(
                    f"A shared layer is used both inside the step of {self.names[node]!r} and "
                    "outside it, where its parameters cannot reach. Share the whole "
                    f"{node.kind} instead."
                )

    @cached_property
    def all_nodes(self) -> list[Node]:
        """With those of the graphs that its nodes hold."""
        steps = (node.outline.step for node in self.nodes if node.outline.step)
        return [*self.nodes, *(node for step in steps for node in step.all_nodes)]

    @cached_property
    def depth(self) -> int:
        """How many graphs lie one inside another, counting this one."""
        steps = (node.outline.step for node in self.nodes if node.outline.step)
        return 1 + max((int(step.depth) for step in steps), default=0)

    def _gather_parameters(self) -> dict[str, Parameter]:
        parameters: dict[str, Parameter] = {}
        holders: dict[str, str] = {}
        for node, owner in self.owners.items():
            for suffix, parameter in node.outline.parameters.items():
                name = parameter_name(owner, suffix)
                if holders.setdefault(name, owner) != owner:
                    raise ShapeError(
                        f"The layers {holders[name]!r} and {owner!r} would both have a parameter "
                        f"named {name!r}. Rename one."
                    )
                parameters[name] = parameter
        for name in parameters:
            stem, _, ending = name.rpartition(".")
            if name == "__metadata__" or (ending in _ENDINGS and stem in parameters):
                raise ShapeError(f"The file format has its own use for {name!r}. Rename it.")
        return parameters

    @property
    def advice_on_nan(self) -> str:
        """A sentence to add to a message about NaN, if an input may have brought it."""
        gaps = any(node.options.get("missing") for node in self.inputs.values())
        return " If an input's NaN is the cause, replace that with np.where." * gaps

    def parameters_of(self, node: Node) -> list[str]:
        return [parameter_name(self.owners[node], each) for each in node.outline.parameters]

    @cached_property
    def format(self) -> int:
        """The oldest file format that can hold this."""
        small = len(self.nodes) <= _MAX_NODES_IN_FORMAT_1
        return max(node.outline.format for node in self.nodes) if small else 2

    @cached_property
    def state(self) -> dict[str, tuple[int, int]]:
        """The depth and width of each state entry."""
        return {
            f"{self.names[node]}.{suffix}": extent
            for node in self.nodes
            for suffix, extent in node.outline.state.items()
        }

    def need_causal(self, subject: str) -> None:
        """Refuses a graph whose answer would change if its sequences came in pieces."""
        if self.obstacle:
            raise OptionError(f"{subject} feeds sequences a piece at a time, but {self.obstacle}")

    @cached_property
    def horizons(self) -> dict[Node, int]:
        """The length of each sequence that is made from vectors, and so anew for every event."""
        return causality.horizons(self.nodes)

    @cached_property
    def obstacle(self) -> str | None:
        """Why the graph is not causal, or None if it is."""
        if not any(node.shape.sequence for node in self.inputs.values()):
            return "no input is a sequence."
        found = causality.first_obstacle(self.nodes, self.horizons)
        return found and f"layer {self.names[found[0]]!r} {found[1]}. Give it whole sequences."

    @cached_property
    def json(self) -> str:
        """The canonical form: sorted keys, no spaces, ASCII."""
        nodes = [self._entry(node) for node in self.nodes]
        return json.dumps({"nodes": nodes}, sort_keys=True, separators=(",", ":"))

    def _entry(self, node: Node) -> dict[str, Any]:
        name, owner = self.names[node], self.owners[node]
        return {
            "name": name,
            "kind": node.kind,
            "inputs": [self.names[each] for each in node.inputs],
            "options": KINDS[node.kind].stored(node.options),
            **({} if owner == name else {"shares": owner}),
        }
