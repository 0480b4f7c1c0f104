"""Running a user's own CUDA kernel on the simulator."""

import re
import struct
from pathlib import Path
from typing import Any

import numpy as np

from shadowref.core import Call
from shadowref.core.dtypes import ELEMENTS

_KERNEL = re.compile(r"^[^/\n]*__global__\s+void\s+(\w+)\s*\(", re.MULTILINE)


def simulate_cuda(source: str, blocks: int, *arguments: Any) -> None:
    """Run a CUDA kernel of your own on the CPU, with 256 threads in each block.

    The simulator is that of the ``"cuda-sim"`` back end. It has grids of one axis,
    ``__shared__`` arrays of a fixed size, ``__syncthreads``, ``atomicAdd``, the usual
    functions of a float, and shuffles of 4 bytes among all the lanes of a warp. Threads
    run in a scrambled order, so a missing barrier usually shows. As on a GPU, nothing
    stops an access out of bounds, which may crash the process.

    Parameters
    ----------
    source : str
        CUDA C++ with one ``__global__`` function, and no ``#include``.
    blocks : int
        How many blocks to launch.
    *arguments : ndarray, int or float
        One for each of the kernel's parameters. An array arrives as a pointer to its
        own memory, and must be contiguous.

    Raises
    ------
    BackendError
        If the source does not compile, or some threads would wait for ever.

    Examples
    --------
    >>> x = np.ones(256, np.float32)
    >>> source = "__global__ void scale(float* x, float a) { x[threadIdx.x] *= a; }"
    >>> sr.simulate_cuda(source, 1, x, 3.0)
    >>> float(x[-1])
    3.0
    """
    from shadowref.backends.cuda.sim.runner import SimulatedDevice  # slow to import

    count = Call("simulate_cuda").integer("blocks", blocks, least=0)
    if len(names := _KERNEL.findall(source)) != 1:
        raise ValueError(
            "simulate_cuda: source must have one __global__ void function, and has "
            f"{len(names)}"
        )
    passed = [_passed(n, value) for n, value in enumerate(arguments)]
    values = ", ".join(f"*({kind}*)(words + {n})" for n, (kind, _) in enumerate(passed))
    text = [
        Path(__file__).with_suffix(".h").read_text(encoding="utf-8"),
        f'#line 1 "{names[0]}"\n{source}\n#line 1 "the arguments"',
        f'extern "C" void call_own(long long* words) {{ {names[0]}({values}); }}',
    ]
    device, words = SimulatedDevice(), b"".join(word for _, word in passed)
    device.launch(device.compile("\n".join(text)), "own", words, count)


def _passed(place: int, value: Any) -> tuple[str, bytes]:
    """Return an argument's type in C++, and its eight bytes."""
    if isinstance(value, int | np.integer):
        return "long long", struct.pack("q", value)
    if isinstance(value, float | np.floating):
        return "double", struct.pack("d", value)
    if not isinstance(value, np.ndarray) or not _is_plain(value):
        raise TypeError(
            f"simulate_cuda: argument {place} must be a number, or a contiguous "
            "ndarray of bools, integers, float32 or float64"
        )
    const = "" if value.flags.writeable else "const "
    pointer = f"{const}{ELEMENTS[value.dtype.name].cuda_name}*"
    return pointer, struct.pack("P", value.ctypes.data)


def _is_plain(array: np.ndarray[Any, Any]) -> bool:
    is_in_c = array.dtype.kind in "biu" or array.dtype.name in ("float32", "float64")
    return is_in_c and array.dtype.isnative and array.flags.c_contiguous
