"""Ordinary array code, and the shapes, dtypes and layouts that it is drawn on."""

import math
import random
from types import SimpleNamespace
from typing import Any, NamedTuple

import numpy as np

import shadowref as sr

#: Each runs as it stands on ndarrays and on tensors. ``a`` and ``b`` are alike; ``row``
#: and ``column`` broadcast; ``picks`` are positions along ``axis``, which is not of
#: extent 1; ``before`` is the key that leads up to it; ``f`` has the functions.
ANY_NUMBER = (
    *("a + b", "a * b + a", "a * 3 + 1", "a + row", "a * column", "a / b", "a ** 2"),
    *("abs(a) + b", "a > b", "(a > 2) & (b < 50)", "f.where(a > b, a, b)"),
    *("f.maximum(a, b)", "a.clip(2, 50)", "a.astype('float32') * 0.5", "a // 7"),
    *("a % 7", "a += b", "a *= 1", "a[...] = b", "a[a > 50] = 90"),
    *(
        "a.sum()",
        "a.sum(axis)",
        "a.sum(axes)",
        "a.mean(axis)",
        "a.var(axis)",
        "a.std()",
    ),
    *("a.max()", "a.max(axis)", "a.min(axes)", "a.argmax()", "a.argmax(axis)"),
    *("(a > b).sum()", "(a > 200).any(axis)", "(a * b).sum(axis)", "a.cumsum(axis)"),
    *("a - a.mean(axis, keepdims=True)", "a.swapaxes(0, -1).copy()", "a.ravel() + 1"),
    "a[*before, 1:] + a[*before, :-1]",
    *("(a + b)[*before, ::2]", "a[*before, ::-1] + b", "a[*before, picks]"),
    *("f.concatenate([a, b], axis)", "f.stack([a, b], axis)", "f.pad(a, widths)"),
    "f.pad(a, widths, 'reflect')",
)
FLOATS = (
    *("f.exp(-a)", "f.log(a)", "f.tanh(a - b)", "f.sqrt(a * a + b * b)", "a ** 0.5"),
    *("a ** 3", "a ** 1.7", "f.isnan(a)", "f.round(a)", "f.log1p(a)", "f.sin(a)"),
    "a / a.sum(axis, keepdims=True)",
)
WITH_BLAS = ("a @ row", "a @ matrix")
INTEGERS = ("a & b", "a ^ ~b")
DTYPES = (*["float32"] * 4, *["float64"] * 3, "int32", "int64", "uint8", "float16")
LAYOUTS = (*["C"] * 5, "Fortran", "permuted", "sliced", "reversed")
_SHARED = "where maximum exp log tanh sqrt isnan round log1p sin"
FUNCTIONS = {
    np: np,
    sr: SimpleNamespace(
        **{name: getattr(sr.op, name) for name in _SHARED.split()},
        **{"concatenate": sr.concatenate, "stack": sr.stack, "pad": sr.pad_axes},
    ),
}
#: A product with a longer last axis would need a vast second factor.
_LONGEST_PRODUCT = 4096


class Drawn(NamedTuple):
    code: str
    dtype: str
    shape: tuple[int, ...]
    layout: str
    axis: int
    axes: tuple[int, ...]

    def __str__(self) -> str:
        code = self.code.replace("*before", ", ".join([":"] * self.axis) or "@")
        code = code.replace("@, ", "").replace("axis", str(self.axis))
        code = code.replace("(axes)", f"({self.axes})")
        return f"{code}; {self.dtype} {'x'.join(map(str, self.shape))} {self.layout}"

    def names(self, library: Any) -> dict[str, Any]:
        """Make the variables that the code uses. Each library gets the same values."""
        rng, shape = np.random.default_rng(0), self.shape
        shapes = {"a": shape, "b": shape, "row": shape[-1:], "column": (*shape[:-1], 1)}
        shapes["matrix"] = (min(shape[-1], _LONGEST_PRODUCT), 16)
        arrays = {
            k: rng.uniform(1, 100, v).astype(self.dtype) for k, v in shapes.items()
        }
        arrays |= {name: _laid_out(arrays[name], self.layout) for name in "ab"}
        arrays["picks"] = rng.integers(
            -shape[self.axis], shape[self.axis], shape[self.axis]
        )
        wrap = sr.Tensor if library is sr else np.asarray
        return {name: wrap(array) for name, array in arrays.items()} | {
            "f": FUNCTIONS[library],
            "axis": self.axis,
            "axes": self.axes,
            "before": (slice(None),) * self.axis,
            "widths": [(1, 1) if n > 4 else (0, 0) for n in shape],
        }


def _laid_out(array: Any, layout: str) -> Any:
    if layout == "permuted" and array.ndim > 1:  # as channels-last is
        return np.moveaxis(
            np.moveaxis(array, array.ndim // 4, -1).copy(), -1, array.ndim // 4
        )
    if layout == "sliced":
        return np.pad(array, [(0, 0)] * (array.ndim - 1) + [(1, 1)])[..., 1:-1]
    if layout == "reversed":
        return array[::-1]
    return np.asarray(array, order="F" if layout == "Fortran" else "C")


def _shape(rng: random.Random) -> tuple[int, ...]:
    """Draw a shape of one to four million elements."""
    size = round(2 ** rng.uniform(20, 22))
    side, few, some = math.isqrt(size), rng.randint(1, 3), rng.randint(4, 100)
    pixels, channels = rng.randint(7, 64), rng.choice([3, 16, 64])
    last = rng.choice(
        [
            (),
            (side,),
            (some,),
            (few,),
            (size // some,),
            (side // 2, few),
            (channels, pixels, pixels),
        ]
    )
    return -(-size // math.prod(last)), *last


def drawn(seed: int, count: int) -> list[Drawn]:
    rng, found = random.Random(seed), []
    for _ in range(count):
        dtype, shape = rng.choice(DTYPES), _shape(rng)
        codes = ANY_NUMBER + (FLOATS if "float" in dtype else INTEGERS)
        if dtype in ("float32", "float64") and shape[-1] <= _LONGEST_PRODUCT:
            codes += WITH_BLAS
        axis = rng.choice([axis for axis, extent in enumerate(shape) if extent > 1])
        axes = tuple(sorted({axis, rng.randrange(len(shape))}))
        found.append(
            Drawn(rng.choice(codes), dtype, shape, rng.choice(LAYOUTS), axis, axes)
        )
    return found
