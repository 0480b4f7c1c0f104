"""Whether two tensors are the same memory."""

from shadowref.core.tensor import Tensor

_LAYOUT = ("data", "shape", "strides", "typestr")


def same_elements(a: Tensor, b: Tensor) -> bool:
    """Tell whether each index names the same bytes in both tensors."""
    if a is b or a._device != b._device:
        return a is b
    one, other = a._addresses().__array_interface__, b._addresses().__array_interface__
    return all(one[key] == other[key] for key in _LAYOUT)
