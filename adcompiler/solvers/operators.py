"""Iterative solvers of `scipy.sparse.linalg`, for matrices and for linear operators."""

from __future__ import annotations

import functools
from typing import Any

import numpy as np
from scipy import sparse
from scipy.sparse import linalg

from adcompiler.dynamic.record.obstacles import Reason, here
from adcompiler.dynamic.record.substitutes import handles, handles_each
from adcompiler.dynamic.semantics import calls, opaque, values
from adcompiler.library.scipy.sparse_matrix import actual, is_sparse
from adcompiler.rules.axes import Array
from adcompiler.runtime.errors import NonDifferentiableError, UnsupportedError
from adcompiler.solvers.calling import (
    Call,
    Refusal,
    afresh,
    follows,
    is_varied,
    like,
    orders,
    plain,
    run_on_matrices,
)
from adcompiler.solvers.implicit import (
    ACCURACY,
    NEAR,
    NOT_ISOLATED,
    Inverse,
    Linearised,
    System,
    following,
    iterated,
)

# A function from a vector and its further arguments to the product.
Product = tuple[Any, tuple[Any, ...]]


def _times(x: Array, matrix: Any) -> Array:
    return matrix @ x


def _applied(product: Product, x: Array) -> Array:
    return np.ravel(np.asarray(product[0](x, *product[1])))


def _sum(x: Array, left: Product, right: Product) -> Array:
    return _applied(left, x) + _applied(right, x)


def _chain(x: Array, left: Product, right: Product) -> Array:
    return _applied(left, _applied(right, x))


def _scaled(x: Array, product: Product, factor: Any) -> Array:
    return factor * _applied(product, x)


def _shifted(x: Array, product: Product, shift: Any) -> Array:
    return _applied(product, x.copy()) - shift * x


def product_of(operator: Any) -> Product:
    """The user's own functions in an operator. All use of SciPy's private names for it is here."""
    if not isinstance(operator, linalg.LinearOperator):
        return _times, (operator if is_sparse(operator) else values.as_array(operator),)
    cls = type(operator)
    if not cls.__module__.startswith("scipy."):
        if cls._matvec is linalg.LinearOperator._matvec:
            return _by_columns, (operator._matmat,)
        return operator._matvec, ()
    match cls.__name__:
        case "_CustomLinearOperator":
            return operator._CustomLinearOperator__matvec_impl, ()
        case "MatrixLinearOperator":
            return product_of(operator.A)
        case "IdentityOperator":
            return np.copy, ()
        case "_SumLinearOperator" | "_ProductLinearOperator":
            return _sum if "Sum" in cls.__name__ else _chain, tuple(map(product_of, operator.args))
        case "_ScaledLinearOperator":
            return _scaled, (product_of(operator.args[0]), operator.args[1])
        case "_TransposedLinearOperator" | "_AdjointLinearOperator" if operator.dtype.kind == "f":
            inner = operator.args[0]
            if type(inner).__name__ in ("_CustomLinearOperator", "MatrixLinearOperator"):
                return _transposed(inner)
    raise UnsupportedError("this kind of `LinearOperator` is not supported: give it a `matvec`")


def _transposed(operator: Any) -> Product:
    if hasattr(operator, "A"):
        return _times, (calls.call(getattr, operator.A, "T"),)
    return product_of(operator.H)


def _by_columns(x: Array, matmat: Any) -> Array:
    return matmat(x[:, None])


@follows(linalg.LinearOperator, linalg.aslinearoperator)
def _operator(call: Call) -> Any:
    """An operator only holds what it is given."""
    if is_sparse(matrix := call.handed[0]):
        both = matrix, calls.call(getattr, matrix, "T")
        products = (functools.partial(_times, matrix=part) for part in both)
        return linalg.LinearOperator(matrix.shape, *products, dtype=matrix.dtype)
    return call.run()


def _each_column(product: Product, x: Any) -> Array:
    x = np.asarray(x)
    if x.ndim == 1:
        return _applied(product, x)
    return np.stack([_applied(product, column) for column in x.T], axis=1)


@handles_each(
    *(
        getattr(linalg.LinearOperator, name)
        for name in "matvec matmat dot __call__ __matmul__ __mul__".split()
    )
)
def _apply(fn: Any, operator: Any, x: Any) -> Any:
    if isinstance(x, linalg.LinearOperator) or not is_varied((operator, x)):
        return fn(operator, x)
    if np.isscalar(x):
        return opaque.run(fn, (operator, x), {})
    if np.ndim(x) not in (1, 2) or len(x) != operator.shape[1]:
        raise ValueError("dimension mismatch")
    return calls.call(_each_column, product_of(operator), x)


@handles(linalg.spilu)
def _spilu(A: Any, *args: Any, **kwargs: Any) -> Any:
    """Rough factors have no derivative, and as a preconditioner they need none."""
    factors = linalg.spilu(calls.call(actual, A), *args, **kwargs)
    if is_varied(A):
        cause = "its factors are only rough, and the result depends on them."
        reason = Reason("cannot differentiate this call to `spilu`", cause, "use `splu`.")
        return opaque.tainted(factors, (A,), reason)
    return factors


def _matrix(A: Any) -> Any:
    """A constant copy, or None for an operator."""
    if isinstance(A, linalg.LinearOperator):
        return None
    return sparse.csr_array(calls.call(actual, A) if is_sparse(A) else plain(A))


def _misfit(problem: Any, x: Array) -> Array:
    return _applied((problem[0], problem[1]), x.copy()) - problem[2]


def _evening(matrix: Any, axis: int) -> Array:
    sizes = abs(sparse.csr_array(matrix)).max(axis=axis).toarray().ravel()
    return 1.0 / np.where(sizes > 0, sizes, 1.0)


class _Linear:
    """Solves with a matrix, first as the caller did, and directly if that fails."""

    def __init__(self, call: Call, matrix: Any, method: Any, preconditioner: Any) -> None:
        self.call, self.matrix, self.site = call, matrix, here()
        self.options = {"preconditioner": preconditioner, "first": method}

    @functools.cached_property
    def factors(self) -> tuple[Any, Array, Array]:
        """Rows and columns are scaled first, so that their units do not pass for singularity."""
        rows = _evening(self.matrix, 1)
        columns = _evening(scaled := sparse.diags_array(rows) @ self.matrix, 0)
        try:
            factors = linalg.splu(sparse.csc_array(scaled @ sparse.diags_array(columns)))
        except RuntimeError:
            factors = None
        pivots = np.zeros(1) if factors is None else np.abs(factors.U.diagonal())
        if not np.min(pivots) > 1e-12 * np.max(pivots):
            raise NonDifferentiableError(self.call.reason(*NOT_ISOLATED).at(self.site))
        return factors, rows, columns

    def solve(self, trans: str, accuracy: float, right: Array) -> Array:
        if self.options["first"] is not None and "factors" not in vars(self):
            matrix = self.matrix if trans == "N" else self.matrix.T
            if (found := iterated(matrix.__matmul__, right, accuracy, **self.options)) is not None:
                return found
        factors, rows, columns = self.factors
        before, after = (rows, columns) if trans == "N" else (columns, rows)
        return after * factors.solve(before * right, trans)

    def inverse(self, accuracy: float) -> Inverse:
        return Inverse(
            lambda b: self.solve("N", accuracy, b), lambda b: self.solve("H", accuracy, b)
        )


@follows(
    *(getattr(linalg, n) for n in "cg cgs bicg bicgstab gmres lgmres gcrotmk minres tfqmr".split())
)
def _iterative(call: Call) -> Any:
    theirs, info = run_on_matrices(call, "A", "M")
    if info != 0:
        raise Refusal(f"it did not converge (info={info}).", "raise `maxiter`, or precondition it.")
    product, shift = product_of(call["A"]), call.bound.arguments.get("shift")
    if shift is not None:
        product = _shifted, (product, shift)
    problem = *product, calls.call(np.ravel, call["b"])
    accuracy, x = min(max(call["rtol"], 0.01 * ACCURACY), 1e-8), plain(theirs)
    method = linalg.cg if call.solver in (linalg.cg, linalg.minres) else linalg.bicgstab
    rough = calls.call(actual, call["M"])
    if (matrix := _matrix(call["A"])) is not None:
        if shift is not None:
            matrix = matrix - plain(shift) * sparse.eye_array(len(x))
        _require_small(call, matrix @ x - problem[2], problem[2])
        is_small = len(x) <= 1000 or np.iscomplexobj(x)
        inverse = _Linear(
            call, matrix.astype(x.dtype), None if is_small else method, rough
        ).inverse(accuracy)
        ours = following(functools.partial(_misfit, problem), x, inverse, orders())
    elif np.iscomplexobj(x):
        raise Refusal("the operator is complex.", "give it a sparse matrix.")
    else:
        system = System(call, _misfit, problem, True, False, rough, method, accuracy)
        found = Linearised(system, x)
        _require_small(call, found.residual, problem[2])
        ours = found.solution()
    return like(theirs, ours), info


def _require_small(call: Call, residual: Array, right: Array) -> None:
    """`minres` reports success on a system that is badly scaled, or has no solution."""
    allowed = max(NEAR, 2 * call["rtol"]) * np.linalg.norm(right)
    if not np.linalg.norm(residual) <= allowed + 2 * call.bound.arguments.get("atol", 0.0):
        raise Refusal("what it returns is far from a solution.", "tighten `rtol`.")


def _quotients(stiffness: Product, mass: Product, vectors: Array) -> Array:
    def form(product: Product) -> Array:
        return np.sum(vectors * _each_column(product, vectors.copy()), axis=0)

    return form(stiffness) / form(mass)


def _eigen_misfit(problem: Any, z: Array) -> Array:
    stiffness, mass = (problem[0], problem[1]), problem[2]
    v, weighed = z[:-1], _applied(mass, z[:-1].copy())
    length = np.sum(v * weighed) * np.ones(1)
    return np.concatenate((_applied(stiffness, v.copy()) - z[-1] * weighed, 0.5 - 0.5 * length))


def _pair(call: Call, problem: Any, value: float, vector: Array) -> Array:
    """The eigenvector and then its value, with derivatives."""
    z, A = np.append(vector, value), _matrix(call["A"])
    M = sparse.eye_array(len(vector)) if call["M"] is None else _matrix(call["M"])
    if A is None or M is None:
        system = System(call, _eigen_misfit, problem, True, False, None, linalg.minres)
        return Linearised(system, z).solution()
    border = -(M @ vector)[:, None]
    bordered = sparse.block_array([[A - value * M, border], [border.T, None]])
    inverse = _Linear(call, bordered, None, None).inverse(ACCURACY)
    return following(functools.partial(_eigen_misfit, problem), z, inverse, orders())


@follows(linalg.eigsh)
def _eigsh(call: Call) -> Any:
    found = run_on_matrices(call, "A", "M", "Minv", "OPinv")
    theirs = found[0] if call["return_eigenvectors"] else found
    vectors = found[1] if call["return_eigenvectors"] else _vectors(call, theirs)
    if np.iscomplexobj(vectors) or call["mode"] == "buckling":
        raise Refusal("it is complex, or in buckling mode.", "use `scipy.linalg.eigh`.")
    stiffness = product_of(call["A"])
    mass = (np.copy, ()) if call["M"] is None else product_of(call["M"])
    ours = afresh(_quotients, stiffness, mass, plain(vectors))
    if not np.allclose(
        ours, theirs, 1e-5 + 10 * call["tol"], 1e-9 * np.max(np.abs(theirs)) + 1e-12
    ):
        raise Refusal("what it returns are not the matrix's eigenvalues.", "make it symmetric.")
    gaps = np.abs(np.subtract.outer(theirs, theirs)) + np.diag(np.full(len(theirs), np.inf))
    is_repeated = np.min(gaps) <= 1e-9 * np.max(np.abs(theirs))
    repeated = "an eigenvalue is repeated.", "use only the eigenvalues' first derivatives."
    if is_repeated and orders() > 1:
        raise Refusal(*repeated)
    if is_repeated and call["return_eigenvectors"]:
        call.withhold([vectors], *repeated)
    elif call["return_eigenvectors"] or orders() > 1:
        problem = *stiffness, mass
        pairs = [_pair(call, problem, *pair) for pair in zip(theirs, plain(vectors).T, strict=True)]
        pairs = values.as_array(pairs).T
        vectors, ours = like(vectors, pairs[:-1]), pairs[-1] if orders() > 1 else ours
    return (like(theirs, ours), vectors) if call["return_eigenvectors"] else like(theirs, ours)


def _vectors(call: Call, theirs: Array) -> Array:
    """Asking for them changes the order of the eigenvalues, so it takes a call of its own."""
    again, vectors = run_on_matrices(call, "A", "M", "Minv", "OPinv", return_eigenvectors=True)
    call.result = theirs
    return vectors[:, np.argsort(again)[np.argsort(np.argsort(theirs))]]
