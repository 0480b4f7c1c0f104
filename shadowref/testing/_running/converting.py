"""Handing a guarded array to a kernel in its own library's form, and back."""

import contextlib
from collections.abc import Callable
from functools import partial
from importlib import import_module
from typing import Any, TypeAlias

import numpy as np

from shadowref.casekit.bounds.bounded import Array
from shadowref.core import Exp, Tensor, dlpack, dtypes
from shadowref.core.interchange import is_on_gpu
from shadowref.testing._outcomes import Unsupported, UsageError
from shadowref.testing._running.buffers import Guarded


def on_host(result: Any) -> Array:
    """Return any library's array as an ndarray."""
    if isinstance(result, Exp):
        return result.numpy()
    if hasattr(result, "detach"):  # PyTorch: perhaps with a gradient, or on a GPU
        result = result.detach().cpu()
    if is_on_gpu(result) and not isinstance(result, np.ndarray):
        return np.asarray(result.get() if hasattr(result, "get") else Tensor(result))
    return dlpack.to_array(result) if dlpack.is_only_way(result) else np.asarray(result)


class Operand:
    """An ndarray that a kernel reads or writes. Subclasses hand over other kinds."""

    def __init__(self, array: Array, margin: int) -> None:
        self.buffer = Guarded(array, margin)

    def sent(self) -> Any:
        """Return what the kernel gets, with the buffer's present contents."""
        return self.buffer.array

    def fetch(self) -> None:
        """Bring into the buffer whatever the kernel has written."""


class _Converted(Operand):
    """Whatever a user's function makes of the array. It may be a copy, or a pointer."""

    def __init__(
        self, convert: Callable[[Array], Any], array: Array, margin: int
    ) -> None:
        super().__init__(array, margin)
        self._convert = convert

    def sent(self) -> Any:
        self._sent = self._convert(self.buffer.array)
        self._before = self._contents()
        return self._sent

    def _contents(self) -> Array | None:
        with contextlib.suppress(Exception):
            found = np.array(on_host(self._sent))
            return found if dtypes.kind(found.dtype) in "biuf" else None
        return None

    def fetch(self) -> None:
        now, before = self._contents(), self._before
        if now is None or before is None or now.tobytes() == before.tobytes():
            return
        if not self.buffer.changed():  # so it wrote to a copy
            self.buffer.overwrite(np.resize(now, self.buffer.array.shape))


class _Jax(Operand):
    """JAX's arrays have no strides, and cannot be written."""

    def sent(self) -> Any:
        array = _native(self.buffer.elements())
        converted = import_module("jax.numpy").asarray(array)
        if converted.dtype != array.dtype:
            raise Unsupported(f"JAX has no {array.dtype} unless jax_enable_x64 is set")
        return converted


class _Torch(Operand):
    """A view into a copy of the whole buffer, so that the markers go along."""

    def __init__(self, device: str, array: Array, margin: int) -> None:
        array, self._torch = _native(array), import_module("torch")
        # PyTorch has no negative strides.
        self.buffer = Guarded(array, margin, tuple(map(abs, array.strides)))
        self._host = self._torch.from_numpy(self.buffer.memory)
        # As bytes, since a copy of bools would turn each marker into 1.
        self._all = self._torch.empty_like(self._host, device=device)
        typed = self._all.view(getattr(self._torch, array.dtype.name))
        steps = [stride // array.itemsize for stride in self.buffer.array.strides]
        start = self.buffer.offset // array.itemsize
        self._layout = array.shape, steps, start
        self._view = typed.as_strided(*self._layout)

    def sent(self) -> Any:
        with self._torch.no_grad():
            self._all.copy_(self._host)
            self._view.as_strided_(*self._layout)  # the kernel may have reshaped it
        return self._view

    def fetch(self) -> None:
        if self._all.is_cuda:  # the kernel may have used any stream
            self._torch.cuda.synchronize(self._all.device)
        self._host.copy_(self._all)


class _Cupy(Operand):
    """The same for CuPy, which has any strides."""

    def __init__(self, array: Array, margin: int) -> None:
        super().__init__(_native(array), margin)
        self._cupy, host = import_module("cupy"), self.buffer.array
        self._all = self._cupy.empty(self.buffer.memory.shape, np.uint8)
        start = self._all.data + self.buffer.offset
        self._view = self._cupy.ndarray(host.shape, host.dtype, start, host.strides)

    def sent(self) -> Any:
        self._all.set(self.buffer.memory)
        self._cupy.cuda.Device().synchronize()
        return self._view

    def fetch(self) -> None:
        self._cupy.cuda.Device().synchronize()
        self.buffer.memory[...] = self._all.get()


def _native(array: Array) -> Array:
    """Copy an array that only NumPy can hold: a big-endian or an unaligned one."""
    is_plain = array.dtype.isnative and array.flags.aligned
    return array if is_plain else np.array(array, array.dtype.newbyteorder("="))


OperandClass: TypeAlias = Callable[[Array, int], Operand]
_LIBRARIES: dict[str, OperandClass] = {
    "torch": partial(_Torch, "cpu"),
    "torch:cuda": partial(_Torch, "cuda"),
    "jax": _Jax,
    "cupy": _Cupy,
}
LIBRARY_NAMES = tuple(_LIBRARIES)


def operand_class(convert: Any) -> OperandClass:
    """Check the option ``convert``, and return what makes operands for it."""
    if convert is None or callable(convert):
        return Operand if convert is None else partial(_Converted, convert)
    if convert not in LIBRARY_NAMES:
        names = ", ".join(map(repr, LIBRARY_NAMES))
        raise TypeError(f"convert={convert!r} is neither a function nor one of {names}")
    import_module(convert.partition(":")[0])
    if convert != "jax":  # which would start threads, and `isolate` forks
        try:
            _LIBRARIES[convert](np.zeros(1, np.float32), 0)
        except (AssertionError, RuntimeError) as error:  # there is no GPU
            raise UsageError(f"convert={convert!r} cannot work here: {error}") from None
    return _LIBRARIES[convert]
