"""Other readings of a case's arguments, which an implementation may have followed."""

import math
from collections.abc import Callable, Iterator
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

from shadowref.expr.pooling_layer.info import PadStrideInfo, PoolingLayerInfo
from shadowref.expr.pooling_layer.reference import pooling_layer
from shadowref.expr.spatial_pool.reference import pool
from shadowref.testing._specs import Arguments

#: A cause, and a function that gives the arguments that would differ under it.
Convention = tuple[str, Callable[[], Arguments]]

_PAIRS = ("ksize", "kstride", "psize", "pstride", "pdilate", "pad", "oshape")
_MAX_PADDED = 2**22
_MIX_UPS = {
    "y and x are swapped in": (1, 0),
    "it uses y for x as well in": (0, 0),
    "it uses x for y as well in": (1, 1),
}


def other_conventions(arguments: Arguments) -> Iterator[Convention]:
    """Yield each other convention that applies to these arguments."""
    if isinstance(arguments.get("info"), PoolingLayerInfo):
        yield from _of_layer(arguments["info"], arguments)
    if arguments.keys() >= {"src", "ksize", "pshape"}:
        yield (
            "it rounds the output size up (ceil mode)",
            partial(_ceil_shape, arguments),
        )
    if arguments.get("axes") is not None and "sizes" not in arguments:
        yield "it applies the inverse permutation", partial(_inverse, arguments["axes"])
    pairs = {k: arguments[k] for k in _PAIRS if np.shape(arguments.get(k, 0)) == (2,)}
    groups = [[name] for name in pairs] + [list(pairs)] * (len(pairs) > 1)
    for words, (y, x) in _MIX_UPS.items():
        for names in groups:
            mixed = {name: (pairs[name][y], pairs[name][x]) for name in names}
            yield f"{words} {' and '.join(names)}", mixed.copy
            if "pshape" in arguments:  # it may have sized its output by the same slip
                yield f"{words} {' and '.join(names)}", (mixed | {"pshape": None}).copy


def _inverse(axes: Any) -> Arguments:
    return {"axes": np.argsort(np.mod(axes, np.size(axes) or 1)).tolist()}


def _ceil_shape(arguments: Arguments) -> Arguments:
    # The node holds pairs, where the arguments may say 2 or None.
    node = pool(
        arguments["src"], "maximum", arguments["ksize"], arguments.get("kstride")
    )
    axes = [
        (node.src_height, node.ksize_y, node.kstride_y),
        (node.src_width, node.ksize_x, node.kstride_x),
    ]
    return {"pshape": tuple(-((k - n) // stride) + 1 for n, k, stride in axes)}


def _of_layer(info: PoolingLayerInfo, arguments: Arguments) -> Iterator[Convention]:
    steps = info.pad_stride_info

    def layer(**changes: Any) -> Callable[[], Arguments]:
        inner = {k: changes.pop(k) for k in list(changes) if k in vars(steps)}
        return lambda: {
            "info": replace(info, pad_stride_info=replace(steps, **inner), **changes)
        }

    other = "CEIL" if steps.round == "FLOOR" else "FLOOR"
    yield f"its rounding mode is {other}, not {steps.round}", layer(round=other)
    counted = (
        "counts the padding in" if info.exclude_padding else "excludes padding from"
    )
    flipped = layer(exclude_padding=not info.exclude_padding)
    yield (
        f"it {counted} the divisor, against exclude_padding={info.exclude_padding}",
        flipped,
    )
    if "src" in arguments and "grad" not in arguments:
        as_data = partial(_padded_with_zeros, arguments["src"], info)
        if info.pool_type == "MAX":
            yield "its padding is zeros, which compete for the maximum", as_data
        else:
            yield "it divides a clipped window by the whole window's size", as_data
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


def _padded_with_zeros(src: Any, info: PoolingLayerInfo) -> Arguments:
    """Turn all that the windows reach beyond the data into real zeros."""
    node, steps = pooling_layer(src, info), info.pad_stride_info
    widths = [(0, 0)] * (node.ndim - 2)
    for extent, size, stride, before, number in (
        node._down.windows,
        node._across.windows,
    ):
        widths.append((before, max((number - 1) * stride + size - before - extent, 0)))
    padded = [n + sum(width) for n, width in zip(node.src.shape, widths, strict=True)]
    if math.prod(padded) > _MAX_PADDED:
        raise ValueError("the padding is too vast to store")
    plain = PadStrideInfo(steps.stride_x, steps.stride_y)
    return {"src": np.pad(src, widths), "info": replace(info, pad_stride_info=plain)}
