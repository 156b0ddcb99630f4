"""Compiled code of SciPy and NumPy that kernels call: BLAS, LAPACK and the loops of ufuncs."""

from __future__ import annotations

import ctypes
import functools
from typing import Any

import numpy as np
from scipy.linalg import cython_blas, cython_lapack

from adcompiler.runtime.native.internals import add_symbol

ROUTINES = {
    cython_blas: "sgemm dgemm sgemv dgemv sger dger dtrsm ztrsm dtrsv ztrsv dsymm",
    cython_lapack: "dpotrf zpotrf dgetrf dgesv zgesv dsyevd zheevd dgesdd dgeqrf dorgqr",
}
PREFIX = "adcompiler."


def _address(capsule: Any) -> int:
    api = ctypes.pythonapi
    name_of = ctypes.PYFUNCTYPE(ctypes.c_char_p, ctypes.py_object)(("PyCapsule_GetName", api))
    kind = ctypes.PYFUNCTYPE(ctypes.c_void_p, ctypes.py_object, ctypes.c_char_p)
    return int(kind(("PyCapsule_GetPointer", api))(capsule, name_of(capsule)))


@functools.cache
def link() -> None:
    for module, names in ROUTINES.items():
        for name in names.split():
            add_symbol(PREFIX + name, _address(module.__pyx_capi__[name]))


class _Ufunc(ctypes.Structure):
    """The start of NumPy's `PyUFuncObject`."""

    _fields_ = (
        ("head", ctypes.c_char * object.__basicsize__),
        ("counts", ctypes.c_int * 4),
        ("functions", ctypes.POINTER(ctypes.c_void_p)),
        ("data", ctypes.POINTER(ctypes.c_void_p)),
        ("ntypes", ctypes.c_int),
    )


class Entrywise:
    """One loop of a ufunc, such as `"dd->d"`, which a kernel runs on one entry at a time."""

    def __init__(self, ufunc: Any, types: str) -> None:
        fields, k = _Ufunc.from_address(id(ufunc)), ufunc.types.index(types)
        if (*fields.counts[:2], fields.ntypes) != (ufunc.nin, ufunc.nout, ufunc.ntypes):
            raise RuntimeError("this version of NumPy lays out a ufunc in another way")
        self.elements = [np.dtype(code).type for code in types.replace("->", "")]
        home = "numpy" if getattr(np, ufunc.__name__, None) is ufunc else "scipy"
        self.symbol = f"{PREFIX}{home}.{ufunc.__name__}.{types.replace('->', '')}"
        # The loop and its data. Machine code keeps the address of these, so they must stay.
        table = _TABLES.setdefault(self.symbol, (ctypes.c_void_p * 2)())
        table[:] = fields.functions[k], fields.data[k] if fields.data else None
        add_symbol(self.symbol, ctypes.addressof(table))


_TABLES: dict[str, Any] = {}


def entrywise(ufunc: Any, types: str) -> Entrywise:
    return Entrywise(ufunc, types)
