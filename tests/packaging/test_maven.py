"""The Maven repository folder, and programs that are built from it on other platforms."""

import os
import re
import zipfile
import zlib
from pathlib import Path

import pytest
from support import ROOT, run_command
from support.documented import blocks
from support.maven import HOST, PLATFORMS, Project, repository

pytestmark = pytest.mark.heavy

EXAMPLE = ROOT / "examples/java"
ALARM = "sensor 7 is off at time 30"
SET_UP, EVERY_PLATFORM = blocks(ROOT / "docs/maven.md", "xml")
(OTHER,) = set(PLATFORMS) - {HOST}
ON_A_MAC = "'-Dos.name=Mac OS X' -Dos.arch=aarch64"
ON_THE_OTHER = f"-Dos.arch={'aarch64' if OTHER == 'linux-arm64' else 'amd64'}"
WITH_AN_API = ["core", "dnnl", "spark", "flink", "kafka-streams", "interop"]


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    return repository(tmp_path_factory) / "dflow"


@pytest.fixture(scope="module")
def project(tmp_path_factory):
    built = Project(EXAMPLE, tmp_path_factory)
    built.classpath("compile")
    return built


def jar(folder, module, classifier=""):
    (file,) = folder.glob(f"dflow-{module}/*/*[0-9]{classifier and '-'}{classifier}.jar")
    return zipfile.ZipFile(file)


def native_jars(classpath):
    found = (re.fullmatch(r"(.+?)-\d.*?-([a-z]+-\w+)\.jar", Path(each).name) for each in classpath)
    return {match.groups() for match in found if match}


def needed_on(*platforms):
    names = ("dflow-native", "javacpp", "dnnl", "opencl")
    return {(name, platform) for name in names for platform in platforms}


def run_example(classpath, *options):
    return run_command(["java", *options, "-cp", os.pathsep.join(classpath), "sensors.Monitor"])


def test_the_page_shows_the_examples_pom():
    assert "".join(SET_UP.split()) in "".join((EXAMPLE / "pom.xml").read_text("utf-8").split())


def test_the_bom_names_every_artifact(folder):
    (bom,) = folder.glob("dflow-bom/*/*.pom")
    named = set(re.findall(r"<artifactId>(.*?)<", bom.read_text("utf-8")))
    modules = {f"dflow-{pom.parent.name}" for pom in ROOT.glob("jvm/*/pom.xml")}
    modules -= {"dflow-peers", "dflow-engine-tests"}
    assert named == {each.name for each in folder.iterdir()}
    assert named == modules | {"dflow-parent", "dflow-platform"}


@pytest.mark.parametrize("module", [*WITH_AN_API, "cpu", "cudnn"])
def test_sources(folder, module):
    root = ROOT / "jvm" / module / "src/main/java"
    sources = {str(file.relative_to(root)) for file in root.rglob("*.java")}
    assert sources and sources <= set(jar(folder, module, "sources").namelist())


@pytest.mark.parametrize("module", WITH_AN_API)
def test_javadoc_has_the_api_alone(folder, module):
    root = ROOT / "jvm" / module / "src/main/java"
    packages = {str(file.parent.relative_to(root)) for file in root.rglob("*.java")}
    pages = map(Path, jar(folder, module, "javadoc").namelist())
    documented = {str(page.parent) for page in pages if page.name == "package-summary.html"}
    assert documented == {name for name in packages if not name.startswith("dflow/internal")}


@pytest.mark.parametrize("module", ["core", "cpu", "cudnn", "native"])
def test_a_jar_has_its_notice_and_the_licences_that_it_names(folder, module):
    archive = jar(folder, module, HOST if module == "native" else "")
    notice = f"dflow-{module}.txt"
    licences = re.findall(r"licenses/\S+\.txt", (ROOT / "jvm/notices" / notice).read_text("utf-8"))
    assert licences
    for name in (notice, *licences):
        shipped = archive.read(f"META-INF/dflow-notices/{name}")
        assert shipped == (ROOT / "jvm/notices" / name).read_bytes()


@pytest.mark.parametrize(
    ("platform", "cpu"), [("linux-x86_64", "X86-64"), ("linux-arm64", "AArch64")]
)
def test_a_library_exports_the_native_methods(folder, platform, cpu, tmp_path):
    name = f"dflow/internal/native/{platform}/libdflow.so"
    library = jar(folder, "native", platform).extract(name, tmp_path)
    listing = run_command(["readelf", "--wide", "--file-header", "--dyn-syms", library])
    source = (ROOT / "jvm/cpu/src/main/java/dflow/internal/cpu/Native.java").read_text("utf-8")
    methods = re.findall(r"static native \S+ (\w+)", source)
    exported = re.findall(r"GLOBAL +\w+ +\d+ (\S+)", listing)
    assert cpu in listing
    assert sorted(exported) == sorted(f"Java_dflow_internal_cpu_Native_{name}" for name in methods)


def test_a_mac_builds_for_this_machine(project):
    # A Linux JVM that claims to be on a Mac cannot open a socket.
    offline = ["--offline", "-Daether.offline.protocols=file"]
    with pytest.raises(AssertionError, match="dflow-native:jar:macosx-arm64"):
        project.classpath(*offline, machine=ON_A_MAC)  # The folder lacks the Mac's own.
    classpath = project.classpath(*offline, f"-Ddflow.platform={HOST}", machine=ON_A_MAC)
    assert native_jars(classpath) == needed_on(HOST)
    assert ALARM in run_example(classpath)


def test_another_platforms_jars_say_what_to_do_and_dflow_platform_does_it(project):
    classpath = project.classpath(machine=ON_THE_OTHER)
    assert native_jars(classpath) == needed_on(OTHER)
    advice = f"SetupException: .*-Ddflow.platform={HOST}.*dflow:dflow-platform"
    with pytest.raises(AssertionError, match=advice):
        run_example(classpath)
    with pytest.raises(AssertionError, match="dflow has no native code for linux-riscv64"):
        run_example(classpath, "-Dorg.bytedeco.javacpp.platform=linux-riscv64")

    start, end, rest = (EXAMPLE / "pom.xml").read_text("utf-8").rpartition("</dependencies>")
    (project.folder / "every.xml").write_text(start + EVERY_PLATFORM + end + rest, "utf-8")
    classpath = project.classpath("--file=every.xml", machine=ON_THE_OTHER)
    assert native_jars(classpath) == needed_on(*PLATFORMS)
    assert ALARM in run_example(classpath)


def test_several_class_loaders_in_one_jvm(folder, project, tmp_path):
    cache = f"-Dorg.bytedeco.javacpp.cachedir={tmp_path}"
    command = ["java", cache, Path(__file__).with_name("Loaders.java"), *project.classpath()]
    content = jar(folder, "native", HOST).read(f"dflow/internal/native/{HOST}/libdflow.so")
    library = tmp_path / f"dflow-{zlib.crc32(content)}/libdflow.so"
    library.parent.mkdir()

    # What Windows would have left long ago goes, and what another process has just made stays.
    old, new = library.with_name("copy-old"), library.with_name("copy-new")
    old.touch()
    new.touch()
    os.utime(old, (0, 0))
    assert run_command(command).count(ALARM) == 3
    assert set(library.parent.iterdir()) == {library, new}
