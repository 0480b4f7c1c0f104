"""Answer a question with a pretrained Llama, whose weights have 16, 8 or 4 bits.

Run ``python -m examples.llama [QUESTION]``. It needs safetensors, tokenizers and
huggingface_hub.
"""

import argparse
import time
from collections.abc import Iterable, Iterator, Sequence
from itertools import islice
from pathlib import Path
from typing import Any

import numpy as np

import shadowref as sr
from examples.checkpoints import Checkpoint

MODEL = "HuggingFaceTB/SmolLM2-135M-Instruct"
QUESTION = "Why is the sky blue?"
CHAT = "<|im_start|>user\n{}<|im_end|>\n<|im_start|>assistant\n"
FORMATS = "float32", "bfloat16", "int8", "int4"
#: So many weights of a row share a scale.
BLOCK = 32
#: What config.json may say, beside the sizes.
IMPLEMENTED = {
    "hidden_act": "silu",
    "attention_bias": False,
    "mlp_bias": False,
    "rope_scaling": None,
    "rope_parameters": None,
    "rope_interleaved": False,
}


def stored(weight: np.ndarray, format: str) -> sr.Exp:
    """Return a matrix in a format. A quantised one is lazy, and holds only codes."""
    w = sr.Tensor(weight)
    if "int" not in format:
        return w.astype(format).eval()
    # A block's weight of the largest size becomes the lowest code, -128 or -8.
    blocks, lowest = w.reshape(len(w), -1, BLOCK), -128 if format == "int8" else -8
    low, high = blocks.min(-1), blocks.max(-1)
    largest = sr.where(high > -low, high, low).astype("float32")
    scale = (largest / lowest).astype("float16").eval()
    codes = sr.quantize(w, scale, dtype=format, block=BLOCK)
    if format == "int8":
        return sr.dequantize(codes.eval(), scale, block=BLOCK)
    packed = sr.pack_bits(codes).eval()
    return sr.dequantize(sr.unpack_bits(packed, format), scale, block=BLOCK)


class Llama:
    """One sequence, with room for ``capacity`` tokens in its cache."""

    def __init__(
        self,
        config: dict[str, Any],
        weights: Iterable[tuple[str, np.ndarray]],
        format: str,
        capacity: int,
    ) -> None:
        self.w = {
            name.removeprefix("model.").removesuffix(".weight"): (
                stored(w, format) if w.ndim == 2 else sr.Tensor(w, "float32")
            )
            for name, w in weights
        }
        if config.get("tie_word_embeddings"):
            self.w["lm_head"] = self.w["embed_tokens"]
        heads, self.eps = config["num_attention_heads"], config["rms_norm_eps"]
        self.depth = config.get("head_dim") or config["hidden_size"] // heads
        self.layers, self.capacity = config["num_hidden_layers"], capacity
        # A layer's keys, and then its values.
        shape = 2, config.get("num_key_value_heads", heads), capacity, self.depth
        self.caches = [sr.zeros(shape, "float32") for _ in range(self.layers)]
        speeds = config.get("rope_theta", 1e4) ** -(np.arange(0, 1, 2 / self.depth))
        angles = np.outer(np.arange(capacity), speeds)
        self.cos, self.sin = (sr.Tensor(f(angles), "float32") for f in (np.cos, np.sin))

    def logits(self, tokens: sr.Tensor, places: sr.Tensor) -> sr.Exp:
        """Put tokens at their places in the cache, and score the one after them."""
        x = self.w["embed_tokens"][tokens].astype("float32")
        for n in range(self.layers):
            # A layer evaluates x twice, which would redo all the layers before.
            x = self.feed_forward(f"layers.{n}", self.attend(n, x.eval(), places))
        return self.linear("lm_head", self.norm("norm", x[-1:]))[0]

    def attend(self, n: int, x: sr.Exp, places: sr.Tensor) -> sr.Exp:
        h = self.norm(f"layers.{n}.input_layernorm", x)
        q, k, v = (
            self.linear(f"layers.{n}.self_attn.{name}_proj", h)
            .reshape(1, len(x), -1, self.depth)
            .swapaxes(1, 2)
            for name in "qkv"
        )
        q, k = (sr.rope(e, self.cos[places], self.sin[places]) for e in (q, k))
        cache, length = self.caches[n], places[-1:] + 1
        # Or else shadowref would keep track of what the cache was computed from.
        cache[:, :, places] = sr.stop_gradient(sr.concatenate([k, v]))
        # The length is data, not a shape, so one recording serves every position.
        k, v = cache[:1], cache[1:]
        mixed = sr.attention(q, k, v, causal="lower_right", lengths=length)
        mixed = mixed.swapaxes(1, 2).reshape(len(x), -1)
        return x + self.linear(f"layers.{n}.self_attn.o_proj", mixed)

    def feed_forward(self, layer: str, x: sr.Exp) -> sr.Exp:
        h = self.norm(f"{layer}.post_attention_layernorm", x)
        gate, up = (self.linear(f"{layer}.mlp.{s}_proj", h) for s in ("gate", "up"))
        return x + self.linear(f"{layer}.mlp.down_proj", sr.op.silu(gate) * up)

    def linear(self, name: str, x: sr.Exp) -> sr.Exp:
        return sr.matmul(x.astype(self.w[name].dtype), self.w[name].T, dtype="float32")

    def norm(self, name: str, x: sr.Exp) -> sr.Exp:
        return sr.rms_norm(x, self.w[name], eps=self.eps)


def generate(model: Llama, tokens: Sequence[int]) -> Iterator[int]:
    """Yield the likeliest next token, until the cache is full."""
    step = sr.compile(lambda tokens, places: model.logits(tokens, places).argmax())
    length = 0
    while (end := length + len(tokens)) <= model.capacity:
        tokens, length = [int(step(np.array(tokens), np.arange(length, end)))], end
        yield tokens[0]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("question", nargs="?", default=QUESTION)
    parser.add_argument("--format", choices=FORMATS, default="int8")
    parser.add_argument("--tokens", type=int, default=200, help="the most to answer")
    files = "holds config.json, model.safetensors and tokenizer.json"
    parser.add_argument("--weights", type=Path, metavar="FOLDER", help=files)
    args = parser.parse_args()
    checkpoint = Checkpoint(MODEL, args.weights)
    config = checkpoint.config({"model_type": "llama"}, **IMPLEMENTED)
    tokenizer = checkpoint.tokenizer()
    prompt = tokenizer.encode(CHAT.format(args.question)).ids
    if not 0 < args.tokens <= (room := config["max_position_embeddings"] - len(prompt)):
        parser.error(f"--tokens must be from 1 to {room} after this question")
    model = Llama(config, checkpoint.weights(), args.format, len(prompt) + args.tokens)
    answer, shown, times = [], 0, []
    for token in islice(generate(model, prompt), args.tokens):
        times.append(time.perf_counter())
        if token in np.ravel(config["eos_token_id"]):
            break
        answer.append(token)
        text = tokenizer.decode(answer).rstrip("\ufffd")  # half of a character
        print(text[shown:], end="", flush=True)
        shown = len(text)
    speed = (len(times) - 1) / (times[-1] - times[0] or 1)
    print(f"\n\n{len(answer)} tokens, {speed:.0f} a second")


if __name__ == "__main__":
    main()
