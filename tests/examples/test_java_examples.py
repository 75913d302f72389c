"""The Java programs under examples/, built and run as their users would."""

import os
import re
from pathlib import Path

import pytest
from support import ROOT, run_command
from support.documented import blocks
from support.maven import Project
from support.serving import spark_environment

import dflow.spark

pytestmark = pytest.mark.heavy

FORECASTER = ROOT / "examples/java/src/main/resources/forecaster.safetensors"


def test_the_maven_project(tmp_path_factory):
    output = Project(ROOT / "examples/java", tmp_path_factory).maven("compile", "exec:java")
    assert re.findall(r"sensor \d+ is off at time \d+", output) == ["sensor 7 is off at time 30"]


def test_the_flink_guide(tmp_path_factory, monkeypatch):
    page, project = ROOT / "docs/flink.md", Project(ROOT / "examples/flink", tmp_path_factory)
    monkeypatch.chdir(project.folder)
    source = "".join(Path("src/main/java/sensors/Alerts.java").read_text("utf-8").split())
    assert ["".join(part.split()) in source for part in blocks(page, "java")] == [True, True]
    (fit,), (commands,), (expected,) = (blocks(page, kind) for kind in ("python", "sh", "text"))
    exec(fit, {})
    build, run = commands.splitlines()
    project.maven(*build.split()[1:])
    assert run_command(["sh", "-c", run]) == expected
    assert not list(Path("target/lib").glob("flink-*"))


def test_the_spark_job_on_executor_processes(tmp_path):
    environment = {**os.environ, **spark_environment(tmp_path / "home")}
    jars = dflow.spark.jars()
    classpath = os.pathsep.join([*jars.split(","), "home/jars/*"])
    submit = ["home/bin/spark-submit", "--master", "local-cluster[2,1,1024]", "--jars", jars]
    submit += ["--conf", "spark.ui.enabled=false", "--conf", "spark.sql.shuffle.partitions=2"]
    for command in (
        [
            "javac",
            "-proc:none",
            "-cp",
            classpath,
            "-d",
            "classes",
            ROOT / "examples/spark/Forecast.java",
        ],
        ["jar", "--create", "--file", "forecast.jar", "-C", "classes", "."],
        [*submit, "--class", "Forecast", "forecast.jar", FORECASTER, tmp_path],
    ):
        output = run_command(command, cwd=tmp_path, env=environment)
    first, last = map(float, re.search(r"fell from (\S+) to (\S+)", output).groups())
    assert last < first / 4
    assert "800 of 800 streamed forecasts match" in output
