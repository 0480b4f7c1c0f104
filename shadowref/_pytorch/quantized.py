"""PyTorch's casts and products of 8-bit codes. See operators.py."""

import math
from typing import Any

import torch

import shadowref as sr
from shadowref.core import Exp


def copied(out: Any, x: Exp) -> Exp:
    """Newer PyTorchs saturate in a cast to this one format, where ours gives NaN."""
    if out.dtype != torch.float8_e4m3fn or x.dtype == "float8_e4m3fn":
        return x
    with torch.utils._python_dispatch._disable_current_modes():
        largest = torch.tensor(1e3).to(out.dtype).item()
    return x if math.isnan(largest) else x.astype("float32").clip(-largest, largest)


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
