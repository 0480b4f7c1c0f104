"""``assert_matches``: one result against one expression, at any size."""

import inspect
import time
import warnings
from typing import Any

import numpy as np

from shadowref.core import Call, Exp, Operand, Tensor
from shadowref.core.graph import postorder
from shadowref.testing._outcomes import Inconclusive, Mismatch, Report
from shadowref.testing._reports import text
from shadowref.testing._reports.diagnosis import DIAGNOSIS_SECONDS, diagnosis
from shadowref.testing._reports.suspect import Suspect
from shadowref.testing._running.converting import on_host
from shadowref.testing._running.coverage import Coverage
from shadowref.testing._running.standard import Failure, Standard, bounds_in, placed

#: Finding a cause evaluates an expression again only up to this many elements.
_DIAGNOSED_SIZE = 10_000
_ADVICE = (
    "Use small integers or mostly zeros, which add exactly, and no large offset. For "
    "random data of both signs, pass bound='statistical'."
)
_IN_PLACE = (
    "the array shares memory with an operand, so the expression read what the kernel "
    "wrote. For a kernel that works in place, build the expression on a copy."
)


def assert_matches(
    actual: Any,
    expr: "Operand | tuple[Exp, ...]",
    *,
    atol: float = 0,
    accumulate: Any = None,
    ties: str | None = None,
    precision: str | None = None,
    intermediates: Any = None,
    bound: str = "rigorous",
) -> Report:
    """Check that an array equals an expression's value, up to rounding error.

    Every element is compared, each with its own error bound, as in :func:`check`. The
    expected values come from a NumPy evaluation that shares no kernel with the fast
    back ends.

    Parameters
    ----------
    actual : array_like
        Any library's array, with the expression's shape and dtype.
    expr : Exp
        The right result. Pass a tuple of expressions if ``actual`` is a tuple of
        arrays.
    atol, accumulate, ties, precision, intermediates
        As for :func:`check`.
    bound : {"rigorous", "statistical"}
        ``"rigorous"`` allows for the worst case, in which all rounding errors have the
        same sign. ``"statistical"`` assumes that they partly cancel, so that ``n``
        errors grow as ``sqrt(n)``. That bound is far tighter on a long sum, but holds
        only for random data of both signs.

    Returns
    -------
    Report

    Raises
    ------
    Mismatch

    Warns
    -----
    Inconclusive
        If the error bounds are so loose that a result of all zeros or all NaN, or one
        10% off, would have passed too in most of its elements. Also if ``actual``
        shares memory with an operand of ``expr``, whose original values are then lost.

    Examples
    --------
    >>> from shadowref import testing
    >>> x = np.float32([[1e8, 1], [1, 2], [-1e8, 3]])
    >>> # The first column sums to 1, but float32 rounding may give 0, so both pass.
    >>> report = testing.assert_matches(x.sum(0), sr.sum_rows(x))
    >>> report.resolution  # the second column must be exactly 6
    0.0
    """
    __tracebackhide__ = True
    standard = Standard(atol, accumulate, ties, precision, bound, intermediates)
    given = expr if isinstance(expr, tuple) and isinstance(actual, tuple | list) else ()
    roots = tuple(e for e in given if isinstance(e, Exp))
    several = len(roots) == len(given) > 0
    if not several:
        roots = (Call("assert_matches").operand("expr", expr),)
    arrays = actual if several else (actual,)
    if len(arrays) != len(roots):
        raise Mismatch(f"There are {len(arrays)} arrays for {len(roots)} expressions.")
    answer = standard.answer(roots if several else roots[0])
    arrays = list(map(on_host, arrays))
    bounds = standard.given_choices(roots, bounds_in(answer), arrays)
    for place, (array, root) in enumerate(zip(arrays, roots, strict=True)):
        if failure := standard.compare(array, bounds[place], root):
            raise _mismatch(standard, root, placed(failure, place, answer))
    coverage = Coverage(
        Report(", ".join(e._label() for e in roots), examples=1), standard
    )
    nodes = [node for root in roots for node in postorder(root)]
    coverage.add(answer, (node.numpy() for node in nodes if isinstance(node, Tensor)))
    if not coverage.warn_if_inconclusive(_ADVICE):
        coverage.warn_if_mostly_loose(answer, _ADVICE)
    if any(map(_overwrote_an_operand, arrays, roots)):
        warnings.warn(_IN_PLACE, Inconclusive, stacklevel=2)
    return coverage.report


def _overwrote_an_operand(array: Any, root: Exp) -> bool:
    """A result may be a view of an operand only if the expression just moves data."""
    nodes = postorder(root)
    operands = [e.numpy() for e in nodes if isinstance(e, Tensor) and e.device == "cpu"]
    if all(node._only_moves() for node in nodes):
        return False
    result = on_host(array)
    return any(np.shares_memory(result, operand) for operand in operands)


def _mismatch(standard: Standard, expression: Exp, failure: Failure) -> Mismatch:
    is_small = sum(node.size for node in postorder(expression)) <= _DIAGNOSED_SIZE
    deadline = time.monotonic() + DIAGNOSIS_SECONDS
    suspect = Suspect(standard, expression, failure, None, None, is_small, deadline)
    cause, remarks = diagnosis([suspect])
    lines = [
        f"The array does not match {expression._label()}: {failure.problem}.",
        *(text.wrapped(f"Likely cause: {cause}.") if cause else ()),
        *remarks,
        *text.describe_result(failure, expression, _callers_variables()),
    ]
    details = {"expected": failure.bound.value, "actual": failure.actual}
    return Mismatch("\n".join(lines), cause=cause, **details)


def _callers_variables() -> dict[str, Any]:
    """Return the variables of the caller of ``assert_matches``, local ones first."""
    frame = inspect.currentframe()
    while frame and frame.f_globals is globals():
        frame = frame.f_back
    scopes = (frame.f_locals, frame.f_globals) if frame else ()
    found: dict[str, Any] = {}
    for scope in scopes:
        found |= {
            k: v
            for k, v in scope.items()
            if k not in found and not k.startswith(("_", "@"))
        }
    return found
