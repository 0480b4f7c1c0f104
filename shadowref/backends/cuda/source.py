"""Showing the CUDA source of an expression, on any machine."""

from types import SimpleNamespace
from typing import Any

from shadowref.core import Call, Exp, Operand
from shadowref.planning.program import program_of


class _Unattached:
    """All that building a program asks of a device. It is never run."""

    name, blas = "cuda", SimpleNamespace(multiplies=lambda dtype, empty: True)


def unattached_machine() -> Any:
    """Return a machine that builds programs as ``"cuda"`` does, with no GPU."""
    from shadowref.backends.cuda.machine import GpuMachine  # slow to import

    return GpuMachine(_Unattached())  # type: ignore[arg-type]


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
    return "\f\n".join(sources_of([Call("cuda_source").operand("e", e)]))


def sources_of(roots: list[Exp]) -> list[str]:
    """List the distinct modules that evaluating ``roots`` together compiles."""
    # Imported here to keep `import shadowref` quick.
    from shadowref.backends.cuda.commands import Gemm, Launch
    from shadowref.backends.cuda.composition import compose

    programs = [program_of(roots, roots[0].device)]
    if prepared := programs[0].prepared:
        programs.insert(0, program_of(prepared, roots[0].device))
    built = map(unattached_machine().build, programs)
    modules = []
    for command in (command for one in built for command in one.commands):
        if isinstance(command, Gemm):
            modules.append("// This product goes to cuBLAS.\n")
        elif isinstance(command, Launch):
            text = compose(command.family, command.bits)
            modules += [text] * (text not in modules)
    return modules
