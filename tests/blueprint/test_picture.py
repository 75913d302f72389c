"""The graph that a notebook shows."""

import itertools
import re
from xml.etree import ElementTree

import numpy as np
import pytest
from support import ROOT
from toolz import pipe

import dflow as d
from dflow._blueprint.layout import arrange

X = d.sequence(4)


def elements(value, tag=None):
    page = ElementTree.fromstring(value._repr_html_())
    return [each for each in page.iter() if tag in (None, each.tag.rpartition("}")[2])]


def texts(value):
    return [each.text for each in elements(value, "text")]


def arrows(value):
    return sum(each.get("d").endswith("z") for each in elements(value, "path"))


def cell(x, state):
    h = d.dense(4, name="gate")(d.concat(x, state["h"]))
    return h, {"h": h}


def test_each_layer_has_a_box_and_each_use_an_arrow():
    tied = d.shared(d.gru(4, name="encoder"))
    past = pipe(X, d.residual(tied), tied)
    future = d.gru(4, initial=d.final_state(past))(d.sequence(2, name="future"))
    net = d.outputs(level=future, trend=past)
    assert texts(net)[:3] == ["future", "sequence(2)", "→ [batch, time, 2]"]
    assert {"120 parameters", "shares encoder", "starts from encoder_2", "trend"} <= {*texts(net)}
    assert (len(elements(net, "rect")), arrows(net)) == (8, 8)
    assert sum("stroke-dasharray" in each.attrib for each in elements(net)) == 1


def test_a_scan_shows_its_step():
    assert {"gate", "state.h", "next.h"} <= {*texts(d.scan(cell, state={"h": 4})(X))}


def test_a_checkpoint_says_what_its_table_says():
    checkpoint = d.load(ROOT / "tests/fixtures/checkpoint-1.safetensors")
    title, *_, last = repr(checkpoint).splitlines()
    assert title in checkpoint._repr_html_() and "epoch" in last
    assert last in checkpoint._repr_html_() and last in checkpoint.model._repr_html_()


def test_users_text_stays_text():
    text = "<b a='\"'>&lt;"
    words = pipe(d.tokens([text, "\0\ud800"], name=text), d.embedding(1), d.labels([text]))
    model = d.init(d.outputs(**{text: d.concat(words, words, name=text * 70)}))
    model = model._with_history([{text: 1.0}])
    assert texts(model).count(text) == 2 and max(map(len, texts(model))) <= 32
    assert {each.tag.rpartition("}")[2] for each in elements(model)} == {
        *("div", "br", "svg", "g", "path", "rect", "text", "title")
    }
    assert not re.search(r"href|url\(|\bid=", model._repr_html_())


def all_to_all():
    layers = [X]
    for _ in range(100):
        layers.append(d.add(*layers))
    return layers[-1]


@pytest.mark.parametrize(
    ("build", "more"),
    [
        (lambda: pipe(X, *[d.dense(4)] * 1999), "1,968 more"),
        (lambda: d.concat(*[d.dense(1)(X) for _ in range(1998)]), "1,968 more"),
        (lambda: d.outputs(**{f"y{number}": X for number in range(3000)}), "2,969 more"),
        (lambda: pipe(X, *[d.scan(cell, state={"h": 4})] * 200), "169 more"),
        (all_to_all, "69 more"),
    ],
)
def test_a_large_graph_shows_its_ends(build, more):
    net = build()
    assert more in texts(net) and len(net._repr_html_()) < 150_000


def test_no_box_meets_another_or_a_lane(random):
    for count in range(1, 30):
        sizes = random.integers(20, 200, (count, 2)).tolist()
        sources = [random.permutation(box)[: random.integers(4)].tolist() for box in range(count)]
        places, width, height = arrange(sizes, sources)
        for place, own in zip(places, sources, strict=False):
            assert [upper.origin for upper in place.above] == [places[each] for each in own]
        for place in places:
            assert all(upper.floor < place.top for upper in place.above)
            assert abs(place.x - width / 2) + place.width / 2 <= width / 2 + 1e-6
            assert 0 <= place.top <= place.top + place.height <= height
        for a, b in itertools.combinations(places, 2):
            assert a.top != b.top or np.abs(a.x - b.x) > (a.width + b.width) / 2
