"""Specs that are made from something else: another spec, or a PyTorch function."""

from collections.abc import Callable, Sequence
from importlib import import_module
from importlib.util import find_spec as find_module
from typing import Any

from shadowref.casekit.backward import backward_spec
from shadowref.casekit.specs import Spec
from shadowref.testing._domain.registry import SpecLike, find_spec


def backward(spec: SpecLike, wrt: str | Sequence[str]) -> Spec:
    """Return a spec for the gradient of a function, to test its backward pass.

    Your backward implementation is called with those arguments of the forward function
    that its signature names, and with ``grad``, the gradient with respect to the
    forward result. If the forward function already has an argument called ``grad``, the
    new argument is called ``grad_grad``.

    Parameters
    ----------
    spec : str or callable
        The forward function, given as for :func:`check`. It must return one array.
    wrt : str or tuple of str
        The name of the operand whose gradient the implementation returns. For a tuple
        of names, it returns a tuple of gradients.

    Returns
    -------
    spec
        Pass it to :func:`check`, :func:`cases` or :func:`export`. It accepts the same
        pins (fixed arguments) as the forward ``spec``.

    Examples
    --------
    >>> from shadowref import testing
    >>> def mirror_backward(grad):
    ...     return grad[..., ::-1]
    >>> spec = testing.backward("mirror", "src")
    >>> testing.check(mirror_backward, spec, max_examples=20, seed=0).examples
    20
    """
    forward = find_spec(spec)
    names = checked_wrt("backward: wrt", forward, wrt)
    return backward_spec(forward, wrt if isinstance(wrt, str) else names)


def checked_wrt(option: str, forward: Spec, wrt: Any) -> tuple[str, ...]:
    """Return the names of one operand or several."""
    names = tuple(wrt) if isinstance(wrt, list | tuple) else (wrt,)
    known = list(forward.parameters if forward.is_custom else forward.operands)
    if not names or any(name not in known for name in names):
        raise ValueError(
            f"{option}={wrt!r} must name operands of {forward.name}, which has "
            f"{', '.join(known) or 'none'}"
        )
    return tuple(map(str, names))


def from_torch(function: Callable[..., Any]) -> Callable[..., Any]:
    """Turn a PyTorch function or module into a spec for :func:`check`.

    The function is traced for each test case: it is called with placeholder tensors,
    and each PyTorch operator that it uses is translated into a shadowref expression.
    The expected values therefore come from shadowref, not from PyTorch's kernels.

    Parameters
    ----------
    function : callable or torch.nn.Module
        Its parameters, or those of ``forward``, are the spec's arguments. A module's
        own parameters and buffers are constants, and are never changed.

    Returns
    -------
    callable
        It takes arrays and builds the expression. If shadowref has no counterpart for
        an operator, it raises ``NotImplementedError`` with the operator's name. As with
        any function used as a spec, give :func:`check` a value or a strategy, such as
        :func:`arrays`, for each argument.
    """
    spec: Callable[..., Any] = torch_module("from_torch", "spec").TorchSpec(function)
    return spec


def torch_module(feature: str, name: str) -> Any:
    """Import one of our modules that need PyTorch."""
    if find_module("torch") is None:
        raise ImportError(f"{feature} needs PyTorch: pip install torch")
    return import_module(f"shadowref._pytorch.{name}")
