"""Showing the CUDA source of an expression, on any machine."""

from types import SimpleNamespace
from typing import Any

from numpy.typing import NDArray

from shadowref.core import Call, Operand


class _Recorder:
    """A device that holds no data, runs nothing and keeps what it should compile."""

    name = "cuda"

    def __init__(self) -> None:
        self.modules: list[str] = []
        self.blas = self

    def allocate(self, size: int) -> Any:
        return SimpleNamespace(address=256)

    def upload(self, address: int, array: NDArray[Any]) -> None:
        pass

    def download(self, array: NDArray[Any], address: int) -> None:
        array.fill(0)

    def compile(self, source: str) -> str:
        self.modules.append(source)
        return source

    def launch(self, module: Any, kernel: str, arguments: bytes, blocks: int) -> None:
        pass

    def check_address(self, address: int) -> None:
        pass

    def order(self, first: int, then: int) -> None:
        pass

    def gemm(self, *arguments: Any) -> None:
        self.modules.append("// This product goes to cuBLAS.\n")


def cuda_source(e: Operand) -> str:
    """Return the CUDA C++ that the ``"cuda"`` back end compiles for an expression.

    Nothing is compiled or run, so this needs no GPU. The source is the ``kernel.cu``
    files of the tree's nodes, then the aliases that nest them and the entry points.

    Parameters
    ----------
    e : Exp or array_like

    Returns
    -------
    str
        One module for each distinct pass, with a form feed between modules.

    Examples
    --------
    >>> x = sr.Tensor.zeros((8, 8))
    >>> print(sr.cuda_source(sr.mirror(sr.op.relu(x))).split("this expression")[1])
    <BLANKLINE>
    using UnaryMap1 = UnaryMap<op::relu, float, Dense<float>>;
    using Remapped2 = Remapped<Mirror, UnaryMap1>;
    using Save3 = Save<Dense<float>, Remapped2, 4>;
    <BLANKLINE>
    static_assert(sizeof(Save3) == 48, "packed differently");
    extern "C" __global__ void __launch_bounds__(BLOCK)
    Save_0(const __grid_constant__ Save3 kernel) { kernel.run(); }
    <BLANKLINE>
    """
    # Imported here to keep `import shadowref` quick.
    from shadowref.backends.cuda.gpu import Gpu
    from shadowref.backends.cuda.machine import GpuMachine
    from shadowref.backends.executor import execute

    root, recorder = Call("cuda_source").operand("e", e), _Recorder()
    machine = GpuMachine(Gpu(recorder))
    execute(machine, machine.empty(root.shape, root.dtype), root)
    return "\f\n".join(recorder.modules)
