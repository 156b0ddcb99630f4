"""Derivatives of any Python at all, from steps recorded while a rewritten function runs.

`rewrite` sends each operator, subscript, attribute, call and iteration through `helpers`. Values
stay real floats and arrays: the `tape` knows a varied scalar by its identity, and a varied array
by its memory. The helpers append `steps`, which a `recording` sweeps backwards or forwards.

A derivative inside a derivative records on the same tape. Its sweep then runs rewritten, like
user code, so that it is recorded in turn.
"""

# Importing these declares their handlers.
from adcompiler.dynamic.handlers import arrays, averages, builtin, methods, threads  # noqa: F401
from adcompiler.dynamic.record.tape import is_live
from adcompiler.dynamic.recording import Recording
from adcompiler.dynamic.rewrite import helpers  # noqa: F401
from adcompiler.dynamic.semantics.calls import call

__all__ = ["Recording", "call", "is_live"]
