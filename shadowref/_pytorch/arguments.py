"""Handing an operator's arguments to its entry, so that none is dropped in silence.

An entry takes the first arguments by position, and any later one by the name that
PyTorch's schema gives it. Every other argument must have its default, or be listed
here as one that changes no value. Otherwise the call is refused.
"""

import functools
import inspect
from collections.abc import Callable
from typing import Any

import numpy as np
import torch
from torch.utils._pytree import tree_map_only

from shadowref._pytorch.layers import dtype_of
from shadowref._pytorch.quantized import converted
from shadowref._pytorch.stand_in import StandIn
from shadowref.core.dtypes import any_dtype, normal_range

#: What the description of the result shows in full.
_SHOWN_BY_THE_RESULT = {"keepdim", "size", "output_size", "dtype", "out_dtype"}
#: Where and how PyTorch stores or computes something.
_ABOUT_STORAGE = {
    *("memory_format", "layout", "device", "pin_memory", "non_blocking", "implicit"),
    *("sparse", "sparse_grad", "cudnn_enable", "cudnn_enabled"),
}
_COMPARISONS = {"lt", "le", "gt", "ge", "eq", "ne"}
#: In these PyTorch keeps a scalar in float32, beside float16 elements.
_ARITHMETIC = {"add", "sub", "rsub", "mul", "div"}


def by_name(func: Any, args: Any, kwargs: Any) -> dict[str, Any]:
    """Return every argument, in the order of the operator's schema."""
    schema = func._schema.arguments
    rest = [kwargs.get(one.name, one.default_value) for one in schema[len(args) :]]
    return {one.name: x for one, x in zip(schema, [*args, *rest], strict=True)}


def for_entry(
    entry: Callable[..., Any], func: Any, given: dict[str, Any], result: Any
) -> tuple[list[Any], dict[str, Any]]:
    """Return what to call ``entry`` with. Each tensor has become its expression."""
    values = list(given.values())
    if torch.Tag.pointwise in func.tags:
        values = _promoted(func.overloadpacket.__name__, values, result)
    values = tree_map_only(StandIn, StandIn.read, values)
    if given.get("dtype") is not None:  # PyTorch casts first, and then computes
        values[0] = converted(values[0], dtype_of(result))
    count, keywords = _parameters(entry)
    later = list(zip(func._schema.arguments, values, strict=True))[count:]
    for one, value in later:
        is_default = one.has_default_value() and _is_same(value, one.default_value)
        if not (
            is_default
            or one.name in {*keywords, *_SHOWN_BY_THE_RESULT, *_ABOUT_STORAGE}
        ):
            raise NotImplementedError(
                f"from_torch: shadowref has no counterpart of {func.overloadpacket} "
                f"with the argument {one.name}."
            )
    return values[:count], {one.name: x for one, x in later if one.name in keywords}


def _is_same(value: Any, default: Any) -> bool:
    return not hasattr(value, "shape") and bool(value == default)


@functools.cache
def _parameters(entry: Callable[..., Any]) -> tuple[int, set[str]]:
    """Count what an entry takes by position, beside the result, and name the rest."""
    found = inspect.signature(entry).parameters.values()
    kinds = [one.kind for one in found]
    count = kinds.count(inspect.Parameter.POSITIONAL_OR_KEYWORD) - 1
    if inspect.Parameter.VAR_POSITIONAL in kinds:  # it passes them all on
        count = np.iinfo(np.int32).max
    return count, {one.name for one in found if one.kind is one.KEYWORD_ONLY}


def _promoted(name: str, operands: list[Any], result: torch.Tensor) -> list[Any]:
    """Cast as PyTorch does: NumPy would take an int64 and a float32 to float64."""
    metas = tree_map_only(StandIn, lambda x: x.meta, operands)
    common = torch.result_type(*metas[:2]) if name in _COMPARISONS else result.dtype
    if common == torch.bool:
        return operands
    if name in _ARITHMETIC and common == torch.half and any(map(_too_wide, metas)):
        common = torch.float32
    dtype = any_dtype(common, "from_torch")

    def cast(x: Any) -> Any:
        if type(x) is int and dtype.kind in "iu":  # which wraps, as in uint8 == -1
            return np.array(x).astype(dtype).item()
        is_data = isinstance(x, StandIn) and x.dtype != torch.bool
        return converted(x.read(), dtype) if is_data else x

    return list(map(cast, operands))


def _too_wide(operand: Any) -> bool:
    """Tell whether this may be a scalar that float16 cannot hold."""
    if torch.is_tensor(operand):
        return not operand.ndim and operand.dtype != torch.half
    least, most = normal_range(np.dtype(np.float16))
    return isinstance(operand, int | float) and not (
        operand == 0 or least <= abs(operand) <= most
    )
