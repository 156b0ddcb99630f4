"""Subclasses of `ndarray`, NumPy's hooks, and the parts of NumPy and SciPy that have no rule."""

import collections
import copy
import functools
import types

import numpy as np
import pytest
from scipy import linalg, optimize, signal, special, stats

import adcompiler as ad

X = np.array([0.7, 1.3, 0.4, 2.1])
GAPS = np.ma.array([1.0, 2.0, 3.0, 4.0], mask=[0, 1, 0, 0])

pytestmark = pytest.mark.filterwarnings("ignore")


class Field(np.ndarray):
    """Carries a name, and changes no arithmetic."""

    def __new__(cls, entries, name="u"):
        field = np.asarray(entries).view(cls)
        field.name = name
        return field

    def __array_finalize__(self, other):
        self.name = getattr(other, "name", None)

    def tobytes(self, order="C"):
        raise NotImplementedError

    @property
    def energy(self):
        return float((self**2).sum()) * len(self.name)


def written_in_place(x):
    field = Field(np.zeros(4), "long")
    field[1:] = x[:3]
    field += x
    field *= field[::-1]
    np.sin(field, out=field)
    return field.energy


class Decibels(np.ndarray):
    """Adds as powers do."""

    def __array_ufunc__(self, ufunc, method, *inputs, **options):
        plain = [np.asarray(v) for v in inputs]
        return np.asarray(
            getattr(np.logaddexp if ufunc is np.add else ufunc, method)(*plain, **options)
        ).view(Decibels)


class Scaled(np.lib.mixins.NDArrayOperatorsMixin):
    """Wraps an array, as a quantity with a unit does."""

    def __init__(self, value, scale):
        self.value, self.scale = value, scale

    def __array_ufunc__(self, ufunc, method, *inputs, **options):
        plain = [v.value * v.scale if isinstance(v, Scaled) else v for v in inputs]
        return Scaled(getattr(ufunc, method)(*plain, **options), 1.0)

    def __array_function__(self, fn, classes, args, kwargs):
        if fn is np.concatenate:
            return np.concatenate([part.value * part.scale for part in args[0]])
        return self.scale * fn(self.value, **kwargs)


class Halved(np.ndarray):
    def __array_wrap__(self, array, context=None, return_scalar=False):
        return array / 2


def masked_in_place(x):
    y = np.ma.masked_greater(x * x, 2.0)
    y += x
    y[0] = x[3]
    y[1] = np.ma.masked
    return y.sum() + y.filled(0.5) @ x


@pytest.mark.parametrize(
    "f",
    [
        lambda x: np.sum(np.abs((2 * x).view(Field)) ** 2).item(),
        lambda x: (np.exp(Field(x, "abc")) / x).energy,
        lambda x: (Field(x, "ab").reshape(2, 2).T @ x[:2])[[1, 0, 1]].cumsum().energy,
        lambda x: sum(v * v for v in -Field(x)) + float(Field(x).std() + np.mean(Field(x))),
        lambda x: np.concatenate([Field(x), x**2]) @ np.where(x > 1, Field(x), 0).repeat(2),
        lambda x: float(special.logsumexp(Field(x)) + np.linalg.norm(Field(x).copy())),
        written_in_place,
        lambda x: float((x.view(Decibels) + x**2).sum()),
        lambda x: np.sum(x * np.sin(Scaled(x, 3.0)) + 1),
        lambda x: x.repeat(2) @ np.concatenate([Scaled(x, 2.0), Scaled(x, x[0])]),
        lambda x: np.sum(np.exp(x.view(Halved))),
        lambda x: (np.matrix(x.reshape(2, 2)) ** 2 * np.matrix(x[:2]).T).sum(),
        lambda x: float(np.dot(x, GAPS - x)),
        lambda x: np.sum((x - GAPS) ** 2) + np.mean(GAPS * x) + (GAPS / x).std(),
        lambda x: np.log(np.ma.array(x - 1, mask=[0, 0, 0, 1])).sum(),
        lambda x: np.ma.sqrt(x - 1).compressed().prod() + np.ma.dot(x, x * GAPS),
        lambda x: np.ma.average(x * GAPS, weights=x) + np.max(np.ma.masked_invalid(np.log(1 - x))),
        lambda x: np.ma.concatenate([x * GAPS, x])[[0, 1, 5]].astype(float).var(),
        masked_in_place,
    ],
)
def test_arrays_of_other_classes(f, require_right):
    require_right(f, X)


def test_masked_entry_that_is_zero_has_no_slope():
    gradient = ad.gradient(lambda x: np.sum(np.ma.array(x, mask=GAPS.mask)))(np.zeros(4))
    assert gradient.tolist() == [1, 0, 1, 1]


@pytest.mark.parametrize(
    "f",
    [
        lambda x: np.sum(signal.tf2ss([1.0], x)[0] ** 2),
        lambda x: np.sum(signal.TransferFunction(x[:2], x).to_ss().C),
        lambda x: np.sum(linalg.companion(x) @ linalg.leslie(x[:3], x[:2])),
        lambda x: np.sum(np.polynomial.legendre.legint(x) ** 2),
        lambda x: stats.gmean(x) + stats.trim_mean(x, 0.25),
    ],
)
def test_helpers_that_are_written_in_python(f, require_right):
    require_right(f, X)


def test_function_is_followed_whoever_ships_it(require_right):
    def loglike(x):
        return -np.sum(x**2)

    shipped = types.FunctionType(loglike.__code__, {"__name__": "sklearn.mine", "np": np})
    require_right(lambda x: shipped(x), X)


def test_steps_of_a_search_are_not_taken_for_its_limit():
    def f(x):
        return optimize.golden(lambda v: (v - x[0]) ** 2)

    try:
        gradient = ad.gradient(f)(X)
    except ad.NonDifferentiableError as error:
        assert "test_subclasses.py" in str(error)
    else:
        np.testing.assert_allclose(gradient, [1, 0, 0, 0], atol=1e-6)


def test_refusal_names_the_function_that_the_user_called():
    with pytest.raises(
        ad.NonDifferentiableError, match=r"(?s)test_subclasses.py:\d+.*call to `qz`"
    ):
        ad.gradient(lambda x: linalg.qz(x.reshape(2, 2), np.eye(2))[0].sum())(X)


class Box:
    def __init__(self):
        self.array = np.zeros(4)

    def scaled(self, factor, other):
        return factor * self.array * other

    __setitem__ = property(lambda self: self.array.__setitem__)
    __mul__ = functools.partialmethod(scaled, 2.0)


def test_special_methods_that_descriptors_give(require_right):
    def f(x):
        box = Box()
        box[:] = x
        return np.sum(box * x) + x.item(np.argmin(x)) + x.reshape(2, 2).item(np.int64(1), 0)

    require_right(f, X)


def test_arrays_stored_in_an_array_of_objects(require_right):
    def f(x):
        whole, entries = np.empty(2, object), np.empty((2, 2), object)
        whole[:], entries[:] = [x[:1] ** 2, x[1:2]], [x[:2] ** 2, (x[2], 1.0)]
        return whole[0][0] * entries[0, 1] * entries[1, 0] + np.median(x * x, overwrite_input=True)

    require_right(f, X)


def test_generated_wrapper_has_no_source_but_only_hands_on(require_right):
    scope = {"inner": lambda x, *rest, power: np.sum(x**power), "check": np.asarray}
    exec("def made(x, *rest, power=2):\n x = check(x)\n return inner(x, *rest, power=power)", scope)
    require_right(lambda x: scope["made"](x), X)


@pytest.mark.parametrize("body", ["inner(*x)", "inner(x[0])", "f(x)", "inner(x * x)"])
def test_generated_function_that_computes_is_refused(body):
    made = eval(f"lambda x, f=np.sum: {body}", {"inner": lambda *v: np.sum(v), "np": np})
    with pytest.raises(ad.SourceError, match=r"test_subclasses.py:\d+"):
        ad.gradient(lambda x: made(x), backend="numpy")(X)


def compiled_at_first_use(x):
    compiled_at_first_use.__code__ = (lambda x: np.sum(x**2)).__code__
    return compiled_at_first_use(x)


def test_function_whose_code_is_replaced_during_the_call():
    np.testing.assert_allclose(ad.gradient(compiled_at_first_use, backend="numpy")(X), 2 * X)


class Signal(np.ndarray):
    def __array_finalize__(self, other):
        self.step = 2 * float(getattr(other, "step", 1.0))


@pytest.mark.parametrize(
    "derive",
    [np.sin, np.sort, np.zeros_like, copy.copy, lambda s: s[1:].T, lambda s: s.reshape(2, 2) > 1],
)
def test_attribute_that_a_finalizer_computes(derive, require_right):
    def f(x):
        constant, varied = np.arange(4.0).view(Signal), x.view(Signal)
        constant.step, varied.step = x[:2]
        return derive(constant).step * derive(varied).step

    require_right(f, X)


class Iterable:
    def __init__(self, start):
        self.start = start

    def __iter__(self):
        return self.start()


def records(x):
    table = np.zeros(4, [("a", float), ("k", int), ("v", float, 2)])
    table["a"], table["v"] = x, x[:2] ** 2
    return table


def row_taken_early(x):
    table = np.zeros(4, [("a", float), ("b", float)]).view(np.recarray)
    row = table[1]
    table.a[:], row.b = x, x[0]
    return row.a * table.b.sum()


def stepped_by_hand(x):
    iterator = np.nditer([x, y := np.zeros(4)], op_flags=[["readonly"], ["readwrite"]])
    while not iterator.finished:
        iterator[1][...] = iterator.value[0] ** 2
        iterator.iternext()
    return y @ y


@pytest.mark.parametrize(
    "f",
    [
        lambda x: sum(Iterable(lambda: np.outer(x, x).flat)) * max(Iterable(x.__iter__)),
        lambda x: np.array(sorted(records(x), key=lambda row: row["a"]))["a"] @ X,
        lambda x: copy.copy(records(x)[1])["a"] * records(x).copy()["v"].sum(),
        lambda x: np.full(3, x[0], dtype=object).sum() * np.append([None], x)[2],
        lambda x: np.where([1, 0, 1, 0], x, None)[2],
        lambda x: np.array([x.astype(object), x * x]).mean(axis=0) @ x,
        lambda x: np.lib.stride_tricks.as_strided(list(x), (2, 2), (8, 8)).sum(),
        lambda x: collections.OrderedDict(a=x[0]).pop("b", default=x[1]),
        *(row_taken_early, stepped_by_hand),
    ],
)
def test_iterators_records_and_objects(f, require_right):
    require_right(f, X)
