"""Codes in reports, in files, in C programs and in PyTorch's functions."""

import subprocess
from pathlib import Path

import numpy as np
import pytest

import shadowref as sr
from shadowref import testing

FORMATS = ["float8_e4m3fn", "float8_e5m2fnuz", "float4_e2m1fn", "int4", "uint4"]
QUICK = {"seed": 0, "max_examples": 30, "database": None}


def decoded(codes, scale, block):
    each = scale[..., np.arange(codes.shape[-1]) // block]
    return codes.astype(np.float32) * each


@pytest.mark.parametrize("format", FORMATS)
def test_exported_codes_come_back(format, tmp_path):
    path, pins = tmp_path / "cases.jsonl", {"dtype": "float32", "vary": ["block"]}
    testing.export(
        "dequantize", path, n=20, codes_dtype=format, zero_point=None, **pins
    )
    assert testing.replay(path, decoded).examples == 20
    testing.export("quantize", path, n=20, dtype=format)

    def encoded(src, scale, zero_point):
        return sr.quantize(src, scale, zero_point, dtype=format).numpy()

    assert testing.replay(path, encoded).examples == 20
    with pytest.raises(testing.Mismatch):
        testing.replay(
            path, lambda src, scale, zero_point: encoded(-src, scale, zero_point)
        )


@pytest.mark.parametrize("format", FORMATS)
def test_a_script_rebuilds_the_codes(format):
    def halved(codes, scale, block):
        return decoded(codes, scale, block) / 2

    with pytest.raises(testing.Mismatch) as caught:
        testing.check(
            halved, "dequantize", codes_dtype=format, dtype="float32", **QUICK
        )
    with pytest.raises(testing.Mismatch) as again:
        exec(caught.value.script, {"halved": halved})
    before, after = (x.value.case.arguments["codes"] for x in (caught, again))
    assert (before.dtype, before.tobytes()) == (after.dtype, after.tobytes())


PROGRAM = """
#include "shadowref.h"
int main(void) {
    while (sr_next_case()) {
        sr_array src = sr_get("src", "uint8"), out = sr_get("out", "int4");
        uint8_t *bytes = src.data, *codes = out.data;
        for (int64_t i = 0; i < out.size; i++)
            codes[i] = bytes[i / 2] >> (i + FIRST) % 2 * 4 & 15;
    }
}
"""


def test_a_c_program_gives_codes(tmp_path):
    def check(first):
        program, folder = tmp_path / f"half{first}", Path(testing.__file__).parent
        command = ["cc", f"-DFIRST={first}", f"-I{folder}", "-xc", "-", "-o", program]
        subprocess.run(command, input=PROGRAM, text=True, check=True)
        with testing.Executable(program) as kernel:
            return testing.check(kernel, "unpack_bits", dtype="int4", **QUICK)

    assert check(0).examples == 30
    with pytest.raises(testing.Mismatch, match="swaps the halves"):
        check(1)


@pytest.mark.parametrize("format", ["float8_e4m3fn", "float8_e5m2", "float8_e4m3fnuz"])
def test_from_torch_casts_as_pytorch_does(format):
    torch = pytest.importorskip("torch")

    def there_and_back(x):
        return x.to(getattr(torch, format)).float() * 2

    x = np.arange(2**16, dtype=np.uint16).view(np.float16)
    found = testing.from_torch(there_and_back)(x=sr.Tensor(x))
    np.testing.assert_array_equal(found, there_and_back(torch.tensor(x)))


def test_from_torch_knows_the_products_of_codes():
    torch = pytest.importorskip("torch")

    def products(a, b, scale):
        x, w = (e.to(torch.float8_e4m3fn) for e in (a, b))
        return (
            torch._scaled_mm(x, w.T, scale[0], scale[1], out_dtype=torch.float32),
            torch._weight_int8pack_mm(a.float(), b, scale),
            torch._int_mm(a, b.T),
        )

    a, b = np.random.default_rng(0).integers(-8, 8, (2, 16, 32), np.int8)
    given = {"a": a, "b": b, "scale": np.arange(1, 17, dtype=np.float32)}
    ours = testing.from_torch(products)(**{k: sr.Tensor(x) for k, x in given.items()})
    for e, theirs in zip(
        ours, products(*map(torch.tensor, given.values())), strict=True
    ):
        np.testing.assert_array_equal(e.numpy(), theirs.numpy(), strict=True)


@pytest.mark.parametrize("pairs", [0, 1, 2])
def test_a_rotation_keeps_the_error_of_what_it_turns(pairs):
    """A sum in another order passes alone, so it must pass after a turn by 0."""
    terms = np.float32([[1e8, 1, -1e8]] * 4)
    cos, sin = np.ones(pairs, np.float32), np.zeros(pairs, np.float32)
    turned = sr.rope(sr.Tensor(terms).sum(-1), cos, sin)
    with pytest.warns(testing.Inconclusive):
        testing.assert_matches(np.zeros(4, np.float32), turned)


@pytest.mark.parametrize("seed", [0, 1])
def test_a_kernel_that_reads_past_a_length_is_not_told_that_it_has_state(seed):
    def masks_only_the_scores(q, k, v, lengths):
        is_seen = np.arange(k.shape[2]) < lengths[:, None, None, None]
        return sr.softmax(np.where(is_seen, q @ k.mT, -np.inf)).numpy() @ v

    pins = {"dtype": "float32", "ndim": 4, "dims": {"G": "H"}, "magnitude": 100}
    with pytest.raises(testing.Mismatch) as caught:
        testing.check(
            masks_only_the_scores,
            "attention",
            scale=1,
            values="finite",
            seed=seed,
            **pins,
        )
    assert "past the length" in caught.value.cause
