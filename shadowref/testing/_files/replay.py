"""``replay``: checking an implementation against a file of cases."""

import os
from collections.abc import Callable
from itertools import cycle
from pathlib import Path
from typing import Any

from shadowref.testing._domain.domain import function_option
from shadowref.testing._files.reader import StoredCase
from shadowref.testing._files.verdict import cases_to_judge, verdict
from shadowref.testing._outcomes import Report, Unsupported
from shadowref.testing._running.executable import Executable
from shadowref.testing._running.judging import Judge
from shadowref.testing._running.signature import (
    name_of,
    named_arguments,
    takes_anything,
)
from shadowref.testing._running.standard import Failure, bounds_in


def replay(
    path: str | os.PathLike[str], impl: Callable[..., Any], **options: Any
) -> Report:
    """Check an implementation against the test cases in a file from :func:`export`.

    The cases run in the file's order.

    Parameters
    ----------
    path : path-like
    impl : callable
        As for :func:`check`. If a case needs a non-default value for an optional
        argument that ``impl`` does not take, the case is skipped as unsupported.
    **options
        Any of ``convert``, ``inplace``, ``out_layout``, ``atol``, ``ties``,
        ``isolate`` and ``progress``.

    Returns
    -------
    Report

    Raises
    ------
    Mismatch
        With the smallest failing case in the file.
    ValueError
        If the file is damaged, its format is newer than this release can read, or no
        case was compared.
    """
    __tracebackhide__ = True
    progress = function_option("progress", options.pop("progress", None))
    stored = cases_to_judge(Path(path), options)
    offered = list(dict.fromkeys(k for item in stored for k in item.case.arguments))
    names = named_arguments(impl, offered, stored[0].case.spec.name)
    names += offered * takes_anything(impl) + ["out"] * isinstance(impl, Executable)
    judge = Judge(impl, names, **options)
    layouts = cycle(judge.out_layouts)

    def run(item: StoredCase) -> Failure | None:
        if missing := set(item.not_default) - set(names):
            raise Unsupported(f"{name_of(impl)} does not take {min(missing)}")
        if not judge.fits_in_place(
            item.case, [b.value for b in bounds_in(item.answer)]
        ):
            raise Unsupported("the result does not fit the operand that inplace names")
        failure = judge.failure(item.case, next(layouts), item.answer)
        if failure and failure.timed_out:
            judge.be_impatient()
        return failure

    return verdict(Path(path), stored, run, judge, progress)
