"""Running a PyTorch reference in float64, and again at the kernel's precision."""

import inspect
import operator
from collections.abc import Callable, Iterator
from contextlib import ExitStack, suppress
from functools import cache, partial
from typing import Any

import numpy as np
import torch
from torch.nn.attention import SDPBackend, sdpa_kernel
from torch.overrides import TorchFunctionMode
from torch.utils._python_dispatch import TorchDispatchMode

from shadowref._pytorch.spec import not_random, restored, results_in
from shadowref.casekit.bounds.bounded import Array, Bounded
from shadowref.casekit.bounds.measured import Measured, measured_bound
from shadowref.casekit.bounds.rules import PRECISIONS, Rules
from shadowref.core import Exp, ShapeError, Tensor, dtypes, trees

#: So many runs give a first bound. A result that breaks it is judged on more.
_FEW_RUNS, _MANY_RUNS = 3, 24
#: A kernel may scale a product after rounding it, where PyTorch scales the factors.
_HEADROOM = 64
#: A sum in another order is commonly off by up to so many roundings.
_SUMMING = 16
_CASTS = {"float", "half", "bfloat16"}
#: The operators whose sums a kernel takes in an order of its own.
_PRODUCTS = {
    *("mm", "bmm", "addmm", "baddbmm", "addbmm", "mv", "addmv", "dot"),
    *("convolution", "convolution_backward"),
    "_scaled_dot_product_flash_attention_for_cpu",
}


class _OnCopies(TorchFunctionMode):
    """Gives each tensor from outside a copy on the CPU, so that no module changes."""

    def __init__(self, arguments: dict[str, Any]) -> None:
        super().__init__()
        #: By ``id``: each tensor from outside, and its copy.
        self._copies: dict[int, tuple[torch.Tensor, torch.Tensor]] = {}
        self._mark = object()
        _mapped(self._owned, arguments)

    def _owned(self, tensor: torch.Tensor) -> torch.Tensor:
        vars(tensor)["_made_in"] = self._mark
        return tensor

    def _swapped(self, tensor: torch.Tensor) -> torch.Tensor:
        if vars(tensor).get("_made_in") is self._mark:
            return tensor
        if id(tensor) not in self._copies:
            copy = self._converted(tensor.to("cpu", copy=True))
            self._copies[id(tensor)] = tensor, self._owned(copy)
        return self._copies[id(tensor)][1]

    def _converted(self, tensor: torch.Tensor) -> torch.Tensor:
        return tensor

    def _call(self, func: Any, args: Any, kwargs: Any) -> Any:
        return func(*args, **kwargs)

    def __torch_function__(
        self, func: Any, types: Any, args: Any = (), kwargs: Any = None
    ) -> Any:
        given = _mapped(self._swapped, (args, kwargs or {}))
        return _mapped(self._owned, self._call(func, *given))


class _InFloat64(_OnCopies):
    """Makes every float a float64, whatever dtype the code asks for."""

    def _converted(self, tensor: torch.Tensor) -> torch.Tensor:
        return tensor.double() if tensor.is_floating_point() else tensor

    def _call(self, func: Any, args: Any, kwargs: Any) -> Any:
        if getattr(func, "__name__", "") in _CASTS:
            func = torch.Tensor.double
        args, kwargs = _mapped(_widened, (args, kwargs), torch.dtype)
        return _changed(self._converted, func(*args, **kwargs))


class _Rounding(TorchDispatchMode):
    """Rounds as the options allow. With ``rng``, each product rounds a little anew.

    It works below autograd, where it sees the products inside layers and gradients.
    """

    def __init__(self, rules: Rules, rng: Any) -> None:
        super().__init__()
        self._rules, self._rng = rules, rng

    def __torch_dispatch__(
        self, func: Any, types: Any, args: Any = (), kwargs: Any = None
    ) -> Any:
        rules, is_product = self._rules, func.overloadpacket.__name__ in _PRODUCTS
        if is_product and rules.precision:
            cut = partial(_truncated, bits=PRECISIONS[rules.precision].bits)
            args = _changed(cut, args)
        result = func(*args, **kwargs or {})
        is_fresh = not (func.is_view or func._schema.is_mutable)
        if is_fresh and rules.intermediates is not None:
            narrow = getattr(torch, rules.intermediates.name)
            result = _changed(
                partial(_narrowed, to=narrow, overflows=is_product), result
            )
        if is_product and self._rng is not None:
            result = _changed(partial(_jittered, rng=self._rng, rules=rules), result)
        return result


def _mapped(change: Callable[[Any], Any], tree: Any, kind: type = torch.Tensor) -> Any:
    """Change the leaves of one kind, several times as fast as PyTorch's own walk."""
    if isinstance(tree, kind):
        return change(tree)
    if not isinstance(tree, tuple | list | dict):
        return tree
    old = list(tree.values() if isinstance(tree, dict) else tree)
    new = [_mapped(change, item, kind) for item in old]
    return tree if all(map(operator.is_, old, new)) else trees.rebuilt(tree, new)


def _changed(change: Callable[[torch.Tensor], torch.Tensor], tree: Any) -> Any:
    return _mapped(lambda x: change(x) if x.is_floating_point() else x, tree)


def _widened(dtype: torch.dtype) -> torch.dtype:
    return torch.float64 if dtype.is_floating_point else dtype


def _truncated(x: torch.Tensor, bits: int) -> torch.Tensor:
    fraction, exponent = torch.frexp(x.double())
    return torch.ldexp(torch.trunc(fraction * 2**bits), exponent - bits).to(x.dtype)


def _narrowed(x: torch.Tensor, to: torch.dtype, overflows: bool) -> torch.Tensor:
    rounded = x.to(to).to(x.dtype)
    if overflows:
        return rounded.where((x * _HEADROOM).to(to).isfinite(), x * np.inf)
    return rounded.where(rounded.isfinite(), x)


def _jittered(x: torch.Tensor, rng: np.random.Generator, rules: Rules) -> torch.Tensor:
    """Move elements as rounding might have. Zeros move only where ties must end."""
    noise = torch.as_tensor(rng.uniform(-0.5, 0.5, tuple(x.shape)))
    summing = torch.finfo(torch.promote_types(x.dtype, torch.float32)).eps * _SUMMING
    width = max(torch.finfo(x.dtype).eps, summing)
    moved = (x.double() * (1 + width * noise)).to(x.dtype)
    if rules.open_ties:
        return moved.nextafter((noise * np.inf).to(x.dtype)).where(x.isfinite(), x)
    return moved


def _nearby(x: torch.Tensor, rng: np.random.Generator, rules: Rules) -> torch.Tensor:
    """Jitter an operand within its own range. A mask of 0 and 1 stays as it is."""
    if rules.open_ties:
        return _jittered(x, rng, rules)
    if ((x == 0) | (x == 1)).all():
        return x
    return _jittered(x, rng, rules).clamp(min(x.min(), 0), max(x.max(), 0))


class Reference:
    """A spec whose results are PyTorch's own. ``like`` has its signature."""

    def __init__(self, like: Any, function: Callable[..., Any], rules: Rules) -> None:
        self.__signature__ = inspect.signature(like)
        self._torch_function, self._rules = function, rules

    def __call__(self, **arguments: Any) -> Any:
        first, several = self._first_run(arguments)
        truths = self._run(arguments, in_float64=True)[0]

        @cache
        def samples(count: int) -> list[list[Array]]:
            return [first, *self._further_runs(arguments, count - 1)]

        def bound(place: int, count: int) -> Bounded:
            refined = cache(partial(bound, place, _MANY_RUNS))
            own = [
                x[place] for x in samples(count) if x[place].shape == first[place].shape
            ]
            unit = self._unit(own[0].dtype, arguments)
            return measured_bound(
                truths[place], own, unit, refined if count < _MANY_RUNS else None
            )

        nodes = tuple(Measured.of(bound(n, _FEW_RUNS)) for n in range(len(first)))
        return nodes if several else nodes[0]

    def _first_run(self, arguments: dict[str, Any]) -> tuple[list[Array], bool]:
        """PyTorch refuses shapes that do not fit with a ``RuntimeError``."""
        try:
            with not_random("the reference"):
                return self._run(arguments)
        except RuntimeError as error:
            raise ShapeError(f"the reference raised: {error}") from error

    def _further_runs(
        self, arguments: dict[str, Any], count: int
    ) -> Iterator[list[Array]]:
        for seed in range(count):
            with suppress(RuntimeError, ShapeError):  # an operand has left its domain
                yield self._run(arguments, rng=np.random.default_rng(seed))[0]

    def _unit(self, dtype: Any, arguments: dict[str, Any]) -> float:
        """Return the relative error of the coarsest rounding that a kernel may make."""
        rules, operands = (
            self._rules,
            [x for x in arguments.values() if isinstance(x, Exp)],
        )
        used = [dtype, rules.intermediates, *(x.dtype for x in operands)]
        floats = [one for one in used if one is not None and dtypes.is_float(one)]
        bits = [dtypes.float_format(one).bits for one in floats]
        bits += [PRECISIONS[rules.precision].bits] if rules.precision else []
        return 2.0 ** -min(bits, default=np.inf)

    def _run(
        self, arguments: dict[str, Any], *, in_float64: bool = False, rng: Any = None
    ) -> tuple[list[Array], bool]:
        """Return the results, and whether they came as a tuple."""

        def converted(value: Any) -> Any:
            if not isinstance(value, Exp):
                return value
            x = torch.from_dlpack(value.copy())
            if not x.is_floating_point():
                return x
            x = x.double() if in_float64 else x
            return x if rng is None else _nearby(x, rng, self._rules)

        given = {name: converted(value) for name, value in arguments.items()}
        with torch.no_grad(), restored(self._torch_function), ExitStack() as modes:
            modes.enter_context((_InFloat64 if in_float64 else _OnCopies)(given))
            if not in_float64 and self._rules.is_coarse:  # attention, step by step
                modes.enter_context(sdpa_kernel(SDPBackend.MATH))
            if not in_float64 and (self._rules.is_coarse or rng is not None):
                modes.enter_context(_Rounding(self._rules, rng))
            result = self._torch_function(**given)
        tensors = results_in(result, "the reference")
        arrays = [np.array(Tensor(x.detach().contiguous()).numpy()) for x in tensors]
        return arrays, isinstance(result, tuple | list)
