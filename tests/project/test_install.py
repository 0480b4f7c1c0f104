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
    assert "run `make` or `pip install .`" in done.stderr


def test_the_reference_works_unbuilt(unbuilt):
    code = "import shadowref as sr; print((sr.Tensor([1., 2]) * 3).numpy('reference'))"
    assert unbuilt("-c", code).stdout.strip() == "[3. 6.]"


def test_the_reference_is_the_default_unbuilt_after_one_warning(unbuilt):
    code = """if True:
        import shadowref as sr
        x = sr.Tensor([1., 2])
        x += 1
        print((x * 3).numpy(), sr.compile(lambda t: t + 1)(x).numpy())
        print(sr.make_plan(x @ x).num_passes, sr.get_num_threads())
    """
    done = unbuilt("-Walways", "-c", code)
    assert done.stdout == "[6. 9.] [3. 4.]\n1 1\n"
    assert done.stderr.count("Warning") == 1
    assert "slow 'reference' back end" in done.stderr


def test_naming_cython_is_an_error_unbuilt(unbuilt):
    done = unbuilt("-c", "import shadowref as sr; (sr.Tensor([1.]) * 3).eval('cython')")
    error = done.stderr.splitlines()[-1]
    assert "BackendError: the 'cython' back end is not built" in error
    assert "run `make`" in error


def test_info_says_what_is_missing_unbuilt(unbuilt):
    info = unbuilt("-m", "shadowref", "info").stdout
    assert re.search(r"^cython +missing: .* not built", info, re.M)
    assert re.search(r"^default +reference$", info, re.M)


#: Takes away what Windows lacks, once the other libraries have been imported.
WITHOUT_POSIX = """
import os, signal, sys, hypothesis.strategies, multiprocessing.connection, numpy
for name in "fork register_at_fork killpg pread getuid sched_getaffinity".split():
    delattr(os, name)
del signal.SIGKILL, signal.SIGHUP
import shadowref as sr
from shadowref import testing
"""


def test_the_checker_and_the_pictures_need_no_posix_calls(unbuilt):
    code = """
print(sr.available_backends())
print(sr.viz.draw(sr.mirror([1, 2]), 0).title)
from shadowref.__main__ import main
open("mine.py", "w").write("def flip(src): return src[..., ::-1]")
sys.argv[1:] = ["check", "mine:flip", "mirror", "--max-examples=5"]
sys.exit(main())
"""
    done = unbuilt("-c", WITHOUT_POSIX + code)
    assert done.returncode == 0, done.stderr
    assert done.stdout.startswith("['reference']\nmirror[0] = 2 reads 1 element")


@pytest.mark.parametrize(
    "call",
    ["Executable('kernel')", "check(lambda src: src, 'mirror', isolate=True)"],
)
def test_what_needs_posix_says_so(call, unbuilt):
    error = unbuilt("-c", f"{WITHOUT_POSIX}testing.{call}").stderr.splitlines()[-1]
    assert re.search("UsageError: .* needs Linux or macOS", error)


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


def test_kernels_that_do_not_load_are_not_blamed_on_the_compiler():
    code = """
        import sys
        sys.modules["shadowref.backends.cpu.runtime.driver"] = None
        try:
            sr.get_num_threads()
        except sr.BackendError as error:
            print(error)
    """
    message = in_a_child(code)
    assert "is built, but does not load" in message
    assert "gcc" not in message


def test_the_driver_needs_nothing_that_an_older_openmp_lacks():
    """PyTorch 2.6 brings one of version 4.5, and the first that is loaded is used."""
    assert b"OMP_5." not in Path(engine().__file__).read_bytes()


def test_idle_threads_soon_sleep_with_either_compilers_openmp(monkeypatch):
    if not engine().has_openmp:
        pytest.skip("built without OpenMP")
    monkeypatch.delenv("OMP_WAIT_POLICY", raising=False)
    code = "import os; os.dup2(1, 2); sr.get_num_threads()"
    settings = in_a_child(code, OMP_DISPLAY_ENV="verbose")
    assert re.search(r"GOMP_SPINCOUNT ?= ?'5000'|KMP_BLOCKTIME ?= ?'1(ms)?'", settings)
