"""What the compiler leaves to Python: constants, calls on the side, and branches that are exits.

Each function must be answered by generated code alone, unless its test says otherwise. Finite
differences of the plain call are the oracle, and the plain call's output is that of the effects.
"""

import collections
import contextlib
import dataclasses
import datetime
import enum
import fractions
import functools
import io
import itertools
import logging
import math
import random
import re
import statistics
import sys
import time
import warnings

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy import spatial, special
from statements import watching
from typed_calls import differences

import adcompiler as ad

X = np.array([0.7, 1.3, 0.4])
DAYS = pd.DataFrame(
    {
        "rain": np.cos(np.arange(40.0)) ** 2,
        "kind": ["wet", "dry", "dry", "mixed"] * 10,
        "gauge": [1.5, None] * 20,
    },
    pd.date_range("2020-01-20", periods=40),
)
EDGES = [(k, (3 * k + 1) % 7, 0.1 * k) for k in range(300)]
NEIGHBOURS = [list(range(k % 4)) for k in range(300)]
PIECES = [np.linspace(0, 1, 1 + k % 3) for k in range(300)]
WORDS = [f"w{k * k % 11}" for k in range(300)]
SQUARES = {k: k * k / 1e4 for k in range(400)}
log = logging.getLogger("adcompiler.tests.model")


@dataclasses.dataclass
class Site:
    height: float
    is_open: bool

    def load(self, x):
        return x * self.height**2 if self.is_open else x


SITES = [Site(k / 300, k % 3 == 0) for k in range(300)]


def for_each(*functions):
    return pytest.mark.parametrize("f", functions, ids=lambda f: f.__name__)


def gradient_and_path(d, *args):
    with watching(taken := []):
        result = d(*args)
    return result, taken[0]


def assert_compiled(f, *args, backend="numpy"):
    d = ad.value_and_gradient(f, backend=backend)
    for x in (X, X * 1.1):
        (value, gradient), path = gradient_and_path(d, x, *args)
        assert path == {"numpy": "written", "numba": "native"}[backend], d.explain(x, *args)
        assert value == pytest.approx(f(x, *args), rel=1e-12)
        assert_allclose(gradient, differences(f, (x, *args)), rtol=1e-5, atol=1e-7)


def rows_of_a_table(x):
    rates, total = {"wet": x[0], "dry": x[1], "mixed": x[2]}, 0.0
    for day in DAYS[DAYS.index.month == 2].itertuples():
        total += math.sin(rates[day.kind] * day.rain + day.Index.day)
    return total


def columns_of_a_table(x):
    rain, total = DAYS["rain"].rolling(3).mean().dropna().to_numpy(), 0.0
    for k, (when, row) in enumerate(DAYS.head(20).iterrows()):
        total += x[0] ** 2 * rain[k] + x[1] * row["rain"] * (when.weekday() < 5)
    return total + x[2] * len(DAYS) * DAYS.shape[1] + x[0] * DAYS["rain"].iloc[int(total) % 5]


def long_lists(x):
    total, y = 0.0, np.resize(x, 7)
    for k, (_, end, weight) in enumerate(EDGES):
        total += weight * y[end] ** 2 + sum(y[j] for j in NEIGHBOURS[k]) ** 2
        total += np.sum(np.sin(x[0] * PIECES[k])) + x[1] * SQUARES[k]
    return total


def objects_in_a_long_list(x):
    return sum(site.load(x[0]) * x[1] + site.height * x[2] for site in SITES)


def counted_words(x):
    pairs, words = collections.Counter(zip(WORDS, WORDS[1:], strict=False)), set(WORDS)
    total = 0.0
    for a, b in itertools.pairwise(WORDS[:20]):
        total += math.log(pairs[a, b] + x[0] * len(words))
    return total + x[1] * len(sorted({word[-1] for word in WORDS}))


def _adjacent(edges):
    found = collections.defaultdict(list)
    for a, b, _ in edges:
        found[b].append(a)
    return [len(found[k]) for k in sorted(found)]


def helper_on_constants(x):
    return sum(count * x[k % 3] ** 2 for k, count in enumerate(_adjacent(EDGES)))


@functools.cache
def _nodes(count):
    return np.polynomial.legendre.leggauss(count)


def memoised_helper(x):
    total = 0.0
    for count in range(2, 50):
        nodes, weights = _nodes(count % 5 + 1)
        total += weights @ np.cos(x[0] * nodes)
    return total + _nodes(3)[1] @ x**2


def standard_library(x):
    span = datetime.date(2020, 3, 1) - datetime.date(2020, 2, 1)
    share = float(fractions.Fraction("3/4")) + statistics.median([1, 5, 2])
    digits = int(re.sub(r"\D", "", "a1b2"))
    return x[0] * span.days + x[1] * share + x[2] * digits * (sys.float_info.epsilon > 0)


def no_rule_but_constant(x):
    total = 0.0
    for k in range(40):
        total += x[0] ** 2 * special.struve(0, 0.1 * k)
    return total + x[1] * spatial.cKDTree(np.eye(3)).query(np.ones(3))[0]


class Regime(enum.Enum):
    SLOW = 1
    FAST = 2


def chosen_names_and_functions(x):
    total, seen = 0.0, []
    for k in range(40):
        speed = x[0] * k / 19
        name, law, regime = ("low", math.sin, Regime.SLOW)
        if speed > 1:
            name, law, regime = "high", math.cos, Regime.FAST
        seen.append(name)
        total += law(speed) * {"low": x[1], "high": x[2]}[name] * regime.value
    return total + sum(x[0] for name in seen if name.startswith("h"))


def _size(value):
    try:
        return len(value)
    except TypeError:
        return 1


def duck_typing(x):
    y = x * _size(x) + _size(x[0])
    with contextlib.suppress(KeyError):
        y = y * 2
    try:
        y.name = "y"
    except AttributeError:
        y = y + x**2
    return y.sum() * (not hasattr(x[0], "__len__")) * (y.shape != 3) * len(_size.__name__)


def _never(x):
    return eval("x")


def exit_not_taken(x):
    total = 0.0
    for k in range(10):
        if total > 1e9:
            total = _never(total)
        total += x[k % 3] ** 2
    return total


def kinds_differ_on_a_rare_path(x):
    scale = 2.0
    if x[0] < 0:
        scale = np.ones(3)
    return np.sum(x**2 * scale)


@contextlib.contextmanager
def _doubled(box):
    box[0] *= 2
    try:
        yield box[0]
    finally:
        box[0] += 1


def managers(x):
    box = [x[0]]
    with _doubled(box) as inside, np.errstate(all="ignore"), warnings.catch_warnings():
        warnings.simplefilter("ignore")
        box[0] *= inside * x[1]
    return box[0] ** 2


def draws_behind_a_varied_test(x):
    rng = np.random.default_rng(0)
    total = sum(v * rng.normal(v, 0.1) for v in x if v > 0.5)
    return total + rng.dirichlet([1.0, 2.0, 3.0]) @ x**2


COMPILED = (
    *(rows_of_a_table, columns_of_a_table, long_lists, objects_in_a_long_list, counted_words),
    *(helper_on_constants, memoised_helper, standard_library, no_rule_but_constant),
    *(chosen_names_and_functions, duck_typing, exit_not_taken, kinds_differ_on_a_rare_path),
    *(managers, draws_behind_a_varied_test),
)


@for_each(*COMPILED)
def test_gets_a_written_adjoint(f):
    assert_compiled(f)


@pytest.mark.one_in(quick=4, ci=1)
@for_each(*COMPILED)
def test_runs_natively(f):
    assert_compiled(f, backend="numba")


def test_constants_are_read_at_each_call(monkeypatch):
    for f, name, other in [
        (rows_of_a_table, "DAYS", DAYS.assign(rain=1.0, kind="dry")),
        (helper_on_constants, "EDGES", [*EDGES, (0, 5, 0.0)]),
        (long_lists, "NEIGHBOURS", [[1, 2]] * 301),
    ]:
        monkeypatch.undo()
        d = ad.gradient(f, backend="numpy")
        before = d(X)
        monkeypatch.setitem(globals(), name, other)
        assert not np.allclose(before, d(X))
        assert_allclose(d(X), differences(f, (X,)), rtol=1e-5, atol=1e-7)


def test_a_class_that_gains_a_member_is_noticed():
    class Model:
        def __init__(self):
            self.scale = 2.0

    def f(x, model):
        return x[0] * model.scale * getattr(model, "gain", 1.0)

    d, model = ad.gradient(f, backend="numpy"), Model()
    assert d(X, model)[0] == 2.0
    Model.gain = 3.0
    assert d(X, model)[0] == 6.0
    Model.scale = property(lambda self: 5.0)
    assert d(X, model)[0] == 15.0


SEEN = []


def _noting(rows):
    SEEN.append(len({*rows}))
    return len(SEEN) * 0 + 2.0


def test_a_helper_that_changes_its_data_runs_once_for_each_call():
    d = ad.gradient(lambda x: x[0] * _noting(WORDS), backend="numpy")
    SEEN.clear()
    assert [d(X)[0], d(X)[0]] == [2.0, 2.0] and len(SEEN) == 2


# Effects.


def talks(x, steps=8):
    y, began = x[0], time.perf_counter()
    for step in range(steps):
        y = np.sin(y) * x[1] + x[2]
        if step % (steps // 4) == 0:
            print(f"step {step:>{3}}: {y:.4f} {{}}", np.round(x * y, 2), [step, "a"], sep=" | ")
            sys.stdout.write("%d %.3f\n" % (step, y))  # noqa: UP031
            log.warning("at %d: %.3f, in time: %s", step, y, time.perf_counter() >= began)
    return y


def talks_then_exits(x):
    print("before", x[0])
    y = talks(x)
    if y > 0:
        y = y * eval("2.0")
    print("after")
    return y


def talks_around_a_result_that_comes_late(x, source=io.StringIO("2.5")):  # noqa: B008
    total = 0.0
    for k in range(40):
        print("before", k)
        if k == 3:
            source.seek(0)
            total += x[0] * len(source.read())
        print("after", k)
    return total


def talks_then_wraps(x):
    print("before")
    return sum(x[k - 2] ** 2 * k for k in range(len(x)))  # the fast variant gives up here


def _effects(call, capsys, caplog):
    caplog.clear()
    call()
    return capsys.readouterr().out, [(r.message, r.lineno, r.funcName) for r in caplog.records]


@pytest.mark.one_in(quick=3, ci=1)
@pytest.mark.parametrize("transform", [ad.gradient, ad.jacobian, ad.hessian])
@pytest.mark.parametrize("backend", ["numpy", "auto"])
@for_each(talks, talks_then_exits, talks_then_wraps, talks_around_a_result_that_comes_late)
def test_effects_are_those_of_one_plain_call(f, backend, transform, capsys, caplog):
    d, want = transform(f, backend=backend), _effects(lambda: f(X), capsys, caplog)
    for _ in range(2):
        assert _effects(lambda: d(X), capsys, caplog) == want


def test_effects_cost_no_written_adjoint():
    assert_compiled(talks)


@pytest.mark.parametrize("backend", ["numpy", "numba"])
def test_an_effect_after_calls_that_had_none(backend, capsys):
    def f(x):
        if x[0] > 1:
            print("large")
        return x @ x

    d = ad.gradient(f, backend=backend)
    for scale in (1, 1, 2, 2, 1, 1, 2):
        assert_allclose(d(scale * X), 2 * scale * X)
        assert capsys.readouterr().out == "large\n" * (scale - 1)


def test_a_pullback_repeats_nothing(capsys):
    _, pullback = ad.value_and_pullback(talks, backend="numpy")(X)
    assert capsys.readouterr().out.count("step") == 4
    with pullback:
        got = pullback(1.0)
    assert capsys.readouterr().out == ""
    assert_allclose(got, differences(talks, (X,)), atol=1e-8)


def steered(x, controls, steps):
    y = x[0]
    for _ in range(steps):
        y = 0.5 * np.sin(y) * x[1] + next(controls)
    return y


@pytest.mark.filterwarnings("error")
def test_checkpoints_read_results_from_the_log(backend):
    def controls():
        return (math.cos(k) for k in range(20_001))

    d, given = ad.gradient(steered, backend=backend, memory_limit="40kB"), controls()
    got, path = gradient_and_path(d, X, given, 20_000)
    assert path in ("written", "native") and list(given) == [math.cos(20_000)]
    assert_allclose(got, differences(lambda x: steered(x, controls(), 20_000), (X,)), atol=1e-7)


def test_an_effect_is_on_time():
    class Stop(Exception):
        pass

    class Handler(logging.Handler):
        def emit(self, record):
            raise Stop

    def endless(x, logger):
        y = x[0]
        while True:
            logger.error("y = %f", y := y * 0.5)
            if y < 0:
                return y

    logger = logging.Logger("endless")
    logger.addHandler(Handler())
    with pytest.raises(Stop):
        ad.gradient(endless, backend="numpy")(X, logger)


def test_a_warning_names_the_users_line():
    def f(x):
        warnings.warn(f"{x[0]} is small", stacklevel=1)
        return x[0] ** 2

    with pytest.warns(UserWarning, match="0.7 is small") as caught:
        assert gradient_and_path(ad.gradient(f, backend="numpy"), X)[1] == "written"
    assert [(w.filename, w.lineno) for w in caught] == [(__file__, f.__code__.co_firstlineno + 1)]


def logs_to_a_file(x, path, lines):
    total = 0.0
    with open(path, "a") as file:
        for line in lines:
            total += x[0] ** 2 * float(line)
            file.write(f"{line.strip()};")
            if total > 2:
                total = total * eval("1.0")
    return total


@pytest.mark.parametrize("text", ["1\n2\n", "1\n2\n3\n4\n"], ids=["compiled", "exit"])
def test_files_and_loops_go_on_where_compiled_code_stopped(text, tmp_path):
    d, numbers = ad.gradient(logs_to_a_file, backend="numpy"), list(map(float, text.split()))
    for k in range(2):
        got = d(X, str(file := tmp_path / "log"), io.StringIO(text))
        assert got[0] == pytest.approx(1.4 * sum(numbers))
        assert file.read_text() == text.replace("\n", ";") * (k + 1)


def noisy(x, rng):
    y = x[0]
    for _ in range(20):
        y = 0.5 * y + rng.normal(x[1], x[2])
    return y * np.random.uniform(1, 2) * random.random()


def noisy_then_exits(x, rng):
    y = noisy(x, rng)
    return y * eval("2.0") if y > -1e9 else y


@for_each(noisy, noisy_then_exits)
def test_generators_from_outside_move_on_as_in_one_plain_call(f):
    def run(call):
        np.random.seed(1), random.seed(2)
        result = call(rng := np.random.default_rng(3))
        return result, (rng.random(), np.random.random(), random.random())

    d, (value, after) = ad.value_and_gradient(f, backend="numpy"), run(lambda rng: f(X, rng))
    ((got, gradient), path), states = run(lambda rng: gradient_and_path(d, X, rng))
    assert got == pytest.approx(value) and states == after
    assert path == ("written" if f is noisy else "recorded")
    assert_allclose(gradient, differences(lambda x: run(lambda rng: f(x, rng))[0], (X,)), atol=1e-7)


def test_a_call_that_changes_an_input_is_refused():
    state = np.ones(1)

    def bumps():
        while True:
            state[0] += 1
            yield 1.0

    def f(x, source):
        return sum(x[0] * state[0] * next(source) for _ in range(40))

    try:
        got = ad.gradient(f, backend="numpy")(X, bumps())
    except ad.UnsupportedError as error:
        assert "test_python.py:" in str(error)
    else:
        assert got[0] == sum(range(1, 41))


def test_a_handler_of_the_users_may_give_back_what_was_logged():
    class Last(logging.Handler):
        value = 0.0

        def emit(self, record):
            self.value = record.args[0]

    log, last = logging.Logger("kept"), Last()
    log.addHandler(last)

    def f(x):
        log.warning("%s", x * x)
        return last.value + x

    assert ad.value_and_gradient(f)(3.0) == (12.0, 7.0)
