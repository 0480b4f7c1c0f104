"""``Pair``: the arguments of ``check_module``, in the form that ``check`` takes."""

import functools
from collections.abc import Callable, Mapping
from typing import Any

import numpy as np
import torch

from shadowref._pytorch import modules
from shadowref._pytorch.inputs import magnitude_for, pins_like
from shadowref._pytorch.probing import REFUSALS, Extent, Prober
from shadowref.core import ShapeError, Tensor

#: Kernels take a recurrence in chunks of so many steps.
_CHUNKS = (2, 8, 16, 32, 64, 128)


class Pair:
    """Two functions of the same named arguments, and what those may be."""

    def __init__(self, candidate: Any, reference: Any, inputs: Any, grad: Any) -> None:
        for role, module in ("candidate", candidate), ("reference", reference):
            if not callable(module) or isinstance(module, type):
                raise TypeError(
                    f"check_module: the {role} must be a function or a module's "
                    f"instance, not {module!r}"
                )
        given = _named(reference, inputs)
        self._is_on_gpu = any(getattr(x, "is_cuda", False) for x in given.values())
        examples = {
            k: x.detach().cpu() if torch.is_tensor(x) else x for k, x in given.items()
        }
        weights = modules.shared_weights(reference)
        learnt = [k for k, x in modules.state_of(reference).items() if x.requires_grad]
        self._wrt = _differentiated(grad, examples, learnt, weights)
        names = {k: modules.argument_name(k) for k in self._wrt if k not in examples}
        #: The weights that are arguments, so that they have gradients.
        self.variables = {name: weights[k] for k, name in names.items()}

        call = list(examples), isinstance(inputs, Mapping)
        function = modules.as_function(reference, *call, weights, names, "cpu")
        self.reference = _declining(function)
        pairs = modules.paired_names(candidate, reference)
        own = {k: weights[theirs] for k, theirs in pairs.items()}
        own_names = {k: names[theirs] for k, theirs in pairs.items() if theirs in names}
        self.candidate = modules.as_function(candidate, *call, own, own_names, None)

        self.prober = Prober(lambda **x: function(**x, **self.variables), examples)
        self.prober.check_the_examples()
        self.extents = self.prober.extents()

    def defaults(self) -> dict[str, Any]:
        """Return the pins and the options for ``check``."""
        options: dict[str, Any] = {
            "convert": "torch:cuda" if self._is_on_gpu else "torch",
            "values": "finite",
            "magnitude": magnitude_for(self.prober.examples),
        }
        if looped := list(filter(self.prober.loops_over, self.extents)):
            options["dims"] = {one.name: _few_steps(one) for one in looped}
        if self._wrt:
            names = [
                k if k in self.prober.examples else modules.argument_name(k)
                for k in self._wrt
            ]
            options["grad"] = tuple(names)
        return (
            options | pins_like(self.prober, self.extents) | self.arrays(self.variables)
        )

    @staticmethod
    def arrays(values: dict[str, Any]) -> dict[str, Any]:
        """Copy the tensors among some values into ndarrays."""
        tensors = {k: x for k, x in values.items() if torch.is_tensor(x)}
        return {k: np.array(Tensor(x.contiguous()).numpy()) for k, x in tensors.items()}


def _few_steps(one: Extent) -> list[int]:
    """A loop in Python is slow, so it goes no further than just past the example."""
    own = one.value_for(one.example)
    around = {n + step for n in (*_CHUNKS, own) for step in (-1, 0, 1)}
    return sorted(n for n in around if 0 < n <= max(own, _CHUNKS[3]) + 1)


def _declining(function: Callable[..., Any]) -> Callable[..., Any]:
    """A shape that the trials did not rule out may still be one that it refuses."""

    @functools.wraps(function)
    def reference(**arguments: Any) -> Any:
        try:
            return function(**arguments)
        except NotImplementedError:
            raise
        except REFUSALS as error:
            raise ShapeError(f"the reference raised: {error}") from error

    return reference


def _named(reference: Any, inputs: Any) -> dict[str, Any]:
    if not isinstance(inputs, Mapping):
        values = inputs if isinstance(inputs, list | tuple) else [inputs]
        inputs = dict(
            zip(modules.input_names(reference, len(values)), values, strict=True)
        )
    for name, value in inputs.items():
        holds_tensors = isinstance(value, list | tuple) and any(
            map(torch.is_tensor, value)
        )
        if holds_tensors or isinstance(value, np.ndarray | Mapping):
            raise TypeError(
                f"check_module: the input {name} is a {type(value).__name__}. Each "
                "must be one tensor, or a plain value such as a number."
            )
    if not any(map(torch.is_tensor, inputs.values())):
        raise TypeError("check_module: example_inputs holds no tensor")
    return dict(inputs)


def _differentiated(
    grad: Any, examples: dict[str, Any], learnt: list[str], weights: dict[str, Any]
) -> list[str]:
    floats = [
        k for k, x in examples.items() if torch.is_tensor(x) and x.is_floating_point()
    ]
    if grad is None or isinstance(grad, bool):
        return [*floats, *learnt] if grad else []
    names = [grad] if isinstance(grad, str) else list(grad)
    if unknown := [name for name in names if name not in (*floats, *weights)]:
        raise ValueError(
            f"check_module: grad names {unknown[0]!r}, which is none of "
            f"{', '.join([*floats, *learnt])}"
        )
    return names
