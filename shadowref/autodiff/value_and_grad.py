"""``value_and_grad``: a loss and its gradients, evaluated together."""

import functools
from collections.abc import Callable
from typing import Any

from shadowref.autodiff.grad import grad
from shadowref.backends.evaluate import evaluate
from shadowref.core import Exp, Tensor, trees


def value_and_grad(function: Callable[..., Exp]) -> Callable[..., tuple[Tensor, Any]]:
    """Make a function that returns a loss and its gradients, both evaluated.

    They are computed as one program, so they share the forward pass. Being tensors,
    they stay as they are when the parameters are updated.

    Parameters
    ----------
    function : callable
        ``function(parameters, ...)`` returns a lazy loss of one element.
        ``parameters`` is an array of floats, or lists, tuples and dicts of them. Each
        arrives as a tensor.

    Returns
    -------
    callable
        It takes the same arguments, and returns the loss and its gradients with respect
        to ``parameters``. The gradients are in the same form as ``parameters``.

    Examples
    --------
    >>> def loss(parameters, x):
    ...     return ((x * parameters["w"] - 1) ** 2).sum()
    >>> value, slopes = sr.value_and_grad(loss)({"w": sr.Tensor(2.0)}, np.ones(3))
    >>> float(value), float(slopes["w"])
    (3.0, 6.0)
    """
    if not callable(function):
        kind = type(function).__name__
        raise TypeError(f"value_and_grad takes a function, not {kind}")

    @functools.wraps(function)
    def evaluated(parameters: Any, /, *args: Any, **kwargs: Any) -> tuple[Tensor, Any]:
        wrt = trees.mapped(_as_tensor, parameters)
        loss = function(wrt, *args, **kwargs)
        value, gradients = evaluate(loss, grad(loss, wrt))
        return value, gradients

    return evaluated


def _as_tensor(value: Any, _: trees.Path) -> Exp:
    return value if isinstance(value, Exp) else Tensor(value)
