"""``check`` catches every wrong kernel of the zoo, and passes every right one."""

from dataclasses import replace

import numpy as np
import pytest
import zoo
from zoo import real

from shadowref import testing
from shadowref.testing._running import search, shrinking

SEED = 0


def test_the_zoo_is_large_and_varied():
    assert len(zoo.WRONG) >= 183
    assert len(zoo.RIGHT) >= 88
    assert len({kernel.spec for kernel in zoo.WRONG}) >= 25


@pytest.mark.parametrize("examples", [12, pytest.param(200, marks=pytest.mark.slow)])
@pytest.mark.parametrize("kernel", zoo.RIGHT, ids=str)
def test_a_right_kernel_passes(kernel, examples):
    run = replace(kernel, pins=kernel.pins | {"max_examples": examples})
    assert run.check(SEED).examples > 0


def is_caught(kernel, seed):
    try:
        kernel.check(seed)
    except testing.Mismatch:
        return True
    return False


def test_one_run_catches_95_percent_and_larger_cases_catch_the_rest(monkeypatch):
    # Shrinking takes most of the time, and cannot change the verdict.
    monkeypatch.setattr(search, "_SHRINK_CALLS", 0)
    monkeypatch.setattr(shrinking, "_CALLS", 0)
    monkeypatch.setattr(search, "_WITNESS_CASES", 1)
    missed = [kernel for kernel in zoo.WRONG if not is_caught(kernel, SEED)]
    assert len(missed) <= 0.05 * len(zoo.WRONG), list(map(str, missed))
    for kernel in missed:
        pins = kernel.pins | {"max_size": 100_000, "max_work": 4_000_000}
        larger = zoo.Kernel(kernel.function, kernel.spec, pins)
        assert any(is_caught(larger, seed) for seed in range(5)), str(kernel)


@pytest.mark.parametrize("pins", [{}, {"round": "CEIL", "pool_size": 3, "pad_x": 1}])
def test_a_source_is_fitted_to_a_pinned_gradient(pins):
    grad = np.arange(84, dtype=np.float32).reshape(1, 2, 6, 7)
    kernel = zoo.layers.max_gradient_by_saved_indices
    report = testing.check(
        kernel, "pooling_layer_grad", grad=grad, pool_type="MAX", seed=SEED, **pins
    )
    assert report.examples == 200


@pytest.mark.parametrize("kernel", real.WRONG, ids=str)
def test_a_fault_of_real_kernels_is_caught_on_each_seed(kernel):
    quick = replace(kernel, pins=kernel.pins | {"shrink": False})
    assert all(is_caught(quick, seed) for seed in range(5))


@pytest.mark.parametrize("kernel", real.RIGHT, ids=str)
def test_a_real_kernel_that_is_right_passes(kernel):
    assert kernel.check(SEED).unspecified < 0.1
