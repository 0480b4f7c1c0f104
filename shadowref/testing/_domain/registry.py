"""Finding specs. Importing this module loads those of every expression."""

import difflib
import inspect
from collections.abc import Callable
from importlib import import_module
from pathlib import Path
from typing import Any, TypeAlias

import shadowref
from shadowref import expr
from shadowref.casekit.backward import BackwardSpec
from shadowref.casekit.specs import SPECS, Spec, custom_spec

SpecLike: TypeAlias = str | Callable[..., Any] | Spec


def _load_cases() -> None:
    """Import each folder's ``cases.py``, and any ``cases_*.py`` beside it."""
    root = Path(expr.__file__).parent
    for path in sorted(root.glob("*/*/cases*.py"), key=lambda path: path.parts[-2:]):
        import_module(".".join([expr.__name__, *path.parts[-3:-1], path.stem]))


_load_cases()


def find_spec(spec: SpecLike) -> Spec:
    """Return the spec that a name or a function stands for."""
    if isinstance(spec, Spec):
        return spec
    name = spec if isinstance(spec, str) else getattr(spec, "__name__", "")
    if getattr(shadowref.random, name, None) is spec:
        return SPECS[f"random.{name}"]
    if isinstance(spec, str) or getattr(shadowref, name, None) is spec:
        if name not in SPECS:
            close = difflib.get_close_matches(name, SPECS, 4, 0.4) or sorted(SPECS)
            raise ValueError(f"there is no spec {name!r}. Try {', '.join(close)}.")
        return SPECS[name]
    if not callable(spec):
        raise TypeError(f"spec={spec!r} is neither a function's name nor a function")
    return custom_spec(spec, name or "spec")


def public_parameters(spec: Spec) -> dict[str, inspect.Parameter]:
    """Leave out what a spec can draw, but its function does not take."""
    if isinstance(spec, BackwardSpec):
        hidden = spec.forward.parameters.keys() - public_parameters(spec.forward).keys()
        return {k: p for k, p in spec.parameters.items() if k not in hidden}
    function = None if spec.is_custom else getattr(shadowref, spec.name, None)
    public = inspect.signature(function or spec.build).parameters
    if not public.keys() <= spec.parameters.keys():  # it takes a list of operands
        return dict(spec.parameters)
    return dict(public)


def positional_names(spec: Spec) -> list[str]:
    """List the arguments that vary for a kernel whose signature cannot be read."""
    public = public_parameters(spec).values()
    return [p.name for p in public if p.kind is not p.KEYWORD_ONLY]
