"""One kernel of the benchmark: its recipes, its inputs and their sizes."""

import math
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

import shadowref as sr
from shadowref.core.dtypes import is_float, supported

Recipe = Callable[..., Any]
Shape = tuple[int, ...]
#: Inputs repeat this many different values, which is quicker than uploading them all.
#: It is a prime, so the repeats do not line up with any axis.
_PERIOD = 1_000_003
#: Inputs of integers, such as indices, are below this.
INTEGERS = 128


def _nothing(*_: Any) -> tuple[Any, ...]:
    return ()


@dataclass(frozen=True)
class Workload:
    name: str
    #: Which of the benchmark's targets apply. All kinds but "compute" should reach 80%
    #: of the bandwidth of a copy.
    kind: str
    shapes: tuple[Shape, ...]
    ours: Recipe
    torch: Recipe | None
    cupy: Recipe | None = None
    #: Each input's dtype, if they are not all float32.
    dtypes: tuple[str, ...] = ()
    #: Gives further inputs, such as a forward pass's result. Neither is timed.
    saved: Recipe = _nothing
    torch_saved: Recipe = _nothing
    #: The places of inputs that give only a shape, and so move no bytes.
    unread: tuple[int, ...] = ()
    #: Whether the recipes update their first input and return it.
    in_place: bool = False
    #: The multiply-adds of the definition, if it is made of them.
    multiply_adds: float = 0

    def inputs(self, device: str) -> list[sr.Tensor]:
        """Make the operands of ``ours``."""
        dtypes = self.dtypes or ["float32"] * len(self.shapes)
        made = [
            _filled(shape, dtype, seed, device)
            for seed, (shape, dtype) in enumerate(zip(self.shapes, dtypes, strict=True))
        ]
        return [*made, *(e.eval(_BACKENDS[device]) for e in self.saved(*made))]

    def run(self, inputs: list[sr.Tensor]) -> sr.Tensor:
        result = self.ours(sr, *inputs)
        return result if self.in_place else sr.evaluate(*as_list(result))[0]


def as_list(results: Any) -> list[sr.Exp]:
    """A recipe may give several results. The first is compared with the peers'."""
    return list(results) if isinstance(results, list | tuple) else [results]


#: Neither needs the Cython build.
_BACKENDS = {"cuda": "cuda", "cpu": "cuda-sim"}


def _filled(shape: Shape, dtype: str, seed: int, device: str) -> sr.Tensor:
    """Shuffle evenly spaced values, so that no window of float32 has a tie."""
    size = math.prod(shape)
    ends = (
        (-2, 2) if is_float(element := supported(dtype, "dtype")) else (0, INTEGERS - 1)
    )
    spaced = np.linspace(*ends, min(size, _PERIOD), dtype=element)
    values = np.random.default_rng(seed).permutation(spaced)
    if size <= _PERIOD or device == "cpu":  # where the kernels may not be built
        return sr.Tensor(np.resize(values, shape)).to(device)
    repeated = sr.repmat(sr.Tensor(values).to(device), size // _PERIOD + 1)
    return sr.reshape(sr.reshape(repeated, (-1,))[:size], shape).eval()


class Sizes(NamedTuple):
    """Large ones hold 1 to 4 GB each. Small ones have rows just as long."""

    images: int
    channels: int
    square: Shape
    elements: int
    matrix: Shape
    #: What the layers' long axes are divided by.
    shrink: int = 1

    def planes(self, side: int) -> Shape:
        """Return the shape of a batch of square images."""
        return self.images, self.channels, side, side

    def rows(self, width: int) -> Shape:
        """Return the shape of a matrix with rows of this width."""
        return self.elements // width, width


LARGE = Sizes(1024, 64, (16384, 16384), 2**28, (4096, 4096))
SMALL = Sizes(1, 16, (256, 256), 2**16, (24, 24), 64)
