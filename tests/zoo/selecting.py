"""Sorting, routing, scattering and running products."""

import numpy as np

import shadowref as sr
from shadowref import testing
from zoo.kernel import right, wrong

ROWS = {"dtype": "float32", "ndim": 2}
SCORES = {**ROWS, "values": "finite"}


def with_values(src, places):
    return np.take_along_axis(src, places, -1), places


def best_first(src, k):
    return np.argsort(-src, kind="stable")[..., :k]


@right("top_k", **SCORES, ties="any")
def top_k_by_partition(src, k):
    places = np.argpartition(-src, k - 1)[..., :k]
    order = np.argsort(-np.take_along_axis(src, places, -1))
    return with_values(src, np.take_along_axis(places, order, -1))


@wrong("top_k", **SCORES)
def top_k_mirrors_an_ascending_sort(src, k):
    """So the later of two equals comes first."""
    return with_values(src, np.argsort(src, kind="stable")[..., ::-1][..., :k])


@wrong("top_k", **SCORES)
def top_k_stops_after_128_tiles(src, k):
    return with_values(src, best_first(src[..., : 128 * 1024], k))


@wrong("top_k", **SCORES)
def top_k_keeps_32_from_each_tile(src, k):
    """A sorted row has all its best in one tile."""
    tiles = range(0, src.shape[-1], 1024)
    most = k if len(tiles) * 32 < 2 * k else 32
    kept = np.concatenate(
        [at + best_first(src[:, at:][:, :1024], most) for at in tiles], 1
    )
    kept.sort()
    order = best_first(np.take_along_axis(src, kept, -1), k)
    return with_values(src, np.take_along_axis(kept, order, -1))


@wrong("argsort", **SCORES)
def argsort_keeps_positions_in_16_bits(src):
    return np.argsort(src, kind="stable").astype(np.uint16).astype(np.int64)


def routed(x, gate):
    return sr.top_k(sr.softmax(x @ gate), 2)


ROUTER = {
    "x": testing.arrays("T 16", "float32"),
    "gate": testing.arrays((16, 8), "float32"),
    "values": "finite",
    "magnitude": 4,
    "ties": "any",
}


def probabilities(scores):
    powers = np.exp(scores - scores.max(-1, keepdims=True))
    return (powers / powers.sum(-1, keepdims=True)).astype(np.float32)


@right(routed, **ROUTER)
def router_adds_from_the_last_term(x, gate):
    """At a near tie its rounding may pick another expert, which is as right."""
    scores = np.cumsum((x[:, :, None] * gate)[:, ::-1], 1)[:, -1]
    return with_values(probabilities(scores), best_first(scores, 2))


@wrong(routed, **ROUTER)
def router_ranks_in_16_bits(x, gate):
    """It returns its own experts' weights, but they are not always the best."""
    weights = probabilities(x @ gate)
    return with_values(weights, best_first(weights.astype(np.float16), 2))


@wrong(routed, **ROUTER)
def router_sorts_only_the_experts(x, gate):
    """The right experts, in order of their numbers, each with another's weight."""
    weights, experts = with_values(probabilities(x @ gate), best_first(x @ gate, 2))
    return weights, np.sort(experts)


def chosen(x, gate):
    weights, experts = routed(x, gate)
    return sr.scatter(sr.zeros((len(x), 8), "float32"), experts, weights, 1)


@right(chosen, **ROUTER)
def dense_router_takes_the_later_of_equals(x, gate):
    weights = probabilities(x @ gate)
    experts, out = 7 - best_first(weights[:, ::-1], 2), np.zeros_like(weights)
    np.put_along_axis(out, experts, np.take_along_axis(weights, experts, 1), 1)
    return out


@wrong(chosen, **ROUTER)
def dense_router_divides_by_a_gap_of_0(x, gate):
    second, third = np.sort(probabilities(x @ gate))[:, [-2, -3]].T[..., None]
    return dense_router_takes_the_later_of_equals(x, gate) + 0 / (second - third)


@right("dropout", dtype="float32")
def dropout_takes_p_in_float32(src, p, seed):
    u, p = sr.random.uniform(seed, src.shape).numpy(), np.float32(p)
    return np.where(u >= p, src / (1 - p), np.float32(0))


@right("scatter_add", **ROWS)
def scatter_add_from_the_last_update(src, index, updates):
    out = np.zeros_like(src)
    np.add.at(out, (index[::-1], np.arange(src.shape[1])), updates[::-1])
    return out + src


@wrong("scatter_add", **ROWS)
def scatter_add_races_within_a_warp(src, index, updates):
    """Of 32 updates in flight, two at one place overwrite each other."""
    out, columns = src.copy(), np.arange(src.shape[1])
    for at in range(0, len(index), 32):
        out[index[at : at + 32], columns] += updates[at : at + 32]
    return out


@wrong("scatter", **ROWS)
def scatter_runs_its_blocks_backwards(src, index, updates):
    out, columns = src.copy(), np.arange(src.shape[1])
    for at in reversed(range(0, len(index), 64)):
        out[index[at : at + 64], columns] = updates[at : at + 64]
    return out


@right("cumprod", **ROWS, axis=1)
def cumprod_by_doubling(src):
    out, step = src.copy(), 1
    while step < src.shape[1]:
        out[:, step:] = out[:, step:] * out[:, :-step]
        step *= 2
    return out


@right("einsum", dtype="float32", subscripts="ij,jk,kl->il")
def einsum_from_the_right(a, b, c):
    return a @ (b @ c)
