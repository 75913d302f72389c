"""Recurrences that are linear in their state. They use nothing that a user's own block cannot."""

import math
from collections.abc import Mapping
from functools import partial, update_wrapper
from typing import Any

from dflow._base import checks
from dflow._blueprint.blueprint import Blueprint, single
from dflow._blueprint.kinds import need_numbers, need_sequence
from dflow._blueprint.layer import Layer
from dflow._blueprint.node import title
from dflow._layers.arithmetic import numpy as np
from dflow._layers.arithmetic import parameter
from dflow._layers.combinators import block
from dflow._layers.joins import concat
from dflow._layers.scan import scan
from dflow._layers.stepwise import activation, dense

State = Mapping[str, Blueprint]

sigmoid, silu, softplus = map(activation, ("sigmoid", "silu", "softplus"))


@checks.public
def min_gru(width: int, *, name: str | None = None) -> Layer:
    """The minimal GRU of Feng et al. (2024): `[batch, time, inputs]` to `[batch, time, width]`.

    Its gate `z` and its candidate see only the input: `h = (1 - z) * h + z * candidate`.

    >>> list(d.init(pipe(d.sequence(3), d.min_gru(8))).params)[::2]
    ['min_gru.scan.gate.weight', 'min_gru.scan.candidate.weight']
    """
    return _layer(_min_gru, name, width=checks.count("min_gru: width", width))


def _min_gru(x: Blueprint, width: int) -> Blueprint:
    def step(now: Blueprint, state: State) -> tuple[Blueprint, State]:
        z = sigmoid(dense(width, name="gate")(now))
        h = (1 - z) * state["h"] + z * dense(width, name="candidate")(now)
        return h, {"h": h}

    return scan(step, state={"h": (*x.shape[:-1], width)})(x)


@checks.public
def lru(width: int, *, name: str | None = None) -> Layer:
    """The linear recurrent unit of Orvieto et al. (2023): to `[batch, time, width]`.

    Its state is `width` complex numbers, each of which decays and turns at a learned rate:
    `h = exp(-exp(nu_log) + i exp(theta_log)) * h + exp(gamma_log) * B x`, and `y = Re(C h) + D x`.
    At first the decays are spread from 0.9 to 0.999 a step. `D` is diagonal if the input has the
    same width.

    >>> d.init(pipe(d.sequence(3), d.lru(8))).params["lru.scan.B_real.weight"].shape
    (8, 3)
    """
    return _layer(_lru, name, width=checks.count("lru: width", width))


def _lru(x: Blueprint, width: int) -> Blueprint:
    # Points that cover the ring evenly: equal areas, each a golden angle from the last.
    order = np.arange(width) + 0.5
    radii = np.sqrt(0.9**2 + order / width * (0.999**2 - 0.9**2))
    angles = order * math.pi * (3 - 5**0.5) % math.tau
    radius = np.exp(-np.exp(parameter(width, np.log(-np.log(radii)), name="nu_log")))
    angle = np.exp(parameter(width, np.log(angles), name="theta_log"))
    gamma = np.exp(parameter(width, np.log(1 - radii**2) / 2, name="gamma_log"))
    a, b = radius * np.cos(angle), radius * np.sin(angle)

    def times(matrix: str, value: Blueprint) -> Blueprint:
        return dense(width, bias=False, name=matrix)(value)

    def step(u: Blueprint, h: State) -> tuple[Blueprint, State]:
        real = a * h["real"] - b * h["imag"] + gamma * times("B_real", u)
        imag = b * h["real"] + a * h["imag"] + gamma * times("B_imag", u)
        skip = parameter(width, 1.0, name="D") * u if u.width == width else times("D", u)
        return times("C_real", real) - times("C_imag", imag) + skip, {"real": real, "imag": imag}

    return scan(step, state=dict.fromkeys(("real", "imag"), (*x.shape[:-1], width)))(x)


@checks.public
def mamba(state: int = 16, *, expand: int = 2, kernel: int = 4, name: str | None = None) -> Layer:
    """The selective state-space layer of Gu and Dao (2023). It keeps `[batch, time, width]`.

    Its parameters have the names and shapes of `MambaMixer` in the transformers package.

    state: how many numbers each inner channel remembers.
    expand: the inner channels for each column of the input.
    kernel: the steps that its convolution sees.

    >>> d.init(pipe(d.sequence(8), d.mamba(state=4))).params["mamba.A_log"].shape
    (16, 4)
    """
    return _layer(
        _mamba,
        name,
        state=checks.count("mamba: state", state),
        expand=checks.count("mamba: expand", expand),
        kernel=checks.count("mamba: kernel", kernel, most=1000),
    )


def _mamba(x: Blueprint, state: int, expand: int, kernel: int) -> Blueprint:
    inner, rank = expand * x.width, math.ceil(x.width / 16)
    both = dense(2 * inner, bias=False, name="in_proj")(x)
    u = silu(_depthwise(both[..., :inner], kernel))
    chosen = dense(rank + 2 * state, bias=False, name="x_proj")(u)
    # The steps start from 0.001 to 0.1, and this bias is their inverse softplus.
    bias = parameter(inner, np.log(np.expm1(np.geomspace(1e-3, 0.1, inner))), name="dt_proj.bias")
    delta = softplus(dense(inner, bias=False, name="dt_proj")(chosen[..., :rank]) + bias)
    a = -np.exp(parameter((inner, state), np.log(np.arange(1, state + 1)), name="A_log"))

    def step(now: Blueprint, before: State) -> tuple[Blueprint, State]:
        delta, u = now[..., :inner, None], now[..., inner : 2 * inner, None]
        b, c = now[..., None, 2 * inner : -state], now[..., -state:, None]
        h = np.exp(delta * a) * before["h"] + delta * u * b
        return (h @ c)[..., 0], {"h": h}

    y = scan(step, state={"h": (*u.shape, state)})(concat(delta, u, chosen[..., rank:]))
    y += parameter(inner, 1.0, name="D") * u
    return dense(x.width, bias=False, name="out_proj")(y * silu(both[..., inner:]))


def _depthwise(x: Blueprint, kernel: int) -> Blueprint:
    """A causal convolution of each column by itself, as a scan that remembers the latest steps."""
    weight = parameter((x.width, 1, kernel), spread=kernel**-0.5, name="conv1d.weight")
    bias = parameter(x.width, spread=kernel**-0.5, name="conv1d.bias")
    keys = [f"lag_{lag}" for lag in range(1, kernel)]

    def step(now: Blueprint, lags: State) -> tuple[Blueprint, State]:
        steps = [now, *(lags[key] for key in keys)]
        y = sum((each * weight[..., 0, -1 - lag] for lag, each in enumerate(steps)), bias)
        return y, dict(zip(keys, steps, strict=False))

    return (
        scan(step, state=dict.fromkeys(keys, x.shape), name="lags")(x) if keys else step(x, {})[0]
    )


def _layer(function: Any, name: str | None, /, **options: int) -> Layer:
    shown = ", ".join(f"{key}={value}" for key, value in options.items()).removeprefix("width=")
    return Layer(f"{function.__name__[1:]}({shown})", partial(_apply, function, options), name)


def _apply(function: Any, options: dict[str, int], x: Blueprint, name: str | None) -> Blueprint:
    subject = title(function.__name__[1:], name)
    need_numbers(subject, single(x, subject).shape)
    need_sequence(subject, single(x, subject).shape)
    return block(update_wrapper(partial(function, **options), function), name=name)(x)
