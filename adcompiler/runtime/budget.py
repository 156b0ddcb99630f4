"""Counts what a derivative on the NumPy back end has recorded, against its `memory_limit`."""

from __future__ import annotations

import threading
from typing import Any

import numpy as np

from adcompiler.runtime.failures import OverBudget

OBJECT_BYTES = 100  # about what a recorded number or view costs, with its slot


class _Account(threading.local):
    limit = float("inf")
    spent = 0


_account = _Account()


def open_account(limit: float) -> None:
    _account.limit, _account.spent = limit, 0


def spend(value: Any) -> Any:
    owns = isinstance(value, np.ndarray) and value.base is None
    _account.spent += OBJECT_BYTES + (value.nbytes if owns else 0)
    if _account.spent > _account.limit:
        raise OverBudget
    return value


def spent() -> int:
    return _account.spent


def refund(mark: int) -> None:
    _account.spent = mark
