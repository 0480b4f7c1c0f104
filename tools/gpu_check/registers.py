"""Ask ptxas whether the benchmark's kernels spill. This needs nvcc, but no GPU."""

import os
import re
import subprocess
import tempfile
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import shadowref as sr
from shadowref.backends.cuda.nvcc import OPTIONS, find_nvcc
from shadowref.backends.cuda.source import sources_of
from tools.gpu_check import stand_in
from tools.gpu_check.report import Row
from tools.gpu_check.workload import SMALL, Workload, as_list
from tools.gpu_check.workloads import workloads

#: The size of one machine instruction, from compute capability 7.0 on.
_INSTRUCTION_BYTES = 16


def inspect(workload: Workload) -> Row:
    inputs = workload.inputs("cpu")
    if workload.in_place:  # on an expression, `+=` would be refused
        e = inputs[0] + inputs[1] @ inputs[2]
    else:
        e = workload.ours(sr, *inputs)
    modules = [text for text in sources_of(as_list(e)) if "__global__" in text]
    if not modules:
        return Row("registers", workload.name, "ok", "cuBLAS")
    with tempfile.TemporaryDirectory() as folder:
        reports, lengths = zip(
            *(compiled(m, Path(folder)) for m in modules), strict=True
        )
    report = "".join(reports)
    registers = [int(n) for n in re.findall(r"Used (\d+) registers", report)]
    local = sum(map(int, re.findall(r"(\d+) bytes (?:stack frame|spill)", report)))
    detail = f"at most {max(registers, default=0)} registers, {local} bytes local"
    detail += f", {max(lengths)} instructions long"
    return Row(
        "registers", workload.name, "FAIL" if local or not registers else "ok", detail
    )


def compiled(source: str, folder: Path) -> tuple[str, int]:
    """Return the assembler's report, and the instructions in the longest kernel."""
    (folder / "kernel.cu").write_text(source)
    command = [
        stand_in.real_nvcc() or find_nvcc(),
        *OPTIONS,
        "--cubin",
        "-arch=sm_90",
        "-Xptxas=-v",
        "kernel.cu",
    ]
    report = _run(command, folder).stderr
    sections = _run(["size", "-A", "kernel.cubin"], folder).stdout
    code = re.findall(r"^\.text\.\w+ +(\d+)", sections, re.MULTILINE)
    return report, max(map(int, code)) // _INSTRUCTION_BYTES


def _run(command: list[str], folder: Path) -> subprocess.CompletedProcess[str]:
    return subprocess.run(
        command, cwd=folder, capture_output=True, text=True, check=True
    )


def main() -> None:
    with ThreadPoolExecutor(os.cpu_count()) as pool:
        for row in pool.map(inspect, workloads(SMALL)):
            row.emit()


if __name__ == "__main__":
    main()
