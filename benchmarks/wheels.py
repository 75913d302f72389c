"""Others' models, from the wheels that they publish."""

import subprocess
import sys
import zipfile
from pathlib import Path


def unpacked(requirement: str, folder: Path) -> Path:
    """Downloads a wheel and unpacks it in an empty folder. Nothing is installed."""
    options = ["--quiet", "--no-deps", "--only-binary=:all:", "--dest", str(folder)]
    subprocess.run([sys.executable, "-m", "pip", "download", *options, requirement], check=True)
    with zipfile.ZipFile(next(folder.glob("*.whl"))) as wheel:
        wheel.extractall(folder)
    return folder
