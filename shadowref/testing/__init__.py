"""Property-test another implementation against shadowref, with no tolerance to guess.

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

from shadowref.testing._check import check, check_case
from shadowref.testing._domain import arrays, cases
from shadowref.testing._export import export
from shadowref.testing._matches import assert_matches
from shadowref.testing._outcomes import Mismatch, Report, Unsupported
from shadowref.testing._replay import replay
from shadowref.testing._specs import Case

__all__ = [
    "Case",
    "Mismatch",
    "Report",
    "Unsupported",
    "arrays",
    "assert_matches",
    "cases",
    "check",
    "check_case",
    "export",
    "replay",
]
