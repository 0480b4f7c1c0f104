"""``judge``: results that were computed elsewhere, against the file of their cases."""

import json
import math
import os
import re
from collections.abc import Iterable
from pathlib import Path
from typing import Any

import numpy as np

from shadowref.casekit.bounds.bounded import Array, Bounded
from shadowref.core import dtypes
from shadowref.core.dtypes import is_float
from shadowref.testing._files import format as form
from shadowref.testing._files.reader import DamagedFile, StoredCase, blaming, records_in
from shadowref.testing._files.verdict import cases_to_judge, verdict
from shadowref.testing._outcomes import Report, Unsupported
from shadowref.testing._running.converting import on_host
from shadowref.testing._running.standard import (
    Answer,
    Failure,
    Standard,
    bounds_in,
    placed,
)

#: How ``printf`` and other languages spell what JSON has no number for.
_SPECIAL = re.compile(r'"?([-+]?)\b(nan|inf)(?:inity)?\b"?', re.IGNORECASE)
#: NumPy cannot iterate over more.
_MOST_AXES = 32


def judge(
    cases: str | os.PathLike[str],
    results: str | os.PathLike[str] | Iterable[Any],
    *,
    atol: float = 0,
    ties: str | None = None,
) -> Report:
    """Check the results that another program computed from exported test cases.

    Parameters
    ----------
    cases : path-like
        A file that :func:`export` wrote.
    results : path-like or iterable
        One result for each case, in order. Pass either a file, each line of which is a
        JSON list of one result's elements, or an iterable of arrays. A result of
        ``null`` or ``None`` marks its case as unsupported.
    atol, ties
        As for :func:`check`.

    Returns
    -------
    Report

    Raises
    ------
    Mismatch
        With the smallest failing case.
    ValueError
        If a file is damaged, the number of results differs from the number of cases, or
        no case was compared.
    """
    __tracebackhide__ = True
    standard = Standard(atol, ties=ties)
    stored = cases_to_judge(Path(cases), {"ties": ties})
    if isinstance(results, str | os.PathLike):
        given = _read_results(Path(results), stored)
    else:
        given = _as_arrays(list(results), stored)
    by_line = {item.line: one for item, one in zip(stored, given, strict=True)}

    def compare(item: StoredCase) -> Failure | None:
        if (arrays := by_line[item.line]) is None:
            raise Unsupported("no result was given")
        for place, (actual, bound) in enumerate(
            zip(arrays, bounds_in(item.answer), strict=True)
        ):
            expression = item.results[place] if standard.any_ties else None
            if failure := standard.compare(actual, bound, expression):
                return placed(failure, place, item.answer)
        return None

    return verdict(Path(cases), stored, compare, standard)


def _as_arrays(
    results: list[Any], stored: list[StoredCase]
) -> list[list[Array] | None]:
    if len(results) != len(stored):
        raise ValueError(f"there are {len(results)} results for {len(stored)} cases")
    return [
        None if result is None else [on_host(x) for x in _split(result, item.answer)]
        for result, item in zip(results, stored, strict=True)
    ]


def _split(result: Any, answer: Answer) -> list[Any]:
    if not isinstance(answer, tuple):
        return [result]
    if not isinstance(result, tuple | list) or len(result) != len(answer):
        raise ValueError(f"a case of this spec needs a list of {len(answer)} results")
    return list(result)


def _read_results(path: Path, stored: list[StoredCase]) -> list[list[Array] | None]:
    records = list(records_in(path, _parsed))
    if len(records) != len(stored):
        raise DamagedFile(
            f"{path} has {len(records)} results for {len(stored)} cases. It needs one "
            "line for each case, and no header."
        )
    found: list[list[Array] | None] = []
    for (line, record), item in zip(records, stored, strict=True):
        with blaming(path, line):
            if record is None:
                found.append(None)
            else:
                parts = _split(record, item.answer)
                found.append(list(map(_array, parts, bounds_in(item.answer))))
    return found


def _parsed(line: str) -> Any:
    """Read JSON, along with what ``printf`` writes: ``nan``, ``-inf`` and ``-0``."""

    def spelled(match: re.Match[str]) -> str:
        return "NaN" if match[2].lower() == "nan" else f"{match[1].strip('+')}Infinity"

    text = _SPECIAL.sub(spelled, line)
    return json.loads(text, parse_int=lambda word: -0.0 if word == "-0" else int(word))


def _array(record: Any, bound: Bounded) -> Array:
    """Make an array of a list, or of an object that has ``data``.

    It has the expected shape and dtype, unless the record says otherwise.
    """
    shape, dtype = bound.value.shape, bound.dtype
    if isinstance(record, dict):
        shape = tuple(form.field(record, "shape", list)) if "shape" in record else shape
        dtype = dtypes.supported(record.get("dtype", dtype), "'dtype'")
        record = form.field(record, "data")
    items = np.array(record, object)
    if items.ndim > _MOST_AXES:
        raise ValueError(f"its lists are nested more than {_MOST_AXES} deep")
    for item in items.flat:
        if not isinstance(item, int | float) or not (
            is_float(dtype) or dtypes.fits(item, dtype)
        ):
            raise ValueError(f"{repr(item)[:40]} is not a {dtype}")
    with np.errstate(over="ignore"):
        array = items.astype(dtype)
    return (
        array.reshape(shape)
        if array.ndim < 2 and array.size == math.prod(shape)
        else array
    )
