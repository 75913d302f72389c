import copy
import enum
import json
import pickle

import numpy as np
import pytest
from support.networks import networks
from toolz import compose_left, pipe, thread_first

import dflow as d


def names(blueprint):
    return [node["name"] for node in json.loads(blueprint.to_json())["nodes"]]


@pytest.mark.parametrize("name", networks())
def test_a_blueprint_is_a_value(name):
    blueprint, rebuilt = networks()[name], networks()[name]
    copies = [rebuilt, pickle.loads(pickle.dumps(blueprint)), copy.deepcopy(blueprint)]
    for other in [*copies, d.init(blueprint).blueprint]:
        assert other == blueprint and hash(other) == hash(blueprint)
    assert sum(other == blueprint for other in networks().values()) == 1
    with pytest.raises(AttributeError):
        blueprint.width = 3


def test_equal_options_of_other_types_are_equal():
    assert d.gru(np.int64(4), dropout=0)(d.sequence(3)) == d.gru(4, dropout=0.0)(d.sequence(3))
    assert d.tokens(np.array(["a", "b"])) == d.tokens(word for word in "ab")
    assert d.affine(0.1, 2)(d.vector(1)) == d.affine(np.float32([0.1]), [2.0])(d.vector(1))


def test_layers_thread_with_toolz_and_pickle():
    layers = (d.lstm(4), d.abbreviate(), d.residual(d.shared(d.dense(4))))
    expected = pipe(d.sequence(3), *layers)
    assert thread_first(d.sequence(3), *layers) == expected
    assert compose_left(*layers)(d.sequence(3)) == expected
    assert pickle.loads(pickle.dumps(d.chain(*layers)))(d.sequence(3)) == expected
    assert thread_first(expected, d.init, (d.predict, np.ones((2, 5, 3)))).shape == (2, 4)


def test_names_go_depth_first_and_left_to_right():
    x = d.sequence(3)
    right = d.lstm(5)(x)
    left = pipe(x, d.lstm(4), d.dense(2))
    blueprint = d.dense(1)(d.concat(left, right, left))
    assert names(blueprint) == ["x", "lstm", "dense", "lstm_2", "concat", "dense_2"]
    assert d.init(blueprint).params["lstm_2.bias_hh_l0"].shape == (20,)


def test_automatic_names_avoid_given_ones():
    blueprint = pipe(d.vector(3), d.dense(2), d.dense(2, name="dense"), d.dense(2))
    assert names(blueprint) == ["x", "dense_2", "dense", "dense_3"]


def test_each_application_has_its_own_parameters_unless_shared():
    layer = d.dense(3)
    assert len(d.init(pipe(d.vector(3), layer, layer)).params) == 4
    tied = d.shared(d.chain(layer, layer, name="last"))
    blueprint = pipe(d.vector(3), tied, tied)
    assert names(blueprint) == ["x", "dense", "last", "dense_2", "last_2"]
    assert [name for name in d.init(blueprint).params if "bias" in name] == [
        "dense.bias",
        "last.bias",
    ]


def test_sharing_nests_and_takes_any_function():
    inner = d.shared(d.dense(3, name="inner"))
    outer = d.shared(lambda x: pipe(x, inner, d.dense(3), d.shared(d.layer_norm())))
    params = d.init(pipe(d.vector(3), outer, inner, outer)).params
    assert {name.split(".")[0] for name in params} == {"inner", "dense", "layer_norm"}


def test_extending_and_cutting_a_model_keep_its_names():
    tied = d.shared(d.gru(3))
    x = d.sequence(3)
    model = d.init(d.concat(tied(x), pipe(x, d.dense(3), tied), d.dense(2)(x)))
    part = d.cut(model, "gru_2")
    assert names(part.blueprint) == ["x", "dense", "gru_2"]
    np.testing.assert_array_equal(part.params["gru.bias_ih_l0"], model.params["gru.bias_ih_l0"])
    assert d.Blueprint.from_json(part.blueprint.to_json()) == part.blueprint
    longer = d.concat(pipe(d.sequence(1, name="z"), d.dense(1), d.gru(1)), part.blueprint)
    assert names(longer) == ["z", "dense_2", "gru_3", "x", "dense", "gru_2", "concat"]


def test_a_model_joins_its_own_parts_and_keeps_sharing(tmp_path):
    x, tied = d.sequence(3), d.shared(d.dense(3))
    model = d.init(pipe(x, tied, d.gru(3)))
    d.save(model, tmp_path / "model")
    for each in (model, d.load(tmp_path / "model")):
        heads = d.outputs(new=d.dense(1)(d.cut(each, "dense").blueprint), old=each.blueprint)
        assert names(heads) == ["x", "dense", "dense_2", "gru", "outputs"]
    longer = d.concat(pipe(x, d.gru(3), tied), model.blueprint)
    assert names(longer) == ["x", "gru_2", "dense_2", "dense", "gru", "concat"]
    assert {name.split(".")[0] for name in d.init(longer).params} == {"dense", "gru", "gru_2"}


def test_printing_shows_layers_shapes_and_counts():
    blueprint = pipe(d.tokens(10), d.embedding(4), d.gru(8, direction="both"), d.abbreviate())
    assert repr(blueprint).splitlines() == [
        "name        layer                     from       output                  parameters",
        "x           tokens(vocabulary=10)                [batch, time] ids < 10",
        "embedding   embedding(4)              x          [batch, time, 4]                40",
        "gru         gru(8, direction='both')  embedding  [batch, time, 16]              672",
        "abbreviate  abbreviate()              gru        [batch, 16]",
        "712 parameters",
    ]


def test_a_deep_blueprint_needs_no_recursion():
    blueprint = pipe(d.vector(2), *[d.activation("relu")] * 1500)
    assert pickle.loads(pickle.dumps(blueprint)) == blueprint
    assert d.predict(d.init(blueprint), [[1, -1]]).tolist() == [[1, 0]]


X, V = d.sequence(3), d.vector(2, name="v")
TIED = d.shared(d.dense(4))


@pytest.mark.parametrize(
    ("build", "message"),
    [
        (lambda: d.lstm(4, name="top")(V), "lstm 'top' expects a sequence.*repeat"),
        (lambda: d.dense(4)(d.tokens(5)), "dense expects numbers.*embedding"),
        (lambda: d.embedding(4)(X), "embedding expects ids"),
        (lambda: d.abbreviate()(V), "abbreviate expects a sequence"),
        (lambda: d.repeat(3)(X), "repeat expects a vector"),
        (lambda: d.columns(1, 4)(X), "columns 1 to 4.*width 3"),
        (lambda: d.affine([1, 2], 0)(X), "2 values of scale.*width 3"),
        (lambda: d.labels(["a"])(X), "1 names.*width 3"),
        (lambda: d.add(X, V), r"equal widths.*\[3, 2\]"),
        (lambda: d.residual(d.dense(4))(X), "keep the width 3"),
        (lambda: pipe(X, TIED, TIED), "shared dense was first applied to another width"),
        (lambda: pipe(X, d.dense(2, name="a"), d.gru(2, name="a")), "'a' is used twice"),
        (lambda: d.concat(X, d.sequence(3)), "'x' is used twice.*own name"),
        (lambda: d.dense(2)(d.outputs(a=X)), "outputs"),
        (lambda: d.final_state(d.dense(2)(X)), "ends in a recurrent layer"),
        (
            lambda: d.gru(4, initial=d.final_state(d.gru(5)(X)))(X),
            r"\[1, batch, 4\].*\[1, batch, 5\]",
        ),
        (lambda: d.gru(4, initial=d.final_state(d.lstm(4)(X)))(X), "same cell"),
        (lambda: d.lstm(100_000)(X), "limit"),
        (lambda: d.init(d.tokens(4)), "embedding"),
        (lambda: d.init(pipe(V, *[d.dropout(0.1)] * 50_000)), "up to 50,000"),
        (lambda: d.cut(d.gru(2)(X), "gro"), "Did you mean 'gru'"),
    ],
)
def test_misfits_fail_as_they_are_applied(build, message):
    with pytest.raises(d.ShapeError, match=message):
        build()


@pytest.mark.parametrize(
    ("build", "message"),
    [
        (lambda: d.lstm(4, directon="both"), "no option 'directon'. Did you mean 'direction'"),
        (lambda: d.lstm(4, 2), "by keyword"),
        (lambda: d.lstm(), "width"),
        (lambda: pipe(X, d.abbreviate), "with its parentheses"),
        (lambda: pipe(X, d.gru), "call the layer's function first"),
        (lambda: d.fit(None, [], [], lr=1), r"fit has no option 'lr'.*adam\("),
        (lambda: d.fit(None, [], []), "fit: missing.*'loss'"),
        (lambda: d.save("file", d.init(X)), "model first"),
        (lambda: d.State([1]), "mapping"),
        (lambda: d.lstm(0), "width must be a whole number"),
        (lambda: d.lstm(4.5), "got 4.5"),
        (lambda: d.lstm(True), "got True"),
        (lambda: d.lstm(4, direction="bidirectional"), "'forward', 'backward', 'both', 'sum'"),
        (lambda: d.lstm(4, dropout=1), "below 1"),
        (lambda: d.lstm(4, initial=X), "final_state"),
        (lambda: d.rnn(4, alpha=0.1), "slope of 'relu'"),
        (lambda: d.activation("tanh", alpha=1), "alpha belongs"),
        (lambda: d.affine(np.nan, 0), "finite"),
        (lambda: d.dense(2, name=""), "name"),
        (lambda: d.tokens(["a", "a"]), "'a' twice"),
        (lambda: d.tokens({"a", "b"}), "sorted"),
        (lambda: d.tokens("abc"), "list of strings"),
        (lambda: d.quantile([0.5, 1]), "below 1"),
        (lambda: d.adam(lambda step: 0.1), "schedule"),
        (lambda: d.concat([X, X]), "separate arguments"),
        (lambda: d.dense(2)(d.gru(2)), "Apply the layer"),
        (lambda: d.dense(2)(d.init(X)), r"\.blueprint"),
        (lambda: thread_first(X, [d.gru(2)], d.dense(2)), "thread_first"),
        (lambda: d.chain([d.dense(2)]), "a layer"),
        (lambda: d.predict(X, []), r"init\(blueprint\)"),
        (lambda: d.init(X, seed=-1), "seed"),
    ],
)
def test_bad_options_are_named(build, message):
    with pytest.raises(d.OptionError, match=message):
        build()


def test_all_lists_exactly_the_public_names():
    assert sorted(d.__all__) == [name for name in dir(d) if not name.startswith("_")]


def test_members_of_a_string_enum_count_as_their_values():
    word = enum.Enum("Word", {"A": "relu", "B": "both", "C": "suffix"}, type=str)

    def build(relu, both, suffix):
        x = d.tokens([relu, both], name=suffix)
        layers = d.word_feature(suffix, [relu]), d.embedding(2), d.gru(2, direction=both, name=both)
        y = pipe(x, *layers, d.dense(2, activation=relu), d.labels([relu, both]))
        return d.init(d.add(y, y, name=relu))

    model, expected = build(*word), build("relu", "both", "suffix")
    assert pickle.loads(pickle.dumps(model)) == expected and repr(model) == repr(expected)


def test_names_that_a_file_could_not_hold_are_refused_before_training():
    with pytest.raises(d.OptionError, match="1,000 printable characters, got 'aaa"):
        d.init(d.dense(1, name="a" * 1001)(d.vector(1)))
    cell = d.scan(lambda x, state: (d.dense(3)(x), state), state={"h": 1})
    with pytest.raises(d.ShapeError, match=r"both have a parameter named 'scan\.dense\.weight'"):
        d.init(pipe(d.sequence(3), cell, d.dense(3, name="scan.dense")))
