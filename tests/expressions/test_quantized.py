"""Quantised products and caches, beside their definitions in NumPy."""

import numpy as np
import pytest
from hypothesis import strategies as st
from properties import for_all

import shadowref as sr
from shadowref.backends.cpu.sizes import scaled_down

FOUR_BITS = ["int4", "uint4", "float4_e2m1fn"]
FORMATS = [
    *FOUR_BITS,
    "int8",
    "uint8",
    "float8_e4m3fn",
    "float8_e5m2",
    "float8_e4m3fnuz",
]
RNG = np.random.default_rng(0)


@pytest.mark.parametrize("format", FORMATS)
def test_a_product_with_codes_is_exact_on_small_numbers(format):
    """Every sum is a multiple of 1/8 below 2**21, which float32 holds."""
    rows = st.sampled_from([1, 2, 4, 5, 13])
    blocks = st.sampled_from([None, 4, 8, 16, 24, 32, 128, 256])
    extents = st.tuples(rows, st.integers(1, 300), st.integers(1, 70), blocks)

    @for_all(st.tuples(extents, *[st.booleans()] * 3), examples=40)
    def _(drawn):
        (m, half, n, block), is_packed, has_zero, is_small = drawn
        k, rng = 2 * half, np.random.default_rng(half)
        x = rng.integers(-3, 4, (m, k)).astype(np.float32)
        codes = rng.integers(0 if "u" in format[0] else -6, 7, (n, k)).astype(format)
        scale = rng.choice(np.float16([0.25, 1, 1.5]), (n, -(-k // (block or k))))
        zero = rng.integers(7, size=scale.shape).astype(np.int8) * has_zero
        each = np.arange(k) // (block or k)
        expected = x @ ((codes.astype(float) - zero[:, each]) * scale[:, each]).T
        if is_packed and format in FOUR_BITS:
            codes = sr.unpack_bits(sr.pack_bits(codes).eval(), format)
        e = sr.scaled_matmul(
            x,
            codes,
            None,
            scale,
            rhs_zero_point=zero if has_zero else None,
            rhs_block=block,
        )
        with scaled_down(16 if is_small else 2048):
            np.testing.assert_array_equal(e.numpy("cython"), expected)


@pytest.mark.parametrize("rows", [1, 9])
@pytest.mark.parametrize("format", [*FORMATS, "float8_e5m2fnuz"])
def test_a_product_decodes_every_code(format, rows):
    count = 16 if format in FOUR_BITS else 256
    codes = np.zeros((count, 8), np.uint8)
    codes[:, 5] = np.arange(count)
    found = sr.scaled_matmul(np.ones((rows, 8), np.float32), codes.view(format))
    expected = codes[:, 5].view(format).astype(np.float32)
    np.testing.assert_array_equal(found.numpy("cython")[-1], expected)


def test_the_formula_written_out_runs_on_the_same_kernel():
    packed, scale = np.zeros((64, 32), np.uint8), np.ones((64, 2), np.float16)
    codes, x = sr.unpack_bits(packed, "int4"), sr.ones((1, 64), "float32")
    named = sr.scaled_matmul(x, codes, rhs_scale=scale, rhs_block=32)
    written = x @ sr.dequantize(codes, scale, block=32).T
    for e in named, written:
        assert "scaled_matmul" in sr.make_plan(e).steps["lower"]


def softmax_of(q, k, v, softcap=None):
    scores = k @ q / np.sqrt(len(q))
    powers = np.exp(softcap * np.tanh(scores / softcap) if softcap else scores)
    return powers @ v / powers.sum()


@pytest.mark.parametrize("queries", [1, 6])
@pytest.mark.parametrize(("window", "softcap"), [(None, None), (700, 2.0), (3, None)])
def test_a_long_cache_is_read_up_to_each_length(queries, window, softcap, fast_backend):
    q, (k, v) = RNG.normal(size=(2, 2, queries, 4)), RNG.normal(size=(2, 2, 1, 3000, 4))
    lengths, expected = [2500, 7], np.empty_like(q)
    for b, h, t in np.ndindex(q.shape[:3]):
        end = lengths[b] - queries + t + 1
        seen = slice(max(end - (window or end), 0), end)
        expected[b, h, t] = softmax_of(
            q[b, h, t], k[b, 0, seen], v[b, 0, seen], softcap
        )
        k[b, :, lengths[b] :] = v[b, :, lengths[b] :] = np.nan
    options = {"causal": "lower_right", "window": window, "softcap": softcap}
    order = RNG.permutation(60)
    pages = [x.reshape(60, 1, 100, 4)[np.argsort(order)] for x in (k, v)]
    for e in (
        sr.attention(q, k, v, lengths=lengths, **options),
        sr.paged_attention(q, *pages, order.reshape(2, 30), lengths, **options),
    ):
        np.testing.assert_allclose(e.numpy(fast_backend), expected, atol=1e-12)


def test_one_recording_serves_every_length_and_refuses_a_bad_one():
    (k, v), q = RNG.normal(size=(2, 1, 1, 40, 4)), np.ones((1, 1, 1, 4))
    keys, values = sr.Tensor(k), sr.Tensor(v)

    @sr.compile
    def step(q, lengths):
        return sr.attention(q, keys, values, lengths=lengths)

    for n in range(1, 41):
        expected = softmax_of(q[0, 0, 0], k[0, 0, :n], v[0, 0, :n])
        np.testing.assert_allclose(step(q, np.array([n])).ravel(), expected)
    assert step.cache_info().replays >= 38
    with pytest.raises(IndexError, match="lengths"):
        step(q, np.array([41]))


X, CODES, HEADS = np.ones((2, 4)), np.ones((2, 4), np.int8), np.ones((1, 1, 2, 4))


@pytest.mark.parametrize(
    ("call", "words"),
    [
        (lambda: sr.dequantize(CODES, X, block=2), "an element for each block"),
        (lambda: sr.dequantize(CODES, X, block=0), "block"),
        (lambda: sr.dequantize(CODES, X, CODES[0]), "zero_point has shape"),
        (lambda: sr.dequantize(CODES, 1, dtype="int32"), "dtype must be a float"),
        (lambda: sr.quantize(X, 1, dtype="float32"), "at most 16 bits"),
        (lambda: sr.scaled_matmul(X, CODES.T), "a row for each output"),
        (lambda: sr.scaled_matmul(X, CODES, rhs_block=2), "needs rhs_scale"),
        (lambda: sr.scaled_matmul(X, CODES, None, X.T), "rhs_scale has shape"),
        (lambda: sr.pack_bits(CODES), "int4, uint4 or float4_e2m1fn"),
        (lambda: sr.unpack_bits(CODES, "int4"), "view"),
        (lambda: sr.rope(X, X, X), "pass the first half"),
        (lambda: sr.attention(X, X, X, window=1), "causal"),
        (lambda: sr.attention(X, X, X, causal=True, window=0), "window"),
        (lambda: sr.attention(X, X, X, softcap=0), "softcap"),
        (lambda: sr.attention(X, X, X, lengths=1.0), "lengths"),
        (lambda: sr.paged_attention(HEADS, HEADS, HEADS, [[0.0]], [1]), "table"),
    ],
)
def test_bad_arguments_are_named(call, words):
    with pytest.raises((TypeError, ValueError), match=words):
        call()


def test_a_quantised_product_has_gradients_for_its_rows_and_scales(backend):
    x, scale = sr.Tensor(np.float32([[1, 2, 3]])), sr.Tensor(np.float32([[0.5, 2]]))
    loss = sr.scaled_matmul(x, np.int8([[4, 5, -6]]), None, scale, rhs_block=2).sum()
    found = [g.numpy(backend).tolist() for g in sr.grad(loss, [x, scale])]
    assert found == [[[2, 2.5, -12]], [[14, -18]]]


def test_a_gradient_passes_quantize_except_where_it_saturates():
    x = sr.Tensor(np.float32([1.1, 1e4]))
    again = sr.dequantize(sr.quantize(x, 0.5, dtype="float8_e4m3fn"), 0.5)
    assert sr.grad(again.sum(), x).tolist() == [1, 0]


@pytest.mark.parametrize("wrap", [sr.Tensor, sr.constant])
def test_a_quantised_table_is_never_stored_as_floats(wrap):
    packed, scale = np.ones((4096, 512), np.uint8), np.ones((4096, 32), np.float16)
    table = sr.dequantize(sr.unpack_bits(wrap(packed), "int4"), wrap(scale), block=32)
    for rows in 1, 9:
        e = table[sr.Tensor(np.arange(rows))] @ table.T
        assert (e.numpy("cython") == 512).all()
        assert sr.make_plan(e).temporary_bytes < packed.nbytes / 8


@pytest.mark.parametrize("format", ["float8_e4m3fn", "float4_e2m1fn", "int4"])
def test_a_block_of_zeros_comes_back_from_a_scale_of_0(format, backend):
    x, scale = np.float32([[0, 0], [0, 3]]), np.float32([[0], [1]])
    codes = sr.quantize(x, scale, dtype=format)
    assert sr.dequantize(codes, scale).numpy(backend).tolist() == x.tolist()


@pytest.mark.parametrize("zero_point", [7.9, np.float32([7.9])])
def test_a_zero_point_that_is_no_code_is_refused(zero_point):
    with pytest.raises(sr.DTypeError, match="zero_point is a code"):
        sr.quantize([3.0], [1.0], zero_point, dtype="uint4")
