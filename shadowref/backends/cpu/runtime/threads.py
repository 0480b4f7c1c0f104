"""How many threads the Cython back end uses."""

import warnings

from shadowref.backends.cpu.runtime.extension import IS_BUILT, engine
from shadowref.core import Call

_MAX_THREADS = 1024


def set_num_threads(n: int) -> None:
    """Set the number of CPU threads, for the whole process.

    Results do not depend on it, except in the last bits of float products.

    Parameters
    ----------
    n : int
        From 1 to 1024. An install without OpenMP, or without the kernels, warns and
        stays on one thread.
    """
    count = Call("set_num_threads").integer("n", n)
    if not 1 <= count <= _MAX_THREADS:
        raise ValueError(f"set_num_threads: n={n} is not from 1 to {_MAX_THREADS}")
    if IS_BUILT:
        engine().set_threads(count)
    elif count > 1:
        message = "shadowref's kernels are not built, so it stays on one thread"
        warnings.warn(message, RuntimeWarning, stacklevel=2)


def get_num_threads() -> int:
    """Return the number of CPU threads.

    Until :func:`set_num_threads` is called it follows ``OMP_NUM_THREADS``, the CPU
    affinity and threadpoolctl's limit on OpenMP.
    """
    return int(engine().get_threads()) if IS_BUILT else 1
