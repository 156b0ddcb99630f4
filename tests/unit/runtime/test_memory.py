"""Buffers, pullbacks and the leak checker."""

import numpy as np
import pytest
from numpy.testing import assert_allclose

import adcompiler as ad


def squared(x, fails=False):
    p = ad.malloc(3)
    p[::-1][0] = x
    p = ad.realloc(p, 4)
    value = p[2] ** 2
    ad.free(p)
    return value / (not fails) if fails else value


@pytest.mark.parametrize("use", [len, np.asarray, ad.free, lambda p: p[0], lambda p: p[1:]])
def test_use_after_free_says_where(use):
    p = ad.calloc(2)
    ad.free(p)
    with pytest.raises(
        ad.DeallocatedError, match=r"(?s)previously deallocated.*allocated at.*freed"
    ):
        use(p)


@pytest.mark.parametrize("size", [-1, 2.5, 10**18, 10**30])
def test_absurd_size(size):
    with pytest.raises(ad.ArgumentError, match="cannot allocate"):
        ad.malloc(size)


def test_a_view_cannot_be_freed():
    p = ad.calloc(2)
    pytest.raises(ad.ArgumentError, ad.free, p[1:])
    ad.free(p)


def test_dealloc_list_is_drained_on_every_exit(dynamic_only):
    with ad.track_allocations(expected_leaks=0) as heap:
        assert ad.gradient(squared)(3.0) == 6.0
        with np.errstate(all="raise"), pytest.raises(FloatingPointError):
            ad.gradient(squared)(3.0, True)
    assert heap.peak_bytes == 2 * (3 + 4) * 8  # both buffers, and their shadows
    assert "with dealloc_list():" in ad.gradient(squared, backend="numpy").source(3.0)


def test_leak_is_placed():
    with pytest.raises(ad.LeakError, match="test_memory.py"), ad.track_allocations(0):
        p = ad.malloc(1)
    ad.free(p)


def test_pullback_is_live_until_dropped(backend):
    with ad.track_allocations() as heap:
        _, pullback = ad.value_and_pullback(lambda x: x * x, backend=backend)(np.ones(2))
        assert [leak.kind for leak in heap.leaks] == ["pullback"]
        assert_allclose(pullback([1, 2]), [2, 4])
        del pullback
        assert heap.leaks == []


def test_pullback_for_one_use(backend):
    d = ad.value_and_pullback(lambda x: [[x]] * 2, persistent=False, backend=backend)
    with d(1.0)[1] as pullback:
        assert pullback([[1.0], [2.0]]) == 3.0
        pytest.raises(ad.DeallocatedError, pullback, None)
