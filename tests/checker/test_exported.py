"""Exported cases, and the command line."""

import json
import os
import pickle
from pathlib import Path

import numpy as np
import pytest
from checking import command
from properties import SPECS

import shadowref as sr
from shadowref import testing

#: Not exported, but written out from docs/case-format.md.
#: Every release must go on reading it.
VERSION_1 = Path(__file__).with_name("cases_version_1.jsonl")


def max_pool(src, ksize, kstride):
    return sr.pool(src, "maximum", ksize, kstride)


@pytest.fixture
def exported(tmp_path):
    path = tmp_path / "pool.jsonl"
    assert testing.export("pool", path, n=30, reducer="maximum", layout="any") == 30
    return path


@pytest.mark.parametrize("name", SPECS)
def test_every_spec_makes_the_round_trip(name, tmp_path):
    path = tmp_path / "cases.jsonl"
    count = testing.export(name, path, n=6, min_extent=0, max_extent=9, layout="any")
    for line in path.read_text().splitlines():
        json.loads(line, parse_constant=pytest.fail)  # NaN is not JSON
    assert (
        testing.replay(path, lambda **given: SPECS[name].build(**given)).examples
        == count
    )


def test_a_file_of_version_1_opens_whole():
    seen = []

    def impl(src, info):
        seen.append((src.tolist(), src.strides[-1], info.pad_stride_info.pad_x))
        return sr.pooling_layer(src, info)

    assert testing.replay(VERSION_1, impl).examples == 2
    assert seen == [([[1, 2, 3]], 4, (0, 1)), ([[-np.inf, 1]], -4, (0, 0))]


def test_replay_judges_by_the_files_values_and_names_the_line(exported):
    with pytest.raises(
        testing.Mismatch, match=r"(?s)starts from 0.*smallest is on line"
    ):
        testing.replay(
            exported,
            lambda src, ksize, kstride: sr.op.relu(max_pool(src, ksize, kstride)),
        )
    header, first, *rest = exported.read_text().splitlines()
    record = json.loads(first)
    record["expected"]["data"][0] = 0 if record["expected"]["data"][0] else 1
    exported.write_text("\n".join([header, json.dumps(record), *rest]))
    with pytest.raises(testing.Mismatch, match="line 2"):
        testing.replay(exported, max_pool)


def test_cases_that_need_an_argument_not_taken_are_unsupported(exported):
    report = testing.replay(exported, lambda src, ksize: sr.pool(src, "maximum", ksize))
    assert report.examples > 0 < report.unsupported == 30 - report.examples


def test_the_same_seed_writes_the_same_file(exported, tmp_path):
    testing.export("pool", tmp_path / "again", n=30, reducer="maximum", layout="any")
    assert (tmp_path / "again").read_bytes() == exported.read_bytes()


def test_a_custom_spec_is_replayed_without_its_function(tmp_path):
    path = tmp_path / "cases.jsonl"
    testing.export(lambda x: sr.mirror(x) * 2, path, n=9, x=testing.arrays(3, "int8"))
    assert testing.replay(path, lambda x: x[::-1] * 2).examples == 9
    with pytest.raises(testing.Mismatch) as caught:
        testing.replay(path, lambda x: x * 2)
    assert pickle.loads(pickle.dumps(caught.value)).case.arguments["x"].shape == (3,)


def test_a_column_of_a_wide_matrix_makes_the_round_trip(tmp_path):
    path, column = tmp_path / "cases.jsonl", np.zeros((2, 2**21), np.int8)[:, 0]
    column[:] = 1, 2
    testing.export("mirror", path, n=1, src=column, progress=None)
    assert testing.replay(path, lambda src: np.int8([2, 1])).examples == 1


def test_a_failed_export_leaves_the_old_file(exported):
    before = exported.read_bytes()
    with pytest.raises(ValueError, match="no case"):
        testing.export("softmax", exported, n=2, dtype="int8")
    assert exported.read_bytes() == before
    assert list(exported.parent.iterdir()) == [exported]


def test_crlf_a_byte_order_mark_and_blank_lines_are_fine(exported):
    text = "\ufeff\r\n" + exported.read_text().replace("\n", "\r\n \r\n")
    exported.write_bytes(text.encode())
    assert testing.replay(exported, max_pool).examples == 30


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ('"version": 1', '"version": 2', "line 1: .* version is 2.*Upgrade"),
        ('"format"', '"kind"', "line 1: the first line must be the header"),
        ('"pooling_layer"', '"pond"', "line 1: there is no spec 'pond'"),
        ('"cases": 2', '"cases": 3', "line 3: the file ends after 2 cases"),
        ("[1, 2, 3]", "[1, 2, 3", "line 2: not valid JSON"),
        ("[1, 2, 3]", "[1, 2]", "line 2: in the argument 'src', 'data' has 2 elements"),
        (
            "[1, 2, 3]",
            '[1, 2, "3,5"]',
            "line 2: .* holds '3,5', which is not a float32",
        ),
        ('"float32"', '"object"', "line 2: .*'dtype' is 'object'"),
        ('"bound": 0, ', "", "line 3: 'bound' is missing"),
        ("[1e-6, 0]", "[-1, 0]", "line 2: 'bound' holds a negative"),
        ("[2, -1]", "[2, 0]", "line 3: .* elements overlap"),
        ("[2, -1]", "[2, 99999999999]", "line 3: .* does not suit"),
        ('"stride_x": 2', '"stride_x": 0', "line 2: .*stride_x=0"),
        ('"MAX"', '"M\xc4X"', "line 3: not UTF-8"),
    ],
)
def test_damage_is_named_with_its_line(old, new, message, tmp_path):
    path = tmp_path / "damaged.jsonl"
    path.write_bytes(VERSION_1.read_text().replace(old, new, 1).encode("latin-1"))
    with pytest.raises(ValueError, match=message):
        testing.replay(path, lambda src, info: pytest.fail("ran before the check"))


def test_export_writes_through_a_link_and_into_a_pipe(tmp_path):
    real, link, pipe = (tmp_path / name for name in ("real", "link", "pipe"))
    real.write_text("old")
    link.symlink_to(real)
    os.mkfifo(pipe)
    with open(os.open(pipe, os.O_RDONLY | os.O_NONBLOCK)) as reader:
        for path in link, pipe:
            testing.export("flip", path, n=2, max_size=6)
        assert reader.read() == real.read_text() != "old"
    assert link.is_symlink()
    assert pipe.is_fifo()


@pytest.mark.parametrize("path", ["no/folder", ".", "file/below"])
def test_export_refuses_a_bad_path_before_any_work(path, tmp_path):
    (tmp_path / "file").touch()
    with pytest.raises(OSError, match=tmp_path.name):
        testing.export("flip", tmp_path / path, where=pytest.fail)


@pytest.fixture
def sums(tmp_path):
    """A file of cases, and the right result of each."""
    path = tmp_path / "sums.jsonl"
    testing.export("sum_rows", path, n=40, dtype="float32", ndim=2, max_size=50)
    results = []

    def total(src):
        results.append(src.sum(0))
        return results[-1]

    testing.replay(path, total)
    return path, results


def test_judge_takes_arrays_or_what_printf_writes(sums, tmp_path):
    path, results = sums
    assert testing.judge(path, results).examples == 40
    lines = [f"[{', '.join(f'{x:.9g}' for x in result)}]" for result in results]
    assert "nan" in "".join(lines)
    lines[3] = "null"
    (tmp_path / "out").write_text("\ufeff" + "\r\n\r\n".join(lines), "utf-8")
    done = command(["judge", path, "out"], tmp_path)
    assert done.returncode == 0
    assert "39 examples passed, 1 unsupported" in done.stdout


def test_judge_names_the_line_of_a_wrong_result(sums):
    path, results = sums
    place = next(i for i, x in enumerate(results) if 1 < abs(x).max() < 1000)
    results[place] = results[place] * 2
    with pytest.raises(testing.Mismatch, match=f"1 of 40 .* line {place + 2}"):
        testing.judge(path, results)


@pytest.mark.parametrize(
    ("lines", "message"),
    [
        (["[1]"] * 39, "39 results for 40 cases"),
        (["null"] * 40, "no case .* was compared"),
        (["null"] * 39 + ['["x"]'], "line 40: 'x' is not a float32"),
        (["null"] * 39 + ["[1,"], "line 40: not valid JSON"),
    ],
)
def test_judge_refuses_what_it_cannot_judge(lines, message, sums, tmp_path):
    (tmp_path / "out").write_text("\n".join(lines))
    with pytest.raises(ValueError, match=message):
        testing.judge(sums[0], tmp_path / "out")
