"""Which of a spec's arguments an implementation is called with."""

import functools
import inspect
from collections.abc import Callable, Collection
from typing import Any

from shadowref.casekit import records
from shadowref.casekit.specs import Spec
from shadowref.testing._domain.registry import positional_names, public_parameters
from shadowref.testing._running.executable import Executable


def name_of(function: Any) -> str:
    """Return something to call a function by."""
    return str(getattr(function, "__name__", None) or type(function).__name__)


def _parameters(impl: Callable[..., Any]) -> list[inspect.Parameter]:
    if not callable(impl):
        raise TypeError(
            f"impl={impl!r} is not callable. It comes first, then the spec."
        )
    try:
        found = inspect.signature(impl).parameters.values()
    except ValueError:
        raise TypeError(
            f"{name_of(impl)} has no signature: wrap it in a lambda"
        ) from None
    bound = impl.keywords if isinstance(impl, functools.partial) else {}
    return [p for p in found if p.name not in bound]


def _named(impl: Callable[..., Any]) -> list[inspect.Parameter]:
    starred = inspect.Parameter.VAR_POSITIONAL, inspect.Parameter.VAR_KEYWORD
    return [p for p in _parameters(impl) if p.kind not in starred]


def named_arguments(
    impl: Callable[..., Any], offered: Collection[str], spec: str
) -> list[str]:
    """List the arguments that ``impl`` asks for. Any other must have a default."""
    allowed = {*offered, "out", *records.field_names(offered)}
    wanted = [p for p in _named(impl) if p.name in allowed or p.default is p.empty]
    if unknown := [p.name for p in wanted if p.name not in allowed]:
        raise TypeError(
            f"{name_of(impl)} takes {', '.join(unknown)}, which {spec} lacks. It is "
            f"called by keyword, with any of {', '.join(offered)} and out."
            f"{_renaming(unknown, [p.name for p in wanted], offered)}"
        )
    if any(p.kind is p.POSITIONAL_ONLY for p in wanted):
        raise TypeError(f"{name_of(impl)} is called by keyword: wrap it in a lambda")
    return [p.name for p in wanted]


def _renaming(unknown: list[str], wanted: list[str], offered: Collection[str]) -> str:
    """Suggest the spec's own name for each parameter, going by its place."""
    pairs = zip(wanted, offered, strict=False)
    steps = [f"{a} to {b}" for a, b in pairs if a in unknown and b not in wanted]
    return f" Try renaming {' and '.join(steps)}." if steps else ""


def own_parameters(impl: Callable[..., Any], names: Collection[str]) -> list[str]:
    """List the parameters of ``impl`` that are not passed, but keep their defaults."""
    return [p.name for p in _named(impl) if p.name not in names]


def takes_anything(impl: Callable[..., Any]) -> bool:
    """Tell whether ``impl`` has ``**keywords``."""
    return any(p.kind is p.VAR_KEYWORD for p in _parameters(impl))


def called_with(
    impl: Callable[..., Any], spec: Spec, pinned: Collection[str]
) -> list[str]:
    """List the arguments of ``spec`` that ``impl`` gets."""
    names = named_arguments(impl, spec.parameters, spec.name)
    pinned = [name for name in spec.parameters if name in pinned]
    if isinstance(impl, Executable):
        return [*positional_names(spec), *pinned, "out"]
    return (
        [*names, *public_parameters(spec), *pinned] if takes_anything(impl) else names
    )
