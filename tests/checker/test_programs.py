"""Kernels in programs of their own, through ``shadowref.h``."""

import subprocess
from pathlib import Path

import pytest
from checking import command, failure_of, passes, rerun

import shadowref as sr
from shadowref import testing
from shadowref.__main__ import main

EXAMPLES = Path(__file__).parents[2] / "examples"
POOL = "pool reducer=maximum dtype=float32 ndim=2 --seed 0"
MIRROR = """
#include "shadowref.h"
int main(void) {
    puts("starting");
    while (sr_next_case()) {
        sr_array src = sr_get("src", "float32"), out = sr_get("out", "float32");
        int64_t n = src.shape[0];
        printf("n = %%d\\n", (int)n);
        for (int64_t i = 0; i < n; i++) {
            ((float*)out.data)[i * out.strides[0]] =
                ((float*)src.data)[(n - 1 - i) * src.strides[0]];
        }
        %s;
    }
}
"""
VECTORS = {"dtype": "float32", "ndim": 1}


@pytest.fixture
def build(tmp_path, capsys):
    main(["header"])
    (tmp_path / "shadowref.h").write_text(capsys.readouterr().out)

    def compiled(*words, source=None, compiler=("cc", "-xc")):
        flags = ["-Wall", "-Wextra", "-Werror", "-I.", "-o", "kernel"]
        words = [*compiler, *flags, *(words or "-")]
        subprocess.run(words, input=source, text=True, cwd=tmp_path, check=True)
        return tmp_path / "kernel"

    return compiled


@pytest.mark.parametrize(
    ("fault", "status", "text"),
    [
        ("RIGHT", 0, "200 examples passed"),
        ("OVERRUN", 1, "up to 7 elements past the end"),
        ("UNWRITTEN_TAIL", 1, "unwritten tail"),
        ("CRASH", 1, "ksize=(1, 9)"),
    ],
)
def test_the_example(fault, status, text, build, tmp_path):
    glue = EXAMPLES / "max_pool_main.c"
    assert len(glue.read_text().splitlines()) < 20
    build(f"-D{fault}", EXAMPLES / "max_pool.c", glue)
    done = command(f"check --exec ./kernel {POOL}", tmp_path)
    assert done.returncode == status
    assert text in done.stdout


@pytest.mark.parametrize("compiler", [("cc", "-xc"), ("c++", "-xc++")])
def test_strides_arrive_and_printing_does_no_harm(compiler, build):
    with testing.Executable(build(source=MIRROR % "", compiler=compiler)) as program:
        passes(program, "mirror", layout="any", out_layout="any", **VECTORS)


@pytest.mark.parametrize(
    ("statement", "text"),
    [
        ("if (n > 4) exit(0)", "exit status 0"),
        ("while (n > 4) pause()", "it hung"),
        ("if (n > 4) *(float*)src.data = 9", "changed its input"),
    ],
)
def test_a_program_that_misbehaves_fails_on_the_least_case(statement, text, build):
    program = testing.Executable(build(source=MIRROR % statement), timeout=0.3)
    error = failure_of(program, "mirror", **VECTORS)
    assert text in str(error)
    assert error.case.arguments["src"].shape == (5,)
    assert text in str(rerun(error))


def test_a_program_may_decline_a_case(build):
    program = build(source=MIRROR % 'if (n % 2) sr_unsupported("odd")')
    assert passes(testing.Executable(program), "mirror", **VECTORS).reasons["odd"]


def test_a_program_replays_a_file(build, tmp_path):
    build(source=MIRROR % "")
    testing.export("mirror", tmp_path / "cases", n=9, **VECTORS)
    assert "9 examples passed" in command("replay cases --exec kernel", tmp_path).stdout


def test_tuples_numbers_and_words_arrive(build):
    source = """
    #include "shadowref.h"
    int main(void) {
        while (sr_next_case()) {
            float x = *(float*)sr_get("x", NULL).data;
            *(float*)sr_get("out0", NULL).data = x * (float)sr_float("gain", 0);
            *(float*)sr_get("out1", NULL).data = x + (float)strlen(sr_text("word"));
        }
    }"""

    def spec(x, gain, word):
        return x * gain, x + sr.tcast(sr.Tensor([len(word)]), "float32")

    pins = {"x": testing.arrays((1,), "float32"), "gain": 0.5, "word": "two words\n"}
    passes(testing.Executable(build(source=source)), spec, max_examples=20, **pins)


@pytest.mark.parametrize(
    ("source", "pins", "text"),
    [
        ("int main(void) {}", "", "never asked for a case"),
        (MIRROR % 'sr_int("axis", 0)', "dtype=float32", "axis is no argument"),
        (MIRROR % "", "dtype=int8", "another dtype: int8"),
    ],
)
def test_a_mistake_in_the_glue_is_no_verdict(source, pins, text, build, tmp_path):
    build(source=source)
    done = command(f"check --exec ./kernel mirror ndim=1 {pins}", tmp_path)
    assert done.returncode == 2
    assert text in done.stderr
