"""``from_torch`` on PyTorch's own samples of its operators: right, or refused."""

import ast
import inspect
import itertools
import warnings

import numpy as np
import pytest

import shadowref as sr
from shadowref import testing

torch = pytest.importorskip("torch")
pytest.importorskip("expecttest")

from torch.utils._pytree import tree_flatten, tree_leaves, tree_unflatten  # noqa: E402

from shadowref._pytorch import layers, operators, selecting  # noqa: E402

with warnings.catch_warnings():
    warnings.simplefilter("ignore")
    from torch.testing._internal.common_methods_invocations import op_db

pytestmark = pytest.mark.filterwarnings("ignore")
SAMPLES, LARGEST = 40, 20_000
#: Their results are not a function of their arguments.
UNSET = {"empty", "empty_like", "empty_strided", "empty_permuted", "new_empty"}
UNSET |= {"new_empty_strided", "resize_", "resize_as_"}


def as_function(info, sample):
    """Return the sample's tensors, and the operator as a function of those."""
    leaves, form = tree_flatten((sample.input, sample.args, sample.kwargs))
    places = [n for n, leaf in enumerate(leaves) if torch.is_tensor(leaf)]

    def function(**tensors):
        given = dict(zip(places, tensors.values(), strict=True))
        first, args, kwargs = tree_unflatten(
            [given.get(n, leaf) for n, leaf in enumerate(leaves)], form
        )
        return tuple(tree_leaves(info.op(first, *args, **kwargs)))

    kind = inspect.Parameter.POSITIONAL_OR_KEYWORD
    function.__signature__ = inspect.Signature(
        [inspect.Parameter(f"x{n}", kind) for n in places]
    )
    return {f"x{n}": leaves[n] for n in places}, function


def is_plain(x):
    return (
        torch.is_tensor(x)
        and x.layout == torch.strided
        and not x.is_complex()
        and x.numel() <= LARGEST
    )


def copies(tensors):
    plain = torch.contiguous_format
    return {k: x.detach().clone(memory_format=plain) for k, x in tensors.items()}


def assert_same(found, wanted):
    assert (found.shape, str(found.dtype)) == (wanted.shape, str(wanted.dtype)[6:])
    digits = 1e-7 if wanted.dtype == torch.float64 else 1e-2
    np.testing.assert_allclose(
        found.astype("float64").numpy(), wanted.double().numpy(), digits, digits
    )


def compare(tensors, function):
    """Compare the results and then the gradients. Tell whether it got that far."""
    theirs = copies(tensors)
    floats = [k for k, x in theirs.items() if x.is_floating_point()]
    try:
        wanted = function(**copies(tensors))
    except (RuntimeError, AssertionError):  # it needs another layout, or a GPU
        return False
    if not (tensors and wanted and all(map(is_plain, wanted))):
        return False
    ours = {k: sr.Tensor(x) for k, x in copies(tensors).items()}
    found = testing.from_torch(function)(**ours)
    for one, other in zip(found, wanted, strict=True):
        if len(found) > 1 and other.dtype == torch.int64:  # ties may be open
            testing.assert_matches(other, one)
        else:
            assert_same(one, other.detach())
    if floats and wanted[0].dtype == torch.float64:
        compare_gradients(function, theirs, ours, floats, found[0])
    return True


def compare_gradients(function, theirs, ours, names, output):
    seed = torch.linspace(1, 2, output.size, dtype=torch.float64).reshape(output.shape)
    for name in names:
        given = copies(theirs)
        leaf = given[name].requires_grad_()
        try:
            (wanted,) = torch.autograd.grad(function(**given)[0], leaf, seed)
        except RuntimeError:  # PyTorch has no such gradient
            continue
        found, wanted = (
            sr.grad(output, ours[name], seed.numpy()),
            torch.zeros(leaf.shape).double().copy_(wanted.to_dense()),
        )
        if wanted.isfinite().all():
            # The checker's own judgement, which is open at a kink.
            slack = 1e-7 * max(float(wanted.abs().max()) if wanted.numel() else 0, 1)
            testing.assert_matches(wanted, found, atol=slack)


@pytest.mark.parametrize("dtype", [torch.float64, torch.int32], ids=str)
def test_every_operator_is_right_or_refused(dtype):
    faults, compared = [], set()
    for info in op_db:
        if info.name in UNSET or not info.supports_dtype(dtype, "cpu"):
            continue
        torch.manual_seed(0)
        for sample in itertools.islice(info.sample_inputs("cpu", dtype), SAMPLES):
            tensors, function = as_function(info, sample)
            try:
                if all(map(is_plain, tensors.values())) and compare(tensors, function):
                    compared.add(info.name)
            except Exception as error:
                if isinstance(error, NotImplementedError) and "from_torch" in str(
                    error
                ):
                    continue
                faults.append(f"{info.full_name}, {sample.summary()}: {error!r:.200}")
                break
    assert not faults, "\n".join(faults)
    assert len(compared) > 150


@pytest.mark.parametrize("module", [operators, layers, selecting])
def test_an_entry_uses_every_argument_that_it_takes(module):
    for node in ast.walk(ast.parse(inspect.getsource(module))):
        if isinstance(node, ast.FunctionDef | ast.Lambda):
            taken = {a.arg for a in ast.walk(node.args) if isinstance(a, ast.arg)}
            used = {name.id for name in ast.walk(node) if isinstance(name, ast.Name)}
            assert taken - {"out"} <= used, node.lineno
            assert "_" not in used, node.lineno
