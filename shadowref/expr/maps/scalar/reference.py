"""A number inside an expression."""

import numpy as np
from numpy.typing import DTypeLike

from shadowref.core import Index, Kind, MakeTensorExp, Number, Scalar, dtypes
from shadowref.core.symbols import Symbol, value_of
from shadowref.core.tracking import escapes


class ScalarExp(MakeTensorExp):
    """A constant with no axes. Python numbers in an expression become one.

    Parameters
    ----------
    scalar : number
    dtype : dtype, optional
        Without it a Python number is *weak*, as in NumPy: it takes the dtype of the
        tensor that it is combined with, so ``2.0 * x`` keeps a float32 ``x`` in
        float32.

    Attributes
    ----------
    scalar : number
        The value: the Python number as given if it is weak, otherwise a NumPy scalar.
    is_weak : bool
        Whether it has no fixed dtype, and takes that of the tensor it is combined with.

    Examples
    --------
    >>> (sr.ScalarExp(2.0) * np.ones(2, np.float32)).numpy()
    array([2., 2.], dtype=float32)
    """

    kind = Kind.MAPPER
    _function = "scalar"
    _parameter_names = ("is_weak",)
    _number_name = "scalar"
    #: Whether it was given as ``p``, and stands for ``1 - p``.
    _is_a_complement = False

    def __init__(
        self, scalar: Number | np.generic, dtype: DTypeLike | None = None
    ) -> None:
        value = value_of(scalar)
        if isinstance(value, np.generic):
            if dtype is None:  # NumPy made it, perhaps out of a tensor
                self._set(_source=escapes.numpy.source, _is_numpys=True)
            dtype = dtypes.supported(value.dtype if dtype is None else dtype, "scalar")
            value = value.item()
        if not isinstance(value, int | float):
            raise TypeError(f"scalar: {scalar!r} is not a real number")
        weak = dtype is None and not isinstance(value, bool)
        if dtype is None:
            dtype = float if isinstance(value, float) else int if weak else bool
        element = dtypes.supported(dtype, "scalar")
        value = scalar if isinstance(scalar, Symbol) else value
        self._set(
            scalar=value if weak else dtypes.fitted(value, element, "scalar"),
            is_weak=weak,
            shape=(),
            size=1,
            dtype=element,
        )

    scalar: Scalar
    is_weak: bool
    _is_numpys = False
    #: The weak number that was rounded to give this one. A kernel may keep its digits.
    _written: Number | None = None

    def _at(self, index: Index) -> Scalar:
        return dtypes.fitted(self.scalar, self.dtype, "scalar")

    def _label(self) -> str:
        return f"scalar {self.scalar!s}"
