"""What takes the place of NumPy's and SciPy's own objects and results, once they are varied."""

from __future__ import annotations

from typing import Any

from adcompiler.rules.axes import Array
from adcompiler.rules.elementwise import constant
from adcompiler.runtime.errors import UnsupportedError


class UnsupportedAttributeError(UnsupportedError, AttributeError):
    """Also an `AttributeError`, so that `hasattr` and Python's own probes work."""


def lacking(name: str) -> UnsupportedAttributeError:
    return UnsupportedAttributeError(
        f"`{name}` is not supported on an object that was built from varied values: "
        "compute it from those values, or wrap them in `adcompiler.stop_gradient`"
    )


class StandIn:
    """An object with only those attributes of the real one that have derivatives."""

    def __getattr__(self, name: str) -> Any:
        raise lacking(name)


def valued_as(theirs: Array, ours: Array) -> Array:
    """The value of `theirs`, which is constant, with the derivatives of `ours`."""
    return theirs + (ours - constant(ours))
