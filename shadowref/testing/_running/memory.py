"""Keeping a kernel from using up the machine's memory on a very long axis.

A right kernel may be quadratic in an axis, as ``np.eye(classes)[index]`` is. On one of
50,000 it asks for 20 GB, which Linux grants, and then kills the process for using.
Under a limit it gets a ``MemoryError`` instead, and the case counts as unsupported.
"""

import os
import re
import sys
import threading
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path

#: What a kernel may allocate. The operands of a case take a few megabytes.
_HEADROOM = 2 * 2**30
_USAGE = Path("/proc/self/statm")
#: The field of that file that counts the pages of data.
_DATA_PAGES = 5
#: A kernel may start OpenMP's threads, and as many of a BLAS.
_POOLS = 2
#: What glibc gives a thread, unless a limit says more.
_USUAL_STACK = 8 * 2**20
#: The limit is the whole process's, so only one check at a time may move it.
_limiting = threading.Lock()


@contextmanager
def limited_memory() -> Iterator[None]:
    """Refuse vast allocations inside a ``with`` block, on systems that can."""
    with ExitStack() as undo:
        if _USAGE.exists() and _limiting.acquire(blocking=False):
            undo.callback(_limiting.release)
            import resource  # Windows has none

            soft, hard = resource.getrlimit(resource.RLIMIT_DATA)
            pages = int(_USAGE.read_text().split()[_DATA_PAGES])
            limit = pages * resource.getpagesize() + _HEADROOM + _stacks()
            if soft == resource.RLIM_INFINITY or limit < soft:
                undo.callback(resource.setrlimit, resource.RLIMIT_DATA, (soft, hard))
                resource.setrlimit(resource.RLIMIT_DATA, (limit, hard))
        yield


def _stacks() -> int:
    """Return room for new threads' stacks, which count though they stay untouched.

    OpenMP ends the whole process if it cannot start a thread.
    """
    import resource

    counts = [os.cpu_count() or 1]
    counts += map(int, re.findall(r"\d+", os.environ.get("OMP_NUM_THREADS", "")))
    loaded = filter(None, map(sys.modules.get, ["shadowref", "torch"]))
    counts += [library.get_num_threads() for library in loaded]
    sizes = [_USUAL_STACK, resource.getrlimit(resource.RLIMIT_STACK)[0]]
    for name in "OMP_STACKSIZE", "GOMP_STACKSIZE", "KMP_STACKSIZE":
        if found := re.match(r"\s*(\d+)\s*([BKMG]?)", os.environ.get(name, "").upper()):
            sizes.append(int(found[1]) * 1024 ** "BKMG".index(found[2] or "K"))
    return _POOLS * max(counts) * max(sizes)
