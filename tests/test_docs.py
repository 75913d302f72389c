"""Runs every example: in the docstrings, and in Python and Java on the pages."""

import doctest
import inspect
import os
import re
import sys

import numpy as np
import pytest
from support import ROOT, run_command
from toolz import pipe

import dflow as d

PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]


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


@pytest.mark.parametrize(
    "page", [page for page in PAGES if blocks(page, "python")], ids=lambda page: page.name
)
def test_pages(page, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    namespace = {}
    for block in blocks(page, "python"):
        exec(compile(block, str(page), "exec"), namespace)
    programs = (blocks(page, language) for language in ("java", "sh", "text"))
    for block, command, expected in zip(*programs, strict=True):
        (tmp_path / "Predict.java").write_text(block, "utf-8")
        path = f"{os.path.dirname(sys.executable)}{os.pathsep}{os.environ['PATH']}"
        output = run_command(["sh", "-c", command], env={**os.environ, "PATH": path})
        assert output == expected


def test_the_reference_lists_every_public_name():
    text = (ROOT / "docs" / "reference.md").read_text("utf-8")
    assert [name for name in d.__all__ if not re.search(rf"`{name}\b", text)] == []
