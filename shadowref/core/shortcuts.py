"""Two steps of every evaluation. Once it is built, native.pyx does them instead."""

from importlib import import_module
from importlib.util import find_spec
from typing import Any

from numpy.typing import NDArray

_NATIVE = "shadowref.core.native"


def address_of(array: NDArray[Any]) -> int:
    """Return the address of an ndarray's first element."""
    return int(array.__array_interface__["data"][0])


def instance(cls: type, attributes: dict[str, Any]) -> Any:
    """Make an object that has these attributes, without running its constructor."""
    made: Any = object.__new__(cls)
    object.__setattr__(made, "__dict__", attributes)
    return made


if find_spec(_NATIVE):
    _native = import_module(_NATIVE)
    globals().update(address_of=_native.address_of, instance=_native.instance)
