"""Check ONNX Runtime's and PyTorch's kernels for language models.

Run ``python -m examples.check_quantized``. Each function rearranges the checker's
arguments into those that the kernel takes.
"""

from typing import Any

import numpy as np
import onnxruntime
import torch
from onnx import helper

import shadowref as sr
from shadowref import testing

Array = np.ndarray
CONTRIBUTED = "com.microsoft"


def run_node(
    operator: str, inputs: list[Array | None], outputs: int = 1, **attributes: Any
) -> Array:
    """Run one of ONNX Runtime's own operators, and return its first result."""
    names = ["" if x is None else f"in{n}" for n, x in enumerate(inputs)]
    given = {name: x for name, x in zip(names, inputs, strict=True) if x is not None}
    results = [f"out{n}" for n in range(outputs)]
    graph = helper.make_graph(
        [helper.make_node(operator, names, results, domain=CONTRIBUTED, **attributes)],
        operator,
        [
            helper.make_tensor_value_info(
                name, helper.np_dtype_to_tensor_dtype(x.dtype), x.shape
            )
            for name, x in given.items()
        ],
        [helper.make_empty_tensor_value_info(name) for name in results],
    )
    opsets = [helper.make_opsetid("", 21), helper.make_opsetid(CONTRIBUTED, 1)]
    model = helper.make_model(graph, opset_imports=opsets, ir_version=10)
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = 1  # a thread pool for each example is slow
    return onnxruntime.InferenceSession(model.SerializeToString(), options).run(
        None, given
    )[0]


def packed(codes: Array, multiple: int) -> Array:
    padding = [(0, 0), (0, -codes.shape[1] % multiple)]
    return sr.pack_bits(sr.pad_axes(codes, padding)).numpy()


def matmul_n_bits(
    lhs: Array, rhs: Array, rhs_scale: Array, rhs_zero_point: Array, rhs_block: int
) -> Array:
    weights = packed(rhs, rhs_block).reshape(*rhs_scale.shape, -1)
    inputs = [lhs, weights, rhs_scale, packed(rhs_zero_point, 2)]
    sizes = {"K": lhs.shape[1], "N": len(rhs), "bits": 4, "block_size": rhs_block}
    return run_node("MatMulNBits", inputs, **sizes)


def rotary_embedding(src: Array, cos: Array, sin: Array, interleaved: bool) -> Array:
    batch, heads, tokens, _ = src.shape
    if not cos.size or cos.shape[1] > 1:
        raise testing.Unsupported("it needs angles, which all the heads share")
    shape = batch, 1, tokens, cos.shape[-1]
    tables = [np.broadcast_to(x, shape).reshape(batch * tokens, -1) for x in (cos, sin)]
    places = np.arange(batch * tokens).reshape(batch, tokens)
    options = {"rotary_embedding_dim": 2 * cos.shape[-1], "num_heads": heads}
    inputs = [src, places, *tables]
    return run_node("RotaryEmbedding", inputs, interleaved=int(interleaved), **options)


def group_query_attention(
    q: Array, k: Array, v: Array, lengths: Array, window: int, softcap: float
) -> Array:
    """Decode one token. The operator itself puts the last key into the cache."""
    entries, last = np.arange(len(q)), lengths - 1
    new = [
        x.reshape(len(q), 1, -1) for x in (q, k[entries, :, last], v[entries, :, last])
    ]
    total = np.array(lengths.max(), np.int32)
    if total == 1 and k.shape[2] > 1:
        raise testing.Unsupported("it would take this for a prompt")
    heads = {"num_heads": q.shape[1], "kv_num_heads": k.shape[1]}
    options = {"local_window_size": window, "softcap": softcap, **heads}
    found = run_node("GroupQueryAttention", [*new, k, v, last, total], 3, **options)
    return found.reshape(q.shape)


def scaled_mm(lhs: Any, rhs: Any, lhs_scale: Any, rhs_scale: Any) -> Any:
    return torch._scaled_mm(lhs, rhs.T, lhs_scale, rhs_scale.T, out_dtype=torch.float32)


def int8_weight_mm(lhs: Any, rhs: Any, rhs_scale: Any) -> Any:
    return torch._weight_int8pack_mm(lhs, rhs, rhs_scale[:, 0])


def int4_weight_mm(lhs: Array, rhs: Array, rhs_scale: Array, rhs_block: int) -> Any:
    """Its codes are 8 higher than ours, and beside each scale is a number to add."""
    codes = torch.tensor(rhs.astype(np.int32) + 8)
    weights = torch._convert_weight_to_int4pack_for_cpu(codes, 1)
    scales = torch.tensor(np.stack([rhs_scale.T, 0 * rhs_scale.T], -1).copy())
    return torch._weight_int4pack_mm_for_cpu(
        torch.tensor(lhs), weights, rhs_block, scales
    )


FLOAT8 = {"lhs_dtype": "float8_e4m3fn", "rhs_dtype": "float8_e4m3fn"}
INT8 = {"rhs_dtype": "int8", "rhs_block": None, "convert": "torch"}
#: Each kernel, its spec, and the pins that say what it claims to handle.
KERNELS: dict[str, tuple[Any, str, dict[str, Any]]] = {
    "matmul_n_bits": (
        matmul_n_bits,
        "scaled_matmul",
        {"rhs_dtype": "uint4", "rhs_block": 32},
    ),
    "rotary_embedding": (rotary_embedding, "rope", {"ndim": 4}),
    "group_query_attention": (
        group_query_attention,
        "attention",
        {
            "ndim": 4,
            "causal": "lower_right",
            "dims": {"T": 1, "D": range(8, 129, 8), "E": "D"},
            "values": "finite",
        },
    ),
    "scaled_mm": (
        scaled_mm,
        "scaled_matmul",
        {**FLOAT8, "lhs_block": None, "rhs_block": None, "convert": "torch"},
    ),
    "int8_weight_mm": (int8_weight_mm, "scaled_matmul", INT8),
    "int4_weight_mm": (
        int4_weight_mm,
        "scaled_matmul",
        {
            "rhs_dtype": "int4",
            "rhs_block": 32,
            "dims": {"K": range(32, 1025, 32), "N": range(16, 129, 16)},
        },
    ),
}


def check_kernel(name: str, **options: Any) -> testing.Report:
    torch.set_num_threads(1)
    function, spec, pins = KERNELS[name]
    options = {"dtype": "float32", "seed": 0} | pins | options
    return testing.check(function, spec, **options)


def check_bfloat16_int8_weight_mm(**options: Any) -> testing.Report:
    """It reads past a row whose length is no multiple of 16."""
    pins = {"dtype": "bfloat16", "scale_dtype": "bfloat16", "isolate": True}
    return check_kernel("int8_weight_mm", **pins | options)


def main() -> None:
    for name in KERNELS:
        report = check_kernel(name)
        print(f"{name}: {report.examples} passed, {report.unsupported} unsupported")
    try:
        check_bfloat16_int8_weight_mm()
        print("This version of PyTorch passes in bfloat16 too.")
    except testing.Mismatch as mismatch:
        print(mismatch)


if __name__ == "__main__":
    main()
