"""The examples find real faults unaided, and raise no false alarm on right kernels."""

import shutil
from importlib import import_module
from pathlib import Path

import numpy as np
import pytest

import shadowref as sr
from shadowref import testing

ROOT = Path(__file__).parents[2]
PYTORCH_KERNELS = [
    *("max_pool2d", "avg_pool2d", "max_pool2d backward", "avg_pool2d backward"),
    *("unfold", "fold", "softmax", "matmul", "sum", "argmax", "embedding"),
]


@pytest.fixture(autouse=True)
def _importable(monkeypatch):
    monkeypatch.syspath_prepend(ROOT)


def example(name, *libraries):
    for library in libraries:
        pytest.importorskip(library, exc_type=ModuleNotFoundError)
    return import_module(f"examples.{name}")


def mismatch_of(function, *args, **kwargs):
    with pytest.raises(testing.Mismatch) as caught:
        function(*args, **kwargs)
    return caught.value


@pytest.mark.parametrize("examples", [40, pytest.param(200, marks=pytest.mark.slow)])
@pytest.mark.parametrize("name", PYTORCH_KERNELS)
def test_pytorch_passes(name, examples):
    module = example("check_pytorch", "torch")
    assert list(module.KERNELS) == PYTORCH_KERNELS
    assert module.check_kernel(name, examples=examples).examples == examples


def test_onnxruntime_starts_a_maximum_from_the_lowest_finite_number():
    module = example("check_onnxruntime", "onnx", "onnxruntime")
    found = mismatch_of(module.check_max_pool)
    wrong = found.actual != found.expected
    assert found.case.arguments["src"].size <= 4
    assert set(found.expected[wrong]) == {-np.inf}
    assert set(found.actual[wrong]) == {np.finfo(np.float32).min}
    assert "lowest finite" in found.cause


def test_onnx_reference_counts_the_overhang():
    found = mismatch_of(example("check_onnx_reference", "onnx").check_average_pool)
    src, info = found.case.arguments["src"], found.case.arguments["info"]
    assert src.size <= 4
    assert info.pad_stride_info.round == "CEIL"
    assert not info.exclude_padding
    # Only the last window is wrong, and its divisor is too large.
    assert np.allclose(found.actual.flat[:-1], found.expected.flat[:-1])
    assert 0 < found.actual.flat[-1] / found.expected.flat[-1] < 1


def test_jax_sums_float16_in_float16():
    module = example("check_jax", "jax")
    found = mismatch_of(module.check_sum_pool, module.sum_pool)
    assert found.case.arguments["src"].size <= 16
    assert "float16" in found.cause
    src, ksize, kstride = (found.case.arguments[n] for n in ("src", "ksize", "kstride"))
    cured = module.widened_sum_pool(src, ksize, kstride)
    testing.assert_matches(cured, found.case.expression)


@pytest.fixture
def check_c(tmp_path):
    if not shutil.which("cc"):
        pytest.skip("there is no C compiler")
    module = example("check_c_kernel")
    return lambda build: module.check_kernel(module.compile_kernel(build, tmp_path))


def test_the_right_c_kernel_passes(check_c):
    check_c("RIGHT")


def test_an_overrun_shrinks_to_one_vector_and_one_element(check_c):
    found = mismatch_of(check_c, "OVERRUN")
    assert found.case.expression.shape == (1, 9)


def test_an_unwritten_tail_shrinks_to_one_vector_and_one_element(check_c):
    found = mismatch_of(check_c, "UNWRITTEN_TAIL")
    assert found.case.expression.shape == (1, 9)
    assert np.array_equal(found.actual[0, :8], found.expected[0, :8])


def test_a_crash_shrinks_to_the_narrowest_window_that_crashes(check_c):
    found = mismatch_of(check_c, "CRASH")
    assert found.case.arguments["ksize"] == (1, 9)
    assert found.case.arguments["src"].shape == (1, 9)
    assert "SIGSEGV" in str(found)


def test_the_documented_table_is_the_measured_one(capsys):
    example("conventions", "torch", "onnx", "onnxruntime", "jax").main()
    table = capsys.readouterr().out.split("\n\n")[0]
    assert table in (ROOT / "docs/pooling.md").read_text()


def test_a_missing_library_costs_only_its_column(capsys, monkeypatch):
    module = example("conventions")
    monkeypatch.setattr(module, "find_spec", lambda package: None)
    module.main()
    printed = capsys.readouterr().out
    assert "No column for JAX: pip install jax" in printed
    assert "| convention | call | shadowref |\n" in printed


def test_resnet_agrees_with_pytorch():
    peer, rng = example("torch_models", "torch"), np.random.default_rng(0)
    images = rng.standard_normal((2, 3, 70, 61), np.float32)
    assert peer.resnet_difference(example("random_weights").resnet(rng), images) < 1e-4


def test_gpt2_agrees_with_pytorch_through_its_cache():
    peer, rng = example("torch_models", "torch"), np.random.default_rng(0)
    weights = example("random_weights").gpt2(rng, 2, 48, 101, 32)
    assert max(peer.gpt2_differences(weights, [5, 7, 99, 0, 3], heads=4)) < 1e-4


@pytest.mark.parametrize(
    "name", ["softmax", "rms_norm", "matmul", "attention", "paged_decoding"]
)
def test_a_triton_kernel_passes(name):
    module = example("check_triton", "torch", "triton")
    assert module.check_kernel(name, max_examples=12).examples == 12


@pytest.mark.parametrize("examples", [6, pytest.param(200, marks=pytest.mark.slow)])
@pytest.mark.parametrize(
    "name",
    [
        *("softmax", "log_softmax", "logsumexp", "cross_entropy"),
        *("attention", "masked_attention"),
        *("layer_norm", "rms_norm", "group_norm", "batch_norm", "trained_batch_norm"),
        *("conv", "conv_transpose", "max_pool", "avg_pool", "adaptive_avg_pool"),
    ],
)
def test_pytorchs_autograd_passes(name, examples):
    module = example("check_pytorch_backward", "torch")
    assert module.check_backward(name, "float32", max_examples=examples).examples


def test_training_steps_agree_with_pytorchs():
    peer, ours = example("torch_models", "torch"), example("train_convnet")
    rng = np.random.default_rng(0)
    arrays = ours.random_weights(rng, 9)
    theirs = [peer.torch.tensor(array) for array in arrays]
    weights, step = list(map(sr.Tensor, arrays)), sr.compile(ours.step)
    for _ in range(3):
        batch = rng.standard_normal((5, 1, 9, 9), np.float32), rng.integers(10, size=5)
        loss = peer.convnet_step(*map(peer.torch.tensor, batch), theirs, 0.05)
        assert float(step(*batch, weights, 0.05)) == pytest.approx(loss.item(), 1e-4)
    for w, expected in zip(weights, theirs, strict=True):
        np.testing.assert_allclose(w.numpy(), expected, atol=1e-5)


def test_the_gpts_losses_are_pytorchs_with_dropout_off():
    peer, ours = example("torch_gpt", "torch"), example("train_gpt")
    s = ours.Settings(width=32, context=16, batch=4, steps=50, dropout=0)
    text = sr.Tensor(np.frombuffer((ROOT / "LICENSE").read_bytes(), np.uint8))
    w, count, step = ours.random_weights(s), sr.Tensor(0), sr.compile(ours.step)
    moments = {name: sr.zeros((2, *x.shape), x.dtype) for name, x in w.items()}
    trainer = peer.Trainer(s, w)
    for number in range(1, s.steps + 1):
        tokens = ours.batch_of(s, text, number * ours.SEEDS).numpy()
        loss = trainer.step(peer.torch.tensor(tokens).long()).item()
        assert float(step(s, text, w, moments, count)) == pytest.approx(loss, 1e-4)
    assert loss < 4


def test_the_gpt_samples_from_the_top_k_of_its_uncached_logits():
    ours = example("train_gpt")
    s = ours.Settings(width=32, context=16)
    w = {name: (x * 8).eval() for name, x in ours.random_weights(s).items()}
    tokens = np.array([[ord("\n"), *line] for line in ours.sample(s, w, 6)])
    scores = ours.logits(
        w,
        w["tokens"][tokens[:, :-1]] + w["positions"],
        lambda _, q, k, v: sr.attention(q, k, v, causal=True),
        lambda x, _: x,
    ).numpy()
    ranks = (scores > np.take_along_axis(scores, tokens[:, 1:, None], -1)).sum(-1)
    assert 0 < ranks.max() < ours.TOP_K


@pytest.mark.parametrize("seed", [0, 77, 2**40 + 5])
def test_random_bits_are_tritons(seed, backend):
    example("check_triton", "torch", "triton")  # which turns its interpreter on
    torch = pytest.importorskip("torch")
    out = torch.empty(300, dtype=torch.int32)
    example("triton_kernels").random_bits(seed, out)
    np.testing.assert_array_equal(
        sr.random.bits(seed, 300).numpy(backend), out.numpy().view("u4")
    )


@pytest.mark.parametrize(
    "name",
    [
        *("matmul_n_bits", "rotary_embedding", "group_query_attention"),
        *("scaled_mm", "int8_weight_mm", "int4_weight_mm"),
    ],
)
def test_a_kernel_for_language_models_passes(name):
    module = example("check_quantized", "torch", "onnx", "onnxruntime")
    assert module.check_kernel(name, max_examples=40).examples >= 15


def test_pytorchs_bfloat16_product_with_int8_reads_past_a_row():
    module = example("check_quantized", "torch", "onnx", "onnxruntime")
    if module.torch.backends.cpu.get_cpu_capability() not in ("AVX2", "AVX512"):
        pytest.skip("the fault is in the kernels for x86")
    found = mismatch_of(module.check_bfloat16_int8_weight_mm, time_limit=30)
    assert found.case.arguments["lhs"].shape[1] % 16


def as_codes(rng, like, bits):
    """Draw weights that codes hold exactly, with a scale for each 32."""
    half = 2 ** (bits - 1)
    codes = rng.integers(-half, half, (like.size // 32, 32))
    codes[:, 0] = -half
    scales = rng.choice([-0.25, 0.125, 0.25], (len(codes), 1)) / half
    return (codes * scales).astype(np.float32).reshape(like.shape)


@pytest.mark.parametrize(
    ("format", "most"),
    [("float32", 1e-4), ("bfloat16", 0.05), ("int8", 1e-4), ("int4", 1e-4)],
)
def test_llama_agrees_with_pytorch_through_its_cache(format, most):
    """The logits have a spread of 1. Only bfloat16 rounds what it multiplies."""
    peer, made = example("torch_models", "torch"), example("random_weights")
    config, rng = made.llama_config(2, 64, 96, 4, 2, 101), np.random.default_rng(0)
    weights, tokens = dict(made.llama(rng, config)), rng.integers(101, size=20).tolist()
    if "int" in format:
        bits = int(format[-1])
        weights |= {
            k: as_codes(rng, w, bits) for k, w in weights.items() if w.ndim == 2
        }
    assert peer.llama_difference(config, weights, tokens, format) < most


def test_llama_decodes_every_position_with_one_recording(monkeypatch):
    ours, made, steps = example("llama"), example("random_weights"), []
    config = made.llama_config(2, 64, 96, 4, 2, 101)
    model = ours.Llama(config, made.llama(np.random.default_rng(0), config), "int4", 40)
    compile = sr.compile
    monkeypatch.setattr(sr, "compile", lambda f: steps.append(compile(f)) or steps[0])
    assert len(list(ours.generate(model, [1, 2, 3]))) == 38
    assert steps[0].cache_info().replays == 35


@pytest.mark.parametrize(
    ("name", "config", "words"),
    [
        ("llama", '{"model_type": "qwen2"}', "model_type='qwen2'"),
        ("llama", '{"model_type": "llama", "rope_scaling": {}}', "rope_scaling"),
        ("llama", "{", "is not JSON"),
        ("gpt2", '{"model_type": "gpt2", "activation_function": "relu"}', "relu"),
        ("gpt2", None, "has no config.json"),
        ("resnet", '\ufeff{"architecture": "resnet34"}', "only 'resnet18'"),
    ],
)
def test_another_architecture_is_refused(name, config, words, tmp_path, monkeypatch):
    if config:
        (tmp_path / "config.json").write_text(config, encoding="utf-8")
    monkeypatch.setattr("sys.argv", [name, "--weights", str(tmp_path)])
    with pytest.raises(SystemExit, match=words):
        example(name).main()
