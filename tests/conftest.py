import gc
import os
from pathlib import Path

import numpy as np
import pytest
from support import forced

import dflow as d


@pytest.fixture(scope="session")
def scope():
    with d.scope() as opened:
        yield opened


@pytest.fixture(params=["fused", "stepped in shares"])
def plan(request):
    """Runs a test on each of the CPU's paths, whatever its sizes would choose."""
    with forced(request.param):
        yield request.param


@pytest.fixture
def start():
    """The native memory in use, once earlier tests' garbage is gone."""
    gc.collect()
    return d.memory()


@pytest.fixture
def random():
    return np.random.default_rng(20)


@pytest.fixture(scope="session")
def reference_data():
    """The folder of test data that the project does not ship."""
    if not os.environ.get("DFLOW_TEST_DATA"):
        pytest.skip("DFLOW_TEST_DATA does not name the folder of reference data")
    return Path(os.environ["DFLOW_TEST_DATA"])
