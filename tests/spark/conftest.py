"""PySpark with two executor processes, and no Python that a worker could start."""

import itertools

import pytest
from support import random_model
from support.serving import CAUSAL, spark_environment
from support.spark import SETTINGS, write

import dflow.spark


@pytest.fixture(scope="module")
def spark(tmp_path_factory):
    from pyspark.sql import SparkSession

    folder = tmp_path_factory.mktemp("spark")
    with pytest.MonkeyPatch.context() as patch:
        for name, value in spark_environment(folder / "home").items():
            patch.setenv(name, value)
        patch.setenv("PYSPARK_PYTHON", str(folder / "no-python"))
        builder = SparkSession.builder.master("local-cluster[2,1,1024]").config(map=SETTINGS)
        builder.config("spark.scheduler.minRegisteredResourcesRatio", "1")
        builder.config("spark.cores.max", "2")
        with builder.config("spark.jars", dflow.spark.jars()).getOrCreate() as session:
            yield session


@pytest.fixture
def model(random):
    return random_model(CAUSAL, random)


@pytest.fixture
def table(spark, tmp_path):
    """Makes a DataFrame from a file, since one made from a list would need Python workers."""
    numbers = itertools.count()

    def make(schema, rows):
        path = write(tmp_path / f"table-{next(numbers)}.json", rows)
        return spark.read.schema(schema).json(str(path)).repartition(3)

    return make
