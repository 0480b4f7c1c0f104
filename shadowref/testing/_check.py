"""``check``: find the smallest input on which an implementation is wrong."""

import difflib
import secrets
from collections.abc import Callable
from functools import partial
from typing import Any

from shadowref.casekit.specs import Case, Spec
from shadowref.core import Call
from shadowref.testing._domain.domain import Domain, function_option
from shadowref.testing._domain.registry import (
    SpecLike,
    find_spec,
)
from shadowref.testing._finding import first_mismatch
from shadowref.testing._outcomes import (
    NothingCompared,
    Report,
)
from shadowref.testing._reports.advice import for_a_wide_bound
from shadowref.testing._running.budget import Budget
from shadowref.testing._running.calling import mistakes_as_they_are
from shadowref.testing._running.database import Database
from shadowref.testing._running.judging import JUDGING_OPTIONS, NOT_IN_PLACE, Judge
from shadowref.testing._running.search import Search
from shadowref.testing._running.signature import (
    called_with,
    named_arguments,
    own_parameters,
)
from shadowref.testing._wrapping import MEASURABLE, wrapped

#: Names that are this alike differ by a slip of the fingers.
_MISSPELT = 0.9


def check(
    impl: Callable[..., Any],
    spec: SpecLike,
    *,
    max_examples: int = 200,
    seed: int | None = None,
    time_limit: float | None = None,
    shrink: bool = True,
    **options_and_pins: Any,
) -> Report:
    """Test an implementation of one of shadowref's functions on generated inputs.

    Each *case* is one randomly drawn set of arguments. Every element of the result must
    lie within its own error bound, which is derived from the rounding errors that a
    correct implementation can make. A failing case is shrunk before it is reported.

    Parameters
    ----------
    impl : callable
        The implementation to test. It is called by keyword, with only those arguments
        of ``spec`` that its signature names. An optional argument that it does not name
        stays at its default. Array arguments (*operands*) are ndarrays, a reducer is
        passed as its name, and window sizes and strides are ``(y, x)`` pairs. Defaults
        are filled in, so it never receives ``None``.

        It returns an array of any library, or, if it has a parameter called ``out``,
        writes its result there. It may raise :class:`Unsupported` to skip a case. It is
        called twice for each case, the second time with new values in the same buffers,
        to expose state left over from the first call.
    spec : str or callable
        The specification of the right result. It is either the name of a shadowref
        function, such as ``"pool"``, or your own function that builds an expression, or
        a tuple of expressions, from its arguments. Each argument of your own function
        needs a pin (see below).
    max_examples : int
        How many cases to draw.
    seed : int, optional
        The same seed draws the same cases. By default it is random, and the report or
        the failure message states it.
    time_limit : float, optional
        The seconds for the whole call, the search for a cause included. A case
        is never interrupted. A run that is cut short says so in its report.
    shrink : bool
        With ``False``, the first failing case is reported as it is, with no cause.
    **options_and_pins
        A *pin* is a keyword that fixes an argument of ``spec``, or a field of a pooling
        layer's ``info``, to a value or a Hypothesis strategy, as in ``ksize=2``. The
        pins ``dtype`` and ``ndim`` apply to the operands that hold data, as opposed to
        indices. The other keywords are options:

        dims : dict
            The lengths allowed for named axes, as in ``{"K": [64, 4096]}``: an int, a
            list, a range or a strategy for each name. The names come from the spec,
            such as ``M``, ``K`` and ``N`` for ``"dot"``, or from :func:`arrays`.
        min_extent, max_extent : int
            The shortest and longest axis. By default axes have 1 to 300 elements, but
            one case in five has a longer axis, of up to 65,537. If you give
            ``max_extent``, no axis is longer. ``min_extent=0`` adds empty arrays.
        max_size, max_work : int
            Roughly how many elements an operand may have, and how many element reads a
            case may take. The defaults are 6,000 and 20,000, with some larger cases
            mixed in. Lower them for a slow implementation.
        values : {"any", "no-nan", "finite"}
            Which special values operands may hold: NaN and infinities (the default),
            infinities only, or neither.
        extended : bool
            Also draw bfloat16. By default it is used only when pinned.
        shorthand : bool
            Also draw the less explicit forms of a call that shadowref accepts: negative
            axes, -1 in the shape of a reshape, negative indices and broadcasting in
            ``take_along_axis``, other ranks than the usual ones for the indexing
            functions and ``cross_entropy``, and attention's ``causal="lower_right"``
            and masks with fewer axes. A norm's weight or bias may have another dtype
            than the data, and an optional weight, bias or mask may be left out unless
            ``impl`` names it. The default is ``False``.
        magnitude : float or (float, float)
            The largest finite absolute value, or the smallest and the largest.
        layout : {"contiguous", "any", "raw"}
            How operands lie in memory. The default is C-contiguous. ``"any"`` adds
            Fortran order and other axis orders, gaps between elements, negative strides
            and read-only arrays. ``"raw"`` adds to those unaligned and big-endian
            arrays.
        out_layout : {"contiguous", "any", "fortran", "gaps", "reversed", "permuted"}
            How ``out`` lies in memory. The default is C-contiguous. ``"any"`` varies
            the axis order, gaps and negative strides, and the other values pick one.
        vary : str or list of str
            Further arguments to draw, as for :func:`cases`.
        where : callable
            A filter: takes a :class:`Case`, and returns whether to use it.
        convert : {"torch", "torch:cuda", "jax", "cupy"} or callable
            The library whose arrays ``impl`` takes in place of ndarrays, or a function
            that converts an ndarray, which is applied to each operand.
        inplace : str or tuple of str
            The name of the operand that ``impl`` overwrites with its result, or one
            name for each of several results.
        precision : {"tf32", "bfloat16", "float16"}
            The format to which ``impl`` may round or truncate the factors of a matrix
            product, as tensor cores do. That excuses no overflow in float16.
        intermediates : dtype
            The dtype to which ``impl`` may round any value that it saves or passes on,
            except running sums and a row's statistics, such as its mean.
        grad : str or tuple of str
            Also differentiate ``impl`` with respect to these operands, with PyTorch's
            or JAX's autograd, and check the gradients. They follow the results.
        bound : {"rigorous", "measured"}
            ``"measured"`` is for a spec from :func:`from_torch` that is deep, or has an
            operator that shadowref lacks. The right result is then PyTorch's in
            float64, and the bound a small multiple of PyTorch's own error at the
            operands' precision. That is no proof. ``values`` is then ``"finite"`` by
            default, and ``magnitude`` 100.
        accumulate : dtype
            The float dtype in which ``impl`` accumulates sums. By default it is the
            result's dtype, or float32 for a 16-bit float.
        atol : float
            An absolute tolerance to add to each element's error bound. By default 0.
        ties : {"exact", "any"}
            For the index or the gradient of a maximum or minimum that several elements
            attain. ``"exact"``, the default, requires the spec's own rule for which of
            them is chosen. ``"any"`` accepts any of them.
        isolate : bool or float
            Run each case in a forked child process, so that a crash or a hang is
            reported as a failure. ``True`` waits 5 seconds for a result, and a number
            waits that many seconds.
        database : path-like or None
            A folder where failing cases are saved, so that later runs try them first.
            The default is pytest's cache under pytest, and otherwise ``None``, which
            saves nothing.
        progress : callable
            Called after each case with the :class:`Report` so far.

    Returns
    -------
    Report

    Raises
    ------
    Mismatch
        With the smallest failing case found.
    ValueError
        If no case could be compared, for example because ``impl`` skipped them all.
    NameError, ImportError, AttributeError, TypeError
        ``impl``'s own, if it is from a misspelt name or a wrong keyword.

    Warns
    -----
    Inconclusive
        If the error bounds were so loose that a result of all zeros or all NaN, or one
        10% off, would have passed too.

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
    seed = new_seed() if seed is None else Call("check").integer("seed", seed)
    budget, given = Budget(time_limit), wrapped(impl, find_spec(spec), options_and_pins)
    domain = Domain(
        given.spec, (MEASURABLE if given.is_measured else {}) | options_and_pins
    )
    progress = function_option("progress", domain.take("progress").get("progress"))
    folder = domain.take("database")
    judge = _judge_for(given.impl, domain)
    given.make_known_to(judge)
    search = Search(domain, judge, count, seed, progress, budget)
    database = Database(domain, folder, (seed, count))
    with mistakes_as_they_are():
        if error := first_mismatch(search, database, shrink, given.notes()):
            raise error
    if search.report.examples == 0:
        raise NothingCompared(
            f"no example of {domain.spec.name} was compared: {domain.obstacle}"
        )
    search.coverage.warn_if_inconclusive(
        for_a_wide_bound(domain.spec, given.is_measured, domain.options),
        operands_were_drawn=search.has_refilled,
    )
    return search.report


def new_seed() -> int:
    """Return a seed that is short enough to type."""
    return secrets.randbelow(10**6)


def _judge_for(impl: Callable[..., Any], domain: Domain) -> Judge:
    """Make the judge, and narrow the domain to the calls that ``impl`` can take."""
    spec, vary = domain.spec, domain.take_vary()
    names = called_with(impl, spec, [*domain.given, *vary])
    judge = Judge(impl, names, **domain.take(*JUDGING_OPTIONS))
    _refuse_misspelt(impl, spec, names)
    domain.vary_only(names)
    named = set(named_arguments(impl, spec.parameters, spec.name))
    for name in sorted(named & spec.parameters.keys()) if not spec.is_custom else ():
        domain.demand(partial(_has_value, name), f"no case has a value for {name}")
    domain.demand(judge.fits_in_place, NOT_IN_PLACE)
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
