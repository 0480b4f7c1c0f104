"""Each copy of the hot loops, which the loader picks by what the processor has.

QEMU stands in for the older processors, so the copies tested are the ones that ship.
"""

import os
import platform
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

QEMU = shutil.which("qemu-x86_64")
SCRIPT = Path(__file__).parents[1] / "support" / "hot_loops.py"
pytestmark = pytest.mark.skipif(
    not QEMU or platform.machine() != "x86_64", reason="needs qemu-user on x86-64"
)


def lines(*emulator):
    command = [*emulator, sys.executable, SCRIPT]
    # A core type that suits this machine would make NumPy's BLAS crash on the other.
    env = {k: v for k, v in os.environ.items() if k != "OPENBLAS_CORETYPE"}
    done = subprocess.run(command, capture_output=True, text=True, env=env)
    assert done.returncode == 0, done.stderr[-6000:]
    return done.stdout.splitlines()


@pytest.mark.parametrize(
    ("processor", "widest"), [("Nehalem", "SSE2"), ("Haswell", "AVX2")]
)
def test_an_older_processor_is_right_and_gives_the_same_bits(processor, widest):
    (reached, *digests), (_, *native) = lines(QEMU, "-cpu", processor), lines()
    assert reached == widest
    assert len(digests) > 300
    assert digests == native
