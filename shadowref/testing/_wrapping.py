"""The options ``grad`` and ``bound``, which wrap the implementation and the spec."""

import sys
from collections.abc import Callable
from dataclasses import dataclass, field, replace
from importlib import import_module
from typing import Any

from shadowref.casekit.backward import BackwardSpec, backward_spec
from shadowref.casekit.drawing.options import one_of
from shadowref.casekit.specs import Arguments, Spec, custom_spec
from shadowref.testing._domain.derived import checked_wrt
from shadowref.testing._running.differentiating import differentiated
from shadowref.testing._running.judging import Judge
from shadowref.testing._running.signature import called_with
from shadowref.testing._running.standard import Standard

#: What a measured run draws by default. Overflow and NaN leave nothing to measure.
MEASURABLE: Arguments = {"values": "finite", "magnitude": 100}


@dataclass
class Wrapped:
    """What to run and to compare it with, beside what the user gave."""

    impl: Callable[..., Any]
    spec: Spec
    given: tuple[Callable[..., Any], Spec]
    options: Arguments = field(default_factory=dict)

    @property
    def is_measured(self) -> bool:
        """Whether the bounds are measured."""
        return self.options.get("bound") == "measured"

    def make_known_to(self, judge: Judge) -> None:
        """Have a failure's script spell the call as the user did."""
        judge.unwrapped = self.given
        judge.options |= self.options

    def notes(self) -> list[str]:
        """Say which of the results are gradients."""
        if "grad" not in self.options:
            return []
        names = self.options["grad"]
        which = (
            "result is the gradient" if len(names) == 1 else "results are the gradients"
        )
        return [f"The last {which} with respect to {', '.join(names)}."]


def wrapped(impl: Callable[..., Any], spec: Spec, options: Arguments) -> Wrapped:
    """Take the two options out of ``options``. A spec's own argument stays there."""
    grad, bound = (
        None if name in spec.parameters else options.pop(name, None)
        for name in ("grad", "bound")
    )
    one_of("bound", bound, None, "rigorous", "measured")
    found = Wrapped(impl, spec, (impl, spec))
    if grad is not None:
        found.options["grad"] = wrt = checked_wrt("grad", spec, grad)
        found.spec = backward = backward_spec(spec, wrt, has_results=True)
        names = called_with(impl, spec, options)
        _check_differentiable(wrt, names, options)
        found.impl = differentiated(impl, backward, options["convert"], names)
    if bound == "measured":
        found.options["bound"] = bound
        found.spec = _measured(found.spec, options)
    return found


def _check_differentiable(
    wrt: tuple[str, ...], names: list[str], options: Arguments
) -> None:
    if missing := [name for name in wrt if name not in names]:
        raise TypeError(f"grad: the implementation does not take {missing[0]}")
    if "out" in names or options.get("inplace"):
        raise TypeError("grad: the implementation must return its result")
    loaded = [name for name in ("torch", "jax") if name in sys.modules]
    if "convert" not in options and len(loaded) == 1:
        options["convert"] = loaded[0]
    if options.get("convert") not in ("torch", "torch:cuda", "jax"):
        raise TypeError("grad needs an autograd: pass convert='torch' or convert='jax'")


def _measured(spec: Spec, options: Arguments) -> Spec:
    function = getattr(spec.function, "_torch_function", None)
    if function is None:
        raise TypeError(
            "bound='measured' needs a PyTorch reference: pass from_torch(function)"
        )
    if options.get("accumulate") is not None:
        raise TypeError(
            "measured bounds cannot allow for accumulate=. Leave it out if the sums "
            "are in float32, and otherwise pass bound='rigorous'."
        )
    formats: Arguments = {
        name: options.get(name) for name in ("precision", "intermediates")
    }
    rules = replace(Standard(**formats).rules, open_ties=options.get("ties") == "any")
    reference = import_module("shadowref._pytorch.measuring").Reference
    if not isinstance(spec, BackwardSpec):
        return replace(
            spec,
            build=custom_spec(
                reference(spec.function, function, rules), spec.name
            ).build,
        )
    backward = differentiated(function, spec, "torch", list(spec.forward.parameters))
    outer = backward_spec(_measured(spec.forward, options), spec.wrt, spec.has_results)
    build = custom_spec(reference(spec.build, backward, rules), spec.name).build
    return replace(outer, build=build, conventions=())
