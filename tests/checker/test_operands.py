"""What ``arrays`` and ``indices`` draw, and the configurations that every run has."""

import numpy as np
import pytest
from checking import failure_of, passes

import shadowref as sr
from shadowref import testing


def drawn(count=150, **pins):
    """Return the arguments of each call that ``check`` makes."""
    names = [name for name, pin in pins.items() if hasattr(pin, "shape")]
    scope, calls = {"sr": sr}, []
    exec(f"spec = lambda {', '.join(names)}: +{names[0]}", scope)

    def impl(**arguments):
        calls.append({name: x.copy() for name, x in arguments.items()})
        return arguments[names[0]]

    passes(impl, scope["spec"], max_examples=count, **pins)
    return calls


@pytest.mark.parametrize(
    ("dtype", "low", "high"),
    [
        ("float32", 0, 1),
        ("float16", -0.5, 3),
        ("bfloat16", 1024, 2048),
        ("float64", -8, -2),
        ("int8", -3, 100),
        ("uint64", 0, 2**63 + 5),
    ],
)
def test_a_range_is_kept_with_its_ends_and_its_ties(dtype, low, high):
    x = testing.arrays(40, dtype, low=low, high=high)
    rows = [call["x"].tolist() for call in drawn(x=x, magnitude=4)]
    values = {value for row in rows for value in row}
    assert (min(values), max(values)) == (low, high)
    assert all(low <= value <= high for value in values)
    assert (0 in values) == (low <= 0 <= high)
    assert len(values) > 50
    assert any(len(set(row)) < 5 for row in rows)


def test_a_range_may_have_one_end():
    values = np.array([c["x"] for c in drawn(x=testing.arrays(9, "float32", low=0))])
    assert (values.min(), values.max(), np.signbit(values).any()) == (0, np.inf, False)


def test_an_end_that_the_dtype_lacks_is_moved_inwards():
    x = testing.arrays(9, "float16", low=0.1, high=0.3)
    values = np.array([call["x"] for call in drawn(x=x)], float)
    assert 0.1 <= values.min() < 0.1001
    assert 0.2997 < values.max() <= 0.3


def test_shrinking_stays_in_a_range_and_keeps_formulas():
    pins = {"x": testing.arrays("M K", low=2, high=3), "s": testing.arrays("M K/4")}
    error = failure_of(lambda x, s: x + 1, lambda x, s: +x, dtype="float32", **pins)
    x, s = error.case.arguments.values()
    assert (x.shape, s.shape, x.min() >= 2) == ((1, 4), (1, 1), True)


def test_extents_may_be_multiples_and_parts():
    shapes = {"x": "M K", "s": "M K / 32", "g": "G*16 G", "t": ("M+1", "G*M")}
    calls = drawn(**{k: testing.arrays(v, "int8") for k, v in shapes.items()})
    for call in calls:
        (rows, depth), (_, groups) = call["x"].shape, call["g"].shape
        assert depth % 32 == 0
        assert call["s"].shape == (rows, depth // 32)
        assert call["g"].shape == (16 * groups, groups)
        assert call["t"].shape == (rows + 1, groups * rows)
    assert len({call["x"].shape[1] for call in calls}) > 6
    assert len({call["g"].shape[1] for call in calls}) > 3


def test_a_part_of_a_set_extent_is_rounded_up():
    pins = {"x": testing.arrays("K"), "s": testing.arrays("K/32")}
    assert {c["s"].shape for c in drawn(9, dims={"K": 48}, **pins)} == {(2,)}


def test_labels_lengths_and_page_tables():
    calls = drawn(
        x=testing.arrays("B S V"),
        pages=testing.arrays("P"),
        labels=testing.indices("B S", "V", dtype="int32"),
        lengths=testing.indices("B", "S+1", low=1),
        table=testing.indices("B 2", "P", unique=True),
        dtype="float32",
    )
    ends = set()
    for call in calls:
        (_, tokens, classes), labels = call["x"].shape, call["labels"]
        assert (labels.dtype, call["lengths"].dtype) == ("int32", "int64")
        assert 0 <= labels.min() <= labels.max() < classes
        assert 1 <= call["lengths"].min() <= call["lengths"].max() <= tokens
        assert len(set(call["table"].flat)) == call["table"].size
        assert call["table"].max() < len(call["pages"])
        if classes > 50 < tokens * 50:
            ends |= {labels.max() == classes - 1 and "label"}
            ends |= {call["lengths"].max() == tokens and "length"}
    assert ends >= {"label", "length"}


@pytest.mark.parametrize(
    ("make", "words"),
    [
        (lambda: testing.arrays("K/0"), "neither an extent"),
        (lambda: testing.arrays("K**2"), "neither an extent"),
        (lambda: testing.arrays(3, low=2, high=1), "in that order"),
        (lambda: testing.arrays(3, low=np.nan), "must be numbers"),
        (lambda: testing.indices(3, 0), "nothing from 0 on"),
        (lambda: testing.indices(3, 5, dtype="float32"), "no integer dtype"),
        (lambda: drawn(x=testing.indices(9, 5, unique=True)), "needs 9 numbers"),
    ],
)
def test_what_cannot_be_drawn_is_named(make, words):
    with pytest.raises((TypeError, ValueError), match=words):
        make()


def convolutions(seed, **options):
    found = set()

    def conv(src, weight, stride, padding, groups):
        found.add((weight.shape, stride, padding, groups))
        windows = {"stride": stride, "padding": padding, "groups": groups}
        return sr.conv(src, weight, **windows).numpy()

    passes(conv, "conv", seed, **options)
    return found


@pytest.mark.parametrize("seed", range(2))
def test_every_run_has_the_common_convolutions(seed):
    assert convolutions(seed, max_examples=200) >= {
        ((64, 64, 3, 3), (1, 1), (1, 1), 1),
        ((32, 16, 1, 1), (1, 1), (0, 0), 1),
        ((32, 1, 3, 3), (2, 2), (1, 1), 32),
        ((16, 3, 7, 7), (2, 2), (3, 3), 1),
    }


def test_common_configurations_give_way_to_pins_and_limits():
    for shape, stride, _, _ in convolutions(0, stride=3, max_extent=20, ndim=3):
        assert (len(shape), stride) == (3, (3,))
        assert shape[1] <= 20
