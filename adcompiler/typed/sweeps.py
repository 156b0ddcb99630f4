"""The derivative of a program at one point, as a linear map and its transpose."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from contextlib import AbstractContextManager, nullcontext
from dataclasses import dataclass
from typing import Any

import numpy as np

from adcompiler.ir.nodes import NotTyped
from adcompiler.runtime.errors import Location, Obstacle, UnsupportedError
from adcompiler.typed.pipeline import Mode, Request
from adcompiler.typed.program import Declined, Program


def conformed(given: Any, like: Any) -> Any:
    """A tangent or adjoint, stored as generated code expects it. None is zero."""
    if not isinstance(like, np.ndarray):
        scalar = complex if isinstance(like, complex | np.complexfloating) else float
        return scalar(0.0 if given is None else given)
    return np.zeros(like.shape, like.dtype) if given is None else np.asarray(given, like.dtype, "C")


def blank(output: Any) -> Any:
    """Its shape and type, without its memory."""
    if not isinstance(output, np.ndarray):
        return 0j if isinstance(output, complex | np.complexfloating) else 0.0
    return np.ndarray(output.shape, output.dtype, bytes(16), strides=(0,) * output.ndim)


@dataclass(slots=True)
class Sweeps:
    """Each sweep runs the program again from `leaves`, which nobody else may write."""

    program: Program
    leaves: list[Any]
    wrt: tuple[int, ...]
    blanks: list[Any]  # one for each float output
    limit: int | None
    where: Location | None
    # Shows the objects that the program consults as they were, if it has any.
    rewound: Callable[[], AbstractContextManager[None]] | None = None

    @property
    def nbytes(self) -> int:
        return sum(leaf.nbytes for leaf in self.leaves if isinstance(leaf, np.ndarray))

    def pull(self, cotangents: Sequence[Any]) -> Sequence[Any]:
        return self._run("vjp", list(map(conformed, cotangents, self.blanks)))

    def push(self, tangents: Sequence[Any]) -> Sequence[Any]:
        pairs = zip(tangents, self.wrt, strict=True)
        return self._run("jvp", [conformed(tangent, self.leaves[k]) for tangent, k in pairs])

    def _run(self, mode: Mode, seeds: list[Any]) -> Sequence[Any]:
        try:
            with self.rewound() if self.rewound else nullcontext():
                return self.program.run(Request(mode, self.wrt), self.leaves, seeds, self.limit)[1]
        except (NotTyped, Declined) as failure:
            what = f"cannot finish the derivative of `{self.program.name}`"
            cause = f"its value has been computed, but this sweep over it meets: {failure}."
            help = "check what your own rules return, and that each has the direction needed here."
            raise UnsupportedError(Obstacle(what, self.where, cause, help)) from None
