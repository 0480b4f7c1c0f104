"""Stretching axes of extent 1, and inserting new ones."""

import math
from collections.abc import Sequence

from shadowref.core import Call, Index, Operand, Scalar
from shadowref.core.families import NarrowableExp, Narrowing
from shadowref.core.selections import Selection, broadcast_from
from shadowref.expr.layout.reshape.reference import reshape


class BroadcastWithAxisExp(NarrowableExp):
    """The lazy result of :func:`broadcast_with_axis` and :func:`broadcast_keepdim`.

    With ``keepdim``, the argument ``after`` is the axis to stretch.

    Attributes
    ----------
    src : Exp
        The operand.
    axis : int
        The output's repeating axis, counted from the front.
    keepdim : bool
        Whether the source has that axis already, with extent 1.
    axis_size : int
        That axis's extent in the output. mshadow calls this ``size``, but in shadowref
        ``size`` is the total number of elements.
    trailing : int
        The product of the output's extents after that axis.
    last, dst_last : int
        The last extent of the source and of the output.
    """

    _function = "broadcast_with_axis"
    _operand_names = ("src",)
    _parameter_names = ("axis", "keepdim")

    def __init__(
        self, src: Operand, after: int, size: int, *, keepdim: bool = False
    ) -> None:
        call = Call("broadcast_keepdim" if keepdim else "broadcast_with_axis")
        self.src, self.keepdim = call.as_stored("src", src), bool(keepdim)
        self.axis_size, old = call.integer("size", size, least=0), self.src.shape
        if keepdim:
            self.axis = call.axis("axis", after, len(old))
            if old[self.axis] != 1:
                raise call.error(f"axis={after} of shape {old} must have extent 1")
        else:
            self.axis = call.integer("after", after) + 1
            if not 0 <= self.axis <= len(old):
                raise call.error(
                    f"after={after} must be an axis of shape {old}, counted from the "
                    "front, or -1 to put the new axis first"
                )
        #: The source's shape with the repeating axis in place.
        self._narrow = (*old[: self.axis], 1, *old[self.axis + self.keepdim :])
        shape = (*old[: self.axis], self.axis_size, *self._narrow[self.axis + 1 :])
        self.trailing = math.prod(shape[self.axis + 1 :])
        self.last, self.dst_last = old[-1] if old else 1, shape[-1]
        super().__init__(shape, self.src.dtype)

    def _at(self, index: Index) -> Scalar:
        kept = (0,) if self.keepdim else ()
        return self.src.at(*index[: self.axis], *kept, *index[self.axis + 1 :])

    def _narrowed(self, part: Selection) -> Narrowing:
        kept = (range(1),) if self.keepdim else ()
        needed = (*part[: self.axis], *kept, *part[self.axis + 1 :])
        after, size = self.axis - (not self.keepdim), len(part[self.axis])
        return [needed], lambda src: BroadcastWithAxisExp(
            src, after, size, keepdim=self.keepdim
        )


class BroadcastWithMultiAxesExp(NarrowableExp):
    """The lazy result of :func:`broadcast_multi_axes` and :func:`broadcast_to`.

    Attributes
    ----------
    src : Exp
        The operand.
    axes : tuple of int
        The stretched axes, in increasing order.
    axesnum : int
        How many axes are stretched.
    sizes : tuple of int
        The new extent of each stretched axis, followed by enough ones to make ``ndim``
        entries.
    trailings : tuple of int
        For each stretched axis, the product of the output's extents after it: how many
        output elements pass before its index changes. Padded like ``sizes``.
    last, dst_last : int
        The last extent of the source and of the output.
    """

    _function = "broadcast_multi_axes"
    _operand_names = ("src",)
    _parameter_names = ("axes",)

    def __init__(self, src: Operand, axes: Sequence[int], sizes: Sequence[int]) -> None:
        call = Call("broadcast_multi_axes")
        self.src = call.as_stored("src", src)
        axes = call.axes("axes", axes, self.src.ndim)
        sizes = call.integers("sizes", sizes, least=0)
        if len(sizes) != len(axes):
            raise call.error(
                f"sizes={sizes} must give one size for each of axes={axes}"
            )
        shape = list(self.src.shape)
        for axis, size in zip(axes, sizes, strict=True):
            if shape[axis] != 1:
                raise call.error(
                    f"axes={axes} names axis {axis} of src, whose shape is "
                    f"{self.src.shape}, but only an extent of 1 can be stretched"
                )
            shape[axis] = size
        self.axes, self.axesnum = tuple(sorted(axes)), len(axes)
        unused = (1,) * (len(shape) - self.axesnum)
        self.sizes = (*(shape[axis] for axis in self.axes), *unused)
        self.trailings = (*(math.prod(shape[a + 1 :]) for a in self.axes), *unused)
        self.last = self.src.shape[-1] if shape else 1
        self.dst_last = shape[-1] if shape else 1
        self._narrow = self.src.shape
        super().__init__(shape, self.src.dtype)

    def _at(self, index: Index) -> Scalar:
        source = [0 if axis in self.axes else i for axis, i in enumerate(index)]
        return self.src.at(*source)

    def _narrowed(self, part: Selection) -> Narrowing:
        sizes = [len(part[axis]) for axis in self.axes]
        needed = broadcast_from(part, self.src.shape)
        return [needed], lambda src: BroadcastWithMultiAxesExp(src, self.axes, sizes)


def broadcast_with_axis(src: Operand, after: int, size: int) -> BroadcastWithAxisExp:
    r"""Insert a new axis, and repeat the source along it.

    .. math:: out[\ldots, i, k, j, \ldots] = src[\ldots, i, j, \ldots]

    Parameters
    ----------
    src : Exp or array_like
    after : int
        The new axis is inserted *after* this axis of ``src``. As in mshadow, and unlike
        in NumPy, -1 makes the new axis the first.
    size : int
        The extent of the new axis.

    Returns
    -------
    BroadcastWithAxisExp
        Lazy, with the dtype of ``src``. :func:`reduce_with_axis` gives its gradient.

    Examples
    --------
    >>> sr.broadcast_with_axis([1, 2], after=0, size=3).numpy()
    array([[1, 1, 1],
           [2, 2, 2]])
    """
    return BroadcastWithAxisExp(src, after, size)


def broadcast_keepdim(src: Operand, axis: int, size: int) -> BroadcastWithAxisExp:
    """Repeat the source along one of its axes of extent 1.

    Parameters
    ----------
    src : Exp or array_like
    axis, size : int
        The axis to repeat along, and its new extent.

    Returns
    -------
    BroadcastWithAxisExp
        Lazy, with the dtype of ``src``. :func:`reduce_keepdim` gives its gradient.

    Examples
    --------
    >>> sr.broadcast_keepdim([[1, 2]], axis=0, size=2).numpy()
    array([[1, 2],
           [1, 2]])
    """
    return BroadcastWithAxisExp(src, axis, size, keepdim=True)


def broadcast_multi_axes(
    src: Operand, axes: Sequence[int], sizes: Sequence[int]
) -> BroadcastWithMultiAxesExp:
    r"""Repeat the source along several of its axes of extent 1.

    .. math:: out[\ldots, i, \ldots] = src[\ldots, 0, \ldots]

    Parameters
    ----------
    src : Exp or array_like
    axes : sequence of int
        Axes on which ``src`` has extent 1.
    sizes : sequence of int
        The new extent of each.

    Returns
    -------
    BroadcastWithMultiAxesExp
        Lazy, with the dtype of ``src``.

    Examples
    --------
    >>> e = sr.broadcast_multi_axes(np.zeros((1, 3, 1)), axes=(0, 2), sizes=(2, 4))
    >>> e.shape, e.sizes, e.trailings
    ((2, 3, 4), (2, 4, 1), (12, 1, 1))
    """
    return BroadcastWithMultiAxesExp(src, axes, sizes)


def broadcast_to(src: Operand, shape: Sequence[int]) -> BroadcastWithMultiAxesExp:
    """Stretch the source to a shape, as ``np.broadcast_to`` does.

    Parameters
    ----------
    src : Exp or array_like
        Each of its extents must be 1 or equal the matching one in ``shape``. Missing
        axes are added in front.
    shape : sequence of int

    Returns
    -------
    BroadcastWithMultiAxesExp
        Lazy, with the dtype of ``src``.

    Examples
    --------
    >>> sr.broadcast_to([[1], [2]], (2, 3)).numpy()
    array([[1, 1, 1],
           [2, 2, 2]])
    """
    call = Call("broadcast_to")
    source, shape = call.as_stored("src", src), call.shape("shape", shape)
    have = (1,) * (len(shape) - source.ndim) + source.shape
    if len(have) > len(shape) or any(
        old not in (1, new) for old, new in zip(have, shape, strict=True)
    ):
        raise call.error(
            f"src has shape {source.shape}, which does not stretch to shape={shape}: "
            "only an extent of 1 can change"
        )
    if have != source.shape:
        source = reshape(source, have)
    axes = [axis for axis, extent in enumerate(shape) if have[axis] != extent]
    return BroadcastWithMultiAxesExp(source, axes, [shape[axis] for axis in axes])
