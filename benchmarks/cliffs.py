"""Time the shapes of work that a fused kernel finds hardest, and large reductions."""

import argparse
import itertools
import re
from collections.abc import Callable, Iterator
from functools import partial, reduce
from operator import matmul, methodcaller
from types import SimpleNamespace
from typing import Any

import numpy as np
import torch
from scipy import ndimage
from threadpoolctl import threadpool_limits

import shadowref as sr
from benchmarks.timing import best_times

#: A name, our way, and the peer's.
Pair = tuple[str, Callable[[], Any], Callable[[], Any]]
RNG = np.random.default_rng(0)


def floats(*shape: int) -> Any:
    return RNG.random(shape, np.float32)


def both(name: str, function: Callable[..., Any], *arrays: Any) -> Pair:
    """Run the same code on tensors and on copies of the arrays."""
    tensors = [sr.Tensor(array.copy("K")) for array in arrays]
    return name, partial(function, *tensors), partial(function, *arrays)


def _add_to(a: Any, b: Any) -> Any:
    a += b
    return a


def layouts() -> Iterator[Pair]:
    matrix = floats(2000, 2000).T
    images = floats(16, 56, 56, 64).transpose(0, 3, 1, 2)
    yield both("a += b, Fortran order", _add_to, matrix.copy("K"), matrix)
    yield both("a += b, channels last", _add_to, images.copy("K"), images)
    for name, axis in (
        ("sum", None),
        ("sum", 0),
        ("sum", 1),
        ("argmax", 0),
        ("argmax", 1),
    ):
        yield both(f"{name}({axis}), Fortran order", methodcaller(name, axis), matrix)
    for name, width in itertools.product(("max", "argmax"), (10, 100, 2000)):
        rows = floats(4_000_000 // width, width)
        yield both(f"{name} of rows of {width}", methodcaller(name, 1), rows)


def lookups() -> Iterator[Pair]:
    rows = list(floats(3000, 1, 1000))
    chain = partial(reduce, partial(sr.concat, axis=0), rows)
    yield "3,000 rows by repeated concat", chain, partial(np.concatenate, rows)
    yield (
        "3,000 rows by concatenate",
        partial(sr.concatenate, rows),
        partial(np.concatenate, rows),
    )
    index, terms = RNG.integers(0, 1000, 2_000_000), floats(2_000_000)
    yield (
        "take_grad, rows of 1",
        partial(sr.take_grad, index, terms, 1000),
        partial(np.bincount, index, terms, 1000),
    )
    for table in floats(1000), floats(1000, 3):
        take = partial(table.take, index, 0)
        yield f"take from {table.shape}", partial(sr.take, index, table), take
    yield (
        "take from a lazy table",
        lambda: sr.take(index, sr.op.exp(table)),
        lambda: np.exp(table).take(index, 0),
    )


def arithmetic() -> Iterator[Pair]:
    x = floats(2_000_000)
    yield both("x ** 0.5", lambda x: x**0.5, x)
    yield both("int32 ** 2", lambda x: x**2, (100 * x).astype(np.int32))
    yield "x ** 3, beside x * x * x", lambda: sr.Tensor(x) ** 3, lambda: x * x * x
    u = floats(3000)
    yield "outer of 3,000", partial(sr.outer, u, u), partial(np.outer, u, u)
    yield both("a batch of 2x2 products", lambda a: a @ a, floats(250_000, 2, 2))
    yield (
        "zeros, 10,000x10,000",
        *(partial(f, (10_000,) * 2, "f4") for f in (sr.Tensor.zeros, np.zeros)),
    )


def blas() -> Iterator[Pair]:
    """Products beside the BLAS that NumPy calls."""
    square, vector = floats(1500, 1500), floats(2_000_000)
    yield both("blas: square matrices", matmul, square, square)
    yield both("blas: the same in float64", matmul, *[square.astype(float)] * 2)
    yield both("blas: tall by narrow", matmul, floats(100_000, 64), floats(64, 8))
    yield both("blas: two vectors", matmul, vector, vector.copy())


def _smoothed(u: Any) -> Any:
    for _ in range(10):
        u = 0.25 * (u[:-2, 1:-1] + u[2:, 1:-1] + u[1:-1, :-2] + u[1:-1, 2:])
    return u


def _moving_sum(x: Any, window: int) -> Any:
    totals = np.cumsum(np.pad(x, (1, 0)), dtype=np.float64)
    return totals[window:] - totals[:-window]


def windows() -> Iterator[Pair]:
    yield both("ten stencil steps, left lazy", _smoothed, floats(1000, 1000))
    image, signal = floats(2000, 2000), floats(1_000_000)
    yield (
        "31x31 box blur, beside SciPy",
        lambda: sr.pool(sr.pad(image, 15), "sum", 31, 1) / 31**2,
        lambda: ndimage.uniform_filter(image, 31, mode="constant"),
    )
    yield (
        "moving sum of 10,000, beside cumsum",
        lambda: sr.pool(signal[None], "sum", (1, 10_000), 1)[0],
        partial(_moving_sum, signal, 10_000),
    )
    yield (
        "moving maximum of 10,000, beside SciPy",
        lambda: sr.pool(signal[None], "maximum", (1, 10_000), 1)[0],
        lambda: ndimage.maximum_filter1d(signal, 10_000)[5000:-4999],
    )


def reductions() -> Iterator[Pair]:
    """Every set of axes, beside PyTorch."""
    for shape in (4096, 4096), (4_000_000, 3), (3, 4_000_000), (64, 64, 3136):
        array = floats(*shape)
        ours, theirs, every = (
            sr.Tensor(array),
            torch.from_numpy(array),
            range(len(shape)),
        )
        sets = [s for n in every for s in itertools.combinations(every, n + 1)]
        for name, axes in itertools.product(("sum", "mean", "var"), sets):
            unbiased = {"correction": 0} if name == "var" else {}
            peer = partial(getattr(theirs, name), axes, **unbiased)
            yield f"{name}{axes} of {shape}", partial(getattr(ours, name), axes), peer
        for axis in None, *every:
            peer = partial(theirs.argmax, axis)
            yield f"argmax({axis}) of {shape}", partial(ours.argmax, axis), peer


def beside_torch(
    name: str, function: Callable[..., Any], dtype: str, *shapes: tuple[int, ...]
) -> Pair:
    """``function`` gets the library's element-wise functions, and then the tensors."""
    theirs = [torch.from_numpy(floats(*s)).to(getattr(torch, dtype)) for s in shapes]
    ours = [sr.tcast(tensor.double().numpy(), dtype).eval() for tensor in theirs]
    softplus = torch.nn.functional.softplus
    library = SimpleNamespace(**vars(torch), softrelu=softplus)
    return (
        f"{name}, {dtype}",
        partial(function, sr.op, *ours),
        partial(function, library, *theirs),
    )


def products() -> Iterator[Pair]:
    """Thin, lazy and 16-bit products, and stacks of small ones."""
    dtypes, weights = ("float32", "bfloat16", "float16"), (3000, 2000)
    for dtype, rows in itertools.product(dtypes, (1, 3, 8, 200)):
        name, x = f"product x @ w.T of {rows} rows", (rows, weights[1])
        yield beside_torch(name, lambda _, x, w: x @ w.T, dtype, x, weights)
    for rows in 1, 200:
        name, x = f"product x @ (w * w).T of {rows} rows", (rows, weights[1])
        yield beside_torch(name, lambda _, x, w: x @ (w * w).T, "float32", x, weights)
    name, x = "product (x * x + x) @ w.T of 8 rows", (8, weights[1])
    yield beside_torch(name, lambda _, x, w: (x * x + x) @ w.T, "float32", x, weights)
    for n in 6, 9, 16, 33, 64:
        name, stack = f"product of stacks of {n}x{n}", (2_000_000 // n**2, n, n)
        yield beside_torch(name, lambda _, a, b: a @ b, "float32", stack, stack)


def functions() -> Iterator[Pair]:
    names = "exp", "log", "log1p", "tanh", "softrelu", "erf"
    for dtype, name in itertools.product(("float32", "float64"), names):
        call = partial(lambda name, library, x: getattr(library, name)(x), name)
        yield beside_torch(f"function {name}", call, dtype, (500_000,))


def _as_array(result: Any) -> Any:
    """NumPy cannot take PyTorch's bfloat16."""
    if isinstance(result, torch.Tensor) and result.dtype == torch.bfloat16:
        return result.float().numpy()
    return np.asarray(result)


def main() -> None:
    parser = argparse.ArgumentParser("python -m benchmarks.cliffs", description=__doc__)
    parser.add_argument("--only", default="", help="a pattern for the names")
    parser.add_argument("--threads", type=int, default=1)
    options = parser.parse_args()
    sr.set_num_threads(options.threads)
    torch.set_num_threads(options.threads)
    print("The peer's time over ours; our milliseconds")
    kinds = layouts, lookups, arithmetic, blas, windows, reductions, products, functions
    pairs = itertools.chain.from_iterable(kind() for kind in kinds)
    with threadpool_limits(options.threads):
        for name, build, peer in pairs:
            if re.search(options.only, name):
                ours = partial(lambda build: np.asarray(build()), build)
                found, wanted = ours(), _as_array(peer())
                corner = (slice(2000),) * found.ndim
                tolerance = 1e-2 if found.itemsize == 2 else 1e-3
                np.testing.assert_allclose(
                    found[corner].astype(float), wanted[corner], tolerance, err_msg=name
                )
                mine, theirs = best_times(ours, peer)
                print(f"{theirs / mine:6.2f} {1e3 * mine:8.2f}  {name}", flush=True)


if __name__ == "__main__":
    main()
