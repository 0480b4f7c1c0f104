"""Running a user's own CUDA kernel on the simulator."""

import re
import struct
from pathlib import Path
from typing import Any

import numpy as np

from shadowref.core import Call
from shadowref.core.dtypes import ELEMENTS

_COMMENTS_AND_BOUNDS = re.compile(r"//.*|/\*[\s\S]*?\*/|__launch_bounds__\s*\(.*?\)")
_KERNEL = re.compile(r"__global__\s+void\s+(\w+)\s*\(")
#: The bytes on each side of an array. They read as NaN, or as -1.
_MARGIN, _MARKER = 2**20, 0xFF
Array = np.ndarray[Any, Any]


def simulate_cuda(source: str, blocks: int, *arguments: Any) -> None:
    """Run a CUDA kernel of your own on the CPU, with 256 threads in each block.

    The simulator is that of the ``"cuda-sim"`` back end. It has grids of one axis,
    ``__shared__`` arrays of a fixed size, ``__syncthreads``, ``atomicAdd``, ``float4``,
    ``printf``, the common functions of a float, such as ``expf`` and ``rsqrtf``, and
    the four shuffles, of 4 bytes among all the lanes of a warp.

    Threads run in a scrambled order, so a missing barrier usually shows. A write up to
    1 MiB outside an array is reported, and a read there gives NaN or -1. One further
    off may crash the process. Two mistakes do not show: a ``+=`` that should be atomic,
    since one thread runs at a time, and relying on shared memory to start as zeros.

    Parameters
    ----------
    source : str
        CUDA C++ with one ``__global__`` function, and no ``#include``.
    blocks : int
        How many blocks to launch.
    *arguments : ndarray, int or float
        One for each of the kernel's parameters. An array must be contiguous. It
        arrives as a pointer, and gets what the kernel writes there.

    Raises
    ------
    BackendError
        If the source does not compile, or some threads would wait for ever.
    IndexError
        If it writes outside an array. All the arrays are then unchanged.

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
    if len(names := _KERNEL.findall(_COMMENTS_AND_BOUNDS.sub("", source))) != 1:
        raise ValueError(
            "simulate_cuda: source must have one __global__ void function, and has "
            f"{len(names)}"
        )
    (name,), copies = names, _copies(arguments)
    passed = [_passed(value, copies) for value in arguments]
    values = ", ".join(f"*({kind}*)(words + {n})" for n, (kind, _) in enumerate(passed))
    text = [
        Path(__file__).with_suffix(".h").read_text(encoding="utf-8"),
        f'#line 1 "{name}"\n{source}\n#line 1 "the arguments"',
        f'extern "C" void call_{name}(long long* words) {{ {name}({values}); }}',
    ]
    device, words = SimulatedDevice(), b"".join(word for _, word in passed)
    device.launch(device.compile("\n".join(text)), name, words, count)
    for copy in copies.values():
        copy.check_margins(name)
    for copy in copies.values():
        if copy.original.flags.writeable:
            copy.original[...] = copy.inside


class _Copy:
    """An argument's elements between two margins."""

    def __init__(self, place: int, original: Array) -> None:
        self.place, self.original = place, original
        self.bytes = np.full(original.nbytes + 2 * _MARGIN, _MARKER, np.uint8)
        self.inside = np.ndarray(original.shape, original.dtype, self.bytes, _MARGIN)
        self.inside[...] = original

    def check_margins(self, kernel: str) -> None:
        sides = {"before": self.bytes[:_MARGIN], "past": self.bytes[-_MARGIN:]}
        for side, margin in sides.items():
            if margin.min() != _MARKER:
                raise IndexError(f"{kernel} wrote {side} argument {self.place}")


def _copies(arguments: tuple[Any, ...]) -> dict[int, _Copy]:
    """Copy each array. One that is passed twice has one copy."""
    copies: dict[int, _Copy] = {}
    for place, value in enumerate(arguments):
        if isinstance(value, int | float | np.number) or id(value) in copies:
            continue
        if not isinstance(value, np.ndarray) or not _is_plain(value):
            raise TypeError(
                f"simulate_cuda: argument {place} must be a number, or a contiguous "
                "ndarray of bools, integers, float32 or float64"
            )
        if any(np.may_share_memory(value, x.original) for x in copies.values()):
            raise ValueError(
                f"simulate_cuda: argument {place} overlaps an earlier one. Pass the "
                "same array twice, or an offset."
            )
        copies[id(value)] = _Copy(place, value)
    return copies


def _passed(value: Any, copies: dict[int, _Copy]) -> tuple[str, bytes]:
    """Return an argument's type in C++, and its eight bytes."""
    if isinstance(value, int | np.integer):
        return "long long", struct.pack("q", value)
    if not isinstance(value, np.ndarray):
        return "double", struct.pack("d", value)
    const = "" if value.flags.writeable else "const "
    pointer = f"{const}{ELEMENTS[value.dtype.name].cuda_name}*"
    return pointer, struct.pack("P", copies[id(value)].inside.ctypes.data)


def _is_plain(array: Array) -> bool:
    is_in_c = array.dtype.kind in "biu" or array.dtype.name in ("float32", "float64")
    return is_in_c and array.dtype.isnative and array.flags.c_contiguous
