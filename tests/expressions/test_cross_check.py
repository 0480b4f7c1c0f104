"""Every function, on every back end, over its whole domain."""

import numpy as np
import pytest
from agreement import assert_evaluates, assert_within, blocks
from hypothesis import strategies as st
from properties import DTYPES, EVERYTHING, SPECS, cases, for_all

import shadowref as sr
from shadowref.casekit.bounds.evaluate import expected
from shadowref.casekit.drawing.values import landmarks
from shadowref.casekit.specs import results_of
from shadowref.core.dtypes import is_float
from shadowref.expr.maps.map.cases import OPS


@pytest.mark.parametrize("name", SPECS)
def test_function(name, backend, share):
    @for_all(cases(name, **EVERYTHING), blocks, examples=40 * share)
    def _(case, block):
        for e in results_of(case):
            assert_evaluates(e, backend, block)


@pytest.mark.parametrize("name", SPECS)
def test_function_at_a_size_with_many_real_tiles(name):
    """Too large for the reference, so the bound alone judges."""
    large = {"max_extent": 20_000, "max_size": 400_000, "max_work": 2_000_000}

    @for_all(cases(name, layout="any", **large), examples=6)
    def _(case):
        results = results_of(case)
        for e, found in zip(
            results, sr.evaluate(*results, backend="cython"), strict=True
        ):
            assert_within(found.numpy(), expected(e), "cython")


@pytest.mark.parametrize("op", OPS)
def test_op(op, backend, share):
    drawn = cases("F", op=op, max_size=1000, **EVERYTHING)

    @for_all(drawn, blocks, examples=20 * share)
    def _(case, block):
        assert_evaluates(case.expression, backend, block)


BITWISE = (
    "bitwise_and",
    "bitwise_or",
    "bitwise_xor",
    "invert",
    "left_shift",
    "right_shift",
)


def _special_values(dtype):
    ordinary = [0.5, -0.5, 2.5, -3, 7, 88, -100, 720] if is_float(dtype) else [3, 7]
    marks = np.array(landmarks(dtype, "any"), dtype)
    return np.concatenate([marks, np.array(ordinary).astype(dtype)])


@pytest.mark.parametrize("op", sorted({"round", *sr.op.__all__} - {"clip"}))
def test_op_on_all_special_values_of_every_dtype(op, backend, share):
    """Chance alone would leave most of these combinations untried."""
    arity = getattr(OPS[op], "arity", 1)
    for dtype in DTYPES if share >= 1 else map(np.dtype, ("f2", "f4", "i1")):
        values = _special_values(dtype)
        operands = [values, values[:, None], values[::-1]][:arity]
        try:
            expression = sr.F(OPS[op], *operands)
        except sr.DTypeError:
            assert is_float(dtype) if op in BITWISE else dtype.kind == "b"
        else:
            assert_evaluates(expression, backend, block=8)


@pytest.mark.parametrize("source", DTYPES, ids=str)
def test_every_cast_of_special_values(source, backend):
    for dtype in DTYPES:
        assert_evaluates(sr.tcast(_special_values(source), dtype), backend, block=8)


def test_every_function_has_a_spec():
    functions = {
        name
        for name in sr.__all__
        if getattr(getattr(sr, name), "__module__", "").startswith("shadowref.expr.")
        and not isinstance(getattr(sr, name), type)
    }
    assert functions <= set(SPECS)


_STEPS = sr.PadStrideInfo(2, 3, pad_x=(0, 1), pad_y=(2, 1))
PINS = [
    ("pool", {"ksize": (7, 2), "kstride": (3, 3), "reducer": "sum"}),
    ("unpool", {"ksize": (1, 9), "reducer": "minimum"}),
    ("chpool", {"nsize": 8, "pad": 1, "stride": 2}),
    ("crop", {"oshape": (9, 2), "start_height": 4}),
    ("pad", {"pad": (0, 2), "value": -0.5}),
    ("swapaxis", {"a1": 3, "a2": -2}),
    ("transpose", {"axes": (1, 2, 0)}),
    ("reshape", {"oshape": (6, -1)}),
    ("broadcast", {"shape": (2, 3, 4), "dimcast": 1}),
    ("broadcast_multi_axes", {"axes": (0, 2), "sizes": (4, 5)}),
    ("broadcast_to", {"shape": (2, 3, 4)}),
    ("unpack_patch2col", {"psize": (3, 2), "pdilate": (4, 1)}),
    ("pack_col2patch", {"imshape": (2, 9, 7), "pstride": (2, 1)}),
    ("sumall_except_dim", {"dimkeep": 2, "scale": 3}),
    ("dot", {"transpose_right": True, "rhs": np.ones((3, 5))}),
    ("softmax_grad", {"label": np.array([0, 6])}),
    ("tcast", {"dtype": np.dtype("uint8")}),
    ("F", {"op": sr.op.minus, "b": 2}),
    ("pooling_layer", {"info": sr.PoolingLayerInfo("L2", (7, 2), _STEPS)}),
]


@pytest.mark.parametrize(("name", "pins"), PINS, ids=[name for name, _ in PINS])
def test_the_other_arguments_are_drawn_to_fit_the_pins(name, pins):
    @for_all(cases(name, **pins), examples=15)
    def _(case):
        assert case.expression.size
        for key, value in pins.items():
            assert case.arguments[key] is value or case.arguments[key] == value


def test_pins_may_be_strategies_fields_or_defaults():
    sizes = st.sampled_from([2, 9])
    pins = {"pool_type": "AVG", "pool_size": sizes, "pad_x": 1, "round": "CEIL"}

    @for_all(cases("pooling_layer", dtype="int8", ndim=4, **pins), examples=30)
    def _(case):
        info, pooled = case.arguments["info"], case.expression
        assert (pooled.dtype, pooled.ndim, info.pool_type) == (np.int8, 4, "AVG")
        assert info.pool_size in ((2, 2), (9, 9))
        assert info.pad_stride_info.pad_x == (1, 1)

    @for_all(cases("pool", kstride=None, pshape=None), examples=30)
    def _(case):
        src, reducer, ksize, kstride, pshape = case.arguments.values()
        assert kstride == ksize
        assert pshape == sr.pool(src, reducer, ksize).shape[-2:]


def test_a_misspelt_pin_is_refused():
    with pytest.raises(TypeError, match=r"stride is neither .* argument of pool"):
        for_all(cases("pool", stride=2), examples=1)(lambda case: None)


def test_options_narrow_the_domain():
    options = {"values": "finite", "min_extent": 2, "max_extent": 9}

    @for_all(cases("pool", **options), examples=60)
    def _(case):
        src = case.arguments["src"]
        assert np.isfinite(src).all()
        assert src.flags.c_contiguous
        assert 2 <= min(src.shape) <= max(src.shape) <= 9
