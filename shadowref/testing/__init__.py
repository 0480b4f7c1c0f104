"""Test your implementation of an operation against shadowref, on generated inputs.

There is no tolerance to choose: each output element gets its own error bound, derived
from the rounding errors that a correct implementation can make.

>>> from shadowref import testing
>>> def my_mirror(src):
...     return src[..., ::-1]
>>> testing.check(my_mirror, "mirror", max_examples=20, seed=0).examples
20

It needs Hypothesis, which the ``testing`` extra installs.
"""

from importlib.util import find_spec

if find_spec("hypothesis") is None:
    raise ImportError("shadowref.testing needs Hypothesis: pip install hypothesis")

from shadowref.casekit.specs import Case
from shadowref.testing._check import check
from shadowref.testing._check_case import check_case
from shadowref.testing._domain.derived import backward, from_torch
from shadowref.testing._domain.strategies import arrays, cases, indices
from shadowref.testing._files.export import export
from shadowref.testing._files.replay import replay
from shadowref.testing._files.results import judge
from shadowref.testing._matches import assert_matches
from shadowref.testing._modules import check_module
from shadowref.testing._outcomes import Inconclusive, Mismatch, Report, Unsupported
from shadowref.testing._running.executable import Executable

__all__ = [
    "Case",
    "Executable",
    "Inconclusive",
    "Mismatch",
    "Report",
    "Unsupported",
    "arrays",
    "assert_matches",
    "backward",
    "cases",
    "check",
    "check_case",
    "check_module",
    "export",
    "from_torch",
    "indices",
    "judge",
    "replay",
]
