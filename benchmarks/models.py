"""The networks of ``examples/``, with random weights, beside PyTorch."""

from collections.abc import Callable
from functools import partial
from importlib import import_module
from typing import Any

import numpy as np

from benchmarks import depthwise
from benchmarks.workload import Workload, floats

#: distilgpt2's layers, width, vocabulary and positions.
_GPT2 = 6, 768, 50_257, 1024
_PROMPT = 200
#: So small that thousands of timed steps leave the work as it is.
_RATE = 1e-6
_TOLERANCES = {"float32": 1e-4, "bfloat16": 0.05}
#: Each library's models. ``torch.compile`` follows a plain dict, but not a cached call.
_LOADED: dict[tuple[str, str], Any] = {}


def _example(name: str) -> Any:
    return import_module(f"examples.{name}")


def _note(dtype: str) -> str:
    return "" if dtype == "float32" else f", in {dtype}"


def _wrapped(
    arrays: dict[str, Any],
    library: str,
    is_constant: bool = True,
    dtype: str = "float32",
) -> dict[str, Any]:
    """Only shadowref takes ``dtype``. The peers stay in float32."""
    module = import_module(library)
    if library == "shadowref":
        arrays = {
            name: array.astype(dtype, copy=False) for name, array in arrays.items()
        }
    ours = "constant" if is_constant else "Tensor"
    wrap = getattr(module, "from_numpy" if library == "torch" else ours)
    return {name: wrap(array) for name, array in arrays.items()}


def _load_resnet(is_constant: bool, dtype: str, library: str) -> None:
    arrays = _example("random_weights").resnet(np.random.default_rng(0))
    is_torch = library == "torch"
    logits = (
        _example("torch_models").resnet_logits
        if is_torch
        else _example("resnet").logits
    )
    _LOADED["resnet", library] = partial(
        logits, _wrapped(arrays, library, is_constant, dtype)
    )


def _load_gpt2(dtype: str, library: str) -> None:
    """Make a model whose cache holds the prompt."""
    arrays = _example("random_weights").gpt2(np.random.default_rng(0), *_GPT2)
    example = _example("torch_models" if library == "torch" else "gpt2")
    _LOADED["gpt2", library] = model = example.GPT2(
        _wrapped(arrays, library, dtype=dtype)
    )
    model(list(range(_PROMPT)))


def resnet(
    batch: int, side: int = 224, *, is_constant: bool = True, dtype: str = "float32"
) -> Workload:
    def ours(sr: Any, images: Any) -> Any:
        return _LOADED["resnet", "shadowref"](images.astype(dtype)).astype("float32")

    def theirs(torch: Any, images: Any) -> Any:
        return _LOADED["resnet", "torch"](images)

    return Workload(
        f"ResNet-18, {batch} of {side}x{side}"
        + ", ordinary weights" * (not is_constant)
        + _note(dtype),
        floats((batch, 3, side, side)),
        {"shadowref": ours, "torch": theirs, "onnx": theirs},
        prepare=partial(_load_resnet, is_constant, dtype),
        tolerance=_TOLERANCES[dtype],
    )


def _load_depthwise(library: str) -> None:
    module = import_module(library)
    layers = (
        (module.nn.functional.conv2d, module.nn.functional.relu6)
        if library == "torch"
        else (module.conv, lambda x: x.clip(0, 6))
    )
    weights = _wrapped(depthwise.random_weights(np.random.default_rng(0)), library)
    _LOADED["depthwise", library] = partial(depthwise.features, *layers, weights)


def mobile(batch: int, side: int) -> Workload:
    def ours(sr: Any, images: Any) -> Any:
        return _LOADED["depthwise", "shadowref"](images)

    def theirs(torch: Any, images: Any) -> Any:
        return _LOADED["depthwise", "torch"](images)

    return Workload(
        f"a depthwise network, {batch} of {side}x{side}",
        floats((batch, 3, side, side)),
        {"shadowref": ours, "torch": theirs, "onnx": theirs},
        prepare=_load_depthwise,
    )


def gpt2(name: str, cached: int, count: int, dtype: str = "float32") -> Workload:
    """Both score only the last token, which is all that a generator needs."""

    def ours(sr: Any, tokens: Any) -> Any:
        model = _LOADED["gpt2", "shadowref"]
        model.length = cached
        return model(tokens)[-1].astype("float32")

    def theirs(torch: Any, tokens: Any) -> Any:
        model = _LOADED["gpt2", "torch"]
        model.length = cached
        return model(tokens, first=-1)[0]

    return Workload(
        f"distilgpt2, {name}{_note(dtype)}",
        lambda rng: [np.arange(cached, cached + count)],
        {"shadowref": ours, "torch": theirs, "onnx": theirs},
        prepare=partial(_load_gpt2, dtype),
        tolerance=_TOLERANCES[dtype],
    )


def convnet(batch: int, side: int) -> Workload:
    def inputs(rng: np.random.Generator) -> list[Any]:
        images = rng.standard_normal((batch, 1, side, side), np.float32)
        weights = _example("train_convnet").random_weights(rng, side)
        return [images, rng.integers(10, size=batch), *weights]

    steps: dict[str, Any] = {}

    def prepare(library: str) -> None:
        steps[library] = (
            _example("torch_models").convnet_step
            if library == "torch"
            else _example("train_convnet").step
        )

    def recipe(library: str) -> Callable[..., Any]:
        return lambda _, x, labels, *weights: steps[library](
            x, labels, list(weights), _RATE
        )

    recipes = {library: recipe(library) for library in ("shadowref", "torch")}
    return Workload(
        f"a convnet's training step, {batch} images of {side}x{side}",
        inputs,
        recipes,
        prepare=prepare,
    )


def small_gpt(**sizes: int) -> Workload:
    """PyTorch is spared the drawing of its batch."""

    def prepare(library: str) -> None:
        sr, ours = import_module("shadowref"), _example("train_gpt")
        s = ours.Settings(**sizes, steps=10**6)
        w = ours.random_weights(s)
        if library == "torch":
            trainer = _example("torch_gpt").Trainer(s, w)
            _LOADED["gpt", library] = lambda text: trainer.step(
                text[: s.batch * (s.context + 1)].view(s.batch, -1)
            )
            return
        moments = {name: sr.zeros((2, *x.shape), x.dtype) for name, x in w.items()}
        state = {"w": w, "moments": moments, "count": sr.Tensor(0)}
        _LOADED["gpt", library] = partial(ours.step, s, **state)

    def recipe(library: str) -> Callable[..., Any]:
        return lambda _, text: _LOADED["gpt", library](text)

    return Workload(
        "a GPT's training step, "
        + "{layers} layers of {width}, {batch}x{context} tokens".format(**sizes),
        lambda rng: [rng.integers(64, size=100_000)],
        {library: recipe(library) for library in ("shadowref", "torch")},
        prepare=prepare,
        compiles=False,
        tolerance=0.02,  # their batches and their dropout differ
    )


WORKLOADS = [
    resnet(1),
    resnet(6),
    resnet(3, 201),
    resnet(1, is_constant=False),
    mobile(1, 224),
    mobile(3, 171),
    gpt2(f"a prompt of {_PROMPT}", 0, _PROMPT),
    gpt2("one token after that", _PROMPT, 1),
    resnet(1, dtype="bfloat16"),
    resnet(3, 201, dtype="bfloat16"),
    gpt2(f"a prompt of {_PROMPT}", 0, _PROMPT, "bfloat16"),
    gpt2("one token after that", _PROMPT, 1, "bfloat16"),
    convnet(32, 8),
    convnet(64, 28),
    convnet(37, 27),
    small_gpt(layers=2, width=128, batch=16, context=64),
    small_gpt(layers=4, width=312, batch=7, context=201),
]
