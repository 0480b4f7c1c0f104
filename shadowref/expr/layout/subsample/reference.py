"""Subsampling: every so-manyth element, which is what a slice's step does."""

from collections.abc import Sequence

from shadowref.core import Call, Index, Operand, Scalar
from shadowref.core.families import SlicingExp


class SubsampleExp(SlicingExp):
    """The lazy result of :func:`subsample`, and of ``e[::2]``.

    Attributes
    ----------
    src : Exp
        The operand.
    steps : tuple of int
        For each axis, the distance between the elements that are kept.
    """

    _function = "subsample"
    _operand_names = ("src",)
    _parameter_names = ("steps",)

    def __init__(self, src: Operand, steps: int | Sequence[int]) -> None:
        call = Call("subsample")
        self.src = call.as_stored("src", src)
        given = call.integers("steps", steps, least=1)
        if len(given) != self.src.ndim:
            raise call.error(
                f"steps={steps!r} needs one for each axis of {self.src.shape}"
            )
        kept = [
            range(0, n, step) for n, step in zip(self.src.shape, given, strict=True)
        ]
        # A step that is never taken may be too large for a kernel's integers.
        self.steps = tuple(along.step if len(along) > 1 else 1 for along in kept)
        self._taken = tuple(
            along if len(along) > 1 else range(len(along)) for along in kept
        )
        super().__init__(map(len, kept), self.src.dtype)

    def _at(self, index: Index) -> Scalar:
        return self.src.at(*(i * s for i, s in zip(index, self.steps, strict=True)))


def subsample(src: Operand, steps: int | Sequence[int]) -> SubsampleExp:
    r"""Keep every ``step``-th element of each axis, as ``src[::step]`` does on one.

    .. math:: out[i_0, i_1, \ldots] = src[i_0 \, step_0,\; i_1 \, step_1,\; \ldots]

    Parameters
    ----------
    src : Exp or array_like
    steps : sequence of int
        One for each axis, at least 1.

    Returns
    -------
    SubsampleExp
        Lazy, with the dtype of ``src``.

    Examples
    --------
    >>> sr.subsample([[1, 2, 3], [4, 5, 6]], (1, 2)).numpy()
    array([[1, 3],
           [4, 6]])
    """
    return SubsampleExp(src, steps)
