"""``TorchSpec``: a PyTorch function, callable on arrays and expressions."""

import inspect
import re
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any

import numpy as np
import torch

from shadowref._pytorch.stand_in import StandIn
from shadowref._pytorch.tracing import Constants, Replay, stand_in
from shadowref.core import Exp
from shadowref.core.call import as_exp


class TorchSpec:
    """What :func:`shadowref.testing.from_torch` returns."""

    def __init__(self, function: Callable[..., Any]) -> None:
        if not callable(function) or isinstance(function, type):
            raise TypeError(
                f"from_torch: {function!r} is not a function or a module's instance"
            )
        self._torch_function = function
        self.__name__ = getattr(function, "__name__", type(function).__name__)
        self.__signature__ = self._signature()

    def _signature(self) -> inspect.Signature:
        advice = "Wrap it in a lambda that names each argument."
        try:
            found = inspect.signature(
                getattr(self._torch_function, "forward", self._torch_function)
            )
        except ValueError:
            raise TypeError(
                f"from_torch: {self.__name__} has no signature. {advice}"
            ) from None
        starred = inspect.Parameter.VAR_POSITIONAL, inspect.Parameter.VAR_KEYWORD
        named = [p for p in found.parameters.values() if p.kind not in starred]
        if not named or any(p.kind is p.POSITIONAL_ONLY for p in named):
            raise TypeError(f"from_torch: {self.__name__} takes no keywords. {advice}")
        return inspect.Signature(named)

    def __call__(self, *args: Any, **kwargs: Any) -> Any:
        given = self.__signature__.bind(*args, **kwargs).arguments
        # Without autograd, operators such as `linear` arrive whole and not in pieces.
        # Gradients are enabled only so that a `no_grad` inside can be seen.
        with (
            torch.inference_mode(),
            torch.enable_grad(),
            restored(self._torch_function),
        ):
            stand_ins = {
                name: stand_in(as_exp(x)) if isinstance(x, Exp | np.ndarray) else x
                for name, x in given.items()
            }
            with _no_subclasses(), Constants() as constants, Replay(constants):
                result = self._torch_function(**stand_ins)
            several = isinstance(result, tuple | list)
            results_in(result, f"from_torch: {self.__name__}")
            result = constants.swapped(result)
        return tuple(x.read() for x in result) if several else result.read()

    def __repr__(self) -> str:
        return f"from_torch({self.__name__})"


def results_in(result: Any, function: str) -> list[torch.Tensor]:
    """List a function's results, which must be one tensor or several."""
    items = list(result) if isinstance(result, tuple | list) else [result]
    for item in items:
        if not torch.is_tensor(item):
            raise TypeError(
                f"{function} must return tensors only, not {type(item).__name__}. Pick "
                "them out with a lambda."
            )
    return items


@contextmanager
def not_random(function: str) -> Iterator[None]:
    """Refuse a function that draws from PyTorch's generator inside the block."""
    state = torch.get_rng_state()
    yield
    if not torch.equal(state, torch.get_rng_state()):
        raise TypeError(f"{function} is random. For dropout, call .eval().")


@contextmanager
def _no_subclasses() -> Iterator[None]:
    """PyTorch cannot turn a stand-in into an instance of another class."""
    try:
        yield
    except RuntimeError as error:
        if not (found := re.match(r"Creating a new Tensor subclass (\w+)", str(error))):
            raise
        raise NotImplementedError(
            f"from_torch: a {found[1]} cannot be made inside the function. Make it "
            "outside, or use a plain tensor."
        ) from None


@contextmanager
def restored(function: Callable[..., Any]) -> Iterator[None]:
    """Undo what modules assign to themselves, or they would keep stand-ins.

    What something else has put back since, as ``functional_call`` does, is left alone.
    """
    before: dict[int, tuple[dict[str, Any], dict[str, Any]]] = {}
    after: dict[int, dict[str, Any]] = {}

    def note_before(root: Any, *_: Any) -> None:
        for state in _states_of(root):
            before.setdefault(id(state), (state, dict(state)))

    def note_after(root: Any, *_: Any) -> None:
        after.update((id(state), dict(state)) for state in _states_of(root))

    owner, hooks = getattr(function, "__self__", function), torch.nn.modules.module
    note_before(owner)
    try:
        with (
            hooks.register_module_forward_pre_hook(note_before),
            hooks.register_module_forward_hook(note_after, always_call=True),
        ):
            yield
    finally:
        note_after(owner)
        for key, (state, items) in before.items():
            left = after.get(key, state)
            kept = {k: x for k, x in state.items() if _is_replaced(x, left.get(k, x))}
            state.clear()
            state.update(items | kept)


def _states_of(root: Any) -> Iterator[dict[str, Any]]:
    for module in root.modules() if isinstance(root, torch.nn.Module) else ():
        yield from (vars(module), module._parameters, module._buffers)


def _is_replaced(now: Any, left: Any) -> bool:
    return now is not left and not isinstance(now, StandIn)
