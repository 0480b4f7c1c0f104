"""Run the cross-checks on a separate build of the kernels that watches itself.

``coverage`` fails if a line of a kernel is never reached, unless a comment there
starts with "uncounted" and says why. It needs gcov.

``sanitize`` fails at the first access out of bounds or undefined operation that
AddressSanitizer or UBSan sees. Both need gcc.
"""

import argparse
import json
import os
import re
import shutil
import subprocess
import sys
from collections import defaultdict
from collections.abc import Iterator
from pathlib import Path

from tools import ROOT, SETTINGS

FLAGS = {
    "coverage": "--coverage -O0 -DSR_ONE_COPY",
    "sanitize": "-fsanitize=address,undefined,float-cast-overflow "
    "-fno-sanitize-recover=all -O1 -g1 -DSR_ONE_COPY",
}
#: Refusals, and the lines that Cython's own glue is charged to.
NO_WORK = ("cdef ", "cpdef ", "def ", "class ", "@", '"""', "raise ")
CROSS_CHECKS = [
    "tests/expressions/test_cross_check.py",
    "tests/expressions/test_trees.py",
    "tests/expressions/test_layers.py",
    "tests/expressions/test_quantized.py",
    "tests/expressions/test_selecting.py",
    "tests/core/test_codes.py",
    "tests/gradients/test_rules.py::test_gradient_node_on_each_back_end",
    "tests/gradients/test_rules.py::test_gradient_node_at_a_size_with_many_real_tiles",
    "tests/gradients/test_kernel_edges.py",
    "tests/cpu/test_specialised.py",
    "tests/cpu/test_products.py",
    "tests/cpu/test_product_loops.py",
    "tests/cpu/test_epilogues.py",
    "tests/core/test_programs.py",
    "tests/core/test_assignables.py",
    "tests/cpu/test_process.py::test_results_do_not_depend_on_the_thread_count",
]
#: What reaches the compiled Python modules, and the lines for Ctrl-C and ``fork``.
AROUND_THE_KERNELS = [
    "tests/core/test_compile.py",
    "tests/core/test_compile_state.py",
    "tests/core/test_core.py",
    "tests/core/test_evaluate.py",
    "tests/core/test_extending.py",
    "tests/core/test_methods.py",
    "tests/core/test_prototypes.py",
    "tests/core/test_spare_memory.py",
    "tests/core/test_updates.py",
    "tests/core/test_viz.py::test_a_narrowed_tree_shows_the_shapes_that_run",
    "tests/gradients/test_cuts.py",
    "tests/planning/test_steps.py",
    "tests/cpu/test_interrupts.py",
]

#: A source file and a line number.
Place = tuple[str, int]


def build(mode: str) -> Path:
    """Copy the sources, keeping their dates so that a second build is incremental."""
    folder = ROOT / "build" / mode
    stamp = folder / "flags"
    if not stamp.exists() or stamp.read_text() != FLAGS[mode]:
        shutil.rmtree(folder, ignore_errors=True)
    built = shutil.ignore_patterns("*.so", "__pycache__")
    for name in "shadowref", "tests":
        shutil.copytree(ROOT / name, folder / name, ignore=built, dirs_exist_ok=True)
    for name in SETTINGS:
        shutil.copy2(ROOT / name, folder)
    stamp.write_text(FLAGS[mode])
    subprocess.run(
        [sys.executable, "setup.py", "-q", "build_ext", "--inplace"],
        cwd=folder,
        env={**os.environ, "SHADOWREF_INSTRUMENT": FLAGS[mode]},
        check=True,
    )
    return folder


def run_tests(folder: Path, arguments: list[str], **environment: str) -> int:
    command = [sys.executable, "-m", "pytest", "-q", "-n2", "--dist=worksteal"]
    command.append("--capture=sys")  # a worker that aborts must be heard
    chosen = arguments or [*CROSS_CHECKS, "-k", "not cuda and not reference"]
    done = subprocess.run([*command, *chosen], cwd=folder, env=os.environ | environment)
    return done.returncode


def sanitize(folder: Path, arguments: list[str]) -> int:
    # Python itself is not instrumented, so the runtime has to be loaded before it.
    runtime = subprocess.check_output(["gcc", "-print-file-name=libasan.so"], text=True)
    for old in folder.glob("report.*"):
        old.unlink()
    log = f"log_path={folder}/report"
    failed = run_tests(
        folder,
        arguments,
        LD_PRELOAD=runtime.strip(),
        ASAN_OPTIONS=f"detect_leaks=0:allocator_may_return_null=1:{log}",
        UBSAN_OPTIONS=f"print_stacktrace=1:{log}",
    )
    reports = [report.read_text() for report in folder.glob("report.*")]
    print(*reports, "Failed." if failed or reports else "All clean.", sep="\n")
    return failed or bool(reports)


def coverage(folder: Path, arguments: list[str]) -> int:
    for counts in folder.rglob("*.gcda"):
        counts.unlink()
    failed = run_tests(folder, arguments)
    if not arguments:
        failed |= run_tests(folder, AROUND_THE_KERNELS)
    missed = unreached(folder)
    print("\n".join(missed) or "Every line of the kernels was reached.")
    return failed or bool(missed)


def executions(folder: Path) -> Iterator[tuple[Place, int]]:
    """Yield how often each line of generated C ran, with the line it was made from."""
    for notes in folder.rglob("*.gcno"):
        command = ["gcov", "--json-format", "--stdout", str(notes)]
        report = subprocess.run(command, cwd=folder, capture_output=True, check=True)
        for file in json.loads(report.stdout)["files"]:
            if file["file"].endswith(".c"):
                origins = _origins(folder / file["file"])
                for line in file["lines"]:
                    if place := origins[line["line_number"] - 1]:
                        yield place, line["count"]


def _origins(generated: Path) -> list[Place | None]:
    """Follow the comments that Cython writes above each statement's C."""
    origins: list[Place | None] = []
    place = None
    for line in generated.read_text().splitlines():
        if found := re.match(r'\s*/\* "(.*)":(\d+)$', line):
            ours = found[1].startswith("shadowref/")
            place = (found[1], int(found[2])) if ours else None
        elif line == "}":  # the end of a function
            place = None
        origins.append(place)
    return origins


def unreached(folder: Path) -> list[str]:
    """List the lines that no copy of a fused or inlined function has run."""
    counts: dict[Place, int] = defaultdict(int)
    for place, count in executions(folder):
        counts[place] += count
    assert counts, "gcov found no kernels"
    missed = []
    for (name, number), count in sorted(counts.items()):
        if count == 0:
            line = (folder / name).read_text().splitlines()[number - 1].strip()
            if not line.startswith(NO_WORK) and "# uncounted" not in line:
                missed.append(f"{name}:{number}: {line}")
    return missed


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("mode", choices=FLAGS)
    options, for_pytest = parser.parse_known_args()
    run = coverage if options.mode == "coverage" else sanitize
    return run(build(options.mode), for_pytest)


if __name__ == "__main__":
    sys.exit(main())
