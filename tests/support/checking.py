"""What the checker's own tests share: formulas, and ways to run it."""

import subprocess
import sys

import numpy as np
import pytest

import shadowref as sr
from shadowref import testing

MATRICES = {"dtype": "float32", "ndim": 2}
EPS = 1e-5


def failure_of(impl, spec, seed=0, **options):
    with pytest.raises(testing.Mismatch) as caught:
        testing.check(impl, spec, seed=seed, **{"database": None} | options)
    return caught.value


def passes(impl, spec, seed=0, max_examples=60, **options):
    options = {"database": None} | options
    report = testing.check(impl, spec, seed=seed, max_examples=max_examples, **options)
    assert report.examples == max_examples
    return report


def rerun(error, **names):
    """Run a failure's script, which must fail too."""
    lines = [x for x in error.script.splitlines() if x.split()[-1] not in names]
    with pytest.raises(testing.Mismatch) as again:
        exec("\n".join(lines), names)
    return again.value


def command(words, folder):
    words = words.split() if isinstance(words, str) else words
    return subprocess.run(
        [sys.executable, "-m", "shadowref", *words],
        cwd=folder,
        capture_output=True,
        text=True,
        timeout=120,
    )


def row_mean(x):
    return sr.reduce_keepdim(x, "sum", -1) / x.shape[-1]


def layer_norm(x):
    centred = x - row_mean(x)
    return centred / sr.op.sqrt(row_mean(centred * centred) + EPS)


def rms_norm(x):
    return x / sr.op.sqrt(row_mean(x * x) + EPS)


def attention(q, k, v):
    return sr.softmax(q @ k.T * q.shape[-1] ** -0.5) @ v


def attention_pins():
    shapes = {"q": "L D", "k": "S D", "v": "S E"}
    return {name: testing.arrays(shape) for name, shape in shapes.items()}


def cut_to(x, bits):
    """Round float32 to nearest with ``bits`` significant bits: 8 is bfloat16."""
    fraction, exponent = np.frexp(x)
    return np.ldexp(np.rint(fraction * 2**bits) / 2**bits, exponent).astype(x.dtype)


def softmax(src):
    powers = np.exp(src - src.max(-1, keepdims=True))
    return powers / powers.sum(-1, keepdims=True)
