"""Memory and parameters at which careless native code would crash."""

import ctypes
import mmap
import tempfile
from itertools import product

import numpy as np
import pytest
from agreement import assert_within
from children import isolated
from properties import SPECS, cases, sample

import shadowref as sr
from shadowref.backends.cpu.sizes import scaled_down
from shadowref.casekit.bounds.evaluate import expected
from shadowref.casekit.specs import Case, results_of
from shadowref.core.dtypes import is_float

#: Cases of each function. The simulator compiles each, and they are mostly the same.
EXAMPLES = {"reference": 2, "cython": 12, "cuda-sim": 2, "cuda": 2}


def drawn_cases(backend, **options):
    for name, spec in SPECS.items():
        is_pinned = backend.startswith("cuda") and spec.operands
        pins = {"dtype": spec.usual_dtype} if is_pinned else {}
        strategy = cases(name, max_size=3000, **options | pins)
        for case in sample(strategy, EXAMPLES[backend])[1:]:  # the first is trivial
            yield spec, case


def fenced(array, at_the_end):
    """Copy an array so that the byte after it, or before it, is in a forbidden page."""
    page = mmap.PAGESIZE
    room = -(-array.nbytes // page) * page
    memory = np.frombuffer(mmap.mmap(-1, room + 2 * page), np.uint8)
    for guard in memory[:page], memory[-page:]:
        address = ctypes.c_void_p(guard.ctypes.data)
        assert ctypes.CDLL(None).mprotect(address, ctypes.c_size_t(page), 0) == 0
    start = page + (room - array.nbytes) * at_the_end
    copy = np.ndarray(array.shape, array.dtype, memory, start)
    copy[...] = array
    return copy


def far_apart(array):
    """Copy an array so that its longest step is over 2**32 elements, or bytes."""
    if array.size < 2:
        return array
    axis = next(axis for axis, extent in enumerate(array.shape) if extent > 1)
    step = (2**32 + 8) * (array.itemsize if array.shape[axis] < 9 else 1)
    with tempfile.TemporaryFile() as file:  # sparse, so it takes no room
        file.truncate(step * array.shape[axis])
        memory = mmap.mmap(file.fileno(), 0)
    memory.madvise(mmap.MADV_RANDOM)  # or each touch would read ahead
    strides = list(array.copy().strides)
    strides[axis] = step
    copy = np.ndarray(array.shape, array.dtype, memory, 0, strides)
    copy[...] = array
    return copy


def assert_right_in(place, spec, case, backend):
    """Move a case's operands and its output with ``place``, and evaluate it."""
    bound = expected(results_of(case)[-1])
    arguments = {
        name: place(value) if isinstance(value, np.ndarray) else value
        for name, value in case.arguments.items()
    }
    out = place(np.full(bound.value.shape, 0x5B).astype(bound.dtype))
    results_of(Case(spec, arguments))[-1].eval(backend, out=out)
    assert_within(out, bound, spec.name)


@isolated
def test_operands_that_touch_a_forbidden_page(backend):
    for spec, case in drawn_cases(backend):
        for block in 2048, 4:
            with scaled_down(block):
                assert_right_in(lambda a: fenced(a, True), spec, case, backend)
                assert_right_in(lambda a: fenced(a, False), spec, case, backend)


@isolated
def test_strides_past_32_bits(backend):
    for spec, case in drawn_cases(backend, max_extent=12):
        assert_right_in(far_apart, spec, case, backend)


def with_one_vast_number(arguments):
    """Yield the arguments with a vast number in place of each integer in turn."""
    numbers = 2**32 + 2, 2**63 - 1, 2**70, -(2**32) - 2
    for number, (name, value) in product(numbers, arguments.items()):
        if name == "ignore_index":  # the labels that it ignored would be out of range
            continue
        for changed in with_one_integer_as(number, value):
            yield name, {**arguments, name: changed}


def with_one_integer_as(number, value):
    if type(value) is int:
        yield number
    for i, item in enumerate(value if type(value) is tuple else ()):
        for changed in with_one_integer_as(number, item):
            yield (*value[:i], changed, *value[i + 1 :])


def moderate(value):
    """Make floats small and whole, so that their sums neither round nor overflow."""
    is_floats = isinstance(value, np.ndarray) and is_float(value.dtype)
    return np.asarray(value.clip(-4, 4).round(), value.dtype) if is_floats else value


def corners(e):
    for index in (0,) * e.ndim, tuple(extent - 1 for extent in e.shape):
        yield index, sr.slice(e, index, [i + 1 for i in index]) if e.ndim else e


@isolated
def test_a_vast_parameter_is_refused_or_obeyed(fast_backend):
    """Cut to 32 bits, 2**32 + 2 would pass for 2."""
    obeyed = 0
    for spec, case in drawn_cases(fast_backend, max_extent=6, values="finite"):
        tame = {name: moderate(value) for name, value in case.arguments.items()}
        for name, arguments in with_one_vast_number(tame):
            try:
                built = spec.build(**arguments)
            except (sr.ShapeError, sr.DTypeError):
                continue
            except ValueError as error:
                if f"{name}=" not in str(error):  # a refusal names its cause
                    raise
                continue
            e = built[-1] if isinstance(built, tuple) else built
            for index, corner in corners(e) if e.size else ():
                wanted, got = e.at(*index), corner.numpy(fast_backend).item()
                where = f"{spec.name} with {name}={arguments[name]}: {got} != {wanted}"
                # The cross-checks judge rounding. A wrong window is far outside this.
                slack = 0.01 * float(np.abs(np.nan_to_num(wanted), dtype=float))
                assert got == pytest.approx(wanted, abs=slack, nan_ok=True), where
                obeyed += 1
    assert obeyed


VAST = 2**32 + 2
ROW = np.float32([[[1, 2, 3, 4, 5]]])
CHANNELS = ROW.reshape(5, 1, 1)


@pytest.mark.parametrize("step", [VAST, 2**70])
@isolated
def test_a_vast_step_leaves_one_window(step, backend):
    layer = sr.PoolingLayerInfo("AVG", (1, 2), sr.PadStrideInfo(step, step))
    one = np.float32([[[8]]])
    for e, values in [
        (sr.pool(ROW, "sum", (1, 2), step), [3]),
        (sr.pool(ROW, "sum", (1, 2), step, pshape=(1, 3)), [3, 0, 0]),
        (sr.unpool(ROW, one, one, "sum", (1, 2), step), [8, 8, 0, 0, 0]),
        (sr.chpool(CHANNELS, "sum", 2, step, 0), [3]),
        (sr.ch_unpool(CHANNELS, one, one, "sum", 2, step, 0), [8, 8, 0, 0, 0]),
        (sr.unpack_patch2col(ROW, (1, 2), step, (step, 2)), [1, 3]),
        (sr.pack_col2patch(one[0], ROW.shape, 1, step, step), [8, 0, 0, 0, 0]),
        (sr.pooling_layer(ROW, layer), [1.5]),
        (sr.pooling_layer_grad(ROW, one, layer), [4, 4, 0, 0, 0]),
    ]:
        assert e.numpy(backend).ravel().tolist() == values, e


@isolated
def test_a_vast_window_or_pad_reaches_all_the_data(backend):
    sums = sr.chpool(CHANNELS, "sum", 2 * VAST + 1)
    assert sums.numpy(backend).ravel().tolist() == [15] * 5
    padded = sr.pad(ROW, (0, VAST), value=9)[0, 0, VAST - 1 : VAST + 6]
    assert padded.numpy(backend).tolist() == [9, 1, 2, 3, 4, 5, 9]


@isolated
def test_a_few_rows_of_the_gradient_of_a_vast_table(backend):
    index = [2**40 + 1, 5, 2**40 - 1, 2**40 + 1]
    rows = sr.take_grad(index, [1, 20, 300, 4000], 2**62)[2**40 - 1 : 2**40 + 3]
    assert rows.numpy(backend).tolist() == [300, 0, 4001, 0]


@pytest.mark.slow
@isolated(gibibytes=16)
def test_tensors_of_more_than_2_31_elements(fast_backend):
    rows, columns = 2**16 + 2, 2**15 + 2
    x = sr.Tensor.zeros((rows, columns), "uint8")
    x[-2:, -2:] = [[1, 2], [3, 4]]
    with sr.use_backend(fast_backend):
        x += 1
        assert sr.sum_rows(sr.tcast(x, "int32")).numpy()[-3:].tolist() == [
            rows + extra for extra in (0, 4, 6)
        ]
        flat = sr.reshape(x, (-1,))
        last = sr.reduce_with_axis(flat, "maximum", 0, return_index=True)
        assert int(last) == rows * columns - 1
        assert sr.take([x.size - 1, 0], flat).numpy().tolist() == [5, 1]
        assert sr.pool(x, "sum", 2).numpy()[-1, -2:].tolist() == [4, 14]
        assert x.T.numpy()[-2:, -2:].tolist() == [[2, 4], [3, 5]]
        assert sr.pad(sr.mirror(x), 1).numpy()[-2, :4].tolist() == [0, 5, 4, 1]
