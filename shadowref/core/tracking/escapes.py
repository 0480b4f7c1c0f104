"""Values that leave shadowref for NumPy or a pickle, and may come back.

NumPy's arithmetic cannot be followed. So once ``np.mean(e)`` has given floats, all the
floats that come from NumPy afterwards are taken to depend on ``e``, until the tensors
in it change. An unpickled tensor is taken to depend on each that was pickled with such
values. ``e.numpy()`` and ``float(e)`` leave on purpose, and are not noted here.
"""

from __future__ import annotations

import functools
import sys
from collections.abc import Iterable
from types import FrameType
from typing import TYPE_CHECKING, Any

from shadowref.core.dtypes import is_float
from shadowref.core.tracking import callers
from shadowref.core.tracking.history import Cause, Computation, joined
from shadowref.core.tracking.notes import known_memory, note_inflow, region_of

if TYPE_CHECKING:
    from shadowref.core.tensor import Tensor

_PICKLE = Cause("a pickle", "Call grad first, and pickle its result", is_outside=True)
_LIST = Cause("a list of expressions", "Join them with sr.stack")
_INTO_AN_ARRAY = Cause("an assignment to an ndarray", "Join the parts with sr.stack")
_IN_NUMPY = (
    "If output needs that result, compute it with a method such as e.mean(), or a "
    "function of sr or sr.op. If it is only printed or logged, give NumPy e.numpy(): "
    "NumPy's floats cannot be told apart, so all that came after it are suspected"
)
_MAX_PICKLES, _SAMPLE_SIZE = 2**10, 16
_PYTHON_NUMBERS = {bool, int, float}
#: Where NumPy converts the items of a list for a function, as in ``np.mean([a, b])``.
_CONVERTERS = "numpy._core.", "numpy.lib.", "numpy.linalg."


def copied(tensors: Iterable[Tensor], cause: Cause) -> Computation:
    """Return the source of values that are taken straight from some tensors."""
    reads = tuple(region_of(t) for t in tensors if is_float(t.dtype))
    parents = [source for read in reads for source in read.history().sources(read)]
    source = Computation(cause, reads, tuple(parents))
    source.is_copy = True
    source.holds_gradient = any(parent.holds_gradient for parent in parents)
    return source


class Outside:
    """Somewhere that values go. ``source`` stands for all that have gone there."""

    def __init__(self) -> None:
        self.source: Computation | None = None

    def add(self, tensors: Iterable[Tensor], cause: Cause) -> None:
        """Note that the values of some tensors have gone there."""
        earlier = [] if self.source is None else [self.source]
        source = joined([*earlier, copied(tensors, cause)])
        source.is_copy, source.holds_gradient = True, False
        self.source = source


class Pickles:
    """The tensors that were pickled. Each is known by a sample of its values."""

    def __init__(self) -> None:
        self._recent: dict[bytes, Outside] = {}
        self._forgotten: Computation | None = None

    def add(self, tensor: Tensor, values: Any) -> None:
        """Note that a tensor has been pickled."""
        self._recent.setdefault(_sample(values), Outside()).add([tensor], _PICKLE)
        if len(self._recent) > _MAX_PICKLES:
            oldest = self._recent.pop(next(iter(self._recent))).source
            self._forgotten = joined([s for s in (self._forgotten, oldest) if s])

    def source_of(self, values: Any) -> Any:
        """Return the source of a tensor that is being unpickled."""
        known = self._recent.get(_sample(values))
        return self._forgotten if known is None else known.source


def _sample(values: Any) -> bytes:
    return bytes(values.flat[:: values.size // _SAMPLE_SIZE + 1].tobytes())


numpy, pickles = Outside(), Pickles()


def inflow_of(array: Any) -> Any:
    """Return the source of an ndarray. One that was seen before keeps what it had."""
    memory = known_memory(array)
    return numpy.source if memory is None else memory.inflow


def numpy_scalars(nodes: list[Any]) -> list[int]:
    """List the places of the nodes that are scalars from NumPy."""
    return [n for n, node in enumerate(nodes) if getattr(node, "_is_numpys", False)]


def source_of_list(items: Any) -> Any:
    """Return the source of a tensor that is made from nested lists."""
    sources: list[Any] = []
    pending = [items]
    while pending:
        row = pending.pop()
        if set(map(type, row)) <= _PYTHON_NUMBERS:
            continue
        for item in row:
            if isinstance(item, list | tuple):
                pending.append(item)
            elif hasattr(item, "_operands"):
                sources.append(copied([item.eval()], _LIST))
            elif hasattr(item, "dtype") and numpy.source not in (None, *sources[-1:]):
                sources.append(numpy.source)
    return joined(sources)


def through_numpy(function: str, tensors: Iterable[Tensor]) -> None:
    """Note that one of NumPy's functions has made floats out of some tensors."""
    frame: Any = sys._getframe()
    while frame.f_back and _module(frame).startswith(("shadowref.", "numpy.")):
        frame = frame.f_back
    numpy.add(tensors, _cause(function, frame.f_code.co_filename, frame.f_lineno))


@functools.lru_cache(maxsize=2**10)  # pruning merges the reads that share one
def _cause(function: str, file: str, line: int) -> Cause:
    return Cause(f"np.{function} ({file}, line {line})", _IN_NUMPY, is_outside=True)


def note_conversion(tensor: Tensor) -> None:
    """Note a conversion to an ndarray, if it is NumPy and not the user who asks."""
    frame: Any = sys._getframe(2)
    if _module(frame).startswith(_CONVERTERS):
        while frame.f_back and _module(frame.f_back).startswith(_CONVERTERS):
            frame = frame.f_back
        through_numpy(frame.f_code.co_name, [tensor])
    elif callers.calls_dot(frame):
        through_numpy("ndarray.dot", [tensor])
    elif callers.assigns_an_item(frame) and is_float(tensor.dtype):
        array = callers.assigned_array(frame)
        if array is None:
            through_numpy("ndarray.__setitem__", [tensor])
        else:
            note_inflow(array, copied([tensor], _INTO_AN_ARRAY))


def _module(frame: FrameType) -> str:
    return str(frame.f_globals.get("__name__"))
