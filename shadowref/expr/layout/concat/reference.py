"""Joining two tensors along one axis."""

from typing import Any

from shadowref.core import Box, Call, Index, Kind, Operand, Scalar, dtypes
from shadowref.core.dtypes import promoted
from shadowref.core.families import JoiningExp
from shadowref.core.indices import with_item
from shadowref.core.views import Part


class ConcatExp(JoiningExp):
    """The lazy result of :func:`concat`. It can be assigned to if both parts can.

    Attributes
    ----------
    src1, src2 : Exp
        The first and second parts.
    axis : int
        The axis that they are joined along, counted from the front.
    dcat_src1, dcat_src2 : int
        The extents of the two parts along that axis.
    """

    _function = "concat"
    _operand_names = ("src1", "src2")
    _parameter_names = ("axis",)

    def __init__(self, lhs: Operand, rhs: Operand, axis: int) -> None:
        call = Call("concat")
        self.src1, self.src2 = call.as_stored("lhs", lhs), call.as_stored("rhs", rhs)
        self.axis = call.axis("axis", axis, self.src1.ndim)
        first, second = self.src1.shape, self.src2.shape
        if len(first) != len(second) or self._with(first, 0) != self._with(second, 0):
            raise call.error(
                f"lhs has shape {first} and rhs {second}, but they may differ only on "
                f"axis={axis}"
            )
        self.dcat_src1, self.dcat_src2 = first[self.axis], second[self.axis]
        if self.src1.kind is self.src2.kind is Kind.RVALUE:
            self.kind = Kind.RVALUE
        shape = self._with(first, self.dcat_src1 + self.dcat_src2)
        super().__init__(shape, promoted(self.src1.dtype, self.src2.dtype))

    def _with(self, per_axis: tuple[Any, ...], item: Any) -> tuple[Any, ...]:
        return with_item(per_axis, self.axis, item)

    def _at(self, index: Index) -> Scalar:
        past = index[self.axis] - self.dcat_src1
        if past < 0:
            return dtypes.cast(self.src1.at(*index), self.dtype)
        return dtypes.cast(self.src2.at(*self._with(index, past)), self.dtype)

    def _parts(self, box: Box) -> list[Part]:
        wanted, seam = box[self.axis], self.dcat_src1
        first = range(min(wanted.start, seam), min(wanted.stop, seam))
        second = range(max(wanted.start - seam, 0), max(wanted.stop - seam, 0))
        whole = (slice(None),) * self.ndim
        return [
            Part(
                self.src1, self._with(box, first), self._with(whole, slice(len(first)))
            ),
            Part(
                self.src2,
                self._with(box, second),
                self._with(whole, slice(len(first), None)),
            ),
        ]


def concat(lhs: Operand, rhs: Operand, axis: int) -> ConcatExp:
    r"""Join two tensors along one axis.

    .. math:: out[i] = lhs[i] \text{ if } i < n \text{, else } rhs[i - n]

    Parameters
    ----------
    lhs, rhs : Exp or array_like
        Their shapes must be equal, except along ``axis``.
    axis : int

    Returns
    -------
    ConcatExp
        Lazy, in the promoted dtype. If both operands can be assigned to, so can the
        result: the first part of the assigned values goes to ``lhs`` and the rest to
        ``rhs``.

    Examples
    --------
    >>> a, b = sr.Tensor([1]), sr.Tensor([2, 3])
    >>> both = sr.concat(a, b, axis=0)
    >>> both[...] = sr.mirror(both)
    >>> a.numpy(), b.numpy()
    (array([3]), array([2, 1]))
    """
    return ConcatExp(lhs, rhs, axis)
