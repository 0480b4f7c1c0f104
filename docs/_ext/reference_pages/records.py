"""What a class's page says that is not generated: see ``records/README.txt``."""

import tomllib
from dataclasses import dataclass, field
from functools import cache
from operator import attrgetter
from pathlib import Path
from typing import Any

import shadowref as sr
from reference_pages import api

FOLDER = Path(__file__).parents[2] / "reference" / "records"
EXPRESSIONS = Path(sr.__file__).parent / "expr"
#: In the order of the index.
FAMILIES = [
    "maps",
    "layout",
    "windows",
    "reductions",
    "indexing",
    "products",
    "layers",
    "quantized",
]


@dataclass(frozen=True)
class Record:
    group: str
    brief: str
    about: str = ""
    functions: str = ""
    formula: str = ""
    shape: str = ""
    example: str = ""
    at: list[int] = field(default_factory=list)
    value: float | None = None
    edges: list[list[str]] = field(default_factory=list)
    header: str = ""
    template: str = ""
    became: dict[str, str] = field(default_factory=dict)
    pytorch: str = ""
    onnx: str = ""
    cpp: str = ""
    cpp_note: str = ""
    sources: dict[str, list[str]] = field(default_factory=dict)

    @property
    def builders(self) -> list[Any]:
        return [attrgetter(name)(sr) for name in self.functions.split()]


def read(path: Path) -> dict[str, Any]:
    return tomllib.loads(path.read_text(encoding="utf-8"))


@cache
def _all() -> dict[str, Record]:
    pages = [("Bases and containers", FOLDER / "core.toml")]
    for family in FAMILIES:
        paths = sorted(EXPRESSIONS.glob(f"{family}/*/page.toml"))
        pages += [(family.capitalize(), path) for path in paths]
    return {
        name: Record(group, **keys)
        for group, path in pages
        for name, keys in read(path).items()
        if name != "loops"
    }


def of(cls: type) -> Record:
    """Return a class's record, or say what to write."""
    name = cls.__name__
    if name not in _all():
        raise LookupError(
            f"{name} has no record, so its reference page cannot be made. Add a table "
            f"[{name}] to the page.toml beside it. docs/reference/records/README.txt "
            "lists the keys."
        )
    record = _all()[name]
    needed = ["shape", "example", "edges"] if is_concrete(cls) else []
    if name in api.exported() and not record.cpp_note:
        needed += ["header", "cpp"]
    if missing := [key for key in needed if not getattr(record, key)]:
        raise LookupError(f"the record of {name} lacks {', '.join(missing)}")
    return record


def is_concrete(cls: type) -> bool:
    """Tell whether users make instances of this very class."""
    return cls.__name__ in api.exported() and cls not in (sr.Exp, sr.MakeTensorExp)


def classes() -> list[type]:
    """Return the classes that get a page, in the order of their records."""
    by_name = {cls.__name__: cls for cls in api.page_classes() if of(cls)}
    if stray := set(_all()) - set(by_name):
        raise LookupError(f"there is a record but no class for {', '.join(stray)}")
    return [by_name[name] for name in _all()]


def template_parameters(cls: type) -> dict[str, str]:
    """Return what became of each template parameter, in C++'s order."""
    record = of(cls)
    known = read(FOLDER / "template_parameters.toml") | record.became
    if unknown := set(record.template.split()) - set(known):
        raise LookupError(f"{cls.__name__}: say under `became` what {unknown} became")
    return {name: known[name] for name in record.template.split()}
