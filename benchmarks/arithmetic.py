"""Times what users write with operators: a layer-normalised LSTM, and building a deep graph."""

import contextlib
import gc
import time
from collections.abc import Callable, Mapping
from typing import Any

import numpy as np
import timing
import torch
from epochs import CLASSES, RATE, Clock, turn
from scipy.special import expit
from toolz import pipe
from workloads import WORKLOADS

import dflow as d

WORK = WORKLOADS["forecast"]
HIDDEN = WORK.hidden
EPSILON = 1e-5

Norm = Callable[[Any, Any, Any], Any]


def normalized(x: Any) -> Any:
    centered = x - np.mean(x, axis=-1, keepdims=True)
    spread = np.sqrt(np.mean(centered**2, axis=-1, keepdims=True) + EPSILON)
    gain, shift = d.parameter(x.width, 1.0, name="gain"), d.parameter(x.width, name="shift")
    return centered / spread * gain + shift


def step(x: d.Blueprint, state: Mapping[str, d.Blueprint]) -> Any:
    """The cell of Ba, Kiros and Hinton (2016)."""

    def side(value: d.Blueprint, name: str) -> d.Blueprint:
        product = d.dense(4 * HIDDEN, bias=False, name=name)(value)
        return d.block(normalized, name=f"{name}_norm")(product)

    gates = side(x, "input") + side(state["h"], "hidden")
    i, f, g, o = (gates[..., at * HIDDEN : (at + 1) * HIDDEN] for at in range(4))
    c = expit(f) * state["c"] + expit(i) * np.tanh(g)
    h = expit(o) * np.tanh(d.block(normalized, name="memory_norm")(c))
    return h, {"h": h, "c": c}


def with_operators(x: Any, gain: Any, shift: Any) -> Any:
    centered = x - x.mean(-1, keepdim=True)
    return centered / ((centered**2).mean(-1, keepdim=True) + EPSILON).sqrt() * gain + shift


def with_layer_norm(x: Any, gain: Any, shift: Any) -> Any:
    return torch.nn.functional.layer_norm(x, gain.shape, gain, shift, EPSILON)


NORMS = {"PyTorch": with_operators, "with layer_norm": with_layer_norm}


def in_torch(norm: Norm, params: Mapping[str, Any], x: Any) -> Any:
    """The same network on time-major steps. The input's part is done for all steps at once."""

    def normal(value: Any, name: str) -> Any:
        return norm(value, params[f"{name}_norm.gain"], params[f"{name}_norm.shift"])

    for name in (f"l{layer}" for layer in range(WORK.layers)):
        h = c = torch.zeros(x.shape[1], HIDDEN)
        outputs = []
        for given in normal(x @ params[f"{name}.input.weight"].T, f"{name}.input"):
            gates = given + normal(h @ params[f"{name}.hidden.weight"].T, f"{name}.hidden")
            i, f, g, o = gates.chunk(4, -1)
            c = f.sigmoid() * c + i.sigmoid() * g.tanh()
            h = o.sigmoid() * normal(c, f"{name}.memory").tanh()
            outputs.append(h)
        x = torch.stack(outputs)
    return torch.nn.functional.linear(x, params["head.weight"], params["head.bias"])


class Contest:
    """The network and its data, with a turn for each contender."""

    def __init__(self, scopes: contextlib.ExitStack) -> None:
        state = {"h": HIDDEN, "c": HIDDEN}
        cells = (d.scan(step, state=state, name=f"l{layer}") for layer in range(WORK.layers))
        self.model = d.init(pipe(d.sequence(WORK.inputs), *cells, d.dense(CLASSES, name="head")))
        self.x = np.stack(WORK.sequences()[: 4 * WORK.batch])
        self.y = np.random.default_rng(0).integers(CLASSES, size=self.x.shape[:2])
        self.scopes = scopes
        self.answers: list[Any] = []

    def tensors(self, array: Any) -> list[Any]:
        return [torch.tensor(each.swapaxes(0, 1)).contiguous() for each in np.split(array, 4)]

    def inference(self, name: str, threads: int) -> timing.Turn:
        if name == "dflow":
            network = self.scopes.enter_context(d.scope(threads=threads)).compile(self.model)
            self.answers.append(network(self.x[: WORK.batch])[:, :4].swapaxes(0, 1))
            return timing.repeating(lambda: network(self.x[: WORK.batch]), 10)
        params = {key: torch.tensor(each) for key, each in self.model.params.items()}
        x = self.tensors(self.x)[0]

        def run() -> Any:
            torch.set_num_threads(threads)
            with torch.inference_mode():
                return in_torch(NORMS[name], params, x).numpy()

        self.answers.append(run()[:4])
        return timing.repeating(run, 5)

    def training(self, name: str, threads: int) -> timing.Turn:
        epoch = self.dflow_epoch(threads) if name == "dflow" else self.torch_epoch(name, threads)
        self.answers.append(epoch()[0])
        return turn(epoch)

    def dflow_epoch(self, threads: int) -> Any:
        clock = Clock()
        options: Any = {"batch_size": WORK.batch, "shuffle": False, "threads": threads}
        run = d.epochs(
            self.model, self.x, self.y, loss="cross_entropy", optimizer=d.adam(clock), **options
        )
        self.scopes.enter_context(contextlib.closing(run))
        return lambda: (next(run).history[-1]["loss"], clock.times[-4:])

    def torch_epoch(self, name: str, threads: int) -> Any:
        params = {key: torch.tensor(a, requires_grad=True) for key, a in self.model.params.items()}
        optimizer = torch.optim.Adam(params.values(), RATE, fused=True)
        batches = list(zip(self.tensors(self.x), self.tensors(self.y), strict=True))

        def epoch() -> tuple[float, list[float]]:
            torch.set_num_threads(threads)
            losses, times = [], []
            for x, y in batches:
                times.append(time.perf_counter())
                optimizer.zero_grad()
                scores = in_torch(NORMS[name], params, x)
                loss = torch.nn.functional.cross_entropy(scores.flatten(0, 1), y.flatten())
                loss.backward()
                optimizer.step()
                losses.append(loss.item())
            return float(np.mean(losses)), times

        return epoch


def building(blocks: int) -> float:
    """The seconds from an input to the blueprint's JSON."""
    gc.collect()
    start = time.perf_counter()
    layers = (d.residual(d.layer_norm(), d.dense(8), name=f"r{at}") for at in range(blocks))
    pipe(d.sequence(8), *layers).to_json()
    return time.perf_counter() - start


def report(rounds: int) -> None:
    columns = [column for name in NORMS for column in (name, "ratio")]
    timing.heading("A layer-normalised LSTM", "work", "dflow", *columns)
    for work, tolerance in (("inference", 1e-4), ("training", 1e-3)):
        with contextlib.ExitStack() as scopes:
            contest = Contest(scopes)
            turns = {
                (name, threads): getattr(contest, work)(name, threads)
                for name in ("dflow", *NORMS)
                for threads in timing.THREAD_COUNTS
            }
            for answer in contest.answers:
                np.testing.assert_allclose(answer, contest.answers[0], atol=tolerance)
            times = timing.compete(turns, rounds)
        cells = [(timing.spread(times[n]), timing.ratio(times[n], times["dflow"])) for n in NORMS]
        timing.row(work, timing.spread(times["dflow"]), *(cell for pair in cells for cell in pair))
    timing.heading("Building residual blocks", "100", "1,000", "ratio")
    few, many = zip(*((building(100), building(1000)) for _ in range(rounds)), strict=True)
    timing.row(timing.spread(few), timing.spread(many), timing.ratio(many, few))
