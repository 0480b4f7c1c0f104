"""Convolutions, norms, losses and attention beside PyTorch."""

from typing import Any

from benchmarks.workload import Recipe, Shape, Workload, floats, named


def pair(name: str, inputs: Any, ours: Recipe, theirs: Recipe) -> Workload:
    """``theirs`` gets ``torch.nn.functional`` in place of the library."""
    return Workload(
        name,
        inputs,
        {"shadowref": ours, "torch": lambda t, *x: theirs(t.nn.functional, *x)},
    )


def conv(
    shape: Shape, filters: int, size: int, stride: int = 1, groups: int = 1
) -> Workload:
    options = {"stride": stride, "padding": size // 2, "groups": groups}
    kind = "depthwise" if groups > 1 else f"conv to {filters},"
    return pair(
        named(f"{kind} {size}x{size}/{stride} with bias and ReLU", shape),
        floats(shape, (filters, shape[1] // groups, size, size), (filters,)),
        lambda sr, x, w, b: sr.op.relu(sr.conv(x, w, b, **options)),
        lambda f, x, w, b: f.conv2d(x, w, b, **options).relu_(),
    )


def row_norms(shape: Shape) -> list[Workload]:
    return [
        pair(
            named("layer_norm", shape),
            floats(shape, shape[-1:], shape[-1:]),
            lambda sr, x, w, b: sr.layer_norm(x, w, b),
            lambda f, x, w, b: f.layer_norm(x, w.shape, w, b),
        ),
        pair(
            named("rms_norm", shape),
            floats(shape, shape[-1:]),
            lambda sr, x, w: sr.rms_norm(x, w),
            lambda f, x, w: f.rms_norm(x, w.shape, w, 1e-6),
        ),
    ]


def image_norms(shape: Shape) -> list[Workload]:
    inputs = floats(shape, shape[1:2], shape[1:2])
    return [
        pair(
            named("group_norm of 32 groups", shape),
            inputs,
            lambda sr, x, w, b: sr.group_norm(x, 32, w, b),
            lambda f, x, w, b: f.group_norm(x, 32, w, b),
        ),
        pair(
            named("batch_norm in training", shape),
            inputs,
            lambda sr, x, w, b: sr.batch_norm(x, w, b),
            lambda f, x, w, b: f.batch_norm(x, None, None, w, b, training=True),
        ),
        pair(
            named("batch_norm with given statistics", shape),
            inputs,
            lambda sr, x, w, b: sr.batch_norm(x, w, b, mean=b, var=w * w),
            lambda f, x, w, b: f.batch_norm(x, b, w * w, w, b),
        ),
    ]


def swiglu(shape: Shape) -> Workload:
    return pair(
        named("SwiGLU", shape),
        floats(shape, shape),
        lambda sr, gate, up: sr.op.silu(gate) * up,
        lambda f, gate, up: f.silu(gate) * up,
    )


def linear(rows: int, inputs: int, outputs: int) -> Workload:
    return pair(
        named(f"linear to {outputs} with bias and GELU", (rows, inputs)),
        floats((rows, inputs), (outputs, inputs), (outputs,)),
        lambda sr, x, w, b: sr.op.gelu(x @ w.T + b),
        lambda f, x, w, b: f.gelu(f.linear(x, w, b)),
    )


def cross_entropy(rows: int, classes: int) -> Workload:
    return pair(
        named("cross_entropy", (rows, classes)),
        lambda rng: [*floats((rows, classes))(rng), rng.integers(classes, size=rows)],
        lambda sr, x, y: sr.cross_entropy(x, y),
        lambda f, x, y: f.cross_entropy(x, y, reduction="none"),
    )


def attention(heads: int, queries: int, keys: int, causal: bool) -> Workload:
    return pair(
        f"{'causal ' * causal}attention, {heads} heads of 64, {queries} by {keys}",
        floats((1, heads, queries, 64), *[(1, heads, keys, 64)] * 2),
        lambda sr, q, k, v: sr.attention(q, k, v, causal=causal),
        lambda f, q, k, v: f.scaled_dot_product_attention(
            q, k, v, is_causal=causal
        ).contiguous(),
    )


WORKLOADS = [
    conv((16, 64, 56, 56), 64, 3),
    conv((5, 250, 13, 15), 250, 3),
    conv((6, 3, 224, 224), 64, 7, stride=2),
    conv((6, 256, 28, 28), 128, 1),
    conv((8, 144, 56, 56), 144, 3, groups=144),
    *row_norms((9001, 896)),
    *row_norms((50_000, 100)),
    *image_norms((16, 128, 55, 57)),
    pair(
        "log_softmax, 8192x1000",
        floats((8192, 1000)),
        lambda sr, x: sr.log_softmax(x),
        lambda f, x: f.log_softmax(x, -1),
    ),
    swiglu((700, 5504)),
    linear(200, 768, 3072),
    linear(9001, 100, 400),
    cross_entropy(200, 50_257),
    cross_entropy(50_000, 100),
    attention(12, 900, 900, causal=True),
    attention(1, 8192, 8192, causal=False),
    attention(12, 1, 2000, causal=False),
]
