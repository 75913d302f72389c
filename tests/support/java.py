"""Java's public classes, called from a test."""

import jpype
import numpy as np

import dflow as d


def java(name):
    return jpype.JClass(name if "." in name else f"dflow.{name}")


def loaded(model, path):
    d.save(model, path)
    return java("Model").load(java("java.io.File")(str(path)).toPath())


def vectors(array):
    return java("Batch").flat(np.float32(array).ravel(), int(np.prod(array.shape[1:])))


def sequences(rows):
    return vectors(np.concatenate(rows)).group(*map(len, rows))
