"""The savers, and ``eval``: everything that writes a result somewhere.

Each comes down to one request to a back end: fill this tensor from an expression of
the same shape and dtype.
"""

from __future__ import annotations

from typing import Any, TypeVar

import numpy as np

from shadowref.core import call, dlpack, exp, graph, late, ops, tensor, views
from shadowref.core.dtypes import can_store
from shadowref.core.errors import DTypeError, ShapeError

Target = TypeVar("Target", bound="exp.Exp")

UPDATES = {
    "+=": ops.plus,
    "-=": ops.minus,
    "*=": ops.mul,
    "/=": ops.div,
    "//=": ops.floor_divide,
    "%=": ops.remainder,
    "&=": ops.bitwise_and,
    "|=": ops.bitwise_or,
    "^=": ops.bitwise_xor,
}


def evaluate_into(out: Any, node: exp.Exp, backend: str | None) -> tensor.Tensor:
    """Carry out ``node.eval(backend, out=out)``."""
    result = destination(out)
    if result.shape != node.shape:
        raise ShapeError(
            f"eval: out has shape {result.shape}, but the expression has {node.shape}"
        )
    return save(result, "=", node, backend)


def destination(out: Any) -> tensor.Tensor:
    """Wrap an ``out`` argument. A list would be copied, and the result lost."""
    if isinstance(out, tensor.Tensor):
        return out
    lends = hasattr(out, "__dlpack__") or hasattr(out, "__cuda_array_interface__")
    if not lends or isinstance(out, exp.Exp):
        raise TypeError(f"out must be a Tensor or an ndarray, not {type(out).__name__}")
    shared = isinstance(out, np.ndarray) or tensor.is_on_gpu(out)
    return tensor.Tensor(out if shared else dlpack.to_array(out))


def save(target: Target, saver: str, value: Any, backend: str | None = None) -> Target:
    """Carry out ``target <saver> value``, as if ``value`` were computed first."""
    if target.kind is not exp.Kind.RVALUE:
        raise TypeError(
            f"cannot use {saver} on {target._label()}, which is lazy and has no "
            "memory. Build a new expression (e = e + x), or assign to e.eval()."
        )
    if (memory := views.as_tensor(target)) is not None:
        _check_writeable(memory, saver)
        late.assign(memory, new_value(memory, saver, value), backend)
        return target
    result = tensor.Tensor._allocate(target.shape, target.dtype, target.device)
    late.assign(result, new_value(target, saver, value), backend)
    pieces = list(views.pieces(target, result))
    for piece, share in pieces:  # all are checked before any is written
        _check_writeable(piece, saver)
        _conformed(piece, saver, share)
    for piece, share in pieces:
        save(piece, "=", share, backend)
    return target


def save_if_it_fits(target: exp.Exp, result: exp.Exp) -> exp.Exp:
    """Carry out ``**=`` or ``@=``. Return a result that cannot be written there."""
    if target.kind is not exp.Kind.RVALUE or result.shape != target.shape:
        return result
    leaves = [e for e in graph.postorder(target) if isinstance(e, tensor.Tensor)]
    is_writeable = all(leaf._is_writeable() for leaf in leaves)
    if is_writeable and can_store(result.dtype, target.dtype):
        return save(target, "=", result)
    return result


def _check_writeable(memory: tensor.Tensor, saver: str) -> None:
    if not memory._is_writeable():
        raise ValueError(f"cannot use {saver} on a read-only destination")


def new_value(target: exp.Exp, saver: str, value: Any) -> exp.Exp:
    """Return the expression that ``target`` is to hold."""
    listed = isinstance(value, list | tuple) and target.dtype.kind == "u"
    if listed and np.asarray(value).dtype.kind == "i":  # signed only by NumPy's guess
        value = tensor.Tensor(value, target.dtype)
    node = value
    if not isinstance(node, exp.Exp):
        node = call.Call(saver).operand("the right side", value)
    if node.shape != target.shape:
        node = _without_leading_ones(node, target.ndim)
        _check_broadcast(target, saver, node)
    if saver != "=":
        node = UPDATES[saver](target, node)
    elif isinstance(node, late.ScalarExp) and node.is_weak:
        call.Call(saver).input("value", node.scalar, target.dtype)
        node = ops.right(np.zeros((), target.dtype)[()], node)  # takes on that dtype
        if target.dtype.kind == "b":  # 0 or 1, which is all that fits
            node = late.tcast(node, target.dtype)
    exp.common_device((target, node))
    return _conformed(target, saver, node)


def _without_leading_ones(node: exp.Exp, ndim: int) -> exp.Exp:
    extra = node.ndim - ndim
    if extra > 0 and set(node.shape[:extra]) == {1}:
        node = late.reshape(node, node.shape[extra:])
    return node


def _check_broadcast(target: exp.Exp, saver: str, node: exp.Exp) -> None:
    pairs = zip(reversed(node.shape), reversed(target.shape), strict=False)
    if node.ndim > target.ndim or any(have not in (1, want) for have, want in pairs):
        raise ShapeError(
            f"{saver}: the right side's shape {node.shape} does not broadcast to the "
            f"destination's, {target.shape}"
        )


def _conformed(target: exp.Exp, saver: str, node: exp.Exp) -> exp.Exp:
    """Give ``node`` the target's dtype and shape."""
    if node.dtype != target.dtype:
        if not can_store(node.dtype, target.dtype):
            raise DTypeError(
                f"{saver}: cannot store {node.dtype} in a destination of "
                f"{target.dtype}. If the loss is intended, say so with tcast."
            )
        node = late.tcast(node, target.dtype)
    if node.shape != target.shape:
        node = late.broadcast_to(node, target.shape)
    return node
