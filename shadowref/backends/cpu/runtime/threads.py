"""How many threads the Cython back end uses."""

from shadowref.backends.cpu.runtime.extension import engine
from shadowref.core import Call

_MAX_THREADS = 1024


def set_num_threads(n: int) -> None:
    """Set the number of CPU threads, for the whole process.

    Results do not depend on it, except in the last bits of float products.

    Parameters
    ----------
    n : int
        From 1 to 1024. A build without OpenMP warns, and stays on one thread.
    """
    count = Call("set_num_threads").integer("n", n)
    if not 1 <= count <= _MAX_THREADS:
        raise ValueError(f"set_num_threads: n={n} is not from 1 to {_MAX_THREADS}")
    engine().set_threads(count)


def get_num_threads() -> int:
    """Return the number of CPU threads.

    Until :func:`set_num_threads` is called it follows ``OMP_NUM_THREADS``, the CPU
    affinity and threadpoolctl's limit on OpenMP.
    """
    return int(engine().get_threads())
