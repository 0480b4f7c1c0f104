"""Tensors on "cuda": on a GPU if there is one, and always on a simulated one."""

import gc
import operator
import pickle
from concurrent.futures import ThreadPoolExecutor
from types import SimpleNamespace

import numpy as np
import pytest
from children import in_a_child
from properties import DTYPES

import shadowref as sr


def on_device(values, dtype=np.float32):
    return sr.Tensor(np.array(values, dtype)).to("cuda")


def test_results_stay_on_the_device(gpu):
    x = sr.Tensor.full((2, 2), 3, device="cuda")
    y = (x * x).eval()
    assert (y.device, y.to("cuda") is y, y.to("cpu").device) == ("cuda", True, "cpu")
    assert np.asarray(y + y).tolist() == [[18, 18], [18, 18]]
    assert repr(y[0]) == "Tensor([9., 9.], dtype=float32, device='cuda')"
    assert pickle.loads(pickle.dumps(y * y)).eval().device == "cuda"
    assert ((y * y).at(1, 1), len(y.T.explain(0, 1).reads)) == (81, 1)


def test_every_dtype_makes_the_round_trip(gpu):
    for dtype in DTYPES:
        values = np.array([[0, 1, 1]], dtype.newbyteorder()).T[::-1]
        assert sr.Tensor(values).to("cuda").numpy().tolist() == [[1], [1], [0]]
    assert sr.Tensor.zeros((0, 3), device="cuda").numpy().shape == (0, 3)


@pytest.mark.parametrize("name", ["reference", "cython", "cuda-sim"])
def test_naming_a_back_end_copies_there_and_back(name, gpu):
    t = on_device([1, 2, 3, 4])
    with sr.use_backend(name):
        t[::2] += t[1::2] * 10
    assert (t.device, t.numpy().tolist()) == ("cuda", [21, 2, 43, 4])


def test_mixing_devices_is_refused(gpu):
    t = on_device([1, 2])
    with pytest.raises(sr.BackendError, match="mixes"):
        t + np.ones(2)
    with pytest.raises(sr.BackendError, match="mixes"):
        t[...] = np.ones(2)
    with pytest.raises(BufferError):
        np.from_dlpack(t)


@pytest.mark.parametrize(
    "saver", [operator.iadd, operator.isub, operator.imul, operator.itruediv]
)
def test_savers_write_through_strided_views(saver, gpu):
    host = np.arange(1, 241, dtype=np.float32).reshape(12, 20)
    t = on_device(host)
    for key in np.s_[1::3, ::-2], np.s_[2:9, 4:16], np.s_[::-1, 1:18]:
        saver(t[key], 4)
        saver(host[key], 4)
    np.testing.assert_array_equal(t.numpy(), host)


def test_a_scalar_is_assigned_through_a_concat(gpu):
    a, b = on_device([1]), on_device([2, 3])
    sr.concat(a, sr.flip(b, 0), 0)[...] = 2.5
    assert (a.numpy().tolist(), b.numpy().tolist()) == ([2.5], [2.5, 2.5])


def test_overlap_on_the_device(gpu):
    host = np.arange(900, dtype=np.float32).reshape(30, 30) % 5
    t = on_device(host)
    t += t.T
    t[1:] = t[:-1]
    t[...] = t @ t
    host = host + host.T
    host[1:] = host[:-1].copy()
    np.testing.assert_array_equal(t.numpy(), host @ host)


@pytest.mark.parametrize("dtype", [np.float16, np.float32, np.float64])
def test_products_of_every_layout(dtype, gpu):
    """On a real device these reach cuBLAS with each kind of leading dimension."""
    a = (np.arange(42).reshape(6, 7) % 5 - 2).astype(dtype)
    t = on_device(a, dtype)
    for formula in (
        lambda m: m @ m.T,
        lambda m: m.T @ m[:, 2:5],
        lambda m: m[1:3] @ m[0],
        lambda m: m[:, 1] @ m[:, :1],
        lambda m: m[:, 2] @ m[:, 3],
        lambda m: m[:1].T @ m[2:3],
        lambda m: m[::-1, ::2] @ m[:4],
    ):
        np.testing.assert_array_equal(formula(t).numpy(), formula(a), strict=True)
    total = on_device(np.ones((6, 6)), dtype)
    total -= (t @ t.T) * 2
    np.testing.assert_array_equal(total.numpy(), 1 - 2 * a @ a.T)


def test_the_cuda_array_interface_shares_memory_both_ways(gpu):
    t = on_device(np.zeros((3, 4)))
    interface = t[::-1, 1::2].__cuda_array_interface__
    assert (interface["strides"], interface["stream"]) == ((-16, 8), 1)
    wrapped = sr.Tensor(SimpleNamespace(__cuda_array_interface__=interface))
    wrapped[0] = 7
    assert t.numpy()[2].tolist() == [0, 7, 0, 7]

    frozen = {**interface, "data": (interface["data"][0], True)}
    with pytest.raises(ValueError, match="read-only"):
        sr.Tensor(SimpleNamespace(__cuda_array_interface__=frozen))[0] = 1
    assert not hasattr(t.to("cpu"), "__cuda_array_interface__")


@pytest.mark.parametrize("gpu", ["simulated"], indirect=True)
@pytest.mark.parametrize("pitch", [2**31 - 2, 2**32 + 2])
def test_device_strides_that_overflow_32_bits(pitch, gpu, tmp_path):
    """An upload would pack these rows, so a sparse file stands in for device memory."""
    rows = np.memmap(tmp_path / "sparse", np.int8, "w+", shape=(3, pitch))[::-1, :5]
    rows[...] = values = np.arange(15, dtype=np.int8).reshape(3, 5)
    t = sr.Tensor(SimpleNamespace(__cuda_array_interface__=rows.__array_interface__))
    np.testing.assert_array_equal(sr.sum_rows(t).numpy(), values.sum(0))
    t += t
    np.testing.assert_array_equal(rows, 2 * values)


def test_a_bad_index_leaves_device_memory_alone(gpu):
    out = on_device([[7, 7]])
    with pytest.raises(IndexError, match="holds 2"):
        out[...] = sr.softmax_grad(on_device([[1, 1]]), on_device([2]))
    assert out.numpy().tolist() == [[7, 7]]


def test_the_library_works_after_running_out_of_memory(gpu):
    for elements in 2**45, 2**62:
        with pytest.raises(MemoryError):
            sr.Tensor.empty(elements, device="cuda")
    assert (on_device([1]) * 2).numpy().tolist() == [2]


def test_threads_share_tensors_and_free_them(gpu):
    x = on_device([1, 2])
    with ThreadPoolExecutor(4) as pool:
        made = list(pool.map(lambda k: (x * float(k)).eval(), range(20)))
        assert [t.numpy()[1] for t in made] == list(range(0, 40, 2))
        pool.submit(made.clear).result()
    gc.collect()
    assert (x * 3.0).numpy().tolist() == [3, 6]


def test_another_librarys_context_and_arrays(real_gpu):
    code = """
        import pycuda.autoprimaryctx, pycuda.driver
        from pycuda import gpuarray
        theirs = gpuarray.to_gpu(np.float32([1, 2]))
        before = pycuda.driver.Context.get_current()
        ours = sr.Tensor(theirs)
        ours *= 2.0
        print(theirs.get(), pycuda.driver.Context.get_current() == before)
    """
    assert in_a_child(code) == "[2. 4.] True"


def test_a_forked_child_is_told_to_spawn(real_gpu):
    code = """
        import os
        x = sr.Tensor([1.0]).to("cuda")
        if os.fork() == 0:
            try:
                x.numpy()
            except sr.BackendError as error:
                del x
                print("spawn" in str(error), flush=True)
            os._exit(0)
        print(os.wait()[1], x.numpy())
    """
    assert in_a_child(code) == "True\n0 [1.]"
