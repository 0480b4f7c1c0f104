"""Random bits are Philox's, and what is made of them has the right distribution."""

import math

import numpy as np
import pytest

import shadowref as sr
from shadowref.expr.maps.random.reference import philox

ONES = 0xFFFFFFFF
#: Counters, keys and answers, as published with Random123 by Salmon and others.
PUBLISHED = [
    ((0, 0, 0, 0), (0, 0), (0x6627E8D5, 0xE169C58D, 0xBC57AC4C, 0x9B00DBD8)),
    ((ONES,) * 4, (ONES,) * 2, (0x408F276D, 0x41C83B0E, 0xA20BC7C6, 0x6D5451FD)),
    (
        (0x243F6A88, 0x85A308D3, 0x13198A2E, 0x03707344),
        (0xA4093822, 0x299F31D0),
        (0xD16CFE09, 0x94FDCCEB, 0x5001E420, 0x24126EA1),
    ),
]


@pytest.mark.parametrize(("counter", "key", "answer"), PUBLISHED)
def test_the_rounds_give_the_published_answers(counter, key, answer):
    assert philox(counter, key) == answer


def test_each_back_end_gives_the_first_word(backend):
    assert sr.random.bits(0, 1).numpy(backend)[0] == PUBLISHED[0][2][0]
    start, seed = 2**32 - 20, 0x299F31D0_A4093822
    found = sr.random.bits(seed, 2**33)[start : start + 70].numpy(backend)
    counters = [(i & ONES, i >> 32, 0, 0) for i in range(start, start + 70)]
    assert found.tolist() == [philox(c, PUBLISHED[2][1])[0] for c in counters]


def test_the_definitions_of_uniform_and_dropout(backend):
    src, p = np.arange(1, 101, dtype=np.float32), 0.25
    u = (sr.random.bits(9, 100).numpy() >> 8).astype(np.float32) * 2**-24
    np.testing.assert_array_equal(sr.random.uniform(9, 100).numpy(backend), u)
    found = sr.dropout(src, p, sr.Tensor([9])).numpy(backend)
    np.testing.assert_array_equal(
        found, np.where(u >= p, src / (1 - p), 0), strict=True
    )


@pytest.mark.parametrize("dtype", ["float16", "bfloat16", "float32", "float64"])
def test_the_distributions(dtype):
    count = 200_000
    even = (np.arange(count) + 0.5) / count
    u, z = (
        np.sort(draw(3, count, dtype).numpy().astype(float))
        for draw in (sr.random.uniform, sr.random.normal)
    )
    assert 0 <= u[0] <= u[-1] < 1
    below = (1 + np.vectorize(math.erf)(z / math.sqrt(2))) / 2
    # Kolmogorov's limit at one in a thousand, and a step of bfloat16.
    assert abs(np.array([u, below]) - even).max() < 1.95 / count**0.5 + 2**-8


def test_a_seed_in_a_tensor_gives_each_replay_new_numbers():
    @sr.compile
    def gradient(x, seed, p):
        seed += 1
        return sr.grad(sr.dropout(x, p, seed).sum(), x)

    x, seed = sr.ones(50), sr.Tensor(0)
    for number, p in enumerate([0.5, 0.5, 0.5, 0.25, 0.75, 0.0], 1):
        kept = sr.random.uniform(number, 50).numpy() >= p
        np.testing.assert_allclose(gradient(x, seed, p).numpy(), kept / (1 - p))
