import pickle

import numpy as np
import pytest
from safetensors.numpy import save_file
from toolz import dissoc, pipe

import dflow as d

BLUEPRINT = pipe(
    d.tokens(400),
    d.embedding(30),
    d.conv1d(40, 3),
    d.lstm(64, projection=20, layers=2, direction="both"),
    d.layer_norm(),
    d.dense(100),
)
MODEL = d.init(BLUEPRINT)


@pytest.mark.parametrize(
    ("name", "shape", "bound"),
    [
        ("conv1d.weight", (40, 30, 3), 90**-0.5),
        ("lstm.weight_ih_l0", (256, 40), 1 / 8),
        ("lstm.weight_hh_l1_reverse", (256, 20), 1 / 8),
        ("lstm.weight_hr_l0", (20, 64), 1 / 8),
        ("lstm.bias_hh_l1", (256,), 1 / 8),
        ("dense.weight", (100, 40), 40**-0.5),
        ("dense.bias", (100,), 40**-0.5),
    ],
)
def test_uniform_draws(name, shape, bound):
    values = MODEL.params[name]
    assert values.shape == shape and values.dtype == np.float32
    assert -bound <= values.min() < -0.9 * bound and 0.9 * bound < values.max() <= bound


def test_other_draws():
    table = MODEL.params["embedding.weight"]
    assert abs(table.mean()) < 0.03 and abs(table.std() - 1) < 0.03 and table.max() > 3
    assert (MODEL.params["layer_norm.weight"] == 1).all()
    assert (MODEL.params["layer_norm.bias"] == 0).all()


def test_a_draw_depends_on_seed_and_name():
    assert d.init(BLUEPRINT, seed=0) == MODEL != d.init(BLUEPRINT, seed=1)
    assert d.cut(d.init(d.dense(2)(BLUEPRINT)), "dense") == MODEL
    assert (MODEL.params["lstm.bias_ih_l0"] != MODEL.params["lstm.bias_hh_l0"]).all()


def test_a_model_cannot_be_changed():
    given = {name: array.copy() for name, array in MODEL.params.items()}
    model = d.Model(BLUEPRINT, given)
    given["dense.bias"] += 1
    for each in (model, pickle.loads(pickle.dumps(model))):
        assert each == MODEL
        with pytest.raises(ValueError, match="read-only"):
            each.params["dense.bias"][0] = 1
        with pytest.raises(TypeError):
            each.params["dense.bias"] = 1
        with pytest.raises(AttributeError):
            each.params = {}


@pytest.mark.parametrize(
    ("params", "message"),
    [
        (dissoc(dict(MODEL.params), "dense.bias"), "Missing parameters: 'dense.bias'"),
        ({**MODEL.params, "head.bias": [1]}, "Unused parameters: 'head.bias'"),
        ({**MODEL.params, "dense.bias": [1]}, r"'dense.bias' expects shape \[100\], got \[1\]"),
        ({**MODEL.params, "dense.bias": np.full(100, np.inf)}, "'dense.bias'.*not finite"),
        (d.init(d.dense(7)(d.cut(BLUEPRINT, "layer_norm"))).params, "'dense.weight' expects shape"),
    ],
)
def test_a_wrong_parameter_is_named(params, message):
    with pytest.raises(d.ShapeError, match=message):
        d.Model(BLUEPRINT, params)


def test_equal_models_and_checkpoints_hash_alike():
    models = [d.init(d.dense(1)(d.vector(1)), seed) for seed in (0, 0, 1)]
    checkpoints = [next(d.epochs(model, [[1.0]], [2.0], loss="mse")) for model in models]
    assert len(set(models)) == len(set(checkpoints)) == 2
    assert models[0] != models[0].blueprint and models[0].params != list(models[0].params)


def test_params_must_be_a_mapping():
    with pytest.raises(d.OptionError, match="a mapping of names to arrays"):
        d.Model(d.dense(1)(d.vector(1)), [[[1.0]], [0.0]])


def test_a_file_with_a_tensor_of_another_type_is_refused(tmp_path):
    path = tmp_path / "model.safetensors"
    save_file({"dense.bias": np.zeros(1)}, path, {"dflow.version": "1"})
    with pytest.raises(d.FormatError, match=r"'dense\.bias' is not float32"):
        d.load(path)


def test_a_header_past_the_limit_is_not_saved(monkeypatch, tmp_path):
    monkeypatch.setattr("dflow._model.file._MAX_HEADER", 100)
    with pytest.raises(d.FormatError, match="over the limit"):
        d.save(d.init(d.dense(1)(d.vector(1))), tmp_path / "model.safetensors")
    assert not list(tmp_path.iterdir())
