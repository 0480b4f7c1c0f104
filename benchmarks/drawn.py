"""Time ordinary expressions, drawn at random, beside NumPy, and list the slowest."""

import argparse
import re
import statistics
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
from threadpoolctl import threadpool_limits

import shadowref as sr
from benchmarks.idioms import Drawn, drawn
from benchmarks.timing import best_times

#: NumPy adds down a column one by one, so its own float sums are this rough.
_AGREEMENT = {"float16": 1, "float32": 0.05, "float64": 1e-8}


class Row(NamedTuple):
    #: NumPy's time over ours, as typed and with its result made row-major too.
    ratio: float
    row_major: float
    seconds: float
    case: Drawn


def runner(case: Drawn, library: Any) -> Callable[[], Any]:
    """Return a function that runs the code and gives its result as an ndarray."""
    names, assigns = case.names(library), bool(re.search(r" [+*]?= ", case.code))
    code = compile(case.code, "<drawn>", "exec" if assigns else "eval")

    def run() -> Any:
        result = eval(code, names)
        return np.asarray(names["a"] if assigns else result)

    run.assigns = assigns
    return run


def measure(case: Drawn) -> Row:
    ours, theirs = runner(case, sr), runner(case, np)
    found, wanted = ours(), theirs()
    assert (found.shape, found.dtype) == (wanted.shape, wanted.dtype), str(case)
    slack = _AGREEMENT.get(wanted.dtype.name, 0)
    if slack < 1:
        np.testing.assert_allclose(found, wanted, slack, slack * 100, err_msg=str(case))
    is_alike = theirs.assigns or wanted.flags.c_contiguous
    del found, wanted
    others = [] if is_alike else [lambda: np.ascontiguousarray(theirs())]
    mine, *numpys = best_times(ours, theirs, *others)
    return Row(numpys[0] / mine, numpys[-1] / mine, mine, case)


def summary(ratios: list[float]) -> str:
    return (
        f"{sum(ratio < 0.5 for ratio in ratios)} below 0.5, "
        f"{sum(ratio >= 0.9 for ratio in ratios) / len(ratios):.0%} at 0.9 or above, "
        f"geometric mean {statistics.geometric_mean(ratios):.2f}"
    )


def main() -> None:
    parser = argparse.ArgumentParser("python -m benchmarks.drawn", description=__doc__)
    parser.add_argument("--count", type=int, default=300)
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--only", default="", help="a pattern for the listed text")
    parser.add_argument("--worst", type=int, default=20, help="how many to list")
    options = parser.parse_args()
    cases = drawn(options.seed, options.count)
    sr.set_num_threads(1)
    with threadpool_limits(1), np.errstate(all="ignore"):
        rows = [measure(case) for case in cases if re.search(options.only, str(case))]
    if not rows:
        parser.error(f"no drawn expression matches {options.only!r}")
    print("NumPy's time over ours; the same for a row-major result; our milliseconds")
    for ratio, row_major, seconds, case in sorted(rows)[: options.worst]:
        print(f"{ratio:5.2f} {row_major:5.2f} {1e3 * seconds:7.2f}  {case}")
    print(f"Of {len(rows)}, as typed: {summary([row.ratio for row in rows])}")
    print(f"For row-major results: {summary([row.row_major for row in rows])}")


if __name__ == "__main__":
    main()
