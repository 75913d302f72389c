"""Keras files give the answers of the Keras that saved them."""

import json
import shutil
import zipfile

import h5py
import numpy as np
import pytest
from support import ROOT, assert_close, keras_cases, normal, run_python
from support.onnx_runtime import assert_exports, exported, run

import dflow as d

FOLDER = ROOT / "tests" / "fixtures" / "exchange"
ANSWERS = np.load(FOLDER / "answers.npz")
RECORDED = sorted({key.split("/")[0] for key in ANSWERS})
SHIPPED = [name for name in RECORDED if name.startswith("keras")]
OTHERS = [name for name in RECORDED if name.startswith(("rnn_", "masking_"))]


def recorded(name):
    return {key.split("/")[1]: ANSWERS[key] for key in ANSWERS if key.startswith(f"{name}/")}


def assert_answers(scope, model, answers):
    """Inputs are told apart by their shapes, and else by their names."""
    given = [answers[key] for key in sorted(answers) if key[0] == "x"]
    order = ["left", "right", "source", "target", "past", "future", "words", "x"]
    names = list(model.blueprint._graph.inputs)
    names = names if len(names) == 1 else sorted(names, key=order.index)
    y = scope.compile(model)(dict(zip(names, given, strict=True)))
    expected = [answers[key] for key in sorted(answers) if key[0] == "y"]
    for got, wanted in zip(y.values() if isinstance(y, dict) else [y], expected, strict=True):
        bound = 1e-4 * min(1, abs(wanted).max())
        np.testing.assert_allclose(got, wanted, rtol=1e-4, atol=bound, equal_nan=False)


def test_every_shipped_file_has_its_answers():
    assert sorted(path.name for path in FOLDER.glob("keras*")) == SHIPPED != []


@pytest.mark.parametrize("name", SHIPPED)
def test_files_of_keras_2_and_3(scope, name, tmp_path):
    model = d.from_keras(FOLDER / name)
    assert_answers(scope, model, recorded(name))
    d.save(model, tmp_path / "model")
    assert d.load(tmp_path / "model") == model


@pytest.mark.parametrize("name", OTHERS)
def test_files_that_others_made(scope, reference_data, name):
    assert_answers(scope, d.from_keras(reference_data / "models" / "keras" / name), recorded(name))


@pytest.mark.parametrize("stem", ["simple_flatten_lstm", "simple_rnn"])
def test_files_with_their_own_predictions(reference_data, stem):
    folder = reference_data / "models" / "keras"
    assert len(list(folder.glob("*.h5"))) == len(OTHERS) + 4
    with h5py.File(folder / f"{stem}_tf_keras_2_inputs_and_outputs.h5") as file:
        x, y = (next(iter(file[group].values()))[:] for group in ("inputs", "predictions"))
    actual = d.predict(d.from_keras(folder / f"{stem}_tf_keras_2_model.h5"), x)
    np.testing.assert_allclose(actual, y, rtol=0, atol=1e-4)


@pytest.mark.heavy
@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize("case", keras_cases.CASES)
def test_against_the_installed_keras(scope, monkeypatch, tmp_path, case):
    monkeypatch.setenv("KERAS_BACKEND", "torch")
    monkeypatch.setenv("KERAS_HOME", str(tmp_path))
    import keras

    source = keras_cases.randomize(keras_cases.CASES[case](keras))
    answers = keras_cases.answers(source)
    for name in ("model.keras", "model.h5"):
        source.save(tmp_path / name)
        assert_answers(scope, d.from_keras(tmp_path / name), answers)


def test_layers_keep_their_names_and_are_fused_where_they_can_be():
    model = d.from_keras(FOLDER / "keras3-gru.keras")
    layers = json.loads(model.blueprint.to_json())["nodes"]
    assert [each["kind"] for each in layers] == ["sequence", "gru", "gru", "abbreviate", "dense"]
    assert [each["options"]["reset"] for each in layers[1:3]] == ["after", "before"]
    assert "gru_1.weight_hh_l0" in model.params


def test_a_mask_skips_steps_just_as_leaving_them_out_does():
    path = FOLDER / "keras3-masking_value.keras"
    x = recorded(path.name)["x0"]
    fused = d.from_keras(path, masking=False)
    assert "scan" not in repr(fused)
    rows = [row[(row != -1).any(axis=1)] for row in x]
    assert_close(d.predict(fused, rows), recorded(path.name)["y0"])


def test_the_least_difference_from_the_mask_value_counts(reference_data):
    model = d.from_keras(reference_data / "models" / "keras" / "masking_zero_lstm.h5")
    x = np.ones((3, 2, 42), np.float32)
    x[:, 1] = 0
    x[1:, 1, 5] = [2e-38, -1e-9]
    skipped, tiny, small = d.predict(model, x)
    assert_close(tiny, small)
    assert abs(tiny - skipped).max() > 0.01


@pytest.mark.parametrize("name", ["keras3-mask_zero.keras", "keras3-masking_value.keras"])
def test_fine_tuning_leaves_masks_as_they_are(name):
    model, answers = d.from_keras(FOLDER / name), recorded(name)
    tuned = d.fit(model, answers["x0"], 0 * answers["y0"], loss="mse", epochs=5)
    moved = {key for key in model.params if (tuned.params[key] != model.params[key]).any()}
    assert moved == {*model.params} - {*model.frozen} and any("input" in key for key in moved)
    assert {key for key in model.params if "mask" in key} - moved


def test_a_mean_over_masked_steps_is_a_division():
    model = d.from_keras(FOLDER / "keras3-mask_mean.keras")
    assert len(model.layers) < 15
    assert_close(d.predict(model, [[0, 0]])[0], model.params[f"{model.layers[-1]}.bias"])


def test_a_masked_import_exports(tmp_path):
    model, answers = (
        d.from_keras(FOLDER / "keras3-mask_zero.keras"),
        recorded("keras3-mask_zero.keras"),
    )
    feeds = {"x": answers["x0"].astype(int), "lengths": np.full(5, 7)}
    assert_close(run(exported(model, tmp_path), feeds)["y"], answers["y0"], 1e-4)


def test_an_import_with_a_computed_first_state_exports(scope, tmp_path, random):
    blueprint = d.from_keras(FOLDER / "keras2-bridged.h5").blueprint
    assert_exports(scope, tmp_path, blueprint, random, {"past": [4, 1, 2], "future": [2, 5, 0]})


def test_an_import_streams(scope, random):
    model, x = d.from_keras(FOLDER / "keras2-hard_sigmoid.h5"), normal(random, 2, 5, 3)
    network, state = scope.compile(model), None
    for time in range(5):
        y, state = network.step(x[:, time], state)
    assert_close(y, network(x)[:, -1])


def test_only_h5py_is_needed():
    output = run_python(f"""
        import sys
        assert not {{"h5py", "onnx", "torch"}} & set(sys.modules)
        sys.modules.update(dict.fromkeys(["keras", "tensorflow", "torch", "onnx"]))
        d.from_keras({str(FOLDER / "keras3-gru.keras")!r})
        try:
            d.from_onnx("model.onnx")
        except d.SetupError as error:
            print(error)
    """)
    assert "pip install onnx" in output


def edited(tmp_path, change, name="keras3-gru.keras", version="3.15.1"):
    """A copy of a file, after a function has changed the list of its layers."""
    with zipfile.ZipFile(FOLDER / name) as old, zipfile.ZipFile(tmp_path / name, "w") as new:
        config = json.loads(old.read("config.json"))
        change(config["config"]["layers"])
        new.writestr("config.json", json.dumps(config))
        new.writestr("metadata.json", json.dumps({"keras_version": version}))
        new.writestr("model.weights.h5", old.read("model.weights.h5"))
    return tmp_path / name


def extra(kind, **config):
    return lambda layers: layers.insert(
        2, {"class_name": kind, "config": {"name": "odd", **config}}
    )


def option(**config):
    return lambda layers: layers[1]["config"].update(config)


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (extra("MultiHeadAttention"), r"'odd' \(MultiHeadAttention\).*no such layer.*write"),
        (extra("Lambda", function="raise SystemExit"), "'odd' .Lambda.*never runs"),
        (extra("Flatten"), "'odd'.*one length"),
        (extra("LayerNormalization", axis=[1, 2]), r"'odd'.*axis=\[1, 2\]"),
        (extra("Dense"), "'odd'.*lacks some of its weights|'dense.*lacks"),
        (option(activation="exponential"), "'gru'.*activation='exponential'"),
        (option(activation={"class_name": "PReLU", "config": {}}), "activation='PReLU'"),
        (option(time_major=True), "'gru'.*time_major=True"),
        (option(some_future_option=3), "'gru'.*some_future_option=3"),
        (option(dtype="int8_from_float32"), "'gru'.*int8"),
        (option(use_bias=False), "'gru'.*more weights"),
        (lambda layers: layers[1].update(module="mine"), r"'gru' \(mine.GRU\)"),
        (lambda layers: layers[0]["config"].update(batch_shape=[None, 2, 2, 3]), "fixed width"),
    ],
)
def test_a_refusal_names_the_layer_and_the_option(tmp_path, change, message):
    with pytest.raises(d.UnsupportedError, match=message):
        d.from_keras(edited(tmp_path, change))


def test_the_masks_of_an_unknown_keras_are_not_guessed(tmp_path):
    path = edited(tmp_path, len, "keras3-mask_zero.keras", version="3.99.0")
    with pytest.raises(d.UnsupportedError, match="masking=False"):
        d.from_keras(path)
    assert d.from_keras(path, masking=False).blueprint.width == 2


def test_weights_without_an_architecture(tmp_path):
    with zipfile.ZipFile(FOLDER / "keras3-gru.keras") as archive:
        path = archive.extract("model.weights.h5", tmp_path)
    with pytest.raises(d.FormatError, match=r"without an architecture.*model\.save"):
        d.from_keras(path)


def test_a_file_cannot_make_dflow_read_another(tmp_path):
    path = shutil.copy(FOLDER / "keras3-gru.h5", tmp_path)
    with h5py.File(path, "a") as file:
        del file["model_weights"]
        file["model_weights"] = h5py.ExternalLink(FOLDER / "keras3-gru.h5", "model_weights")
    with pytest.raises(d.FormatError, match="points elsewhere"):
        d.from_keras(path)
