"""Scores, streams and trains on Spark 4. The work is in the executors' JVMs, with no Python.

The examples take `spark` to be a session that was started as `jars` shows.
"""

from dflow.spark._gateway import jars
from dflow.spark._scoring import predict, step
from dflow.spark._training import fit

__all__ = ["fit", "jars", "predict", "step"]


def __getattr__(name: str) -> type:
    """`DflowTransformer` extends PySpark's classes, which the rest can be imported without."""
    if name != "DflowTransformer":
        raise AttributeError(f"module 'dflow.spark' has no attribute '{name}'")
    from dflow.spark._transformer import DflowTransformer

    return DflowTransformer
