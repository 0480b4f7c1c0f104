"""``from_torch`` gives what the modules themselves give."""

import copy

import numpy as np
import pytest
from checking import failure_of, passes, rerun

import shadowref as sr
from shadowref import testing
from shadowref.core.graph import postorder

torch = pytest.importorskip("torch")
nn, F = torch.nn, torch.nn.functional
causal_lower_right = pytest.importorskip("torch.nn.attention.bias").causal_lower_right
LABELS = torch.tensor([1, 0, -100, 5])


def residual(x):
    y = x * 2
    row = y[1]
    y += x.relu()
    y[:, ::2] -= 1
    row.mul_(3)
    made = torch.zeros(x.shape, dtype=x.dtype, device=x.device)
    made[0] = y[1]
    return made + row


def by_hand_attention(x):
    scores = (x @ x.transpose(-2, -1)).masked_fill(
        torch.ones(5, 5).tril() == 0, -torch.inf
    )
    return scores.softmax(-1) @ x


ROWS, SIGNALS, IMAGES, VOLUMES = (4, 6), (2, 4, 9), (2, 4, 7, 6), (2, 4, 5, 4, 6)
TOKENS = (2, 5, 8)
MODULES = {
    "mlp": (
        lambda: nn.Sequential(nn.Linear(6, 9), nn.GELU(), nn.Linear(9, 3, bias=False)),
        ROWS,
    ),
    "conv1d": (lambda: nn.Sequential(nn.Conv1d(4, 6, 3, 2, 1), nn.Mish()), SIGNALS),
    "conv2d": (
        lambda: nn.Sequential(
            nn.Conv2d(4, 6, 3, groups=2), nn.ReLU(inplace=True), nn.Flatten()
        ),
        IMAGES,
    ),
    "conv2d, same": (
        lambda: nn.Conv2d(4, 2, (2, 3), padding="same", dilation=2),
        IMAGES,
    ),
    "conv2d, reflect": (
        lambda: nn.Conv2d(4, 2, 3, padding=1, padding_mode="reflect"),
        IMAGES,
    ),
    "conv3d": (lambda: nn.Sequential(nn.Conv3d(4, 2, 2), nn.Hardswish()), VOLUMES),
    "transposed 1d": (
        lambda: nn.Sequential(nn.ConvTranspose1d(4, 2, 3, 2, 1, 1), nn.Softplus(2, 1)),
        SIGNALS,
    ),
    "transposed 2d": (
        lambda: nn.Sequential(nn.ConvTranspose2d(4, 2, 2, 2), nn.LeakyReLU(0.2)),
        IMAGES,
    ),
    "transposed 3d": (
        lambda: nn.Sequential(nn.ConvTranspose3d(4, 2, 2), nn.Hardtanh()),
        VOLUMES,
    ),
    "batch norm, training": (
        lambda: nn.Sequential(nn.BatchNorm2d(4), nn.ELU(0.5)),
        IMAGES,
    ),
    "batch norm, trained": (
        lambda: nn.Sequential(nn.BatchNorm1d(4), nn.Dropout()).eval(),
        SIGNALS,
    ),
    "group norm": (lambda: nn.Sequential(nn.GroupNorm(2, 4), nn.SiLU()), IMAGES),
    "instance norm": (
        lambda: nn.Sequential(nn.InstanceNorm3d(4, affine=True), nn.SELU()),
        VOLUMES,
    ),
    "layer norm": (
        lambda: nn.Sequential(nn.LayerNorm([7, 6]), nn.GELU("tanh")),
        IMAGES,
    ),
    "rms norm": (lambda: nn.Sequential(nn.RMSNorm(6), nn.PReLU(), nn.GLU()), ROWS),
    "max pools": (
        lambda: nn.Sequential(
            nn.MaxPool2d(3, 2, 1, ceil_mode=True), nn.Flatten(2), nn.MaxPool1d(2)
        ),
        IMAGES,
    ),
    "average pools": (
        lambda: nn.Sequential(
            nn.AvgPool3d(2, 1, 1, count_include_pad=False),
            nn.AdaptiveAvgPool3d((2, None, 1)),
        ),
        VOLUMES,
    ),
    "global max pool": (lambda: nn.AdaptiveMaxPool2d(1), IMAGES),
    "softmaxes": (
        lambda: nn.Sequential(
            nn.Softmax(1), nn.LogSoftmax(-1), nn.Hardsigmoid(), nn.LogSigmoid()
        ),
        IMAGES,
    ),
    "upsampling": (
        lambda: nn.Sequential(nn.Upsample(scale_factor=2), nn.PixelShuffle(2)),
        IMAGES,
    ),
    "transformer": (
        lambda: nn.TransformerEncoderLayer(8, 2, 16, 0, batch_first=True),
        TOKENS,
    ),
    "trained transformer": (
        lambda: nn.TransformerEncoderLayer(8, 2, 16, batch_first=True).eval(),
        TOKENS,
    ),
    "gru cell": (lambda: nn.GRUCell(6, 3), ROWS),
}
FUNCTIONS = {
    "writes": (residual, ROWS),
    "attention by hand": (by_hand_attention, TOKENS),
    "attention": (
        lambda x: F.scaled_dot_product_attention(
            x, x[:, :2], x[:, 2:], is_causal=True, enable_gqa=True
        ),
        IMAGES,
    ),
    "einsum": (lambda x: torch.einsum("bchw,bdhv->cdw", x, x), IMAGES),
    "products": (
        lambda x: torch.baddbmm(x, x @ x.mT, x, beta=0.5, alpha=2).triu(1),
        TOKENS,
    ),
    "reductions": (
        lambda x: (
            x.mean((0, 2)),
            x.var(1),
            x.std(),
            x.amax(-1, True),
            *x.min(1),
            x.argmax(),
            x.norm(2, 1),
        ),
        SIGNALS,
    ),
    "logsumexp": (
        lambda x: x.logsumexp((0, 2), True) + x.cumsum(1).flip(2).clamp(-1, 1),
        SIGNALS,
    ),
    "views": (
        lambda x: (
            torch.cat([*x.permute(2, 0, 1).chunk(3), x.movedim(2, 0)[::2]], 0)
            .unsqueeze(1)
            .repeat(1, 2, 1, 1)
            .roll(1, 0)
        ),
        SIGNALS,
    ),
    "promotion": (
        lambda x: (
            torch.where(x > 0, x / torch.arange(1, 7), 1 - x**2)
            .half()
            .to(x.dtype)
            .sign()
            * x
        ),
        ROWS,
    ),
    "lookups": (
        lambda x: (
            F.embedding(LABELS[:2], x)
            + x.gather(1, torch.tensor([[2], [0]]))
            + x[[3, 3]]
            + x[[0, -1], [1, 2]][:, None] * LABELS.sort()[0][-1].item()
        ),
        ROWS,
    ),
    "cross entropy": (
        lambda x: (
            F.cross_entropy(x, LABELS),
            F.cross_entropy(x, LABELS, label_smoothing=0.1),
            F.nll_loss(x, LABELS),
        ),
        ROWS,
    ),
    "distances": (
        lambda x: (
            F.mse_loss(x, x.flip(0)),
            F.l1_loss(x, x.tanh()),
            F.smooth_l1_loss(x, -x),
            F.huber_loss(x, -x, delta=2),
        ),
        ROWS,
    ),
    "divergences": (
        lambda x: (
            F.kl_div(x.log_softmax(1), (-x).softmax(1), reduction="batchmean"),
            F.binary_cross_entropy_with_logits(x, x.sigmoid()),
            F.binary_cross_entropy(x.sigmoid(), x.flip(0).sigmoid()),
        ),
        ROWS,
    ),
    "similarities": (
        lambda x: (
            F.cosine_similarity(x, x.flip(0)),
            F.normalize(x),
            F.triplet_margin_loss(x, x.flip(0), x.flip(1)),
        ),
        ROWS,
    ),
}


def made(name, dtype):
    if name in FUNCTIONS:
        return FUNCTIONS[name]
    torch.manual_seed(0)
    module = MODULES[name][0]().to(dtype)
    for key, value in module.state_dict().items():  # or a norm's would be 1 and 0
        if value.is_floating_point():
            value.copy_(torch.rand(value.shape) - (0 if "var" in key else 0.5))
    return module, MODULES[name][1]


def as_tuple(result):
    return result if isinstance(result, tuple) else (result,)


@pytest.mark.parametrize("name", MODULES | FUNCTIONS)
def test_it_agrees_with_the_module_and_its_gradient(name):
    function, shape = made(name, torch.float64)
    x = np.random.default_rng(0).standard_normal(shape)
    ours, theirs = sr.Tensor(x), torch.tensor(x, requires_grad=True)
    found = as_tuple(testing.from_torch(function)(ours))
    for e, wanted in zip(found, as_tuple(function(theirs)), strict=True):
        np.testing.assert_allclose(
            e.numpy(), wanted.detach().numpy(), 1e-10, 1e-10, strict=True
        )
        if wanted.requires_grad:
            (slope,) = torch.autograd.grad((wanted**2).sum(), theirs, retain_graph=True)
            np.testing.assert_allclose(sr.grad((e**2).sum(), ours), slope, 1e-7, 1e-9)


@pytest.mark.parametrize("examples", [pytest.param(100, marks=pytest.mark.slow), 3])
@pytest.mark.parametrize("name", MODULES | FUNCTIONS)
def test_the_module_passes_its_own_spec(name, examples):
    function, shape = made(name, torch.float32)
    spec = testing.from_torch(function)
    first = next(iter(spec.__signature__.parameters))

    def impl(**arguments):
        with torch.no_grad():
            return function(arguments[first])

    pins = {
        first: testing.arrays(shape, "float32"),
        "values": "finite",
        "magnitude": 10,
    }
    passes(impl, spec, max_examples=examples, convert="torch", **pins)


@pytest.mark.parametrize(
    ("name", "node"),
    [
        ("transformer", sr.AttentionExp),
        ("transformer", sr.LayerNormExp),
        ("rms norm", sr.RmsNormExp),
        ("cross entropy", sr.CrossEntropyExp),
    ],
)
def test_a_layer_becomes_the_layer_with_the_tight_bound(name, node):
    function, shape = made(name, torch.float64)
    first, *_ = as_tuple(testing.from_torch(function)(np.ones(shape)))
    assert node in set(map(type, postorder(first)))


def test_a_wrong_kernel_is_caught_and_shrunk():
    spec = testing.from_torch(lambda x, w: F.gelu(F.linear(x, w)))
    pins = {"x": testing.arrays("M K"), "w": testing.arrays("N K"), "dtype": "float32"}

    def impl(x, w):
        return F.gelu(x @ w.T, approximate="tanh")

    assert failure_of(impl, spec, convert="torch", **pins).case.arguments[
        "x"
    ].shape == (1, 1)


def test_the_module_is_left_as_it_was():
    module = nn.BatchNorm1d(3)
    before = copy.deepcopy(module.state_dict())
    testing.from_torch(module)(np.ones((2, 3), np.float32))
    torch.testing.assert_close(module.state_dict(), before)


@pytest.mark.parametrize(
    ("function", "words"),
    [
        (lambda x: x.cummax(0)[0], "no counterpart of aten.cummax"),
        (lambda x: torch.fft.rfft(x).real, "no counterpart of aten.fft_rfft"),
        (lambda x: x + torch.randn(4), "aten.randn. It is random"),
        (nn.Dropout(), r"aten.dropout.*call module.eval"),
        (lambda x: x if x.sum() > 0 else -x, "use torch.where"),
        (lambda x: x[x > 0], "aten.index"),
        (lambda x: x.view(torch.int32).zero_(), "as another dtype"),
        (lambda x: torch.add(x, 1, out=x.clone()), "aten.add.* with out="),
    ],
)
def test_an_unknown_operator_is_named(function, words):
    with pytest.raises(NotImplementedError, match=words):
        testing.from_torch(function)(np.ones(4, np.float32))


def test_a_function_without_named_arguments_is_refused():
    with pytest.raises(TypeError, match="Wrap it in a lambda"):
        testing.from_torch(torch.softmax)


def after_a_write(x):
    y = x * 2
    frozen = y.detach()
    y += 1
    return frozen * y


def zeroed(x):
    y = x.clone()
    y[y < 0] = 0
    return y


EDGES = {
    "relu6": F.relu6,
    "hardtanh": F.hardtanh,
    "hardsigmoid": F.hardsigmoid,
    "hardswish": F.hardswish,
    "max": lambda x: x.abs().max(1)[0],
    "min": lambda x: x.abs().min(0)[0],
    "detached chunk": lambda x: x * x.detach().chunk(2)[1],
    "detached, then written": after_a_write,
    "masked write": zeroed,
    "roll": lambda x: x.roll((1, -2), (0, 1)) * x.roll(3),
    "var_mean": lambda x: sum(torch.var_mean(x, 1)) + sum(torch.std_mean(x)),
    "cut and wrapped": lambda x: F.pad(x[None], (-1, 2), "circular"),
    "from_numpy": lambda x: x * torch.from_numpy(np.arange(4.0)),
    "sign of NaN": lambda x: x + (x.detach() / 0).sign(),
}


@pytest.mark.parametrize("name", EDGES)
def test_it_agrees_at_kinks_ties_and_aliases(name):
    x = np.array([[0.0, 6, -6, 1], [3, -3, -1, 1]])
    x = np.concatenate([x, -x])[[0, 2] if name == "min" else [0, 1]]
    ours, theirs = sr.Tensor(x), torch.tensor(x, requires_grad=True)
    found = testing.from_torch(lambda x: EDGES[name](x))(ours)
    wanted = EDGES[name](theirs)
    np.testing.assert_allclose(found.numpy(), wanted.detach(), 1e-12)
    (slope,) = torch.autograd.grad(wanted.sum(), theirs)
    np.testing.assert_allclose(sr.grad(found.sum(), ours), slope, 1e-6, 1e-12)


class StraightThrough(torch.autograd.Function):
    forward = staticmethod(lambda ctx, x: x.round())
    backward = staticmethod(lambda ctx, grad: grad)


def scaled_without_grad(x):
    with torch.no_grad():
        scale = x.abs().amax()
    return x / scale


@pytest.mark.parametrize(
    "function", [scaled_without_grad, lambda x: StraightThrough.apply(x)]
)
def test_a_gradient_that_is_not_the_formulas_is_refused(function):
    x = sr.Tensor([0.75, 2.0])
    found = testing.from_torch(function)(x)
    assert found.tolist() == function(torch.tensor([0.75, 2.0])).tolist()
    with pytest.raises(NotImplementedError, match="no gradient is known"):
        sr.grad(found.sum(), x)


@pytest.mark.parametrize(
    "function",
    [
        lambda x: x * 1e-8,
        lambda x: x / 65536,
        lambda x: x * torch.tensor(1e5),
        lambda x: x.float() / 1e4 > torch.tensor(0.1, dtype=torch.float64),
    ],
)
def test_scalars_are_promoted_as_in_pytorch(function):
    x = np.float16([0.001, 1000, 30000])
    found = testing.from_torch(function)(x).numpy()
    np.testing.assert_array_equal(found, function(torch.tensor(x)).numpy(), strict=True)


class Stateful(nn.Module):
    def __init__(self):
        super().__init__()
        self.calls = 0
        self.register_buffer("table", torch.ones(2))

    def forward(self, x):
        self.calls, self.table = self.calls + 1, self.table.to(x.device)
        return x * self.table * self.calls


def test_what_a_module_assigns_to_itself_is_undone():
    module = Stateful()
    for function in module, lambda x: module(x), module.forward:
        assert testing.from_torch(function)(np.float32([1, 2])).tolist() == [1, 2]
    assert module(torch.ones(2)).tolist() == [1, 1]


def test_a_failures_script_reruns():
    def unchanged(x):
        return x

    pins = {"x": testing.arrays("N"), "dtype": "float32"}
    error = failure_of(unchanged, testing.from_torch(zeroed), **pins)
    assert "testing.from_torch(zeroed)" in error.script
    rerun(error, unchanged=unchanged, zeroed=zeroed)


def running_statistics(x):
    mean, var = torch.zeros(3), torch.ones(3)
    F.batch_norm(x, mean, var, training=True, momentum=0.25)
    F.instance_norm(x, mean, var, momentum=0.5)
    return torch.stack([mean, var])


def squared_in_place(x):
    y = x + 1
    y **= 2
    y.reshape(-1)[0] = 5
    return F.relu(y.flatten(1).view(-1).mul_(2), inplace=True)


LOWER_RIGHT = causal_lower_right(2, 3)


@pytest.mark.parametrize(
    "function",
    [
        running_statistics,
        squared_in_place,
        lambda x: torch.linalg.vector_norm(x * 1e25, dtype=torch.float64),
        lambda x: (x * 100).abs().to(torch.uint8).clamp(min=250) + 5 == -1,
        lambda x: F.scaled_dot_product_attention(x[:, :2], x, x, LOWER_RIGHT),
    ],
)
def test_side_effects_and_rare_arguments_are_followed(function):
    x = torch.randn(2, 3, 4, generator=torch.Generator().manual_seed(0)).clamp(-2, 2)
    found = testing.from_torch(function)(x.numpy())
    np.testing.assert_allclose(found.numpy(), function(x).numpy(), 1e-5)


def set_data(x):
    x.data = x * 2
    return x


@pytest.mark.parametrize(
    ("function", "words"),
    [
        (
            lambda x: F.embedding(LABELS[:2], x, scale_grad_by_freq=True),
            "scale_grad_by_freq",
        ),
        (set_data, r"\.data"),
        (lambda x: torch._foreach_mul_([x], 2.0), "_foreach_mul_"),
        (lambda x: x + causal_lower_right(2, 2), "CausalBias"),
    ],
)
def test_what_the_table_does_not_handle_is_refused_by_name(function, words):
    with pytest.raises(NotImplementedError, match=words):
        testing.from_torch(function)(np.ones((2, 2), np.float32))


@pytest.mark.parametrize(
    ("function", "left", "right"),
    [(F.leaky_relu, 0.01, 1), (F.elu, 1, 1), (lambda x: F.elu(x, 2), 2, 1)],
)
@pytest.mark.filterwarnings(
    "ignore::shadowref.testing.Inconclusive"
)  # one free element
def test_a_pieced_function_has_its_two_slopes_at_zero_and_no_others(
    function, left, right
):
    x = sr.Tensor([0.0])
    gradient = sr.grad(testing.from_torch(lambda x: function(x))(x), x, [1.0])
    for slope in left, right:
        testing.assert_matches(np.array([slope], float), gradient)
    for slope in min(left, right) - 0.005, max(left, right) + 0.005:
        with pytest.raises(testing.Mismatch):
            testing.assert_matches(np.array([slope]), gradient)
