"""Reading parameters, and what every reader says of a file that it cannot take."""

import pickle
from argparse import Namespace

import ml_dtypes
import numpy as np
import pytest
import safetensors.numpy
from support import ROOT, normal, run_python

import dflow as d

FOLDER = ROOT / "tests" / "fixtures" / "exchange"
MODEL = d.init(d.gru(40, name="rnn")(d.sequence(3)))
READERS = {
    "keras3-gru.keras": d.from_keras,
    "keras3-gru.h5": d.from_keras,
    "tf2onnx-tagger.onnx": d.from_onnx,
    "model.safetensors": d.read_params,
    "model.npz": d.read_params,
}


@pytest.fixture
def files(tmp_path):
    d.save(MODEL, tmp_path / "model.safetensors")
    np.savez(tmp_path / "model.npz", **MODEL.params)
    return {name: (tmp_path if name.startswith("model") else FOLDER) / name for name in READERS}


class Trap:
    """Loading this as a pickle would make a file."""

    def __init__(self, path):
        self.path = path

    def __reduce__(self):
        return open, (str(self.path), "w")


@pytest.mark.parametrize("name", ["model.safetensors", "model.npz"])
def test_parameters_make_a_model(files, name):
    assert d.Model(MODEL.blueprint, d.read_params(files[name])) == MODEL
    assert set(d.read_params(files[name], key="rnn")) == {key[4:] for key in MODEL.params}
    with pytest.raises(d.OptionError, match=r"no tensors under 'rn'. Did you mean 'rnn'"):
        d.read_params(files[name], key="rn")


@pytest.mark.parametrize("dtype", [np.float16, ml_dtypes.bfloat16, np.float64])
def test_every_precision_becomes_float32(tmp_path, random, dtype):
    weight = normal(random, 3, 2).astype(dtype)
    safetensors.numpy.save_file({"weight": weight, "count": np.array(7)}, tmp_path / "file")
    params = d.read_params(tmp_path / "file")
    assert params["weight"].dtype == np.float32 and params["count"] == 7
    np.testing.assert_array_equal(params["weight"], weight.astype(np.float32))


@pytest.mark.parametrize("name", READERS)
def test_a_truncated_file(files, tmp_path, name):
    content = files[name].read_bytes()
    for size in (0, 12, 300, len(content) // 2, len(content) - 3):
        (tmp_path / "cut").write_bytes(content[:size])
        with pytest.raises(d.FormatError, match=r"cut\. It is .*Copy or save it again"):
            READERS[name](tmp_path / "cut")


@pytest.mark.parametrize("name", READERS)
def test_a_file_of_another_kind_gets_the_name_of_its_reader(files, name):
    for reader in set(READERS.values()) - {READERS[name], name.endswith(".h5") and d.read_params}:
        with pytest.raises(d.FormatError, match=READERS[name].__name__):
            reader(files[name])


@pytest.mark.parametrize("reader", [d.from_keras, d.from_onnx, d.read_params])
def test_what_is_no_model_at_all(tmp_path, reader):
    with pytest.raises(FileNotFoundError):
        reader(tmp_path / "absent")
    with pytest.raises(d.FileError, match="directory"):
        reader(tmp_path)
    with pytest.raises(d.OptionError, match="path"):
        reader(MODEL)
    for text, message in [("a,b\n", "It is not a"), ("version https://git-lfs", "git lfs pull")]:
        (tmp_path / "text").write_text(text)
        with pytest.raises(d.FormatError, match=message):
            reader(tmp_path / "text")


def test_real_weights_without_an_architecture(reference_data):
    with pytest.raises(d.FormatError, match=r"without an architecture.*load_weights"):
        d.from_keras(reference_data / "models" / "dtln" / "model.h5")


def test_an_npz_file_cannot_run_code(tmp_path):
    np.savez(tmp_path / "trap.npz", weight=np.array(Trap(tmp_path / "ran")))
    with pytest.raises(d.FormatError, match="could run code"):
        d.read_params(tmp_path / "trap.npz")
    assert not (tmp_path / "ran").exists()


@pytest.mark.heavy
def test_a_pytorch_file_cannot_run_code(torch, tmp_path):
    torch.save({"weight": Trap(tmp_path / "ran")}, tmp_path / "trap")
    torch.save(torch.nn.GRU(2, 2), tmp_path / "module")
    (tmp_path / "pickle").write_bytes(pickle.dumps(Trap(tmp_path / "ran"), protocol=2))
    for name in ("trap", "module", "pickle"):
        with pytest.raises(d.FormatError, match=r"could run code.*state_dict"):
            d.read_params(tmp_path / name)
    assert not (tmp_path / "ran").exists()


@pytest.mark.heavy
@pytest.mark.parametrize("zipped", [True, False])
@pytest.mark.parametrize("dtype", ["float16", "bfloat16"])
def test_nested_checkpoints(torch, tmp_path, dtype, zipped):
    module, path = torch.nn.GRU(3, 4).to(getattr(torch, dtype)), tmp_path / "checkpoint"
    state = module.state_dict()
    rest = {
        "epoch": 3,
        "loss": torch.ones(()),
        "optimizer": {"state": {0: {"mean": torch.ones(2)}}},
    }

    def assert_reads(content, key=None):
        torch.save(content, path, _use_new_zipfile_serialization=zipped)
        params = d.read_params(path, key)
        assert list(params) == list(state)
        assert all(np.array_equal(params[name], state[name].float()) for name in state)

    assert_reads(state)
    assert_reads(dict(module.named_parameters()))
    assert_reads({name: value.t().contiguous().t() for name, value in state.items()})
    assert_reads({"model": state, "settings": Namespace(rate=np.float64(1)), **rest})
    assert_reads((state, rest["optimizer"], 3))
    assert_reads({"folds": [{"w": torch.ones(1)}, state]}, "folds.1")
    assert_reads({"models": {"best": state, "last": {"w": torch.ones(1)}}, **rest}, "models.best")
    with pytest.raises(d.OptionError, match=r"several state dicts.*'models.best', 'models.last'"):
        d.read_params(path)
    with pytest.raises(d.FormatError, match="from_torch"):
        d.from_onnx(path)
    path.write_bytes(path.read_bytes()[:-40])
    with pytest.raises(d.FormatError, match="truncated"):
        d.read_params(path)


@pytest.mark.heavy
@pytest.mark.parametrize("zipped", [True, False])
@pytest.mark.parametrize("dtype", ["float32", "bfloat16", "int64"])
def test_a_tensor_that_is_the_negative_of_its_data(torch, tmp_path, dtype, zipped):
    data = torch.tensor([[1, -2, 3], [4, 5, -6]], dtype=getattr(torch, dtype))
    state = {"data": data, "negative": data._neg_view().t()[1:]}
    torch.save(state, tmp_path / "file", _use_new_zipfile_serialization=zipped)
    params = d.read_params(tmp_path / "file")
    assert params["data"].tolist() == [[1, -2, 3], [4, 5, -6]]
    assert params["negative"].tolist() == [[2, -5], [-3, 6]]


@pytest.mark.heavy
def test_tensors_that_cannot_be_read(torch, tmp_path):
    freed = torch.ones(1000, 1000)
    freed.untyped_storage().resize_(0)
    for tensor, message in [(freed, "outside its data"), (torch.tensor([1j]), "special tensor")]:
        torch.save({"weight": tensor}, tmp_path / "file")
        with pytest.raises(d.FormatError, match=message):
            d.read_params(tmp_path / "file")


def test_importing_dflow_loads_no_reader():
    output = run_python("""
        import sys
        print(*sorted(name for name in sys.modules if name.startswith("dflow._exchange.")))
    """)
    assert output.split() == ["dflow._exchange.api"]


def test_a_real_checkpoint(reference_data):
    path = reference_data / "models" / "gtcrn" / "model_trained_on_dns3.pt"
    assert len(d.read_params(path, key="model")) == len(d.read_params(path)) == 271


@pytest.mark.heavy
def test_a_real_checkpoint_as_pytorch_reads_it(torch, reference_data):
    path = reference_data / "models" / "gtcrn" / "model_trained_on_dns3.pt"
    params = d.read_params(path)
    expected = torch.load(path, "cpu", weights_only=True)["model"]
    assert list(params) == list(expected)
    for name, value in expected.items():
        np.testing.assert_array_equal(params[name], value)
