"""Compiles the C kernels for some platforms. Maven runs this, and puts each library in a jar.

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
WORK = HERE.parent / "native/target/kernels"

# The licences of what the compiler links in.
NOTICES = HERE.parent / "notices"
LICENSES = ["Zig.txt", "musl.txt", "MinGW-w64.txt"]

# By JavaCPP's name for a platform: the compiler's name for it, and the library's file.
PLATFORMS = {
    "linux-x86_64": ("x86_64-linux-gnu.2.17", "libdflow.so"),
    "linux-arm64": ("aarch64-linux-gnu.2.17", "libdflow.so"),
    "macosx-arm64": ("aarch64-macos.15.0", "libdflow.dylib"),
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
    folder = library.parent

    def compile_kernels(name: str, cpu: str, lanes: int) -> Path:
        result = folder / f"{name}.o"
        options = [f"-mcpu={cpu}", f"-DNAME={name}", f"-DLANES={lanes}", "-c"]
        subprocess.run(
            [*command, *options, SOURCES / "kernels/kernels.c", "-o", result], check=True
        )
        return result

    with ThreadPoolExecutor(os.cpu_count()) as pool:
        objects = list(pool.map(lambda each: compile_kernels(*each), BUILDS[target.split("-")[0]]))
    # Away from the JDK, jni.h finds our jni_md.h.
    shutil.copyfile(java_home / "include/jni.h", folder / "jni.h")
    inputs = [*sorted(SOURCES.glob("*.c")), *objects]
    shared = ["-mcpu=baseline", "-shared", f"-I{folder}", f"-I{SOURCES}"]
    if "macos" in target:  # The library would otherwise be named after the folder of this build.
        shared.append(f"-Wl,-install_name,@rpath/{library.name}")
    subprocess.run([*command, *shared, *inputs, "-o", library], check=True)


def up_to_date(platform: str, java_home: Path) -> Path:
    """A platform's library, compiled again if a source has changed."""
    target, name = PLATFORMS[platform]
    sources = [Path(__file__), *sorted(SOURCES.rglob("*.[ch]"))]
    digest = hashlib.sha256(b"".join(map(Path.read_bytes, sources))).hexdigest()
    stamp, library = WORK / platform / "sources.sha256", WORK / platform / name
    if not stamp.exists() or stamp.read_text("utf-8") != digest:
        library.parent.mkdir(parents=True, exist_ok=True)
        build(target, java_home, library)
        stamp.write_text(digest, "utf-8")
    return library


def platform_list(text: str) -> list[str]:
    names = list(dict.fromkeys(text.replace(",", " ").split()))
    if not names or not set(names) <= set(PLATFORMS):
        raise argparse.ArgumentTypeError(f"expected some of {', '.join(PLATFORMS)}, got {text!r}")
    return names


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("platforms", type=platform_list, help="separated by commas")
    parser.add_argument("java_home", type=Path)
    parser.add_argument("output", type=Path, help="receives a folder for each platform's jar")
    options = parser.parse_args()
    shutil.rmtree(options.output, ignore_errors=True)
    for platform in options.platforms:
        jar = options.output / platform
        for folder, files in {
            f"dflow/internal/native/{platform}": [up_to_date(platform, options.java_home)],
            "META-INF/dflow-notices": [NOTICES / "dflow-native.txt"],
            "META-INF/dflow-notices/licenses": [NOTICES / "licenses" / name for name in LICENSES],
        }.items():
            (jar / folder).mkdir(parents=True)
            for file in files:
                shutil.copy(file, jar / folder)


if __name__ == "__main__":
    main()
