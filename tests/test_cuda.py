"""The GPU backend on a machine that may have no GPU. Each case has a process of its own."""

import ctypes.util
import os
import subprocess
import sys
import tarfile

import pytest
from support import ROOT, run_command, run_python

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="CUDA needs Linux")
without_driver = pytest.mark.skipif(
    ctypes.util.find_library("cuda") is not None, reason="NVIDIA's driver is installed"
)
OPEN = """
try:
    d.scope(device="cuda")
except d.SetupError as error:
    print(error)
"""


@pytest.fixture
def empty_driver(tmp_path):
    """An environment whose libcuda.so.1 has no functions, which lets the real libraries load."""
    library = tmp_path / "libcuda.so.1"
    run_command(["g++", "-shared", "-xc", os.devnull, "-Wl,-soname,libcuda.so.1", "-o", library])
    return {**os.environ, "LD_LIBRARY_PATH": str(tmp_path)}


@without_driver
def test_the_cpu_loads_nothing_of_nvidias_and_a_missing_driver_is_named():
    work = "d.predict(d.init(d.lstm(2)(d.sequence(3))), np.ones((1, 2, 3)))\n"
    libraries = "print([line for line in open('/proc/self/maps') if 'libcu' in line])\n"
    loaded, first, again = run_python(work + libraries + OPEN + OPEN + work).splitlines()
    assert loaded == "[]"
    assert "libcuda.so.1 was not found" in first and "580" in first and again == first


@pytest.mark.heavy
def test_the_real_libraries_load_and_see_that_the_driver_is_empty(empty_driver):
    assert "libcuda.so.1 that was found is not a working one" in run_python(OPEN, env=empty_driver)


@pytest.mark.heavy
@pytest.mark.skipif(ctypes.util.find_library("cudart") is not None, reason="the system has CUDA")
def test_missing_libraries_are_named(empty_driver):
    output = run_python("import sys\nsys.modules['nvidia'] = None\n" + OPEN, env=empty_driver)
    assert "needs libcudart.so.13, which was not found" in output and "[cuda]" in output


@pytest.mark.heavy
def test_the_contract_suite_on_the_simulated_gpu():
    run_command([sys.executable, "-m", "pytest", "tests", "--device=simulated", "-q"], cwd=ROOT)


@pytest.mark.heavy
def test_the_benchmark_agrees_with_pytorch_on_the_cpu():
    options = ["--device=cpu", "--rounds=1", "--only", "step", "ragged"]
    output = run_command([sys.executable, "benchmarks/gpu.py", *options], cwd=ROOT)
    assert (output.count("| step |"), output.count("| ragged |")) == (2, 4)


@pytest.mark.heavy
@without_driver
@pytest.mark.skipif(sys.version_info[:2] != (3, 12), reason="the bundle is for Python 3.12")
def test_the_bundle_runs_up_to_the_missing_driver(tmp_path):
    run_command([sys.executable, ROOT / "jvm/cudnn/bundle/build.py"])
    with tarfile.open(ROOT / "dist/dflow-gpu.tar.xz") as archive:
        archive.extractall(tmp_path, filter="tar")
    env = {"PYTHON": sys.executable, "PATH": os.defpath, "HOME": str(tmp_path)}
    result = subprocess.run(tmp_path / "dflow-gpu/check", env=env, capture_output=True, text=True)
    assert f"at {tmp_path}" in result.stdout
    assert result.returncode == 1 and "libcuda.so.1 was not found" in result.stderr
