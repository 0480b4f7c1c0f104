"""All that the tests and `gpu-check` know of the stand-in for NVIDIA's driver.

That is a program which imitates the driver and cuBLAS on the CPU.
"""

import os

#: Under it, kernels run on the CPU and no time means anything.
SIMULATED = bool(os.environ.get("CUDA_DOUBLE"))


def real_nvcc() -> str | None:
    """Under it, the nvcc on PATH is a stand-in too."""
    toolkit = os.environ.get("CUDA_DOUBLE_TOOLKIT")
    return toolkit and f"{toolkit}/bin/nvcc"


def with_memory(size: int) -> dict[str, str]:
    """Return the environment in which its device has so many bytes."""
    return {"CUDA_DOUBLE_MEMORY": str(size)}
