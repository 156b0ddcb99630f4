"""`custom_gradient`, `pullback_of`, `pushforward_of`, `stop_gradient` and `check_gradient`."""

import functools

import numpy as np
import pytest
from numpy.testing import assert_allclose

import adcompiler as ad


@ad.custom_gradient
def twice_as_steep(x):
    y = np.exp(x)
    return y, lambda d_y: 2 * d_y * y


def test_rule_is_used_at_every_order(backend):
    assert twice_as_steep(0.0) == 1.0
    assert ad.gradient(twice_as_steep, backend=backend)(0.0) == pytest.approx(2.0)
    assert ad.hessian(twice_as_steep)(0.0) == pytest.approx(4.0)
    assert ad.hvp(twice_as_steep)(0.0, tangent=1.0) == pytest.approx(4.0)


def test_forward_mode_refuses_rather_than_use_the_body():
    with pytest.raises(ad.NonDifferentiableError, match="pushforward_of"):
        ad.value_and_pushforward(twice_as_steep)(0.0, tangent=1.0)


def test_rule_sees_its_values_as_they_were():
    def f(x):
        y = twice_as_steep(x)
        y *= 3.0
        return y.sum()

    assert_allclose(ad.gradient(f)(np.zeros(2)), [6, 6])


def test_rules_for_a_function_without_source():
    foreign = eval("lambda a, b=2.0: a * a * b")
    d = ad.gradient(lambda x: foreign(x) + foreign(b=x, a=1.0))
    with pytest.raises(ad.SourceError):
        d(3.0)
    ad.pullback_of(foreign)(lambda d_y, y, a, b: (2 * a * b * d_y, a * a * d_y))
    ad.pushforward_of(foreign)(lambda t, y, a, b: 2 * a * b * t[0] + a * a * t[1])
    assert d(3.0) == pytest.approx(13.0)
    assert ad.value_and_pushforward(d.primal)(3.0, tangent=1.0)[1] == pytest.approx(13.0)


@pytest.mark.parametrize("answer", [(1.0,), (1.0, 1.0, 1.0), (np.ones(2), None), ("1", None)])
def test_wrong_answers_name_the_rule(answer):
    @ad.custom_gradient
    def product(a, b):
        return a * b, lambda d_y: answer

    with pytest.raises(ad.RuleError, match="product"):
        ad.gradient(product)(1.0, 2.0)


def test_dict_is_no_answer_for_several_arguments():
    @ad.custom_gradient
    def product(a, b):
        return a * b, lambda d_y: {0.0: d_y * b, 1.0: d_y * a}

    with pytest.raises(ad.RuleError, match="product"):
        ad.gradient(product)(1.0, 2.0)


def test_captured_varied_value():
    def f(x):
        return ad.custom_gradient(lambda v: (v * x, lambda d: d * x))(2.0)

    with pytest.raises(ad.RuleError, match="not among"):
        ad.gradient(f)(1.0)


def test_stop_gradient(backend):
    assert ad.gradient(lambda x: x * ad.stop_gradient([x])[0], backend=backend)(3.0) == 3.0


def test_check_gradient_names_the_worst_entry():
    with pytest.raises(AssertionError, match=r"argument 0\['w'\]\[1\]"):
        ad.check_gradient(lambda p: p["w"][0] + twice_as_steep(p["w"][1]), {"w": np.ones(2)})


def test_check_gradient_is_not_satisfied_by_a_step_that_shows_only_rounding():
    x = np.float32(1e-3)
    with pytest.raises(AssertionError, match="finite differences give"):
        ad.check_gradient(twice_as_steep, x, backend="numpy")
    ad.check_gradient(np.exp, x, backend="numpy")
    ad.check_gradient(lambda x: 1 + abs(x - 1), np.float32(1.001), backend="numpy")


@ad.custom_gradient
def passed_on(x):
    return x, lambda d: 2 * d


@pytest.mark.parametrize("side", [0, 1])
def test_write_to_what_a_rule_has_passed_on_is_refused_if_the_other_name_is_read(side):
    def f(x, reads_again):
        globals()
        h = 3 * x
        pair = [h, passed_on(h)]
        before = np.sum(pair[1])
        pair[side] += 1
        return np.sum(pair[1 - side]) if reads_again else before

    assert ad.gradient(f)(np.ones(2), False).tolist() == [6, 6]
    with pytest.raises(ad.RuleError, match=r"(?s)test_rules_of_users.py:\d+.*return a copy"):
        ad.gradient(f)(np.ones(2), True)


X = np.array([0.3, 0.7, 1.1])


@pytest.fixture(params=["typed", "recorded"])
def either_path(request):
    if request.param == "recorded":
        request.getfixturevalue("dynamic_only")


def test_rules_may_overwrite_what_they_are_handed(either_path):
    def square(x):
        return x * x

    @ad.pullback_of(square)
    def _(d_y, y, x):
        x *= 2 * d_y
        return x

    @ad.pushforward_of(square)
    def _(tangents, y, x):
        (d_x,) = tangents
        d_x *= 2 * y
        y[...] = d_x / x
        return y

    def cube(x):
        return square(x) * x

    for mode in "forward", "reverse":
        assert_allclose(ad.jacobian(cube, mode=mode, backend="numpy")(X), np.diag(3 * X**2))
    assert_allclose(ad.hessian(lambda x: cube(x).sum(), backend="numpy")(X), np.diag(6 * X))


def test_rule_may_overwrite_what_it_has_captured(either_path):
    @ad.custom_gradient
    def sine(x):
        slope = np.cos(x)

        def grad(d_y):
            slope[...] = slope * d_y
            return slope

        return np.sin(x), grad

    jacobian = ad.jacobian(sine, mode="reverse", backend="numpy")
    assert_allclose(jacobian(X), np.diag(np.cos(X)))
    assert_allclose(ad.gradient(lambda x: jacobian(x).sum(), backend="numpy")(X), -np.sin(X))


def test_rule_sees_keyword_arguments_as_they_were(either_path):
    @ad.custom_gradient
    def scaled(x, *, by, calls):
        calls += 1
        return x * by, lambda d_y: d_y * by

    def f(x):
        by, calls = np.full(3, 2.0), np.zeros(1)
        y = scaled(x, by=by, calls=calls)
        by[:] = 5.0
        return y.sum() * (1 + ad.stop_gradient(calls[0]))

    assert ad.gradient(f, backend="numpy")(X).tolist() == [4, 4, 4]


def test_write_to_one_of_two_results_that_share_memory_is_refused(either_path):
    @ad.custom_gradient
    def both(x):
        y = x * x
        return (y, y[::-1]), lambda d: 2 * x * (d[0] + d[1][::-1])

    def f(x):
        u, v = both(x)
        u[0] = 5.0
        return v.sum()

    with pytest.raises(ad.RuleError, match="return a copy"):
        ad.gradient(f, backend="numpy")(X)


def test_rule_with_the_wrong_parameters(either_path):
    def product(a, b):
        return a * b

    ad.pullback_of(product)(lambda d_y, a, b: (b * d_y, a * d_y))
    for fn in product, ad.custom_gradient(lambda a, b: (a * b, lambda: (b, a))):
        with pytest.raises(ad.RuleError, match="wrong parameters"):
            ad.gradient(fn, backend="numpy")(1.0, 2.0)


class Plain:
    def run(self, x):
        return x * x


class Callable:
    def __call__(self, x):
        return x * x


@pytest.mark.parametrize(
    "make, part",
    [
        (Plain, lambda model: model.run),
        (lambda: Plain().run, lambda method: method),
        (lambda: type("New", (), {"run": classmethod(Plain.run)}), lambda cls: cls.run),
        (Callable, lambda model: model),
        (lambda: functools.partial(Plain.run, None), lambda fn: fn),
        (lambda: np.vectorize(lambda x: x * x), lambda fn: fn),
        (lambda: ad.gradient(lambda x: x**3 / 3), lambda fn: fn),
    ],
)
def test_rule_for_one_object_serves_it_and_not_its_twin(make, part):
    ruled, twin = make(), make()
    ad.pullback_of(part(ruled))(lambda d_y, y, x: 7 * d_y)
    d = ad.gradient(lambda x, model: 1 * part(model)(x), backend="numpy")
    assert [d(1.0, twin), d(1.0, ruled), d(1.0, twin)] == pytest.approx([2, 7, 2])
