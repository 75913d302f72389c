"""CPU scopes that run every call in one given way, whatever its sizes would choose."""

import contextlib
import functools
import os
import tempfile
from unittest import mock

import dflow as d
from dflow._jvm import bridge, start
from support import ROOT, run_command

# Whether cells are fused, in how many shards the rows are, and in how many parts each operation is.
FIXED = {
    "fused": (True, 1, 1),
    "stepped": (False, 1, 1),
    "fused in parts": (True, 1, 3),
    "fused in shards": (True, 3, 2),
    "stepped in shards": (False, 3, 2),
}
PLANS = ["chosen", *FIXED]


@functools.cache
def load_fixed_plans():
    """The class is in no jar, since only tests use it."""
    source = ROOT / "jvm/cpu/src/test/java/dflow/internal/cpu/FixedPlans.java"
    with tempfile.TemporaryDirectory() as folder:
        run_command(["javac", "-cp", os.pathsep.join(start.jars()), "-d", folder, source])
        jpype = start.connect()
        jpype.addClassPath(folder)
        jpype.JClass("dflow.internal.cpu.FixedPlans")


@contextlib.contextmanager
def planned(plan, threads=None, precision="float32"):
    """A scope with the plan. Those that are opened meanwhile, as by `fit`, have it too."""
    call = bridge.call

    def redirected(name, *arguments):
        if name == "open" and plan != "chosen":
            device, threads, precision = arguments
            assert device == "cpu"
            load_fixed_plans()
            return call("cpu.FixedPlans.open", threads, precision, *FIXED[plan])
        return call(name, *arguments)

    with (
        mock.patch.object(bridge, "call", redirected),
        d.scope(threads=threads, precision=precision) as scope,
    ):
        yield scope
