"""The savers, and ``eval``: everything that writes a result somewhere.

Each comes down to one request to a back end: fill this tensor from an expression of
the same shape and dtype.
"""

from __future__ import annotations

import functools
import operator
from collections.abc import Callable
from typing import Any, TypeVar

import numpy as np

from shadowref.core import (
    call,
    dlpack,
    exp,
    graph,
    interchange,
    late,
    ops,
    tensor,
    views,
)
from shadowref.core.building import full
from shadowref.core.dtypes import DType, can_store, is_code, is_float
from shadowref.core.errors import DTypeError, ShapeError
from shadowref.core.tracking import notes, updates

Target = TypeVar("Target", bound="exp.Exp")

UPDATES: dict[str, Callable[[Any, Any], exp.Exp]] = {
    "+=": ops.plus,
    "-=": ops.minus,
    "*=": ops.mul,
    "/=": ops.div,
    "//=": ops.floor_divide,
    "%=": ops.remainder,
    "**=": ops.power,
    "@=": operator.matmul,
    "&=": ops.bitwise_and,
    "|=": ops.bitwise_or,
    "^=": ops.bitwise_xor,
    "<<=": ops.left_shift,
    ">>=": ops.right_shift,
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
    shared = isinstance(out, np.ndarray) or interchange.is_on_gpu(out)
    borrowed = tensor.Tensor(out if shared else dlpack.to_array(out))
    borrowed._set(_is_borrowed=True)
    return borrowed


def augmented(left: exp.Exp, saver: str, value: Any) -> exp.Exp:
    """Carry out ``left += value`` or its kin, and return what the name then holds."""
    if isinstance(left, tensor.Tensor) or _looks_like_a_view(left):
        return save(left, saver, value)
    result = UPDATES[saver](left, value)
    if left._is_a_gradient and left._mark is not None:
        left._mark.is_rebound = True
        result._set(_rebinds=left._mark)
    return result


def _looks_like_a_view(node: exp.Exp) -> bool:
    """NumPy writes through ``t.T`` or ``t.reshape()``. Rebinding would lose that."""
    while node.kind is not exp.Kind.RVALUE and updates.is_view(node):
        if node._is_a_gradient:
            return False
        (node,) = node._operands
    return node.kind is exp.Kind.RVALUE


def save(target: Target, saver: str, value: Any, backend: str | None = None) -> Target:
    """Carry out ``target <saver> value``, as if ``value`` were computed first."""
    is_tensor = isinstance(target, tensor.Tensor)  # the usual case needs no search
    if not is_tensor and target.kind is not exp.Kind.RVALUE:
        raise TypeError(
            f"cannot use {saver} on {target._label()}, which is lazy and has no "
            "memory. Build a new expression (e = e + x), or assign to e.eval()."
        )
    memory: Any = target if is_tensor else views.as_tensor(target)
    if memory is not None:
        check_writeable(memory, saver)
        late.assign(memory, new_value(memory, saver, value), backend)
    else:
        _save_in_pieces(target, saver, new_value(target, saver, value), backend)
    return target


def _save_in_pieces(
    target: exp.Exp, saver: str, node: exp.Exp, backend: str | None
) -> None:
    """Assign to a concat of tensors, by way of a temporary."""
    if node._device is None:  # it reads no tensor, and belongs where it is going
        node = node._over(*node._operands, _device=target._device)
    bound_for = list(map(notes.region_of, _tensors_in(target)))
    (result,) = late.compute([node], backend, notes.ASSIGNMENT, bound_for)
    pieces = list(views.pieces(target, result))
    for piece, share in pieces:  # all are checked before any is written
        check_writeable(piece, saver)
        _conformed(piece, saver, share)
    for piece, share in pieces:
        late.assign(piece, new_value(piece, "=", share), backend, reads(piece, node))


def _tensors_in(*roots: exp.Exp) -> list[tensor.Tensor]:
    return [e for e in graph.postorder_of_all(roots) if isinstance(e, tensor.Tensor)]


def reads(target: tensor.Tensor, *roots: exp.Exp) -> bool:
    """Tell whether assigning what some expressions give to ``target`` is an update."""
    regions = [notes.region_of(leaf) for leaf in _tensors_in(*roots)]
    return notes.is_update(regions, notes.region_of(target))


def check_writeable(memory: tensor.Tensor, saver: str) -> None:
    """Refuse to assign to a read-only tensor."""
    if not memory._is_writeable():
        raise ValueError(f"cannot use {saver} on a read-only destination")


def new_value(target: exp.Exp, saver: str, value: Any) -> exp.Exp:
    """Return the expression that ``target`` is to hold."""
    listed = target.dtype.kind == "u" and isinstance(value, list | tuple)
    if listed and np.asarray(value).dtype.kind == "i":  # signed only by NumPy's guess
        value = tensor.Tensor(value, target.dtype)
    node = value
    if not isinstance(node, exp.Exp):
        node = call.Call(saver).as_stored("the right side", value)
    if saver == "@=":
        return _conformed(target, saver, _product(target, node))
    if node.shape != target.shape:
        node = _without_leading_ones(node, target.ndim)
        _check_broadcast(target, saver, node)
    if saver != "=":
        node = UPDATES[saver](target, node)
    elif isinstance(node, late.ScalarExp) and node.is_weak:
        call.Call(saver).input("value", node.scalar, target.dtype)
        # It takes on that dtype. One for codes is rounded only once, from float64.
        is_rounded = is_code(target.dtype) and is_float(target.dtype)
        node = ops.right(late.ScalarExp(0, float if is_rounded else target.dtype), node)
        if target.dtype.kind == "b":  # 0 or 1, which is all that fits
            node = late.tcast(node, target.dtype)
    exp.common_device((target, node))
    return _conformed(target, saver, node)


def conformed(value: Any, shape: exp.Shape, dtype: DType) -> exp.Exp:
    """Broadcast and cast ``value``, as assigning it to such an array would."""
    return new_value(_blank(shape, dtype), "=", value)


@functools.lru_cache(maxsize=2**8)
def _blank(shape: exp.Shape, dtype: DType) -> exp.Exp:
    return full(shape, 0, dtype)


def _product(target: exp.Exp, factor: exp.Exp) -> exp.Exp:
    product = target @ factor
    if product.shape != target.shape:
        raise ShapeError(
            f"@=: the product has shape {product.shape}, but the destination has "
            f"{target.shape}. Write t = t @ e."
        )
    return product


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
