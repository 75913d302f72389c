"""Builds every shipped module, and lays the results out as a Maven repository.

Maven only packages, so nothing of dflow's enters the local repository in ~/.m2.
"""

import argparse
import hashlib
import os
import runpy
import shutil
import subprocess
import sys
from pathlib import Path
from xml.etree import ElementTree

JVM = Path(__file__).resolve().parent
KERNELS = runpy.run_path(str(JVM / "cpu/build_kernels.py"))
PARENT = ElementTree.parse(JVM / "pom.xml")
VERSION = PARENT.findtext("{*}version")

# The artifacts that have a jar for each platform.
NATIVE = [
    ("dflow", "dflow-native", "${project.version}"),
    ("org.bytedeco", "javacpp", "${javacpp.version}"),
    ("org.bytedeco", "dnnl", "${dnnl.version}"),
    ("org.bytedeco", "opencl", "${opencl.version}"),
]

PLATFORM_POM = """\
<?xml version="1.0" encoding="UTF-8"?>
<project xmlns="http://maven.apache.org/POM/4.0.0">
  <modelVersion>4.0.0</modelVersion>
  <parent>
    <groupId>dflow</groupId>
    <artifactId>dflow-parent</artifactId>
    <version>{version}</version>
  </parent>
  <artifactId>dflow-platform</artifactId>
  <packaging>pom</packaging>
  <description>The CPU backend's native code for {platforms}.</description>
  <dependencies>
{dependencies}  </dependencies>
</project>
"""

DEPENDENCY = """\
    <dependency>
      <groupId>{}</groupId>
      <artifactId>{}</artifactId>
      <version>{}</version>
      <classifier>{}</classifier>
    </dependency>
"""


def modules() -> list[Path]:
    """All but those of the profile `peers`, which hold only tests."""
    tests = PARENT.findall(".//{*}profile[{*}id='peers']//{*}module")
    shipped = [each for each in PARENT.iterfind(".//{*}module") if each not in tests]
    return [JVM, *(JVM / str(each.text) for each in shipped)]


def artifact(module: Path) -> str:
    return ElementTree.parse(module / "pom.xml").findtext("{*}artifactId", "")


def jars(module: Path) -> list[Path]:
    return sorted(module.glob(f"target/{artifact(module)}-{VERSION}*.jar"))


def package(platforms: list[str]) -> None:
    maven = shutil.which("mvn")
    if maven is None:
        sys.exit("Building dflow needs Maven and a JDK 17+, and mvn is not on PATH.")
    for module in modules():
        for jar in jars(module):
            jar.unlink()  # An earlier build may have had other platforms.
    options = ["--batch-mode", "--quiet", "--activate-profiles=repository", "-Dmaven.test.skip"]
    options += [f"-Dkernel.platforms={','.join(platforms)}", f"-Ddflow.platform={platforms[0]}"]
    options.append(f"-Dpython={sys.executable}")
    # Maven's run is too short for the optimizing compiler to pay.
    environment = {"MAVEN_OPTS": "-XX:TieredStopAtLevel=1", **os.environ}
    if status := subprocess.run([maven, *options, "package"], cwd=JVM, env=environment).returncode:
        sys.exit(status)


def platform_pom(platforms: list[str]) -> str:
    """dflow-platform is written here, so that it names just the platforms that were built."""
    dependencies = "".join(DEPENDENCY.format(*each, name) for name in platforms for each in NATIVE)
    return PLATFORM_POM.format(
        version=VERSION, platforms=", ".join(platforms), dependencies=dependencies
    )


def publish(repository: Path, name: str, pom: bytes, files: list[Path]) -> None:
    folder = repository / f"dflow/{name}/{VERSION}"
    shutil.rmtree(folder, ignore_errors=True)
    folder.mkdir(parents=True)
    contents = {f"{name}-{VERSION}.pom": pom} | {file.name: file.read_bytes() for file in files}
    for file, content in contents.items():
        (folder / file).write_bytes(content)
        (folder / f"{file}.sha1").write_text(hashlib.sha1(content).hexdigest(), "ascii")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("repository", type=Path)
    parser.add_argument(
        "--platforms",
        type=KERNELS["platform_list"],
        default=list(KERNELS["PLATFORMS"]),
        help="separated by commas; by default, all",
    )
    options = parser.parse_args()
    package(options.platforms)
    for module in modules():
        pom = (module / "pom.xml").read_bytes()
        publish(options.repository, artifact(module), pom, jars(module))
    publish(options.repository, "dflow-platform", platform_pom(options.platforms).encode(), [])
    print(f"{options.repository} holds dflow {VERSION} for {', '.join(options.platforms)}.")


if __name__ == "__main__":
    main()
