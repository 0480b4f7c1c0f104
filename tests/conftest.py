"""The back ends under test. Add one here, and every parametrised test runs on it."""

import os

import pytest

import shadowref as sr
from shadowref.backends import selection
from shadowref.backends.cuda import runner
from shadowref.backends.cuda.machine import GpuMachine
from shadowref.backends.cuda.sim.runner import SimulatedDevice
from shadowref.planning import cache

# Triton reads this on import, and PyTorch may import it in any test.
os.environ["TRITON_INTERPRET"] = "1"

#: Each back end's share of a property's examples. One that compiles a kernel for
#: each new tree can afford only a few. The reference's is low because it also runs
#: beside every other back end.
EXAMPLE_SHARES = {"reference": 0.25, "cython": 1.0, "cuda-sim": 0.1, "cuda": 0.02}
#: These need hardware or tools that a machine may lack. Any other must work.
OPTIONAL = {"cuda"}


def _usable(name):
    if name in OPTIONAL and name not in sr.available_backends():
        pytest.skip(f"the {name} back end cannot run here")
    return name


@pytest.fixture(params=EXAMPLE_SHARES)
def backend(request):
    """The name of each back end in turn."""
    return _usable(request.param)


@pytest.fixture(params=[name for name in EXAMPLE_SHARES if name != "reference"])
def fast_backend(request):
    """The name of each back end but the reference."""
    return _usable(request.param)


@pytest.fixture
def share(backend):
    """What to multiply a property's number of examples by, on ``backend``."""
    return EXAMPLE_SHARES[backend]


@pytest.fixture(autouse=True)
def _no_programs_of_other_tests():
    """A test may change the sizes that plans are built with."""
    cache.clear()


class StandIn(SimulatedDevice):
    name = "cuda"


@pytest.fixture
def real_gpu():
    _usable("cuda")


@pytest.fixture(params=["simulated", "cuda"])
def gpu(request, monkeypatch):
    """Make "cuda" the simulator, and then leave it as it is."""
    if request.param == "cuda":
        request.getfixturevalue("real_gpu")
        return
    machine = GpuMachine(StandIn())
    monkeypatch.setattr(runner, "machine", lambda: machine)
    monkeypatch.setattr(selection, "_working", {})
