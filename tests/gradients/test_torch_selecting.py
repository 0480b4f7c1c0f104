"""Sorting, scattering and einsum beside PyTorch: gradients, and ``from_torch``."""

import numpy as np
import pytest
from properties import cases, for_all

import shadowref as sr
from shadowref import testing
from shadowref.casekit.specs import Case, results_of

torch = pytest.importorskip("torch")


def top_k(src, k, axis, largest):
    return src.sort(dim=axis, descending=largest, stable=True)[0].narrow(axis, 0, k)


def scatter(src, index, updates, axis):
    """One update at a time, or autograd would reach those that were overwritten."""
    for places, values in zip(
        index.split(1, axis), updates.split(1, axis), strict=True
    ):
        src = src.scatter(axis, places.long(), values)
    return src


PYTORCHS = {
    "sort": lambda src, axis, descending: top_k(src, src.shape[axis], axis, descending),
    "top_k": top_k,
    "scatter": scatter,
    "scatter_add": lambda src, index, updates, axis: src.scatter_add(
        axis, index.long(), updates
    ),
    "einsum": lambda subscripts, **x: torch.einsum(
        subscripts, *(e for e in x.values() if e is not None)
    ),
    "prod": lambda src, axis, keepdims: src.prod(axis, keepdims),
    "cumprod": lambda src, axis: src.cumprod(axis),
    "tril": lambda src, k: src.tril(k),
    "triu": lambda src, k: src.triu(k),
    "roll": lambda src, shift, axis: src.roll(shift, axis),
    "repeat": lambda src, repeats, axis: src.repeat_interleave(repeats, axis),
    "split": lambda src, indices_or_sections, axis: src.tensor_split(
        indices_or_sections, axis
    )[0],
}


@pytest.mark.parametrize("name", PYTORCHS)
def test_values_and_gradients_are_pytorchs(name):
    tame = {"values": "finite", "magnitude": (2**-4, 4), "max_size": 1000}

    @for_all(cases(name, dtype="float64", **tame), examples=25)
    def _(case):
        arrays = {k: x for k, x in case.arguments.items() if isinstance(x, np.ndarray)}
        names = [k for k, x in arrays.items() if x.dtype == np.float64]
        ours = {k: sr.Tensor(x) for k, x in arrays.items()}
        theirs = {
            k: torch.tensor(x, requires_grad=k in names) for k, x in arrays.items()
        }
        e = results_of(Case(case.spec, case.arguments | ours))[0]
        right = PYTORCHS[name](**case.arguments | theirs)
        seed = np.random.default_rng(0).standard_normal(e.shape)
        found = sr.grad(e, [ours[k] for k in names], seed)
        wanted = torch.autograd.grad(
            right, [theirs[k] for k in names], torch.tensor(seed)
        )
        for one, other in zip([e, *found], [right.detach(), *wanted], strict=True):
            np.testing.assert_allclose(one.numpy(), other, 1e-9, 1e-9, strict=True)


def ragged_means(k, lengths):
    return torch.stack([k[b, : lengths[b]].sum(0) / lengths[b] for b in range(len(k))])


def experts(x, w, chosen):
    out = torch.zeros_like(x)
    for expert in range(len(w)):
        (rows,) = torch.where(chosen == expert)
        out.index_add_(0, rows, x[chosen == expert] @ w[expert])
    return out


def router(logits):
    weights, chosen = logits.softmax(-1).topk(2)
    return torch.zeros_like(logits).scatter(1, chosen, weights), chosen


def unpacked(x):
    words = x.view(torch.int32).clone()
    words >>= 16
    return (words << 16).view(torch.float32).trunc()


floats = testing.arrays
PROGRAMS = {
    ragged_means: {
        "k": floats("B 9 4", "f4"),
        "lengths": testing.indices("B", 10, low=1),
    },
    experts: {
        "x": floats("T 4", "f4"),
        "w": floats("3 4 4", "f4"),
        "chosen": testing.indices("T", 3),
    },
    router: {"logits": floats("T 8", "f4")},
    unpacked: {"x": floats("N", "f4")},
}


@pytest.mark.parametrize("function", PROGRAMS)
def test_pytorch_passes_its_own_program(function):
    tame = {"values": "finite", "magnitude": 20, "max_extent": 40, "max_examples": 30}
    spec = testing.from_torch(function)
    assert (
        testing.check(
            function, spec, seed=0, convert="torch", **PROGRAMS[function], **tame
        ).examples
        == 30
    )


def test_a_kernel_that_reads_past_its_length_fails():
    def kernel(k, lengths):
        return ragged_means(k, lengths + lengths % 2 * (lengths < 9))

    with pytest.raises(testing.Mismatch):
        testing.check(
            kernel,
            testing.from_torch(ragged_means),
            seed=0,
            convert="torch",
            **PROGRAMS[ragged_means],
        )


def test_only_a_stable_sort_fixes_the_order_of_ties():
    x, later_first = np.zeros(3, np.float32), np.array([2, 1, 0])
    testing.assert_matches(later_first, testing.from_torch(lambda x: x.argsort())(x))
    stable = testing.from_torch(lambda x: x.argsort(stable=True))
    with pytest.raises(testing.Mismatch):
        testing.assert_matches(later_first, stable(x))


@pytest.mark.parametrize(
    "function",
    [
        lambda x: x[: x.argmax()],
        lambda x: x.topk(2, sorted=False),
        lambda x: x.clone().view(torch.int32).add_(1),
    ],
)
def test_what_cannot_be_followed_is_refused(function):
    with pytest.raises(NotImplementedError, match="from_torch"):
        testing.from_torch(function)(np.ones(3, np.float32))


def test_compile_runs_a_function_that_reaches_a_pytorch_optimiser():
    held = {"optimiser": torch.optim.AdamW([torch.zeros(1, requires_grad=True)])}
    scaled = sr.compile(
        lambda x: x * held["optimiser"].state_dict()["param_groups"][0]["lr"]
    )
    assert scaled(sr.ones(1)).item() == 1e-3
