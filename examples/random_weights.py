"""Weights that are shaped like the pretrained ones, for tests and benchmarks."""

from collections.abc import Iterator
from typing import Any

import numpy as np

from examples.resnet import BLOCKS_PER_STAGE, Weights

RESNET_WIDTHS, CLASSES = (64, 128, 256, 512), 1000
MLP_EXPANSION = 4
#: How far random biases and norms stray from 0 and 1, so that a mix-up of them shows.
JITTER = 0.1


def normal(rng: np.random.Generator, shape: tuple[int, ...], fan_in: int) -> np.ndarray:
    """Draw weights whose sums of ``fan_in`` products keep their inputs' scale."""
    return rng.standard_normal(shape, np.float32) * fan_in**-0.5


def near(rng: np.random.Generator, centre: float, size: int) -> np.ndarray:
    return rng.uniform(centre - JITTER, centre + JITTER, size).astype(np.float32)


def resnet(rng: np.random.Generator) -> Weights:
    w: Weights = {}

    def add(conv: str, norm: str, inputs: int, outputs: int, side: int) -> None:
        shape = (outputs, inputs, side, side)
        w[f"{conv}.weight"] = normal(rng, shape, inputs * side * side)
        centres = {"weight": 1, "bias": 0, "running_mean": 0, "running_var": 1}
        w.update({f"{norm}.{k}": near(rng, v, outputs) for k, v in centres.items()})

    inputs = RESNET_WIDTHS[0]
    add("conv1", "bn1", 3, inputs, 7)
    for stage, width in enumerate(RESNET_WIDTHS, start=1):
        for n in range(BLOCKS_PER_STAGE):
            name = f"layer{stage}.{n}"
            add(f"{name}.conv1", f"{name}.bn1", inputs, width, 3)
            add(f"{name}.conv2", f"{name}.bn2", width, width, 3)
            if inputs != width:
                add(f"{name}.downsample.0", f"{name}.downsample.1", inputs, width, 1)
            inputs = width
    w["fc.weight"] = normal(rng, (CLASSES, inputs), inputs)
    w["fc.bias"] = near(rng, 0, CLASSES)
    return w


def gpt2(
    rng: np.random.Generator, layers: int, width: int, vocabulary: int, positions: int
) -> Weights:
    w = {
        "wte.weight": normal(rng, (vocabulary, width), width),
        "wpe.weight": normal(rng, (positions, width), width),
    }
    matrices = {
        "attn.c_attn": (width, 3 * width),
        "attn.c_proj": (width, width),
        "mlp.c_fc": (width, MLP_EXPANSION * width),
        "mlp.c_proj": (MLP_EXPANSION * width, width),
    }
    norms = ["ln_f"]
    for layer in range(layers):
        norms += [f"h.{layer}.ln_1", f"h.{layer}.ln_2"]
        for name, (inputs, outputs) in matrices.items():
            w[f"h.{layer}.{name}.weight"] = normal(rng, (inputs, outputs), inputs)
            w[f"h.{layer}.{name}.bias"] = near(rng, 0, outputs)
    for name in norms:
        w[f"{name}.weight"] = near(rng, 1, width)
        w[f"{name}.bias"] = near(rng, 0, width)
    return {f"transformer.{name}": array for name, array in w.items()}


def llama_config(
    layers: int, width: int, hidden: int, heads: int, key_heads: int, vocabulary: int
) -> dict[str, Any]:
    return {
        "model_type": "llama",
        "num_hidden_layers": layers,
        "hidden_size": width,
        "intermediate_size": hidden,
        "num_attention_heads": heads,
        "num_key_value_heads": key_heads,
        "vocab_size": vocabulary,
        "max_position_embeddings": 8192,
        "rms_norm_eps": 1e-5,
        "rope_theta": 1e4,
        "tie_word_embeddings": True,
    }


def llama(
    rng: np.random.Generator, config: dict[str, Any]
) -> Iterator[tuple[str, np.ndarray]]:
    """Yield each name and array, so that a large model is never held in float32."""
    width, hidden = config["hidden_size"], config["intermediate_size"]
    keys = width // config["num_attention_heads"] * config["num_key_value_heads"]
    matrices = {
        "self_attn.q": (width, width),
        "self_attn.k": (keys, width),
        "self_attn.v": (keys, width),
        "self_attn.o": (width, width),
        "mlp.gate": (hidden, width),
        "mlp.up": (hidden, width),
        "mlp.down": (width, hidden),
    }
    yield "model.embed_tokens.weight", normal(rng, (config["vocab_size"], width), width)
    yield "model.norm.weight", near(rng, 1, width)
    for layer in (f"model.layers.{n}" for n in range(config["num_hidden_layers"])):
        for name, shape in matrices.items():
            yield f"{layer}.{name}_proj.weight", normal(rng, shape, shape[1])
        for name in "input", "post_attention":
            yield f"{layer}.{name}_layernorm.weight", near(rng, 1, width)
