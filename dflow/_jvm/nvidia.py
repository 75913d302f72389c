"""Loads NVIDIA's libraries from its wheels, where the system's loader would not look."""

import ctypes
import functools
import importlib.util
import os
import sys
from pathlib import Path

from dflow._base.errors import SetupError

# Each comes after those that it needs. cuDNN finds its other parts beside these.
_LIBRARIES = (
    "cu13/lib/libcudart.so.13",
    "cu13/lib/libcublasLt.so.13",
    "cu13/lib/libcublas.so.13",
    "cu13/lib/libnvrtc-builtins.so.13.*",
    "cu13/lib/libnvrtc.so.13",
    "cudnn/lib/libcudnn_graph.so.9",
    "cudnn/lib/libcudnn_ops.so.9",
    "cudnn/lib/libcudnn_adv.so.9",
    "cudnn/lib/libcudnn_cnn.so.9",
    "cudnn/lib/libcudnn.so.9",
)


@functools.cache
def preload() -> None:
    """Loads those that are installed. Java then looks for the rest, and names what is missing."""
    package = importlib.util.find_spec("nvidia") if sys.platform == "linux" else None
    folders = (package and package.submodule_search_locations) or []
    for pattern in _LIBRARIES:
        for path in (path for folder in folders for path in Path(folder).glob(pattern)):
            if not _is_loaded(path.name):  # A second copy would be mixed with PyTorch's.
                _load(path)


def _is_loaded(name: str) -> bool:
    try:
        ctypes.CDLL(name, os.RTLD_NOLOAD)
    except OSError:
        return False
    return True


def _load(path: Path) -> None:
    try:
        ctypes.CDLL(str(path))
    except OSError as error:
        raise SetupError(
            f"device='cuda' could not load {path.name} ({error}). "
            "Reinstall NVIDIA's wheels, which `pip list` shows as nvidia-*."
        ) from None
