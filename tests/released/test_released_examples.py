"""The examples in the first release's help and manual still run."""

import doctest
import json
import lzma
import os
import warnings
from pathlib import Path

import numpy as np
import pytest
from support import ROOT, run_python
from support.documented import PEER_SETTINGS, run_page
from support.serving import FIXTURES
from toolz import pipe

import dflow as d

pytestmark = [pytest.mark.heavy, pytest.mark.usefixtures("in_a_folder")]

EXAMPLES = json.loads(lzma.decompress((FIXTURES / "released/examples.json.xz").read_bytes()))
NEEDS_A_JVM_OF_ITS_OWN = {"interop.md": "dflow.interop.", "spark.md": "dflow.spark."}


def run_help(name, **names):
    names |= {"d": d, "dnnl": d.dnnl, "np": np, "pipe": pipe}
    test = doctest.DocTestParser().get_doctest(EXAMPLES["help"][name], names, name, None, None)
    result = doctest.DocTestRunner().run(test)
    assert result.attempted and not result.failed, name


def run_frozen_page(name):
    Path(name).write_text(EXAMPLES["pages"][name], "utf-8")
    return run_page(Path(name))


def run_page_and_help(page):
    """The help of a module runs with what its page has set up."""
    names = run_frozen_page(page)
    if page == "spark.md":  # It has stopped its session.
        names["spark"] = names["builder"].getOrCreate()
    helped = [name for name in EXAMPLES["help"] if name.startswith(NEEDS_A_JVM_OF_ITS_OWN[page])]
    for name in helped:
        run_help(name, **names)
    return len(helped)


@pytest.mark.parametrize(
    "name",
    [name for name in EXAMPLES["help"] if not name.startswith((*NEEDS_A_JVM_OF_ITS_OWN.values(),))],
)
def test_help(name, monkeypatch, tmp_path):
    monkeypatch.setenv("KERAS_BACKEND", "torch")
    monkeypatch.setenv("KERAS_HOME", str(tmp_path))
    with warnings.catch_warnings():
        if name == "dflow.from_keras":
            warnings.simplefilter("ignore")
        run_help(name)


@pytest.mark.parametrize("name", sorted(EXAMPLES["pages"].keys() - NEEDS_A_JVM_OF_ITS_OWN))
def test_pages(name):
    run_frozen_page(name)


@pytest.mark.parametrize("name", NEEDS_A_JVM_OF_ITS_OWN)
def test_pages_and_help_that_need_a_peer(name, tmp_path):
    code = f"""
        import runpy, sys
        sys.path.append({str(ROOT / "tests")!r})
        print(runpy.run_path({__file__!r})["run_page_and_help"]({name!r}))
    """
    output = run_python(code, env={**os.environ, **PEER_SETTINGS[name](tmp_path)})
    assert int(output.split()[-1]) >= 4
