"""From scores to classes."""

from typing import Any

import numpy as np

from dflow._base.arrays import Floats
from dflow._base.errors import ShapeError
from dflow._blueprint.node import Node, final_activation, final_crf, labels_of
from dflow._data.rows import Form
from dflow._running.inputs.feed import Feed


def best_classes(feed: Feed, outputs: list[Floats]) -> Any:
    """What `classify` gives, from compact outputs."""
    return feed.as_result(list(map(_classes, feed.graph.outputs.items(), feed.outputs, outputs)))


def _classes(output: tuple[str, Node], form: Form, scores: Floats) -> Any:
    name, node = output
    if len(faults := np.argwhere(np.isnan(scores))):
        raise ShapeError(
            f"classify: output {name!r} has a score that is NaN at {form.locate(faults[0, 0])}, so "
            "no class is the best. Scale the inputs down, or find the layer at fault with tap."
        )
    if labels := labels_of(node):
        return form.restore(np.array(labels)[scores.argmax(axis=-1)], "")
    if node.shape.width > 1 or final_crf(node):
        return form.restore(scores.argmax(axis=-1), -1)
    even = 0.5 if final_activation(node) == "sigmoid" else 0
    return form.restore((scores[..., 0] > even).astype(np.intp), -1)
