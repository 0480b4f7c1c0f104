"""Depthwise and pointwise layers, shaped as MobileNetV2, in two libraries."""

from collections.abc import Callable
from typing import Any

import numpy as np

#: For each stage: the expansion, the channels, the blocks, and the first one's stride.
_STAGES = [
    *[(1, 16, 1, 1), (6, 24, 2, 2), (6, 32, 3, 2), (6, 64, 4, 2)],
    *[(6, 96, 3, 1), (6, 160, 3, 2), (6, 320, 1, 1)],
]
_STEM, _FEATURES = 32, 1280
#: Its batch norms are folded into the biases, as an exported model's are.
Weights = dict[str, Any]
Layer = Callable[..., Any]


def _network(layer: Layer, x: Any) -> Any:
    """``layer(x, name, inputs, outputs, size, stride, groups, clips)`` convolves."""
    x, inputs = layer(x, "stem", 3, _STEM, 3, 2, 1, True), _STEM
    for stage, (expansion, outputs, blocks, first) in enumerate(_STAGES):
        for block in range(blocks):
            name, wide = f"{stage}.{block}", inputs * expansion
            stride, y = 1 if block else first, x
            if expansion > 1:
                y = layer(y, f"{name}.expand", inputs, wide, 1, 1, 1, True)
            y = layer(y, f"{name}.depthwise", wide, wide, 3, stride, wide, True)
            y = layer(y, f"{name}.project", wide, outputs, 1, 1, 1, False)
            x, inputs = x + y if block else y, outputs
    return layer(x, "head", inputs, _FEATURES, 1, 1, 1, True).mean((2, 3))


def random_weights(rng: np.random.Generator) -> Weights:
    """Draw weights that keep their inputs' scale."""
    weights = {}

    def draw(x: Any, name: str, inputs: int, outputs: int, *rest: Any) -> Any:
        size, _, groups, _ = rest
        filters = rng.standard_normal((outputs, inputs // groups, size, size), "f")
        weights[f"{name}.weight"] = filters * filters[0].size ** -0.5
        weights[f"{name}.bias"] = rng.random(outputs, np.float32)
        return x

    _network(draw, np.zeros((1, 1, 1, 1)))
    return weights


def features(conv: Layer, clip: Layer, weights: Weights, images: Any) -> Any:
    """Run it with one library's convolution and clipping."""

    def layer(x: Any, name: str, *rest: Any) -> Any:
        _, _, size, stride, groups, clips = rest
        given = weights[f"{name}.weight"], weights[f"{name}.bias"]
        y = conv(x, *given, stride=stride, padding=size // 2, groups=groups)
        return clip(y) if clips else y

    return _network(layer, images)
