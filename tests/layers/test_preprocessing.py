"""Fitted layers, and that Java gives the same answers from raw values."""

import json
import unicodedata

import jpype
import numpy as np
import pandas as pd
import polars as pl
import pytest
from sklearn.preprocessing import StandardScaler
from support import assert_close, normal, pad, random_model
from support.serving import FIXTURES
from toolz import pipe

import dflow as d

KINDS = ["lower", "prefix", "suffix", "case", "shape"]


def apply(layer, x):
    source = d.sequence if np.ndim(x[0]) == 2 else d.vector
    return d.predict(d.init(layer(source(np.shape(x[0])[-1]))), x)


@pytest.mark.parametrize(
    "form",
    [
        lambda data: (data,),
        lambda data: (data.tolist(),),
        lambda data: (pd.DataFrame(data).convert_dtypes(),),
        lambda data: (pl.DataFrame(data, nan_to_null=True),),
        lambda data: (np.split(data, [3, 3, 11]),),
        lambda data: (pad(np.split(data, [3]), 99.0), [3, 17]),
    ],
)
def test_standardizing_is_scikit_learns_and_can_be_undone(random, form):
    data = random.normal([5, -300, 0.1], [2, 40, 0], size=(20, 3))
    data[4, 1] = np.nan
    x, scaler = random.normal(size=(6, 3)), StandardScaler().fit(data)
    assert_close(apply(d.standardize(*form(data)), x), scaler.transform(x))
    assert_close(apply(d.unstandardize(*form(data)), x), scaler.inverse_transform(x))


def test_each_targets_quantiles_get_its_scale():
    data = [[1, 100], [3, 300]]
    assert apply(d.unstandardize(data, levels=2), [[0, 1, 0, 1]]).tolist() == [[2, 3, 200, 300]]
    assert apply(d.unstandardize([1, 3]), [[0, 1, 2]]).tolist() == [[2, 3, 4]]


@pytest.mark.parametrize("on", ["last", "first", "mean"])
@pytest.mark.parametrize(
    ("options", "sources"),
    [
        ({}, [0, 1, 2]),
        ({"columns": [1]}, [1, 1]),
        ({"columns": [2, 0], "levels": 2}, [2, 2, 0, 0]),
        ({"levels": 2}, [0, 0, 1, 1, 2, 2]),
    ],
    ids=str,
)
def test_centering_subtracts_each_sequences_level_and_adds_it_back(random, on, options, sources):
    layers = d.gru(4), d.abbreviate(), d.dense(2 * len(sources)), d.unflatten(2)
    model = random_model(d.centered(*layers, on=on, **options)(d.sequence(3)), random)
    x = [5 + normal(random, size, 3) for size in (4, 1, 7)]
    levels = np.array([{"last": row[-1], "first": row[0], "mean": row.mean(0)}[on] for row in x])
    bare = d.Model(pipe(d.sequence(3), *layers), model.params)
    changes = d.predict(bare, [row - level for row, level in zip(x, levels, strict=True)])
    assert_close(d.predict(model, x), changes + levels[:, None, sources])


def test_a_vocabulary_does_not_depend_on_the_order_of_the_rows():
    texts = [["b", "a", "c"], [], np.array(["c", "a", "c"]), ("d", "b")]
    assert d.vocabulary(texts) == d.vocabulary(reversed(texts)) == ["c", "a", "b", "d"]
    assert d.vocabulary(texts, min_count=2) == d.vocabulary(texts, limit=3) == ["c", "a", "b"]
    for column in pd.Series, pl.Series:
        assert d.vocabulary(column(["x y", "z", "z"])) == ["z", "x y"]
        assert d.vocabulary(column([["x"], ["z", "z"]])) == ["z", "x"]


def test_a_frames_column_of_lists_is_a_batch(random):
    texts = [["a", "b"], ["b"]]
    model = random_model(d.embedding(2)(d.tokens(["a", "b"])), random)
    for column in pd.Series, pl.Series:
        assert_close(np.vstack(d.predict(model, column(texts))), np.vstack(d.predict(model, texts)))


def revealing(kind, texts):
    """A model whose one output is the id of a word's feature, and the features by id."""
    feature = d.word_feature(kind, texts)(d.category(["known"]))
    table = np.arange(feature.width)[:, None]
    model = d.Model(d.embedding(1)(feature), {"embedding.weight": table})
    return model, [None, *feature._node.options["vocabulary"]]


@pytest.mark.parametrize(
    ("word", "features"),
    [
        ("Catch-22", ["catch-22", "cat", "-22", "title", "Xx-d"]),
        ("iPhone", ["iphone", "iph", "one", "mixed", "xXx"]),
        ("ΟΔΟΣ", ["οδοσ", "οδο", "δοσ", "upper", "X"]),
        ("İz", ["iz", "iz", "iz", "title", "Xx"]),
        ("cafe\u0301s", ["cafe\u0301s", "caf", "e\u0301s", "lower", "x"]),
        ("東京😀😀!", ["東京😀😀!", "東京😀", "😀😀!", "none", "a😀!"]),
        ("", ["", "", "", "none", ""]),
    ],
)
def test_word_features(word, features):
    for kind, expected in zip(KINDS, features, strict=True):
        model, names = revealing(kind, [word, "Z9?q"])
        assert names[int(d.predict(model, [word])[0, 0])] == expected


@pytest.mark.parametrize("kind", KINDS)
def test_java_finds_the_same_features_for_every_character(scope, random, tmp_path, kind):
    character = jpype.JClass("java.lang.Character")
    codes = [
        code for code in range(0x1FB00) if unicodedata.category(chr(code)) not in ("Cn", "Cs", "Co")
    ]
    plain = [code for code in codes if unicodedata.category(chr(code)) not in ("Lo", "So")]
    # The two may know different versions of Unicode.
    words = [
        chr(at) for at in sorted({*plain, *codes[::50]}) if character.isDefined(jpype.JInt(at))
    ]
    words += [
        "".join(words[at] for at in random.integers(900, size=size % 7)) for size in range(999)
    ]
    model, _ = revealing(kind, words)
    d.save(model, tmp_path / "model")
    path = jpype.JClass("java.io.File")(str(tmp_path / "model")).toPath()
    batch = jpype.JClass("dflow.Batch").categories(jpype.JString[:](words))
    with jpype.JClass("dflow.Scope").cpu() as opened:
        found = opened.compile(jpype.JClass("dflow.Model").load(path)).predict(batch).toFlat()
    expected = d.predict(model, words).ravel()
    assert expected.all()
    assert [ascii(words[at]) for at in np.flatnonzero(np.array(found) != expected)] == []


def test_a_stored_model_keeps_its_answers():
    case = json.loads((FIXTURES / "features-1.json").read_text("utf-8"))
    assert_close(d.predict(d.load(FIXTURES / "features-1.safetensors"), case["x"]), case["y"])


WORDS = d.tokens(["a"])


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: d.standardize([[1, np.nan]]), "column 1 holds infinity, or no number"),
        (lambda: d.standardize([]), "no number at all"),
        (lambda: d.standardize(["a"]), "expects real numbers"),
        (lambda: d.standardize(3), "got 3"),
        (lambda: d.standardize(d.windows(np.ones(5), 2, 1)), r"\.values\(columns\)"),
        (lambda: d.standardize([[1, 2]])(d.vector(3)), "fitted for width 2.*has width 3"),
        (lambda: d.standardize([1, 2])(d.vector(2)), "fitted for width 1.*has width 2"),
        (lambda: d.unstandardize([[1, 2]])(d.vector(6)), "levels="),
        (lambda: d.centered(d.dense(2))(d.vector(2)), "centered expects a sequence"),
        (lambda: d.centered(d.dense(1))(d.sequence(3)), "adds back 3 columns.*columns="),
        (lambda: d.centered(columns=[3])(d.sequence(3)), "columns from 0 to 2"),
        (lambda: d.unflatten(4)(d.vector(6)), "multiple of 4, got 6"),
        (lambda: d.unflatten(2)(d.sequence(6)), "expects a vector"),
        (lambda: d.vocabulary("some text"), r"list\(text\)"),
        (lambda: d.vocabulary(pd.DataFrame({"a": ["b"]})), "pass one column"),
        (lambda: d.vocabulary([["a"], ["b", None]]), "got None in row 1"),
        (lambda: d.vocabulary(["a"], min_count=2), "Lower min_count"),
        (lambda: d.word_feature("case", iter([])), "used up"),
        (lambda: d.word_feature("case", ["a"], size=2), "size belongs to"),
        (lambda: d.word_feature("case", ["a"])(d.tokens(5)), "expects an input of strings"),
        (lambda: pipe(WORDS, *[d.word_feature("case", ["a"])] * 2), "Apply it directly"),
        (lambda: d.to_onnx(revealing("case", ["a"])[0], "unwritten"), "ONNX cannot read a string"),
    ],
)
def test_faults_are_named(call, message):
    with pytest.raises(d.Error, match=message):
        call()
