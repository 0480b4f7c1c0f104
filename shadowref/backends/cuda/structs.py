"""A C++ struct as the host sees it: a type to compile, and values to pack.

The type depends only on an expression's structure and dtypes. Every shape and scalar
is a value, so a structure compiles once.
"""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from shadowref.backends.cuda.array import DeviceArray, Slot
from shadowref.core import DType, Scalar, dtypes
from shadowref.core.symbols import Symbol


def c_type(dtype: DType) -> str:
    """Return the C++ spelling of a dtype. One with fields names its own."""
    if dtype.metadata and dtype.names:
        return str(dtype.metadata["c_type"])
    return dtypes.ELEMENTS[dtype.name].cuda_name


@dataclass(frozen=True)
class Divisor:
    """A number that a kernel divides by. See prelude.cu."""

    value: int

    def words(self, bits: int) -> tuple[int, int, int]:
        """Return the value, the magic multiplier and the shift."""
        value = max(self.value, 1)  # 0 is an empty axis, which nothing is divided by
        shift = (value - 1).bit_length()
        return self.value, (((1 << shift) - value) << bits) // value + 1, shift


@dataclass(frozen=True)
class Number:
    """A program's number, rounded to ``rounding`` and then kept as ``dtype``."""

    place: int
    rounding: DType
    dtype: DType

    def value_in(self, numbers: list[Any]) -> Scalar:
        """Return its value in one run."""
        return self.dtype.type(
            dtypes.fitted(numbers[self.place], self.rounding, "scalar")
        )


def number(value: Any, dtype: DType, stored: DType | None = None) -> Any:
    """Return the field for a node's number, rounded to ``dtype``."""
    stored = dtype if stored is None else stored
    if isinstance(value, Symbol):
        return Number(value._place, dtype, stored)
    return stored.type(dtype.type(value))


#: Where in a struct's bytes each run must write an address or a number, and which.
Blanks = list[tuple[int, DeviceArray | Number]]


class Struct:
    """An instance of the template ``name``, which is defined in the file ``source``.

    ``parameters`` are its template arguments. ``fields`` follow the order of its
    members: an ``int`` is an ``Index``, a ``DeviceArray`` or ``None`` a pointer, a
    NumPy scalar or a ``Number`` itself, and a tuple an array or an inner struct.
    """

    #: How many blocks of a kernel with this struct must fit on one multiprocessor,
    #: which limits its registers. With 0 the compiler chooses.
    resident = 0

    def __init__(self, source: Path, name: str, /, *parameters: Any, **fields: Any):
        self.source, self.name = source, name
        self.parameters, self.fields = parameters, fields
        self.type = self.spelled(lambda inner: inner.type)

    def spelled(self, spell_struct: Any) -> str:
        """Write the type, leaving structs among its parameters to ``spell_struct``."""
        words = [
            spell_struct(item) if isinstance(item, Struct) else _spelled(item)
            for item in self.parameters
        ]
        return f"{self.name}<{', '.join(words)}>" if words else self.name

    def nested(self) -> Iterator[Struct]:
        """Yield the structs that this one's type is made of, and then itself."""
        # A plan is both a parameter and a field, and one visit is enough.
        items = (*self.parameters, *self.fields.values())
        for inner in dict.fromkeys(item for item in items if isinstance(item, Struct)):
            yield from inner.nested()
        yield self

    def largest(self) -> int:
        """Return the largest magnitude that an ``Index`` must hold for this struct."""
        return _largest(tuple(self.fields.values()))

    def packed(self, bits: int) -> tuple[bytes, Blanks]:
        """Lay the values out as a C++ compiler does, with an ``Index`` of ``bits``."""
        return _packed(self, bits)[:2]


def _spelled(parameter: Any) -> str:
    if isinstance(parameter, np.dtype):
        return c_type(parameter)
    return str(parameter).lower() if isinstance(parameter, bool) else str(parameter)


def _largest(value: Any) -> int:
    if type(value) is int:
        return abs(value)
    if isinstance(value, Struct):
        return value.largest()
    if isinstance(value, tuple):
        return max(map(_largest, value), default=0)
    if isinstance(value, DeviceArray):
        return max(map(abs, value.reach))
    return value.value if isinstance(value, Divisor) else 0


def _packed(value: Any, bits: int) -> tuple[bytes, Blanks, int]:
    """Return a value's bytes, the blanks in them, and its alignment."""
    if type(value) is int:
        return (value % (1 << bits)).to_bytes(bits // 8, "little"), [], bits // 8
    if isinstance(value, DeviceArray) and isinstance(value.owner, Slot):
        return bytes(8), [(0, value)], 8
    if value is None or isinstance(value, DeviceArray):
        return (value.address if value else 0).to_bytes(8, "little"), [], 8
    if isinstance(value, Number):
        return bytes(value.dtype.itemsize), [(0, value)], value.dtype.itemsize
    if isinstance(value, np.generic):
        return value.tobytes(), [], value.itemsize
    if isinstance(value, Divisor):
        value = value.words(bits)
    whole, alignment = b"", 1
    blanks: Blanks = []
    for member in value.fields.values() if isinstance(value, Struct) else value:
        part, inner, boundary = _packed(member, bits)
        whole += bytes(-len(whole) % boundary)
        blanks += [(len(whole) + at, blank) for at, blank in inner]
        whole, alignment = whole + part, max(alignment, boundary)
    # In C++ even a struct with no members takes a byte.
    return whole + bytes(-len(whole) % alignment) or bytes(1), blanks, alignment
