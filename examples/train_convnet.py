"""One training step of a small convolutional network, compiled.

Run ``python -m examples.train_convnet``. It learns to tell noisy patterns apart, and
prints its loss as that falls. ``--device cuda`` trains on a GPU.
"""

import argparse
from itertools import pairwise
from typing import Any

import numpy as np

import shadowref as sr
from shadowref import op

CHANNELS, CLASSES = (1, 16, 32), 10


def random_weights(rng: np.random.Generator, side: int) -> list[np.ndarray]:
    """Return each block's filters, norm weight and norm bias, and the dense layer."""

    def normal(*shape: int) -> np.ndarray:
        return rng.normal(0, (2 / np.prod(shape[1:])) ** 0.5, shape)

    weights = []
    for channels, filters in pairwise(CHANNELS):
        weights += [
            normal(filters, channels, 3, 3),
            np.ones(filters),
            np.zeros(filters),
        ]
    weights += [normal(CLASSES, CHANNELS[-1] * (side // 4) ** 2), np.zeros(CLASSES)]
    return [array.astype(np.float32) for array in weights]


def step(x: Any, labels: Any, weights: list[Any], rate: float) -> sr.Tensor:
    """Move the weights against their gradients, and return the loss before that."""
    *blocks, dense, bias = weights
    for filters, scale, shift in blocks[:3], blocks[3:]:
        normalised = sr.batch_norm(sr.conv(x, filters, padding=1), scale, shift)
        x = sr.max_pool(op.relu(normalised), 2)
    loss = sr.cross_entropy(x.reshape(len(x), -1) @ dense.T + bias, labels).mean()
    value, gradients = sr.evaluate(loss, sr.grad(loss, weights))
    for w, gradient in zip(weights, gradients, strict=True):
        w -= rate * gradient
    return value


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--steps", type=int, default=20)
    parser.add_argument("--side", type=int, default=8, help="of an image, in pixels")
    parser.add_argument("--device", choices=["cpu", "cuda"], default="cpu")
    options, rng, train = (
        parser.parse_args(),
        np.random.default_rng(0),
        sr.compile(step),
    )
    weights = [
        sr.Tensor(w).to(options.device) for w in random_weights(rng, options.side)
    ]
    patterns = rng.standard_normal((CLASSES, 1, options.side, options.side))
    for number in range(options.steps):
        labels = rng.integers(CLASSES, size=32)
        images = rng.normal(patterns[labels]).astype(np.float32)
        batch = (sr.Tensor(array).to(options.device) for array in (images, labels))
        print(f"step {number}, loss: {float(train(*batch, weights, 0.05)):.6f}")


if __name__ == "__main__":
    main()
