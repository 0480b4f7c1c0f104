"""The other GPU libraries, where they are installed."""

import os
from importlib import import_module
from typing import Any

import shadowref as sr
from tools.gpu_check.stand_in import SIMULATED

_SEES_A_GPU = {
    "torch": lambda torch: torch.cuda.is_available(),
    "cupy": lambda cupy: cupy.cuda.is_available(),
    "jax": lambda jax: jax.default_backend() == "gpu",
}


def peers(*names: str) -> dict[str, Any]:
    """Import those of the named libraries that can use the GPU."""
    os.environ.setdefault("XLA_PYTHON_CLIENT_PREALLOCATE", "false")  # JAX's 75%
    found = {}
    for name in () if SIMULATED else names:
        try:
            library = import_module(name)
        except ImportError:
            continue
        if _SEES_A_GPU[name](library):
            found[name] = library
    return found


def release_memory(libraries: dict[str, Any]) -> None:
    """Empty every library's pool of freed memory."""
    sr.set_spare_memory(sr.set_spare_memory(0))
    if "torch" in libraries:
        libraries["torch"].cuda.empty_cache()
    if "cupy" in libraries:
        libraries["cupy"].get_default_memory_pool().free_all_blocks()
