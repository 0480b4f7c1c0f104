"""Check the kernels of ``triton_kernels`` in Triton's interpreter, with no GPU.

Run ``python -m examples.check_triton``.
"""

import os
import warnings
from typing import Any

# Triton reads this as it defines each kernel, its own among them.
os.environ["TRITON_INTERPRET"] = "1"

from examples import triton_kernels
from shadowref import testing

#: The interpreter runs each program of a grid in Python, so the cases are kept small.
DEFAULTS = {"dtype": "float32", "convert": "torch", "max_examples": 100, "seed": 0}
ROWS = {"ndim": 2, "max_extent": 100, "max_size": 1000}
#: Up to three tiles along each axis that is tiled.
SPAN = range(1, 3 * triton_kernels.TILE + 1)
#: For each kernel: the function to check, its spec, and the pins that narrow the spec.
KERNELS = {
    "softmax": (triton_kernels.softmax, "softmax", ROWS),
    "rms_norm": (triton_kernels.rms_norm, "rms_norm", ROWS),
    "matmul": (triton_kernels.matmul, "dot", {"ndim": 2, "max_extent": max(SPAN)}),
    "attention": (
        triton_kernels.attention,
        "attention",
        {
            "ndim": 4,
            "dims": {"B": [1, 2], "H": [1, 2, 4], "T": SPAN, "S": SPAN, "E": "D"},
            "max_extent": max(SPAN),
            "max_examples": 40,
            # A hidden value is multiplied by 0, which would let its NaN through.
            "values": "finite",
        },
    ),
    "paged_decoding": (
        triton_kernels.paged_decoding,
        "paged_attention",
        {
            "dims": {"B": [1, 3], "H": [1, 2, 4], "T": 1, "S": SPAN, "E": "D"},
            "max_extent": max(SPAN),
            "max_examples": 40,
            "values": "finite",  # what it must not read is NaN all the same
        },
    ),
}


def check_kernel(name: str, **options: Any) -> testing.Report:
    impl, spec, pins = KERNELS[name]
    with warnings.catch_warnings():
        # The interpreter computes with NumPy, which warns of overflow and NaN.
        warnings.filterwarnings(
            "ignore", category=RuntimeWarning, module="triton|numpy"
        )
        return testing.check(impl, spec, **(DEFAULTS | pins | options))


def main() -> None:
    for name in KERNELS:
        report = check_kernel(name)
        print(f"{name}: {report.examples} passed, {report.unsupported} unsupported")


if __name__ == "__main__":
    main()
