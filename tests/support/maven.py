"""Builds Maven projects as a user would, from the folder that `make maven-repository` writes."""

import os
import platform
import shutil
import sys
from pathlib import Path

from support import ROOT, run_command
from support.serving import MAVEN

HOST = "linux-arm64" if platform.machine() == "aarch64" else "linux-x86_64"
PLATFORMS = ["linux-x86_64", "linux-arm64"]


def repository(tmp_path_factory):
    """The repository folder, which is built once for all the processes of a test run."""
    import fcntl

    run = tmp_path_factory.getbasetemp()
    folder = (run.parent if "PYTEST_XDIST_WORKER" in os.environ else run) / "maven repository"
    with (ROOT / "jvm/pom.xml").open() as lock:  # The one that serving.built takes.
        fcntl.flock(lock, fcntl.LOCK_EX)
        if not folder.exists():
            draft = tmp_path_factory.mktemp("draft")
            settings = [f"PYTHON={sys.executable}", f"PLATFORMS={','.join(PLATFORMS)}"]
            run_command(["make", "maven-repository", f"REPOSITORY={draft}", *settings], cwd=ROOT)
            draft.rename(folder)
    return folder


class Project:
    """A copy of a project whose pom takes the repository's URL from `dflow.repository`.

    Its local repository links to the user's for every group but dflow. So little is downloaded
    twice, and no dflow is read from there or left there.
    """

    def __init__(self, source, tmp_path_factory):
        self.folder = tmp_path_factory.mktemp("project")
        ignored = shutil.ignore_patterns("target")
        shutil.copytree(source, self.folder, ignore=ignored, dirs_exist_ok=True)
        url = repository(tmp_path_factory).as_uri()
        local = tmp_path_factory.mktemp("local")
        for group in Path.home().glob(".m2/repository/*"):
            if group.name != "dflow":
                (local / group.name).symlink_to(group)
        self.options = [f"-Dmaven.repo.local={local}", f"-Ddflow.repository={url}"]

    def maven(self, *arguments, machine=""):
        """The output of a Maven run that must succeed.

        `machine` holds the JVM's -Dos.name and -Dos.arch, which Maven reads before its arguments.
        """
        environment = {**os.environ, "JDK_JAVA_OPTIONS": f"-XX:TieredStopAtLevel=1 {machine}"}
        return run_command([*MAVEN, *self.options, *arguments], cwd=self.folder, env=environment)

    def classpath(self, *arguments, machine=""):
        """The project's classes and the jars that they need, after a Maven run with these."""
        listing = self.folder / "target/classpath.txt"
        goal = "org.apache.maven.plugins:maven-dependency-plugin:3.8.1:build-classpath"
        options = ["-DincludeScope=runtime", f"-Dmdep.outputFile={listing}"]
        self.maven(*arguments, goal, *options, machine=machine)
        return [str(self.folder / "target/classes"), *listing.read_text("utf-8").split(os.pathsep)]
