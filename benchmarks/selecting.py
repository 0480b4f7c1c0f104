"""Sorting, scattering, einsum and dropout, beside NumPy and PyTorch."""

from typing import Any

import numpy as np

from benchmarks.workload import Array, Shape, Workload, floats, named


def top_k(shape: Shape, k: int) -> Workload:
    def ours(sr: Any, x: Any) -> Any:
        return sr.evaluate(*sr.top_k(x, k))[0]

    recipes = {"shadowref": ours, "torch": lambda t, x: t.topk(x, k)[0]}
    return Workload(
        named(f"top_k of {k}", shape), floats(shape), recipes, evaluates=True
    )


def dropout(shape: Shape) -> Workload:
    return Workload(
        named("dropout", shape),
        floats(shape),
        {
            "shadowref": lambda sr, x: sr.dropout(x, 0.1, 7),
            "torch": lambda t, x: t.nn.functional.dropout(x, 0.1),
        },
        tolerance=2,  # each drops other elements
    )


def sort(shape: Shape) -> list[Workload]:
    values = {
        "shadowref": lambda sr, x: sr.sort(x),
        "numpy": lambda np, x: np.sort(x),
        "torch": lambda t, x: t.sort(x)[0],
    }
    places = {
        "shadowref": lambda sr, x: sr.argsort(x),
        "numpy": lambda np, x: np.argsort(x, stable=True),
        "torch": lambda t, x: t.argsort(x, stable=True),
    }
    return [
        Workload(named("sort", shape), floats(shape), values),
        Workload(named("stable argsort", shape), floats(shape), places),
    ]


def scatter_add(shape: Shape, count: int) -> Workload:
    """Each update has an index of its own."""
    updates = (count, *shape[1:])

    def inputs(rng: np.random.Generator) -> list[Array]:
        return [*floats(shape, updates)(rng), rng.integers(shape[0], size=updates)]

    def numpys(np: Any, x: Array, y: Array, index: Array) -> Array:
        out = x.copy()
        np.add.at(out, (index, *map(np.arange, shape[1:])), y)
        return out

    recipes = {
        "shadowref": lambda sr, x, y, index: sr.scatter_add(x, index, y),
        "numpy": numpys,
        "torch": lambda t, x, y, index: t.scatter_add(x, 0, index, y),
    }
    return Workload(named(f"scatter_add of {count} rows", shape), inputs, recipes)


def _write(_: Any, x: Any, y: Any, index: Any) -> Any:
    x[index] = y
    return x[:8]  # all of it, a compiled function would copy


def indexed_write(shape: Shape, count: int, *, by_mask: bool = False) -> Workload:
    def inputs(rng: np.random.Generator) -> list[Array]:
        index = np.append(1 + rng.permutation(shape[0] - 1)[: count - 1], 0)
        if by_mask:
            return [*floats(shape, shape[1:])(rng), np.isin(range(shape[0]), index)]
        return [*floats(shape, (count, *shape[1:]))(rng), index]

    name = named(f"t[{'mask' if by_mask else 'index'}] = {count} rows", shape)
    recipes = dict.fromkeys(("shadowref", "numpy", "torch"), _write)
    return Workload(name, inputs, recipes, in_place=True)


def einsum(subscripts: str, **extents: int) -> Workload:
    terms = subscripts.partition("->")[0].split(",")
    shapes = [tuple(map(extents.__getitem__, term)) for term in terms]
    recipes = {
        "shadowref": lambda sr, *x: sr.einsum(subscripts, *x),
        "numpy": lambda np, *x: np.ascontiguousarray(
            np.einsum(subscripts, *x, optimize=True)
        ),
        "torch": lambda t, *x: t.einsum(subscripts, *x).contiguous(),
    }
    name = named(f"einsum {subscripts}", tuple(extents.values()))
    return Workload(name, floats(*shapes), recipes)


WORKLOADS = [
    top_k((1, 50_257), 50),
    top_k((64, 151_936), 40),
    top_k((4096, 64), 8),
    top_k((9001, 8), 2),
    top_k((300, 1000), 100),
    dropout((64, 128)),
    dropout((4099, 1021)),
    *sort((1, 1000)),
    *sort((1, 2_000_003)),
    *sort((2000, 501)),
    scatter_add((1000,), 5000),
    scatter_add((100_003,), 4_000_000),
    scatter_add((5000, 129), 20_000),
    indexed_write((4096, 1024), 1),
    indexed_write((4096, 1024), 1, by_mask=True),
    indexed_write((50_000, 257), 20_000),
    indexed_write((4_000_000,), 1_000_000),
    einsum("ij,jk->ik", i=30, j=40, k=50),
    einsum("bhqd,bhkd->bhqk", b=4, h=12, q=201, k=203, d=64),
    einsum("bsd,dhk->bhsk", b=4, s=300, d=512, h=8, k=64),
    einsum("bi,ijk,bj->bk", b=500, i=60, j=70, k=80),
    einsum("bij,bij->b", b=5000, i=30, j=33),
]
