"""Compiling CUDA source to a *cubin*, the machine code of one kind of GPU."""

import functools
import os
import re
import shutil
import subprocess
from importlib import import_module
from pathlib import Path

from shadowref.backends.cuda.cache import cache_folder, cached_file
from shadowref.core import BackendError

#: Without contraction into FMA, each step of a map rounds as it does on the CPU.
#: nvcc warns about pieces that a tree does not use, which users can do nothing about.
OPTIONS = ("-std=c++17", "--fmad=false", "--disable-warnings")


def toolkit() -> Path:
    """Return the folder of the CUDA toolkit, which need not exist."""
    return Path(os.environ.get("CUDA_HOME", "/usr/local/cuda"))


def find_tool(name: str) -> str | None:
    """Return the path of one of the toolkit's programs."""
    return shutil.which(name) or shutil.which(name, path=toolkit() / "bin")


def find_nvcc() -> str:
    """Return the path of NVIDIA's compiler."""
    nvcc = find_tool("nvcc")
    if nvcc is None:
        raise BackendError(
            "the 'cuda' back end compiles kernels with nvcc, which was not found. "
            "Install the CUDA toolkit, and put nvcc on PATH or set CUDA_HOME."
        )
    return nvcc


@functools.cache
def _version(nvcc: str) -> str:
    return subprocess.run([nvcc, "--version"], capture_output=True, text=True).stdout


def check_against_driver(nvcc: str, driver_release: int) -> None:
    """Refuse a compiler whose cubins a driver for that release of CUDA cannot load."""
    found = re.search(r"release (\d+)", _version(nvcc))
    if found and int(found[1]) > driver_release:
        raise BackendError(
            f"{nvcc} is from CUDA {found[1]}, but the driver runs only CUDA "
            f"{driver_release}. Update the driver, or put an older nvcc first on PATH."
        )


def cubin(source: str, nvcc: str, architecture: str) -> bytes:
    """Return the machine code of ``source``, compiling it if it is not cached.

    This is the first half of PyCUDA's ``SourceModule``. Its own cache is turned off,
    because it lets one process read a file that another is still writing.
    """

    def write(path: Path) -> None:
        code = import_module("pycuda.compiler").compile(
            source,
            nvcc=nvcc,
            options=list(OPTIONS),
            no_extern_c=True,  # or templates would be forbidden
            arch=architecture,
            cache_dir=False,
        )
        path.write_bytes(code)

    key = "\n".join([_version(nvcc), *OPTIONS, architecture, source]).encode()
    return cached_file(cache_folder("cuda"), key, ".cubin", write).read_bytes()
