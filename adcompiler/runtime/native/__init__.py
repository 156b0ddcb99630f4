"""The vocabulary of native kernels. Importing this imports Numba.

A kernel is Python in a small subset: scalars, pointers and loops. Its own text is translated for
Numba's code generator, so most of these names only have a meaning inside `@kernel`.
"""

from adcompiler.runtime.arithmetic import times, unordered_add
from adcompiler.runtime.native.launch import kernel
from adcompiler.runtime.native.matrices import product
from adcompiler.runtime.native.words import (
    alloc,
    append,
    data,
    export,
    in_threads,
    independent,
    listof,
    mark,
    new_list,
    null,
    pointer,
    put,
    release,
    require,
    scratch,
    zeroed_scratch,
    zeros,
)

__all__ = [
    "alloc",
    "append",
    "data",
    "export",
    "in_threads",
    "independent",
    "kernel",
    "listof",
    "mark",
    "new_list",
    "null",
    "pointer",
    "product",
    "put",
    "release",
    "require",
    "scratch",
    "times",
    "unordered_add",
    "zeroed_scratch",
    "zeros",
]
