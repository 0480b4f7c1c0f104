"""Running code where a hang, a crash or a runaway allocation fails just one test."""

import functools
import inspect
import os
import subprocess
import sys
import textwrap
from pathlib import Path

SECONDS = 300
#: Private memory only, so that a test may still map a vast sparse file.
_CAP = "import resource; resource.setrlimit(resource.RLIMIT_DATA, ({0}, {0}))\n"


def in_a_child(code, gibibytes=4, **environment):
    """Return what ``code`` prints. It may use ``np`` and ``sr``."""
    # AddressSanitizer reserves terabytes for its own records.
    cap = "" if "ASAN_OPTIONS" in os.environ else _CAP.format(gibibytes * 2**30)
    script = cap + "import numpy as np, shadowref as sr\n" + textwrap.dedent(code)
    done = subprocess.run(
        [sys.executable, "-X", "faulthandler", "-c", script],
        # BLAS reserves memory for each core, which would use up the cap.
        env={"OPENBLAS_NUM_THREADS": "2", **os.environ, **environment},
        capture_output=True,
        text=True,
        timeout=SECONDS,
    )
    assert done.returncode == 0, done.stderr[-6000:]
    return done.stdout.strip()


def isolated(test=None, *, gibibytes=4):
    """Run a test in a child. Its arguments must survive ``repr``."""
    if test is None:
        return functools.partial(isolated, gibibytes=gibibytes)
    path = Path(inspect.getfile(test))

    @functools.wraps(test)
    def in_the_parent(**arguments):
        code = f"""
            import sys
            sys.path += [{str(path.parent)!r}, {str(Path(__file__).parent)!r}]
            from {path.stem} import {test.__name__} as test
            test.__wrapped__(**{arguments!r})
        """
        in_a_child(code, gibibytes)

    return in_the_parent
