"""Runs every example: in the docstrings, and in Python and Java on the pages."""

import doctest
import inspect
import os
import re
import sys
from pathlib import Path

import numpy as np
import pytest
from serving import OFFLINE, peer_jars, spark_environment
from support import ROOT, run_command, run_python
from toolz import pipe

import dflow as d

PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]

# These pages start a JVM their own way, so each runs in a new process with these variables.
PEER_SETTINGS = {
    "interop.md": lambda folder: {**OFFLINE, "PEERS": os.pathsep.join(peer_jars())},
    "spark.md": lambda folder: spark_environment(folder / "home"),
}


def blocks(page, language):
    return re.findall(rf"^```{language}\n(.*?)^```", page.read_text("utf-8"), re.M | re.S)


@pytest.mark.parametrize("name", d.__all__)
def test_docstrings(name, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    assert inspect.getdoc(getattr(d, name))
    runner = doctest.DocTestRunner()
    for test in doctest.DocTestFinder().find(
        getattr(d, name), globs={"d": d, "np": np, "pipe": pipe}
    ):
        assert runner.run(test).failed == 0


def run_page(page):
    """Runs the Python, then each Java program by the command after it, in the current folder."""
    namespace = {}
    for block in blocks(page, "python"):
        exec(compile(block, str(page), "exec"), namespace)
    programs = (blocks(page, language) for language in ("java", "sh", "text"))
    for block, command, expected in zip(*programs, strict=True):
        Path(re.search(r"public class (\w+)", block)[1] + ".java").write_text(block, "utf-8")
        path = f"{os.path.dirname(sys.executable)}{os.pathsep}{os.environ['PATH']}"
        output = run_command(["sh", "-c", command], env={**os.environ, "PATH": path})
        assert output == expected


@pytest.mark.parametrize(
    "page",
    [
        pytest.param(page, marks=[pytest.mark.heavy] * ("import torch" in page.read_text("utf-8")))
        for page in PAGES
        if blocks(page, "python") and page.name not in PEER_SETTINGS
    ],
    ids=lambda page: page.name,
)
def test_pages(page, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    run_page(page)


@pytest.mark.heavy
@pytest.mark.parametrize("name", PEER_SETTINGS)
def test_pages_that_need_a_peer(name, tmp_path):
    code = f"""
        import sys
        sys.path.append({str(ROOT / "tests")!r})
        from test_docs import ROOT, run_page
        run_page(ROOT / "docs" / {name!r})
    """
    run_python(code, cwd=tmp_path, env={**os.environ, **PEER_SETTINGS[name](tmp_path)})


def test_the_reference_lists_every_public_name():
    text = (ROOT / "docs" / "reference.md").read_text("utf-8")
    assert [name for name in d.__all__ if not re.search(rf"`{name}\b", text)] == []
