"""Every definition, loop form and array form is held to the real function, on varied calls.

`ADCOMPILER_VARIATIONS=300` sets the number of calls for each, and so runs this at length. Limit
the memory then, with `ulimit -v 6000000`: a few of those calls ask NumPy for huge arrays.
"""

import contextlib
import os
import re
import zlib
from unittest import mock

import numpy as np
import pytest
from likeness import Comparison, Unlike
from rule_samples import SAMPLES
from variations import Call, varied

from adcompiler.library.layouts import is_in_c_order
from adcompiler.rules import registry
from adcompiler.rules.limits import recorded_only

pytestmark = pytest.mark.filterwarnings("ignore")

VARIATIONS = int(os.environ.get("ADCOMPILER_VARIATIONS", 4))
SEED = int(os.environ.get("ADCOMPILER_SEED", 0))
# These iterate to a tolerance, or hold matrices that can change. They have tests of their own.
SOLVERS = ("scipy.ode", "scipy.roots", "scipy.sparse", "scipy.integrate", "adcompiler.solvers")

# Differences that are no fault of ours, each as a pattern for the report of one.
KNOWN = (
    # The real formula has lost its digits, overflowed or wrapped around here, and ours has not.
    r"(laplace|fisk|pareto|invgauss|weibull_min)\S* (value|not finite) ",
    r"(quantile|percentile) value .*int(16|64)",
    # Products of such numbers leave the range of doubles, at another step than in the real one.
    r"(cov|gradient|polar|tridiagonal|lyapunov|cosine|correlation|cdist|simpson|convolve|pchip\w*"
    r"|grid2d|Spline|insert|truncnorm\.\w+) .*e[+-]200",
    # The shape times the point overflows in both.
    r"genextreme\.\w+ not finite nan for -inf .*1e\+200",
    # Whether zero times an infinite entry is met depends on the factorisation.
    r"(multivariate\S*|inv) value .*one -?inf",
    # So high a derivative, or so nearly singular a matrix, leaves no digits in either.
    r"order=30|lyapunov raises LinAlgError.*constant",
    # NaN has become the least integer, beside which the other points leave no digits in either.
    r"polyfit value .*one nan; all: large int64",
    # LAPACK takes the diagonal to be real, and may spoil an argument if it is told that it may.
    r"solveh_banded value .*complex|scipy\.linalg\S* writes",
    # Before NumPy 2.4, integers are rounded by giving the same array back.
    r"round sharing .*int",
    # A copy where the matrices are not contiguous, which typed code then refuses to write to.
    r"\.(diagonal|diag|einsum) sharing theirs is a view",
    # No memory holds it.
    r"Maximum allowed size",
)


def name_of(fn):
    owner = getattr(fn, "__self__", None)
    prefix = getattr(owner, "name", None) or getattr(owner, "__name__", None)
    name = (
        getattr(fn, "__qualname__", None) or getattr(fn, "__name__", None) or fn.__class__.__name__
    )
    return f"{prefix}.{fn.__name__}" if prefix else f"{getattr(fn, '__module__', 'ufunc')}.{name}"


def is_elementwise(fn):
    return isinstance(registry.rule_of(fn), registry.Elementwise)


def forms_of(fn):
    forms = {"": registry.definition_of(fn), " in loops": registry.loop_form_of(fn)}
    if name_of(fn).startswith("adcompiler") and not is_elementwise(fn):
        del forms[" in loops"]  # only definitions call it, and they check its arguments
    forms = {label: form for label, form in forms.items() if form is not None}
    return {k: f for k, f in forms.items() if not any(part in f.__module__ for part in SOLVERS)}


def calls_of(fn):
    """The calls that the samples of `fn` make to it."""
    found = []

    def spy(*args, **kwargs):
        found.append(Call(*Call(args, kwargs).fresh()))
        return fn(*args, **kwargs)

    for sample in SAMPLES.get(registry._key(fn), []):
        with contextlib.suppress(Exception):
            sample.call(spy, *sample.args)
    return found


def variations_of(fn, form, count):
    rng = np.random.default_rng([SEED, zlib.crc32(name_of(fn).encode())])
    calls = calls_of(fn)
    return [
        varied(calls[rng.integers(len(calls))], fn, form, rng) for _ in range(count if calls else 0)
    ]


def is_scipys(form):
    """NumPy's newer polynomials are as careless of integers as SciPy is."""
    return ".scipy" in form.__module__ or form.__module__.endswith((".series", ".elimination"))


def by_entry(fn, form):
    families = ("elementwise", "special", "distributions", "continuous", "discrete", "extremes")
    return form.__module__.endswith(families) and not re.search(
        "softmax|logsumexp|lpmv", name_of(fn)
    )


def for_each_entry(form):
    """A loop form of an elementwise function gets real numbers, as doubles."""

    def mapped(*args):
        if any(type(a) is list or np.result_type(np.asarray(a)) != np.float64 for a in args):
            raise TypeError
        return np.vectorize(form, [float])(*args)

    return mapped


def careful_svd(a, *args, svd=np.linalg.svd, **kwargs):
    """LAPACK may never return from a matrix with an infinite entry."""
    return svd(np.asarray_chkfinite(a), *args, **kwargs)


def gives_up():
    raise NotImplementedError


@contextlib.contextmanager
def as_typed_code():
    """Typed code leaves some definitions to the recorded path, which calls the real function."""
    code, recorded_only.__code__ = recorded_only.__code__, gives_up.__code__
    try:
        yield
    finally:
        recorded_only.__code__ = code


@as_typed_code()
@mock.patch.object(np.linalg, "svd", careful_svd)
def faults_of(fn, count):
    """The first fault of each kind, in each form of `fn`."""
    found = {}
    for label, form in forms_of(fn).items():
        is_scalar = label and is_elementwise(fn)
        for call in variations_of(fn, form, count):
            try:
                Comparison(fn, call, by_entry(fn, form), is_scipys(form)).check(
                    for_each_entry(form) if is_scalar else form, is_in_c_order(fn)
                )
            except Unlike as fault:
                kind, seen = fault.args
                if any(
                    re.search(pattern, f"{name_of(fn)} {kind} {seen} {call}") for pattern in KNOWN
                ):
                    continue
                key = label, kind, re.sub(r"[-\d]+", "", seen)[:24] if kind == "raises" else ""
                if key not in found or len(call.changes) < found[key][0]:
                    found[key] = len(call.changes), f"{name_of(fn)}{label} {kind}: {seen} <- {call}"
    return [text for _, text in found.values()]


@pytest.mark.parametrize("fn", list(filter(forms_of, registry.declared())), ids=name_of)
def test_forms_are_the_function(fn):
    with np.errstate(all="ignore"):
        assert faults_of(fn, VARIATIONS) == []
