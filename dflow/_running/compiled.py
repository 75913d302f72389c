"""A model's weights in Java, and what every call on them needs to know."""

from typing import Any

from dflow._base import memory
from dflow._base.arrays import Floats
from dflow._blueprint.blueprint import graph_of
from dflow._jvm import bridge
from dflow._model.file import digest_of
from dflow._model.model import Model, schema_of
from dflow._running.inputs.feed import Feed, FeedReader
from dflow._running.state import State, StateLayout


class Compiled:
    """What a network shares with its streams, pullbacks and trainer. The last of them frees it."""

    def __init__(self, scope: object, device: Any, model: Model) -> None:
        self.scope = scope  # A scope closes itself when nothing refers to it.
        self.model = model
        self.graph = graph = graph_of(model.blueprint)
        self.reader = FeedReader(graph, schema_of(model))
        program = bridge.call("parse", graph.json)
        # Parameters and state entries go in Java's order.
        self.parameters = [str(name) for name in bridge.call("parameterNames", program)]
        keys = map(str, bridge.call("stateNames", program))
        self.state = StateLayout(
            {key: graph.state[key] for key in keys},
            lambda: digest_of({"dflow.blueprint": graph.json}, model.params),
        )
        values = [model.params[name] for name in self.parameters]
        self.handle = bridge.call_with("compile", values, device, program)
        self.close = bridge.closer(self, self.handle)

    def predict(self, feed: Feed, best_paths: bool = False) -> list[Floats]:
        """With `best_paths`, an output that ends in a CRF has its largest values on that path."""
        outputs = feed.blanks()
        frame = [*feed.frame(), *self.state.absent, *outputs, *self.state.absent]
        bridge.call_with("classify" if best_paths else "run", frame, self.handle, feed.rows)
        return outputs

    def forward(
        self, method: str, feed: Feed, state: Any, *options: int
    ) -> tuple[list[Floats], State, Any]:
        """The outputs, the last state, and whatever Java's method returns."""
        first = self.state.read("state", state, feed.rows)
        outputs, last = feed.blanks(), self.state.blank(feed.rows)
        frame = [*feed.frame(), *first, *outputs, *self.state.frame(last)]
        return outputs, last, bridge.call_with(method, frame, self.handle, feed.rows, *options)

    def blank_parameters(self) -> dict[str, Floats]:
        return {name: memory.empty(*self.model.params[name].shape) for name in self.parameters}
