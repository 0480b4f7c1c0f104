"""Cross-check a great many random trees, in rounds that each have their own seed.

Every tree also runs on the reference. A round is a process of its own, since Hypothesis
remembers all that it has drawn.
"""

import argparse
import os
import subprocess
import sys
from collections import Counter
from pathlib import Path

ROOT = Path(__file__).resolve().parent.parent
#: For each back end: SHADOWREF_EXAMPLES, and how many trees test_trees.py then
#: draws. The simulator compiles every new tree, so it gets few.
ROUND = {"cython": (4, 3600), "cuda-sim": (0.5, 45)}


def passes(backend: str, seed: int) -> bool:
    settings = {"SHADOWREF_EXAMPLES": ROUND[backend][0], "SHADOWREF_SEED": seed}
    chosen = f"(test_nested_expressions or test_saver) and {backend}"
    done = subprocess.run(
        [
            sys.executable,
            "-m",
            "pytest",
            "-q",
            "tests/expressions/test_trees.py",
            "-k",
            chosen,
        ],
        cwd=ROOT,
        env=os.environ | {name: str(value) for name, value in settings.items()},
        capture_output=True,
        text=True,
    )
    if done.returncode:
        print(f"Failed with {settings}:\n{done.stdout}{done.stderr}")
    return done.returncode == 0


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rounds", type=int, default=28, help="28 make 100,000 trees")
    parser.add_argument("--seed", type=int, default=1, help="of the first round")
    options = parser.parse_args()
    agreed: Counter[str] = Counter()
    failures = 0
    for seed in range(options.seed, options.seed + options.rounds):
        for backend, (_, trees) in ROUND.items():
            if passes(backend, seed):
                agreed[backend] += trees
            else:
                failures += 1
        print(f"seed {seed}: {dict(agreed)} agreed; {failures} failed runs", flush=True)
    return bool(failures)


if __name__ == "__main__":
    sys.exit(main())
