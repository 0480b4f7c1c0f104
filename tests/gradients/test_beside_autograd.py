"""``grad`` against ``torch.autograd``, on small integers, which tie and hit kinks."""

import numpy as np
import pytest
from hypothesis import strategies as st
from hypothesis.extra.numpy import arrays
from properties import for_all

import shadowref as sr
from shadowref import op

torch = pytest.importorskip("torch")
F = torch.nn.functional

SHAPE = (2, 4, 4, 6)
LABELS, KEEP = np.array([[[0, 5, -1, 2]] * 4] * 2), np.tri(4, k=-1, dtype=bool)
MAX_LAYER = sr.PoolingLayerInfo("MAX", 3, sr.PadStrideInfo(2, 2, 1, 1, "CEIL"))
#: Each takes two arrays of ``SHAPE``: in shadowref, and then in PyTorch.
STEPS = {
    "relu": (lambda a, b: op.relu(a - b), lambda a, b: (a - b).relu()),
    "abs": (lambda a, b: abs(a) * b, lambda a, b: abs(a) * b),
    "maximum": (op.maximum, torch.maximum),
    "minimum": (lambda a, b: op.minimum(a, b[0]), lambda a, b: torch.minimum(a, b[0])),
    "clip": (
        lambda a, b: a.clip(-1, 1) + op.clip(b, 0, 2),
        lambda a, b: a.clamp(-1, 1) + b.clamp(0, 2),
    ),
    "clip at an array": (lambda a, b: a.clip(b), lambda a, b: a.clamp(b)),
    "where": (
        lambda a, b: op.where(a > b, a, b * 2),
        lambda a, b: torch.where(a > b, a, b * 2),
    ),
    "powers": (lambda a, b: a**2 + b**0 + a**1 + b**3,) * 2,
    "remainder": (lambda a, b: a % (b * b + 1),) * 2,
    "max": (
        lambda a, b: a.max((0, 3), keepdims=True) * b,
        lambda a, b: a.amax((0, 3), True) * b,
    ),
    "min": (lambda a, b: a.min() * b,) * 2,
    "mshadow's max": (
        lambda a, b: sr.reduce_keepdim(a, "maximum", 1) + b,
        lambda a, b: a.amax(1, True) + b,
    ),
    "std": (
        lambda a, b: a.std(0) + b.var(3, keepdims=True),
        lambda a, b: a.std(0, correction=0) + b.var(3, correction=0, keepdim=True),
    ),
    "pool": (
        lambda a, b: sr.pool(a, "maximum", 3, 1),
        lambda a, b: F.max_pool2d(a, 3, 1),
    ),
    "pool by quads": (lambda a, b: sr.max_pool(a, 2), lambda a, b: F.max_pool2d(a, 2)),
    "min pool": (
        lambda a, b: sr.pool(a, "minimum", 2, 1),
        lambda a, b: -F.max_pool2d(-a, 2, 1),
    ),
    "chpool": (
        lambda a, b: sr.chpool(a, "maximum", 3),
        lambda a, b: F.max_pool3d(a, (3, 1, 1), 1, (1, 0, 0)),
    ),
    "3-D pool": (
        lambda a, b: sr.max_pool(a, (2, 3, 2), 1),
        lambda a, b: F.max_pool3d(a, (2, 3, 2), 1),
    ),
    "dilated pool": (
        lambda a, b: sr.max_pool(a, 2, 1, padding=1, dilation=2),
        lambda a, b: F.max_pool2d(a, 2, 1, 1, 2),
    ),
    "pooling_layer": (
        lambda a, b: sr.pooling_layer(a, MAX_LAYER),
        lambda a, b: F.max_pool2d(a, 3, 2, 1, ceil_mode=True),
    ),
    "avg_pool": (
        lambda a, b: sr.avg_pool(
            a, 3, 2, padding=1, ceil_mode=True, count_include_pad=False
        ),
        lambda a, b: F.avg_pool2d(a, 3, 2, 1, True, False),
    ),
    "adaptive": (
        lambda a, b: sr.adaptive_avg_pool(a, (3, 7)),
        lambda a, b: F.adaptive_avg_pool2d(a, (3, 7)),
    ),
    "conv": (
        lambda a, b: sr.conv(
            a, b[:, :2, :3, :2], b[:, 0, 0, 0], stride=2, padding=1, groups=2
        ),
        lambda a, b: F.conv2d(a, b[:, :2, :3, :2], b[:, 0, 0, 0], 2, 1, groups=2),
    ),
    "conv_transpose": (
        lambda a, b: sr.conv_transpose(a, b.swapaxes(0, 1), stride=2, output_padding=1),
        lambda a, b: F.conv_transpose2d(
            a, b.swapaxes(0, 1), stride=2, output_padding=1
        ),
    ),
    "layer_norm": (
        lambda a, b: sr.layer_norm(a, b[0, 0, 0], b[1, 0, 0], eps=0.1),
        lambda a, b: F.layer_norm(a, [6], b[0, 0, 0], b[1, 0, 0], 0.1),
    ),
    "rms_norm": (
        lambda a, b: sr.rms_norm(a, b[0, 0, 0], eps=0.1),
        lambda a, b: F.rms_norm(a, [6], b[0, 0, 0], 0.1),
    ),
    "group_norm": (
        lambda a, b: sr.group_norm(a, 2, b[0, 0, :, 0], eps=0.1),
        lambda a, b: F.group_norm(a, 2, b[0, 0, :, 0], eps=0.1),
    ),
    "batch_norm": (
        lambda a, b: sr.batch_norm(a, b[0, 0, :, 0], eps=0.1),
        lambda a, b: F.batch_norm(a, None, None, b[0, 0, :, 0], training=True, eps=0.1),
    ),
    "softmax": (
        lambda a, b: sr.softmax(a, 1) + sr.log_softmax(b),
        lambda a, b: a.softmax(1) + b.log_softmax(-1),
    ),
    "cross_entropy": (
        lambda a, b: sr.cross_entropy(a, LABELS, ignore_index=-1) + sr.logsumexp(b),
        lambda a, b: (
            F.cross_entropy(
                a.movedim(-1, 1),
                torch.tensor(LABELS),
                ignore_index=-1,
                reduction="none",
            )
            + b.logsumexp(-1)
        ),
    ),
    "attention": (
        lambda a, b: sr.attention(a, b[:, :2], b[:, 2:], causal=True),
        lambda a, b: F.scaled_dot_product_attention(
            a, b[:, :2], b[:, 2:], is_causal=True, enable_gqa=True
        ),
    ),
    "attention with a query that sees no key": (
        lambda a, b: sr.attention(a, b, b, KEEP),
        lambda a, b: F.scaled_dot_product_attention(a, b, b, torch.tensor(KEEP)),
    ),
    "attention with a bias": (
        lambda a, b: sr.attention(a, b, b, a[0, :, :, :4]),
        lambda a, b: F.scaled_dot_product_attention(a, b, b, a[0, :, :, :4]),
    ),
    "indexing": (lambda a, b: (a * b)[:, [3, 0, 3], ::2] @ b[0, 0].mT,) * 2,
}
#: After these, two libraries still agree on every bit, and so on every tie.
EXACT = [
    "relu",
    "abs",
    "maximum",
    "minimum",
    "clip",
    "where",
    "max",
    "min",
    "remainder",
]
WHOLE_NUMBERS = arrays(
    np.float64, SHAPE, elements=st.sampled_from([0.0, 1.0, -1.0, 2.0, -2.0])
)


@pytest.mark.parametrize("name", STEPS)
def test_step_after_others(name):
    @for_all(
        WHOLE_NUMBERS,
        WHOLE_NUMBERS,
        st.lists(st.sampled_from(EXACT), max_size=2),
        examples=10,
    )
    def _(a, b, before):
        ours, theirs = (
            [sr.Tensor(x) for x in (a, b)],
            [torch.tensor(x, requires_grad=True) for x in (a, b)],
        )
        e, t = ours[0], theirs[0]
        for step in *before, name:
            e, t = STEPS[step][0](e, ours[1]), STEPS[step][1](t, theirs[1])
        seed = np.random.default_rng(0).standard_normal(e.shape)
        wanted = torch.autograd.grad(
            t, theirs, torch.tensor(seed), materialize_grads=True
        )
        for found, right in zip(
            sr.evaluate(*sr.grad(e, ours, seed)), wanted, strict=True
        ):
            np.testing.assert_allclose(found, right, 1e-9, 1e-9)
