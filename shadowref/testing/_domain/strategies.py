"""The strategies that users get: whole cases, and single operands."""

from operator import attrgetter
from typing import Any

from hypothesis import strategies as st

from shadowref.casekit.bounds.bounded import Array
from shadowref.casekit.drawing.arrays import Arrays, Indices
from shadowref.casekit.specs import Case
from shadowref.testing._domain.domain import Domain
from shadowref.testing._domain.registry import SpecLike


def cases(spec: SpecLike, /, **pins: Any) -> st.SearchStrategy[Case]:
    """Return the Hypothesis strategy behind :func:`check`, for tests of your own.

    Parameters
    ----------
    spec : str or callable
    **pins
        Fixed arguments (*pins*), and the options that choose which inputs are drawn, as
        for :func:`check`. Unlike there, no very long axes are mixed in: no axis is
        longer than ``max_extent``, by default 300, unless ``dims`` says so. The option
        ``vary`` lists further arguments to draw, which the spec supports but the public
        function does not take, such as ``transpose_left`` for ``"dot"``.

    Returns
    -------
    strategy of Case
        Each has ``.arguments``, a dict, and ``.expression``, the right result as a lazy
        expression.
    """
    domain = Domain(spec, pins)
    domain.take_vary()
    return domain.strategy().map(attrgetter("case"))


def arrays(
    shape: Any = None,
    dtype: Any = None,
    *,
    low: float | None = None,
    high: float | None = None,
) -> st.SearchStrategy[Array]:
    """Return a Hypothesis strategy for one array argument of a spec.

    Pass it to :func:`check` under the argument's name, as in ``x=arrays("M K")``. It
    then obeys that check's options ``values``, ``magnitude`` and ``layout``. Each array
    is filled with one kind of value: all negative, all tiny, many ties, and so on.

    Parameters
    ----------
    shape : str, int, tuple or strategy, optional
        An axis may be given a name in place of a length, as in ``"B T D"`` or
        ``("M", "K", 64)``. Each test case draws one length for each name, and every
        array that uses the name gets that length. An axis may also be a formula of
        names and numbers, such as ``"G*16"``, ``"S+1"`` or ``"K/32"``. ``K`` is then
        drawn as a multiple of 32. If ``dims`` sets another, the quotient is rounded up.
    dtype : dtype or strategy, optional
        By default the ``dtype`` given to :func:`check`, or else any float dtype.
    low, high : float, optional
        The least and the greatest element, both included. The array then holds no NaN.
        This range overrides ``magnitude``.
    """
    return Arrays(shape, dtype, low, high)


def indices(
    shape: Any,
    below: int | str,
    *,
    low: int = 0,
    unique: bool = False,
    dtype: Any = "int64",
) -> st.SearchStrategy[Array]:
    """Return a Hypothesis strategy for an argument of labels, positions or lengths.

    The first and the last allowed number come up often, and so do repeats.

    Parameters
    ----------
    shape : str, int, tuple or strategy
        As for :func:`arrays`.
    below : int or str
        Every element is less than this. It may be a named extent or a formula, such as
        ``"V"`` for the labels of ``V`` classes, or ``"S+1"`` for lengths up to ``S``.
    low : int
        The least element.
    unique : bool
        Whether all the array's elements differ, as those of a page table do.
    dtype : dtype
        An integer dtype. The ``dtype`` given to :func:`check` does not apply.
    """
    return Indices(shape, below, low, unique, dtype)
