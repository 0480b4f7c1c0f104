"""What the CUDA back end launches and compiles, watched on the simulator."""

import numpy as np
import pytest
from agreement import assert_within
from children import in_a_child

import shadowref as sr
from shadowref import op
from shadowref.backends.cuda.machine import GpuMachine
from shadowref.backends.cuda.sim.runner import SimulatedDevice
from shadowref.backends.cuda.structs import Divisor
from shadowref.backends.cuda.tiling import tiling_of
from shadowref.backends.evaluation import run_program
from shadowref.casekit.bounds.evaluate import expected


class Watched(SimulatedDevice):
    def __init__(self):
        super().__init__()
        self.sources, self.launches = [], []
        self.machine = GpuMachine(self)

    def compile(self, source):
        self.sources.append(source)
        return super().compile(source)

    def launch(self, module, kernel, arguments, blocks):
        self.launches.append(kernel.partition("_")[0])
        super().launch(module, kernel, arguments, blocks)

    def kernels_of(self, e):
        """Evaluate and check ``e``, and name the kernels that it launched."""
        self.launches, out = [], sr.Tensor.empty(e.shape, e.dtype)
        run_program(self.machine, [e], [out], are_fresh=False)
        assert_within(out.numpy(), expected(e), "cuda-sim")
        return self.launches


def floats(*shape):
    return sr.Tensor(np.random.default_rng(0).normal(size=shape), np.float32)


def stem(x, gain=2.0, size=3):
    active = op.relu(gain * x + sr.broadcast(floats(x.shape[1]), x.shape, 1))
    pooled = sr.pool(sr.pad(sr.mirror(active), 1), "maximum", size, 2)
    return sr.transpose(sr.crop(pooled, 2), (0, 2, 3, 1)) - 1


def test_maps_windows_and_layout_changes_are_one_launch():
    assert Watched().kernels_of(stem(floats(2, 3, 9, 8))) == ["Save"]


@pytest.mark.parametrize(
    "build",
    [
        stem,
        lambda x: stem(x, gain=x.shape[2] / 7, size=x.shape[0] + 1),
        lambda x: sr.transpose(x, (0, 2, 3, 1)),
        lambda x: sr.sumall_except_dim(x * x, 1),
        lambda x: sr.softmax(sr.reshape(x, (x.shape[0], -1))),
        lambda x: sr.reshape(x, (x.shape[1], -1)) @ sr.reshape(x, (-1, x.shape[1])),
    ],
)
def test_new_shapes_and_scalars_compile_nothing(build):
    device = Watched()
    for shape in (2, 3, 4, 5), (1, 17, 33, 20), (3, 1, 70, 80):
        device.kernels_of(build(floats(*shape)))
    assert len(device.sources) == 1


@pytest.mark.parametrize(
    ("build", "kernels"),
    [
        (lambda: op.relu(floats(70, 130).T), ["SaveTiled"]),
        (lambda: floats(3, 130).T, ["Save"]),
        (
            lambda: sr.sumall_except_dim(floats(3, 2, 4999), 1),
            ["FoldRows", "FoldColumns"],
        ),
        (lambda: sr.sum_rows(floats(300, 40)), ["FoldColumns", "FoldColumns"]),
        (lambda: sr.softmax(floats(2, 5001)), ["Rows"]),
        (lambda: sr.softmax(floats(2, 9001)), ["Rows"] * 3),
        (lambda: sr.softmax(floats(70, 10)), ["ShortSoftmax"]),
        (lambda: sr.pool(-floats(5, 130, 130), "maximum", 3, 2), ["SaveStaged"]),
        (lambda: sr.pool(floats(5, 130, 130), "maximum", 3, 2), ["Save"]),
        (lambda: sr.pool(-floats(5, 130, 130), "maximum", 1, 2), ["Save"]),
        (lambda: floats(300) @ floats(300), ["FoldRows"]),
        (lambda: (floats(70, 33) + 1) @ floats(33, 65), ["Gemm"]),
        (lambda: floats(2, 3000) @ floats(3000, 3), ["Gemm", "Parts"]),
        (lambda: floats(2, 90) @ (floats(70, 90) * 2).T, ["FewRows"]),
        (
            lambda: sr.attention(floats(1, 9), *floats(2, 300, 9)),
            ["FewQueries", "Merged"],
        ),
        (lambda: sr.attention(*floats(3, 70, 9)), ["Attention"]),
    ],
)
def test_which_kernels_run(build, kernels):
    assert Watched().kernels_of(build()) == kernels


@pytest.mark.parametrize(
    ("dtype", "side", "own_sums", "parts"),
    [("float32", 2048, 8, 8), ("float32", 16384, 4, 1), ("int32", 16384, 8, 1)],
)
def test_long_sums_stay_accurate_in_little_memory(dtype, side, own_sums, parts):
    """A large tile takes 2**14 floats at once, and each part copies the sums."""
    tiling = tiling_of(np.dtype(dtype), 1, side, 2**17, side)
    assert tiling.parameters[1:] == (own_sums, own_sums)
    assert tiling.fields["parts"].value == parts


def test_indices_are_64_bits_only_when_they_must_be():
    device, steps = Watched(), sr.Tensor(np.arange(2**17))
    for side in 2**10, 2**17:
        rows = sr.broadcast(steps[:side], (side, side), 0)
        corner = sr.crop(rows * side + rows.T, 1, side - 1, side - 2)
        out = sr.Tensor.empty((1, 1), "int64")
        run_program(device.machine, [corner], [out], are_fresh=False)
        assert int(out) == side * side - 2
    assert ["using Index = int;" in source for source in device.sources] == [
        True,
        False,
    ]


@pytest.mark.parametrize("bits", [32, 64])
def test_the_magic_multiplier_divides_exactly(bits):
    top = 2 ** (bits - 1) - 1
    for divisor in 1, 2, 3, 7, 641, 2**16 + 1, top // 2, top // 2 + 2, top:
        _, magic, shift = Divisor(divisor).words(bits)
        assert 0 <= magic < 2**bits
        for n in 0, divisor - 1, divisor, top // divisor * divisor - 1, top:
            assert (((n * magic) >> bits) + n) >> shift == n // divisor


def test_the_source_that_users_read_is_what_is_compiled():
    device, e = Watched(), stem(floats(2, 3, 9, 8))
    device.kernels_of(e)
    assert [sr.cuda_source(e)] == device.sources
    assert "cuBLAS" in sr.cuda_source(floats(2, 2) @ floats(2, 2).T)


def test_the_name_of_a_users_op_stays_out_of_the_source():
    e = sr.Op(lambda x: x + 1, name="*/ #error boom")([1.0])
    assert "boom" not in sr.cuda_source(e)
    assert e.numpy("cuda-sim").tolist() == [2]


def test_a_second_process_finds_the_kernel_on_disk(tmp_path):
    code = "print((sr.Tensor([1, 2]) * 3).numpy('cuda-sim'))"
    stamps = []
    for _ in range(2):
        assert in_a_child(code, SHADOWREF_CACHE_DIR=str(tmp_path)) == "[3 6]"
        stamps.append(
            {path: path.stat().st_mtime_ns for path in tmp_path.rglob("*.so")}
        )
    assert stamps[0] == stamps[1] != {}


def test_a_barrier_that_some_threads_miss_is_an_error():
    device = SimulatedDevice()
    module = device.compile(
        'extern "C" void\nstuck(const __grid_constant__ int kernel)'
        " { if (threadIdx.x < 5) __syncthreads(); }"
    )
    with pytest.raises(sr.BackendError, match="would hang"):
        device.launch(module, "stuck", bytes(4), 1)


REFUSE = """
    try:
        sr.Tensor([1.0]).eval({backend!r})
    except sr.BackendError as error:
        print({backend!r} in sr.available_backends(), error)
"""


def test_no_compiler_is_an_error_that_says_what_to_do():
    said = in_a_child(REFUSE.format(backend="cuda-sim"), CXX="no-such-compiler")
    assert said.startswith("False the 'cuda-sim' back end needs a C++17 compiler")


@pytest.mark.parametrize(
    ("files", "advice"),
    [
        (None, "pip install"),
        ({"driver.py": "raise ImportError('libcuda.so.1')"}, "Install the driver"),
        (
            {"driver.py": "Error = OSError\ndef init(): raise Error('no device')"},
            "CUDA_VISIBLE_DEVICES",
        ),
        (
            {"driver.py": "from unittest.mock import Mock\ninit = Device = Mock()"},
            "put nvcc on PATH",
        ),
    ],
)
def test_each_missing_piece_of_cuda_is_named(files, advice, tmp_path):
    setup = f"\n    import sys; sys.path.insert(0, {str(tmp_path)!r})"
    if files is None:
        setup += "; sys.modules['pycuda'] = None"
    else:
        (tmp_path / "pycuda").mkdir()
        for name, text in {"__init__.py": "", **files}.items():
            (tmp_path / "pycuda" / name).write_text(text)
    code = setup + REFUSE.format(backend="cuda")
    said = in_a_child(code, PATH=str(tmp_path), CUDA_HOME=str(tmp_path))
    assert said.startswith("False")
    assert advice in said


def test_a_convolution_fuses_with_patches_that_are_packed():
    image = sr.pack_col2patch(floats(4, 9), (1, 1, 6, 6), 2, 2)
    assert len(Watched().kernels_of(sr.conv(image, floats(4, 1, 2, 2)))) == 1
