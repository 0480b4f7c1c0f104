"""The products that have loops of our own: thin ones, and stacks of small ones."""

import itertools

import numpy as np
import pytest

import shadowref as sr
from shadowref.backends.cpu import sizes

#: The same elements, as each kind of operand that a product treats apart.
FORMS = {
    "rows": sr.Tensor,
    "columns": lambda a: sr.Tensor(a.copy("F")),
    "reversed": lambda a: sr.Tensor(a[::-1, ::-1].copy()[::-1, ::-1]),
    "lazy": lambda a: -sr.Tensor(-a),
    "lazy columns": lambda a: (-sr.Tensor(-a.T.copy())).T,
}


def whole_numbers(*shapes):
    """Their sums are exact, in any order."""
    rng = np.random.default_rng(shapes[0])
    return [rng.integers(-2, 3, shape).astype(float) for shape in shapes]


@pytest.mark.parametrize("block", [1, 2, 2048])  # each has its own width of vector
@pytest.mark.parametrize("dtype", [sr.bfloat16, "float16", "float32", "float64"])
def test_thin_products(dtype, block):
    extents = (1, 131, 43), (5, 259, 70), (39, 140, 3), (9, 4200, 1)
    for rows, terms, columns in extents:
        a, b = whole_numbers((rows, terms), (terms, columns))
        wanted = (a @ b).astype(dtype)
        for left, right in itertools.product(FORMS, FORMS):
            e = FORMS[left](a.astype(dtype)) @ FORMS[right](b.astype(dtype))
            with sizes.scaled_down(block):
                found, rectified = e.numpy("cython"), sr.op.relu(e).numpy("cython")
            np.testing.assert_array_equal(found, wanted, f"{left} @ {right}")
            np.testing.assert_array_equal(rectified, np.maximum(wanted, 0))


@pytest.mark.parametrize("dtype", ["float16", "float32", "float64"])
@pytest.mark.parametrize("extents", [(6, 6, 6), (1, 48, 4), (48, 3, 17), (31, 48, 47)])
def test_stacks_of_small_products(extents, dtype):
    rows, terms, columns = extents
    a, b = whole_numbers((70, rows, terms), (70, terms, columns))
    a[3, 0, 0], b[5, -1, 0] = np.nan, np.nan  # neither may reach a neighbour
    wanted = np.einsum("sik,skj->sij", a, b)
    for order in "CF":
        e = sr.Tensor(a.astype(dtype, order)) @ b.astype(dtype, order)
        np.testing.assert_array_equal(e.numpy("cython"), wanted)


def test_a_long_thin_product_is_summed_in_parts():
    """Adding all 16,384 terms in 8 lanes would be over 200 ulp out."""
    x, w = np.full((3, 2**14), 0.1, "f4"), np.ones((8, 2**14), "f4")
    wanted = np.full((3, 8), x[0, 0] * 2**14)
    np.testing.assert_array_max_ulp((sr.Tensor(x) @ w.T).numpy("cython"), wanted, 64)


#: The dtype of the operands, that of the sums, and the operands' range.
NARROW = [
    (sr.bfloat16, "float32", 128),
    (np.int8, "int32", 128),
    (np.int8, "int8", 128),
]


@pytest.mark.parametrize("block", [1, 2, 4, 2048])
@pytest.mark.parametrize(("dtype", "wide", "limit"), NARROW)
def test_products_of_words(dtype, wide, limit, block):
    rng = np.random.default_rng(block)
    forms = FORMS | {"constant": sr.constant, "shifted": shifted}
    for rows, terms, columns in (1, 131, 43), (2, 64, 17), (15, 66, 70), (20, 141, 1):
        a = rng.integers(-limit, limit, (rows, terms))
        b = rng.integers(-limit, limit, (terms, columns))
        for left, right in itertools.product(forms, forms):
            x, w = forms[left](a.astype(dtype)), forms[right](b.astype(dtype))
            with sizes.scaled_down(block):
                found = sr.matmul(x, w, dtype=wide).numpy("cython")
            np.testing.assert_array_equal(
                found, (a @ b).astype(wide), f"{left} @ {right}"
            )


def shifted(a):
    """Its words do not start at multiples of 4 bytes."""
    return sr.Tensor(np.append(a[0, 0], a)[1:].reshape(a.shape))


@pytest.mark.parametrize("backend", sr.available_backends())
@pytest.mark.parametrize(("dtype", "wide", "limit"), NARROW)
def test_a_stack_of_products_is_summed_in_the_dtype_asked_for(
    dtype, wide, limit, backend
):
    rng = np.random.default_rng(0)
    a, b = (rng.integers(-limit, limit, shape) for shape in ((2, 1, 3, 51), (2, 51, 2)))
    x, w = sr.Tensor(a.astype(dtype)), sr.Tensor(b.astype(dtype))
    for e in sr.matmul(x, w, dtype=wide), x.astype(wide) @ w.mT.astype(wide).mT:
        assert e.dtype == wide
        np.testing.assert_array_equal(e.numpy(backend), (a @ b).astype(wide))


def test_sums_of_floats_cannot_be_integers():
    with pytest.raises(sr.DTypeError, match="would drop their fractions"):
        sr.matmul([1.5], [2.0], dtype="int32")


def test_the_gradient_of_wider_sums_has_the_operands_dtype():
    a, b = whole_numbers((3, 5), (5, 4))
    x = sr.Tensor(a.astype(sr.bfloat16))
    found = sr.grad(sr.matmul(x, b.astype(sr.bfloat16), dtype="f4").sum(), x)
    assert found.dtype == sr.bfloat16
    np.testing.assert_array_equal(found.numpy(), np.ones((3, 4)) @ b.T)


@pytest.mark.parametrize("powers", [(-130, 10), (10, -130), (-70, -70), (-56, -56)])
@pytest.mark.parametrize("wrap", [sr.Tensor, sr.constant])
def test_subnormal_bfloat16_is_not_taken_for_zero(powers, wrap):
    """The processor's own instruction would do that, to operands and to sums."""
    a, b = whole_numbers((3, 40, 13, 11), (24, 40, 1, 1))
    a, b = a * 2.0 ** powers[0], b * 2.0 ** powers[1]
    x, w = sr.Tensor(a.astype(sr.bfloat16)), wrap(b.astype(sr.bfloat16))
    wanted = np.einsum("nchw,fc->nhwf", a, b[..., 0, 0])
    found = sr.matmul(x.transpose(0, 2, 3, 1), w[..., 0, 0].T, dtype="float32")
    np.testing.assert_array_equal(found.numpy("cython"), wanted)
    chain = sr.evaluate(*[sr.conv(x[n : n + 1], w) for n in range(3)], backend="cython")
    found = np.concatenate([planes.numpy() for planes in chain]).transpose(0, 2, 3, 1)
    np.testing.assert_array_equal(found, wanted.astype(sr.bfloat16))


def test_a_row_of_bfloat16_has_the_same_bits_alone_and_among_others():
    """Rows that go alone take their words apart, and tasks depend on the threads."""
    rng = np.random.default_rng(0)
    x, w = (rng.standard_normal(s).astype(sr.bfloat16) for s in ((30, 300), (300, 70)))
    w = sr.constant(w)
    rows = [sr.matmul(row[None], w, dtype="f4").numpy("cython") for row in x]
    together = sr.matmul(x, w, dtype="f4").numpy("cython")
    np.testing.assert_array_equal(np.concatenate(rows), together)


@pytest.mark.parametrize("block", [1, 4, 2048])
@pytest.mark.parametrize("dtype", ["float32", "float64"])
@pytest.mark.parametrize("terms", [20, 1300])
def test_the_kernels_last_steps_round_as_maps_do(terms, dtype, block):
    rng = np.random.default_rng(0)
    x, w, other = (
        rng.standard_normal(s, dtype)
        for s in ((2, 7, 5, terms), (terms, 70), (2, 7, 5, 70))
    )
    a, b, c = rng.standard_normal((3, 70), dtype)
    filters = sr.constant(w.T[..., None, None])
    layers = (
        sr.Tensor(x) @ w,
        sr.conv(x.transpose(0, 3, 1, 2), filters).transpose(0, 2, 3, 1),
    )
    steps = [
        lambda y: y + a,
        lambda y: (other + ((y - a) * b + c)).clip(0, None),
        lambda y: (b * (y - other) - c).clip(-1, 2),
        lambda y: a - y * y,
    ]
    with sizes.scaled_down(block):
        for layer, step in itertools.product(layers, steps):
            sums = layer.numpy("cython")
            np.testing.assert_array_equal(step(layer).numpy("cython"), step(sums))
            total = sr.Tensor(other.copy())
            total[...] = total + layer
            np.testing.assert_array_equal(total.numpy(), other + sums)


@pytest.mark.parametrize("dtype", ["float32", "float64", "int16", "int64"])
@pytest.mark.parametrize("terms", [2, 3, 4])
def test_short_rows_times_a_vector(terms, dtype):
    a, v = whole_numbers((5000, terms), (terms,))
    found = (sr.Tensor(a.astype(dtype)) @ v.astype(dtype)).numpy("cython")
    np.testing.assert_array_equal(found, a @ v)


@pytest.mark.parametrize("block", [4, 2048])
@pytest.mark.parametrize("dtype", [sr.bfloat16, "float32", "float64"])
def test_a_residual_block_with_its_channels_last(dtype, block):
    """Each filter has a single 1, so every value is exact, in bfloat16 too."""
    x, mean, bias = whole_numbers((2, 144, 6, 5), (144,), (144,))
    moved = np.roll(np.eye(144), 1, 0)[..., None, None] * np.diag([0, 1, 0])
    w, centre, shift, var = (
        sr.constant(a.astype(dtype)) for a in (moved, mean, bias, np.full(144, 0.25))
    )
    e = sr.Tensor(x.astype(dtype))
    for _ in range(3):
        sums = sr.conv(e, w, padding=1)
        e = sr.op.relu(
            e + sr.batch_norm(sums, None, shift, mean=centre, var=var, eps=0)
        )
        x = np.maximum(
            x + (np.roll(x, 1, 1) - mean[:, None, None]) * 2 + bias[:, None, None], 0
        )
    with sizes.scaled_down(block):
        np.testing.assert_array_equal(e.numpy("cython"), x)


@pytest.mark.parametrize("dtype", ["float32", "float64"])
@pytest.mark.parametrize("has_bias", [False, True])
def test_a_transposed_convolution_of_small_planes(has_bias, dtype):
    x, w, bias = whole_numbers((2, 600, 3, 4), (600, 2, 5, 3), (4,))
    wanted = np.zeros((2, 2, 2, 9, 9))
    for ky, kx in np.ndindex(5, 3):
        taps = w[..., ky, kx].reshape(2, 300, 2)
        stamps = np.einsum("ngcyx,gcf->ngfyx", x.reshape(2, 2, 300, 3, 4), taps)
        wanted[..., ky : ky + 5 : 2, kx : kx + 7 : 2] += stamps
    wanted = (
        wanted.reshape(2, 4, 9, 9)[..., 1:-1, 1:-1] + has_bias * bias[:, None, None]
    )
    operands = [a.astype(dtype) for a in (x, w, bias)][: 2 + has_bias]
    e = sr.conv_transpose(*operands, stride=2, padding=1, groups=2)
    np.testing.assert_array_equal(e.numpy("cython"), wanted)
