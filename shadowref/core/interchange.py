"""Taking other libraries' arrays into tensors, and lending device tensors to them."""

from __future__ import annotations

import sys
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import NDArray

from shadowref.core import dlpack, dtypes, late
from shadowref.core.dtypes import DType
from shadowref.core.errors import DTypeError
from shadowref.core.exp import Exp
from shadowref.core.recording import note_reading

if TYPE_CHECKING:
    from shadowref.core.tensor import Tensor

NOT_ON_THE_HOST = (
    "a device tensor cannot share its memory with the host. To copy it there, use "
    '.numpy() or .to("cpu").'
)


def host_array(data: Any, dtype: DType | None) -> NDArray[Any]:
    """Return any library's array as an ndarray, copied only if it must be cast."""
    masked = sys.modules.get("numpy.ma")  # slow to import, and unused if it is absent
    if masked and isinstance(data, masked.MaskedArray):
        raise DTypeError(
            "Tensor: a masked array is not supported, because its mask would be "
            "ignored. Pass data.filled(value)."
        )
    if isinstance(data, bytes):
        data = memoryview(data)
    elif dlpack.is_only_way(data):
        data = dlpack.to_array(data)
    array = np.asarray(data)
    found = dtypes.supported(array.dtype, "Tensor")
    if dtype is None or dtype == found:
        return array.view()
    if not isinstance(data, list | tuple):
        return dtypes.cast_array(array, dtype)
    try:
        if dtypes.is_code(dtype) and not dtypes.is_float(dtype):  # ml_dtypes would wrap
            for value in {array.min(initial=0), array.max(initial=0)}:
                if not dtypes.fits(int(value), dtype):
                    raise OverflowError(f"{value} is out of bounds")
        return np.array(data, dtype)
    except (OverflowError, ValueError) as error:
        raise DTypeError(f"Tensor: the data does not fit {dtype}: {error}") from None


def is_on_gpu(data: Any) -> bool:
    """Tell whether another library's array offers device memory to share."""
    if hasattr(data, "__cuda_array_interface__"):
        return True
    if isinstance(data, Exp | np.ndarray) or not hasattr(data, "__dlpack_device__"):
        return False
    # The interface has no word for bfloat16, so JAX leaves it out there.
    only_dlpack = dtypes.holds_foreign(data) or not hasattr(data, "__array__")
    return only_dlpack and data.__dlpack_device__()[0] == dlpack.DEVICES["cuda"][0]


def device_capsule(tensor: Tensor, options: dict[str, Any]) -> Any:
    """Answer ``__dlpack__`` for a device tensor."""
    note_reading()
    wanted, copy = options.get("dl_device"), options.get("copy")
    if wanted == dlpack.DEVICES["cpu"] and copy is not False:
        return dlpack.to_capsule(tensor.numpy(), **{**options, "stream": None})
    # A borrower on the GPU names its stream. NumPy names none, and its own complaint
    # about the device would not say what to do.
    from_numpy = wanted is None and "dl_device" in options and "stream" not in options
    if from_numpy or wanted == dlpack.DEVICES["cpu"]:
        raise BufferError(NOT_ON_THE_HOST)
    if wanted not in (None, dlpack.DEVICES["cuda"]):
        raise BufferError(f"a tensor on GPU 0 cannot go to DLPack device {wanted}")
    lent = tensor.eval("cuda") if copy else tensor
    stream, max_version = options.get("stream"), options.get("max_version")
    return late.cuda().lend(lent._data, stream, max_version, is_copy=bool(copy))
