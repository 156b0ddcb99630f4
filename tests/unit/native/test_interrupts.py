"""A signal whose handler raises stops a kernel that would run for days."""

import signal

import numpy as np
import pytest
from typed_calls import typed_call

from adcompiler.runtime.native import launch


def counted(x, n):
    total = 0.0
    for i in range(n):
        total += np.sin(x * (i % 7))
    return total


def endless(x, n):
    while n > 0 and x > 0:
        n -= 1
        x = x + 1.0
    return x


def growing(x, n):
    while n > 0:
        x, n = np.sin(x), n - 1
    return x


@pytest.mark.skipif(not hasattr(signal, "setitimer"), reason="needs a timer")
@pytest.mark.parametrize("f", [counted, endless])
def test_ctrl_c(f, monkeypatch):
    monkeypatch.setattr(launch, "THREADS", 2)
    before = typed_call(f, (1.0, 10), "numba").run("grad")
    call = typed_call(f, (1.0, 10**15), "numba")
    old = signal.signal(signal.SIGVTALRM, signal.default_int_handler)
    try:
        signal.setitimer(signal.ITIMER_VIRTUAL, 0.15)
        with pytest.raises(KeyboardInterrupt) as caught:
            call.run("grad")
    finally:
        signal.signal(signal.SIGVTALRM, old)
    assert caught.traceback[-1].name == "_launch"
    assert typed_call(f, (1.0, 10), "numba").run("grad") == before


def test_a_record_that_never_ends_stops_short_of_all_memory(monkeypatch):
    monkeypatch.setattr(launch, "CEILING", 1 << 24)
    with pytest.raises(MemoryError):
        typed_call(growing, (1.0, 10**15), "numba").run("grad")
