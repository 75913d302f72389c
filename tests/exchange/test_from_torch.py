"""Modules, imported directly and through both of PyTorch's ONNX exporters, match PyTorch."""

import runpy
import warnings

import numpy as np
import pytest
from support import ROOT, assert_close, normal

import dflow as d

pytestmark = [pytest.mark.heavy, pytest.mark.filterwarnings("ignore::UserWarning")]

# Named here, so that collecting the tests does not import PyTorch.
TABLE = ["tagger", "last_step", "convolution", "normalised", "packed"]
EXPORTABLE = ["by_length", "no_bias", "joined", "temporal", "autoencoder", "unit_length"]
OTHERS = ["packed_state", "language_model", "computed_state", "looped_cells", "looped_both_ways"]
ODD_SHAPES = ["one_sentence", "one_series"]


@pytest.fixture
def torch():
    import torch

    with torch.no_grad():
        yield torch


@pytest.fixture
def cases(torch):
    from support.torch_cases import CASES

    return CASES


def assert_matches(scope, random, case, module, model):
    """Each row of a ragged batch gets what the module gives for it alone."""
    rows = case.draw(random, [4, 11, 1, 7])
    for row, actual in zip(rows, scope.compile(model)(rows), strict=True):
        assert actual.ndim == 1 + ("t" in case.axes.split()[1])
        expected = module(*case.arguments([row]))
        assert_close(actual, expected.reshape(actual.shape), 1e-5)


def test_no_case_is_missed(cases):
    assert sorted(cases) == sorted(TABLE + EXPORTABLE + OTHERS + ODD_SHAPES)


@pytest.mark.parametrize("name", TABLE + EXPORTABLE + OTHERS + ODD_SHAPES)
def test_modules(torch, cases, scope, random, name):
    case, module = cases[name], cases[name].build()
    sizes = [[5]] if name == "one_sentence" else [[5, 5], [3, 3, 3], [1]]
    first, *others = (d.from_torch(module, case.arguments(case.draw(random, s))) for s in sizes)
    assert all(first == other for other in others)
    assert_matches(scope, random, case, module, first)

    blank = case.build()
    for parameter in blank.parameters():
        parameter.zero_()
    blank.load_state_dict(d.to_state_dict(first, blank))
    kept = [key for key in module.state_dict() if key in first.params or "looped" in name]
    assert kept and all(blank.state_dict()[key].equal(module.state_dict()[key]) for key in kept)


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize(
    ("name", "dynamo", "dynamic", "opset"),
    [
        *((name, False, True, 20) for name in TABLE + EXPORTABLE),
        *((name, False, False, 13) for name in TABLE),
        *((name, True, dynamic, 20) for name in TABLE[:3] for dynamic in (True, False)),
    ],
)
def test_exports(torch, cases, scope, random, tmp_path, name, dynamo, dynamic, opset):
    case, module, path = cases[name], cases[name].build(), tmp_path / "model.onnx"
    example = case.arguments(case.draw(random, [6, 6]))
    letters = case.axes.split()[0].replace("i", "t")
    axes = [{letters.index("b"): "batch", letters.index("t"): "time"}, {0: "batch"}][: len(example)]
    options = {"input_names": ["x", "lengths"][: len(example)], "opset_version": opset}
    if dynamic and dynamo:
        options["dynamic_shapes"] = axes
    elif dynamic:
        options["dynamic_axes"] = dict(zip(options["input_names"], axes, strict=True))
    torch.onnx.export(module, example, path, dynamo=dynamo, verbose=False, **options)
    assert_matches(scope, random, case, module, d.from_onnx(path))


def test_the_speaker_encoder(torch, random, tmp_path, monkeypatch):
    """Resemblyzer's trained weights, from its wheel on PyPI."""
    monkeypatch.syspath_prepend(ROOT / "benchmarks")
    benchmark = runpy.run_path(ROOT / "benchmarks" / "exchange.py")
    path = benchmark["fetch_speaker_weights"](tmp_path)
    module = benchmark["SpeakerEncoder"](path)
    model = d.from_torch(module, torch.zeros(1, 160, 40))
    rows = [random.gamma(0.5, 0.1, (length, 40)).astype(np.float32) for length in (160, 45, 300)]
    expected = [module(torch.tensor(row[None]))[0] for row in rows]
    assert_close(d.predict(model, rows), torch.stack(expected), 1e-5)


def test_fine_tuned_parameters_go_back_by_their_own_names(torch, cases, scope, random):
    case, module = cases["language_model"], cases["language_model"].build()
    x = case.draw(random, [5, 5])
    model = d.from_torch(module, case.arguments(x))
    assert "dropout=0.2" in repr(model) and "dropout(rate=0.3)" in repr(model)
    tuned = d.fit(model, x, x, loss="cross_entropy", epochs=3)
    module.load_state_dict({name: torch.tensor(value) for name, value in tuned.params.items()})
    assert tuned != model
    assert_matches(scope, random, case, module, tuned)


def test_a_bias_that_the_module_lacks_cannot_go_back(torch, random):
    module, x = torch.nn.GRU(3, 4, bias=False, batch_first=True), normal(random, 2, 5, 3)
    model, y = d.from_torch(module, x), np.ones((2, 5, 4))
    with pytest.raises(d.UnsupportedError, match=r"gru.bias_ih_l0.*unfreeze"):
        d.to_state_dict(d.fit(d.unfreeze(model), x, y, loss="mse"), module)
    tuned = d.fit(model, x, y, loss="mse")
    module.load_state_dict(d.to_state_dict(tuned, module))
    assert_close(d.predict(tuned, x), module(torch.tensor(x))[0])


def test_state_arguments_become_the_state(torch, scope):
    module, x = torch.nn.LSTM(3, 4, 2), torch.randn(5, 2, 3)
    h, c = torch.randn(2, 2, 2, 4)
    network = scope.compile(d.from_torch(module, (x, (h, c))))
    y, state = network.run(x.transpose(0, 1).numpy(), state={"lstm.h": h, "lstm.c": c})
    expected, (_, last) = module(x, (h, c))
    assert_close(y, expected.transpose(0, 1))
    assert_close(state["lstm.c"], last)


def test_a_cell_of_one_step_streams(torch, scope):
    cell, x = torch.nn.LSTMCell(3, 4), torch.randn(6, 2, 3)
    theirs, ours = (torch.zeros(2, 4), torch.zeros(2, 4)), None
    network = scope.compile(d.from_torch(cell, (x[0], theirs)))
    for step in x:
        theirs, (y, ours) = cell(step, theirs), network.step(step.numpy(), ours)
        assert_close(y, theirs[0])


def test_several_inputs_and_outputs(torch):
    class Forecaster(torch.nn.Module):
        def __init__(self):
            super().__init__()
            self.days, self.rnn = torch.nn.Embedding(7, 2), torch.nn.GRU(5, 4, batch_first=True)

        def forward(self, past, day, future, scale):
            site = self.days(day)[:, None]
            _, h = self.rnn(torch.cat([past, site.expand(-1, past.size(1), -1)], 2))
            return {"steps": scale * self.rnn(future, h)[0], "summary": h[0]}

    module = Forecaster()
    x = {"past": torch.randn(2, 6, 3), "day": torch.tensor([1, 6]), "future": torch.randn(2, 4, 5)}
    model = d.from_torch(module, (*x.values(), 2.0))
    assert model.params.keys() == module.state_dict().keys()
    actual = d.predict(model, {name: value.numpy() for name, value in x.items()})
    for name, expected in module(*x.values(), 2.0).items():
        assert_close(actual[name], expected)


@pytest.mark.parametrize("dtype", ["float32", "float64", "bfloat16"])
def test_the_module_is_left_as_it_was(torch, cases, dtype):
    module = cases["temporal"].build().to(getattr(torch, dtype)).train()
    before = {name: value.clone() for name, value in module.state_dict().items()}
    seed = torch.get_rng_state()
    d.from_torch(module, np.ones((2, 3, 8)))
    assert all(part.training and not part._forward_hooks for part in module.modules())
    assert all(value.equal(before[name]) for name, value in module.state_dict().items())
    assert torch.get_rng_state().equal(seed)


def test_a_module_of_one_batch_size_serves_any(torch, cases, scope, random):
    case, module = cases["last_step"], cases["last_step"].build()
    fixed = cases["last_step"].build()
    fixed.forward = lambda x: fixed.head(fixed.rnn(x, torch.zeros(2, 8, 5))[0][:, -1])
    assert_matches(scope, random, case, module, d.from_torch(fixed, torch.ones(8, 4, 3)))


def test_a_state_that_the_module_keeps_is_not_baked_in(torch, cases, scope, random):
    case, module, keeping = (
        cases["last_step"],
        cases["last_step"].build(),
        cases["last_step"].build(),
    )

    def forward(x):
        out, keeping.hidden = keeping.rnn(x, keeping.hidden)
        return keeping.head(out[:, -1])

    keeping.forward, keeping.hidden = forward, None
    assert_matches(scope, random, case, module, d.from_torch(keeping, torch.ones(2, 4, 3)))
    assert keeping.hidden is None


def in_place(y):
    y[..., :2].mul_(2)
    return y


def through_a_view(y):
    last = y[:, -1]
    y.clamp_(-0.99, 0.99)
    return last


def through_its_data(y):
    y.data.clamp_(-0.99, 0.99)
    return y


def scaled_if_short(y):
    assert y.size(1) <= 6
    return y / y.size(1) ** 0.5


def in_half_precision(nn):
    import torch

    return lambda y: torch.autocast("cpu", torch.float16)(nn.functional.linear)(y, torch.eye(4))


@pytest.mark.parametrize(
    ("tail", "message"),
    [
        (lambda nn: nn.MaxPool1d(2), r"max_pool1d in 'tail' \(MaxPool1d\).*read_params"),
        (lambda nn: nn.TransformerEncoderLayer(4, 2), "in 'tail.self_attn'.*axes are not"),
        (lambda nn: nn.Softmax(dim=0), r"'tail' \(Softmax\).*across the batch"),
        (lambda nn: nn.Flatten(), r"'tail' \(Flatten\).*mixes the steps"),
        (lambda nn: nn.Conv1d(6, 6, 1, groups=2), "'tail'.*groups=2"),
        (lambda nn: lambda y: y - y.mean(0), "mean in Net.*across the batch"),
        (lambda nn: lambda y: y[:, 2], "step 2"),
        (lambda nn: lambda y: y.max(dim=1), "result 'output_1'.*place of a maximum"),
        (lambda nn: lambda y: y * y.shape[1], "the length as a number"),
        (lambda nn: lambda y: y if y.sum().item() else -y, "sum in Net"),
        (lambda nn: lambda y: y.max(), "max in Net.*across"),
        (lambda nn: lambda y: y.add(y, alpha=2), "no alpha=2"),
        (lambda nn: lambda y: nn.functional.dropout(y, 1e-6), "training=True"),
        (in_half_precision, "linear in Net.*float16"),
        (lambda nn: lambda y: y[:, :512], "cuts long sequences at 512"),
        (lambda nn: lambda y: y[:, -512:].mean(1), "cuts long sequences at 512"),
        (lambda nn: lambda y: y[:, : min(y.shape[1], 512)], "some of the steps"),
        (lambda nn: lambda y: y[:, -512:] if y.size(1) > 512 else y, "some of the steps"),
        (lambda nn: lambda y: -y if y.size(1) < 3 else y, "a length of 1.*off by"),
        (lambda nn: scaled_if_short, "the length as a number"),
        (lambda nn: lambda y: y.new_tensor(y.numpy()), "numpy in Net"),
        (lambda nn: lambda y: y.half().float(), "half in Net"),
        (lambda nn: lambda y: y if y.shape[1] > 50 else -y, "on the example.*off by"),
        (lambda nn: in_place, "changed in place"),
        (lambda nn: through_a_view, "changed in place"),
        (lambda nn: through_its_data, "changed in place"),
    ],
)
def test_a_refusal_names_the_module_and_the_reason(torch, tail, message):
    class Net(torch.nn.Module):
        def __init__(self):
            super().__init__()
            self.rnn, self.tail = torch.nn.GRU(3, 4, batch_first=True), tail(torch.nn)

        def forward(self, x):
            return self.tail(self.rnn(x)[0])

    with pytest.raises(d.UnsupportedError, match=f"Cannot import Net.*{message}"):
        d.from_torch(Net(), torch.randn(2, 6, 3))


def test_a_wrong_reading_of_the_axes_does_not_hide_the_reason(torch, cases):
    module = cases["last_step"].build()
    whole = module.forward
    module.forward = lambda x: whole(x[:, ::2])
    with pytest.raises(d.UnsupportedError, match="some of the steps"):
        d.from_torch(module, torch.randn(2, 6, 3))


@pytest.mark.parametrize("limit", [4, 9, 500])
def test_a_module_may_limit_the_length_and_work_in_place(torch, cases, scope, random, limit):
    case, module, limited = cases["last_step"], *(cases["last_step"].build() for _ in range(2))

    def forward(x):
        assert 0 < x.size(1) <= limit
        y = limited.rnn(x)[0].mul_(2)
        return limited.head(y[:, -1].div_(2))

    limited.forward = forward
    assert_matches(scope, random, case, module, d.from_torch(limited, torch.ones(2, 4, 3)))


def test_arithmetic_between_values(torch, random):
    module, x = torch.nn.Linear(3, 3), normal(random, 2, 4, 3)
    module.forward = lambda y: y.max(-2 * y) / torch.minimum(y.amax(-1, True), y).sigmoid()
    assert_close(d.predict(d.from_torch(module, x), x), module(torch.tensor(x)))


def test_idle_dropout_is_imported_quietly(torch):
    module = torch.nn.GRU(3, 4, dropout=0.5)
    with warnings.catch_warnings():
        warnings.simplefilter("error")
        assert "dropout=0.5" in repr(d.from_torch(module, torch.ones(5, 2, 3)))


def test_a_buffer_that_forward_sets_is_put_back(torch):
    module = torch.nn.Linear(3, 3)
    module.register_buffer("latest", None)
    module.register_forward_hook(lambda self, x, y: setattr(self, "latest", y))
    d.from_torch(module, torch.ones(2, 4, 3))
    assert module.latest is None


def test_dropout_reaches_only_what_reads_its_result(torch):
    module = torch.nn.Linear(3, 3)
    module.forward = lambda x: torch.nn.functional.dropout(x, 0.5, module.training) + x
    x = d.sequence(3)
    assert d.from_torch(module, torch.ones(2, 4, 3)).blueprint == d.add(d.dropout(0.5)(x), x)


@pytest.mark.filterwarnings("ignore")
def test_a_double_module_with_weight_norm_and_a_reversed_example(torch, random):
    module, x = torch.nn.utils.weight_norm(torch.nn.Linear(3, 2)).double(), normal(random, 2, 4, 3)
    with torch.enable_grad():
        expected = module(torch.tensor(x).double()).detach()
    assert_close(d.predict(d.from_torch(module, x[:, ::-1]), x), expected)


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize("dynamic", [None, {"x": [0, 2]}])
@pytest.mark.parametrize(
    ("padding", "stop", "message"), [(0, 512, "at 512 steps"), (1, None, "padding")]
)
def test_exports_that_differ_at_other_lengths(torch, tmp_path, dynamic, padding, stop, message):
    module, path = torch.nn.Conv1d(3, 4, 2, stride=2, padding=padding), tmp_path / "model.onnx"
    module.register_forward_hook(lambda _, x, y: y[..., :stop])
    options = {"input_names": ["x"], "dynamic_axes": dynamic, "dynamo": False}
    torch.onnx.export(module, (torch.ones(2, 3, 7),), path, **options)
    with pytest.raises(d.UnsupportedError, match=message):
        d.from_onnx(path)


def test_reading_padding_is_refused(torch, cases):
    module = cases["packed"].build()
    whole = module.forward
    module.forward = lambda x, lengths: whole(x, lengths)[:, -1]
    with pytest.raises(d.UnsupportedError, match="padding"):
        d.from_torch(module, (torch.randn(2, 6, 3), torch.tensor([6, 6])))


def test_wrong_arguments(torch):
    module = torch.nn.GRU(3, 4)
    with pytest.raises(d.OptionError, match="read_params"):
        d.from_torch(module.state_dict(), torch.ones(2, 2, 3))
    with pytest.raises(d.OptionError, match=r"fails on the example.*input_size"):
        d.from_torch(module, torch.ones(2, 2, 5))
    with pytest.raises(d.OptionError, match="example must be a tensor"):
        d.from_torch(module, (2, 2, 3))
    with pytest.raises(d.OptionError, match="arrays of numbers"):
        d.from_torch(module, np.array(["a"]))
    with pytest.raises(d.OptionError, match="without values"):
        d.from_torch(torch.nn.GRU(3, 4, device="meta"), torch.ones(2, 2, 3))
    with pytest.raises(d.OptionError, match="plain tuples"):
        d.from_torch(module, torch.nn.utils.rnn.pack_sequence([torch.ones(2, 3)]))


def test_a_recurrence_that_amplifies_rounding_still_imports(torch, random):
    """With such large weights, the last bits of float32 decide the outputs after many steps."""
    torch.manual_seed(0)
    module = torch.nn.RNN(3, 64, batch_first=True)
    module.weight_hh_l0.mul_(6)
    x = normal(random, 2, 300, 3)
    y = d.predict(d.from_torch(module, torch.tensor(x)), x)
    expected = module(torch.tensor(x))[0].numpy()
    assert_close(y[:, :3], expected[:, :3])
    assert abs(y - expected).max() > 0.01
