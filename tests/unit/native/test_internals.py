"""Each private name of Numba or llvmlite that kernels use, so that a new version fails plainly."""

import ast
import inspect
import operator
from pathlib import Path

import numba
import pytest

from adcompiler.runtime import native

USED = {  # with the parameters that are passed by position
    "core.cgutils.alloca_once": "builder ty",
    "core.cgutils.raw_memcpy": "builder dst src count itemsize",
    "core.cgutils.unpack_tuple": "builder tup",
    "core.cgutils.ir.MDValue": "parent values name",
    "core.codegen.ll.add_symbol": "name address",
    "core.codegen.CPUCodeLibrary._optimize_functions": "self ll_module",
    "core.codegen.CPUCodeLibrary._optimize_final_module": "self",
    "core.codegen.CPUCodegen._module_pass_manager": "self",
    "core.base.BaseContext.make_array": "self typ",
    "core.base.BaseContext.make_tuple": "self builder typ values",
    "core.base.BaseContext.compile_internal": "self builder impl sig args",
    "core.callconv.CPUCallConv.return_exc": "self builder",
    "np.numpy_support.as_dtype": "nbtype",
}


@pytest.mark.parametrize("name", USED)
def test_private_name_is_as_it_was(name):
    wanted = USED[name].split()
    found = list(inspect.signature(operator.attrgetter(name)(numba)).parameters)
    assert found[: len(wanted)] == wanted, f"mend runtime/native/internals.py for numba.{name}"


def test_private_options_are_known():
    options = numba.core.cpu.CPUTargetOptions
    assert [name for name in native.internals.OPTIONS if not hasattr(options, name)] == []


def test_no_other_part_of_the_run_time_imports_them():
    public = {"numba", "numba.extending"}
    for file in Path(native.__file__).parent.glob("*.py"):
        for node in ast.walk(ast.parse(file.read_text(encoding="utf-8"))):
            if isinstance(node, ast.Import | ast.ImportFrom) and file.name != "internals.py":
                for name in [getattr(node, "module", None) or node.names[0].name]:
                    assert name in public or not name.startswith(("numba", "llvmlite")), file.name
