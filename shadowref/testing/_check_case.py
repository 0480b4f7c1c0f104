"""``check_case``: one implementation on one given set of arguments."""

from collections.abc import Callable
from typing import Any

from shadowref.casekit.specs import Arguments, Case, arrays_of
from shadowref.testing._domain.recording import same_buffers
from shadowref.testing._domain.registry import (
    SpecLike,
    find_spec,
)
from shadowref.testing._finding import first_failure
from shadowref.testing._outcomes import (
    Report,
)
from shadowref.testing._reports.advice import for_a_wide_bound
from shadowref.testing._reports.mismatch import mismatch
from shadowref.testing._running.calling import mistakes_as_they_are
from shadowref.testing._running.coverage import Coverage
from shadowref.testing._running.judging import NOT_IN_PLACE, Judge
from shadowref.testing._running.signature import (
    called_with,
)
from shadowref.testing._wrapping import wrapped


def check_case(
    impl: Callable[..., Any], spec: SpecLike, arguments: Arguments, **options: Any
) -> Report:
    """Check an implementation on one given set of arguments.

    The script that reproduces a :class:`Mismatch` calls this function.

    Parameters
    ----------
    impl, spec
        As for :func:`check`.
    arguments : dict
        Every argument of the spec, by name, as in ``Mismatch.case.arguments``.
    **options
        Any of ``convert``, ``inplace``, ``out_layout``, ``precision``, ``accumulate``,
        ``intermediates``, ``atol``, ``ties``, ``isolate``, ``grad`` and ``bound``, as
        for :func:`check`. With ``grad``, ``arguments`` has the cotangent too.
        ``before`` is a second dict of arguments, with the same shapes, dtypes and
        strides. ``impl`` is called with those first, in the same buffers, to reproduce
        a failure that depends on an earlier call.

    Returns
    -------
    Report

    Warns
    -----
    Inconclusive
        As for :func:`assert_matches`.
    """
    __tracebackhide__ = True
    calls = [options.pop("before", None), arguments]
    given = wrapped(impl, find_spec(spec), options)
    impl, found_spec = given.impl, given.spec
    cases = [Case(found_spec, dict(call)) for call in calls if call is not None]
    if not same_buffers(cases[0], cases[-1]):
        raise ValueError("before must have the shapes, dtypes and strides of arguments")
    judge = Judge(impl, called_with(impl, found_spec, set(arguments)), **options)
    if not judge.fits_in_place(cases[-1]):
        raise ValueError(NOT_IN_PLACE)
    given.make_known_to(judge)
    answers = [judge.standard.answer(case.expression) for case in cases]
    with mistakes_as_they_are():
        for layout in judge.out_layouts:
            if found := first_failure(judge, cases, answers, layout):
                raise mismatch(judge, [found], given.notes())
    coverage = Coverage(Report(found_spec.name, examples=1), judge.standard)
    coverage.add(answers[-1], arrays_of(cases[-1]).values())
    advice = for_a_wide_bound(found_spec, given.is_measured)
    if not coverage.warn_if_inconclusive(advice):
        coverage.warn_if_mostly_loose(answers[-1], advice)
    return coverage.report
