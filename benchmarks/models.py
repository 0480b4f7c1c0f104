"""The networks of ``examples/``, with random weights, beside PyTorch."""

from collections.abc import Callable
from functools import cache
from importlib import import_module
from typing import Any

import numpy as np

from benchmarks.workload import Workload, floats

#: distilgpt2's layers, width, vocabulary and positions.
_GPT2 = 6, 768, 50_257, 1024
_PROMPT = 200
#: So small that thousands of timed steps leave the work as it is.
_RATE = 1e-6


def _example(name: str) -> Any:
    return import_module(f"examples.{name}")


@cache
def _weights(model: str, wrap: Callable[..., Any]) -> dict[str, Any]:
    rng, made = np.random.default_rng(0), _example("random_weights")
    arrays = made.resnet(rng) if model == "resnet" else made.gpt2(rng, *_GPT2)
    return {name: wrap(array) for name, array in arrays.items()}


def resnet(batch: int) -> Workload:
    def ours(sr: Any, images: Any) -> Any:
        return _example("resnet").logits(_weights("resnet", sr.Tensor), images)

    def theirs(torch: Any, images: Any) -> Any:
        weights = _weights("resnet", torch.from_numpy)
        return _example("torch_models").resnet_logits(weights, images)

    inputs = floats((batch, 3, 224, 224))
    return Workload(
        f"ResNet-18, batch {batch}", inputs, {"shadowref": ours, "torch": theirs}
    )


@cache
def _primed(module: str, wrap: Callable[..., Any]) -> Any:
    """Return a model whose cache holds the prompt."""
    model = _example(module).GPT2(_weights("gpt2", wrap))
    model(list(range(_PROMPT)))
    return model


def gpt2(name: str, cached: int, tokens: int) -> Workload:
    def run(model: Any) -> Any:
        model.length = cached
        return model(list(range(cached, cached + tokens)))[-1]

    recipes = {
        "shadowref": lambda sr: run(_primed("gpt2", sr.Tensor)),
        "torch": lambda torch: run(_primed("torch_models", torch.from_numpy)),
    }
    return Workload(f"distilgpt2, {name}", lambda rng: [], recipes, replays=False)


def convnet(batch: int, side: int) -> Workload:
    def inputs(rng: np.random.Generator) -> list[Any]:
        images = rng.standard_normal((batch, 1, side, side), np.float32)
        weights = _example("train_convnet").random_weights(rng, side)
        return [images, rng.integers(10, size=batch), *weights]

    def recipe(step: tuple[str, str]) -> Callable[..., Any]:
        return lambda _, x, labels, *weights: getattr(_example(step[0]), step[1])(
            x, labels, list(weights), _RATE
        )

    recipes = {
        "shadowref": recipe(("train_convnet", "step")),
        "torch": recipe(("torch_models", "convnet_step")),
    }
    return Workload(
        f"a convnet's training step, {batch} images of {side}x{side}", inputs, recipes
    )


WORKLOADS = [
    resnet(1),
    resnet(6),
    gpt2(f"a prompt of {_PROMPT}", 0, _PROMPT),
    gpt2("one token after that", _PROMPT, 1),
    convnet(32, 8),
    convnet(64, 28),
    convnet(37, 27),
]
