"""Times attention alone, and the training of the linear recurrences."""

import contextlib
from collections.abc import Callable, Mapping
from functools import partial
from typing import Any

import numpy as np
import timing
import torch
from torch.nn import functional

import dflow as d

WIDTH, HEADS, ROWS, LONGEST = 128, 4, 16, 200
LONG_ROWS, STEPS = 8, 2000

Params = Mapping[str, Any]

# The states of h = a * h + b, from time-major a and b.
Recurrence = Callable[[Any, Any], Any]


def attention(rounds: int) -> None:
    """PyTorch gets its heads already split, and either a mask or one call for each row."""
    random = np.random.default_rng(0)
    lengths = np.append(random.integers(1, LONGEST, ROWS - 1), LONGEST)
    x = {name: [random.standard_normal((n, WIDTH), np.float32) for n in lengths] for name in "qkv"}
    query, keys, values = (d.sequence(WIDTH, name=name) for name in "qkv")
    model = d.init(d.attention(query, keys, values, heads=HEADS))

    def split(array: Any) -> Any:
        return array.unflatten(2, (HEADS, -1)).transpose(1, 2).contiguous()

    rows = [[torch.tensor(row) for row in x[name]] for name in "qkv"]
    padded = [split(torch.nn.utils.rnn.pad_sequence(each, batch_first=True)) for each in rows]
    apart = [[split(each[None]) for each in row] for row in zip(*rows, strict=True)]
    mask = torch.tensor(np.arange(LONGEST) < lengths[:, None])[:, None, None]
    attend: Any = functional.scaled_dot_product_attention
    peers: dict[str, Callable[[], Any]] = {
        "masked": lambda: attend(*padded, mask),
        "row by row": lambda: [attend(*row) for row in apart],
    }
    with contextlib.ExitStack() as scopes:
        turns = {}
        for threads in timing.THREAD_COUNTS:
            network = scopes.enter_context(d.scope(threads=threads)).compile(model)
            turns["dflow", threads] = timing.repeating(partial(network, x), 30)
            turns |= {(name, threads): _in_torch(peers[name], threads, 30) for name in peers}
        first = peers["masked"]()[0].transpose(0, 1).flatten(1)[: lengths[0]]
        np.testing.assert_allclose(network(x)[0], first, atol=1e-5)
        _rows("attention", timing.compete(turns, rounds))


def looped(a: Any, b: Any) -> Any:
    states = [torch.zeros_like(b[0])]
    for decay, new in zip(a.unbind() if a.dim() > 1 else [a] * len(b), b.unbind(), strict=True):
        states.append(torch.addcmul(new, decay, states[-1]))
    return torch.stack(states[1:])


def parallel(a: Any, b: Any) -> Any:
    """Blelloch's scan: joins each pair of steps, solves those, and fills in between."""
    if len(b) == 1:
        return b
    even, odd = (a[::2], a[1::2]) if a.dim() > 1 else (a, a)
    pairs = len(b) // 2
    later = parallel(odd * (even[:pairs] if a.dim() > 1 else even), odd * b[:-1:2] + b[1::2])
    between = (even[1:] if a.dim() > 1 else even) * later[: (len(b) - 1) // 2] + b[2::2]
    earlier = torch.cat([b[:1], between])
    return torch.cat([torch.stack([earlier[:pairs], later], 1).flatten(0, 1), earlier[pairs:]])


def min_gru(w: Params, x: Any, solve: Recurrence) -> Any:
    z = functional.linear(x, w["gate.weight"], w["gate.bias"]).sigmoid()
    return solve(1 - z, z * functional.linear(x, w["candidate.weight"], w["candidate.bias"]))


def lru(w: Params, x: Any, solve: Recurrence) -> Any:
    rate = torch.complex(-w["nu_log"].exp(), w["theta_log"].exp()).exp()
    # With each real part beside its imaginary one, no product needs a copy.
    into = (
        torch.stack([w["B_real.weight"], w["B_imag.weight"]], 1)
        * w["gamma_log"].exp()[:, None, None]
    )
    h = solve(rate, torch.view_as_complex((x @ into.flatten(0, 1).T).unflatten(2, (-1, 2))))
    out = torch.stack([w["C_real.weight"], -w["C_imag.weight"]], 2).flatten(1)
    return torch.view_as_real(h).flatten(2) @ out.T + x * w["D"]


def training(equations: Callable[[Params, Any, Recurrence], Any], rounds: int) -> None:
    """One update by Adam, on the squared error at every step."""
    name = equations.__name__
    model = d.init(getattr(d, name)(WIDTH)(d.sequence(WIDTH)))
    x, y = np.random.default_rng(0).standard_normal((2, LONG_ROWS, STEPS, WIDTH), np.float32)
    inputs, targets = (torch.tensor(each.swapaxes(0, 1)).contiguous() for each in (x, y))

    def updater(solve: Recurrence) -> Callable[[], float]:
        w = {
            k.partition(".")[2].removeprefix("scan."): torch.tensor(v, requires_grad=True)
            for k, v in model.params.items()
        }
        optimizer = torch.optim.Adam(w.values(), 1e-3, fused=True)

        def update() -> float:
            optimizer.zero_grad()
            loss = functional.mse_loss(equations(w, inputs, solve), targets)
            loss.backward()
            optimizer.step()
            return float(loss.item())

        return update

    with contextlib.ExitStack() as scopes:
        turns = {}
        for threads in timing.THREAD_COUNTS:
            own = scopes.enter_context(d.scope(threads=threads)).train(model, loss="mse")
            losses = [own.step(x, y), own.step(x, y)]
            turns["dflow", threads] = timing.repeating(lambda t=own: t.step(x, y), 3)  # type: ignore[misc]
            for peer, solve in {"loop": looped, "parallel scan": parallel}.items():
                update = updater(solve)
                np.testing.assert_allclose([update(), update()], losses, rtol=1e-4)
                turns[peer, threads] = _in_torch(update, threads, 2)
        _rows(name, timing.compete(turns, rounds))


def _in_torch(work: Callable[[], object], threads: int, calls: int) -> timing.Turn:
    def turn(number: int) -> list[float]:
        torch.set_num_threads(threads)
        return [timing.timed(work) for _ in range(calls)]

    return turn


def _rows(work: str, times: dict[str, list[float]]) -> None:
    own = times.pop("dflow")
    for way, theirs in times.items():
        timing.row(work, timing.spread(own), timing.spread(theirs), way, timing.ratio(theirs, own))


def report(rounds: int) -> None:
    timing.heading("Attention and linear recurrences", "work", "dflow", "PyTorch", "way", "ratio")
    attention(rounds)
    training(min_gru, rounds)
    training(lru, rounds)
