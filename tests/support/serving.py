"""What the tests of streams, Java and Spark share: models, their reference, and the set-up."""

import contextlib
import os
from pathlib import Path

import numpy as np
from toolz import pipe

import dflow as d
from support import ROOT, reference, run_command

FIXTURES = ROOT / "tests" / "fixtures"
MAVEN = ["mvn", "--batch-mode", "--quiet"]

# Otherwise DJL and ONNX Runtime report their use over the network.
OFFLINE = {"DJL_OFFLINE": "true", "ORT_DISABLE_TELEMETRY": "1"}

CAUSAL = pipe(d.sequence(3), d.conv1d(5, 3, dilation=2), d.lstm(6, layers=2), d.gru(4), d.dense(2))


def mixed():
    """A causal blueprint with every kind of input, and outputs with and without steps."""
    word = d.tokens(["a", "B", "c"], name="word")
    ending = pipe(word, d.word_feature("suffix", ["b", "an"], size=1), d.embedding(2))
    words = d.concat(d.embedding(3)(word), ending)
    day = pipe(d.category(4, name="day"), d.embedding(2))
    joined = d.concat(words, d.sequence(2, name="signal"), d.vector(1, name="site"), day)
    hidden = pipe(joined, d.conv1d(4, 2), d.lstm(5, projection=3))
    return d.outputs(now=d.dense(2)(hidden), level=pipe(hidden, d.abbreviate(), d.dense(1)))


def whole(model, *sequences):
    """The float64 reference's output for each whole sequence, from a model with one input."""
    return reference.run(model.blueprint, model.params, {"x": list(map(np.array, sequences))})[0]


def spark_environment(folder):
    """Variables that keep Spark on the loopback address, and its executors' files in the folder."""
    import pyspark

    folder.mkdir()
    for name in ("bin", "jars", "python"):
        (folder / name).symlink_to(Path(pyspark.__file__).parent / name)
    return {
        "SPARK_HOME": str(folder),
        "SPARK_SCALA_VERSION": "2.13",
        "SPARK_LOCAL_IP": "127.0.0.1",
        "SPARK_LOCAL_HOSTNAME": "127.0.0.1",
    }


@contextlib.contextmanager
def built(*goal):
    """Runs Maven in jvm/, and keeps the other test processes from doing so until the block ends."""
    import fcntl

    with (ROOT / "jvm/pom.xml").open() as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        run_command([*MAVEN, *goal], cwd=ROOT / "jvm")
        yield


def peer_jars(module="peers"):
    """What Maven resolves for a module of tests. For this one, ND4J, TensorFlow, DJL and ONNX."""
    with built("--activate-profiles=peers", f"--projects={module}", "--also-make", "test-compile"):
        return (ROOT / f"jvm/{module}/target/classpath.txt").read_text("utf-8").split(os.pathsep)
