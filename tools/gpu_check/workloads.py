"""The benchmark's kernels, as shadowref, PyTorch and CuPy users would write them."""

from typing import Any

import shadowref as sr
from shadowref import op
from tools.gpu_check.layers import full_layers, layers
from tools.gpu_check.workload import INTEGERS, LARGE, SMALL, Recipe, Sizes, Workload


def workloads(sizes: Sizes) -> list[Workload]:
    """List the workloads."""
    groups = [_maps, _windows, _gradients, _moves, _reductions, _products]
    groups += [_norms, layers, full_layers]
    return [workload for group in groups for workload in group(sizes)]


def with_the_same_kernels() -> list[Workload]:
    """List the benchmark's workloads, small where the size chooses no kernel."""
    pairs = zip(workloads(SMALL), workloads(LARGE), strict=True)
    return [large if large.multiply_adds else small for small, large in pairs]


def _maps(sizes: Sizes) -> list[Workload]:
    square, per_channel = sizes.square, (sizes.channels, 1, 1)
    return [
        Workload("a + b", "single", (square, square), *[lambda _, a, b: a + b] * 3),
        Workload(
            "bfloat16 a + b",
            "single",
            (square, square),
            *[lambda _, a, b: a + b] * 2,
            dtypes=("bfloat16",) * 2,
        ),
        Workload("x ** 2", "single", (square,), *[lambda _, a: a**2] * 3),
        Workload(
            "w - eta * (wd * w + g)",
            "fused",
            (square, square),
            *[lambda _, w, g: w - 0.1 * (0.01 * w + g)] * 3,
        ),
        Workload(
            "x * sigmoid(1.702 * x)",
            "fused",
            (square,),
            lambda _, a: a * op.sigmoid(1.702 * a),
            lambda t, a: a * t.sigmoid(1.702 * a),
            lambda cp, a: a / (1 + cp.exp(-1.702 * a)),
        ),
        Workload(
            "X * a + b per channel",
            "fused",
            (sizes.planes(112), per_channel, per_channel),
            *[lambda _, v, a, b: v * a + b] * 3,
        ),
    ]


def _layer(kind: str, stride: int) -> sr.PoolingLayerInfo:
    return sr.PoolingLayerInfo(kind, 3, sr.PadStrideInfo(stride, stride, 1, 1))


def _windows(sizes: Sizes) -> list[Workload]:
    x = sizes.planes(112)
    return [
        Workload(
            "max pool 3x3/2",
            "single",
            (x,),
            lambda _, v: sr.pool(v, "maximum", 3, 2),
            lambda t, v: t.max_pool2d(v, 3, 2),
        ),
        Workload(
            "max pool 2x2, odd rows",
            "single",
            (sizes.planes(109),),
            lambda _, v: sr.pool(v, "maximum", 2),
            lambda t, v: t.max_pool2d(v, 2),
        ),
        Workload(
            "pool(pad(relu(X + bias)))",
            "fused",
            (x, (sizes.channels, 1, 1)),
            lambda _, v, b: sr.pool(sr.pad(op.relu(v + b), 1), "maximum", 3, 2),
            lambda t, v, b: t.max_pool2d((v + b).relu_(), 3, 2, 1),
        ),
        Workload(
            "AVG layer 3x3/1",
            "single",
            (x,),
            lambda _, v: sr.pooling_layer(v, _layer("AVG", 1)),
            lambda t, v: t.nn.functional.avg_pool2d(v, 3, 1, 1),
        ),
        Workload(
            "max_pool 3x3/2, padded",
            "single",
            (x,),
            lambda _, v: sr.max_pool(v, (3, 3), 2, padding=1),
            lambda t, v: t.max_pool2d(v, 3, 2, 1),
        ),
    ]


def _gradients(sizes: Sizes) -> list[Workload]:
    x, halved = sizes.planes(112), sizes.planes(56)
    images = (max(sizes.images // 2, 1), sizes.channels, 58, 58)
    patches = (sizes.channels * 9, images[0] * 56 * 56)

    def max_backward(padding: int) -> dict[str, Recipe]:
        window = [3, 3], [2, 2], [padding] * 2, [1, 1], False
        return {
            "torch": lambda t, v, g, at: t.ops.aten.max_pool2d_with_indices_backward(
                g, v, *window, at
            ),
            "torch_saved": lambda t, v, g: t.ops.aten.max_pool2d_with_indices(
                v, *window
            )[1:],
        }

    return [
        Workload(
            "sum unpool 2x2",
            "single",
            (x, halved),
            lambda _, v, g: sr.unpool(v, g, g, "sum", 2),
            lambda t, v, g: t.nn.functional.interpolate(g, scale_factor=2),
            unread=(0,),
        ),
        Workload(
            "max unpool 3x3/2, odd rows",
            "single",
            (sizes.planes(111), sizes.planes(55)),
            lambda _, v, g, pooled: sr.unpool(v, pooled, g, "maximum", 3, 2),
            saved=lambda v, g: [sr.pool(v, "maximum", 3, 2)],
            **max_backward(padding=0),
        ),
        Workload(
            "MAX layer 3x3/2, gradient",
            "single",
            (x, halved),
            lambda _, v, g: sr.pooling_layer_grad(v, g, _layer("MAX", 2)),
            **max_backward(padding=1),
        ),
        Workload(
            "AVG layer 3x3/2, gradient",
            "single",
            (x, halved),
            lambda _, v, g: sr.pooling_layer_grad(v, g, _layer("AVG", 2)),
            lambda t, v, g: t.ops.aten.avg_pool2d_backward(
                g, v, [3, 3], [2, 2], [1, 1], False, True, None
            ),
            unread=(0,),
        ),
        Workload(
            "col2im 3x3",
            "single",
            (patches,),
            lambda _, m: sr.pack_col2patch(m, images, 3),
            lambda t, m, by_image: t.nn.functional.fold(by_image, images[2:], 3),
            torch_saved=lambda t, m: [
                m.reshape(len(m), images[0], -1).transpose(0, 1).contiguous()
            ],
        ),
    ]


def _moves(sizes: Sizes) -> list[Workload]:
    return [
        Workload(
            "X to NHWC",
            "single",
            (sizes.planes(112),),
            lambda _, v: sr.transpose(v, (0, 2, 3, 1)),
            lambda _, v: v.permute(0, 2, 3, 1).contiguous(),
            lambda cp, v: cp.ascontiguousarray(v.transpose(0, 2, 3, 1)),
        ),
        Workload(
            "matrix transpose",
            "single",
            (sizes.square,),
            lambda _, a: a.T,
            lambda _, a: a.T.contiguous(),
            lambda cp, a: cp.ascontiguousarray(a.T),
        ),
        Workload(
            "concatenate",
            "single",
            (sizes.planes(56),) * 3,
            *[lambda lib, *x: lib.concatenate(x, 1)] * 3,
        ),
        Workload(
            "pad_axes",
            "single",
            (sizes.planes(112),),
            lambda _, v: sr.pad_axes(v, ((0, 0), (0, 0), (1, 1), (1, 1))),
            lambda t, v: t.nn.functional.pad(v, (1, 1, 1, 1)),
        ),
        Workload(
            "take_along_axis",
            "single",
            (sizes.rows(INTEGERS),) * 2,
            lambda _, a, index: sr.take_along_axis(a, index, 1),
            lambda _, a, index: a.gather(1, index),
            dtypes=("float32", "int64"),
        ),
    ]


def _reductions(sizes: Sizes) -> list[Workload]:
    x = sizes.planes(112)
    return [
        Workload(
            "sumall_except_dim(X, 1)",
            "single",
            (x,),
            lambda _, v: sr.sumall_except_dim(v, 1),
            *[lambda _, v: v.sum((0, 2, 3))] * 2,
        ),
        Workload(
            "sumall_except_dim(X * Y, 1)",
            "fused",
            (x, x),
            lambda _, v, w: sr.sumall_except_dim(v * w, 1),
            *[lambda _, v, w: (v * w).sum((0, 2, 3))] * 2,
        ),
        Workload(
            "sum of columns",
            "single",
            (sizes.square,),
            *[lambda _, a: a.sum(0)] * 3,
        ),
        Workload(
            "cumsum, rows of 1000",
            "single",
            (sizes.rows(1000),),
            *[lambda lib, a: lib.cumsum(a, 1)] * 3,
        ),
        *(
            Workload(
                f"softmax, rows of {width}",
                "single",
                (sizes.rows(width),),
                lambda _, a: sr.softmax(a),
                lambda t, a: t.softmax(a, -1),
            )
            for width in (10, 64, 197, 1000, 4096)
        ),
    ]


def _add_product(_: Any, total: Any, a: Any, b: Any) -> Any:
    total += a @ b
    return total


def _products(sizes: Sizes) -> list[Workload]:
    pair = sizes.matrix, sizes.matrix
    return [
        Workload("dot", "compute", pair, *[lambda _, a, b: a @ b] * 3),
        Workload(
            "dot of bfloat16",
            "compute",
            pair,
            *[lambda _, a, b: a @ b] * 2,
            dtypes=("bfloat16",) * 2,
        ),
        Workload(
            "dot of a lazy operand",
            "compute",
            pair,
            lambda _, a, b: op.relu(a) @ b,
            lambda _, a, b: a.relu() @ b,
        ),
        Workload(
            "dot of float16 and float32",
            "compute",
            pair,
            lambda _, a, b: a @ b,
            lambda _, a, b: a.float() @ b,
            dtypes=("float16", "float32"),
        ),
        Workload(
            "float16 c += a @ b",
            "compute",
            (sizes.matrix, *pair),
            *[_add_product] * 2,
            dtypes=("float16",) * 3,
            in_place=True,
        ),
    ]


def _norms(sizes: Sizes) -> list[Workload]:
    rows, row = sizes.rows(4096), (4096,)
    x, channels = sizes.planes(56), (sizes.channels,)
    return [
        Workload(
            "layer_norm, rows of 4096",
            "single",
            (rows, row, row),
            lambda _, v, w, b: sr.layer_norm(v, w, b),
            lambda t, v, w, b: t.layer_norm(v, row, w, b),
        ),
        Workload(
            "bfloat16 rms_norm, rows of 4096",
            "single",
            (rows, row),
            lambda _, v, w: sr.rms_norm(v, w),
            lambda t, v, w: t.rms_norm(v, row, w, 1e-6),
            dtypes=("bfloat16",) * 2,
        ),
        Workload(
            "silu(group_norm(X))",
            "fused",
            (x, channels, channels),
            lambda _, v, w, b: op.silu(sr.group_norm(v, 8, w, b)),
            lambda t, v, w, b: t.nn.functional.silu(t.group_norm(v, 8, w, b)),
        ),
        Workload(
            "log_softmax, rows of 1000",
            "single",
            (sizes.rows(1000),),
            lambda _, a: sr.log_softmax(a),
            lambda t, a: t.log_softmax(a, -1),
        ),
    ]
