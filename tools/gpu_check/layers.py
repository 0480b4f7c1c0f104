"""The benchmark's layers, at the sizes of real networks, where blocks may be few."""

import math
from collections.abc import Callable
from dataclasses import replace
from typing import Any

import shadowref as sr
from shadowref import op
from tools.gpu_check.workload import INTEGERS, Recipe, Shape, Sizes, Workload

#: Gives the length of a long axis.
Scaled = Callable[[int], int]


def layers(sizes: Sizes) -> list[Workload]:
    def long(extent: int) -> int:
        return max(extent // sizes.shrink, 1)

    groups = _convolutions, _attentions, _norms, _products, _selections
    return [workload for group in groups for workload in group(long)]


def full_layers(sizes: Sizes) -> list[Workload]:
    """List layers with work enough to fill a GPU, which is too much to simulate."""
    batch, side, tokens = (max(n // sizes.shrink, 4) for n in (64, 56, 2048))
    heads, square = (max(batch // 16, 1), 16, tokens, 64), sizes.matrix
    causal = _attention("full attention", heads, tokens, True, "float32")
    full = _conv("full conv", (batch, 128, side, side), 128)
    return [
        *full,
        replace(full[0], name="full bfloat16 conv", dtypes=("bfloat16",) * 2),
        *_conv("full depthwise", (batch, 192, side, side), 192, groups=192),
        causal,
        _backward(causal, "gradients", slice(3), heads, 7 / 2),
        _attention("full bfloat16 attention", heads, tokens, True, "bfloat16"),
        _attention(
            "full bfloat16 heads of 128", (*heads[:3], 128), tokens, True, "bfloat16"
        ),
        _attention("full decoding", (batch // 4, 32, 1, 128), tokens, False, "float32"),
        _by_4_bits("full 4-bit weights", 16 * tokens, 8192),
        Workload(
            "full product of lazy factors",
            "compute",
            (square, square),
            lambda _, a, b: sr.implicit_dot(op.relu(a), b),
            lambda _, a, b: a.relu() @ b,
            multiply_adds=math.prod(square) * square[0],
        ),
    ]


def _gradients(forward: Recipe, wrt: slice) -> Recipe:
    """Return our recipe for some gradients. The last input is the cotangent."""
    return lambda lib, *x: sr.grad(forward(lib, *x[:-1]), x[:-1][wrt], x[-1])


def _their_gradients(forward: Recipe, wrt: slice) -> Recipe:
    def recipe(torch: Any, *inputs: Any) -> Any:
        *operands, cotangent = (x.detach() for x in inputs)
        wanted = [x.requires_grad_() for x in operands[wrt]]
        return torch.autograd.grad(forward(torch, *operands), wanted, cotangent)[0]

    return recipe


def _backward(
    layer: Workload,
    name: str,
    wrt: slice,
    result: Shape,
    work: float,
    theirs: Recipe | None = None,
) -> Workload:
    """``work`` is the multiply-adds, as a multiple of the forward pass's.

    Unless ``theirs`` is given, PyTorch's time includes its forward pass. That is fair
    where ours needs the statistics of one.
    """
    recipes = _gradients(layer.ours, wrt), theirs or _their_gradients(layer.torch, wrt)
    shapes, needed = (*layer.shapes, result), work * layer.multiply_adds
    return Workload(
        f"{layer.name}, {name}", "compute", shapes, *recipes, multiply_adds=needed
    )


def _conv(
    name: str, image: Shape, filters: int, stride: int = 1, groups: int = 1
) -> list[Workload]:
    """List a 3x3 convolution, and its two gradients."""
    options = {"stride": stride, "padding": 1, "groups": groups}
    weight = filters, image[1] // groups, 3, 3
    result = image[0], filters, *(-(-n // stride) for n in image[2:])
    layer = Workload(
        name,
        "compute",
        (image, weight),
        lambda _, x, w: sr.conv(x, w, **options),
        lambda t, x, w: t.conv2d(x, w, **options),
        multiply_adds=math.prod(result) * math.prod(weight[1:]),
    )

    def at_x(torch: Any, _: Any, w: Any, grad: Any) -> Any:
        return torch.nn.grad.conv2d_input(image, w, grad, **options)

    def at_w(torch: Any, x: Any, _: Any, grad: Any) -> Any:
        return torch.nn.grad.conv2d_weight(x, weight, grad, **options)

    return [
        layer,
        _backward(layer, "at x", slice(1), result, 1, at_x),
        _backward(layer, "at w", slice(1, 2), result, 1, at_w),
    ]


def _convolutions(long: Scaled) -> list[Workload]:
    return [
        _conv("conv 512x7x7", (1, long(512), 7, 7), long(512))[0],
        _conv("conv to one channel", (1, long(512), 30, 30), 1)[0],
        *_conv("conv 3x3/2", (long(8), 64, 56, long(56)), 64, stride=2),
        *_conv("depthwise", (long(8), 96, 56, long(56)), 96, groups=96),
    ]


def _attention(name: str, q: Shape, keys: int, causal: bool, dtype: str) -> Workload:
    cache, pairs = (*q[:2], keys, q[3]), (keys + 1) / 2 if causal else keys
    return Workload(
        name,
        "compute",
        (q, cache, cache),
        lambda _, *qkv: sr.attention(*qkv, causal=causal),
        lambda t, *qkv: t.nn.functional.scaled_dot_product_attention(
            *qkv, is_causal=causal
        ),
        dtypes=(dtype,) * 3,
        multiply_adds=2 * math.prod(q) * pairs,
    )


def _attentions(long: Scaled) -> list[Workload]:
    prompt, token, pages = (1, 4, long(1024), 64), (1, 32, 1, 128), long(INTEGERS)
    causal = _attention("attention", prompt, prompt[2], True, "float32")
    pool = INTEGERS, 32, 16, 128

    def paged(torch: Any, q: Any, k: Any, v: Any, table: Any) -> Any:
        k, v = (x[table].transpose(1, 2).flatten(2, 3) for x in (k, v))
        return torch.nn.functional.scaled_dot_product_attention(q, k, v)

    return [
        causal,
        # The forward pass's two products, and five more with the scores made again.
        _backward(causal, "gradients", slice(3), prompt, 7 / 2),
        _attention("bfloat16 attention", prompt, prompt[2], True, "bfloat16"),
        _attention("one token's attention", token, long(4096), False, "float32"),
        Workload(
            "paged attention",
            "compute",
            (token, pool, pool, (1, pages)),
            lambda _, *x: sr.paged_attention(
                *x, sr.range(16 * pages, 16 * pages + 1, dtype="int32")
            ),
            paged,
            dtypes=(*["float32"] * 3, "int32"),
            multiply_adds=2 * math.prod(token) * 16 * pages,
        ),
    ]


def _norms(long: Scaled) -> list[Workload]:
    rows, row = (long(4096), 768), (768,)
    layer_norm = Workload(
        "layer_norm",
        "single",
        (rows, row, row),
        lambda _, x, w, b: sr.layer_norm(x, w, b),
        lambda t, x, w, b: t.layer_norm(x, row, w, b),
    )
    return [
        _backward(layer_norm, "gradients", slice(3), rows, 0),
        Workload(
            "group_norm of a large image",
            "single",
            ((1, 64, 256, long(256)),),
            lambda _, x: sr.group_norm(x, 32),
            lambda t, x: t.group_norm(x, 32),
        ),
        Workload(
            "softmax of 8 vocabularies",
            "single",
            ((8, long(128_000)),),
            lambda _, x: sr.softmax(x),
            lambda t, x: t.softmax(x, -1),
        ),
    ]


def _by_4_bits(name: str, outputs: int, terms: int) -> Workload:
    def by_4_bits(_: Any, x: Any, packed: Any, scale: Any) -> Any:
        codes = sr.unpack_bits(packed, "uint4")
        return sr.scaled_matmul(x, codes, rhs_scale=scale, rhs_block=32)

    def by_decoding(torch: Any, x: Any, packed: Any, scale: Any) -> Any:
        codes = torch.stack([packed & 15, packed >> 4], -1).reshape(outputs, -1, 32)
        return x @ (codes * scale[..., None]).flatten(1).T

    return Workload(
        name,
        "compute",
        ((1, terms), (outputs, terms // 2), (outputs, terms // 32)),
        by_4_bits,
        by_decoding,
        dtypes=("float32", "uint8", "float32"),
        multiply_adds=outputs * terms,
    )


def _products(long: Scaled) -> list[Workload]:
    stack = long(64), 128, 64
    return [
        Workload(
            "a product of lazy factors",
            "compute",
            ((long(512), 1024), (1024, 256)),
            lambda _, a, b: sr.implicit_dot(op.relu(a), b),
            lambda _, a, b: a.relu() @ b,
            multiply_adds=long(512) * 1024 * 256,
        ),
        Workload(
            "einsum",
            "compute",
            (stack, stack),
            *[lambda lib, a, b: lib.einsum("bqd,bkd->bqk", a, b)] * 2,
            multiply_adds=math.prod(stack) * 128,
        ),
        _by_4_bits("one token times 4-bit weights", long(2048), 2048),
        Workload(
            "quantize and dequantize",
            "fused",
            ((long(1024), 1024),),
            lambda _, x: sr.dequantize(sr.quantize(x, 0.25, dtype="int8"), 0.25),
            lambda _, x: (x / 0.25).round().clip(-128, 127) * 0.25,
        ),
    ]


def _selections(long: Scaled) -> list[Workload]:
    rows, heads, angles = (long(256), 1024), (32, long(256), 128), (long(256), 64)

    def rotated(torch: Any, src: Any, cos: Any, sin: Any) -> Any:
        x, y = src.chunk(2, -1)
        return torch.cat([x * cos - y * sin, y * cos + x * sin], -1)

    return [
        Workload(
            "rope", "fused", (heads, angles, angles), lambda _, *x: sr.rope(*x), rotated
        ),
        Workload(
            "sort",
            "compute",
            (rows,),
            lambda _, x: sr.sort(x),
            lambda _, x: x.sort()[0],
        ),
        Workload(
            "top_k",
            "compute",
            ((8, max(long(32_000), 50)),),
            lambda _, x: sr.top_k(x, 50),
            lambda _, x: x.topk(50)[0],
        ),
        Workload(
            "scatter_add",
            "compute",
            (rows, rows, rows),
            lambda _, x, index, updates: sr.scatter_add(x, index, updates, 1),
            lambda _, x, index, updates: x.scatter_add(1, index, updates),
            dtypes=("float32", "int64", "float32"),
        ),
        # The peers draw other numbers, so their results cannot be compared.
        Workload(
            "dropout", "compute", (rows,), lambda _, x: sr.dropout(x, 0.1, 0), None
        ),
    ]
