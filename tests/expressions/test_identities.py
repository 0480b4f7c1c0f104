"""Laws that hold whatever the implementation: adjoints, derivatives and inverses."""

import numpy as np
import pytest

import shadowref as sr
from shadowref import op

SHAPE = (2, 3, 6, 7)
STEPS = sr.PadStrideInfo(stride_x=2, pad_x=(1, 0), pad_y=1, round="CEIL")


def unpool_sum(y, *window):
    return sr.unpool(np.zeros(SHAPE), y, y, "sum", *window)


LABELS = np.arange(36).reshape(SHAPE[:-1]) % 7
MATRIX = np.arange(35.0).reshape(5, 7) % 4 - 1

#: A linear map from SHAPE, and its adjoint.
ADJOINTS = {
    "pad": (lambda x: sr.pad(x, (1, 2)), lambda y: sr.crop(y, SHAPE[2:])),
    "mirror": (sr.mirror, sr.mirror),
    "transpose": (
        lambda x: sr.transpose(x, (1, 2, 3, 0)),
        lambda y: sr.transpose(y, (3, 0, 1, 2)),
    ),
    "overlapping pool": (
        lambda x: sr.pool(x, "sum", (3, 4), (1, 2)),
        lambda y: unpool_sum(y, (3, 4), (1, 2)),
    ),
    "clipped pool with gaps": (
        lambda x: sr.pool(x, "sum", 2, 3, pshape=(3, 3)),
        lambda y: unpool_sum(y, 2, 3),
    ),
    "chpool": (lambda x: sr.chpool(x, "sum", 3), lambda y: sr.chpool(y, "sum", 3)),
    "patches": (
        lambda x: sr.unpack_patch2col(x, (2, 3), (2, 1), (3, 2)),
        lambda y: sr.pack_col2patch(y, SHAPE, (2, 3), (2, 1), (3, 2)),
    ),
    "sum": (lambda x: sr.sumall_except_dim(x, 1), lambda y: sr.broadcast(y, SHAPE, 1)),
    "ch_unpool": (
        lambda x: sr.chpool(x, "sum", 2, 2, 1),
        lambda y: sr.ch_unpool(np.zeros(SHAPE), y, y, "sum", 2, 2, 1),
    ),
    "upsampling": (
        lambda x: sr.upsampling_nearest(x, 3),
        lambda y: sr.pool(y, "sum", 3),
    ),
    "take": (lambda x: sr.take([1, 1, 0], x), lambda y: sr.take_grad([1, 1, 0], y, 2)),
    "choose": (
        lambda x: sr.mat_choose_row_element(x, LABELS),
        lambda y: sr.mat_fill_row_element(np.zeros(SHAPE), y, LABELS),
    ),
    "one axis": (
        lambda x: sr.reduce_with_axis(x, "sum", 2),
        lambda y: sr.broadcast_with_axis(y, 1, SHAPE[2]),
    ),
    "real parts": (sr.complex_pad_imag, sr.complex_toreal),
    "dot": (
        lambda x: sr.dot(sr.reshape(x, (-1, 7)), sr.Tensor(MATRIX).T),
        lambda y: sr.reshape(sr.dot(y, MATRIX), SHAPE),
    ),
}


@pytest.mark.parametrize("name", ADJOINTS)
def test_adjoint(name, backend):
    """<Ax, y> = <x, A'y>. Small whole numbers make both sides exact."""
    forward, adjoint = ADJOINTS[name]
    rng = np.random.default_rng(0)
    x = rng.integers(-99, 100, SHAPE).astype(float)
    image = forward(x).numpy(backend)
    y = rng.integers(-99, 100, image.shape).astype(float)
    assert np.vdot(image, y) == np.vdot(x, adjoint(y).numpy(backend)) != 0


def of_pool(reducer):
    def forward(x):
        return sr.pool(x, reducer, (3, 2), (2, 1))

    return forward, lambda x, g: sr.unpool(x, forward(x), g, reducer, (3, 2), (2, 1))


def of_layer(kind, exclude):
    info = sr.PoolingLayerInfo(kind, (2, 3), STEPS, exclude)
    return (
        lambda x: sr.pooling_layer(x, info),
        lambda x, g: sr.pooling_layer_grad(x, g, info),
    )


def of_op(forward, derivative):
    return forward, lambda x, g: derivative(forward(x)) * g


#: A function of x, and its gradient given x and the gradient at its output.
GRADIENTS = {
    "max pool": of_pool("maximum"),
    "min pool": of_pool("minimum"),
    "MAX layer": of_layer("MAX", False),
    "AVG layer": of_layer("AVG", False),
    "AVG layer without padding": of_layer("AVG", True),
    "L2 layer": of_layer("L2", False),
    "L2 layer without padding": of_layer("L2", True),
    "relu": of_op(op.relu, op.relu_grad),
    "sigmoid": of_op(op.sigmoid, op.sigmoid_grad),
    "tanh": of_op(op.tanh, op.tanh_grad),
    "cross-entropy": (
        lambda x: sr.sum_rows(
            sr.reshape(-op.log(sr.softmax(x)) * np.eye(7)[LABELS], (-1, 1))
        ),
        lambda x, g: sr.softmax_grad(sr.softmax(x), LABELS) * g,
    ),
}


@pytest.mark.parametrize("name", GRADIENTS)
def test_gradient_against_finite_differences(name, backend):
    forward, gradient = GRADIENTS[name]
    rng = np.random.default_rng(1)
    # Distinct and away from 0, so that no step crosses a tie or a kink.
    x = (rng.permutation(252).reshape(SHAPE) - 125.5) / 100
    g = rng.normal(size=forward(x).shape)
    claimed = gradient(x, g).numpy(backend)
    for _ in range(3):
        step = 1e-6 * rng.normal(size=SHAPE)
        change = forward(x + step).numpy(backend) - forward(x - step).numpy(backend)
        assert np.vdot(claimed, step) == pytest.approx(np.vdot(g, change) / 2, 1e-6)


ROUND_TRIPS = {
    "crop of pad": lambda x: sr.crop(sr.pad(x, (2, 1), value=-1), SHAPE[2:]),
    "mirror": lambda x: sr.mirror(sr.mirror(x)),
    "swapaxis": lambda x: sr.swapaxis(sr.swapaxis(x, 1, -1), 3, 1),
    "transpose": lambda x: sr.transpose(sr.transpose(x, (2, 0, 3, 1)), (1, 3, 0, 2)),
    "reshape": lambda x: sr.reshape(sr.reshape(x, (7, -1)).T.T, SHAPE),
    "concat of slices": lambda x: sr.concat(
        sr.slice(x, 0, 2, 2), sr.slice(x, 2, 6, 2), 2
    ),
    "flip": lambda x: sr.flip(sr.flip(x, 1), -3),
    "conj": lambda x: sr.complex_toreal(sr.conj(sr.complex_pad_imag(x))),
    "transposed indices": lambda x: sr.take(
        sr.transpose_indices(x, SHAPE, (2, 0, 3, 1)),
        sr.reshape(sr.transpose(x, (2, 0, 3, 1)), -1),
    ),
    "tcast": lambda x: sr.tcast(sr.tcast(x, "float16"), "int32"),
    "patches that tile": lambda x: sr.pack_col2patch(
        sr.unpack_patch2col(x, (3, 1), (3, 1)), SHAPE, (3, 1), (3, 1)
    ),
}


@pytest.mark.parametrize("name", ROUND_TRIPS)
def test_inverse_pair(name, backend):
    x = np.arange(252, dtype=np.int32).reshape(SHAPE)
    np.testing.assert_array_equal(ROUND_TRIPS[name](x).numpy(backend), x, strict=True)


def test_complex_functions_agree_with_numpys_complex_numbers(backend):
    x, y = np.random.default_rng(2).normal(size=(2, 3, 8))
    z, w, r = x.view(complex), y.view(complex), y[:, :4]
    for e, wanted in (
        (sr.complex_mul_cc(x, y), z * w),
        (sr.complex_mul_cr(x, r), z * r),
        (sr.complex_mul_rc(r, x), r * z),
        (sr.complex_div_cc(x, y), z / w),
        (sr.complex_div_cr(x, r), z / r),
        (sr.complex_div_rc(r, x), r / z),
    ):
        np.testing.assert_allclose(e.numpy(backend).view(complex), wanted, 1e-14)
