"""However a file of cases is damaged, ``replay`` passes, fails or names the line."""

import contextlib
import json
import math
import re
import resource
import signal
import sys
from pathlib import Path

import numpy as np
import pytest
from hypothesis import strategies as st
from properties import SPECS, for_all

import shadowref as sr
from shadowref import testing
from shadowref.__main__ import main
from shadowref.casekit.drawing.drawer import Drawer
from shadowref.casekit.drawing.options import Options
from shadowref.testing._files import format as form

VAST = [10**4, 10**6, 2**31, 2**32 + 2, 2**40, 2**59, 2**62, 2**63 - 1, 2**63, 2**70]
INTEGERS = [*range(-3, 8), 64, *VAST, *(-n for n in VAST[::2]), 10**400]
WORDS = ["", "nan", "-inf", "sum", "minimum", "CEIL", "L2", "AVG", "MAX", "\ud800"]
WORDS += ["bool", "uint8", "int64", "uint64", "float16", "float64", "object", "scalar"]
ODD = [None, True, False, 0.5, -0.0, 1e308, math.nan, math.inf, [], {}, [[]], *WORDS]
ODD += [[2], [1, 2], [0, 0], [[1.5, 2], [3, 4]], [[[1.0]]], [None, 1], [1] * 70]
ODD += [{"type": "op", "name": "where"}, {"type": "dtype", "name": "int8"}]
ODD += [form.encode(x) for x in (np.int8(2), np.ones(2, int), np.ones((1, 1, 1)))]
NAMES = ["out", "info", "pshape", "axes", "ksize", "self", "b", "c", "scale", "reducer"]
NAMES += ["strides", "custom", "pad_stride_info", "a b", "\ud800"]
BYTES = [b"", b"\n", b"\r", b"\0", b"\xff", b"\xef\xbb\xbf", b"9" * 5000, b"[" * 99999]
BYTES += [bytes([byte]) for byte in b'0129-e.,:"[]{}\\']


def places(value):
    """List each ``(container, key)`` in a JSON value, but few of a long list's."""
    found = []
    for key in value if isinstance(value, dict) else range(min(len(value), 3)):
        found.append((value, key))
        if isinstance(value[key], dict | list):
            found += places(value[key])
    return found


def arrays_in(record):
    values = [home[key] for home, key in places(record)]
    values = [v for v in values if isinstance(v, dict)]
    return [v for v in values if isinstance(v.get("shape"), list) and "data" in v]


def copied(value):
    return json.loads(json.dumps(value))


# Each of these edits one line's record. ``pick`` draws an item of a list.


def replace_a_value(record, pick):
    for home, key in pick_one(places(record), pick):
        home[key] = copied(pick(ODD + INTEGERS))


def replace_an_argument(record, pick):
    if isinstance(arguments := record.get("arguments"), dict):
        arguments[pick([*arguments] * 9 + NAMES)] = copied(pick(ODD + VAST[:5]))


def change_settings(record, pick):
    """Give several settings nearly one value, so that a pad may fit its window."""
    new, inside = pick(INTEGERS + VAST), [places(a) for a in arrays_in(record)]
    in_arrays = {id(home) for found in inside for home, _ in found}
    for home, key in places(record):
        if type(home[key]) is int and id(home) not in in_arrays and pick([False, True]):
            home[key] = new + pick([0, 0, 1])


def remove_a_value(record, pick):
    for home, key in pick_one(places(record), pick):
        del home[key]


def add_a_key(record, pick):
    homes = [home for home, _ in places(record) if isinstance(home, dict)]
    for home in pick_one(homes, pick):
        home[pick(NAMES)] = copied(pick(ODD))


def nest_a_value(record, pick):
    for home, key in pick_one(places(record), pick):
        for _ in range(pick([1, 2, 70, 150])):
            home[key] = [home[key]]


def make_vast_and_empty(record, pick):
    vast, empty, extent = pick(range(-4, 0)), pick(range(-4, 0)), pick(VAST)
    for array in arrays_in(record):
        shape = array["shape"]
        if shape and pick([True, True, True, False]):
            shape[vast % len(shape)], shape[empty % len(shape)] = extent, 0
            array["data"] = []


def restride(record, pick):
    for array in pick_one(arrays_in(record), pick):
        array["strides"] = [pick(INTEGERS) for _ in array["shape"]]


def add_axes(record, pick):
    count = pick([1, 12, 28, 31, 60])
    for array in arrays_in(record):
        array["shape"] = [1] * count + array["shape"]
        array.pop("strides", None)


def pick_one(items, pick):
    return [pick(items)] if items else []


EDITS = [
    replace_a_value,
    *[replace_an_argument, change_settings, make_vast_and_empty] * 2,
]
EDITS += [remove_a_value, add_a_key, nest_a_value, restride, add_axes]


def refit(record, spec):
    """Give ``expected`` the arguments' shape, or the reader would look no further."""
    with contextlib.suppress(Exception):  # the arguments are then the damage
        given = {key: form.decode(value) for key, value in record["arguments"].items()}
        node = SPECS[spec].build(**given)
        if node.size < 5000:
            expected = form.encode(np.ones(node.shape, node.dtype))
            record.update(expected=expected, bound=0, either_zero=[])


@st.composite
def damaged(draw, files):
    return damage(files, Drawer(draw, Options()).choice)


def damage(files, pick):
    """Return the bytes of one of ``files``, with a few things changed."""
    header, *cases = map(json.loads, pick(files).splitlines())
    spec, level = header["spec"], pick(["case"] * 7 + ["header", "bytes", "bytes"])
    if level == "header":
        pick([replace_a_value, remove_a_value, add_a_key])(header, pick)
        header |= pick([{}, {"spec": pick(list(SPECS))}])
    if level == "case":
        record = pick(cases)
        for _ in range(pick([1, 1, 1, 2, 3])):
            pick(EDITS)(record, pick)
        if pick([True, True, True, False]):
            refit(record, spec)
        header["custom"] |= pick([False] * 7 + [True])
    lines = [json.dumps(record) for record in [header, *cases]]
    data = bytearray("\n".join(lines).encode())
    for _ in range(pick([1, 1, 2, 5]) if level == "bytes" else 0):
        start = pick(range(len(data) + 1))
        data[start : start + pick([0, 1, 1, 1, 9, len(data)])] = pick(BYTES)
    return bytes(data)


def exported_files(path):
    """Export two small cases of every spec, and favour those with most settings."""
    exports = [(name, {}) for name in SPECS]
    exports += [("pooling_layer", {"pool_type": kind}) for kind in ("MAX", "AVG")]
    exports += [("pool", {"vary": "pshape"}), ("unpool", {"reducer": "maximum"})]
    exports += [(lambda x, k: x * k, {"x": testing.arrays((2, 3), "f4"), "k": 2})]
    files = [Path(__file__).with_name("cases_version_1.jsonl").read_text()]
    for seed, (spec, pins) in enumerate(exports):
        small = {"max_extent": 4, "max_work": 2000}
        testing.export(spec, path, n=3, seed=seed, layout="any", **small, **pins)
        header, *cases = path.read_text().splitlines()
        cases = cases[-2:]  # the first is the plainest
        header = json.dumps(json.loads(header) | {"cases": len(cases)})
        files.append("\n".join([header, *cases]))
    return files + [text for text in files if "pool" in text] * 2


def fills_with_ones(out, **given):
    out[...] = 1


def fills_with_zeros(out, **given):
    out[...] = 0


def writes_nothing(out, **given):
    pass


def gives_one_number(**given):
    arrays = [value for value in given.values() if isinstance(value, np.ndarray)]
    return np.ones(1, arrays[0].dtype)


#: Wrong in different ways, since a report reads the case more closely than a pass.
IMPLS = [fills_with_ones, fills_with_zeros, writes_nothing, gives_one_number]
OPTIONS = [{}, {}, {"ties": "any"}, {"atol": 0.5}]


class Hang(BaseException):
    """Not an ``Exception``, which ``replay`` would blame on the implementation."""


@contextlib.contextmanager
def limited(seconds=5, spare_bytes=2**29):
    """Turn a hang or a huge allocation into an exception."""

    def stop(*_):
        raise Hang

    before, pages = resource.getrlimit(resource.RLIMIT_AS), Path("/proc/self/statm")
    if pages.exists():
        cap = int(pages.read_text().split()[0]) * resource.getpagesize() + spare_bytes
        if before[0] == resource.RLIM_INFINITY or cap < before[0]:
            resource.setrlimit(resource.RLIMIT_AS, (cap, before[1]))
    handler = signal.signal(signal.SIGPROF, stop)
    signal.setitimer(signal.ITIMER_PROF, seconds)  # CPU time: a busy machine is no hang
    try:
        yield
    finally:
        signal.setitimer(signal.ITIMER_PROF, 0)
        signal.signal(signal.SIGPROF, handler)
        resource.setrlimit(resource.RLIMIT_AS, before)


def outcome(path, impl, **options):
    """Return the command's exit status for a replay that ends as documented."""
    try:
        with limited():
            testing.replay(path, impl, **options)
    except testing.Mismatch as mismatch:
        str(mismatch).encode()  # it can be printed
        return 1
    except ValueError as error:
        if not re.search(r", line \d+: |holds no case|^no case in ", str(error)):
            raise
        return 2
    return 0


@pytest.fixture(scope="module")
def files(tmp_path_factory):
    return exported_files(tmp_path_factory.mktemp("exported") / "cases.jsonl")


# A pass under so wide an atol is rightly said to show little.
@pytest.mark.filterwarnings("ignore::shadowref.testing.Inconclusive")
def test_a_damaged_file_passes_fails_or_is_refused_by_line(files, tmp_path):
    path, seen = tmp_path / "damaged.jsonl", set()
    impls, options = st.sampled_from(IMPLS), st.sampled_from(OPTIONS)

    @for_all(damaged(files), impls, options, examples=300)
    def ends_as_documented(data, impl, options):
        path.write_bytes(data)
        seen.add(outcome(path, impl, **options))

    assert seen >= {1, 2}  # so some files got past the reader


def test_the_command_ends_as_replay_does(files, tmp_path, monkeypatch):
    path, seen = tmp_path / "damaged.jsonl", set()
    kernel = "def ones(out, **given): out[...] = 1"
    (tmp_path / "kernel.py").write_text(kernel)
    monkeypatch.setattr("sys.path", [*sys.path])  # the command adds to it

    @for_all(damaged(files), examples=40)
    def ends_alike(data):
        path.write_bytes(data)
        status = outcome(path, fills_with_ones)
        assert main(["replay", str(path), f"{tmp_path}/kernel.py:ones"]) == status
        seen.add(status)

    assert seen >= {1, 2}


def array(shape, value=1, dtype="float32"):
    return form.encode(np.full(shape, value, dtype))


def layer(pool_type, size, stride=1, pad=0):
    steps = sr.PadStrideInfo(stride_x=stride, pad_x=pad)
    return form.encode(sr.PoolingLayerInfo(pool_type, (1, size), steps))


def one_case(path, spec, arguments, expected, **header):
    header = {"format": "shadowref-cases", "version": 1, "spec": spec, **header}
    case = {"arguments": arguments, "not_default": [], "expected": expected}
    case |= {"bound": 0, "either_zero": []}
    path.write_text(f"{json.dumps(header | {'cases': 1})}\n{json.dumps(case)}")
    return path


POOL = {"src": array((2, 2)), "reducer": "maximum", "ksize": 2}
UNPOOL = {"data_src": array((2, 2)), "reducer": "maximum", "ksize": 2}
UNPOOL |= dict.fromkeys(["data_pooled", "grad_pooled"], array((0, 2**40)))
LAYER = {"src": array((1, 1))}
#: Valid calls that ``export`` would not draw, each with the shape of its result.
UNUSUAL = {
    "vast and empty": ("softmax", {"src": array((1, 0, 2**32))}, (1, 0, 2**32)),
    "a vast and empty sum": ("sum_rows", {"src": array((2**40, 0, 1))}, (1,)),
    "vast and empty windows": ("unpool", UNPOOL, (2, 2)),
    "vast by another convention": ("pad", {**LAYER, "pad": [0, 4000]}, (1, 8001)),
    "a vast pad": (
        "pooling_layer",
        {**LAYER, "info": layer("MAX", 2**40 + 1, 2**41, 2**40)},
        (1, 1),
    ),
    "a stride past any float": (
        "pooling_layer",
        {**LAYER, "info": layer("AVG", 1, 10**400)},
        (1, 1),
    ),
    "one number for a pair": ("pool", {**POOL, "pshape": 1}, (1, 1)),
    "a default as null": ("transpose", {"src": array((1, 2)), "axes": None}, (2, 1)),
    "a list for an operand": (
        "pooling_layer",
        {"src": [[1.0]], "info": layer("MAX", 1)},
        (1, 1),
    ),
}


@pytest.mark.parametrize("impl", IMPLS)
@pytest.mark.parametrize("name", UNUSUAL)
def test_a_failure_on_an_unusual_case_is_reported(name, impl, tmp_path):
    spec, arguments, shape = UNUSUAL[name]
    expected = array(shape, 7, "float64" if "list" in name else "float32")
    path = one_case(tmp_path / "case.jsonl", spec, arguments, expected)
    nothing_to_get_wrong = 0 in shape and impl is not gives_one_number
    assert outcome(path, impl, ties="any") == (0 if nothing_to_get_wrong else 1)


@pytest.mark.parametrize("index", [-1, 2, 0.5, math.nan])
def test_a_bad_index_never_reaches_the_implementation(index, tmp_path):
    arguments = {"index": array(1, index), "src": array(2)}
    path = one_case(tmp_path / "case.jsonl", "take", arguments, array(1))
    with pytest.raises(ValueError, match="line 2: take: index holds"):
        testing.replay(path, lambda index, src: pytest.fail("it ran"))


@pytest.mark.parametrize(
    ("spec", "arguments", "options", "message"),
    [
        ("\ud800", {}, {}, "line 1: .* cannot be the name of a spec"),
        ("mine", {"\ud800": 1}, {}, "line 2: .* cannot be the name of an argument"),
        ("mine", {"x": json.loads("[" * 99 + "]" * 99)}, {}, "line 2: .* lists nest"),
        ("mine", {}, {"ties": "any"}, "line 2: ties='any' needs the spec"),
    ],
    ids=["spec", "argument", "nesting", "ties"],
)
def test_what_a_custom_spec_cannot_have(spec, arguments, options, message, tmp_path):
    path = one_case(tmp_path / "case.jsonl", spec, arguments, array(1), custom=True)
    with pytest.raises(ValueError, match=message):
        testing.replay(path, fills_with_ones, **options)


@pytest.mark.skipif(sys.platform != "linux", reason="needs a cap on memory")
def test_strides_that_add_up_to_too_much_memory_are_refused(tmp_path):
    plain = array(2, dtype="float64")
    arguments = {f"x{i}": plain | {"strides": [2**20]} for i in range(500)}
    path = one_case(tmp_path / "case.jsonl", "mine", arguments, plain, custom=True)
    with pytest.raises(ValueError, match=r"line 2: .* do not fit in memory"), limited():
        testing.replay(path, fills_with_ones)
