"""Derivatives of any Python at all, from steps recorded while a rewritten function runs.

`rewrite` sends each operator, subscript, attribute, call and iteration through `helpers`. Values
stay real floats and arrays: the `tape` knows a varied scalar by its identity, and a varied array
by its memory. The helpers append `steps`, which a `recording` sweeps backwards or forwards.

A derivative inside a derivative records on the same tape. Its sweep then runs rewritten, like
user code, so that it is recorded in turn.

Words that this package uses:
    varied    depends on an argument that the derivative is taken by
    slot      the number by which steps refer to a varied scalar or piece of memory
    shadow    a slot's adjoint or tangent, during one sweep
    opaque    of a call: it has no rule, and its code cannot be rewritten
    tainted   made from varied values by an opaque call; an error only if the result needs it
    foreign   of Python's standard library, of a library that has rules, or of a display
    seen      of a function: it runs rewritten
    outline   a loop or a function's body, with the variables that it reads and sets
    region    an outline that runs as compiled code, and is one step of the record
"""

from adcompiler.dynamic.handlers import arrays, averages, builtin, methods, threads
from adcompiler.dynamic.record.substitutes import install
from adcompiler.dynamic.record.tape import is_live
from adcompiler.dynamic.recording import Recording
from adcompiler.dynamic.rewrite import functions, helpers
from adcompiler.dynamic.semantics import (
    attributes,
    classes,
    identity,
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
install(identity, pandas_objects, primitives, subclasses)
functions.HELPERS_CELL.cell_contents = helpers
