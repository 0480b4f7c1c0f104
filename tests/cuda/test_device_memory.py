"""Device memory: keeping it for later and giving it back; and what the GPU loads."""

import weakref

import pytest
from children import in_a_child

import shadowref as sr
from shadowref.backends.cuda import cublas, nvcc, runner
from shadowref.backends.cuda.pool import Pool
from tools.gpu_check import stand_in

MIB = 2**20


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
        SIZE = {2**20 if stand_in.SIMULATED else 2**32}

        def fill(size):
            held = []
            try:
                while True:
                    held.append(sr.Tensor.empty(size, "uint8", "cuda"))
            except MemoryError:
                return held
"""


def on_a_gpu_to_fill(code):
    return in_a_child(_FILLING + code, **stand_in.with_memory(2**24))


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
