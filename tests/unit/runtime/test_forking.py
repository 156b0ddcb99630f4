"""A fork while another thread is compiling leaves a child that can compile."""

import ast
import contextlib
import functools
import multiprocessing
import os
import threading
import time
from pathlib import Path

import numba
import numpy as np
import pytest

import adcompiler as ad
from adcompiler.runtime import forking
from adcompiler.typed.program import Program

pytestmark = [
    pytest.mark.skipif(not hasattr(os, "fork"), reason="needs fork"),
    pytest.mark.filterwarnings("ignore:.*fork"),
]


def succeeds_in_a_child(work):
    child = multiprocessing.get_context("fork").Process(target=work)
    child.start()
    child.join(120)
    child.kill()
    return child.exitcode == 0


@contextlib.contextmanager
def held_by_another_thread(lock, seconds=None):
    """Until the block ends, or for so long. It yields a list that is filled before the release."""
    has_it, is_over, finished = threading.Event(), threading.Event(), []

    def hold():
        with lock:
            has_it.set()
            is_over.wait(seconds)
            finished.append(True)

    (thread := threading.Thread(target=hold)).start()
    has_it.wait()
    try:
        yield finished
    finally:
        is_over.set()
        thread.join()


def test_a_lock_of_another_thread_is_free_in_the_child():
    with held_by_another_thread(lock := forking.Lock()):
        assert succeeds_in_a_child(lock.__enter__)


def test_a_lock_of_the_forking_thread_stays_its_own():
    with (lock := forking.Lock()):
        assert succeeds_in_a_child(lock.__exit__)


@pytest.mark.parametrize("which", ["ours", 0, 1])
def test_a_fork_waits_for_compilation(which):
    assert len(forking.numba_locks()) == 2, f"Numba {numba.__version__} has moved its locks"
    lock = forking.postponed() if which == "ours" else forking.numba_locks()[which]
    with held_by_another_thread(lock, 0.2) as finished:
        assert succeeds_in_a_child(functools.partial(finished.__getitem__, 0))


def test_a_fork_does_not_wait_for_ever(monkeypatch):
    monkeypatch.setattr(forking, "PATIENCE", 0.05)
    with held_by_another_thread(forking.postponed()):
        assert succeeds_in_a_child(lambda: forking.postponed().__enter__())


def sines(x):
    total = 0.0
    for i in range(len(x)):
        total += 0.8125 * np.sin(x[i])
    return total


def test_the_child_compiles_what_its_parent_was_compiling():
    d, x = ad.gradient(sines), np.linspace(0, 1, 8)

    def differentiate():
        np.testing.assert_allclose(d(x), 0.8125 * np.cos(x))
        np.testing.assert_allclose(ad.gradient(lambda x: 2 * sines(x))(x), 1.625 * np.cos(x))

    (thread := threading.Thread(target=d, args=(x,))).start()
    while thread.is_alive() and not forking._compiling:
        time.sleep(0.001)
    assert succeeds_in_a_child(differentiate)
    thread.join()


@pytest.mark.skipif(not hasattr(Program.size, "lock"), reason="only Python 3.11 has this lock")
def test_the_lock_of_a_cached_property_is_free_in_the_child():
    with held_by_another_thread(Program.size.lock):
        assert succeeds_in_a_child(lambda: Program.size.lock.acquire())


def test_all_our_locks_are_of_this_kind():
    found = [
        f"{file}:{node.lineno}: use forking.Lock()"
        for file in Path(ad.__file__).parent.rglob("*.py")
        if file.name != "forking.py" and "Lock" in (text := file.read_text(encoding="utf-8"))
        for node in ast.walk(ast.parse(text))
        if isinstance(node, ast.Call) and ast.unparse(node.func).endswith("Lock")
        if ast.unparse(node.func) != "forking.Lock"
    ]
    assert found == []
