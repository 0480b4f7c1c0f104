"""A layer's result and all its gradients, beside PyTorch's autograd."""

from typing import Any

from benchmarks.workload import Recipe, Shape, Workload, floats, named


def both_ways(name: str, shapes: list[Shape], ours: Recipe, theirs: Recipe) -> Workload:
    """Each gives the gradient at its first input, whose shape is the result's."""

    def with_shadowref(sr: Any, grad: Any, *inputs: Any) -> Any:
        result = ours(sr, *inputs)
        return sr.evaluate(result, *sr.grad(result, inputs, grad))[1]

    def with_torch(torch: Any, grad: Any, *inputs: Any) -> Any:
        leaves = [x.detach().requires_grad_() for x in inputs]
        with torch.enable_grad():
            result = theirs(torch.nn.functional, *leaves)
        return torch.autograd.grad(result, leaves, grad)[0].contiguous()

    recipes = {"shadowref": with_shadowref, "torch": with_torch}
    return Workload(
        named(name, shapes[0]), floats(shapes[0], *shapes), recipes, evaluates=True
    )


def attention(shape: Shape, causal: bool) -> Workload:
    return both_ways(
        f"{'causal ' * causal}attention",
        [shape] * 3,
        lambda sr, q, k, v: sr.attention(q, k, v, causal=causal),
        lambda f, q, k, v: f.scaled_dot_product_attention(q, k, v, is_causal=causal),
    )


def layer_norm(shape: Shape) -> Workload:
    return both_ways(
        "layer_norm",
        [shape, shape[-1:], shape[-1:]],
        lambda sr, x, w, b: sr.layer_norm(x, w, b),
        lambda f, x, w, b: f.layer_norm(x, w.shape, w, b),
    )


WORKLOADS = [
    attention((1, 12, 900, 64), causal=True),
    attention((1, 1, 4000, 64), causal=False),
    attention((30, 4, 70, 32), causal=True),
    layer_norm((9001, 896)),
    layer_norm((50_000, 100)),
    layer_norm((700, 5120)),
    both_ways(
        "group_norm of 32 groups",
        [(16, 128, 55, 57), (128,), (128,)],
        lambda sr, x, w, b: sr.group_norm(x, 32, w, b),
        lambda f, x, w, b: f.group_norm(x, 32, w, b),
    ),
]
