"""Builds the JVM layer with Maven, and puts its jars in the wheel."""

import platform
import shutil
import subprocess
import sys
from pathlib import Path
from typing import Any

from hatchling.builders.hooks.plugin.interface import BuildHookInterface

JARS = "dflow/_jvm/jars"

# The oneDNN presets need glibc 2.34, or macOS 15.
PLATFORM_TAGS = {
    ("Linux", "x86_64"): "manylinux_2_34_x86_64",
    ("Linux", "aarch64"): "manylinux_2_34_aarch64",
    ("Darwin", "arm64"): "macosx_15_0_arm64",
    ("Windows", "AMD64"): "win_amd64",
}


class MavenHook(BuildHookInterface):  # type: ignore[type-arg]
    def initialize(self, version: str, build_data: dict[str, Any]) -> None:
        machine = (platform.system(), platform.machine())
        if machine not in PLATFORM_TAGS:
            raise RuntimeError(f"There is no oneDNN build for {machine}: {list(PLATFORM_TAGS)}.")
        maven = shutil.which("mvn")
        if maven is None:
            raise RuntimeError("Building dflow needs Maven and a JDK 17+, and mvn is not on PATH.")
        root = Path(self.root)
        shutil.rmtree(root / JARS, ignore_errors=True)
        options = ["--batch-mode", "--quiet", "-Dmaven.test.skip", f"-Dwheel.jars={root / JARS}"]
        options.append(f"-Dpython={sys.executable}")  # This one has the C compiler.
        subprocess.run([maven, *options, "package"], cwd=root / "jvm", check=True)
        build_data["artifacts"].append(f"/{JARS}/*.jar")
        build_data["pure_python"] = False
        build_data["tag"] = f"py3-none-{PLATFORM_TAGS[machine]}"
