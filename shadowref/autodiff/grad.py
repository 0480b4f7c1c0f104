"""``grad``: its arguments, and the form of its result."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Callable, Mapping
from numbers import Real
from typing import Any

import numpy as np

from shadowref.autodiff.adjoints import full
from shadowref.autodiff.views import shares_from_views
from shadowref.autodiff.walk import backpropagate, operands_of, total
from shadowref.core import Call, Exp, Kind, Operand, Placeholder, Tensor, symbols
from shadowref.core.call import in_dtype
from shadowref.core.dtypes import is_float
from shadowref.core.graph import postorder
from shadowref.core.origins import Taken, base_of, located
from shadowref.core.views import as_tensor

_CALL = Call("grad")


def grad(output: Exp, wrt: Any, cotangent: Operand | None = None) -> Any:
    r"""Build the gradients of ``output``, as lazy expressions.

    .. math::
        grad[j] = \sum_i cotangent[i] \; \frac{\partial\, output[i]}{\partial\, wrt[j]}

    Parameters
    ----------
    output : Exp of floats
        The expression to differentiate. Do not evaluate it first: the tensor that
        ``eval`` returns keeps no record of how it was computed.
    wrt : Exp of floats, or a list, tuple or dict of them
        What to differentiate *with respect to*: tensors, or any expressions inside
        ``output``. A view shares its elements with its tensor, so if ``output`` reads
        ``w[0]``, that counts towards the gradient with respect to ``w``, and the other
        way round.
    cotangent : Exp or array_like, optional
        The upstream gradient: the gradient of a final result with respect to
        ``output``, in the shape of ``output``. It is required unless ``output`` has one
        element, as a loss does, in which case the default is 1.

    Returns
    -------
    Exp, or a list, tuple or dict of them
        One gradient for each expression in ``wrt``, in the same structure. Each has the
        shape and dtype of that expression, and is all zeros if ``output`` does not
        depend on it. Pass all the gradients to one call of :func:`evaluate`, so that
        the intermediate results that they share are computed once.

    Examples
    --------
    >>> w = sr.Tensor([1.0, -2.0, 3.0])
    >>> loss = (sr.op.relu(w) ** 2).sum()
    >>> sr.grad(loss, w).numpy()
    array([2., 0., 6.])
    """
    if not isinstance(output, Exp):
        message = f"grad: output must be one expression, not {type(output).__name__}. "
        if isinstance(output, np.ndarray | np.generic):
            message += (
                "NumPy's functions, such as np.sum(e), evaluate at once: write e.sum()."
            )
        raise TypeError(message)
    seed = _cotangent(_CALL.floats("output", output), cotangent)
    inputs: list[Exp] = []
    _mapped(lambda e, name: inputs.append(_checked(e, name)), wrt, "wrt")
    found = _gradients(output, seed, inputs)
    return _mapped(lambda e, name: found[e], wrt, "wrt")


def _mapped(function: Callable[[Any, str], Any], value: Any, name: str) -> Any:
    """Apply ``function`` to each item in some containers, and to its name."""
    if isinstance(value, Mapping):
        return {k: _mapped(function, v, f"{name}[{k!r}]") for k, v in value.items()}
    if isinstance(value, list | tuple):
        items = [_mapped(function, v, f"{name}[{n}]") for n, v in enumerate(value)]
        return getattr(value, "_make", type(value))(items)  # a named tuple has _make
    return function(value, name)


def _checked(value: Any, name: str) -> Exp:
    if isinstance(value, np.ndarray):
        raise TypeError(
            f"grad: {name} is an ndarray, which an expression wraps anew at each use. "
            "Make w = sr.Tensor(array), and use w both in output and here."
        )
    if isinstance(value, Real | symbols.Symbol) or getattr(value, "is_weak", False):
        raise TypeError(f"grad: {name} is a number. Make it sr.Tensor(number).")
    if not isinstance(value, Exp):
        raise TypeError(
            f"grad: {name} must be an expression, or a list, tuple or dict of them, "
            f"not {type(value).__name__}"
        )
    if not is_float(value.dtype):
        raise _CALL.dtype_error(
            f"{name} holds {value.dtype}, but only floats have gradients"
        )
    return value


def _cotangent(output: Exp, given: Operand | None) -> Exp:
    if given is None and output.size != 1:
        raise _CALL.error(
            f"output has shape {output.shape}, so it needs a cotangent of that shape. "
            "For the gradient of its total, pass output.sum()."
        )
    if given is None:
        return full(output.shape, 1, output.dtype)
    seed = _CALL.shaped("cotangent", given, output.shape, "which output has")
    return in_dtype(seed, output.dtype)


def _gradients(output: Exp, seed: Exp, inputs: list[Exp]) -> dict[Exp, Exp]:
    nodes = postorder(output, operands_of)
    memories = {e: tensor for e in inputs if (tensor := as_tensor(e)) is not None}
    bases = set(map(base_of, memories.values()))
    leaves = [node for node in nodes if isinstance(node, Tensor)]
    _refuse_twins(bases, leaves)
    _refuse_unread_moves([e for e in inputs if e not in memories], set(nodes), leaves)
    if (recorder := symbols.recorder.get()) is not None:
        recorder.note_gradient(memories.values(), leaves)
    related = [leaf for leaf in leaves if base_of(leaf) in bases]
    found = backpropagate(nodes, seed, {*inputs, *related})
    views: dict[Tensor, dict[Taken, list[Exp]]] = defaultdict(lambda: defaultdict(list))
    for leaf in filter(found.__contains__, related):
        base, taken = located(leaf)
        views[base][taken].append(found[leaf])
    for e, tensor in memories.items():
        if e.size and (shares := [*shares_from_views(tensor, views[base_of(tensor)])]):
            found[e] = total(shares)
    return {e: _finished(e, found.get(e), seed) for e in inputs}


def _refuse_twins(bases: set[Tensor], leaves: list[Tensor]) -> None:
    """Zeros would be a silent surprise, if ``output`` wrapped the same array itself."""

    def places(tensors: set[Tensor]) -> set[Any]:
        real = (t for t in tensors if t.size and not isinstance(t, Placeholder))
        return {(t._address(), t.size, t.dtype) for t in real}

    read = set(map(base_of, leaves))
    if bases - read and places(bases - read) & places(read - bases):
        raise ValueError(
            "grad: output does not read a tensor of wrt, but another that wraps the "
            "same array. Make w = sr.Tensor(array) once, and use w in both. To "
            "hold it constant, write sr.stop_gradient(w)."
        )


def _refuse_unread_moves(
    inputs: list[Exp], nodes: set[Exp], leaves: list[Tensor]
) -> None:
    """In ``grad(f(m), m.T)`` the transpose is a new node, so it would get zeros."""
    read = nodes | set(map(base_of, leaves))
    for e in inputs:
        source = e
        while (
            source not in nodes and len(source._operands) == 1 and source._only_moves()
        ):
            (source,) = source._operands
        if source is not e and e.size and source in read:
            raise ValueError(
                f"grad: wrt holds a {type(e).__name__} that is not inside output, "
                "though what it rearranges is. Ask for the gradient at that, and "
                "reshape or index the result. Or build it once, and use it in both."
            )


def _finished(e: Exp, gradient: Exp | None, seed: Exp) -> Exp:
    """Return the gradient at ``e`` as users get it."""
    gradient = full(e.shape, 0, e.dtype) if gradient is None else gradient
    if gradient is seed or gradient.kind is Kind.RVALUE:
        gradient = +gradient  # or `g *= 2` would write to the cotangent
    if gradient._device is None and e._device is not None:  # it reads no tensor
        gradient = gradient._over(*gradient._operands, _device=e._device)
    gradient._set(_is_a_gradient=True)
    return gradient
