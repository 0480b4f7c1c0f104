"""The rare paths of the gradients' kernels, which drawn cases seldom reach."""

import numpy as np
import pytest

import shadowref as sr
from shadowref.backends.cpu.sizes import scaled_down


def tensors(*shapes, dtype="float64"):
    rng = np.random.default_rng(0)
    return [
        sr.Tensor(rng.standard_normal(shape)).astype(dtype).eval() for shape in shapes
    ]


def assert_as_defined(expressions, tolerance=1e-10):
    found = sr.evaluate(*expressions, backend="cython")
    for e, one in zip(expressions, found, strict=True):
        np.testing.assert_allclose(
            one.numpy().astype(float),
            e.numpy("reference").astype(float),
            atol=tolerance,
        )


@pytest.mark.parametrize("block", [2, 16, 2048])
@pytest.mark.parametrize("batch", [0, 3])
def test_all_gradients_of_a_group_norm(batch, block):
    x, weight, bias, seed = tensors((batch, 6, 37), (6,), (6,), (batch, 6, 37))
    y = sr.group_norm(x, 2, weight, bias)
    with scaled_down(block):
        assert_as_defined(sr.grad(y, [x, weight, bias], seed))


def test_a_norms_gradient_into_a_destination_with_gaps():
    x, seed = tensors((5, 9), (5, 9))
    gradient, memory = sr.grad(sr.layer_norm(x), x, seed), np.zeros((5, 18))
    gradient.eval(out=memory[:, ::2], backend="cython")
    np.testing.assert_allclose(memory[:, ::2], gradient.numpy("reference"), atol=1e-10)
    assert not memory[:, 1::2].any()


def test_a_masked_key_that_is_not_finite_reaches_no_gradient():
    q, k, v, seed = tensors((1, 4, 8), (1, 5, 8), (1, 5, 8), (1, 4, 8))
    without = sr.grad(sr.attention(q, k[:, :4], v[:, :4]), q, seed).numpy("reference")
    k.numpy()[:, 4] = np.nan
    masked = sr.attention(q, k, v, mask=np.arange(5) < 4)
    np.testing.assert_allclose(sr.grad(masked, q, seed).numpy("cython"), without)


def test_keys_that_no_query_meets_have_no_gradient():
    q, k, v = tensors((1, 0, 8), (1, 5, 8), (1, 5, 8))
    gradients = sr.grad(sr.attention(q, k, v).sum(), [k, v])
    for gradient in sr.evaluate(*gradients, backend="cython"):
        np.testing.assert_array_equal(gradient.numpy(), np.zeros((1, 5, 8)))


def test_queries_that_meet_no_key_have_no_gradient():
    q, k, v = tensors((1, 3, 8), (1, 0, 8), (1, 0, 8))
    gradient = sr.grad(sr.attention(q, k, v).sum(), q)
    np.testing.assert_array_equal(gradient.numpy("cython"), np.zeros((1, 3, 8)))


def test_a_16_bit_attention_beside_its_gradient():
    q, k, v, seed = tensors(*[(2, 5, 8)] * 4, dtype="float16")
    y = sr.attention(q, k, v)
    assert_as_defined([y, sr.grad(y, q, seed)], tolerance=2**-8)  # an ulp of 4


def test_pools_of_windows_far_apart_and_their_gradients():
    x, seed = tensors((2, 24, 24), (2, 12, 12))
    assert_as_defined([sr.max_pool(x * 2, (2, 2), 11)])
    gradient = sr.grad(sr.pool(x, "sum", 2, 2), x, seed)
    assert_as_defined([gradient[:, :, 1:] + 1, gradient.reshape(-1, 9).sum(1)])
