"""The backward half of a vector-Jacobian product."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, NoReturn

from dflow._base import checks
from dflow._base.arrays import Floats
from dflow._base.errors import OptionError
from dflow._data import reading
from dflow._jvm import bridge
from dflow._running.compiled import Compiled
from dflow._running.inputs.feed import Feed
from dflow._running.inputs.names import about_output, by_output, need_dict
from dflow._running.state import State, unowned


@dataclass(frozen=True, eq=False)
class Gradients:
    """What a pullback gives.

    inputs: shaped like `x`, with zeros on padding; None for an input of ids.
    params: by parameter name, each in its parameter's shape.
    state: for the state that the run started from, `[depth, batch, width]` for each entry.

    >>> net = d.scope().compile(d.init(pipe(d.sequence(3), d.gru(8))))
    >>> y, state, pullback = net.vjp(np.ones((2, 5, 3)))
    >>> gradients = pullback(np.ones_like(y))
    >>> gradients.inputs.shape, gradients.params["gru.bias_ih_l0"].shape, gradients.state
    ((2, 5, 3), (24,), State({'gru.h': [1, 2, 8]}))
    """

    inputs: Any
    params: dict[str, Floats]
    state: State


class Pullback:
    """A forward pass, kept for any number of backward ones. Dropping it frees its memory.

    It takes gradients shaped like the output, `[batch, time, width]` say, and gives `Gradients`.

    >>> net = d.scope().compile(d.init(pipe(d.sequence(3), d.gru(8))))
    >>> y, state, pullback = net.vjp(np.ones((2, 5, 3)))
    >>> pullback(np.ones_like(y)).inputs.shape
    (2, 5, 3)
    """

    def __init__(self, compiled: Compiled, handle: Any, feed: Feed, named_inputs: bool) -> None:
        self._compiled = compiled
        self._handle = handle
        self._inputs = [rows.form for rows in feed.inputs]
        self._outputs = feed.outputs
        self._named_inputs = named_inputs
        bridge.closer(self, handle)

    @checks.public
    def __call__(self, d_y: Any, d_state: Mapping[str, Any] | None = None) -> Gradients:
        """Takes the gradients of the output and of the last state. None means zeros.

        `d_y` is shaped like the output, and each entry of `d_state` is `[depth, batch, width]`.

        >>> net = d.scope().compile(d.init(pipe(d.sequence(3), d.gru(8))))
        >>> y, state, pullback = net.vjp(np.ones((2, 5, 3)))
        >>> pullback(None, {"gru.h": np.ones((1, 2, 8))}).inputs.shape
        (2, 5, 3)
        """
        compiled, graph, rows = self._compiled, self._compiled.graph, self._inputs[0].rows
        given = [*self._read_outputs(d_y), *compiled.state.read("d_state", unowned(d_state), rows)]
        blanks = [
            None if node.shape.ids else form.blank(node.shape.dims)
            for form, node in zip(self._inputs, graph.inputs.values(), strict=True)
        ]
        params, state = compiled.blank_parameters(), compiled.state.blank(rows)
        frame = [*given, *blanks, *params.values(), *compiled.state.frame(state)]
        bridge.call_with("pullBack", frame, self._handle)
        inputs = [
            None if values is None else form.restore(values)
            for form, values in zip(self._inputs, blanks, strict=True)
        ]
        return Gradients(
            dict(zip(graph.inputs, inputs, strict=True)) if self._named_inputs else inputs[0],
            params,
            state,
        )

    def _read_outputs(self, d_y: Any) -> list[Any]:
        graph = self._compiled.graph
        if d_y is not None:
            need_dict(graph, "d_y", d_y)
        arrays = []
        given = by_output(graph, "d_y", d_y)
        for (name, node), form, data in zip(
            graph.outputs.items(), self._outputs, given, strict=True
        ):
            subject = about_output(graph, "d_y", name)
            if data is not None:
                rows = reading.read_like_output(subject, data, form, node.shape.dims)
                data = reading.numbers(subject, rows).values
            arrays.append(data)
        return arrays

    def __reduce__(self) -> NoReturn:
        raise OptionError("A pullback cannot be copied or pickled.")

    def __repr__(self) -> str:
        return f"<Pullback for a batch of {self._inputs[0].rows}: call it with d_y and d_state>"
