"""Transposes: the same elements with the axes in another order."""

import math
from collections.abc import Sequence

from shadowref.core import Call, Index, Operand, Scalar
from shadowref.core.families import TransposingExp


class TransposeExExp(TransposingExp):
    """The lazy result of :func:`transpose`.

    Attributes
    ----------
    src : Exp
        The operand.
    axes : tuple of int
        Output axis ``i`` is source axis ``axes[i]``.
    dst_in_src_stride : tuple of int
        For each output axis, how many elements one step along it moves in the
        row-major source.
    src_stride : int
        The source's last extent, which is the step from one of its rows to the next.
    """

    _function = "transpose"
    _operand_names = ("src",)
    _parameter_names = ("axes",)

    def __init__(self, src: Operand, axes: Sequence[int] | None = None) -> None:
        call = Call("transpose")
        self.src = call.as_stored("src", src)
        shape = self.src.shape
        order = range(len(shape))[::-1] if axes is None else axes
        self.axes = call.permutation("axes", order, len(shape))
        self._source_axes = self.axes
        self.dst_in_src_stride = tuple(math.prod(shape[a + 1 :]) for a in self.axes)
        self.src_stride = shape[-1] if shape else 1
        super().__init__([shape[axis] for axis in self.axes], self.src.dtype)

    def _at(self, index: Index) -> Scalar:
        source = [0] * self.ndim
        for position, axis in zip(index, self.axes, strict=True):
            source[axis] = position
        return self.src.at(*source)


class TransposeExp(TransposeExExp):
    """The lazy result of ``matrix.T``. :func:`dot` reads it without a copy.

    Attributes
    ----------
    exp : Exp
        The matrix: mshadow's name for ``src``.

    Examples
    --------
    >>> sr.Tensor([[1, 2, 3]]).T.numpy()
    array([[1],
           [2],
           [3]])
    """

    _function = "T"

    def __init__(self, src: Operand) -> None:
        call = Call(".T")
        matrix = call.as_stored("src", src)
        if matrix.ndim == 1:
            raise call.error(
                f"a vector, of shape {matrix.shape}, has no transpose. For mshadow's "
                "dot(u.T(), v) write outer(u, v)."
            )
        super().__init__(call.as_stored("src", matrix, "rows, columns"), (1, 0))
        self._set(exp=matrix)


def transpose(src: Operand, axes: Sequence[int] | None = None) -> TransposeExExp:
    r"""Put the axes in another order.

    .. math:: out[i_{axes_0},\; i_{axes_1},\; \ldots] = src[i_0,\; i_1,\; \ldots]

    Parameters
    ----------
    src : Exp or array_like
    axes : sequence of int, optional
        For each output axis, the source axis that it comes from. By default they are
        reversed. ``(0, 2, 3, 1)`` turns NCHW into NHWC.

    Returns
    -------
    TransposeExExp
        Lazy, with the dtype of ``src``.

    Examples
    --------
    >>> sr.transpose(np.arange(8).reshape(2, 2, 2), (1, 2, 0)).numpy().ravel()
    array([0, 4, 1, 5, 2, 6, 3, 7])
    """
    return TransposeExExp(src, axes)
