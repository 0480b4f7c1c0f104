"""Causes that lie in how a kernel reads its call: its memory, and its arguments."""

from collections.abc import Callable, Iterator
from functools import partial
from typing import Any

import numpy as np

from shadowref.casekit.bounds.bounded import Array, Bounded, moved
from shadowref.casekit.bounds.evaluate import expected, has_vast_empty_node
from shadowref.casekit.bounds.ties import ROUTINGS, tied_windows
from shadowref.casekit.conventions import Unstable
from shadowref.casekit.nodes import slips_of
from shadowref.casekit.specs import Arguments, Case, arrays_of, default_sizes, rebuilt
from shadowref.core import Exp
from shadowref.core.graph import postorder, replaced
from shadowref.testing._reports.suspect import Guess, Suspect
from shadowref.testing._running.buffers import writable
from shadowref.testing._running.history import stale_operands

#: A guess may take so many times the work of the right formula, plus a trifle.
_MORE_WORK, _TRIFLING_WORK = 64, 2**20


def of_memory(suspect: Suspect) -> Iterator[Guess]:
    """Yield the guesses that are tried by calling the kernel again."""
    judge, case, failure = suspect.judge, suspect.case, suspect.failure
    if judge is None or case is None:
        return
    if failure.before is not None:
        if judge.failure(case, failure.out_layout) is None:  # alone, it passes
            yield from of_state(suspect)
        return

    def passes(changes: Arguments, layout: str = failure.out_layout) -> bool:
        return judge.failure(Case(case.spec, case.arguments | changes), layout) is None

    arrays = arrays_of(case)
    if locked := {k: writable(v) for k, v in arrays.items() if not v.flags.writeable}:
        yield (
            "it needs writable inputs: a writable copy passes",
            partial(passes, locked),
        )
    if not all(array.flags.c_contiguous for array in arrays.values()):
        copies = {name: np.array(array, order="C") for name, array in arrays.items()}
        cause = "it assumes C-contiguous inputs: a contiguous copy passes"
        yield cause, partial(passes, copies)
    if failure.out_layout != "contiguous":
        cause = "it assumes a C-contiguous out: with one, it passes"
        yield cause, partial(passes, {}, "contiguous")


def of_state(suspect: Suspect) -> Iterator[Guess]:
    """Yield the guesses that it keeps an operand from one call to the next."""
    judge, case, failure = suspect.judge, suspect.case, suspect.failure
    if judge is not None and case is not None and failure.before is not None:
        for names in stale_operands(judge, failure.before, case, failure):
            kept = " and ".join(names)
            yield f"stale state: it uses the {kept} of the call before", lambda: True


def of_arguments(suspect: Suspect) -> Iterator[Guess]:
    """Yield the guesses that it computes what other arguments would mean."""
    case = suspect.case
    if suspect.may_evaluate and (case is None or case.spec.cotangent is None):
        yield from _of_nodes(suspect)
    if case is None or not suspect.may_evaluate:
        return
    for name in sorted(case.spec.defaults.keys() & case.arguments.keys()):
        default = case.spec.defaults[name]
        ignored = partial(rebuilt, case, **{name: default})
        yield (
            f"it ignores {name}, as if it had its default",
            partial(_computes, suspect, ignored),
        )
    for conventions in case.spec.conventions:
        for cause, build in conventions(case):
            yield cause, partial(_computes, suspect, build)
    windows = tied_windows(suspect.expression, suspect.standard.rules)
    for routing, words in ROUTINGS.items():
        is_other = windows and not windows.follows(routing, suspect.failure.bound.value)
        if windows and is_other and suspect.failure.wrong is not None:
            cause = f"it {words}. If that is intended, pass ties='any'"
            yield cause, partial(windows.follows, routing, suspect.actual)
    if suspect.expression.ndim >= 3:
        last = moved(suspect.failure.bound, _channels_last)
        yield "its result is channels-last", partial(_holds, suspect, last)
        yield (
            "it takes its input to be channels-last",
            partial(_reads_nhwc, suspect, case),
        )
        cause = "it takes its input's memory to be channels-last"
        yield cause, partial(_reads_nhwc_memory, suspect, case)


def _of_nodes(suspect: Suspect) -> Iterator[Guess]:
    """Yield the mistakes that one node of the formula may have."""
    root = suspect.expression
    for node in postorder(root):
        for cause, build in slips_of(node):
            wrong = partial(_with_other, root, node, build)
            yield cause, partial(_computes, suspect, wrong, isinstance(cause, Unstable))


def _with_other(root: Exp, node: Exp, build: Callable[[], Exp]) -> Exp:
    return replaced(root, {node: build()})


def _bound_of(suspect: Suspect, build: Callable[[], Any]) -> Bounded:
    try:
        other = build()
    except Exception as error:  # a user's spec may raise anything at other arguments
        raise ValueError("these arguments make no expression") from error
    other = other[suspect.failure.place] if isinstance(other, tuple) else other
    if other.size != suspect.actual.size or has_vast_empty_node(other):
        raise ValueError("this is not what was computed, and it may be vast")
    if _work(other) > _MORE_WORK * _work(suspect.expression) + _TRIFLING_WORK:
        raise ValueError("a kernel that did so much more work would not have finished")
    return expected(other, suspect.standard.rules)


def _work(root: Exp) -> float:
    return sum(node.size * max(node._cost(), 1) for node in postorder(root))


def _holds(suspect: Suspect, other: Bounded) -> bool:
    """Tell whether the result holds the elements of ``other``, in any shape."""
    return suspect.equals(
        moved(other, lambda array: array.reshape(suspect.actual.shape))
    )


def _computes(
    suspect: Suspect, build: Callable[[], Any], is_unstable: bool = False
) -> bool:
    other = _bound_of(suspect, build)
    # It may have filled a buffer of the right shape in the other order.
    has_right_shape = suspect.failure.wrong is not None
    if not has_right_shape:
        return suspect.equals(other)
    if is_unstable:  # where it cancels altogether, it may give anything
        return not suspect.standard.wrong(suspect.actual, other).any()
    # One that allows the right result too has only a wider bound, and explains nothing.
    right = suspect.failure.bound.value
    is_other = (
        other.dtype == right.dtype
        and other.wrong(right.reshape(other.value.shape)).any()
    )
    return bool(is_other) and _holds(suspect, other)


def _channels_last(array: Array) -> Array:
    return np.moveaxis(array, -3, -1)


def _reads_nhwc(suspect: Suspect, case: Case) -> bool:
    inputs = {key: np.moveaxis(a, -1, -3) for key, a in arrays_of(case).items()}
    other = _bound_of(suspect, partial(rebuilt, case, **inputs, **default_sizes(case)))
    return suspect.equals(moved(other, _channels_last))


def _reads_nhwc_memory(suspect: Suspect, case: Case) -> bool:
    inputs = {
        key: np.moveaxis(a.reshape(_channels_last(a).shape), -1, -3)
        for key, a in arrays_of(case).items()
    }
    other = _bound_of(suspect, partial(rebuilt, case, **inputs))
    return suspect.equals(other) or _holds(suspect, moved(other, _channels_last))
