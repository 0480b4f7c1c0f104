"""A forward result that a backward pass reads again."""

from collections.abc import Callable

from shadowref.core import DType, Exp, Index, Kind, Scalar
from shadowref.core.call import in_dtype
from shadowref.core.dtypes import accumulator
from shadowref.core.families import CompositeExp


class SavedExp(CompositeExp):
    """The float32 elements of ``src``, which other kernels keep in 16 bits.

    It changes no value. It tells the checker that a backward kernel is right whether
    it computes these elements again, or reads what the forward pass rounded and saved.
    """

    kind = Kind.MAPPER
    _function = "saved"
    _operand_names = ("src",)
    _parameter_names = ("saved_as",)

    def __init__(self, src: Exp, saved_as: DType) -> None:
        self.src, self.saved_as = src, saved_as
        super().__init__(src.shape, src.dtype)

    def _at(self, index: Index) -> Scalar:
        return self.src.at(*index)


def result_of(node: Exp, function: Callable[..., Exp]) -> Exp:
    """Return the elements of ``node``. If it rounds to 16 bits, return them unrounded.

    ``function`` builds the same node from other operands.
    """
    if accumulator(node.dtype) == node.dtype:
        return node
    working = [in_dtype(e, accumulator(node.dtype)) for e in node._operands]
    return SavedExp(function(*working), node.dtype)


def saved(working: Exp, dtype: DType) -> Exp:
    """Mark an intermediate that a forward kernel on ``dtype`` may round and save."""
    return working if working.dtype == dtype else SavedExp(working, dtype)
