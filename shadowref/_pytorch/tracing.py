"""Catching each operator that PyTorch code calls, through PyTorch's dispatcher.

The code runs on *stand-ins*: tensors with a shape and a dtype, but no elements. For
each operator PyTorch works out the result's shape and dtype, and so checks the call.
The table builds its expression. An operator that the table lacks is *decomposed*, by
PyTorch, into simpler ones.
"""

from collections.abc import Callable
from typing import Any

import torch
from torch._decomp import decomposition_table
from torch.nn.attention.bias import CausalBias
from torch.overrides import TorchFunctionMode
from torch.utils._python_dispatch import TorchDispatchMode, _disable_current_modes
from torch.utils._pytree import tree_leaves, tree_map, tree_map_only

import shadowref as sr
from shadowref._pytorch.arguments import by_name, for_entry
from shadowref._pytorch.layers import WithWrites, dtype_of
from shadowref._pytorch.operators import OPERATORS
from shadowref._pytorch.stand_in import StandIn, unfollowed
from shadowref.core import Exp
from shadowref.core.call import in_dtype
from shadowref.core.dtypes import is_float
from shadowref.core.graph import postorder

_COMPOSITE = torch._C.DispatchKey.CompositeImplicitAutograd
_META = torch.device("meta")
_INDEXING = "index", "_unsafe_index", "index_put"
_NOT_IN_PLACE = {"__ilshift__": "__lshift__", "__irshift__": "__rshift__"}


def stand_in(value: Exp, *, is_constant: bool = False) -> StandIn:
    """Return a contiguous tensor that stands for an expression."""
    meta = torch.empty(
        value.shape, dtype=getattr(torch, value.dtype.name), device=_META
    )
    return StandIn.of(meta, value, is_constant)


class Constants(TorchFunctionMode):
    """Swaps each real tensor, such as a module's weight, for a stand-in."""

    def __init__(self) -> None:
        super().__init__()
        self._by_id: dict[int, tuple[torch.Tensor, StandIn]] = {}
        #: As of the user's latest call. Inside one, PyTorch may turn gradients off.
        self.is_grad_enabled = True

    def swapped(self, values: Any) -> Any:
        return tree_map_only(torch.Tensor, self._stand_in_for, values)

    def _stand_in_for(self, tensor: torch.Tensor) -> StandIn:
        if isinstance(tensor, StandIn):
            return tensor
        if id(tensor) not in self._by_id:
            with _disable_current_modes():
                # A copy, so that further training of the module changes no case.
                copy = _plain(tensor).detach().to("cpu", copy=True).contiguous()
                self._by_id[id(tensor)] = (
                    tensor,
                    stand_in(sr.Tensor(copy), is_constant=True),
                )
        return self._by_id[id(tensor)][1]

    def __torch_function__(
        self, func: Any, types: Any, args: Any = (), kwargs: Any = None
    ) -> Any:
        self.is_grad_enabled = torch.is_grad_enabled()
        if getattr(func, "__name__", None) == "__set__":
            _refuse_to_set(func.__self__.__name__)
        return func(*self.swapped(args), **self.swapped(kwargs or {}))


def _plain(tensor: torch.Tensor) -> torch.Tensor:
    """The elements of a subclass need not be what it stands for."""
    if isinstance(tensor, CausalBias):
        return tensor._materialize()
    if type(tensor) not in (torch.Tensor, torch.nn.Parameter):
        kind = type(tensor).__name__
        raise NotImplementedError(
            f"from_torch: shadowref has no counterpart of {kind}."
        )
    if tensor.layout != torch.strided or tensor.is_quantized or tensor.is_complex():
        raise NotImplementedError(
            f"from_torch: shadowref has no {tensor.layout} tensor of {tensor.dtype}."
        )
    return tensor


def _refuse_to_set(attribute: str) -> None:
    """No operator is dispatched for ``x.data = y``, so it would be lost."""
    if attribute != "requires_grad":
        raise NotImplementedError(
            f"from_torch: shadowref has no counterpart of assigning to .{attribute}. "
            "Give the new tensor a name, or write x[...] = y."
        )


class Replay(TorchDispatchMode):
    """Turns each operator of one call into an expression."""

    def __init__(self, constants: Constants) -> None:
        super().__init__()
        self._constants = constants
        self._being_decomposed: list[Any] = []

    def __torch_dispatch__(
        self, func: Any, types: Any, args: Any = (), kwargs: Any = None
    ) -> Any:
        # `Constants` is still on if the call, as `from_numpy` does, went around it.
        with torch._C.DisableTorchFunction():
            return self._replayed(func, *self._constants.swapped((args, kwargs or {})))

    def _replayed(self, func: Any, args: Any, kwargs: Any) -> Any:
        name = func.overloadpacket.__name__ if func.namespace == "aten" else ""
        if not _tensors_in(args, kwargs):  # a factory, such as arange
            return self._really_run(func, args, kwargs)
        if name == "detach_" and _are_constant(args):  # the end of torch.tensor
            return args[0]
        if name == "detach":
            return args[0].detached()
        if func is torch.ops.aten.view.dtype and args[0].dtype != args[1]:
            return args[0].reinterpreted(func(args[0].meta, args[1]))
        if name in _INDEXING:
            args = args[0], self._without_known_masks(args[1]), *args[2:]
        if func is torch.ops.aten.where.default:  # which is nonzero, by another name
            return self._decomposed(func, args, kwargs)
        if name == "as_strided":
            args[0].refuse_if_reinterpreted("as_strided of")
            return _strided_view(
                func(args[0].meta, *args[1:], **kwargs), args[0].memory
            )
        if name in OPERATORS and not func._schema.is_mutable:
            is_followed = self._constants.is_grad_enabled
            result = _from_the_table(OPERATORS[name], func, args, kwargs, is_followed)
            if result is not NotImplemented:
                return result
        elif name.endswith("_") and torch.Tag.inplace_view not in func.tags:
            plain = getattr(torch.ops.aten, _NOT_IN_PLACE.get(name, name[:-1]), None)
            if plain and isinstance(args[0], StandIn) and not _is_random(func):
                _described(
                    func, args, kwargs
                )  # which refuses a result that does not fit
                with self:
                    args[0].write(plain(*args, **kwargs))
                return args[0]
        return self._decomposed(func, args, kwargs)

    def _without_known_masks(self, indices: list[Any]) -> list[Any]:
        """Replace each mask that integers decide by the positions that it picks."""
        parts: list[Any] = []
        for x in indices:
            is_known = (
                x is not None and x.dtype == torch.bool and x.ndim and _are_exact(x)
            )
            with self:
                parts += x.nonzero().unbind(1) if is_known else [x]
        return parts

    def _decomposed(self, func: Any, args: Any, kwargs: Any) -> Any:
        if func.has_kernel_for_dispatch_key(_COMPOSITE):
            rule = func.decompose
        elif func in decomposition_table and not _reads_elements(func):
            rule = decomposition_table[func]
        else:
            rule = None
        if rule is None or func in self._being_decomposed:
            return self._really_run(func, args, kwargs)
        self._being_decomposed.append(func)
        try:
            with self:
                result = rule(*args, **kwargs)
        finally:
            self._being_decomposed.pop()
        return (
            self._really_run(func, args, kwargs) if result is NotImplemented else result
        )

    def _really_run(self, func: Any, args: Any, kwargs: Any) -> Any:
        """PyTorch may compute a constant, or read integers to find a shape."""
        is_known = (_are_exact if _reads_elements(func) else _are_constant)(
            args, kwargs
        )
        if not is_known or _is_random(func) or func._schema.is_mutable:
            raise self._no_counterpart(func)
        args, kwargs = tree_map_only(
            StandIn, lambda x: torch.from_dlpack(x.read().eval()), (args, kwargs)
        )
        return self._constants.swapped(func(*args, **kwargs))

    def _no_counterpart(self, func: Any) -> NotImplementedError:
        outer = [*self._being_decomposed, func][0]
        message = f"from_torch: shadowref has no counterpart of {outer.overloadpacket}"
        if func is not outer:
            message += f", which needs {func.overloadpacket}"
        if any(argument.is_out for argument in outer._schema.arguments):
            message += " with out="
        elif _is_random(func):
            message += ". It is random. For dropout, call module.eval() first"
        elif _reads_elements(func):
            message += ". No branch or shape may depend on floats: use torch.where"
        return NotImplementedError(f"{message}.")


def _is_random(func: Any) -> bool:
    return torch.Tag.nondeterministic_seeded in func.tags


def _reads_elements(func: Any) -> bool:
    return bool(
        {torch.Tag.data_dependent_output, torch.Tag.dynamic_output_shape} & {*func.tags}
    )


def _tensors_in(*values: Any) -> list[StandIn]:
    return [x for x in tree_leaves(values) if isinstance(x, StandIn)]


def _are_constant(*values: Any) -> bool:
    return all(x.memory.is_constant for x in _tensors_in(*values))


def _are_exact(*values: Any) -> bool:
    """Tell whether no rounding bears on the elements, as none does on given lengths."""
    tensors = [x for x in _tensors_in(*values) if not x.memory.is_constant]
    return not any(is_float(e.dtype) for x in tensors for e in postorder(x.read()))


def _strided_view(meta: torch.Tensor, memory: Any) -> StandIn:
    step = memory.strided(meta)
    return StandIn.of(meta, step(memory.value), False).viewing(memory, (step,))


def _from_the_table(
    entry: Callable[..., Any], func: Any, args: Any, kwargs: Any, is_followed: bool
) -> Any:
    if _reads_elements(func) and any(
        x.dtype == torch.bool for x in _tensors_in(args[1:])
    ):
        return NotImplemented  # x[mask]
    meta, given = _described(func, args, kwargs), by_name(func, args, kwargs)
    try:
        (first, *rest), keywords = for_entry(entry, func, given, meta)
        value = entry(meta, first, *rest, **keywords)
        for one in tree_leaves(meta):
            dtype_of(one)
    except (TypeError, ValueError) as error:  # though PyTorch has accepted the call
        words = str(error).removeprefix("from_torch: ")
        raise NotImplementedError(f"from_torch: {func}: {words}") from error
    if isinstance(value, WithWrites):
        for name, new in value.writes.items():
            given[name].write(StandIn.of(given[name].meta, new, False))
        value = value.result
    if value is NotImplemented:
        return NotImplemented
    if not is_followed:
        cause = "code under torch.no_grad() or in a torch.autograd.Function"
        value = tree_map_only(Exp, lambda e: unfollowed(e, cause), value)
    is_constant = _are_constant(args, kwargs)
    if is_constant and isinstance(value, Exp) and not meta.is_floating_point():
        value = in_dtype(value, dtype_of(meta)).eval()  # an index or a mask is exact
    result = tree_map(lambda one, e: StandIn.of(one, e, is_constant), meta, value)
    if func.is_view and torch._C._is_alias_of(meta, args[0].meta):
        steps = (*args[0].steps, lambda x: entry(meta, x, *rest, **keywords))
        result.viewing(args[0].memory, steps)
    return result


def _described(func: Any, args: Any, kwargs: Any) -> Any:
    """Have PyTorch check a call, and work out the layout of its result."""
    args, kwargs = tree_map_only(StandIn, lambda x: x.meta, (args, kwargs))
    args, kwargs = tree_map_only(torch.device, lambda _: _META, (args, kwargs))
    return func(*args, **kwargs)
