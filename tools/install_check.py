"""Install shadowref in a new environment, outside the checkout, and use it there.

wheel      build an sdist, a wheel from it, and repair that (needs auditwheel)
sdist      let pip build and install the sdist
git        let pip build and install a git+file:// URL
quick      as wheel, with no repair, reusing the kernels that `make` compiled
plain      install the sources with CC=/bin/false, which leaves the kernels out
installed  install nothing: use the shadowref that this Python already has

The first three compile the last commit, which takes minutes. CC chooses the compiler.
"""

import argparse
import contextlib
import os
import re
import shutil
import subprocess
import sys
import sysconfig
import tempfile
from pathlib import Path
from typing import Any
from xml.etree import ElementTree

ROOT = Path(__file__).resolve().parent.parent
#: Those that a different compiler, Python or NumPy is most likely to upset.
TESTS = "literals core growth process install cross_check specialised"
NO_COMPILER = "/bin/false"


def run(*command: object, cwd: Path | None = None) -> str:
    """Return a command's output, or stop and show it if the command fails."""
    words = [str(word) for word in command]
    done = subprocess.run(words, cwd=cwd, capture_output=True, text=True)
    if done.returncode:
        sys.exit(f"{done.stdout}{done.stderr}\nFailed: {' '.join(words)}")
    return done.stdout


def only_file(folder: Path) -> Path:
    (file,) = folder.iterdir()
    return file


# Making something to install.


def copy_sources(work: Path) -> Path:
    leave = ".*", "build", "_build", "dist", "*.egg-info", "*.so", "__pycache__"
    return shutil.copytree(ROOT, work / "source", ignore=shutil.ignore_patterns(*leave))


def clone_sources(work: Path) -> Path:
    run("git", "clone", ROOT, work / "source")
    return work / "source"


def lend_compiled_kernels(source: Path) -> None:
    """Copy this checkout's C and then its modules, so that both look up to date."""
    libraries = f"lib.{sysconfig.get_platform()}-{sys.implementation.cache_tag}"
    for name in "shadowref", libraries:
        if not (ROOT / "build" / name).is_dir():
            sys.exit(f"There is no build/{name} to reuse. Run `make` first.")
        shutil.copytree(
            ROOT / "build" / name,
            source / "build" / name,
            ignore=shutil.ignore_patterns("*.py"),
            copy_function=shutil.copy,
        )


def make_sdist(source: Path, work: Path) -> Path:
    script = (
        "import sys, setuptools.build_meta as hooks; hooks.build_sdist(sys.argv[1])"
    )
    run(sys.executable, "-c", script, work / "sdist", cwd=source)
    return only_file(work / "sdist")


def make_wheel(python: object, source: Path, work: Path, *flags: str) -> Path:
    run(python, "-m", "pip", "wheel", "--no-deps", *flags, "-w", work / "wheel", source)
    return only_file(work / "wheel")


def make_quick_wheel(source: Path, work: Path) -> Path:
    lend_compiled_kernels(source)
    shutil.unpack_archive(make_sdist(source, work), work / "unpacked")
    unpacked = only_file(work / "unpacked")
    lend_compiled_kernels(unpacked)
    return make_wheel(sys.executable, unpacked, work, "--no-build-isolation")


def make_package(route: str, python: Path, source: Path, work: Path) -> str:
    """Return the URL for pip to install."""
    if route == "git":
        return f"git+{source.as_uri()}"
    if route == "plain":
        os.environ["CC"] = NO_COMPILER
        return source.as_uri()
    if route == "quick":
        return make_quick_wheel(source, work).as_uri()
    sdist = make_sdist(source, work)
    if route == "sdist":
        return sdist.as_uri()
    run(
        "auditwheel", "repair", "-w", work / "repaired", make_wheel(python, sdist, work)
    )
    return only_file(work / "repaired").as_uri()


def install_and_check(options: argparse.Namespace, work: Path) -> None:
    source = (copy_sources if options.route in ("quick", "plain") else clone_sources)(
        work
    )
    run(options.python, "-m", "venv", work / "env")
    python = work / "env/bin/python"
    install = python, "-m", "pip", "install", "--no-compile"
    url = make_package(options.route, python, source, work)
    print(f"Installing {url}", flush=True)
    run(*install, f"shadowref[testing] @ {url}", *["pytest"] * options.tests)
    check = [python, "-I", source / "tools/install_check.py", "installed"]
    for version in options.numpy or ["newest"]:
        numpy = "numpy" if version == "newest" else f"numpy=={version}.*"
        run(*install, "--upgrade", numpy)
        print(run(*check, *["--tests"] * options.tests), end="", flush=True)
    if options.route == "quick":  # which had pip build in this folder
        check_source_folder(python, only_file(work / "unpacked"))


def check_source_folder(python: Path, folder: Path) -> None:
    """There, Python finds the sources before the installed copy. They must be built."""
    run(python, "-W", "error", "-m", "examples.train_convnet", cwd=folder)
    print("ok  source_folder")


# Using what is installed. These import shadowref late, as only they may assume it.


def sources_in(package: Path) -> set[Path]:
    files = (path for path in package.rglob("[!.]*") if path.is_file())
    return {f.relative_to(package) for f in files if f.suffix not in {".so", ".pyc"}}


def check_files() -> None:
    """Every source ships, headers, .cu files and py.typed too, and every kernel."""
    import shadowref

    package = Path(shadowref.__file__).resolve().parent
    assert package != ROOT / "shadowref", "this is the checkout, not an installed copy"
    wanted = sources_in(ROOT / "shadowref")
    suffix = sysconfig.get_config_var("EXT_SUFFIX")
    wanted |= {path.with_suffix(suffix) for path in wanted if path.suffix == ".pyx"}
    missing = sorted(str(path) for path in wanted if not (package / path).exists())
    assert not missing, f"not installed: {missing}"


def check_readme() -> None:
    import shadowref as sr

    example = (ROOT / "README.md").read_text().split("```python\n")[1].split("```")[0]
    has_kernels = os.environ.get("CC") != NO_COMPILER
    for backend in ("cython", "cuda-sim") if has_kernels else ("reference",):
        with sr.use_backend(backend), contextlib.redirect_stdout(None):
            exec(example, {})


def check_testing() -> None:
    """``check`` passes a right function and catches a wrong one."""
    from shadowref import testing

    def right(src: Any) -> Any:
        return src[..., ::-1]

    def wrong(src: Any) -> Any:
        return src

    assert testing.check(right, "mirror", max_examples=20, seed=0).examples
    with contextlib.suppress(testing.Mismatch):
        testing.check(wrong, "mirror", max_examples=20, seed=0)
        raise RuntimeError("testing.check passed a function that mirrors nothing")


def check_pictures() -> None:
    import shadowref as sr

    e = sr.pool(sr.Tensor.full((4, 4), 1) + 1, "sum", 2)
    for picture in sr.viz.draw(e, 0, 1), sr.viz.draw_tree(e):
        assert ElementTree.fromstring(picture.svg).tag.endswith("svg")


def check_command() -> None:
    info = run(Path(sysconfig.get_path("scripts"), "shadowref"), "info")
    print(info.splitlines()[0])
    assert re.search(r"^cython +available", info, re.M), info
    # A build that finds no OpenMP only warns, and pip hides the warning.
    if os.environ.get("SHADOWREF_OPENMP") != "0":
        assert "without OpenMP" not in info, info


def check_without_kernels() -> None:
    info = run(Path(sysconfig.get_path("scripts"), "shadowref"), "info")
    assert re.search(r"^cython +missing", info, re.M), info
    code = "import shadowref as sr; print(sr.mirror([1, 2]).numpy())"
    assert run(sys.executable, "-c", code) == "[2 1]\n"


def check_tests() -> None:
    files = [next(ROOT.glob(f"tests/*/test_{name}.py")) for name in TESTS.split()]
    chosen = "-k", "not cuda and not reference", "-p", "no:cacheprovider"
    print(run(sys.executable, "-m", "pytest", "-q", *chosen, *files).splitlines()[-1])


def check_installed(tests: bool, work: Path) -> None:
    # A kernel cached by the checkout would hide a header that did not ship.
    os.environ["SHADOWREF_CACHE_DIR"] = str(work / "cache")
    checks = [check_command, check_files]
    if os.environ.get("CC") == NO_COMPILER:
        checks = [check_without_kernels]
    checks += [check_readme, check_testing, check_pictures]
    with contextlib.chdir(work):
        for check in [*checks, check_tests] if tests else checks:
            check()
            print(f"ok  {check.__name__.removeprefix('check_')}", flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument(
        "route", choices=["wheel", "sdist", "git", "quick", "plain", "installed"]
    )
    parser.add_argument("--python", default=sys.executable, help="to install for")
    parser.add_argument(
        "--numpy", action="append", help="such as 2.0, or newest; may be repeated"
    )
    parser.add_argument("--tests", action="store_true", help="run some tests as well")
    parser.add_argument("--keep", type=Path, help="a new folder to work in and leave")
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as temporary:
        work = (options.keep or Path(temporary)).resolve()
        work.mkdir(exist_ok=not options.keep)
        if options.route == "installed":
            check_installed(options.tests, work)
        else:
            install_and_check(options, work)


if __name__ == "__main__":
    main()
