"""Calling an implementation on one case, and bringing back what happened."""

import contextlib
import functools
import inspect
import traceback
from collections.abc import Callable, Collection
from dataclasses import dataclass
from typing import Any

import numpy as np

from shadowref.core import Exp, Tensor
from shadowref.core.tensor import is_on_gpu
from shadowref.testing._bounded import Array
from shadowref.testing._buffers import Guarded, poison
from shadowref.testing._info import INFO_FIELDS
from shadowref.testing._outcomes import Unsupported
from shadowref.testing._specs import Arguments


@dataclass
class Outcome:
    """What one call did."""

    result: Array | None = None
    #: What went wrong, other than the result's own shape, dtype or values.
    problem: str | None = None
    #: The reason that the implementation gave for declining.
    declined: str | None = None


def name_of(function: Any) -> str:
    """Return something to call a function by."""
    return str(getattr(function, "__name__", None) or type(function).__name__)


def named_arguments(
    impl: Callable[..., Any], offered: Collection[str], spec: str
) -> list[str]:
    """List the arguments that ``impl`` asks for, all of which must be on offer."""
    if not callable(impl):
        raise TypeError(
            f"impl={impl!r} is not callable. It comes first, then the spec."
        )
    bound = impl.keywords if isinstance(impl, functools.partial) else {}
    parameters = [
        p for p in inspect.signature(impl).parameters.values() if p.name not in bound
    ]
    names = [
        p.name for p in parameters if p.kind not in (p.VAR_POSITIONAL, p.VAR_KEYWORD)
    ]
    allowed = {
        *offered,
        "out",
        *([*INFO_FIELDS, "pad_stride_info"] * ("info" in offered)),
    }
    if unknown := [name for name in names if name not in allowed]:
        raise TypeError(
            f"{name_of(impl)} takes {', '.join(unknown)}, which {spec} lacks. It is "
            f"called by keyword, with any of {', '.join(offered)} and out."
        )
    if any(p.kind is p.POSITIONAL_ONLY for p in parameters):
        raise TypeError(f"{name_of(impl)} is called by keyword: wrap it in a lambda")
    return names


def takes_anything(impl: Callable[..., Any]) -> bool:
    """Tell whether ``impl`` has ``**keywords``."""
    return any(
        p.kind is p.VAR_KEYWORD for p in inspect.signature(impl).parameters.values()
    )


def flattened(arguments: Arguments) -> Arguments:
    """Add the fields of ``info`` to the arguments."""
    info = arguments.get("info")
    steps = getattr(info, "pad_stride_info", None)
    return arguments if steps is None else {**vars(info), **vars(steps), **arguments}


def on_host(result: Any) -> Array:
    """Return any library's array as an ndarray."""
    if isinstance(result, Exp):
        return result.numpy()
    if hasattr(result, "detach"):  # PyTorch: perhaps with a gradient, or on a GPU
        result = result.detach().cpu()
    if is_on_gpu(result) and not isinstance(result, np.ndarray):
        return np.asarray(result.get() if hasattr(result, "get") else Tensor(result))
    if hasattr(result, "__dlpack__") and not hasattr(result, "__array__"):
        return np.from_dlpack(result)
    return np.asarray(result)


@dataclass(frozen=True)
class Caller:
    """Calls ``impl`` with the arguments that it names."""

    impl: Callable[..., Any]
    names: Collection[str]
    convert: Callable[[Array], Any] | None = None

    def __call__(self, arguments: Arguments, expected: Array) -> Outcome:
        given = {k: v for k, v in flattened(arguments).items() if k in self.names}
        copies = {k: Guarded(v) for k, v in given.items() if isinstance(v, np.ndarray)}
        out = None
        if "out" in self.names:
            out = Guarded(poison(expected), margin=max(expected.nbytes, 4096))
            given["out"] = out.array
        try:
            for name, copy in copies.items():
                given[name] = self.convert(copy.array) if self.convert else copy.array
            returned = self.impl(**given)
            if out is None and returned is None:
                return Outcome(problem="it returned None")
            result = np.array(out.array if out else on_host(returned))
        except Unsupported as error:
            return Outcome(declined=str(error))
        except Exception as error:
            return Outcome(problem=_described(error))
        if out and (where := out.overrun()):
            return Outcome(result, f"it wrote outside out, {where}")
        for name, copy in copies.items():
            if copy.changed() or self._changed(given[name], arguments[name]):
                return Outcome(result, f"it changed its input {name}")
        return Outcome(result)

    def _changed(self, converted: Any, original: Array) -> bool:
        """Look at a converted operand too, since ``convert`` may have copied it."""
        if self.convert is None:
            return False
        with contextlib.suppress(Exception):  # it may be no array, but a pointer
            now, before = (
                on_host(converted),
                on_host(self.convert(Guarded(original).array)),
            )
            return now.dtype.kind in "biuf" and now.tobytes() != before.tobytes()
        return False


def _described(error: Exception) -> str:
    frame = traceback.extract_tb(error.__traceback__)[-1]
    message = " ".join(str(error).split())[:300]
    where = f"{frame.filename.rpartition('/')[2]}, line {frame.lineno}"
    return f"it raised {type(error).__name__}: {message} ({where})"
