"""The way into the JVM of Spark's driver, which is not the one that dflow starts."""

import tempfile
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from dflow._base import checks, errors
from dflow._blueprint.blueprint import graph_of
from dflow._jvm import bridge, start
from dflow._model.file import load, save
from dflow._model.model import Model
from dflow._running.inputs.names import check_keys

Columns = str | Mapping[str, str] | None


@checks.public
def jars() -> str:
    """The value for `spark.jars`, which must be set before the session starts.

    >>> from pyspark.sql import SparkSession
    >>> spark = SparkSession.builder.config("spark.jars", d.spark.jars()).getOrCreate()
    """
    return ",".join(start.jars())


class Gateway:
    """Calls dflow's Java API in the session of a DataFrame."""

    def __init__(self, subject: str, frame: Any) -> None:
        if not type(frame).__module__.startswith("pyspark.") or not hasattr(frame, "sparkSession"):
            raise checks.refuse(subject, "a Spark DataFrame", frame)
        if ".connect." in type(frame).__module__:
            raise errors.SetupError("dflow cannot use Spark Connect. Start a classic session.")
        self._frame = frame
        self.data = frame._jdf  # noqa: SLF001 (PySpark's only way to its JVM)
        self.java = frame.sparkSession._jvm  # noqa: SLF001 (PySpark's only way to its JVM)
        if not self.java.org.apache.spark.util.Utils.classIsLoadable("dflow.spark.SparkModel"):
            raise errors.SetupError(
                "This Spark session lacks dflow's jars. Start the first session of the process "
                "with .config('spark.jars', dflow.spark.jars())."
            )

    def spark_model(
        self,
        model: Model,
        x: Columns,
        output: Columns = None,
        label: Columns = None,
        status: str | None = None,
        precision: str = "float32",
    ) -> Any:
        """A Java SparkModel that reads and writes those columns."""
        graph = graph_of(model.blueprint)
        wired = self.java.dflow.spark.SparkModel.of(self.java_model(model))
        wired = wired.precision(
            checks.choice("precision", precision, ("float32", "bfloat16", "int8"))
        )
        for name, column in _by_name("x", "input", x, graph.inputs).items():
            wired = wired.input(name, column)
        for name, column in _by_name("output", "output", output, graph.outputs).items():
            wired = wired.output(name, column)
        for name, column in _by_name("label", "output", label, graph.outputs).items():
            wired = wired.label(name, column)
        return wired if status is None else wired.status(checks.name("status", status))

    def java_model(self, model: Model) -> Any:
        with self._file() as (path, java_path):
            save(model, path)
            return self.java.dflow.Model.load(java_path)

    def model(self, java_model: Any) -> Model:
        with self._file() as (path, java_path):
            java_model.save(java_path)
            model: Model = load(path)
        return model

    def frame(self, dataset: Any) -> Any:
        return type(self._frame)(dataset, self._frame.sparkSession)

    def floats(self, values: Sequence[float]) -> Any:
        context = self._frame.sparkSession.sparkContext
        gateway = context._gateway  # noqa: SLF001 (PySpark's only way to its JVM)
        array = gateway.new_array(self.java.float, len(values))
        array[:] = values
        return array

    @contextmanager
    def errors(self) -> Iterator[None]:
        """Turns each Java exception into dflow's error of the same kind."""
        from py4j.protocol import Py4JJavaError
        from pyspark.errors import PySparkException

        try:
            yield
        except Py4JJavaError as error:
            cause = error.java_exception
            kind = bridge.ERRORS.get(cause.getClass().getName(), errors.Error)
            raise kind(cause.getMessage()) from None
        except PySparkException as error:
            raise errors.Error(f"Spark refused the query: {error}") from None

    @contextmanager
    def _file(self) -> Iterator[tuple[Path, Any]]:
        """A temporary file, as each language names it. The driver is on Python's machine."""
        with tempfile.TemporaryDirectory() as folder:
            path = Path(folder, "model.safetensors")
            yield path, self.java.java.io.File(str(path)).toPath()


def _by_name(subject: str, role: str, given: Columns, ports: Mapping[str, Any]) -> dict[str, str]:
    if given is None:
        return {}
    if not isinstance(given, Mapping):
        if len(ports) > 1:
            raise checks.refuse(subject, f"a dict of columns for the {role}s {list(ports)}", given)
        given = dict.fromkeys(ports, given)
    check_keys(subject, role, given, ports)
    return {name: checks.name(f"{subject}: a column", column) for name, column in given.items()}
