"""A printed module keeps library calls as calls and loops over data as loops, and is right."""

import contextlib
import io

import numpy as np
import pytest
from numpy.testing import assert_allclose
from typed_calls import differences

from adcompiler import cli

MODEL = """
import enum
import math

import adcompiler as ad
import numpy as np
import scipy.linalg
from scipy import signal, stats

X = np.array([0.7, 1.3, 0.4, 2.1, 1.7, 0.9])
GROUPS = [[0, 3, 2], [5, 1, 0, 4], [2, 4]]
Mode = enum.Enum("Mode", "SLOW FAST")
STEPS = [(Mode.SLOW, 0.5), (Mode.FAST, 2.0), (Mode.SLOW, 1.5)]
SETTINGS = {"gain": 2.0, "label": "a", "offsets": (0.1, 0.2)}


def spectrum(x):
    _, power = signal.welch(np.r_[x, 0.0, x[::-1]], nperseg=4)
    return np.percentile(power, 70) + np.abs(signal.hilbert(x)).sum()


def algebra(x):
    a = np.outer(x, np.cos(x)) + 9 * np.eye(len(x))
    factor = scipy.linalg.cho_factor(a @ a.T)
    blocks = np.block([[a, a.T], [2 * a, a]])
    return scipy.linalg.cho_solve(factor, x) @ x + np.linalg.norm(blocks) + np.cov(a)[0, 1]


def methods(x):
    tails = stats.norm.logcdf(x, scale=x[0]).sum() + np.logaddexp.reduce(x)
    return tails + np.average(x, weights=x**2) + math.fsum([x[0], x[1] ** 2, 0.5])


def changed_afterwards(x):
    y = x.copy()
    running = np.cumprod(y)
    y[1:] = running[:-1]
    running *= y
    solved = scipy.linalg.solve_triangular(np.diag(x), 2 * y, overwrite_b=True)
    return np.interp(1.0, np.arange(6.0), running) + running @ solved


@ad.gradient
def slopes(y):
    return np.sum(np.linalg.norm(y) * y)


def inner_derivative(x):
    return np.sum(np.cumprod(slopes(x)))


def over_groups(x):
    total = 0.0
    for group in GROUPS:
        total += np.sin(x[group].sum())
    return total


def over_groups_within(x):
    return np.sum(ad.gradient(over_groups)(x) ** 3)


def shifts_groups(x):
    total = 0.0
    for group in GROUPS:
        group[0] += 1
        total += np.sin(x[group[0] % 6]) * x[group[1]]
    return total


def shifts_groups_within(x):
    return np.sum(ad.gradient(shifts_groups)(x) ** 3)


def tallies(x):
    totals = {}
    for i in range(len(x)):
        totals[i % 4] = totals.get(i % 4, 1.0) * x[i]
        totals[i % 3] = totals.get(i % 3, 0.5) + np.sin(totals[i % 4])
    return sum(total**2 for total in totals.values())


def tests_masks(x):
    table = (x[:, None] * x).reshape(-1, 2)
    return np.any(table > 2, axis=1) @ table[:, 0] + np.all(table > 0.5, axis=0) @ x[:2]


def marks_a_list(x):
    return over_groups(x) * MARKS[0]


MARKS = [1]


def over_records(x):
    y = x[0] * SETTINGS["gain"] + sum(SETTINGS["offsets"])
    for mode, level in STEPS:
        y = np.sin(y * level) if mode is Mode.SLOW else y + x[1]
    return y
"""


@pytest.fixture
def model(module_from):
    return module_from(MODEL)


@pytest.fixture
def printed(model, module_from):
    def load(name, *options):
        with contextlib.redirect_stdout(io.StringIO()) as out:
            assert not cli.main(["print", f"{model.__name__}:{name}", "--args", "X", *options])
        return out.getvalue(), module_from(out.getvalue(), "kept")

    return load


@pytest.mark.parametrize(
    "name, calls",
    [
        ("spectrum", ["scipy.signal.welch", "np.percentile", "np.concatenate"]),
        ("algebra", ["scipy.linalg.cho_solve", "np.block", "np.cov"]),
        ("methods", ["scipy.stats.norm.logcdf", "np.logaddexp.reduce", "math.fsum"]),
        ("changed_afterwards", ["np.cumprod", "np.interp"]),
        ("inner_derivative", ["np.cumprod"]),
    ],
)
def test_library_calls(model, printed, name, calls):
    want = differences(getattr(model, name), [model.X])
    text, kept = printed(name)
    assert all(f"pullback({call}, " in text for call in calls)
    assert_allclose(getattr(kept, f"{name}_grad")(model.X)[1], want, rtol=1e-6)
    text, kept = printed(name, "--mode", "forward")
    assert all(f"pushforward({call}, " in text for call in calls)
    _, tangent = getattr(kept, f"{name}_jvp")(model.X, tangent=model.X)
    assert_allclose(tangent, np.dot(want, model.X), rtol=1e-6)


def test_a_loop_over_lists_takes_other_lists(model, printed):
    text, kept = printed("over_groups")
    assert text.count("np.sin(") == 3  # twice in quotes
    model.GROUPS = [[1], [0, 2, 3, 3, 5], [4, 4], [2, 1]]
    want = differences(model.over_groups, [model.X])
    assert_allclose(kept.over_groups_grad(model.X)[1], want, rtol=1e-6)


def test_an_inner_derivative_keeps_its_loop_over_lists(model, printed):
    text, kept = printed("over_groups_within")
    assert "GROUPS_0" not in text
    want = differences(model.over_groups_within, [model.X])
    assert_allclose(kept.over_groups_within_grad(model.X)[1], want, rtol=1e-6)


def test_an_inner_derivative_that_changes_those_lists(model, printed):
    _, kept = printed("shifts_groups_within")

    def afresh(fn, x):
        model.GROUPS = [[0, 3, 2], [5, 1, 0, 4], [2, 4]]
        return fn(x)

    want = differences(lambda x: afresh(model.shifts_groups_within, x), [model.X])
    assert_allclose(afresh(kept.shifts_groups_within_grad, model.X)[1], want, rtol=1e-6)


def test_a_dict_is_searched_by_one_function(model, printed):
    text, kept = printed("tallies")
    assert text.count("def place") == 1 and text.count("place(") > 4
    assert_allclose(kept.tallies_grad(model.X)[1], differences(model.tallies, [model.X]), rtol=1e-6)


def test_any_and_all_keep_their_names(model, printed):
    text, kept = printed("tests_masks")
    assert ".any(axis=1)" in text and ".all(axis=0)" in text
    want = differences(model.tests_masks, [model.X])
    assert_allclose(kept.tests_masks_grad(model.X)[1], want, rtol=1e-6)


def test_a_row_may_not_be_another_of_its_lists(model, printed):
    _, kept = printed("marks_a_list")
    kept.marks_a_list_grad(model.X)
    model.MARKS = model.GROUPS[1] = [0]
    with pytest.raises(TypeError, match="isdisjoint"):
        kept.marks_a_list_grad(model.X)


@pytest.mark.parametrize(
    "change",
    [
        lambda model: model.STEPS.pop(),
        lambda model: model.STEPS.reverse() or model.STEPS.sort(key=lambda step: step[1]),
        lambda model: model.SETTINGS.update(label=1.0),
        lambda model: model.SETTINGS.update(offsets=[0.1, 0.2]),
    ],
)
def test_the_layout_of_data_is_checked(model, printed, change):
    text, kept = printed("over_records")
    assert text.count("saved.require") == 5 and text.count("= np.sin(y * level)") == 2
    model.STEPS[0], model.SETTINGS["gain"] = (model.Mode.SLOW, 0.7), 1.5
    want = differences(model.over_records, [model.X])
    assert_allclose(kept.over_records_grad(model.X)[1], want, rtol=1e-6)
    change(model)
    with pytest.raises(TypeError, match="Print the module again"):
        kept.over_records_grad(model.X)
