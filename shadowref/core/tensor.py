"""``Tensor``: the leaf of every expression, and the thing that is assigned to."""

from __future__ import annotations

import sys
import warnings
from collections.abc import Iterator
from typing import Any, Self, overload

import numpy as np
from numpy.typing import DTypeLike, NDArray

from shadowref.core import (
    call,
    constants,
    copies,
    dlpack,
    dtypes,
    interchange,
    late,
    ops,
    recording,
    savers,
    signatures,
)
from shadowref.core.allocation import host_empty, host_zeros
from shadowref.core.dtypes import DType, Number, Scalar
from shadowref.core.errors import BackendError
from shadowref.core.exp import Exp, Index, Kind, Shape
from shadowref.core.layout import layout_fields
from shadowref.core.origins import Origin, Permutation, base_of, origin_of_view
from shadowref.core.recording import note_reading
from shadowref.core.shortcuts import address_of, instance
from shadowref.core.tracking import escapes
from shadowref.core.tracking.history import Cause

#: The buffer protocol's request for writable memory, with no shape and no dtype.
_WRITABLE_BYTES = 1
_TRANSFER = Cause("a copy to another device", "Ask for the gradient at that copy")


class Tensor(Exp):
    """An array in memory, which expressions read and assignments write to.

    It corresponds to mshadow's ``ContainerExp``.

    Parameters
    ----------
    data : array_like
        An ndarray of any strides, a buffer, a DLPack object or anything with
        ``__cuda_array_interface__`` is wrapped without a copy, so a write to either
        object shows in the other. A list is copied, and a lazy expression is evaluated.
    dtype : dtype, optional
        If ``data`` has a different dtype, it is copied and converted. An array is
        converted by the rules of :func:`tcast`. For a list, a number that does not fit
        the dtype is a :class:`DTypeError`.

    Examples
    --------
    >>> array = np.zeros((2, 3))
    >>> t = sr.Tensor(array)
    >>> t[0] = [1, 2, 3]
    >>> t += sr.mirror(t)
    >>> array
    array([[4., 4., 4.],
           [0., 0., 0.]])
    """

    kind = Kind.RVALUE
    _data: Any
    #: How it was cut out of another tensor, if it was.
    _origin: Origin | None = None
    #: Whether ``constant`` made it.
    _is_frozen = False

    # For ``core/tracking``.

    _region: Any = None
    _history: Any = None
    #: The source of the ndarray that it wraps.
    _inflow: Any = None
    #: Whether shadowref wrapped a user's ndarray in it, for one assignment or call.
    _is_borrowed = False

    def __init__(self, data: Any, dtype: DTypeLike | None = None) -> None:
        wanted = None if dtype is None else dtypes.supported(dtype, "Tensor")
        if type(data) is np.ndarray and wanted is None:  # by far the commonest
            self._hold(data.view(), "cpu").__dict__["_inflow"] = escapes.inflow_of(data)
            return
        if isinstance(data, Exp):
            source = data if isinstance(data, Tensor) else data.eval()
        elif isinstance(data, np.ndarray) or not interchange.is_on_gpu(data):
            self._wrap(data, wanted)
            return
        else:
            source = Tensor._of(late.cuda().adopt(data), "cuda")
        if wanted is not None and wanted != source.dtype:
            source = late.tcast(source, wanted).eval()
        self._hold(source._data, source.device)
        self._show(source, (...,))

    def _wrap(self, data: Any, dtype: DType | None) -> None:
        data = recording.unwrapped(data, dtype)
        is_listed = isinstance(data, list | tuple)
        self._hold(interchange.host_array(data, dtype), "cpu")
        if is_listed:
            self._set(_source=escapes.source_of_list(data))
        elif type(data) is not float:
            self._set(_inflow=escapes.inflow_of(self._data))
        if is_listed or np.isscalar(data):
            recording.note_temporary(self, has_contents=True)

    def _show(self, parent: Tensor, key: tuple[Any, ...]) -> None:
        """Make it known that this is ``parent[key]``."""
        self.__dict__["_origin"] = origin_of_view(parent, key)
        recording.note_view(self, parent)

    def _hold(self, data: Any, device: str) -> Self:
        state = self.__dict__
        state["_data"], state["_device"] = data, device
        state["dtype"] = dtypes.supported(data.dtype, "Tensor")
        state["shape"], state["size"] = data.shape, data.size
        state["_signature"] = None
        if device != "cpu" and type(self) is Tensor:
            object.__setattr__(self, "__class__", _DeviceTensor)
        return self

    @classmethod
    def _of(cls, data: Any, device: str) -> Self:
        return cls.__new__(cls)._hold(data, device)

    @classmethod
    def empty(
        cls, shape: int | Shape, dtype: DTypeLike = np.float32, device: str = "cpu"
    ) -> Self:
        """Allocate a tensor and leave its elements unset."""
        extents = call.Call("Tensor").shape("shape", shape)
        return cls._allocate(extents, dtypes.supported(dtype, "Tensor"), device)

    @classmethod
    def _allocate(cls, shape: Shape, dtype: DType, device: str) -> Self:
        allocate = host_empty if _known(device) == "cpu" else late.cuda().device_empty
        tensor = cls._of(allocate(shape, dtype), device)
        recording.note_temporary(tensor, has_contents=False)
        return tensor

    @classmethod
    def zeros(
        cls, shape: int | Shape, dtype: DTypeLike = np.float32, device: str = "cpu"
    ) -> Self:
        """Allocate a tensor of zeros."""
        if device == "cpu" and not recording.is_recording():
            extents = call.Call("Tensor").shape("shape", shape)
            return cls._of(
                host_zeros(extents, dtypes.supported(dtype, "Tensor")), device
            )
        return cls.full(shape, 0, dtype, device)

    @classmethod
    def full(
        cls,
        shape: int | Shape,
        value: Number,
        dtype: DTypeLike = np.float32,
        device: str = "cpu",
    ) -> Self:
        """Allocate a tensor in which every element is ``value``."""
        element = dtypes.supported(dtype, "Tensor.full")
        number = call.Call("Tensor.full").input("value", value, element)
        tensor = cls.empty(shape, element, device)
        if device == "cpu" and not recording.is_recording():
            tensor._data.fill(element.type(number))
            if isinstance(value, np.generic):
                tensor._set(_source=escapes.numpy.source)
        else:
            scalar = late.ScalarExp(number, element)
            if isinstance(value, np.generic):
                scalar._set(_source=escapes.numpy.source, _is_numpys=True)
            savers.save(tensor, "=", scalar, None if device == "cpu" else "cuda")
        return tensor

    def to(self, device: str) -> Tensor:
        """Return this tensor on ``device``: itself if it is there, else a copy."""
        if _known(device) == self.device:
            return self
        if recording.is_recording():
            copy = Tensor._allocate(self.shape, self.dtype, device)
            return late.assign(copy, self, "cuda")  # type: ignore[no-any-return]
        if device == "cpu":
            copy = Tensor._of(late.cuda().download(self._data), device)
        else:
            copy = Tensor._of(late.cuda().upload(self._data, self.dtype), device)
        copy._set(_source=escapes.copied([self], _TRANSFER))
        return constants.frozen(copy) if self._is_constant() else copy

    def numpy(self, backend: str | None = None) -> NDArray[Any]:
        """Return an ndarray: a view of a CPU tensor, or a copy of a GPU tensor."""
        ops.refuse_evaluation_inside_an_op()
        note_reading()
        if backend is not None:
            return self.eval(backend).numpy()
        # A view, so that reshaping the result in place cannot change this tensor.
        view: NDArray[Any] = self.to("cpu")._data.view()
        return view

    def _at(self, index: Index) -> Scalar:
        if self._device == "cpu":
            return self._data[index]
        return self[index].numpy()[()]

    def _sign(self) -> Any:
        if self._signature is None:
            fields = layout_fields(self._data, self.device)
            is_constant = self._is_constant()
            self.__dict__["_signature"] = signatures.of_layout((*fields, is_constant))
        return self._signature

    def _is_constant(self) -> bool:
        return base_of(self)._is_frozen

    def _address(self) -> int:
        """Return where the first element lies."""
        array = self._data
        return address_of(array) if self._device == "cpu" else int(array.address)

    def _addresses(self) -> NDArray[Any]:
        """Return an ndarray with this tensor's layout. A device's cannot be read."""
        array: NDArray[Any] = self._data
        return array if self._device == "cpu" else self._data.addresses()

    def _is_writeable(self) -> bool:
        array = self._data
        return bool(array.flags.writeable if self._device == "cpu" else array.writeable)

    @overload
    def __getitem__(self, key: Exp | NDArray[Any] | list[Any]) -> Exp: ...
    @overload
    def __getitem__(self, key: Any) -> Tensor: ...
    def __getitem__(self, key: Any) -> Exp:
        view = view_key(key)
        if view is None:
            return Exp.__getitem__(self, key)
        part = self._view(view)
        part._show(self, view)
        return part

    def _view(self, key: tuple[Any, ...]) -> Tensor:
        data = self._data[key]
        if self._device != "cpu":
            return Tensor._of(data, "cuda")
        # As ``_of`` does, but twice as quick, since the dtype has been checked.
        attributes = {"_data": data, "_device": "cpu", "dtype": self.dtype}
        attributes["shape"], attributes["size"] = data.shape, data.size
        return instance(Tensor, attributes)  # type: ignore[no-any-return]

    def _transposed(self, axes: tuple[int, ...]) -> Tensor:
        """Return a view that can be assigned to, which ``transpose`` is not."""
        part = Tensor._of(self._data.transpose(axes), self.device)
        part._show(self, Permutation(axes))
        return part

    def __iter__(self) -> Iterator[Tensor]:
        return (self[i] for i in range(len(self)))

    def __array__(
        self, dtype: DTypeLike | None = None, copy: bool | None = None
    ) -> NDArray[Any]:
        if copy is False and self._device != "cpu":
            raise ValueError("a device tensor cannot become an ndarray without a copy")
        escapes.note_conversion(self)
        return np.array(self.numpy(), dtype, copy=copy)

    @property
    def __array_interface__(self) -> dict[str, Any]:
        if self._device != "cpu" or dtypes.is_foreign(self.dtype):
            raise AttributeError("__array_interface__ lacks this dtype, or the device")
        escapes.note_conversion(self)
        # Given strides, Pillow calls tobytes. Otherwise it needs a buffer, which a
        # Python class can offer only from 3.12 on.
        return {**self.numpy().__array_interface__, "strides": self._data.strides}

    def tobytes(self) -> bytes:
        """Return the elements in row-major order, as ``ndarray.tobytes`` does."""
        return self.numpy().tobytes()

    @property
    def __cuda_array_interface__(self) -> dict[str, Any]:
        if self._device != "cuda":
            raise AttributeError('a host tensor has no CUDA interface; use .to("cuda")')
        note_reading()
        # Stream 1 is the legacy default, on which our launches may still be running.
        with late.cuda().fenced([self]):
            return {**self._data.interface(), "stream": 1}

    def __buffer__(self, flags: int) -> memoryview:
        if self._device != "cpu":  # only a user's subclass gets here
            raise BufferError(interchange.NOT_ON_THE_HOST)
        # torch.asarray asks for bare bytes, before it looks for any better way.
        is_misread = self.ndim != 1 or self.dtype != np.float32
        if flags == _WRITABLE_BYTES and is_misread and "torch" in sys.modules:
            warnings.warn(
                f"a tensor of {self.dtype} {self.shape} is being read as bare bytes. "
                "torch.asarray(t) does so, and takes them for a flat float32 vector. "
                "Use torch.from_dlpack(t), or pass t.numpy().",
                stacklevel=2,
            )
        escapes.note_conversion(self)
        return self.numpy().data

    def __dlpack__(self, **options: Any) -> Any:
        if self._is_constant():  # PyTorch would write to read-only memory
            if options.get("copy") is False:
                raise BufferError("a constant is lent only as a copy")
            options["copy"] = True
        if self._device == "cpu":
            return dlpack.to_capsule(self.numpy(), **options)
        return interchange.device_capsule(self, options)

    def __dlpack_device__(self) -> tuple[int, int]:
        return dlpack.DEVICES[self.device]

    def __reduce__(self) -> tuple[Any, ...]:
        return copies.reduced(self)

    def __copy__(self) -> Tensor:
        return Tensor(self)

    def __deepcopy__(self, memo: dict[int, Any]) -> Tensor:
        return copies.deep_copy(self, memo)

    def __repr__(self) -> str:
        note_reading()
        values = np.array2string(self.to("cpu")._data, separator=", ", prefix="Tensor(")
        where = "" if self._device == "cpu" else f", device={self._device!r}"
        shape = f", shape={self.shape}" if "..." in values or not self.size else ""
        return f"Tensor({values}{shape}, dtype={self.dtype}{where})"

    def __str__(self) -> str:
        note_reading()
        return str(self.to("cpu")._data)


def _without_buffer_protocol() -> type:
    """Return a twin of ``Tensor`` that lacks ``__buffer__``, for device tensors.

    From Python 3.12 on, ``torch.asarray`` reads an object as host bytes if its *type*
    has that method, and a subclass cannot take a method away. The twin gives ``Tensor``
    as its ``__class__``, so ``isinstance`` accepts it.
    """
    members = {name: getattr(Tensor, name) for name in vars(Tensor)}
    del members["__buffer__"]
    return type("Tensor", (Exp,), {**members, "__class__": Tensor})


_DeviceTensor = _without_buffer_protocol()


def view_key(key: Any) -> tuple[Any, ...] | None:
    """Make ``key`` select a view even of one element. Give ``None`` if it cannot."""
    parts = key if isinstance(key, tuple) else (key,)
    for part in parts:
        if has_lazy_end(part) if type(part) is slice else not _is_basic(part):
            return None
    return parts if ... in parts else (*parts, ...)


def has_lazy_end(part: slice) -> bool:
    return isinstance(part.start, Exp) or isinstance(part.stop, Exp)


def _is_basic(part: Any) -> bool:
    is_integer = isinstance(part, int | np.integer) and not isinstance(part, bool)
    return is_integer or part is None or part is ...


def _known(device: str) -> str:
    if device not in ("cpu", "cuda"):
        raise BackendError(f"there is no device {device!r}; use 'cpu' or 'cuda'")
    return device
