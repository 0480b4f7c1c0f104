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
