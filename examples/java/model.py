"""Writes the untrained model that Monitor.java carries as a resource."""

from pathlib import Path

from toolz import pipe

import dflow as d

NETWORK = pipe(d.sequence(1), d.conv1d(8, 3), d.gru(16), d.dense(1))

if __name__ == "__main__":
    d.save(d.init(NETWORK), Path(__file__).parent / "src/main/resources/forecaster.safetensors")
