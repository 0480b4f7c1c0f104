"""Ctrl-C, and the thread count of NumPy's BLAS."""

import contextlib
import os
import random
import signal
import threading
import time
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from children import in_a_child, isolated
from threadpoolctl import ThreadpoolController, threadpool_limits

import shadowref as sr


@pytest.mark.parametrize(
    ("name", "endless"),
    [
        ("cython", "sr.sum_rows(sr.op.exp(ones(10**11, 4)))"),
        ("cython", "sr.dot(ones(300, 10**10), ones(10**10, 300))"),
        ("cython", "sr.pool(sr.op.tanh(ones(8000, 8000)), 'maximum', 4000, 1)"),
        # In each of these, one element of the result would take minutes or hours.
        (
            "cython",
            "sr.reduce_with_axis(ones(10**12, 2), 'maximum', 0, return_index=True)",
        ),
        ("cython", "sr.pool(ones(10**12, 2), 'sum', (10**12, 1))"),
        ("cython", "sr.chpool(ones(10**12, 1, 2), 'sum', 10**12, 1, 0)"),
        ("cython", "sr.take_grad(ones(10**7), sr.op.tanh(ones(10**7, 10**5)), 2)"),
        ("cython", "sr.take_grad(ones(10**5), sr.op.tanh(ones(10**5, 10**6)), 2)"),
        ("cython", "sr.take(ones(10**12), ones(2, 0))"),
        (
            "cython",
            "sr.pack_col2patch(ones(10**6, 1001**2), (1, 2000, 2000), 1000)",
        ),
        (
            "cython",
            "sr.grad(sr.conv(ones(10**8, 1, 99, 99), w := sr.Tensor(ones(1, 1, 3, 3)))"
            ", w, ones(10**8, 1, 97, 97))",
        ),
        ("reference", "sr.pool(ones(2000, 2000), 'maximum', 1000, 1)"),
        ("cuda-sim", "sr.pool(ones(2000, 2000), 'maximum', 1000, 1)"),
    ],
)
def test_ctrl_c_stops_work_that_would_take_minutes(name, endless):
    """The timer's thread can only run if evaluation has released the GIL."""
    code = f"""
        import os, signal, threading
        def ones(*shape):
            return np.broadcast_to(np.float32(1), shape)
        small = sr.pool(ones(9, 9), "maximum", 2, 1)
        small.eval({name!r})  # compiles, if need be
        signal.signal(signal.SIGINT, signal.default_int_handler)
        for _ in range(2):  # a program that was stopped must run again, in full
            threading.Timer(0.25, os.kill, (os.getpid(), signal.SIGINT)).start()
            try:
                {endless}.eval({name!r})
            except KeyboardInterrupt:
                print("stopped", small.numpy({name!r}).sum())
    """
    assert in_a_child(code).splitlines() == ["stopped 64.0"] * 2


def test_work_that_is_long_enough_to_be_watched_gives_its_result():
    ones = np.broadcast_to(np.int32(1), (2 * 10**9,))
    assert sr.Tensor(ones).sum().item() == len(ones)


def blas_with_two_threads():
    threadpool_limits(2, "blas")
    (blas,) = ThreadpoolController().select(user_api="blas").lib_controllers
    return blas


@contextlib.contextmanager
def during_a_product(blas):
    """Hold the block inside a product, which another thread runs in one piece."""
    long = np.broadcast_to(np.float32(1), (200, 3 * 10**5))
    sr.set_num_threads(1)
    with ThreadPoolExecutor(1) as pool:
        running = pool.submit(sr.dot(long, long.T).eval)
        while blas.num_threads != 1:
            assert not running.done()
            time.sleep(0.001)
        yield running
        running.result()


@isolated
def test_blas_is_held_to_one_thread_whichever_thread_asks():
    blas = blas_with_two_threads()
    with during_a_product(blas):
        pass
    assert blas.num_threads == 2


@isolated
def test_a_limit_that_ends_during_a_product_stays_ended():
    blas = blas_with_two_threads()
    sr.dot(np.ones((99, 99)), np.ones((99, 99))).eval()  # so the next starts at once
    limit = threadpool_limits(1, "blas")
    with during_a_product(blas) as running:
        time.sleep(0.05)
        limit.restore_original_limits()
        assert not running.done()
    assert blas.num_threads == 2


@isolated
def test_a_count_that_is_set_during_a_product_stands():
    blas = blas_with_two_threads()
    blas.set_num_threads(3)
    with during_a_product(blas) as running:
        blas.set_num_threads(2)
        assert not running.done()
    assert blas.num_threads == 2


@isolated
def test_a_child_forked_during_a_product_has_its_threads_back():
    blas = blas_with_two_threads()
    with during_a_product(blas):
        if os.fork() == 0:
            os._exit(blas.num_threads)
        assert os.waitstatus_to_exitcode(os.wait()[1]) == 2


@isolated
def test_small_products_never_touch_the_count():
    blas, stop = blas_with_two_threads(), threading.Event()
    product = sr.dot(np.ones((64, 64)), np.ones((64, 64)))

    def multiply():
        while not stop.is_set():
            product.eval()

    with ThreadPoolExecutor(1) as pool:
        pool.submit(multiply)
        counts = {blas.num_threads for _ in range(20_000)}
        stop.set()
    assert counts == {2}


@isolated
def test_ctrl_c_never_leaves_blas_on_one_thread():
    blas, rng = blas_with_two_threads(), random.Random(0)
    product = sr.dot(np.ones((80, 80)), np.ones((80, 80)))
    product.eval()
    signal.signal(signal.SIGALRM, signal.default_int_handler)
    for _ in range(1000):
        with contextlib.suppress(KeyboardInterrupt):
            signal.setitimer(signal.ITIMER_REAL, rng.uniform(1e-4, 1e-3))
            while True:
                product.eval()
        assert blas.num_threads == 2
    assert set(product.numpy().ravel()) == {80}


@isolated(gibibytes=16)
def test_a_product_takes_at_most_64_threads():
    ones = np.ones((3000, 3000), np.float32)
    sr.set_num_threads(200)
    before = len(os.listdir("/proc/self/task"))
    assert set(sr.dot(ones, ones[:, :500]).numpy().ravel()) == {3000}
    assert 32 < len(os.listdir("/proc/self/task")) - before < 64
