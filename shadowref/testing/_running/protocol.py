"""What passes through the pipes to a program. ``shadowref.h`` is the other end.

The program first writes the greeting. For each case it then reads a line with the
number of items, and for each item a line and its bytes::

    name dtype bytes offset ndim extent... stride...

``offset`` is where the first element lies among the bytes, and strides count elements.
It answers ``done`` and all the bytes again, or ``unsupported`` or ``error`` and a text.
"""

import enum
from typing import IO, Any, NamedTuple

import numpy as np

from shadowref.casekit.bounds.bounded import Array
from shadowref.casekit.records import leaves, record_name
from shadowref.casekit.specs import Arguments
from shadowref.core import Op, dtypes
from shadowref.core.dtypes import is_float
from shadowref.testing._outcomes import Unsupported, UsageError
from shadowref.testing._running.buffers import ALIGNMENT

_GREETING = b"shadowref 1\n"
#: ``SR_MAX_AXES`` in the header.
_MAX_AXES = 32


class Item(NamedTuple):
    """One argument: an array, and the bytes in which it lies."""

    name: str
    dtype: str
    array: Array
    memory: Array


def items(arguments: Arguments) -> list[Item]:
    """Turn arguments into arrays. A record gives its fields, and ``None`` nothing."""
    plain: Arguments = {}
    for name, value in arguments.items():
        if record_name(value):
            plain |= leaves(value)
        elif name == "out" and isinstance(value, tuple):
            plain |= {f"out{place}": array for place, array in enumerate(value)}
        elif value is not None:
            plain[name] = value
    return [_item(name, value) for name, value in plain.items()]


def _item(name: str, value: Any) -> Item:
    if isinstance(value, enum.Enum | np.dtype | Op):
        value = value.name
    if isinstance(value, str):
        text = np.frombuffer(value.encode() + b"\0", np.uint8).copy()
        return Item(name, "text", text, text)
    array = np.asarray(value)
    if dtypes.kind(array.dtype) not in "biuf" or array.ndim > _MAX_AXES:
        raise UsageError(f"{name}={value!r} cannot be sent to a program")
    if not (array.dtype.isnative and array.flags.aligned):
        raise Unsupported("a program gets only aligned arrays, in native byte order")
    if array is not value:  # numbers, which arrive as int64 or float64
        array = array.astype(np.float64 if is_float(array.dtype) else np.int64)
    owner = array.base
    if isinstance(owner, np.ndarray) and owner.dtype == np.uint8 and owner.ndim == 1:
        # A guarded copy. The markers around it go along, and so show an overrun.
        start = min(
            -owner.ctypes.data % ALIGNMENT, array.ctypes.data - owner.ctypes.data
        )
        return Item(name, array.dtype.name, array, owner[start:])
    array = np.require(array, requirements=["C", "W"])
    return Item(name, array.dtype.name, array, array.reshape(-1).view(np.uint8))


def await_greeting(pipe: IO[bytes]) -> None:
    """Pass over whatever the program prints before it asks for a case."""
    if not any(line.endswith(_GREETING) for line in pipe):
        raise EOFError


def send(pipe: IO[bytes], case: list[Item]) -> None:
    pipe.write(f"{len(case)}\n".encode())
    for name, dtype, array, memory in case:
        offset = array.ctypes.data - memory.ctypes.data if array.size else 0
        strides = [stride // array.itemsize for stride in array.strides]
        words = name, dtype, memory.size, offset, array.ndim, *array.shape, *strides
        pipe.write(" ".join(map(str, words)).encode() + b"\n")
        pipe.write(memory.data)
    pipe.flush()


def receive(pipe: IO[bytes], case: list[Item]) -> tuple[str, str]:
    """Read the answer into the items, and return its first word and its text."""
    word, _, text = pipe.readline().decode(errors="replace").strip().partition(" ")
    if not word:
        raise EOFError
    if word not in ("done", "unsupported", "error"):
        raise UsageError(
            f"the program answered {word[:40]!r}, which shadowref.h never does"
        )
    for item in case if word == "done" else ():
        data = pipe.read(item.memory.size)
        if len(data) < item.memory.size:
            raise EOFError
        item.memory[...] = np.frombuffer(data, np.uint8)
    return word, text
