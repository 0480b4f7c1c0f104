"""Check PyTorch's CPU layers, in float32, float16 and bfloat16.

Run ``python -m examples.check_pytorch_layers``. docs/layers.md explains the options
that leave out the inputs on which PyTorch means something else.
"""

from typing import Any

import torch
from torch import Tensor
from torch.nn import functional

from shadowref import testing

Ints = tuple[int, ...]
DTYPES = ("float32", "float16", "bfloat16")


def of_rank(name: str, src: Tensor) -> Any:
    """PyTorch has a function for each number of spatial axes."""
    return getattr(functional, f"{name}{src.ndim - 2}d")


def conv(
    src: Tensor,
    weight: Tensor,
    bias: Tensor,
    stride: Ints,
    padding: Ints,
    dilation: Ints,
    groups: int,
) -> Tensor:
    return of_rank("conv", src)(src, weight, bias, stride, padding, dilation, groups)


def conv_transpose(
    src: Tensor,
    weight: Tensor,
    bias: Tensor,
    stride: Ints,
    padding: Ints,
    output_padding: Ints,
    dilation: Ints,
    groups: int,
) -> Tensor:
    windows = stride, padding, output_padding, groups, dilation
    return of_rank("conv_transpose", src)(src, weight, bias, *windows)


def max_pool(
    src: Tensor,
    ksize: Ints,
    stride: Ints,
    padding: Ints,
    dilation: Ints,
    ceil_mode: bool,
) -> Tensor:
    return of_rank("max_pool", src)(
        src, ksize, stride, padding, dilation, ceil_mode=ceil_mode
    )


def avg_pool(
    src: Tensor,
    ksize: Ints,
    stride: Ints,
    padding: Ints,
    ceil_mode: bool,
    count_include_pad: bool,
) -> Tensor:
    if src.ndim == 5 and src.element_size() == 2:
        raise testing.Unsupported("avg_pool3d has no 16-bit kernel")
    if src.ndim == 5 and any(k > n for k, n in zip(ksize, src.shape[2:], strict=True)):
        raise testing.Unsupported("avg_pool3d's window must fit without the padding")
    return of_rank("avg_pool", src)(
        src, ksize, stride, padding, ceil_mode, count_include_pad
    )


def adaptive_avg_pool(src: Tensor, output_size: Ints) -> Tensor:
    return of_rank("adaptive_avg_pool", src)(src, output_size)


def layer_norm(src: Tensor, weight: Tensor, bias: Tensor, eps: float) -> Tensor:
    return functional.layer_norm(src, src.shape[-1:], weight, bias, eps)


def rms_norm(src: Tensor, weight: Tensor, eps: float) -> Tensor:
    return functional.rms_norm(src, src.shape[-1:], weight, eps)


def group_norm(
    src: Tensor, groups: int, weight: Tensor, bias: Tensor, eps: float
) -> Tensor:
    return torch.group_norm(src, groups, weight, bias, eps)


def batch_norm(src: Tensor, weight: Tensor, bias: Tensor, eps: float) -> Tensor:
    return torch.batch_norm(src, weight, bias, None, None, True, 0, eps, False)


def trained_batch_norm(
    src: Tensor, weight: Tensor, bias: Tensor, mean: Tensor, var: Tensor, eps: float
) -> Tensor:
    return functional.batch_norm(src, mean, var, weight, bias, eps=eps)


def softmax(src: Tensor, axis: int) -> Tensor:
    return src.softmax(axis)


def log_softmax(src: Tensor, axis: int) -> Tensor:
    return src.log_softmax(axis)


def logsumexp(src: Tensor, axis: int, keepdims: bool) -> Tensor:
    return src.logsumexp(axis, keepdims)


def cross_entropy(logits: Tensor, label: Tensor, ignore_index: int) -> Tensor:
    return functional.cross_entropy(
        logits, label, ignore_index=ignore_index, reduction="none"
    )


def attention(q: Tensor, k: Tensor, v: Tensor, causal: bool, scale: float) -> Tensor:
    return functional.scaled_dot_product_attention(
        q, k, v, is_causal=causal, scale=scale, enable_gqa=q.ndim > 2
    )


def masked_attention(q: Tensor, k: Tensor, v: Tensor, mask: Tensor) -> Tensor:
    return functional.scaled_dot_product_attention(q, k, v, mask, enable_gqa=q.ndim > 2)


#: Each kernel with its spec.
KERNELS = {
    function.__name__: (
        function,
        function.__name__.removeprefix("trained_").removeprefix("masked_"),
    )
    for function in (
        *(conv, conv_transpose, max_pool, avg_pool, adaptive_avg_pool),
        *(layer_norm, rms_norm, group_norm, batch_norm, trained_batch_norm),
        *(softmax, log_softmax, logsumexp, cross_entropy, attention, masked_attention),
    )
}


#: On 16-bit data, these round some intermediates to 16 bits as well.
ROUND_EARLY = {
    *("conv_transpose", "adaptive_avg_pool", "batch_norm"),
    *("softmax", "log_softmax", "logsumexp", "cross_entropy"),
}


def options_for(name: str, dtype: str) -> dict[str, Any]:
    """Return what a kernel needs beyond the defaults."""
    if (
        "attention" in name
    ):  # a masked key's NaN, or its overflowing score, gets through
        return {"values": "finite", "magnitude": 1e15}
    if dtype == "float32" or name not in ROUND_EARLY:
        return {}
    # A softmax along the last axis rounds only once, and so gets the tight bound.
    return {"axis": -1} if name == "softmax" else {"accumulate": dtype}


def check_kernel(name: str, dtype: str, **options: Any) -> testing.Report:
    torch.set_num_threads(1)  # on a busy machine, threads slow small cases down
    options = {"seed": 0, "convert": "torch"} | options_for(name, dtype) | options
    # oneDNN's bfloat16 convolution spreads NaN to other outputs, and can crash. Its
    # transposed convolution can corrupt memory. PyTorch's own kernels run instead.
    is_sound = dtype != "bfloat16" and name != "conv_transpose"
    with torch.backends.mkldnn.flags(enabled=is_sound, allow_tf32=None):
        return testing.check(*KERNELS[name], dtype=dtype, **options)


def main() -> None:
    for name in KERNELS:
        for dtype in DTYPES:
            report = check_kernel(name, dtype)
            print(
                f"{name}, {dtype}: {report.examples} passed,",
                f"{report.unsupported} unsupported",
            )


if __name__ == "__main__":
    main()
