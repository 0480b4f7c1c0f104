"""Sorting, scattering, einsum and NumPy's small functions, beside NumPy itself."""

import ctypes
import mmap

import numpy as np
import pytest
from hypothesis import strategies as st
from hypothesis.extra import numpy as hnp
from properties import cases, for_all

import shadowref as sr
from shadowref import op
from shadowref.backends.cpu.sizes import scaled_down
from shadowref.casekit.specs import results_of


def argsort(src, axis, descending):
    """Ranks have no NaN and no sign, so they can be negated."""
    ranks = np.unique(src, return_inverse=True)[1].reshape(src.shape)
    return np.argsort(-ranks if descending else ranks, axis, stable=True)


def top_k(src, k, axis, largest):
    places = argsort(src, axis, largest).take(range(k), axis)
    return np.take_along_axis(src, places, axis), places


def scattered(ufunc, src, index, updates, axis):
    out = src.copy()
    for at in np.ndindex(index.shape):
        place = list(at)
        place[axis] = index[at]
        out[*place] = ufunc(out[*place], updates[at])
    return out


def einsum(subscripts, **operands):
    return np.einsum(subscripts, *(x for x in operands.values() if x is not None))


NUMPYS = {
    "sort": lambda src, axis, descending: top_k(src, src.shape[axis], axis, descending)[
        0
    ],
    "argsort": argsort,
    "top_k": top_k,
    "scatter": lambda **given: scattered(lambda _, new: new, **given),
    "scatter_add": lambda **given: scattered(np.add, **given),
    "einsum": einsum,
    "prod": lambda src, **rest: src.prod(**rest),
    "cumprod": lambda src, axis: src.cumprod(axis),
    "view": lambda src, dtype: src.view(dtype),
    "tril": lambda src, k: np.tril(src, k),
    "triu": lambda src, k: np.triu(src, k),
    "roll": lambda src, **rest: np.roll(src, **rest),
    "repeat": lambda src, **rest: np.repeat(src, **rest),
    "split": lambda src, **rest: tuple(np.split(src, **rest)),
}
ROUNDED = "scatter_add", "einsum", "prod", "cumprod"


@pytest.mark.parametrize("dtype", ["float64", "int32"])
@pytest.mark.parametrize("name", NUMPYS)
def test_a_function_agrees_with_numpy(name, dtype):
    tame = {"values": "finite", "magnitude": 4} if name in ROUNDED else {}
    drawn = cases(
        name, dtype=dtype, min_extent=0, shorthand=True, max_size=2000, **tame
    )

    @for_all(drawn, examples=30)
    def _(case):
        with np.errstate(all="ignore"):
            wanted = NUMPYS[name](**case.arguments)
        wanted = wanted if isinstance(wanted, tuple) else [wanted]
        for e, right in zip(results_of(case), wanted, strict=True):
            slack = 1e-9 * (name in ROUNDED)
            np.testing.assert_allclose(e.numpy(), right, slack, slack, strict=True)


@pytest.mark.parametrize("dtype", ["float32", "float64", "int16", "uint64"])
@pytest.mark.parametrize("order", ["random", "rising", "falling", "ties", "extremes"])
def test_top_k_of_a_long_row(order, dtype):
    rng, lowest = np.random.default_rng(0), 0 if dtype == "uint64" else -30_000
    row = rng.integers(lowest, 30_000, 200_000).astype(dtype)
    ends = [np.nan, -np.inf] if "float" in dtype else [np.iinfo(dtype).max, lowest]
    row = {
        "random": row,
        "rising": np.sort(row),
        "falling": np.sort(row)[::-1],
        "ties": row % 3,
        "extremes": np.array(ends, dtype)[(row > 0).astype(int)],
    }[order]
    for k, largest in (1, True), (50, True), (50, False), (5000, True):
        found = sr.evaluate(*sr.top_k(row, k, largest=largest))
        np.testing.assert_equal([x.numpy() for x in found], top_k(row, k, 0, largest))


@pytest.mark.parametrize("shape", [(7,), (7, 3), (900, 200)])
def test_scatter_add_has_the_same_bits_on_any_threads(shape):
    rng, updates = (
        np.random.default_rng(0),
        (600_000 // np.prod(shape[1:], dtype=int), *shape[1:]),
    )
    src, index = rng.random(shape), rng.integers(shape[0], size=updates)
    values, found = rng.random(updates), []
    for threads in 1, 2, 5:
        before = sr.get_num_threads()
        sr.set_num_threads(threads)
        found.append(sr.scatter_add(src, index, values).numpy())
        sr.set_num_threads(before)
    np.add.at(src, (index, *map(np.arange, shape[1:])), values)
    np.testing.assert_allclose(found[0], src, 1e-11)
    assert len({x.tobytes() for x in found}) == 1


def test_scatter_add_of_whole_rows(backend):
    src, values = np.arange(200.0).reshape(5, 40), np.arange(280.0).reshape(7, 40)
    rows = np.array([4, 0, 4, 2, 4, 0, 3])
    index = np.broadcast_to(rows[:, None], values.shape)
    found = sr.scatter_add(src, index, values).numpy(backend)
    np.add.at(src, rows, values)
    np.testing.assert_array_equal(found, src)


@pytest.mark.parametrize(
    "subscripts",
    ["...ij,...jk", "ij,kj", "i...,i...->...", "Ba,aB", "ii", "ij,jk,kl,lm->mi", ",ij"],
)
def test_the_short_forms_of_subscripts(subscripts, backend):
    rng, terms = np.random.default_rng(0), subscripts.partition("->")[0].split(",")
    operands = [rng.integers(9, size=(3,) * len(t.replace("...", "xy"))) for t in terms]
    found = sr.einsum(subscripts, *operands).numpy(backend)
    np.testing.assert_array_equal(found, np.einsum(subscripts, *operands), strict=True)


def test_einsum_chooses_a_cheap_order():
    wide, tall = sr.zeros((2, 500)), sr.zeros((500, 2))
    steps = sr.make_plan(sr.einsum("ij,jk,kl->il", tall, wide, tall)).steps
    assert "[500, 500]" not in steps["fuse"]


def test_new_arrays_are_numpys():
    like = np.ones((2, 3), np.int8)
    calls = {
        "zeros": [(2, 3)],
        "ones": [4, "int16"],
        "full": [(2,), 7],
        "zeros_like": [like],
        "ones_like": [like, "float32"],
        "full_like": [like, -3],
        "arange": [1, 2, 0.25],
        "where": [like > 0, 2.5, like],
        "repeat": [like * [1, 2, 3], [2, 0, 1], 1],
        "roll": [np.arange(6).reshape(2, 3), (1, -1), (0, 1)],
    }
    for name, arguments in calls.items():
        found, right = (getattr(library, name)(*arguments) for library in (sr, np))
        np.testing.assert_array_equal(found.numpy(), right, name, strict=True)


@st.composite
def keys(draw, shape):
    """Draw any mix of slices, integers, new axes and arrays that broadcast."""
    common, parts = draw(hnp.array_shapes(min_dims=0, max_dims=2, max_side=3)), []
    for extent in shape:
        place = st.integers(-extent, extent - 1)
        own = common[draw(st.integers(0, len(common))) :]
        arrays = hnp.arrays(draw(st.sampled_from(["i8", "i2"])), own, elements=place)
        parts += [None] * (draw(st.integers(0, 6)) == 0)
        parts.append(draw(st.one_of(arrays, arrays, st.slices(extent), place)))
    start = draw(st.integers(0, len(parts)))
    return (*parts[:start], ...) if draw(st.booleans()) and start else tuple(parts)


def as_tensors(key):
    return tuple(sr.Tensor(x) if isinstance(x, np.ndarray) else x for x in key)


def test_keys_read_and_write_as_numpys_do(backend, share):
    shapes = hnp.array_shapes(max_dims=4, max_side=5) | st.just((4, 3, 20))

    @for_all(shapes, st.data(), st.booleans(), examples=150 * share)
    def _(shape, data, is_transposed):
        right = np.arange(np.prod(shape), dtype=np.float32).reshape(shape)
        memory = np.array(right, order="F" if is_transposed else "C")
        t, key = sr.Tensor(memory), data.draw(keys(shape))
        with sr.use_backend(backend), scaled_down(4):
            found = t[as_tensors(key)].numpy()
            np.testing.assert_array_equal(found, right[key], strict=True)
            values = -1 - np.arange(found.size, dtype=np.float32).reshape(found.shape)
            # NumPy itself does not promise that the last of repeated indices wins.
            places = right[key].astype(int)
            for place, value in zip(places.flat, values.flat, strict=True):
                right.flat[place] = value
            t[as_tensors(key)] = values
        np.testing.assert_array_equal(memory, right)


def test_a_write_may_read_its_own_destination(backend):
    t, order = sr.Tensor(np.arange(40).reshape(4, 10)), [3, 0, 1, 2]
    with sr.use_backend(backend):
        t[order] = t
        t[[0, 0, 1]] += 100
        index = sr.Tensor([1, 2, 0])
        index[index] = [7, 8, 9]
    right = np.roll(np.arange(40).reshape(4, 10), -1, 0)
    right[:2] += 100
    np.testing.assert_array_equal(t.numpy(), right)
    assert index.tolist() == [9, 7, 8]


@pytest.mark.parametrize(
    "key", [np.array([2]), np.arange(5) == 2], ids=["index", "mask"]
)
def test_writing_one_row_touches_no_other(key):
    """The other rows lie in pages that may not even be read."""
    page = mmap.PAGESIZE
    memory = np.frombuffer(mmap.mmap(-1, 5 * page), np.uint8).reshape(5, page)
    for row in 0, 1, 3, 4:
        address = ctypes.c_void_p(memory[row].ctypes.data)
        assert ctypes.CDLL(None).mprotect(address, ctypes.c_size_t(page), 0) == 0
    with sr.use_backend("cython"):
        sr.Tensor(memory)[key] = 7
    assert (memory[2] == 7).all()


@pytest.mark.parametrize("bad", [4, -5])
def test_a_bad_index_writes_nothing_even_in_a_replay(bad, backend):
    @sr.compile
    def write(t, rows, columns):
        t[rows, columns] = t[rows, columns] + 1
        t[rows] = 2 * t[rows]

    t, good = sr.zeros((4, 4)), sr.Tensor([0, 1])
    with sr.use_backend(backend):
        for _ in range(4):
            write(t, good, sr.Tensor([3, 2]))
        before = t.tolist()
        for rows, columns in ([0, bad], [0, 0]), ([0, 1], [0, bad]):
            with pytest.raises(IndexError, match=str(bad)):
                write(t, sr.Tensor(rows), sr.Tensor(columns))
        with pytest.raises(IndexError, match=str(bad)):
            t[[0, bad]] = 9
        with pytest.raises(IndexError, match=str(bad)):
            t[...] = sr.scatter_add(t, [[0], [bad]], 1.0)
    assert t.tolist() == before
    assert before[0][3] == 30


X = np.ones((2, 3), np.float32)
REFUSED = {
    "k=4": lambda: sr.top_k(X, 4),
    "k=-1": lambda: sr.top_k(X, -1),
    "k=1.5": lambda: sr.top_k(X, 1.5),
    "axis=2": lambda: sr.sort(X, 2),
    "'j'": lambda: sr.einsum("ij,jk", X, X),
    "'ijk'": lambda: sr.einsum("ijk", X),
    "'z'": lambda: sr.einsum("ij->z", X),
    "'i1'": lambda: sr.einsum("i1", X),
    "2 operands": lambda: sr.einsum("ij,ij", X),
    "seed=-1": lambda: sr.random.bits(-1, 3),
    "seed=0.5": lambda: sr.random.uniform(0.5, 3),
    "seed must have one": lambda: sr.dropout(X, 0.5, [1, 2]),
    "p=1.5": lambda: sr.dropout(X, 1.5, 0),
    "index must hold integers": lambda: sr.scatter(X, X, X),
    "index has shape": lambda: sr.scatter(X, [0], X),
    "use reshape": lambda: sr.Tensor(X).view(6),
}


@pytest.mark.parametrize("words", REFUSED)
def test_a_bad_argument_is_named(words):
    with pytest.raises((TypeError, ValueError), match=words):
        REFUSED[words]()


def test_a_custom_rule_takes_the_place_of_the_formulas(backend):
    x, w = sr.Tensor([0.4, 1.6]), sr.Tensor([3.0, 5.0])
    y = sr.custom_vjp(op.round(x) * w, [x, w], lambda g: [g * w, None])
    found = sr.evaluate(y, *sr.grad((y * y).sum(), [x, w]), backend=backend)
    assert [t.tolist() for t in found] == [[0, 10], [0, 100], [0, 0]]


def test_a_custom_rule_cannot_hide_an_operand():
    x, w = sr.Tensor([0.4, 1.6]), sr.Tensor([3.0, 5.0])
    with pytest.raises(ValueError, match="not among its operands"):
        sr.grad(sr.custom_vjp(x * w, x, lambda g: g * w).sum(), [x, w])
    with pytest.raises(TypeError, match="returned 1 gradients for 2"):
        sr.grad(sr.custom_vjp(x * w, [x, w], lambda g: g).sum(), x)


def test_a_slice_with_a_tensor_for_an_end_is_refused_with_the_remedy():
    t, n = sr.zeros(4), sr.Tensor(1)
    for attempt in (
        lambda: t[:n],
        lambda: (t + 1)[n:],
        lambda: t.__setitem__(slice(n, 3), 0),
    ):
        with pytest.raises(TypeError, match=r"sr\.arange"):
            attempt()


def test_cumprods_gradient_survives_an_overflow_in_mid_row():
    x = sr.Tensor(np.float32([2.0**-100] + [2] * 140))
    expected = [8] + [2.0**-98] * 3 + [0] * 137
    assert sr.grad(x.cumprod()[3], x).tolist() == expected
