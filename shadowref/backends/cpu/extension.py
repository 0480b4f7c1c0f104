"""Loading the compiled engine."""

import functools
import os
from importlib import import_module
from types import ModuleType

from shadowref.core import BackendError


@functools.cache
def engine() -> ModuleType:
    """Import the one extension module that links to OpenMP."""
    # Idle OpenMP threads spin by default, and starve BLAS and every other pool. The
    # runtime reads this once, as it loads, so child processes need not inherit it.
    ours = "OMP_WAIT_POLICY" not in os.environ
    if ours:
        os.environ["OMP_WAIT_POLICY"] = "passive"
    try:
        return import_module("shadowref.backends.cpu.driver")
    except ImportError as error:
        raise BackendError(
            f"the 'cython' back end is not built ({error}). In a checkout, run `make` "
            "or `pip install -e .`, which need a C compiler. Until then "
            "backend='reference' works."
        ) from error
    finally:
        if ours:
            del os.environ["OMP_WAIT_POLICY"]
