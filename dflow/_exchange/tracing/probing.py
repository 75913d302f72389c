"""Finds what each input and axis is, and proves that a model does not depend on their sizes.

Array code does not say which axis is time. Each reading of the inputs is tried, the likeliest
first, and a wrong one fails at the first recurrent layer or convolution. The code is followed at
two sizes, where its shape arithmetic is plain numbers, and must give the same model at both.
"""

import itertools
import math
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from dflow._base.errors import UnsupportedError
from dflow._exchange.building.recurrence import Final
from dflow._exchange.refusals import within
from dflow._exchange.tracing.joins import Value
from dflow._exchange.tracing.tensor import READS_PADDING, Axis, Batch, Tensor, Time
from dflow._exchange.tracing.trace import Given, Ids, Source, Trace
from dflow._layers.inputs import sequence, vector
from dflow._model.model import Model

_MOST_READINGS = 200

# The greatest length at which a source is followed to see what it does there.
LONGEST = 2**15


class Role(NamedTuple):
    """axes: a letter for each, from "b" for the batch, "t" for time and "w" for columns."""

    kind: str
    axes: str


def _roles(**layouts: str) -> list[Role]:
    return [Role(kind, axes) for kind in layouts for axes in layouts[kind].split()]


# A "step" is a sequence that comes one step at a time, with no axis for time.
_NUMBERS = _roles(vector="bw w", sequence="btw tbw bwt bt tb tw t", step="bw", tokens="bt")
_INTEGERS = _roles(tokens="bt tb", category="b bw") + _roles(tokens="t b", lengths="b bw")


@dataclass(frozen=True)
class Input:
    """shape: has 0 for a size that is not stated."""

    name: str
    shape: tuple[int, ...]
    dtype: np.dtype[Any]

    @property
    def integers(self) -> bool:
        return self.dtype.kind != "f"

    def roles(self, leading: bool) -> list[Role]:
        rank = len(self.shape)
        roles = _INTEGERS if self.integers else _NUMBERS
        if not self.integers:
            batch_axes = sorted(range(rank), key=lambda axis: axis != (rank == 3))
            layouts = [*("w" * at + "b" + "w" * (rank - at - 1) for at in batch_axes), "w" * rank]
            states = [Role("state", axes) for axes in layouts]
            roles = roles + states if leading else states + roles
        return [role for role in roles if len(role.axes) == rank and self._has_width_for(role)]

    def _has_width_for(self, role: Role) -> bool:
        widths = [size for size, axis in zip(self.shape, role.axes, strict=True) if axis == "w"]
        return all(width == 1 if self.integers else width > 0 for width in widths)


class Probe(NamedTuple):
    """How a run differs from the inputs as they are stated. A size of 0 changes nothing."""

    rows: int
    extra_steps: int
    padding: int


# The lengths are unlike each other, and unlike the numbers that models tend to hold.
PROBES = (Probe(3, 101, 1), Probe(5, 112, 0))


@dataclass(frozen=True)
class Run:
    """The inputs in their roles, at one size. `stretch` says if a stated size may change too."""

    inputs: Sequence[Input]
    roles: Sequence[Role]
    probe: Probe
    stretch: bool = False

    @property
    def rows(self) -> int:
        stated = _batch_sizes(self.inputs, self.roles)
        unbatched = any("b" not in role.axes for role in self.roles)
        free = not stated or (self.stretch and self.probe.rows and not unbatched)
        return self.probe.rows if free else min(stated)

    def shape(self, position: int) -> tuple[int, ...]:
        def size(axis: str, stated: int) -> int:
            longer = axis == "t" and (self.stretch or not stated)
            return self.rows if axis == "b" else stated + longer * self.probe.extra_steps

        return tuple(map(size, self.roles[position].axes, self.inputs[position].shape))

    def steps(self, position: int) -> int:
        """The size of an input's time axis; for lengths, that of the sequence before them."""
        timed = [at for at, role in enumerate(self.roles) if "t" in role.axes]
        at = max((at for at in timed if at <= position), default=timed[0])
        return self.shape(at)[self.roles[at].axes.index("t")]

    def length(self, position: int) -> int:
        return max(self.steps(position) - self.probe.padding, 1)

    def values(self, trace: Trace) -> list[Value]:
        """A tensor for each input, but for lengths a constant: all rows have the same."""
        lengths = [at for at, role in enumerate(self.roles) if role.kind == "lengths"]
        ragged = {self.steps(at) for at in lengths}
        return [
            np.full(self.shape(at), self.length(at), self.inputs[at].dtype)
            if at in lengths
            else self._tensor(trace, at, ragged)
            for at in range(len(self.inputs))
        ]

    def _tensor(self, trace: Trace, position: int, ragged: set[int]) -> Tensor:
        name, (kind, letters) = self.inputs[position].name, self.roles[position]
        shape = self.shape(position)
        sizes = [size if axis == "w" else 1 for size, axis in zip(shape, letters, strict=True)]
        source: Source = Given(name)
        if kind in ("tokens", "category"):
            source = Ids(name, kind == "tokens")
        elif kind != "state":
            source = (vector if kind == "vector" else sequence)(math.prod(sizes), name=name)
        axes: dict[str, Axis] = {"b": (Batch(self.rows),) * (self.rows > 1), "w": ()}
        if "t" in letters:
            steps = self.steps(position)
            real = self.length(position) if steps in ragged else steps
            axes["t"] = (Time(steps, real, steps in ragged),)
            if steps != self.inputs[position].shape[letters.index("t")]:
                trace.sequences.setdefault(steps, source)
        columns = trace.columns(source, math.prod(sizes)).reshape(sizes)
        return Tensor(trace, columns, tuple(axes[letter] for letter in letters))


def _batch_sizes(inputs: Sequence[Input], roles: Sequence[Role]) -> set[int]:
    return {
        each.shape[role.axes.index("b")] if "b" in role.axes else 1
        for each, role in zip(inputs, roles, strict=True)
    } - {0}


def _readings(inputs: Sequence[Input]) -> Iterator[list[Role]]:
    """A role for each input, in order of how far the roles are from the likeliest."""
    choices = [each.roles(leading=not at) for at, each in enumerate(inputs)]
    for each, roles in zip(inputs, choices, strict=True):
        if not roles:
            shape = [size or "?" for size in each.shape]
            raise UnsupportedError(
                f"the input {each.name!r} has the shape {shape}, which is not that of sequences or "
                "vectors of a fixed width."
            )
    for distance in range(sum(map(len, choices))):
        for moves in itertools.combinations_with_replacement(range(len(inputs)), distance):
            ranks = [moves.count(at) for at in range(len(inputs))]
            fits = all(rank < len(roles) for rank, roles in zip(ranks, choices, strict=True))
            yield [roles[rank] for rank, roles in zip(ranks, choices, strict=True)] if fits else []


@dataclass(frozen=True)
class Result:
    """outputs: the tensors that became the model's."""

    run: Run
    model: Model
    outputs: Mapping[str, Tensor]


def search(
    inputs: Sequence[Input],
    runs: Callable[[Sequence[Role]], Sequence[Run]],
    follow: Callable[[Run, Trace], Mapping[str, object]],
    unrolled: bool = False,
) -> Result:
    """The first reading that works. If none does, the refusal of the one that got furthest."""
    furthest, refusal = -math.inf, UnsupportedError("its inputs do not have one batch size.")
    readings = itertools.islice(_readings(inputs), 100 * _MOST_READINGS)
    sensible = (roles for roles in readings if roles and _is_sensible(inputs, roles))
    for roles in itertools.islice(sensible, _MOST_READINGS):
        results, chosen = [], runs(roles)
        try:
            for run in chosen:
                trace = Trace(unrolled)
                results.append(_result(run, trace, follow(run, trace)))
                _need_same(results[0].model, results[-1].model)
            if results:
                return results[0]
        except UnsupportedError as error:
            if trace.progress > furthest:
                furthest, refusal = trace.progress, error
    raise refusal


def _is_sensible(inputs: Sequence[Input], roles: Sequence[Role]) -> bool:
    timed = any("t" in role.axes for role in roles)
    measured = any(role.kind == "lengths" for role in roles)
    return len(_batch_sizes(inputs, roles)) <= 1 and (timed or not measured)


def _result(run: Run, trace: Trace, values: Mapping[str, object]) -> Result:
    """Outputs that are recurrent state are left to `run`, unless there are no others."""
    streams = any(role.kind == "state" for role in run.roles)
    tensors = {name: value for name, value in values.items() if isinstance(value, Tensor)}
    if not tensors:
        raise UnsupportedError("none of its results is seen to depend on its inputs.")
    holds = {name: _state_entries(tensor) for name, tensor in tensors.items()}
    kept = [
        name
        for name in tensors
        if not holds[name] or (holds[name] == {"h"} and tensors[name].ndim < 3 and not streams)
    ]
    kept = kept or [name for name in tensors if holds[name] == {"h"}] or list(tensors)
    outputs, blueprints = {}, {}
    for name in kept:
        with within(f"its result {name!r}"):
            output = tensors[name].settled()
            repeated = [axis for axis in range(output.ndim - 1) if output.repeats(axis)]
            outputs[name] = output = output.over_time(*repeated) if repeated else output
            if output.time and output.time.padded and not output.time.ragged:
                raise UnsupportedError(READS_PADDING)
            blueprints[name] = output.blueprint()
    with within("its blueprint"):
        return Result(run, trace.builder.model(blueprints), outputs)


def _state_entries(tensor: Tensor) -> set[str]:
    """Which of "h" and "c" a tensor holds, if it holds nothing but last states."""
    sources = tensor.trace.sources(tensor.columns)
    keys = [source.key for source in sources if isinstance(source, Final)]
    return set(keys) if len(keys) == len(sources) else set()


def _need_same(first: Model, second: Model) -> None:
    if first != second:
        lines = zip(repr(first).splitlines(), repr(second).splitlines(), strict=False)
        changed = next((one for one, other in lines if one.split() != other.split()), "a constant")
        raise UnsupportedError(
            "it computes with the batch size or the length as a number, which a blueprint cannot. "
            f"This changes with them: {' '.join(changed.split())}"
        )
