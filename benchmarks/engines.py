"""Keyed streams in Flink, Kafka Streams and Spark, beside the same jobs on ONNX Runtime."""

import argparse
import os
import subprocess
import tempfile
from pathlib import Path

import onnx_graphs
import pyspark
import serving
from workloads import WORKLOADS

import dflow as d

HERE = Path(__file__).parent
WORK = WORKLOADS["step"]
ENGINES = ("Flink", "Kafka", "Spark")
OPENED = ("lang", "lang.invoke", "net", "nio", "util", "util.concurrent")
HEADER = """
| engine | dflow, µs | by hand, µs | ratio | dflow, events/s | by hand, events/s | ratio |
|---|---|---|---|---|---|---|"""


def classpath(engine: str) -> str:
    own = serving.classpath()
    if engine == "Spark":
        return os.pathsep.join([own, str(Path(pyspark.__file__).parent / "jars/*")])
    return os.pathsep.join([own, *serving.test_jars("engine-tests")])


def race(engine: str, jars: str, windows: int, rounds: int) -> str:
    """The engine's rows of the table."""
    with tempfile.TemporaryDirectory() as folder:
        model = WORK.model("lstm")
        d.save(model, Path(folder, "lstm.safetensors"))
        Path(folder, "lstm.onnx").write_bytes(onnx_graphs.build(WORK, "lstm", model, 1, 1))
        sources = [HERE / f"engines/{name}.java" for name in ("Race", "OnnxCell", f"{engine}Race")]
        subprocess.run(["javac", "-proc:none", "-cp", jars, "-d", folder, *sources], check=True)
        command = [
            *("java", "-Xmx2g", "-cp", os.pathsep.join([folder, jars])),
            *(f"--add-opens=java.base/java.{name}=ALL-UNNAMED" for name in OPENED),
            "--add-opens=java.base/sun.nio.ch=ALL-UNNAMED",
            "--add-opens=java.base/sun.util.calendar=ALL-UNNAMED",
            *(f"-Dfolder={folder}", f"-Dwindows={windows}", f"-Drounds={rounds}", f"{engine}Race"),
        ]
        local = {"SPARK_LOCAL_IP": "127.0.0.1", "ORT_DISABLE_TELEMETRY": "1"}
        output = subprocess.check_output(command, cwd=folder, env=os.environ | local, text=True)
    return "\n".join(line for line in output.splitlines() if line.startswith("|"))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--only", nargs="+", choices=ENGINES, default=ENGINES)
    parser.add_argument("--windows", type=int, default=4, help="of 50,000 events; at least 2")
    parser.add_argument("--rounds", type=int, default=3)
    options = parser.parse_args()
    print(HEADER, flush=True)
    for engine in options.only:
        print(race(engine, classpath(engine), options.windows, options.rounds), flush=True)


if __name__ == "__main__":
    main()
