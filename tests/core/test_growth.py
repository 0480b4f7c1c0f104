"""Deep trees, shared nodes, long sums, odd arrays and overlapping memory."""

import pickle
import tempfile

import numpy as np
import pytest
from children import isolated

import shadowref as sr
from shadowref import op


@isolated
def test_ten_thousand_levels(backend):
    e = sr.Tensor([[0, 1]])
    for _ in range(5000):
        e = sr.mirror(e + 1)
    assert pickle.loads(pickle.dumps(e)).numpy(backend).tolist() == [[5000, 5001]]
    assert len(repr(e) + repr(sr.make_plan(e)) + repr(e.explain(0, 0))) < 5000
    del e


@isolated
def test_ten_times_as_deep_is_no_crash():
    e = sr.Tensor([0.0])
    for _ in range(100_000):
        e = e + 1
    assert e.numpy().tolist() == [100_000]
    del e


@isolated
def test_a_sum_of_five_thousand_tensors(backend):
    total = sum(sr.Tensor([k]) for k in range(5000))
    assert total.numpy(backend).tolist() == [5000 * 4999 // 2]


@isolated
def test_sixty_doublings(backend):
    e = sr.Tensor([1, -2])
    for _ in range(60):
        e = e + e
    assert e.numpy(backend).tolist() == [2**60, -(2**61)]


@isolated
def test_twelve_stacked_pools(backend):
    e = sr.Tensor.full((25, 26), 1, "int64")
    for _ in range(12):
        e = sr.pool(e, "sum", 3, 1)
    assert e.numpy(backend).tolist() == [[9**12, 9**12]]


def test_a_corner_of_a_vast_expression(backend):
    rows = sr.broadcast(np.arange(10.0**6), (10**6, 10**6), 0)
    vast = sr.pool(sr.pad(rows + 2 * rows.T, 1), "maximum", 2, 1)
    assert sr.crop(vast, (2, 2), 5, 7).numpy(backend).tolist() == [[19, 21], [20, 22]]


def vast_rows():
    """A million rows and columns, in which each element is its row's number."""
    return sr.broadcast_with_axis(sr.range(0, 10**6, dtype="int64"), 0, 10**6)


def repeated(step, times, e):
    for _ in range(times):
        e = step(e)
    return e


@pytest.mark.parametrize(
    ("build", "value"),
    [
        (lambda e: repeated(lambda x: x + x, 60, e), 3 * 2**60),
        (lambda e: repeated(lambda x: x + 1, 300, e), 303),
        (lambda e: repeated(lambda x: sr.pool(x, "maximum", 3, 1), 12, e), 27),
        (lambda e: repeated(lambda x: x[1:] + x[:-1], 40, e), 23 * 2**40),
        (lambda e: sr.pad(e[:, :5] @ e[:5], 1), 2 * 10),
        (lambda e: sr.softmax(sr.tcast(e[:, :8], "float32")), 1 / 8),
        (lambda e: sr.concat(sr.reduce_keepdim(e[:, :7], "sum", 1), e, 1).T, 4),
    ],
)
def test_a_slice_computes_only_the_slice_even_of_what_is_stored(build, value, backend):
    assert sr.slice(build(vast_rows()), (3, 4), (4, 5)).numpy(backend).item() == value


N = 2**25


@pytest.mark.parametrize(
    "total",
    [
        lambda ones: sr.sum_rows(ones((N, 2))),
        lambda ones: sr.sumall_except_dim(ones((2, N)), 0),
        lambda ones: sr.sumall_except_dim(ones((2**12, 2, 2**13)), 1),
        lambda ones: sr.pool(ones((1, N)), "sum", (1, N)),
        lambda ones: sr.pool(ones((N, 1)), "sum", (N, 1)),
        lambda ones: sr.chpool(ones((N, 1, 2)), "sum", N, pad=0),
        lambda ones: sr.reduce_with_axis(ones((1, N, 3)), "sum", 1),
        lambda ones: sr.take_grad(np.zeros(N, np.uint8), ones((N, 1)), 1),
        lambda ones: sr.dot(ones((N,)), ones((N,))),
    ],
)
@pytest.mark.parametrize(
    "where", ["cython", pytest.param("cuda-sim", marks=pytest.mark.slow)]
)
def test_long_float32_sums_stay_exact(total, where):
    result = total(lambda shape: np.broadcast_to(np.float32(1), shape)).numpy(where)
    assert set(result.ravel()) == {N}


def test_small_terms_count_beside_a_large_one(backend):
    """One at a time in float32, each 1 would be lost. The reference can afford this."""
    terms = np.float32([2**24] + [1] * 4096)
    for total in sr.sum_rows(terms[:, None]), sr.reduce_with_axis(terms, "sum", 0):
        assert total.numpy(backend).item() >= 2**24 + 4096 - 128


def unaligned(values):
    memory = np.zeros(values.nbytes + 1, np.uint8)[1:].view(values.dtype)
    memory[:] = values.ravel()
    return memory.reshape(values.shape)


def mapped(values):
    with tempfile.TemporaryFile() as file:
        memory = np.memmap(file, values.dtype, "w+", shape=values.shape)
    memory[...] = values
    return memory


@pytest.mark.parametrize(
    "store",
    [
        unaligned,
        mapped,
        np.asfortranarray,
        lambda values: values.astype(">f8"),
        lambda values: values.view(np.matrix),
        lambda values: values[::-1, ::-1].copy()[::-1, ::-1],
    ],
)
def test_arrays_as_they_come(store, backend):
    values = np.array([[1.0, 2], [3, 4]])
    memory = store(values.copy())
    t = sr.Tensor(memory)
    with sr.use_backend(backend):
        t += sr.Tensor(store(values)) @ sr.mirror(store(values))
    assert memory.tolist() == [[11, 9], [25, 19]]


def test_a_read_only_array_is_an_operand(backend):
    frozen = np.frombuffer(bytes([1, 2, 3, 4]), np.uint8).reshape(2, 2)
    assert (sr.Tensor(frozen).T + frozen).numpy(backend).tolist() == [[2, 5], [5, 8]]


def test_no_axes_empty_axes_and_twelve_axes(backend):
    assert (sr.Tensor(np.array(3.0)) * 2).numpy(backend).tolist() == 6
    assert sr.pool(np.ones((0, 4, 4)), "sum", 2).numpy(backend).shape == (0, 2, 2)
    assert sr.sum_rows(np.ones((0, 2))).numpy(backend).tolist() == [0, 0]
    many = np.arange(2**12).reshape((2,) * 12)
    np.testing.assert_array_equal((sr.transpose(many) + 1).numpy(backend), many.T + 1)


#: The part of t that is assigned to, the right side, and the same in NumPy.
OVERLAPS = {
    "transposed": (np.s_[:], lambda t: t + t.T, lambda a: a + a.T),
    "shifted on": (np.s_[1:], lambda t: t[:-1] * 2, lambda a: a[:-1] * 2),
    "shifted back": (np.s_[:, :-1], lambda t: t[:, 1:], lambda a: a[:, 1:]),
    "wrapped twice": (np.s_[:], lambda t: t + t.numpy()[::-1], lambda a: a + a[::-1]),
    "by way of a buffer": (
        np.s_[:],
        lambda t: sr.mirror(np.frombuffer(t.numpy().data).reshape(t.shape)),
        lambda a: a[:, ::-1],
    ),
    "as another dtype": (
        np.s_[1:],
        lambda t: sr.Tensor(t.numpy().view(np.int64)[:-1]) > 0,
        lambda a: a[:-1] > 0,
    ),
    "own product": (np.s_[:], lambda t: t @ t, lambda a: a @ a),
    "own product added": (np.s_[:], lambda t: t + t @ t, lambda a: a + a @ a),
    "own row": (np.s_[:], lambda t: t - t[0], lambda a: a - a[0]),
    "own element": (np.s_[:], lambda t: t + t[0, 1], lambda a: a + a[0, 1]),
    "own sum": (np.s_[:], lambda t: t - sr.sum_rows(t), lambda a: a - a.sum(0)),
    "in place": (np.s_[:], lambda t: op.relu(t - 9) * t, lambda a: (a - 9).clip(0) * a),
}


@pytest.mark.parametrize("name", OVERLAPS)
def test_the_right_side_is_computed_first(name, backend):
    key, right, in_numpy = OVERLAPS[name]
    # Within one block a CPU pass reads all before it writes, and would hide a fault.
    side = 500 if backend == "cython" else 40
    memory = np.arange(side * side, dtype=float).reshape(side, side)
    expected = memory.copy()
    expected[key] = in_numpy(memory.copy())
    t = sr.Tensor(memory)
    with sr.use_backend(backend):
        t[key] = right(t)
    np.testing.assert_array_equal(memory, expected)


def test_savers_that_read_their_own_destination(backend):
    t = sr.Tensor([[1.0, 2], [3, 4]])
    with sr.use_backend(backend):
        t += t.T
        assert t.numpy().tolist() == [[2, 5], [5, 8]]
        t[...] = sr.dot(t, t)
        assert t.numpy().tolist() == [[29, 50], [50, 89]]
        t -= sr.broadcast(sr.sumall_except_dim(t, 0), t.shape, 0)
        assert t.numpy().tolist() == [[-50, -29], [-89, -50]]
