"""``check`` finds faults that need long axes, and passes right kernels on them."""

import resource
from functools import partial

import numpy as np
import pytest
from checking import (
    EPS,
    MATRICES,
    attention,
    attention_pins,
    cut_to,
    failure_of,
    layer_norm,
    passes,
    rerun,
    rms_norm,
    softmax,
)

import shadowref as sr
from shadowref import testing

SEEDS = [0, *(pytest.param(seed, marks=pytest.mark.slow) for seed in range(1, 5))]


def long_rows_lose_their_tail(src):
    if src.shape[-1] <= 1024:
        return softmax(src)
    powers = np.exp(src - src.max(-1, keepdims=True))
    whole = src.shape[-1] // 1024 * 1024
    return powers / powers[..., :whole].sum(-1, keepdims=True)


def online_softmax(src, guarded=False):
    peak = np.full((len(src), 1), -np.inf, src.dtype)
    total = np.zeros_like(peak)
    for start in range(0, src.shape[-1], 128):
        tile = src[:, start : start + 128]
        higher = np.maximum(peak, tile.max(-1, keepdims=True))
        shift = np.where(higher == -np.inf, 0, higher) if guarded else higher
        total = total * np.exp(peak - shift)
        total, peak = total + np.exp(tile - shift).sum(-1, keepdims=True), higher
    return np.exp(src - peak) / total


def total_through_float32(lhs, rhs):
    return (lhs.astype(np.int32) @ rhs).astype(np.float32).astype(np.int32)


def widened_product(lhs, rhs):
    return sr.tcast(lhs, "int32") @ sr.tcast(rhs, "int32")


def keeping_packed_weights():
    packed = {}

    def product(lhs, rhs):
        key = rhs.ctypes.data, rhs.shape
        if key not in packed:
            packed.clear()
            packed[key] = rhs.copy()
        return lhs @ packed[key]

    return product


def never_writes_back(lhs, rhs, out):
    np.matmul(lhs, rhs, out=np.ascontiguousarray(out))


INT8 = {"lhs": testing.arrays("M K"), "rhs": testing.arrays("K N"), "dtype": "int8"}
FAULTS = {
    "long rows": (lambda: long_rows_lose_their_tail, "softmax", MATRICES),
    "masked tile": (lambda: online_softmax, "softmax", MATRICES),
    "int32 total": (lambda: total_through_float32, widened_product, INT8),
    "packed weights": (keeping_packed_weights, "dot", MATRICES),
    "strided out": (lambda: never_writes_back, "dot", MATRICES | {"out_layout": "any"}),
}


@pytest.mark.parametrize("seed", SEEDS)
@pytest.mark.parametrize("fault", FAULTS)
def test_a_reported_kind_of_fault_is_found(fault, seed):
    make, spec, pins = FAULTS[fault]
    error = failure_of(make(), spec, seed, **pins)
    assert error.actual is not None, "a wrong value, and not an exception"


def test_stale_state_is_named_and_its_script_makes_both_calls():
    error = failure_of(keeping_packed_weights(), "dot", **MATRICES)
    assert error.cause == "stale state: it uses the rhs of the call before"
    assert "before=before" in error.script
    rerun(error, product=keeping_packed_weights())


def test_an_accumulator_that_is_never_cleared_is_found():
    totals = {}

    def total(src):
        kept = totals.setdefault(src.shape, np.zeros(src.shape[1], src.dtype))
        kept += src.sum(0)
        return kept

    assert "stale state" in failure_of(total, "sum_rows", **MATRICES).cause


def in_order(lhs, rhs):
    return np.cumsum(lhs[:, None, :] * rhs.T, -1, np.float32)[..., -1]


def toward_zero(lhs, rhs, block=8):
    """As tensor cores do: exact products, and a sum that is cut after each block."""
    total = np.zeros((len(lhs), rhs.shape[1]), np.float32)
    for k in range(0, len(rhs), block):
        wide = total + lhs[:, k : k + block].astype(np.float64) @ rhs[k : k + block]
        total = wide.astype(np.float32)
        grew = (abs(total) > abs(wide)) & np.isfinite(total)
        total = np.where(grew, np.nextafter(total, np.float32(0)), total)
    return total


def welford(x):
    mean = np.zeros(len(x), x.dtype)
    squares = np.zeros_like(mean)
    for count, column in enumerate(x.T, 1):
        step = column - mean
        mean = mean + step / np.float32(count)
        squares = squares + step * (column - mean)
    variance = squares / np.float32(x.shape[1])
    return (x - mean[:, None]) / np.sqrt(variance + np.float32(EPS))[:, None]


def raw_moments(x):
    mean = x.mean(-1, keepdims=True)
    variance = (x * x).mean(-1, keepdims=True) - mean * mean
    return (x - mean) / np.sqrt(variance + np.float32(EPS))


ROWS = {"x": testing.arrays("B N"), "dtype": "float32"}
RIGHT = {
    "in order": (in_order, "dot", MATRICES),
    "toward zero": (toward_zero, "dot", MATRICES),
    "each sum toward zero": (
        partial(toward_zero, block=1),
        "dot",
        MATRICES | {"max_extent": 2049},
    ),
    "online softmax": (partial(online_softmax, guarded=True), "softmax", MATRICES),
    "Welford": (welford, layer_norm, ROWS),
}


@pytest.mark.parametrize("seed", SEEDS)
@pytest.mark.parametrize("kernel", RIGHT)
def test_a_right_kernel_passes_at_every_size(kernel, seed):
    impl, spec, pins = RIGHT[kernel]
    report = passes(impl, spec, seed, 200 if seed else 100, **pins)
    assert report.largest > 2000
    assert report.unspecified < 0.1
    assert not report.unsupported


@pytest.mark.parametrize("seed", SEEDS)
def test_a_variance_from_raw_moments_is_found(seed):
    failure_of(raw_moments, layer_norm, seed, **ROWS)


@pytest.mark.parametrize("seed", SEEDS)
@pytest.mark.parametrize("dtype", ["float16", "float32"])
def test_pytorchs_norms_and_attention_pass(dtype, seed):
    functional = pytest.importorskip("torch.nn.functional")

    def attend(q, k, v):
        stacks = (x[None, None] for x in (q, k, v))
        return functional.scaled_dot_product_attention(*stacks)[0, 0]

    rows = {"x": testing.arrays("B N")}
    for impl, spec, pins in [
        (lambda x: functional.rms_norm(x, x.shape[1:], eps=EPS), rms_norm, rows),
        (lambda x: functional.layer_norm(x, x.shape[1:], eps=EPS), layer_norm, rows),
        (attend, attention, attention_pins() | {"values": "finite"}),
    ]:
        count = 200 if seed else 60
        report = passes(impl, spec, seed, count, dtype=dtype, convert="torch", **pins)
        assert report.unspecified < 0.1


@pytest.mark.parametrize(
    ("impl", "dtype", "cause"),
    [
        (lambda lhs, rhs: cut_to(lhs, 8) @ cut_to(rhs, 8), "float32", "to bfloat16"),
        (
            lambda lhs, rhs: np.cumsum(lhs[:, None] * rhs.T, -1, np.float16)[..., -1],
            "float16",
            "summed in float16",
        ),
    ],
)
def test_lost_precision_shows_at_a_production_size(impl, dtype, cause):
    error = failure_of(impl, "dot", dtype=dtype, ndim=2, dims={"K": 4096})
    assert error.case.arguments["rhs"].shape[0] == 4096
    assert cause in error.cause


def short_rows_only(src):
    if src.shape[-1] > 300:
        raise ValueError("no room in shared memory")
    return softmax(src)


@pytest.mark.parametrize("asked", [{}, {"max_extent": 600}, {"dims": {"N": [8, 512]}}])
def test_an_exception_on_a_long_axis_is_a_failure(asked):
    error = failure_of(short_rows_only, "softmax", **MATRICES, **asked)
    assert "no room in shared memory" in str(error)


@pytest.mark.parametrize("cap", [7, 300, 1024])
def test_max_extent_caps_everything(cap):
    report = passes(long_rows_lose_their_tail, "softmax", max_extent=cap, **MATRICES)
    assert cap / 2 < report.largest <= cap


def test_a_kernel_that_is_quadratic_in_a_long_axis_cannot_fill_the_machine():
    granted = []

    def mirrored(src):
        if max(src.shape) > 300:
            granted.append(np.empty(3 * 2**30, np.uint8).size)  # never touched
        return src[..., ::-1]

    before = resource.getrlimit(resource.RLIMIT_DATA)
    report = testing.check(mirrored, "mirror", seed=0, database=None)
    assert granted == []
    assert any("out of memory" in reason for reason in report.reasons)
    assert resource.getrlimit(resource.RLIMIT_DATA) == before


@pytest.mark.parametrize("seed", [0, 1])
@pytest.mark.parametrize(
    "takes_the_path",
    [lambda *extents: all(n % 16 == 0 for n in extents), lambda *e: min(e) > 32],
    ids=["aligned", "large"],
)
def test_a_fault_in_a_products_path_for_whole_tiles_is_found(takes_the_path, seed):
    def product(lhs, rhs):
        if takes_the_path(*lhs.shape, rhs.shape[1]):
            return lhs[:, :-1] @ rhs[:-1]
        return lhs @ rhs

    with pytest.raises(testing.Mismatch):
        testing.check(product, "dot", seed=seed, database=None, **MATRICES)
