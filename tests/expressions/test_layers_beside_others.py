"""The layers agree with PyTorch on drawn arguments, and with ONNX's own test cases."""

import functools
import inspect
import pkgutil
import warnings
from importlib import import_module
from pathlib import Path

import numpy as np
import pytest
from properties import for_all

import shadowref as sr
from shadowref import testing

ROOT = Path(__file__).parents[2]
PYTORCH = [
    *("conv", "conv_transpose", "max_pool", "avg_pool", "adaptive_avg_pool"),
    *("layer_norm", "rms_norm", "group_norm", "batch_norm", "trained_batch_norm"),
    *("softmax", "log_softmax", "logsumexp", "cross_entropy"),
    *("attention", "masked_attention"),
]


@pytest.fixture
def pytorch_layers(monkeypatch):
    pytest.importorskip("torch", exc_type=ModuleNotFoundError)
    monkeypatch.syspath_prepend(ROOT)
    return import_module("examples.check_pytorch_layers")


@pytest.mark.parametrize("name", PYTORCH)
def test_a_layer_agrees_with_pytorch(name, pytorch_layers):
    torch, (function, spec) = pytorch_layers.torch, pytorch_layers.KERNELS[name]
    names = list(inspect.signature(function).parameters)
    defaults = inspect.signature(getattr(sr, spec)).parameters.values()
    pins = {p.name: p.default for p in defaults if p.name not in names}
    tame = {"dtype": "float64", "values": "finite", "magnitude": 50}

    @for_all(testing.cases(spec, vary=names, **pins, **tame), examples=30)
    def _(case):
        given = {name: case.arguments[name] for name in names}
        arrays = {
            k: torch.tensor(v) for k, v in given.items() if isinstance(v, np.ndarray)
        }
        try:
            theirs = function(**given | arrays)
        except testing.Unsupported:
            return
        np.testing.assert_allclose(
            case.expression.numpy(), theirs, 1e-7, 1e-6, strict=True
        )


@pytest.mark.parametrize("examples", [15, pytest.param(200, marks=pytest.mark.slow)])
@pytest.mark.parametrize("dtype", ["float32", "float16", "bfloat16"])
@pytest.mark.parametrize("name", PYTORCH)
def test_pytorchs_kernel_passes_the_checker(name, dtype, examples, pytorch_layers):
    assert list(pytorch_layers.KERNELS) == PYTORCH
    assert (
        pytorch_layers.check_kernel(name, dtype, max_examples=examples).examples
        == examples
    )


def test_a_kernel_that_rounds_early_is_told_how_to_allow_that(pytorch_layers):
    with pytest.raises(testing.Mismatch, match=r"intermediates='bfloat16'"):
        testing.check(
            pytorch_layers.logsumexp,
            "logsumexp",
            dtype="bfloat16",
            convert="torch",
            seed=0,
        )


class NotCovered(Exception):
    """The case uses something that the layer's definition leaves out."""


def only(attributes, **allowed):
    if any(attributes.get(name, value) != value for name, value in allowed.items()):
        raise NotCovered


def windows(a, src, sizes):
    """Translate ONNX's window attributes."""
    count = len(sizes)
    strides, dilations = (a.get(name, [1] * count) for name in ("strides", "dilations"))
    pads = a.get("pads", [0] * 2 * count)
    padding = list(zip(pads[:count], pads[count:], strict=True))
    if a.get("auto_pad", b"").startswith(b"SAME"):
        for axis, extent in enumerate(src.shape[2:]):
            span = (sizes[axis] - 1) * dilations[axis] + 1
            total = max(
                (-(-extent // strides[axis]) - 1) * strides[axis] + span - extent, 0
            )
            halves = total // 2, total - total // 2
            padding[axis] = halves if a["auto_pad"] == b"SAME_UPPER" else halves[::-1]
    return {"stride": strides, "padding": padding, "dilation": dilations}


def conv(a, x, w, b=None):
    return sr.conv(x, w, b, groups=a.get("group", 1), **windows(a, x, w.shape[2:]))


def conv_transpose(a, x, w, b=None):
    only(a, output_shape=None, auto_pad=b"NOTSET")
    more = {"groups": a.get("group", 1), "output_padding": a.get("output_padding", 0)}
    return sr.conv_transpose(x, w, b, **more, **windows(a, x, w.shape[2:]))


def pool(function, a, x, **more):
    sizes = a["kernel_shape"]
    return function(
        x, sizes, ceil_mode=a.get("ceil_mode", 0), **windows(a, x, sizes), **more
    )


def avg_pool(a, x):
    include_pad = a.get("count_include_pad", 0)
    if include_pad and a.get("ceil_mode") and "dilations" in a:
        raise NotCovered  # this case counts what ceil_mode adds, and PyTorch does not
    return pool(sr.avg_pool, a, x, count_include_pad=include_pad)


def rows(function, a, x, *vectors):
    """ONNX normalises all the axes from ``axis`` on."""
    flat = x.reshape(*x.shape[: a.get("axis", -1)], -1)
    return function(flat, *map(np.ravel, vectors), eps=a.get("epsilon", 1e-5)).reshape(
        x.shape
    )


def batch_norm(a, x, weight, bias, mean, var):
    given = {} if a.get("training_mode") else {"mean": mean, "var": var}
    return sr.batch_norm(x, weight, bias, eps=a.get("epsilon", 1e-5), **given)


def logsumexp(a, x, axes):
    if len(axes) != 1:
        raise NotCovered
    return sr.logsumexp(x, axes[0], keepdims=a.get("keepdims", 1))


def cross_entropy(a, logits, label, weight=None):
    only({"weight": weight is None}, weight=True)
    ignored = a.get("ignore_index")
    losses = sr.cross_entropy(np.moveaxis(logits, 1, -1), label, ignore_index=ignored)
    count = int(np.sum(label != ignored))
    ways = {b"none": losses, b"sum": losses.sum(), b"mean": losses.sum() / count}
    return ways[a.get("reduction", b"mean")]


def attention(a, q, k, v, mask=None, past_k=None, past_v=None, lengths=None):
    known = {
        "is_causal",
        "scale",
        "q_num_heads",
        "kv_num_heads",
        "qk_matmul_output_mode",
        "softcap",
    }
    if a.keys() - known:
        raise NotCovered
    shape = q.shape
    if q.ndim == 3:
        heads = a["q_num_heads"], a["kv_num_heads"], a["kv_num_heads"]
        q, k, v = (
            x.reshape(*x.shape[:2], n, -1).swapaxes(1, 2)
            for x, n in zip((q, k, v), heads, strict=True)
        )
    causal = bool(a.get("is_causal"))
    if past_k is not None:
        if causal and q.shape[2] != k.shape[2]:  # its diagonal is at neither corner
            raise NotCovered
        k, v = sr.concatenate([past_k, k], 2), sr.concatenate([past_v, v], 2)
        causal = causal and "lower_right"
    if mask is not None and mask.shape[-1] != k.shape[2]:
        raise NotCovered
    if lengths is not None:
        causal = causal and "lower_right"
    options = {"scale": a.get("scale"), "softcap": a.get("softcap"), "lengths": lengths}
    out = sr.attention(q, k, v, mask, causal=causal, **options)
    return out.swapaxes(1, 2).reshape(*shape[:2], -1) if len(shape) == 3 else out


def top_k(a, x, k):
    return sr.top_k(x, int(k[0]), a.get("axis", -1), largest=bool(a.get("largest", 1)))


def prod(a, x, axes=()):
    keepdims = bool(a.get("keepdims", 1))
    return sr.Tensor(x).prod(tuple(axes) or None, keepdims=keepdims)


def shift(a, x, y):
    return sr.Tensor(x) << y if a["direction"] == b"LEFT" else sr.Tensor(x) >> y


def block_scaled(function, a, x, scale, zero, dtype):
    if "int2" in f"{x.dtype} {dtype}":
        raise NotCovered
    axis, size = a.get("axis", 1) % x.ndim, a.get("block_size")
    after = (1,) * (x.ndim - 1 - axis)
    if not size and scale.ndim:
        scale = scale.reshape(-1, *after)
    zero = None if zero is None else zero.reshape(scale.shape)
    return function(x, scale, zero, dtype=dtype, block=size and (size, *after))


def quantize(a, x, scale, zero=None):
    named = import_module("onnx.helper").tensor_dtype_to_np_dtype
    dtype = named(a.get("output_dtype", 2)) if zero is None else zero.dtype
    return block_scaled(sr.quantize, a, x, scale, zero, dtype)


def dequantize(a, x, scale, zero=None):
    return block_scaled(sr.dequantize, a, x, scale, zero, scale.dtype)


def rope(a, x, cos, sin, places=None):
    if places is not None:
        cos, sin = cos[places], sin[places]
    heads = x if x.ndim == 4 else x.reshape(*x.shape[:2], a["num_heads"], -1)
    cos, sin = (np.expand_dims(e, 1 if x.ndim == 4 else 2) for e in (cos, sin))
    return sr.rope(heads, cos, sin, interleaved=a.get("interleaved")).reshape(x.shape)


ONNX = {
    "QuantizeLinear": quantize,
    "DequantizeLinear": dequantize,
    "RotaryEmbedding": rope,
    "TopK": top_k,
    "Einsum": lambda a, *x: sr.einsum(a["equation"].decode(), *x),
    "ReduceProd": prod,
    "BitShift": shift,
    "Conv": conv,
    "ConvTranspose": conv_transpose,
    "MaxPool": functools.partial(pool, sr.max_pool),
    "AveragePool": avg_pool,
    "GlobalAveragePool": lambda a, x: sr.adaptive_avg_pool(x, 1),
    "LayerNormalization": functools.partial(rows, sr.layer_norm),
    "RMSNormalization": functools.partial(rows, sr.rms_norm),
    "GroupNormalization": lambda a, x, *w: sr.group_norm(
        x, a["num_groups"], *w, eps=a.get("epsilon", 1e-5)
    ),
    "InstanceNormalization": lambda a, x, *w: sr.group_norm(
        x, x.shape[1], *w, eps=a.get("epsilon", 1e-5)
    ),
    "BatchNormalization": batch_norm,
    "Softmax": lambda a, x: sr.softmax(x, a.get("axis", -1)),
    "LogSoftmax": lambda a, x: sr.log_softmax(x, a.get("axis", -1)),
    "ReduceLogSumExp": logsumexp,
    "SoftmaxCrossEntropyLoss": cross_entropy,
    "Attention": attention,
}


def onnx_cases():
    """Generate the node cases of just these operators, by importing their modules."""
    cases = import_module("onnx.backend.test.case.node")
    with warnings.catch_warnings(action="ignore"):
        for module in pkgutil.iter_modules(cases.__path__):
            if module.name.replace("_", "") in map(str.lower, ONNX):
                import_module(f"{cases.__name__}.{module.name}")
    return [case for case in cases._NodeTestCases if "expanded" not in case.name]


def as_array(x):
    is_proto = hasattr(x, "data_type")
    return import_module("onnx.numpy_helper").to_array(x) if is_proto else np.asarray(x)


def test_the_layers_agree_with_onnx():
    helper, covered = import_module("onnx.helper"), []
    for case in onnx_cases():
        (node,), ((inputs, outputs),) = case.model.graph.node, case.data_sets
        attributes = {x.name: helper.get_attribute_value(x) for x in node.attribute}
        inputs, outputs = ([as_array(x) for x in side] for side in (inputs, outputs))
        given = iter(inputs)
        operands = [next(given) if name else None for name in node.input]
        try:
            e = ONNX[node.op_type](attributes, *operands)
        except NotCovered:
            assert "Linear" not in node.op_type or "int2" in case.name
            continue
        if isinstance(e, tuple):
            e, places = e
            np.testing.assert_array_equal(places.numpy(), outputs[1], strict=True)
        found, wanted = (np.asarray(x, np.float64) for x in (e, outputs[0]))
        # ONNX's own reference rounds each step of a 16-bit case.
        slack = {"float16": 2.0**-9, "bfloat16": 2.0**-6}.get(e.dtype.name, case.rtol)
        assert e.dtype == outputs[0].dtype, case.name
        np.testing.assert_allclose(
            found, wanted, slack, 1e-5, err_msg=case.name, strict=True
        )
        covered.append(node.op_type)
    print(len(covered), "cases")
    assert set(covered) == set(ONNX)
