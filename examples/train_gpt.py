"""Train a small GPT on the text of these docs, and then sample from it.

Run ``python -m examples.train_gpt``. A *token* is one byte. A whole step is compiled
once: drawing a batch, dropout, the gradients, clipping, the schedule and AdamW.
"""

import argparse
import math
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

import shadowref as sr
from shadowref import op

Weights = dict[str, Any]

VOCABULARY, HEADS = 256, 4
PEAK_RATE, WARM_UP, BETAS, DECAY, EPSILON = 3e-3, 30, (0.9, 0.99), 0.1, 1e-8
MAX_NORM, TOP_K = 1.0, 5
#: Each step has this many seeds to itself: one for its batch, and one for each dropout.
SEEDS = 64


class Settings(NamedTuple):
    layers: int = 2
    width: int = 128
    context: int = 64
    batch: int = 16
    steps: int = 1000
    dropout: float = 0.1


def random_weights(s: Settings) -> Weights:
    shapes = {"tokens": (VOCABULARY, s.width), "positions": (s.context, s.width)}
    gains = ["norm"]
    for n in range(s.layers):
        shapes[f"{n}.qkv"] = s.width, 3 * s.width
        shapes[f"{n}.out"] = s.width, s.width
        shapes[f"{n}.up"] = s.width, 4 * s.width
        shapes[f"{n}.down"] = 4 * s.width, s.width
        gains += [f"{n}.norm1", f"{n}.norm2"]
    drawn = map(sr.random.normal, range(len(shapes)), shapes.values())
    matrices = {name: (0.02 * e).eval() for name, e in zip(shapes, drawn, strict=True)}
    return matrices | {name: sr.ones(s.width, "float32") for name in gains}


def logits(w: Weights, x: Any, attend: Callable[..., Any], drop: Any) -> sr.Exp:
    """``attend(layer, q, k, v)`` mixes the tokens, and ``drop(x, n)`` is dropout."""
    for n in range(sum(name.endswith("qkv") for name in w)):
        qkv = sr.layer_norm(x, w[f"{n}.norm1"]) @ w[f"{n}.qkv"]
        heads = qkv.reshape(*x.shape[:2], 3 * HEADS, -1).swapaxes(1, 2)
        mixed = attend(n, *sr.split(heads, 3, axis=1)).swapaxes(1, 2).reshape(x.shape)
        x = x + drop(mixed @ w[f"{n}.out"], 2 * n)
        hidden = op.gelu(sr.layer_norm(x, w[f"{n}.norm2"]) @ w[f"{n}.up"])
        x = x + drop(hidden @ w[f"{n}.down"], 2 * n + 1)
    return sr.einsum("btd,vd->btv", sr.layer_norm(x, w["norm"]), w["tokens"])


def batch_of(s: Settings, text: Any, seed: Any) -> Any:
    starts = sr.random.bits(seed, (s.batch, 1)) % (len(text) - s.context)
    return text[starts + sr.arange(s.context + 1)].eval()


def step(s: Settings, text: Any, w: Weights, moments: Weights, count: Any) -> Any:
    """Move the weights, and return the loss before that. ``count`` counts the steps."""
    count += 1
    tokens = batch_of(s, text, count * SEEDS)
    scores = logits(
        w,
        w["tokens"][tokens[:, :-1]] + w["positions"],
        lambda _, q, k, v: sr.attention(q, k, v, causal=True),
        lambda x, n: sr.dropout(x, s.dropout, count * SEEDS + 1 + n),
    )
    loss = sr.cross_entropy(scores, tokens[:, 1:]).mean()
    value, gradients = sr.evaluate(loss, sr.grad(loss, list(w.values())))
    norm = op.sqrt(sum((g * g).sum() for g in gradients))
    t = count.astype("float32")
    # The rate rises in a line, and then falls as a cosine.
    rate = PEAK_RATE * op.minimum(t / WARM_UP, (1 + op.cos(math.pi * t / s.steps)) / 2)
    clip, rate, *unbiased = sr.evaluate(
        op.minimum(MAX_NORM / (norm + 1e-6), 1), rate, *(1 / (1 - b**t) for b in BETAS)
    )
    for (name, weight), gradient in zip(w.items(), gradients, strict=True):
        mean, square = moments[name]
        mean += (1 - BETAS[0]) * (clip * gradient - mean)
        square += (1 - BETAS[1]) * (op.square(clip * gradient) - square)
        move = mean * unbiased[0] / (op.sqrt(square * unbiased[1]) + EPSILON)
        weight -= rate * (move + DECAY * weight if weight.ndim > 1 else move)
    return value


def write_next(w: Weights, tokens: Any, cache: Any, at: Any) -> None:
    """Sample the tokens after position ``at``. As a tensor, it needs one recording."""

    def attend(layer: int, q: Any, k: Any, v: Any) -> sr.Exp:
        keys, values = cache[layer]
        keys[:, :, at], values[:, :, at] = k, v
        return sr.attention(q, keys, values, sr.arange(keys.shape[2]) <= at)

    x = w["tokens"][tokens[:, at]] + w["positions"][at]
    best, choices = sr.top_k(logits(w, x, attend, lambda x, _: x)[:, 0], TOP_K)
    # With this noise added, each is the largest as often as its softmax says.
    noise = -op.log(-op.log(sr.random.uniform(at, best.shape)))
    tokens[:, at + 1] = choices[sr.arange(len(best)), (best + noise).argmax(1)][:, None]
    at += 1


def sample(s: Settings, w: Weights, count: int) -> list[bytes]:
    """Return ``count`` texts that start a line, and fill the context."""
    tokens, at = sr.full((count, s.context + 1), ord("\n")), sr.Tensor([0])
    cache = sr.zeros((s.layers, 2, count, HEADS, s.context, s.width // HEADS), "f4")
    write = sr.compile(write_next)
    for _ in range(s.context):
        write(w, tokens, cache, at)
    return [bytes(row) for row in tokens[:, 1:].tolist()]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    for name, default in Settings._field_defaults.items():
        parser.add_argument(f"--{name}", type=type(default), default=default)
    s = Settings(**vars(parser.parse_args()))
    pages = sorted(Path(__file__).parents[1].glob("docs/*.md"))
    text = sr.Tensor(np.frombuffer(b"".join(map(Path.read_bytes, pages)), np.uint8))
    w, count, train = random_weights(s), sr.Tensor(0), sr.compile(partial(step, s))
    moments = {name: sr.zeros((2, *x.shape), x.dtype) for name, x in w.items()}
    for number in range(1, s.steps + 1):
        loss = train(text, w, moments, count)
        if number % 100 == 0 or number in (1, s.steps):
            print(f"step {number}, loss: {float(loss):.4f}")
    for line in sample(s, w, 5):
        print(repr(line.decode(errors="replace")))


if __name__ == "__main__":
    main()
