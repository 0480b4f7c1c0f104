"""The little that differs between a real GPU and the simulated one."""

from typing import Any, Protocol

from numpy.typing import NDArray

#: Threads in a block and in a warp, as in prelude.cu.
BLOCK, WARP = 256, 32
#: The most bytes of arguments that every driver lets a kernel take.
MAX_ARGUMENTS = 4096
#: The handle of CUDA's legacy default stream, on which all our work is queued.
DEFAULT_STREAM = 1


class Buffer(Protocol):
    """Device memory, which is freed when the last reference to it goes."""

    address: int


class Device(Protocol):
    """Memory, a compiler and a launcher."""

    #: The back end's name. Tensors on any other device are uploaded for each run.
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

    def check_address(self, address: int) -> None:
        """Raise ``BackendError`` if another library's memory is not on this device."""

    def order(self, first: int, then: int) -> None:
        """Make stream ``then`` wait for the work that is now on stream ``first``."""

    def note_borrower(self, owner: Any) -> None:
        """Note that another stream may still use an array's memory once it is freed."""
