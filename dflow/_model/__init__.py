"""Models and checkpoints: making, editing and storing them."""

# Released pickles look for this class here.
from dflow._model.model import Params

__all__ = ["Params"]
