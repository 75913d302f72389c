"""The arrays of ND4J, DJL and TensorFlow Java, for programs that use those through JPype.

Give each library's jars to `jpype.addClassPath` before the JVM starts.
"""

from dflow.interop._arrays import lift, to_djl, to_nd4j, to_numpy, to_tensorflow

__all__ = ["lift", "to_djl", "to_nd4j", "to_numpy", "to_tensorflow"]
