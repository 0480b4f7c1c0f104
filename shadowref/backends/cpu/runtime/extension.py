"""Loading the compiled engine."""

import functools
import os
import warnings
from importlib import import_module
from importlib.util import find_spec
from types import ModuleType

from shadowref.core import BackendError

_DRIVER = "shadowref.backends.cpu.runtime.driver"
_HOW_TO_BUILD = (
    "In a checkout, run `make` or `pip install -e .`, which need a C compiler. After "
    "`pip install .`, start Python outside the checkout, which hides the installed "
    "copy. backend='reference' works without a build."
)


@functools.cache
def engine() -> ModuleType:
    """Import the one extension module that links to OpenMP."""
    # Idle OpenMP threads spin by default, and starve BLAS and every other pool. The
    # runtime reads this once, as it starts, so child processes need not inherit it.
    ours = "OMP_WAIT_POLICY" not in os.environ
    if ours:
        os.environ["OMP_WAIT_POLICY"] = "passive"
    try:
        driver = import_module(_DRIVER)
        driver.get_threads()  # LLVM's runtime starts at its first call, not as it loads
        return driver
    except ImportError as error:
        raise BackendError(
            f"the 'cython' back end is not built ({error}). {_HOW_TO_BUILD}"
        ) from error
    finally:
        if ours:
            del os.environ["OMP_WAIT_POLICY"]


# Only looks for the file, so that OpenMP is not loaded until something needs it.
if find_spec(_DRIVER) is None:
    warnings.warn(
        f"shadowref's kernels are not built for this Python. {_HOW_TO_BUILD}",
        RuntimeWarning,
        stacklevel=1,
    )
