"""Looks for the signs of a lost slope in recorded code, as `transforms.signs` does when typed."""

from __future__ import annotations

import bisect
import builtins
import contextlib
import enum
import functools
import math
import operator
import sys
import types
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, fields
from typing import Any

import numpy as np

from adcompiler.analysis.decisions import EQUALITIES, ORDERS, POWERS, SIGNS, signed
from adcompiler.api.rules import stop_gradient
from adcompiler.dynamic.record.obstacles import Site, here, located
from adcompiler.dynamic.record.reach import ATOMS, CONTAINERS, holds
from adcompiler.dynamic.record.substitutes import Function
from adcompiler.dynamic.record.tape import Tape
from adcompiler.singular import decompositions
from adcompiler.singular.lookout import Lookout, Watched
from adcompiler.singular.units import unit_of
from adcompiler.transforms import conditions
from adcompiler.transforms.conditions import (
    CLOSED,
    FINE,
    HAIR,
    HUGE,
    MOST_NEAR,
    NEAR,
    SHRINKING,
    TINY,
    WIDER,
    Kind,
    Sign,
)
from adcompiler.typed.pipeline import Request
from adcompiler.typed.program import Program

APPROACH = 1e-2  # a residual that was below this at its last test has converged in good order
MOST_ITERATORS, MOST_ITEMS, MOST_FAILURES, MOST_NESTED = 64, 1024, 3, 4

_REALS = frozenset({float, int, np.float64, np.float32, np.int64})
_COMPLEX = frozenset({complex, np.complex128, np.complex64})
_NO_KEYS = frozenset({int, bool, type(None), type})
_UNEQUAL = (operator.ne, np.not_equal)


@dataclass(slots=True)
class _History:
    """Of the tests at one place in the code."""

    size: float = 0.0  # of the value that was last held against a tolerance
    envelope: float = 0.0
    first: float = 0.0
    last: float = 0.0
    outcomes: int = 0  # since the first, as two bits
    unit: float = 0.0  # see `unit_of`; or 0, until that is known
    widest: float = 1.0  # the largest bound that may be a tolerance in that unit
    count: int = 0  # of the entries that passed the last test
    nearest: _History | None = None  # of the entry that was nearest to passing or failing

    def set_unit(self, unit: float) -> None:
        self.unit, self.widest = unit, min(1.0, TINY * unit)


@contextlib.contextmanager
def observing(tape: Tape, lookout: Lookout | None, order: int) -> Iterator[None]:
    """The signs of what is recorded meanwhile go to `lookout`."""
    if lookout is None:
        yield
        return
    tape.observer = observer = Observer(lookout, tape, order)
    try:
        yield
    finally:
        tape.observer = None
    observer.finish()


class Observer:
    """The dynamic path calls its public methods."""

    def __init__(self, lookout: Lookout, tape: Tape, order: int) -> None:
        self.lookout, self.tape, self.table = lookout, tape, tape.table
        self.is_rehearsal = lookout.rehearsal is not None
        self.functions = conditions.AT_ZERO | conditions.TO_ZERO | conditions.AT_ONE
        self.functions |= conditions.EXTREMES if order > 1 else frozenset()
        self.is_decomposing, self._order = False, order
        self._histories: dict[Any, _History | None] = {}
        self._search: tuple[Any, Any, Any] = None, None, None  # the last, in a table
        self._members: dict[float, float] = {}
        self._sites: dict[Any, tuple[Kind, Site]] = {}
        if lookout.rehearsal is not None:
            lookout.rehearsal.before_recording()

    def finish(self) -> None:
        lookout, tape = self.lookout, self.tape
        lookout.signs |= {_sign_at(kind, site): None for kind, site in self._sites.values()}
        lookout.steps = len(tape.steps)
        lookout.has_overrides |= tape.has_user_rules

    def note(self, kind: Kind, frame: Any) -> None:
        if (key := (kind, id(frame.f_code), frame.f_lasti)) not in self._sites:
            self._sites[key] = kind, here()
            self.lookout.is_nested |= self.tape.depth >= self._order

    def _history(self, frame: Any) -> _History | None:
        """None in our own code, whose tests are made with their slopes in mind."""
        key = id(frame.f_code), frame.f_lasti
        if (found := self._histories.get(key)) is None and key not in self._histories:
            found = self._histories[key] = None if _module(frame).startswith(_OURS) else _History()
            if found and (unit := self.lookout.memory.units.get(key)):
                found.set_unit(unit)
        return found

    def compared(self, op: Any, a: Any, b: Any, result: Any, depth: int = 2) -> None:
        if type(a) in _REALS and type(b) in _REALS:
            is_first, is_second = id(a) in self.table, id(b) in self.table
            if is_first or is_second:
                x, y = (a, b) if is_first else (b, a)
                self._of_numbers(op, x, y, is_first and is_second, result, _caller(depth))
        elif type(result) is np.ndarray:
            self._of_arrays(op, a, b, result, _caller(depth))
        elif op is operator.contains or (op in EQUALITIES and _may_be_keys(a, b, result)):
            is_hit = bool(result) != (op in _UNEQUAL)
            keys = (b,) if op is operator.contains else (a, b)
            if is_hit and any(map(self._is_varied_key, keys)):  # text holds only so many digits
                self._tied(_caller(depth), Kind.KEY if type(b) is str else Kind.TIE)
        elif type(result) is np.bool_:  # of arrays with no axes
            self._of_arrays(op, a, b, result, _caller(depth))

    def _is_varied_key(self, value: Any, depth: int = 0) -> bool:
        if type(value) is memoryview:
            return self.tape.ref(value.obj) is not None or id(value) in self.table
        if id(value) in self.table or type(value) in ATOMS or depth > MOST_NESTED:
            return id(value) in self.table
        return any(self._is_varied_key(part, depth + 1) for part in _parts_of(value))

    def _tied(self, frame: Any, kind: Kind = Kind.TIE) -> None:
        if self._history(frame) is not None:
            self.note(kind, frame)

    def _of_numbers(
        self, op: Any, x: Any, y: Any, is_mutual: bool, result: Any, frame: Any
    ) -> None:
        if (history := self._history(frame)) is None:
            if x == 0 == y and _module(frame).startswith(_LIBRARY):  # as in a norm
                self.note(Kind.CORNER, frame)
            return
        if x == y or x != x:
            self.note(Kind.TIE, frame)
        if op in EQUALITIES:
            return
        if not is_mutual and _is_at_a_limit(abs(float(x) - float(y)), abs(x), float(y)):
            self.note(Kind.SMALL, frame)
        if 0 < abs(y) <= TINY:
            self._against(abs(x), TINY if is_mutual else abs(y), history, frame)
            if not is_mutual:
                return
        elif TINY < y <= history.widest and x > 0:
            self._against_scaled(x, float(x), float(y), history, frame)
        self._trial(abs(float(x) - float(y)), bool(result), history, frame)

    def _against_scaled(
        self, x: Any, size: float, bound: float, history: _History, frame: Any
    ) -> None:
        """The steps before a test are read only once, however often the derivative is called."""
        if not history.unit:
            history.set_unit(unit_of(self.tape, x))
            self.lookout.memory.units[id(frame.f_code), frame.f_lasti] = history.unit
        if bound <= history.widest:
            self._against(size / history.unit, bound / history.unit, history, frame)

    def _against(self, size: float, tolerance: float, history: _History, frame: Any) -> None:
        """An iteration is meant to meet its tolerance, but not at once."""
        before, history.size = history.size, size
        if size <= tolerance:
            if not tolerance < before <= (APPROACH if size else APPROACH**3):
                self.note(Kind.SMALL, frame)
        elif before <= tolerance and size <= min(NEAR * tolerance, MOST_NEAR):
            self.note(Kind.NEAR, frame)

    def _trial(self, gap: float, outcome: bool, history: _History, frame: Any) -> None:
        history.envelope *= SHRINKING
        if gap <= history.envelope < math.inf:
            history.outcomes |= 1 << outcome
            if history.outcomes == 3 and max(gap, history.last) < CLOSED * history.first:
                self.note(Kind.SEARCH, frame)
        else:
            history.envelope, history.first, history.outcomes = WIDER * gap, gap, 0
        history.last = gap

    def _of_arrays(self, op: Any, a: Any, b: Any, result: Any, frame: Any) -> None:
        if not result.size or not _is_numeric(a) or not _is_numeric(b):
            return
        x, y = (a, b) if self.tape.ref(a) is not None else (b, a)
        if x is b and self.tape.ref(b) is None:
            return
        history, is_one_bound = self._history(frame), type(y) in _REALS
        if op in EQUALITIES:
            if a is b and history is not None and _any(a != a):
                self.note(Kind.TIE, frame)
            if np.count_nonzero(result) != (result.size if op in _UNEQUAL else 0):
                if history is not None:
                    self.note(Kind.TIE, frame)
                elif is_one_bound and y == 0 and _module(frame).startswith(_LIBRARY):
                    self.note(Kind.CORNER, frame)
            return
        if history is None:
            return
        with np.errstate(all="ignore"):
            gaps = np.abs(x if is_one_bound and y == 0 else x - y)
        if (least := float(np.fmin.reduce(gaps, None))) == 0:
            self.note(Kind.TIE, frame)
            least = float(np.min(gaps, initial=math.inf, where=gaps > 0))
        if is_one_bound and (abs(y) >= HUGE or conditions.margin_of(y)):
            if _is_at_a_limit(least, np.abs(x).max(), float(y)):
                self.note(Kind.SMALL, frame)
        if is_one_bound and 0 < abs(y) <= TINY:
            self._against(float(np.abs(x).min()), float(abs(y)), history, frame)
            return
        bound = y if is_one_bound else y.item(0).real  # each entry may have its own tolerance
        if 0 < bound <= TINY:
            self._against(float(np.abs(x).min()), bound, history, frame)
        elif TINY < bound <= history.widest and (size := float(np.abs(x).max())) > 0:
            self._against_scaled(x, size, float(bound), history, frame)
        # All the entries may be searched for at once, or only the first to cross may count.
        count, nearest = int(np.count_nonzero(result)), history.nearest or _History()
        self._trial(float(np.add.reduce(gaps, None)), count % 2 == 1, history, frame)
        self._trial(least, count != history.count, nearest, frame)
        history.count, history.nearest = count, nearest

    def applied(self, fn: Any, operands: Sequence[Any], out: Any) -> None:
        x, y = operands[0], operands[-1]
        if fn in POWERS and type(y) in _REALS and y % 1 == 0:
            return
        if fn in conditions.AT_ZERO:
            shows = x == 0
        elif fn in conditions.TO_ZERO:
            shows = out == 0
        else:
            shows = abs(x) == 1 if fn in conditions.AT_ONE else x == y
        if _any(shows):
            frame = _caller(1)
            if not _module(frame).startswith(_OURS) or _module(frame).startswith(_LIBRARY):
                self.note(Kind.CORNER, frame)

    def floored(self, x: Any, out: Any) -> None:
        if self._floats(x) is not None and _is_numeric(out) and _any(abs(out) >= FINE):
            self._tied(_caller(1), Kind.KEY)

    def hashed(self, number: float) -> None:
        """A set keeps one of two varied floats that are equal."""
        if id(number) in self.table and self._members.setdefault(number, number) is not number:
            self._tied(_caller(1))

    def failed(self) -> None:
        """An operation on a varied value has raised. If that is caught, it is a guard.

        If it is so time after time, it may be the test of a search.
        """
        if (history := self._history(frame := _caller(1))) is not None:
            history.outcomes += 1
            self.note(Kind.SEARCH if history.outcomes > MOST_FAILURES else Kind.TIE, frame)

    def will_change(self, objects: list[Any]) -> None:
        """A compiled region may reach them through helpers that the record never calls."""
        if self.lookout.rehearsal is not None:
            self.lookout.rehearsal.saved.add(objects)

    def value_of(self, program: Program, wrt: tuple[int, ...], leaves: Any, limit: Any) -> Any:
        """The outputs of a compiled region."""
        return Watched(program, wrt, self.lookout).run(Request("value"), leaves, (), limit)[0]

    def callee(self, fn: Any, known: Function) -> Function:
        """What runs in place of `fn`, where it would otherwise be `known`."""
        lookout = self.lookout
        if fn is stop_gradient:
            lookout.has_overrides = True
        if decompositions.is_one(fn):
            return decompositions.watched(self, fn, known)
        if lookout.rehearsal is not None:
            known = lookout.rehearsal.callee(fn, known)
        elif fn is builtins.next:
            return functools.partial(self._drawn, known)
        if lookout.is_quiet or (look := _LOOKS.get(id(fn))) is None:
            return known

        def call_and_look(*args: Any, **kwargs: Any) -> Any:
            result = known(*args, **kwargs)
            if args and (type(args[0]) not in _REALS or id(args[0]) in self.table or args[1:]):
                look(self, fn, args, kwargs, result)
            return result

        return call_and_look

    def _drawn(self, known: Function, iterator: Any, /, *default: Any) -> Any:
        """Keep the items of the first few iterators, in case the call has to be rehearsed."""
        item, drawn = known(iterator, *default), self.lookout.drawn
        if id(iterator) in drawn or len(drawn) < MOST_ITERATORS:
            items = drawn.setdefault(id(iterator), (iterator, []))[1]
            items += [item] * (len(items) < MOST_ITEMS)
        return item

    # Each of these looks at one call of a function. The caller's frame is two up.

    def _floats(self, value: Any) -> Any:
        """`value` as NumPy sees it, if that is varied floats."""
        if type(value) in _REALS:
            return value if id(value) in self.table else None
        if type(value) in (np.ndarray, list, tuple) and holds(self.tape, (value,)):
            array = np.asarray(value) if type(value) is np.ndarray else np.array(value, object)
            return array if array.dtype.kind == "f" and array.size else None
        return None

    def _as_operator(self, fn: Any, args: Any, kwargs: Any, result: Any) -> None:
        self.compared(fn, args[0], args[1], result, 3)

    def _closeness(self, fn: Any, args: Any, kwargs: Any, result: Any) -> None:
        frame = _caller(2)
        if (history := self._history(frame)) is not None and holds(self.tape, args[:2]):
            if is_close := bool(np.any(result)):
                self.note(Kind.NEAR if history.outcomes else Kind.SMALL, frame)
            history.outcomes = not is_close

    def _extreme(self, fn: Any, args: Any, kwargs: Any, result: Any) -> None:
        items = args if args[1:] else args[0]
        if type(result) in _REALS and type(items) in (tuple, list, np.ndarray) and not kwargs:
            equals = [x for x in items if x == result]
            if equals[1:] and holds(self.tape, (items if type(items) is np.ndarray else equals,)):
                self._tied(_caller(2))

    def _shared_extreme(self, fn: Any, args: Any, kwargs: Any, result: Any) -> None:
        if self._order > 1 and (x := self._floats(args[0])) is not None and _has_equal_ends(x):
            self._tied(_caller(2), Kind.CHOICE)

    def _rank(self, fn: Any, args: Any, kwargs: Any, result: Any) -> None:
        if (x := self._floats(args[0])) is not None and _any(result < min(np.shape(x)[-2:] or [1])):
            self._tied(_caller(2), Kind.CHOICE)

    def _sign_of_determinant(self, fn: Any, args: Any, kwargs: Any, result: Any) -> None:
        frame = _caller(2)
        if holds(self.tape, args) and np.ndim(result[0]) == 0 and (history := self._history(frame)):
            self._trial(math.exp(min(result[1], 700.0)), bool(result[0].real > 0), history, frame)

    def _place_in_a_grid(self, fn: Any, args: Any, kwargs: Any, result: Any) -> None:
        self._place_of_a_knot(fn, args, kwargs, result)
        frame = _caller(2)
        if holds(self.tape, args[:2]) and len(args[0]) and (history := self._history(frame)):
            history.outcomes = 3
            if isinstance(args[0][0], float):
                self._trial(float(args[0][-1] - args[0][0]), True, history, frame)

    def _place_of_a_knot(self, fn: Any, args: Any, kwargs: Any, result: Any) -> None:
        """Searches of one table from the left and from the right differ only on a knot."""
        if len(args) < 2:
            return
        table, x = args[1::-1] if fn is np.digitize else args[:2]
        (old_table, old_x, old_result), self._search = self._search, (table, x, result)
        if table is old_table and np.shape(result) == np.shape(old_result):
            if self._floats(x) is not None and _any((result != old_result) & np.equal(x, old_x)):
                self._tied(_caller(2))

    def _truth(self, fn: Any, args: Any, kwargs: Any, result: Any) -> None:
        operands = map(self._floats, args[:2] if fn in conditions.LOGIC else args[:1])
        if any(x is not None and not np.all(x) for x in operands):
            self._tied(_caller(2))

    def _conversion(self, fn: Any, args: Any, kwargs: Any, result: Any) -> None:
        if type(result) is np.ndarray and result.dtype.kind == "b":
            if (x := self._floats(args[0])) is not None and not np.all(x):
                self._tied(_caller(2))

    def _match(self, fn: Any, args: Any, kwargs: Any, result: Any) -> None:
        is_found = np.any(result != kwargs.get("invert", False))
        if is_found and any(self._floats(arg) is not None for arg in args[:2]):
            self._tied(_caller(2))

    def _item(self, fn: Any, args: Any, kwargs: Any, result: Any) -> None:
        if isinstance(wanted := args[1], float):
            equals = [
                x for x in args[0] if isinstance(x, float) and x is not wanted and x == wanted
            ]
            if equals and any(map(self._is_varied_key, (wanted, *equals))):
                self._tied(_caller(2))

    def _nan(self, fn: Any, args: Any, kwargs: Any, result: Any) -> None:
        if (x := self._floats(args[0])) is not None and _any(x != x):
            self._tied(_caller(2))

    def _ceiling(self, fn: Any, args: Any, kwargs: Any, result: Any) -> None:
        if (x := self._floats(args[0])) is not None and _any(x == result):
            self._tied(_caller(2))

    def _sign(self, fn: Any, args: Any, kwargs: Any, result: Any) -> None:
        frame = _caller(2)
        if (x := self._floats(signed(fn, args))) is not None and (history := self._history(frame)):
            if _any(x == 0):
                self.note(Kind.CORNER, frame)
            self._trial(float(np.sum(abs(x))), np.count_nonzero(x > 0) % 2 == 1, history, frame)

    def _place_of_extreme(self, fn: Any, args: Any, kwargs: Any, result: Any) -> None:
        frame = _caller(2)
        if (x := self._floats(args[0])) is not None and (history := self._history(frame)):
            if _has_equal_ends(x):
                self.note(Kind.CHOICE, frame)
            history.outcomes = 3  # a grid that is refined may well keep its best place
            self._trial(float(np.ptp(x)), True, history, frame)

    def _rounding(self, fn: Any, args: Any, kwargs: Any, result: Any) -> None:
        if (x := self._floats(args[0])) is None:
            return
        digits = args[1] if args[1:] else kwargs.get("decimals", kwargs.get("ndigits"))
        if fn is np.ndarray.astype and result.dtype.kind not in "iu":
            if result.dtype.kind == "b" and not np.all(x):
                self._tied(_caller(2))
            return
        if (type(digits) is int and 10.0**digits >= FINE) or _any(abs(x) >= FINE):
            if self._history(frame := _caller(2)) is not None:
                self.note(Kind.KEY, frame)


_OURS, _LIBRARY = "adcompiler.", "adcompiler.library"
_ENGINE = (
    *("adcompiler.dynamic.semantics", "adcompiler.dynamic.handlers"),
    *("adcompiler.frontend.jitted", __name__),
)
_LOOKED_AT: dict[Any, Any] = {
    Observer._as_operator: [fn for fn in EQUALITIES | ORDERS if type(fn) is np.ufunc],
    Observer._closeness: [
        math.isclose,
        np.isclose,
        np.allclose,
        np.array_equal,
        np.array_equiv,
    ],
    Observer._extreme: [max, min],
    Observer._truth: [
        *(bool, np.any, np.all, np.count_nonzero, np.nonzero, np.flatnonzero, np.argwhere),
        *(np.ndarray.any, np.ndarray.all, np.ndarray.nonzero),
        *(np.where, np.compress, np.extract, np.trim_zeros, *conditions.LOGIC),
    ],
    Observer._shared_extreme: [
        np.max,
        np.min,
        np.amax,
        np.amin,
        np.ptp,
        np.ndarray.max,
        np.ndarray.min,
    ],
    Observer._sign_of_determinant: [np.linalg.slogdet],
    Observer._rank: [np.linalg.matrix_rank],
    Observer._place_in_a_grid: [np.searchsorted, np.ndarray.searchsorted],
    Observer._place_of_a_knot: [np.digitize, bisect.bisect_left, bisect.bisect_right],
    Observer._item: [list.count, list.index, tuple.count, tuple.index],
    Observer._conversion: [np.array, np.asarray],
    Observer._match: [np.isin, float.is_integer, np.float64.is_integer],
    Observer._nan: [math.isnan, math.isfinite, np.isnan, np.isfinite, np.nan_to_num],
    Observer._place_of_extreme: [np.argmin, np.argmax, np.ndarray.argmin, np.ndarray.argmax],
    Observer._ceiling: [math.ceil, np.ceil],
    Observer._sign: list(SIGNS),
    Observer._rounding: [
        *(round, int, math.floor, np.round, np.around, np.rint, np.floor),
        *(np.ndarray.round, np.ndarray.astype),
    ],
}
_LOOKS = {id(fn): look for look, fns in _LOOKED_AT.items() for fn in fns}


@functools.lru_cache(maxsize=1024)
def _sign_at(kind: Kind, site: Site) -> Sign:
    return Sign(kind, located(site))


def _caller(depth: int) -> Any:
    """The frame so many calls up, or above that the first which is not the engine's own."""
    frame: Any = sys._getframe(depth + 1)
    while frame.f_globals.get("__name__", "").startswith(_ENGINE):
        frame = frame.f_back
    return frame


def _module(frame: Any) -> str:
    return str(frame.f_globals.get("__name__"))


def _may_be_keys(a: Any, b: Any, result: Any) -> bool:
    """Whether two values have been compared as wholes, by code that is not recorded."""
    if type(a) in _COMPLEX or type(b) in _COMPLEX:
        return type(result) in (bool, np.bool_)
    return type(result) is bool and type(a) not in _NO_KEYS and not isinstance(a, enum.Enum)


def _parts_of(key: Any) -> Iterable[Any]:
    """Those that its `==` compares. One that the user has written is recorded instead."""
    cls = type(key)
    if cls is types.SimpleNamespace or issubclass(cls, dict):
        return dict.values(key if issubclass(cls, dict) else vars(key))
    if getattr(getattr(cls, "__dataclass_params__", None), "eq", False):
        return [getattr(key, field.name, None) for field in fields(key) if field.compare]
    return next((base.__iter__(key) for base in CONTAINERS if issubclass(cls, base)), ())


def _has_equal_ends(x: Any) -> bool:
    """Whether several entries may be the largest or the smallest, along any axis."""
    return np.ndim(x) > 1 or any(np.count_nonzero(x == end(x)) > 1 for end in (np.max, np.min))


def _is_at_a_limit(gap: float, size: float, bound: float) -> bool:
    """Whether a value is past a bound that stands for infinity, or at one for a single point."""
    if HUGE <= abs(bound) <= size:
        return bound != math.inf
    return 0 < gap <= 2 * TINY and gap <= HAIR * abs(bound) + 2 * conditions.margin_of(bound)


def _is_numeric(value: Any) -> bool:
    return type(value) in _REALS or (type(value) is np.ndarray and value.dtype.kind in "fiuc")


def _any(truths: Any) -> bool:
    return bool(np.count_nonzero(truths) if type(truths) is np.ndarray else truths)
