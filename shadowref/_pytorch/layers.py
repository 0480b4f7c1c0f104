"""PyTorch's layers as shadowref's, which have bounds of their own. See operators.py."""

import math
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import shadowref as sr
from shadowref import op
from shadowref.autodiff.adjoints import wide
from shadowref.core import DType, Exp, dtypes
from shadowref.core.call import in_dtype
from shadowref.core.dtypes import any_dtype
from shadowref.core.layers import to_last

#: PyTorch's numbers for ``reduction="none"`` and ``"mean"``. The third is a sum.
_NONE, _MEAN = 0, 1


@dataclass
class WithWrites:
    """An operator's result, and the new elements of the arguments that it changes."""

    result: Exp
    writes: dict[str, Exp]


def dtype_of(out: Any) -> DType:
    """Return NumPy's dtype for a PyTorch tensor's."""
    return any_dtype(out.dtype, "from_torch")


def _each(values: list[int], count: int) -> list[int]:
    """A list of one stands for every spatial axis."""
    return list(values) * (count if len(values) == 1 else 1)


def linear(out: Any, x: Exp, weight: Exp, bias: Exp | None) -> Exp:
    product = x @ weight.transpose()
    return product if bias is None else product + bias


def product_added(
    out: Any, base: Exp, a: Exp, b: Exp, beta: float, alpha: float
) -> Exp:
    if not out.is_floating_point():  # PyTorch casts the two factors too
        alpha, beta = int(alpha), int(beta)
    product = a @ b if alpha == 1 else (a @ b) * alpha
    return product + (base if beta == 1 else base * beta) if beta else product


def embedding(out: Any, table: Exp, index: Exp, padding: int) -> Exp:
    rows = sr.take(index, table)
    if padding < 0:
        return rows
    return op.where(index[..., None] == padding, sr.stop_gradient(rows), rows)


def convolution(out: Any, x: Exp, weight: Exp, bias: Exp | None, *settings: Any) -> Exp:
    *windows, is_transposed, extra, groups = settings
    count, names = weight.ndim - 2, ("stride", "padding", "dilation")
    options: Any = {k: _each(v, count) for k, v in zip(names, windows, strict=True)}
    if is_transposed:
        options["output_padding"] = _each(extra, count)
    return (sr.conv_transpose if is_transposed else sr.conv)(
        x, weight, bias, **options, groups=groups
    )


def max_pool(count: int) -> Callable[..., Exp]:
    def pool(
        out: Any, x: Exp, size: Any, stride: Any, pad: Any, dilation: Any, ceil: bool
    ) -> Exp:
        size, stride, pad, dilation = (
            _each(v, count) for v in (size, stride or size, pad, dilation)
        )
        return sr.max_pool(
            x, size, stride, padding=pad, dilation=dilation, ceil_mode=ceil
        )

    return pool


def avg_pool(count: int) -> Callable[..., Any]:
    def pool(out: Any, x: Exp, size: Any, stride: Any, pad: Any, *flags: Any) -> Any:
        size, stride, pad = (_each(v, count) for v in (size, stride or size, pad))
        ceil, counts_pad, *divisor = flags
        if any(divisor):
            return NotImplemented
        return sr.avg_pool(
            x, size, stride, padding=pad, ceil_mode=ceil, count_include_pad=counts_pad
        )

    return pool


def adaptive_avg_pool(count: int) -> Callable[..., Exp]:
    return lambda out, x: sr.adaptive_avg_pool(x, tuple(out.shape[-count:]))


def _flattened(x: Exp, row: list[int], *vectors: Exp | None) -> list[Any]:
    """Merge the axes that a norm takes together."""
    if len(row) == 1:
        return [x, *vectors]
    rows = x.reshape(*x.shape[: -len(row)], math.prod(row))
    return [rows, *(None if e is None else e.ravel() for e in vectors)]


def layer_norm(
    out: Any, x: Exp, row: list[int], weight: Any, bias: Any, eps: float
) -> Exp:
    return sr.layer_norm(*_flattened(x, row, weight, bias), eps=eps).reshape(x.shape)


def rms_norm(out: Any, x: Exp, row: list[int], weight: Any, eps: float | None) -> Exp:
    eps = (
        dtypes.float_format(dtypes.accumulator(x.dtype)).epsilon if eps is None else eps
    )
    return sr.rms_norm(*_flattened(x, row, weight), eps=eps).reshape(x.shape)


def batch_norm(
    out: Any,
    x: Exp,
    weight: Any,
    bias: Any,
    mean: Any,
    var: Any,
    is_training: bool,
    momentum: float,
    eps: float,
) -> Any:
    if not is_training:
        return sr.batch_norm(x, weight, bias, mean=mean, var=var, eps=eps)
    others = (0, *range(2, x.ndim))
    own = wide(x).mean(others), wide(x).var(others, ddof=1)
    result = sr.batch_norm(x, weight, bias, eps=eps)
    return _with_running_statistics(result, (mean, var), own, momentum)


def instance_norm(
    out: Any,
    x: Exp,
    weight: Any,
    bias: Any,
    mean: Any,
    var: Any,
    uses_own_statistics: bool,
    momentum: float,
    eps: float,
) -> Any:
    if not uses_own_statistics:
        return sr.batch_norm(x, weight, bias, mean=mean, var=var, eps=eps)
    image = tuple(range(2, x.ndim))
    own = wide(x).mean(image).mean(0), wide(x).var(image, ddof=1).mean(0)
    result = sr.group_norm(x, x.shape[1], weight, bias, eps=eps)
    return _with_running_statistics(result, (mean, var), own, momentum)


def _with_running_statistics(
    result: Exp, running: tuple[Any, Any], own: tuple[Exp, Exp], momentum: float
) -> WithWrites:
    every = zip(("running_mean", "running_var"), running, own, strict=True)
    writes: dict[str, Exp] = {
        name: sr.stop_gradient((1 - momentum) * wide(old) + momentum * new)
        for name, old, new in every
        if old is not None
    }
    return WithWrites(result, writes)


def along_dim(function: Callable[..., Exp]) -> Callable[..., Exp]:
    def apply(out: Any, x: Exp, dim: int) -> Exp:
        x = in_dtype(x, dtype_of(out))
        return function(x, dim) if x.ndim else function(x[None])[0]

    return apply


def logsumexp(out: Any, x: Exp, dims: list[int]) -> Exp:
    x = in_dtype(x, dtype_of(out))
    inner = sorted(dim % x.ndim for dim in dims) if x.ndim else []
    moved = (
        x.transpose(*(a for a in range(x.ndim) if a not in inner), *inner)
        if inner
        else x
    )
    return sr.logsumexp(moved.reshape(*out.shape, math.prod(x.shape[a] for a in inner)))


def attention(
    out: Any,
    q: Exp,
    k: Exp,
    v: Exp,
    mask: Exp | None,
    dropout: float,
    causal: bool,
    *,
    scale: float | None,
    enable_gqa: bool,
) -> Any:
    del enable_gqa  # without it, PyTorch has refused heads that do not broadcast
    if dropout:
        return NotImplemented
    q = (
        q
        if q.shape[:-2] == out.shape[:-2]
        else sr.broadcast_to(q, (*out.shape[:-2], *q.shape[-2:]))
    )
    if q.ndim > 2:  # PyTorch broadcasts the axes before the heads
        heads = max((x.shape[-3] for x in (k, v) if x.ndim > 2), default=1)
        k, v = (
            sr.broadcast_to(x, (*q.shape[:-3], heads, *x.shape[-2:])) for x in (k, v)
        )
    return sr.attention(q, k, v, mask, causal=causal, scale=scale)


def _reduced(losses: Exp, reduction: int) -> Exp:
    if reduction == _NONE:
        return losses
    return losses.mean() if reduction == _MEAN else losses.sum()


def loss(each: Callable[..., Exp]) -> Callable[..., Exp]:
    """Make the entry of a loss from that of one element."""
    return lambda out, x, y, reduction, *settings: _reduced(
        each(wide(x), wide(y), *settings), reduction
    )


def smooth_l1(x: Exp, y: Exp, beta: float) -> Exp:
    gap = abs(x - y)
    return (
        op.where(gap < beta, op.square(gap) * (0.5 / beta), gap - 0.5 * beta)
        if beta
        else gap
    )


def cross_entropy(
    out: Any, x: Exp, target: Exp, weight: Exp | None, *settings: Any
) -> Any:
    reduction, ignored, smoothing = settings
    if weight is not None or smoothing or dtypes.is_float(target.dtype):
        return NotImplemented
    logits = to_last(x, min(1, x.ndim - 1))
    losses = sr.cross_entropy(
        logits, target.reshape(logits.shape[:-1]), ignore_index=ignored
    )
    if reduction == _MEAN:
        return wide(losses).sum() / (target != ignored).sum().astype(
            dtypes.accumulator(x.dtype)
        )
    return _reduced(losses, reduction)
