"""Models that others have trained, as ordinary dflow models. docs/zero-shot.md is the guide."""

from dflow.pretrained._flowstate import flowstate

__all__ = ["flowstate"]
