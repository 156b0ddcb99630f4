"""Write `functions.md` from the registry. Run it after declaring a function."""

import importlib
import textwrap
from pathlib import Path
from typing import Any

import numpy as np
from scipy import stats

from adcompiler.rules import registry

PAGE = Path(__file__).with_suffix(".md")
MODULES = """
    math cmath numpy numpy.emath numpy.lib.stride_tricks numpy.linalg numpy.fft numpy.random
    numpy.polynomial numpy.polynomial.polynomial numpy.polynomial.chebyshev
    numpy.polynomial.legendre numpy.polynomial.laguerre numpy.polynomial.hermite
    numpy.polynomial.hermite_e scipy.special scipy.linalg scipy.stats scipy.fft scipy.signal
    scipy.ndimage scipy.spatial scipy.spatial.distance scipy.interpolate scipy.integrate
    scipy.optimize scipy.sparse scipy.sparse.linalg
""".split()  # noqa: SIM905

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
| In Python | It has a definition or a loop form in `adcompiler/library`, which is compiled like your own code. It can run natively if all that it calls can. |
| By a rule only | It has a derivative rule, and is left to NumPy or SciPy. Of these, only `reshape`, `ravel`, `transpose` and `broadcast_to` run natively. |
| Constant | Its result is an index, a truth value, a shape or a step, and has no derivative. |

## Conventions and limits

| Where | What happens |
|---|---|
| `abs`, `norm`, `std`, `hypot` and distances, at zero | The slope is 0. |
| Ties in `max`, `min`, `maximum`, `minimum` and `clip` | The derivative is split evenly. |
| Ties in `sort`, `median` and quantiles | Equal entries keep their order. |
| `prod` and `cumprod` with zeros, `det` of a singular matrix, zero weights in `logsumexp` | The derivative is exact. |
| Vectors of a repeated eigenvalue or singular value, and null-space bases of more than one vector | They have no derivative, so a result that uses them gets NaN. Other results are not affected. |
| `pinv`, `lstsq` | The rank is taken to be constant. |
| `cholesky`, `eigh` and solves that assume symmetry | Only the triangle that is read has a derivative. |
| `polymul`, `roots` | A leading coefficient of zero is refused, since NumPy drops it. |
| `pdf` and `pmf`, where they are zero | The slope is 0, also at the edge of the support. |
| Bessel, hypergeometric and orthogonal functions | The order or degree must be constant. |
| Root finders | The root is differentiated through its equation, up to third order. The function is called four more times than in the plain call. |
| `quad` | The integrand must be smooth, and is called again on SciPy's panels. One that needs a panel below a thousandth of the range is refused. |
| `odeint`, `solve_ivp` | The value is SciPy's, and the derivative is that of the exact solution, from a second, explicit pass. Stiff equations, events and dense output are refused. The time of a jump in the right side counts as fixed. |
| Random draws | A draw is a function of its location and scale, and takes the same numbers from the generator. |
| Sparse matrices with varied entries | They can be built, added, scaled, multiplied, sliced and solved with, but not assigned to. |
| Distributions, interpolants and polynomials built from varied values | They can be evaluated, but are not instances of SciPy's or NumPy's classes. |
"""  # noqa: E501


def kind_of(fn: Any) -> str | None:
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
        if names := [name for name, fn in members.items() if kind_of(fn) == kind]:
            rows += [textwrap.fill(f"**{kind}:** {listed(names)}", 100), ""]
    owners: dict[tuple[str, ...], list[str]] = {}
    for name, owner in members.items():
        if methods := methods_of(owner):
            owners.setdefault(methods, []).append(name)
    if owners:
        rows += ["| Of | Methods |", "|---|---|"]
        rows += [f"| {listed(names)} | {listed([*methods])} |" for methods, names in owners.items()]
        rows += [""]
    return "\n".join(rows)


def methods_of(owner: Any) -> tuple[str, ...]:
    is_distribution = type(owner).__module__.startswith(stats.__name__)
    if not (isinstance(owner, np.ufunc) or is_distribution or owner is np.random.Generator):
        return ()
    return tuple(n for n in dir(type(owner) if is_distribution else owner) if _declared(owner, n))


def _declared(owner: Any, name: str) -> bool:
    return not name.startswith("_") and kind_of(getattr(owner, name, None)) is not None


def page() -> str:
    for path in MODULES:
        if path.startswith("scipy"):
            importlib.import_module(path)
    return "\n".join([INTRODUCTION, *map(section, MODULES)])


if __name__ == "__main__":
    PAGE.write_text(page(), encoding="utf-8")
