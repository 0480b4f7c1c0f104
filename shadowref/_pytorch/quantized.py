"""PyTorch's casts and products of 8-bit codes. See operators.py."""

import math
from typing import Any

import torch
from torch.utils._python_dispatch import _disable_current_modes

import shadowref as sr
from shadowref.core import DType, Exp
from shadowref.core.call import in_dtype


def converted(x: Exp, dtype: DType) -> Exp:
    """Cast. Newer PyTorchs saturate in this one format, where ours gives NaN."""
    if dtype == "float8_e4m3fn" != x.dtype:
        with _disable_current_modes():
            largest = torch.tensor(1e3).to(torch.float8_e4m3fn).item()
        x = x if math.isnan(largest) else x.astype("float32").clip(-largest, largest)
    return in_dtype(x, dtype)


def scaled_mm(
    out: Any, a: Exp, b: Exp, scale_a: Exp, scale_b: Exp, bias: Exp | None
) -> Any:
    """Each scale is one number, or one for each row of ``a`` or column of ``b``."""
    if scale_a.size not in (1, len(a)) or scale_b.size not in (1, b.shape[1]):
        return NotImplemented
    scales = scale_a.reshape(-1, 1), scale_b.reshape(-1, 1)
    product = sr.scaled_matmul(a, b.T, *scales)
    return product if bias is None else product + bias


def int8_weight_mm(out: Any, x: Exp, codes: Exp, scales: Exp) -> Exp:
    return sr.scaled_matmul(x, codes, rhs_scale=scales[:, None])


def int_mm(out: Any, a: Exp, b: Exp) -> Exp:
    return sr.matmul(a, b, dtype="int32")
