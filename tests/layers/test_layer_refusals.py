"""Rare mistakes in building a blueprint, or in its JSON."""

import json
import re

import numpy as np
import pytest

import dflow as d

X = d.sequence((2, 3))
V = d.vector(3)


def read_edited(blueprint, edit):
    content = json.loads(blueprint.to_json())
    edit(content["nodes"])
    return d.Blueprint.from_json(json.dumps(content))


def scanned(step, **options):
    return d.scan(step, state={"h": 3}, **options)(d.sequence(3))


def twins(x, state):
    h = d.dense(3, name="a")(x) + d.parameter(3, name="p") * d.parameter(3, name="p_reverse")
    return h, {"h": h + state["h"]}


def widen_the_steps_input(nodes):
    (x,) = (node for node in nodes[-1]["options"]["step"]["nodes"] if node["name"] == "x")
    x["options"]["width"] = 4


def summing(x, state):
    h = d.add(d.dense(3)(x), state["h"])
    return h, {"h": h}


REFUSALS = {
    "cannot go to": lambda: d.chain(d.dense(2, name="inner"), name="outer")(V),
    "a tuple of at least one": lambda: d.vector(()),
    "at most 16 axes": lambda: d.vector((1,) * 17),
    "at least one position": lambda: read_edited(
        V[..., [2, 0]], lambda nodes: nodes[-1]["options"].update(columns=[])
    ),
    "at least one string": lambda: d.labels([]),
    "of which one may be -1": lambda: d.reshape((-1, -1)),
    "axes that differ": lambda: np.sum(X, axis=(-1, -1)),
    "a list of blueprints": lambda: np.concatenate({V: 0}.keys(), axis=-1),
    "branch needs at least one layer": d.branch,
    "a function of blueprints, such as add": lambda: d.branch(d.dense(1), join="add"),
    "outputs needs at least one": d.outputs,
    "below 1 in float32": lambda: d.dropout(1 - 1e-12),
    "then has one twice": lambda: scanned(twins, direction="both"),
    "expects other inputs than": lambda: read_edited(scanned(summing), widen_the_steps_input),
    "an unprintable key": lambda: read_edited(
        d.outputs(y=V), lambda nodes: nodes[-1]["options"].update(names=["\n"])
    ),
    "Apply outputs() last": lambda: read_edited(
        d.outputs(y=V),
        lambda nodes: nodes.append({**nodes[-1], "name": "again", "inputs": [nodes[-1]["name"]]}),
    ),
}


@pytest.mark.parametrize("message", REFUSALS)
def test_a_refusal_says_what_is_wrong(message):
    with pytest.raises(d.Error, match=re.escape(message)):
        REFUSALS[message]()


def test_a_layer_equals_no_other_kind_of_value():
    assert d.dense(2) != "dense(2)"


def test_a_final_state_prints_its_layer():
    assert repr(d.final_state(d.gru(2)(d.sequence(3)))) == "final_state(gru)"
