"""Write `functions.md` from the registry, and from what the tests ran. `make paths` runs this."""

import functools
import importlib
import sys
import textwrap
from pathlib import Path
from typing import Any

import numpy as np
from scipy import stats
from scipy.spatial.transform import Rotation

from adcompiler.rules import registry

PAGE = Path(__file__).with_suffix(".md")
MODULES = """
    math cmath numpy numpy.emath numpy.lib.stride_tricks numpy.linalg numpy.fft numpy.random
    numpy.polynomial numpy.polynomial.polynomial numpy.polynomial.chebyshev
    numpy.polynomial.legendre numpy.polynomial.laguerre numpy.polynomial.hermite
    numpy.polynomial.hermite_e scipy.special scipy.linalg scipy.stats scipy.fft scipy.fftpack
    scipy.signal scipy.ndimage scipy.spatial scipy.spatial.distance scipy.spatial.transform
    scipy.interpolate scipy.integrate scipy.optimize scipy.sparse scipy.sparse.linalg
""".split()

# Not in every supported version of NumPy, so the page would depend on which is installed.
UNLISTED = {"matvec", "vecmat", "row_stack"}

INTRODUCTION = """\
# Supported functions

<!-- Written by functions.py. -->

The functions below may be called on values that depend on what is being differentiated, in
reverse mode, in forward mode and at higher orders. On other values, any function may be called.
A keyword that is not supported is an error, and is never ignored. A method of an array is treated
as the NumPy function of the same name.

Operators, indexing, `np.array` and its relatives, `zeros` and its relatives, `matmul`, `real`,
`imag`, `conj`, `angle`, `add.at`, `copyto`, `put`, `r_`, `c_`, `vectorize` and Python's built-in
functions are part of the compiler, and are not listed.

| Kind | Meaning |
|---|---|
| Elementwise | Its partial derivatives are given. |
| In Python | It has a definition or a loop form in `adcompiler/library`, which is compiled like your own code. |
| By a rule only | It has a derivative rule, and is left to NumPy or SciPy. |
| Constant | Its result is an index, a truth value, a shape or a step, and has no derivative. |

A function with no mark has been run with `backend="numba"`, in at least one of the calls that the
tests make to it, and its derivative checked. One marked † has not. Some keywords or values may still
leave a call to NumPy.

[Conventions](conventions.md) says what happens at kinks and ties, and gives each function's limits.
SciPy's solvers have [a page of their own](solvers.md).
"""  # noqa: E501


def kind_of(fn: Any) -> str | None:
    if "solvers" in getattr(registry.loop_form_of(fn), "__module__", ""):
        return None  # they have their own page
    rule = registry.rule_of(fn)
    if isinstance(rule, registry.Inert):
        return "Constant"
    if isinstance(rule, registry.Elementwise):
        return "Elementwise"
    if registry.definition_of(fn) or registry.loop_form_of(fn):
        return "In Python"
    return None if rule is None else "By a rule only"


def listed(names: list[str]) -> str:
    return ", ".join(f"`{name}`" for name in names)


@functools.cache
def _harness() -> Any:
    sys.path[:0] = [str(PAGE.parents[1] / "tests" / part) for part in ("support", "unit/rules")]
    return importlib.import_module("test_rules")


def mark(fn: Any) -> str:
    harness = _harness()
    if any(fn is other for other in harness.INTERNAL):
        return ""
    row = harness.statements.read(harness.STATEMENTS).get(harness.name_of(fn), {})
    return "" if harness.statements.rank(row.get("numba", "0")) else "†"


def marked(functions: dict[str, Any]) -> str:
    return ", ".join(f"`{name}`{mark(fn)}" for name, fn in functions.items())


def public(owner: Any) -> list[str]:
    names = getattr(owner, "__all__", None) or dir(owner)
    return sorted({n for n in names if not n.startswith("_")} - UNLISTED)


def section(path: str) -> str:
    module = np.emath if path == "numpy.emath" else importlib.import_module(path)
    members = {name: getattr(module, name) for name in public(module)}
    if path == "scipy.spatial":
        members = {name: fn for name, fn in members.items() if callable(fn)}
    rows = [f"## `{path}`", ""]
    for kind in ("Elementwise", "In Python", "By a rule only", "Constant"):
        if chosen := {name: fn for name, fn in members.items() if kind_of(fn) == kind}:
            rows += [textwrap.fill(f"**{kind}:** {marked(chosen)}", 100), ""]
    owners: dict[str, list[str]] = {}
    for name, owner in members.items():
        if methods := {method: getattr(owner, method) for method in methods_of(owner)}:
            owners.setdefault(marked(methods), []).append(name)
    if owners:
        rows += ["| Of | Methods |", "|---|---|"]
        rows += [f"| {listed(names)} | {methods} |" for methods, names in owners.items()]
        rows += [""]
    return "\n".join(rows)


def methods_of(owner: Any) -> tuple[str, ...]:
    is_distribution = type(owner).__module__.startswith(stats.__name__)
    is_listed_class = owner is np.random.Generator or owner is Rotation
    if not (isinstance(owner, np.ufunc) or is_distribution or is_listed_class):
        return ()
    return tuple(n for n in dir(type(owner) if is_distribution else owner) if _declared(owner, n))


def _declared(owner: Any, name: str) -> bool:
    return not name.startswith("_") and kind_of(getattr(owner, name, None)) is not None


def page() -> str:
    for path in MODULES:
        if path.startswith("scipy"):
            importlib.import_module(path)
    return "\n".join([INTRODUCTION, *(section(path) for path in MODULES)])


if __name__ == "__main__":
    PAGE.write_text(page(), encoding="utf-8")
