"""``compile``: what it records and replays. ``test_compile_state`` has the rest."""

import math
from collections import OrderedDict, namedtuple
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass

import numpy as np
import pytest

import shadowref as sr
from shadowref import op
from shadowref.compiling.cache import MAX_RECORDINGS
from shadowref.core import signatures

#: Two calls are recorded, so the third is the first to be replayed.
THRICE = range(3)


def replays(function):
    return function.cache_info().replays


def values(tensor):
    return tensor.numpy().tolist()


def test_floats_are_inputs_and_other_values_are_recorded_for(backend):
    function = sr.compile(lambda x, rate, n: x * (1 - rate / 2) ** 2 + n)
    x = np.float32([1, 3])
    with sr.use_backend(backend):
        for rate, n in (0.1, 1), (0.7, 1), (0.2, 2), (0.3, True), (0.4, 1):
            result = function(x, rate, n).numpy()
            assert result.tobytes() == (x * (1 - rate / 2) ** 2 + n).tobytes()
    assert function.cache_info() == (1, 4, 0, None)


def test_it_records_for_each_shape_dtype_stride_and_back_end():
    function, base = sr.compile(lambda x: x + 1), np.arange(8.0)
    for x in [base[:4], base[::2], base, base[:4].astype(int)] * 2 + [base[4:]]:
        assert values(function(x)) == (x + 1).tolist()
    with sr.use_backend("reference"):
        function(base)
    assert function.cache_info()[:3] == (1, 9, 0)


def test_arguments_that_are_equal_but_differ_in_type_are_told_apart():
    @dataclass(frozen=True)
    class Config:
        gain: float

    function = sr.compile(lambda x, config: x * config.gain)
    for gain, wanted in [(2, -56)] * 3 + [(2.0, 200)] * 3 + [(0.0, 0), (-0.0, 0)] * 3:
        result = function(np.int8([100]), Config(gain)).item()
        assert (result, np.signbit(result)) == (
            wanted,
            np.signbit(wanted * 1.0 or gain),
        )
    assert replays(function) == 4


def test_every_place_that_takes_a_float_follows_it(backend):
    def formula(x, k):
        padded = sr.pad(x, 1, value=k)
        products = (x @ x) * k * k, sr.sum_rows(x) * k
        return padded, *products, x > k, x**k, sr.Tensor.full(2, k), op.exp(k) + x

    function, x = sr.compile(formula), sr.Tensor([[1.5, 2], [3, np.inf]], "float32")
    with sr.use_backend(backend):
        for k in 0.1, 0.2, 2.0, 1.0, 1.0, 1.0, 0.0, -0.0, 0.0, 1e30, 1e-30, 0.3:
            for got, plain in zip(
                function(x, k), sr.evaluate(*formula(x, k)), strict=True
            ):
                assert (got.dtype, got.tobytes()) == (plain.dtype, plain.tobytes())
        with pytest.raises(sr.DTypeError, match="does not fit"):
            function(x, 1e39)
    assert replays(function) == 4


def test_the_gradient_of_a_power_has_the_plain_bits_for_each_exponent():
    def slope(x, p):
        return sr.grad((x**p).sum(), x)

    x, function = sr.Tensor(np.linspace(0.5, 9, 1000), "float32"), sr.compile(slope)
    for p in 3.0, -1.0, 0.5, 0.1, 2.0, 2.0, 2.0, 0.0, 1.7:
        assert function(x, p).tobytes() == slope(x, p).eval().tobytes()
    assert replays(function) == 4


@pytest.mark.parametrize("kind", [float, np.float32])
@pytest.mark.parametrize(
    "use",
    [
        lambda k: 2 if k > 1 else k,
        lambda k: max(k, 0.75),
        lambda k: int(k) + round(k) + math.floor(k),
        lambda k: np.sqrt(k) * isinstance(k, float),
        lambda k: np.clip(k, 0.6, 2),
        lambda k: float(k) + math.sqrt(k),
        lambda k: {0.5: 7}.get(k, 1),
        lambda k: len(f"{k}"),
        lambda k: np.float32([2]) * k,
        lambda k: 1 / (k - 3) if k != 3 else 0,
        lambda k: 5 * (type(k) is float),
        lambda k: sr.Tensor([k]),
        lambda k: sr.range(0, k + 1).sum(),
    ],
)
def test_a_float_argument_acts_as_a_float(use, kind):
    def plain(x, k):
        return x * use(k)

    x, function = sr.Tensor([1.0]), sr.compile(plain)
    for k in map(kind, [0.5, 0.5, 0.5, 1.5, 3, 0.75, 0.5, 3, 3, 1.5, 0.625]):
        assert function(x, k).tobytes() == plain(x, k).eval().tobytes()
    assert replays(function) >= 2


def test_an_error_in_a_floats_arithmetic_comes_after_the_writes_before_it():
    @sr.compile
    def function(x, k):
        x += 1
        x *= 1 / k

    x = np.zeros(1)
    for _ in THRICE:
        function(x, 1.0)
    with pytest.raises(ZeroDivisionError):
        function(x, 0.0)
    assert x.tolist() == [4]


def test_results_keep_their_nesting_and_are_fresh():
    Pair = namedtuple("Pair", "first second")

    @sr.compile
    def function(layers, *, rate):
        kept = (layers["w"][0] * 2).eval()
        return {"same": layers["w"][0], "both": [Pair(kept, kept), None], "rate": -rate}

    w = np.ones(2)
    *_, first, second = (function({"w": [w]}, rate=rate) for rate in (1.0, 0.5, 0.25))
    assert (type(first["rate"]), replays(function)) == (float, 1)
    assert (first["rate"], second["rate"], second["both"][1]) == (-0.5, -0.25, None)
    arrays = [
        w,
        *(t.numpy() for r in (first, second) for t in (r["same"], *r["both"][0])),
    ]
    assert [a[0] for a in arrays] == [1, 1, 2, 2, 1, 2, 2]
    assert len({a.ctypes.data for a in arrays}) == len(arrays)


def test_what_it_closes_over_is_read_and_written_where_it_lives(backend):
    total, weights = np.zeros(2), np.ones(2)

    @sr.compile
    def add(x):
        sr.Tensor(total)[...] += x * weights

    with sr.use_backend(backend):
        for _ in "first", "second":
            add(np.array([0.5, 1.0]))
        weights[...] = 10
        add(np.array([1.0, 2.0]))
        add(total[::-1])
    assert (total.tolist(), replays(add)) == ([11 + 220, 22 + 110], 1)


@pytest.mark.parametrize(
    ("start", "is_replayed"),
    [
        (lambda: sr.Tensor.full(3, 1.0), True),
        (lambda: sr.Tensor([1.0, 1.0, 1.0]), True),
        (lambda: sr.Tensor([[1.0] * 3] * 2)[1], True),
        (lambda: sr.Tensor(np.ones((2, 3)))[1], False),
        (lambda: sr.Tensor(np.ones((3, 2)).T.copy("F")[0]), False),
    ],
)
@pytest.mark.filterwarnings("ignore:compile runs")
def test_an_array_that_it_makes_starts_afresh_in_each_call(start, is_replayed):
    @sr.compile
    def function(x):
        total = start()
        total[1:] += x
        return total

    for k in range(4):
        assert values(function(np.full(2, k))) == [1, 1 + k, 1 + k]
    assert replays(function) == 2 * is_replayed


def test_a_temporary_that_a_gradient_has_read_starts_afresh():
    @sr.compile
    def solve(x):
        z = sr.Tensor([0.0])
        for _ in range(3):
            z -= 0.25 * sr.grad(((z - x) ** 2).sum(), z)
        return z

    assert [solve(np.ones(1)).item() for _ in range(4)] == [0.875] * 4
    assert replays(solve) == 2


@pytest.mark.parametrize(
    "read",
    [
        lambda x: float(x[0]),
        lambda x: (x + 0).numpy()[0],
        lambda x: np.asarray(x)[0],
        lambda x: np.mean(x),
        lambda x: x.at(0),
        lambda x: x.tolist()[0],
        lambda x: float(str(x)[1:3]),
        lambda x: sr.Tensor([x[0]]),
        lambda x: sum(1 for n in range(9) if x[0] > n),
    ],
)
def test_a_function_that_reads_a_value_runs_each_time_and_warns_once(read):
    @sr.compile
    def function(x):
        x += 1
        return x * read(x)

    x = np.zeros(1)
    with pytest.warns(RuntimeWarning, match="reads the values") as caught:
        assert [function(x).item() for _ in range(6)] == [1, 4, 9, 16, 25, 36]
    assert (len(caught), caught[0].filename) == (1, __file__)
    assert function.cache_info()[:3] == (0, 0, 6)


def test_indices_are_checked_in_every_call(backend):
    @sr.compile
    def look_up(out, index, table):
        out[...] = sr.take(index, table)

    out, table = np.zeros((1, 2)), np.arange(4.0).reshape(2, 2)
    with sr.use_backend(backend):
        for _ in THRICE:
            look_up(out, np.array([1]), table)
        with pytest.raises(IndexError, match="holds 2"):
            look_up(out, np.array([2]), table)
    assert (out.tolist(), replays(look_up)) == ([[2, 3]], 2)


def test_a_function_may_catch_the_error_of_a_bad_index():
    @sr.compile
    def look_up(index, table):
        try:
            return sr.take(index, table).eval()
        except IndexError:
            return None

    table = np.ones((2, 1))
    with pytest.warns(RuntimeWarning, match="try statement"):
        found = [look_up(np.array([n]), table) is None for n in (0, 1, 1, 2)]
    assert found == [False, False, False, True]


def test_a_read_only_argument_is_refused_though_a_writable_one_was_recorded():
    clear, x = sr.compile(lambda x: x.__setitem__(..., 0)), np.ones(2)
    for _ in THRICE:
        clear(x.copy())
    x.flags.writeable = False
    with pytest.raises(ValueError, match="read-only"):
        clear(x)


def test_a_stencil_reads_before_it_writes(backend):
    @sr.compile
    def smooth(u):
        u[1:-1] = 0.5 * (u[:-2] + u[2:])

    ours, theirs = np.arange(9.0) ** 2, np.arange(9.0) ** 2
    for _ in range(3):
        with sr.use_backend(backend):
            smooth(ours)
        theirs[1:-1] = 0.5 * (theirs[:-2] + theirs[2:])
    assert ours.tolist() == theirs.tolist()


def test_one_compiled_function_may_call_another():
    inner = sr.compile(lambda x, k: x * k)
    outer = sr.compile(lambda x, k: inner(inner(x, k), k + 1))
    assert [float(outer(np.ones(1), k)) for k in (2.0, 3.0, 4.0)] == [6, 12, 20]
    assert replays(outer) == 1


def test_recordings_are_bounded():
    function = sr.compile(lambda x, n: x + n)
    for n in [*sorted([*range(MAX_RECORDINGS + 1)] * 2), MAX_RECORDINGS, 1, 0]:
        assert float(function(np.zeros(1), n)) == n
    assert replays(function) == 2


def test_a_counter_that_is_an_int_gets_a_warning():
    function = sr.compile(lambda x, n: x + n)
    with pytest.warns(RuntimeWarning, match="a counter as a float"):
        assert [float(function(np.zeros(1), n)) for n in range(200)] == [*range(200)]


def test_threads_share_a_recording():
    ones = np.ones((150, 150))
    function = sr.compile(lambda x, k: sr.sum_rows((x * k).eval() @ ones) * k)
    with ThreadPoolExecutor(8) as pool:
        sums = pool.map(lambda k: function(ones * k, float(k)).numpy()[-1], range(200))
        assert list(sums) == [150**2 * k**3 for k in range(200)]


@pytest.mark.usefixtures("gpu")
@pytest.mark.parametrize("name", [None, "cython", "reference"])
def test_device_tensors_stay_there(name):
    w = sr.Tensor([1.0, 2.0]).to("cuda")

    @sr.compile
    def step(x, rate):
        w[...] -= rate * x.to("cuda")[::-1]
        return w * 2, w.to("cpu")

    with sr.use_backend(name):
        results = [step(np.array([0.0, 1.0]), rate) for rate in (0.25, 0.25, 0.25)][-1]
    assert replays(step) == 1
    assert [(t.device, values(t)) for t in results] == [
        ("cuda", [0.5, 4]),
        ("cpu", [0.25, 2]),
    ]


def test_only_a_function_can_be_compiled():
    with pytest.raises(TypeError, match="takes a function"):
        sr.compile(3)


@pytest.mark.parametrize("result", [{1}, np.ones(1), object()])
def test_any_other_result_is_returned_as_it_is(result):
    function = sr.compile(lambda x: (x + 1, result))
    with pytest.warns(RuntimeWarning, match="returns or logs an object"):
        found = [function(np.ones(1)) for _ in range(4)]
    assert all(t.item() == 2 and other is result for t, other in found)


def test_a_container_that_it_is_given_may_be_changed():
    @sr.compile
    def descend(p, rates):
        p["w"] = (p["w"] * rates.pop()).eval()

    kept, rates = np.ones(1), [2.0] * 4
    p = OrderedDict(w=np.ones(1), kept=kept)
    for _ in range(3):
        descend(p, rates)
    assert (p["w"].item(), rates, type(rates[0])) == (8, [2], float)
    assert p["kept"] is kept


def test_it_gets_the_callers_own_tensors_and_can_tell_them_apart():
    a, b, c = (sr.Tensor([1.0]) for _ in "abc")
    by_tensor, by_id = {a: 2, b: 3}, {id(c): 5}
    function = sr.compile(
        lambda x, y: x * by_tensor.get(x, by_id.get(id(x), 7)) + (x is y)
    )
    for _ in THRICE:
        for x, wanted in (a, 2), (b, 3), (c, 5), (sr.Tensor([1.0]), 7):
            assert function(x, np.ones(1)).item() == wanted
        assert function(a, a).item() == 3
    assert replays(function) >= 2


def test_an_attribute_of_a_tensor_argument_is_state():
    function, x = sr.compile(lambda x: x * x.gain), sr.Tensor([1.0])
    for x.gain in 2, 2, 2, 3:
        assert function(x).item() == x.gain
    assert replays(function) == 1


def test_scratch_that_is_left_in_a_cycle_starts_afresh():
    @sr.compile
    def function(x):
        total = sr.Tensor([0.0])

        def add(n):
            total[...] += x
            return add(n - 1) if n else total

        return add(1)

    assert [float(function(np.ones(1))) for _ in THRICE] == [2, 2, 2]


def test_a_write_that_would_be_lost_is_refused():
    a = sr.Tensor([1.0])
    with pytest.raises(ValueError, match="read-only"):
        sr.compile(lambda t: t.__iadd__(1))(sr.concat(a, a, 0))


@pytest.mark.parametrize("size", [1, 4097, 300_000])
def test_a_numpy_buffer_may_be_refilled_inside(size):
    @sr.compile
    def sums(x):
        buffer, found = np.zeros(size), []
        for value in 0, 1:
            buffer[-1] = value
            found.append((x * buffer).sum().eval())
        return found

    with pytest.warns(RuntimeWarning, match="NumPy changes an array"):
        found = [[t.item() for t in sums(np.ones(1))] for _ in range(4)]
    assert found == [[0, 1]] * 4


def test_a_numpy_float_keeps_its_dtype_inside_an_op():
    function = sr.compile(lambda x, k: sr.F(lambda _: k, x))
    for _ in THRICE:
        assert function(np.ones(1, np.float32), np.float16(2)).dtype == np.float16


def test_a_recording_outlives_the_signatures_that_it_was_made_with():
    function = sr.compile(lambda x: x + 1)
    for x in np.ones(2), sr.Tensor(np.ones(2)), np.ones(2):
        signatures._known.clear()
        assert values(function(x)) == [2, 2]
    assert replays(function) == 1


def test_a_numpy_scalar_may_be_returned_beside_a_result():
    function = sr.compile(lambda x: (x + 1, np.int32(3), np.float32(0.5)))
    for _ in THRICE:
        total, *scalars = function(np.ones(1))
        assert total.numpy() == [2]
        assert [(type(s), s) for s in scalars] == [(np.int32, 3), (np.float32, 0.5)]


def test_a_buffer_and_a_bound_method_may_be_arguments():
    @dataclass
    class Scale:
        factor: int

        def of(self, x):
            return x * self.factor

    function, scale = sr.compile(lambda f, x: f(x)), Scale(2)
    swapped = np.array([1.5], np.dtype(float).newbyteorder())
    assert [function(scale.of, swapped).item() for _ in THRICE] == [3] * 3
    scale.factor = 4
    assert (function(scale.of, swapped).item(), replays(function)) == (6, 1)


def test_a_variable_that_is_deleted_is_missed():
    factor = 2
    function = sr.compile(lambda x: x * factor)  # noqa: F821
    assert [function(np.ones(1)).item() for _ in THRICE] == [2] * 3
    del factor
    with pytest.raises(NameError):
        function(np.ones(1))
