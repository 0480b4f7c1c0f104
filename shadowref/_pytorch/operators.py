"""The table from PyTorch's operators to expressions.

An entry gets a description of the result, with its shape and dtype, and then the
operator's arguments, as ``arguments.py`` says. It must use each one that it takes. Its
result is cast to that dtype. It may return ``NotImplemented``, and PyTorch's
decomposition is then used.
"""

import math
from collections.abc import Callable
from typing import Any

import numpy as np

import shadowref as sr
from shadowref import op
from shadowref._pytorch import layers, quantized, selecting
from shadowref._pytorch.layers import dtype_of
from shadowref.autodiff.adjoints import wide
from shadowref.core import Exp, ops
from shadowref.core.building import full
from shadowref.core.call import in_dtype
from shadowref.core.dtypes import is_float
from shadowref.core.layers import to_last


def _map(function: Callable[..., Exp]) -> Callable[..., Exp]:
    return lambda out, *operands: function(*operands)


def _activation(function: Callable[..., Exp]) -> Callable[..., Exp]:
    """Compute in float32, as PyTorch does for 16-bit floats."""
    return lambda out, x, *settings: function(wide(x), *settings)


def _logical(function: Callable[..., Exp]) -> Callable[..., Exp]:
    return lambda out, *operands: function(*(in_dtype(x, bool) for x in operands))


def _times(x: Any, factor: float) -> Any:
    return x if factor == 1 else x * factor


def _divide(out: Any, a: Exp, b: Any, mode: str | None = None) -> Any:
    return (
        {None: op.div, "floor": op.floor_divide}[mode](a, b)
        if mode != "trunc"
        else NotImplemented
    )


def _pieces(x: Exp) -> tuple[Exp, Exp]:
    """Split at 0. Choosing by the sign would loosen the bound near there."""
    upper = ops.differentiated_as("upper piece", op.relu(x))
    return upper, ops.differentiated_as("lower piece", op.minimum(x, 0))


def _kink(x: Exp, jump: Exp | float) -> Exp:
    """Return 0, with a gradient that may be up to ``jump`` where ``x`` is 0."""
    return jump * ops.differentiated_as("only a kink", op.right(x, x.dtype.type(0)))


def _leaky(x: Exp, slope: Exp | float) -> Exp:
    upper, lower = _pieces(x)
    return upper + slope * lower + _kink(x, 1 - slope)


def _elu(x: Exp, alpha: float, scale: float = 1, input_scale: float = 1) -> Exp:
    upper, lower = _pieces(x)
    negative = op.exp(_times(lower, input_scale)) - 1  # as many kernels do
    result = upper + _times(negative, alpha)
    if alpha * input_scale != 1:
        result = result + _kink(x, 1 - alpha * input_scale)
    return _times(result, scale)  # type: ignore[no-any-return]


def _softplus(x: Exp, beta: float, threshold: float) -> Exp:
    scaled = _times(x, beta)
    return op.where(scaled > threshold, x, _times(op.softrelu(scaled), 1 / beta))


def _hardtanh(x: Exp, low: float, high: float) -> Exp:
    """Clip, but with no gradient at the bounds."""
    raised = ops.differentiated_as("hardtanh by maximum", op.maximum(x, low))
    return ops.differentiated_as("hardtanh by minimum", op.minimum(raised, high))


def _hard_gate(x: Exp) -> Exp:
    return _hardtanh(x + 3, 0, 6) / 6


def _sign(out: Any, x: Exp) -> Exp:
    return op.where(op.isnan(x), x.dtype.type(0), op.sign(x))


def _overwritten(out: Any, x: Exp, value: Any) -> Exp:
    del x  # of which only the shape and the dtype are left
    return (
        sr.broadcast_to(value, out.shape)
        if isinstance(value, Exp)
        else full(out.shape, value, dtype_of(out))
    )


def _reshaped(out: Any, x: Exp, *, dim: Any = None) -> Any:
    del dim  # which the result's shape shows
    return x.reshape(out.shape)


def _axes(x: Exp, dim: Any) -> Any:
    """No axes mean all of them, and a tensor with none takes the axis 0."""
    return None if dim is None or dim == [] or not x.ndim else dim


def _reduction(method: str) -> Callable[..., Exp]:
    def reduced(out: Any, x: Exp, *, dim: Any = None) -> Exp:
        if method in ("sum", "mean", "prod"):
            x = in_dtype(x, dtype_of(out))
        if method in ("any", "all") and dim == []:  # here alone, that means no axis
            return in_dtype(x, bool)
        result: Exp = getattr(x, method)(_axes(x, dim))
        return result.reshape(out.shape)

    return reduced


def _first_extreme(method: str, x: Exp, dim: int) -> Any:
    """Reduce as a pool does, whose gradient goes to the first of a tie."""
    if not (is_float(x.dtype) and x.size):
        return getattr(x, method)(dim)
    rows = to_last(x, dim % x.ndim).reshape(-1, 1, x.shape[dim])
    window = (x.shape[dim],)
    return sr.max_pool(rows, window) if method == "max" else -sr.max_pool(-rows, window)


def _extreme(method: str, pairwise: Callable[..., Exp]) -> Callable[..., Any]:
    def extreme(out: Any, x: Exp, dim: Any = None) -> Any:
        if dim is None or isinstance(dim, Exp):
            return getattr(x, method)() if dim is None else pairwise(x, dim)
        rows = x if x.ndim else x[None]
        found = _first_extreme(method, rows, dim), getattr(rows, f"arg{method}")(dim)
        return tuple(e.reshape(out[0].shape) for e in found)

    return extreme


def _spread(method: str) -> Callable[..., Any]:
    def spread(
        out: Any,
        x: Exp,
        *,
        dim: Any = None,
        correction: Any = None,
        unbiased: bool = True,
    ) -> Any:
        ddof = float(unbiased if correction is None else correction)
        if not isinstance(out, tuple):
            return getattr(x, method)(_axes(x, dim), ddof=ddof).reshape(out.shape)
        own = spread(out[0], x, dim=dim, correction=ddof)
        return own, x.mean(_axes(x, dim)).reshape(out[1].shape)

    return spread


def _vector_norm(out: Any, x: Exp, order: float, dim: Any) -> Exp:
    size, axes = abs(wide(x)), _axes(x, dim)
    if math.isinf(order):
        result = size.max(axes) if order > 0 else size.min(axes)
    elif order in (0, 1):
        result = (size if order else size != 0).sum(axes)
    elif order == 2:
        result = ops.differentiated_as("std", op.sqrt(op.square(wide(x)).sum(axes)))
    else:  # where an element or the total is 0, PyTorch's gradient is too
        total = _power(size, order).sum(axes)
        result = _power(total, 1 / order)
    return result.reshape(out.shape)


def _power(base: Exp, exponent: float) -> Exp:
    return ops.differentiated_as("power, flat at zero", op.power(base, exponent))


def _slice(out: Any, x: Exp, dim: int, start: Any, end: Any, step: int) -> Exp:
    return x[(*[slice(None)] * (dim % x.ndim), slice(start, end, step))]


def _padded(out: Any, x: Exp, pads: list[int], mode: str, value: Any) -> Exp:
    pairs = [(0, 0)] * (x.ndim - len(pads) // 2) + [
        *zip(pads[::2], pads[1::2], strict=True)
    ][::-1]
    mode = {"replicate": "edge", "circular": "wrap"}.get(mode, mode)

    def cut(e: Exp) -> Exp:  # as a negative pad does
        return e[tuple(slice(max(-a, 0), min(b, 0) or None) for a, b in pairs)]

    widths = np.maximum(pairs, 0).tolist()
    if mode == "wrap":
        return sr.pad_axes(cut(x), widths, mode)
    return cut(sr.pad_axes(x, widths, mode, value or 0))


def _flipped(out: Any, x: Exp, dims: list[int]) -> Exp:
    axes = {dim % max(x.ndim, 1) for dim in dims}
    return x[tuple(slice(None, None, -1 if a in axes else 1) for a in range(x.ndim))]


def _einsum(out: Any, equation: str, operands: list[Exp], *, path: Any = None) -> Any:
    del path  # since the bound allows any order
    if (
        "..." in equation
        and "..." not in equation.partition("->")[2]
        and "->" in equation
    ):
        return NotImplemented  # PyTorch sums over those axes, where NumPy refuses
    return sr.einsum(equation, *operands)


def _running(method: str) -> Callable[..., Exp]:
    def scan(out: Any, x: Exp, dim: int) -> Any:
        return getattr(in_dtype(x, dtype_of(out)), method)(dim).reshape(out.shape)

    return scan


def _joined(out: Any, parts: list[Exp], dim: int) -> Exp:
    kept = [in_dtype(x, dtype_of(out)) for x in parts if x.ndim == out.ndim]
    return sr.concatenate(kept, dim)


_SAME_NAME = """
    abs square sqrt rsqrt reciprocal exp expm1 log log1p sin cos tanh erf sigmoid
    relu silu floor ceil maximum minimum remainder floor_divide mul lt le gt ge eq ne
    isnan isinf isfinite bitwise_and bitwise_or bitwise_xor where trunc copysign
"""
_RESHAPES = "view _unsafe_view squeeze unsqueeze alias lift_fresh clone _to_copy"

OPERATORS: dict[str, Callable[..., Any]] = {
    # Arithmetic
    **{name: _map(getattr(op, name)) for name in _SAME_NAME.split()},
    "add": lambda out, a, b, alpha: a + _times(b, alpha),
    "sub": lambda out, a, b, alpha: a - _times(b, alpha),
    "rsub": lambda out, a, b, alpha: b - _times(a, alpha),
    "div": _divide,
    "pow": _map(op.power),
    "neg": _map(op.negation),
    "sign": _sign,
    "sgn": _sign,
    "round": lambda out, x, decimals=0: NotImplemented if decimals else op.round(x),
    "log2": _activation(lambda x: op.log(x) / math.log(2)),
    "log10": _activation(lambda x: op.log(x) / math.log(10)),
    "exp2": _activation(lambda x: 2.0**x),
    **dict.fromkeys(("__lshift__", "bitwise_left_shift"), _map(op.left_shift)),
    **dict.fromkeys(("__rshift__", "bitwise_right_shift"), _map(op.right_shift)),
    "bitwise_not": _map(op.invert),
    "logical_not": _logical(op.invert),
    "logical_and": _logical(op.bitwise_and),
    "logical_or": _logical(op.bitwise_or),
    "logical_xor": _logical(op.bitwise_xor),
    "masked_fill": lambda out, x, mask, value: op.where(mask, value, x),
    "clamp": lambda out, x, low, high: x.clip(low, high),
    "clamp_min": lambda out, x, low: x.clip(low, None),
    "clamp_max": lambda out, x, high: x.clip(None, high),
    # Activations
    "gelu": lambda out, x, form: op.gelu_tanh(x) if form == "tanh" else op.gelu(x),
    "hardtanh": lambda out, x, low, high: _hardtanh(x, low, high),
    "leaky_relu": _activation(_leaky),
    "_prelu_kernel": _activation(_leaky),
    "elu": _activation(_elu),
    "celu": _activation(lambda x, alpha: _elu(x, alpha, 1, 1 / alpha)),
    "softplus": _activation(_softplus),
    "mish": _activation(lambda x: x * op.tanh(op.softrelu(x))),
    "log_sigmoid": _activation(lambda x: -op.softrelu(-x)),
    "hardsigmoid": _activation(_hard_gate),
    "hardswish": _activation(lambda x: x * _hard_gate(x)),
    # Reductions
    **{
        name: _reduction(name)
        for name in ("sum", "mean", "prod", "any", "all", "argmax", "argmin")
    },
    "amax": _reduction("max"),
    "amin": _reduction("min"),
    "max": _extreme("max", op.maximum),
    "min": _extreme("min", op.minimum),
    "var": _spread("var"),
    "std": _spread("std"),
    "var_mean": _spread("var"),
    "std_mean": _spread("std"),
    "linalg_vector_norm": _vector_norm,
    "cumsum": _running("cumsum"),
    "cumprod": _running("cumprod"),
    # Views and copies
    **dict.fromkeys(_RESHAPES.split(), _reshaped),
    "permute": lambda out, x, dims: x.transpose(dims),
    "transpose": lambda out, x, a, b: x.swapaxes(a, b) if x.ndim else x,
    "t": lambda out, x: x.transpose(),
    "expand": lambda out, x: sr.broadcast_to(x, out.shape),
    "slice": _slice,
    "select": lambda out, x, dim, i: x[(*[slice(None)] * (dim % x.ndim), i)],
    "flip": _flipped,
    "roll": lambda out, x, shifts, dims: sr.roll(x, shifts, dims or None),
    "cat": _joined,
    "pad": _padded,
    "constant_pad_nd": lambda out, x, pads, value: _padded(
        out, x, pads, "constant", value
    ),
    "tril": _map(sr.tril),
    "triu": _map(sr.triu),
    "embedding": layers.embedding,
    "one_hot": lambda out, index, classes: sr.one_hot_encode(index, classes, np.int64),
    **dict.fromkeys(("copy", "fill", "full_like"), _overwritten),
    "new_full": lambda out, x, *, fill_value: _overwritten(out, x, fill_value),
    **dict.fromkeys(
        ("zero", "zeros_like", "new_zeros", "empty_like", "new_empty"),
        lambda out, x: _overwritten(out, x, 0),
    ),
    **dict.fromkeys(("ones_like", "new_ones"), lambda out, x: _overwritten(out, x, 1)),
    # Selecting and scattering
    "index": selecting.index,
    "_unsafe_index": selecting.index,
    "index_select": selecting.index_select,
    "gather": selecting.gather,
    "index_fill": selecting.index_fill,
    "index_put": selecting.index_put,
    "scatter": selecting.scatter,
    "scatter_add": lambda out, *rest: selecting.scatter(out, *rest, reduce="add"),
    "scatter_reduce": lambda out, x, dim, index, src, reduce: selecting.scatter(
        out, x, dim, index, src, reduce=reduce
    ),
    "sort": selecting.sort,
    "topk": selecting.topk,
    # Products
    "einsum": _einsum,
    **dict.fromkeys(("matmul", "mm", "bmm", "mv", "dot"), _map(sr.matmul)),
    "linear": layers.linear,
    **dict.fromkeys(("addmm", "baddbmm", "addmv"), layers.product_added),
    "_scaled_mm": quantized.scaled_mm,
    "_weight_int8pack_mm": quantized.int8_weight_mm,
    "_int_mm": quantized.int_mm,
    # Layers
    "convolution": layers.convolution,
    **{f"max_pool{n}d": layers.max_pool(n) for n in (1, 2, 3)},
    **{f"avg_pool{n}d": layers.avg_pool(n) for n in (1, 2, 3)},
    **{f"adaptive_avg_pool{n}d": layers.adaptive_avg_pool(n) for n in (1, 2, 3)},
    "layer_norm": layers.layer_norm,
    "rms_norm": layers.rms_norm,
    "group_norm": lambda out, x, groups, weight, bias, eps: sr.group_norm(
        x, groups, weight, bias, eps=eps
    ),
    "batch_norm": layers.batch_norm,
    "instance_norm": layers.instance_norm,
    "softmax": layers.along_dim(sr.softmax),
    "log_softmax": layers.along_dim(sr.log_softmax),
    "logsumexp": layers.logsumexp,
    "scaled_dot_product_attention": layers.attention,
    # Losses
    "cross_entropy_loss": layers.cross_entropy,
    "mse_loss": layers.loss(lambda x, y: op.square(x - y)),
    "smooth_l1_loss": layers.loss(layers.smooth_l1),
    "huber_loss": layers.loss(
        lambda x, y, delta: delta * layers.smooth_l1(x, y, delta)
    ),
}
