"""An expression with a gradient of the user's own."""

from collections.abc import Callable, Sequence
from typing import Any

from shadowref.core import Call, Exp, Index, Operand, Scalar
from shadowref.core.families import CompositeExp, OwnRuleExp
from shadowref.expr.maps.stop_gradient.reference import stop_gradient


class CustomVjpExp(OwnRuleExp, CompositeExp):
    """The lazy result of :func:`custom_vjp`.

    Attributes
    ----------
    rule : callable
        Gives the gradients.
    """

    _function = "custom_vjp"

    def __init__(
        self, result: Operand, operands: Sequence[Exp] | Exp, rule: Callable[[Exp], Any]
    ) -> None:
        call = Call("custom_vjp")
        values = call.floats("result", call.operand("result", result))
        given: Any = (
            list(operands) if isinstance(operands, list | tuple) else [operands]
        )
        for place, operand in enumerate(given):
            if not isinstance(operand, Exp):
                kind = type(operand).__name__
                raise TypeError(
                    f"custom_vjp: operands[{place}] must be an expression, not {kind}"
                )
        if not callable(rule):
            raise TypeError(f"custom_vjp: rule must be a function, not {rule!r}")
        self.rule, self._operands = rule, (stop_gradient(values), *given)
        super().__init__(values.shape, values.dtype)

    def _at(self, index: Index) -> Scalar:
        return self._operands[0].at(*index)


def custom_vjp(
    result: Operand, operands: Sequence[Exp] | Exp, rule: Callable[[Exp], Any]
) -> CustomVjpExp:
    r"""Return ``result``, with a gradient that you define.

    .. math:: out[i] = result[i]

    *vjp* stands for vector-Jacobian product. Use it for a gradient that is more stable
    or cheaper than the formula's own, or that passes straight through a rounding.

    Parameters
    ----------
    result : Exp or array_like of floats
        It may have been computed anywhere, even by another library.
    operands : Exp, or a list or tuple of them
        All that ``result`` depends on, as far as :func:`grad` is going to ask.
    rule : callable
        :func:`grad` calls it with the *cotangent*, which is the gradient at ``result``.
        It returns the gradient at each operand, or ``None`` for zeros.

    Returns
    -------
    CustomVjpExp
        Lazy. It runs on every back end, and costs nothing of its own.

    Examples
    --------
    >>> x = sr.Tensor([0.4, 1.6])
    >>> rounded = sr.custom_vjp(sr.op.round(x), [x], lambda cotangent: [cotangent])
    >>> sr.grad((rounded * rounded).sum(), x).numpy()
    array([0., 4.])
    """
    return CustomVjpExp(result, operands, rule)
