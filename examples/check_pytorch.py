"""Check PyTorch's CPU kernels. All of these pass.

Run ``python -m examples.check_pytorch``.
"""

import torch
from torch import Tensor
from torch.nn import functional

import shadowref as sr
from shadowref import testing

Pair = tuple[int, int]


def pooling_layer(src: Tensor, info: sr.PoolingLayerInfo) -> Tensor:
    steps = info.pad_stride_info
    pads = (steps.pad_y, steps.pad_x)
    for (before, after), size in zip(pads, info.pool_size, strict=True):
        if before != after or before > size // 2:
            # Counted in the report, where any other exception would be a failure.
            raise testing.Unsupported("pads must be equal, and at most half a window")
    window = {
        "kernel_size": info.pool_size,
        "stride": (steps.stride_y, steps.stride_x),
        "padding": (steps.pad_y[0], steps.pad_x[0]),
        "ceil_mode": steps.round == "CEIL",
    }
    if info.pool_type == "MAX":
        return functional.max_pool2d(src, **window)
    count_padding = not info.exclude_padding
    return functional.avg_pool2d(src, **window, count_include_pad=count_padding)


def pooling_layer_grad(src: Tensor, grad: Tensor, info: sr.PoolingLayerInfo) -> Tensor:
    src = src.detach().requires_grad_()
    return torch.autograd.grad(pooling_layer(src, info), src, grad)[0]


def unfold(img: Tensor, psize: Pair, pstride: Pair, pdilate: Pair) -> Tensor:
    columns = functional.unfold(img, psize, dilation=pdilate, stride=pstride)
    # PyTorch gives a matrix for each image; mshadow sets them side by side.
    return columns.transpose(0, 1).flatten(1)


def fold(
    mat: Tensor, imshape: tuple[int, ...], psize: Pair, pstride: Pair, pdilate: Pair
) -> Tensor:
    channels, height, width = imshape[-3:]
    images = torch.Size(imshape[:-3]).numel()
    columns = mat.unflatten(1, (images, -1)).transpose(0, 1)
    result = functional.fold(columns, (height, width), psize, pdilate, 0, pstride)
    return result.reshape(*imshape[:-3], channels, height, width)


def softmax(src: Tensor) -> Tensor:
    return torch.softmax(src, dim=-1)


def matmul(lhs: Tensor, rhs: Tensor) -> Tensor:
    return lhs @ rhs


def sum_along(src: Tensor, axis: int) -> Tensor:
    return src.sum(axis)


def argmax(src: Tensor, axis: int) -> Tensor:
    return src.argmax(axis)


def embedding(index: Tensor, src: Tensor) -> Tensor:
    return functional.embedding(index.long(), src)


MAX = {"pool_type": "MAX", "ndim": 4}
AVG = {"pool_type": "AVG", "ndim": 4}
#: For each kernel: the function to check, its spec, and the pins that narrow the spec.
KERNELS = {
    "max_pool2d": (pooling_layer, "pooling_layer", MAX),
    "avg_pool2d": (pooling_layer, "pooling_layer", AVG),
    # Of several NaNs in a window, PyTorch sends the gradient to the last. We pick
    # the first, and neither is wrong.
    "max_pool2d backward": (
        pooling_layer_grad,
        "pooling_layer_grad",
        {**MAX, "values": "no-nan"},
    ),
    "avg_pool2d backward": (pooling_layer_grad, "pooling_layer_grad", AVG),
    "unfold": (unfold, "unpack_patch2col", {"ndim": 4}),
    "fold": (fold, "pack_col2patch", {}),
    "softmax": (softmax, "softmax", {}),
    "matmul": (matmul, "dot", {}),
    "sum": (sum_along, "reduce_with_axis", {"reducer": "sum"}),
    "argmax": (
        argmax,
        "reduce_with_axis",
        {"reducer": "maximum", "return_index": True},
    ),
    "embedding": (embedding, "take", {}),
}


def check_kernel(name: str, seed: int = 0, examples: int = 200) -> testing.Report:
    torch.set_num_threads(1)  # on a busy machine, threads slow small cases down
    impl, spec, pins = KERNELS[name]
    return testing.check(
        impl,
        spec,
        dtype="float32",
        convert=torch.tensor,
        seed=seed,
        max_examples=examples,
        **pins,
    )


def main() -> None:
    for name in KERNELS:
        report = check_kernel(name)
        print(f"{name}: {report.examples} passed, {report.unsupported} unsupported")


if __name__ == "__main__":
    main()
