"""Device memory: keeping it for later, giving it back, and lending it to others."""

import ctypes
import gc
import os
import weakref
from types import SimpleNamespace

import numpy as np
import pytest
from children import in_a_child
from properties import DTYPES

import shadowref as sr
from shadowref import testing
from shadowref.backends.cuda import cublas, nvcc, runner
from shadowref.backends.cuda.pool import Pool

MIB = 2**20
simulated = pytest.mark.parametrize("gpu", ["simulated"], indirect=True)


@pytest.fixture(autouse=True)
def _restore_the_limit():
    before = sr.set_spare_memory(0)
    sr.set_spare_memory(before)
    yield
    sr.set_spare_memory(before)


class Block:
    def __init__(self, size):
        self.address, self.size = id(self), size


def test_the_pool_keeps_the_newest_blocks_that_fit_the_limit():
    pool = Pool(Block, capacity=1600)
    sr.set_spare_memory(100)
    blocks = [pool.take(size) for size in (40, 30, 40, 101, 30)]
    alive = [weakref.ref(block) for block in blocks]
    while blocks:
        pool.give(blocks.pop(0))
    assert [ref() is not None for ref in alive] == [False, True, True, False, True]
    assert (pool.held, pool.take(30), pool.take(31).size) == (100, alive[4](), 31)


def test_the_default_limit_is_a_share_of_the_gpu_and_can_be_restored():
    def kept():
        pool = Pool(Block, capacity=2**34)
        for block in [pool.take(2**28) for _ in range(6)]:
            pool.give(block)
        return pool.held

    assert kept() == 2**30
    before = sr.set_spare_memory(2**28)
    assert (before, kept()) == (2**28, 2**28)
    sr.set_spare_memory(before)
    assert kept() == 2**30


def test_sizes_are_exact_when_small_or_when_nothing_is_kept():
    pool = Pool(Block, capacity=2**34)
    assert [pool.take(n).size for n in (1, MIB - 1, MIB + 1)] == [
        1,
        MIB - 1,
        9 * MIB // 8,
    ]
    sr.set_spare_memory(0)
    assert pool.take(MIB + 1).size == MIB + 1


def test_a_block_can_come_back_while_the_pool_is_busy():
    """The garbage collector may run a finalizer at any moment."""
    pool = Pool(Block, capacity=1600)
    first = pool.take(60)
    weakref.finalize(first, pool.give, Block(7))
    pool.give(first)
    del first
    pool.give(Block(50))  # frees the first
    assert pool.held == 57


#: A stand-in for the driver can be made small. A real GPU fills in larger steps.
_FILLING = f"""
        import pycuda.autoprimaryctx, pycuda.driver as cuda
        SIZE = {2**20 if os.environ.get("CUDA_DOUBLE") else 2**32}

        def fill(size):
            held = []
            try:
                while True:
                    held.append(sr.Tensor.empty(size, "uint8", "cuda"))
            except MemoryError:
                return held
"""


def on_a_gpu_to_fill(code):
    return in_a_child(_FILLING + code, CUDA_DOUBLE_MEMORY=str(2**24))


@pytest.mark.fills_gpu
def test_freed_memory_is_reused_and_a_full_device_recovers(real_gpu):
    code = """
        fill(SIZE)
        for _ in range(200):
            sr.Tensor.empty(SIZE * 3 // 2, "uint8", "cuda")
        print(sr.Tensor([5]).to("cuda").numpy())
    """
    assert on_a_gpu_to_fill(code) == "[5]"


@pytest.mark.fills_gpu
def test_spare_memory_goes_back_to_other_libraries(real_gpu):
    code = """
        sr.set_spare_memory(2**50)
        count = len(fill(SIZE))
        print(cuda.mem_get_info()[0] // SIZE)
        sr.set_spare_memory(2 * SIZE)
        print(count - cuda.mem_get_info()[0] // SIZE)
        sr.set_spare_memory(0)
        print(count - cuda.mem_get_info()[0] // SIZE)
    """
    assert on_a_gpu_to_fill(code).split() == ["0", "2", "0"]


@pytest.mark.fills_gpu
@pytest.mark.parametrize("work", ["x @ x", "x * x"])
def test_cublas_and_modules_start_on_a_gpu_that_the_pool_has_filled(work, real_gpu):
    code = f"""
        x, out = (sr.Tensor(np.full((1, 1), 3.0)).to("cuda") for _ in range(2))
        sr.set_spare_memory(2**50)
        held = [fill(SIZE >> shift) for shift in (0, 4, 8, 12, 14)]
        del held
        print(({work}).eval(out=out).numpy().item())
    """
    assert on_a_gpu_to_fill(code) == "9.0"


def test_a_module_that_finds_no_memory_empties_the_pool_and_loads(
    real_gpu, monkeypatch
):
    device = runner.machine().device
    load = device.cuda.module_from_buffer

    def only_with_room(code):
        if device.pool.held:
            raise device.cuda.MemoryError("cuModuleLoadDataEx failed")
        return load(code)

    monkeypatch.setattr(device.cuda, "module_from_buffer", only_with_room)
    sr.Tensor.empty(100, device="cuda")
    assert device.pool.held
    device.compile('extern "C" __global__ void nothing() {}')
    assert not device.pool.held


def test_cubins_are_cached_whole_and_found_by_a_second_process(real_gpu, tmp_path):
    code = "print((sr.Tensor([1, 2]) * 3).numpy('cuda'))"
    stamps = []
    for _ in range(2):
        assert in_a_child(code, SHADOWREF_CACHE_DIR=str(tmp_path)) == "[3 6]"
        stamps.append({p: p.stat().st_mtime_ns for p in tmp_path.glob("cuda/*")})
    assert stamps[0] == stamps[1]
    assert [path.suffix for path in stamps[0]] == [".cubin"]


@pytest.mark.parametrize(
    ("driver", "releases"), [(12, "12"), (13, "13 12"), (14, "13 12")]
)
def test_cublas_is_never_newer_than_the_driver(driver, releases):
    tried = [name.rpartition(".")[2] for name in cublas._candidates(driver)]
    assert list(dict.fromkeys(tried)) == releases.split()


def test_a_missing_cublas_names_the_extra_for_this_driver(monkeypatch):
    monkeypatch.setattr(cublas, "_candidates", lambda release: ["no-such-library"])
    with pytest.raises(sr.BackendError, match=r"\.\[cuda12\]"):
        cublas._library.__wrapped__(12)


def test_a_compiler_newer_than_the_driver_is_refused(tmp_path):
    (program := tmp_path / "nvcc").write_text("#!/bin/sh\necho tools, release 13.0\n")
    program.chmod(0o755)
    nvcc.check_against_driver(str(program), 13)
    with pytest.raises(
        sr.BackendError, match="CUDA 13, but the driver runs only CUDA 12"
    ):
        nvcc.check_against_driver(str(program), 12)


def on_device(values, dtype=np.float32):
    return sr.Tensor(np.array(values, dtype)).to("cuda")


class Lender:
    """Offers a tensor through DLPack and nothing else."""

    def __init__(self, tensor):
        self.__dlpack__ = tensor.__dlpack__
        self.__dlpack_device__ = tensor.__dlpack_device__


def test_dlpack_shares_device_memory_both_ways(gpu):
    t = on_device(np.zeros((3, 4)))
    borrowed = sr.Tensor(Lender(t[::-1, 1::2]))
    borrowed[0] = 7
    (borrowed[0] + 1).eval(out=Lender(t[0, :2]))
    assert (borrowed.device, t.__dlpack_device__()) == ("cuda", (2, 0))
    assert t.numpy().tolist() == [[8, 8, 0, 0], [0, 0, 0, 0], [0, 7, 0, 7]]


def test_dlpack_carries_every_dtype_and_shape(gpu):
    for dtype in DTYPES:
        for values in (
            np.ones((), dtype),
            np.eye(2, dtype=dtype),
            np.ones((0, 3), dtype),
        ):
            back = sr.Tensor(Lender(on_device(values, dtype))).numpy()
            np.testing.assert_array_equal(back, values, strict=True)


def capsule_words(capsule, name, count):
    pointer = ctypes.PYFUNCTYPE(ctypes.c_void_p, ctypes.py_object, ctypes.c_char_p)(
        ("PyCapsule_GetPointer", ctypes.pythonapi)
    )
    return (ctypes.c_uint32 * count).from_address(pointer(capsule, name))


def test_a_capsule_has_the_layout_of_dlpack_h(gpu):
    t = on_device([[1, 2, 3]], np.int16)
    address = t.__cuda_array_interface__["data"][0]
    int16 = 0 | 16 << 8 | 1 << 16  # type code, bits and lanes
    tensor = [address % 2**32, address >> 32, 2, 0, 2, int16]
    old, new = t.__dlpack__(), t.__dlpack__(stream=1, max_version=(1, 0))
    assert capsule_words(old, b"dltensor", 6)[:] == tensor
    assert capsule_words(new, b"dltensor_versioned", 14)[8:] == tensor


def test_a_dtype_that_we_lack_is_named(gpu):
    capsule = on_device([1], np.float16).__dlpack__()
    capsule_words(capsule, b"dltensor", 6)[5] = 5 | 64 << 8 | 1 << 16
    lender = SimpleNamespace(
        __dlpack__=lambda **_: capsule, __dlpack_device__=lambda: (2, 0)
    )
    with pytest.raises(sr.DTypeError, match="complex64 is not supported"):
        sr.Tensor(lender)


def test_what_may_be_immutable_is_borrowed_read_only(gpu):
    t = on_device([1, 2])
    old = Lender(t)
    old.__dlpack__ = lambda stream: t.__dlpack__(stream=stream)
    frozen = sr.Tensor(old)
    for borrowed in frozen, sr.Tensor(Lender(frozen)):
        with pytest.raises(ValueError, match="read-only"):
            borrowed += 1
        assert borrowed.numpy().tolist() == [1, 2]


def test_lent_memory_lives_as_long_as_the_borrower(gpu):
    t = on_device([1, 2])
    memory, borrowed = weakref.ref(t._data.owner), sr.Tensor(Lender(t))
    del t
    gc.collect()
    assert memory() is not None
    del borrowed
    assert memory() is None


def test_dlpack_copies_only_when_asked(gpu):
    t = on_device([1, 2])
    assert np.from_dlpack(t, device="cpu").tolist() == [1, 2]
    with pytest.raises(BufferError, match=r"\.numpy\(\)"):
        np.from_dlpack(t, device="cpu", copy=False)
    with pytest.raises(BufferError, match=r"device \(2, 1\)"):
        t.__dlpack__(dl_device=(2, 1))
    copying = Lender(t)
    copying.__dlpack__ = lambda **options: t.__dlpack__(copy=True, **options)
    sr.Tensor(copying)[0] = 9
    assert t.numpy().tolist() == [1, 2]


def test_the_checker_reads_a_result_that_offers_only_dlpack(gpu):
    values = np.float32([[1, 2]])
    testing.assert_matches(Lender(on_device([[2, 1]])), sr.mirror(values))


def test_a_device_tensor_is_a_tensor_with_no_buffer_protocol(gpu):
    """From Python 3.12 on, ``torch.asarray`` would try that protocol and fail."""
    t = on_device([1, 2])
    for made in t, t[:1], sr.Tensor(t), (t + 1).eval(), sr.Tensor(Lender(t)):
        assert isinstance(made, sr.Tensor)
        assert not hasattr(type(made), "__buffer__")
        assert not ctypes.pythonapi.PyObject_CheckBuffer(ctypes.py_object(made))
    assert type(t.to("cpu")) is type(t.zeros(1)) is sr.Tensor


@pytest.fixture
def timeline(gpu, monkeypatch):
    """Record the waits between streams, and the work between them."""
    device, events = runner.machine().device, []
    monkeypatch.setattr(
        device, "order", lambda first, then: events.append((first, then))
    )

    def record(name):
        call = getattr(device, name)
        monkeypatch.setattr(device, name, lambda *a: (events.append(name), call(*a)))

    record("launch")
    record("download")
    return events


def on_stream(stream):
    t = on_device([1, 2])
    interface = {**t.__cuda_array_interface__, "stream": stream}
    return SimpleNamespace(__cuda_array_interface__=interface, memory=t)


@simulated
def test_each_evaluation_is_fenced_against_the_producers_stream(timeline):
    source = sr.Tensor(on_stream(70))
    for _ in range(2):
        (source[::-1] * 2).eval()
    (on_device([1, 2]) * 2).eval(out=on_stream(80))
    source.numpy()
    assert timeline == [
        *[(70, 1), "launch", (1, 70)] * 2,
        *[(80, 1), "launch", (1, 80)],
        *[(70, 1), "download", (1, 70)],
    ]


@simulated
def test_a_producer_that_moves_to_another_stream_is_followed(timeline):
    producer = on_stream(1)
    t = sr.Tensor(producer)
    t *= 2
    producer.__cuda_array_interface__["stream"] = 70
    t *= 2
    assert timeline == ["launch", (70, 1), "launch", (1, 70)]


@simulated
def test_a_dlpack_borrowers_stream_waits_for_ours(timeline):
    for stream in None, -1, 1, 2, 70:
        on_device([1]).__dlpack__(stream=stream)
    assert timeline == [(1, 2), (1, 70)]


def test_real_streams_are_fenced(real_gpu):
    code = """
        import pycuda.autoprimaryctx, pycuda.driver as cuda
        from types import SimpleNamespace
        stream, t = cuda.Stream(1), sr.Tensor([1.0, 2.0]).to("cuda")
        interface = {**t.__cuda_array_interface__, "stream": stream.handle}
        (t * 3).eval(out=SimpleNamespace(__cuda_array_interface__=interface))
        back = np.empty(2)
        cuda.memcpy_dtoh_async(back, interface["data"][0], stream)
        stream.synchronize()
        print(back)
    """
    assert in_a_child(code) == "[3. 6.]"
