"""One harness for every declared function. The calls that it tries are in `rule_samples`.

`paths.txt` states how many of each function's samples run as typed code. `docs/functions.md` is
written from it.
"""

import contextlib
import copy
from collections import Counter
from pathlib import Path

import numpy as np
import pytest
import statements
from rule_samples import SAMPLES

import adcompiler as ad
from adcompiler.driver.choosing import paths
from adcompiler.rules import registry
from adcompiler.runtime import arithmetic
from adcompiler.runtime.errors import UnsupportedError

pytestmark = pytest.mark.filterwarnings("ignore")

STATEMENTS = Path(__file__).with_name("paths.txt")
STEP = 2e-5
# Operations that only the compiler's passes write, and that their tests cover.
INTERNAL = (arithmetic.unordered_add, arithmetic.with_slope, arithmetic.with_slope_of, np.float32)
DECLARED = [
    fn
    for fn in registry.declared()
    if not getattr(registry.rule_of(fn), "from_user", False)
    and not any(fn is other for other in INTERNAL)
    and "solvers" not in getattr(registry.loop_form_of(fn), "__module__", "")  # tested with those
]


def name_of(fn):
    if isinstance(fn, np.ufunc):
        return f"{'numpy' if vars(np).get(fn.__name__) is fn else 'scipy.special'}.{fn.__name__}"
    owner = getattr(fn, "__self__", None)
    prefix = getattr(owner, "name", None) or getattr(owner, "__name__", None)
    prefix = "numpy.random" if isinstance(owner, np.random.RandomState) else prefix
    name = getattr(fn, "__qualname__", None) or getattr(fn, "__name__", type(fn).__name__)
    return f"{prefix}.{fn.__name__}" if prefix else f"{getattr(fn, '__module__', '')}.{name}"


def for_each(functions):
    return pytest.mark.parametrize("fn", functions, ids=name_of)


def samples_of(fn):
    return SAMPLES.get(registry._key(fn), [])


@contextlib.contextmanager
def naming(sample):
    try:
        yield
    except Exception as error:
        error.add_note(f"in the sample at {sample}")
        raise


def assert_same(got, want):
    if isinstance(want, (tuple, list)):
        assert len(got) == len(want)
        for ours, theirs in zip(got, want, strict=True):
            assert_same(ours, theirs)
        return
    got, want = np.asarray(got), np.asarray(want)
    assert (got.shape, got.dtype.kind) == (want.shape, want.dtype.kind)
    np.testing.assert_allclose(got, want, rtol=1e-10, atol=1e-13)


def weighed(result):
    """A scalar in which each entry of `result` counts differently, and not linearly."""
    if isinstance(result, (tuple, list)):
        total = 0.0
        for k in range(len(result)):
            total = total + (1.0 + 0.3 * k) * weighed(result[k])
        return total
    if np.iscomplexobj(result):
        return weighed((np.real(result), np.imag(result)))
    y = np.ravel(result) * 1.0
    return np.sum(np.cos(1.0 + 1.7 * np.arange(len(y))) * y + 0.1 * np.sqrt(1.0 + y * y))


def loss_of(fn, sample):
    call = sample.call

    def loss(*args):
        return weighed(call(fn, *args))

    return loss


def direction_for(args, seed):
    rng = np.random.default_rng(seed)

    def like(arg):
        step = rng.normal(size=np.shape(arg))
        step = step + 1j * rng.normal(size=step.shape) if np.iscomplexobj(arg) else step
        return step if isinstance(arg, np.ndarray) else step.item()

    return tuple(map(like, args))


def paired(gradient, direction):
    return sum(np.vdot(g, v).real for g, v in zip(gradient, direction, strict=True))


def slope(function, args, direction):
    def at(t):
        return function(*(x + t * v for x, v in zip(args, direction, strict=True)))

    return (at(STEP) - at(-STEP)) / (2 * STEP)


@paths(typed=False)
def check_derivatives(loss, plain, sample, is_linear=False):
    args, wrt = sample.args, tuple(range(len(sample.args)))
    along, across = direction_for(args, 1), direction_for(args, 2)
    reverse = ad.value_and_gradient(loss, wrt, backend="numpy")
    value, gradient = reverse(*args)
    assert value == pytest.approx(plain(*args), rel=1e-9, abs=1e-12)

    close = {"rel": sample.rtol, "abs": sample.rtol * (1.0 + abs(value))}
    assert paired(gradient, along) == pytest.approx(slope(plain, args, along), **close)

    _, tangent = ad.value_and_pushforward(loss, wrt, backend="numpy")(*args, tangent=along)
    assert tangent == pytest.approx(paired(gradient, along), rel=1e-9, abs=1e-10)

    if is_linear:  # the second order would test only `weighed`
        return
    product = ad.hvp(loss, wrt, backend="numpy")(*args, tangent=along)
    bend = slope(lambda *moved: paired(reverse(*moved)[1], across), args, along)
    assert paired(product, across) == pytest.approx(bend, **{k: 10 * v for k, v in close.items()})


def is_elementwise(fn):
    return isinstance(registry.rule_of(fn), registry.Elementwise)


def has_formula(fn):
    return isinstance(registry.rule_of(fn), (registry.Elementwise, registry.Primitive))


def loops_of(fn):
    form = registry.loop_form_of(fn)
    return np.vectorize(form) if is_elementwise(fn) else form


def test_names_tell_the_functions_apart():
    assert [name for name, count in Counter(map(name_of, DECLARED)).items() if count > 1] == []


def test_every_declared_function_has_a_sample():
    assert [name_of(fn) for fn in DECLARED if not samples_of(fn)] == []


@for_each([fn for fn in DECLARED if registry.definition_of(fn)])
def test_definition_is_the_function(fn):
    """Where there is also a rule, the definition may lack keywords that the rule has."""
    answered = 0
    lacking = (TypeError, UnsupportedError) if registry.rule_of(fn) else ()
    for sample in samples_of(fn):
        with naming(sample), contextlib.suppress(*lacking):
            args = copy.deepcopy(sample.args)
            assert_same(sample.call(registry.definition_of(fn), *args), sample.call(fn, *args))
            assert_same(args, sample.args)
            answered += 1
    assert answered


@for_each([fn for fn in DECLARED if registry.loop_form_of(fn)])
def test_loop_form_is_the_function(fn):
    """A loop form may give up on a call, but not on all."""
    answered = 0
    for sample in samples_of(fn):
        giving_up = contextlib.suppress(TypeError, UnsupportedError, np.linalg.LinAlgError)
        with naming(sample), giving_up:
            args = copy.deepcopy(sample.args)
            assert_same(sample.call(loops_of(fn), *args), sample.call(fn, *args))
            assert_same(args, sample.args)
            answered += 1
    assert answered


@for_each([fn for fn in DECLARED if registry.array_form_of(fn)])
def test_array_form_is_the_function(fn):
    answered = 0
    for sample in samples_of(fn):
        with naming(sample), contextlib.suppress(TypeError, UnsupportedError):
            assert_same(
                sample.call(registry.array_form_of(fn), *sample.args), sample.call(fn, *sample.args)
            )
            answered += 1
    assert answered


def in_single_precision(arg):
    if not isinstance(arg, np.ndarray):
        return arg
    return arg.astype(np.complex64 if np.iscomplexobj(arg) else np.float32)


def arrays_in(result):
    if isinstance(result, (tuple, list)):
        return [array for part in result for array in arrays_in(part)]
    return [result] if isinstance(result, (np.ndarray, np.generic)) else []


def dtypes_and_views(call, fn, args):
    results = arrays_in(call(fn, *args))
    floats = [y for y in results if y.dtype.kind in "fc"]
    return [(y.dtype, any(np.may_share_memory(y, arg) for arg in args)) for y in floats]


@for_each([fn for fn in DECLARED if registry.definition_of(fn) and "numpy" in name_of(fn)])
def test_definition_keeps_precision_and_views(fn):
    """SciPy is left out: which of its functions keep single precision varies with its version."""
    for sample in samples_of(fn)[:1]:
        args = tuple(map(in_single_precision, sample.args))
        with naming(sample):
            want = dtypes_and_views(sample.call, fn, args)
            assert dtypes_and_views(sample.call, registry.definition_of(fn), args) == want


@for_each(DECLARED)
@pytest.mark.one_in(quick=3)
def test_derivatives(fn):
    is_linear = isinstance(registry.rule_of(fn), (registry.Inert, registry.Rearranges))
    for sample in samples_of(fn):
        with naming(sample):
            loss = loss_of(fn, sample)
            check_derivatives(loss, loss, sample, is_linear)


@for_each([fn for fn in DECLARED if registry.loop_form_of(fn) and not is_elementwise(fn)])
@pytest.mark.one_in(quick=4)
def test_derivatives_of_loop_form(fn):
    """Native code differentiates the loops themselves, so they must be right to second order."""
    sample = samples_of(fn)[0]
    with naming(sample):
        check_derivatives(loss_of(loops_of(fn), sample), loss_of(fn, sample), sample)


@for_each([fn for fn in DECLARED if "numpy" in name_of(fn) and has_formula(fn)])
@paths(typed=False)
def test_gradient_in_single_precision(fn):
    sample = samples_of(fn)[0]
    gradient = ad.gradient(loss_of(fn, sample), tuple(range(len(sample.args))), backend="numpy")
    args = tuple(map(in_single_precision, sample.args))
    for arg, got, want in zip(args, gradient(*args), gradient(*sample.args), strict=True):
        assert np.asarray(got).dtype == np.asarray(arg).dtype
        np.testing.assert_allclose(got, want, rtol=1e-3, atol=1e-4)


def agrees_when_typed(fn, sample, backend):
    """Whether the call ran as typed code. Whatever ran must be right."""
    loss, args, wrt = loss_of(fn, sample), sample.args, tuple(range(len(sample.args)))
    try:
        with statements.watching(taken := []):
            value, gradient = ad.value_and_gradient(loss, wrt, backend=backend)(*args)
    except UnsupportedError:
        if backend != "numba":
            raise
        return False
    along = direction_for(args, 1)
    close = {"rel": sample.rtol, "abs": sample.rtol * (1.0 + abs(value))}
    assert value == pytest.approx(loss(*args), rel=1e-9, abs=1e-12)
    assert paired(gradient, along) == pytest.approx(slope(loss, args, along), **close)
    return taken[0] in ("written", "native")


def require_as_stated(stated, fn, backend):
    typed = 0
    for sample in samples_of(fn):
        with naming(sample):
            typed += agrees_when_typed(fn, sample, backend)
    stated(STATEMENTS, name_of(fn), backend, f"{typed}/{len(samples_of(fn))}", default="0")


@for_each(DECLARED)
@pytest.mark.one_in(quick=20, ci=2)
def test_written_derivatives(stated, fn):
    require_as_stated(stated, fn, "numpy")


@for_each(DECLARED)
@pytest.mark.one_in(quick=80, ci=10)
def test_native_derivatives(stated, fn):
    require_as_stated(stated, fn, "numba")
