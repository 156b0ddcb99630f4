"""`jacobian` and `hessian` with `sparse=True`."""

from __future__ import annotations

import functools
from typing import Any

import numpy as np

from adcompiler.api.transforms import Args, Hessian, Jacobian, Kwargs
from adcompiler.driver.actions import Found
from adcompiler.driver.arguments import Arguments, is_array_in_lists
from adcompiler.driver.choosing import Call
from adcompiler.driver.options import Wrt
from adcompiler.driver.sparse import Sparse
from adcompiler.dynamic.record.obstacles import here, located
from adcompiler.dynamic.record.tape import is_live
from adcompiler.runtime import trees
from adcompiler.runtime.errors import ArgumentError, Obstacle, UnsupportedError
from adcompiler.singular import readings

_FLATTEN = "join the parts into one real array, as `adcompiler.flatten` does."


class SparseJacobian(Jacobian):
    repeats = 16  # about how many sweeps a call takes, which makes compiling pay sooner

    def __init__(self, primal: Any, wrt: Wrt = 0, *, sparse: bool = True, **options: Any):
        super().__init__(primal, wrt, **options)
        if isinstance(self.wrt, tuple):
            raise ArgumentError(f"sparse=True needs one argument, not wrt={wrt!r}: {_FLATTEN}")

    def options(self) -> Kwargs:
        return super().options() | {"sparse": True}

    @functools.cached_property
    def _sparse(self) -> Sparse:
        return Sparse(self.mode, is_symmetric=self.transform == "hessian")

    def inputs_of(self, arguments: Arguments) -> list[Any]:
        (x,) = inputs = super().inputs_of(arguments)
        if not _is_real_array(x):
            raise ArgumentError(
                f"sparse=True needs an argument that is one real array, not a {_kind(x)}: "
                + _FLATTEN
            )
        return inputs

    def _split(self, result: Any) -> tuple[Any, Any]:
        value, aux = super()._split(result)
        if not _is_real_array(value):
            raise self._bad_result("sparse=True needs one real array.", result, _FLATTEN)
        return value, aux

    def by_program(self, call: Call, kwargs: Kwargs) -> Found:
        found = self._sparse.by_program(call)
        if (recipe := self._sparse.recipe(call)) is not None:
            self._remember(call, recipe)
        return found

    def reading(self, inputs: list[Any], kwargs: Kwargs) -> readings.OfGradient:
        return readings.OfSparseMatrix()

    def _dynamic(self, args: Args, kwargs: Kwargs) -> Found:
        if is_live():
            what = f"cannot differentiate a sparse `{self.transform}`"
            cause = "its pattern leaves out entries that are zero here, and their slopes with them."
            help = "use a dense one inside a function that is differentiated."
            raise UnsupportedError(Obstacle(what, located(here()), cause, help))
        return self._sparse.by_record(self.record(args, kwargs))

    def jitted(self, /, *args: Any, **kwargs: Any) -> Any:
        raise UnsupportedError("Numba has no sparse matrices: `jitted` needs sparse=False")


class SparseHessian(SparseJacobian, Hessian):
    transform = "hessian"


def _is_real_array(value: Any) -> bool:
    is_array = trees.is_float(value) or is_array_in_lists(value)
    return is_array and not any(map(np.iscomplexobj, trees.leaves(value)))


def _kind(value: Any) -> str:
    return "complex one" if trees.is_float(value) else type(value).__name__
