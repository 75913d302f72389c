"""An import gives its source's answers and trains as that does, or it is refused by name."""

from collections import Counter
from contextlib import nullcontext, suppress

import numpy as np
import onnx
import pytest
from support import assert_close, generated_sources, keras_cases, normal, reloaded
from support.java import java, loaded, sequences
from support.onnx_runtime import onnx_session, run
from toolz import pipe

import dflow as d

pytestmark = [pytest.mark.heavy, pytest.mark.filterwarnings("ignore")]
IDS = np.array([[1, 2, 3, 0], [6, 5, 0, 1]])


@pytest.fixture
def keras(monkeypatch, tmp_path):
    monkeypatch.setenv("KERAS_BACKEND", "torch")
    monkeypatch.setenv("KERAS_HOME", str(tmp_path))
    import keras

    return keras


def assert_trains_alike(torch, source, model, x, **options):
    """One step of SGD on both. It gives the trained import."""
    answer = source(torch.tensor(x))
    y = np.cos(np.arange(answer.numel(), dtype="f")).reshape(answer.shape)
    model = d.fit(model, x, y, loss="mse", optimizer=d.sgd(0.3, **options), epochs=1)
    trained = [each for each in source.parameters() if each.requires_grad]
    torch.nn.functional.mse_loss(answer, torch.tensor(y)).backward()
    torch.nn.utils.clip_grad_norm_(trained, options.get("clip_norm", np.inf))
    torch.optim.SGD(trained, 0.3).step()
    assert_close(d.predict(model, x), source(torch.tensor(x)).detach(), 1e-4, str(source))
    return model


def test_random_modules(torch, tmp_path):
    imported = Counter()
    for seed in range(40):
        random, _ = np.random.default_rng(seed), torch.manual_seed(seed)
        source, models = generated_sources.torch_module(random, torch).eval(), {}
        example, path = torch.randn(2, 9, 4), tmp_path / "model.onnx"
        with suppress(d.UnsupportedError, torch.onnx.errors.OnnxExporterError):
            models["module"] = d.from_torch(source, example)
            axes = {"input_names": ["x"], "dynamic_axes": {"x": {0: "batch", 1: "time"}}}
            torch.onnx.export(
                source, (example,), path, dynamo=False, opset_version=13 + seed % 8, **axes
            )
            models["graph"] = d.from_onnx(path)
        imported.update(list(models))
        for model in models.values():
            for steps in 2, 7, 40:
                x = normal(random, 3, steps, 4)
                assert_close(
                    d.predict(model, x), source(torch.tensor(x)).detach(), 1e-4, f"seed {seed}"
                )
        if models:
            assert_trains_alike(torch, source, models["module"], normal(random, 3, 5, 4))
    assert imported["module"] >= 35 and imported["graph"] >= 10, imported


def test_random_keras_models(keras, torch, tmp_path):
    refused = 0
    for seed in range(24):
        random, path = np.random.default_rng(seed), tmp_path / f"model.{('keras', 'h5')[seed % 2]}"
        source = keras_cases.randomize(generated_sources.keras_model(random, keras))
        source.save(path)
        try:
            model = d.from_keras(path)
        except d.UnsupportedError:
            refused += 1
            continue
        (x,) = keras_cases.sample([(None, None, 4)])
        assert_close(d.predict(model, x), source(x).detach(), 1e-4, f"seed {seed}")
        if "mask" not in repr(
            model
        ):  # Rows of zeros make the maximum's gradient a matter of choice.
            assert_trains_alike(torch, source, model, normal(random, 3, 5, 4))
    assert refused <= 4


def test_keras_masks_and_states_that_dflow_cannot_follow(keras, scope, tmp_path, random):
    layers, path, x = keras.layers, tmp_path / "model.keras", normal(random, 2, 5, 3)
    given, mask = keras.Input(batch_shape=(2, None, 3)), keras.Input((None,), dtype="bool")
    keras.Model([given, mask], layers.LSTM(4)(given, mask=mask)).save(path)
    with pytest.raises(d.UnsupportedError, match="mask= of the model's own"):
        d.from_keras(path)
    for before in layers.Conv1D(3, 2, padding="causal"), layers.GRU(3, return_sequences=True):
        source = keras.Model(given, layers.LSTM(4, stateful=True, name="kept")(before(given)))
        source.save(path)
        with pytest.raises(d.UnsupportedError, match=f"'kept' is stateful and '{before.name}'"):
            d.from_keras(path)
        network, state = scope.compile(d.from_keras(path, stateful=False)), {}
        for _ in range(2):
            y, last = network.run(x, state=state)
            state = {key: last[key] for key in ("kept.h", "kept.c")}
            assert_close(y, source(x).detach())


@pytest.mark.parametrize("name", ["model.weights.h5", "model.h5"])
def test_keras_weights_alone(keras, tmp_path, name):
    layers = keras.layers
    parts = [
        layers.Embedding(7, 3, name="embedding"),
        layers.Conv1D(4, 2, padding="causal", name="conv1d"),
        layers.Bidirectional(layers.GRU(3, return_sequences=True), name="bidirectional"),
        layers.LayerNormalization(epsilon=1e-5, name="layer_normalization"),
        layers.LSTM(5, use_bias=False, name="lstm"),
        layers.Dense(2, name="dense"),
    ]
    source = keras_cases.randomize(keras.Sequential([keras.Input((None,)), *parts]))
    (source.save_weights if "weights" in name else source.save)(tmp_path / name)
    net = pipe(
        d.tokens(7),
        d.embedding(3),
        d.conv1d(4, 2),
        d.gru(3, direction="both", name="bidirectional"),
        d.layer_norm(name="layer_normalization"),
        d.lstm(5),
        d.abbreviate(),
        d.dense(2),
    )
    assert_close(d.predict(d.Model(net, d.read_params(tmp_path / name)), IDS), source(IDS).detach())


def test_the_weights_of_dtln(reference_data):
    params = d.read_params(reference_data / "models/dtln/model.h5")
    first = d.from_onnx(reference_data / "models/dtln/model_1.onnx").params
    for theirs in "lstm.weight_ih_l0", "lstm_2.weight_hh_l0", "dense.weight":
        assert any(np.array_equal(first[theirs], each) for each in params.values())


def words(torch, change):
    class Words(torch.nn.Module):
        def __init__(self):
            super().__init__()
            self.embedding = torch.nn.Embedding(
                7, 4, padding_idx=0 if "padding" in change else None
            )
            self.rnn, self.head = (
                torch.nn.GRU(4, 4, batch_first=True),
                torch.nn.Linear(4, 7, "no bias" not in change),
            )
            self.embedding.requires_grad_("frozen" not in change)
            self.head.weight = self.embedding.weight if "tied" in change else self.head.weight
            self.gain = torch.nn.Parameter(torch.tensor(1.5))

        def forward(self, ids):
            return self.head(self.rnn(self.embedding(ids))[0]) * self.gain

    torch.manual_seed(0)
    return Words()


@pytest.mark.parametrize(
    "change", ["frozen", "tied", "no bias", "padding", "tied padding", "frozen tied"]
)
def test_fine_tuning_follows_the_source(torch, tmp_path, change):
    source, fresh = words(torch, change), words(torch, change)
    start = reloaded(d.from_torch(source, torch.tensor(IDS)), tmp_path)
    model = assert_trains_alike(torch, source, start, IDS, clip_norm=0.5)
    fresh.load_state_dict(d.to_state_dict(model, fresh))
    assert_close(fresh(torch.tensor(IDS)).detach(), d.predict(model, IDS))

    y = np.ones((2, 4, 7))
    with java("Scope").cpu() as scope:
        training = scope.train(
            loaded(start, tmp_path / "m"), java("Loss").mse(), java("Optimizer").sgd(0.3, 0)
        )
        training.step(java("Batch").categories(np.int32(IDS).ravel()).group(4, 4), sequences(y))
        training.model().save(java("java.io.File")(str(tmp_path / "m")).toPath())
    in_java, in_python = (
        d.load(tmp_path / "m"),
        d.fit(start, IDS, y, loss="mse", optimizer=d.sgd(0.3), epochs=1),
    )
    assert_close(d.predict(in_java, IDS), d.predict(in_python, IDS))
    assert in_java.frozen == start.frozen

    free = d.fit(d.unfreeze(start), IDS, y, loss="mse", epochs=1)
    assert all(
        (free.params[name] != start.params[name]).all() for name in ("head.bias", "words.gain")
    )
    assert (free.params["embedding.weight"][0] != start.params["embedding.weight"][0]).all()


@pytest.mark.parametrize("way", ["no_grad", "detach"])
def test_what_no_gradient_reaches_is_frozen(torch, random, way):
    class Probing(torch.nn.Module):
        def __init__(self):
            super().__init__()
            self.rnn, self.head = torch.nn.GRU(3, 4, batch_first=True), torch.nn.Linear(4, 4)
            self.mix = torch.nn.utils.parametrizations.weight_norm(torch.nn.Linear(4, 4))
            self.gain = torch.nn.Parameter(torch.tensor(1.5))

        def forward(self, x):
            with torch.no_grad() if way == "no_grad" else nullcontext():
                x = self.mix(self.rnn(x)[0]) * self.gain
            return torch.nn.functional.glu(self.head(x.detach() if way == "detach" else x))

    source, x = Probing(), normal(random, 2, 5, 3)
    model = assert_trains_alike(torch, source, d.from_torch(source, x), x)
    assert set(model.params) - set(model.frozen) == {"head.weight", "head.bias"}


def test_a_new_head_is_not_frozen_by_its_name(torch):
    model = d.from_torch(words(torch, "tied no bias").requires_grad_(False), torch.tensor(IDS))
    with pytest.raises(d.OptionError, match="unfreeze"):
        d.fit(model, IDS, np.ones((2, 4, 7)), loss="mse")
    assert "head.bias" not in d.unfreeze(model, "head").frozen
    swapped = d.extend(model, d.dense(2, name="head"), after="rnn")
    assert set(swapped.params) - set(swapped.frozen) == {"head.weight", "head.bias"}


def test_weight_normalisation_does_not_go_back(torch):
    source = words(torch, "")
    torch.nn.utils.parametrizations.weight_norm(source.head)
    model = d.from_torch(source, torch.tensor(IDS))
    assert_close(d.predict(model, IDS), source(torch.tensor(IDS)).detach())
    with pytest.raises(d.UnsupportedError, match="'head' has a parametrization"):
        d.to_state_dict(model, source)


@pytest.mark.parametrize(
    "before",
    [
        lambda x, pad: pad(x, (0, 0, max(0, 4 - x.shape[1]), 0)),
        lambda x, pad: -x if x.size(1) == 50 else x,
        lambda x, pad: -x if x.size(1) // 10 - 200 > 0 else x,
        lambda x, pad: -x if len(x[0]) < 3 else x,
    ],
)
def test_a_branch_on_the_length(torch, before):
    class Branching(torch.nn.GRU):
        def forward(self, x):
            return super().forward(before(x, torch.nn.functional.pad))[0][:, -1]

    with pytest.raises(d.UnsupportedError):
        d.from_torch(Branching(3, 4, batch_first=True), torch.randn(1, 9, 3))


def test_a_transformer_with_padding_and_a_causal_window(torch, scope, random):
    class Encoder(torch.nn.Module):
        def __init__(self):
            super().__init__()
            layer = torch.nn.TransformerEncoderLayer(4, 2, 8, 0, batch_first=True)
            self.encoder = torch.nn.TransformerEncoder(layer, 2)

        def forward(self, x, lengths):
            steps = torch.arange(x.size(1))
            heads = (
                self.encoder(x, src_key_padding_mask=steps >= lengths[:, None])
                .unflatten(2, (2, 2))
                .transpose(1, 2)
            )
            near = (steps[:, None] >= steps) & (steps[:, None] < steps + 3)
            y = torch.nn.functional.scaled_dot_product_attention(
                heads, heads, heads, near, scale=0.3
            )
            return y.transpose(1, 2).flatten(2)

    source, rows = Encoder().eval(), [normal(random, steps, 4) for steps in (6, 1, 9)]
    model = d.from_torch(source, (torch.randn(2, 5, 4), torch.tensor([5, 3])))
    for row, found in zip(rows, scope.compile(model)(rows), strict=True):
        assert_close(found, source(torch.tensor(row[None]), torch.tensor([len(row)]))[0].detach())
    assert set(d.to_state_dict(model, source)) == set(source.state_dict())


def masked_attention(torch, hidden):
    """`hidden` makes the mask from the lags between steps, and from a stored window of 610."""

    class Masked(torch.nn.MultiheadAttention):
        def forward(self, x):
            steps = torch.arange(x.size(1))
            return super().forward(x, x, x, attn_mask=hidden(steps[:, None] - steps, stored))[0]

    stored = ~torch.ones(640, 640, dtype=bool).tril().triu(-609)
    return Masked(2, 1, batch_first=True).eval()


@pytest.mark.parametrize(
    "hidden",
    [
        lambda lags, _: (lags < 0) | (lags >= 128),
        lambda lags, _: (lags < 0) | (lags - 610 > 0),
        lambda lags, _: ~lags.new_ones(lags.shape).tril().triu(-610).bool(),
        lambda lags, stored: stored[: len(lags), : len(lags)],
    ],
)
def test_a_wide_window(torch, random, hidden):
    source, x = masked_attention(torch, hidden), normal(random, 1, 640, 2)
    model = d.from_torch(source, x[:, :7])
    assert_close(d.predict(model, x), source(torch.tensor(x)).detach())


@pytest.mark.parametrize(
    ("hidden", "message"),
    [
        (lambda lags, _: lags.abs() > 610, "its mask is not"),
        (lambda lags, _: lags[:, :1] // 610 < -lags[:1] // 610, "its mask is not"),
        (lambda lags, _: (lags < 0) | (lags > 5000), "the position 5,000"),
    ],
)
def test_masks_that_differ_only_in_long_sequences(torch, hidden, message):
    with pytest.raises(d.UnsupportedError, match=message):
        d.from_torch(masked_attention(torch, hidden), torch.randn(1, 7, 2))


def test_a_mask_of_the_first_steps(torch):
    class Early(torch.nn.Linear):
        def forward(self, x):
            return (super().forward(x) * (torch.arange(x.size(1)) < 700)[:, None]).sum(1)

    with pytest.raises(d.UnsupportedError):
        d.from_torch(Early(2, 2), torch.randn(1, 7, 2))


@pytest.mark.parametrize("dynamo", [False, True])
@pytest.mark.parametrize("kind", ["GELU", "Softsign", "Softplus", "RMSNorm"])
def test_exports_of_the_listed_functions(torch, tmp_path, random, kind, dynamo):
    layer = torch.nn.RMSNorm(4) if kind == "RMSNorm" else getattr(torch.nn, kind)()
    source, x = torch.nn.Sequential(torch.nn.Linear(3, 4), layer).eval(), normal(random, 2, 6, 3)
    opset = (18, 23)[kind == "RMSNorm" and dynamo] if dynamo else 17
    if kind == "RMSNorm" and not dynamo:
        dynamo, opset = True, 20  # The older exporter cannot write it.
    torch.onnx.export(
        source, (torch.tensor(x),), tmp_path / "m.onnx", dynamo=dynamo, opset_version=opset
    )
    assert_close(d.predict(d.from_onnx(tmp_path / "m.onnx"), x), source(torch.tensor(x)).detach())


LONG = """s = Shape <start = 1, end = 2> (x) most = Constant <value = int64[1] {%d}> ()
    long = %s (s, most) """
BRANCHES = """y = If <then_branch = a () => (float[b, t, 3] p) { p = Tanh (x) },
    else_branch = b () => (float[b, t, 3] q) { q = Relu (x) }> (long)"""
POSITIONS = """s = Shape <start = 1, end = 2> (x) n = Squeeze (s)
    one = Constant <value = int64 {1}> ()
    zero = Sub (one, one) most = Constant <value = int64[1, 1] {700}> () at = Range (zero, n, one)
    row = %s (at, most) column = Transpose (row) k = Cast <to = 1> (column) y = Add (x, k)"""
GRAPHS = {
    POSITIONS % "Less": "Less 'row' does something else",
    POSITIONS % "Div": "Div 'row' does something else",
    "y = ReduceL2 <noop_with_empty_axes = 1> (x)": None,
    "k = Constant <value = float[3] {1, 2, 3}> () y = Sum (k, k, x)": None,
    "k = Constant <value = float[3] {1, 2, 3}> () y = Less (k, x)": None,
    "k = Constant <value = int64[3] {0, 0, 3}> () y = Reshape <allowzero = 1> (x, k)": "Reshape",
    LONG % (1000, "Greater") + BRANCHES: "at a length of 1,001",
    LONG % (4, "Less") + BRANCHES: "at a length of 2",
    LONG % (50, "Equal") + "k = Cast <to = 1> (long) y = Add (x, k)": "at a length of 50",
}


@pytest.mark.parametrize("body", GRAPHS, ids=range(len(GRAPHS)))
def test_onnx_graphs(tmp_path, random, body):
    kind, x = "bool" if "Less (k" in body else "float", 2 * normal(random, 2, 6, 3)
    text = f"""<ir_version: 9, opset_import: ["" : 18]>
        g (float[b, t, 3] x) => ({kind}[b, t, w] y) {{ {body} }}"""
    onnx.save(onnx.parser.parse_model(text), path := tmp_path / "model.onnx")
    if GRAPHS[body]:
        with pytest.raises(d.UnsupportedError, match=GRAPHS[body]):
            d.from_onnx(path)
    else:
        assert_close(
            d.predict(d.from_onnx(path), x), np.float32(run(onnx_session(path), {"x": x})["y"])
        )
