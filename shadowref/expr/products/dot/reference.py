"""Matrix products."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import DTypeLike

from shadowref.core import Call, DType, Exp, Index, Number, Operand, Scalar, dtypes
from shadowref.core.building import TERMS_PER_WORD, VECTOR_WIDTH, in_panels
from shadowref.core.dtypes import is_float, promoted
from shadowref.core.families import (
    DecodingExp,
    NarrowableExp,
    Narrowing,
    ProductExp,
    TransposingExp,
)
from shadowref.core.reducers import exact_sum
from shadowref.core.scaled import ScaledExp
from shadowref.core.selections import Selection
from shadowref.expr.layout.reshape.reference import ReshapeExp, reshape
from shadowref.expr.maps.typecast.reference import TypecastExp

#: A product reads a lazy operand again for about this many rows or columns of output.
_PANEL = 256
_FEW_ROWS = 4


class DotExp(ScaledExp, ProductExp, NarrowableExp):
    """The lazy result of :func:`dot`, :func:`outer` and :func:`batch_dot`.

    Attributes
    ----------
    lhs, rhs : Exp
        The factors: vectors, matrices, or two stacks of matrices.
    transpose_left, transpose_right : bool
        Whether that factor is transposed, in its last two axes, before multiplying.
    scale : number
        Multiplies each element of the product. For a Python number ``s``,
        ``dot(a, b) * s`` sets this attribute instead of adding a multiplication.
    """

    _function = "dot"
    _operand_names = ("lhs", "rhs")
    _parameter_names = (
        "transpose_left",
        "transpose_right",
        "_special_scale",
        "_panel_width",
    )
    #: If the planner has packed ``rhs`` for the CPU, it is in panels of this width.
    _panel_width = 0

    def __init__(
        self,
        lhs: Operand,
        rhs: Operand,
        *,
        transpose_left: bool = False,
        transpose_right: bool = False,
        scale: Number = 1,
        dtype: DTypeLike | None = None,
    ) -> None:
        call = Call(self._label() if dtype is None else "matmul")  # only it has dtype=
        self.lhs, self.rhs = call.operand("lhs", lhs), call.operand("rhs", rhs)
        if self.lhs.ndim == 3:
            self._function = "batch_dot"
            call = Call("batch_dot")
        self.transpose_left = bool(transpose_left) and self.lhs.ndim > 1
        self.transpose_right = bool(transpose_right) and self.rhs.ndim > 1
        left = _exchanged(self.lhs.shape, self.transpose_left)
        right = _exchanged(self.rhs.shape, self.transpose_right)
        shapes = f"lhs has shape {left} and rhs {right}"
        stacked = len(left) == len(right) == 3 and left[0] == right[0]
        if not stacked and not {len(left), len(right)} <= {1, 2}:
            raise call.error(
                f"{shapes}. Use dot for vectors and matrices, and batch_dot for two "
                "stacks of as many matrices."
            )
        self._terms: int = left[-1]
        inner, *columns = right[stacked:]
        if inner != self._terms:
            raise call.error(f"{shapes}, so rows of {left[-1]} meet columns of {inner}")
        dtype = _result_dtype(call, promoted(self.lhs.dtype, self.rhs.dtype), dtype)
        super().__init__((*left[:-1], *columns), dtype)
        self._set(**self._scale_attributes(call.input("scale", scale, dtype)))

    def _at(self, index: Index) -> Scalar:
        stack = index[:1] if self.ndim == 3 else ()
        row = index[len(stack) : self.lhs.ndim - 1]
        column = index[self.lhs.ndim - 1 :]
        products = [
            self._factor(self.lhs, (*stack, *row, k), self.transpose_left)
            * self._factor(self.rhs, (*stack, k, *column), self.transpose_right)
            for k in range(self._terms)
        ]
        if is_float(self.dtype):
            return self._scaled(exact_sum(products))
        return self._scaled(sum(products))

    def _factor(self, operand: Exp, index: Index, transposed: bool) -> Any:
        """Read one element as a Python number, whose products do not overflow."""
        value = operand.at(*_exchanged(index, transposed))
        return dtypes.cast(value, self.dtype).item()

    def _extents(self) -> tuple[int, int, int, int]:
        """Return the matrices in a stack, the rows, the terms and the columns."""
        stack = self.shape[0] if self.ndim == 3 else 1
        rows = self.shape[self.lhs.ndim - 2] if self.lhs.ndim > 1 else 1
        columns = self.shape[-1] if self.rhs.ndim > 1 else 1
        return stack, rows, self._terms, columns

    def _fan_in(self) -> Sequence[float]:
        _, rows, _, columns = self._extents()
        return [self._terms / min(shared or 1, _PANEL) for shared in (columns, rows)]

    def _cost(self) -> float:
        return self._terms

    def _for_vectors(self) -> Exp:
        """A product casts its own operands, and reads narrow ones fastest."""
        operands = [_before_widening(e, self.dtype) for e in self._operands]
        is_same = all(a is b for a, b in zip(operands, self._operands, strict=True))
        return self if is_same else self._over(*operands)

    def _over_codes(self) -> Exp:
        weights, is_turned = self.rhs, self.transpose_right
        while weights.ndim == 2 and weights._is_built_in:
            if isinstance(weights, TransposingExp):
                is_turned ^= weights._source_axes == (1, 0)
            elif not (
                isinstance(weights, ReshapeExp) and weights.src.shape == weights.shape
            ):
                break
            (weights,) = weights._operands
        is_usual = is_turned and self.dtype == np.float32 and self.size * self._terms
        if not (is_usual and isinstance(weights, DecodingExp) and weights.ndim == 2):
            return self
        lhs = self.lhs.T if self.transpose_left else self.lhs
        if (
            product := weights._multiplied(lhs if lhs.ndim == 2 else lhs[None])
        ) is None:
            return self
        product = product if lhs.ndim == 2 else product[0]
        return product if self._special_scale == 1 else product * self.scale

    def _packed(self) -> Exp:
        _, rows, terms, columns = self._extents()
        if self.rhs.ndim != 2 or columns < VECTOR_WIDTH or terms < VECTOR_WIDTH:
            return self
        # The rows of `w` in `x @ w.T` are streamed as they lie, if x has few.
        is_turned = self.transpose_right != isinstance(self.rhs, TransposingExp)
        if rows <= _FEW_ROWS and is_turned:
            return self
        matrix = self.rhs.T if self.transpose_right else self.rhs
        panels = in_panels(matrix, self._terms_per_word())
        return self._over(self.lhs, panels, _panel_width=panels.shape[2])

    def _terms_per_word(self) -> int:
        """Count the terms that the CPU multiplies as one, with sums of 32 bits."""
        narrow = self.lhs.dtype
        is_alike = narrow == self.rhs.dtype and is_float(narrow) == is_float(self.dtype)
        is_exact = self.dtype.itemsize <= 4 and self.dtype != np.float16
        return TERMS_PER_WORD.get(narrow, 1) if is_alike and is_exact else 1

    def _packed_operands(self) -> list[Exp]:
        return [self.rhs] if self._panel_width else []

    def _narrowed(self, part: Selection) -> Narrowing:
        stack, terms = part[:1] if self.ndim == 3 else (), range(self._terms)
        rows, columns = part[len(stack) : self.lhs.ndim - 1], part[self.lhs.ndim - 1 :]
        left = _exchanged((*stack, *rows, terms), self.transpose_left)
        right = _exchanged((*stack, terms, *columns), self.transpose_right)
        return [left, right], self._resized(part)


def _result_dtype(call: Call, usual: DType, asked: DTypeLike | None) -> DType:
    dtype = usual if asked is None else dtypes.supported(asked, call.function)
    if is_float(usual) and not is_float(dtype):
        raise call.dtype_error(
            f"the operands are {usual}, so dtype={dtype} would drop their fractions"
        )
    return call.summable(dtype)


def _before_widening(e: Exp, dtype: DType) -> Exp:
    if isinstance(e, TypecastExp) and e.dtype == dtype:
        return e.src if e.src.dtype in TERMS_PER_WORD else e
    if isinstance(e, TransposingExp | ReshapeExp) and e._is_built_in:
        src = _before_widening(e._operands[0], dtype)
        return e if src is e._operands[0] else e._over(src, dtype=src.dtype)
    return e


def _exchanged(per_axis: tuple[Any, ...], transposed: bool) -> tuple[Any, ...]:
    return (*per_axis[:-2], per_axis[-1], per_axis[-2]) if transposed else per_axis


def dot(lhs: Operand, rhs: Operand) -> DotExp:
    r"""Multiply matrices or vectors. For these, ``lhs @ rhs`` is the same.

    .. math:: out[i, j] = \sum_k lhs[i, k] \; rhs[k, j]

    Parameters
    ----------
    lhs, rhs : Exp or array_like
        Vectors or matrices, combined as by ``np.dot``. An operand written as ``m.T`` is
        read without a copy.

    Returns
    -------
    DotExp
        Lazy, in the promoted dtype. ``t += dot(a, b) * s`` needs no temporary.

    Examples
    --------
    >>> (sr.dot([[1, 2], [3, 4]], [10, 1]) * 2).numpy()
    array([24, 68])
    """
    call = Call("dot")
    factors = call.operand("lhs", lhs), call.operand("rhs", rhs)
    if any(factor.ndim > 2 for factor in factors):
        raise call.error(
            f"lhs has shape {factors[0].shape} and rhs {factors[1].shape}, but ranks "
            "must be 1 or 2. For stacks of matrices use batch_dot."
        )
    return DotExp(*factors)


def outer(lhs: Operand, rhs: Operand) -> DotExp:
    r"""Multiply each element of one vector by each of another.

    .. math:: out[i, j] = lhs[i] \; rhs[j]

    Parameters
    ----------
    lhs, rhs : Exp or array_like, shape (length,)

    Returns
    -------
    DotExp
        Lazy: the product of a column and a row, mshadow's ``dot(lhs.T(), rhs)``.

    Examples
    --------
    >>> sr.outer([1, 2], [3, 4]).numpy()
    array([[3, 4],
           [6, 8]])
    """
    call = Call("outer")
    column, row = call.operand("lhs", lhs, "length"), call.operand("rhs", rhs, "length")
    return DotExp(reshape(column, (column.size, 1)), reshape(row, (1, row.size)))


def batch_dot(
    lhs: Operand,
    rhs: Operand,
    *,
    transpose_left: bool = False,
    transpose_right: bool = False,
) -> DotExp:
    r"""Multiply two stacks of matrices, pair by pair.

    .. math:: out[n, i, j] = \sum_k lhs[n, i, k] \; rhs[n, k, j]

    Parameters
    ----------
    lhs, rhs : Exp or array_like, shape (stack, rows, columns)
    transpose_left, transpose_right : bool
        Whether to transpose each matrix of that stack first, at no cost.

    Returns
    -------
    DotExp
        Lazy, in the promoted dtype.

    Examples
    --------
    >>> rows = [[[1, 2]], [[3, 4]]]
    >>> sr.batch_dot(rows, rows, transpose_right=True).numpy().ravel()
    array([ 5, 25])
    """
    call, axes = Call("batch_dot"), "stack, rows, columns"
    return DotExp(
        call.operand("lhs", lhs, axes),
        call.operand("rhs", rhs, axes),
        transpose_left=transpose_left,
        transpose_right=transpose_right,
    )
