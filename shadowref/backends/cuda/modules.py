"""The compiled modules that are loaded on a device."""

from typing import Any

from shadowref.backends.cuda.composition import compose
from shadowref.backends.cuda.device import Device
from shadowref.backends.cuda.locks import fork_safe_lock
from shadowref.backends.cuda.structs import Struct

#: Modules kept in memory. Older ones are loaded from the disk cache again.
_MAX_MODULES = 1024
_compiling = fork_safe_lock()


def module_key(family: list[Struct], bits: int) -> tuple[Any, ...]:
    """Return what identifies the module of these kernels."""
    return (bits, *(kernel.type for kernel in family))


class Modules:
    """Compiles each module once, and keeps those that were used last."""

    def __init__(self, device: Device) -> None:
        self.device = device
        self._loaded: dict[tuple[Any, ...], Any] = {}

    def get(self, key: tuple[Any, ...], family: list[Struct], bits: int) -> Any:
        """Return the module of ``family``, whose ``module_key`` is ``key``."""
        with _compiling:
            module = self._loaded.pop(key, None)
            if module is None:
                module = self.device.compile(compose(family, bits))
            self._loaded[key] = module  # now the most recently used
            if len(self._loaded) > _MAX_MODULES:
                del self._loaded[next(iter(self._loaded))]
        return module
