"""The package as users install it, run outside the checkout with no Java in sight."""

import os
import re
import shutil
import sys
import zipfile

import pytest
from support import ROOT, run_command

pytestmark = pytest.mark.heavy


@pytest.fixture(scope="module")
def repository(tmp_path_factory):
    """A fresh git repository of the working tree's sources."""
    folder = tmp_path_factory.mktemp("source tree")
    listed = run_command(["git", "ls-files", "-co", "--exclude-standard"], cwd=ROOT).splitlines()
    for name in filter(lambda name: (ROOT / name).exists(), listed):
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        shutil.copy(ROOT / name, folder / name)
    git = ["git", "-c", "user.name=test", "-c", "user.email=test@example.invalid"]
    for arguments in (["init"], ["add", "."], ["commit", "-m", "Sources"]):
        run_command([*git, *arguments], cwd=folder)
    return folder


def install_and_run(requirement, folder):
    run_command([sys.executable, "-m", "venv", folder / "an énv"])
    python = folder / "an énv" / "bin" / "python"
    run_command([python, "-m", "pip", "install", requirement])
    bare = {
        "cwd": folder,
        "env": {"PATH": str(python.parent), "HOME": str(folder), "LANG": "C.UTF-8"},
    }
    assert f"at {folder}" in run_command([python, "-m", "dflow", "doctor"], **bare)
    shutil.copytree(ROOT / "examples", folder / "examples")
    assert "predicted the same" in run_command([python, "examples/vowels.py"], **bare)


@pytest.fixture(scope="module")
def wheel(repository, tmp_path_factory):
    """Built from a git URL, as `pip install` builds it, in a folder with a space in its name."""
    folder = tmp_path_factory.mktemp("a build")
    command = [sys.executable, "-m", "pip", "wheel", "--no-deps", "-w", folder]
    run_command([*command, f"git+{repository.as_uri()}"], env={**os.environ, "TMPDIR": str(folder)})
    (built,) = folder.glob("dflow-*.whl")
    return built


def test_what_the_wheel_holds(wheel):
    names = zipfile.ZipFile(wheel).namelist()
    assert "-none-any" not in wheel.name
    assert sum("/jars/dnnl-" in name for name in names) == 2
    assert sum("/jars/dflow-native-" in name for name in names) == 1
    assert all(name.startswith(("dflow/", "dflow-")) for name in names)


def test_the_wheel_has_a_notice_for_each_library(wheel):
    archive = zipfile.ZipFile(wheel)
    shipped = {
        name.partition(".dist-info/licenses/")[2]: archive.read(name)
        for name in archive.namelist()
        if ".dist-info/licenses/" in name
    }
    notices = (ROOT / "jvm/notices").rglob("*.txt")
    assert shipped == {str(file.relative_to(ROOT)): file.read_bytes() for file in notices}
    libraries = set(re.findall(r"/jars/(?!dflow-)(.+?)-\d", "\n".join(archive.namelist())))
    assert libraries == set(re.findall(r"Maven: [\w.]+:([\w-]+)", str(shipped)))


def test_the_installed_wheel(wheel, tmp_path):
    install_and_run(wheel, tmp_path)
