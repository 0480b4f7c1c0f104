"""Ctrl-C."""

import numpy as np
import pytest
from children import in_a_child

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
