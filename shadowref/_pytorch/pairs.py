"""``Pair``: the arguments of ``check_module``, in the form that ``check`` takes."""

import functools
import inspect
import warnings
from collections.abc import Callable, Collection, Mapping
from typing import Any

import numpy as np
import torch
from torch.utils._pytree import tree_leaves

from shadowref._pytorch import modules
from shadowref._pytorch.inputs import magnitude_for, pins_like
from shadowref._pytorch.probing import REFUSALS, Extent, Prober
from shadowref.core import ShapeError, Tensor

#: Kernels take a recurrence in chunks of so many steps.
_CHUNKS = (2, 8, 16, 32, 64, 128)


class Pair:
    """Two functions of the same named arguments, and what those may be."""

    def __init__(
        self,
        candidate: Any,
        reference: Any,
        inputs: Any,
        grad: Any,
        taken: Collection[str],
    ) -> None:
        """An input whose name is ``taken`` by an option gets an underscore after it."""
        for role, module in ("candidate", candidate), ("reference", reference):
            if not callable(module) or isinstance(module, type):
                raise TypeError(
                    f"check_module: the {role} must be a function or a module's "
                    f"instance, not {module!r}"
                )
        given = _named(reference, inputs)
        self._is_on_gpu = any(getattr(x, "is_cuda", False) for x in given.values())
        self._keywords = list(given) if isinstance(inputs, Mapping) else None
        self._examples = examples = {
            k + "_" * (k in taken): x.detach().cpu() if torch.is_tensor(x) else x
            for k, x in given.items()
        }
        weights = modules.shared_weights(reference)
        learnt = [k for k, x in modules.state_of(reference).items() if x.requires_grad]
        self._wrt = _differentiated(grad, examples, learnt, weights)
        names = {k: modules.argument_name(k) for k in self._wrt if k not in examples}
        #: The weights that are arguments, so that they have gradients.
        self.variables = {name: weights[k] for k, name in names.items()}

        pairs = modules.paired_names(candidate, reference)
        own = {k: weights[theirs] for k, theirs in pairs.items()}
        own_names = {k: names[theirs] for k, theirs in pairs.items() if theirs in names}
        #: The candidate's tensors that the reference has no counterpart for.
        self.unpaired = [k for k in modules.own_tensors(candidate) if k not in pairs]
        self.keeps_statistics = (
            any("running_" in k for k in weights) and reference.training
        )
        self.attributes = modules.Attributes(candidate)

        run = modules.with_weights(reference, weights, names, "cpu")
        theirs = modules.Attributes(reference)
        has_state = self._find_side_effects(run, theirs)
        function = self._as_function(run, reference, theirs)
        self.reference = _declining(function)
        run = modules.with_weights(candidate, own, own_names, None)
        # What only the candidate keeps is a cache, and later calls must be right too.
        self.candidate = self._as_function(
            run, candidate, has_state and self.attributes
        )

        self.prober = Prober(lambda **x: function(**x, **self.variables), examples)
        self.prober.check_the_examples()
        self.extents = self.prober.extents()

    def _find_side_effects(self, run: Any, attributes: modules.Attributes) -> bool:
        """Find the inputs that the reference writes. Return whether it keeps state."""
        copies = {k: x.clone() for k, x in self._examples.items() if torch.is_tensor(x)}
        try:
            with torch.no_grad(), warnings.catch_warnings(action="ignore"):
                results = tree_leaves(
                    self._call(run, self._examples | copies | self.variables)
                )
        finally:
            has_state = attributes.restore()
        self._written = [k for k, x in copies.items() if x._version]
        #: Their new contents are further results, unless they are returned anyway.
        self.outputs = [
            k for k in self._written if all(copies[k] is not y for y in results)
        ]
        return has_state

    def _call(self, run: Any, arguments: dict[str, Any]) -> Any:
        values = [arguments[name] for name in self._examples]
        if self._keywords is None:
            return run(tuple(values), {}, arguments)
        return run((), dict(zip(self._keywords, values, strict=True)), arguments)

    def _as_function(self, run: Any, module: Any, restored: Any) -> Callable[..., Any]:
        """Return a function of named arguments, which gives a tensor or a tuple."""

        def function(**arguments: Any) -> Any:
            arguments |= {name: arguments[name].clone() for name in self._written}
            try:
                results = tree_leaves(self._call(run, arguments))
            finally:
                if restored:
                    restored.restore()
            results = [x for x in results if x is not None]
            results += [arguments[name] for name in self.outputs]
            return results[0] if len(results) == 1 else tuple(results)

        kind = inspect.Parameter.POSITIONAL_OR_KEYWORD
        named = [inspect.Parameter(k, kind) for k in (*self._examples, *self.variables)]
        vars(function)["__signature__"] = inspect.Signature(named)
        function.__name__ = getattr(module, "__name__", type(module).__name__)
        return function

    def defaults(self, has_reach: bool) -> dict[str, Any]:
        """Return the pins and the options for ``check``. See :func:`pins_like`."""
        options: dict[str, Any] = {
            "convert": "torch:cuda" if self._is_on_gpu else "torch",
            "values": "finite",
            "magnitude": magnitude_for(self._examples),
        }
        if looped := list(filter(self.prober.loops_over, self.extents)):
            options["dims"] = {one.name: _few_steps(one) for one in looped}
        if self._wrt:
            options["grad"] = tuple(
                k if k in self._examples else modules.argument_name(k)
                for k in self._wrt
            )
        pins = pins_like(self.prober, self.extents, has_reach)
        return options | pins | self.arrays(self.variables)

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
