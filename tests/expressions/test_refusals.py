"""Bad input gets an error that names the cause, and nothing is written."""

import numpy as np
import pytest

import shadowref as sr
from shadowref import DTypeError, ShapeError

X = sr.Tensor.zeros((2, 3, 4, 5))
V = sr.Tensor.zeros(3)
BYTES = sr.Tensor.zeros((2, 2), "uint8")
BOOLS = sr.Tensor.zeros((2, 2), bool)


def layer(src, kind="MAX", size=2, **steps):
    info = sr.PoolingLayerInfo(kind, size, sr.PadStrideInfo(**steps))
    return sr.pooling_layer(src, info)


REFUSALS = [
    (lambda: sr.pool(X, "sum", 0), ShapeError, "pool: ksize=0"),
    (lambda: sr.pool(X, "sum", 2, (1, -1)), ShapeError, r"kstride=\(1, -1\)"),
    (lambda: sr.pool(X, "sum", (5, 1)), ShapeError, r"ksize=\(5, 1\) does not fit"),
    (lambda: sr.pool(X, "sum", 2**70), ShapeError, "does not fit"),
    (lambda: sr.pool(X, "sum", (1, 1, 1)), ShapeError, "one integer or a pair"),
    (lambda: sr.pool(X, "sum", 2.0), TypeError, "ksize=2.0"),
    (lambda: sr.pool(X, "mean", 2), ValueError, "reducer='mean'"),
    (lambda: sr.pool(V, "sum", 1), ShapeError, "height, width"),
    (lambda: sr.pool(BOOLS, "sum", 1), DTypeError, "sum of bool"),
    (lambda: sr.unpool(X, X, X[0], "sum", 1), ShapeError, "grad_pooled"),
    (lambda: sr.unpool(X, X, sr.tcast(X, float), "sum", 1), DTypeError, "float64"),
    (lambda: sr.chpool(X, "sum", 2), ShapeError, "nsize=2"),
    (lambda: sr.chpool(X, "sum", 4, pad=0), ShapeError, "nsize=4"),
    (lambda: sr.unpack_patch2col(X, 3, 1, 2), ShapeError, "pdilate"),
    (lambda: sr.pack_col2patch(BYTES, X.shape, 2), ShapeError, "mat has shape"),
    (lambda: sr.pad(X, -1), ShapeError, "pad=-1"),
    (lambda: sr.pad(X, 2**40), ShapeError, r"2\*\*63"),
    (lambda: sr.pad(BYTES, 1, value=-1), DTypeError, "value=-1"),
    (lambda: sr.pad(BYTES, 1, value=0.5), DTypeError, "value=0.5"),
    (lambda: sr.crop(X, (5, 5)), ShapeError, "oshape"),
    (lambda: sr.crop(X, 2, start_width=4), ShapeError, "start_width=4"),
    (lambda: sr.reshape(X, (7, -1)), ShapeError, "oshape"),
    (lambda: sr.reshape(X, (-1, -1)), ShapeError, "oshape"),
    (lambda: sr.transpose(X, (0, 1, 1, 2)), ShapeError, "repeats"),
    (lambda: sr.transpose(X, (0, 1)), ShapeError, "each of the 4 axes"),
    (lambda: sr.swapaxis(X, 0, 4), ShapeError, "a2=4"),
    (lambda: V.T, ShapeError, "outer"),
    (lambda: sr.broadcast(V, X.shape, 0), ShapeError, "dimcast=0"),
    (lambda: sr.repmat(V, -1), ShapeError, "repmat: nrow=-1"),
    (lambda: sr.broadcast_to(V, (2, 2)), ShapeError, "broadcast_to"),
    (lambda: sr.broadcast_multi_axes(X, [0], [4]), ShapeError, "extent of 1"),
    (lambda: sr.sumall_except_dim(X, -5), ShapeError, "sumall_except_dim: dimkeep=-5"),
    (lambda: sr.dot(BYTES, V), ShapeError, "rows of 2 meet columns of 3"),
    (lambda: sr.dot(X, X), ShapeError, "ranks"),
    (lambda: sr.softmax(BYTES), DTypeError, "floats"),
    (lambda: sr.ch_unpool(X, X, X, "sum", 2, pad=0), ShapeError, "data_pooled"),
    (lambda: sr.upsampling_nearest(X, 0), ShapeError, "scale=0"),
    (lambda: sr.flip(V, 1), ShapeError, "flip: axis=1"),
    (lambda: sr.slice(V, 2, 4, 0), ShapeError, "end=4"),
    (lambda: sr.slice(V, [-1], [2]), ShapeError, r"begin=\(-1,\)"),
    (lambda: sr.slice(X, 0, 1), ShapeError, "axis="),
    (lambda: sr.concat(X, X[:, :2], 0), ShapeError, "differ only on axis=0"),
    (lambda: sr.broadcast_scalar(V, (2,)), ShapeError, "one element"),
    (lambda: sr.broadcast_with_axis(V, 1, 2), ShapeError, "after=1"),
    (lambda: sr.broadcast_keepdim(V, 0, 2), ShapeError, "extent 1"),
    (lambda: sr.reduce_with_axis(V, "sum", 0, return_index=True), ShapeError, "sum"),
    (
        lambda: sr.reduce_keepdim(V[:0], "maximum", 0, return_index=True),
        ShapeError,
        "empty",
    ),
    (lambda: sr.take(BOOLS, X), DTypeError, "index"),
    (lambda: sr.take_grad(V, X, 2), ShapeError, "must begin"),
    (lambda: sr.mat_choose_row_element(BYTES, V), ShapeError, "one per row"),
    (lambda: sr.range(0, 1, 0), ShapeError, "step=0"),
    (lambda: sr.range(0, 2**70), ShapeError, r"2\*\*63"),
    (lambda: sr.range(0, 300, dtype="uint8"), DTypeError, "299"),
    (lambda: sr.range(0, 3, 0.5, dtype="int8"), DTypeError, "step=0.5"),
    (lambda: sr.transpose_indices(BYTES, (20, 20), (1, 0)), DTypeError, "uint8"),
    (lambda: sr.batch_dot(BYTES, BYTES), ShapeError, "batch_dot: lhs"),
    (lambda: sr.batch_dot(X[0], X[0]), ShapeError, "batch_dot: .* rows of 5"),
    (lambda: BYTES.__setitem__(0, [1, -1]), DTypeError, "-1"),
    (lambda: sr.conj(V), ShapeError, "even"),
    (lambda: sr.complex_mul_cr(BYTES, BYTES), ShapeError, "different counts"),
    (lambda: X + V, ShapeError, "do not broadcast"),
    (lambda: BYTES + 256, DTypeError, "256"),
    (lambda: X * 1e39, DTypeError, r"1e\+39"),
    (lambda: -BOOLS, DTypeError, "bool"),
    (lambda: X * 1j, DTypeError, "complex"),
    (lambda: sr.op.exp(X, X), TypeError, "takes 1"),
    (lambda: layer(X, pad_x=2), ShapeError, "pad_x=2"),
    (lambda: layer(X, size=5), ShapeError, "no window"),
    (lambda: layer(X, stride_y=0), ShapeError, "stride_y=0"),
    (lambda: layer(X, "MEAN"), ValueError, "MAX, AVG, L2"),
    (lambda: layer(BYTES, "L2"), DTypeError, "L2"),
    (lambda: layer(sr.tcast(X, "int64"), "AVG"), DTypeError, "int64"),
    (lambda: sr.Tensor(np.ma.array([1.0])), DTypeError, "masked"),
    (lambda: sr.Tensor(np.array([None])), DTypeError, "object"),
    (lambda: sr.Tensor(["a"]), DTypeError, "string"),
    (lambda: sr.Tensor([300], "uint8"), DTypeError, "300"),
    (lambda: sr.Tensor.full(2, 300, "uint8"), DTypeError, "300"),
    (lambda: X[[0, 0], [0, 0, 0]], IndexError, "do not broadcast"),
    (lambda: X.eval(out=np.zeros(3)), ShapeError, "out has shape"),
    (lambda: V.eval(out=[0, 0, 0]), TypeError, "list"),
    (lambda: sr.set_num_threads(0), ValueError, "n=0"),
    (lambda: sr.set_num_threads(10**6), ValueError, "n=1000000"),
]


@pytest.mark.parametrize(("build", "error", "message"), REFUSALS)
def test_refusal(build, error, message):
    with pytest.raises(error, match=message):
        build()


ONES = np.ones((2, 2))
#: Each takes two indices, which must be 0 or 1.
INDEXED = {
    "softmax_grad: label": lambda i: sr.softmax_grad(ONES, i),
    "take: index": lambda i: sr.take(i, ONES),
    "take_grad: index": lambda i: sr.take_grad(i, ONES, 2),
    "one_hot_encode: index": lambda i: sr.one_hot_encode(i, 2),
    "mat_choose_row_element: index": lambda i: sr.mat_choose_row_element(ONES, i),
    "mat_fill_row_element: index": lambda i: sr.mat_fill_row_element(ONES, ONES[0], i),
    "transpose_indices: src_indices": lambda i: sr.transpose_indices(i, (2, 1), (1, 0)),
}


@pytest.mark.parametrize("name", INDEXED)
def test_a_bad_index_is_named_and_nothing_is_written(name, backend):
    for bad in -1, 2, 2**40, 0.5, -1.0, np.nan, np.inf:
        for index in [0, bad], sr.mirror([bad, 0]):
            e = INDEXED[name](index) + 1
            out = np.full(e.shape, 7.0)
            with pytest.raises(IndexError, match=f"{name} holds {bad},"):
                e.eval(backend, out=out)
            assert (out == 7).all()


def test_a_bad_index_is_refused_even_if_nothing_reads_it(backend):
    for e in sr.take([0, 5], ONES)[:1], sr.take([5], ONES[:, :0]):
        with pytest.raises(IndexError, match="holds 5"):
            e.eval(backend)


def test_refused_savers_leave_the_destination_alone(backend):
    data = np.array([1, 2])
    t = sr.Tensor(data)
    with sr.use_backend(backend):
        with pytest.raises(DTypeError, match="float64"):
            t /= 2
        with pytest.raises(DTypeError, match=r"=: value=0\.5 does not fit int64"):
            t[...] = 0.5
        with pytest.raises(DTypeError, match="float64"):
            t[...] = 2.0
        with pytest.raises(ShapeError, match="does not broadcast"):
            t += np.ones((2, 2), int)
        with pytest.raises(ValueError, match="read-only"):
            sr.Tensor(np.broadcast_to(data, (2,)))[...] = 0
    assert data.tolist() == [1, 2]


@pytest.mark.parametrize("rows", [2**25, 2**31])
def test_an_impossible_output_is_a_memory_error(rows, backend):
    with pytest.raises(MemoryError):
        sr.broadcast_to(sr.Tensor([1.0]), (rows, 2**31)).eval(backend)
