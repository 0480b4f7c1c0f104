"""``check``: find the smallest input on which an implementation is wrong."""

import secrets
from collections.abc import Callable, Sequence
from typing import Any

from shadowref.core import Call
from shadowref.testing import _report as report
from shadowref.testing._calling import name_of, named_arguments, takes_anything
from shadowref.testing._diagnosis import likely_cause
from shadowref.testing._domain import (
    Domain,
    SpecLike,
    find_spec,
    optional_arguments,
    public_parameters,
)
from shadowref.testing._judging import JUDGING_OPTIONS, Failure, Judge
from shadowref.testing._outcomes import Mismatch, NothingCompared, Report
from shadowref.testing._script import script
from shadowref.testing._search import Search
from shadowref.testing._shrinking import smallest
from shadowref.testing._specs import Arguments, Case, Spec

_MAX_SCRIPT = 1200
#: How many larger failures a cause is tried on as well.
WITNESSES = 6


def check(
    impl: Callable[..., Any],
    spec: SpecLike,
    *,
    max_examples: int = 200,
    seed: int | None = None,
    **options_and_pins: Any,
) -> Report:
    """Property-test an implementation of one of shadowref's functions.

    Parameters
    ----------
    impl : callable
        Called by keyword, with those of the spec's arguments that it names. Operands
        are ndarrays, a reducer is its name, windows are ``(y, x)`` pairs, and nothing
        is ``None``. An optional argument that it does not name keeps its default. It
        returns any library's array, or fills ``out`` if it names that. It may raise
        :class:`Unsupported`.
    spec : str or callable
        A function's name, such as ``"pool"``, or a function that builds an expression
        from its arguments, each of which then needs a pin.
    max_examples : int
    seed : int, optional
        By default a new one, which the report and any failure give.
    **options_and_pins
        A *pin* fixes an argument, or a field of ``info``, to a value or a Hypothesis
        strategy. ``dtype`` and ``ndim`` pin the data operands. The options are:

        values : {"any", "no-nan", "finite"}
            What elements may be.
        layout : {"contiguous", "any"}
            ``"any"`` adds Fortran order, gaps, negative strides and read-only arrays.
        min_extent, max_extent : int
            Axes have at least 1 element, and one or two at a time up to 300.
        where : callable
            Takes a :class:`Case`, and says whether to use it.
        convert : callable
            Applied to each operand first, for example ``torch.tensor``.
        atol : float
            Slack on top of each element's derived bound.
        accumulate : dtype
            What ``impl`` sums in, if that is narrower than usual.
        ties : {"exact", "any"}
            ``"any"`` accepts any routing of a gradient among tied extremes.
        isolate : bool or float
            Run each call in a forked child, so that a crash or a hang is a failure.
            A number is the seconds to wait, by default 5.
        progress : callable
            Gets the report so far after each example.

    Returns
    -------
    Report

    Raises
    ------
    Mismatch
        With the smallest failing case found.
    ValueError
        If no example could be compared.

    Examples
    --------
    >>> def from_zero(src, axis):
    ...     return src.max(axis, initial=0)
    >>> from shadowref import testing
    >>> try:
    ...     testing.check(from_zero, "reduce_with_axis", reducer="maximum", seed=0)
    ... except testing.Mismatch as error:
    ...     print(error.cause)
    its maximum starts from 0
    """
    __tracebackhide__ = True  # pytest then shows the caller's line
    count = Call("check").integer("max_examples", max_examples, least=1)
    start = (
        secrets.randbelow(10**6)
        if seed is None
        else Call("check").integer("seed", seed)
    )
    domain = Domain(spec, options_and_pins)
    progress = domain.take("progress").get("progress")
    names = _names(impl, domain.spec, domain.given)
    judge = Judge(impl, names, **domain.take(*JUDGING_OPTIONS))
    domain.vary_only(names)
    domain.need(
        set(named_arguments(impl, domain.spec.parameters, domain.spec.name))
        & domain.spec.parameters.keys()
    )
    search = Search(domain, judge, Report(domain.spec.name, start), progress)
    search.run(count, start)
    if search.failures:
        step = max(len(search.failures) // (2 * WITNESSES), 1)
        witnesses = search.failures[::step][:WITNESSES]
        origin = f"Example {search.report.examples + 1} of seed={start} failed."
        notes = [
            f"{origin} This is the smallest failure found.",
            *_unheard(domain, names),
        ]
        raise mismatch(
            judge, *smallest(domain, judge, search.failures), witnesses, notes
        )
    if search.report.examples == 0:
        raise NothingCompared(
            f"no example of {domain.spec.name} was compared: {domain.obstacle}"
        )
    return search.report


def check_case(
    impl: Callable[..., Any], spec: SpecLike, arguments: Arguments, **options: Any
) -> None:
    """Check an implementation on one case, as a failure's script does.

    Parameters
    ----------
    impl, spec
        As for :func:`check`.
    arguments : dict
        Every argument, in the form of ``Mismatch.case.arguments``.
    **options
        Any of ``convert``, ``atol``, ``accumulate``, ``ties`` and ``isolate``.
    """
    __tracebackhide__ = True
    case = Case(find_spec(spec), dict(arguments))
    judge = Judge(impl, _names(impl, case.spec, set(arguments)), **options)
    if failure := judge.failure(case):
        raise mismatch(judge, case, failure)


def _names(impl: Callable[..., Any], spec: Spec, pinned: set[str]) -> list[str]:
    names = named_arguments(impl, spec.parameters, spec.name)
    if takes_anything(impl):
        names += [*public_parameters(spec), *(pinned & spec.parameters.keys())]
    return names


def _unheard(domain: Domain, names: list[str]) -> list[str]:
    """Point out an argument that varies, although the implementation cannot know."""
    free = domain.spec.parameters.keys() - {
        *names,
        *domain.pins,
        *domain.spec.operands,
        "info",
    }
    return [
        f"Note: {name} varies, but the implementation does not take it. Pin it."
        for name in sorted(free - optional_arguments(domain.spec).keys())
    ]


def mismatch(
    judge: Judge,
    case: Case,
    failure: Failure,
    witnesses: Sequence[tuple[Case, Failure]] = (),
    notes: Sequence[str] = (),
) -> Mismatch:
    """Put a failure, its cause and its script together."""
    cause, code = (
        likely_cause(judge, [(case, failure), *witnesses]),
        script(judge, case),
    )
    name, spec = name_of(judge.caller.impl), case.spec.name
    subject = "The implementation" if name in (spec, "<lambda>") else name
    lines = [
        *report.wrapped(f"{subject} differs from {spec}: {failure.problem}."),
        *(report.wrapped(f"Likely cause: {cause}.") if cause else ()),
        *notes,
        "",
        *report.describe_inputs(case.arguments),
        "",
        *report.describe_result(failure, case.expression, case.arguments),
        "",
    ]
    if len(code) <= _MAX_SCRIPT:
        lines += ["To reproduce:", code]
    else:
        lines.append(
            "The script that reproduces it is long. It is this error's .script."
        )
    details = {"expected": failure.bound.value, "actual": failure.actual}
    return Mismatch("\n".join(lines), case=case, cause=cause, script=code, **details)
