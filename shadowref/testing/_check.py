"""``check``: find the smallest input on which an implementation is wrong."""

import contextlib
import difflib
import secrets
import warnings
from collections.abc import Callable, Collection
from dataclasses import replace
from functools import partial
from typing import Any

from shadowref.casekit import records
from shadowref.casekit.specs import Arguments, Case, Spec
from shadowref.core import Call
from shadowref.testing._domain.domain import Domain, function_option
from shadowref.testing._domain.recording import same_buffers
from shadowref.testing._domain.registry import (
    SpecLike,
    find_spec,
    positional_names,
    public_parameters,
)
from shadowref.testing._outcomes import (
    Inconclusive,
    Mismatch,
    NothingCompared,
    Report,
    Unsupported,
)
from shadowref.testing._reports import text
from shadowref.testing._reports.mismatch import mismatch
from shadowref.testing._running.database import Database
from shadowref.testing._running.executable import Executable
from shadowref.testing._running.judging import JUDGING_OPTIONS, Judge
from shadowref.testing._running.search import Found, Search
from shadowref.testing._running.shrinking import smallest
from shadowref.testing._running.signature import (
    named_arguments,
    own_parameters,
    takes_anything,
)

_ADVICE = (
    "Allow shorter axes in dims, or a magnitude that has the integers 1 and 2. If the "
    "spec has several layers, check fewer at a time."
)
_NOT_IN_PLACE = (
    "the operand that inplace names has not the shape and dtype of the result"
)
#: Names that are this alike differ by a slip of the fingers.
_MISSPELT = 0.9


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
        :class:`Unsupported`. Each case is called twice, the second time with new
        contents in the same buffers.
    spec : str or callable
        A function's name, such as ``"pool"``, or a function that builds an expression,
        or a tuple of them, from its arguments. Each of those then needs a pin.
    max_examples : int
    seed : int, optional
        By default a new one, which the report and any failure give.
    **options_and_pins
        A *pin* fixes an argument, or a field of ``info``, to a value or a Hypothesis
        strategy. ``dtype`` and ``ndim`` pin the data operands. The options are:

        dims : dict
            For each named extent, an int, a list, a range or a strategy.
        min_extent, max_extent : int
            Axes have at least 1 element, and mostly up to 300. Unless ``max_extent``
            is given, one case in five has an axis of up to 65,537, on which an
            exception counts as unsupported.
        values : {"any", "no-nan", "finite"}
            What elements may be.
        extended : bool
            Also draw bfloat16, and the ops beyond mshadow's. Otherwise they come up
            only when pinned.
        magnitude : float or (float, float)
            The largest finite absolute value, or the smallest and the largest.
        layout, out_layout : {"contiguous", "any"}
            ``"any"`` gives operands, or ``out``, Fortran order, gaps and negative
            strides. Operands may be read-only too.
        where : callable
            Takes a :class:`Case`, and says whether to use it.
        convert : {"torch", "torch:cuda", "jax", "cupy"} or callable
            The library whose arrays ``impl`` takes, or a function for each operand.
        inplace : str or tuple of str
            The operand in which ``impl`` leaves its result.
        precision : {"tf32", "bfloat16", "float16"}
            What ``impl`` may cut the operands of its products down to.
        accumulate : dtype
            What ``impl`` sums in, if that is narrower than usual.
        atol : float
            Slack on top of each element's derived bound.
        ties : {"exact", "any"}
            ``"any"`` accepts any routing of a gradient among tied extremes.
        isolate : bool or float
            Run each case in a forked child, so that a crash or a hang is a failure.
            A number is the seconds to wait, by default 5.
        database : path-like or None
            A folder where failing cases are kept, to be tried first. Under pytest the
            default is pytest's cache.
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

    Warns
    -----
    Inconclusive
        If a result of all zeros or all NaN, or one 10% off, would have passed too.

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
    seed = (
        secrets.randbelow(10**6)
        if seed is None
        else Call("check").integer("seed", seed)
    )
    domain = Domain(spec, options_and_pins)
    progress = function_option("progress", domain.take("progress").get("progress"))
    folder = domain.take("database")
    judge = _judge_for(impl, domain)
    search = Search(domain, judge, count, seed, progress)
    database = Database(domain, folder, (seed, count))
    if error := _kept_mismatch(database, search):
        raise error
    search.run()
    if search.failures:
        found = smallest(domain, judge, search.failures)
        database.keep(*found)
        origin = f"Example {search.report.examples + 1} of seed={seed} failed."
        notes = [
            f"{origin} This is the smallest failure found.",
            *_unheard(domain, judge),
        ]
        raise mismatch(judge, [found, *search.witnesses()], notes)
    if search.report.examples == 0:
        raise NothingCompared(
            f"no example of {domain.spec.name} was compared: {domain.obstacle}"
        )
    if search.crash:
        warnings.warn(
            f"{domain.spec.name} passed, but on a very long axis {search.crash}\n"
            "Give max_extent the longest axis that it should take, and that will fail.",
            Inconclusive,
            stacklevel=2,
        )
    search.coverage.warn_if_inconclusive(
        _ADVICE, operands_were_drawn=search.has_refilled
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
        Any of ``convert``, ``inplace``, ``out_layout``, ``precision``, ``accumulate``,
        ``atol``, ``ties`` and ``isolate``. ``before`` gives the arguments of a call
        to make first, on the same buffers.
    """
    __tracebackhide__ = True
    calls = [options.pop("before", None), arguments]
    found_spec = find_spec(spec)
    cases = [Case(found_spec, dict(call)) for call in calls if call is not None]
    if not same_buffers(cases[0], cases[-1]):
        raise ValueError("before must have the shapes, dtypes and strides of arguments")
    judge = Judge(impl, _names(impl, found_spec, set(arguments)), **options)
    if not judge.fits_in_place(cases[-1]):
        raise ValueError(_NOT_IN_PLACE)
    for layout in judge.out_layouts:
        if found := _first_failure(judge, cases, layout):
            raise mismatch(judge, [found])


def _names(impl: Callable[..., Any], spec: Spec, pinned: Collection[str]) -> list[str]:
    """List what ``impl`` is called with."""
    names = named_arguments(impl, spec.parameters, spec.name)
    pinned = [name for name in spec.parameters if name in pinned]
    if isinstance(impl, Executable):
        return [*positional_names(spec), *pinned, "out"]
    return (
        [*names, *public_parameters(spec), *pinned] if takes_anything(impl) else names
    )


def _judge_for(impl: Callable[..., Any], domain: Domain) -> Judge:
    """Make the judge, and narrow the domain to the calls that ``impl`` can take."""
    spec, vary = domain.spec, domain.take_vary()
    names = _names(impl, spec, [*domain.given, *vary])
    judge = Judge(impl, names, **domain.take(*JUDGING_OPTIONS))
    _refuse_misspelt(impl, spec, names)
    domain.vary_only(names)
    named = set(named_arguments(impl, spec.parameters, spec.name))
    for name in sorted(named & spec.parameters.keys()) if not spec.is_custom else ():
        domain.demand(partial(_has_value, name), f"no case has a value for {name}")
    domain.demand(judge.fits_in_place, _NOT_IN_PLACE)
    return judge


def _refuse_misspelt(impl: Callable[..., Any], spec: Spec, names: list[str]) -> None:
    """A misspelt parameter with a default would never be drawn, and so would pass."""
    unnamed = spec.parameters.keys() - set(names)
    for own in own_parameters(impl, names):
        if meant := difflib.get_close_matches(own, unnamed, 1, _MISSPELT):
            raise TypeError(
                f"the implementation takes {own}, which {spec.name} lacks. Did you "
                f"mean {meant[0]}? If not, bind it with functools.partial."
            )


def _has_value(name: str, case: Case) -> bool:
    return case.arguments.get(name) is not None


def _first_failure(judge: Judge, cases: list[Case], out_layout: str) -> Found | None:
    answers = [judge.standard.answer(case.expression) for case in cases]
    for place, failure in enumerate(judge.failures(cases, answers, out_layout)):
        if failure:
            return cases[place], replace(failure, before=cases[0] if place else None)
    return None


def _kept_mismatch(database: Database, search: Search) -> Mismatch | None:
    """Try the cases that failed in earlier runs."""
    judge = search.judge
    for path, cases, layout in database.kept():
        with contextlib.suppress(Unsupported):
            if layout in judge.out_layouts and (
                found := _first_failure(judge, cases, layout)
            ):
                note = f"This case failed in an earlier run, and is kept in {path}."
                return mismatch(judge, [found, *search.witnesses_of(found)], [note])
    return None


def _unheard(domain: Domain, judge: Judge) -> list[str]:
    """Point out where the spec's arguments and the implementation's do not meet."""
    spec, names = domain.spec, judge.caller.names
    settled = {*names, *domain.pins, *spec.operands, *spec.defaults, *records.RECORDS}
    notes = [
        f"Note: {name} varies, but the implementation does not take it. Pin it."
        for name in sorted(spec.parameters.keys() - settled)
    ]
    if own := own_parameters(judge.caller.impl, names):
        notes += text.wrapped(
            f"Note: {spec.name} has no {', '.join(own)}, so none was passed."
        )
    return notes
