"""One function for each command. Its docstring is its help."""

import argparse
import platform
import sys
import time
from importlib import import_module, resources
from pathlib import Path
from types import ModuleType
from typing import Any

import numpy as np

import shadowref
from shadowref._cli.settings import command_named, load, settings_in, spec_named
from shadowref.backends.cpu.runtime.extension import engine
from shadowref.backends.selection import DEFAULTS, problems


class _Progress:
    """Counts examples on stderr: in place on a terminal, and now and then in a log."""

    def __init__(self, total: int | None) -> None:
        self.total, self.live = total, sys.stderr.isatty()
        self.due = time.monotonic() + 0.5

    def __call__(self, report: Any) -> None:
        if time.monotonic() >= self.due:
            self.due = time.monotonic() + (0.1 if self.live else 5)
            text = f"{report.examples}{f'/{self.total}' if self.total else ''} examples"
            print(text, end="\r" if self.live else "\n", file=sys.stderr, flush=True)


def _testing(module: str = "") -> ModuleType:
    """Import the checker only now, since ``info`` must work without Hypothesis."""
    return import_module(f"shadowref.testing{module}")


def _implementation(options: argparse.Namespace) -> Any:
    if not options.exec:
        return load(options.impl)
    return _testing().Executable(command_named(options.impl), options.timeout)


def info(_: argparse.Namespace) -> None:
    """Show the back ends, why any is missing, and the threads."""
    print(
        f"shadowref {shadowref.__version__}, NumPy {np.__version__}, "
        f"Python {platform.python_version()}"
    )
    found = problems()
    for name, problem in found.items():
        print(f"{name:10} {'available' if problem is None else f'missing: {problem}'}")
    print(f"{'default':10} {DEFAULTS['cpu']}")
    if found["cython"] is None:
        note = "" if engine().has_openmp else " (built without OpenMP)"
        print(f"{'threads':10} {shadowref.get_num_threads()}{note}")


def specs(options: argparse.Namespace) -> None:
    """List the specs, or print a function to start from."""
    starters = _testing("._reports.starters")
    print(starters.starter(options.name) if options.name else starters.spec_list())


def check(options: argparse.Namespace) -> None:
    """Property-test a Python function, or a program."""
    settings = {"max_examples": options.max_examples, "seed": options.seed}
    settings |= {"isolate": options.isolate} | settings_in(options.settings)
    settings.setdefault("progress", _Progress(settings["max_examples"]))
    impl, spec = _implementation(options), spec_named(options.spec)
    print(_testing().check(impl, spec, **settings))


def header(_: argparse.Namespace) -> None:
    """Print the C header that a program needs for --exec."""
    text = (
        resources.files("shadowref")
        .joinpath("testing", "shadowref.h")
        .read_text("utf-8")
    )
    print(text, end="")


def export(options: argparse.Namespace) -> None:
    """Write cases as JSON Lines."""
    settings = {"n": options.n, "seed": options.seed} | settings_in(options.settings)
    settings.setdefault("progress", _Progress(settings["n"]))
    count = _testing().export(spec_named(options.spec), options.path, **settings)
    is_stdout = Path(options.path).resolve() == Path("/dev/stdout").resolve()
    print(
        f"wrote {count} cases to {options.path}", file=sys.stderr if is_stdout else None
    )


def replay(options: argparse.Namespace) -> None:
    """Check an implementation against exported cases."""
    settings = {"progress": _Progress(None)} | settings_in(options.settings)
    print(_testing().replay(options.path, _implementation(options), **settings))


def judge(options: argparse.Namespace) -> None:
    """Judge results that were computed elsewhere from exported cases."""
    settings = settings_in(options.settings)
    print(_testing().judge(options.cases, options.results, **settings))
