"""Imports a module by running it, and checks the model against it."""

import copy
import inspect
import itertools
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import replace
from typing import Any

import numpy as np
import torch

from dflow._base import checks
from dflow._base.errors import OptionError, UnsupportedError
from dflow._blueprint.blueprint import graph_of
from dflow._exchange.building.builder import Array
from dflow._exchange.pytorch.following import Follower, results_of
from dflow._exchange.pytorch.limits import Limits
from dflow._exchange.pytorch.recording import Recording, leaves, replaced
from dflow._exchange.refusals import within
from dflow._exchange.tracing.probing import LONGEST, PROBES, Input, Probe, Result, Role, Run, search
from dflow._exchange.tracing.tensor import Batch, Tensor
from dflow._exchange.tracing.trace import Trace
from dflow._model.model import Model
from dflow._running.predict import predict

# Of the largest value. Rounding stays far below it, and a wrong layer goes far above.
_TOLERANCE = 1e-3
_LAST_BITS = 2.0**-20
# The steps that each probe adds: as usual, and then for modules that take only short sequences.
_EXTRA_STEPS = ([probe.extra_steps for probe in PROBES], [2, 3], [-1, -2], [0, 0])


# Lengths at which every import is compared with its module, for the branches that show no limit.
_LADDER = (1, 2, 3, 4, 8, 16, 600)
# Tracing an attention takes memory for every pair of steps.
_WIDEST_WINDOW = 2048


def import_module(module: Any, example: Any) -> Model:
    if not isinstance(module, torch.nn.Module) or isinstance(module, torch.jit.ScriptModule):
        fix = "For a file or a state dict, write the blueprint and use read_params(path)."
        raise checks.refuse("from_torch: module", "a torch.nn.Module in plain Python", module, fix)
    if any(each.is_meta or torch.nn.parameter.is_lazy(each) for each in module.parameters()):
        raise OptionError("from_torch: the module has parameters without values. Load them first.")
    if any(each.dtype != torch.float32 or not each.is_cpu for each in module.parameters()):
        # What a module derives from its parameters, as weight_norm does, cannot be copied as it is.
        held = (each for part in module.modules() for each in vars(part).values())
        derived = {id(t): t.detach() for t in held if torch.is_tensor(t) and not t.is_leaf}
        module = copy.deepcopy(module, derived).to("cpu", torch.float32)
    subject = _Subject(module, example)
    unrolled = any(isinstance(part, torch.nn.RNNCellBase) for part in module.modules())
    with within(f"Cannot import {type(module).__name__}"):
        result = search(subject.inputs, subject.runs, subject.follow, unrolled)
        subject.check(result)
    return result.model


@contextmanager
def _evaluating(module: Any) -> Iterator[None]:
    """Evaluation mode, after which the mode and whatever `forward` stored are as they were."""
    tables = [vars(part) for part in module.modules()]
    tables += [each for table in tables for each in table.values() if isinstance(each, dict)]
    contents, fast = [dict(table) for table in tables], torch.backends.mha.get_fastpath_enabled()
    try:
        with torch.no_grad():
            torch.backends.mha.set_fastpath_enabled(False)  # It treats padding in its own way.
            module.eval()
            yield
    finally:
        torch.backends.mha.set_fastpath_enabled(fast)
        for table, content in zip(tables, contents, strict=True):
            table.clear()
            table.update(content)


def _as_tensors(value: Any) -> Any:
    """NumPy arrays and lists of numbers as tensors, and every tensor as the module takes it."""
    numbers = isinstance(value, list) and value and isinstance(value[0], int | float)
    if numbers or isinstance(value, np.ndarray) or torch.is_tensor(value):
        try:
            tensor = torch.as_tensor(value.copy() if isinstance(value, np.ndarray) else value)
        except (TypeError, ValueError):
            raise checks.refuse("from_torch: example", "arrays of numbers", value) from None
        tensor = tensor.detach().cpu()
        return tensor.float() if tensor.is_floating_point() else tensor
    if isinstance(value, Mapping):
        return {key: _as_tensors(item) for key, item in value.items()}
    if type(value) in (tuple, list):
        return type(value)(map(_as_tensors, value))
    if not isinstance(value, int | float | str | None):  # Its tensors would pass for constants.
        raise checks.refuse("from_torch: example", "tensors in plain tuples, lists or dicts", value)
    return value


class _Subject:
    """A module and its example."""

    def __init__(self, module: Any, example: Any) -> None:
        self._module = module
        self._arguments = _as_tensors(example if isinstance(example, tuple) else (example,))
        parameters = inspect.signature(module.forward).parameters
        names = [
            *parameters,
            *(f"input_{at}" for at in range(len(parameters), len(self._arguments))),
        ]
        found = leaves(dict(zip(names, self._arguments, strict=False)))
        self._examples = {name: each for name, each in found if torch.is_tensor(each)}
        if not self._examples or not all(each.numel() for each in self._examples.values()):
            expected = "a tensor that is not empty, or a tuple of forward's arguments"
            raise checks.refuse("from_torch: example", expected, example)
        self.inputs = [
            Input(name, tuple(each.shape), each.numpy().dtype)
            for name, each in self._examples.items()
        ]
        try:
            self._call(list(self._examples.values()))
        except Exception as error:
            raise OptionError(f"from_torch: the module fails on the example: {error}") from error
        self._frozen = self._cut_off()

    def _filled(self, tensors: Sequence[Any]) -> Any:
        """The example, with these in place of its tensors."""
        supply = iter(tensors)
        return replaced(self._arguments, lambda _: next(supply))

    def _call(self, tensors: Sequence[Any]) -> Any:
        with _evaluating(self._module):
            return self._module(*self._filled([each.clone() for each in tensors]))

    def _sample(self, run: Run, ragged: bool = False) -> list[Any]:
        """Inputs of the run's sizes: the example's ids, and noise about its numbers."""
        random, tensors = np.random.default_rng(0), []
        for at, example in enumerate(self._examples.values()):
            shape = run.shape(at)
            values = random.choice(example.numpy().ravel(), shape)
            if run.roles[at].kind == "lengths":
                values = np.maximum(run.length(at) - ragged * np.arange(run.rows), 1).reshape(shape)
            elif example.is_floating_point() and run.roles[at].kind != "tokens":
                values = values + random.normal(size=shape) / 4
            tensors.append(torch.tensor(values, dtype=example.dtype))
        return tensors

    def runs(self, roles: Sequence[Role]) -> list[Run]:
        """With another batch size and length, or as much of that as the module allows."""
        for extras, rows in itertools.product(_EXTRA_STEPS, (1, 0)):
            pairs = zip(PROBES, extras, strict=True)
            probes = [Probe(rows * probe.rows, extra, probe.padding) for probe, extra in pairs]
            runs = [Run(self.inputs, roles, probe, stretch=True) for probe in probes]
            too_short = extras[1] < 0 and min(_lengths(runs[1]), default=0) < 2
            if not too_short and all(map(self._takes, runs)):
                runs = self._past_masks(runs)
                longest = max(_lengths(runs[0]), default=0)
                beyond = (limit + 2 for limit in self._limits(runs[0]) if limit >= longest)
                return runs + self._at_lengths(runs[0], beyond)
        return []

    def _takes(self, run: Run, ragged: bool = False) -> bool:
        try:
            self._call(self._sample(run, ragged))
        except Exception:  # Whatever a module raises, it does not take these sizes.
            return False
        return True

    def _watch(self, run: Run) -> Limits:
        limits = Limits(_lengths(run))
        with limits:
            self._takes(run)
        return limits

    def _limits(self, run: Run) -> set[int]:
        """The lengths at which the module may turn to another branch."""
        limits = self._watch(run)
        return limits.found.union(() if limits.attends else limits.marks) - _lengths(run)

    def _past_masks(self, runs: list[Run]) -> list[Run]:
        """Runs that are long enough to show an attention's window. A shorter one looks causal."""
        limits = self._watch(runs[0])
        if not limits.attends:
            return runs
        if (mark := max(limits.marks, default=0)) > _WIDEST_WINDOW:
            raise UnsupportedError(
                f"it has an attention, and computes with the position {mark:,}. dflow can check a "
                f"mask for up to {_WIDEST_WINDOW:,} steps."
            )
        # Two steps more than a window, of which one may be padding.
        ends = [mark + 3, *(min(size, _WIDEST_WINDOW + 3) for size in limits.tables)]
        shift = max(ends) - 1 - min(_lengths(runs[0]), default=0)
        if shift < 0:
            return runs
        steps = runs[0].probe.extra_steps + shift
        rows = [2 * bool(runs[0].probe.rows), 3 * bool(runs[0].probe.rows)]
        probes = Probe(rows[0], steps + 1, 1), Probe(rows[1], steps, 0)
        longer = [replace(runs[0], probe=probe) for probe in probes]
        return longer if all(map(self._takes, longer)) else runs

    def _cut_off(self) -> set[int]:
        """By id, the parameters that no gradient reaches, as under `no_grad` or before `detach`."""
        trained = [each for each in self._module.parameters() if each.requires_grad]
        tensors = [each.clone() for each in self._examples.values()]
        try:
            with _evaluating(self._module), torch.enable_grad():
                results = results_of(self._module(*self._filled(tensors)))
        except RuntimeError:  # It cannot run with gradients, so it tells nothing of training.
            return set()
        pending, seen = [each.grad_fn for _, each in results], set()
        while pending:
            if (node := pending.pop()) is not None and node not in seen:
                seen.add(node)
                pending += [before for before, _ in node.next_functions]
        reached = {id(node.variable) for node in seen if hasattr(node, "variable")}
        return {*map(id, trained)} - reached if reached else set()

    def _at_lengths(self, run: Run, targets: Iterable[int]) -> list[Run]:
        """Those runs that the module takes."""
        pairs = itertools.product(targets, _lengths(run))
        shifts = {steps - length for steps, length in pairs if 0 < steps <= LONGEST}
        probes = [Probe(run.probe.rows, run.probe.extra_steps + each, 0) for each in sorted(shifts)]
        return [*filter(self._takes, (Run(run.inputs, run.roles, each, True) for each in probes))]

    def follow(self, run: Run, trace: Trace) -> Mapping[str, object]:
        tensors = self._sample(run)
        pairs = zip(tensors, run.values(trace), strict=True)
        values = {id(real): value for real, value in pairs if isinstance(value, Tensor)}
        with _evaluating(self._module):
            traced = [each for each in tensors if id(each) in values]
            recording = Recording(self._module, self._filled(tensors), traced)
        return Follower(self._module, trace, values, self._frozen).follow(recording)

    def check(self, result: Result) -> None:
        """Compares the model with the module on the example, and on other short batches."""
        run = result.run
        probe = Probe(run.probe.rows, min(run.probe.extra_steps, 3), 0)
        other = Run(run.inputs, run.roles, probe, stretch=True)
        self._compare(result, list(self._examples.values()), "the example")
        if self._takes(other, ragged=True):
            self._compare(result, self._sample(other, ragged=True), "a batch of another size")
        near = (limit + past for limit in self._limits(run) for past in (-1, 0, 1))
        for each in self._at_lengths(run, {*_LADDER, *near}):
            self._compare(result, self._sample(each), f"a length of {min(_lengths(each))}")

    def _rounding(self, tensors: Sequence[Any], name: str) -> float:
        """How far an output moves with the inputs' last bits, which a recurrence can amplify."""
        random = np.random.default_rng(0)

        def output(noise: float) -> Any:
            moved = [
                each * torch.tensor(random.normal(1, noise, each.shape), dtype=each.dtype)
                if each.is_floating_point() and each.frac().any()
                else each
                for each in tensors
            ]
            return dict(results_of(self._call(moved)))[name].numpy()

        first = output(0)
        if _difference(output(0), first):  # It draws random numbers, which is no rounding.
            return 0
        return max(_difference(output(_LAST_BITS), first) for _ in range(4))

    def _compare(self, result: Result, tensors: Sequence[Any], what: str) -> None:
        roles = result.run.roles
        tensors = [t * (role.kind != "state") for t, role in zip(tensors, roles, strict=True)]
        theirs = dict(results_of(self._call(tensors)))
        ours = predict(result.model, _batch(result, [each.numpy() for each in tensors]))
        for name, layout in result.outputs.items():
            rows = ours[name] if isinstance(ours, dict) else ours
            expected = _by_row(theirs[name].numpy(), layout, len(rows))
            bound = _TOLERANCE * max(1, np.abs(np.nan_to_num(expected)).max())
            for row, wanted in zip(map(np.atleast_2d, rows), expected, strict=True):
                fits = len(row) == len(wanted) or (layout.time and layout.time.ragged)
                error = _difference(row, wanted[: len(row)]) if fits else np.inf
                if error > bound and error > bound + self._rounding(tensors, name):
                    raise UnsupportedError(
                        f"on {what}, the imported {name} would be off by {error:.2g}. The module "
                        "does something that dflow cannot see, such as drawing random numbers or "
                        "branching on sizes. Write the blueprint yourself, and take the parameters "
                        "from module.state_dict()."
                    )


def _lengths(run: Run) -> set[int]:
    return {run.steps(at) for at, role in enumerate(run.roles) if "t" in role.axes}


def _difference(ours: Array, theirs: Array) -> float:
    """The largest. A number is infinitely far from a NaN."""
    with np.errstate(invalid="ignore"):
        gaps = np.where(np.isfinite(theirs), np.abs(ours - theirs), 0)
    return float(np.where(np.isnan(gaps), np.inf, gaps).max())


def _batch(result: Result, arrays: Sequence[Array]) -> dict[str, Any]:
    """The module's inputs as the model takes them: lists of rows, with no padding."""
    run, x = result.run, {}
    lengths = {
        run.steps(at): arrays[at].ravel()
        for at, role in enumerate(run.roles)
        if role.kind == "lengths"
    }
    for at, (kind, axes) in enumerate(run.roles):
        if run.inputs[at].name in graph_of(result.model.blueprint).inputs:
            letters = axes + "".join(letter for letter in "btw" if letter not in axes)
            array = arrays[at].reshape(arrays[at].shape + (1,) * (3 - len(axes)))
            array = array.transpose([letters.index(letter) for letter in "btw"])
            array = array[..., 0] if kind in ("tokens", "category") else array
            rows = list(array[:, 0] if kind in ("vector", "category") else array)
            if "t" in axes and run.steps(at) in lengths:
                rows = [row[:n] for row, n in zip(rows, lengths[run.steps(at)], strict=True)]
            x[run.inputs[at].name] = rows
    return x


def _by_row(array: Array, layout: Tensor, rows: int) -> Array:
    """A result of the module as `[batch, time, width]`, with one step if it has no time."""
    sizes: list[int] = []
    places: list[int] = []
    for size, axis in zip(layout.columns.shape, layout.axes, strict=True):
        sizes += [rows if isinstance(each, Batch) else -1 for each in axis] or [size]
        places += [0 if isinstance(each, Batch) else 1 for each in axis] or [2]
    ordered = array.reshape(sizes).transpose(np.argsort(places, kind="stable"))
    return ordered.reshape(rows, -1, layout.columns.size)
