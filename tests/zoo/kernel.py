"""The two lists of kernels, and the decorators that fill them."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from shadowref import testing


@dataclass(frozen=True)
class Kernel:
    """An implementation of the function ``spec``, for the domain that ``pins`` give."""

    function: Callable
    spec: str
    pins: dict

    def __str__(self):
        return self.function.__name__

    def check(self, seed):
        """Run ``check`` with its default settings."""
        with np.errstate(all="ignore"):  # a warning must not pass for a detection
            return testing.check(
                self.function, self.spec, seed=seed, database=None, **self.pins
            )


WRONG, RIGHT = [], []


def adding_to(kernels):
    """Return a decorator that takes a spec and pins, and lists its kernel."""

    def declare(spec, **pins):
        def add(function):
            kernels.append(Kernel(function, spec, pins))
            return function

        return add

    return declare


wrong, right = adding_to(WRONG), adding_to(RIGHT)
