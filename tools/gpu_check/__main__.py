"""Run each stage in its own processes, carry on past failures, and print one table."""

import argparse
import json
import os
import signal
import subprocess
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from dataclasses import asdict
from importlib.util import find_spec
from pathlib import Path

from shadowref.backends.cuda.nvcc import find_tool
from tools import ROOT
from tools.gpu_check.report import Row, rows_in
from tools.gpu_check.stand_in import SIMULATED

CORES = len(os.sched_getaffinity(0))
#: Each stage's limit in seconds. They are there to end a hang.
LIMITS = {
    "benchmark": 180,
    "interchange": 90,
    "cross-check": 240,
    "tests": 300,
    "sanitizer": 120,
    "registers": 400,
    "counts": 400,
}
#: A cold machine can take a minute to load the driver and NumPy.
START_LIMIT = 180
NEED_NO_GPU = "registers", "counts"
TESTED = [
    "core",
    "cuda",
    "expressions",
    "gradients",
    "planning",
    "cpu/test_epilogues.py",
]
#: A compile for every case of the others would take a stand-in for the driver too long.
FEW_KERNELS = ["device_tensors", "device_memory", "device_sharing", "gpu_products"]


def run(stage: str, name: str, command: list[str], limit: float) -> list[Row]:
    """Return the rows that a command emits, and one for itself if it adds anything."""
    process = subprocess.Popen(
        command,
        cwd=ROOT,
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
        text=True,
        start_new_session=True,
    )
    try:
        output = process.communicate(timeout=limit)[0]
    except subprocess.TimeoutExpired:
        os.killpg(process.pid, signal.SIGKILL)
        output = process.communicate()[0] + f"\nstopped after {limit:.0f} s"
    rows, last = rows_in(output), (output.strip().splitlines() or [""])[-1][:200]
    if process.returncode:
        return [*rows, Row(stage, name, "FAIL", last, {"output": output[-30000:]})]
    return rows or [Row(stage, name, "ok", last)]


def module(name: str, *arguments: object) -> list[str]:
    return [sys.executable, "-m", f"tools.gpu_check.{name}", *map(str, arguments)]


def cross_check(limit: float) -> list[Row]:
    examples = 1 if SIMULATED else min(CORES, 16)
    commands = [module("cross_check", part, CORES, examples) for part in range(CORES)]
    with ThreadPoolExecutor(CORES) as pool:
        parts = pool.map(lambda c: run("cross-check", "a worker", c, limit), commands)
        return [row for rows in parts for row in rows]


def tests(limit: float) -> list[Row]:
    """Run the test suite's own tests of "cuda". A skipped one counts as failed."""
    paths = [f"cuda/test_{name}.py" for name in FEW_KERNELS] if SIMULATED else TESTED
    command = [sys.executable, "-m", "pytest", "-q", "-p", "tools.gpu_check.selection"]
    # Beside xdist, pytest-benchmark warns as it starts, and warnings are errors here.
    command += ["-p", "no:cacheprovider", "-p", "no:benchmark", "--tb=short"]
    command += [f"tests/{path}" for path in paths]
    workers = ["-n", str(CORES), "--dist", "worksteal"] if find_spec("xdist") else []
    together = [*command, "-m", "not slow and not fills_gpu", *workers]
    return [
        *run("tests", "side by side", together, limit),
        *run("tests", "that fill the GPU, alone", [*command, "-m", "fills_gpu"], limit),
    ]


def sanitizer(limit: float) -> list[Row]:
    tool = find_tool("compute-sanitizer")
    if SIMULATED:
        rows = run("sanitizer", "its kernels, unwatched", module("sanitized"), limit)
        return [*rows, Row("sanitizer", "compute-sanitizer", "not run", "needs a GPU")]
    if tool is None:
        return [Row("sanitizer", "compute-sanitizer", "not run", "not on PATH")]
    rows, deadline = [], time.monotonic() + limit
    for check in "memcheck", "racecheck":
        command = [tool, "--tool", check, "--error-exitcode", "1", *module("sanitized")]
        rows += run("sanitizer", check, command, max(deadline - time.monotonic(), 1))
    return rows


def stage_rows(stage: str, has_gpu: bool) -> list[Row]:
    if not has_gpu and stage not in NEED_NO_GPU:
        return [Row(stage, stage, "not run", "no usable GPU")]
    own = {"cross-check": cross_check, "tests": tests, "sanitizer": sanitizer}
    if stage in own:
        return own[stage](LIMITS[stage])
    return run(stage, stage, module(stage, *["--with-gpu"] * has_gpu), LIMITS[stage])


def main() -> int:
    parser = argparse.ArgumentParser(
        prog="python3 -m tools.gpu_check", description=__doc__
    )
    parser.add_argument("--json", type=Path, default=ROOT / "build/gpu-check.json")
    parser.add_argument("--only", action="append", choices=LIMITS, metavar="STAGE")
    options = parser.parse_args()
    options.json.parent.mkdir(parents=True, exist_ok=True)
    began = time.monotonic()
    # Without a GPU the tests would be skipped, which must not look like passing.
    probe = "import shadowref as sr; sr.Tensor([1]).to('cuda')"
    quiet = "-Wignore::RuntimeWarning"  # that the Cython kernels are not built
    command = [sys.executable, quiet, "-c", probe]
    rows = run("start", "the cuda back end", command, START_LIMIT)
    usable = rows[0].status == "ok"
    for stage in options.only or LIMITS:
        print(
            f"{time.monotonic() - began:4.0f} s  {stage}", file=sys.stderr, flush=True
        )
        rows += stage_rows(stage, usable)
        report = {"simulated": SIMULATED, "rows": [asdict(row) for row in rows]}
        options.json.write_text(json.dumps(report, indent=1))
    for row in rows:
        print(f"{row.stage:12}{row.name:34}{row.status:9}{row.detail}")
    if SIMULATED:
        print("This was a stand-in for the driver and no GPU: TIMINGS ARE MEANINGLESS.")
    failed = sum(row.status == "FAIL" for row in rows)
    missed = sum(row.status == "MISS" for row in rows)
    print(
        f"{failed} failures, {missed} missed targets, {time.monotonic() - began:.0f} s"
    )
    print(f"Written to {options.json}")
    return 1 if failed else 0


if __name__ == "__main__":
    sys.exit(main())
