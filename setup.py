"""Declares the extension modules: each .pyx file, and a few Python modules.

With no working C compiler, as on Windows, the package is installed without them.

SHADOWREF_OPENMP=0 builds without OpenMP, as happens when the compiler lacks it.
SHADOWREF_INSTRUMENT holds more flags, for tools/instrumented.py.
"""

import os
import shlex
import subprocess
import sys
import sysconfig
import tempfile
import warnings
from pathlib import Path

import numpy
from Cython.Build import cythonize
from setuptools import Extension, setup
from setuptools.command.build_ext import build_ext
from setuptools.errors import CompileError, LinkError

ENGINE = Path("shadowref/backends/cpu")
#: Every evaluation passes through these, and compiling them halves its overhead. They
#: are plain Python, so an unbuilt checkout runs the same code.
COMPILED_PYTHON = [
    "shadowref/core/operators.py",
    "shadowref/core/prototypes.py",
    "shadowref/core/spares.py",
    "shadowref/core/tracking/regions.py",
    "shadowref/core/tracking/history.py",
    "shadowref/core/tracking/notes.py",
    "shadowref/planning/structure.py",
    "shadowref/backends/evaluation.py",
    "shadowref/compiling/arguments.py",
    "shadowref/compiling/guards.py",
    "shadowref/compiling/recording.py",
]
FLAGS = [
    "-O3",  # gcc vectorises few loops at -O2
    "-falign-loops=32",  # a short loop that straddles two fetches runs at half speed
    "-g0",
    "-ffp-contract=off",  # no FMA, so results do not depend on the CPU
    "-fno-math-errno",
    "-fwrapv",  # integer arithmetic wraps
    "-fno-strict-aliasing",
    "-Wno-tautological-compare",  # x != x, in a NaN test compiled for integers too
]
OWN_FLAGS = {
    # Products may round as the processor likes, and FMA doubles their speed.
    "shadowref.backends.cpu.loops.tiles": ["-ffp-contract=fast"],
    # AVX-512 comes with FMA, and gcc uses that for a complex product whatever it is
    # told.
    "shadowref.expr.maps.complex.fast": ["-DSR_NO_AVX512"],
}
#: Headers that only one module includes, so editing one rebuilds nothing else. These
#: modules are built first, since the products' takes longest.
OWN_HEADERS = {
    "shadowref/backends/cpu/loops/tiles.pyx": {
        *("tiles.h", "tile_types.h", "tile.h", "panel.h", "dots.h"),
        *("words.h", "native_words.h", "decoding.h"),
    },
    "shadowref/expr/maps/random/fast.pyx": {"philox.h", "philox_rounds.h"},
}
INSTRUMENT = os.environ.get("SHADOWREF_INSTRUMENT", "").split()
DIRECTIVES = {
    "language_level": 3,
    "cdivision": True,
    "auto_pickle": False,
    "annotation_typing": False,
}


class BuildKernels(build_ext):
    """Adds the flags of single modules: only the driver has a parallel loop."""

    def run(self) -> None:
        super().run()
        # Python prefers the current folder to an installed copy. So a command that is
        # run in the source folder after `pip install .` needs the kernels there too.
        if not self.inplace:
            self.copy_extensions_to_source()

    def build_extensions(self) -> None:
        for extension in self.extensions:
            own = OWN_FLAGS.get(extension.name, [])
            extension.extra_compile_args = [*extension.extra_compile_args, *own]
        if self.has_openmp():
            (driver,) = (e for e in self.extensions if e.name.endswith(".driver"))
            driver.extra_compile_args = [*driver.extra_compile_args, "-fopenmp"]
            driver.extra_link_args = [*driver.extra_link_args, "-fopenmp", "-ldl"]
        else:
            warnings.warn("no OpenMP: shadowref will run on one thread", stacklevel=1)
        super().build_extensions()

    def has_openmp(self) -> bool:
        if os.environ.get("SHADOWREF_OPENMP") == "0":
            return False
        with tempfile.TemporaryDirectory() as folder:
            source = Path(folder, "probe.c")
            source.write_text("#include <omp.h>\nint main() { omp_get_max_threads(); }")
            flags = {"output_dir": folder, "extra_postargs": ["-fopenmp"]}
            try:
                objects = self.compiler.compile([str(source)], **flags)
                self.compiler.link_executable(objects, "probe", **flags)
            except (CompileError, LinkError):
                return False
        return True


def has_compiler() -> bool:
    """Try to build an empty extension module. The kernels need gcc's or clang's C."""
    if sys.platform == "win32":
        return False
    compiler = shlex.split(os.environ.get("CC") or sysconfig.get_config_var("CC"))
    with tempfile.TemporaryDirectory() as folder:
        Path(folder, "probe.c").write_text("#include <Python.h>\n")
        flags = ["-shared", "-fPIC", f"-I{sysconfig.get_path('include')}"]
        flags += shlex.split(os.environ.get("CFLAGS", ""))
        try:
            subprocess.run([*compiler, *flags, "probe.c"], cwd=folder, check=True)
        except (OSError, subprocess.CalledProcessError):
            return False
    return True


def extensions() -> list[Extension]:
    headers = sorted(ENGINE.glob("*/*.h"))
    folders = sorted({str(header.parent) for header in headers})
    private = set().union(*OWN_HEADERS.values())
    modules = [
        Extension(
            "*",
            [pattern],
            include_dirs=[*folders, numpy.get_include()],
            depends=[
                str(h)
                for h in headers
                if h.name not in private - OWN_HEADERS.get(pattern, set())
            ],
            define_macros=[("NPY_NO_DEPRECATED_API", "NPY_2_0_API_VERSION")],
            extra_compile_args=FLAGS + INSTRUMENT,
            extra_link_args=INSTRUMENT,
        )
        for pattern in [*OWN_HEADERS, "shadowref/**/*.pyx", *COMPILED_PYTHON]
    ]
    return cythonize(modules, build_dir="build", compiler_directives=DIRECTIVES)


if has_compiler():
    setup(ext_modules=extensions(), cmdclass={"build_ext": BuildKernels})
else:
    warnings.warn(
        "no working C compiler with Python's headers: shadowref is installed without "
        "its fast kernels, and will evaluate on the slow 'reference' back end",
        stacklevel=1,
    )
    setup()
