"""Choosing a back end. There is never a silent fallback from one to another."""

from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from importlib import import_module
from typing import Protocol, cast

from shadowref.backends.cpu.runtime.extension import IS_BUILT
from shadowref.core import BackendError, Exp, Tensor
from shadowref.planning.program import Machine

_MODULES = {
    "reference": "shadowref.backends.reference.runner",
    "cython": "shadowref.backends.cpu.runner",
    "cuda": "shadowref.backends.cuda.runner",
    "cuda-sim": "shadowref.backends.cuda.sim.runner",
}
#: Without the kernels, importing shadowref has warned that the reference is used.
DEFAULTS = {"cpu": "cython" if IS_BUILT else "reference", "cuda": "cuda"}


class Backend(Protocol):
    """What a back end's module provides."""

    def check(self) -> None:
        """Raise ``BackendError``, saying what to do, if it cannot run here."""

    def machine(self) -> Machine | None:
        """Return what runs its programs. The reference has none."""

    def assign(self, results: list[Tensor], roots: list[Exp]) -> None:
        """Fill tensors with no program. Only the reference does."""


chosen: ContextVar[str | None] = ContextVar("backend", default=None)
_working: dict[str, Backend] = {}


def load(name: str) -> Backend:
    """Return a back end's module, or raise ``BackendError``."""
    if name not in _working:
        if name not in _MODULES:
            known = ", ".join(map(repr, _MODULES))
            raise BackendError(f"there is no back end {name!r}; the names are {known}")
        backend = cast(Backend, import_module(_MODULES[name]))
        backend.check()
        _working[name] = backend
    return _working[name]


def problems() -> dict[str, str | None]:
    """Map each back end's name to why it cannot run here, or to ``None``."""
    found: dict[str, str | None] = dict.fromkeys(_MODULES)
    for name in _MODULES:
        try:
            load(name).check()
        except BackendError as error:
            found[name] = str(error)
    return found


def available_backends() -> list[str]:
    """List the back ends that work on this machine.

    Examples
    --------
    >>> sr.available_backends()[:2]
    ['reference', 'cython']
    """
    return [name for name, problem in problems().items() if problem is None]


@contextmanager
def use_backend(name: str | None) -> Iterator[None]:
    """Evaluate on one back end inside a ``with`` block, in this thread or task only.

    Parameters
    ----------
    name : str or None
        One that cannot run here raises ``BackendError``. ``None`` is the default:
        the fast back end of the device that the operands are on.

    Examples
    --------
    >>> with sr.use_backend("reference"):
    ...     sr.get_backend()
    'reference'
    """
    if name is not None:
        load(name)
    token = chosen.set(name)
    try:
        yield
    finally:
        chosen.reset(token)


def get_backend() -> str | None:
    """Return the name that :func:`use_backend` has put in force, or ``None``."""
    return chosen.get()


def machine(name: str) -> Machine | None:
    """Return what runs programs on a back end, or ``None`` for the reference."""
    return load(name).machine()
