"""``compile``: what it records, what it replays and what it refuses."""

from collections import OrderedDict, namedtuple
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

import shadowref as sr
from shadowref import op
from shadowref.backends.compiling.compile import MAX_RECORDINGS
from shadowref.core import signatures


def counted(function):
    """Compile ``function``, and list each time that it is really called."""
    calls = []

    def counting(*args, **kwargs):
        calls.append(args)
        return function(*args, **kwargs)

    return sr.compile(counting), calls


def values(tensor):
    return tensor.numpy().tolist()


def test_floats_are_inputs_and_other_values_are_recorded_for(backend):
    function, calls = counted(lambda x, rate, n: x * (1 - rate / 2) ** 2 + n)
    x = np.float32([1, 3])
    with sr.use_backend(backend):
        for rate, n in (0.1, 1), (0.7, 1), (0.2, 2), (0.3, True), (0.4, 1):
            result = function(x, rate, n).numpy()
            assert result.tobytes() == (x * (1 - rate / 2) ** 2 + n).tobytes()
    assert len(calls) == 3


def test_it_records_for_each_shape_dtype_stride_and_back_end():
    function, calls = counted(lambda x: x + 1)
    base = np.arange(8.0)
    for x in [base[:4], base[::2], base, base[:4].astype(int), base[4:]] * 2:
        assert values(function(x)) == (x + 1).tolist()
    with sr.use_backend("reference"):
        function(base)
    assert len(calls) == 5


def test_every_place_that_takes_a_float_follows_it(backend):
    def formula(x, k):
        padded = sr.pad(x, 1, value=k)
        products = (x @ x) * k * k, sr.sum_rows(x) * k
        return padded, *products, x > k, x**k, sr.Tensor.full(2, k), op.exp(k) + x

    function, x = sr.compile(formula), sr.Tensor([[1.5, 2], [3, np.inf]], "float32")
    with sr.use_backend(backend):
        for k in 0.1, 2.0, 1.0, 0.0, -0.0, 1e30, 1e-30, 0.3:
            for got, plain in zip(
                function(x, k), sr.evaluate(*formula(x, k)), strict=True
            ):
                assert (got.dtype, got.tobytes()) == (plain.dtype, plain.tobytes())
        with pytest.raises(sr.DTypeError, match="does not fit"):
            function(x, 1e39)


def test_results_keep_their_nesting_and_are_fresh():
    Pair = namedtuple("Pair", "first second")

    @sr.compile
    def function(layers, *, rate):
        kept = (layers["w"][0] * 2).eval()
        return {"same": layers["w"][0], "both": [Pair(kept, kept), None], "rate": -rate}

    w = np.ones(2)
    first, second = (function({"w": [w]}, rate=rate) for rate in (0.5, 0.25))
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
        add(np.array([1.0, 2.0]))
        weights[...] = 10
        add(np.array([1.0, 2.0]))
        add(total[::-1])
    assert total.tolist() == [11 + 220, 22 + 110]


@pytest.mark.parametrize(
    "start",
    [
        lambda: sr.Tensor.full(3, 1.0),
        lambda: sr.Tensor([1.0, 1.0, 1.0]),
        lambda: sr.Tensor(np.ones((2, 3)))[1],
        lambda: sr.Tensor(np.ones((3, 2)).T.copy("F")[0]),
    ],
)
def test_an_array_that_it_makes_starts_afresh_in_each_call(start):
    @sr.compile
    def function(x):
        total = start()
        total[1:] += x
        return total

    assert [values(function(np.full(2, k))) for k in (1, 2)] == [[1, 2, 2], [1, 3, 3]]


@pytest.mark.parametrize(
    "read",
    [
        lambda x, rate: float(x[0]),
        lambda x, rate: (x + 1).numpy(),
        lambda x, rate: np.asarray(x),
        lambda x, rate: x.at(0),
        lambda x, rate: rate > 1,
        lambda x, rate: int(rate),
        lambda x, rate: {0.5: 1}.get(rate),
        lambda x, rate: f"{rate:.2f}",
        lambda x, rate: sr.Tensor([1.0]).numpy(),
    ],
)
def test_reading_a_value_is_refused_before_anything_is_written(read):
    @sr.compile
    def function(x, rate):
        x += 1
        read(x, rate)

    x = np.zeros(2)
    with pytest.raises(TypeError, match="while compile records"):
        function(x, 0.5)
    assert not x.any()
    assert values(sr.Tensor(x) + 1) == [1, 1]


def test_indices_are_checked_in_every_call(backend):
    @sr.compile
    def look_up(out, index, table):
        out[...] = sr.take(index, table)

    out, table = np.zeros((1, 2)), np.arange(4.0).reshape(2, 2)
    with sr.use_backend(backend):
        look_up(out, np.array([1]), table)
        with pytest.raises(IndexError, match="holds 2"):
            look_up(out, np.array([2]), table)
    assert out.tolist() == [[2, 3]]


def test_a_read_only_argument_is_refused_though_a_writable_one_was_recorded():
    clear, x = sr.compile(lambda x: x.__setitem__(..., 0)), np.ones(2)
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
    outer, calls = counted(lambda x, k: inner(inner(x, k), k + 1))
    assert [float(outer(np.ones(1), k)) for k in (2.0, 3.0)] == [6, 12]
    assert len(calls) == 1


def test_recordings_are_bounded():
    function, calls = counted(lambda x, n: x + n)
    for n in [*range(MAX_RECORDINGS + 1), MAX_RECORDINGS, 0]:
        assert float(function(np.zeros(1), n)) == n
    assert len(calls) == MAX_RECORDINGS + 2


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
        results = [step(np.array([0.0, 1.0]), rate) for rate in (0.5, 0.25)][-1]
    assert [(t.device, values(t)) for t in results] == [
        ("cuda", [0.5, 4]),
        ("cpu", [0.25, 2]),
    ]


def test_misuse_is_explained():
    kept = []
    sr.compile(lambda x: kept.append(x + 1))(np.ones(1))
    with pytest.raises(TypeError, match="kept from a function"):
        kept[0].eval()
    with pytest.raises(TypeError, match="from one call for the next"):
        sr.compile(lambda x: x + kept[0])(np.ones(1))
    with pytest.raises(TypeError, match="set cannot be hashed"):
        sr.compile(lambda x: None)({1})
    with pytest.raises(TypeError, match="returned a set"):
        sr.compile(lambda x: {x})(np.ones(1))
    with pytest.raises(TypeError, match="takes a function"):
        sr.compile(3)


def test_state_that_is_rebound_is_refused_and_not_reset():
    state = {}

    @sr.compile
    def momentum(g):
        if "m" not in state:
            state["m"] = sr.Tensor.zeros(1)
        state["m"] += g

    with pytest.raises(TypeError, match="update it in place"):
        momentum(np.ones(1, np.float32))

    @sr.compile
    def descend(p):
        p["w"] = (p["w"] * 2).eval()

    with pytest.raises(TypeError, match="changed a list or a dict"):
        descend({"w": np.ones(1)})


def test_a_result_that_is_stored_only_for_this_call_is_fine():
    layer = {}

    @sr.compile
    def function(p):
        layer["gate"] = (p["w"] > 0).eval()
        p["w"] -= layer["gate"]

    p = OrderedDict(w=np.array([2.0, -1.0]))
    for _ in range(3):
        function(p)
    assert p["w"].tolist() == [0, -1]


def test_scratch_that_is_left_in_a_cycle_starts_afresh():
    @sr.compile
    def function(x):
        total = sr.Tensor([0.0])

        def add(n):
            total[...] += x
            return add(n - 1) if n else total

        return add(1)

    assert [float(function(np.ones(1))) for _ in range(3)] == [2, 2, 2]


def test_a_write_that_would_be_lost_is_refused():
    a = sr.Tensor([1.0])
    with pytest.raises(ValueError, match="read-only"):
        sr.compile(lambda t: t.__iadd__(1))(sr.concat(a, a, 0))

    @sr.compile
    def reuses_a_buffer(x):
        factor = np.zeros(1)
        first = (x * factor).eval()
        factor[0] = 2
        return first, x * factor

    with pytest.raises(TypeError, match="NumPy's writes are not recorded"):
        reuses_a_buffer(a)


def test_a_numpy_float_keeps_its_dtype_inside_an_op():
    function = sr.compile(lambda x, k: sr.F(lambda _: k, x))
    assert function(np.ones(1, np.float32), np.float16(2)).dtype == np.float16


def test_a_recording_outlives_the_signatures_that_it_was_made_with():
    function, calls = counted(lambda x: x + 1)
    for x in np.ones(2), sr.Tensor(np.ones(2)), np.ones(2):
        signatures._known.clear()
        assert values(function(x)) == [2, 2]
    assert len(calls) == 1


def test_a_numpy_scalar_may_be_returned_beside_a_result():
    function = sr.compile(lambda x: (x + 1, np.int32(3), np.float32(0.5)))
    for _ in "recorded", "replayed":
        total, *scalars = function(np.ones(1))
        assert total.numpy() == [2]
        assert [(type(s), s) for s in scalars] == [(np.int32, 3), (np.float32, 0.5)]
