"""How many of the wrong kernels in ``tests/zoo`` are caught, and at what cost.

Run ``python -m benchmarks.detection``. It prints the table in docs/detection.md.
"""

import argparse
import statistics
import sys
import time
from pathlib import Path

from shadowref import testing

sys.path.insert(0, str(Path(__file__).parents[1] / "tests"))

from zoo import RIGHT, WRONG, backward, real
from zoo.baseline import allclose_objects, has_typical_case

TOLERANCES = {
    "`np.allclose`, defaults": {},
    "`np.allclose`, `rtol=atol=1e-3`": {"rtol": 1e-3, "atol": 1e-3},
}


def timed_check(kernel, seed):
    """Return whether ``check`` objects to ``kernel``, and the seconds that it takes."""
    start = time.perf_counter()
    try:
        kernel.check(seed)
    except testing.Mismatch:
        return True, time.perf_counter() - start
    return False, time.perf_counter() - start


def row(method, seed, flagged, seconds="", wrong=WRONG, right=RIGHT):
    caught = sum(flagged[str(kernel)] for kernel in wrong)
    alarms = sum(flagged[str(kernel)] for kernel in right)
    share = f"{caught} of {len(wrong)} ({caught / len(wrong):.0%})"
    return f"| {method} | {seed} | {share} | {alarms} of {len(right)} | {seconds} |"


def measure_check(seed, wrong=WRONG, right=RIGHT):
    """Print one seed's row, and name the misjudged kernels on stderr."""
    results = {str(kernel): timed_check(kernel, seed) for kernel in wrong + right}
    flagged = {name: objects for name, (objects, _) in results.items()}
    median = statistics.median(seconds for _, seconds in results.values())
    print(row("`check`", seed, flagged, f"{median:.2f} s", wrong, right), flush=True)
    for kernel in wrong + right:
        if flagged[str(kernel)] != (kernel in wrong):
            print(f"seed {seed} misjudged {kernel}", file=sys.stderr)


def measure_allclose(seed):
    wrong, right = (list(filter(has_typical_case, some)) for some in (WRONG, RIGHT))
    results = {
        str(kernel): allclose_objects(kernel, seed, TOLERANCES.values())
        for kernel in wrong + right
    }
    for column, method in enumerate(TOLERANCES):
        flagged = {name: objects[column] for name, objects in results.items()}
        print(row(method, seed, flagged, "", wrong, right), flush=True)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seeds", type=int, nargs="+", default=range(5))
    parser.add_argument("--backward", dest="only", action="store_const", const=backward)
    parser.add_argument("--real", dest="only", action="store_const", const=real)
    options = parser.parse_args()
    seeds = options.seeds
    print("| method | seed | wrong kernels caught | false alarms | median time |")
    print("|---|---|---|---|---|")
    if kernels := options.only:
        for seed in seeds:
            measure_check(seed, kernels.WRONG, kernels.RIGHT)
        return
    for seed in seeds:
        measure_check(seed)
    for seed in seeds:
        measure_allclose(seed)


if __name__ == "__main__":
    main()
