"""Numba functions on the dynamic path. `frontend.jitted` says what they mean."""

from __future__ import annotations

import functools
import operator
import sys
import types
from collections.abc import Sequence
from typing import Any, NoReturn

import numpy as np

from adcompiler.dynamic.record.obstacles import Reason, here
from adcompiler.dynamic.record.reach import holds
from adcompiler.dynamic.record.tape import current
from adcompiler.dynamic.rewrite.functions import rewritten
from adcompiler.dynamic.semantics import calls, indexing, opaque, operators
from adcompiler.frontend.jitted import frozen, functions, internals, rewriting
from adcompiler.frontend.jitted.calls import Body, call_compiled, common_kind
from adcompiler.frontend.jitted.path import BOOL, C128, F64, I64, U64, Kind, Path, Step
from adcompiler.runtime.errors import SourceError, UnsupportedError

_KINDS = {bool: Kind(BOOL), float: Kind(F64), complex: Kind(C128)} | {
    np.dtype(code).type: Kind(np.dtype(code)) for code in "?bhilqBHILQfdFD"
}
_FLOATS = float, np.float64
_PLAIN = frozenset("add sub mul lt le gt ge eq ne".split())


def substitute(fn: Any) -> Any:
    """What to call in place of a Numba function, or of a step of one."""
    if fn is sys.modules["numba"].prange:
        return range
    if isinstance(fn, Body):
        return functools.partial(_helper, fn)
    if isinstance(fn, Step):
        return functools.partial(fn.run, RECORDED)
    return functools.partial(_called, fn) if internals.is_compiled(fn) else None


def _helper(body: Body, method: str, /, *args: Any, **kwargs: Any) -> Any:
    if method == "operate" and args[0] in _PLAIN:
        if type(args[3]) in _FLOATS and type(args[4]) in _FLOATS:  # by far the most frequent
            return getattr(operators, args[0])(args[3], args[4])
    return getattr(body, method)(RECORDED, *args, **kwargs)


def _called(fn: Any, /, *args: Any, **kwargs: Any) -> Any:
    if not _is_varied(functions.function_of(fn), (*args, *kwargs.values())):
        return fn(*args, **kwargs)
    with np.errstate(all="ignore"):  # Numba gives no warnings
        return call_compiled(RECORDED, fn, args, kwargs)


def _is_varied(function: functions.Function, args: Sequence[Any]) -> bool:
    """Or whether typed code has inlined it and given up: its effects must not happen again."""
    tape = current()
    return bool(tape.replay) or holds(tape, args) or holds(tape, function.data_within())


class Recorded(Path):
    is_typed = False

    def kind(self, value: Any) -> Kind | None:
        cls = type(value)
        if cls is int:
            return Kind(U64 if value >= 2**63 else I64)
        if cls is np.ndarray:
            return Kind(value.dtype, value.ndim) if value.dtype.type in _KINDS else None
        return _KINDS.get(cls)

    def numba_type(self, value: Any) -> Any:
        return internals.type_of(value)

    def python_class(self, value: Any) -> type | None:
        return type(value) if type(value) in (int, float, complex) else None

    def known(self, value: Any) -> Any:
        return value if callable(value) else None

    def entry_kind(self, container: Any) -> Kind | None:
        if type(container) not in (list, dict) or not container:
            return None
        items = container.values() if type(container) is dict else container
        return common_kind([self.kind(next(ends(items))) for ends in (iter, reversed)])  # type: ignore[operator]

    def call(self, fn: Any, /, *args: Any, **kwargs: Any) -> Any:
        return calls.callee(fn)(*args, **kwargs)

    def draw(self, fn: Any, like: Any, args: Sequence[Any]) -> Any:
        if holds(current(), args):
            return opaque.run(fn, tuple(args), {}, _VARIED_DRAW)
        return (
            self.call(fn, *args) if current().replay and current().replay.knows(fn) else fn(*args)
        )

    def is_constant(self, function: functions.Function, args: Sequence[Any]) -> bool:
        return not _is_varied(function, args)

    def cast(self, value: Any, dtype: np.dtype[Any]) -> Any:
        if type(value) is np.ndarray:
            return self.call(np.astype, value, dtype)
        if dtype.kind in "fc" or dtype == BOOL:
            return self.call(dtype.type, value)
        if self.kind(value).dtype.kind == "f":  # type: ignore[union-attr]
            value = self.call(int, value) if np.isfinite(value) else -(2**63)
        if type(value) is int and id(value) not in current().table:
            return np.uint64(value % 2**64).astype(dtype)
        return self.call(np.astype, self.call(np.asarray, value), dtype)[()]

    def new_list(self, items: Sequence[Any]) -> Any:
        return list(items)

    def store(self, base: Any, index: Any, value: Any) -> None:
        indexing.store(value, base, index)

    def place(self, base: Any, index: Any) -> tuple[Any, ...]:
        return indexing.item_at(base, index)

    def update(self, op: Any, place: Any, value: Any) -> None:
        indexing.update_item(place, functools.partial(self.in_place, op), value)

    def in_place(self, op: Any, target: Any, value: Any) -> Any:
        return getattr(operators, f"i{op.__name__.rstrip('_')}")(target, value)

    def may_overflow(self, op: Any, a: Any, b: Any) -> bool:
        is_small = -(2**31) < a < 2**31 and -(2**31) < b < 2**31
        return not is_small or op in (operator.pow, operator.lshift)

    def may_overlap(self, target: Any, operand: Any) -> bool:
        return bool(np.shares_memory(target, operand))

    def may_be_transposed(self, array: Any) -> bool:
        return bool(array.flags.f_contiguous and not array.flags.c_contiguous)

    def require_divisor(self, dividend: Any, divisor: Any) -> None:
        if divisor == 0:
            raise ZeroDivisionError("division by zero")

    def assume(self, holds: Any, what: str) -> None:
        raise AssertionError("only typed code assumes")

    def default(self, function: functions.Function, name: str) -> Any:
        return function.parameters.parameters[name].default

    def is_pythons_set(self, value: Any) -> bool:
        return type(value) is set

    def rely_on_globals(self, body: Body) -> None:
        """They are looked at afresh at each call."""

    def run(self, body: Body, args: Sequence[Any], kwargs: dict[str, Any]) -> Any:
        function, fn = body.function, body.function.fn
        replaced = body.frozen.replacements(every_array=True) if body.frozen else {}
        self._refuse_varied_globals(body, replaced)
        try:
            code = function.code(list(replaced))
        except SourceError as error:
            what, problem = f"cannot differentiate this call to `{fn.__name__}`", error.args[0]
            cause = f"it can reach a varied value, but its source cannot be found: {problem.cause}"
            reason = Reason(what, cause, problem.help, SourceError)
            return opaque.run(function.dispatcher or fn, tuple(args), kwargs, reason)
        given = replaced | {rewriting.HELPER: body}
        cells = dict(zip(fn.__code__.co_freevars, fn.__closure__ or (), strict=True))
        cells |= {name: types.CellType(value) for name, value in given.items()}
        closure = tuple(cells[name] for name in code.co_freevars)
        twin = types.FunctionType(code, fn.__globals__, fn.__name__, None, closure)
        return rewritten(twin)(*args, **kwargs)

    def _refuse_varied_globals(self, body: Body, replaced: dict[str, Any]) -> None:
        """What the plain call does with one depends on when Numba compiles the function."""
        fn = body.function.fn
        for name, value in body.function.outside.data().items():
            is_captured = name in fn.__code__.co_freevars
            is_copied = not isinstance(value, np.ndarray) or frozen.is_copied(value)
            is_frozen = name in replaced and name in body.frozen.changed()
            if is_copied and not is_frozen and holds(current(), (value,)):
                if name in replaced or not is_captured:
                    self.refuse(
                        f"this call to `{fn.__name__}`",
                        f"`{name}` is varied, but Numba freezes it when it compiles the function.",
                        "pass it as an argument.",
                    )

    def fail(self, error: type[Exception], message: str) -> NoReturn:
        raise error(message)

    def refuse(self, what: str, cause: str, help: str) -> NoReturn:
        raise UnsupportedError(Reason(f"cannot differentiate {what}", cause, help).at(here()))


RECORDED = Recorded()
_VARIED_DRAW = Reason(
    "cannot differentiate this random draw",
    "a varied value is handed to Numba's generator.",
    "draw from a fixed distribution, and transform the result.",
)
