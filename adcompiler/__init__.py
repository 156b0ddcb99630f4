"""Automatic differentiation of Python, NumPy and Numba code, as it is written."""

from adcompiler.api.checking import check_gradient
from adcompiler.api.flattening import flatten
from adcompiler.api.functions import (
    gradient,
    hessian,
    hvp,
    jacobian,
    value_and_gradient,
    value_and_pullback,
    value_and_pushforward,
)
from adcompiler.api.rules import custom_gradient, pullback_of, pushforward_of, stop_gradient
from adcompiler.runtime.errors import (
    ADError,
    ArgumentError,
    DeallocatedError,
    LeakError,
    NonDifferentiableError,
    RuleError,
    SourceError,
    UnsupportedError,
)
from adcompiler.runtime.memory import calloc, free, malloc, realloc, track_allocations

__all__ = [
    "ADError",
    "ArgumentError",
    "DeallocatedError",
    "LeakError",
    "NonDifferentiableError",
    "RuleError",
    "SourceError",
    "UnsupportedError",
    "calloc",
    "check_gradient",
    "custom_gradient",
    "flatten",
    "free",
    "gradient",
    "hessian",
    "hvp",
    "jacobian",
    "malloc",
    "pullback_of",
    "pushforward_of",
    "realloc",
    "stop_gradient",
    "track_allocations",
    "value_and_gradient",
    "value_and_pullback",
    "value_and_pushforward",
]
