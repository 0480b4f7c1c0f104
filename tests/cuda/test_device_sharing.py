"""Lending device memory to other libraries and borrowing theirs, in stream order."""

import ctypes
import gc
import weakref
from types import SimpleNamespace

import numpy as np
import pytest
from children import in_a_child
from properties import DTYPES

import shadowref as sr
from shadowref import testing
from shadowref.backends.cuda import runner

simulated = pytest.mark.parametrize("gpu", ["simulated"], indirect=True)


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


class LikeJax(Lender):
    """Its interface names no stream, and it waits only when asked through DLPack."""

    def __init__(self, tensor):
        super().__init__(tensor)
        self.dtype, self.asked = tensor.dtype, []
        self.__array__ = tensor.numpy
        self.__dlpack__ = lambda **options: (
            self.asked.append(options["stream"]) or tensor.__dlpack__(**options)
        )
        if tensor.dtype != sr.bfloat16:
            self.__cuda_array_interface__ = tensor.__cuda_array_interface__
            del self.__cuda_array_interface__["stream"]


@pytest.mark.parametrize("dtype", [np.float32, sr.bfloat16])
def test_a_producer_that_names_no_stream_is_asked_to_make_ours_wait(dtype, gpu):
    producer = LikeJax(on_device([1, 2], dtype))
    tensor = sr.Tensor(producer)
    assert (tensor.device, producer.asked[-1:]) == ("cuda", [1])
    assert tensor.numpy().tolist() == [1, 2]


def test_memory_that_another_stream_borrowed_is_reused_only_after_a_wait(
    real_gpu, monkeypatch
):
    device, waits = runner.machine().device, []
    context = SimpleNamespace(
        pop=device.cuda.Context.pop, synchronize=lambda: waits.append("all")
    )
    monkeypatch.setattr(device.cuda, "Context", context)
    monkeypatch.setattr(device, "order", lambda first, then: None)
    on_device(range(77)).__dlpack__(stream=1)
    lent = on_device(range(77))
    assert not waits
    address = lent.__cuda_array_interface__["data"][0]
    lent.__dlpack__(stream=99)
    del lent
    assert on_device(range(77)).__cuda_array_interface__["data"][0] == address
    assert waits == ["all"]


@simulated
def test_passing_a_borrowed_array_on_waits_for_its_producer(timeline):
    assert sr.Tensor(on_stream(70)).__cuda_array_interface__["stream"] == 1
    assert timeline[0] == (70, 1)
