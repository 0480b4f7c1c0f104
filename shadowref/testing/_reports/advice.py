"""Advice. An option is advised only if it explains every failure that can be found."""

import math
import time
from collections.abc import Callable, Iterator, Sequence
from typing import TypeAlias

from shadowref.casekit.bounds.rules import PRECISIONS
from shadowref.casekit.drawing.options import Options
from shadowref.casekit.specs import Arguments, Spec
from shadowref.core.dtypes import is_float
from shadowref.testing._reports import text
from shadowref.testing._reports.causes_arithmetic import ROUNDED_OPERANDS
from shadowref.testing._reports.suspect import Suspect
from shadowref.testing._running.standard import Failure

#: Looks for a case that fails even with some options.
Counterexample: TypeAlias = Callable[[Arguments], Failure | None]


def with_advice(
    cause: str | None, suspects: Sequence[Suspect], search: Counterexample | None
) -> tuple[str | None, list[str]]:
    """Return the cause, perhaps with an option to pass, and any further remarks."""
    remarks = []
    for option, words in _options(cause, suspects[0]):
        if not all(_is_explained(suspect, option) for suspect in suspects):
            continue
        ((name, value),) = option.items()
        if (failure := search(option) if search else None) is None:
            return f"{words}. If that is intended, pass {name}={value!r}", []
        remark = f"Rounding to {value} would explain this case, but not another, where"
        remarks = [f"{remark} {text.worst_element(failure)}."]
    return cause, remarks


def _options(cause: str | None, first: Suspect) -> Iterator[tuple[Arguments, str]]:
    failure, rules = first.failure, first.standard.rules
    if failure.wrong is None or not first.may_evaluate or failure.cause:
        return
    if cause is not None and cause.startswith(ROUNDED_OPERANDS):
        name = cause.rpartition(" ")[2].lower()
        if name in PRECISIONS:
            yield {"precision": name}, cause
        if name == "tf32":  # which differs from float16 only in its range
            yield {"precision": "float16"}, cause.replace("TF32", "float16")
    elif cause is None and is_float(failure.bound.dtype) and not rules.intermediates:
        dtypes = {failure.bound.dtype, *(x.dtype for x in first.float_leaves.values())}
        for name in sorted(dtype.name for dtype in dtypes if dtype.itemsize == 2):
            yield {"intermediates": name}, f"it may round to {name} on the way"


def _is_explained(suspect: Suspect, option: Arguments) -> bool:
    failure, standard = suspect.failure, suspect.standard.with_options(option)
    if failure.wrong is None or time.monotonic() > suspect.deadline:
        return False
    bound = standard.bound_of(suspect.expression)
    return not standard.wrong(suspect.actual, bound).any()


def for_a_wide_bound(
    spec: Spec, is_measured: bool, options: Options | None = None
) -> str:
    """Say what would narrow a bound that is too wide."""
    if is_measured:
        return "The reference itself is that far off in this dtype, on these inputs."
    advice = []
    if options is not None:
        low, high = options.magnitude or (0, math.inf)
        advice += ["Allow shorter axes in dims."] * bool(options.dims)
        advice += ["Allow the integers 1 and 2 in magnitude."] * (low > 1 or high < 2)
    if hasattr(spec.function, "_torch_function"):
        return " ".join([*advice, "For a spec of many steps, pass bound='measured'."])
    return " ".join([*advice, "Use shorter axes, or check fewer layers at a time."])
