"""The ``shadowref`` command. Exit status: 0 passed, 1 mismatch, 2 could not run."""

import argparse
import os
import sys
import traceback
import warnings
from collections.abc import Sequence
from functools import partial
from pathlib import Path
from typing import Any

import shadowref
from shadowref._cli import commands
from shadowref._cli.settings import split
from shadowref._cli.supervisor import COULD_NOT_RUN, supervised

_EXAMPLE = """examples:
  shadowref specs pool
  shadowref check kernels:my_pool pool reducer=maximum dtype=float32 ndim=4
  shadowref check --exec ./my_pool pool reducer=maximum dtype=float32 ndim=2"""
_PASSED, _MISMATCH, _INTERRUPTED = 0, 1, 130


def _parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(
        "shadowref",
        description=__doc__,
        epilog=_EXAMPLE,
        formatter_class=argparse.RawDescriptionHelpFormatter,
    )
    parser.add_argument("--version", action="version", version=shadowref.__version__)
    subparsers = parser.add_subparsers(required=True, metavar="COMMAND")

    def command(run: Any, *positional: str) -> argparse.ArgumentParser:
        sub = subparsers.add_parser(
            run.__name__, help=run.__doc__, description=run.__doc__
        )
        sub.set_defaults(run=run, settings=[])
        for name in positional:
            sub.add_argument(
                name, metavar="module:function" if name == "impl" else name.upper()
            )
        if positional:
            sub.add_argument(
                "settings", nargs="*", metavar="name=value", help="pins and options"
            )
        if "impl" in positional:
            sub.add_argument(
                "--exec",
                action="store_true",
                help="a program stands in place of module:function",
            )
            sub.add_argument(
                "--timeout",
                type=float,
                default=5.0,
                help="seconds to wait for the program",
            )
        return sub

    command(commands.info)
    command(commands.specs).add_argument("name", nargs="?", metavar="NAME")
    check = command(commands.check, "impl", "spec")
    check.add_argument("--max-examples", type=int, default=200)
    check.add_argument("--seed", type=int)
    check.add_argument(
        "--isolate", action="store_true", help="survive crashes and hangs"
    )
    command(commands.header)
    export = command(commands.export, "spec", "path")
    export.add_argument("-n", "--n", type=int, default=200, help="how many cases")
    export.add_argument("--seed", type=int, default=0)
    command(commands.replay, "path", "impl")
    command(commands.judge, "cases", "results")
    return parser


def _described(error: BaseException) -> str:
    """Say where an error arose, if that was in the user's code, such as a spec."""
    ours = Path(shadowref.__file__).parent, Path(sys.prefix), Path(sys.base_prefix)
    frames = [
        frame
        for frame in traceback.extract_tb(error.__traceback__)
        if frame.filename.endswith(".py")
        and not any(map(Path(frame.filename).is_relative_to, ours))
    ]
    expected = ValueError, TypeError, OSError, ImportError, shadowref.ShadowrefError
    if not frames and isinstance(error, expected):
        return str(error)
    where = (
        f"{frames[-1].name} ({frames[-1].filename}, line {frames[-1].lineno}) "
        if frames
        else ""
    )
    return f"{where}raised {type(error).__name__}{': ' * bool(str(error))}{error}"


def _run(options: argparse.Namespace) -> int:
    try:
        for word in options.settings:
            split(word)  # refuses an unknown flag before any module is loaded
        with warnings.catch_warnings():
            warnings.showwarning = _show_warning
            options.run(options)
    except KeyboardInterrupt:
        return _INTERRUPTED
    except BrokenPipeError:  # as in `shadowref specs | head`
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        return COULD_NOT_RUN
    except BaseException as error:  # also what sys.exit() or pytest.fail() raises
        testing = sys.modules.get("shadowref.testing")
        if testing is None or not isinstance(error, testing.Mismatch):
            print(f"shadowref: {_described(error)}", file=sys.stderr)
            return COULD_NOT_RUN
        print(error)
        if error.script and error.script not in str(error):
            print(error.script)
        return _MISMATCH
    return _PASSED


def _show_warning(message: Any, category: type[Warning], *_: Any, **__: Any) -> None:
    print(f"shadowref: {category.__name__}: {message}", file=sys.stderr)


def main(argv: Sequence[str] | None = None) -> int:
    """Run the command, and return its exit status."""
    # argparse leaves over the settings that follow a flag, and what it does not know.
    options, more = _parser().parse_known_args(argv)
    options.settings = [*options.settings, *more]
    runs_a_kernel = options.run in (commands.check, commands.replay)
    # A program that passes its own words would not expect to be forked.
    return (
        supervised(partial(_run, options))
        if runs_a_kernel and argv is None
        else _run(options)
    )


if __name__ == "__main__":
    sys.exit(main())
