"""Random bits from Philox, a *counter-based* generator: it scrambles each position."""

import numpy as np

from shadowref.core import Call, Exp, Index, MakeTensorExp, Operand, Scalar, Shape
from shadowref.core.call import in_dtype
from shadowref.core.indices import ravel
from shadowref.core.tracking.updates import as_snapshot
from shadowref.expr.maps.scalar.reference import ScalarExp

#: Philox4x32-10, from Salmon and others, "Parallel random numbers: as easy as 1, 2, 3".
_ROUNDS = 10
_MULTIPLIERS = 0xD2511F53, 0xCD9E8D57
_KEY_STEPS = 0x9E3779B9, 0xBB67AE85
_WORD = 2**32


def philox(counter: tuple[int, ...], key: tuple[int, int]) -> tuple[int, ...]:
    """Scramble four words of 32 bits, under a key of two."""
    (a, b, c, d), (first, second) = counter, key
    for _ in range(_ROUNDS):
        high_a, low_a = divmod(a * _MULTIPLIERS[0], _WORD)
        high_c, low_c = divmod(c * _MULTIPLIERS[1], _WORD)
        a, b, c, d = high_c ^ b ^ first, low_c, high_a ^ d ^ second, low_a
        first, second = (
            (first + _KEY_STEPS[0]) % _WORD,
            (second + _KEY_STEPS[1]) % _WORD,
        )
    return a, b, c, d


class RandomBitsExp(MakeTensorExp):
    """The lazy result of :func:`random.bits`, of which all random numbers are made.

    Attributes
    ----------
    seed : Exp
        One uint64.
    """

    _function = "random.bits"
    _operand_names = ("seed",)

    def __init__(self, seed: Operand, shape: int | Shape) -> None:
        call = Call("random.bits")
        self.seed = checked_seed(call, seed)
        super().__init__(call.shape("shape", shape), np.uint32)
        if not isinstance(self.seed, ScalarExp):
            remedy = (
                "Update a seed once in a step, and give each layer seed + its number."
            )
            as_snapshot(self, "a random number", remedy)

    def _at(self, index: Index) -> Scalar:
        high, low = divmod(ravel(index, self.shape), _WORD)
        key_high, key_low = divmod(int(self.seed.at(*[0] * self.seed.ndim)), _WORD)
        return np.uint32(philox((low, high, 0, 0), (key_low, key_high))[0])

    def _cost(self) -> float:
        return _ROUNDS

    def _fan_in(self) -> list[float]:
        return [1 / (self.size or 1)]


def checked_seed(call: Call, seed: Operand) -> Exp:
    """Return a seed as one uint64. A negative element of a tensor wraps around."""
    if isinstance(seed, int | np.integer | float | str | None):
        number = call.integer("seed", seed)
        if not 0 <= number < _WORD**2:
            raise ValueError(
                f"{call.function}: seed={seed} must be from 0 to 2**64 - 1"
            )
        return ScalarExp(number, np.uint64)
    tensor = call.operand("seed", seed)
    if tensor.dtype.kind not in "iu":
        raise call.dtype_error(f"seed must be an integer, not {tensor.dtype}")
    if tensor.size != 1:
        raise call.error(f"seed must have one element, but its shape is {tensor.shape}")
    return in_dtype(tensor, np.uint64)


def bits(seed: Operand, shape: int | Shape) -> RandomBitsExp:
    r"""Give 32 random bits for each element, the same as Triton's ``randint`` does.

    .. math:: out[i] = \operatorname{Philox4x32\text{-}10}(i, seed)[0]

    ``i`` counts the elements in row-major order. The counter is its low and its high 32
    bits, and then two zeros. The key is the low and the high 32 bits of ``seed``.

    Parameters
    ----------
    seed : int, or an integer Exp or array of one element
        From 0 to ``2**64 - 1``. Under :func:`compile`, pass a tensor: each new int
        needs a new recording.
    shape : int or tuple of int

    Returns
    -------
    RandomBitsExp
        Lazy, of uint32. It takes no memory.

    Examples
    --------
    >>> hex(sr.random.bits(0, 1).item())
    '0x6627e8d5'
    """
    return RandomBitsExp(seed, shape)
