"""Time shadowref beside every installed peer, and print the ratios."""

import argparse
import json
import multiprocessing
import os
import re
from importlib.util import find_spec
from pathlib import Path
from typing import Any

import numpy as np

from benchmarks import launches, limits, llama, report
from benchmarks.libraries import LIBRARIES
from benchmarks.suites import SUITES
from benchmarks.worker import serve
from benchmarks.workload import Workload


class Worker:
    """The parent's end of one library's process."""

    def __init__(self, library: str, threads: int) -> None:
        context = multiprocessing.get_context("spawn")
        self.pipe, theirs = context.Pipe()
        context.Process(
            target=serve, args=(library, threads, theirs), daemon=True
        ).start()
        theirs.close()

    def ask(self, *request: Any) -> Any:
        self.pipe.send(request)
        return self.pipe.recv()


def check(workload: Workload, results: dict[str, dict[str, Any]]) -> None:
    """Stop unless all gave NumPy's result, or else PyTorch's, in the same layout."""
    expected = results.get("numpy") or results["torch"]
    for library, result in results.items():
        where = f"{library} on {workload.name!r}"
        assert result["layout"] == expected["layout"], (where, result["layout"])
        scale = float(np.abs(expected["sample"]).max())
        np.testing.assert_allclose(
            result["sample"],
            expected["sample"],
            1e-4,
            workload.tolerance * scale,
            err_msg=where,
        )


def measure(
    workers: dict[str, Worker], suite: str, number: int, rounds: int
) -> dict[str, Any]:
    """Take turns, so that a slow spell of the machine falls on every library."""
    workload = SUITES[suite][number]
    able = {
        name: worker
        for name, worker in workers.items()
        if LIBRARIES[name][1] in workload.recipes
        and (workload.compiles or name != "compile")
    }
    results = {name: worker.ask("load", suite, number) for name, worker in able.items()}
    check(workload, results)
    turns = [
        {name: w.ask("time", 0.1) for name, w in able.items()} for _ in range(rounds)
    ]
    for name, result in results.items():
        result["seconds"] = min(turn[name] for turn in turns)
        del result["sample"]
    return results


def columns(suite: str, without: list[str]) -> list[str]:
    """List the installed libraries that have something to run in a suite."""
    recipes = {name for workload in SUITES[suite] for name in workload.recipes}
    extra = {
        "compile": ("main", "odd", "models"),
        "no-spares": ("main",),
        "1-thread": ("scaling",),
        "with-torch": ("small",),
        "sr.compile": ("small", "selecting", "models"),
    }
    return [
        name
        for name, (module, recipe, _) in LIBRARIES.items()
        if find_spec(module) and recipe in recipes and name not in without
        if suite in extra.get(name, [suite])
    ]


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m benchmarks", description=__doc__)
    suites = [*SUITES, "llama"]
    parser.add_argument("--suite", choices=suites, nargs="+", default=["main", "small"])
    parser.add_argument("--only", default="", help="a pattern for workloads' names")
    parser.add_argument("--without", nargs="+", default=[], choices=list(LIBRARIES)[2:])
    parser.add_argument("--threads", type=int, default=2)
    parser.add_argument("--rounds", type=int, default=3)
    parser.add_argument(
        "--out",
        type=Path,
        default=Path("build/bench"),
        help="folder for the JSON and the plot",
    )
    options = parser.parse_args()
    chosen = {
        suite: {
            n: w for n, w in enumerate(SUITES[suite]) if re.search(options.only, w.name)
        }
        for suite in options.suite
        if suite in SUITES
    }
    if chosen and not any(chosen.values()):
        parser.error(f"no workload of {options.suite} matches {options.only!r}")
    os.environ["OMP_NUM_THREADS"] = str(options.threads)
    for suite, workloads in chosen.items():
        if workloads:
            run_suite(suite, workloads, options)
    if chosen.get("small"):
        print(launches.host_time())
    if "llama" in options.suite:
        llama.print_table(options.only, options.threads, 2 * options.rounds)


def run_suite(suite: str, chosen: dict[int, Any], options: argparse.Namespace) -> None:
    libraries = columns(suite, options.without)
    machine = limits.measured(options.threads)
    workers = {name: Worker(name, options.threads) for name in libraries}
    print(f"Times are in milliseconds.\n\n{report.header(libraries)}")
    rows = []
    for number, workload in chosen.items():
        results = measure(workers, suite, number, options.rounds)
        # A measurement that a busy core spoils is too low, so the best is kept.
        machine = limits.Limits(*map(max, machine, limits.measured(options.threads)))
        rows.append(report.summarised(workload.name, results, machine))
        print(report.line(rows[-1], libraries), flush=True)
    print(f"\n{report.conclusion(rows, libraries)}")
    if suite == "models":
        print(
            f"\nThe time to the first result:\n\n{report.first_calls(rows, libraries)}"
        )
    options.out.mkdir(parents=True, exist_ok=True)
    stem = options.out / suite
    everything = {"threads": options.threads, "rows": rows}
    stem.with_suffix(".json").write_text(json.dumps(everything, indent=1))
    report.plot(rows, stem.with_suffix(".png"))
    print(f"Wrote {stem}.json and {stem}.png\n")


if __name__ == "__main__":
    main()
