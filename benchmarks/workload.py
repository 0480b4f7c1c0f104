"""What a workload is: some inputs, and one way to compute the result per library."""

from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any

import numpy as np
from numpy.typing import NDArray

Array = NDArray[Any]
Shape = tuple[int, ...]
#: Takes the library's module and then the inputs, as that library's arrays.
Recipe = Callable[..., Any]


@dataclass
class Workload:
    name: str
    inputs: Callable[[np.random.Generator], list[Array]]
    #: By library. NumPy's result, or else PyTorch's, is what the others are checked
    #: against.
    recipes: dict[str, Recipe] = field(default_factory=dict)
    #: Whether the result is the first input, updated.
    in_place: bool = False
    #: Whether our recipe evaluates its result itself.
    evaluates: bool = False
    #: Whether ``torch.compile`` is tried on PyTorch's recipe.
    compiles: bool = True
    #: By how much results may differ, as a share of the largest.
    tolerance: float = 1e-4
    #: Loads what should not be timed, for "shadowref" or for "torch".
    prepare: Callable[[str], Any] = lambda library: None


def named(name: str, shape: Shape) -> str:
    return f"{name}, {'x'.join(map(str, shape))}"


def floats(*shapes: tuple[int, ...]) -> Callable[..., Any]:
    """Make inputs that are uniform in [-1, 1)."""

    def make(rng: np.random.Generator) -> list[Array]:
        arrays = [rng.random(shape, np.float32) for shape in shapes]
        for array in arrays:
            array *= 2
            array -= 1
        return arrays

    return make
