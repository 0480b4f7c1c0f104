"""The strategies that users get: whole cases, and single operands."""

from operator import attrgetter
from typing import Any

from hypothesis import strategies as st

from shadowref.casekit.bounds.bounded import Array
from shadowref.casekit.drawing.arrays import Arrays
from shadowref.casekit.specs import Case
from shadowref.testing._domain.domain import Domain
from shadowref.testing._domain.registry import SpecLike


def cases(spec: SpecLike, /, **pins: Any) -> st.SearchStrategy[Case]:
    """Return the Hypothesis strategy behind :func:`check`, for tests of your own.

    Parameters
    ----------
    spec : str or callable
    **pins
        Pins, and the options that narrow the domain, as for :func:`check`. No axis is
        longer than ``max_extent`` unless ``dims`` says so. ``vary`` lists arguments to
        draw that the spec has but the public function lacks, such as a transposed
        factor for ``dot``.

    Returns
    -------
    strategy of Case
        Each has ``.arguments``, a dict, and ``.expression``, the lazy right answer.
    """
    domain = Domain(spec, pins)
    domain.take_vary()
    return domain.strategy().map(attrgetter("case"))


def arrays(shape: Any = None, dtype: Any = None) -> st.SearchStrategy[Array]:
    """Return the strategy for one operand, to pin it with.

    Each array is filled with one kind of value: all negative, all tiny, many ties, and
    so on. Inside a check it follows ``values``, ``magnitude`` and ``layout``.

    Parameters
    ----------
    shape : str, int, tuple or strategy, optional
        An extent may be a name, as in ``"B T D"`` or ``("M", "K", 64)``. A name is
        drawn once for each case, and is equal in every operand that has it.
    dtype : dtype or strategy, optional
        By default the check's ``dtype`` pin, or else any float.
    """
    return Arrays(shape, dtype)
