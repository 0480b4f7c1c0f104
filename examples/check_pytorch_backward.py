"""Check the gradients that PyTorch's autograd gives for its CPU layers.

Run ``python -m examples.check_pytorch_backward``. docs/layers.md explains the options.
"""

import inspect
from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor

from examples.check_pytorch_layers import KERNELS, options_for
from shadowref import testing

#: The arguments that are differentiated, wherever a kernel has them.
INPUTS = ("src", "weight", "bias", "logits", "q", "k", "v")


def by_autograd(
    forward: Callable[..., Tensor], wrt: tuple[str, ...]
) -> Callable[..., Any]:
    """Return the backward kernel of ``forward``: its arguments, and ``grad``."""

    def backward(grad: Tensor, **arguments: Any) -> tuple[Tensor, ...]:
        inputs = {name: arguments[name].detach().requires_grad_() for name in wrt}
        return torch.autograd.grad(
            forward(**arguments | inputs), [*inputs.values()], grad
        )

    # `check` draws the arguments that a kernel's signature names.
    names = [*inspect.signature(forward).parameters, "grad"]
    named = [inspect.Parameter(name, inspect.Parameter.KEYWORD_ONLY) for name in names]
    vars(backward)["__signature__"] = inspect.Signature(named)
    return backward


def check_backward(name: str, dtype: str, **options: Any) -> testing.Report:
    torch.set_num_threads(1)  # on a busy machine, threads slow small cases down
    forward, spec = KERNELS[name]
    wrt = tuple(x for x in INPUTS if x in inspect.signature(forward).parameters)
    options = {"seed": 0, "convert": "torch"} | options_for(name, dtype) | options
    return testing.check(
        by_autograd(forward, wrt), testing.backward(spec, wrt), dtype=dtype, **options
    )


def main() -> None:
    for name in KERNELS:
        for dtype in ("float32", "float64"):
            report = check_backward(name, dtype)
            print(
                f"{name}, {dtype}: {report.examples} passed,",
                f"{report.unsupported} unsupported",
            )


if __name__ == "__main__":
    main()
