"""Compiling kernels with the host's C++ compiler, through a cache on disk."""

import functools
import os
import shlex
import shutil
import subprocess
from pathlib import Path

from shadowref.backends.cuda.cache import cache_folder, cached_file
from shadowref.core import BackendError
from shadowref.core.processes import ending

HERE = Path(__file__).parent
_HEADERS = (
    HERE / "shim.h",
    HERE / "cuda_fp16.h",
    HERE.parent.parent / "cpu/loops/simd.h",
)
_FLAGS = [
    *("-std=c++17", "-O1", "-shared", "-fPIC", "-pipe", "-w", f"-I{HERE}"),
    *("-fwrapv", "-fno-strict-aliasing", "-ffp-contract=off", "-fno-exceptions"),
    "-fvisibility-inlines-hidden",  # or modules would share their __shared__ arrays
    "-U_FORTIFY_SOURCE",  # which forbids jumping between stacks
]


@functools.cache
def command() -> list[str]:
    """Return the compiler that ``CXX`` names, or the system's."""
    if not hasattr(os, "fork"):  # its threads are switched with POSIX's makecontext
        raise BackendError("the 'cuda-sim' back end does not run on Windows. Use WSL.")
    named = shlex.split(os.environ.get("CXX", ""))
    for words in [named] if named else [["g++"], ["clang++"], ["c++"]]:
        if shutil.which(words[0]):
            return words + _FLAGS
    raise BackendError(
        "the 'cuda-sim' back end needs a C++17 compiler, and none was found. Install "
        "g++ or clang++, or name one in CXX."
    )


@functools.cache
def _environment() -> bytes:
    """Everything besides a source that its library depends on."""
    version = subprocess.run([*command(), "--version"], capture_output=True).stdout
    words = " ".join(word for word in command() if not word.startswith("-I"))
    return b"".join([words.encode(), version, *map(Path.read_bytes, _HEADERS)])


@functools.cache
def _folder() -> Path:
    """Choose once: kernels find the library that holds ``threadIdx`` by its path."""
    return cache_folder("cuda-sim")


def library(source: str, *linked: Path) -> Path:
    """Return the shared library of ``source``, compiling it if it is not cached."""
    text = "\n".join([source, *(f"// {path}" for path in linked)]).encode()
    write = functools.partial(_compile, text, linked)
    return cached_file(_folder(), _environment() + text, ".so", write)


def _compile(text: bytes, linked: tuple[Path, ...], output: Path) -> None:
    inputs = ["-x", "c++", "-", "-x", "none", *map(str, linked)]
    done = subprocess.run(
        [*command(), *inputs, "-o", str(output)], input=text, capture_output=True
    )
    if done.returncode:
        messages = done.stderr.decode(errors="replace")[:4000]
        raise BackendError(
            f"a kernel did not compile for 'cuda-sim': {command()[0]} ended with "
            f"{ending(done.returncode)}\n{messages}"
        )
