"""What a function needs to be one operation in another library's graph."""

from __future__ import annotations

import functools
from collections.abc import Callable, Sequence
from typing import Any, cast

import numpy as np

from adcompiler.api.derivative import Derivative
from adcompiler.api.transforms import Args, Kwargs, ValueAndPullback
from adcompiler.driver.arguments import Arguments
from adcompiler.driver.choosing import Call
from adcompiler.dynamic.snapshot import Snapshot
from adcompiler.export.pickling import Wrapper
from adcompiler.runtime import trees
from adcompiler.runtime.errors import ArgumentError


class Value(Derivative):
    """The function alone: compiled like its derivatives, and as careful with its arguments."""

    transform = "function"

    def inputs_of(self, arguments: Arguments) -> list[Any]:
        return arguments.chosen()

    def by_program(self, call: Call, kwargs: Kwargs) -> Any:
        return call.program.result(call.run("value")[0], call.leaves)

    def _dynamic(self, args: Args, kwargs: Kwargs) -> Any:
        before = Snapshot((args, kwargs))
        try:
            value = self.primal(*args, **kwargs)
            return trees.mapped(value, _copied) if before.changed() else value
        finally:
            before.restore(before.changed())


def _copied(leaf: Any) -> Any:
    return leaf.copy() if isinstance(leaf, np.ndarray) else leaf


def is_numeric(leaf: Any) -> bool:
    if isinstance(leaf, np.ndarray | np.generic):
        return leaf.dtype.kind in "biufc"
    return isinstance(leaf, int | float | complex)


def require_unmasked(leaf: Any, name: str) -> None:
    if np.ma.is_masked(leaf):
        raise ArgumentError(
            f"`{name}` returned an array with masked entries, which a tensor cannot hold. "
            "Return `.filled(value)` of it"
        )


def unboxed(array: np.ndarray) -> Any:
    """Tensor libraries have no scalars, but `x += 1` on an array is not what scalar code means."""
    return array if array.ndim else array[()]


class Layer(Wrapper):
    """A function on NumPy values, with a pullback for each set of arguments that may vary."""

    def __init__(
        self, primal: Any, *, backend: str = "auto", memory_limit: int | str | None = None
    ) -> None:
        self._value = Value(primal, backend=backend, memory_limit=memory_limit)
        functools.update_wrapper(cast(Any, self), primal, updated=())
        self.primal = primal
        self._options: Kwargs = {"backend": backend, "memory_limit": memory_limit}
        self._pullbacks: dict[tuple[int | str, ...], ValueAndPullback] = {}

    def _value_and_pullback(
        self, args: Args, kwargs: Kwargs, varied: Sequence[Any]
    ) -> tuple[Any, Callable[[Any], list[Any]]]:
        """The value, and a function from its adjoint to that of each leaf in `varied`."""
        given: dict[Any, Any] = dict(enumerate(args)) | kwargs
        wanted = set(map(id, varied))
        leaves = {key: list(map(id, trees.leaves(value))) for key, value in given.items()}
        wrt = tuple(key for key in given if not wanted.isdisjoint(leaves[key]))
        order = [leaf for key in wrt for leaf in leaves[key]]
        place_of = {leaf: place for place, leaf in enumerate(order)}
        places = [place_of[id(leaf)] for leaf in varied]
        if wrt not in self._pullbacks:
            self._pullbacks[wrt] = ValueAndPullback(self.primal, wrt, **self._options)
        value, pullback = self._pullbacks[wrt](*args, **kwargs)

        def adjoints(cotangent: Any) -> list[Any]:
            found = [leaf for gradient in pullback(cotangent) for leaf in trees.leaves(gradient)]
            return [found[place] for place in places]

        return value, adjoints

    def __reduce__(self) -> Any:
        return self._shipped(self.primal, self._options)
