"""Runs a case inside a test, and says which path its derivative took."""

import functools

import pytest
import statements

import check


def parameters(cases, mode):
    return [
        # A function that raises never reaches its `free`.
        pytest.param(name, case, id=name, marks=[pytest.mark.leaks] if case.raises else [])
        for name, case in cases
        if check.applies(case, mode)
    ]


def path_of(case, mode, backend):
    """That of the last call, whose result must be right. None for a case that is to raise."""
    taken = []
    watch = functools.partial(statements.watching, taken)
    verdict, reason = check.judge(case, functools.partial(check.CHECKS[mode], watch=watch), backend)
    assert verdict in ("ok", "refused"), reason
    if case.raises or case.refuse:
        return None
    return taken[-1] if verdict == "ok" else "refused"
