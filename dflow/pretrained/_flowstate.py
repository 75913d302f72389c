"""FlowState (Graf et al., 2025), whose encoder is a linear recurrence, and so can stream."""

import math
import os
from collections.abc import Mapping
from typing import Any

from dflow._base import checks
from dflow._base.errors import FormatError, OptionError, ShapeError
from dflow._blueprint.blueprint import Blueprint, graph_of
from dflow._blueprint.layer import Layer
from dflow._data.schema import Schema
from dflow._layers.arithmetic import numpy as np
from dflow._layers.arithmetic import operand, parameter, stop_gradient
from dflow._layers.axes import reshape
from dflow._layers.combinators import block, shared
from dflow._layers.inputs import sequence
from dflow._layers.joins import concat
from dflow._layers.moments import filled, running_moments
from dflow._layers.recurrent import final_state
from dflow._layers.scan import scan
from dflow._layers.stepwise import activation, dense, layer_norm
from dflow._layers.time import pool, repeat
from dflow._model.model import Model, with_schema
from dflow.pretrained._weights import read_weights

NAME = "ibm-granite/granite-timeseries-flowstate-r1"
COMMIT = "05effc6cb39ee16dce9dd0064ed1a76e4b8ff464"
LEVELS = [0.1, 0.2, 0.3, 0.4, 0.5, 0.6, 0.7, 0.8, 0.9]

# Each season after the first is one more copy of the encoder in the blueprint.
_MOST_SEASONS = 64

Weights = dict[str, Any]


@checks.public
def flowstate(*, season: float, horizon: int, source: str | os.PathLike[str] = NAME) -> Model:
    """IBM's FlowState, a forecaster of single series that needs no training. Apache-2.0, 36 MB.

    It reads all the steps of `[batch, time, 1]`, in which NaN is a missing one. It gives
    `[batch, horizon, 9]`: the quantiles 0.1 to 0.9, in order. It can stream.

    season: the steps in a season, such as 24 for hourly data or 7 for daily. It need not be whole.
    horizon: the steps to forecast, up to 64 seasons.
    source: a folder with its model.safetensors, or its name on the Hugging Face Hub.

    >>> model = d.pretrained.flowstate(season=4, horizon=4)
    >>> d.predict(model, np.resize([10, 20, 40, 20], (1, 200, 1)))[0, :, 4].round(-1)
    array([10., 20., 40., 20.], dtype=float32)
    """
    season = checks.number("flowstate: season", season, least=1)
    horizon, span = (
        checks.count("flowstate: horizon", horizon, most=10_000),
        math.floor(season + 1e-6),
    )
    if horizon > _MOST_SEASONS * span:
        raise OptionError(
            f"flowstate forecasts up to {_MOST_SEASONS} seasons, here {_MOST_SEASONS * span} "
            f"steps, got a horizon of {horizon}."
        )
    weights = read_weights("flowstate", source, COMMIT if source == NAME else None)
    try:
        params, dynamics = _renamed(weights, season)
        blueprint = _network(dynamics, len(params["decoder.bias"]) // len(LEVELS), season, horizon)
        model = Model(blueprint, params)
    except (KeyError, ValueError, ShapeError) as error:
        raise FormatError(f"{source} does not hold the weights of FlowState 1.0: {error}") from None
    return with_schema(model, Schema(levels=dict.fromkeys(graph_of(blueprint).outputs, LEVELS)))


def _renamed(weights: Weights, season: float) -> tuple[Weights, list[tuple[Any, Any]]]:
    """The parameters under dflow's names, and each layer's decay and gain for one step."""
    stored = {"embed.embed.": "embed.", "decoder.lin.": "decoder.", "encoder.layers.": "layer_"}
    stored |= {"ssm.": "", "_tilde_r": "_real.weight", "_tilde_i": "_imag.weight"}
    params, dynamics = {}, []
    for name, value in weights.items():
        for theirs, ours in stored.items():
            name = name.replace(theirs, ours)
        params[name] = value
    for number in range(sum(name.endswith(".D") for name in params)):
        real, imag, delta = (
            np.float64(params.pop(f"layer_{number}.{key}"))
            for key in ("log_Lambda_real", "Lambda_imag", "log_Delta")
        )
        rate = -np.exp(real) + 1j * imag
        change = np.expm1(24 / season * rate * np.exp(delta))
        dynamics.append((1 + change, change / rate))
    if not dynamics:
        raise ValueError("it has no layers")
    return params, dynamics


def _network(dynamics: list[tuple[Any, Any]], terms: int, season: float, horizon: int) -> Blueprint:
    x = sequence(1, missing=True)
    mean, variance = running_moments(x, about_latest=True)
    spread = np.sqrt(np.maximum(variance, 1e-5))
    embed = shared(dense(len(dynamics[0][0]), name="embed"))
    decode = shared(dense(len(LEVELS) * terms, name="decoder"))
    layers = [_Recurrence(*each, name=f"layer_{number}") for number, each in enumerate(dynamics)]

    # The decoder gives one season as a curve. For more, the encoder goes on through missing steps.
    steps, parts, span = (
        concat(filled((x - mean) / spread, 0), np.isnan(x)),
        [],
        math.floor(season + 1e-6),
    )
    for done in range(0, horizon, span):
        count = min(span, horizon - done)
        u = embed(repeat(count)(operand("flowstate", [0, 1])) if done else steps)
        for layer in layers:
            u = layer(u)
        places = np.arange(span - count, span) if done else np.arange(count)
        curves = np.polynomial.legendre.legvander(1.95 * (places + 1) / season - 1, terms - 1)
        parts.append(reshape((len(LEVELS), terms))(decode(pool("last")(u))) @ (curves.T / 4))

    def quantiles(curves: Blueprint) -> Any:
        scaled = np.sort(np.swapaxes(curves, -1, -2), axis=-1)
        return pool("last")(mean) + pool("last")(spread) * scaled

    return block(quantiles)(concat(*parts))


class _Recurrence:
    """One layer of the encoder. Each application goes on from the state that the last one left."""

    def __init__(self, decay: Any, gain: Any, name: str) -> None:
        parts = decay.real, decay.imag, gain.real, gain.imag
        # As nodes outside the step, these are stored once for all its applications.
        self._constants = [stop_gradient(operand("flowstate", each)) for each in parts]
        self._latest: Blueprint | None = None
        self._shared: Layer = shared(lambda u: self._scan(name)(u))

    def __call__(self, u: Blueprint) -> Blueprint:
        self._latest = self._shared(u)
        return self._latest

    def _scan(self, name: str) -> Layer:
        state = dict.fromkeys(("real", "imag"), self._constants[0].width)
        initial = None if self._latest is None else final_state(self._latest)
        return scan(self._step, state=state, initial=initial, name=name)

    def _step(
        self, u: Blueprint, h: Mapping[str, Blueprint]
    ) -> tuple[Blueprint, Mapping[str, Blueprint]]:
        def times(matrix: str, value: Blueprint) -> Blueprint:
            return dense(u.width, bias=False, name=matrix)(value)

        a_real, a_imag, g_real, g_imag = self._constants
        b_real, b_imag = times("B_real", u), times("B_imag", u)
        real = a_real * h["real"] - a_imag * h["imag"] + (g_real * b_real - g_imag * b_imag)
        imag = a_real * h["imag"] + a_imag * h["real"] + (g_real * b_imag + g_imag * b_real)
        y = times("C_real", real) - times("C_imag", imag) + parameter(u.width, name="D") * u
        y = 1.0507009873554805 * activation("elu", alpha=1.6732632423543772)(y)  # SELU
        y *= dense(u.width, activation="sigmoid", name="out")(y)
        return u + layer_norm(name="norm")(y), {"real": real, "imag": imag}
