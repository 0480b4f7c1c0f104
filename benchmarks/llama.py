"""The Llama of ``examples/`` beside llama.cpp, on a model too large for the caches.

Run ``python -m benchmarks --suite llama``. The peer needs ``gguf`` and
``llama-cpp-python``, which pip builds for this processor.
"""

import multiprocessing
import os
import re
import tempfile
import time
from collections.abc import Callable, Iterator
from importlib import import_module
from importlib.util import find_spec
from multiprocessing.connection import Connection
from pathlib import Path
from typing import Any

import numpy as np

from benchmarks import limits
from benchmarks.worker import requests, resident
from examples import random_weights

#: 258 million weights.
CONFIG = random_weights.llama_config(20, 1024, 2816, 16, 4, 32_000)
PROMPT, STEPS, CAPACITY = 256, 48, 2048
#: Ours: float32 keys and values, for 20 layers of 4 heads of 64.
CACHE_BYTES = 4 * 2 * 20 * 4 * 64 * CAPACITY
#: For each of our formats: llama.cpp's, and the bits of a weight with its scale.
FORMATS = {"bfloat16": ("BF16", 16), "int8": ("Q8_0", 8.5), "int4": ("Q4_0", 4.5)}
_GGUF_NAMES = {
    "embed_tokens": "token_embd",
    "norm": "output_norm",
    "input_layernorm": "attn_norm",
    "post_attention_layernorm": "ffn_norm",
    **{f"{name}_proj": f"attn_{name}" for name in "qkv"},
    "o_proj": "attn_output",
    **{f"{name}_proj": f"ffn_{name}" for name in ("gate", "up", "down")},
}
#: Puts tokens in the cache from a position on, and returns the next one's logits.
Model = Callable[[np.ndarray, int], Any]


def weights() -> Iterator[tuple[str, np.ndarray]]:
    return random_weights.llama(np.random.default_rng(0), CONFIG)


def write_gguf(path: Path, format: str) -> None:
    gguf = import_module("gguf")
    writer, kind = gguf.GGUFWriter(path, "llama"), gguf.GGMLQuantizationType[format]
    writer.add_block_count(CONFIG["num_hidden_layers"])
    writer.add_context_length(CONFIG["max_position_embeddings"])
    writer.add_embedding_length(CONFIG["hidden_size"])
    writer.add_feed_forward_length(CONFIG["intermediate_size"])
    writer.add_head_count(CONFIG["num_attention_heads"])
    writer.add_head_count_kv(CONFIG["num_key_value_heads"])
    writer.add_layer_norm_rms_eps(CONFIG["rms_norm_eps"])
    writer.add_vocab_size(CONFIG["vocab_size"])
    writer.add_tokenizer_model("none")
    half = CONFIG["hidden_size"] // CONFIG["num_attention_heads"] // 2
    for name, w in weights():
        parts = name.split(".")
        if parts[-2] in ("q_proj", "k_proj"):  # its rotary pairs are neighbours
            w = w.reshape(-1, 2, half, w.shape[1]).swapaxes(1, 2).reshape(w.shape)
        layer = f"blk.{parts[2]}." if parts[1] == "layers" else ""
        stored = (gguf.quantize(w, kind), None, kind) if w.ndim == 2 else (w,)
        writer.add_tensor(f"{layer}{_GGUF_NAMES[parts[-2]]}.weight", *stored)
    writer.write_header_to_file()
    writer.write_kv_data_to_file()
    writer.write_tensors_to_file()
    writer.close()


def theirs(format: str, threads: int) -> Model:
    llama_cpp = import_module("llama_cpp")
    with tempfile.TemporaryDirectory() as folder:
        write_gguf(path := Path(folder, "model.gguf"), FORMATS[format][0])
        settings = {"n_threads": threads, "n_threads_batch": threads, "n_ctx": CAPACITY}
        model = llama_cpp.Llama(
            str(path), use_mmap=False, flash_attn=True, verbose=False, **settings
        )

    def step(tokens: np.ndarray, start: int) -> Any:
        model.n_tokens = start
        model.eval(tokens.tolist())
        logits = llama_cpp.llama_get_logits_ith(model.ctx, -1)
        return np.ctypeslib.as_array(logits, (CONFIG["vocab_size"],))

    return step


def ours(format: str, threads: int) -> Model:
    sr = import_module("shadowref")
    sr.set_num_threads(threads)
    model = import_module("examples.llama").Llama(CONFIG, weights(), format, CAPACITY)
    step = sr.compile(model.logits)
    return lambda tokens, start: step(tokens, start + np.arange(len(tokens))).numpy()


def serve(
    load: Callable[[str, int], Model], format: str, threads: int, parent: Connection
) -> None:
    """For each request, give the tokens a second of a prompt and of decoding."""
    os.sched_setaffinity(0, sorted(os.sched_getaffinity(0))[:threads])
    import_module("shadowref" if load is ours else "llama_cpp")
    before = resident("VmRSS")
    step, tokens = load(format, threads), np.arange(PROMPT + STEPS) * 7
    for _ in requests(parent):
        times = [time.perf_counter()]
        for start, end in zip(
            [0, *range(PROMPT, len(tokens))],
            range(PROMPT, len(tokens) + 1),
            strict=True,
        ):
            logits = step(tokens[start:end], start)
            times.append(time.perf_counter())
        prompt, *steps = np.diff(times)
        grown = resident("VmRSS") - before
        parent.send((PROMPT / prompt, 1 / np.median(steps), grown, logits))


def measure(format: str, threads: int, rounds: int) -> list[Any]:
    """Take turns. Give the best bandwidth, and each library's highest figures."""
    has_peer = find_spec("llama_cpp") and find_spec("gguf")
    context, pipes = multiprocessing.get_context("spawn"), []
    for load in (ours, theirs) if has_peer else (ours,):
        pipe, other = context.Pipe()
        arguments = load, format, threads, other
        context.Process(target=serve, args=arguments, daemon=True).start()
        other.close()
        pipes.append(pipe)
    turns: list[list[Any]] = [[] for _ in pipes]
    bandwidth = 0.0
    for _ in range(rounds):
        bandwidth = max(bandwidth, limits.reading(threads))
        for pipe, own in zip(pipes, turns, strict=True):
            pipe.send(None)
            own.append(pipe.recv())
            time.sleep(0.1)  # idle threads spin for a while
    first, last = turns[0][0][-1], turns[-1][0][-1]
    assert np.corrcoef(first, last)[0, 1] > 0.98, "the two models' logits differ"
    return [bandwidth, *(np.max([turn[:3] for turn in own], 0) for own in turns)]


def print_table(only: str, threads: int, rounds: int) -> None:
    """Measure the formats whose names match the pattern ``only``."""
    count = sum(w.size for _, w in weights())
    print(
        f"{count / 1e6:.0f} million weights. Speeds are in tokens a second.\n\n"
        "| weights | decoding | llama.cpp | ratio | of the bandwidth "
        "| a prompt | llama.cpp | ratio | memory / weights |\n" + "|---" * 9 + "|"
    )
    for format in filter(re.compile(only).search, FORMATS):
        bandwidth, (prompt, decoding, grown), *peer = measure(format, threads, rounds)
        their_prompt, their_decoding, _ = peer[0] if peer else [np.nan] * 3
        size = count * FORMATS[format][1] / 8
        share = decoding * size / bandwidth
        print(
            f"| {format} | {decoding:.0f} | {their_decoding:.0f} "
            f"| {decoding / their_decoding:.2f} | {share:.0%} | {prompt:.0f} "
            f"| {their_prompt:.0f} | {prompt / their_prompt:.2f} | "
            f"{(grown - CACHE_BYTES) / size:.2f} |",
            flush=True,
        )
