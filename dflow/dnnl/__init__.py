"""oneDNN's recurrent primitives, under oneDNN's names. The examples call this module `dnnl`."""

from dflow.dnnl._descriptors import (
    MemoryDescriptor,
    RnnDescriptor,
    memory_descriptor,
    rnn_backward,
    rnn_forward,
)
from dflow.dnnl._engine import Engine, PrimitiveDescriptor, engine
from dflow.dnnl._resources import Memory, Primitive

__all__ = [
    "Engine",
    "Memory",
    "MemoryDescriptor",
    "Primitive",
    "PrimitiveDescriptor",
    "RnnDescriptor",
    "engine",
    "memory_descriptor",
    "rnn_backward",
    "rnn_forward",
]
