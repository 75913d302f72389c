"""Compiles the C kernels for this machine's platform. Maven runs this, and puts them in the jar.

The compiler is the one in the `ziglang` package, so none has to be installed.
"""

import argparse
import hashlib
import importlib.util
import os
import re
import shutil
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

HERE = Path(__file__).resolve().parent
SOURCES = HERE / "src/main/c"
WORK = HERE / "target/kernels"

# By JavaCPP's name for a platform: the compiler's name for it, and the library's file.
PLATFORMS = {
    "linux-x86_64": ("x86_64-linux-gnu.2.17", "libdflow.so"),
    "linux-arm64": ("aarch64-linux-gnu.2.17", "libdflow.so"),
    "macosx-arm64": ("aarch64-macos", "libdflow.dylib"),
    "windows-x86_64": ("x86_64-windows-gnu", "dflow.dll"),
}

# The builds that jni.c chooses among: each one's name, CPU and lanes.
BUILDS = {
    "x86_64": [("baseline", "x86_64", 4), ("avx2", "x86_64_v3", 8), ("avx512", "x86_64_v4", 16)],
    "aarch64": [("neon", "baseline", 4)],
}

FLAGS = [
    *("-std=gnu11", "-Wall", "-Wextra", "-Werror", "-Wno-psabi"),
    *("-fno-strict-aliasing", "-fno-math-errno", "-ffp-contract=fast"),
]
RELEASE = ["-O2", "-g0", "-fPIC", "-fvisibility=hidden"]


def compiler() -> list[str]:
    """pip's builds bring ziglang with them. When Maven runs alone, this installs it."""
    if importlib.util.find_spec("ziglang") is None:
        folder = WORK / "compiler"
        if not (folder / "ziglang").exists():
            project = (HERE.parents[1] / "pyproject.toml").read_text("utf-8")
            pinned = re.findall(r"ziglang==[\d.]+", project)[0]
            pip = [sys.executable, "-m", "pip", "install", "--quiet", "--no-compile"]
            subprocess.run([*pip, f"--target={folder}", pinned], check=True)
        return [sys.executable, str(folder / "ziglang"), "cc"]
    return [sys.executable, "-m", "ziglang", "cc"]


def build(target: str, java_home: Path, library: Path) -> None:
    command = [*compiler(), "-target", target, *FLAGS, *RELEASE]

    def compile_kernels(name: str, cpu: str, lanes: int) -> Path:
        result = WORK / f"{name}.o"
        options = [f"-mcpu={cpu}", f"-DNAME={name}", f"-DLANES={lanes}", "-c"]
        subprocess.run(
            [*command, *options, SOURCES / "kernels/kernels.c", "-o", result], check=True
        )
        return result

    with ThreadPoolExecutor(os.cpu_count()) as pool:
        objects = list(pool.map(lambda each: compile_kernels(*each), BUILDS[target.split("-")[0]]))
    headers = [f"-I{path.parent}" for path in (java_home / "include").rglob("jni*.h")]
    inputs = [*sorted(SOURCES.glob("*.c")), *objects]
    shared = ["-mcpu=baseline", "-shared", *headers]
    subprocess.run([*command, *shared, *inputs, "-o", library], check=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("platform", choices=PLATFORMS)
    parser.add_argument("java_home", type=Path)
    parser.add_argument("classes", type=Path, help="the folder that becomes the jar")
    options = parser.parse_args()
    target, name = PLATFORMS[options.platform]
    sources = [Path(__file__), *sorted(SOURCES.rglob("*.[ch]"))]
    digest = hashlib.sha256(b"".join(map(Path.read_bytes, sources))).hexdigest()
    stamp, library = WORK / f"{options.platform}.sha256", WORK / name
    if not stamp.exists() or stamp.read_text("utf-8") != digest:
        WORK.mkdir(parents=True, exist_ok=True)
        build(target, options.java_home, library)
        stamp.write_text(digest, "utf-8")
    folder = options.classes / "dflow/internal/cpu" / options.platform
    folder.mkdir(parents=True, exist_ok=True)
    shutil.copy(library, folder)


if __name__ == "__main__":
    main()
