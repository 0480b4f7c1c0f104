"""Judging a back end: against the error bound, and against the reference."""

from contextlib import contextmanager, nullcontext

import numpy as np
from hypothesis import strategies as st

import shadowref as sr
import shadowref.testing
from shadowref.backends.cpu.sizes import scaled_down
from shadowref.backends.cuda import sizes as gpu_sizes
from shadowref.casekit.bounds.bounded import bounded
from shadowref.casekit.bounds.evaluate import expected
from shadowref.core.graph import postorder

#: Tile sizes for the Cython back end, so small that tiny cases cross tile edges.
blocks = st.sampled_from([1, 2, 3, 4, 5, 7, 8, 16, 17, 33, 64])


def assert_within(actual, bound, who):
    """Check the dtype, the shape and then each element of ``actual``."""
    assert actual.dtype.newbyteorder("=") == bound.dtype, who
    assert actual.shape == bound.value.shape, who
    wrong = bound.wrong(actual)
    if wrong.any():
        at = tuple(np.argwhere(wrong)[0].tolist())
        raise AssertionError(
            f"{who}: {wrong.sum()} of {wrong.size} elements are wrong. At {at} it "
            f"gives {actual[at]!r}, not {bound.value[at]!r} +- {bound.error[at]:.3g}"
        )


def assert_agrees(compute, bound, backend, block):
    """Check what ``compute()`` returns on the reference, and then on ``backend``."""
    with sr.use_backend("reference"):
        reference = compute()
    assert_within(reference, bound, "reference")
    if backend == "reference":
        return
    # Two right results may lie at opposite ends of the bound.
    with np.errstate(over="ignore"):
        around_reference = bounded(reference, 2 * bound.error, bound.either_zero)
    runs = {backend: nullcontext()}
    if backend == "cython":
        runs[f"cython with block={block}"] = scaled_down(block)
    else:  # 64-bit indices cost another compile, so only now and then
        runs[f"{backend} scaled down"] = gpu_sizes.scaled_down(wide=block % 4 == 1)
    for who, sizes in runs.items():
        with sr.use_backend(backend), sizes:
            actual = compute()
        assert_within(actual, bound, who)
        assert_within(actual, around_reference, f"{who}, beside the reference")


def assert_evaluates(expression, backend, block):
    """Check an expression's value, and that computing it writes nothing else."""
    bound = expected(expression)

    def compute():
        # Fresh memory often still holds the last run's answer, hiding a missed write.
        out = np.full(expression.shape, 0x5B).astype(expression.dtype)
        with unchanged(expression):
            return expression.eval(out=out).numpy()

    assert_agrees(compute, bound, backend, block)


def leaves(*expressions):
    """List the tensors that the expressions read."""
    nodes = (node for root in expressions for node in postorder(root))
    return [node for node in nodes if isinstance(node, sr.Tensor)]


@contextmanager
def unchanged(*expressions):
    """Check that the block leaves the operands' memory as it was, gaps included."""
    memories = [_allocation(leaf.numpy()) for leaf in leaves(*expressions)]
    before = [memory.tobytes() for memory in memories]
    yield
    same = [memory.tobytes() for memory in memories] == before
    assert same, "memory outside the destination was written"


def _allocation(array):
    while isinstance(array.base, np.ndarray):
        array = array.base
    return array
