"""The maps after a product run in its pass, whichever way it is multiplied."""

import numpy as np
import pytest

import shadowref as sr
from shadowref import op
from shadowref.backends.cpu import sizes


def whole_numbers(*shapes, dtype=np.float32):
    """Their sums are exact, in any order."""
    rng = np.random.default_rng(0)
    return [rng.integers(-2, 3, shape).astype(dtype) for shape in shapes]


@pytest.mark.parametrize("block", [1, 2048])
@pytest.mark.parametrize("dtype", ["float16", "float32", "int32"])
@pytest.mark.parametrize(
    ("left", "right"),
    [
        ((37, 7), (7, 45)),  # several panels, if blocks are tiny
        ((5, 19), (19, 3)),  # a sum in stages, if they are
        ((3, 9, 5), (5, 4)),  # a reshape comes between
        ((6, 2, 2), (6, 2, 2)),  # a stack of small ones
        ((4, 0), (0, 3)),
        ((7,), (7,)),
    ],
)
def test_bias_and_activation(left, right, dtype, block, fast_backend):
    a, b, bias = whole_numbers(left, right, right[1:][-1:], dtype=dtype)
    e = op.relu(sr.Tensor(a) @ b * 2 + bias)
    assert sr.make_plan(e).num_passes == 1
    with sizes.scaled_down(block):
        found = e.numpy(fast_backend)
    np.testing.assert_array_equal(found, np.maximum(a @ b * 2 + bias, 0))


@pytest.mark.parametrize("order", "CF")
@pytest.mark.parametrize(
    "formula", [lambda t, w: w @ w - t, lambda t, w: t @ w - t], ids=["tail", "factor"]
)
def test_the_destination_may_be_read(formula, order, fast_backend):
    t, w = whole_numbers((40, 40), (40, 40))
    target = sr.Tensor(t.copy(order))
    with sizes.scaled_down(8):
        formula(target, sr.Tensor(w)).eval(fast_backend, out=target)
    np.testing.assert_array_equal(target.numpy(), formula(t, w))


@pytest.mark.parametrize("block", [64, 2048])
@pytest.mark.parametrize("width", [150, 700, 3001])
def test_a_bias_for_each_long_row(width, block):
    a, b, bias = whole_numbers((37, 7), (7, width), (37, 1))
    with sizes.scaled_down(block):
        found = op.relu(sr.Tensor(a) @ b + bias).numpy("cython")
    np.testing.assert_array_equal(found, np.maximum(a @ b + bias, 0))


def test_maps_after_a_reshaped_layer_join_its_pass(fast_backend):
    x, w, bias = whole_numbers((2, 3, 4, 5), (6, 3, 1, 1), (120,))
    e = op.relu(sr.conv(x, w).reshape(2, 120) + bias)
    assert sr.make_plan(e).num_passes == 1
    sums = np.einsum("nchw,fc->nfhw", x, w[..., 0, 0]).reshape(2, 120)
    np.testing.assert_array_equal(e.numpy(fast_backend), np.maximum(sums + bias, 0))


def test_a_product_that_a_map_broadcasts_is_stored(fast_backend):
    a, b, c = whole_numbers((1, 7), (7, 5), (4, 5))
    e = sr.Tensor(a) @ b + c
    assert sr.make_plan(e).num_passes == 2
    np.testing.assert_array_equal(e.numpy(fast_backend), a @ b + c)


def test_on_the_gpu_the_maps_are_counted_as_a_pass(gpu):
    x = sr.Tensor.zeros((4, 4)).to("cuda")
    assert sr.make_plan(op.relu(x @ x + 1)).num_passes == 2
