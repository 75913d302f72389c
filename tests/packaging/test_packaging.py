"""The package as users install it, run outside the checkout with no Java in sight."""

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


def test_the_built_wheel(repository, tmp_path):
    run_command([sys.executable, "-m", "pip", "wheel", "--no-deps", "-w", tmp_path, repository])
    (wheel,) = tmp_path.glob("dflow-*.whl")
    names = zipfile.ZipFile(wheel).namelist()
    assert "-none-any" not in wheel.name
    assert sum("/jars/dnnl-" in name for name in names) == 2
    assert all(name.startswith(("dflow/", "dflow-")) for name in names)
    install_and_run(wheel, tmp_path)


def test_a_git_url(repository, tmp_path):
    install_and_run(f"git+{repository.as_uri()}", tmp_path)
