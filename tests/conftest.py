import gc
import math
import os
import signal
import sys
from pathlib import Path
from random import Random

import numpy as np
import pytest
from support import simulated_gpu
from support.plans import planned
from toolz import groupby

import dflow as d
from dflow._running.scope import Scope

# ONNX Runtime would otherwise report its use over the network.
os.environ["ORT_DISABLE_TELEMETRY"] = "1"

# A shell's background job ignores Ctrl-C, and the processes that tests start would inherit that.
signal.signal(signal.SIGINT, signal.default_int_handler)

# What every backend must pass. With --device, these run on it in place of the CPU.
TOPICS = """arithmetic attention crf data expressions generate golden initial inner_shapes layers
linear_recurrences losses missing ops_cudnn ops_gru_cell own_loops own_losses ragged scan scope
streams training within"""
CONTRACT = {f"test_{topic}.py" for topic in TOPICS.split()}

# The files that need a GPU, and the devices that serve.
GPU_ONLY = {"test_gpu.py": ("cuda", "simulated"), "test_gpu_simulated.py": ("simulated",)}


def pytest_addoption(parser):
    parser.addoption(
        "--device",
        choices=("cpu", "cuda", "simulated"),
        default="cpu",
        help="run the backend contract suite on a GPU, or on the simulated one",
    )
    parser.addoption(
        "--sample",
        type=int,
        default=1,
        metavar="N",
        help="run one in N of each parametrised test's cases, and at least one",
    )


def pytest_configure(config):
    config.addinivalue_line("markers", "cpu: is about the CPU, so --device leaves it out")
    config.addinivalue_line("markers", "hardware: is too much work for the simulated GPU")
    if config.option.device == "cuda" and simulated_gpu.preloaded():
        config.option.device = "simulated"
    if config.option.device == "simulated":
        simulated_gpu.load()


def pytest_ignore_collect(collection_path, config):
    name, device = collection_path.name, config.option.device
    if name in GPU_ONLY:
        return device not in GPU_ONLY[name]
    return (device != "cpu" and name.startswith("test_") and name not in CONTRACT) or None


def pytest_collection_modifyitems(config, items):
    if config.option.device != "cpu":
        items[:] = [item for item in items if not item.get_closest_marker("cpu")]
    if config.option.device == "simulated":
        items[:] = [item for item in items if not item.get_closest_marker("hardware")]
    if config.option.sample > 1:
        kept = set()
        for cases in groupby(lambda item: item.nodeid.partition("[")[0], items).values():
            # A stride would always meet the same value of the innermost parameter.
            kept.update(Random(0).sample(cases, math.ceil(len(cases) / config.option.sample)))
        items[:] = [item for item in items if item in kept]


@pytest.fixture(scope="session")
def device(request):
    return "cpu" if request.config.option.device == "cpu" else "cuda"


@pytest.fixture(autouse=True)
def _on_device(request, device, monkeypatch):
    """Sends the scopes that a contract test opens, as `fit` does, to the device under test."""
    if device != "cpu" and request.path.name in CONTRACT:
        original = Scope.__init__
        monkeypatch.setattr(Scope, "__init__", lambda self, _, *rest: original(self, device, *rest))
    yield
    if request.config.option.device == "simulated":
        controls = simulated_gpu.controls()
        violations, controls.violations = controls.violations, 0
        assert violations == 0, "The simulated GPU's rules were broken: see the captured stderr."


@pytest.fixture(scope="session")
def shared_scope(device):
    with d.scope(device=device) as opened:
        yield opened


@pytest.fixture(params=["fused", pytest.param("stepped in shards", marks=pytest.mark.cpu)])
def plan(request, device, shared_scope):
    """Runs a test on each of the CPU's paths, whatever its sizes would choose. It is a scope."""
    if device == "cpu":
        with planned(request.param) as opened:
            yield opened
    else:
        yield shared_scope


@pytest.fixture
def scope(request, shared_scope):
    return request.getfixturevalue("plan") if "plan" in request.fixturenames else shared_scope


@pytest.fixture
def start():
    """The native memory in use, once earlier tests' garbage is gone."""
    gc.collect()
    return d.memory()


@pytest.fixture
def engine(scope):
    return d.dnnl.engine(scope)


@pytest.fixture
def torch():
    import torch

    return torch


@pytest.fixture
def random():
    return np.random.default_rng(20)


@pytest.fixture(scope="session")
def reference_data():
    """The folder of test data that the project does not ship."""
    if not os.environ.get("DFLOW_TEST_DATA"):
        pytest.skip("DFLOW_TEST_DATA does not name the folder of reference data")
    return Path(os.environ["DFLOW_TEST_DATA"])


@pytest.fixture
def tmp_path(tmp_path_factory):
    """Not named after the test, whose words would then be in any message that names a file."""
    return tmp_path_factory.mktemp("t")


@pytest.fixture
def in_a_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("MPLBACKEND", "agg")
    yield
    if pyplot := sys.modules.get("matplotlib.pyplot"):
        pyplot.close("all")


@pytest.fixture(scope="session")
def flowstate_weights():
    """Downloads them, unless they are in the cache."""
    try:
        d.pretrained.flowstate(season=1, horizon=1)
    except d.SetupError as error:
        pytest.skip(str(error))
