"""The options of ``check`` that shape its cases, and its calls."""

import json
import subprocess
import sys
from functools import partial

import numpy as np
import pytest
from checking import MATRICES, cut_to, failure_of, passes, rerun, softmax
from hypothesis import strategies as st
from hypothesis.errors import Flaky

import shadowref as sr
from shadowref import testing


def matmul(lhs, rhs):
    return lhs @ rhs


def mirrored(src):
    return src[..., ::-1]


def calls_of(impl, spec, **options):
    """Return the arguments of every case that a passing run drew."""
    calls = []
    passes(impl, spec, where=lambda case: not calls.append(case.arguments), **options)
    return calls


@pytest.mark.parametrize(
    ("entry", "allowed"),
    [
        (70_000, {70_000}),
        ([3, 4096], {3, 4096}),
        (range(8, 33, 8), {8, 16, 24, 32}),
        (st.sampled_from([5, 7]), {5, 7}),
    ],
)
def test_dims_sets_a_named_extent(entry, allowed):
    dims = {"M": 2, "K": entry, "N": 3}
    calls = calls_of(matmul, "dot", dims=dims, max_examples=25, **MATRICES)
    assert {call["lhs"].shape[1] for call in calls} == allowed


def test_a_name_is_one_extent_wherever_it_recurs():
    pins = {"x": testing.arrays("B T D"), "w": testing.arrays(("D", 4))}
    calls = calls_of(
        lambda x, w: x[..., None] * w,
        lambda x, w: sr.reshape(x, (*x.shape, 1)) * w,
        dims={"B": 2},
        dtype="float32",
        **pins,
    )
    assert all(c["w"].shape == (c["x"].shape[2], 4) for c in calls)
    assert {c["x"].shape[0] for c in calls} == {2}
    assert len({c["x"].shape[1:] for c in calls}) > 20


@pytest.mark.parametrize(("magnitude", "least"), [(8, 0), ((0.5, 8), 0.5)])
def test_magnitude_limits_the_finite_values(magnitude, least):
    calls = calls_of(mirrored, "mirror", magnitude=magnitude, dtype="float32")
    sizes = abs(np.concatenate([call["src"].ravel() for call in calls]))
    assert np.isnan(sizes).any()
    assert np.isinf(sizes).any()
    sizes = sizes[np.isfinite(sizes)]
    assert least <= sizes.min() < least + 0.1
    assert 4 < sizes.max() <= 8


@pytest.mark.parametrize(
    ("name", "bits"), [("tf32", 11), ("bfloat16", 8), ("float16", 11)]
)
def test_precision_allows_that_rounding_and_no_more(name, bits):
    def rounding(lhs, rhs, kept):
        return cut_to(lhs, kept) @ cut_to(rhs, kept)

    options = MATRICES | {"magnitude": 1000}
    passes(partial(rounding, kept=bits), "dot", precision=name, **options)
    failure_of(partial(rounding, kept=bits), "dot", **options)
    failure_of(partial(rounding, kept=bits - 3), "dot", precision=name, **options)


def test_a_kernel_keeps_its_own_defaulted_parameters():
    def tiled(src, block=64, *, warps=4):
        assert (block, warps) == (64, 4)
        return mirrored(src)

    passes(tiled, "mirror")


def test_a_misspelt_argument_is_pointed_out_in_a_failure():
    error = failure_of(lambda src, axs=0: np.flip(src, axs), "flip", ndim=2)
    assert "flip has no axs" in str(error)


def softmax_in_place(src):
    src[...] = softmax(src)


@pytest.mark.parametrize("layout", ["contiguous", "any"])
def test_inplace_takes_the_result_from_an_operand(layout):
    passes(softmax_in_place, "softmax", inplace="src", layout=layout, **MATRICES)
    error = failure_of(softmax, "softmax", inplace="src", layout=layout, **MATRICES)
    rerun(error, softmax=softmax)
    error = failure_of(softmax_in_place, "softmax", **MATRICES)
    assert error.actual is None


def test_out_comes_with_any_strides():
    seen = set()

    def fill(src, out):
        seen.add((out.flags.c_contiguous, out.flags.f_contiguous, out.strides[1] < 0))
        out[...] = mirrored(src)

    passes(fill, "mirror", out_layout="any", ndim=2)
    assert seen >= {(True, False, False), (False, True, False), (False, False, True)}


def test_a_write_between_the_elements_of_out_is_found():
    def fill(src, out):
        if out.strides[-1] > out.itemsize and out.shape[-1] > 1:
            np.lib.stride_tricks.as_strided(out, (2,), (out.itemsize,))[1] = 0
        out[...] = mirrored(src)

    error = failure_of(fill, "mirror", out_layout="gaps", ndim=1)
    assert "in the gaps" in str(error)
    assert "in the gaps" in str(rerun(error, fill=fill))


def both(x):
    return sr.mirror(x), sr.sum_rows(x)


PAIR = {"x": testing.arrays("M N"), "dtype": "float32"}


def test_a_spec_may_return_a_tuple():
    def fill(x, out):
        out[0][...], out[1][...] = mirrored(x), x.sum(0)

    passes(lambda x: (mirrored(x), x.sum(0)), both, **PAIR)
    passes(fill, both, **PAIR)
    error = failure_of(lambda x: (mirrored(x), x[0]), both, **PAIR)
    assert "in result 1" in str(error)
    assert "tuple of 2" in str(failure_of(lambda x: mirrored(x), both, **PAIR))


def test_a_tuple_makes_the_round_trip_through_a_file(tmp_path):
    testing.export(both, tmp_path / "cases", n=20, **PAIR)
    report = testing.replay(tmp_path / "cases", lambda x: (mirrored(x), x.sum(0)))
    assert report.examples == 20
    with pytest.raises(testing.Mismatch, match="in result 1"):
        testing.replay(tmp_path / "cases", lambda x: (mirrored(x), x[0]))


@pytest.mark.parametrize("name", ["sum", "mean", "var", "max", "min", "argmax"])
def test_numpys_reductions_are_specs(name):
    def reduce(src, axis):
        return getattr(np, name)(src, axis)

    for dtype in "float32", "int16":
        passes(reduce, name, dtype=dtype, max_examples=40)
    failure_of(lambda src, axis: reduce(src.take([0], axis), axis), name, **MATRICES)


def test_torch_gets_tensors_with_the_same_strides():
    torch, strided = pytest.importorskip("torch"), []

    def product(lhs, rhs, out):
        strided.append(not (lhs.is_contiguous() or out.is_contiguous()))
        out.copy_(lhs @ rhs)

    options = {"convert": "torch", "layout": "any", "out_layout": "any"}
    passes(product, "dot", dtype=torch.float32, ndim=2, **options)
    assert any(strided)


def test_a_torch_kernel_is_watched_as_a_numpy_one_is():
    torch = pytest.importorskip("torch")

    def overruns(src, out):
        out.copy_(src.flip(-1))
        out.as_strided((out.numel() + 1,), (1,))[-1] = 0

    options = {"convert": "torch", **MATRICES}
    assert "past the end" in str(failure_of(overruns, "mirror", **options))
    error = failure_of(lambda src: [src.flip(-1), src.zero_()][0], "mirror", **options)
    assert "changed its input src" in str(error)
    in_place = {"inplace": "src", **options}
    passes(lambda src: src.copy_(torch.softmax(src, -1)), "softmax", **in_place)


def test_jax_gets_its_own_arrays():
    jax = pytest.importorskip("jax")

    def flip(src):
        assert isinstance(src, jax.Array)
        return src[..., ::-1]

    options = {"convert": "jax", "dims": {"N": [1, 5]}, "dtype": jax.numpy.float32}
    passes(lambda x: flip(x), lambda x: sr.mirror(x), x=testing.arrays("N"), **options)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"dims": {"Q": 4}}, "no extent is named Q"),
        ({"dims": {"K": -1}}, "K"),
        ({"dims": {"K": []}}, "K"),
        ({"dims": 4}, "dims"),
        ({"magnitude": -1}, "magnitude"),
        ({"magnitude": (4, 2)}, "magnitude"),
        ({"precision": "fp8"}, "precision"),
        ({"convert": "mlx"}, "convert"),
        ({"inplace": "src"}, "inplace"),
        ({"out_layout": "any"}, "takes no out"),
        ({"isolate": "false"}, "isolate"),
        ({"ndim": 2.0}, "ndim"),
        ({"max_extent": 4.5}, "max_extent"),
        ({"where": "x"}, "where"),
        ({"database": 4}, "database"),
    ],
    ids=str,
)
def test_a_bad_option_is_named(options, message):
    with pytest.raises((TypeError, ValueError), match=message):
        testing.check(matmul, "dot", **options)


def test_an_argument_of_a_users_spec_may_have_any_name():
    for name in "axes", "ksize", "info", "reducer", "axis":
        scope = {}
        exec(f"def spec(x, {name}): return x * {name}", scope)
        exec(f"def wrong(x, {name}): return x * {name} + 1", scope)
        pins = {"x": testing.arrays((2, 3, 4), "float32"), name: 2}
        assert failure_of(scope["wrong"], scope["spec"], **pins).actual is not None


def test_a_script_keeps_an_input_read_only():
    def needs_to_write(src):
        src[...] = src
        return mirrored(src)

    error = failure_of(needs_to_write, "mirror", layout="any", ndim=1)
    assert "writable" in error.cause
    assert "read-only" in str(rerun(error, needs_to_write=needs_to_write))


def fails_at_77(src):
    return mirrored(src) + (src.shape[-1] == 77)


def test_the_database_tries_an_earlier_failure_first(tmp_path):
    options = {"database": tmp_path / "new", "dtype": "float32"}
    options |= {"src": testing.arrays(st.tuples(st.integers(1, 99)))}
    failure_of(fails_at_77, "mirror", max_examples=1000, **options)
    error = failure_of(fails_at_77, "mirror", seed=1, max_examples=1, **options)
    assert "failed in an earlier run" in str(error)
    passes(mirrored, "mirror", **options)
    for kept in (tmp_path / "new").glob("*/*.json"):
        assert json.loads(kept.read_text())["calls"]
        kept.write_text("{")
    passes(fails_at_77, "mirror", seed=1, max_examples=1, **options)


def test_under_pytest_the_database_is_its_cache(tmp_path):
    (tmp_path / "test_it.py").write_text(
        "from shadowref import testing\n"
        "def test_it(): testing.check(lambda src: src, 'mirror', dtype='int8')\n"
    )
    words = [sys.executable, "-m", "pytest", "-q"]
    runs = [subprocess.run(words, cwd=tmp_path, capture_output=True) for _ in "12"]
    assert [
        b"failed in an earlier run, and is kept in /" in r.stdout for r in runs
    ] == [
        False,
        True,
    ]
    assert list(tmp_path.glob(".pytest_cache/d/shadowref/*/*.json"))


DIGEST = """
import hashlib, constants
from shadowref import testing
from hypothesis import strategies as st
digest = hashlib.sha256()
def impl(x, gain):
    digest.update(repr((x.shape, gain)).encode() + x.tobytes())
    return x * gain
pins = {"x": testing.arrays("M N", "float64"), "gain": st.integers(-10**6, 10**6)}
testing.check(impl, lambda x, gain: x * gain, seed=3, max_examples=100, **pins)
print(digest.hexdigest())
"""


def test_a_seed_gives_the_same_cases_after_the_user_edits_their_code(tmp_path):
    digests = set()
    for constants in range(0), range(101, 900, 7):
        (tmp_path / "constants.py").write_text(f"TILES = {list(constants)}")
        words = [sys.executable, "-B", "-c", DIGEST]
        digests.add(subprocess.check_output(words, cwd=tmp_path))
    assert len(digests) == 1


def test_an_error_that_comes_and_goes_is_no_pass():
    def hiccup(report):
        if report.examples == 5:
            raise MemoryError("just once")

    with pytest.raises(Flaky):
        testing.check(mirrored, "mirror", progress=hiccup, seed=0)
