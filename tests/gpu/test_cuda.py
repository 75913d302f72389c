"""The GPU backend on a machine that may have no GPU. Each case has a process of its own."""

import ctypes.util
import os
import sys
import sysconfig
import venv
from importlib.metadata import distribution

import pytest
from packaging.requirements import Requirement
from support import ROOT, run_command, run_python, simulated_gpu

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
def test_the_benchmark_agrees_with_pytorch_on_the_cpu():
    options = ["--device=cpu", "--rounds=1", "--only", "step", "ragged"]
    output = run_command([sys.executable, "benchmarks/gpu.py", *options], cwd=ROOT)
    assert (output.count("| step |"), output.count("| ragged |")) == (2, 4)


def requirements(name):
    """An installed distribution, and all that it needs."""
    found = distribution(name)
    yield found
    for needed in map(Requirement, found.requires or ()):
        if needed.marker is None or needed.marker.evaluate({"extra": ""}):
            yield from requirements(needed.name)


def environment_of(folder, names):
    """The Python of a new environment, which has only these distributions and what they need."""
    venv.create(folder, symlinks=True)
    packages = next(folder.glob("lib/*/site-packages"))
    for each in {found.name: found for name in names for found in requirements(name)}.values():
        for top in {file.parts[0] for file in each.files} - {"..", "__pycache__"}:
            if not (packages / top).exists():
                (packages / top).symlink_to(each.locate_file(top))
    return folder / "bin/python"


@pytest.mark.heavy
def test_every_stage_of_the_bundle_on_the_simulated_gpu(tmp_path):
    """This is also where a sample of the contract suite runs on the simulation."""
    bundle, version = tmp_path / "bundle", sysconfig.get_python_version()
    build = ROOT / "jvm/cudnn/bundle/build.py"
    run_command([sys.executable, build, f"--folder={bundle}", f"--python={version}"])
    installed = ["numpy", "scipy", "toolz", "pytest", "torch"]
    env = {
        "PYTHON": environment_of(tmp_path / "environment", installed),
        "PATH": os.defpath,
        "HOME": tmp_path,
        "OMP_WAIT_POLICY": "passive",
        "LD_PRELOAD": simulated_gpu.build(),
        "PYTEST_ADDOPTS": "--sample=4",
    }
    options = ["--peer-device=cpu", "--rounds=1", "--only", "step"]
    output = run_command([bundle / "check", *options], env=env)
    assert f"at {bundle}" in output and "Simulated GPU" in output
    assert " passed" in output and output.count("| step |") == 2
