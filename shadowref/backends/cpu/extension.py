"""Loading the compiled engine."""

import functools
import os
from importlib import import_module
from types import ModuleType

from shadowref.core import BackendError

#: By default idle OpenMP threads spin for long, and starve BLAS and every other pool.
#: They still spin for some microseconds, or each pass would end with a sleep.
_IDLING = {"OMP_WAIT_POLICY": "passive", "GOMP_SPINCOUNT": "3000"}


@functools.cache
def engine() -> ModuleType:
    """Import the one extension module that links to OpenMP."""
    # The runtime reads these once, as it loads, so child processes need not inherit.
    ours = not _IDLING.keys() & os.environ.keys()
    if ours:
        os.environ.update(_IDLING)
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
            for name in _IDLING:
                del os.environ[name]
