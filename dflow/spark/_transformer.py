"""A model as a stage of a Spark ML pipeline. Importing this needs PySpark."""

from typing import Any

from pyspark.ml.util import JavaMLReadable, JavaMLWritable
from pyspark.ml.wrapper import JavaTransformer
from pyspark.sql import SparkSession

from dflow._base import errors
from dflow._model.model import Model, need_model
from dflow.spark._gateway import Columns, Gateway


class DflowTransformer(JavaTransformer, JavaMLReadable, JavaMLWritable):  # type: ignore[misc]
    """`predict` as a stage of a Spark ML pipeline, which saves with its model and loads in Java.

    The options are as for `predict`. It needs an active Spark session.

    >>> from pyspark.ml import PipelineModel
    >>> model = d.init(pipe(d.vector(2), d.dense(3)))
    >>> pipeline = PipelineModel([d.spark.DflowTransformer(model, x="features")])
    >>> len(pipeline.transform(spark.sql("select array(1, 2) as features")).first().prediction)
    3
    """

    __module__ = "dflow.spark"  # PySpark pairs a class with the Java class of the same full name.

    def __init__(
        self,
        model: Model | None = None,  # PySpark makes an empty one as it loads.
        *,
        x: Columns = None,
        output: Columns = None,
        label: Columns = None,
        status: str | None = None,
        precision: str = "float32",
    ) -> None:
        super().__init__()
        if model is not None:
            model, gateway = need_model("DflowTransformer", model), _gateway()
            with gateway.errors():
                wired = gateway.spark_model(model, x, output, label, status, precision)
                self._java_obj = wired.transformer()
            self._resetUid(self._java_obj.uid())

    @property
    def model(self) -> Model:
        """The model that this runs."""
        return _gateway().model(self._java_obj.model())

    def _transform(self, dataset: Any) -> Any:
        if self._java_obj is None:
            raise errors.OptionError("DflowTransformer needs a model, got none.")
        gateway = Gateway("transform: dataset", dataset)
        with gateway.errors():
            return gateway.frame(self._java_obj.transform(gateway.data))


def _gateway() -> Gateway:
    session = SparkSession.getActiveSession()
    if session is None:
        raise errors.SetupError("DflowTransformer needs a Spark session. Start one first.")
    return Gateway("The session", session.range(0))
