"""Running a property the same way every time.

For a long campaign, ``SHADOWREF_EXAMPLES=20`` multiplies every count and
``SHADOWREF_SEED=7`` draws other cases.
"""

import math
import os
import zlib

from hypothesis import HealthCheck, given, seed, settings
from hypothesis import strategies as st

from shadowref import testing
from shadowref.casekit.specs import SPECS
from shadowref.core.dtypes import BFLOAT16, NUMPY_DTYPES

MULTIPLIER = float(os.environ.get("SHADOWREF_EXAMPLES", "1"))
SEED = os.environ.get("SHADOWREF_SEED", "0")

DTYPES = (*NUMPY_DTYPES, BFLOAT16)
#: The widest domain: what we promise to accept, beyond what other kernels must.
EVERYTHING = {"layout": "raw", "min_extent": 0, "shorthand": True, "extended": True}


def cases(name, **pins):
    """Return the users' own strategy, with every argument and setting varied."""
    spec = SPECS[name]
    settings = dict.fromkeys(spec.settings, "any")
    return testing.cases(name, vary=list(spec.parameters), **settings | pins)


def for_all(*strategies, examples):
    """Run the decorated function at once, on values drawn from ``strategies``."""

    def run(check):
        # Each test has its own seed, so that they do not all meet the same shapes.
        test = os.environ.get("PYTEST_CURRENT_TEST", "")

        @seed(zlib.crc32(f"{SEED} {test}".encode()))
        @settings(
            max_examples=math.ceil(examples * MULTIPLIER),
            database=None,
            deadline=None,
            report_multiple_bugs=False,
            suppress_health_check=[HealthCheck.too_slow],
        )
        @given(st.tuples(*strategies))
        def holds(values):
            check(*values)

        holds()

    return run


def sample(strategy, examples):
    """Return the values that a property would be run on."""
    drawn = []
    for_all(strategy, examples=examples)(drawn.append)
    return drawn
