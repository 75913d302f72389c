"""A network as a lazy function over an iterable."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Mapping
from typing import TYPE_CHECKING, Any

from dflow._arrays import as_array

if TYPE_CHECKING:
    from dflow._running.network import Network


class Stream(Iterator[Any]):
    """Takes one item for each output that is asked of it. Make one with `Network.stream`.

    `state` is that after the last output. An item that is refused leaves it as it was.
    """

    def __init__(self, network: Network, items: Iterable[Any], state: Any) -> None:
        self._network = network
        self._items = iter(items)
        self.state = state

    def __next__(self) -> Any:
        x = next(self._items)
        if self._has_batch_axis(x):
            y, self.state = self._network.step(x, self.state)
            return y
        batch = {name: [x[name]] for name in x} if isinstance(x, Mapping) else as_array("x", [x])
        y, self.state = self._network.step(batch, self.state)
        return {name: y[name][0] for name in y} if isinstance(y, dict) else y[0]

    def _has_batch_axis(self, x: Any) -> bool:
        name, node = next(iter(self._network._graph.inputs.items()))
        first = x.get(name) if isinstance(x, Mapping) else x
        return as_array(f"Input {name!r}", first).ndim > (0 if node.shape.ids else 1)
