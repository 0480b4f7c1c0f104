"""Device arrays in and out of DLPack.

NumPy makes DLPack's capsules for host memory, and never reads the elements while it
does. So we export an ndarray over the device addresses, and correct the device.
"""

from contextlib import suppress
from typing import Any

from shadowref.backends.cuda.array import DeviceArray
from shadowref.backends.cuda.device import DEFAULT_STREAM
from shadowref.core import dlpack
from shadowref.core.indices import row_major_strides

_READ_ONLY, _IS_COPIED = 1, 2


def to_capsule(array: DeviceArray, max_version: Any, *, is_copy: bool) -> Any:
    """Lend ``array``. Its memory lives until the borrower lets go of it."""
    options = {"max_version": max_version} if max_version else {}  # for NumPy 2.0
    capsule = dlpack.to_capsule(array.addresses(), **options)
    tensor, header = dlpack.contents(capsule)
    tensor.device_type, tensor.device_id = dlpack.DEVICES["cuda"]
    if not array.size:
        tensor.data = 0
    if header and is_copy:
        header.flags |= _IS_COPIED
    return capsule


def wait_for(lender: Any) -> None:
    """Make our stream wait for the work that a lender has queued on an array."""
    with suppress(BufferError):  # DLPack cannot describe it, so there is no way to ask
        lender.__dlpack__(stream=DEFAULT_STREAM)


def borrow(lender: Any) -> DeviceArray:
    """Wrap a lender's memory. It makes our stream wait for the work that it has queued.

    The capsule is kept as the owner, so its destructor hands the memory back.
    """
    try:
        capsule = lender.__dlpack__(stream=DEFAULT_STREAM, max_version=dlpack.VERSION)
    except TypeError:  # it predates DLPack 1.0
        capsule = lender.__dlpack__(stream=DEFAULT_STREAM)
    tensor, header = dlpack.contents(capsule)
    shape = tuple(tensor.shape[: tensor.ndim])
    strides = tensor.strides[: tensor.ndim] if tensor.strides else None
    return DeviceArray(
        tensor.data + tensor.byte_offset,
        shape,
        tuple(strides or row_major_strides(shape)),
        dlpack.dtype_of(tensor),
        capsule,
        # With no header a lender cannot say that it is immutable, as JAX's arrays are.
        writeable=header is not None and not header.flags & _READ_ONLY,
    )
