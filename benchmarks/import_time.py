"""What ``import shadowref`` adds to ``import numpy``, each time in a new process."""

import os
import statistics
import subprocess
import sys
import tempfile

RUNS = 20
TARGET_MS = 100
# The main thread's CPU time, which neither other programs nor BLAS's threads add to.
SCRIPT = """
import time
clocks = time.thread_time, time.perf_counter
import numpy
before = [clock() for clock in clocks]
import shadowref
print(*(clock() - start for clock, start in zip(clocks, before)))
"""


def import_once(cache: str) -> list[float]:
    """Return the CPU time and the elapsed time, in milliseconds."""
    environment = {**os.environ, "PYTHONPYCACHEPREFIX": cache}
    environment.pop("PYTHONDONTWRITEBYTECODE", None)
    output = subprocess.check_output([sys.executable, "-c", SCRIPT], env=environment)
    return [1000 * float(seconds) for seconds in output.split()]


def main() -> int:
    with tempfile.TemporaryDirectory() as cache:
        import_once(cache)  # compiles the bytecode, as installing does
        cpu, elapsed = zip(*(import_once(cache) for _ in range(RUNS)), strict=True)
    for name, times in ("CPU", cpu), ("elapsed", elapsed):
        best, median = min(times), statistics.median(times)
        print(f"{name:8} best {best:.0f} ms, median {median:.0f} ms of {RUNS} runs")
    missed = statistics.median(cpu) >= TARGET_MS
    print(f"The target of {TARGET_MS} ms is {'MISSED' if missed else 'met'}.")
    return int(missed)


if __name__ == "__main__":
    sys.exit(main())
