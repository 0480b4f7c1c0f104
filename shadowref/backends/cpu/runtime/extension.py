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
    "Building them needs gcc or clang and Python's headers, and on Windows, WSL. With "
    "those, run `make` or `pip install .` in the source folder."
)
_POLICY = "OMP_WAIT_POLICY"
#: By default idle threads spin for a long time, and starve other libraries' threads.
#: Ours spin just long enough to catch a program's next job: with gcc, about 0.1 ms.
_BRIEF_SPIN = {"GOMP_SPINCOUNT": "5000", "KMP_BLOCKTIME": "1"}
#: Only looks for the file, so that OpenMP is not loaded until something needs it.
IS_BUILT = find_spec(_DRIVER) is not None


@functools.cache
def engine() -> ModuleType:
    """Import the one extension module that links to OpenMP."""
    # The runtime reads these once, as it starts, so child processes need not get them.
    is_chosen = any(name in os.environ for name in (_POLICY, *_BRIEF_SPIN))
    ours = {} if is_chosen else _BRIEF_SPIN
    os.environ.update(ours)
    try:
        driver = import_module(_DRIVER)
        driver.get_threads()  # LLVM's runtime starts at its first call, not as it loads
        driver.expect_spinning(os.environ.get(_POLICY, "").lower() != "passive")
        return driver
    except ImportError as error:
        raise BackendError(_why_not_loaded(error)) from error
    finally:
        for name in ours:
            del os.environ[name]


def _why_not_loaded(error: ImportError) -> str:
    if not IS_BUILT:
        return f"the 'cython' back end is not built. {_HOW_TO_BUILD}"
    return (
        f"the 'cython' back end is built, but does not load: {error}. If that names a "
        "library that another package brought, call sr.get_num_threads() before "
        "importing that package. Otherwise install shadowref again."
    )


if not IS_BUILT:
    warnings.warn(
        "shadowref's kernels are not built for this Python, so it evaluates on the "
        f"slow 'reference' back end. {_HOW_TO_BUILD}",
        RuntimeWarning,
        stacklevel=1,
    )
