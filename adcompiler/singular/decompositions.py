"""Eigenvalues and singular values that repeat, and matrices below full rank.

Their vectors have no derivative, though what is built from them often has. It is the limit over
neighbours. Where the function's own structure keeps the values together at every point, the
neighbours move the matrix itself as well.
"""

from __future__ import annotations

import sys
from typing import TYPE_CHECKING, Any

import numpy as np

from adcompiler.api.rules import stop_gradient
from adcompiler.dynamic import call
from adcompiler.dynamic.record.reach import holds
from adcompiler.dynamic.record.substitutes import Function
from adcompiler.rules.axes import adjoint
from adcompiler.transforms.conditions import Kind
from adcompiler.transforms.spectra import CLOSE, SPLIT

if TYPE_CHECKING:
    from adcompiler.singular.observer import Observer

GENERAL = "eig", "eigvals"
NAMES = (*GENERAL, "eigh", "eigvalsh", "svd", "svdvals", "qr")


def is_one(fn: Any) -> bool:
    if (name := getattr(fn, "__name__", None)) not in NAMES:
        return False
    homes = np.linalg, sys.modules.get("scipy.linalg")
    return any(getattr(home, name, None) is fn for home in homes)


def watched(observer: Observer, fn: Any, known: Function) -> Function:
    lookout = observer.lookout

    def decompose(*args: Any, **kwargs: Any) -> Any:
        frame = sys._getframe(1)
        is_in_a_rule = str(frame.f_globals.get("__name__")).startswith("adcompiler.rules")
        if is_in_a_rule or observer.is_decomposing or not holds(observer.tape, args[:1]):
            return known(*args, **kwargs)
        lookout.decomposes = observer.is_decomposing = True  # one may be defined by another
        try:
            if lookout.jitter is not None:
                moved = call(np.add, args[0], lookout.jitter * _noise(args[0], fn.__name__))
                args = moved, *args[1:]
            result = known(*args, **kwargs)
            if lookout.jitter is not None and isinstance(result, tuple):
                result = _with_held_bases(fn.__name__, result, min(np.shape(args[0])[-2:]))
        finally:
            observer.is_decomposing = False
        # With symmetry, the values alone have a first derivative even where they meet.
        divides = isinstance(result, tuple) or observer.tape.depth or fn.__name__ in GENERAL
        if divides and _is_degenerate(fn, result):
            observer.note(Kind.BASIS, frame)
        return result

    return decompose


def _with_held_bases(name: str, result: Any, rank: int) -> Any:
    parts = list(result)
    if name in ("svd", "qr"):
        parts[0] = call(_held, parts[0], rank)
    if name == "svd":
        parts[2] = call(adjoint, call(_held, call(adjoint, parts[2]), rank))
    return tuple.__new__(type(result), parts)


def _held(basis: Any, rank: int) -> Any:
    """The same basis, whose arbitrary last columns only turn to stay clear of the first.

    That is their derivative for any result that depends on just the space that they span.
    """
    if basis.shape[-1] <= rank:
        return basis
    used, rest = basis[..., :rank], stop_gradient(basis[..., rank:])
    rest = rest - used @ (adjoint(used) @ rest)
    rest = 1.5 * rest - 0.5 * rest @ (adjoint(rest) @ rest)  # orthonormal up to third order
    return np.concatenate((used, rest), axis=-1)


def _noise(matrix: Any, name: str) -> Any:
    """A fixed matrix of about this one's size, to a power of two so that neighbours share it."""
    matrix = np.asarray(matrix)
    noise = np.random.default_rng(0).normal(size=matrix.shape)
    if name.startswith("eig"):
        noise = (noise + noise.mT) / 2
    largest = np.abs(matrix).max(axis=(-2, -1), keepdims=True, initial=0.0)
    # The odd factor keeps round sizes away from the edge between two powers.
    size = np.exp2(np.floor(np.log2(np.where(largest > 0, largest, 1.0) * 0.8718)))
    return (noise * size / np.sqrt(max(matrix.shape[-2:]))).astype(matrix.real.dtype)


def _is_degenerate(fn: Any, result: Any) -> bool:
    name, parts = fn.__name__, result if isinstance(result, tuple | list) else (result,)
    if name == "qr":
        if np.ndim(parts[-1]) < np.ndim(parts[0]):  # mode="raw", which has no derivative
            return False
        sizes = gaps = np.abs(np.diagonal(parts[min(1, len(parts) - 1)], 0, -2, -1))
    else:
        values = np.sort(parts[len(parts) > 1 and name == "svd"], axis=-1)
        sizes, gaps = np.abs(values), np.abs(np.diff(values, axis=-1))
        if name in GENERAL:  # equal complex values need not be neighbours in their order
            rows, columns = np.triu_indices(values.shape[-1], 1)
            gaps = np.abs(values[..., rows] - values[..., columns])
        gaps = np.concatenate([gaps, sizes[..., :1]], axis=-1) if name.startswith("svd") else gaps
    share = np.finfo(sizes.dtype).eps ** (SPLIT if name in GENERAL else CLOSE)
    noise = share * sizes.max(axis=-1, keepdims=True, initial=0.0)
    return bool((gaps <= noise).any())
