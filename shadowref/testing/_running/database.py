"""Keeping failing cases in a folder, so that later runs try them first."""

import contextlib
import hashlib
import inspect
import json
import os
import re
from collections.abc import Iterator
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from shadowref.casekit.specs import Arguments, Case, arrays_of, results_of
from shadowref.core import ShadowrefError
from shadowref.testing._domain.domain import Domain
from shadowref.testing._files import format as form
from shadowref.testing._files.writing import write_whole
from shadowref.testing._running.standard import Failure

_MOST_KEPT = 10
#: A kept file is only a shortcut. One that is damaged or outdated is passed over.
_UNUSABLE = OSError, ValueError, TypeError, LookupError, AttributeError, ShadowrefError


class Kept(NamedTuple):
    """The calls of one earlier failure."""

    path: Path
    cases: list[Case]
    out_layout: str


class Database:
    """The failures of one domain: one spec, with the same pins and options."""

    def __init__(self, domain: Domain, option: Arguments, run: tuple[int, int]) -> None:
        """``run`` is the seed and the number of examples."""
        self._domain, self._run, self._is_default = domain, list(run), not option
        test = os.environ.get("PYTEST_CURRENT_TEST", "")
        folder = option["database"] if option else test and _pytest_cache()
        if folder and not isinstance(folder, str | os.PathLike):
            raise TypeError(f"database={folder!r} is not the path of a folder")
        if folder:
            Path(folder).mkdir(parents=True, exist_ok=True)
        about = (
            domain.spec.name,
            domain.pins,
            vars(domain.options),
            test * self._is_default,
        )
        self._folder = Path(folder) / _digest(_description(about)) if folder else None

    def kept(self) -> Iterator[Kept]:
        """Yield the failures that the domain still allows, the newest first."""
        for path in self._files():
            found = None
            with contextlib.suppress(*_UNUSABLE):
                record = json.loads(path.read_bytes())
                cases = [self._decoded(call) for call in record["calls"]]
                # The same seed finds it again, and should do so in the same way.
                is_repeat = self._is_default and record["run"] == self._run
                if cases and not is_repeat and all(map(self._domain.allows, cases)):
                    found = Kept(path, cases, record["out_layout"])
            if found:
                yield found

    def keep(self, case: Case, failure: Failure) -> None:
        if self._folder is None:
            return
        # No error here may hide the mismatch. A user's op cannot be written, for one.
        with contextlib.suppress(TypeError, OSError):
            calls = [_encoded(call) for call in (failure.before, case) if call]
            record = {"calls": calls, "out_layout": failure.out_layout}
            path = self._folder / f"{_digest(json.dumps(record))}.json"
            self._folder.mkdir(exist_ok=True)
            write_whole(path, [json.dumps(record | {"run": self._run})])
            for old in self._files()[_MOST_KEPT:]:
                old.unlink()

    def _files(self) -> list[Path]:
        found = self._folder.glob("*.json") if self._folder else ()
        return sorted(found, key=os.path.getmtime, reverse=True)

    def _decoded(self, call: Any) -> Case:
        arguments = {
            name: form.decode(item) for name, item in call["arguments"].items()
        }
        for name in call["read_only"]:
            arguments[name].flags.writeable = False
        # A file may hold a fixed pin in a plainer form, such as a tuple for a list.
        if self._domain.spec.is_custom:
            arguments |= self._domain.fixed_pins()
        case = Case(self._domain.spec, arguments)
        results_of(case)  # the spec may have changed since
        return case


def _encoded(case: Case) -> Arguments:
    return {
        "arguments": form.encode_arguments(case.arguments),
        "read_only": [k for k, v in arrays_of(case).items() if not v.flags.writeable],
    }


def _description(value: Any) -> str:
    """Describe pins in a way that changes when they do, and not from run to run."""
    if isinstance(value, np.ndarray):
        return (
            f"{value.dtype} {value.shape} {hashlib.sha256(value.tobytes()).hexdigest()}"
        )
    if isinstance(value, dict):
        return _description(sorted(value.items()))
    if isinstance(value, tuple | list):
        return f"[{', '.join(map(_description, value))}]"
    return re.sub(r" at 0x\w+", "", repr(value))


def _digest(text: str) -> str:
    return hashlib.sha256(text.encode(errors="replace")).hexdigest()[:16]


def _pytest_cache() -> Path | None:
    """Find pytest's cache through the test that is running, somewhere up the stack."""
    frame = inspect.currentframe()
    while frame := frame and frame.f_back:
        if frame.f_code.co_name == "pytest_runtest_call":
            config = getattr(frame.f_locals.get("item"), "config", None)
            if cache := getattr(config, "cache", None):
                with contextlib.suppress(OSError):  # a read-only checkout
                    return Path(cache.mkdir("shadowref"))
    return None
