"""The layers' kernels at sizes with several tiles, parts, phases and segments."""

import itertools

import numpy as np
import pytest
from agreement import assert_within

import shadowref as sr
from shadowref.backends.cuda import sizes
from shadowref.casekit.bounds.evaluate import expected


def whole(*shape):
    """Whole numbers, whose sums are exact, so that one wrong term shows."""
    return sr.Tensor(np.random.default_rng(shape).integers(-3, 4, shape), np.float32)


def normal(*shape):
    return sr.Tensor(np.random.default_rng(shape).standard_normal(shape), np.float32)


@pytest.fixture(params=["cuda-sim", "cuda"])
def assert_right(request):
    if request.param == "cuda":
        request.getfixturevalue("real_gpu")

    def check(*expressions):
        found = sr.evaluate(*expressions, backend=request.param)
        for e, one in zip(expressions, found, strict=True):
            assert_within(one.numpy(), expected(e), request.param)

    return check


@pytest.mark.parametrize(
    ("rows", "terms", "columns"),
    [(1, 5000, 3), (8, 70, 130), (9, 33, 65), (130, 700, 67), (2, 40_000, 1)],
)
def test_products(assert_right, rows, terms, columns):
    x, w = whole(rows, terms), whole(columns, terms)
    assert_right(sr.implicit_dot(x + 1, (w + 1).T))
    assert_right(sr.implicit_dot((x.T.eval() + 1).T, w.T.eval() + 1))


@pytest.mark.parametrize(
    ("stride", "dilation", "size"),
    list(itertools.product([1, 2, 3, 4, 6], [1, 2, 3, 4], [1, 2, 5])),
)
def test_every_phase_of_a_transposed_convolution(assert_right, stride, dilation, size):
    steps = {"stride": (stride, 2), "dilation": (dilation, 1), "groups": 2}
    x, w = whole(2, 6, 4, 5), whole(6, 5, size, 3)
    assert_right(sr.conv_transpose(x, w, whole(10), padding=1, **steps))


@pytest.mark.parametrize(
    ("image", "filters", "options"),
    [
        ((1, 70, 7, 7), (67, 70, 3, 3), {"padding": 1}),
        ((3, 8, 13, 11), (10, 4, 3, 2), {"stride": 2, "groups": 2, "padding": 2}),
        ((5, 3, 30, 30), (6, 1, 5, 5), {"groups": 3, "dilation": 2}),
        ((1, 101, 6, 7), (2, 101, 4, 4), {"padding": 1}),
        ((1, 2, 6, 7), (101, 2, 4, 4), {"stride": 2}),
        ((2, 5, 4, 5, 6), (4, 5, 2, 3, 2), {"stride": (1, 2, 3), "padding": 1}),
    ],
)
def test_convolutions_and_their_gradients(assert_right, image, filters, options):
    x, w = whole(*image), whole(*filters)
    y = sr.conv(x, w, whole(len(w)), **options)
    assert_right(sr.op.relu(y), *sr.grad(y, [x, w], whole(*y.shape)))


@pytest.mark.parametrize("causal", [False, "lower_right"])
@pytest.mark.parametrize(
    ("queries", "keys", "depth", "width"),
    [(1, 700, 33, 130), (8, 67, 8, 8), (70, 400, 17, 65), (300, 130, 130, 3)],
)
def test_attention_and_its_gradients(assert_right, queries, keys, depth, width, causal):
    q, k = normal(1, 2, queries, depth), normal(1, 1, keys, depth)
    v = normal(2, 1, keys, width)[1:]
    y = sr.attention(q, k, v, causal=causal)
    assert_right(y, *sr.grad(y, [q, k, v], normal(1, *y.shape)[0]))


@pytest.mark.parametrize("dtype", ["float32", "float16", "bfloat16"])
@pytest.mark.parametrize(
    ("rows", "columns"), [(70, 250), (250, 30), (30, 70), (9, 130)]
)
def test_every_shape_of_tile(assert_right, monkeypatch, rows, columns, dtype):
    monkeypatch.setattr(sizes, "min_large_product", 0)
    x, w = (sr.tcast(whole(n, 37), dtype) for n in (rows, columns))
    assert_right(sr.implicit_dot(x, w.T))


@pytest.mark.parametrize("dtype", ["float32", "float16", "bfloat16"])
def test_convolutions_in_large_tiles(assert_right, monkeypatch, dtype):
    monkeypatch.setattr(sizes, "min_large_product", 0)
    shapes = (2, 66, 13, 9), (70, 66, 3, 2), (2, 70, 7, 5)
    x, w, g = (sr.tcast(whole(*shape), dtype).eval() for shape in shapes)
    y = sr.conv(x, w, stride=2, padding=1)
    assert_right(y, *sr.grad(y, [x, w], g))


@pytest.mark.parametrize("dtype", ["float16", "bfloat16"])
@pytest.mark.parametrize(
    ("queries", "keys", "depth", "width"),
    [(150, 400, 40, 64), (70, 131, 128, 136), (130, 70, 72, 8), (17, 9, 5, 3)],
)
def test_attention_in_16_bits(assert_right, queries, keys, depth, width, dtype):
    shapes = (2, queries, depth), (1, keys, depth), (1, 1, keys, width)
    q, k, v = (sr.tcast(normal(*shape), dtype).eval() for shape in shapes)
    for options in {}, {"causal": True}, {"softcap": 2.0, "causal": True, "window": 90}:
        assert_right(sr.attention(q, k, v[0], **options))
    y = sr.attention(q, k, v[0], normal(queries, keys).numpy() > 0)
    assert_right(y, *sr.grad(y, [q, k], sr.tcast(normal(*y.shape), dtype).eval()))


def test_heads_that_share_their_keys_are_cut_among_blocks(assert_right):
    q, (k, v) = normal(1, 10, 70, 4), normal(2, 1, 2, 80, 4)
    y = sr.attention(q, k, v, causal=True)
    assert_right(*sr.grad(y, [k, v], normal(1, *y.shape)[0]))


@pytest.mark.parametrize(
    ("queries", "dtype"), [(2, "float32"), (70, "float32"), (70, "bfloat16")]
)
def test_a_hidden_key_may_hold_anything(assert_right, queries, dtype):
    q, (k, v) = normal(2, 1, queries, 8), normal(2, 2, 1, 500, 8)
    mask = np.arange(500) % 7 > 0
    for x in k.numpy(), v.numpy():
        x[:, :, ~mask], x[1, :, 333:] = np.inf, np.nan
    options = {"causal": "lower_right", "window": 200, "lengths": [500, 333]}
    y = sr.attention(*(sr.tcast(x, dtype) for x in (q, k, v)), mask, **options)
    assert np.isfinite(expected(y).value).all()
    assert_right(y)


def test_rows_that_are_cut_into_segments(assert_right):
    x, w, b = normal(2, 4, 71, 73) + 3, normal(4), normal(4)
    y, rows = sr.group_norm(x, 2, w, b), x.reshape(2, -1)
    assert_right(y, *sr.grad(y, [x, w, b], normal(1, *y.shape)[0]))
    assert_right(sr.rms_norm(rows), sr.softmax(rows), sr.log_softmax(rows))
    assert_right(sr.logsumexp(rows), sr.cross_entropy(rows, [7, 20_000]))


@pytest.mark.parametrize("shape", [(700, 3), (5, 300), (3, 1024), (2, 5000)])
def test_sorts_of_many_runs_in_a_block_and_of_many_blocks(assert_right, shape):
    x = whole(*shape)  # with many ties, whose order must be kept
    assert_right(sr.sort(x), sr.argsort(-x), *sr.top_k(x, 3))


@pytest.mark.parametrize("dtype", ["float32", "bfloat16"])
@pytest.mark.parametrize("shape", [(70, 24), (300, 1032), (3, 8008), (1, 20_008)])
def test_rows_of_whole_packs(assert_right, shape, dtype):
    x, w = (sr.tcast(normal(*s) + 3, dtype).eval() for s in (shape, shape[1:]))
    y = sr.layer_norm(x, w, w)
    assert_right(y * w, sr.rms_norm(x, w), sr.log_softmax(x), *sr.grad(y, [x, w], x))


@pytest.mark.parametrize("row", [[1e200, 2e200, 4e200], [1e200 / 3] * 7])
def test_a_variance_that_overflows_gives_zeros_as_on_the_cpu(fast_backend, row):
    assert not sr.layer_norm(np.array([row])).numpy(fast_backend).any()


def test_large_tiles_of_integers_with_indices_of_64_bits(assert_right):
    x, w = (sr.tcast(whole(n, 19), "int32") for n in (70, 250))
    with sizes.scaled_down(wide=True):
        assert_right(x @ w.T)
