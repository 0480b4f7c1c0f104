"""Plant faults in a copy of the kernels, one at a time, and see that tests catch each.

A list of faults is a TOML file of ``[[fault]]`` tables: the ``file``, the ``old`` text,
the ``new`` text, and the pytest arguments of the ``tests`` that should then fail.
"""

import argparse
import shutil
import subprocess
import sys
import tempfile
import tomllib
from pathlib import Path
from typing import Any

from tools import ROOT, SETTINGS


def copy_checkout(folder: Path) -> None:
    """Copy the build too, dates and all, so that a fault recompiles one module."""
    built = [*ROOT.glob("build/lib.*"), *ROOT.glob("build/shadowref")]
    for tree in ROOT / "shadowref", ROOT / "tests", *built:
        shutil.copytree(tree, folder / tree.relative_to(ROOT))
    for name in SETTINGS:
        shutil.copy2(ROOT / name, folder)


def verdict(folder: Path, fault: dict[str, Any]) -> str:
    path = folder / fault["file"]
    text = path.read_text()
    if text.count(fault["old"]) != 1:
        return "STALE: the old text must occur once"
    path.write_text(text.replace(fault["old"], fault["new"]))
    try:
        # This also undoes the last fault, if that was in a compiled module.
        build = [sys.executable, "setup.py", "-q", "build_ext", "--inplace"]
        subprocess.run(build, cwd=folder, check=True, capture_output=True)
        return _run_tests(folder, fault["tests"])
    finally:
        path.write_text(text)


def _run_tests(folder: Path, tests: list[str]) -> str:
    command = [sys.executable, "-m", "pytest", "-q", "-x", "--tb=line", *tests]
    done = subprocess.run(command, cwd=folder, capture_output=True, text=True)
    if "did not compile" in done.stdout or done.returncode > 1:
        return f"BROKEN: the tests could not run\n{done.stdout}{done.stderr}"
    if done.returncode < 0:
        return "caught, by a crash"
    return "caught" if done.returncode else "SURVIVED"


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("faults", type=Path, nargs="+")
    parser.add_argument("--only", type=int, nargs="+", help="numbers, from 1")
    options = parser.parse_args()
    lists = [tomllib.loads(path.read_text())["fault"] for path in options.faults]
    missed = 0
    with tempfile.TemporaryDirectory() as folder:
        copy_checkout(Path(folder))
        for number, fault in enumerate((f for found in lists for f in found), 1):
            if options.only is None or number in options.only:
                result = verdict(Path(folder), fault)
                missed += not result.startswith("caught")
                print(f"{number}. {fault['file']}: {result}", flush=True)
    return bool(missed)


if __name__ == "__main__":
    sys.exit(main())
