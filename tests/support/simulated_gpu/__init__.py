"""Builds and loads the simulated GPU, which device.h describes. It needs g++ and NVIDIA's wheels.

Once loaded it stands in for the GPU in the whole process, where PyTorch must keep to the CPU.
"""

import ctypes
import functools
import hashlib
import importlib.util
import os
from pathlib import Path

from support import ROOT, run_command

SOURCES = Path(__file__).parent
KERNELS = ROOT / "jvm/cudnn/src/main/resources/dflow/internal/cudnn"
LINKED = ("cudnn/lib/libcudnn_adv.so.9", "cudnn/lib/libcudnn_ops.so.9", "cu13/lib/libnvrtc.so.13")
FIELDS = """driver gpus capability cudnn_cuda capacity fail_in declines extra_reserve objects bytes
violations allocations waits bytes_up bytes_down compilations launches copies forwards
persistent_forwards"""


class Controls(ctypes.Structure):
    _fields_ = [(name, ctypes.c_long) for name in FIELDS.split()]


def build():
    """The library, which is named as the driver is. It is made again when a source changes."""
    wheels = Path(importlib.util.find_spec("nvidia").submodule_search_locations[0])
    command = ["g++", "-std=c++20", "-O2", "-Wall", "-Wextra", "-Werror", "-shared", "-fPIC"]
    command += ["-fno-strict-aliasing", "-fno-semantic-interposition", "-DCUBLASAPI="]
    command += [f"-isystem{wheels / part / 'include'}" for part in ("cu13", "cudnn")]
    command += [f"-I{KERNELS}", *sorted(SOURCES.glob("*.cpp")), "-Wl,-soname,libcuda.so.1"]
    command += ["-Wl,--no-as-needed", *(wheels / name for name in LINKED)]
    command += [f"-Wl,-rpath,{wheels / part / 'lib'}" for part in ("cu13", "cudnn")]
    digest = hashlib.sha256(repr(command).encode())
    for file in sorted([*KERNELS.glob("*.cu"), *SOURCES.glob("*.cpp"), *SOURCES.glob("*.h")]):
        digest.update(file.read_bytes())
    library = ROOT / "jvm/cudnn/target/simulated" / f"{digest.hexdigest()[:16]}.so"
    if not library.exists():
        library.parent.mkdir(parents=True, exist_ok=True)
        unfinished = library.with_suffix(f".{os.getpid()}")
        run_command([*command, "-o", unfinished])
        unfinished.rename(library)
    return library


def preloaded():
    """Whether the process was started on the simulation, through LD_PRELOAD."""
    return hasattr(ctypes.CDLL(None), "controls")


@functools.cache
def load():
    """The loaded library. Being global, its functions are found before NVIDIA's."""
    return ctypes.CDLL(None if preloaded() else str(build()), ctypes.RTLD_GLOBAL)


def controls():
    return Controls.in_dll(load(), "controls")
