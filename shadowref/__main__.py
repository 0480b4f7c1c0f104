"""The ``shadowref`` command. Exit status: 0 passed, 1 mismatch, 2 could not run."""

import argparse
import ast
import platform
import runpy
import sys
import time
from collections.abc import Sequence
from importlib import import_module
from operator import attrgetter
from typing import Any

import numpy as np

import shadowref
from shadowref.backends.cpu.extension import engine
from shadowref.backends.selection import problems

_EXAMPLE = """example:
  shadowref check kernels:my_pool pool reducer=maximum dtype=float32 ndim=4"""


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


def _load(target: str) -> Any:
    """Return the function that ``module:function`` or ``file.py:function`` names."""
    home, _, name = target.rpartition(":")
    if not home or not name:
        raise ValueError(f"{target!r} is not of the form module:function")
    sys.path.insert(0, ".")
    try:
        if home.endswith(".py"):
            return attrgetter(name)(argparse.Namespace(**runpy.run_path(home)))
        return attrgetter(name)(import_module(home))
    except Exception as error:  # whatever the user's module raises as it loads
        raise ValueError(
            f"cannot load {target}: {type(error).__name__}: {error}"
        ) from None


def _split(word: str) -> tuple[str, str]:
    name, equals, text = word.partition("=")
    if not equals or not name.isidentifier():
        raise ValueError(f"{word!r} is not of the form name=value")
    return name, text


def _settings(words: Sequence[str]) -> dict[str, Any]:
    """Read ``name=value``. A value is a Python literal, or else a string."""
    settings = {}
    for name, text in map(_split, words):
        try:
            settings[name] = ast.literal_eval(text)
        except (ValueError, SyntaxError):
            special = text in ("nan", "inf", "-inf")
            settings[name] = (
                float(text) if special else _load(text) if ":" in text else text
            )
    return settings


def _spec(text: str) -> Any:
    return _load(text) if ":" in text else text


def _info(_: argparse.Namespace) -> None:
    print(
        f"shadowref {shadowref.__version__}, NumPy {np.__version__}, "
        f"Python {platform.python_version()}"
    )
    found = problems()
    for name, problem in found.items():
        print(f"{name:10} {'available' if problem is None else f'missing: {problem}'}")
    if found["cython"] is None:
        note = "" if engine().has_openmp else " (built without OpenMP)"
        print(f"{'threads':10} {shadowref.get_num_threads()}{note}")


def _check(options: argparse.Namespace) -> None:
    settings = {"max_examples": options.max_examples, "seed": options.seed}
    settings |= {"isolate": options.isolate} | _settings(options.settings)
    progress = _Progress(settings["max_examples"])
    check = import_module("shadowref.testing").check
    print(
        check(_load(options.impl), _spec(options.spec), progress=progress, **settings)
    )


def _export(options: argparse.Namespace) -> None:
    settings = {"n": options.n, "seed": options.seed} | _settings(options.settings)
    export = import_module("shadowref.testing").export
    count = export(
        _spec(options.spec), options.path, progress=_Progress(settings["n"]), **settings
    )
    print(f"wrote {count} cases to {options.path}")


def _replay(options: argparse.Namespace) -> None:
    replay = import_module("shadowref.testing").replay
    settings = _settings(options.settings)
    print(
        replay(options.path, _load(options.impl), progress=_Progress(None), **settings)
    )


def _parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(
        "shadowref",
        description=__doc__,
        epilog=_EXAMPLE,
        formatter_class=argparse.RawDescriptionHelpFormatter,
    )
    parser.add_argument("--version", action="version", version=shadowref.__version__)
    commands = parser.add_subparsers(required=True, metavar="COMMAND")

    def command(run: Any, summary: str, *positional: str) -> argparse.ArgumentParser:
        sub = commands.add_parser(run.__name__[1:], help=summary, description=summary)
        sub.set_defaults(run=run, settings=[])
        for name in positional:
            sub.add_argument(
                name, metavar="module:function" if name == "impl" else name.upper()
            )
        if positional:
            sub.add_argument(
                "settings", nargs="*", metavar="name=value", help="pins and options"
            )
        return sub

    command(_info, "show the back ends, why any is missing, and the threads")
    check = command(_check, "property-test an implementation", "impl", "spec")
    check.add_argument("--max-examples", type=int, default=200)
    check.add_argument("--seed", type=int)
    check.add_argument(
        "--isolate", action="store_true", help="survive crashes and hangs"
    )
    export = command(_export, "write cases as JSON Lines", "spec", "path")
    export.add_argument("-n", "--n", type=int, default=200, help="how many cases")
    export.add_argument("--seed", type=int, default=0)
    command(_replay, "check an implementation against exported cases", "path", "impl")
    return parser


def main(argv: Sequence[str] | None = None) -> int:
    """Run the command, and return its exit status."""
    # argparse leaves over the settings that follow a flag, and what it does not know.
    options, more = _parser().parse_known_args(argv)
    options.settings = [*options.settings, *more]
    try:
        for word in more:
            _split(word)  # refuses an unknown flag before any module is loaded
        options.run(options)
    except AssertionError as mismatch:
        print(mismatch)
        script = getattr(mismatch, "script", None)
        if script and script not in str(mismatch):
            print(script)
        return 1
    except (
        ValueError,
        TypeError,
        OSError,
        ImportError,
        shadowref.ShadowrefError,
    ) as error:
        print(f"shadowref: {error}", file=sys.stderr)
        return 2
    except KeyboardInterrupt:
        return 130
    return 0


if __name__ == "__main__":
    sys.exit(main())
