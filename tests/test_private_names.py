"""Other libraries' private names are used in a few known files, and keep their meaning.

NumPy's, SciPy's and Numba's have tests of their own, beside those of the code that uses them.
"""

import ast
import functools
import re
import subprocess
import sys
import threading
from pathlib import Path

import astunparse
import gast
import pytest
from gast.ast3 import GAstToAst3

import adcompiler
from adcompiler.emit import unparse
from adcompiler.runtime import versions

PACKAGE = Path(adcompiler.__file__).parent
DOCUMENTED = {"_asdict", "_field_defaults", "_fields", "_getframe", "_make", "_replace"}
HOMES = {
    "runtime/versions.py",  # Python and pandas
    "runtime/forking.py",  # Numba's locks, which must be found without importing it
    "runtime/native/internals.py",
    "frontend/jitted/internals.py",
    "library/scipy/private.py",
    "solvers/operators.py",  # the methods by which a `LinearOperator` is defined
}


def private_names(tree):
    """Those that it reads as attributes, and those that it defines."""
    read, defined = set(), set()
    for node in ast.walk(tree):
        if isinstance(node, ast.Attribute):
            (read if isinstance(node.ctx, ast.Load) else defined).add(node.attr)
        elif isinstance(node, ast.Call) and getattr(node.func, "id", "") in ("getattr", "hasattr"):
            read.add(getattr(node.args[1], "value", None))
        elif isinstance(node, ast.FunctionDef | ast.ClassDef):
            defined.add(node.name)
        elif isinstance(node, ast.Name) and isinstance(node.ctx, ast.Store):
            defined.add(node.id)
        elif isinstance(node, ast.keyword):
            defined.add(node.arg)
    return {n for n in read if isinstance(n, str) and re.match("_[^_]", n)}, defined


def test_private_names_stay_in_their_homes():
    files = {f.relative_to(PACKAGE).as_posix(): f.read_bytes() for f in PACKAGE.rglob("*.py")}
    found = {name: private_names(ast.parse(text)) for name, text in files.items()}
    ours = DOCUMENTED.union(*(defined for _, defined in found.values()))
    strays = {name: read - ours for name, (read, _) in found.items() if name not in HOMES}
    assert {name: names for name, names in strays.items() if names} == {}


def test_a_private_name_is_seen():
    text = "a._b; getattr(a, '_c', 0); a._d = a.__e__"
    assert private_names(ast.parse(text)) == ({"_b", "_c"}, {"_d"})


def test_a_thread_shows_its_target():
    assert versions.target_of(threading.Thread(target=print)) is print, "`Thread._target` is gone"


@pytest.mark.skipif(sys.version_info < (3, 13), reason="older versions do not keep the text")
def test_the_text_of_the_prompt_is_kept():
    script = "from adcompiler.runtime import versions as v\nf = lambda: 0\n"
    script += "print(v.lines_typed_at_prompt(f.__code__)[1])"
    done = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True)
    assert done.stdout.strip() == "f = lambda: 0", "`linecache._getlines_from_code` has changed"


def test_only_python_3_11_locks_a_cached_property():
    has_lock = hasattr(functools.cached_property(abs), "lock")
    assert has_lock == (sys.version_info < (3, 12)), "see `runtime/forking.py`"


def test_pandas_replaces_the_contents_of_a_table():
    pd = pytest.importorskip("pandas")
    assert hasattr(pd.Series, "_update_inplace"), "pandas has dropped `_update_inplace`"
    versions.replace_contents(table := pd.DataFrame({"a": [1.0]}), pd.DataFrame({"b": [2.0, 3.0]}))
    assert table.to_dict("list") == {"b": [2.0, 3.0]}


def test_gast_visits_lists_through_the_method_that_we_extend():
    assert hasattr(GAstToAst3, "_visit"), "gast has dropped `_visit`"
    module = gast.Module([unparse.Comment("dropped"), gast.Pass()], [])
    assert [type(node) for node in unparse.to_python(module).body] == [ast.Pass]


def test_astunparse_finds_a_writer_by_the_name_of_the_node():
    used = {"dispatch", "enter", "fill", "leave", "write", "_Module", "_Assign", "_For", "_Return"}
    assert used - vars(astunparse.Unparser).keys() == set(), "astunparse has changed its methods"
    assert unparse.unparse(gast.parse("a, b = b, a")) == "a, b = b, a\n"
