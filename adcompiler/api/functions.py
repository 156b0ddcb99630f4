"""The public transforms. Each also works as a decorator, bare or with options."""

from __future__ import annotations

import functools
from typing import Any

from adcompiler.api import transforms
from adcompiler.api.sparse import SparseHessian, SparseJacobian
from adcompiler.driver.options import Wrt
from adcompiler.dynamic.record.substitutes import as_is

Limit = int | str | None

_DECORATING: Any = object()


@as_is
def _make(cls: type, fn: Any, wrt: Wrt, **options: Any) -> Any:
    if fn is _DECORATING:
        return functools.partial(_make, cls, wrt=wrt, **options)
    return cls(fn, wrt, **options)


@as_is
def gradient(
    fn: Any = _DECORATING,
    wrt: Wrt = 0,
    *,
    backend: str = "auto",
    has_aux: bool = False,
    memory_limit: Limit = None,
) -> Any:
    """The gradient of a scalar function, with the structure of the argument.

    `wrt` is a position, a name, or a tuple of those. With `has_aux`, `fn` returns `(value, aux)`,
    and the result is `(gradient, aux)`.
    """
    options = {"backend": backend, "has_aux": has_aux, "memory_limit": memory_limit}
    return _make(transforms.Gradient, fn, wrt, **options)


@as_is
def value_and_gradient(
    fn: Any = _DECORATING,
    wrt: Wrt = 0,
    *,
    backend: str = "auto",
    has_aux: bool = False,
    memory_limit: Limit = None,
) -> Any:
    """As `gradient`, giving `(value, gradient)`, or with `has_aux` `((value, aux), gradient)`."""
    options = {"backend": backend, "has_aux": has_aux, "memory_limit": memory_limit}
    return _make(transforms.ValueAndGradient, fn, wrt, **options)


@as_is
def value_and_pullback(
    fn: Any = _DECORATING,
    wrt: Wrt = 0,
    *,
    backend: str = "auto",
    persistent: bool = True,
    memory_limit: Limit = None,
) -> Any:
    """`(value, pullback)` for a value of any structure. `pullback(cotangent)` is a gradient.

    It can be called any number of times or, with `persistent=False`, once.
    """
    options = {"backend": backend, "persistent": persistent, "memory_limit": memory_limit}
    return _make(transforms.ValueAndPullback, fn, wrt, **options)


@as_is
def value_and_pushforward(fn: Any = _DECORATING, wrt: Wrt = 0, *, backend: str = "auto") -> Any:
    """Forward mode: `d(*args, tangent=v)` gives the value and its derivative along `v`."""
    return _make(transforms.ValueAndPushforward, fn, wrt, backend=backend)


@as_is
def jacobian(
    fn: Any = _DECORATING,
    wrt: Wrt = 0,
    *,
    backend: str = "auto",
    mode: str = "auto",
    sparse: bool = False,
    memory_limit: Limit = None,
) -> Any:
    """An array of shape `value.shape + argument.shape`. `mode` may be "forward" or "reverse".

    With `sparse`, a `scipy.sparse.csr_array` of shape `(value.size, argument.size)`.
    """
    options = {"backend": backend, "mode": mode, "memory_limit": memory_limit}
    return _make(SparseJacobian if sparse else transforms.Jacobian, fn, wrt, **options)


@as_is
def hessian(
    fn: Any = _DECORATING,
    wrt: Wrt = 0,
    *,
    backend: str = "auto",
    sparse: bool = False,
    memory_limit: Limit = None,
) -> Any:
    """An array of shape `argument.shape * 2`; for a tuple `wrt`, a tuple of tuples of blocks.

    With `sparse`, a `scipy.sparse.csr_array` of shape `(argument.size, argument.size)`.
    """
    cls = SparseHessian if sparse else transforms.Hessian
    return _make(cls, fn, wrt, backend=backend, memory_limit=memory_limit)


@as_is
def hvp(
    fn: Any = _DECORATING, wrt: Wrt = 0, *, backend: str = "auto", memory_limit: Limit = None
) -> Any:
    """The Hessian times `v`: `d(*args, tangent=v)`, or for SciPy `d.hessp(x, v, *rest)`."""
    options = {"backend": backend, "memory_limit": memory_limit}
    return _make(transforms.HessianVectorProduct, fn, wrt, **options)
