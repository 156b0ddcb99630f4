"""The adjoints or tangents of one sweep, by slot.

In an inner derivative this module runs rewritten, so it uses only what can be differentiated.
"""

from __future__ import annotations

import operator
from typing import Any

import numpy as np

from adcompiler.dynamic.record.substitutes import as_is
from adcompiler.dynamic.record.tape import ComplexSlot, Place, Ref, slot_of
from adcompiler.runtime.arithmetic import times

ZERO = float("0")  # known by identity: the shadow of a slot that nothing has reached

_COMPLEX = (complex, np.complexfloating)


class Shadows:
    def __init__(self, slots: Any, active: set[int] | None, careful: bool) -> None:
        self.slots = slots
        self.active = active  # None if every slot is
        # Zero times infinity is zero, but looking for it costs more than the product.
        self.careful = careful
        self.times = times if careful else operator.mul
        self.matmul = matrix_times if careful else operator.matmul

    @as_is
    def wants(self, ref: Ref) -> bool:
        return ref is not None and (self.active is None or slot_of(ref) in self.active)

    @as_is
    def is_zero(self, place: Place) -> bool:
        return self.slots[place.slot] is ZERO

    @as_is
    def view(self, place: Place) -> Any:
        """The shadow of an array, to read or write."""
        storage = self.slots[place.slot]
        if storage is ZERO:
            storage = self.slots[place.slot] = np.zeros(*place.storage)
        if place.window is None:
            return storage
        return np.ndarray(place.shape, place.dtype, storage, *place.window)

    @as_is
    def unrolled(self, place: Place) -> tuple[Any, Any]:
        """For a view that overlaps itself: a flat shadow, and where each entry lies in it."""
        assert place.window is not None
        (offset, strides), size = place.window, place.dtype.itemsize
        self.view(place)
        storage = self.slots[place.slot]
        flat = np.ndarray(
            (storage.nbytes - offset % size) // size, place.dtype, storage, offset % size
        )
        grids = np.indices(place.shape, sparse=True)
        return flat, (offset + sum(map(operator.mul, grids, strides))) // size

    def read(self, ref: Ref) -> Any:
        if type(ref) is not Place:
            return ZERO if ref is None else self.slots[ref]
        if self.slots[ref.slot] is ZERO:
            return ZERO
        if ref.overlaps:
            flat, index = self.unrolled(ref)
            return flat[index]
        return self.view(ref)

    def take(self, ref: Ref) -> Any:
        """The shadow of what a step has made, which nothing before that step can have."""
        if type(ref) is not Place:
            return self.slots[ref]
        d = self.slots[ref.slot]
        if ref.window is None or d is ZERO:
            self.slots[ref.slot] = ZERO
            return d
        view = self.view(ref)
        d = view.copy()
        view[...] = 0
        return d

    def add(self, ref: Ref, d: Any, owned: bool = False) -> None:
        """Add `d`, undoing any broadcast. If it is `owned`, nobody else will use it again."""
        if type(ref) is not Place:
            self.slots[ref] = self.slots[ref] + _as_scalar(ref, d)
            return
        if (
            type(d) is np.ndarray
            and ref.window is None
            and d.shape == ref.shape
            and d.dtype is ref.dtype
        ):
            if (total := self.slots[ref.slot]) is ZERO:
                self.slots[ref.slot] = d if owned and d.flags.carray else d.copy()
            else:
                total += d
            return
        d = fitted(d, ref.dtype)
        if type(d) is np.ndarray and d.shape != ref.shape:
            d = _unbroadcast(d, ref.shape)
        if ref.overlaps:
            flat, index = self.unrolled(ref)
            np.add.at(flat, index, d)
        elif self.slots[ref.slot] is ZERO and _fills(d, ref):
            self.slots[ref.slot] = d if owned and _is_adoptable(d) else d.copy()
        else:
            view = self.view(ref)
            view += d

    def put(self, ref: Ref, d: Any, owned: bool = False) -> None:
        """Make `d`, broadcast, the shadow of what a step has made."""
        if type(ref) is not Place:
            self.slots[ref] = _as_scalar(ref, d)
        elif owned and _fills(d, ref) and _is_adoptable(d):
            self.slots[ref.slot] = d
        elif d is not ZERO or self.slots[ref.slot] is not ZERO:
            self.view(ref)[...] = fitted(d, ref.dtype)


def fitted(d: Any, dtype: Any) -> Any:
    """`d`, without its imaginary part if it is to be the shadow of real numbers."""
    return d.real if dtype.kind != "c" and is_complex(d) else d


@as_is
def is_complex(value: Any) -> bool:
    return value.dtype.kind == "c" if type(value) is np.ndarray else isinstance(value, _COMPLEX)


def conjugated(value: Any) -> Any:
    return np.conj(value) if is_complex(value) else value


def _as_scalar(ref: Ref, d: Any) -> Any:
    if type(d) is np.ndarray:
        d = d.sum()
    return d.real if isinstance(d, _COMPLEX) and type(ref) is not ComplexSlot else d


@as_is
def _fills(d: Any, place: Place) -> bool:
    whole = place.window is None and type(d) is np.ndarray
    return whole and d.shape == place.shape and d.dtype == place.dtype


@as_is
def _is_adoptable(d: Any) -> bool:
    return d.flags.carray


def _unbroadcast(d: Any, shape: tuple[int, ...]) -> Any:
    axes, remaining = _stretched(d.shape, shape)
    return d.sum(axis=axes).reshape(remaining) if axes else d


@as_is
def _stretched(given: tuple[int, ...], shape: tuple[int, ...]) -> tuple[Any, Any]:
    """The axes of `given` that `shape` lacks or has at length 1, and the shape without them."""
    rank = len(given)
    padded = ((0,) * rank + shape)[len(shape) :]
    axes = tuple(k for k in range(rank) if padded[k] == 0 or padded[k] == 1 != given[k])
    return axes, tuple(min(n, m) for n, m in zip(given, padded, strict=True) if m)


def matrix_times(a: Any, b: Any) -> Any:
    """`a @ b`, where a term is zero if either factor is."""
    product = a @ b
    if not np.isnan(product).any():
        return product
    bad_a, bad_b = ~np.isfinite(a), ~np.isfinite(b)
    finite_terms = np.where(bad_a, 0, a) @ np.where(bad_b, 0, b)
    return np.where((bad_a @ (b != 0)) | ((a != 0) @ bad_b), product, finite_terms)[()]
