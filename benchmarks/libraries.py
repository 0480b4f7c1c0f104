"""How to hand NumPy arrays to each library, and make it finish its work."""

import io
import sys
import warnings
from collections.abc import Callable
from functools import cache, partial
from importlib import import_module
from typing import Any

from benchmarks.workload import Array, Workload

#: A workload with its inputs bound. It returns something that ``np.asarray`` takes.
Runner = Callable[[], Any]


def with_shadowref(
    workload: Workload, inputs: list[Array], threads: int, keep_spares: bool = True
) -> Runner:
    sr = import_module("shadowref")
    limit = sr.set_spare_memory(0)  # the last workload's would hide this one's growth
    if keep_spares:
        sr.set_spare_memory(limit)
    sr.set_num_threads(threads)
    run = partial(workload.recipes["shadowref"], sr, *map(sr.Tensor, inputs))
    is_eager = workload.in_place or workload.evaluates
    return run if is_eager else lambda: run().eval()  # building is timed too


def with_replay(workload: Workload, inputs: list[Array], threads: int) -> Runner:
    sr = import_module("shadowref")
    sr.set_num_threads(threads)
    recipe = partial(workload.recipes["shadowref"], sr)
    return partial(sr.compile(recipe), *map(sr.Tensor, inputs))


def with_torch_loaded(workload: Workload, inputs: list[Array], threads: int) -> Runner:
    """Let PyTorch load OpenMP first, with its own policy for idle threads."""
    import_module("torch")
    return with_shadowref(workload, inputs, threads)


def with_numpy(workload: Workload, inputs: list[Array], threads: int) -> Runner:
    return partial(workload.recipes["numpy"], import_module("numpy"), *inputs)


def with_numexpr(workload: Workload, inputs: list[Array], threads: int) -> Runner:
    numexpr = import_module("numexpr")
    numexpr.set_num_threads(threads)
    return partial(workload.recipes["numexpr"], numexpr, *inputs)


def with_torch(
    workload: Workload, inputs: list[Array], threads: int, compiled: bool = False
) -> Runner:
    torch = import_module("torch")
    torch.set_num_threads(threads)
    torch.set_grad_enabled(False)

    def recipe(*tensors: Any) -> Any:
        return workload.recipes["torch"](torch, *tensors)

    if compiled:
        torch.compiler.reset()
        recipe = torch.compile(recipe, dynamic=False)
    return partial(recipe, *map(torch.from_numpy, inputs))


def _exported(workload: Workload, given: dict[str, Array]) -> bytes:
    torch = import_module("torch")
    model, file = torch.nn.Module(), io.BytesIO()
    model.forward = partial(workload.recipes["onnx"], torch)
    tensors = tuple(map(torch.from_numpy, given.values()))
    with warnings.catch_warnings(action="ignore"):  # that shapes become constants
        torch.onnx.export(model, tensors, file, input_names=[*given], dynamo=False)
    return file.getvalue()


def with_onnx(workload: Workload, inputs: list[Array], threads: int) -> Runner:
    """Export PyTorch's recipe in the first call, so that the wait is counted."""
    runtime = import_module("onnxruntime")
    given = {f"input{place}": array for place, array in enumerate(inputs)}

    @cache
    def session() -> Any:
        options = runtime.SessionOptions()
        options.intra_op_num_threads = threads
        return runtime.InferenceSession(_exported(workload, given), options)

    return lambda: session().run(None, given)[0]


def with_openvino(workload: Workload, inputs: list[Array], threads: int) -> Runner:
    """It is held to float32. Left alone, it would round to bfloat16 where it can."""
    # Importing it would otherwise report to its makers over the network.
    sys.modules["openvino_telemetry"] = None
    core = import_module("openvino").Core()
    given = {f"input{place}": array for place, array in enumerate(inputs)}
    settings = {"INFERENCE_PRECISION_HINT": "f32", "INFERENCE_NUM_THREADS": threads}

    @cache
    def request() -> Any:
        model = core.read_model(_exported(workload, given))
        return core.compile_model(model, "CPU", settings).create_infer_request()

    return lambda: request().infer(given, share_inputs=True)[0]


def with_jax(workload: Workload, inputs: list[Array], threads: int) -> Runner:
    """XLA has no setting for threads. It takes the cores that the worker may use."""
    jax = import_module("jax")
    arrays = jax.block_until_ready([jax.numpy.array(array) for array in inputs])
    donated = (0,) if workload.in_place else ()
    recipe = jax.jit(partial(workload.recipes["jax"], jax), donate_argnums=donated)

    def run() -> Any:
        result = recipe(*arrays).block_until_ready()
        if workload.in_place:
            arrays[0] = result
        return result

    return run


#: For each column of the table: its module, whose recipe it runs, and how to bind one.
LIBRARIES: dict[str, tuple[str, str, Callable[..., Runner]]] = {
    "shadowref": ("shadowref", "shadowref", with_shadowref),
    "numpy": ("numpy", "numpy", with_numpy),
    "numexpr": ("numexpr", "numexpr", with_numexpr),
    "torch": ("torch", "torch", with_torch),
    "jax": ("jax", "jax", with_jax),
    "compile": ("torch", "torch", partial(with_torch, compiled=True)),
    "onnx": ("onnxruntime", "onnx", with_onnx),
    "openvino": ("openvino", "onnx", with_openvino),
    # shadowref again, in other conditions. These are no peers.
    "sr.compile": ("shadowref", "shadowref", with_replay),
    "1-thread": ("shadowref", "shadowref", lambda w, x, _: with_shadowref(w, x, 1)),
    "no-spares": ("shadowref", "shadowref", partial(with_shadowref, keep_spares=False)),
    "with-torch": ("torch", "shadowref", with_torch_loaded),
}
PEERS = ("numpy", "numexpr", "torch", "jax")
