"""Rotary position embedding: turning pairs of features by a position's angles."""

from shadowref.core import Call, DType, Exp, Index, Operand, Scalar
from shadowref.core.dtypes import accumulator, promoted
from shadowref.core.families import NarrowableExp, Narrowing
from shadowref.core.indices import broadcast_index
from shadowref.core.selections import Selection, broadcast_from, whole


class RopeExp(NarrowableExp):
    """The lazy result of :func:`rope`.

    Attributes
    ----------
    src : Exp
        The queries or the keys.
    cos, sin : Exp
        Of each pair's angle.
    interleaved : bool
        Whether a pair is two neighbours.
    """

    _function = "rope"
    _operand_names = ("src", "cos", "sin")
    _parameter_names = ("interleaved",)

    def __init__(
        self, src: Operand, cos: Operand, sin: Operand, *, interleaved: bool = False
    ) -> None:
        call = Call("rope")
        self.src = call.floats("src", call.operand("src", src, "..., features"))
        self.cos = call.floats("cos", call.operand("cos", cos, "..., pairs"))
        self.sin = call.floats(
            "sin", call.shaped("sin", sin, self.cos.shape, "that of cos")
        )
        self.interleaved = bool(interleaved)
        _check_angles(call, self.src, self.cos)
        super().__init__(self.src.shape, self.src.dtype)

    def _at(self, index: Index) -> Scalar:
        (*row, feature), pairs = index, self.cos.shape[-1]
        if feature >= 2 * pairs:
            return self.src.at(*index)
        if self.interleaved:
            pair, is_second = divmod(feature, 2)
            first, second = 2 * pair, 2 * pair + 1
        else:
            is_second, pair = divmod(feature, pairs)
            first, second = pair, pair + pairs
        working = self._working_dtype().type
        x, y = (working(self.src.at(*row, place)) for place in (first, second))
        angle = (*broadcast_index(row, self.cos.shape[:-1]), pair)
        cos, sin = working(self.cos.at(*angle)), working(self.sin.at(*angle))
        return self.dtype.type(y * cos + x * sin if is_second else x * cos - y * sin)

    def _halves(self, e: Exp) -> tuple[Exp, Exp]:
        """Return the first and the second feature of each pair, out of any rows."""
        pairs = self.cos.shape[-1]
        if self.interleaved:
            return e[..., : 2 * pairs : 2], e[..., 1 : 2 * pairs : 2]
        return e[..., :pairs], e[..., pairs : 2 * pairs]

    def _working_dtype(self) -> DType:
        return accumulator(promoted(*(e.dtype for e in self._operands)))

    def _cost(self) -> float:
        return 3

    def _covering(self, part: Selection) -> Selection:
        return (*part[:-1], whole(self)[-1])

    def _narrowed(self, part: Selection) -> Narrowing:
        angles = broadcast_from((*part[:-1], whole(self.cos)[-1]), self.cos.shape)
        return [part, angles, angles], self._resized(part)


def _check_angles(call: Call, src: Exp, cos: Exp) -> None:
    (*rows, features), (*own, pairs) = src.shape, cos.shape
    if 2 * pairs > features:
        raise call.error(
            f"cos has {pairs} angles, each for a pair, but src has only {features} "
            "features. If each angle is there twice, pass the first half."
        )
    axes = zip(reversed(own), reversed(rows), strict=False)
    if len(own) > len(rows) or any(have not in (1, want) for have, want in axes):
        raise call.error(
            f"cos has shape {cos.shape}, which does not broadcast to {(*rows, pairs)}"
        )


def rope(
    src: Operand, cos: Operand, sin: Operand, *, interleaved: bool = False
) -> RopeExp:
    r"""Rotate pairs of features, so that attention's scores depend on distance.

    .. math:: (x, y) \mapsto (x \cos - y \sin,\; y \cos + x \sin)

    With ``n`` angles, the first ``2 * n`` features are turned, and the rest are kept.

    Parameters
    ----------
    src : Exp or array_like of floats, shape (..., D)
    cos, sin : Exp or array_like of floats, shape (..., n)
        Their other axes broadcast to those of ``src``.
    interleaved : bool
        Feature ``i`` pairs with ``i + n``, as in Hugging Face's Llama. If this is true,
        ``2 * i`` pairs with ``2 * i + 1``, as in GPT-J.

    Returns
    -------
    RopeExp
        Lazy, with the shape and dtype of ``src``.

    Examples
    --------
    >>> sr.rope([1.0, 2.0, 3.0], cos=[0.0], sin=[1.0]).numpy()
    array([-2.,  1.,  3.])
    """
    return RopeExp(src, cos, sin, interleaved=interleaved)
