"""Derivatives of any Python at all, from steps recorded while a rewritten function runs.

`rewrite` sends each operator, subscript, attribute, call and iteration through `helpers`. Values
stay real floats and arrays: the `tape` knows a varied scalar by its identity, and a varied array
by its memory. The helpers append `steps`, which a `recording` sweeps backwards or forwards.

A derivative inside a derivative records on the same tape. Its sweep then runs rewritten, like
user code, so that it is recorded in turn.
"""

from adcompiler.dynamic.handlers import arrays, averages, builtin, methods, threads
from adcompiler.dynamic.record.substitutes import install
from adcompiler.dynamic.record.tape import is_live
from adcompiler.dynamic.recording import Recording
from adcompiler.dynamic.rewrite import functions, helpers
from adcompiler.dynamic.semantics import (
    attributes,
    classes,
    indexing,
    iteration,
    mappings,
    operators,
    pandas_objects,
    primitives,
    subclasses,
    text,
    wrappers,
)
from adcompiler.dynamic.semantics.calls import call

__all__ = ["Recording", "call", "is_live"]

install(arrays, averages, builtin, methods, threads, later=("adcompiler.solvers",))
install(attributes, classes, indexing, iteration, mappings, operators, text, wrappers)
install(pandas_objects, primitives, subclasses)
functions.HELPERS_CELL.cell_contents = helpers
