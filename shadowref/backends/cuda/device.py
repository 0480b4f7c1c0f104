"""The little that differs between a real GPU and the simulated one."""

import os
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any, Protocol

from numpy.typing import NDArray

from shadowref.core import BackendError

#: Threads in a block and in a warp, as in prelude.cu.
BLOCK, WARP = 256, 32
#: The most bytes of arguments that every driver lets a kernel take.
MAX_ARGUMENTS = 4096


class Buffer(Protocol):
    """Device memory, which is freed when the last reference to it goes."""

    address: int


class Device(Protocol):
    """Memory, a compiler and a launcher."""

    #: The back end's name, for messages.
    name: str
    #: Gives ``gemm``, or is ``None`` where our own kernel does every product.
    blas: Any

    def allocate(self, size: int) -> Buffer:
        """Allocate bytes, or raise ``MemoryError``."""

    def upload(self, address: int, array: NDArray[Any]) -> None:
        """Copy a contiguous host array to the device."""

    def download(self, array: NDArray[Any], address: int) -> None:
        """Wait for earlier launches, then fill a contiguous host array."""

    def compile(self, source: str) -> Any:
        """Return the module of ``source``, from the disk cache if it is there."""

    def launch(self, module: Any, kernel: str, arguments: bytes, blocks: int) -> None:
        """Start a kernel of ``module`` on ``blocks`` blocks."""

    def adopt(self, address: int, stream: int | None) -> None:
        """Get ready to read memory that another library has written on ``stream``."""


def cache_folder(name: str) -> Path:
    """Return a folder for compiled kernels, under ``SHADOWREF_CACHE_DIR`` if set."""
    home = os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache"
    root = os.environ.get("SHADOWREF_CACHE_DIR") or Path(home, "shadowref")
    return Path(root, name).absolute()


@contextmanager
def writing_to(folder: Path) -> Iterator[None]:
    """Make a cache folder, which users may delete, and explain a failure to use it."""
    try:
        folder.mkdir(parents=True, exist_ok=True)
        yield
    except OSError as error:
        raise BackendError(
            f"cannot write the kernel cache ({error}). Set SHADOWREF_CACHE_DIR."
        ) from None
