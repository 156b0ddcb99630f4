"""A store between overlapping vectors is differentiated only where NumPy reads before it writes."""

import itertools

import numpy as np
import pytest
from numpy.testing import assert_allclose
from typed_calls import differences, typed_call

import adcompiler as ad
from adcompiler.driver.choosing import paths
from adcompiler.runtime.overlap import is_unbuffered


def test_the_stores_that_differ_from_that_of_a_copy():
    spans = [slice(k, None, step) for k in range(12) for step in (1, 2, 3, -1, -2)]
    found = set()
    for count, (to, source) in itertools.product((2, 3, 5), itertools.product(spans, spans)):
        x, buffered = np.arange(12.0), np.arange(12.0)
        if len(x[to][:count]) == len(x[source][:count]) == count:
            found.add(expected := is_unbuffered(x[to][:count], x[source][:count]))
            x[to][:count], buffered[to][:count] = x[source][:count], buffered[source][:count].copy()
            assert expected == (x != buffered).any(), (to, source, count)
    assert found == {False, True}


def row_from_column(x, i, j):
    a = np.outer(x, np.sin(x))
    a[i, :-1] = a[:-1, j]
    return np.sum(a**2)


def row_by_copyto(x, i, j):
    a = np.outer(x, np.sin(x))
    np.copyto(a[i, :-1], a[:-1, j])
    return np.sum(a**2)


X = np.linspace(0.2, 1.4, 6)


@pytest.mark.parametrize("f", [row_from_column, row_by_copyto])
@pytest.mark.parametrize("backend, typed", [("numpy", True), ("numpy", False), ("numba", True)])
def test_a_row_from_a_column(f, backend, typed):
    with paths(typed=typed):
        d = ad.gradient(f, backend=backend)
        for places in (2, 2), (3, 1):
            assert_allclose(d(X, *places), differences(f, [X, *places]), rtol=1e-6)
    if typed:
        typed_call(f, (X, 3, 1), backend).run("grad")
    with pytest.raises(ad.ADError, match=r"(?s)test_overlap.py:\d+.*store a copy"):
        d(X, 1, 2)
