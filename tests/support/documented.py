"""Runs the examples in docstrings and on the pages of the manual."""

import doctest
import os
import re
import sys
from pathlib import Path

import numpy as np
from toolz import pipe

import dflow as d
from support import ROOT, run_command
from support.serving import OFFLINE, peer_jars, spark_environment

# These pages start a JVM their own way, so each runs in a new process with these variables.
PEER_SETTINGS = {
    "interop.md": lambda folder: {**OFFLINE, "PEERS": os.pathsep.join(peer_jars())},
    "kafka-streams.md": lambda folder: {
        "KAFKA_CLASSPATH": os.pathsep.join(peer_jars("engine-tests"))
    },
    "spark.md": lambda folder: spark_environment(folder / "home"),
}


def run_example(module, name, **names):
    names |= {"d": d, "dnnl": d.dnnl, "np": np, "pipe": pipe}
    tests = doctest.DocTestFinder().find(getattr(module, name), globs=names)
    assert tests and tests[0].examples, f"{name} has no example"
    assert [doctest.DocTestRunner().run(test).failed for test in tests] == [0] * len(tests)


def blocks(page, language):
    return re.findall(rf"^```{language}\n(.*?)^```", page.read_text("utf-8"), re.M | re.S)


def run_page(page, downloads=False):
    """Runs the Python, then each Java program by the command after it, in the current folder.

    It gives the names that the Python made.
    """
    Path("examples").symlink_to(ROOT / "examples")
    namespace = {}
    for block in blocks(page, "python"):
        if downloads or "d.pretrained" not in block:
            exec(compile(block, str(page), "exec"), namespace)
    programs = (blocks(page, language) for language in ("java", "sh", "text"))
    for block, command, expected in zip(*programs, strict=True):
        Path(re.search(r"public class (\w+)", block)[1] + ".java").write_text(block, "utf-8")
        path = f"{os.path.dirname(sys.executable)}{os.pathsep}{os.environ['PATH']}"
        output = run_command(["sh", "-c", command], env={**os.environ, "PATH": path})
        assert output == expected
    return namespace
