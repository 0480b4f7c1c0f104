"""Other readings of a layer's ``info``, which a wrong kernel may have followed."""

import math
from collections.abc import Callable, Iterator
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

from shadowref.casekit.conventions import wrong_starts
from shadowref.casekit.records import with_leaves
from shadowref.casekit.specs import Arguments, Case, Convention, rebuilt
from shadowref.core import Exp
from shadowref.expr.windows.pooling_layer.info import PadStrideInfo
from shadowref.expr.windows.pooling_layer.reference import (
    PoolingLayerExp,
    pooling_layer,
)

#: The most elements that a padded copy of the source may have.
_MAX_PADDED = 2**22


def layer_readings(case: Case) -> Iterator[Convention]:
    """Yield those that the layer and its gradient share."""
    info = case.expression.info
    steps = info.pad_stride_info

    def layer(**changes: Any) -> Callable[[], Exp]:
        return lambda: rebuilt(case, info=with_leaves(info, changes))

    other = "CEIL" if steps.round == "FLOOR" else "FLOOR"
    yield f"its rounding mode is {other}, not {steps.round}", layer(round=other)
    excluded = info.exclude_padding
    counted = "counts the padding in" if excluded else "excludes padding from"
    cause = f"it {counted} the divisor, against exclude_padding={excluded}"
    yield cause, layer(exclude_padding=not excluded)
    swaps: dict[str, Arguments] = {
        "pool_size": {"pool_size": np.flip(info.pool_size).tolist()},
        "the strides": {"stride_x": steps.stride_y, "stride_y": steps.stride_x},
        "the pads": {"pad_x": steps.pad_y, "pad_y": steps.pad_x},
    }
    for name, changes in swaps.items():
        yield f"y and x are swapped in {name}", layer(**changes)
    everything = {k: v for changes in swaps.values() for k, v in changes.items()}
    yield "y and x are swapped throughout", layer(**everything)
    turned = {k: np.flip(vars(steps)[k]).tolist() for k in ("pad_x", "pad_y")}
    yield "the pads before and after are swapped", layer(**turned)


def forward_readings(case: Case) -> Iterator[Convention]:
    """Yield those that only the layer itself has."""
    as_data = partial(_padded_with_zeros, case.expression)
    if case.expression.info.pool_type == "MAX":
        yield from wrong_starts(case, "maximum")
        yield "its padding is zeros, which compete for the maximum", as_data
    else:
        yield "it divides a clipped window by the whole window's size", as_data


def _padded_with_zeros(node: PoolingLayerExp) -> Exp:
    """Turn all that the windows reach beyond the data into real zeros."""
    steps, widths = node.info.pad_stride_info, [(0, 0)] * (node.ndim - 2)
    for extent, size, stride, before, number, _ in (
        node._down.windows,
        node._across.windows,
    ):
        widths.append((before, max((number - 1) * stride + size - before - extent, 0)))
    padded = [n + sum(width) for n, width in zip(node.src.shape, widths, strict=True)]
    if math.prod(padded) > _MAX_PADDED:
        raise ValueError("the padding is too vast to store")
    plain = replace(
        node.info, pad_stride_info=PadStrideInfo(steps.stride_x, steps.stride_y)
    )
    return pooling_layer(np.pad(node.src.numpy(), widths), plain)
