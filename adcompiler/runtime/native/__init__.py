"""The vocabulary of native kernels. Importing this imports Numba.

A kernel is Python in a small subset: scalars, pointers and loops. Its own text is translated for
Numba's code generator, so most of these names only have a meaning inside `@kernel`.
"""

from adcompiler.runtime.arithmetic import times, unordered_add
from adcompiler.runtime.native.callbacks import callback, library_call, receive
from adcompiler.runtime.native.foreign import entrywise
from adcompiler.runtime.native.functions import near_cos, near_sin, power
from adcompiler.runtime.native.lapack import (
    cholesky,
    cholesky_adjoint,
    eigh,
    linear_solve,
    qr,
    svd,
    triangular_solve,
)
from adcompiler.runtime.native.launch import kernel
from adcompiler.runtime.native.matrices import add_product, factor, product, solve
from adcompiler.runtime.native.spectra import fourier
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
    "add_product",
    "alloc",
    "append",
    "callback",
    "cholesky",
    "cholesky_adjoint",
    "data",
    "eigh",
    "entrywise",
    "expect",
    "export",
    "factor",
    "fields",
    "fourier",
    "in_threads",
    "independent",
    "inner",
    "kernel",
    "library_call",
    "linear_solve",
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
    "qr",
    "receive",
    "record",
    "release",
    "require",
    "scratch",
    "solve",
    "svd",
    "times",
    "triangular_solve",
    "unordered_add",
    "zeroed_scratch",
    "zeros",
]
