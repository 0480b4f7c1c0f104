"""Methods, operators and indexing do on a tensor what they do on an ndarray."""

import functools
import operator
import resource
import warnings
from operator import attrgetter, itemgetter, methodcaller

import numpy as np
import pytest
from children import isolated
from hypothesis import strategies as st
from hypothesis.extra import numpy as npst
from properties import for_all

import shadowref as sr
from shadowref.core.dtypes import NUMPY_DTYPES

ELEMENT_WISE = [
    methodcaller("astype", "float64"),
    methodcaller("astype", bool),
    methodcaller("clip", 1, 3),
    methodcaller("clip", max=300),
    methodcaller("ravel"),
    methodcaller("squeeze"),
    methodcaller("transpose"),
    methodcaller("copy"),
    methodcaller("__mul__", 2),
    methodcaller("__abs__"),
    operator.invert,
]
#: Their results are not exact, so what follows one could magnify its rounding.
ROUNDED = ["mean", "var", "std"]


OPERATORS = ["add", "sub", "mul", "floordiv", "mod", "and_", "or_", "xor", "lt", "ge"]
OPERATORS += [
    "eq",
    "matmul",
    "iadd",
    "imul",
    "ifloordiv",
    "imod",
    "iand",
    "ior",
    "ixor",
]
KINDS = ["reduce", "reduce", "find", "move", "operate", "operate", "index", "index"]
KINDS += ["join", "assign", "other"]


class Step:
    """Calls ``function(library, x)``, where the library is NumPy or shadowref."""

    def __init__(self, text, function):
        self.text, self.function = text, function

    def __call__(self, x):
        return self.function(sr if isinstance(x, sr.Exp) else np, x)

    def __repr__(self):
        return self.text


def operation(draw, shape):
    name = draw(st.sampled_from(OPERATORS))
    other_shape = draw(st.sampled_from([shape, shape[-1:], None]))
    if name == "matmul":
        other_shape = (*shape[-1:], 2) if shape else None
    other = draw(st.integers(0, 3))
    if other_shape is not None:
        dtype = draw(st.sampled_from(["?", "i1", "u2", "i8", "f4"]))
        other = np.random.default_rng(other).integers(-3, 4, other_shape).astype(dtype)
    swap = name[0] != "i" and name != "matmul" and draw(st.booleans())

    def operate(library, x):
        y = sr.Tensor(other) if library is sr and other_shape is not None else other
        x = x.copy() if name[0] == "i" else x
        return getattr(operator, name)(*((y, x) if swap else (x, y)))

    return Step(f"{name} with {other!r}, swapped: {swap}", operate)


def key(draw, shape):
    """Draw a basic index, and perhaps make one of its parts an array."""
    basic = draw(npst.basic_indices(shape, allow_newaxis=True))
    parts = list(basic) if isinstance(basic, tuple) else [basic]
    integers = [i for i, part in enumerate(parts) if isinstance(part, int)]
    if integers and draw(st.integers(0, 3)):
        place = draw(st.sampled_from(integers))
        choices = [parts[place], 0, -1]
        array = np.resize(
            choices, draw(npst.array_shapes(min_dims=0, max_dims=2, max_side=3))
        )
        parts[place] = draw(
            st.sampled_from([array, array.astype("i1"), array.tolist()])
        )
    return tuple(parts)


def joining(draw, shape, axis):
    widths = [draw(st.tuples(*[st.integers(0, 5)] * 2)) for _ in shape]
    mode = draw(st.sampled_from(["constant", "edge", "reflect", "wrap"]))
    pad = {np: np.pad, sr: sr.pad_axes}
    joins = [
        Step(f"stack on {axis}", lambda lib, x: lib.stack([x, x * x], axis or 0)),
        Step(f"join on {axis}", lambda lib, x: lib.concatenate([x, x > 1, x], axis)),
        methodcaller("cumsum", axis),
        Step(f"pad {widths} by {mode}", lambda lib, x: pad[lib](x, widths, mode)),
    ]
    return draw(st.sampled_from(joins if 0 < len(shape) < 4 else joins[:-1]))


def masking(rank):
    def assign(_, x):
        x = x.copy()
        x[(x > 2).any(tuple(range(rank, x.ndim)))] = 1
        return x

    return Step(f"assign through a mask of rank {rank}", assign)


def step(draw, shape, is_last):
    axes = range(len(shape))
    axis = st.integers(-len(shape), len(shape) - 1) if shape else st.none()
    some = st.none() | axis | npst.valid_tuple_axes(len(shape))
    names = ["sum", "max", "min", "any", "all", *ROUNDED * 2 * is_last]
    keepdims = draw(st.booleans())
    match draw(st.sampled_from(KINDS)):
        case "reduce":
            name = draw(st.sampled_from(names))
            ddof = {"ddof": draw(st.integers(0, 1))} if name in ("var", "std") else {}
            return methodcaller(name, draw(some), keepdims=keepdims, **ddof)
        case "find":
            name = draw(st.sampled_from(["argmax", "argmin"]))
            return methodcaller(name, draw(st.none() | axis), keepdims=keepdims)
        case "move" if shape:
            order = draw(st.permutations(axes))
            moves = [
                methodcaller("transpose", *order),
                methodcaller("reshape", tuple(shape[a] for a in order)),
                methodcaller("swapaxes", draw(axis), draw(axis)),
                *[attrgetter("mT")] * (len(shape) > 1),
            ]
            return draw(st.sampled_from(moves))
        case "operate":
            return operation(draw, shape)
        case "index":
            return itemgetter(key(draw, shape))
        case "join":
            return joining(draw, shape, draw(st.none() | axis))
        case "assign":
            return masking(draw(st.integers(0, len(shape))))
    return draw(st.sampled_from(ELEMENT_WISE))


def is_defined_otherwise(change, x):
    """mshadow's rule stands for a product of bools, which NumPy makes an "or"."""
    return x.dtype == bool and repr(change).startswith("matmul")


def test_random_chains(backend, share):
    shapes = npst.array_shapes(min_dims=0, max_dims=4, min_side=0, max_side=4)

    @for_all(shapes, st.sampled_from(NUMPY_DTYPES), st.data(), examples=1000 * share)
    def _(shape, dtype, data):
        theirs = np.random.default_rng(0).integers(0, 5, shape).astype(dtype)
        ours = sr.Tensor(theirs)
        for left in reversed(range(data.draw(st.integers(1, 4)))):
            change = step(data.draw, theirs.shape, is_last=not left)
            data.draw(st.just(repr(change)))
            try:
                with warnings.catch_warnings(action="ignore"):  # of an empty mean
                    wanted = np.asarray(change(theirs))
            except (ValueError, TypeError):
                with pytest.raises((sr.ShapeError, sr.DTypeError)):
                    change(ours)
                return
            if is_defined_otherwise(change, wanted):
                with pytest.raises(sr.DTypeError, match="a sum of bool"):
                    change(ours)
                return
            with sr.use_backend(backend):
                theirs, ours = wanted, change(ours)
            assert (ours.shape, ours.dtype) == (theirs.shape, theirs.dtype)
        is_rounded = any(f"'{name}'" in repr(change) for name in ROUNDED)
        # NumPy's own sum adds up to 256 terms one after another.
        slack = 16 * np.finfo(theirs.dtype).eps if is_rounded else 0
        np.testing.assert_allclose(ours.numpy(backend), theirs, rtol=slack)


def test_matmul_at_any_ranks(backend, share):
    signature = np.matmul.signature
    pairs = npst.mutually_broadcastable_shapes(
        signature=signature, min_side=0, max_side=3
    )

    @for_all(pairs, examples=200 * share)
    def _(shapes):
        rng = np.random.default_rng(0)
        a, b = (rng.integers(-3, 4, shape) for shape in shapes.input_shapes)
        product = (sr.Tensor(a) @ b).numpy(backend)
        np.testing.assert_array_equal(product, a @ b, strict=True)


def test_arrays_in_any_order_of_axes(fast_backend):
    orders = st.permutations(range(3))

    def laid_out(array, order):
        return array.transpose(order).copy().transpose(np.argsort(order))

    @for_all(
        orders,
        orders,
        st.integers(0, 2),
        examples=36 if fast_backend == "cython" else 4,
    )
    def _(first, second, axis):
        a, b = np.random.default_rng(0).integers(0, 9, (2, 3, 4, 5))
        x, y = sr.Tensor(laid_out(a, first)), sr.Tensor(laid_out(b.T, second))
        with sr.use_backend(fast_backend):
            x += 2 * y.T - sr.Tensor(b[0, :, :1]).astype("int8")
            wanted = a + 2 * b - b[0, :, :1]
            assert x.tolist() == wanted.tolist()
            assert (x * y.T).sum(axis).tolist() == (wanted * b).sum(axis).tolist()
            assert y.T.argmax(axis).tolist() == b.argmax(axis).tolist()


def test_integer_sums_widen_and_float16_ones_do_not_overflow_on_the_way(backend):
    with sr.use_backend(backend):
        assert sr.Tensor([200, 200], "uint8").sum().item() == 400
        halves = sr.Tensor.full((2, 1, 2), 60000, "float16")
        assert (halves.mean().item(), halves.std().item()) == (60000, 0)
        assert sr.Tensor([1e6 + 1, 1e6 + 3], "float32").var().item() == 1


def test_a_reduction_over_no_axis_is_still_no_view():
    x = sr.Tensor([1.0])
    for lazy in x.sum(()), x.max(()), x.clip(), +x:
        assert not isinstance(lazy, sr.Tensor)


def test_one_element_has_a_truth_value():
    x = sr.Tensor([1, 2])
    assert (x > 1).any()
    assert not (x > 1).all()
    with pytest.raises(sr.ShapeError, match="not one number"):
        x.item()


@pytest.mark.parametrize(
    ("misuse", "message"),
    [
        (lambda x: x.sum(2), "sum: axis=.* is out of range for 2 axes"),
        (lambda x: x.mean((0, -2)), "repeats an axis"),
        (lambda x: x.squeeze(0), "does not have the extent 1"),
        (lambda x: x[None, None] @ x, "rows of 3 meet columns of 2"),
        (lambda x: x[:, None] @ np.ones((3, 3, 1)), "stacks do not broadcast"),
        (lambda x: x[0].mT, "rows, columns"),
        (lambda x: sr.take([0], x[0, 0]), r"axes \(rows, \.\.\.\)"),
    ],
)
def test_refusals(misuse, message):
    with pytest.raises(sr.ShapeError, match=message):
        misuse(sr.Tensor.zeros((2, 3)))


def test_a_users_attribute_cannot_hide_a_method():
    with pytest.raises(AttributeError, match="cannot set mean"):
        sr.Tensor([1.0, 3.0]).mean = 2


def test_power_and_product_assignments_write_or_raise():
    array = np.array([[1, 2], [3, 4]])
    t = same = sr.Tensor(array)
    t **= 2
    t @= np.array([[0, 1], [1, 0]])
    assert t is same
    with pytest.raises(sr.DTypeError, match="cannot store float64"):
        t **= 0.5
    with pytest.raises(sr.ShapeError, match=r"product has shape \(2,\)"):
        t @= np.ones(2, int)
    array.flags.writeable = False
    locked = sr.Tensor(array)
    with pytest.raises(ValueError, match="read-only"):
        locked **= 2
    assert array.tolist() == [[4, 1], [16, 9]]


AUGMENTED = "add sub mul truediv floordiv mod pow matmul and or xor"


@pytest.mark.parametrize("name", AUGMENTED.split())
def test_an_augmented_assignment_rebinds_a_lazy_name(name):
    array, other = np.array([[1, 2], [3, 4]]), np.array([[2, 1], [1, 2]])
    lazy = (sr.Tensor(array) * 1).T.T
    found = getattr(operator, f"i{name}")(lazy, other)
    assert found.tolist() == getattr(operator, f"__{name}__")(array, other).tolist()
    assert lazy.tolist() == array.tolist() == [[1, 2], [3, 4]]


@pytest.mark.parametrize("wrap", [np.asarray, sr.Tensor])
def test_an_array_is_converted_as_tcast_converts(wrap):
    floats = wrap(np.array([1e20, np.nan, -1e20, -2.7]))
    assert sr.Tensor(floats, "int32").tolist() == [2**31 - 1, 0, -(2**31), -2]
    assert sr.Tensor(floats, "uint64").tolist() == [2**64 - 1, 0, 0, 0]
    assert sr.Tensor(wrap(np.array([300])), "uint8").tolist() == [44]


def test_0_and_1_can_be_stored_as_bools(backend):
    flags = sr.Tensor([True, False])
    with sr.use_backend(backend):
        flags[0], flags[1] = 0, 1
    assert flags.tolist() == [False, True]
    with pytest.raises(sr.DTypeError, match="does not fit bool"):
        flags[...] = 2


@isolated
def test_large_zeros_touch_no_page():
    before = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss
    zeros = sr.Tensor.zeros((20_000, 20_000))
    assert zeros[-1, -2:].tolist() == [0, 0]
    assert resource.getrusage(resource.RUSAGE_SELF).ru_maxrss - before < 50_000  # KiB


@pytest.mark.parametrize(
    ("key", "error", "message"),
    [
        (np.ones((2, 3), bool), TypeError, "op.where"),
        (([True, False], [1]), TypeError, "only array"),
        (np.array([0.0]), IndexError, "must hold integers"),
        ((0, 0, 0), IndexError, r"does not index the shape \(2, 3\)"),
        ((0, -4), IndexError, "index -4 is outside an axis of extent 3"),
        ([0, -3], IndexError, "-3"),
        ("row", TypeError, "not str"),
    ],
)
def test_bad_keys_are_refused(key, error, message, backend):
    with pytest.raises(error, match=message):
        (sr.Tensor.zeros((2, 3)) + 1)[key].eval()


def test_a_refused_assignment_writes_nothing():
    t = sr.Tensor.zeros((2, 3))
    for key, value, message in (
        ([0], [1, 2], "broadcast"),
        (t == 0, [1, 2], "one value"),
    ):
        with pytest.raises((TypeError, sr.ShapeError), match=message):
            t[key] = value
    with pytest.raises(TypeError, match="out must be a Tensor"):
        t.eval(out=t + 1)
    assert not t.numpy().any()


def test_many_parts_are_joined_in_one_pass(fast_backend):
    rows = np.arange(900).reshape(300, 1, 3)
    chain = functools.reduce(lambda a, b: sr.concat(a, b, 0), rows)
    for joined in chain, sr.concatenate(list(rows)):
        assert sr.make_plan(joined).num_passes == 1
        assert joined.numpy(fast_backend).tolist() == rows[:, 0].tolist()


def test_an_update_of_a_lazy_view_is_refused_and_not_lost():
    t = sr.Tensor.full((2, 2), 3)
    for view in t.T, t.reshape(4):
        with pytest.raises(TypeError, match="lazy and has no memory"):
            view //= 2


def test_membership_looks_at_every_element():
    assert 3 in sr.Tensor([[1, 2], [3, 4]])
    assert 2.5 in sr.Tensor(np.array(2.5)) * 1
    assert all(absent not in sr.Tensor([[1, 2], [3, 4]]) for absent in (5, None))


def test_importing_every_op_keeps_the_built_in_round():
    scope = {}
    exec("from shadowref.op import *; rounded = round(2.5)", scope)
    assert scope["rounded"] == 2


@pytest.mark.parametrize(
    "build", [sr.matmul, lambda x, index: sr.take_along_axis(x, index, 0)]
)
def test_broadcasting_refuses_more_axes_than_a_kernel_takes(build):
    x = np.zeros((1,) * 35, np.int64)
    with pytest.raises(sr.ShapeError, match="more than 32 axes"):
        build(x, x)
