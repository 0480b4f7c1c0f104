"""The spec of another spec's gradient."""

import inspect
import math
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, fields
from functools import partial, reduce
from typing import Any

import numpy as np

from shadowref.autodiff.grad import grad
from shadowref.casekit.bounds.bounded import Array
from shadowref.casekit.drawing import layers
from shadowref.casekit.drawing.drawer import FLOATS, Data, Drawer, dtype_of
from shadowref.casekit.nodes import gradient_slips, slips_of
from shadowref.casekit.specs import Arguments, Case, Convention, Spec
from shadowref.core import Exp, Shape, Tensor, ops
from shadowref.core.dtypes import accumulator, is_float, normal_range
from shadowref.core.graph import postorder, replaced
from shadowref.core.origins import base_of

#: How often the gradient at the output is ordinary numbers, which hide no fault.
_ORDINARY_SHARE = 0.7


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class BackwardSpec(Spec):
    """What :func:`shadowref.testing.backward` returns."""

    forward: Spec
    wrt: str | tuple[str, ...]
    #: Whether the forward results come first, before the gradients.
    has_results: bool

    @property
    def is_custom(self) -> bool:
        return self.forward.is_custom

    @property
    def function(self) -> Any:
        return self.forward.function

    def __reduce__(self) -> tuple[Any, ...]:
        return backward_spec, (self.forward, self.wrt, self.has_results)

    def __repr__(self) -> str:
        return self.name


def backward_spec(
    forward: Spec, wrt: str | tuple[str, ...], has_results: bool = False
) -> BackwardSpec:
    """Derive the spec. It draws as ``forward`` does, and then the cotangent."""
    rule = _Gradient(forward, wrt, has_results)

    def build(**arguments: Any) -> Any:
        return rule.expression(arguments)

    vars(build)["__signature__"] = rule.signature()
    operands = dict.fromkeys([*forward.operands, *rule.names, rule.cotangent])
    inherited = {field.name: getattr(forward, field.name) for field in fields(Spec)}
    own: dict[str, Any] = {
        "name": forward.name if has_results else f"backward({forward.name}, {wrt!r})",
        "build": build,
        "draw": rule.draw,
        "operands": tuple(operands),
        "conventions": (rule.slips,),
        "cotangent": rule.cotangent,
    }
    return BackwardSpec(
        **inherited | own, forward=forward, wrt=wrt, has_results=has_results
    )


class _Gradient:
    def __init__(
        self, forward: Spec, wrt: str | tuple[str, ...], has_results: bool
    ) -> None:
        self.forward, self.wrt, self.has_results = forward, wrt, has_results
        self.names = (wrt,) if isinstance(wrt, str) else wrt
        self.cotangent = "grad"
        while self.cotangent in forward.parameters:  # it is itself a gradient
            self.cotangent = f"grad_{self.cotangent}"

    def signature(self) -> inspect.Signature:
        """Put the cotangent after the required arguments, which now include ``wrt``."""
        named = inspect.Parameter.POSITIONAL_OR_KEYWORD
        given = self.forward.parameters.values()
        required = [
            p.name for p in given if p.default is p.empty or p.name in self.names
        ]
        optional = [p for p in given if p.name not in required]
        first = [inspect.Parameter(name, named) for name in (*required, self.cotangent)]
        return inspect.Signature([*first, *optional])

    def forward_case(self, arguments: Arguments) -> Case:
        """Return the forward call, with a tensor for each name of ``wrt``."""
        own = {name: x for name, x in arguments.items() if name != self.cotangent}
        for name in self.names:
            if not isinstance(own.get(name), np.ndarray | Exp):
                raise TypeError(f"backward: {name}={own.get(name)!r} is not an array")
            own[name] = +own[name] if isinstance(own[name], Exp) else Tensor(own[name])
        case = Case(self.forward, own)
        if len(_floats_in(case.expression)) > 1 and not self.has_results:
            raise TypeError(
                f"backward: {self.forward.name} returns several results of floats. "
                "Write a spec "
                "that returns one, or that concatenates them."
            )
        return case

    def of(self, output: Any, case: Case, cotangent: Any) -> Any:
        wrt = tuple(case.arguments[k] for k in self.names)
        if not self.has_results:
            found = grad(_differentiable(output), wrt, cotangent)
            return found[0] if isinstance(self.wrt, str) else found
        results = output if isinstance(output, tuple) else (output,)
        floats = _floats_in(output)
        seeds = cotangents(np.asarray(cotangent), [e.shape for e in floats])
        parts = [
            grad(e, wrt, x.astype(e.dtype)) for e, x in zip(floats, seeds, strict=True)
        ]
        totals = [reduce(ops.plus, shares) for shares in zip(*parts, strict=True)]
        for total in totals:
            total._set(_is_a_gradient=True)
        return *results, *totals

    def expression(self, arguments: Arguments) -> Any:
        case = self.forward_case(arguments)
        return self.of(case.expression, case, arguments[self.cotangent])

    def draw(self, d: Drawer) -> Arguments:
        has_data = any(d.is_pinned(name) for name in ("dtype", *self.forward.operands))
        if not (has_data or self.forward.is_custom):
            d.fixing(dtype=d.dtype(FLOATS))
        arguments = self.forward.draw(d)
        for name in () if self.forward.is_custom else self.names:
            x: Any = arguments.get(name)
            d.require(
                hasattr(x, "ndim") and is_float(dtype_of(x)), f"{name} must hold floats"
            )
        floats = _floats_in(self.forward_case(arguments).expression)
        d.require(bool(floats), f"{self.forward.name} must give floats")
        output = max(floats, key=lambda e: e.size)
        return arguments | {self.cotangent: self._drawn_cotangent(d, output)}

    def _drawn_cotangent(self, d: Drawer, output: Exp) -> Data:
        given = d.given(self.cotangent)
        if given is None and not d.scenario.theme and d.chance(_ORDINARY_SHARE):
            return layers.ordinary(d, output.shape, output.dtype)
        if given is not None and d.may_crop and given.shape != output.shape:
            return np.array(given[tuple(map(slice, output.shape))], order="C")
        if given is not None:
            return d.fitted(self.cotangent, output.shape, output.dtype)
        return d.finished(_moderated(d.array(output.shape, output.dtype)))

    def slips(self, case: Case) -> Iterator[Convention]:
        """Yield the mistakes of each node, and then the forward pass's own."""
        forward = self.forward_case(case.arguments)
        output, cotangent = forward.expression, case.arguments[self.cotangent]
        if isinstance(output, tuple):
            return
        right = self.of(output, forward, cotangent)
        roots = right if isinstance(right, tuple) else (right,)
        nodes = dict.fromkeys(postorder(output), True)
        nodes = {n: False for root in roots for n in postorder(root)} | nodes

        def differentiated(build: Callable[[], Exp]) -> Any:
            wrong = build()
            read = {base_of(n) for n in postorder(wrong) if isinstance(n, Tensor)}
            if not read.issuperset(forward.arguments[name] for name in self.names):
                raise ValueError("it was built from a copy, and has no gradient")
            return self.of(wrong, forward, cotangent)

        def with_other(node: Exp, build: Callable[[], Exp]) -> Any:
            if nodes[node]:
                return differentiated(lambda: replaced(output, {node: build()}))
            wrong = tuple(replaced(root, {node: build()}) for root in roots)
            return wrong if isinstance(right, tuple) else wrong[0]

        for node in nodes:
            for cause, build in (
                *gradient_slips(node),
                *(slips_of(node) if nodes[node] else ()),
            ):
                yield cause, partial(with_other, node, build)
        for conventions in self.forward.conventions:
            for cause, build in conventions(forward):
                words = getattr(cause, "in_gradient", cause)
                yield words, partial(differentiated, build)


def cotangents(drawn: Any, shapes: Sequence[Shape]) -> list[Any]:
    """Give each of several results a part of one cotangent, in any library's array.

    It has the shape of the largest, and the others take its first or last elements.
    """
    flat, parts = drawn.reshape(-1), []
    for place, shape in enumerate(shapes):
        size = math.prod(shape)
        start = (len(flat) - size) * (place % 2)
        parts.append(flat[start : start + size].reshape(shape))
    return parts


def _moderated(cotangent: Array) -> Array:
    """Cap the finite elements, or the order of factors would decide on overflow."""
    most = normal_range(accumulator(cotangent.dtype))[1] ** 0.25
    values = cotangent.astype(np.float64)
    return np.where(np.isinf(values), values, values.clip(-most, most)).astype(
        cotangent.dtype
    )


def _floats_in(output: Any) -> list[Exp]:
    results = output if isinstance(output, tuple) else (output,)
    return [e for e in results if is_float(e.dtype)]


def _differentiable(output: Any) -> Exp:
    """Return the result that has a gradient, such as the values beside some indices."""
    return (_floats_in(output) or output)[0] if isinstance(output, tuple) else output
