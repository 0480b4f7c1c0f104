"""``compile`` never changes what a function computes, whatever state that has."""

import collections
import copy
import dataclasses
import enum
import functools
import gc
import itertools
import json
import logging
import pickle
import random
import textwrap
import threading
import time
import types
import typing
import warnings
import weakref

import numpy as np
import pytest
from hypothesis import strategies as st
from properties import for_all

import shadowref as sr
from shadowref import op

#: A module with state of every kind. Its function is made of some of ``STATEMENTS``.
PROGRAM = """
import itertools, random, types
import numpy as np
import shadowref as sr

gain, table, offsets = 2.0, np.array([1.0, 2.0]), (np.array([0.5, 0.25]),)
settings = {{"shift": 1, "order": [0, 1]}}
config = types.SimpleNamespace(scale=0.5, unused=0)

def helper(x, power=1):
    return x ** power * gain

class Model:
    bias = 0.25

    def __init__(self):
        self.w, self.m = sr.Tensor([1.0, -1.0]), sr.Tensor([0.0, 0.0])
        self.buffer, self.rng = np.array([0.0, 1.0]), np.random.default_rng(0)
        self.coin, self.ticks = random.Random(0), itertools.count()
        self.training, self.t, self.rate, self.last, self.kept = True, 0, 0.0, None, []

    @property
    def sign(self):
        return 1 if self.training else -1

def make():
    count, cell = 0, sr.Tensor([0.5, 0.5])

    def function(self, x, rate, given):
        nonlocal count, cell
        global gain, table
        y = x * 1
{body}
        return y

    def change(new_count=None, new_cell=None):
        nonlocal count, cell
        count = count if new_count is None else new_count
        cell = cell if new_cell is None else new_cell
        return count, cell

    return function, change
"""
#: A replay can do these.
REPLAYABLE = [
    "y = y * self.w + cell",
    "y = y * self.sign + self.bias",
    "y = y + (self.t + count)",
    "y = helper(y) + settings['shift'] * config.scale",
    "y = y * table + offsets[0][::-1] + self.buffer",
    "y = sr.stack([y[n] for n in settings['order']])",
    "y = y * (rate if rate > 0.3 else 1 - rate)",
    "y = sr.op.tanh(y).eval()",
    "y = y.eval(); self.w -= rate * sr.op.tanh(y)",
    "y = y.eval(); self.m[...] = 0.5 * self.m + y",
    "y = y.eval(); x += 1",
    "y = y.eval(); self.buffer -= sr.op.sigmoid(y)",
    "z = sr.Tensor([1.0, 2.0]); z[1:] += y[0]; y = z * 0.5",
    "z = sr.Tensor.zeros(2, float); z += y; y = z",
    "y = y + np.arange(2.0)",
    "y = y + sr.grad((self.w * self.w * sr.stop_gradient(x)).sum(), self.w).eval()",
    "self.kept.append((y * 2).eval())",
    "self.training = False",
    "y = y * given['shift'] + given.get('row', 0)",
]
#: Only the function can do these.
OTHERS = [
    "self.t += 1",
    "given['shift'] += 1; y = y + settings['shift']",
    "settings['shift'] += 0.5; y = y + given['shift']",
    "count += 1",
    "gain = gain * 0.5 + 1",
    "self.rate = rate",
    "self.last = y.eval()",
    "self.m = (0.5 * self.m + y).eval()",
    "cell = cell * 0.5 + 1",
    "self.training = not self.training",
    "settings['order'].reverse()",
    "y = y * (self.rng.random(2) < 0.5)",
    "y = y * (self.rng.random(2) < 0.5) if self.training else y",
    "y = y + self.coin.random()",
    "y = y + next(self.ticks)",
    "y = y + len(self.kept)",
    "y = y * 2 if float(y[0]) > 1 else y",
    "y = y * (table / 2)",
    "y = y + float(offsets[0][0])",
    "y = y + 1 if self.buffer[0] > 0 else y",
    "y = y.eval(); self.buffer[:] = 0",
    "y = y.eval(); table += 1",
    "z = np.zeros(2); y.eval(out=z); y = y + z.sum()",
    "z = np.zeros(2); y = (y + z).eval(); z += 3; y = y + z",
]
#: What happens between two calls.
CHANGES = [
    "model.training = not model.training",
    "model.t += 1",
    "model.w = sr.Tensor([2.0, 3.0])",
    "model.w[...] = 0.5",
    "model.buffer[0] = -model.buffer[0] + 0.5",
    "model.buffer = np.array([4.0, 5.0])",
    "model.bias = 3",
    "Model.bias += 1",
    "Model.sign = 7",
    "model.rng.random()",
    "model.kept = []",
    "gain += 1",
    "table[0] += 1",
    "table = table[::-1]",
    "offsets[0][0] += 1",
    "settings['shift'] += 1",
    "settings['order'][0] ^= 1",
    "config.scale = -config.scale",
    "config.unused += 1",
    "helper.__defaults__ = (2,)",
    "helper = lambda y: -y",
    "change(new_count=5)",
    "change(new_cell=sr.Tensor([9.0, 8.0]))",
    "x = sr.Tensor([0.25, 0.75])",
    "x = model.w",
    "rate = 0.75 - rate",
    "rate *= 0.9",
    "given = settings",
    "settings = given | {'order': [0, 1]}; given = settings",
]
SNAPSHOT = """[
    x, given, gain, table, offsets, settings, change(), model.w, model.m, model.buffer,
    model.training, model.t, model.rate, model.last, model.kept, repr(model.ticks),
    model.rng.bit_generator.state, hash(model.coin.getstate()[1]),
]"""


def frozen(value):
    """Copy some state, with its types and bits."""
    if isinstance(value, sr.Exp | np.ndarray):
        return type(value), np.asarray(value).tobytes()
    if isinstance(value, dict):
        return frozen(list(value.items()))
    if isinstance(value, list | tuple):
        return [frozen(item) for item in value]
    return type(value), repr(value)


def run_program(statements, changes, compiled):
    """Return the function, and its result and the state after each call."""
    scope = {"__name__": "program"}
    exec(PROGRAM.format(body=textwrap.indent("\n".join(statements), " " * 8)), scope)
    exec("model, x, rate = Model(), sr.Tensor([1.0, 0.5]), 0.5", scope)
    exec("given = {'shift': 0.5, 'row': np.array([1.0, 3.0])}", scope)
    function, scope["change"] = scope["make"]()
    function, seen = sr.compile(function) if compiled else function, []
    for change in changes:
        exec(change, scope)
        try:
            result = function(scope["model"], scope["x"], scope["rate"], scope["given"])
            result = result.eval()
        except RuntimeError as error:  # an update has overtaken an expression
            result = str(error)
        seen.append(frozen([result, eval(SNAPSHOT, scope)]))
    return function, seen


@pytest.mark.filterwarnings("ignore:compile runs")
def test_random_functions_with_state_give_the_plain_results_and_state():
    statement = st.one_of(*[st.sampled_from(REPLAYABLE)] * 3, st.sampled_from(OTHERS))
    bodies = st.lists(statement, min_size=1, max_size=4)
    # Calls with no change between them let it get as far as replaying.
    runs = st.lists(st.tuples(st.sampled_from(CHANGES), st.integers(0, 3)), max_size=5)
    replays = []

    @for_all(bodies, runs, examples=300)
    def _(statements, runs):
        changes = [""] * 3 + [c for change, n in runs for c in [change, *[""] * n]]
        function, seen = run_program(statements, changes, compiled=True)
        assert seen == run_program(statements, changes, compiled=False)[1]
        replays.append(function.cache_info().replays)

    assert np.mean(np.array(replays) > 0) > 0.3


@pytest.mark.filterwarnings("ignore:compile runs")
@pytest.mark.parametrize("statement", REPLAYABLE + OTHERS)
def test_each_statement_meets_each_change(statement):
    for change in CHANGES:
        changes = ["", "", "", "", change, "", "", ""]
        function, seen = run_program([statement], changes, compiled=True)
        assert seen == run_program([statement], changes, compiled=False)[1], change
        assert statement in OTHERS or function.cache_info().replays >= 1, change


#: Functions of two arguments, which may be one container, or be ``known``.
SHARING = [
    "p[0] = p[0] * 2; return known[0] + 0",
    "known[0] = sr.Tensor(known[0] * 2 + sr.Tensor([0.0])); return p[0] + 0",
    "known[1] += 1; return p[0] * p[1]",
    "p[1] += 1; return p[0] * known[1]",
    "p[1] += 1; return p[0] * q[1]",
    "p[0], p[2] = p[2], p[0]; return q[0] + known[0]",
    "return p[0] * (2 if p is known else 3) * known[1]",
    "old = known[2] * 1; p[2] += 1; return np.array(old) - p[2]",
    "return p[0] * (2 if p is q else 3) * q[1]",
]


@pytest.mark.filterwarnings("ignore:compile runs")
@pytest.mark.parametrize("body", SHARING)
@pytest.mark.parametrize("kind", [list, lambda items: dict(enumerate(items))])
@pytest.mark.parametrize("array", [sr.Tensor, np.array])
@pytest.mark.parametrize("number", [2, 2.0])
def test_a_container_is_the_same_under_each_of_its_names(body, kind, array, number):
    def outcomes(wrap, calls):
        boxes = [kind([array([1.0]), number, array([5.0])]) for _ in range(3)]
        scope = {"np": np, "sr": sr, "known": boxes[0]}
        exec(f"def f(p, q): {body}", scope)
        f, seen = wrap(scope["f"]), []
        for p, q in calls:
            seen.append(np.asarray(f(boxes[p], boxes[q])).tolist())
            seen += [np.asarray(box[n]).tolist() for box in boxes for n in range(3)]
        return seen, [type(box[2]) for box in boxes]

    for first, then in itertools.product([(0, 0), (0, 1), (1, 1), (1, 2)], repeat=2):
        calls = [first] * 4 + [then] * 4
        assert outcomes(sr.compile, calls) == outcomes(lambda f: f, calls), calls


@pytest.mark.filterwarnings("ignore:compile runs")
@pytest.mark.parametrize(
    ("given", "body"),
    [
        ("dict(k=1.0, x=np.ones(1))", "o.kept = o.kept or p; k = o.kept['k']"),
        ("dict(k=1.0, x=np.ones(1))", "o.kept = o.kept or (p,); k = o.kept[0]['k']"),
        ("dict(k=1.0, x=np.ones(1))", "log.append(p); k = 1"),
        ("dict(k=1.0, x=np.ones(1))", "k = p['k']; p['note'] = {'k': k * (k == 2)}"),
        ("dict(k=1.0, x=np.ones(1))", "k = p['k']; k == 2 and p.update(note=(k, 1))"),
        (
            "dict(k=1.0, x=np.ones(1))",
            "o.k += 1; o.kept = o.k > 30 and (o.kept or p); k = (o.kept or p)['k']",
        ),
        ("vars(o)", "p['k'] += 1; k = o.k"),
        ("vars(o)", "k = p['k']; o.kept"),
        ("cached()", "p['k'] += 1; k = cached()['k']"),
    ],
)
def test_no_copy_of_a_container_outlives_a_call_or_hides_a_write(given, body):
    def outcomes(wrap):
        o, log = types.SimpleNamespace(kept=None, k=1.0, x=np.ones(1)), []
        cached = functools.cache(lambda: {"k": 1.0, "x": np.ones(1)})
        scope = {"np": np, "o": o, "log": log, "cached": cached}
        exec(f"p = {given}\ndef f(p): {body}; return p['x'] * k", scope)
        f, p, seen = wrap(scope["f"]), scope["p"], []
        for _ in range(40):  # after which most calls are not watched
            seen += f(p).tolist(), json.dumps(p.get("note")), [x is p for x in log]
            p["k"] += 1
        return seen

    assert outcomes(sr.compile) == outcomes(lambda f: f)


def test_settings_that_are_both_given_and_global_are_replayed():
    settings = {"rate": 0.5, "shift": 1.0}
    f = sr.compile(lambda x, given: x * given["rate"] + settings["shift"])
    assert [f(X, settings).item() for _ in range(4)] == [1.5] * 4
    assert f.cache_info().replays == 2
    settings["rate"] = 2.0
    assert f(X, settings).item() == 3


def test_a_container_that_holds_itself_is_refused():
    settings = {}
    settings["parent"] = settings
    with pytest.raises(ValueError, match="holds itself"):
        sr.compile(len)(settings)


X = sr.Tensor([1.0])


def results(function, count=4):
    return [function(X).item() for _ in range(count)]


class Mode(enum.Enum):
    TRAIN, TEST = 1, 2


@dataclasses.dataclass(slots=True)
class Slotted:
    value: object


class Base:
    def forward(self, x):
        return x * self.value


class Derived(Base):
    def __init__(self, value):
        self.value, self.rng = value, np.random.default_rng()

    def __call__(self, x):
        return super().forward(x)


class ByName(dict):
    def __getattr__(self, name):
        return self[name]


@pytest.mark.parametrize(
    ("make", "read", "change"),
    [
        (lambda: Slotted(2), lambda s: s.value, lambda s: setattr(s, "value", 3)),
        (lambda: Derived(2), lambda s: s(1), lambda s: setattr(s, "value", 3)),
        (
            lambda: Derived(2),
            lambda s: getattr(s, "val" + "ue"),
            lambda s: setattr(s, "value", 3),
        ),
        (
            lambda: Derived(2),
            lambda s: next(iter(vars(s).values())),
            lambda s: setattr(s, "value", 3),
        ),
        (
            lambda: Derived(2),
            lambda s: 2 + hasattr(s, "new"),
            lambda s: setattr(s, "new", 0),
        ),
        (
            lambda: Derived(2),
            lambda s: s.value,
            lambda s: setattr(s, "__dict__", {"value": 3}),
        ),
        (
            lambda: Derived(2),
            lambda s: s.__getattribute__("val" + "ue"),
            lambda s: setattr(s, "value", 3),
        ),
        (
            lambda: Derived(2),
            lambda s: int("{0.value}".format(s)),  # noqa: UP030, UP032
            lambda s: setattr(s, "value", 3),
        ),
        (
            lambda: logging.Logger("own", logging.CRITICAL),
            lambda s: 2 + s.isEnabledFor(logging.INFO),
            lambda s: (s.setLevel(logging.INFO), s._cache.clear()),
        ),
        (
            lambda: [types.SimpleNamespace(k=1), types.SimpleNamespace(k=2)],
            lambda s: 2 + (s[0] == s[1]),
            lambda s: setattr(s[0], "k", 2),
        ),
        (lambda: ByName(value=2), lambda s: s.value, lambda s: s.update(value=3)),
        (
            lambda: [Mode.TRAIN],
            lambda s: s[0].value + 1,
            lambda s: s.insert(0, Mode.TEST),
        ),
        (lambda: {1, 2}, len, lambda s: s.add(0)),
        (lambda: collections.deque([2]), lambda s: s[0], lambda s: s.appendleft(3)),
        (lambda: collections.UserDict(a=2), lambda s: s["a"], lambda s: s.update(a=3)),
        (
            lambda: collections.OrderedDict(a=2, b=3),
            lambda s: next(iter(s.values())),
            lambda s: s.move_to_end("a"),
        ),
        (
            lambda: functools.partial(max, 1, 2, key=None),
            lambda s: s() + (s.keywords["key"] is not None) * 2,
            lambda s: s.keywords.update(key=lambda n: -n),
        ),
        (
            lambda: types.ModuleType("settings"),
            lambda s: getattr(s, "value", 2),
            lambda s: setattr(s, "value", 3),
        ),
        (lambda: np.zeros((2, 3)), len, lambda s: s.resize((3, 2), refcheck=False)),
    ],
)
def test_a_change_outside_is_seen_and_then_replayed_too(make, read, change):
    state = make()
    function = sr.compile(lambda x: x * read(state))
    assert results(function) == [2] * 4
    change(state)
    assert results(function) == [3] * 4
    assert function.cache_info()[:3] == (4, 4, 0)


def numbers():
    yield from itertools.count()


def imports_inside():
    import time

    return time.perf_counter_ns()


GENERATOR, LOCAL, RAW = numbers(), threading.local(), bytearray(1)


def count_in_a_thread():
    LOCAL.n = getattr(LOCAL, "n", 0) + 1
    return LOCAL.n


def count_in_bytes():
    RAW[0] += 1
    return RAW[0]


def count_in_a_default(seen=[]):  # noqa: B006
    seen.append(None)
    return len(seen)


@pytest.mark.parametrize(
    ("draw", "reason"),
    [
        (lambda: np.random.rand(), "random numbers"),  # noqa: NPY002
        (lambda: random.gauss(), "random numbers"),
        (lambda: np.random.default_rng().random(), "default_rng"),
        (lambda: random.SystemRandom().random(), "SystemRandom"),
        (lambda: time.perf_counter_ns(), "perf_counter_ns"),
        (imports_inside, "perf_counter_ns"),
        (lambda: next(GENERATOR), "GENERATOR"),
        (count_in_a_thread, "LOCAL"),
        (count_in_bytes, "RAW"),
        (count_in_a_default, "it changes"),
        (lambda tick=np.frompyfunc(next, 1, 1): tick(GENERATOR), "cannot see"),  # noqa: B008
    ],
)
def test_what_differs_in_each_call_is_never_frozen(draw, reason):
    function = sr.compile(lambda x: x * float(draw() % 2**40))
    with pytest.warns(RuntimeWarning, match=reason):
        assert len(set(results(function, 6))) == 6
    assert reason in function.cache_info().reason


def test_a_generator_that_is_seeded_inside_is_left_as_the_function_leaves_it():
    rng = random.Random()

    @sr.compile
    def function(x):
        rng.seed(0)
        return x * 2

    with pytest.warns(RuntimeWarning, match="may set the state"):
        results(function)
    rng.random()
    function(X)
    assert rng.getstate() == random.Random(0).getstate()


def test_a_flag_that_goes_back_and_forth_keeps_both_recordings():
    class Model:
        def __init__(self):
            self.training, self.steps, self.clock = True, 0, time.time

        @sr.compile
        def forward(self, x):
            return x * (2 if self.training else 1)

    model = Model()
    for model.training in [True, False] * 6:
        model.steps += 1  # which the method does not name
        assert model.forward(X).item() == 1 + model.training
    assert Model.forward.cache_info() == (
        8,
        4,
        0,
        "Model.training has changed",
    )


def test_a_global_that_changes_at_every_call_gets_one_warning():
    state = types.SimpleNamespace(rate=0.0)
    function = sr.compile(lambda x: x * state.rate)
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        for state.rate in map(float, range(500)):
            assert function(X).item() == state.rate
    assert ["state.rate has changed" in str(w.message) for w in caught] == [True]
    assert function.cache_info().recordings < 100  # the rest were not even watched
    results(function, 200)
    assert function.cache_info().replays > 0


def test_state_that_is_made_in_the_first_call_is_replayed_after_it():
    state = {}

    @sr.compile
    def momentum(g):
        if "m" not in state:
            state["m"] = sr.Tensor.zeros(1)
        state["m"] += g
        return state["m"]

    assert results(momentum, 6) == [1, 2, 3, 4, 5, 6]
    assert momentum.cache_info() == (3, 2, 1, "it changes state")


def test_weights_that_are_replaced_are_let_go():
    model = Derived(sr.Tensor(2.0))
    function, old = sr.compile(model), weakref.ref(model.value)
    results(function)
    function(np.ones(3))  # another kind of call, which does not come again
    model.value = sr.Tensor(3.0)
    assert results(function) == [3] * 4
    gc.collect()
    assert old() is None


def test_a_replay_skips_notes_and_keeps_results(capsys, caplog):
    notes, kept = [], []

    @sr.compile
    def function(x, rate):
        print("called")
        logging.getLogger(__name__).warning("called")
        notes.append(("called", rate))
        kept.append({"y": (x * rate).eval(), "rate": rate})

    for rate in 1.0, 2.0, 3.0, 4.0:
        function(X, rate)
    assert [(e["y"].item(), e["rate"]) for e in kept] == [(n, n) for n in (1, 2, 3, 4)]
    assert {type(e["rate"]) for e in kept} | {type(n[1]) for n in notes} == {float}
    assert (
        capsys.readouterr().out.count("called")
        == len(notes)
        == len(caplog.records)
        == 2
    )


def test_arrays_are_put_back_also_after_an_error():
    array = np.ones(1)
    weights = {"pair": (array, array)}

    @sr.compile
    def function(x, rate):
        return x * weights["pair"][0] / (1 / rate)

    pair = weights["pair"]
    function(X, 1.0)
    with pytest.raises(ZeroDivisionError):
        function(X, 0.0)
    assert weights["pair"] is pair


def test_no_stand_in_is_left_in_what_a_second_call_stores():
    model = types.SimpleNamespace(array=np.ones(1), stored=None)

    @sr.compile
    def function(x, rate):
        if rate > 1:
            model.stored = [rate * 2, (model.array[::-1],)]

    function(X, 0.5)
    function(X, 1.5)
    number, (view,) = model.stored
    assert (type(number), type(view), type(model.array)) == (float, *[np.ndarray] * 2)


def test_a_replay_appends_the_arguments_that_the_function_does():
    memory, ends = [], []
    keep = sr.compile(lambda state, reward: memory.append((state, reward)))
    for n in range(5):
        keep(sr.Tensor([n]), n / 2)
    assert [(s.item(), reward) for s, reward in memory] == [
        (n, n / 2) for n in range(5)
    ]
    assert keep.cache_info().replays == 3
    keep_the_end = sr.compile(lambda state: ends.append(state[-1]))
    with pytest.warns(RuntimeWarning, match="logs"):
        list(map(keep_the_end, sr.Tensor(np.arange(5)[:, None])))
    assert [end.item() for end in ends] == [0, 1, 2, 3, 4]


def test_a_list_of_the_state_is_returned_itself():
    history = []
    function = sr.compile(lambda x: (x * 2, history))
    with pytest.warns(RuntimeWarning, match="list"):
        assert all(function(X)[1] is history for _ in range(5))


def test_what_a_cached_function_returns_is_state():
    settings = functools.cache(lambda: {"rate": 2})
    function = sr.compile(lambda x: x * settings()["rate"])
    with pytest.warns(RuntimeWarning, match="settings"):
        assert results(function) == [2] * 4
    settings()["rate"] = 3
    assert function(X).item() == 3


def test_the_methods_of_a_named_tuple_are_searched():
    flags = {"gain": 2}

    class Layer(typing.NamedTuple):
        w: object

        def __call__(self, x):
            return x * self.w * flags["gain"]

    function, found = sr.compile(lambda layer, x: layer(x)), []
    for flags["gain"] in 2, 2, 2, 3, 3, 3:
        found.append(function(Layer(sr.Tensor(5.0)), X).item())
    assert (found, function.cache_info().replays) == ([10] * 3 + [15] * 3, 2)


def test_frozen_dataclasses_differ_in_more_than_their_fields():
    @dataclasses.dataclass(frozen=True)
    class Settings:
        width: dataclasses.InitVar[int]

        def __post_init__(self, width):
            object.__setattr__(self, "scale", 1 / width)

    function = sr.compile(lambda x, settings: x * settings.scale)
    found = [function(X, Settings(width)).item() for width in (2, 2, 2, 4)]
    assert found == [0.5, 0.5, 0.5, 0.25]


def test_a_compiled_function_has_the_attributes_of_what_it_wraps():
    @sr.compile
    def step(x):
        """Scale."""
        return x * step.scale

    step.scale = 2
    assert results(step) == [2] * 4
    step.scale = 3
    assert (step(X).item(), step.__name__, step.__doc__) == (3, "step", "Scale.")
    del step.scale
    assert not hasattr(step, "scale")
    assert sr.compile(Derived(2)).forward(5) == 10


def test_the_id_of_an_array_is_its_own():
    weights = [np.zeros(1), np.zeros(1)]
    frozen = {id(weights[0])}

    @sr.compile
    def step(x):
        for w in weights:
            if id(w) not in frozen:
                w -= x

    with pytest.warns(RuntimeWarning, match=r"id\(\)"):
        list(map(step, [X] * 5))
    assert [w.item() for w in weights] == [0, -5]


def test_a_dict_may_be_both_an_argument_and_state():
    shared = {"w": np.ones(1), "n": 0, "old": None}

    def step(given):
        shared["n"] += 1
        given["new"] = given.pop("old")

    sr.compile(step)(shared)
    assert (list(shared), shared["n"]) == (["w", "n", "new"], 1)


class Trainer:
    """Its counters have the names of methods, and its model has ``vars(self)``."""

    class Model:
        def __init__(self):
            self.w, self.rng = sr.Tensor([0.0]), np.random.default_rng()

        def parameters(self):
            return [x for x in vars(self).values() if isinstance(x, sr.Tensor)]

        def step(self, x):
            for w in self.parameters():
                w -= x

    def __init__(self):
        self.model, self.state, self.step, self.epoch = self.Model(), 1, 0, 0
        self.train = sr.compile(self._train)

    def _train(self, x):
        self.model.step(x * self.state)


def test_counters_that_only_the_outer_loop_uses_stop_no_replay():
    trainer = Trainer()
    for trainer.step in range(6):
        trainer.epoch += 1
        trainer.train(X)
    assert (trainer.model.w.item(), trainer.train.cache_info().replays) == (-6, 4)
    trainer.model.v = sr.Tensor([0.0])
    trainer.train(X)
    assert trainer.model.v.item() == -1


@sr.compile
def doubled(x):
    return x * 2


@pytest.mark.parametrize(
    "clone", [copy.deepcopy, lambda x: pickle.loads(pickle.dumps(x))]
)
def test_a_copy_of_a_model_trains_itself(clone):
    original = Trainer()
    twin = clone(original)
    twin.train(X)
    assert (original.model.w.item(), twin.model.w.item()) == (0, -1)
    assert clone(doubled) is doubled


def test_a_path_is_harmless_until_its_file_may_be_used(tmp_path):
    path = tmp_path / "rate.txt"
    by_name = sr.compile(lambda x: x * len(path.suffix))
    assert (results(by_name), by_name.cache_info().replays) == ([4] * 4, 2)
    path.write_text("2")
    by_contents = sr.compile(lambda x: x * int(path.read_text()))
    with pytest.warns(RuntimeWarning, match="the file at path"):
        assert results(by_contents) == [2] * 4


class Adam:
    """With gradient accumulation, as a PyTorch user would write it."""

    def __init__(self, weights):
        self.weights = weights
        self.state = {
            w: [sr.Tensor.zeros(w.shape, w.dtype) for _ in "gmv"] for w in weights
        }

    def accumulate(self, x):
        loss, slopes = sr.value_and_grad(lambda ws: ((x * ws[0] + ws[1]) ** 2).sum())(
            self.weights
        )
        for w, slope in zip(self.weights, slopes, strict=True):
            self.state[w][0] += slope
        return loss

    def step(self, rate, t):
        for w, (g, m, v) in self.state.items():
            m[...] = 0.9 * m + 0.1 * g
            v[...] = 0.99 * v + 0.01 * g * g
            w -= rate * m / (1 - 0.9**t) / (op.sqrt(v / (1 - 0.99**t)) + 1e-8)
            g[...] = 0


def test_adam_with_gradient_accumulation_replays():
    adam, batches = Adam([sr.Tensor([1.0]), sr.Tensor([0.5])]), np.array([[1.0], [2.0]])
    accumulate, step = sr.compile(adam.accumulate), sr.compile(adam.step)
    w, m, v = np.array([1.0, 0.5]), 0, 0
    for t in range(1, 11):
        for batch in batches:
            accumulate(batch)
        step(0.1 / t, float(t))
        g = sum(2 * (x * w[0] + w[1]) * np.array([x, 1]) for x in batches[:, 0])
        m, v = 0.9 * m + 0.1 * g, 0.99 * v + 0.01 * g * g
        w = w - 0.1 / t * m / (1 - 0.9**t) / (np.sqrt(v / (1 - 0.99**t)) + 1e-8)
    np.testing.assert_allclose(np.ravel(adam.weights), w, 1e-12)
    assert (accumulate.cache_info().replays, step.cache_info().replays) == (18, 8)
