"""What the first release wrote still opens, and its calls still write the same."""

import json
import lzma
import pickle
import warnings

import numpy as np
import pytest
import released_calls
import released_imports
from support import assert_close
from support.random_graphs import POINTLESS
from support.serving import FIXTURES
from toolz import pipe

import dflow as d

FOLDER = FIXTURES / "released"
FORMS = json.loads(lzma.decompress((FOLDER / "blueprints.json.xz").read_bytes()))
IMPORTS = json.loads((FOLDER / "imports.json").read_text("utf-8"))

# These hold a softsign, a clip or a mean over masked steps, which took up to 90 layers each.
RESPELLED_FILES = [
    *("keras2-hard_sigmoid.h5", "keras3-hard_sigmoid.keras"),
    *("keras3-mask_mean.keras", "keras3-normalisations.keras"),
]
# The second has an RMSNorm, whose gain the first release did not train.
RESPELLED_MODULES = ["joined", "computed_state"]


@pytest.fixture(scope="module")
def blueprints():
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", POINTLESS)
        return released_calls.blueprints()


@pytest.fixture(scope="module")
def values():
    with d.scope() as scope, warnings.catch_warnings():
        warnings.filterwarnings("ignore", POINTLESS)
        return released_calls.values(scope)


def unpickled(name):
    return pickle.loads((FOLDER / f"{name.replace(' ', '_')}.pickle").read_bytes())


@pytest.mark.parametrize("name", FORMS)
def test_a_call_writes_the_same_json_version_digest_and_weights(scope, blueprints, tmp_path, name):
    forms = released_calls.stored_forms(scope, blueprints[name], tmp_path / "model")
    assert forms == FORMS[name] and forms["version"] == "1"


@pytest.mark.parametrize("name", FORMS)
def test_stored_json_opens_quietly_and_unchanged(name):
    blueprint = d.Blueprint.from_json(FORMS[name]["json"])
    assert released_calls.hash_of(d.init(blueprint, seed=7)) == FORMS[name]["weights"]


def test_the_calls_vary_every_option_of_every_kind_of_node():
    seen = {}
    for node in (node for forms in FORMS.values() for node in json.loads(forms["json"])["nodes"]):
        options = seen.setdefault(node["kind"], {})
        for key, value in node["options"].items():
            options.setdefault(key, set()).add(json.dumps(value))
    assert len(seen) == 28
    assert [(kind, key) for kind in seen for key in seen[kind] if len(seen[kind][key]) < 2] == []


@pytest.mark.parametrize(
    "name",
    [
        *("blueprint", "model", "params", "plain state", "adamw", "sgd", "schedule", "loss"),
        *("gru weights", "descriptor"),
    ],
)
def test_a_pickle_is_the_value_that_its_call_makes(values, name):
    assert unpickled(name) == values[name]
    assert pickle.loads(pickle.dumps(unpickled(name))) == values[name]


def test_a_pickled_state_carries_its_stream_on(scope, values):
    network, x = scope.compile(d.cut(values["model"], "gru")), released_calls.SERIES[None]
    assert_close(network.step(x[:, 5], unpickled("state"))[0], network(x)[:, 5])


def test_a_pickled_checkpoint_resumes_on_pickled_windows(values):
    options = {**released_calls.training(), "epochs": 4}
    resumed = d.fit(unpickled("checkpoint"), unpickled("windows"), **options)
    unbroken = d.fit(values["model"], values["windows"], **options)
    assert resumed.history == [pytest.approx(record, rel=1e-4) for record in unbroken.history]
    for name, expected in unbroken.params.items():
        assert_close(resumed.params[name], expected, what=name)


def test_pickled_windows_hold_the_same_examples(values):
    fold = unpickled("fold")
    assert fold.cutoff == 12
    for old, new in zip(
        [unpickled("windows"), *fold[1:]], [values["windows"], *values["fold"][1:]], strict=True
    ):
        assert len(old) > 0
        np.testing.assert_equal((old.x, old.y, old.times), (new.x, new.y, new.times))


def test_other_pickles(values):
    assert unpickled("confusion").counts.tolist() == [[1, 1], [0, 1]]
    error = unpickled("error")
    assert type(error) is d.ShapeError and str(error) == "A message."


def test_pickled_layers_build_the_same(values):
    layers, x = unpickled("layers"), d.tokens(released_calls.WORDS)
    assert pipe(x, *layers) == pipe(x, *values["layers"])
    assert pipe(x, *pickle.loads(pickle.dumps(layers))) == pipe(x, *layers)


def changed(found, recorded):
    assert found.keys() == recorded.keys()
    return [name for name in recorded if found[name] != recorded[name]]


def test_files_import_as_the_same_models(tmp_path):
    assert changed(released_imports.of_files(tmp_path), IMPORTS["files"]) == RESPELLED_FILES


@pytest.mark.heavy
@pytest.mark.filterwarnings("ignore:LSTM with projections")
def test_modules_import_as_the_same_models():
    assert changed(released_imports.of_modules(), IMPORTS["modules"]) == RESPELLED_MODULES
