"""Write `functions.md` from the registry. Run it after declaring a function."""

import functools
import importlib
import sys
import textwrap
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np
from scipy import stats
from scipy.spatial.transform import Rotation

from adcompiler.ir.nodes import NotTyped
from adcompiler.rules import registry
from adcompiler.typed.pipeline import Request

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

A function runs natively unless it is marked †. That is found by compiling the calls that the tests
make to it, of which one must succeed. Some keywords or values may still leave a call to NumPy.

## Beside these, in native code

| What | Condition |
|---|---|
| Any pure function of NumPy or SciPy, such as `get_window` or `leggauss` | Its arguments follow from constants and from inputs that are neither varied nor written, and it returns numbers or arrays. It runs in Python, once for each call of the derivative. |
| Draws from `default_rng(seed)`, from `RandomState(seed)` or after `np.random.seed(seed)` | The function seeds the generator itself, and no draw is inside a `while` loop, a loop with `break` or a branch on a varied value. NumPy makes all the draws first, so they take 8 bytes each. |
| `malloc`, `calloc`, `realloc`, `free` | Every buffer is freed before the function returns. `track_allocations` does not count these buffers in `peak_bytes`. A buffer that is passed in is only read. |
| Structured arrays of one axis | They are only read. |
| Sparse matrices that are built outside | `A @ x`, `A.dot(x)`, `A.T` and `A.shape`. |
| `CubicSpline`, `PchipInterpolator` and other `PPoly` objects that are built outside | They are only called. |
| `sorted`, `list.sort` | The keys are finite numbers. |
| `set` | It holds integers and never changes. A loop over it needs them small and not negative. |
| `deque`, and a dict keyed by a loop's integer | It is made inside the function, and is not returned. |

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
| `polymul`, `roots`, `coeffs` of a `poly1d` | A leading coefficient of zero is refused, since NumPy drops it. |
| `pdf` and `pmf`, where they are zero | The slope is 0, also at the edge of the support. |
| Bessel, hypergeometric and orthogonal functions | The order or degree must be constant. |
| Root finders | The root is differentiated through its equation, up to third order. The function is called four more times than in the plain call. |
| `minimize_scalar`, `fminbound` | The minimum is differentiated as a root of the slope, or follows the bound that it lies on, and is as accurate as the solver's tolerance. A kink or no curvature there is refused. The result has `x`, `fun` and `success`. |
| A `Rotation` built from varied values | It has `as_quat`, `as_rotvec`, `as_matrix`, `as_euler`, `apply`, `inv`, `magnitude`, `*`, indexing and `len`, but is not an instance of SciPy's class. `as_euler` is refused in gimbal lock. `from_matrix` has the derivative of the nearest rotation, also where SciPy finds the matrix orthogonal enough to take as it is. |
| `quad` | The integrand must be smooth, and is called again on SciPy's panels. One that jumps, or needs a panel below a thousandth of the range, is refused: name its jumps in `points`. |
| `odeint`, `solve_ivp` | The value is SciPy's, and the derivative is that of the exact solution, from a second, explicit pass. Stiff equations, events and dense output are refused. The time of a jump in the right side counts as fixed. |
| `cg`, `bicgstab`, `gmres` | The value is SciPy's, and the derivative is that of the exact solution, from a direct solve. The matrix may not be a `LinearOperator`. |
| Random draws | A draw is a function of its location and scale, and takes the same numbers from the generator. |
| Sparse matrices with varied entries | They can be built, added, scaled, multiplied, sliced and solved with, but not assigned to. Where SciPy gives an `np.matrix`, convert it with `np.asarray`. |
| Distributions, interpolants and polynomials built from varied values | They can be evaluated, but are not instances of SciPy's or NumPy's classes, and their other attributes are refused. |
| The same built from constants, `RectBivariateSpline` and `special.legendre(n)` among them | They can be evaluated at varied points. |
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


@functools.cache
def _harness() -> Any:
    sys.path.insert(0, str(PAGE.parents[1] / "tests"))
    return importlib.import_module("test_rules")


def runs_natively(fn: Any) -> bool:
    harness = _harness()
    if any(fn is other for other in harness.INTERNAL):
        return True
    for sample in harness.samples_of(fn):
        wrt = tuple(range(len(sample.args)))
        try:
            call = harness.typed_call(harness.loss_of(fn, sample), sample.args, "numba", wrt)
            if kind_of(fn) == "Elementwise":  # its partials must be native too
                call.program.text(Request("grad", call.wrt))
        except NotTyped:
            continue
        return True
    return False


def marked(functions: dict[str, Any], is_native: Callable[[Any], bool]) -> str:
    return ", ".join(f"`{name}`{'' if is_native(fn) else '†'}" for name, fn in functions.items())


def public(owner: Any) -> list[str]:
    names = getattr(owner, "__all__", None) or dir(owner)
    return sorted({n for n in names if not n.startswith("_")} - UNLISTED)


def section(path: str, is_native: Callable[[Any], bool]) -> str:
    module = np.emath if path == "numpy.emath" else importlib.import_module(path)
    members = {name: getattr(module, name) for name in public(module)}
    if path == "scipy.spatial":
        members = {name: fn for name, fn in members.items() if callable(fn)}
    rows = [f"## `{path}`", ""]
    for kind in ("Elementwise", "In Python", "By a rule only", "Constant"):
        if chosen := {name: fn for name, fn in members.items() if kind_of(fn) == kind}:
            rows += [textwrap.fill(f"**{kind}:** {marked(chosen, is_native)}", 100), ""]
    owners: dict[str, list[str]] = {}
    for name, owner in members.items():
        if methods := {method: getattr(owner, method) for method in methods_of(owner)}:
            owners.setdefault(marked(methods, is_native), []).append(name)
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


def page(is_native: Callable[[Any], bool] = runs_natively) -> str:
    for path in MODULES:
        if path.startswith("scipy"):
            importlib.import_module(path)
    return "\n".join([INTRODUCTION, *(section(path, is_native) for path in MODULES)])


if __name__ == "__main__":
    PAGE.write_text(page(), encoding="utf-8")
