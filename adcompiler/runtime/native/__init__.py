"""The vocabulary of native kernels. Importing this imports Numba.

A kernel is Python in a small subset: scalars, pointers and loops. Its own text is translated for
Numba's code generator, so most of these names only have a meaning inside `@kernel`.
"""

from adcompiler.runtime.arithmetic import times, unordered_add
from adcompiler.runtime.native.callbacks import callback, library_call, receive
from adcompiler.runtime.native.functions import near_cos, near_sin, power
from adcompiler.runtime.native.launch import kernel
from adcompiler.runtime.native.matrices import factor, product, solve
from adcompiler.runtime.native.subroutines import inner
from adcompiler.runtime.native.words import (
    alloc,
    append,
    data,
    expect,
    export,
    fields,
    in_threads,
    independent,
    listof,
    mark,
    new_list,
    null,
    pointer,
    put,
    record,
    release,
    require,
    scratch,
    zeroed_scratch,
    zeros,
)

__all__ = [
    "alloc",
    "append",
    "callback",
    "data",
    "expect",
    "export",
    "factor",
    "fields",
    "in_threads",
    "independent",
    "inner",
    "kernel",
    "library_call",
    "listof",
    "mark",
    "near_cos",
    "near_sin",
    "new_list",
    "null",
    "pointer",
    "power",
    "product",
    "put",
    "receive",
    "record",
    "release",
    "require",
    "scratch",
    "solve",
    "times",
    "unordered_add",
    "zeroed_scratch",
    "zeros",
]
