"""What a report says, what it advises, and how long it may take."""

import os
import subprocess
import sys
import time
from collections import Counter

import numpy as np
import pytest
from checking import MATRICES, failure_of, passes, rerun, softmax
from zoo import real

import shadowref as sr
from shadowref import op, testing


def test_the_element_that_matters_is_shown_with_its_error_in_ulp():
    def skips_a_lane(x):
        return np.nextafter(x, 2 * x, where=np.arange(64) == 32, out=x.copy())

    error = failure_of(
        skips_a_lane,
        lambda x: +x,
        x=testing.arrays((1, 64), "float32"),
        values="finite",
    )
    assert "all 0.0, except x[0,32]=" in str(error)
    assert "That is 1 ulp off" in str(error)


def test_the_resolution_of_the_longest_axes_is_given_apart():
    report = passes(softmax, "softmax", **MATRICES)
    assert report.resolution < 1e-5 < 1e-4 < report.long_resolution
    assert f"longest axes: typically {report.long_resolution:.2g}" in str(report)


def test_equal_counts_are_in_the_order_of_their_names():
    lines = str(testing.Report("f", counts=Counter("ccba"))).splitlines()
    assert [line.split() for line in lines[-3:]] == [["2", "c"], ["1", "a"], ["1", "b"]]


def test_an_option_that_explains_every_failure_is_advised():
    spec, kernel = "layer_norm", real.norm_with_a_16_bit_product
    error = failure_of(kernel, spec, dtype="float16", values="finite", magnitude=200)
    assert error.cause.endswith("pass intermediates='float16'")
    error = failure_of(real.staged_in_float16, "dot", magnitude=100, **MATRICES)
    assert error.cause.endswith("pass precision='float16'")


@pytest.mark.parametrize("seed", range(3))
def test_no_option_is_advised_for_a_real_fault(seed):
    pins = {"dtype": "float16", "values": "finite", "magnitude": 2000}
    for error in (
        failure_of(real.norm_with_16_bit_statistics, "layer_norm", seed, **pins),
        failure_of(real.staged_in_float16, "dot", seed, **MATRICES),
    ):
        assert "If that is intended" not in str(error)


@pytest.mark.parametrize("seed", range(5))
def test_a_variance_in_one_pass_is_named(seed):
    error = failure_of(
        real.group_norm_in_one_pass,
        "group_norm",
        seed,
        dtype="float32",
        values="finite",
        magnitude=1e4,
    )
    assert "mean(x * x) - mean(x) ** 2" in error.cause


def test_a_miscount_has_a_script_that_fails_too():
    kernel = real.long_variance_over_one_too_few
    error = failure_of(kernel, "layer_norm", dtype="float32", dims={"N": 4096})
    assert "n - 1" in rerun(error, **{kernel.__name__: kernel}).cause


def test_a_scan_in_the_wrong_direction_is_named_for_a_gradient_too():
    spec = testing.backward("cumsum", "src")
    error = failure_of(lambda grad: grad.cumsum(0), spec, axis=0, **MATRICES)
    assert "from the near end" in error.cause


@pytest.mark.parametrize("isolate", [False, True])
@pytest.mark.parametrize(
    ("text", "kind"),
    [
        ("numpy.exp(src)", NameError),
        ("np.expo(src)", AttributeError),
        ("src.sum(dim=0)", TypeError),
        ("softmax(src, 1)", TypeError),
        ("__import__('no_such_module')", ImportError),
    ],
)
def test_a_slip_in_the_kernels_text_is_raised_at_once(text, kind, isolate):
    calls = []
    kernel = eval(f"lambda src: calls.append(1) or {text}", globals() | locals())
    with pytest.raises(kind, match="The implementation itself raised this"):
        testing.check(kernel, "softmax", isolate=isolate)
    assert len(calls) == (not isolate)


def test_a_run_that_is_cut_short_says_so():
    def slow(src):
        time.sleep(0.05)
        return softmax(src)

    with np.errstate(all="ignore"):
        report = testing.check(slow, "softmax", time_limit=0.5, seed=1, **MATRICES)
    assert (report.cut_short, 0 < report.examples < 20) == (True, True)
    assert "cut short" in str(report)
    assert not passes(softmax, "softmax", time_limit=600, **MATRICES).cut_short
    with pytest.raises(ValueError, match="time_limit=0"):
        testing.check(slow, "softmax", time_limit=0)


def test_the_search_for_a_cause_ends_and_says_so():
    error = failure_of(
        lambda src: 2 * softmax(src), "softmax", time_limit=1e-3, **MATRICES
    )
    assert error.cause is None
    assert "cause was cut short" in str(error)


def test_without_shrinking_no_further_call_is_made():
    calls = []
    error = failure_of(
        lambda src: calls.append(1) or src + 1, "mirror", shrink=False, **MATRICES
    )
    assert len(calls) <= 2
    assert "smallest" not in str(error)


def test_a_timeout_holds_behind_a_wrapper(tmp_path):
    """``timeout`` moves the program to another process group."""
    hang = f"echo $$ > {tmp_path}/pid; exec sleep 500"
    script = f"echo shadowref 1; timeout 600 sh -c '{hang}'; true"
    program = testing.Executable(["sh", "-c", script], timeout=0.5)
    with pytest.raises(testing.Mismatch, match="it hung"):
        testing.check_case(program, "mirror", {"src": np.ones(10**6, np.float32)})
    state = f"ps -o stat= -p {(tmp_path / 'pid').read_text()}"
    assert subprocess.getoutput(state).strip() in ("", "Z")


def test_threads_can_start_under_the_memory_limit():
    code = """if True:
        import shadowref as sr
        from shadowref.testing._running.memory import limited_memory
        sr.set_num_threads(8)
        with limited_memory():
            print(sr.op.exp(sr.Tensor.zeros(10**7)).sum().item())
    """
    env = os.environ | {"OMP_STACKSIZE": "512M"}
    done = subprocess.run([sys.executable, "-c", code], env=env, capture_output=True)
    assert (done.returncode, float(done.stdout)) == (0, 10**7)


@pytest.mark.parametrize("depth", [40, 100, 10**5])
def test_a_deeply_nested_result_is_named_by_its_line(tmp_path, depth):
    cases, results = tmp_path / "cases.jsonl", tmp_path / "results.jsonl"
    testing.export("mirror", cases, n=2, seed=0, **MATRICES)
    results.write_text("null\n" + "[" * depth + "1" + "]" * depth)
    with pytest.raises(ValueError, match="line 2"):
        testing.judge(cases, results)


#: With so few elements, of which one is free, the checker rightly warns.
ONE_ELEMENT = pytest.mark.filterwarnings("ignore::shadowref.testing.Inconclusive")
KINKS = {
    "relu": (op.relu, 0, 1),
    "abs": (abs, -1, 1),
    "clip": (lambda x: x.clip(0, 5), 0, 1),
    "maximum": (lambda x: op.maximum(x, 0), 0, 1),
}


@pytest.mark.parametrize("name", KINKS)
def test_at_a_kink_any_slope_between_the_two_sides_passes(name):
    (function, left, right), x = KINKS[name], sr.Tensor([-1.0, 0.0, 1.0])
    gradient = sr.grad(function(x), x, np.full(3, 2.0))
    for slope in left, right, 0.25:
        testing.assert_matches(np.array([left, slope, right]) * 2.0, gradient)
    for wrong in [left, left - 0.1, right], [left, right + 0.1, right], [0.5, 0, right]:
        with pytest.raises(testing.Mismatch):
            testing.assert_matches(np.array(wrong) * 2.0, gradient)


@ONE_ELEMENT
def test_a_near_tie_may_go_either_way_but_the_value_must_follow():
    scores = sr.Tensor(np.float32([[0.1, 0.2], [0.3, 0], [-1, 0]])) @ np.float32(
        [1.1, 1.1]
    )
    choice, experts = scores.argmax(), sr.Tensor(np.float32([10, 20, 30]))
    spec = sr.take(choice, experts), choice
    for index in 0, 1:
        testing.assert_matches((experts.numpy()[index], np.int64(index)), spec)
    for value, index in (20, 0), (30, 2), (15, 1):
        with pytest.raises(testing.Mismatch):
            testing.assert_matches((np.float32(value), np.int64(index)), spec)


@ONE_ELEMENT
def test_an_exact_tie_goes_to_the_first_unless_any_may_win():
    choice = sr.Tensor([3.0, 1.0, 3.0]).argmax()
    with pytest.raises(testing.Mismatch):
        testing.assert_matches(np.int64(2), choice)
    testing.assert_matches(np.int64(2), choice, ties="any")
    with pytest.raises(testing.Mismatch):
        testing.assert_matches(np.int64(1), choice, ties="any")
