"""Runs every example: in the docstrings, and in Python and Java on the pages."""

import doctest
import inspect
import os
import re

import numpy as np
import pytest
from support import ROOT, run_python
from support.documented import PEER_SETTINGS, blocks, run_page
from toolz import pipe

import dflow as d

PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]


def public_surface():
    """Each function and class of the namespace, and each public method and property of those."""
    for name in d.__all__:
        value = getattr(d, name)
        if not inspect.ismodule(value):
            yield name, value
        for key, member in vars(value).items() if inspect.isclass(value) else ():
            is_code = inspect.isroutine(member) or isinstance(member, property)
            if is_code and not key.startswith("_"):
                yield f"{name}.{key}", getattr(value, key)


SURFACE = dict(public_surface())

# Examples that need a peer framework, which test_help.py runs, as it does the submodules'.
NEEDS_A_PEER = re.compile(r">>> import (torch|keras)")

# These neither take nor give arrays, so their help has no shape to state.
SHAPELESS = re.compile(
    r"\w*Error|Scope(.close)?|Network.close|scope|memory|save|load|read_params|to_state_dict|"
    r"Optimizer|sgd|adamw?|Schedule|\w+_decay|warmup|Loss|Checkpoint.*|Explanation|"
    r"Blueprint.\w+_json|unfreeze|Model.(blueprint|history|labels|frozen)|"
    r"State.(digest|\w+_bytes)|plot_history|"
    r"KeyedStreams.(reset|reset_all|counters|snapshot|restore|swap)|"
    r"Training.(updates|model|close)|Fold|backtest|Source.*|shuffle"
)


def examples(name, text):
    globs = {"d": d, "np": np, "pipe": pipe}
    return doctest.DocTestParser().get_doctest(text or "", globs, name, None, None)


@pytest.mark.parametrize("name", SURFACE)
def test_help_has_an_example_that_runs_and_shows_something(name, in_a_folder):
    test = examples(name, SURFACE[name].__doc__)
    assert any(example.want for example in test.examples)
    if not NEEDS_A_PEER.search(test.docstring):
        assert doctest.DocTestRunner().run(test).failed == 0


def test_help_states_shapes():
    shape = re.compile(r"`\[[^`]+\]`|\b[Ss]hape")
    wanting = [name for name, each in SURFACE.items() if not shape.search(each.__doc__ or "")]
    assert [name for name in wanting if not SHAPELESS.fullmatch(name)] == []


@pytest.mark.parametrize("owner", [d.Network, d.Pullback, d.Schedule])
def test_the_examples_of_calls(owner):
    result = doctest.DocTestRunner().run(examples(owner.__name__, owner.__call__.__doc__))
    assert result.attempted and not result.failed


@pytest.mark.parametrize(
    "page",
    [
        pytest.param(page, marks=[pytest.mark.heavy] * ("import torch" in page.read_text("utf-8")))
        for page in PAGES
        if blocks(page, "python") and page.name not in (*PEER_SETTINGS, "zero-shot.md", "flink.md")
    ],
    ids=lambda page: page.name,
)
def test_pages(page, in_a_folder):
    run_page(page)


@pytest.mark.heavy
@pytest.mark.parametrize("name", ["README.md", "docs/zero-shot.md"])
def test_pages_that_download(name, in_a_folder, flowstate_weights):
    run_page(ROOT / name, downloads=True)


@pytest.mark.heavy
@pytest.mark.parametrize("name", PEER_SETTINGS)
def test_pages_that_need_a_peer(name, tmp_path):
    code = f"""
        import sys
        sys.path.append({str(ROOT / "tests")!r})
        from support.documented import ROOT, run_page
        run_page(ROOT / "docs" / {name!r})
    """
    run_python(code, cwd=tmp_path, env={**os.environ, **PEER_SETTINGS[name](tmp_path)})


def test_the_reference_lists_every_public_name():
    text = (ROOT / "docs" / "reference.md").read_text("utf-8")
    assert [name for name in d.__all__ if not re.search(rf"`{name}\b", text)] == []


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    for target, anchor in re.findall(r"\]\((?!http)([^)#\s]*)#?([^)\s]*)\)", prose(page)):
        file = page.parent / target if target else page
        assert file.exists(), target
        if anchor:
            titles = re.findall(r"^#+ (.*)", prose(file), re.M)
            assert anchor in [re.sub(r"[^\w -]", "", t).lower().replace(" ", "-") for t in titles]


def prose(page):
    return re.sub(r"^```.*?^```", "", page.read_text("utf-8"), flags=re.M | re.S)
