"""``check_module``: two PyTorch modules, some examples, and nothing else to write."""

import contextlib
import inspect
import math
import re
import warnings
from collections.abc import Callable, Sequence
from dataclasses import fields, replace
from functools import partial
from typing import Any

import numpy as np
from hypothesis import strategies as st

from shadowref.casekit.backward import backward_spec
from shadowref.casekit.bounds.bounded import Bounded
from shadowref.casekit.drawing.arrays import Shaped
from shadowref.casekit.drawing.common import ROWS
from shadowref.casekit.drawing.drawer import Misfit
from shadowref.casekit.drawing.options import Options
from shadowref.casekit.specs import Arguments, Case, Spec, results_of
from shadowref.core import ShadowrefError, dtypes
from shadowref.testing._check import check, new_seed
from shadowref.testing._domain.derived import from_torch, torch_module
from shadowref.testing._domain.registry import find_spec
from shadowref.testing._outcomes import Inconclusive, Mismatch, Report
from shadowref.testing._running.budget import Budget
from shadowref.testing._running.judging import JUDGING_OPTIONS
from shadowref.testing._running.standard import Standard, bounds_in

#: A rigorous bound serves if it shows a slight error in some of the elements, and a
#: gross one in most.
_SHOWN_IN_16_BITS, _SHOWN_IN_32_BITS, _GROSS = 0.01, 0.001, 0.1
_SOME, _MOST = 0.1, 0.9
_QUIETLY: Arguments = {
    "shrink": False,
    "database": None,
    "progress": None,
    "convert": "torch",
}
#: Unless an example is longer. Attention's memory grows as the square of this.
_LONGEST = 4097
#: The examples' own shapes are among the cases, if none has more elements than this.
_LARGEST_EXAMPLE = 2**22
_EXAMPLES = 100
#: The common lengths of an axis that is not the last.
_CHANNELS = (16, 64)
_UNTRANSLATED = NotImplementedError, ShadowrefError, TypeError, ValueError, IndexError
#: The keywords of ``check`` that are no pin.
_TAKEN = {
    *inspect.signature(check).parameters,
    *(field.name for field in fields(Options)),
    *JUDGING_OPTIONS,
    *("out", "dtype", "ndim", "grad", "bound", "where", "vary", "database", "progress"),
}


def check_module(
    candidate: Callable[..., Any],
    reference: Callable[..., Any],
    example_inputs: Any,
    **options: Any,
) -> Report:
    """Test a PyTorch module or function against another, on inputs like some examples.

    It finds out which axes may vary by trying other shapes on ``reference``. Both get
    copies of the reference's weights, and neither is changed. The error bounds are
    rigorous where those exist and are sharp, and otherwise measured. The report says
    which, and how the inputs were drawn.

    Parameters
    ----------
    candidate : torch.nn.Module or callable
        What to test. Its weights are matched with the reference's by name, or else by
        their shapes and order.
    reference : torch.nn.Module or callable
        What is right. It runs on the CPU.
    example_inputs : tensor, or a list, tuple or dict of arguments
        One valid call. The candidate gets tensors of these dtypes, on this device.
    **options
        As for :func:`check`, where ``max_examples`` is 100 by default, but without
        ``dtype`` and ``ndim``. An input's name may be a pin, as in
        ``x=arrays("B 64", low=0)``. One that is also an option's gets an underscore:
        ``out_``. ``grad`` may name inputs and weights, or be ``True`` for all that hold
        floats.

    Returns
    -------
    Report

    Raises
    ------
    Mismatch
    """
    __tracebackhide__ = True
    options = {name: x for name, x in options.items() if x is not None}
    if refused := options.keys() & {"dtype", "ndim"}:
        raise TypeError(
            f"check_module: {min(refused)} is that of the examples. Convert them, and "
            "the modules, with .to()."
        )
    budget = Budget(options.get("time_limit"))
    pair = torch_module("check_module", "pairs").Pair(
        candidate, reference, example_inputs, options.pop("grad", None), _TAKEN
    )
    has_reach = (
        "magnitude" not in options and options.get("values", "finite") == "finite"
    )
    defaults = pair.defaults(has_reach) | {
        "max_examples": _EXAMPLES,
        "seed": new_seed(),
    }
    dims = defaults.get("dims", {}) | _dims(pair, options)
    options = defaults | options | {"dims": dims}
    spec, notes = _spec_of(pair, options), _notes(pair, options)
    try:
        report = _checked(pair, spec, options, budget)
    except Mismatch as error:
        raise _without_a_script(error, notes + _hints(pair)) from None
    finally:
        pair.attributes.restore()
    report.spec = pair.candidate.__name__
    report.notes += notes
    return report


def _dims(pair: Any, options: Arguments) -> Arguments:
    """The user gives an axis's length, and its name may stand for a part of that."""
    dims = dict(Options(dims=options.get("dims", {})).dims)
    for one in pair.extents:
        lengths = dims.get(one.name)
        if isinstance(lengths, str | None) or one.places[0][0] in options:
            continue
        if isinstance(lengths, st.SearchStrategy):
            dims[one.name] = lengths.filter(one.takes).map(one.value_for)
        else:
            dims[one.name] = [one.value_for(n) for n in lengths if one.takes(n)]
            if not dims[one.name]:
                raise ValueError(
                    f"dims: the reference takes no {one.name} in {lengths}. It takes "
                    f"{one.least}, {one.least + one.step} and so on."
                )
    return dims


def _checked(pair: Any, spec: Spec, options: Arguments, budget: Budget) -> Report:
    """Use the rigorous bound, unless it is missing, too wide or too narrow."""
    __tracebackhide__ = True

    def run(function: Any, **more: Any) -> Report:
        if budget.seconds < math.inf:
            more["time_limit"] = budget.left()
        return check(function, spec, **options | more)

    if "bound" in options:
        return run(pair.candidate)
    if not (why := _why_measured(pair, spec, options)):
        try:
            return run(pair.candidate)
        except Mismatch as error:
            if error.actual is None or _passes(
                partial(run, pair.reference, **_QUIETLY)
            ):
                raise
        why = "the reference itself rounds more than a rigorous bound allows"
    report = run(pair.candidate, bound="measured")
    report.notes.append(f"They were measured because {why}.")
    return report


def _passes(run: Callable[[], Report]) -> bool:
    with contextlib.suppress(Mismatch), warnings.catch_warnings():
        warnings.simplefilter("ignore", Inconclusive)
        return bool(run())
    return False


def _spec_of(pair: Any, options: Arguments) -> Spec:
    spec = replace(find_spec(from_torch(pair.reference)), name="the reference")
    longest = max([_LONGEST, *(one.example for one in pair.extents)])

    def draw(d: Any) -> Arguments:
        if d.scenario.long_extent > longest and "max_extent" not in options:
            raise Misfit("the reference might run out of memory")
        return spec.draw(d)

    own = {one.name: one.value_for(one.example) for one in pair.extents}
    common = [own] if own and _has_small_examples(pair) else []
    for one in pair.extents:
        is_a_row = any(a == len(pair.prober.shapes[k]) - 1 for k, a in one.places)
        lengths = [row["N"] for row in ROWS] if is_a_row else _CHANNELS
        common += [{one.name: one.value_for(n)} for n in lengths if one.takes(n)]
    return replace(spec, draw=draw, common=common)


def _has_small_examples(pair: Any) -> bool:
    return all(
        math.prod(getattr(x, "shape", ())) <= _LARGEST_EXAMPLE
        for x in pair.prober.examples.values()
    )


def _notes(pair: Any, options: Arguments) -> list[str]:
    """Say how the inputs were drawn, and what was left out."""
    pins = {name: options[name] for name in pair.prober.examples}
    shown = [f"{k}={pin!r}" for k, pin in pins.items() if isinstance(pin, Shaped)]
    notes = [f"The inputs were {', '.join(shown)}."]
    if pair.outputs:
        notes.append(f"What is left in {', '.join(pair.outputs)} follows the results.")
    if pair.extents and not _has_small_examples(pair):
        notes.append("The examples' own shapes were too large to run. dims sets them.")
    if pair.keeps_statistics:
        notes.append("The updates of running statistics were not compared.")
    return notes


def _hints(pair: Any) -> list[str]:
    if not pair.unpaired:
        return []
    return [
        f"The candidate got the reference's weights, but kept its own "
        f"{', '.join(pair.unpaired)}. If that is computed from weights, first call "
        "load_state_dict and compute it again."
    ]


def _why_measured(pair: Any, spec: Spec, options: Arguments) -> str | None:
    """Try the rigorous bound on small inputs that are cut from the examples."""
    given = pair.prober.modest_inputs(pair.extents) | pair.variables
    arguments = given | pair.arrays(given)
    names = "accumulate", "precision", "intermediates"
    standard = Standard(**{name: options[name] for name in names if name in options})
    # The forward pass alone settles it for a deep module, and is far quicker to bound.
    for wrt in dict.fromkeys([None, options.get("grad")]):
        try:
            answer = standard.answer(_case(spec, arguments, wrt).expression)
        except _UNTRANSLATED as error:
            sentence = str(error).removeprefix("from_torch: ").partition(". ")[0]
            return sentence.rstrip(".")
        if why := _why_too_wide(bounds_in(answer), standard):
            return why
    return None


def _why_too_wide(bounds: Sequence[Bounded], standard: Standard) -> str | None:
    for bound in bounds:
        if not dtypes.is_float(bound.dtype) or not (counts := bound.value != 0).any():
            continue
        is_coarse = bound.dtype.itemsize == 2 or standard.rules.is_coarse
        slight = _SHOWN_IN_16_BITS if is_coarse else _SHOWN_IN_32_BITS
        for size, share in (slight, _SOME), (_GROSS, _MOST):
            off = (bound.value.astype(np.float64) * (1 + size)).astype(bound.dtype)
            if bound.wrong(off)[counts].mean() < share:
                return f"a rigorous bound would not show an error of {100 * size:g}%"
    return None


def _case(spec: Spec, arguments: Arguments, wrt: Any) -> Case:
    if not wrt:
        return Case(spec, arguments)
    floats = [e for e in results_of(Case(spec, arguments)) if dtypes.is_float(e.dtype)]
    largest = max(floats, key=lambda e: e.size)
    seed = np.random.default_rng(0).standard_normal(largest.shape).astype(largest.dtype)
    backward = backward_spec(spec, tuple(wrt), has_results=True)
    return Case(backward, arguments | {str(backward.cotangent): seed})


def _without_a_script(error: Mismatch, notes: list[str]) -> Mismatch:
    """No script can name the two functions that stand for the modules."""
    text = re.split("\n\n(?:To reproduce:|The script that reproduces)", str(error))[0]
    again = "To reproduce it, pass that seed to check_module."
    return Mismatch(
        "\n".join([text, "", *notes, again]), **vars(error) | {"script": None}
    )
