"""The option ``grad``: running a kernel under its own library's autograd."""

import inspect
from collections.abc import Callable, Sequence
from importlib import import_module
from typing import Any

from shadowref.casekit.backward import BackwardSpec, cotangents
from shadowref.testing._running.signature import name_of


def differentiated(
    function: Callable[..., Any], spec: BackwardSpec, library: str, names: Sequence[str]
) -> Callable[..., Any]:
    """Return a kernel that gives what ``spec`` does. ``function`` takes ``names``."""
    wrt = (spec.wrt,) if isinstance(spec.wrt, str) else spec.wrt
    with_gradients = _with_jax if library == "jax" else _with_torch

    def kernel(**arguments: Any) -> Any:
        cotangent = arguments.pop(str(spec.cotangent))

        def forward(*variables: Any) -> Sequence[Any]:
            found = function(**arguments | dict(zip(wrt, variables, strict=True)))
            return found if isinstance(found, tuple | list) else [found]

        variables = [arguments[name] for name in wrt]
        results, gradients = with_gradients(forward, variables, cotangent)
        if spec.has_results:
            return *results, *gradients
        return gradients[0] if isinstance(spec.wrt, str) else tuple(gradients)

    keywords = dict.fromkeys([*names, str(spec.cotangent)])
    named = [inspect.Parameter(k, inspect.Parameter.KEYWORD_ONLY) for k in keywords]
    vars(kernel)["__signature__"] = inspect.Signature(named)
    kernel.__name__ = name_of(function)
    return kernel


def _with_torch(forward: Any, values: list[Any], cotangent: Any) -> tuple[Any, Any]:
    torch = import_module("torch")
    variables = [x.detach().requires_grad_() for x in values]
    with torch.enable_grad():
        results = forward(*variables)
    floats = [x for x in results if x.is_floating_point()]
    seeds = cotangents(cotangent, [x.shape for x in floats])
    # A result that was cut off from autograd adds nothing, and so shows as wrong.
    pairs = [(x, g) for x, g in zip(floats, seeds, strict=True) if x.requires_grad]
    if not pairs:
        return results, list(map(torch.zeros_like, values))
    outputs, seeds = [x for x, _ in pairs], [g.to(x.dtype) for x, g in pairs]
    found = torch.autograd.grad(outputs, variables, seeds, materialize_grads=True)
    return results, found


def _with_jax(forward: Any, values: list[Any], cotangent: Any) -> tuple[Any, Any]:
    jax = import_module("jax")

    def split(*variables: Any) -> tuple[list[Any], Any]:
        results = forward(*variables)
        is_float = [jax.numpy.issubdtype(x.dtype, jax.numpy.floating) for x in results]
        return [x for x, keep in zip(results, is_float, strict=True) if keep], results

    floats, pull_back, results = jax.vjp(split, *values, has_aux=True)
    seeds = cotangents(cotangent, [x.shape for x in floats])
    pairs = zip(floats, seeds, strict=True)
    return results, pull_back([seed.astype(x.dtype) for x, seed in pairs])
