"""A recurrent layer from its cells, and its last state as a value."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property

from dflow._base.errors import UnsupportedError
from dflow._blueprint.blueprint import Blueprint
from dflow._blueprint.layer import operate
from dflow._exchange.building.builder import Builder
from dflow._exchange.building.cells import Cell, State
from dflow._exchange.building.functions import blend
from dflow._layers.joins import concat
from dflow._layers.recurrent import final_state
from dflow._layers.scan import scan
from dflow._layers.stepwise import columns
from dflow._layers.time import abbreviate, repeat


@dataclass(frozen=True)
class Final:
    """One entry of the state that one cell of a recurrence ends in."""

    recurrence: Recurrence
    position: int
    key: str

    @property
    def width(self) -> int:
        return self.recurrence.cells[self.position].state[self.key]

    def place(self) -> tuple[Blueprint, int]:
        """A vector that holds the entry, and the column where it starts."""
        return self.recurrence.place(self.position, self.key)

    def vector(self) -> Blueprint:
        whole, start = self.place()
        return whole if whole.width == self.width else columns(start, start + self.width)(whole)


# What one cell starts from. An entry that is left out is zeros.
Start = Mapping[str, Final | Blueprint]


@dataclass(frozen=True, eq=False)
class Recurrence:
    """One fused layer where the cells allow it, and otherwise a layer for each direction.

    cells, starts: layer by layer, with forward before backward. Only fused cells can be stacked.
    mask: a sequence of width 1. Where it is 0 and not 1, a step leaves the state as it was.
    """

    builder: Builder
    x: Blueprint
    cells: Sequence[Cell]
    starts: Sequence[Start]
    name: str | None = None
    mask: Blueprint | None = None
    dropout: float = 0.0

    @cached_property
    def output(self) -> Blueprint:
        """The top cells' h at every step, side by side."""
        layers = list({id(layer): layer for layer in self.holders}.values())
        return layers[0] if len(layers) == 1 else self.builder.keep(concat(*layers))

    @cached_property
    def sides(self) -> int:
        return len({cell.backward for cell in self.cells})

    def place(self, position: int, key: str) -> tuple[Blueprint, int]:
        cell, side = self.cells[position], position - (len(self.cells) - self.sides)
        if key == "h" and side >= 0:
            start = self.cells[0].state["h"] * side
            return self.builder.keep(abbreviate()(self.output)), start
        if len(self.cells) > self.sides or "weight_hr" in cell.weights:
            raise UnsupportedError(
                f"it computes with the last {key} from inside a stack, which no layer gives. "
                "Use h of the top layer, or read the rest from the state that run() returns."
            )
        return self.builder.keep(abbreviate()(self._cell_states[position])), 0

    @cached_property
    def _cell_states(self) -> list[Blueprint]:
        """An LSTM's c at every step. No layer gives that, so a copy of each cell does."""
        return [self._spelled(at, "c", self._name(at, "_c")) for at in range(self.sides)]

    @cached_property
    def holders(self) -> list[Blueprint]:
        """The layer that holds each cell."""
        everything = range(len(self.cells))
        options = [None if self.mask else cell.fused_options() for cell in self.cells]
        alike = options[0] and all(each == options[0] for each in options)
        if alike and (not any(self.starts) or self._encoder(everything)):
            return [self._fused(everything, self.name)] * len(self.cells)
        if len(self.cells) > self.sides:
            raise UnsupportedError(
                "a stack can start only from zeros, from a state that is given, or from the whole "
                "last state of another. Use one layer at a time."
            )
        return [
            self._fused([at], self._name(at)) if fused else self._spelled(at, "h", self._name(at))
            for at, fused in enumerate(options)
        ]

    def _name(self, position: int, ending: str = "") -> str | None:
        return self.name and self.name + "_reverse" * position + ending

    def _fused(self, positions: Sequence[int], name: str | None) -> Blueprint:
        cells = [self.cells[at] for at in positions]
        sides = min(self.sides, len(cells))
        # The layer would warn of dropout on a stack of one, which is the source's choice.
        y = operate(
            cells[0].kind,
            self.x,
            *self._initial(positions),
            **cells[0].fused_options() or {},
            layers=len(cells) // sides,
            dropout=self.dropout,
            direction="both" if sides == 2 else _direction(cells[0]),
        )
        params = {
            f"{part}_l{at // sides}{'_reverse' * (at % sides)}": value
            for at, cell in enumerate(cells)
            for part, value in cell.weights.items()
        }
        return self.builder.keep(y, params, name)

    def _spelled(self, position: int, result: str, name: str | None) -> Blueprint:
        cell, width = self.cells[position], self.x.width

        def step(x: Blueprint, state: State) -> tuple[Blueprint, State]:
            new = cell.step(columns(0, width)(x) if self.mask else x, state)
            if self.mask:
                live = columns(width, width + 1)(x)
                new = {key: blend(live, new[key], state[key]) for key in new}
            return new[result], new

        initial = next(map(final_state, self._initial([position])), None)
        layer = scan(step, state=cell.state, direction=_direction(cell), initial=initial)
        x = concat(self.x, self.mask) if self.mask else self.x
        return self.builder.keep(layer(x), cell.spelled_params(), name)

    def _initial(self, positions: Sequence[int]) -> list[Blueprint]:
        """The layer whose last state these cells start from, unless they start from zeros."""
        if not any(self.starts[at] for at in positions):
            return []
        return [self._encoder(positions) or _seed(self.starts[positions[0]])]

    def _encoder(self, positions: Sequence[int]) -> Blueprint | None:
        """The layer whose whole last state these cells start from, if there is one."""
        first = self.starts[positions[0]].get("h")
        if not isinstance(first, Final):
            return None
        other = first.recurrence
        encoder = other.holders[first.position]
        ends = [
            {key: Final(other, at, key) for key in cell.state}
            for at, cell in enumerate(other.cells)
            if other.holders[at] is encoder
        ]
        return encoder if ends == [self.starts[at] for at in positions] else None


def _direction(cell: Cell) -> str:
    return "backward" if cell.backward else "forward"


def _seed(start: Start) -> Blueprint:
    """A layer of one step that ends in the given vectors, since `initial=` takes nothing else."""
    vectors = {key: v.vector() if isinstance(v, Final) else v for key, v in start.items()}
    layer = scan(lambda x, _: (x, vectors), state={key: v.width for key, v in vectors.items()})
    return layer(repeat(1)(next(iter(vectors.values()))))
