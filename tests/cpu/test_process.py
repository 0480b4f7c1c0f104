"""Threads, fork and memory."""

import gc
import os
import pickle
import resource
import signal
import threading
import tracemalloc
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from children import in_a_child, isolated

import shadowref as sr
from shadowref import op


@pytest.fixture
def restore_threads():
    before = sr.get_num_threads()
    yield
    sr.set_num_threads(before)


@pytest.mark.parametrize(
    "build",
    [
        lambda x: sr.sumall_except_dim(x, 1),
        lambda x: sr.sum_rows(x * x),
        lambda x: sr.sum_rows(sr.reshape(x, (-1, 1))),
        lambda x: sr.pool(op.tanh(x) + abs(x) ** x, "sum", 3, 2),
        lambda x: sr.softmax(sr.reshape(x, (-1,))),
    ],
)
@pytest.mark.usefixtures("restore_threads")
def test_results_do_not_depend_on_the_thread_count(build):
    x = sr.Tensor(np.random.default_rng(0).normal(size=(7, 5, 131, 257)), np.float32)
    results = set()
    for threads in 1, 2, 3, 7:
        sr.set_num_threads(threads)
        results.add(build(x).numpy().tobytes())
    assert len(results) == 1


@isolated
def test_many_threads_evaluate_at_once(backend):
    side = 200 if backend == "cython" else 6
    ones = sr.Tensor.full((side, side), 1)

    def corner(k):
        return sr.pool((ones * k) @ ones, "sum", 2).numpy(backend)[-1, -1]

    with ThreadPoolExecutor(8) as pool:
        assert list(pool.map(corner, range(40))) == [4 * side * k for k in range(40)]


@pytest.mark.parametrize("name", ["reference", "cython", "cuda-sim"])
@isolated
def test_forking_while_another_thread_evaluates(name):
    side = 400 if name == "cython" else 6
    ones, finished = sr.Tensor.full((side, side), 1), threading.Event()

    def is_right():
        return sr.mirror(ones @ ones + 1).numpy(name)[-1, -1] == side + 1

    def keep_busy():
        while not finished.is_set():
            assert is_right()

    assert is_right()
    with ThreadPoolExecutor(1) as pool:
        busy = pool.submit(keep_busy)
        try:
            for _ in range(20):
                if os.fork() == 0:
                    signal.alarm(60)  # so that a child that hangs does not linger
                    os._exit(0 if is_right() else 1)
                assert os.wait()[1] == 0
        finally:
            finished.set()
        busy.result()


@isolated
def test_twenty_thousand_evaluations_leave_nothing_behind(backend):
    x, index = sr.Tensor.full((2, 2), 1), sr.Tensor([1])
    builds = [
        lambda k: x * k + x,
        lambda k: sr.pool(sr.pad(x, (1, 0), value=k), "maximum", 2),
        lambda k: sr.take(index, (x @ x.T) * k),
        lambda k: sr.sum_rows(sr.softmax(x - k)),
    ]

    def peak_after(count):
        for k in range(count):
            builds[k % 4](k + 0.5).eval(backend)
        return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss

    before = peak_after(1000)
    gc.collect()
    gc.disable()
    assert peak_after(20_000) - before < 1024  # KiB, or 50 bytes an evaluation
    assert gc.collect() == 0  # a cycle would keep large operands alive meanwhile


def test_errors_pickle():
    for kind in sr.ShadowrefError, sr.ShapeError, sr.DTypeError, sr.BackendError:
        clone = pickle.loads(pickle.dumps(kind("why")))
        assert (type(clone), str(clone)) == (kind, "why")


def test_the_default_thread_count_follows_the_environment():
    assert in_a_child("print(sr.get_num_threads())", OMP_NUM_THREADS="3") == "3"


def test_a_forked_child_still_runs_in_parallel():
    code = """
        import os
        sr.set_num_threads(2)
        x = sr.Tensor.full((1000, 1000), 1)
        (x @ x + 1).eval()
        if os.fork() == 0:
            os._exit(int((x @ x + 1).numpy()[-1, -1]) % 256)
        print(os.waitstatus_to_exitcode(os.wait()[1]))
    """
    assert in_a_child(code) == str(1001 % 256)


def test_a_convolution_stores_neither_its_patches_nor_its_product():
    x, filters = sr.Tensor.full((8, 4, 60, 60), 1), sr.Tensor.full((16, 36), 1)
    product = filters @ sr.unpack_patch2col(sr.pad(x, 1), 3)
    plan = sr.make_plan(sr.swapaxis(sr.reshape(product, (16, 8, 60, 60)), 0, 1))
    assert (plan.num_passes, plan.temporary_bytes) == (1, 0)
    assert "by way of reshape and swapaxis" in str(plan)


def test_updates_in_place_allocate_no_array():
    w, g = sr.Tensor.full((500, 500), 2), sr.Tensor.full((500, 500), 1)
    (g @ g - 0.5 * g).eval()  # loads the modules
    tracemalloc.start()
    w -= 0.5 * (0.5 * w + g)
    w += sr.dot(g, g.T) * 2
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert set(w.numpy().ravel()) == {1001}
    assert peak < w.numpy().nbytes / 4
