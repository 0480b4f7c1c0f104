"""Most of ``gpu-check`` runs only with a GPU, so see at least that it loads."""

import importlib
import pkgutil

import pytest

from tools import gpu_check


@pytest.mark.parametrize(
    "name", [module.name for module in pkgutil.iter_modules(gpu_check.__path__)]
)
def test_every_module_loads_without_a_gpu(name):
    assert importlib.import_module(f"tools.gpu_check.{name}").__doc__
