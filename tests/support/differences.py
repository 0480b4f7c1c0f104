"""Judging ``grad`` by finite differences, which know nothing of its rules."""

import numpy as np

import shadowref as sr
from shadowref.core.dtypes import is_float
from shadowref.core.families import indices_of
from shadowref.core.graph import postorder, replaced

STEP = 1e-6
HUGE = np.finfo(np.float64).max ** 0.5


def float_leaves(root):
    """List the tensors that can change by a little, and so hold no indices."""
    nodes = postorder(root)
    indices = {e for n in nodes for _, one, _ in indices_of(n) for e in postorder(one)}
    leaves = [n for n in nodes if isinstance(n, sr.Tensor) and is_float(n.dtype)]
    return [leaf for leaf in leaves if leaf not in indices]


def with_smooth_data(root, rng):
    """Copy a tree, with float64 leaves that have no ties and are away from 0."""
    copies = {
        leaf: sr.Tensor(
            rng.uniform(0.2, 2, leaf.shape) * rng.choice([-1, 1, 1, 1], leaf.shape)
        )
        for leaf in float_leaves(root)
        if leaf.dtype == np.float64
    }
    return replaced(root, copies)


def is_in_float64(root):
    """Tell whether no step rounds so coarsely that a small change would be lost."""
    coarse = [n for n in postorder(root) if is_float(n.dtype) and n.dtype != np.float64]
    return root.dtype == np.float64 and not any(map(float_leaves, coarse))


def overflowed(root):
    """Mark the infinities that may have come from a huge number, such as a padding.

    No difference can show their slopes, nor those of arithmetic on an infinity. Any
    other infinity is a constant.
    """
    values = [n.numpy() for n in postorder(root) if n.dtype == np.float64]
    is_huge = any((np.isfinite(v) & (abs(v) > HUGE)).any() for v in values)
    is_passed_on = any(np.isinf(v).any() for v in values[:-1])
    return np.isinf(root.numpy()) & (is_huge or is_passed_on)


def assert_matches_differences(root, leaves, rng):
    """Move each leaf in a random direction. Return how many slopes were compared.

    Where the slopes on the two sides differ, there is a kink or a jump.
    """
    with np.errstate(all="ignore"):
        centre = root.numpy()
        weights = rng.uniform(0.5, 2, root.shape) * rng.choice([-1, 1], root.shape)
        weights = np.where(overflowed(root), 0, weights)
        gradients = sr.evaluate(*sr.grad(root, leaves, weights))
        compared = 0
        for leaf, gradient in zip(leaves, gradients, strict=True):
            assert (gradient.shape, gradient.dtype) == (leaf.shape, leaf.dtype)
            memory, direction = leaf.numpy(), rng.standard_normal(leaf.shape)
            before, slopes = memory.copy(), []
            for step in STEP, -STEP:
                memory[...] = before + step * direction
                moved = root.numpy()
                slopes.append(
                    np.where(moved == centre, 0, (moved - centre) * weights / step)
                )
            memory[...] = before
            size = 1 + abs(slopes[0]).sum()
            noise = 1e-8 * np.abs(centre[np.isfinite(centre)]).sum()
            if not abs(slopes[0] - slopes[1]).sum() + noise < 1e-4 * size < np.inf:
                continue
            found = (gradient.numpy() * direction).sum()
            if np.isnan(found) and not all(
                np.isfinite(n.numpy()).all() for n in postorder(root)
            ):
                continue  # 0 times the derivative of an infinity, as in PyTorch
            wanted = (slopes[0] + slopes[1]).sum() / 2
            assert abs(found - wanted) <= 1e-6 * size + noise, f"{found}, not {wanted}"
            compared += 1
    return compared
