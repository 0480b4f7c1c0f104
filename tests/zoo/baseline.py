"""The usual test: ``np.allclose`` on one normal tensor of a typical shape."""

import inspect
import warnings

import hypothesis
import numpy as np

from shadowref import PadStrideInfo, PoolingLayerInfo, testing
from shadowref.casekit.specs import SPECS

IMAGES, MATRIX = (4, 64, 56, 56), (128, 1000)
WINDOW = {"ksize": (3, 3), "kstride": (2, 2)}
PATCH = {"psize": (3, 3), "pstride": (1, 1), "pdilate": (1, 1)}
PLAIN = {"transpose_left": False, "transpose_right": False}
_ONCE = hypothesis.settings(phases=["generate"], database=None)
_NOT_FOR_ONE_CASE = "layout", "where", "dims", "precision"


def has_typical_case(kernel):
    """Tell whether this file has arguments for the kernel's family."""
    return not kernel.function.__module__.endswith(("selecting", "quantized"))


def _typical(kernel, rng):
    """Return the arguments that an author would try first."""
    dtype = np.dtype(kernel.pins.get("dtype", "float32"))

    def normal(*shape):
        values = rng.standard_normal(shape)
        if dtype.kind == "f":
            return values.astype(dtype)
        middle = 128 if dtype.kind == "u" else 0
        return np.rint(middle + 32 * values.clip(-3.9, 3.9)).astype(dtype)

    def labels(limit):
        return rng.integers(limit, size=MATRIX[0])

    layer = PoolingLayerInfo(
        kernel.pins.get("pool_type", "MAX"), 3, PadStrideInfo(2, 2, 1, 1)
    )
    images, matrix, other = normal(*IMAGES), normal(*MATRIX), normal(*MATRIX)
    rows, columns = MATRIX
    match kernel.spec:
        case "pool":
            return {"src": images, **WINDOW, "pshape": None}
        case "unpool":
            grad = normal(*IMAGES[:2], 27, 27)
            return {"data_src": images, "grad_pooled": grad, **WINDOW}
        case "chpool":
            return {"src": images, "nsize": 5, "stride": 1, "pad": 2}
        case "unpack_patch2col":
            return {"img": images, **PATCH}
        case "pack_col2patch":
            return {"mat": normal(64 * 9, 4 * 54 * 54), "imshape": IMAGES, **PATCH}
        case "upsampling_nearest":
            return {"src": images, "scale": 2}
        case "pooling_layer":
            return {"src": images, "info": layer}
        case "pooling_layer_grad":
            return {"src": images, "grad": normal(*IMAGES[:2], 28, 28), "info": layer}
        case "reduce_with_axis":
            index = kernel.pins.get("return_index", False)
            return {"src": matrix, "axis": 1, "return_index": index}
        case "sumall_except_dim":
            return {"src": images, "dimkeep": 1, "scale": 1}
        case "sum_rows":
            return {"src": matrix, "scale": 1}
        case "softmax" | "conj" | "mirror":
            return {"src": matrix}
        case "softmax_grad":
            return {"src": matrix, "label": labels(columns)}
        case "dot":
            return {"lhs": matrix, "rhs": normal(columns, 64), **PLAIN, "scale": 1}
        case "batch_dot":
            return {"lhs": normal(8, *MATRIX), "rhs": normal(8, columns, 64), **PLAIN}
        case "complex_mul_cc" | "complex_div_cc":
            return {"lhs": matrix, "rhs": other}
        case "F":
            names = inspect.signature(kernel.function).parameters
            return {name: normal(*MATRIX) for name in names}
        case "tcast":
            return {"src": rng.standard_normal(MATRIX, np.float32)}
        case "range":
            return {"start": 0, "stop": 100, "step": 0.5, "repeat": 1}
        case "transpose":
            return {"src": images, "axes": (0, 2, 3, 1)}
        case "swapaxis":
            return {"src": images, "a1": 1, "a2": 3}
        case "reshape":
            return {"src": images, "oshape": (4, images[0].size)}
        case "flip":
            return {"src": images, "axis": 3}
        case "pad":
            return {"src": images, "pad": (1, 1), "value": 0}
        case "crop":
            starts = {"start_height": 4, "start_width": 4}
            return {"src": images, "oshape": (48, 48), **starts}
        case "concat":
            return {"lhs": matrix, "rhs": other, "axis": 1}
        case "broadcast":
            return {"src": normal(IMAGES[1]), "shape": IMAGES, "dimcast": 1}
        case "take":
            return {"index": labels(rows), "src": matrix}
        case "take_grad":
            return {"index": labels(100), "src": matrix, "input_dim": 100}
        case "one_hot_encode":
            return {"index": labels(10), "num_choices": 10}
        case "mat_choose_row_element":
            return {"src": matrix, "index": labels(columns)}
        case "mat_fill_row_element":
            return {"src": matrix, "val": normal(rows), "index": labels(columns)}
        case "mask":
            return {"index": labels(2).astype(dtype), "src": matrix}
    return _typical_of_a_layer(kernel, normal, labels)


def _typical_of_a_layer(kernel, normal, labels):
    names = inspect.signature(kernel.function).parameters
    is_rows = kernel.pins.get("ndim", 2) == 2 and kernel.spec != "group_norm"
    src = normal(*MATRIX) if is_rows else normal(2, 32, 14, 14)
    spatial = kernel.pins.get("ndim", 4) - 2
    volume = normal(2, 32, *[14] * spatial)
    window = {"stride": 2, "padding": 1, "dilation": 1, "ceil_mode": False}
    match kernel.spec:
        case "layer_norm" | "rms_norm" | "batch_norm" | "group_norm":
            width = src.shape[-1 if kernel.spec in ("layer_norm", "rms_norm") else 1]
            given = {name: normal(width) for name in ("weight", "bias", "mean")}
            given |= {"src": src, "var": abs(normal(width)), "groups": 8, "eps": 1e-5}
        case "log_softmax" | "logsumexp":
            given = {"src": src, "axis": -1, "keepdims": False}
        case "cross_entropy":
            given = {"logits": src, "label": labels(MATRIX[1]), "ignore_index": -100}
        case "attention":
            given = {name: normal(1, 4, 128, 64) for name in "qkv"}
            given |= {"mask": np.tri(128, dtype=bool)[None, None], "scale": 0.125}
            given["causal"] = kernel.pins.get("causal", True)
        case "conv" | "conv_transpose":
            given = {"src": volume, "weight": normal(32, 32, *[3] * spatial), **window}
            given |= {"bias": normal(32), "groups": 1, "output_padding": 1}
        case "max_pool" | "avg_pool" | "adaptive_avg_pool":
            given = {"src": volume, "ksize": 3, "output_size": 7, **window}
            given["count_include_pad"] = True
        case _:
            raise ValueError(f"add typical arguments for {kernel.spec}")
    unnamed = {
        k: v for k, v in SPECS[kernel.spec].defaults.items() if k not in kernel.pins
    }
    return unnamed | {name: value for name, value in given.items() if name in names}


def _typical_case(kernel, seed):
    """Pin all that is free. The spec works out the rest, such as ``data_pooled``."""
    pins = {k: v for k, v in kernel.pins.items() if k not in _NOT_FOR_ONE_CASE}
    pins |= _typical(kernel, np.random.default_rng(seed))
    with warnings.catch_warnings():  # about the length of a large case's repr
        warnings.simplefilter("ignore", hypothesis.errors.HypothesisWarning)
        return hypothesis.find(testing.cases(kernel.spec, **pins), bool, settings=_ONCE)


def allclose_objects(kernel, seed, tolerances):
    """Say, for each of ``tolerances``, whether the usual test fails ``kernel``."""
    case = _typical_case(kernel, seed)
    expected = case.expression.numpy().copy()  # before the kernel can change an input
    # A large new buffer is all zeros in practice. The spare end takes any overrun.
    out = np.zeros(expected.size + 64, expected.dtype)[: expected.size]
    offered = {**case.arguments, "out": out.reshape(expected.shape)}
    names = inspect.signature(kernel.function).parameters
    with np.errstate(all="ignore"):
        actual = kernel.function(**{name: offered[name] for name in names})
    return [
        actual.shape != expected.shape or not np.allclose(actual, expected, **tolerance)
        for tolerance in tolerances
    ]
