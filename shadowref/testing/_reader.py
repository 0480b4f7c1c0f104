"""Reading a file of cases. Whatever is wrong with it, the error names the line."""

import json
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, NoReturn

import numpy as np

from shadowref.core import ShadowrefError
from shadowref.core.indices import as_index
from shadowref.testing import _format as form
from shadowref.testing._bounded import Bounded
from shadowref.testing._domain import find_spec, is_custom
from shadowref.testing._evaluate import expected
from shadowref.testing._specs import Case, Spec, specs


class DamagedFile(ShadowrefError, ValueError):
    """A file of cases cannot be read. The message names the line and the cause."""


@dataclass(frozen=True)
class StoredCase:
    """One line of a file."""

    line: int
    case: Case
    bound: Bounded
    not_default: list[str]


def _no_formula(*_: Any, **__: Any) -> NoReturn:
    raise ValueError("a file holds a custom spec's results, but not the spec itself")


@contextmanager
def _blaming(path: Path, line: int) -> Iterator[None]:
    try:
        yield
    except json.JSONDecodeError as error:
        cause = f"not valid JSON ({error.msg}, column {error.colno})"
        raise DamagedFile(f"{path}, line {line}: {cause}") from None
    except UnicodeDecodeError:
        raise DamagedFile(
            f"{path}, line {line}: not UTF-8 text. Save it as UTF-8."
        ) from None
    except MemoryError:  # wide strides, on line after line, add up
        raise DamagedFile(
            f"{path}, line {line}: the cases up to here do not fit in memory"
        ) from None
    except (ValueError, TypeError, IndexError, OverflowError, RecursionError) as error:
        raise DamagedFile(f"{path}, line {line}: {error}") from None


def _records(path: Path) -> Iterator[tuple[int, Any]]:
    for number, line in enumerate(path.read_bytes().splitlines(), 1):
        with _blaming(path, number):
            text = line.decode("utf-8-sig")
            if not text.strip():
                continue
            record = json.loads(text)
        yield number, record


def _read_header(record: Any) -> tuple[Spec, int]:
    if not isinstance(record, dict) or record.get("format") != form.FORMAT:
        raise ValueError(
            f'the first line must be the header, with "format": "{form.FORMAT}"'
        )
    version = form.field(record, "version", int)
    if version != form.VERSION:
        advice = " Upgrade shadowref." if version > form.VERSION else ""
        raise ValueError(
            f"the format's version is {version}, "
            f"and this release reads {form.VERSION}.{advice}"
        )
    name, count = form.field(record, "spec", str), form.field(record, "cases", int)
    if not name.isprintable():
        raise ValueError(f"{name!r} cannot be the name of a spec")
    if record.get("custom"):
        return replace(find_spec(_no_formula), name=name), count
    if name not in specs():
        raise ValueError(f"there is no spec {name!r} in this release")
    return specs()[name], count


def _read_case(spec: Spec, line: int, record: Any) -> StoredCase:
    arguments = {}
    for name, value in form.field(record, "arguments", dict).items():
        if not name.isidentifier():
            raise ValueError(f"{name!r} cannot be the name of an argument")
        try:
            arguments[name] = form.decode(value)
        except ValueError as error:
            raise ValueError(f"in the argument {name!r}, {error}") from None
    case, bound = Case(spec, arguments), form.decode_bound(record)
    if not is_custom(spec):
        _check_call(case, bound)
    not_default = list(map(str, form.field(record, "not_default", list)))
    return StoredCase(line, case, bound, not_default)


def _check_call(case: Case, bound: Bounded) -> None:
    """Refuse a call that shadowref would, so that no kernel is blamed for it."""
    node = case.expression
    if (node.shape, node.dtype) != (bound.value.shape, bound.dtype):
        raise ValueError(
            "'expected' has not the shape and dtype that the arguments give"
        )
    for name, operand, limit in node._index_operands():
        for value in np.unique(expected(operand).value):
            as_index(value, limit, case.spec.name, name)


def read_cases(path: Path) -> list[StoredCase]:
    """Read and check a whole file, before anything is run."""
    records = _records(path)
    line, header = next(records, (1, None))
    with _blaming(path, line):
        spec, count = _read_header(header)
    stored = []
    for line, record in records:
        with _blaming(path, line):
            stored.append(_read_case(spec, line, record))
    if len(stored) != count:
        raise DamagedFile(
            f"{path}, line {line}: the file ends after {len(stored)} cases, but its "
            f'header says "cases": {count}. It was cut short or edited.'
        )
    return stored
