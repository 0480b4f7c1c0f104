"""Freed results are used again, but never while anything can still see them."""

import pickle
import tracemalloc
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

import shadowref as sr

MIB = 2**20


@pytest.fixture(autouse=True)
def _start_with_nothing_kept():
    before = sr.set_spare_memory(0)
    sr.set_spare_memory(64 * MIB)
    yield
    sr.set_spare_memory(before)


def filled(value, mebibytes=4):
    return sr.broadcast_scalar(np.uint8([value]), (mebibytes, MIB)).eval()


def address(tensor):
    return tensor.numpy().ctypes.data


def test_a_freed_result_is_used_again():
    first = address(filled(1))
    decoy = np.ones(4 * MIB + 64, np.uint8)  # would take the block, were it free
    assert address(filled(2)) == first != decoy.ctypes.data
    assert first % 64 == 0


@pytest.mark.parametrize(
    "keep",
    [
        lambda t: t[1:, ::-1],
        lambda t: t + 0,
        lambda t: t.numpy()[2].view(np.int8),
        lambda t: memoryview(t.numpy()),
        np.asarray,
        np.from_dlpack,
        lambda t: pickle.loads(pickle.dumps(t)),
    ],
)
def test_whatever_can_see_a_result_keeps_it(keep):
    kept = keep(filled(1))
    others = [filled(2) for _ in range(3)]
    assert (np.asarray(kept) == 1).all()
    assert len(set(map(address, others))) == 3


def test_no_more_is_kept_than_the_limit():
    filled(0)  # loads the modules
    sr.set_spare_memory(0)
    sr.set_spare_memory(10 * MIB)
    tracemalloc.start()
    results = [filled(1, size) for size in (20, 4, 4, 4, 4, 4)]
    del results
    kept = tracemalloc.get_traced_memory()[0]
    sr.set_spare_memory(0)
    released = tracemalloc.get_traced_memory()[0]
    tracemalloc.stop()
    assert (kept // MIB, released // MIB) == (8, 0)


def test_all_is_given_back_when_memory_runs_out():
    tracemalloc.start()
    try:
        filled(1, 32)
        assert tracemalloc.get_traced_memory()[0] > 32 * MIB
        with pytest.raises(MemoryError):
            filled(1, 2**40)
        kept = tracemalloc.take_snapshot().traces
        assert not any(trace.size // MIB == 32 for trace in kept)
    finally:
        tracemalloc.stop()


def test_threads_never_get_the_same_block():
    def stays(value):
        return all((filled(value, 1).numpy() == value).all() for _ in range(20))

    with ThreadPoolExecutor(8) as pool:
        assert all(pool.map(stays, range(16)))


def test_a_bad_limit_is_refused():
    with pytest.raises(ValueError, match="nbytes=-1"):
        sr.set_spare_memory(-1)
    with pytest.raises(TypeError):
        sr.set_spare_memory(1.5)
