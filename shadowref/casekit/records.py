"""Arguments that are dataclasses, whose fields users pin and name one by one."""

from collections.abc import Collection, Mapping
from dataclasses import is_dataclass
from typing import Any

#: Each such argument's name, with its default value. A ``cases.py`` adds to this.
RECORDS: dict[str, Any] = {}


def record_name(value: object) -> str | None:
    """Return the name under which the class of ``value`` is registered."""
    return next((k for k, v in RECORDS.items() if type(v) is type(value)), None)


def fields(record: Any) -> dict[str, Any]:
    """Return all its fields, and those of the records inside it."""
    found = dict(vars(record))
    for value in vars(record).values():
        if is_dataclass(value):
            found |= fields(value)
    return found


def leaves(record: Any, leaving_out: Collection[str] = ()) -> dict[str, Any]:
    """Return the fields that are not records themselves, however deep they lie."""
    own = {k: v for k, v in vars(record).items() if k not in leaving_out}
    found = {k: v for k, v in own.items() if not is_dataclass(v)}
    for inner in filter(is_dataclass, own.values()):
        found |= leaves(inner, leaving_out)
    return found


def with_leaves(record: Any, changes: Mapping[str, Any]) -> Any:
    """Return a copy with some leaves changed, however deep they lie."""
    own = {
        k: with_leaves(v, changes) if is_dataclass(v) else changes.get(k, v)
        for k, v in vars(record).items()
    }
    return type(record)(**own)


def field_names(arguments: Any) -> list[str]:
    """List the fields of whichever of the names ``arguments`` are records."""
    return [
        key for name in RECORDS if name in arguments for key in fields(RECORDS[name])
    ]


def flattened(arguments: Mapping[str, Any]) -> dict[str, Any]:
    """Add the fields of the records to the arguments."""
    inner: dict[str, Any] = {}
    for name, value in arguments.items():
        if record_name(value) == name:
            inner |= fields(value)
    return inner | dict(arguments)
