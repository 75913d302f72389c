import json
import os

import numpy as np
import pytest
import safetensors.numpy
from support import ROOT, assert_close, reference
from support.networks import networks

import dflow as d

FIXTURES = ROOT / "tests" / "fixtures"
MODEL = d.init(d.gru(3)(d.sequence(2)))


@pytest.fixture
def path(tmp_path):
    d.save(MODEL, tmp_path / "model.safetensors")
    return tmp_path / "model.safetensors"


@pytest.mark.parametrize("name", networks())
def test_a_model_comes_back_whole(tmp_path, name):
    model = d.init(networks()[name])
    d.save(model, str(tmp_path / "a modèl"))
    assert d.load(tmp_path / "a modèl") == model
    assert safetensors.numpy.load_file(tmp_path / "a modèl") == model.params


def test_version_1_model_still_opens():
    model = d.load(FIXTURES / "model-1.safetensors")
    case = json.loads((FIXTURES / "model-1.json").read_text(encoding="utf-8"))
    expected = reference.run(model.blueprint, model.params, case["x"])[0]
    assert model.labels == {"tags": ("noun", "verb", "other"), "level": None}
    assert [record["epoch"] for record in model.history] == [1, 2]
    for name, rows in d.predict(model, case["x"]).items():
        for row, got in enumerate(rows):
            assert_close(got, case["y"][name][row])
            assert_close(got, expected[row][name])


def test_version_1_scan_still_opens():
    model = d.load(FIXTURES / "scan-1.safetensors")
    # With weights of one, the forward cell is a running sum and the backward one its reverse.
    assert d.predict(model, [[[1], [2], [4]]])[0].tolist() == [[1, 7], [3, 6], [7, 4]]


def test_version_1_checkpoint_still_resumes():
    checkpoint = d.load(FIXTURES / "checkpoint-1.safetensors")
    assert (checkpoint.epoch, checkpoint.updates) == (2, 2) and checkpoint.best != checkpoint.model
    blueprint = d.dense(1)(d.vector(1))
    start = d.Model(blueprint, {"dense.weight": [[0.5]], "dense.bias": [0]})
    options = {"loss": "mse", "optimizer": d.adam(0.1), "epochs": 5, "validation": ([[1]], [0])}
    resumed, unbroken = (d.fit(each, [[1], [2]], [3, 5], **options) for each in (checkpoint, start))
    for name, value in unbroken.params.items():
        assert_close(resumed.params[name], value)


def test_every_truncation_is_refused(path):
    content = path.read_bytes()
    for size in range(0, len(content), 7):
        path.write_bytes(content[:size])
        with pytest.raises(d.FormatError, match=r"model.safetensors.*truncated"):
            d.load(path)


def test_no_changed_byte_changes_the_model_unnoticed(path):
    content = path.read_bytes()
    for position in range(0, len(content), 3):
        damaged = bytearray(content)
        damaged[position] ^= 1 << position % 8
        path.write_bytes(damaged)
        with pytest.raises(d.FormatError):
            d.load(path)


@pytest.mark.parametrize(
    ("metadata", "message"),
    [
        (None, "no blueprint"),
        ({"dflow.version": "3"}, "version 3.*Upgrade"),
        ({"dflow.version": "1"}, "digest"),
    ],
)
def test_other_safetensors_files(path, metadata, message):
    safetensors.numpy.save_file({"weight": np.ones(2, np.float32)}, path, metadata)
    with pytest.raises(d.FormatError, match=message):
        d.load(path)


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ('"kind":"gru"', '"kind":"eval"', "unknown kind 'eval'"),
        ('"width":3', '"width":3000000000', "width"),
        ('"layers":1', '"layers":99999999', "layers"),
        ('["x"]', '["gru"]', "'gru' is missing"),
        ('["x"]', "[]", "not valid"),
        ('"name":"gru"', '"name":"x"', "clashes"),
        ('"name":"gru"', '"name":null', "name"),
        ("{", "[" * 10**5, "not valid"),
    ],
    ids=lambda value: value[:20],
)
def test_json_that_is_no_blueprint(old, new, message):
    with pytest.raises(d.FormatError, match=message):
        d.Blueprint.from_json(MODEL.blueprint.to_json().replace(old, new, 1))


def test_a_failed_save_leaves_the_old_file(path, monkeypatch):
    def full_disk(descriptor):
        raise OSError(28, "No space left on device")

    monkeypatch.setattr(os, "fsync", full_disk)
    with pytest.raises(d.FileError, match="No space"):
        d.save(d.init(MODEL.blueprint, seed=1), path)
    assert d.load(path) == MODEL and list(path.parent.iterdir()) == [path]


def test_saving_keeps_a_link_and_the_permissions(path):
    link, other = path.with_name("link"), d.init(MODEL.blueprint, seed=1)
    link.symlink_to(path)
    path.chmod(0o640)
    d.save(other, link)
    assert link.is_symlink() and d.load(path) == other and path.stat().st_mode & 0o777 == 0o640


@pytest.mark.parametrize("name", ["/", "", "a\0b"])
def test_names_that_no_file_has(name):
    with pytest.raises(d.FileError, match="not the name of a file"):
        d.save(MODEL, name)


def test_a_name_that_is_not_unicode(scope, tmp_path):
    path = tmp_path / os.fsdecode(b"mod\xe8le")
    d.save(MODEL, path)
    assert d.load(path) == MODEL
    with pytest.raises(d.Error, match="valid Unicode"):
        scope.compile(MODEL).keyed_streams().snapshot(path)


def test_missing_files_and_folders(tmp_path):
    for action in (
        lambda: d.load(tmp_path / "none"),
        lambda: d.save(MODEL, tmp_path / "no" / "such"),
    ):
        with pytest.raises(FileNotFoundError, match="No such file") as caught:
            action()
        assert isinstance(caught.value, d.FileError)
    for action in (lambda: d.load(tmp_path), lambda: d.save(MODEL, tmp_path)):
        with pytest.raises(d.FileError, match="directory"):
            action()


def test_a_file_of_format_2_opens():
    """It has every kind of node and option that the format added."""
    model = d.load(FIXTURES / "model-2.safetensors")
    x, p = np.array([[[0.5, np.nan, -1], [2, 1, 0]], [[1, 1, 3], [np.nan, -2, 0.5]]]), model.params
    h, expected = np.zeros((3, 2)), []
    for step in np.where(np.isnan(x), p["fill.value"], x):
        h = np.sort(np.cumsum(0.5 * h + step.T @ p["scan.dense.weight"].T, -1))[:, ::-1]
        expected.append((h @ [[1, -2], [0.5, 3]]).reshape(2, 3).max(-1))
    np.testing.assert_allclose(d.predict(model, x[None])[0], expected, rtol=1e-5)
