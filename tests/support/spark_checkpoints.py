"""The queries in fixtures/spark-checkpoints-1.tar.xz.

Run as a script in an empty folder, with release 72b9835 and Spark 4.0, this wrote that archive.
"""

import json
import shutil
from pathlib import Path

import dflow as d
import dflow.spark

FIXTURES = Path(__file__).parents[1] / "fixtures"
CASE = json.loads((FIXTURES / "stream-1.json").read_text("utf-8"))


def unpack(folder):
    """A checkpoint names its source's files, which now lie in this folder."""
    shutil.unpack_archive(FIXTURES / "spark-checkpoints-1.tar.xz", folder)
    for log in folder.glob("*/checkpoint/sources/0/[0-9]"):
        log.write_text(log.read_text("utf-8").replace("/queries/", f"{folder}/"), "utf-8")


def run(spark, model, folder, steps, delay, columns=("key", "time", "x")):
    """Gives the query some more steps of each sequence, and returns its new rows."""
    folder = Path(folder, "waiting" if delay else "at-once")
    (folder / "events").mkdir(parents=True, exist_ok=True)
    for step in steps:
        rows = [{"key": key, "time": 100 + step, "x": x[step]} for key, x in enumerate(CASE["x"])]
        (folder / f"events/{step}.json").write_text("\n".join(map(json.dumps, rows)), "utf-8")
    source = spark.readStream.schema("key string, time timestamp, x array<double>")
    events = source.json(str(folder / "events")).select(*columns)
    events = events.withWatermark("time", delay) if delay else events
    scores = dflow.spark.step(model, events, key="key", time="time")
    found = []
    writer = scores.selectExpr("*", "unix_seconds(time) - 100 as step").writeStream
    writer = writer.foreachBatch(lambda batch, _: found.extend(batch.collect()))
    writer = writer.option("checkpointLocation", str(folder / "checkpoint"))
    writer.trigger(availableNow=True).start().awaitTermination()
    return found


if __name__ == "__main__":
    from pyspark.sql import SparkSession

    builder = SparkSession.builder.config("spark.sql.shuffle.partitions", 2)
    session = builder.config("spark.jars", dflow.spark.jars()).getOrCreate()
    for each in None, "3 seconds":
        run(session, d.load(FIXTURES / "stream-1.safetensors"), "queries", range(6), each)
    for events in Path("queries").glob("*/events"):
        shutil.rmtree(events)
    for log in Path("queries").glob("*/checkpoint/sources/0/[0-9]"):
        log.write_text(log.read_text("utf-8").replace(str(Path.cwd()), ""), "utf-8")
        log.with_name(f".{log.name}.crc").unlink()
    shutil.make_archive("spark-checkpoints-1", "xztar", "queries")
