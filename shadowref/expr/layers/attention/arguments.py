"""Checking the arguments of ``attention``."""

import math
from typing import Any

import numpy as np

from shadowref.core import Call, Exp, Shape
from shadowref.core.call import in_dtype
from shadowref.core.dtypes import accumulator, is_float, promoted
from shadowref.expr.layout.broadcast_with_axis.reference import broadcast_to


def promoted_floats(call: Call, **given: Any) -> list[Exp]:
    operands = [
        call.floats(name, call.operand(name, value, "..., tokens, features"))
        for name, value in given.items()
    ]
    dtype = promoted(*(operand.dtype for operand in operands))
    return [in_dtype(operand, dtype) for operand in operands]


def check_shapes(call: Call, q: Exp, k: Exp, v: Exp) -> None:
    if (k.ndim, k.shape[:-3], k.shape[-1]) != (q.ndim, q.shape[:-3], q.shape[-1]):
        fitting = (*q.shape[:-3], *["G"] * (q.ndim > 2), "S", q.shape[-1])
        raise call.error(
            f"k has shape {k.shape}, but q's {q.shape} needs "
            f"({', '.join(map(str, fitting))})"
        )
    if q.ndim > 2 and q.shape[-3] % (k.shape[-3] or q.shape[-3] + 1):
        raise call.error(
            f"k has {k.shape[-3]} heads on axis -3, which must divide q's "
            f"{q.shape[-3]}. Heads come before tokens."
        )
    if v.shape[:-1] != k.shape[:-1]:
        raise call.error(
            f"v has shape {v.shape}, but needs a row for each key: "
            f"({', '.join(map(str, k.shape[:-1]))}, E)"
        )


def checked_mask(call: Call, value: Any, q: Exp, keys: int) -> Exp:
    mask, scores = call.operand("mask", value), (*q.shape[:-1], keys)
    pairs = zip(reversed(mask.shape), reversed(scores), strict=False)
    if mask.ndim > len(scores) or any(have not in (1, want) for have, want in pairs):
        raise call.error(
            f"mask has shape {mask.shape}, which does not broadcast to the "
            f"scores', {scores}"
        )
    if mask.dtype.kind == "b" or mask.dtype == q.dtype:
        return mask
    if not is_float(mask.dtype):
        raise call.dtype_error(
            f"mask must hold bools, which keep, or floats, which are added, not "
            f"{mask.dtype}. For ones and zeros, pass mask != 0."
        )
    return in_dtype(mask, accumulator(q.dtype))


def diagonal_of(causal: Any, queries: int, keys: int) -> int:
    if isinstance(causal, bool | np.bool_):
        return 0 if causal else keys
    if isinstance(causal, str) and causal == "lower_right":
        return keys - queries
    raise ValueError(
        f"attention: causal={causal!r} is not True, False or 'lower_right'"
    )


def checked_lengths(call: Call, value: Any, batch: Shape) -> Exp:
    """Return one length for each entry of the batch."""
    lengths = call.operand("lengths", value)
    if lengths.dtype.kind not in "iu":
        raise call.dtype_error(f"lengths must hold integers, not {lengths.dtype}")
    if lengths.shape == batch:
        return lengths
    if lengths.size != 1:
        raise call.error(
            f"lengths has shape {lengths.shape}, but needs one for each entry of the "
            f"batch, {batch}"
        )
    return broadcast_to(lengths.reshape(()), batch)


def checked_window(call: Call, value: Any, causal: Any, reach: int) -> int | None:
    """Return ``None`` too for a window that is too wide to hide a key."""
    if value is None:
        return None
    if not causal:
        raise ValueError(f"{call.function}: window={value} needs causal")
    window = call.integer("window", value, least=1)
    return window if window < reach else None


def checked_softcap(call: Call, value: Any, q: Exp) -> float | None:
    if value is None:
        return None
    softcap = float(call.number("softcap", value, accumulator(q.dtype)))
    if not 0 < softcap < math.inf:
        raise ValueError(f"{call.function}: softcap={value} must be above 0, or None")
    return softcap
