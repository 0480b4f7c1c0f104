"""What the library makes public, and what its docstrings say about it."""

import inspect
import re
from collections.abc import Callable
from typing import Any, NamedTuple

import shadowref as sr
from shadowref import op, random, red, testing, viz


class Entry(NamedTuple):
    """One item of a docstring's Parameters or Attributes. It may cover many names."""

    names: tuple[str, ...]
    type: str
    text: str


def exported() -> dict[str, Any]:
    """Return what ``shadowref`` itself exports, ``range`` and ``slice`` included."""
    return {name: getattr(sr, name) for name in [*sr.__all__, "range", "slice"]}


def public_names() -> dict[str, Any]:
    """Return everything that needs a page, by its dotted name."""
    names = {f"shadowref.{name}": item for name, item in exported().items()}
    for module in (op, random, red, testing, viz):
        names[module.__name__] = module
        names |= {f"{module.__name__}.{n}": getattr(module, n) for n in module.__all__}
    return names


def page_classes() -> list[type]:
    """Return the classes with a page of their own, their unexported bases included."""
    found = {
        base
        for item in exported().values()
        if isinstance(item, type) and issubclass(item, sr.Exp)
        for base in lineage(item)
    }
    found |= {sr.PoolingLayerInfo, sr.PadStrideInfo}
    return sorted(found, key=lambda cls: cls.__name__.lower())


def builders() -> list[Callable[..., Any]]:
    """Return the functions that build an expression, in alphabetical order."""
    found = [
        item
        for item in exported().values()
        if inspect.isfunction(item) and item.__module__.startswith("shadowref.expr.")
    ]
    return sorted(found, key=lambda function: function.__name__.lower())


def lineage(cls: type) -> tuple[type, ...]:
    """Return a class and then its bases, without ``object`` or the planner's own."""
    return tuple(
        c for c in cls.__mro__[:-1] if c.__module__ != "shadowref.core.families"
    )


def base_of(cls: type) -> type | None:
    """Return a class's first base that has a page."""
    return next(iter(lineage(cls)[1:]), None)


def subclasses(cls: type) -> list[type]:
    return [other for other in page_classes() if base_of(other) is cls]


def module_of(item: Any) -> str:
    """Name the module that users import ``item`` from."""
    if getattr(random, item.__name__, None) is item:
        return random.__name__
    return "shadowref" if item.__name__ in exported() else item.__module__


def signature(function: Callable[..., Any]) -> str:
    """Return a parameter list with its defaults and without its annotations."""
    kept = [
        parameter.replace(annotation=parameter.empty)
        for name, parameter in inspect.signature(function).parameters.items()
        if name != "self"
    ]
    text = str(inspect.Signature(kept)).replace(repr(sr.PadStrideInfo()), "<default>")
    text = re.sub(r"<class 'numpy\.(\w+)'>", r"np.\1", text)
    text = re.sub(r"<\w+\.\w+: ('\w+')>", r"\1", text)  # an enum's name works as well
    return text.replace("<default>", "PadStrideInfo()")


def sections(item: Any) -> dict[str, str]:
    """Split an object's own docstring at its headings. The opening's key is ``""``."""
    text = inspect.cleandoc(item.__doc__ or "")
    parts = ["", *re.split(r"^([A-Z][\w ]+)\n-{3,}\n", text, flags=re.MULTILINE)]
    return dict(zip(parts[::2], map(str.strip, parts[1::2]), strict=True))


def summary(item: Any) -> str:
    return " ".join(sections(item)[""].partition("\n\n")[0].split())


def entries(item: Any, section: str) -> list[Entry]:
    found = []
    text = sections(item).get(section, "") + "\n"
    for head, body in re.findall(r"^(\S.*)\n((?: .*\n)*)", text, re.MULTILINE):
        names, _, kind = head.partition(" : ")
        found.append(
            Entry(tuple(names.lstrip("*").split(", ")), kind, " ".join(body.split()))
        )
    return found


def formula(item: Any) -> str:
    """Return a docstring's formula with the text around it, if it has one."""
    details = sections(item)[""].partition("\n\n")[2]
    return details if ".. math::" in details else ""


def attributes(cls: type) -> list[Entry]:
    """Return the attributes and properties that this very class explains."""
    properties = [
        Entry((name,), "", summary(member))
        for name, member in vars(cls).items()
        if isinstance(member, property) and not name.startswith("_")
    ]
    return entries(cls, "Attributes") + properties


def methods(cls: type) -> dict[str, Callable[..., Any]]:
    """Return the public methods that this very class defines."""
    return {
        name: getattr(cls, name)
        for name in vars(cls)
        if not name.startswith("_") and inspect.isroutine(getattr(cls, name))
    }


def unexplained(instance: Any) -> set[str]:
    """Return an object's public attributes that no docstring of its class explains."""
    names = {name for name in dir(instance) if not name.startswith("_")}
    for cls in lineage(type(instance)):
        names -= {n for entry in attributes(cls) if entry.text for n in entry.names}
        names -= {name for name, method in methods(cls).items() if method.__doc__}
    return names
