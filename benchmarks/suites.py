"""The named lists of workloads."""

from collections.abc import Callable
from dataclasses import replace

import numpy as np

from benchmarks import (
    expressions,
    gradients,
    layers,
    maps,
    models,
    selecting,
    small,
    windows,
)
from benchmarks.workload import Array, Shape, Workload


def twenty(
    x: Shape,
    square: Shape,
    planes: Shape,
    lrn: Shape,
    photos: Shape,
    scores: Shape,
    conv: Shape,
    dot: Shape,
) -> list[Workload]:
    return [
        maps.update(square),
        maps.gelu(square),
        maps.per_channel(x),
        windows.pool(x, "maximum", 3, 2),
        windows.pool(x, "maximum", 2, 2),
        windows.pool(planes, "maximum", 3, 2),
        windows.pool(planes, "sum", 3, 1),
        windows.unpool(x, 3, 2),
        windows.stem(x),
        windows.lrn(lrn),
        maps.transpose(x, (0, 2, 3, 1), "NCHW to NHWC"),
        maps.transpose(square, (1, 0), "transpose"),
        maps.augment(photos, photos[-1] - 32),
        maps.channel_sums(x),
        maps.channel_products(x),
        maps.softmax(scores),
        windows.im2col(conv),
        windows.col2im(conv),
        maps.product(*dot),
        windows.convolution(conv),
    ]


X, SQUARE, CONV = (32, 64, 112, 112), (4096, 4096), (16, 64, 56, 56)
MAIN = twenty(
    X,
    SQUARE,
    (64, 512, 14, 14),
    (32, 96, 55, 55),
    (64, 3, 256, 256),
    (8192, 1000),
    CONV,
    (1024, 1024, 1024),
)
ODD = twenty(
    (31, 67, 109, 113),
    (4099, 4091),
    (61, 509, 13, 15),
    (29, 101, 53, 57),
    (61, 3, 251, 263),
    (8191, 1003),
    (17, 61, 55, 59),
    (1021, 1031, 1019),
)


def beside_numpy(
    workload: Workload, note: str = "", change: Callable[[Array], Array] = np.asarray
) -> Workload:
    """Keep shadowref and NumPy alone, and give each input another dtype or layout."""
    return replace(
        workload,
        name=f"{note} {workload.name}".strip(),
        inputs=lambda rng: [change(array) for array in workload.inputs(rng)],
        recipes={name: workload.recipes[name] for name in ("shadowref", "numpy")},
    )


def channels_last(array: Array) -> Array:
    return (
        np.moveaxis(np.moveaxis(array, 1, -1).copy(), -1, 1)
        if array.ndim == 4
        else array
    )


def sliced(array: Array) -> Array:
    """Return the same elements, as every other column of a wider array."""
    return array.repeat(2, -1)[..., ::2]


HALF_X = (16, *X[1:])
_ANY_INPUT = [
    maps.per_channel(HALF_X),
    windows.pool(HALF_X, "maximum", 3, 2),
    maps.transpose(HALF_X, (0, 2, 3, 1), "NCHW to NHWC"),
]
_FLOAT_INPUT = [
    *_ANY_INPUT,
    maps.gelu(HALF_X),
    windows.stem(HALF_X),
    maps.channel_sums(HALF_X),
    windows.im2col(CONV),
]
VARIANTS = [
    *(
        beside_numpy(windows.pool(HALF_X, *window))
        for window in [
            ("maximum", 5, 1),
            ("maximum", 3, 3),
            ("sum", 7, 4),
            ("sum", 2, 5),
            ("sum", 56, 56),
        ]
    ),
    *(
        beside_numpy(windows.unpool(HALF_X, *window))
        for window in [(2, 2), (3, 1), (4, 3)]
    ),
    *(
        beside_numpy(w, "float64", lambda a: a.astype(float))
        for w in [
            *_FLOAT_INPUT,
            maps.softmax((8192, 1000)),
            maps.transpose(SQUARE, (1, 0), "transpose"),
        ]
    ),
    *(
        beside_numpy(w, "uint8", lambda a: (a * 127 + 128).astype(np.uint8))
        for w in [*_ANY_INPUT, maps.transpose(SQUARE, (1, 0), "transpose")]
    ),
    *(beside_numpy(w, "channels-last", channels_last) for w in _FLOAT_INPUT),
    *(beside_numpy(w, "sliced", sliced) for w in _FLOAT_INPUT),
]

#: Each at one size and at ten times that, and then shapes with nothing to batch over.
SCALING = [
    beside_numpy(workload)
    for workload in (
        *(
            make((n, *X[1:]))
            for make in (windows.stem, windows.lrn, maps.channel_products)
            for n in (8, 80)
        ),
        *(windows.convolution((n, *CONV[1:])) for n in (4, 40)),
        maps.gelu(SQUARE),
        maps.product(1024, 1024, 1024),
        windows.pool((1, 1, *SQUARE), "maximum", 5, 1),
        maps.softmax((1, 2**24)),
        maps.channel_sums((1, 1, 1, 2**25)),
    )
]

SUITES: dict[str, list[Workload]] = {
    "main": MAIN,
    "odd": ODD,
    "variants": VARIANTS,
    "scaling": SCALING,
    "small": small.WORKLOADS,
    "layers": layers.WORKLOADS,
    "gradients": gradients.WORKLOADS,
    "selecting": selecting.WORKLOADS,
    "models": models.WORKLOADS,
    "expressions": expressions.WORKLOADS,
}
