"""Share device memory with PyTorch, CuPy and JAX, in both directions."""

import gc
from functools import partial
from types import SimpleNamespace
from typing import Any

import numpy as np
import pytest

import shadowref as sr
from shadowref import testing
from tools.gpu_check.peers import peers
from tools.gpu_check.report import Row, failure

#: Keeps a stream busy for a tenth of a second or so, and then fills an array.
_LATE_FILL = """
extern "C" __global__ void late_fill(float* out, float value) {
    for (long long began = clock64(); clock64() - began < 200000000;) {}
    out[threadIdx.x] = value;
}
"""


def only_dlpack(array: Any) -> Any:
    """Hide an array's other protocols."""
    names = "__dlpack__", "__dlpack_device__"
    return SimpleNamespace(**{name: getattr(array, name) for name in names})


def _exchange(library: Any, wrap: Any, share: Any, **options: Any) -> None:
    theirs = library.arange(6, dtype=library.float32, **options).reshape(2, 3)
    view = wrap(theirs.T[1:])
    view *= 10
    assert theirs.tolist() == [[0, 10, 20], [3, 40, 50]], "our write did not show"

    ours = (view + 1).eval()
    assert share(ours[:, 1]).tolist() == [41, 51], "they lost the strides"
    shared = share(ours)
    shared += 1
    assert ours.numpy().tolist() == [[12, 42], [22, 52]], "their write did not show"
    # Their libraries must still work after ours has pushed and popped the context.
    assert (shared @ shared).tolist() == (ours @ ours).numpy().tolist()
    del ours
    gc.collect()
    (view * 0).eval()  # would reuse that memory, had they not kept it
    assert shared.tolist() == [[12, 42], [22, 52]], "lent memory was reused"


def _by_dlpack(array: Any) -> sr.Tensor:
    return sr.Tensor(only_dlpack(array))


def torch_by_interface(torch: Any) -> None:
    for share in torch.as_tensor, torch.asarray:
        _exchange(torch, sr.Tensor, partial(share, device="cuda"), device="cuda")


def torch_by_dlpack(torch: Any) -> None:
    _exchange(torch, _by_dlpack, torch.from_dlpack, device="cuda")


def torch_in_bfloat16(torch: Any) -> None:
    theirs = torch.arange(6, dtype=torch.bfloat16, device="cuda").reshape(2, 3)
    ours = sr.Tensor(theirs.T)
    ours += 0.5
    assert theirs[0].tolist() == [0.5, 1.5, 2.5], "our write did not show"
    product = torch.from_dlpack((ours.T @ ours).eval())
    assert product.dtype == torch.bfloat16
    assert product.tolist() == (theirs @ theirs.T).tolist()


def torch_on_a_side_stream(torch: Any) -> None:
    """Follow the recipe in docs/gpu.md."""
    side, default = torch.cuda.Stream(), torch.cuda.default_stream()
    x = torch.zeros(32, device="cuda")
    t = sr.Tensor(x)
    t *= 2  # compiles, which would take longer than the sleep
    torch.cuda.synchronize()
    with torch.cuda.stream(side):
        torch.cuda._sleep(200_000_000)
        x += 1
        default.wait_stream(side)
        t *= 2
        side.wait_stream(default)
        assert x.tolist() == [2] * 32


def cupy_by_interface(cupy: Any) -> None:
    _exchange(cupy, sr.Tensor, cupy.asarray)


def cupy_by_dlpack(cupy: Any) -> None:
    _exchange(cupy, _by_dlpack, cupy.from_dlpack)


def cupy_on_a_non_blocking_stream(cupy: Any) -> None:
    """Each side is made late in turn, so a missing fence gives the old values."""
    late_fill = cupy.RawKernel(_LATE_FILL, "late_fill")
    stream = cupy.cuda.Stream(non_blocking=True)
    with stream:
        a, out = cupy.zeros((2, 32), cupy.float32)
        doubled = sr.Tensor(a) * 2
        doubled.eval(out=out)  # compiles
        late_fill((1,), (32,), (a, np.float32(3)))
        doubled.eval(out=out)
        assert out.tolist() == [6] * 32, "we did not wait for their write"
    with cupy.cuda.Stream.null:  # ours
        late_fill((1,), (32,), (a, np.float32(4)))
    with stream:
        doubled.eval(out=out)
        assert out.tolist() == [8] * 32, "they did not wait for our write"
    del stream
    gc.collect()
    assert doubled.numpy().tolist() == [8] * 32, "it must outlive the user's stream"


def jax_both_ways(jax: Any) -> None:
    theirs = jax.numpy.arange(6.0).reshape(2, 3)
    for ours in sr.Tensor(theirs), _by_dlpack(theirs):
        result = (ours + 1).eval()
        back = jax.numpy.from_dlpack(result)
        assert back.tolist() == [[1, 2, 3], [4, 5, 6]]
        address = result.__cuda_array_interface__["data"][0]
        assert back.unsafe_buffer_pointer() == address, "JAX made a copy"
        assert ours.__cuda_array_interface__["data"][1], "JAX's arrays are read-only"


def jax_is_waited_for(jax: Any) -> None:
    """JAX returns an array at once, and fills it later."""
    count = jax.jit(lambda x: jax.lax.fori_loop(0, 2000, lambda _, y: y + 1, x))
    for start in 0, 1:  # the first round compiles
        theirs = count(jax.numpy.full(2**24, start, "float32"))
        assert sr.Tensor(theirs).min().numpy() == 2000 + start
    assert sr.Tensor(theirs.astype("bfloat16")).device == "cuda"


def _checked_on_the_gpu(convert: str, mirror: Any, overrun: Any) -> None:
    """``check`` hands over device arrays, and still sees a write outside them."""
    options = {"convert": convert, "dtype": "float32", "ndim": 2, "seed": 0}

    def right(src: Any, out: Any) -> None:
        assert hasattr(src, "__cuda_array_interface__")
        out[...] = mirror(src)

    def wrong(src: Any, out: Any) -> None:
        right(src, out)
        overrun(out)[-1] = 0

    strided = {"layout": "any", "out_layout": "any"}
    report = testing.check(right, "mirror", max_examples=40, **options, **strided)
    assert (report.examples, report.unsupported) == (40, 0)
    with pytest.raises(testing.Mismatch, match="1 elements past the end"):
        testing.check(wrong, "mirror", **options)


def torch_in_the_checker(torch: Any) -> None:
    def overrun(out: Any) -> Any:
        return out.as_strided((out.numel() + 1,), (1,))

    _checked_on_the_gpu("torch:cuda", lambda x: x.flip(-1), overrun)


def cupy_in_the_checker(cupy: Any) -> None:
    def overrun(out: Any) -> Any:
        return cupy.ndarray(out.size + 1, out.dtype, out.data)

    _checked_on_the_gpu("cupy", lambda x: x[:, ::-1], overrun)


CHECKS = [
    torch_by_interface,
    torch_by_dlpack,
    torch_in_bfloat16,
    torch_on_a_side_stream,
    cupy_by_interface,
    cupy_by_dlpack,
    cupy_on_a_non_blocking_stream,
    jax_both_ways,
    jax_is_waited_for,
    torch_in_the_checker,
    cupy_in_the_checker,
]


def main() -> None:
    libraries = peers("torch", "cupy", "jax")
    for check in CHECKS:
        name = check.__name__.replace("_", " ")
        library = libraries.get(name.split()[0])
        if library is None:
            Row("interchange", name, "not run", "absent, or it sees no GPU").emit()
            continue
        try:
            check(library)
            Row("interchange", name, "ok", library.__version__).emit()
        except Exception as error:
            failure("interchange", name, error).emit()


if __name__ == "__main__":
    main()
