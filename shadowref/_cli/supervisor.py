"""Making sure that exit status 0 means that the command ran to its end.

A kernel can end the process with C's ``exit(0)`` or ``os._exit(0)``, and no Python
code in that process gets a say. So the command runs in a child, which has to say that
it finished.
"""

import os
import signal
import sys
import warnings
from collections.abc import Callable

from shadowref.core.processes import ending

COULD_NOT_RUN = 2


def supervised(run: Callable[[], int]) -> int:
    """Call ``run`` in a child, and return the status that it returned."""
    if not hasattr(os, "fork"):  # Windows, where docs/install.md states this limit
        return run()
    reading, writing = os.pipe()
    with warnings.catch_warnings():  # Python warns of fork beside any other thread
        warnings.simplefilter("ignore")
        child = os.fork()
    if child == 0:
        status = run()
        os.write(writing, bytes([status]))
        sys.exit(status)
    for number in signal.SIGINT, signal.SIGTERM, signal.SIGHUP:
        signal.signal(number, lambda number, _: os.kill(child, number))
    code = os.waitstatus_to_exitcode(os.waitpid(child, 0)[1])
    os.set_blocking(reading, False)
    try:
        return os.read(reading, 1)[0]
    except BlockingIOError:
        if -code in (signal.SIGINT, signal.SIGTERM, signal.SIGHUP):
            return 128 - code
        print(
            f"shadowref: the code under test ended the process, with {ending(code)}. "
            "Pass isolate=true to find the case on which it does.",
            file=sys.stderr,
        )
        return COULD_NOT_RUN
