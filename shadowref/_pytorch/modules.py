"""Calling two PyTorch modules in the same way, and with the same weights."""

import inspect
import keyword
import re
from collections.abc import Callable
from typing import Any

import torch
from torch.func import functional_call

#: How far weights that all start alike, as a norm's do, are spread around that value.
_SPREAD = 0.25


def input_names(reference: Any, count: int) -> list[str]:
    """Name the inputs as the reference does."""
    try:
        found = inspect.signature(getattr(reference, "forward", reference)).parameters
    except ValueError:  # a built-in function
        found = {}  # type: ignore[assignment]
    starred = inspect.Parameter.VAR_POSITIONAL, inspect.Parameter.VAR_KEYWORD
    names = [p.name for p in found.values() if p.kind not in starred][:count]
    return names + [f"input{place}" for place in range(len(names), count)]


def argument_name(weight: str) -> str:
    """Turn the name of a weight, such as ``0.bias``, into one that Python takes."""
    name = re.sub(r"\W", "_", weight)
    return name if name.isidentifier() and not keyword.iskeyword(name) else f"_{name}"


def state_of(module: Any) -> dict[str, torch.Tensor]:
    """Return the parameters and the saved buffers. A function has none."""
    if not isinstance(module, torch.nn.Module):
        return {}
    saved = module.state_dict(keep_vars=True)
    every = dict(module.named_parameters()) | dict(module.named_buffers())
    return {name: every[name] for name in saved if name in every}


def shared_weights(reference: Any) -> dict[str, torch.Tensor]:
    """Copy the reference's state. Spread a weight of all ones, which hides faults."""
    generator, found = torch.Generator().manual_seed(0), {}
    for name, tensor in state_of(reference).items():
        copy = tensor.detach().to("cpu", copy=True)
        is_learnt = isinstance(tensor, torch.nn.Parameter) or "running_" in name
        if is_learnt and copy.is_floating_point() and len(copy.unique()) == 1:
            noise = torch.rand(copy.shape, generator=generator) * 2 - 1
            copy = (copy + _SPREAD * (copy.abs().max() or 1) * noise).to(copy.dtype)
        found[name] = copy
    return found


def paired_names(candidate: Any, reference: Any) -> dict[str, str]:
    """Pair the candidate's weights with the reference's: by name, or else in order."""
    own, theirs = state_of(candidate), state_of(reference)
    pairs = {k: k for k, x in own.items() if k in theirs and x.shape == theirs[k].shape}
    left = [name for name in theirs if name not in pairs]
    for name, tensor in own.items():
        fitting = [k for k in left if theirs[k].shape == tensor.shape]
        fitting.sort(key=lambda k: k.rpartition(".")[2] != name.rpartition(".")[2])
        if name not in pairs and fitting:
            pairs[name] = fitting[0]
            left.remove(fitting[0])
    # A buffer may be a table or a mask, which only one of the two needs.
    lacking = [k for k in left if isinstance(theirs[k], torch.nn.Parameter)]
    if lacking:
        raise ValueError(
            f"check_module: the candidate has no weight for the reference's "
            f"{lacking[0]}, of shape {tuple(theirs[lacking[0]].shape)}."
        )
    return pairs


class _Holder(torch.nn.Module):
    """``functional_call`` refuses a scripted module, but not one that holds it."""

    def __init__(self, held: torch.nn.Module) -> None:
        super().__init__()
        self.held = held

    def forward(self, *args: Any, **kwargs: Any) -> Any:
        return self.held(*args, **kwargs)


def with_weights(
    module: Any,
    weights: dict[str, torch.Tensor],
    variables: dict[str, str],
    device: str | None,
) -> Callable[..., Any]:
    """Return ``run(args, kwargs, arguments)``, which calls ``module`` on other weights.

    ``variables`` maps some weights to the ``arguments`` that take their place. The
    others go to ``device``, or else to where the module's own are.
    """
    state = state_of(module)
    weights = {
        k: x.to(device or state[k].device, state[k].dtype) for k, x in weights.items()
    }

    def run(args: Any, kwargs: Any, arguments: dict[str, Any]) -> Any:
        if not state:
            return module(*args, **kwargs)
        # A batch norm writes to its buffers, and each call must find the same ones.
        own = {
            k: x if isinstance(state[k], torch.nn.Parameter) else x.clone()
            for k, x in weights.items()
        }
        own |= {k: arguments[name] for k, name in variables.items()}
        held = {f"held.{k}": x for k, x in own.items()}
        return functional_call(_Holder(module), held, args, kwargs)

    return run


def own_tensors(module: Any) -> list[str]:
    """Name the float tensors that a module holds, weights or not."""
    parts = module.named_modules() if isinstance(module, torch.nn.Module) else ()
    return [
        f"{path}.{name}".lstrip(".")
        for path, part in parts
        for name, x in [*vars(part).items(), *part.named_buffers(recurse=False)]
        if torch.is_tensor(x) and x.is_floating_point()
    ]


class Attributes:
    """What a module and its parts hold now, in attributes and in their containers."""

    def __init__(self, module: Any) -> None:
        parts = module.modules() if isinstance(module, torch.nn.Module) else ()
        holders = [x for part in parts for x in (vars(part), *vars(part).values())]
        self._saved = [(x, x.copy()) for x in holders if isinstance(x, dict | list)]

    def restore(self) -> bool:
        """Put it all back. Return whether any of it had been replaced."""
        changed = [(x, old) for x, old in self._saved if _ids(x) != _ids(old)]
        for holder, old in changed:
            holder.clear()
            (holder.update if isinstance(holder, dict) else holder.extend)(old)
        return bool(changed)


def _ids(holder: dict[Any, Any] | list[Any]) -> list[int]:
    return list(map(id, holder.values() if isinstance(holder, dict) else holder))
