"""Compare "cuda" with the error bounds, on device tensors, for every function.

Usage: PART PARTS EXAMPLES. Compiling is what takes the time, so the functions are
shared among processes, and each is tried at one dtype and many shapes.
"""

import sys
from typing import Any

import numpy as np
from hypothesis import HealthCheck, Phase, given, settings

import shadowref as sr
from shadowref.casekit.bounds.evaluate import expected
from shadowref.casekit.specs import SPECS, Case, Spec, results_of
from shadowref.testing import backward, cases
from tools.gpu_check.report import Row, failure
from tools.gpu_check.stand_in import SIMULATED

#: The gradients that have kernels of their own.
GRADIENTS = [("conv", "weight"), *(("attention", wrt) for wrt in "qkv")]
#: For the functions that have no float32 form.
_DTYPES = {"quantize": "int8", "pack_bits": "int4", "unpack_bits": "int4"}


def moved(value: Any) -> Any:
    return sr.Tensor(value).to("cuda") if isinstance(value, np.ndarray) else value


def check(spec: Spec, examples: int) -> Row:
    sizes = (
        {} if SIMULATED else {"max_extent": 3000, "max_size": 10**5, "max_work": 10**6}
    )
    checked = []

    # Hypothesis starts with the simplest case, of one element, which shows little.
    @settings(
        max_examples=examples + 1,
        derandomize=True,
        database=None,
        deadline=None,
        phases=[Phase.generate],
        suppress_health_check=list(HealthCheck),
    )
    @given(
        cases(
            spec,
            dtype=_DTYPES.get(spec.name, "float32"),
            min_extent=2,
            vary=list(spec.parameters),
            **sizes,
        )
    )
    def holds(case: Any) -> None:
        there = Case(case.spec, {k: moved(v) for k, v in case.arguments.items()})
        for e, right in zip(results_of(there), results_of(case), strict=True):
            wrong = expected(right).wrong(e.numpy("cuda"))
            assert not wrong.any(), f"{wrong.sum()} of {e.size} are wrong in {case!r}"
        checked.append(case)

    try:
        holds()
    except Exception as error:
        return failure("cross-check", spec.name, error)
    return Row("cross-check", spec.name, "ok", f"{len(checked)} cases")


if __name__ == "__main__":
    part, parts, examples = map(int, sys.argv[1:])
    # Nearly every case of a gradient compiles several kernels, so they get fewer.
    work = [(backward(*gradient), -(-examples // 4)) for gradient in GRADIENTS]
    work += [(spec, examples) for spec in SPECS.values()]
    for spec, count in work[part::parts]:
        check(spec, count).emit()
