"""On varied calls, a derivative has the real function's value, exception and slope, or refuses.

`ADCOMPILER_VARIATIONS` sets the number of calls, as in `test_conformance.py`.
"""

import os
import re

import numpy as np
import pytest
from likeness import Comparison, Unlike, arrays_in, is_misuse, outcome
from test_conformance import SOLVERS, by_entry, is_scipys, name_of, variations_of

import adcompiler as ad
from adcompiler.driver.choosing import paths
from adcompiler.rules import registry

pytestmark = pytest.mark.filterwarnings("ignore")

VARIATIONS = int(os.environ.get("ADCOMPILER_VARIATIONS", 2))
# Ties have slopes by convention, and squares of extreme numbers leave the range of doubles.
# Nor has SciPy's a meaning where it wraps a narrow parameter around.
NO_SLOPE = re.compile(r"np\.uint8|constant|zeros|a repeat|near 1|e[+-]200|tol=")


def form_of(fn):
    """Whatever of ours knows the function's parameters."""
    rule = registry.rule_of(fn)
    partials = [p for p in getattr(rule, "partials", ()) if p]
    sides = [getattr(rule, side, None) for side in ("tangent", "pullback")]
    return next(filter(None, [registry.definition_of(fn), *sides, *partials]), None)


def is_tried(fn):
    form, owner = form_of(fn), str(getattr(fn, "__module__", ""))
    if form is None or registry.runs_once(fn) or owner.startswith("adcompiler"):
        return False
    return not any(part in form.__module__ for part in SOLVERS)


def is_varied(value):
    return type(value) is float or isinstance(value, np.ndarray) and value.dtype == np.float64


def floats_in(result):
    if isinstance(result, tuple | list):
        return [array for part in result for array in floats_in(part)]
    is_float = isinstance(result, float | complex | np.inexact | np.ndarray)
    return [np.asarray(result)] if is_float and np.asarray(result).dtype.kind in "fc" else []


def slope_by_differences(along, step):
    """The slope of each entry, or NaN where the two sides or two steps do not agree on one."""
    values = [np.concatenate([y.ravel() for y in floats_in(along(k * step))]) for k in range(-2, 3)]
    chords = np.diff(values, axis=0) / step
    slope, rounding = 0.5 * (chords[1] + chords[2]), 1e-14 * np.abs(values[2]) / step
    return np.where(
        np.abs(chords - slope).max(axis=0) + rounding < 1e-3 * np.abs(slope), slope, np.nan
    )


def may_hang_or_crash(fn, call):
    """LAPACK's iterations may never end on an infinite entry, and FITPACK trusts its knots."""
    if re.search("hyp[012e]|eval_|lpmv", name_of(fn)):  # their work grows with the order
        return not all(a is None or np.all(np.abs(a) < 1e3) for a in call.args)
    is_extreme = not all((np.abs(a) < 1e150).all() for a in arrays_in(call.args))
    return (
        "splev" in name_of(fn)
        or is_extreme
        and re.search("linalg|fit|poly|roots|spatial", name_of(fn))
    )


def check(fn, call, typed):
    """Vary one argument. Returns whether there was an answer."""
    places = [k for k, arg in enumerate(call.args) if is_varied(arg) and np.size(arg)]
    if not places or may_hang_or_crash(fn, call):
        return False
    k = places[len(str(call)) % len(places)]
    args, kwargs = call.fresh()
    before, x, after = args[:k], args[k], args[k + 1 :]
    step = np.where(np.isfinite(x), x, 0.0) * np.cos(
        1.0 + np.arange(np.size(x)).reshape(np.shape(x))
    )
    step = step if isinstance(x, np.ndarray) else float(step)

    def f(x):
        return fn(*before, x, *after, **kwargs)

    theirs = outcome(fn, call)[0]
    if is_misuse(theirs) or not isinstance(theirs, Exception) and not floats_in(theirs):
        return False
    try:
        with paths(typed=typed):
            value, tangent = ad.value_and_pushforward(f, backend="numpy")(x, tangent=step)
    except ad.ADError:
        return False
    except Exception as error:
        if type(error) is not type(theirs):
            raise Unlike("crash", repr(error)[:90]) from error
        return True
    form = form_of(fn)
    Comparison(fn, call, by_entry(fn, form), is_scipys(form)).check(
        lambda *_, **__: value, only_values=True
    )
    if isinstance(theirs, Exception) or any(y.real.dtype != np.float64 for y in floats_in(theirs)):
        return True
    if isinstance(registry.rule_of(fn), registry.Inert) or NO_SLOPE.search(str(call)):
        return True
    try:
        want = slope_by_differences(lambda t: f(x + t * step), 1e-6)
    except Exception:  # a neighbouring point is outside the function's domain
        return True
    got = np.concatenate([y.ravel() for y in floats_in(tangent)])
    if re.search("svd|qr|eig", name_of(fn)):  # a basis that is not unique has NaN
        want = np.where(np.isnan(got), np.nan, want)
    if (wrong := np.isfinite(want) & ~(np.abs(got - want) <= 3e-3 * np.abs(want) + 1e-280)).any():
        raise Unlike("slope", f"by {k}: {got[wrong][0]:.6g} for {want[wrong][0]:.6g}")
    return True


def faults_of(fn, count, typed):
    found = []
    for call in variations_of(fn, form_of(fn), count):
        try:
            with np.errstate(all="ignore"):
                check(fn, call, typed)
        except Unlike as fault:
            found.append(f"{name_of(fn)} {': '.join(fault.args)} <- {call}")
    return found


@pytest.mark.parametrize("fn", list(filter(is_tried, registry.declared())), ids=name_of)
@pytest.mark.parametrize("typed", [False, True], ids=["recorded", "typed"])
@pytest.mark.one_in(quick=40, ci=6)
def test_derivative_is_the_functions(fn, typed):
    if typed and fn is np.array_split:
        pytest.skip("a returned list of unlike arrays falls back, which debugging makes an error")
    assert faults_of(fn, VARIATIONS // 2 if typed else VARIATIONS, typed) == []
