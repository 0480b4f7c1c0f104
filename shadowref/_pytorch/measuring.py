"""Running a PyTorch reference in float64, and again at the kernel's precision."""

import contextlib
import inspect
import operator
from collections.abc import Callable, Iterator
from functools import cache, partial
from typing import Any

import numpy as np
import torch
from torch.overrides import TorchFunctionMode

from shadowref._pytorch.spec import restored, results_in
from shadowref.casekit.bounds.bounded import Array, Bounded
from shadowref.casekit.bounds.measured import Measured, measured_bound
from shadowref.casekit.bounds.rules import PRECISIONS, Rules
from shadowref.core import Exp, ShapeError, Tensor, dtypes, trees

#: So many runs give a first bound. A result that breaks it is judged on more.
_FEW_RUNS, _MANY_RUNS = 3, 24
_CASTS = {"float", "half", "bfloat16"}
#: The functions whose sums a kernel takes in an order of its own.
_PRODUCTS = {
    *("linear", "matmul", "__matmul__", "mm", "bmm", "addmm", "baddbmm", "einsum"),
    *(f"conv{kind}{n}d" for kind in ("", "_transpose") for n in (1, 2, 3)),
    "scaled_dot_product_attention",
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


class _Rounding(_OnCopies):
    """Rounds as the options allow. With ``rng``, each product rounds a little anew."""

    def __init__(self, arguments: Any, rules: Rules, rng: Any) -> None:
        super().__init__(arguments)
        self._rules, self._rng = rules, rng

    def _call(self, func: Any, args: Any, kwargs: Any) -> Any:
        rules, is_product = self._rules, getattr(func, "__name__", "") in _PRODUCTS
        if is_product and rules.precision:
            cut = partial(_truncated, bits=PRECISIONS[rules.precision].bits)
            args, kwargs = _changed(cut, (args, kwargs))
        result = func(*args, **kwargs)
        if is_product and rules.intermediates is not None:
            narrow = getattr(torch, rules.intermediates.name)
            result = _changed(lambda x: x.to(narrow).to(x.dtype), result)
        if is_product and self._rng is not None:
            result = _changed(partial(_jittered, rng=self._rng), result)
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
    fraction, exponent = torch.frexp(x.detach().double())
    cut = torch.ldexp(torch.trunc(fraction * 2**bits), exponent - bits).to(x.dtype)
    return x + (cut - x.detach()).nan_to_num(0)  # which keeps its gradient


def _jittered(x: torch.Tensor, rng: np.random.Generator) -> torch.Tensor:
    """Move some elements to the next float, up or down."""
    noise = torch.as_tensor(rng.uniform(-0.5, 0.5, tuple(x.shape)))
    return (x.double() * (1 + torch.finfo(x.dtype).eps * noise)).to(x.dtype)


def _nearby(x: torch.Tensor, rng: np.random.Generator) -> torch.Tensor:
    """Jitter an operand within its own range. A mask of 0 and 1 stays as it is."""
    if not x.is_floating_point() or ((x == 0) | (x == 1)).all():
        return x
    return _jittered(x, rng).clamp(min(x.min(), 0), max(x.max(), 0))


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
        state = torch.get_rng_state()
        try:
            found = self._run(arguments)
        except RuntimeError as error:
            raise ShapeError(f"the reference raised: {error}") from error
        if not torch.equal(state, torch.get_rng_state()):
            raise TypeError("the reference is random. For dropout, call module.eval()")
        return found

    def _further_runs(
        self, arguments: dict[str, Any], count: int
    ) -> Iterator[list[Array]]:
        for seed in range(count):
            with contextlib.suppress(
                RuntimeError, ShapeError
            ):  # an operand has left its domain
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
            x = x.double() if in_float64 and x.is_floating_point() else x
            return x if rng is None else _nearby(x, rng)

        given = {name: converted(value) for name, value in arguments.items()}
        mode = _InFloat64(given) if in_float64 else _Rounding(given, self._rules, rng)
        with torch.no_grad(), restored(self._torch_function), mode:
            result = self._torch_function(**given)
        tensors = results_in(result, "the reference")
        arrays = [np.array(Tensor(x.detach().contiguous()).numpy()) for x in tensors]
        return arrays, isinstance(result, tuple | list)
