"""The layers: what fuses with them, what they refuse, and how much memory they take."""

import numpy as np
import pytest
from agreement import assert_evaluates, assert_within

import shadowref as sr
from shadowref import op
from shadowref.backends.cpu.sizes import scaled_down
from shadowref.casekit.bounds.evaluate import expected


def floats(*shape, dtype="f4"):
    return sr.Tensor(np.random.default_rng(shape).normal(size=shape), dtype)


X, W, C = floats(2, 4, 5, 6), floats(4, 4, 3, 3), floats(4)
LAYERS = {
    "conv": lambda x: sr.conv(x, W, C, padding=1),
    "depthwise": lambda x: sr.conv(x, W[:, :1], padding=1, groups=4),
    "layer_norm": lambda x: sr.layer_norm(x, floats(6), floats(6)),
    "rms_norm": sr.rms_norm,
    "group_norm": lambda x: sr.group_norm(x, 2, C),
    "log_softmax": sr.log_softmax,
    "logsumexp": sr.logsumexp,
    "attention": lambda x: sr.attention(x, x[:, :2], X[:, 2:], causal=True),
}


@pytest.mark.parametrize("name", LAYERS)
def test_maps_before_and_after_share_a_layers_pass(name, fast_backend):
    inner = LAYERS[name](X * 2 + 1)
    e = (inner * op.sigmoid(inner) + floats(*inner.shape)).astype("float16")
    assert sr.make_plan(e).num_passes == 1
    assert_evaluates(e, fast_backend, block=3)


def test_a_trained_batch_norm_joins_the_convolution_before_it(fast_backend):
    normed = sr.batch_norm(LAYERS["conv"](X), C, C, mean=C, var=abs(C))
    e = sr.conv(op.relu(normed + X), W)
    plan = str(sr.make_plan(e))
    assert "conv" in next(
        line for line in plan.splitlines() if "relu" in line.split(": ")[-1].split(", ")
    )
    assert_evaluates(e, fast_backend, block=5)


def test_a_layer_that_is_read_elsewhere_too_is_stored(fast_backend):
    h = sr.layer_norm(X)
    for e in (
        op.relu(h) + sr.mirror(h),
        h[:1] + h,
        sr.rms_norm(X) + h,
        h.sum(-1)[..., None] + X,
    ):
        assert sr.make_plan(e).num_passes >= 2
        assert_evaluates(e, fast_backend, block=4)
    both = sr.evaluate(h, op.relu(h), backend=fast_backend)
    assert_within(both[0].numpy(), expected(h), "the layer")
    assert np.array_equal(both[1], np.maximum(both[0].numpy(), 0))


@pytest.mark.parametrize("name", ["conv", "layer_norm", "attention"])
@pytest.mark.parametrize("source", ["itself", "another"])
def test_a_layer_is_added_to_a_strided_destination(name, source, backend):
    target = sr.Tensor(np.asfortranarray(X.numpy() + 1))
    layer = LAYERS[name](target if source == "itself" else X)
    wanted = expected(target + layer)
    with sr.use_backend(backend), scaled_down(4):
        target += layer
    assert_within(target.numpy(), wanted, backend)


def test_a_bad_label_leaves_the_destination_untouched(backend):
    out = sr.Tensor.full(2, 7)
    with pytest.raises(IndexError, match="cross_entropy: label holds 3"):
        (sr.cross_entropy(floats(2, 3), [-1, 3], ignore_index=-1) * 2).eval(
            backend, out=out
        )
    assert out.tolist() == [7, 7]


@pytest.mark.parametrize("queries", [1, 40])
@pytest.mark.parametrize("how", ["mask", "causal"])
def test_a_masked_key_has_no_effect(queries, how, backend):
    q, k, v = np.zeros((queries, 2)), np.zeros((41, 2)), np.full((41, 3), 2.0)
    k[40], v[40] = np.nan, [np.nan, np.inf, -np.inf]
    options = {"causal": True} if how == "causal" else {"mask": np.arange(41) < 40}
    np.testing.assert_allclose(
        sr.attention(q, k, v, **options).numpy(backend), 2, 1e-14
    )


@pytest.mark.parametrize("n", [4096, 20_000])
def test_a_norm_far_from_zero_keeps_its_digits(n, fast_backend):
    row = np.resize(np.float32([40000, 40001, 40002, 40003]), n)
    last = sr.layer_norm(row).numpy(fast_backend)[-1]
    assert last == pytest.approx(1.5 / np.sqrt(1.25 + 1e-5), rel=1e-6)


def test_results_do_not_depend_on_the_number_of_threads():
    x, before = floats(3, 32, 40, 40), sr.get_num_threads()
    layers = (
        sr.conv(x, floats(64, 32, 3, 3)),
        sr.attention(x, x, x),
        sr.group_norm(x, 2),
    )
    try:
        results = []
        for threads in 1, 3:
            sr.set_num_threads(threads)
            results.append([e.numpy("cython").tobytes() for e in layers])
    finally:
        sr.set_num_threads(before)
    assert results[0] == results[1]


def test_neither_patches_nor_scores_are_stored():
    images, tokens = sr.Tensor.zeros((8, 64, 56, 56)), sr.Tensor.zeros((2, 8192, 64))
    assert sr.make_plan(sr.conv(images, floats(64, 64, 3, 3))).temporary_bytes == 0
    assert sr.make_plan(sr.attention(tokens, tokens, tokens)).temporary_bytes == 0


def test_explain_lists_all_that_an_element_depends_on():
    rows = floats(2, 3)
    both = sr.layer_norm(rows) + sr.mirror(sr.layer_norm(rows))
    assert sorted(both.explain(1, 0).reads[rows]) == [(1, 0), (1, 1), (1, 2)]


@pytest.mark.parametrize(
    ("misuse", "error", "message"),
    [
        (
            lambda: sr.conv(X, W[:, :3]),
            sr.ShapeError,
            r"has 4 channels.*channels / groups",
        ),
        (lambda: sr.conv(X, W[:3, :2], groups=2), sr.ShapeError, "divide both"),
        (
            lambda: sr.conv(X, W, C[:3]),
            sr.ShapeError,
            r"bias has shape \(3,\), not \(4,\)",
        ),
        (lambda: sr.conv(X, W[0, 0]), sr.ShapeError, "weight has shape"),
        (lambda: sr.conv(X[0, 0], W), sr.ShapeError, "src has shape"),
        (
            lambda: sr.conv(X, W, dilation=3),
            sr.ShapeError,
            r"spans \(7, 7\).*only \(5, 6\)",
        ),
        (
            lambda: sr.conv(X, W, stride=(1, 1, 1)),
            sr.ShapeError,
            "each of the 2 spatial",
        ),
        (lambda: sr.conv(X, W, padding=((1, 2, 3), 0)), sr.ShapeError, "before, after"),
        (
            lambda: sr.conv(X, W, padding=-1),
            sr.ShapeError,
            "padding=-1 must be at least 0",
        ),
        (
            lambda: sr.conv(X, W, padding="same"),
            TypeError,
            "padding='same' takes integers",
        ),
        (lambda: sr.conv(X > 0, W > 0), sr.DTypeError, "bool"),
        (lambda: sr.conv_transpose(X, W[:3]), sr.ShapeError, "src has 4 channels"),
        (
            lambda: sr.conv_transpose(X, W, padding=4),
            sr.ShapeError,
            "cut off the output",
        ),
        (lambda: sr.max_pool(X[0, 0], 2), sr.ShapeError, "A tuple of 1 to 3"),
        (lambda: sr.max_pool(X[..., :0], 1), sr.ShapeError, "must not be empty"),
        (lambda: sr.avg_pool(X.astype(int), 2), sr.DTypeError, "must hold floats"),
        (lambda: sr.adaptive_avg_pool(X, (0, 1)), sr.ShapeError, "output_size"),
        (
            lambda: sr.layer_norm(X, C),
            sr.ShapeError,
            r"weight has shape \(4,\), not \(6,\)",
        ),
        (lambda: sr.rms_norm(X, eps=-1), ValueError, "eps=-1"),
        (lambda: sr.group_norm(X, 3), sr.ShapeError, "must divide the 4 channels"),
        (lambda: sr.batch_norm(C), sr.ShapeError, "batch, channels"),
        (lambda: sr.log_softmax(X, 4), sr.ShapeError, "axis=4"),
        (lambda: sr.cross_entropy(X, C), sr.ShapeError, r"not \(2, 4, 5\)"),
        (
            lambda: sr.attention(X, X[..., :5], X),
            sr.ShapeError,
            r"needs \(2, G, S, 6\)",
        ),
        (
            lambda: sr.attention(X, X[:, :3], X[:, :3]),
            sr.ShapeError,
            "must divide q's 4",
        ),
        (lambda: sr.attention(X, X, X[:, :, :4]), sr.ShapeError, r"\(2, 4, 5, E\)"),
        (lambda: sr.attention(X, X, X, C > 0), sr.ShapeError, r"\(2, 4, 5, 5\)"),
        (lambda: sr.attention(X, X, X, np.ones(5, int)), sr.DTypeError, "mask != 0"),
        (lambda: sr.attention(X, X, X, causal="upper"), ValueError, "lower_right"),
    ],
)
def test_refusals(misuse, error, message):
    with pytest.raises(error, match=message):
        misuse()


def test_a_norms_last_step_keeps_the_bits_of_its_three_maps():
    x, by_channel = floats(2, 3, 40, 40), floats(3, 3, 1, 1).numpy()
    centre, scale, shift = by_channel
    found = ((x - centre) * scale + shift).numpy("cython")
    assert np.array_equal(found, (x.numpy() - centre) * scale + shift)


def test_a_vast_ignore_index_is_not_cut_short(backend):
    loss = sr.cross_entropy(np.zeros((2, 4)), [2, 2**32 + 2], ignore_index=2**32 + 2)
    assert loss.numpy(backend) == pytest.approx([np.log(4), 0])
