"""FlowState: a tiny one against its equations, and the real one against its reference's answers."""

import os

import numpy as np
import pandas as pd
import pytest
import safetensors.numpy
from support import assert_close, normal, reloaded, run_python
from support.documented import run_example
from support.java import java, loaded, vectors

import dflow as d

WIDTH, TERMS = 6, 5


@pytest.fixture
def weights(random, tmp_path):
    square, shapes = (
        (WIDTH, WIDTH),
        {"embed.embed.weight": (WIDTH, 2), "embed.embed.bias": (WIDTH,)},
    )
    shapes |= {"decoder.lin.weight": (9 * TERMS, WIDTH), "decoder.lin.bias": (9 * TERMS,)}
    layer = {f"ssm.{name}_tilde_{part}": square for name in "BC" for part in "ri"}
    layer |= {
        f"ssm.{name}": (WIDTH,) for name in ("log_Lambda_real", "Lambda_imag", "log_Delta", "D")
    }
    layer |= {"out.weight": square} | dict.fromkeys(
        ("out.bias", "norm.weight", "norm.bias"), (WIDTH,)
    )
    shapes |= {f"encoder.layers.{at}.{name}": layer[name] for at in range(2) for name in layer}
    weights = {
        name: normal(random, *shape) / 2 - 3 * ("Delta" in name) for name, shape in shapes.items()
    }
    safetensors.numpy.save_file(weights, tmp_path / "model.safetensors")
    return weights


def by_the_equations(weights, series, season, horizon):
    count = total = squares = 0.0
    states = np.zeros((2, WIDTH), complex)

    def encode(pair):
        u = weights["embed.embed.weight"] @ np.float64(pair) + weights["embed.embed.bias"]
        for at, h in enumerate(states):
            w = {
                k.removeprefix(f"encoder.layers.{at}.").removeprefix("ssm."): v
                for k, v in weights.items()
            }
            rate = -np.exp(w["log_Lambda_real"]) + 1j * w["Lambda_imag"]
            decay = np.exp(24 / season * rate * np.exp(w["log_Delta"]))
            h[:] = decay * h + (decay - 1) / rate * ((w["B_tilde_r"] + 1j * w["B_tilde_i"]) @ u)
            y = ((w["C_tilde_r"] + 1j * w["C_tilde_i"]) @ h).real + w["D"] * u
            y = 1.05070099 * np.where(y > 0, y, 1.67326324 * np.expm1(y))
            y /= 1 + np.exp(-(w["out.weight"] @ y + w["out.bias"]))
            u = u + (y - y.mean()) / np.sqrt(y.var() + 1e-5) * w["norm.weight"] + w["norm.bias"]
        return u

    for value in np.float64(series):
        if not np.isnan(value):
            count, total = count + 1, total + value
            squares += (value - total / count) ** 2
        mean, spread = total / max(count, 1), np.sqrt(max(squares / max(count, 1), 1e-5))
        u = encode([0, 1] if np.isnan(value) else [(value - mean) / spread, 0])

    def decode(u):
        terms = (weights["decoder.lin.weight"] @ u + weights["decoder.lin.bias"]).reshape(9, TERMS)
        times = 1.95 * np.arange(1, int(season) + 1) / season - 1
        return [*(mean + spread / 4 * np.polynomial.legendre.legval(times, terms.T).T)]

    steps = decode(u)[:horizon]
    while more := min(int(season), horizon - len(steps)):
        steps += decode([encode([0, 1]) for _ in range(more)][-1])[-more:]
    return np.sort(steps)


@pytest.mark.parametrize(("season", "horizon"), [(24, 24), (7, 3), (4, 11), (5.5, 10), (1, 2)])
def test_whole_and_as_a_stream(weights, tmp_path, scope, random, season, horizon):
    model = reloaded(
        d.pretrained.flowstate(season=season, horizon=horizon, source=tmp_path), tmp_path
    )
    x = 40 + 9 * normal(random, 12, 1)
    x[[0, 6, 11]] = np.nan
    expected = [by_the_equations(weights, x[: end + 1, 0], season, horizon) for end in range(12)]
    network = scope.compile(model)
    assert_close(network([x[: end + 1] for end in range(12)]), expected)
    assert_close(np.stack([*network.stream(x)]), expected)
    assert_close(network.keyed_streams().step(["a"] * 12, x), expected)


def test_a_table_and_fine_tuning(weights, tmp_path, random):
    model = d.pretrained.flowstate(season=4, horizon=6, source=str(tmp_path))
    table = pd.DataFrame({"y": np.resize([1.0, 2, 5, 3], 60)}, pd.date_range("2024", periods=60))
    future = d.forecast(model, table.drop(table.index[50]))
    table.iloc[50] = np.nan
    assert_close(future.filter(like="y_"), by_the_equations(weights, table["y"], 4, 6))
    loss, windows = d.quantile(np.arange(1, 10) / 10), d.windows(table, 12, 6, missing=True)
    tuned = d.fit(model, windows, loss=loss, optimizer=d.adam(0.02), epochs=10)
    assert all((tuned.params[name] != model.params[name]).any() for name in model.params)
    before, after = (d.evaluate(each, windows, loss=loss)["loss"] for each in (model, tuned))
    assert after < 0.8 * before


def test_refusals(weights, tmp_path):
    def load(source=tmp_path, season=4, horizon=4):
        d.pretrained.flowstate(season=season, horizon=horizon, source=source)

    with pytest.raises(FileNotFoundError, match=r"model.safetensors"):
        load(tmp_path / "nowhere")
    with pytest.raises(d.OptionError, match="season"):
        load(season=0.8)
    with pytest.raises(d.OptionError, match="64 seasons"):
        load(horizon=257)
    del weights["encoder.layers.1.out.bias"]
    safetensors.numpy.save_file(weights, file := tmp_path / "model.safetensors")
    with pytest.raises(d.FormatError, match="weights of FlowState"):
        load()
    file.write_bytes(file.read_bytes()[:500])
    with pytest.raises(d.FormatError, match="truncated"):
        load()


@pytest.mark.heavy
def test_with_no_network_and_no_copy(tmp_path):
    code = """
        try:
            d.pretrained.flowstate(season=24, horizon=24)
        except d.SetupError as error:
            print(error)
    """
    offline = {**os.environ, "HF_HUB_OFFLINE": "1", "HF_HUB_CACHE": str(tmp_path)}
    assert "could not download" in run_python(code, env=offline)


@pytest.mark.heavy
@pytest.mark.usefixtures("flowstate_weights")
class TestPretrained:
    def test_help(self):
        run_example(d.pretrained, "flowstate")

    @pytest.mark.parametrize("number", range(6))
    def test_recorded_cases(self, reference_data, number):
        cases = np.load(reference_data / "flowstate/cases.npz")
        x, scale, horizon, quantiles = (
            cases[f"c{number}_{key}"] for key in ("x", "scale", "horizon", "quantiles")
        )
        model = d.pretrained.flowstate(season=24 / float(scale), horizon=int(horizon))
        found = d.predict(model, x[None, -1976 if number == 2 else 0 :, None])[0, :, 4]
        assert abs(found - quantiles[4]).max() <= 1e-4 * abs(quantiles[4]).max()

    def test_a_long_stream_from_python_and_java(self, scope, random, tmp_path):
        model, steps = d.pretrained.flowstate(season=24, horizon=24), np.arange(20_000)
        x = np.float32(
            900 + 200 * np.sin(steps * np.pi / 12) + steps / 50 + 30 * random.normal(size=20_000)
        )
        x[random.random(20_000) < 0.02] = np.nan
        network, pieces = (
            scope.compile(model),
            np.split(x[:, None], [*range(1000, 19_900, 1000), *range(19_900, 20_000)]),
        )
        whole, streams = network(x[None, :, None])[0], network.keyed_streams()
        assert_close(
            [streams.step(["a"] * len(piece), piece)[-1] for piece in pieces][-1], whole, 1e-4
        )
        assert len(streams.state("a").to_bytes()) < 26_000
        with java("Scope").cpu() as own:
            streams = own.compile(loaded(model, tmp_path / "model")).keyedStreams(1)
            for piece in pieces:
                found = streams.step(
                    java("java.util.Collections").nCopies(len(piece), "a"), vectors(piece)
                )
            assert_close(np.array(found.toFlat()), whole.ravel(), 1e-4)
