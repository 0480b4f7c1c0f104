"""Joining any number of tensors, along an axis that they have or along a new one."""

import bisect
import itertools
from collections.abc import Iterable

from shadowref.core import Call, Exp, Index, Operand, Scalar, dtypes
from shadowref.core.families import JoiningExp
from shadowref.core.indices import with_item
from shadowref.core.prototypes import with_new_axis, wrapped_arrays


class ConcatenateExp(JoiningExp):
    """The lazy result of :func:`concatenate` and :func:`stack`.

    Attributes
    ----------
    axis : int
        The axis that the parts are joined along, counted from the front.
    starts : tuple of int
        The index on that axis at which each part begins, followed by the total extent.
    """

    _function = "concatenate"
    _parameter_names = ("axis", "starts")

    def __init__(self, arrays: Iterable[Operand], axis: int = 0) -> None:
        call = Call("concatenate")
        self._operands = parts = _parts(call, arrays)
        self.axis = call.axis("axis", axis, parts[0].ndim)
        others = with_item(parts[0].shape, self.axis, 0)
        shapes = [part.shape for part in parts]
        for shape in dict.fromkeys(shapes):  # thousands of parts have few shapes
            if len(shape) != len(others) or with_item(shape, self.axis, 0) != others:
                place = shapes.index(shape)
                raise call.error(
                    f"arrays[0] has shape {shapes[0]} and arrays[{place}] "
                    f"{shape}, but they may differ only on axis={axis}"
                )
        extents = [shape[self.axis] for shape in shapes]
        self.starts = tuple(itertools.accumulate(extents, initial=0))
        dtype = dtypes.promoted(*dict.fromkeys([part.dtype for part in parts]))
        super().__init__(with_item(others, self.axis, self.starts[-1]), dtype)

    @property
    def arrays(self) -> tuple[Exp, ...]:
        """The parts."""
        return self._operands

    def _at(self, index: Index) -> Scalar:
        which = bisect.bisect(self.starts, index[self.axis]) - 1
        within = with_item(index, self.axis, index[self.axis] - self.starts[which])
        return dtypes.cast(self.arrays[which].at(*within), self.dtype)


def _parts(call: Call, arrays: Iterable[Operand]) -> tuple[Exp, ...]:
    if not isinstance(arrays, Iterable):
        given = type(arrays).__name__
        raise TypeError(f"{call.function}: arrays is not a list of arrays, but {given}")
    parts = tuple(
        [
            x if isinstance(x, Exp) else call.as_stored(f"arrays[{i}]", x)
            for i, x in enumerate(wrapped_arrays(arrays))
        ]
    )
    if not parts:
        raise call.error("arrays is empty, so the result has no shape")
    return parts


def concatenate(arrays: Iterable[Operand], axis: int | None = 0) -> ConcatenateExp:
    r"""Join tensors along one of their axes, as ``np.concatenate`` does.

    .. math:: out[i] = arrays_k[i - start_k]
              \text{ where } start_k \le i < start_{k + 1}

    Parameters
    ----------
    arrays : iterable of Exp or array_like
        Their shapes must be equal, except along ``axis``.
    axis : int or None
        With ``None``, each array is flattened first.

    Returns
    -------
    ConcatenateExp
        Lazy, in the promoted dtype. Unlike the result of :func:`concat`, it cannot be
        assigned to.

    Examples
    --------
    >>> sr.concatenate([[1], [2, 3], [4]]).numpy()
    array([1, 2, 3, 4])
    """
    if axis is None:
        return ConcatenateExp([x.ravel() for x in _parts(Call("concatenate"), arrays)])
    return ConcatenateExp(arrays, axis)


def stack(arrays: Iterable[Operand], axis: int = 0) -> ConcatenateExp:
    """Join tensors along a new axis, as ``np.stack`` does.

    Parameters
    ----------
    arrays : iterable of Exp or array_like
        All of one shape.
    axis : int
        The place of the new axis in the result.

    Returns
    -------
    ConcatenateExp
        Lazy, in the promoted dtype.

    Examples
    --------
    >>> sr.stack([[1, 2], [3, 4]], axis=-1).numpy()
    array([[1, 3],
           [2, 4]])
    """
    call = Call("stack")
    parts = _parts(call, arrays)
    for place, part in enumerate(parts):
        if part.shape != parts[0].shape:
            call.shaped(f"arrays[{place}]", part, parts[0].shape, "which arrays[0] has")
    new = call.axis("axis", axis, parts[0].ndim + 1)
    return ConcatenateExp(with_new_axis(parts, new), new)
