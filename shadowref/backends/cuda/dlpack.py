"""Device arrays in and out of DLPack, the format in which libraries lend tensors.

A tensor travels as a C struct inside a Python capsule. NumPy makes such capsules for
host memory and never reads the elements while it does. So we export an ndarray over
the device addresses, and correct the device in the struct.
"""

import ctypes
from typing import Any

import numpy as np

from shadowref.backends.cuda.array import DeviceArray
from shadowref.backends.cuda.device import DEFAULT_STREAM
from shadowref.core import DTypeError, dtypes
from shadowref.core.indices import row_major_strides
from shadowref.core.tensor import DLPACK_DEVICES

_VERSION = (1, 0)
_READ_ONLY, _IS_COPIED = 1, 2
#: NumPy's names for DLPack's type codes.
_KINDS = {0: "int", 1: "uint", 2: "float", 4: "bfloat", 5: "complex", 6: "bool"}


class _DLTensor(ctypes.Structure):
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


class _Versioned(ctypes.Structure):
    """The header that DLPack 1.0 put in front of the tensor."""

    _fields_ = (
        ("major", ctypes.c_uint32),
        ("minor", ctypes.c_uint32),
        ("manager", ctypes.c_void_p),
        ("deleter", ctypes.c_void_p),
        ("flags", ctypes.c_uint64),
        ("tensor", _DLTensor),
    )


_name_of = ctypes.PYFUNCTYPE(ctypes.c_char_p, ctypes.py_object)(
    ("PyCapsule_GetName", ctypes.pythonapi)
)
_pointer_in = ctypes.PYFUNCTYPE(ctypes.c_void_p, ctypes.py_object, ctypes.c_char_p)(
    ("PyCapsule_GetPointer", ctypes.pythonapi)
)


def _contents(capsule: Any) -> tuple[_DLTensor, _Versioned | None]:
    """Return the tensor in a capsule, and its header if it has one."""
    name = _name_of(capsule)
    if name == b"dltensor":
        return _DLTensor.from_address(_pointer_in(capsule, name)), None
    header = _Versioned.from_address(_pointer_in(capsule, b"dltensor_versioned"))
    if header.major != _VERSION[0]:
        raise BufferError(f"Tensor: DLPack {header.major} is not supported, only 1")
    return header.tensor, header


def to_capsule(array: DeviceArray, max_version: Any, *, is_copy: bool) -> Any:
    """Lend ``array``. Its memory lives until the borrower lets go of it."""
    options = {"max_version": max_version} if max_version else {}  # for NumPy 2.0
    capsule = array.addresses().__dlpack__(**options)
    tensor, header = _contents(capsule)
    tensor.device_type, tensor.device_id = DLPACK_DEVICES["cuda"]
    if not array.size:
        tensor.data = 0
    if header and is_copy:
        header.flags |= _IS_COPIED
    return capsule


def borrow(lender: Any) -> DeviceArray:
    """Wrap a lender's memory. It makes our stream wait for the work that it has queued.

    The capsule is kept as the owner, so its destructor hands the memory back.
    """
    try:
        capsule = lender.__dlpack__(stream=DEFAULT_STREAM, max_version=_VERSION)
    except TypeError:  # it predates DLPack 1.0
        capsule = lender.__dlpack__(stream=DEFAULT_STREAM)
    tensor, header = _contents(capsule)
    shape = tuple(tensor.shape[: tensor.ndim])
    strides = tensor.strides[: tensor.ndim] if tensor.strides else None
    return DeviceArray(
        tensor.data + tensor.byte_offset,
        shape,
        tuple(strides or row_major_strides(shape)),
        _dtype(tensor),
        capsule,
        # With no header a lender cannot say that it is immutable, as JAX's arrays are.
        writeable=header is not None and not header.flags & _READ_ONLY,
    )


def _dtype(tensor: _DLTensor) -> np.dtype[Any]:
    kind = _KINDS.get(tensor.type_code, f"DLPack type {tensor.type_code} of width ")
    name = f"{kind}{tensor.bits}".replace("bool8", "bool")
    for dtype in dtypes.DTYPES:
        if dtype.name == name and tensor.lanes == 1:
            return dtype
    lanes = f" in vectors of {tensor.lanes}" if tensor.lanes != 1 else ""
    raise DTypeError(f"Tensor: {name}{lanes} is not supported")
