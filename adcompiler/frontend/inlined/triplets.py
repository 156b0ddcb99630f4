"""How native code sees a sparse matrix whose entries are varied."""

from __future__ import annotations

from typing import Any

import numpy as np

from adcompiler.frontend.inlined.models import Model


class Triplets(Model):
    def __init__(self, entries: Any, rows: Any, columns: Any, shape: tuple[int, int]) -> None:
        self._entries, self._rows, self._columns, self._shape = entries, rows, columns, shape

    @property
    def shape(self) -> tuple[int, int]:
        return self._shape

    @property
    def T(self) -> Triplets:
        return Triplets(self._entries, self._columns, self._rows, (self._shape[1], self._shape[0]))

    def dot(self, other: Any) -> Any:
        return self @ other

    def __matmul__(self, other: Any) -> Any:
        x = np.asarray(other)
        if x.ndim not in (1, 2) or len(x) != self._shape[1]:
            raise ValueError("the shapes of a product do not match")
        y = np.zeros((self._shape[0], *x.shape[1:]), np.result_type(self._entries, x))
        for k in range(len(self._entries)):
            y[self._rows[k]] += self._entries[k] * x[self._columns[k]]
        return y
