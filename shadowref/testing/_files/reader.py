"""Reading a file of cases. Whatever is wrong with it, the error names the line."""

import json
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from shadowref.casekit.bounds.evaluate import expected
from shadowref.casekit.specs import (
    SPECS,
    Case,
    Spec,
    custom_spec,
    no_formula,
    results_of,
)
from shadowref.core import Exp, ShadowrefError
from shadowref.core.families import indices_of
from shadowref.core.indices import as_index
from shadowref.testing._files import format as form
from shadowref.testing._running.standard import Answer


class DamagedFile(ShadowrefError, ValueError):
    """A file of cases cannot be read. The message names the line and the cause."""


@dataclass(frozen=True)
class StoredCase:
    """One line of a file."""

    line: int
    case: Case
    answer: Answer
    not_default: list[str]

    @property
    def results(self) -> tuple[Exp, ...]:
        """The case's expressions. A file has none for a custom spec."""
        return () if self.case.spec.is_custom else results_of(self.case)


@contextmanager
def blaming(path: Path, line: int) -> Iterator[None]:
    """Turn an error into one that names this line of the file."""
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


def records_in(
    path: Path, parse: Callable[[str], Any] = json.loads
) -> Iterator[tuple[int, Any]]:
    """Yield the number and the value of each line that is not blank."""
    for number, line in enumerate(path.read_bytes().splitlines(), 1):
        with blaming(path, number):
            text = line.decode("utf-8-sig")
            if not text.strip():
                continue
            record = parse(text)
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
        return custom_spec(no_formula, name), count
    if name not in SPECS:
        raise ValueError(f"there is no spec {name!r} in this release")
    return SPECS[name], count


def _read_case(spec: Spec, line: int, record: Any) -> StoredCase:
    arguments = {}
    for name, value in form.field(record, "arguments", dict).items():
        if not name.isidentifier():
            raise ValueError(f"{name!r} cannot be the name of an argument")
        try:
            arguments[name] = form.decode(value)
        except ValueError as error:
            raise ValueError(f"in the argument {name!r}, {error}") from None
    case, bound = Case(spec, arguments), form.decode_answer(record)
    if not spec.is_custom:
        _check_call(case, bound)
    not_default = list(map(str, form.field(record, "not_default", list)))
    return StoredCase(line, case, bound, not_default)


def _check_call(case: Case, bound: Answer) -> None:
    """Refuse a call that shadowref would, so that no kernel is blamed for it."""
    nodes, bounds = results_of(case), bound if isinstance(bound, tuple) else [bound]
    stored = [(one.value.shape, one.dtype) for one in bounds]
    is_alike = isinstance(bound, tuple) == isinstance(case.expression, tuple)
    if not is_alike or stored != [(node.shape, node.dtype) for node in nodes]:
        raise ValueError(
            "'expected' has not the shape and dtype that the arguments give"
        )
    for name, operand, valid in indices_of(nodes[0]):
        for value in np.unique(expected(operand).value):
            as_index(value, valid.stop, case.spec.name, name, valid.start)


def read_cases(path: Path) -> list[StoredCase]:
    """Read and check a whole file, before anything is run."""
    records = records_in(path)
    line, header = next(records, (1, None))
    with blaming(path, line):
        spec, count = _read_header(header)
    stored = []
    for line, record in records:
        with blaming(path, line):
            stored.append(_read_case(spec, line, record))
    if len(stored) != count:
        raise DamagedFile(
            f"{path}, line {line}: the file ends after {len(stored)} cases, but its "
            f'header says "cases": {count}. It was cut short or edited.'
        )
    return stored
