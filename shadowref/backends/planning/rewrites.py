"""Letting a product finish its own result, which saves a temporary and a pass.

A product is computed in panels. While a panel is still in the cache, its pass can do a
last step on it, an *epilogue*: add it to the destination, or scatter it there.
"""

from collections import Counter
from dataclasses import replace

from shadowref.backends.planning.aliasing import Aliasing
from shadowref.backends.planning.passes import Epilogue, Pass, plan_passes
from shadowref.core import Exp, ops
from shadowref.core.tracking.regions import APART, SAME

_SIGNS = {ops.plus: 1, ops.minus: -1}


def accumulate_in_place(root: Exp, aliasing: Aliasing) -> list[Pass] | None:
    """Plan ``t + product``, going into ``t``, as a product that adds itself to it."""
    if root._step not in _SIGNS:
        return None
    base, term = root._operands
    fits = (term.shape, term.dtype) == (root.shape, root.dtype)
    if not (term._takes_epilogue and fits and aliasing.of(base) == SAME):
        return None
    *earlier, last = plan_passes([term])
    if any(aliasing.of(node) != APART for node in last.inputs):
        return None
    return [*earlier, replace(last, epilogue=Epilogue(sign=_SIGNS[root._step]))]


def write_through_views(passes: list[Pass]) -> list[Pass]:
    """Plan ``transpose(reshape(product))``, which ends a convolution, as one pass.

    A product of lazy operands is finished in panels anyway, so each panel can go
    straight to its place in the result.
    """
    readers = Counter(node for step in passes for node in step.inputs)
    kept = {step.root: step for step in passes if step.fused}
    merged: dict[Pass, Pass | None] = {}
    for views in passes:
        product = kept.get(views.inputs[0]) if len(views.inputs) == 1 else None
        if product is None or views.result is None or product.result is not None:
            continue
        axes = _destination_axes(views)
        if axes is not None and readers[product.root] == 1 and _is_lazy(product):
            names = " and ".join(node._label() for node in views.fused)
            merged[product], merged[views] = (
                None,
                replace(
                    product,
                    reason=f"{views.reason}, by way of {names}",
                    result=views.result,
                    epilogue=Epilogue(views=views.root, axes=axes),
                ),
            )
    return [new for step in passes if (new := merged.get(step, step))]


def _is_lazy(product: Pass) -> bool:
    computes = any(node._source_axes() is None for node in product.fused[:-1])
    return product.root._takes_epilogue and computes


def _destination_axes(views: Pass) -> tuple[int, ...] | None:
    """Return the order of a result's axes in which its source's elements come.

    There is one if the pass is only transposes, above only reshapes.
    """
    order, reshaped = tuple(range(views.root.ndim)), False
    for node in reversed(views.fused):
        axes = node._source_axes()
        if axes is None or (axes and reshaped):
            return None
        reshaped = reshaped or not axes
        if axes:
            order = tuple(order[axes.index(axis)] for axis in range(len(axes)))
    return order if views.fused else None
