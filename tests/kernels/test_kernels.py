"""The C kernels by themselves, on random shapes: under the sanitizers, and as built for Arm."""

import platform
import runpy
import shutil
import sys
from concurrent.futures import ThreadPoolExecutor

import pytest
from support import ROOT, run_command

pytestmark = [
    pytest.mark.heavy,
    pytest.mark.skipif(sys.platform != "linux", reason="needs gcc's sanitizers and qemu-user"),
]

BUILD = runpy.run_path(str(ROOT / "jvm/cpu/build_kernels.py"))
LIBRARY = BUILD["SOURCES"]
CHECKS = [*(ROOT / "tests/kernels").glob("*.c"), LIBRARY / "commands.c", LIBRARY / "team.c"]
SANITIZERS = ["-fsanitize=address,undefined", "-fno-sanitize-recover=all"]


def build(compiler, lanes, folder):
    command = [*compiler, *BUILD["FLAGS"], f"-I{LIBRARY}", "-DNAME=checked", f"-DLANES={lanes}"]
    if lanes == 16:
        command += ["-include", ROOT / "tests/kernels/amx_model.h"]
    sources = [LIBRARY / "kernels/kernels.c", *CHECKS]
    objects = [folder / f"{source.stem}.o" for source in sources]
    with ThreadPoolExecutor(2) as pool:
        commands = ([*command, "-c", c, "-o", o] for c, o in zip(sources, objects, strict=True))
        list(pool.map(run_command, commands))
    run_command([*compiler, *objects, "-lm", "-lpthread", "-o", folder / "check"])
    return folder / "check"


def assert_agrees(command, cases, lanes):
    words = run_command([*command, str(cases)]).split()
    assert (int(words[0]), int(words[-2])) == (cases, lanes) and int(words[4]) > 1000 * cases


@pytest.mark.parametrize("lanes", [4, 8, 16])
def test_no_kernel_strays_on_any_number_of_lanes(tmp_path, lanes):
    """With no instructions named, 16 lanes run on any CPU, and partial vectors are checked too."""
    assert_agrees([build(["gcc", "-O1", *SANITIZERS], lanes, tmp_path)], 400, lanes)


def test_the_arm_build_under_an_emulator(tmp_path):
    native = platform.machine() == "aarch64"
    if not native and not shutil.which("qemu-aarch64"):
        pytest.skip("qemu-aarch64, of the package qemu-user, is not installed")
    ((_, cpu, lanes),) = BUILD["BUILDS"]["aarch64"]
    target = ["-target", "aarch64-linux-musl", f"-mcpu={cpu}", *BUILD["RELEASE"]]
    program = build([*BUILD["compiler"](), *target], lanes, tmp_path)
    assert_agrees([program] if native else ["qemu-aarch64", program], 60, lanes)
