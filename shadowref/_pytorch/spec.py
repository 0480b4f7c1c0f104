"""``TorchSpec``: a PyTorch function, callable on arrays and expressions."""

import inspect
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any

import numpy as np
import torch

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
            _restored(self._torch_function),
        ):
            stand_ins = {
                name: stand_in(as_exp(x)) if isinstance(x, Exp | np.ndarray) else x
                for name, x in given.items()
            }
            with Constants() as constants, Replay(constants):
                result = self._torch_function(**stand_ins)
            several = isinstance(result, tuple | list)
            for item in result if several else [result]:
                if not torch.is_tensor(item):
                    raise TypeError(
                        f"from_torch: {self.__name__} must return tensors only, not "
                        f"{type(item).__name__}. Pick them out with a lambda."
                    )
            result = constants.swapped(result)
        return tuple(x.read() for x in result) if several else result.read()

    def __repr__(self) -> str:
        return f"from_torch({self.__name__})"


@contextmanager
def _restored(function: Callable[..., Any]) -> Iterator[None]:
    """Undo what modules assign to themselves, or they would keep stand-ins."""
    before: dict[int, tuple[dict[str, Any], dict[str, Any]]] = {}

    def remember(root: Any, *_: Any) -> None:
        for module in root.modules() if isinstance(root, torch.nn.Module) else ():
            for state in vars(module), module._parameters, module._buffers:
                before.setdefault(id(state), (state, dict(state)))

    remember(getattr(function, "__self__", function))
    try:
        with torch.nn.modules.module.register_module_forward_pre_hook(remember):
            yield
    finally:
        for state, items in before.values():
            state.clear()
            state.update(items)
