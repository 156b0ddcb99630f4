"""A refusal reaches the caller, whatever the function does about exceptions."""

import contextlib
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

import adcompiler as ad


def refused(x):
    return float(x.as_integer_ratio()[0])


def except_exception(x):
    try:
        return refused(x)
    except Exception:
        return 1e10


def bare_except_in_a_retry_loop(x):
    while True:
        try:
            return refused(x)
        except:  # noqa: E722, S112
            continue


def except_our_own_class(x):
    try:
        return refused(x)
    except ad.ADError:
        return 1e10


def except_star(x):
    y = 1e10
    try:
        y = refused(x)
    except* Exception:
        pass
    return y


def suppressed(x):
    with contextlib.suppress(Exception):
        return refused(x)
    return 1e10


def finally_returns(x):
    try:
        return refused(x)
    finally:
        return 1e10  # noqa: B012, SIM107


def finally_raises(x):
    try:
        return refused(x)
    finally:
        raise KeyError("something else")


@contextlib.contextmanager
def forgiving():
    with contextlib.suppress(BaseException):
        yield


def by_a_manager_of_its_own(x):
    with forgiving():
        return refused(x)
    return 1e10


def by_an_exit_stack(x):
    with contextlib.ExitStack() as stack:
        stack.push(lambda *error: True)
        return refused(x)
    return 1e10


def in_a_generator(x):
    def terms():
        try:
            yield refused(x)
        except Exception:
            yield 1e10

    return sum(terms())


def in_a_future(x):
    with ThreadPoolExecutor(1) as pool:
        future = pool.submit(refused, x)
        return 1e10 if future.exception() else future.result()


def around_an_inner_derivative(x):
    try:
        return ad.gradient(lambda y: y * refused(x))(1.0)
    except Exception:
        return 1e10


@pytest.mark.parametrize(
    "fn",
    [
        *(except_exception, bare_except_in_a_retry_loop, except_our_own_class, except_star),
        *(suppressed, finally_returns, finally_raises, by_a_manager_of_its_own, by_an_exit_stack),
        *(in_a_generator, in_a_future, around_an_inner_derivative),
    ],
)
def test_refusal_reaches_the_caller(fn):
    with pytest.raises(ad.ADError, match=r"(?s)test_uncatchable.py:\d+.*as_integer_ratio"):
        ad.gradient(fn, backend="numpy")(1.5)


def test_errors_that_a_plain_call_meets_are_the_functions_own():
    def f(x):
        buffer = ad.malloc(1)
        ad.free(buffer)
        with contextlib.suppress(ad.DeallocatedError):
            return buffer[0]
        with contextlib.suppress(ad.ADError):
            return ad.gradient(refused, backend="numpy")(2.0)
        try:
            return np.linalg.inv(0 * x * np.eye(2))[0, 0]
        except np.linalg.LinAlgError:
            return 3 * x

    assert ad.value_and_gradient(f, backend="numpy")(1.5) == (f(1.5), 3.0)
