"""Specs that are made from something else: another spec, or a PyTorch function."""

from collections.abc import Callable, Sequence
from importlib import import_module
from importlib.util import find_spec as find_module
from typing import Any

from shadowref.casekit.backward import backward_spec
from shadowref.casekit.specs import Spec
from shadowref.testing._domain.registry import SpecLike, find_spec


def backward(spec: SpecLike, wrt: str | Sequence[str]) -> Spec:
    """Return the spec of another spec's gradient, to check a backward kernel with.

    The kernel is called with those of the forward arguments that it names, and with
    ``grad``, the gradient at the forward result. If the spec has an argument of that
    name already, the new one is ``grad_grad``.

    Parameters
    ----------
    spec : str or callable
        As for :func:`check`. It must return one array.
    wrt : str or tuple of str
        The operand whose gradient the kernel returns. For a tuple it returns a tuple.

    Returns
    -------
    spec
        For :func:`check`, :func:`cases` or :func:`export`, with the pins of ``spec``.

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
    names = tuple(wrt) if isinstance(wrt, list | tuple) else (wrt,)
    known = list(forward.parameters if forward.is_custom else forward.operands)
    if not names or any(name not in known for name in names):
        raise ValueError(
            f"backward: wrt={wrt!r} must name operands of {forward.name}, which has "
            f"{', '.join(known) or 'none'}"
        )
    return backward_spec(
        forward, wrt if isinstance(wrt, str) else tuple(map(str, names))
    )


def from_torch(function: Callable[..., Any]) -> Callable[..., Any]:
    """Turn a PyTorch function or module into a spec.

    For each case it is called on stand-ins for tensors, and each operator that it
    reaches is replayed as a shadowref expression. PyTorch's kernels compute nothing.

    Parameters
    ----------
    function : callable or torch.nn.Module
        Its parameters, or those of ``forward``, are the spec's arguments. A module's
        own parameters and buffers are constants, and are never changed.

    Returns
    -------
    callable
        It builds the expression from arrays, or raises ``NotImplementedError`` with
        the name of an operator that has no counterpart. As for any function that is a
        spec, pin each argument, for example to :func:`arrays`.
    """
    if find_module("torch") is None:
        raise ImportError("from_torch needs PyTorch: pip install torch")
    spec: Callable[..., Any] = import_module("shadowref._pytorch.spec").TorchSpec(
        function
    )
    return spec
