"""A network as a lazy function over an iterable."""

from collections.abc import Callable, Iterable, Iterator, Mapping
from typing import Any

import numpy as np

from dflow._base.arrays import as_array
from dflow._base.errors import ShapeError
from dflow._running.compiled import Compiled
from dflow._running.state import State, flat_of


class Stream(Iterator[Any]):
    """Takes one item for each output that is asked of it. Make one with `Network.stream`.

    `state` is that after the last output. An item that is refused leaves it as it was.
    Items and outputs are `[batch, width]`, or both `[width]`.

    >>> net = d.scope().compile(d.init(pipe(d.sequence(3), d.gru(8))))
    >>> stream = net.stream(np.ones((5, 3)))
    >>> next(stream).shape, stream.state
    ((8,), State({'gru.h': [1, 1, 8]}))
    """

    def __init__(
        self, compiled: Compiled, step: Callable[..., Any], items: Iterable[Any], state: Any
    ) -> None:
        if state is not None:
            compiled.state.check("state", state)  # Now, before it costs an item.
        self._inputs = compiled.graph.inputs
        self._advice = compiled.graph.advice_on_nan
        self._advance = step
        self._items = iter(items)
        self.state = state

    def __next__(self) -> Any:
        x = next(self._items)
        if self._has_batch_axis(x):
            return self._step(x)
        batch = {name: [x[name]] for name in x} if isinstance(x, Mapping) else as_array("x", [x])
        y = self._step(batch)
        return {name: y[name][0] for name in y} if isinstance(y, dict) else y[0]

    def _step(self, x: Any) -> Any:
        y, state = self._advance(x, self.state)
        if not np.isfinite(flat_of(state)).all():
            raise ShapeError(
                f"This item makes the stream's state overflow. Scale the data down.{self._advice}"
            )
        self.state = state
        return y

    def _has_batch_axis(self, x: Any) -> bool:
        name, node = next(iter(self._inputs.items()))
        first = x.get(name) if isinstance(x, Mapping) else x
        axes = as_array(f"Input {name!r}", first).ndim
        if axes == 0 and first is not None and not node.shape.ids:
            raise ShapeError(
                f"Input {name!r} expects items of shape {list(node.shape.dims)}, got a lone value. "
                "Each item is one step: for a series of numbers, stream series[:, None]."
            )
        return axes > (0 if node.shape.ids else len(node.shape.dims))

    def __repr__(self) -> str:
        started = self.state is not None
        return f"<Stream at {State(self.state)!r}>" if started else "<Stream at its start>"
