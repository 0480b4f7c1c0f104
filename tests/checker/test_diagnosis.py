"""A report names the cause, fits a screen and reproduces itself."""

from dataclasses import replace

import numpy as np
import pytest

import shadowref as sr
from shadowref import testing

MAX = {"reducer": "maximum", "dtype": "float32", "ndim": 2}
AVG = {"pool_type": "AVG", "dtype": "float32", "ndim": 2}


def with_floor(src, info):
    steps = replace(info.pad_stride_info, round="FLOOR")
    try:
        return sr.pooling_layer(src, replace(info, pad_stride_info=steps))
    except sr.ShapeError:
        raise testing.Unsupported from None


def counts_the_overhang(src, pool_size, stride_x):
    spare = -(src.shape[1] - pool_size[1]) % stride_x
    if stride_x > pool_size[1] or src.shape[1] < pool_size[1]:
        raise testing.Unsupported
    sums = sr.pool(np.pad(src, [(0, 0), (0, spare)]), "sum", pool_size, (1, stride_x))
    return sums / (pool_size[0] * pool_size[1])


def first_tie_only(data_src, grad_pooled, ksize):
    info = sr.PoolingLayerInfo("MAX", ksize, sr.PadStrideInfo(*ksize[::-1]))
    return sr.pooling_layer_grad(data_src, grad_pooled, info)


def whole_vectors_only(src, out):
    done = src.shape[-1] // 8 * 8 or src.shape[-1]
    out[..., :done] = src[..., ::-1][..., :done]


def ignores_strides(src):
    return src.ravel("K").reshape(src.shape)[..., ::-1]


CAUSES = {
    "rounding mode is FLOOR": (with_floor, "pooling_layer", AVG),
    "counts the padding": (
        lambda src, info: sr.pooling_layer(src, replace(info, exclude_padding=False)),
        "pooling_layer",
        AVG,
    ),
    "whole window's size": (
        counts_the_overhang,
        "pooling_layer",
        {**AVG, "round": "CEIL"},
    ),
    "first of the tied": (first_tie_only, "unpool", {**MAX, "values": "finite"}),
    "skips NaN": (
        lambda src, ksize: sr.pool(
            np.where(np.isnan(src), -np.inf, src), "maximum", ksize
        ),
        "pool",
        MAX,
    ),
    "starts from the lowest finite": (
        lambda src, ksize: sr.op.maximum(
            sr.pool(src, "maximum", ksize), np.finfo("f").min
        ),
        "pool",
        MAX,
    ),
    "swapped in kstride": (
        lambda src, ksize, kstride: sr.pool(src, "maximum", ksize, kstride[::-1]),
        "pool",
        MAX,
    ),
    "inverse permutation": (
        lambda src, axes: src.transpose(np.argsort(axes)),
        "transpose",
        {"ndim": 3},
    ),
    "result is channels-last": (
        lambda src, ksize: sr.transpose(sr.pool(src, "maximum", ksize), (0, 2, 3, 1)),
        "pool",
        {**MAX, "ndim": 4},
    ),
    "summed in float16": (
        lambda src: np.cumsum(src, 0, src.dtype)[-1],
        "sum_rows",
        {"dtype": "float16", "ndim": 2},
    ),
    "unwritten tail": (whole_vectors_only, "mirror", {"dtype": "int32"}),
    "assumes C-contiguous": (ignores_strides, "mirror", {"layout": "any"}),
}


def failure_of(impl, spec, **options):
    with pytest.raises(testing.Mismatch) as caught:
        testing.check(impl, spec, seed=0, **options)
    return caught.value


@pytest.mark.parametrize("cause", CAUSES)
def test_the_cause_is_named_and_the_script_fails_alike(cause):
    impl, spec, pins = CAUSES[cause]
    error = failure_of(impl, spec, **pins)
    assert cause in error.cause
    lines = str(error).splitlines()
    assert len(lines) <= 50
    assert max(map(len, lines)) <= 100
    code = "\n".join(
        line
        for line in error.script.splitlines()
        if "import " + impl.__name__ not in line
    )
    with pytest.raises(testing.Mismatch) as again:
        exec(code, {"impl": impl, impl.__name__: impl})
    np.testing.assert_array_equal(again.value.actual, error.actual, strict=True)


def test_a_fault_that_follows_no_convention_gets_no_guess():
    error = failure_of(
        lambda src, ksize: sr.pool(src, "maximum", ksize) + 3, "pool", **MAX
    )
    assert error.cause is None
    assert "Likely cause" not in str(error)


def test_the_report_marks_the_cell_and_lists_its_inputs():
    def minimum(src):
        return sr.pool(src, "minimum", (1, 2))

    text = str(
        failure_of(
            minimum,
            "pool",
            src=np.int8([[4, 4, 1, 9]]),
            reducer="maximum",
            ksize=(1, 2),
        )
    )
    assert "4  9      |  4  1*" in text
    assert "It reads src[0,2]=1, src[0,3]=9." in " ".join(text.split())


def test_a_failure_deep_in_an_operand_is_cropped_out_of_it():
    def loses_infinity(src, info):
        return sr.op.maximum(sr.pooling_layer(src, info), np.finfo("f").min)

    for seed in range(3):
        with pytest.raises(testing.Mismatch) as caught:
            testing.check(
                loses_infinity,
                "pooling_layer",
                pool_type="MAX",
                dtype="float32",
                seed=seed,
            )
        assert caught.value.case.arguments["src"].ravel().tolist() == [-np.inf]


def test_a_varying_argument_that_is_not_taken_is_pointed_out():
    error = failure_of(lambda src, ksize: sr.pool(src, "maximum", ksize), "pool")
    assert "reducer varies" in str(error)


def test_a_users_text_stays_text_in_the_script(tmp_path):
    marker = tmp_path / "ran"
    attack = f"'); open({str(marker)!r}, 'w') #\n" + "x " * 60

    def impl(x):
        return x

    impl.__name__ = attack
    error = failure_of(impl, lambda x, label: x + 1, x=np.ones(100), label=attack)
    names = {"impl": impl, "spec": lambda x, label: x + 1}
    with pytest.raises(testing.Mismatch):
        exec(error.script, names)
    assert names["arguments"]["label"] == attack
    assert not marker.exists()
