"""``export``: cases in a file, for kernels in other languages."""

import json
import os
from collections.abc import Collection
from pathlib import Path
from typing import Any

from hypothesis import reject

from shadowref.casekit.specs import Case, results_of
from shadowref.core import Call, Exp, Op, ShadowrefError, Tensor, ops
from shadowref.core.graph import postorder_of_all
from shadowref.testing._domain.domain import Domain, Drawn, function_option
from shadowref.testing._domain.registry import SpecLike, positional_names
from shadowref.testing._files import format as form
from shadowref.testing._files.writing import check_writable, write_whole
from shadowref.testing._outcomes import NothingCompared, Report
from shadowref.testing._running.coverage import Coverage
from shadowref.testing._running.provider import Stop, for_each
from shadowref.testing._running.standard import Answer, Standard

#: After this many repeats in a row, the domain is taken to have no more cases.
_MOST_REPEATS = 300
#: A case counts as one more repeat for each so many characters, as it is slow to draw.
_LONG_LINE = 10_000


def export(
    spec: SpecLike,
    path: str | os.PathLike[str],
    *,
    n: int = 200,
    seed: int = 0,
    **pins: Any,
) -> int:
    """Write test cases, with their expected values and error bounds, as JSON Lines.

    Parameters
    ----------
    spec : str or callable
    path : path-like
        The file to write. An existing file, or the target of a symbolic link, is
        replaced only once the new contents are complete.
    n : int
        How many cases to write. If the pins allow fewer distinct cases, all of those
        are written.
    seed : int
    **pins
        Fixed arguments (*pins*), and the options that choose which inputs are drawn, as
        for :func:`check`. ``accumulate`` and ``precision`` widen the bounds that are
        written, and ``progress`` works too. The options for calling and comparing, such
        as ``atol``, go to :func:`replay` or :func:`judge` instead. Keyword-only
        arguments, such as ``pool``'s ``pshape``, keep their defaults unless they are
        pinned or listed in the option ``vary``.

    Returns
    -------
    int
        The number of cases written.
    """
    call, domain = Call("export"), Domain(spec, pins)
    count, seed = call.integer("n", n, least=1), call.integer("seed", seed)
    standard = Standard(**domain.take("accumulate", "precision", "intermediates"))
    progress = function_option("progress", domain.take("progress").get("progress"))
    domain.vary_only([*domain.take_vary(), *positional_names(domain.spec)])
    if not domain.spec.is_custom:
        domain.demand(_has_no_code, "a file cannot hold an op that a user wrote")
    check_writable(Path(path))
    lines = _drawn_lines(domain, standard, count, seed, progress)
    if not lines:
        raise NothingCompared(
            f"no case of {domain.spec.name} was drawn: {domain.obstacle}"
        )
    header = {"format": form.FORMAT, "version": form.VERSION, "spec": domain.spec.name}
    header |= {
        "custom": not domain.spec.is_registered,
        "cases": len(lines),
        "seed": seed,
    }
    write_whole(Path(path), [json.dumps(header), *lines])
    return len(lines)


def _drawn_lines(
    domain: Domain, standard: Standard, count: int, seed: int, progress: Any
) -> list[str]:
    """Draw up to ``count`` cases that differ, and return their lines."""
    lines: dict[str, None] = {}
    coverage = Coverage(Report(domain.spec.name, seed), standard, count)
    repeats = 0

    def add(drawn: Drawn) -> None:
        nonlocal repeats
        answer = standard.answer(drawn.case.expression)
        line = _line(drawn.case, answer, domain.given)
        repeats = repeats + 1 + len(line) // _LONG_LINE if line in lines else 0
        if repeats > _MOST_REPEATS:
            raise Stop
        if repeats or coverage.passes_over([answer]):
            reject()
        lines[line] = None
        coverage.add(answer, ())
        if progress:
            progress(Report(domain.spec.name, seed, len(lines)))

    for_each(domain.strategy(), count, seed, add)
    return list(lines)


def _line(case: Case, answer: Answer, pinned: Collection[str]) -> str:
    record = {
        "arguments": form.encode_arguments(case.arguments),
        "not_default": _not_default(case, pinned),
        **form.encode_answer(answer),
    }
    return json.dumps(record, allow_nan=False, separators=(",", ":"))


def _has_no_code(case: Case) -> bool:
    used = [value for value in case.arguments.values() if isinstance(value, Op)]
    return all(map(ops.is_built_in, used))


def _not_default(case: Case, pinned: Collection[str]) -> list[str]:
    """Name the optional arguments that an implementation cannot do without here."""

    def settings(call: Case) -> str:
        inner = postorder_of_all(results_of(call))
        nodes = [vars(node).items() for node in inner if not isinstance(node, Tensor)]
        return repr(
            [(k, v) for node in nodes for k, v in node if not isinstance(v, Exp)]
        )

    def matters(name: str) -> bool:
        others = {k: v for k, v in case.arguments.items() if k != name}
        try:
            return settings(Case(case.spec, others)) != settings(case)
        except (ShadowrefError, TypeError):
            return True

    drawn = case.spec.defaults.keys() & case.arguments.keys() - set(pinned)
    return sorted(filter(matters, drawn))
