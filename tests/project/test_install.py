"""Importing the package, built or not. tools/install_check.py tries installing it."""

import os
import re
import shutil
import subprocess
import sys
from pathlib import Path

import pytest
from children import in_a_child

import shadowref as sr
from shadowref.backends.cpu.runtime.extension import engine

ROOT = Path(__file__).parents[2]


@pytest.fixture(scope="module")
def unbuilt(tmp_path_factory):
    """Runs Python in a copy of the package that has no compiled modules."""
    folder = tmp_path_factory.mktemp("unbuilt")
    built = shutil.ignore_patterns("*.so", "__pycache__")
    shutil.copytree(Path(sr.__file__).parent, folder / "shadowref", ignore=built)
    for name in "pyproject.toml", "conftest.py":
        shutil.copy(ROOT / name, folder)

    def python(*arguments):
        return subprocess.run(
            [sys.executable, *arguments],
            cwd=folder,
            env={**os.environ, "PYTHONWARNINGS": ""},
            capture_output=True,
            text=True,
            timeout=120,
        )

    return python


def test_importing_an_unbuilt_checkout_says_how_to_build_it(unbuilt):
    done = unbuilt("-c", "import shadowref")
    assert done.returncode == 0
    assert done.stderr.count("RuntimeWarning: shadowref's kernels are not built") == 1
    assert "run `make` or `pip install -e .`" in done.stderr


def test_the_reference_works_unbuilt(unbuilt):
    code = "import shadowref as sr; print((sr.Tensor([1., 2]) * 3).numpy('reference'))"
    assert unbuilt("-c", code).stdout.strip() == "[3. 6.]"


def test_the_default_back_end_refuses_unbuilt(unbuilt):
    done = unbuilt("-c", "import shadowref as sr; (sr.Tensor([1., 2]) * 3).eval()")
    error = done.stderr.splitlines()[-1]
    assert "BackendError: the 'cython' back end is not built" in error
    assert "run `make`" in error


def test_pytest_starts_unbuilt(unbuilt):
    """The GPU check relies on this, and pytest turns other warnings into errors."""
    done = unbuilt("-m", "pytest", "--collect-only", "shadowref/__init__.py")
    assert done.returncode == 0, done.stdout + done.stderr


def test_importing_a_built_package_is_silent():
    assert in_a_child("print('imported')", PYTHONWARNINGS="error") == "imported"


def test_importing_leaves_the_slow_modules_for_later():
    slow = {
        "hypothesis",
        "pycuda",
        "threadpoolctl",
        "shadowref.backends.cpu.runtime.driver",
    }
    assert not slow & set(in_a_child("import sys; print(*sys.modules)").split())


def test_idle_threads_sleep_with_either_compilers_openmp(monkeypatch):
    if not engine().has_openmp:
        pytest.skip("built without OpenMP")
    monkeypatch.delenv("OMP_WAIT_POLICY", raising=False)
    code = "import os; os.dup2(1, 2); sr.get_num_threads()"
    settings = in_a_child(code, OMP_DISPLAY_ENV="verbose")
    assert re.search(r"(GOMP_SPINCOUNT|KMP_BLOCKTIME) ?= ?'0(ms)?'", settings)
