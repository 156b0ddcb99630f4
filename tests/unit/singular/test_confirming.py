"""Confirming a sign leaves no trace, serves every transform, and is not paid for twice."""

import collections
import dataclasses
import functools
import itertools
import logging
import math
import random
import types
import warnings

import numpy as np
import pytest

import adcompiler as ad
from adcompiler.singular.trial import Trial

X = np.array([1.5, 0.7])


@pytest.fixture(params=["typed", "recorded"])
def path(request):
    if request.param == "recorded":
        request.getfixturevalue("dynamic_only")


@pytest.fixture
def reruns(monkeypatch):
    """The moves of the runs at neighbouring points."""
    moves, run = [], Trial.run

    def counted(trial, move, *rest):
        moves.append(move)
        return run(trial, move, *rest)

    monkeypatch.setattr(Trial, "run", counted)
    return moves


def relative_rise(x):
    """1 + x / 2 + x**2 / 6 + ..."""
    return 1.0 if x == 0.0 else math.expm1(x) / x


def close(got, want, rtol=1e-7):
    np.testing.assert_allclose(got, want, rtol=rtol, atol=rtol)


# Every transform


def rises(x):
    return np.array([relative_rise(x[0]) * x[1], x[1] ** 2, relative_rise(x[0])])


def total_rise(x):
    return relative_rise(x[0]) * x[1]


AT = np.array([0.0, 2.0])
JACOBIAN, HESSIAN = np.array([[1.0, 1.0], [0, 4], [0.5, 0]]), np.array([[2 / 3, 0.5], [0.5, 0]])


@pytest.mark.parametrize("sparse", [False, True])
@pytest.mark.parametrize("mode", ["forward", "reverse"])
def test_jacobian(mode, sparse, path):
    got = ad.jacobian(rises, mode=mode, sparse=sparse, backend="numpy")(AT)
    close(got.toarray() if sparse else got, JACOBIAN)


def test_hessian_and_its_products(path):
    close(ad.hessian(total_rise, backend="numpy")(AT), HESSIAN)
    close(ad.hessian(total_rise, backend="numpy", sparse=True)(AT).toarray(), HESSIAN)
    d = ad.hvp(total_rise, backend="numpy")
    close([d(AT, tangent=e) for e in np.eye(2)[::-1]], HESSIAN[::-1])


def test_pullback(path):
    value, pullback = ad.value_and_pullback(rises, backend="numpy")(AT)
    with pullback:
        close([pullback(e) for e in np.eye(3)], JACOBIAN)
    np.testing.assert_array_equal(value, rises(AT))


def test_a_tangent_that_misses_the_guard_does_not_excuse_it(path):
    d = ad.value_and_pushforward(rises, backend="numpy")
    close([d(AT, tangent=e)[1] for e in np.eye(2)[::-1]], JACOBIAN.T[::-1])


def test_native_code():
    close(ad.jacobian(rises, backend="numba")(AT), JACOBIAN)
    d = ad.gradient(total_rise, backend="numba")
    for x in X, X, AT, X, AT:
        close(d(x)[0], 1.0 if x is AT else x[1] * (math.exp(x[0]) - relative_rise(x[0])) / x[0])


@dataclasses.dataclass
class Loan:
    rate: float
    amounts: list
    name: str = "home"


def test_structures_and_aux(path):
    def worth(loan, extra):
        return relative_rise(loan.rate) * sum(loan.amounts) + extra["fee"] ** 2, {"at": loan.rate}

    d = ad.value_and_gradient(worth, (0, 1), has_aux=True, backend="numpy")
    (value, aux), (loan, extra) = d(Loan(0.0, [1.0, 3.0]), {"fee": 1.5})
    assert (value, aux, loan.name, extra) == (6.25, {"at": 0.0}, None, {"fee": 3.0})
    assert type(loan.rate) is float and loan.amounts == [1.0, 1.0]
    close(loan.rate, 2.0)


def test_narrow_floats(path):
    def loss(x):
        return np.sum(np.sign(x) * np.log1p(np.abs(x) + x * x / 2))

    got = ad.gradient(loss, backend="numpy")(np.zeros(2, np.float32))
    assert got.dtype == np.float32
    close(got, [1.0, 1.0], 1e-3)


@pytest.mark.parametrize("unit", [1e-9, 1.0, 1e4])
def test_entries_of_any_size(unit, path):
    def loss(x):
        return relative_rise(x[0] / min(unit, 1.0)) * math.log(x[1] / unit) * math.sqrt(x[2])

    got = ad.gradient(loss, backend="numpy")(np.array([0.0, math.e * unit, 1e-10]))
    close(got[0] * min(unit, 1.0) / 1e-5, 0.5)


def test_a_point_inside_a_guard_but_off_its_centre(path):
    def rise(x):
        return 1.0 if abs(x) < 1e-8 else math.expm1(x) / x

    close(ad.gradient(rise, backend="numpy")(3e-17), 0.5)


def test_a_guard_at_the_edge_of_the_domain(path):
    def rise(x):
        if x < 0.0:
            raise ValueError("a negative rate")
        return relative_rise(x)

    close(ad.gradient(rise, backend="numpy")(0.0), 0.5)


def on_a_simplex(x):
    assert abs(np.sum(x) - 1.0) < 1e-9 and np.all(x >= 0.0)
    return relative_rise(x[0]) + x @ x


def on_a_sphere(x):
    assert abs(np.linalg.norm(x) - 1.0) < 1e-8
    return relative_rise(x[0]) + x @ x


def of_a_symmetric_matrix(a):
    assert np.abs(a - a.T).max() < 1e-14
    return relative_rise(a[0, 0]) + np.sum(a * a)


@pytest.mark.parametrize(
    "fn, x",
    [
        (on_a_simplex, [0.0, 0.4, 0.6]),
        (on_a_sphere, [0.0, 0.6, 0.8]),
        (of_a_symmetric_matrix, [[0.0, 0.3], [0.3, 2.0]]),
    ],
)
def test_neighbours_that_have_to_meet_a_constraint(fn, x, path):
    want = 2.0 * np.array(x)
    want.flat[0] = 0.5
    close(ad.gradient(fn, backend="numpy")(np.array(x)), want, 1e-6)


@pytest.mark.parametrize("transform", [ad.gradient, ad.jacobian])
def test_a_kink_in_one_entry_does_not_hide_a_loss_in_another(transform, path):
    d = transform(lambda x: relative_rise(x[0]) + abs(x[1]) + x[2] ** 2, backend="numpy")
    close(d(np.array([0.0, 0.0, 1.5])), [0.5, 0.0, 3.0])


def test_an_inner_derivative_that_loses_its_slope_is_refused(path):
    inner = ad.gradient(relative_rise, backend="numpy")
    with pytest.raises(ad.NonDifferentiableError, match=r"test_confirming.py:\d+"):
        ad.gradient(lambda x: inner(x) ** 2, backend="numpy")(0.0)


def halved(a):
    low, high = 0.0, 4.0
    while high - low > 1e-6:
        middle = 0.5 * (low + high)
        if middle**3 > a:
            high = middle
        else:
            low = middle
    return low


@pytest.mark.parametrize("transform", [ad.gradient, ad.jacobian, ad.hessian, ad.value_and_pullback])
def test_a_search_is_refused_at_its_test(transform, path):
    with pytest.raises(ad.NonDifferentiableError, match=r"(?s)if middle\*\*3 > a.*brentq"):
        transform(halved, backend="numpy")(5.0)


def test_a_loose_warm_start_is_refused():
    kept = [0.0]

    def settled(a):
        y = kept[0]
        while abs(0.9 * math.sin(y) + a - y) > 1e-6:
            y = 0.9 * math.sin(y) + a
        kept[0] = y
        return y

    settled(0.1)
    with pytest.raises(ad.NonDifferentiableError, match=r"(?s)while abs.*afresh"):
        ad.gradient(settled, backend="numpy")(0.1)


# Decompositions


def by_eigh(a):
    values, vectors = np.linalg.eigh(a + a.T)
    return np.sum(WEIGHTS * ((vectors * np.log(values / 2)) @ vectors.T))


def squared_logarithms(a):
    return np.sum(np.log(np.linalg.eigvalsh((a + a.T) / 2)) ** 2)


def by_svd(a):
    left, sizes, right = np.linalg.svd(a)
    return np.sum(WEIGHTS * ((left * sizes**3) @ right))


def by_products(a):
    return np.sum(WEIGHTS * (a @ a.T @ a))


def by_qr(a):
    r = np.linalg.qr(a)[1]
    return np.sum(WEIGHTS * (r.T @ r) ** 2)


def by_gram(a):
    return np.sum(WEIGHTS * (a.T @ a) ** 2)


def null_projector(a):
    rest = np.linalg.svd(a[:, :1])[0][:, 1:]
    return np.sum(WEIGHTS * (rest @ rest.T))


def by_complement(a):
    return np.sum(WEIGHTS * (np.eye(3) - np.outer(a[:, 0], a[:, 0]) / (a[:, 0] @ a[:, 0])))


WEIGHTS = np.cos(np.arange(9.0)).reshape(3, 3)
RANK_ONE = np.outer([1.0, 2.0, -1.0], [0.5, 1.0, 3.0])


def test_a_matrix_logarithm_at_the_identity(path):
    """Its values are zero there, so the vectors get no adjoint, and no NaN gives the loss away."""
    close(ad.gradient(by_eigh, backend="numpy")(np.eye(3)), (WEIGHTS + WEIGHTS.T) / 2)
    product = ad.hvp(squared_logarithms, backend="numpy")(np.eye(3), tangent=WEIGHTS)
    close(product, WEIGHTS + WEIGHTS.T)


@pytest.mark.parametrize(
    "fn, same, a",
    [
        (by_svd, by_products, 2 * np.eye(3)),
        (by_svd, by_products, RANK_ONE),
        (by_qr, by_gram, RANK_ONE),
        (null_projector, by_complement, RANK_ONE),
    ],
)
def test_repeated_values_and_low_rank_at_both_orders(fn, same, a, path):
    for transform in ad.gradient, ad.hessian:
        got, want = (transform(f, backend="numpy")(a) for f in (fn, same))
        np.testing.assert_allclose(got, want, atol=1e-6 * np.abs(want).max())


def test_one_vector_of_an_arbitrary_basis_has_no_derivative(path):
    d = ad.gradient(lambda a: np.linalg.eigh(a)[1][0, 1] + a[0, 0], backend="numpy")
    assert np.isnan(d(np.eye(3))).any()
    d = ad.gradient(lambda a: np.linalg.svd(a[:, :1])[0][1, 2], backend="numpy")
    assert np.isnan(d(RANK_ONE)).any()


# Kept results


def _bytes(x):
    return x.tobytes()


Pair = collections.namedtuple("Pair", "a b")
KEYS = {
    "memoryview": (lambda x: memoryview(x.copy()), lambda a, b: a == b),
    "bytearray": (bytearray, lambda a, b: a == b),
    "namedtuple": (lambda x: Pair(*x), lambda a, b: a == b),
    "dataclass": (lambda x: Loan(x[0], [x[1]]), lambda a, b: a == b),
    "namespace": (lambda x: types.SimpleNamespace(a=x[0], b=x[1]), lambda a, b: a == b),
    "frozenset": (lambda x: frozenset(x.tolist()), lambda a, b: a == b),
    "complex": (lambda x: complex(x[0], x[1]), lambda a, b: a == b),
    "array_equal": (np.copy, np.array_equal),
    "allclose": (np.copy, np.allclose),
    "all": (np.copy, lambda a, b: (a == b).all()),
    "difference": (np.copy, lambda a, b: not (a - b).any()),
    "largest": (np.copy, lambda a, b: np.abs(a - b).max() < 1e-10),
    "list": (list, lambda a, b: a == b),
    "hash": (lambda x: hash(tuple(x)), lambda a, b: a == b),
    "bytes": (_bytes, lambda a, b: a == b),
    "text": (lambda x: f"{x[0]:.4f} {x[1]:.4f}", lambda a, b: a == b),
    "integers": (lambda x: [int(v * 1e9) for v in x], lambda a, b: a == b),
    "rounded": (lambda x: x.round(5).tolist(), lambda a, b: a == b),
    "narrowed": (lambda x: x.astype(np.float32), np.array_equal),
    "member": (lambda x: float(x @ x), lambda a, b: a in (b,)),
}


@pytest.mark.parametrize("name", KEYS)
def test_a_kept_result_whatever_its_key(name):
    key_of, is_same = KEYS[name]
    kept = {}

    def loss(x):
        if not kept or not is_same(key_of(x), kept["key"]):
            kept.update(key=key_of(x), sines=np.sin(x))
        return np.sum(kept["sines"] + x**2)

    d = ad.gradient(loss, backend="numpy")
    for x in X + 0.1, X, X, X:
        close(d(x), np.cos(x) + 2 * x)
        np.testing.assert_array_equal(kept["sines"], np.sin(x))


def test_a_kept_result_in_a_compiled_region():
    class Model:
        last, total = math.nan, 0.0

        def run(self, rate):
            if rate != self.last:
                self.last, self.total = rate, 0.0
                for k in range(500):
                    self.total += math.sin(rate * k / 500)
            return self.total

    model, shares = Model(), np.arange(500) / 500
    d = ad.gradient(lambda rate: rate * model.run(rate))
    for _ in range(3):
        close(d(1.5), np.sum(np.sin(1.5 * shares) + 1.5 * shares * np.cos(1.5 * shares)))


# Effects and state

CALLS = 0


class Tally:
    __slots__ = ("count",)
    made = 0


def test_state_is_left_as_by_one_plain_call():
    history, recent, seen, tally = [], collections.deque(maxlen=2), set(), Tally()
    work, steps, counts = np.zeros(2), itertools.count(), collections.Counter()
    tally.count, before, local = 0, (CALLS, Tally.made), 0

    def loss(x):
        global CALLS
        nonlocal local
        CALLS, local, tally.count = CALLS + 1, local + 1, tally.count + 1
        Tally.made += 1
        history.append(x)
        recent.append(next(steps))
        seen.add(len(seen))
        counts["calls"] += 1
        work[0] += 1.0
        return relative_rise(x)

    close(ad.gradient(loss, backend="numpy")(0.0), 0.5)
    assert (CALLS - before[0], Tally.made - before[1], local, tally.count) == (1, 1, 1, 1)
    assert (history, list(recent), seen, work[0], next(steps)) == ([0.0], [0], {0}, 1.0, 1)
    assert counts == {"calls": 1}


def test_output_happens_once(path, capsys, caplog, tmp_path):
    log = logging.getLogger("fit")

    def loss(x):
        print("at", x)
        log.warning("at %s", x)
        warnings.warn("slow", stacklevel=1)
        with open(tmp_path / "log", "a") as file:
            file.write(f"{x}\n")
        np.savetxt(tmp_path / "last", np.array([x]))
        return relative_rise(x)

    with pytest.warns(UserWarning) as caught:
        close(ad.gradient(loss, backend="numpy")(0.0), 0.5)
    assert (capsys.readouterr().out, caplog.messages, len(caught)) == ("at 0.0\n", ["at 0.0"], 1)
    assert (tmp_path / "log").read_text() == "0.0\n" and np.loadtxt(tmp_path / "last") == 0.0


ADJOINTS = []


@ad.custom_gradient
def noted(x):
    def pullback(d):
        print("adjoint")
        ADJOINTS.append(d)
        return d

    return x, pullback


def test_a_rule_of_the_users_acts_once(path, capsys):
    ADJOINTS.clear()
    close(ad.gradient(lambda x: noted(x + relative_rise(x)), backend="numpy")(0.0), 1.5)
    assert (capsys.readouterr().out, ADJOINTS) == ("adjoint\n", [1.0])


@pytest.mark.filterwarnings("error")
def test_a_point_with_no_neighbours_in_the_domain_keeps_its_steps(path):
    def entropy(shares):
        if abs(np.sum(shares) - 1.0) > 1e-12:
            raise ValueError("these are no shares")
        return np.sum(np.abs(shares) ** 2)

    close(ad.gradient(entropy, backend="numpy")(np.array([0.0, 1.0])), [0.0, 2.0])


def test_recorded_draws_cannot_serve_the_neighbours(dynamic_only):
    rng, twin = np.random.default_rng(5), np.random.default_rng(5)
    with pytest.raises(ad.NonDifferentiableError, match="repeatable"):
        ad.gradient(lambda x: rng.normal() * relative_rise(x), backend="numpy")(0.0)
    assert rng.normal() == twin.normal(size=2)[1]


def test_random_draws_happen_once_and_serve_the_neighbours():
    rng, twin = np.random.default_rng(5), np.random.default_rng(5)
    d = ad.gradient(lambda x: rng.normal() * relative_rise(x), backend="numpy")
    close(d(0.0), 0.5 * twin.normal())
    assert rng.normal() == twin.normal()


def test_global_generators_move_as_in_one_call():
    def loss(x):
        return (np.random.rand() + random.random()) * relative_rise(x)

    def after(run):
        np.random.seed(1), random.seed(1)
        return run(), np.random.rand(), random.random()

    value, *rest = after(lambda: loss(0.0))
    close(after(lambda: ad.gradient(loss, backend="numpy")(0.0)), [value / 2, *rest])


def test_a_function_that_cannot_be_run_again_warns(dynamic_only):
    batches = (k for k in range(9))

    def loss(x):
        return relative_rise(x) + sum(itertools.islice(batches, 1))

    with pytest.warns(RuntimeWarning, match=r"test_confirming.py:\d+.*may be lost.*iterator"):
        ad.gradient(loss, backend="numpy")(0.0)
    assert next(batches) == 1


@pytest.mark.leaks
def test_it_leaks_what_one_call_leaks():
    def loss(x):
        ad.malloc(3)
        return relative_rise(x)

    with ad.track_allocations(expected_leaks=1):
        close(ad.gradient(loss, backend="numpy")(0.0), 0.5)


# Cost


def runs_dry(p):
    store, flow = 0.0, 0.0
    for rain in np.array([3.0, 0.0, 0.0, 0.0, 2.0, 0.0, 0.0, 1.0]):
        store = np.maximum(store + p[0] * rain - p[1], 0.0)
        if store == 0.0:
            continue
        flow += 0.3 * store
        store *= 0.7
    return flow


def newton(p):
    y = 1.0
    while abs(y**3 + y - p[0]) > 1e-9:
        y -= (y**3 + y - p[0]) / (3 * y * y + 1)
    return y * p[1]


@pytest.mark.parametrize("fn, most", [(runs_dry, 2), (newton, 2), (total_rise, 0)])
def test_a_fit_pays_for_a_harmless_sign_once(fn, most, path, reruns):
    d = ad.gradient(fn, backend="numpy")
    for k in range(20):
        d(np.array([0.9, 1.1]) + 0.003 * k)
    assert len(reruns) <= most


def test_a_harmless_sign_does_not_excuse_a_start_at_zero(path):
    def loss(p):
        total = 0.0
        for dose in np.array([0.0, 1.0]):
            total += relative_rise(dose * p[0])
        return total

    d = ad.gradient(loss, backend="numpy")
    d(np.array([0.3]))
    close(d(np.zeros(1)), [0.5])


@pytest.mark.parametrize("x", [[0.37, 0.37], [1.37, 1.0]])
def test_nor_equal_or_whole_entries(x, path):
    def loss(p):
        total = 0.0
        for dose in np.array([0.0, 1.0]):
            total += relative_rise(dose * (p[0] - p[1]) * (p[1] - 1.0))
        return total

    d = ad.gradient(loss, backend="numpy")
    d(np.array([0.3, 0.6]))
    close(d(np.array(x)), [0.5 * (x[1] - 1.0), 0.5 * (x[0] - 2.0 * x[1] + 1.0)])


def test_a_time_of_zero_does_not_excuse_later_ones(path):
    d = ad.gradient(lambda rate, time: time * relative_rise(rate * time), backend="numpy")
    close([d(0.0, time) for time in (0.0, 0.0, 1.0, 2.0)], [0.0, 0.0, 0.5, 2.0])


def test_a_search_that_did_not_matter_is_refused_once_it_does(path, reruns):
    d = ad.gradient(lambda a: a + max(0.0, halved(a) - 1.5) ** 2, backend="numpy")
    close([d(1.3 + 0.001 * k) for k in range(100)], 1.0)
    assert len(reruns) <= 32
    with pytest.raises(ad.NonDifferentiableError, match="search"):
        for _ in range(100):
            d(5.3)


def test_the_runs_for_one_call_are_bounded(path, reruns):
    ad.gradient(functools.partial(total_rise), backend="numpy")(AT)
    assert 0 < len(reruns) <= 16


def test_a_guard_by_exception(path):
    def rise(x):
        try:
            return math.expm1(x) / x
        except ZeroDivisionError:
            return 1.0

    close(ad.gradient(rise, backend="numpy")(0.0), 0.5)


def test_other_ways_to_write_a_file_act_once(dynamic_only, tmp_path):
    (folder := tmp_path / "out").mkdir()

    def loss(x):
        with (folder / "text").open("a") as file:
            print("called", file=file)
        (folder / f"{len(list(folder.iterdir()))}").write_text("")
        return relative_rise(x)

    close(ad.gradient(loss, backend="numpy")(0.0), 0.5)
    written = {file.name: file.read_text() for file in folder.iterdir()}
    assert written == {"text": "called\n", "1": ""}


class KeepsByIdentity:
    def __init__(self):
        self.last, self.kept = None, 0.0

    def __call__(self, x):
        if x is not self.last:
            self.last, self.kept = x, np.sin(x)
        return np.sum(self.kept)


@pytest.mark.parametrize("x", [X, 0.3])
def test_a_result_that_is_kept_for_the_very_argument(x):
    model = KeepsByIdentity()
    model(x)
    np.testing.assert_allclose(ad.gradient(model)(x), np.cos(x))


def test_a_shortcut_for_one_array_given_twice():
    d = ad.gradient(lambda a, b: np.sum(a * a) if a is b else np.sum(a * b), wrt=(0, 1))
    np.testing.assert_allclose(d(X, X), [X, X])
