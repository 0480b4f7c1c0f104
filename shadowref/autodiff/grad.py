"""``grad``: its arguments, and the form of its result."""

from __future__ import annotations

from collections import defaultdict
from numbers import Real
from typing import Any

import numpy as np

from shadowref.autodiff.adjoints import total
from shadowref.autodiff.views import ViewGradients
from shadowref.autodiff.walk import backpropagate, operands_of
from shadowref.core import Call, Exp, Kind, Operand, Tensor, trees
from shadowref.core.building import full
from shadowref.core.call import in_dtype
from shadowref.core.dtypes import is_code, is_float
from shadowref.core.graph import postorder
from shadowref.core.origins import Taken, base_of, located
from shadowref.core.recording import recorder
from shadowref.core.tracking.cuts import refuse_cuts
from shadowref.core.tracking.escapes import numpy_scalars
from shadowref.core.tracking.flows import differentiable_operands
from shadowref.core.tracking.history import clock
from shadowref.core.tracking.notes import memory_of, region_of
from shadowref.core.tracking.updates import Mark
from shadowref.core.views import as_tensor

_CALL = Call("grad")


def grad(output: Exp, wrt: Any, cotangent: Operand | None = None) -> Any:
    r"""Build the gradients of ``output``, as lazy expressions.

    .. math::
        grad[j] = \sum_i cotangent[i] \; \frac{\partial\, output[i]}{\partial\, wrt[j]}

    Parameters
    ----------
    output : Exp of floats
        The expression to differentiate. It must be lazy all the way down to ``wrt``.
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

    Raises
    ------
    ValueError
        If ``output`` depends on ``wrt`` through something that keeps no formula, such
        as ``eval``, an assignment or ``np.mean``. The message names it.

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
    names: dict[Exp, str] = {}

    def take(value: Any, path: trees.Path) -> None:
        name = trees.named("wrt", path)
        names.setdefault(_checked(value, name), name)

    trees.mapped(take, wrt)
    _refuse_cuts(output, names)
    found = _gradients(output, seed, list(names))
    if not (output._is_evaluated or output._is_a_gradient or _is_a_view(output)):
        output._set(_mark=Mark(clock.now))
    return trees.mapped(lambda e, _: found[e], wrt)


def _is_a_view(e: Exp) -> bool:
    return e.kind is Kind.RVALUE


def _refuse_cuts(output: Exp, names: dict[Exp, str]) -> None:
    """Look for values of ``wrt`` that come back into ``output`` without a formula."""
    nodes = postorder(output, differentiable_operands)
    leaves = [node for node in nodes if isinstance(node, Tensor)]
    scalars = numpy_scalars(nodes)
    wrt = [(name, t) for e, name in names.items() for t in _tensors_behind(e)]
    if (recording := recorder.get()) is not None:
        recording.note_gradient(wrt, leaves, scalars)
    for tensor in [*leaves, *[tensor for _, tensor in wrt]]:
        memory_of(tensor)  # so that its array is known, when it is wrapped again
    refuse_cuts(
        [(name, region_of(tensor)) for name, tensor in wrt],
        [region_of(leaf) for leaf in leaves],
        [nodes[n]._source for n in scalars if nodes[n]._source is not None],
    )


def _tensors_behind(e: Exp) -> list[Tensor]:
    """A cut above a lazy ``wrt`` shows as a read of the tensors that it is made of."""
    if (tensor := as_tensor(e)) is not None:
        return [tensor]
    nodes = postorder(e, differentiable_operands)
    return [node for node in nodes if isinstance(node, Tensor)]


def _checked(value: Any, name: str) -> Exp:
    if isinstance(value, np.ndarray):
        raise TypeError(
            f"grad: {name} is an ndarray, which an expression wraps anew at each use. "
            "Make w = sr.Tensor(array), and use w both in output and here."
        )
    if isinstance(value, Real) or getattr(value, "is_weak", False):
        raise TypeError(f"grad: {name} is a number. Make it sr.Tensor(number).")
    if not isinstance(value, Exp):
        raise TypeError(
            f"grad: {name} must be an expression, or a list, tuple or dict of them, "
            f"not {type(value).__name__}"
        )
    if not is_float(value.dtype) or is_code(value.dtype):
        raise _CALL.dtype_error(
            f"{name} holds {value.dtype}, but only floats of 16 bits or more have "
            "gradients"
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
    _refuse_unread_moves([e for e in inputs if e not in memories], set(nodes), leaves)
    related = [leaf for leaf in leaves if base_of(leaf) in bases]
    found = backpropagate(nodes, seed, {*inputs, *related})
    views: dict[Tensor, dict[Taken, list[Exp]]] = defaultdict(lambda: defaultdict(list))
    for leaf in filter(found.__contains__, related):
        base, taken = located(leaf)
        views[base][taken].append(found[leaf])
    by_base = {base: ViewGradients(own) for base, own in views.items()}
    for e, tensor in memories.items():
        own = by_base.get(base_of(tensor))
        if e.size and own and (shares := list(own.shares_of(tensor))):
            found[e] = total(shares)
    return {e: _finished(e, found.get(e), seed) for e in inputs}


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
    gradient._set(_is_a_gradient=True, _signature=None, _mark=Mark(clock.now))
    return gradient
