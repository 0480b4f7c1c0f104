"""Following flat indices through a transpose."""

import math
from collections.abc import Sequence

from shadowref.core import Call, Index, Operand, Scalar, dtypes
from shadowref.core.families import IndexedExp, Indices
from shadowref.core.indices import as_index, ravel, row_major_strides, unravel


class TransposeIndicesExp(IndexedExp):
    """The lazy result of :func:`transpose_indices`.

    Attributes
    ----------
    src_indices : Exp
        Flat indices before the transpose.
    src_shape, axes : tuple of int
        The shape that they index, and the transpose's axes.
    src_in_dst_stride : tuple of int
        For each source axis, how many elements one step along it moves in the
        transposed tensor.
    """

    _function = "transpose_indices"
    _operand_names = ("src_indices",)
    _parameter_names = ("src_shape", "axes")

    def __init__(
        self, src_indices: Operand, src_shape: Sequence[int], axes: Sequence[int]
    ) -> None:
        call = Call("transpose_indices")
        flat = call.operand("src_indices", src_indices)
        self.src_indices = call.indices("src_indices", flat)
        self.src_shape = call.shape("src_shape", src_shape)
        self.axes = call.permutation("axes", axes, len(self.src_shape))
        self._limit = math.prod(self.src_shape)
        if self._limit - 1 > dtypes.greatest_count(flat.dtype):
            raise call.dtype_error(
                f"{flat.dtype} cannot hold every index into {self.src_shape}. "
                "Cast src_indices to a wider type with tcast."
            )
        self._dst_shape = tuple(self.src_shape[axis] for axis in self.axes)
        strides = dict(zip(self.axes, row_major_strides(self._dst_shape), strict=True))
        self.src_in_dst_stride = tuple(strides[axis] for axis in sorted(strides))
        super().__init__(flat.shape, flat.dtype)

    def _at(self, index: Index) -> Scalar:
        flat = as_index(
            self.src_indices.at(*index), self._limit, self._label(), "src_indices"
        )
        before = unravel(flat, self.src_shape)
        return ravel([before[axis] for axis in self.axes], self._dst_shape)

    def _indices(self) -> Indices:
        return Indices("src_indices", self.src_indices, range(self._limit))

    def _cost(self) -> float:
        return 4 * len(self.axes)


def transpose_indices(
    src_indices: Operand, src_shape: Sequence[int], axes: Sequence[int]
) -> TransposeIndicesExp:
    r"""Convert flat indices of an array to the matching ones of its transpose.

    .. math:: transpose(x, axes).flat[out[i]] = x.flat[src\_indices[i]]

    Parameters
    ----------
    src_indices : Exp or array_like
        Flat (row-major) indices into an array of shape ``src_shape``. A value out of
        range raises ``IndexError`` at evaluation.
    src_shape, axes : sequence of int
        That array's shape, and the order of axes as given to :func:`transpose`.

    Returns
    -------
    TransposeIndicesExp
        Lazy, with the shape and dtype of ``src_indices``.

    Examples
    --------
    >>> sr.transpose_indices([0, 1, 2, 3], (2, 3), (1, 0)).numpy()
    array([0, 2, 4, 1])
    """
    return TransposeIndicesExp(src_indices, src_shape, axes)
