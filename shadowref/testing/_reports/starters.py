"""What ``shadowref specs`` prints: the list of specs, and a kernel to start from."""

import textwrap
from typing import Any

import numpy as np

from shadowref.casekit import records
from shadowref.casekit.specs import SPECS, Case, Spec, arrays_of, results_of
from shadowref.testing._domain.domain import Domain
from shadowref.testing._domain.registry import (
    find_spec,
    positional_names,
    public_parameters,
)
from shadowref.testing._running.provider import for_each

_WIDTH = 84
#: The example is the clearest of this many small cases.
_EXAMPLES = 30


def spec_list() -> str:
    """List every spec with its arguments, and the extents that ``dims`` can set."""
    lines = []
    for name, spec in sorted(SPECS.items(), key=lambda item: item[0].lower()):
        extents = f"    dims: {' '.join(spec.extents)}" if spec.extents else ""
        lines.append(f"{name}({', '.join(public_parameters(spec))}){extents}")
    return "\n".join(lines)


def starter(name: str) -> str:
    """Return a test file for the spec ``name``, with the kernel left to fill in."""
    spec = find_spec(name)
    case, usual = _example(spec), positional_names(spec)
    names = [key for key in usual if key in case.arguments]
    axes = spec.axes(case.arguments)
    lines = [f"{key}: {_kind(case.arguments[key], axes.get(key))}" for key in names]
    results = [_kind(np.empty(e.shape, e.dtype)) for e in results_of(case)]
    lines.append(f"Return: {', and then '.join(results)}")
    kernel = f"my_{name}".replace(".", "_")
    if others := [key for key in spec.parameters if key not in names]:
        lines.append(f"Name any of these to have it drawn too: {', '.join(others)}.")
    if optional := [key for key in names if key in spec.defaults]:
        lines.append(
            f"Leave out any of these to keep its default: {', '.join(optional)}."
        )
    if spec.extents:
        example = f"dims={{{spec.extents[-1]!r}: [64, 128]}}"
        lines.append(
            f"Named extents: {' '.join(spec.extents)}. Set them as in {example}."
        )
    ranks = {case.arguments[key].ndim for key in axes}
    rank = f", ndim={ranks.pop()}" if len(ranks) == 1 else ""  # as the comments assume
    pins = f'dtype="{spec.usual_dtype}"{rank}'
    comment = [
        textwrap.fill(
            line, _WIDTH, initial_indent="    # ", subsequent_indent="    #     "
        )
        for line in lines
    ]
    return "\n".join(
        [
            "from shadowref import testing\n\n",
            f"def {kernel}({', '.join(names)}):",
            *comment,
            "    raise NotImplementedError\n\n",
            f"def test_{kernel}():",
            f'    print(testing.check({kernel}, "{name}", {pins}))',
        ]
    )


def _example(spec: Spec) -> Case:
    pins = {"dtype": spec.usual_dtype, "min_extent": 2, "max_extent": 6}
    domain = Domain(spec.name, pins)
    domain.vary_only(positional_names(spec))
    drawn: list[Case] = []
    for_each(domain.strategy(), _EXAMPLES, 0, lambda one: drawn.append(one.case))
    return max(drawn, key=_clarity)


def _clarity(case: Case) -> tuple[int, ...]:
    """Prefer a case with every argument and named extent, two axes, and few ones."""
    result = results_of(case)[0].shape
    shapes = [x.shape for x in arrays_of(case).values()] or [result]
    rank = max(map(len, shapes))
    numbers = {n for shape in (*shapes, result) for n in shape}
    named = {n for axes in case.spec.axes(case.arguments).values() for n in axes if n}
    return len(case.arguments), len(named), -abs(rank - 2), len(numbers - {1})


def _kind(value: Any, axes: tuple[str | None, ...] | None = None) -> str:
    if isinstance(value, np.ndarray):
        named = (
            f", with the axes ({', '.join(n or '...' for n in axes)})" if axes else ""
        )
        return f"an array, such as {value.dtype}{list(value.shape)}{named}"
    if records.record_name(value):
        fields = ", ".join(f"{k}={v}" for k, v in records.leaves(value).items())
        return f"a {type(value).__name__}. You may name its fields instead: {fields}"
    return f"such as {value!r}"
