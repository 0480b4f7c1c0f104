"""Print who agrees with which pooling convention, by running what is installed.

Run ``python -m examples.conventions``. Each row of the table pools one row of
numbers, chosen so that the rival conventions give different answers.
"""

import warnings
from collections.abc import Callable
from dataclasses import dataclass
from importlib.metadata import version
from importlib.util import find_spec
from math import inf, nan

import numpy as np

import shadowref as sr
from shadowref import testing


@dataclass(frozen=True)
class Probe:
    """One of ``pooling_layer``'s conventions, and a call that depends on it."""

    convention: str
    pool_type: str
    row: list[float]
    size: int
    stride: int = 1
    pad: tuple[int, int] = (0, 0)
    round: str = "FLOOR"
    exclude_padding: bool = False
    dtype: str = "float32"

    def arguments(self) -> tuple[np.ndarray, sr.PoolingLayerInfo]:
        steps = sr.PadStrideInfo(self.stride, 1, self.pad, (0, 0), self.round)
        window = (1, self.size)
        info = sr.PoolingLayerInfo(self.pool_type, window, steps, self.exclude_padding)
        return np.array([[[self.row]]], self.dtype), info

    def __str__(self) -> str:
        text = f"{self.pool_type} of {listed(self.row)}, k {self.size}"
        text += f", s {self.stride}" if self.stride > 1 else ""
        return text + (f", pads {self.pad}" if any(self.pad) else "")


PROBES = [
    Probe(
        "CEIL keeps a window that is partly outside",
        "MAX",
        [1, 2, 3],
        2,
        2,
        round="CEIL",
    ),
    Probe("CEIL drops an empty window", "MAX", [1, 2], 1, 2, round="CEIL"),
    Probe(
        "An average ignores what CEIL adds past the end",
        "AVG",
        [1, 2, 3],
        2,
        2,
        round="CEIL",
    ),
    Probe("An average counts padding", "AVG", [2, 4], 2, pad=(1, 1)),
    Probe(
        "exclude_padding leaves it out",
        "AVG",
        [2, 4],
        2,
        pad=(1, 1),
        exclude_padding=True,
    ),
    Probe("Padding is never the maximum", "MAX", [-2, -1], 2, pad=(1, 1)),
    Probe("Pads may differ", "AVG", [2, 4], 2, pad=(0, 1)),
    Probe("A maximum may be -inf", "MAX", [-inf, -inf, -inf], 3),
    Probe("A maximum keeps NaN", "MAX", [1, nan, 2], 3),
    Probe("An average keeps NaN", "AVG", [1, nan], 2, exclude_padding=True),
    Probe("float16 sums in float32", "AVG", [2048, 1, 1, 0], 4, dtype="float16"),
]


# Each library is imported on use, so that a missing one costs only its column.


def run_pytorch(src: np.ndarray, info: sr.PoolingLayerInfo) -> np.ndarray:
    import torch

    from examples.check_pytorch import pooling_layer

    return pooling_layer(torch.tensor(src), info).numpy()


def run_onnxruntime(src: np.ndarray, info: sr.PoolingLayerInfo) -> np.ndarray:
    from examples.check_onnxruntime import pooling_layer

    return pooling_layer(src, info)


def run_onnx_reference(src: np.ndarray, info: sr.PoolingLayerInfo) -> np.ndarray:
    from examples.check_onnx_reference import pooling_layer

    return pooling_layer(src, info)


def run_jax(src: np.ndarray, info: sr.PoolingLayerInfo) -> np.ndarray:
    from jax import lax

    steps = info.pad_stride_info
    if steps.round == "CEIL" or info.exclude_padding:
        raise testing.Unsupported("reduce_window has no such option")
    size, stride = (1, 1, *info.pool_size), (1, 1, steps.stride_y, steps.stride_x)
    window = (size, stride, ((0, 0), (0, 0), steps.pad_y, steps.pad_x))
    if info.pool_type == "MAX":
        return np.asarray(lax.reduce_window(src, -inf, lax.max, *window))
    total = lax.reduce_window(src, 0.0, lax.add, *window)
    return np.asarray(total / int(np.prod(size)))  # JAX leaves dividing to its caller


Runner = Callable[[np.ndarray, sr.PoolingLayerInfo], np.ndarray]
#: Each column's function, and the packages that it needs.
LIBRARIES: dict[str, tuple[Runner, list[str]]] = {
    "PyTorch": (run_pytorch, ["torch"]),
    "ONNX Runtime": (run_onnxruntime, ["onnx", "onnxruntime"]),
    "onnx.reference": (run_onnx_reference, ["onnx"]),
    "JAX": (run_jax, ["jax"]),
}


def listed(values: np.ndarray | list[float]) -> str:
    return "`[" + ", ".join(f"{value:.4g}" for value in np.ravel(values)) + "]`"


def verdict(run: Runner, probe: Probe) -> str:
    """Return "agrees", or else what the library does."""
    try:
        with warnings.catch_warnings(action="ignore"):
            actual = run(*probe.arguments())
    except testing.Unsupported:
        return "no such option"
    except ImportError:
        raise  # a broken installation says nothing about conventions
    except Exception as error:
        return f"raises `{type(error).__name__}`"
    try:
        testing.assert_matches(actual, sr.pooling_layer(*probe.arguments()))
    except testing.Mismatch:
        return listed(actual)
    return "agrees"


def table(runners: dict[str, Runner]) -> str:
    """Return the table as Markdown."""
    rows = [["convention", "call", "shadowref", *runners]]
    rows.append(["---"] * len(rows[0]))
    for probe in PROBES:
        ours = listed(sr.pooling_layer(*probe.arguments()).numpy())
        theirs = [verdict(run, probe) for run in runners.values()]
        rows.append([probe.convention, str(probe), ours, *theirs])
    return "\n".join(f"| {' | '.join(row)} |" for row in rows)


def main() -> None:
    runners, versions = {}, {}
    for name, (run, packages) in LIBRARIES.items():
        if missing := [package for package in packages if not find_spec(package)]:
            print(f"No column for {name}: pip install {' '.join(missing)}\n")
            continue
        runners[name] = run
        versions |= {package: version(package) for package in packages}
    print(table(runners), end="\n\n")
    print(", ".join(f"{package} {number}" for package, number in versions.items()))


if __name__ == "__main__":
    main()
