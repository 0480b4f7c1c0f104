"""Continue a prompt with a pretrained GPT-2, every layer in shadowref.

Run ``python -m examples.gpt2 [PROMPT]``. It needs safetensors, tokenizers and
huggingface_hub.
"""

import argparse
from collections.abc import Iterator, Sequence
from itertools import islice
from pathlib import Path
from typing import Any

import numpy as np

import shadowref as sr
from examples.checkpoints import Checkpoint

Weights = dict[str, np.ndarray]

MODEL = "distilbert/distilgpt2"
HEADS = 12  # MODEL's. It is the one size that the weights' shapes do not show.
#: What config.json may say, beside the sizes.
IMPLEMENTED = {
    "activation_function": "gelu_new",
    "layer_norm_epsilon": 1e-5,
    "scale_attn_weights": True,
    "scale_attn_by_inverse_layer_idx": False,
    "add_cross_attention": False,
    "tie_word_embeddings": True,
}
PROMPT = "The best way to learn a new language is"
END_OF_TEXT = "<|endoftext|>"


class GPT2:
    """One sequence. Each call appends tokens to it, and returns their logits."""

    def __init__(self, weights: Weights, heads: int = HEADS) -> None:
        self.w = {k.removeprefix("transformer."): v for k, v in weights.items()}
        self.heads = heads
        self.positions, width = self.w["wpe.weight"].shape
        self.layers = sum(name.endswith("ln_1.weight") for name in self.w)
        # Room for every position, so that a step writes its own keys and copies none.
        shape = (self.layers, heads, self.positions, width // heads)
        dtype = self.w["wpe.weight"].dtype
        self.keys, self.values = (sr.Tensor.zeros(shape, dtype) for _ in range(2))
        self.length = 0

    def __call__(self, tokens: Sequence[int] | sr.Tensor) -> sr.Exp:
        """Extend the cache now, and return lazy ``(tokens, vocabulary)`` logits."""
        new = slice(self.length, self.length + len(tokens))
        if new.stop > self.positions:
            raise ValueError(f"the model holds at most {self.positions} tokens")
        x = sr.take(tokens, self.w["wte.weight"])
        x = x + self.w["wpe.weight"][new]
        for layer in range(self.layers):
            # The next layer evaluates x twice, which would redo all the layers before.
            x = self.feed_forward(layer, self.attend(layer, x, new)).eval()
        self.length = new.stop
        return self.norm("ln_f", x) @ self.w["wte.weight"].T

    def attend(self, layer: int, x: sr.Exp, new: slice) -> sr.Exp:
        qkv = self.linear(f"h.{layer}.attn.c_attn", self.norm(f"h.{layer}.ln_1", x))
        qkv = qkv.eval().reshape(x.shape[0], 3, self.heads, -1).transpose(1, 2, 0, 3)
        self.keys[layer, :, new], self.values[layer, :, new] = qkv[1], qkv[2]
        k, v = self.keys[layer, :, : new.stop], self.values[layer, :, : new.stop]
        # The queries are the last of the keys, so the mask ends in that corner.
        mixed = sr.attention(qkv[0], k, v, causal="lower_right")
        mixed = mixed.swapaxes(0, 1).reshape(x.shape)
        return x + self.linear(f"h.{layer}.attn.c_proj", mixed)

    def feed_forward(self, layer: int, x: sr.Exp) -> sr.Exp:
        hidden = self.linear(f"h.{layer}.mlp.c_fc", self.norm(f"h.{layer}.ln_2", x))
        return x + self.linear(f"h.{layer}.mlp.c_proj", sr.op.gelu_tanh(hidden))

    def linear(self, name: str, x: sr.Exp) -> sr.Exp:
        # GPT-2 stores its matrices as (in, out), so there is no transpose.
        return x @ self.w[f"{name}.weight"] + self.w[f"{name}.bias"]

    def norm(self, name: str, x: sr.Exp) -> sr.Exp:
        return sr.layer_norm(x, self.w[f"{name}.weight"], self.w[f"{name}.bias"])


def generate(model: GPT2, tokens: Sequence[int]) -> Iterator[int]:
    """Yield the likeliest next token, until the model's positions run out."""
    while True:
        tokens = [int(model(tokens)[-1].argmax())]
        yield tokens[0]
        if model.length == model.positions:
            return


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("prompt", nargs="?", default=PROMPT)
    parser.add_argument("--tokens", type=int, default=20, help="how many to add")
    parser.add_argument(
        "--weights",
        type=Path,
        metavar="FOLDER",
        help="holds config.json, model.safetensors and tokenizer.json",
    )
    args = parser.parse_args()
    checkpoint = Checkpoint(MODEL, args.weights)
    config = checkpoint.config({"model_type": "gpt2"}, **IMPLEMENTED)
    # Constants are packed for the kernels once, and not in every call.
    weights: Any = {k: sr.constant(v) for k, v in checkpoint.weights()}
    model, tokenizer = (
        GPT2(weights, config.get("n_head", HEADS)),
        checkpoint.tokenizer(),
    )
    (end,) = tokenizer.encode(END_OF_TEXT).ids
    tokens = tokenizer.encode(args.prompt).ids or [end]  # it also begins a text
    for token in islice(generate(model, tuple(tokens)), args.tokens):
        if token == end:
            break
        tokens.append(token)
    print(tokenizer.decode(tokens))


if __name__ == "__main__":
    main()
