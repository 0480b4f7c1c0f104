"""DLPack, the format in which libraries lend each other tensors.

A tensor travels as a C struct inside a Python capsule. NumPy makes and takes such
capsules, but not of bfloat16 or of 8-bit floats. Those pass through NumPy as unsigned
integers, and we correct the type in the struct.
"""

import ctypes
from types import SimpleNamespace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from shadowref.core import dtypes
from shadowref.core.errors import DTypeError

#: DLPack's number for each kind of device, and which device of that kind it is.
DEVICES = {"cpu": (1, 0), "cuda": (2, 0)}
VERSION = (1, 0)
_UINT = 1
#: NumPy's names for DLPack's type codes.
_KINDS = {0: "int", _UINT: "uint", 2: "float", 5: "complex", 6: "bool"}
#: The codes and the bits of the dtypes that NumPy does not lend.
_FOREIGN = {
    "bfloat16": (4, 16),
    "float8_e4m3fn": (10, 8),
    "float8_e4m3fnuz": (11, 8),
    "float8_e5m2": (12, 8),
    "float8_e5m2fnuz": (13, 8),
    "float8_e8m0fnu": (14, 8),
}
_FOREIGN_NAMES = {code: name for name, code in _FOREIGN.items()}


class DLTensor(ctypes.Structure):
    _fields_ = (
        ("data", ctypes.c_uint64),
        ("device_type", ctypes.c_int32),
        ("device_id", ctypes.c_int32),
        ("ndim", ctypes.c_int32),
        ("type_code", ctypes.c_uint8),
        ("bits", ctypes.c_uint8),
        ("lanes", ctypes.c_uint16),
        ("shape", ctypes.POINTER(ctypes.c_int64)),
        ("strides", ctypes.POINTER(ctypes.c_int64)),
        ("byte_offset", ctypes.c_uint64),
    )


class Versioned(ctypes.Structure):
    """The header that DLPack 1.0 put in front of the tensor."""

    _fields_ = (
        ("major", ctypes.c_uint32),
        ("minor", ctypes.c_uint32),
        ("manager", ctypes.c_void_p),
        ("deleter", ctypes.c_void_p),
        ("flags", ctypes.c_uint64),
        ("tensor", DLTensor),
    )


_name_of = ctypes.PYFUNCTYPE(ctypes.c_char_p, ctypes.py_object)(
    ("PyCapsule_GetName", ctypes.pythonapi)
)
_pointer_in = ctypes.PYFUNCTYPE(ctypes.c_void_p, ctypes.py_object, ctypes.c_char_p)(
    ("PyCapsule_GetPointer", ctypes.pythonapi)
)


def contents(capsule: Any) -> tuple[DLTensor, Versioned | None]:
    """Return the tensor in a capsule, and its header if it has one."""
    name = _name_of(capsule)
    if name == b"dltensor":
        return DLTensor.from_address(_pointer_in(capsule, name)), None
    header = Versioned.from_address(_pointer_in(capsule, b"dltensor_versioned"))
    if header.major != VERSION[0]:
        raise BufferError(f"Tensor: DLPack {header.major} is not supported, only 1")
    return header.tensor, header


def dtype_of(tensor: DLTensor) -> dtypes.DType:
    """Return the dtype of a lent tensor, or refuse it by name."""
    kind = _KINDS.get(tensor.type_code, f"DLPack type {tensor.type_code} of width ")
    name = f"{kind}{tensor.bits}".replace("bool8", "bool")
    name = _FOREIGN_NAMES.get((tensor.type_code, tensor.bits), name)
    if name in dtypes.NAMES and tensor.lanes == 1 and tensor.bits >= 8:
        return dtypes.supported(name, "Tensor")
    lanes = f" in vectors of {tensor.lanes}" if tensor.lanes != 1 else ""
    raise DTypeError(f"Tensor: {name}{lanes} is not supported")


def to_capsule(array: NDArray[Any], **options: Any) -> Any:
    """Do as ``array.__dlpack__(**options)`` does."""
    if not dtypes.is_foreign(array.dtype):
        return array.__dlpack__(**options)
    if array.dtype.name not in _FOREIGN:
        raise BufferError(f"DLPack has two {array.dtype} in a byte: lend pack_bits(t)")
    bits = np.dtype(f"u{array.itemsize}").newbyteorder(array.dtype.byteorder)
    capsule = array.view(bits).__dlpack__(**options)
    contents(capsule)[0].type_code = _FOREIGN[array.dtype.name][0]
    return capsule


def is_only_way(lender: Any) -> bool:
    """Tell whether ``np.asarray`` cannot take an array that DLPack can."""
    if isinstance(lender, np.ndarray) or not hasattr(lender, "__dlpack__"):
        return False
    lacks_dtype = _is_torch(lender) and dtypes.holds_foreign(lender)
    return lacks_dtype or not hasattr(lender, "__array__")


class _AsUnsigned:
    """Lends what ``lender`` does, but calls a foreign dtype an unsigned integer."""

    def __init__(self, lender: Any) -> None:
        self.lender = lender
        self.foreign: str | None = None

    def __dlpack__(self, **options: Any) -> Any:
        capsule = self.lender.__dlpack__(**options)
        tensor, _ = contents(capsule)
        self.foreign = _FOREIGN_NAMES.get((tensor.type_code, tensor.bits))
        if self.foreign:
            tensor.type_code = _UINT
        return capsule


def to_array(lender: Any) -> NDArray[Any]:
    """Do as ``np.from_dlpack(lender)`` does."""
    array = np.from_dlpack(renamed := _AsUnsigned(lender))
    if not array.flags.writeable and _is_torch(lender):  # older NumPys lock them all
        layout = array.__array_interface__ | {"data": (array.ctypes.data, False)}
        array = np.asarray(SimpleNamespace(__array_interface__=layout, owner=array))
    return array.view(renamed.foreign) if renamed.foreign else array


def _is_torch(lender: Any) -> bool:
    return type(getattr(lender, "dtype", None)).__module__ == "torch"
