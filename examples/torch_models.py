"""The networks of ``resnet``, ``gpt2`` and ``llama`` in PyTorch.

Run ``python -m examples.torch_models`` to compare the two libraries' logits on the
pretrained weights.
"""

import argparse
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional

import shadowref as sr
from examples import gpt2, llama, resnet
from examples.checkpoints import Checkpoint

Weights = dict[str, np.ndarray]
Tensors = dict[str, Tensor]

TOLERANCE = 1e-3
CACHED_STEPS = 8


def to_torch(weights: Weights) -> Tensors:
    """Share the arrays' memory. A benchmark can do this once, ahead of its loop."""
    return {name: torch.as_tensor(array) for name, array in weights.items()}


def conv_norm(w: Tensors, conv: str, norm: str, x: Tensor, stride: int = 1) -> Tensor:
    filters = w[f"{conv}.weight"]
    x = functional.conv2d(x, filters, stride=stride, padding=filters.shape[-1] // 2)
    parts = ("running_mean", "running_var", "weight", "bias")
    return functional.batch_norm(x, *(w[f"{norm}.{part}"] for part in parts))


def block(w: Tensors, name: str, x: Tensor, stride: int) -> Tensor:
    y = conv_norm(w, f"{name}.conv1", f"{name}.bn1", x, stride).relu_()
    y = conv_norm(w, f"{name}.conv2", f"{name}.bn2", y)
    if stride > 1:
        x = conv_norm(w, f"{name}.downsample.0", f"{name}.downsample.1", x, stride)
    return y.add_(x).relu_()


def resnet_logits(weights: Weights | Tensors, images: np.ndarray | Tensor) -> Tensor:
    w = to_torch(weights)
    x = conv_norm(w, "conv1", "bn1", torch.as_tensor(images), stride=2).relu_()
    x = functional.max_pool2d(x, 3, 2, padding=1)
    for stage in range(1, resnet.STAGES + 1):
        for n in range(resnet.BLOCKS_PER_STAGE):
            x = block(w, f"layer{stage}.{n}", x, 2 if stage > 1 and n == 0 else 1)
    features = functional.adaptive_avg_pool2d(x, 1).flatten(1)
    return functional.linear(features, w["fc.weight"], w["fc.bias"])


class GPT2:
    """As ``gpt2.GPT2``: each call extends the cache, and returns its tokens' logits."""

    def __init__(self, weights: Weights, heads: int = gpt2.HEADS) -> None:
        tensors = to_torch(weights)
        self.w = {k.removeprefix("transformer."): v for k, v in tensors.items()}
        self.heads = heads
        positions, width = self.w["wpe.weight"].shape
        self.layers = sum(name.endswith("ln_1.weight") for name in self.w)
        # With a batch axis, since PyTorch's fused attention takes only four axes.
        shape = (self.layers, 1, heads, positions, width // heads)
        self.keys, self.values = torch.zeros(shape), torch.zeros(shape)
        self.length = 0

    def __call__(self, tokens: Sequence[int] | Tensor, first: int = 0) -> Tensor:
        """PyTorch is not lazy, so it must be told the ``first`` token to score."""
        new = slice(self.length, self.length + len(tokens))
        x = self.w["wte.weight"][torch.as_tensor(tokens)] + self.w["wpe.weight"][new]
        for layer in range(self.layers):
            x = self.feed_forward(layer, self.attend(layer, x, new))
        self.length = new.stop
        return functional.linear(self.norm("ln_f", x[first:]), self.w["wte.weight"])

    def attend(self, layer: int, x: Tensor, new: slice) -> Tensor:
        qkv = self.linear(f"h.{layer}.attn.c_attn", self.norm(f"h.{layer}.ln_1", x))
        q, k, v = qkv.view(1, len(x), 3, self.heads, -1).permute(2, 0, 3, 1, 4)
        keys = self.extended(self.keys[layer], k, new)
        values = self.extended(self.values[layer], v, new)
        # is_causal aligns to the upper left, which suits only an empty cache.
        is_first, mask = new.start == 0, None
        if not is_first and len(x) > 1:
            mask = torch.ones(len(x), new.stop, dtype=torch.bool).tril(new.start)
        mixed = functional.scaled_dot_product_attention(
            q, keys, values, mask, is_causal=is_first
        )
        mixed = mixed.transpose(1, 2).reshape(x.shape)
        return x + self.linear(f"h.{layer}.attn.c_proj", mixed)

    def extended(self, cache: Tensor, latest: Tensor, new: slice) -> Tensor:
        if torch.onnx.is_in_onnx_export():  # ONNX cannot write in place
            return torch.cat([cache[:, :, : new.start], latest], 2)
        cache[:, :, new] = latest
        return cache[:, :, : new.stop]

    def feed_forward(self, layer: int, x: Tensor) -> Tensor:
        hidden = self.linear(f"h.{layer}.mlp.c_fc", self.norm(f"h.{layer}.ln_2", x))
        hidden = functional.gelu(hidden, approximate="tanh")
        return x + self.linear(f"h.{layer}.mlp.c_proj", hidden)

    def linear(self, name: str, x: Tensor) -> Tensor:
        return torch.addmm(self.w[f"{name}.bias"], x, self.w[f"{name}.weight"])

    def norm(self, name: str, x: Tensor) -> Tensor:
        weight, bias = self.w[f"{name}.weight"], self.w[f"{name}.bias"]
        return functional.layer_norm(x, weight.shape, weight, bias)


def llama_logits(
    config: dict[str, Any], weights: Weights, tokens: Sequence[int]
) -> Tensor:
    """Score what follows each token, in float32 and with no cache."""
    w = to_torch({name: x.astype(np.float32) for name, x in weights.items()})
    x, heads = w["model.embed_tokens.weight"][tokens], config["num_attention_heads"]
    depth = config.get("head_dim") or x.shape[1] // heads
    speeds = config["rope_theta"] ** -(torch.arange(0, depth, 2) / depth)
    angles = torch.outer(torch.arange(len(x)), speeds).repeat(1, 2)

    def norm(name: str, x: Tensor) -> Tensor:
        weight = w[f"model.{name}.weight"]
        return functional.rms_norm(x, weight.shape, weight, config["rms_norm_eps"])

    def linear(n: int, name: str, x: Tensor) -> Tensor:
        return x @ w[f"model.layers.{n}.{name}_proj.weight"].T

    def turned(x: Tensor) -> Tensor:
        first, second = x.chunk(2, -1)
        return x * angles.cos() + torch.cat([-second, first], -1) * angles.sin()

    for n in range(config["num_hidden_layers"]):
        h = norm(f"layers.{n}.input_layernorm", x)
        q, k, v = (
            linear(n, f"self_attn.{name}", h).view(len(x), -1, depth).transpose(0, 1)
            for name in "qkv"
        )
        mixed = functional.scaled_dot_product_attention(
            turned(q), turned(k), v, is_causal=True, enable_gqa=True
        )
        x = x + linear(n, "self_attn.o", mixed.transpose(0, 1).flatten(1))
        h = norm(f"layers.{n}.post_attention_layernorm", x)
        h = functional.silu(linear(n, "mlp.gate", h)) * linear(n, "mlp.up", h)
        x = x + linear(n, "mlp.down", h)
    return norm("norm", x) @ w.get("lm_head.weight", w["model.embed_tokens.weight"]).T


def llama_difference(
    config: dict[str, Any],
    weights: Weights,
    tokens: Sequence[int],
    format: str = "float32",
) -> float:
    """Give the greatest difference, over a prompt and then some cached steps."""
    model = llama.Llama(config, weights.items(), format, len(tokens))
    parts = np.split(
        np.arange(len(tokens)), range(len(tokens) - CACHED_STEPS, len(tokens))
    )
    step = sr.compile(model.logits)
    ours = [step(np.take(tokens, places), places).numpy() for places in parts]
    expected = llama_logits(config, weights, tokens)[-len(parts) :]
    return float(np.abs(ours - expected.numpy()).max())


def resnet_difference(weights: Weights, images: np.ndarray) -> float:
    ours, theirs = resnet.logits(weights, images), resnet_logits(weights, images)
    return float(np.abs(ours.numpy() - theirs.numpy()).max())


def gpt2_differences(
    weights: Weights, tokens: Sequence[int], heads: int = gpt2.HEADS
) -> list[float]:
    """Give the greatest difference on the prompt, and then on each cached step."""
    ours, theirs = gpt2.GPT2(weights, heads), GPT2(weights, heads)
    differences = []
    for _ in range(1 + CACHED_STEPS):
        expected = theirs(tokens).numpy()
        differences.append(float(np.abs(ours(tokens).numpy() - expected).max()))
        tokens = [int(expected[-1].argmax())]
    return differences


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--resnet-weights", type=Path, metavar="FOLDER")
    parser.add_argument("--gpt2-weights", type=Path, metavar="FOLDER")
    parser.add_argument("--llama-weights", type=Path, metavar="FOLDER")
    args = parser.parse_args()
    files = Checkpoint(gpt2.MODEL, args.gpt2_weights)
    tokens = files.tokenizer().encode(gpt2.PROMPT).ids
    prompt, *steps = gpt2_differences(dict(files.weights()), tokens)
    weights = dict(Checkpoint(resnet.MODEL, args.resnet_weights).weights())
    files = Checkpoint(llama.MODEL, args.llama_weights)
    chat = files.tokenizer().encode(llama.CHAT.format(llama.QUESTION)).ids
    differences = {
        "ResNet-18": resnet_difference(weights, resnet.load_images()),
        "GPT-2, the prompt": prompt,
        f"GPT-2, {CACHED_STEPS} cached steps": np.max(steps),  # max() may skip a NaN
        "Llama": llama_difference(files.config({}), dict(files.weights()), chat),
    }
    for name, difference in differences.items():
        print(f"{name}: logits differ by at most {difference:.1e}")
    if not all(difference <= TOLERANCE for difference in differences.values()):
        raise SystemExit(f"a difference is above {TOLERANCE}")


def convnet_step(
    x: Tensor, labels: Tensor, weights: list[Tensor], rate: float
) -> Tensor:
    """Do as ``train_convnet.step`` does."""
    with torch.enable_grad():
        leaves = [w.detach().requires_grad_() for w in weights]
        *blocks, dense, bias = leaves
        for filters, scale, shift in blocks[:3], blocks[3:]:
            x = functional.conv2d(x, filters, padding=1)
            x = functional.batch_norm(x, None, None, scale, shift, training=True)
            x = functional.max_pool2d(x.relu_(), 2)
        loss = functional.cross_entropy(
            functional.linear(x.flatten(1), dense, bias), labels
        )
        gradients = torch.autograd.grad(loss, leaves)
    torch._foreach_add_(weights, gradients, alpha=-rate)  # as torch.optim.SGD can
    return loss.detach()


if __name__ == "__main__":
    main()
