"""All that kernels use of Numba and llvmlite beyond their documented interfaces.

`tests/unit/native/test_internals.py` names the one that a new version has changed.
"""

from __future__ import annotations

import os
from typing import Any

import numba
import numpy as np
from numba.core import cgutils, codegen
from numba.np import numpy_support

ir = cgutils.ir  # llvmlite's, which a standalone module may only reach through Numba
OPTIONS = {"nogil": True, "no_cfunc_wrapper": True, "no_rewrites": True}


def thread_count() -> int:
    """`NUMBA_NUM_THREADS`, or the cores that the process may use. It starts no threads.

    Dask and joblib tell their workers to share the cores through `OMP_NUM_THREADS`.
    """
    count = int(numba.config.NUMBA_NUM_THREADS)  # type: ignore[attr-defined]
    share = os.environ.get("OMP_NUM_THREADS", "")
    is_shared = share.isdecimal() and "NUMBA_NUM_THREADS" not in os.environ
    return min(count, max(int(share), 1)) if is_shared else count


def dtype_of(kind: Any) -> np.dtype[Any]:
    return numpy_support.as_dtype(kind)


def add_symbol(name: str, address: int) -> None:
    """Machine code finds this by name when it is loaded, so it can be cached."""
    codegen.ll.add_symbol(name, address)


def declared(module: Any, name: str, kind: Any) -> Any:
    """The C function of this name, whatever type an earlier call gave it."""
    return module.globals.get(name) or ir.Function(module, kind, name)


def unpacked(b: Any, value: Any) -> list[Any]:
    return list(cgutils.unpack_tuple(b, value))


def packed(context: Any, b: Any, kind: Any, values: list[Any]) -> Any:
    return context.make_tuple(b, kind, values)


def zeroed_slot(b: Any, kind: Any) -> Any:
    return cgutils.alloca_once(b, kind, zfill=True)


def array_fields(context: Any, b: Any, kind: Any, value: Any) -> Any:
    """An object with the `data`, `shape`, `nitems` and `itemsize` of one of Numba's arrays."""
    return context.make_array(kind)(context, b, value)


def new_array(context: Any, b: Any, kind: Any, shape: list[Any]) -> Any:
    dtype, shape_type = kind.dtype, numba.types.Tuple([numba.intp] * kind.ndim)
    lengths = packed(context, b, shape_type, shape)
    return context.compile_internal(b, lambda n: np.empty(n, dtype), kind(shape_type), [lengths])


def copy_into(b: Any, array: Any, source: Any) -> None:
    cgutils.raw_memcpy(b, array.data, source, array.nitems, array.itemsize)


def optimise_only_once(context: Any, packs_statements: bool) -> None:
    """Numba optimises each function and then the module twice. Once gives the same code.

    With `packs_statements`, like statements in a row are vectorised too.
    """
    library, generator = context.active_code_library, context.codegen()

    def optimise() -> None:
        made = generator._module_pass_manager(slp_vectorize=packs_statements)
        passes, *builder = made if isinstance(made, tuple) else (made,)  # before Numba 0.62
        passes.run(library._final_module, *builder)

    layout = generator._data_layout
    library._optimize_functions = lambda module: setattr(module, "data_layout", layout)
    library._optimize_final_module = optimise


def return_raised(context: Any, b: Any) -> None:
    """Leave Numba's function with the exception that the interpreter has set."""
    context.call_conv.return_exc(b)


class Distinct(ir.MDValue):  # type: ignore[name-defined]
    """Metadata that LLVM must not merge with its equals. A loop's starts with itself."""

    def __init__(self, module: Any, operands: list[Any], is_loop: bool = False) -> None:
        super().__init__(module, operands, name=str(len(module.metadata)))
        self.operands = (*[self] * is_loop, *operands)

    def descr(self, buf: list[str]) -> None:
        buf.append("distinct ")
        super().descr(buf)

    __hash__, __eq__ = object.__hash__, object.__eq__
