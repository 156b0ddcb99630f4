"""The record of one running derivative: which values are varied, and the steps taken so far.

Each varied scalar, and each piece of memory that holds varied entries, has a numbered slot. A
sweep keeps one shadow per slot, and reads the shadow of a view through the same window, so
that shadows alias exactly as values do.
"""

from __future__ import annotations

import bisect
import ctypes
import functools
import operator
import os
import sys
import time
import weakref
from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.lib.array_utils import byte_bounds

from adcompiler.dynamic.record import replay
from adcompiler.dynamic.record.obstacles import Obstructed, Reason, here
from adcompiler.runtime.errors import ADError, UnsupportedError

_LARGE_BYTES = 4096
_UNHELD = (lambda kept: sys.getrefcount(kept[0]))([object()])  # references, if a list alone has it
# Sums of many adjoints would drift in less than double precision.
_WIDER = {np.dtype(narrow): np.dtype(wide) for narrow, wide in ("ed", "fd", "FD")}

_DISGUISED = Reason(
    "cannot differentiate through this view of an array",
    "it reads the bits of varied floats as another type.",
    "convert with `astype`, or view `adcompiler.stop_gradient(...)` of the array.",
)
_ASTRIDE = Reason(
    "cannot differentiate through this array",
    "it was made over the same buffer as a varied array, and overlaps it in part.",
    "make one array over the whole buffer, and take slices of that.",
)


class ComplexSlot(int):
    """The slot of a complex scalar. That of any other scalar is a plain int."""


@dataclass(slots=True)
class Place:
    """Where the shadow of an array lies in that of a slot. It has double precision at least."""

    slot: int
    storage: tuple[tuple[int, ...], np.dtype[Any]]  # shape and type of the slot's whole shadow
    shape: tuple[int, ...]
    dtype: np.dtype[Any]  # of the shadow
    window: tuple[int, tuple[int, ...]] | None = None  # offset and strides, unless it is the whole
    overlaps: bool = False  # whether two of its entries can be the same memory


Ref = Any  # the slot of a scalar, the `Place` of an array, or None for what is not varied


def slot_of(ref: Ref) -> int:
    return ref.slot if type(ref) is Place else ref


def root_of(array: Any) -> Any:
    """The array that all views of this memory lead back to."""
    root, base = array, array.base
    while base is not None:
        if isinstance(base, np.ndarray):
            root, base = base, base.base
        else:  # `as_strided` and the buffer protocol put an object of their own in between
            below = base.obj if type(base) is memoryview else getattr(base, "base", None)
            base = None if below is base else below  # Cython's arrays are their own base
    return root


def _address_by_interface(array: Any) -> int:
    return array.__array_interface__["data"][0]


def _address_by_field(array: Any) -> int:
    """Ten times faster: the data pointer is the first field of NumPy's array structure."""
    return ctypes.c_size_t.from_address(id(array) + object.__basicsize__).value


_probe = np.empty(2)[1:]
_has_field = _address_by_field(_probe) == _address_by_interface(_probe)
address = _address_by_field if _has_field else _address_by_interface


class Tape:
    def __init__(self) -> None:
        self.table: dict[int, Ref] = {}  # by the id of a scalar, an object or a root array
        self.values: list[Any] = [None]  # by slot; keeps the ids taken. Slot 0 is for constants
        self.steps: list[Any] = []
        self.depth = 0  # how many inner derivatives are recording
        self.writes: dict[int, int] = {}  # how often each slot's memory has been overwritten
        self.has_gaps = False  # whether some step lacks a derivative, in one direction or both
        self.has_user_rules = False
        self.refusal: ADError | None = None  # the first that the function might have caught
        self.library_call: Any = None  # the function of NumPy or SciPy that is being followed
        self.observer: Any = None  # looks for signs of a lost slope
        self.replay = replay.Replay()  # the calls that compiled code made before it gave up
        self.offload: Any = None  # runs regions, where the back end allows them
        self.regions: list[Any] = []  # a `regions.Report` for each that ran or was refused

        # What was learnt about the program. It lasts one call, so rebinding takes effect.
        self.callees: dict[int, Any] = {}
        self.methods: dict[Any, Any] = {}  # as `callees`, for the function in a bound method
        self.pinned: list[Any] = []  # objects whose ids are keys here
        self.readers: dict[type, dict[str, Any]] = {}
        self.subscripts: dict[type, tuple[Any, Any]] = {}  # what reads and writes a sparse matrix
        self.writers: dict[type, dict[str, Any]] = {}
        self.copies: dict[Any, Any] = {}  # the latest saved copy of each large array
        self.pasts: dict[Any, Any] = {}  # the latest that `past` has noted of each place
        # The slots of what functions with rules have stored; the counts of writes and steps then.
        self.leftovers: dict[int, tuple[int, int]] = {}
        self.lent: dict[int, list[Any]] = {}  # by a root array, what those have returned of it
        self.twins: dict[int, list[Any]] = {}  # by each one's id, a `wrt` object and its copies
        self.workers: dict[int, Any] = {}  # for a thread or a future, its work, and what that held
        self.keys: dict[int, dict[Any, Any]] = {}  # for each dict, what is varied in its keys
        self.hashed: dict[int, Any] = {}  # objects whose `__hash__` has run rewritten
        self.key_slots: dict[int, Any] = {}  # each object that was a key, and what is varied in it
        self.misses: dict[int, list[int]] = {}  # by a function's code: see `calls._unless_constant`
        self.memos: dict[Any, Any] = {}  # what stands in for the cache of each memoized function
        self.searched: dict[int, tuple[Any, int, bool]] = {}  # a heap, its length, if it is lazy
        self.written_globals: dict[Any, tuple[Any, str]] = {}  # a scope and a name, see `reach`
        self.tainted: list[int] = []  # the slots of text and objects that may still be in use
        # Memory that is one with a slot's in the plain call, but a copy here. A write spoils it.
        self.aliases: dict[int, list[tuple[Ref, Reason]]] = {}
        self.exposed: list[Any] = []  # arrays whose address has been taken
        # Varied arrays whose memory another kind of object owns, after their bounds, in order.
        self.borrowed: list[tuple[int, int, Any]] = []
        self.buffers: dict[
            int, int
        ] = {}  # by such an owner's id, the slot of an opaque write to it
        self.files: dict[str, int] = {}  # the slot of each channel by which varied values have left
        self.first_left = 0  # when the first did, in nanoseconds
        self.own_files: set[str] = set()  # those that the function has since filled with constants

    def forget(self) -> None:
        """Drop what was learnt about functions and classes."""
        for learnt in (self.readers, self.writers, self.subscripts, self.callees, self.methods):
            learnt.clear()

    def has_tainted_objects(self) -> bool:
        """Whether the program still holds something varied that is no float."""
        while self.tainted and sys.getrefcount(self.values[self.tainted[-1]]) <= _UNHELD:
            self.tainted.pop()
        return bool(self.tainted)

    def root(self, array: Any) -> Any:
        """As `root_of`. But of two arrays made over one buffer, the one that was varied first."""
        root = array.base
        if type(root) is not np.ndarray or root.base is not None:
            root = root_of(array)
        if root.base is None or not array.size:
            return root
        first = self._first_over(array, root) if self.borrowed else root
        if self.buffers and (slot := self.buffers.get(id(_lender(first)))) is not None:
            if (whole := self.table.get(id(first))) is None or whole.slot < slot:
                self.obstruct([self.mark(first)], [slot, whole], None)
        return first

    def _first_over(self, array: Any, root: Any) -> Any:
        start, end = byte_bounds(array)
        k = bisect.bisect_left(self.borrowed, end, key=operator.itemgetter(0))
        low, high, first = self.borrowed[k - 1]
        if not k or high <= start or first is root:
            return root
        if start < low or end > high:
            raise UnsupportedError(_ASTRIDE.at(here()))
        return first

    def ref(self, value: Any) -> Ref:
        """How steps refer to a scalar or array, or None if it is not varied."""
        if not isinstance(value, np.ndarray) or value.base is None:
            return self.table.get(id(value))
        root = self.root(value)
        whole = self.table.get(id(root))
        if whole is None or value is root:
            return whole
        if value.dtype is not root.dtype and not _is_same_kind_of_number(value, root):
            if root.dtype.names and value.dtype.kind not in "fc":
                return None  # an integer field beside varied ones
            disguise = self.mark(np.empty(value.shape))
            self.obstruct([disguise], [whole], _DISGUISED)
            return disguise
        return _place_in(whole, root, value) if value.size else None

    def mark(self, value: Any) -> Ref:
        """Give a new slot to a scalar, an object, or an array that owns its memory."""
        slot = len(self.values)
        ref: Ref = slot
        if isinstance(value, np.ndarray):
            if not value.size:
                return None
            ref = _whole(slot, value)
            if value.base is not None and (lender := _lender(value)) is not None:
                bisect.insort(
                    self.borrowed, (*byte_bounds(value), value), key=operator.itemgetter(0)
                )
                if isinstance(value, np.memmap) and value.filename:
                    self.first_left = self.first_left or time.time_ns()
                    self.files[os.path.realpath(value.filename)] = slot
                self.table.setdefault(id(lender), slot)  # what is read through it is tainted
            if value.nbytes > _LARGE_BYTES:  # let it go when the program does
                self.table[id(value)] = ref
                self.values.append(weakref.ref(value, functools.partial(self.table.pop, id(value))))
                return ref
        elif isinstance(value, complex | np.complexfloating):
            ref = ComplexSlot(slot)
        elif not isinstance(value, float | np.floating):
            self.tainted.append(slot)
        self.table[id(value)] = ref
        self.values.append(value)
        return ref

    def result(self, value: Any) -> Ref:
        """Make a new scalar or array varied. The array may be a view of a temporary."""
        if not isinstance(value, np.ndarray) or value.base is None:
            return self.mark(value)
        return self.target(value)

    def target(self, array: Any) -> Ref:
        """The place of an array that is being overwritten. Its memory is varied from now on."""
        if not array.size:
            return None
        root = array if array.base is None else self.root(array)
        whole = self.table.get(id(root)) or self.mark(root)
        self.writes[whole.slot] = self.writes.get(whole.slot, 0) + 1
        if whole.slot in self.aliases:
            for other, reason in self.aliases.pop(whole.slot):
                self.obstruct([other], [whole, other], reason)
        if array is root:
            return whole
        place = _place_in(whole, root, array)
        if array.dtype is not root.dtype and not _is_same_kind_of_number(array, root):
            self.obstruct([whole], [whole], _DISGUISED)
        return place

    def relaid(self, root: Any) -> None:
        """Follow an assignment to the `shape` of a root array."""
        if (whole := self.table.get(id(root))) is not None:
            self.table[id(root)] = _place_in(whole, root, root)

    def obstruct(self, outs: list[Ref], ins: list[Ref], reason: Reason | None) -> None:
        if outs := [ref for ref in outs if ref is not None]:
            self.has_gaps = True
            known = tuple(ref for ref in ins if ref is not None)
            self.steps.append(Obstructed(tuple(outs), known, reason, here() if reason else ()))


def _lender(root: Any) -> Any:
    """The `bytearray`, C array or the like over whose buffer an array was made; or None."""
    return buffer_of(root.base)


def buffer_of(value: Any) -> Any:
    """The object, other than an array, that owns its memory, if that can be written; or None."""
    try:
        owner = value.obj if type(value) is memoryview else value
        with memoryview(owner) as buffer:
            return None if buffer.readonly or isinstance(owner, np.ndarray) else owner
    except (TypeError, ValueError, BufferError):
        return None


def _widening(root: Any) -> int:
    """How many bytes the shadow of this array has for each of its own."""
    return _WIDER[root.dtype].itemsize // root.itemsize if root.dtype in _WIDER else 1


@functools.lru_cache(maxsize=1024)
def _storage(shape: tuple[int, ...], dtype: Any) -> tuple[Any, Any]:
    """Shared, since a long record has few shapes."""
    return shape, _WIDER.get(dtype, dtype)


def _whole(slot: int, root: Any) -> Place:
    if root.flags.c_contiguous:
        storage = _storage(root.shape, root.dtype)
        return Place(slot, storage, *storage)
    (low, high), scale = byte_bounds(root), _widening(root)
    storage = _storage((-((low - high) // root.itemsize),), root.dtype)
    window = scale * (address(root) - low), tuple([scale * stride for stride in root.strides])
    return Place(slot, storage, root.shape, storage[1], window, overlaps(root))


def _place_in(whole: Place, root: Any, view: Any) -> Place:
    offset, strides, dtype = address(view) - address(root), view.strides, view.dtype
    unusual = 0 in strides or view.base is not root or whole.overlaps
    if whole.dtype is not root.dtype and (scale := _widening(root)) > 1:
        offset, strides = scale * offset, tuple([scale * stride for stride in strides])
        dtype = _WIDER.get(dtype, dtype)
    window = offset + whole.window[0] if whole.window else offset, strides
    return Place(whole.slot, whole.storage, view.shape, dtype, window, unusual and overlaps(view))


def overlaps(view: Any) -> bool:
    reach = view.itemsize
    for stride, length in sorted(zip(map(abs, view.strides), view.shape, strict=True)):
        if length > 1 and stride < reach:
            return True
        reach += stride * (length - 1)
    return False


def _is_same_kind_of_number(view: Any, root: Any) -> bool:
    """Whether a view's entries are the root's floats, perhaps as complex pairs or as fields."""
    ours, theirs = view.dtype, root.dtype
    if ours == theirs or ours.names:
        return True
    if theirs.names:
        return ours.kind in "fc"
    return ours.kind in "fc" and ours.char.lower() == theirs.char.lower() and ours.isnative


IDLE = Tape()  # current outside any derivative: nothing is ever varied on it
_current: ContextVar[Tape] = ContextVar("adcompiler.tape", default=IDLE)  # noqa: B039
current = _current.get
switch, switch_back = _current.set, _current.reset


def is_live() -> bool:
    """Whether a derivative is recording the code that is running now."""
    return current() is not IDLE


@contextmanager
def suspended() -> Iterator[None]:
    """Run code that can reach nothing varied as if no derivative were running."""
    token = switch(IDLE)
    try:
        yield
    except ADError as error:
        error.is_in_plain_call = True
        raise
    finally:
        switch_back(token)
