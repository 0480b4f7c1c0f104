"""What a real GPU would punish and the plain simulator would forgive."""

import ctypes
import gc
import itertools
import mmap
import os
import re
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from types import SimpleNamespace

import numpy as np
import pytest
from agreement import assert_within
from children import in_a_child, isolated

import shadowref as sr
from shadowref import op
from shadowref.backends.cuda import sizes
from shadowref.backends.cuda.gpu import Gpu
from shadowref.backends.cuda.machine import GpuMachine
from shadowref.backends.cuda.sim.runner import SimulatedDevice
from shadowref.backends.evaluation import run_program
from shadowref.casekit.bounds.evaluate import expected

PAGE = mmap.PAGESIZE
on_gpus = pytest.mark.parametrize("backend", ["cuda-sim", "cuda"], indirect=True)


def floats(*shape):
    return sr.Tensor(np.random.default_rng(0).normal(size=shape), np.float32)


def check_on(device, *expressions):
    machine = GpuMachine(device)
    for e in expressions:
        out = sr.Tensor.empty(e.shape, e.dtype)
        run_program(machine, [e], [out], are_fresh=False)
        assert_within(out.numpy(), expected(e), "cuda-sim")


class Fenced(SimulatedDevice):
    """Each allocation ends, or else starts, at a page that crashes when touched."""

    def __init__(self, at_the_end):
        super().__init__()
        self.at_the_end = at_the_end

    def allocate(self, size):
        room = -(-size // PAGE) * PAGE
        pages = np.frombuffer(mmap.mmap(-1, room + 2 * PAGE), np.uint8)
        pages.fill(0xFF)
        start = pages.ctypes.data + PAGE
        for fence in start - PAGE, start + room:
            assert ctypes.CDLL(None).mprotect(ctypes.c_void_p(fence), PAGE, 0) == 0
        address = start + (room - size) * self.at_the_end
        return SimpleNamespace(address=address, pages=pages)


def ragged():
    """Yield every kind of kernel, at sizes that leave a part of a tile or a pack."""
    x = floats(2, 3, 7, 9)
    pooled = sr.pool(x, "maximum", 3, 2)
    yield floats(1027) * 2
    yield sr.pad(x, 1)
    yield sr.concat(x, x, 3)
    yield pooled
    yield sr.unpool(x, pooled.eval(), pooled.eval(), "maximum", 3, 2)
    yield sr.pack_col2patch(floats(27, 24), x.shape, 3, 2)
    yield sr.take([4, 0, 2], floats(5, 3))
    yield op.relu(floats(70, 130).T)
    yield sr.sumall_except_dim(floats(3, 2, 131), 1)
    yield sr.sum_rows(floats(300, 5))
    yield from map(sr.softmax, [floats(3, 37), floats(3, 36), floats(2, 4099)])
    yield (floats(70, 33) + 1) @ floats(33, 65)


def staged():
    """Yield kernels that stage several spans, the last of them ragged."""
    x, bias = floats(3, 91, 283), floats(3, 1, 1)
    info = sr.PoolingLayerInfo("MAX", 3, sr.PadStrideInfo(2, 2, 1, 1))
    yield sr.pool(sr.pad(op.relu(x + bias), 1), "maximum", 3, 2)
    yield sr.pooling_layer_grad(x, floats(3, 46, 142), info)


@isolated
def test_no_kernel_touches_memory_outside_its_arrays():
    for at_the_end in True, False:
        check_on(Fenced(at_the_end), *ragged(), *staged())


class Backwards(SimulatedDevice):
    """Numbers its warps from the other end, so a race has the other winner."""

    def compile(self, source):
        renumbered = "#define threadIdx sim::Dimension{sim::thread.x ^ 0xE0}"
        return super().compile(f"#undef threadIdx\n{renumbered}\n{source}")


@pytest.mark.parametrize("device", [SimulatedDevice, Backwards])
def test_no_warp_depends_on_running_first(device, monkeypatch):
    monkeypatch.setattr(sizes, "max_blocks", 2)  # so that shared memory is used again
    check_on(device(), *staged(), sr.softmax(floats(9, 1500)))


def test_windows_beside_the_sizes_that_are_unrolled():
    x = floats(5, 6)
    pools = [sr.pool(x, "sum", (y + 1, z + 1), 1) for y, z in np.ndindex(4, 4)]
    check_on(SimulatedDevice(), *pools)


def test_an_average_whose_last_window_overhangs_the_padding():
    info = sr.PoolingLayerInfo("AVG", 3, sr.PadStrideInfo(2, 2, 1, 1, "CEIL"))
    check_on(SimulatedDevice(), sr.pooling_layer(floats(4, 6), info))


def test_rows_that_start_and_end_anywhere_in_a_pack():
    """Integers, because one wrong term can hide in a float sum's error bound."""
    for width in range(32, 36):
        values = np.arange(4 * width, dtype=np.int32).reshape(4, width)
        sums = sr.sumall_except_dim(values, 0).numpy("cuda-sim")
        np.testing.assert_array_equal(sums, values.sum(1))


def test_crops_whose_rows_start_and_end_anywhere_in_a_pack():
    values = np.arange(3 * 16, dtype=np.int32).reshape(3, 16)
    for left, width in itertools.product(range(5), range(1, 9)):
        cropped = sr.crop(values, (2, width), 1, left).numpy("cuda-sim")
        np.testing.assert_array_equal(cropped, values[1:, left : left + width])


def test_a_product_whose_sums_take_several_runs(monkeypatch):
    monkeypatch.setattr(sizes, "enough_blocks", 1)  # or it is cut into shorter parts
    values = np.arange(2 * 2050).reshape(2, 2050)
    product = sr.dot(values, values.T.copy()).numpy("cuda-sim")
    np.testing.assert_array_equal(product, values @ values.T)


@on_gpus
def test_a_tree_whose_arguments_exceed_a_gpus_limit(backend):
    values = np.arange(2**12).reshape((2,) * 12).T
    views = [values, values[:1], values[::-1]] * 5
    e = sum(map(sr.Tensor, views))
    assert "kernel->run()" in sr.cuda_source(e)
    np.testing.assert_array_equal(e.numpy(backend), sum(views))


def test_the_simulator_refuses_the_arguments_that_a_gpu_would():
    with pytest.raises(sr.BackendError, match="too large"):
        SimulatedDevice().launch(None, "Save_0", bytes(4097), 1)


def _layer_grad(kind, src, grad):
    return sr.pooling_layer_grad(src, grad, sr.PoolingLayerInfo(kind, 1))


@pytest.mark.parametrize(
    "step",
    [
        lambda e, x: sr.conj(sr.mirror(e)),
        lambda e, x: sr.complex_mul_cc(x, e),
        lambda e, x: _layer_grad("AVG", x, e),
        lambda e, x: _layer_grad("MAX", e, x),
    ],
)
def test_chains_that_read_an_operand_twice_stay_small(step):
    x = e = sr.Tensor([[1.0, 0], [0, 1]])
    for _ in range(12):
        e = step(e, x)
    source = sr.cuda_source(e)
    assert max(map(int, re.findall(r'== (\d+), "packed', source))) < 4096
    for module in source.split("\f"):
        assert module.count("= ComplexMap<") <= 3
    np.testing.assert_array_equal(e.numpy("cuda-sim"), e.numpy("cython"))


@pytest.mark.parametrize("big", [2**30 - 1, 2**31 - 1, 2**32 + 2, 2**59])
def test_windows_and_pads_around_the_limits_of_an_index(big):
    x = floats(2, 3, 4)
    info = sr.PoolingLayerInfo("AVG", big + 1, sr.PadStrideInfo(big, big, big, big))
    for e in (
        sr.pool(x, "sum", 2, big, pshape=3),
        sr.chpool(x, "sum", big + 1, big, big),
        sr.pooling_layer(x, info),
    ):
        np.testing.assert_allclose(e.numpy("cuda-sim"), e.numpy("reference"), 1e-6)


def test_showing_source_keeps_nothing_alive():
    def alive():
        gc.collect()
        return sum(type(item) is Gpu for item in gc.get_objects())

    before = alive()
    sr.cuda_source(floats(2) + 1)
    assert alive() == before


def _row_sums(machine, x):
    out = sr.Tensor.empty(x.shape[0], x.dtype)
    run_program(machine, [sr.sumall_except_dim(x, 0)], [out], are_fresh=False)
    return set(out.numpy().tolist())


@isolated
def test_two_simulated_devices_take_turns():
    """Threads that race to the first evaluation each make a device."""
    x = sr.Tensor.full((4000, 64), 1)
    machines = [GpuMachine(SimulatedDevice()) for _ in range(2)]
    with ThreadPoolExecutor(2) as pool:
        assert list(pool.map(_row_sums, machines * 2, [x] * 4)) == [{64}] * 4


@isolated
def test_a_fork_while_another_thread_is_inside_a_kernel():
    machine, stop = GpuMachine(SimulatedDevice()), threading.Event()
    small, large = sr.Tensor.full((8, 64), 1), sr.Tensor.full((4000, 64), 2)
    _row_sums(machine, small)

    def keep_busy():
        while not stop.is_set():
            _row_sums(machine, large)

    busy = threading.Thread(target=keep_busy, daemon=True)
    busy.start()
    for _ in range(3):
        time.sleep(0.02)
        if os.fork() == 0:
            os._exit(_row_sums(machine, small) != {64})
        assert os.wait()[1] == 0
    stop.set()
    busy.join()


def test_the_kernel_cache_can_be_deleted_under_a_running_process(tmp_path):
    code = f"""
        import shutil
        (sr.Tensor([1, 2]) * 3).numpy("cuda-sim")
        shutil.rmtree({str(tmp_path)!r})
        print((sr.Tensor([1, 2]) + 3).numpy("cuda-sim"))
    """
    assert in_a_child(code, SHADOWREF_CACHE_DIR=str(tmp_path)) == "[4 5]"


@on_gpus
def test_a_cache_that_cannot_be_written_is_explained(backend, tmp_path):
    (tmp_path / "file").touch()
    code = f"""
        try:
            (sr.Tensor([1]) * 3).numpy({backend!r})
        except sr.BackendError as error:
            print(error)
    """
    said = in_a_child(code, SHADOWREF_CACHE_DIR=str(tmp_path / "file"))
    assert said.endswith("Set SHADOWREF_CACHE_DIR.")
