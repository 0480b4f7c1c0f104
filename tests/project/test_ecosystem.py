"""Living beside NumPy, PyTorch, JAX, Pillow, Dask, threadpoolctl and mypy."""

import inspect
import re
import runpy
import subprocess
import sys
import warnings
from importlib.util import find_spec
from pathlib import Path

import numpy as np
import pytest
from children import in_a_child, isolated
from PIL import Image

import shadowref as sr

TESTS = Path(__file__).parent


def needs(library):
    return pytest.mark.skipif(
        not find_spec(library), reason="the examples extra has it"
    )


@needs("torch")
@isolated
def test_pytorch_shares_memory_both_ways():
    import torch

    theirs = torch.arange(6.0).reshape(2, 3)
    ours = sr.Tensor(theirs.T)
    ours += 10
    back = torch.from_dlpack(ours)
    assert (back.data_ptr(), back.stride()) == (theirs.data_ptr(), (1, 3))
    sr.mirror(theirs).eval(out=theirs)
    assert back.tolist() == [[12, 15], [11, 14], [10, 13]]


@needs("torch")
@isolated
def test_pytorch_is_told_to_evaluate_a_lazy_expression():
    import torch

    for convert in torch.from_dlpack, torch.as_tensor, np.from_dlpack:
        with pytest.raises(BufferError, match=r"\.eval\(\)"):
            convert(sr.Tensor.zeros((2, 3)) + 1)


def test_a_request_for_bare_bytes_is_warned_of_if_pytorch_may_be_asking(monkeypatch):
    monkeypatch.setitem(sys.modules, "torch", object())
    writable, with_layout = 0x1, 0x11C  # torch.asarray's flags, and memoryview's
    with pytest.warns(UserWarning, match="torch.from_dlpack"):
        sr.Tensor.zeros((2, 3)).__buffer__(writable)
    with warnings.catch_warnings(action="error"):
        assert sr.Tensor.zeros((2, 3)).__buffer__(with_layout).shape == (2, 3)
        assert sr.Tensor.zeros(3).__buffer__(writable).format == "f"


@needs("jax")
@isolated
def test_jax_shares_memory_both_ways():
    import jax.numpy as jnp

    theirs = jnp.ones((600, 600))
    ours = sr.Tensor(theirs)
    assert ours.numpy().ctypes.data == theirs.unsafe_buffer_pointer()
    with pytest.raises(ValueError, match="read-only"):
        ours += 1
    with pytest.raises(ValueError, match="read-only"):
        (ours + 1).eval(out=theirs)
    result = (ours + 1).eval()
    back = jnp.from_dlpack(result)
    assert back.unsafe_buffer_pointer() == result.numpy().ctypes.data
    del result
    (ours * 0).eval()  # would reuse that memory, had JAX not kept it
    assert (back.min(), jnp.asarray(ours).max()) == (2, 1)


def test_pillow_images_go_in_and_come_out(backend):
    pixels = np.arange(48, dtype=np.uint8).reshape(4, 4, 3)
    image = Image.fromarray(pixels)
    flipped = Image.fromarray(sr.flip(image, 1).eval(backend))
    assert flipped == image.transpose(Image.Transpose.FLIP_LEFT_RIGHT)
    assert Image.fromarray(sr.Tensor(image)[::2, :, 1]).getpixel((1, 1)) == 28


def test_any_byte_but_zero_is_true(backend):
    """Pillow's one-bit images hold 255."""
    bits = sr.Tensor(Image.new("1", (2, 1), 1))
    mixed = sr.Tensor(np.uint8([[0, 1, 255, 2]]).view(bool))
    for e, values in [
        (bits + 1, [2, 2]),
        (sr.tcast(sr.mirror(mixed), "float32"), [1, 1, 1, 0]),
        (mixed == np.ones(4, bool), [False, True, True, True]),
        (mixed > np.ones(4, bool), [False] * 4),
        (sr.op.maximum(mixed, mixed) * 1.5, [0, 1.5, 1.5, 1.5]),
        (sr.reduce_with_axis(mixed, "maximum", 1, return_index=True), [1]),
    ]:
        assert e.numpy(backend).ravel().tolist() == values, e


def test_a_memory_map_is_read_and_written_in_place(tmp_path, backend):
    np.save(tmp_path / "in.npy", np.arange(8.0).reshape(2, 4))
    out = np.lib.format.open_memmap(tmp_path / "out.npy", "w+", float, (1, 2))
    sr.pool(np.load(tmp_path / "in.npy", "r"), "sum", 2).eval(backend, out=out)
    out.flush()
    assert np.load(tmp_path / "out.npy").tolist() == [[10, 18]]


FUNCTIONS = [
    *(np.sum, np.mean, np.std, np.max, np.argmax, np.median, np.cumsum, np.sort),
    *(np.transpose, np.ravel, np.flip, np.diff, np.unique, np.nonzero, np.shape),
    *(np.zeros_like, np.isnan, np.round, np.linalg.norm, np.fft.fft, len),
    lambda x: np.concatenate([x, x], axis=1),
    lambda x: np.stack([x, x]),
    lambda x: np.where(x > 2, x, 0),
    lambda x: np.clip(x, 1, 3),
    lambda x: np.dot(x, x.T),
    lambda x: np.einsum("ij->j", x),
    lambda x: np.allclose(x, x),
    lambda x: np.pad(x, 1),
]


@pytest.mark.parametrize("function", FUNCTIONS)
def test_numpys_functions_take_tensors_and_expressions(function):
    array = np.float32([[3, 0, 4], [1, 5, 9]])
    for same in sr.Tensor(array), sr.mirror(array[:, ::-1]):
        np.testing.assert_array_equal(function(same), function(array), strict=True)


def test_tensors_print_as_arrays_do():
    thirds, large = np.arange(4).reshape(2, 2) / 3, np.zeros((99, 99), np.uint8)
    with np.printoptions(precision=2):
        assert repr(sr.Tensor(thirds)) == (
            "Tensor([[0.  , 0.33],\n        [0.67, 1.  ]], dtype=float64)"
        )
        for array in thirds, large, large[:0], thirds[0, 1, ...]:
            assert str(sr.Tensor(array)) == f"{sr.Tensor(array)}" == str(array)
    assert repr(sr.Tensor(large)).endswith("shape=(99, 99), dtype=uint8)")
    assert repr(sr.Tensor(large[:0])) == "Tensor([], shape=(0, 99), dtype=uint8)"
    assert f"{sr.Tensor(thirds)[0, 1]:.3f}" == "0.333"


def test_threadpoolctl_limits_the_threads_that_really_run():
    code = """
        import os
        from threadpoolctl import threadpool_limits

        x = sr.Tensor.full((1000, 1000), 1)
        print(sr.get_num_threads())
        before = len(os.listdir("/proc/self/task"))
        for limit in 1, 3:
            with threadpool_limits(limit, "openmp"):
                (x @ x + 1).eval()
            print(len(os.listdir("/proc/self/task")) - before)
    """
    assert in_a_child(code, OMP_NUM_THREADS="4").split() == ["4", "0", "2"]


def test_dask_workers_give_the_result_of_one_process():
    command = [sys.executable, "-m", "examples.with_dask"]
    printed = subprocess.check_output(command, cwd=TESTS.parent, text=True, timeout=300)
    assert "(50, 8, 32, 32) in other processes: True; the same bits: True" in printed
    assert re.search(r"threads in each worker: \[1(, 1)*\]", printed)


def test_a_users_script_runs_and_passes_strict_mypy():
    script = str(TESTS / "typed_script.py")
    runpy.run_path(script)
    command = [sys.executable, "-m", "mypy", "--strict", script]
    done = subprocess.run(command, cwd=TESTS.parent, capture_output=True, text=True)
    assert done.returncode == 0, done.stdout


def test_editors_find_a_signature_and_a_docstring_for_every_function():
    for name in *sr.__all__, "range", "slice":
        if inspect.isfunction(function := getattr(sr, name)):
            parameters = inspect.signature(function).parameters.values()
            assert all(p.annotation is not p.empty for p in parameters), name
            assert function.__doc__, name
