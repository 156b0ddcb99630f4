"""Calls that cannot be seen into.

With nothing varied in reach, such a call just runs. Otherwise all that it returns, keeps or may
have written is tainted, which is an error only if the derivative's result comes to need it.
"""

from __future__ import annotations

import datetime
import dis
import enum
import functools
import itertools
import numbers
import os
import re
import sys
import types
from collections.abc import Callable, Iterable, Iterator
from typing import Any, NamedTuple

import numpy as np

from adcompiler.dynamic.record.obstacles import Reason
from adcompiler.dynamic.record.reach import NUMBERS, NUMERIC, holds, reachable, varied_refs
from adcompiler.dynamic.record.tape import Ref, Tape, buffer_of, current, root_of
from adcompiler.dynamic.semantics import outside, values
from adcompiler.runtime import trees

_WRITES_BEHIND_OUR_BACK = {"ctypes", "_ctypes", "threading", "_thread", "concurrent", "numba"}
_ONLY_READS = re.compile(r"_*(save|dump|write|assert|check|print|to_?[a-z]|update$|put_nowait$)")
SPELLS_A_FLOAT = re.compile(r"\d\.|\de[-+]\d|[0-9a-f]{16}")
_A_NUMBER = re.compile(r"(?s)(?=.*\d[.e])[-+\d\s.,;eE\[\]()]+")  # or several
_STATELESS = (
    *(type, types.ModuleType, types.BuiltinFunctionType, types.MethodType, np.ufunc, np.dtype),
    *(types.MethodDescriptorType, types.WrapperDescriptorType, enum.Enum, range, slice, bool),
    *(np.bool_, type(None), type(...), type(NotImplemented), os.PathLike),
)


_content = np.ndarray.tobytes  # past any override


class _Effects(NamedTuple):
    only_reads: bool
    trusted: bool  # it writes only where the contents change
    subject: tuple[Any, ...]  # what it has written all the same, if it returns nothing


def name_of(fn: Any) -> str:
    return getattr(fn, "__name__", None) or type(fn).__name__


def call(fn: Any, /, *args: Any, **kwargs: Any) -> Any:
    return run(fn, args, kwargs)


def run(
    fn: Any,
    args: tuple[Any, ...],
    kwargs: dict[str, Any],
    reason: Reason | None = None,
    only_reads: bool = False,
    instead: Callable[[], Any] | None = None,
) -> Any:
    """`fn(*args, **kwargs)`; or `instead()`, which gives the result of such a call."""
    tape, handed = current(), [fn, *args, *kwargs.values()]
    if type(fn) is types.FunctionType and not trees.is_foreign(fn.__module__):
        handed = [fn, *_used(fn, args, kwargs)]
    if not tape.files and not holds(tape, handed):
        return fn(*args, **kwargs) if instead is None else instead()
    fills_table = name_of(fn) == "update" and any(map(trees.is_labelled, args[:1]))
    is_for_effect = not only_reads and (fills_table or not _ONLY_READS.match(name_of(fn)))
    effects = _Effects(only_reads, only_reads or _is_trusted(fn, kwargs), args[:is_for_effect])
    return _run(instead or (lambda: fn(*args, **kwargs)), handed, reason, effects)


def _used(fn: types.FunctionType, args: tuple[Any, ...], kwargs: dict[str, Any]) -> list[Any]:
    """The arguments, but for the arrays of which it reads the shape at most."""
    code = fn.__code__
    unused = _unused(code)
    names = itertools.chain(code.co_varnames[: code.co_argcount], itertools.repeat(""))
    return [
        v
        for name, v in [*zip(names, args, strict=False), *kwargs.items()]
        if name not in unused or type(v) is not np.ndarray
    ]


@functools.lru_cache(maxsize=256)
def _unused(code: types.CodeType) -> frozenset[str]:
    names = set(code.co_varnames[: code.co_argcount + code.co_kwonlyargcount])
    if not {"locals", "vars", "eval", "exec", "_getframe"}.isdisjoint(code.co_names):
        return frozenset()
    for step, after in itertools.pairwise(dis.get_instructions(code)):
        is_shape = after.opname == "LOAD_ATTR" and after.argval in (
            "shape",
            "size",
            "ndim",
            "dtype",
        )
        if "FAST" in step.opname:  # a fused instruction names two variables
            loaded = step.argval if type(step.argval) is tuple else (step.argval,)
            names -= set(loaded[:-1] if is_shape else loaded)
    return frozenset(names - set(code.co_cellvars))


def run_unseen(thunk: Any, handed: list[Any], reason: Reason) -> Any:
    """Call `thunk`, which may do anything at all with what is `handed`."""
    return _run(thunk, [None, *handed], reason, _Effects(False, False, ()))


def _run(thunk: Any, handed: list[Any], reason: Reason | None, effects: _Effects) -> Any:
    """`handed` begins with the function that is called."""
    tape, (only_reads, trusted, subject) = current(), effects
    is_varied = holds(tape, handed)
    contact = outside.Contact(tape, handed, module_of(handed[0]))
    files = contact.sources() if tape.files else []
    if not files and not is_varied:
        result = thunk()
        contact.note_constants()
        return result
    if not trusted:
        handed += tape.exposed
    before = {id(found): found for found in reachable(handed)}
    sources = files + [tape.table[key] for key in before if key in tape.table]
    arrays = [v for v in before.values() if isinstance(v, np.ndarray) and root_of(v) is v]
    arrays = [a for a in arrays if a.flags.writeable and not a.dtype.hasobject and not only_reads]
    contents = [(a, _content(a)) for a in arrays]
    reason = reason or _no_rule(handed[0])

    def account_for(result: Any) -> Any:
        written = [a for a, content in contents if _content(a) != content]
        if not trusted:  # equal bytes prove nothing: it may have written what was there
            written += [a for a, _ in contents if a.dtype.kind in "fc"]
        elif result is None:
            first = {id(found) for found in reachable(subject)}  # it was called for its effect
            written += [a for a, _ in contents if id(a) in first and a.dtype.kind in "fc"]
        outs = [tape.target(array) for array in written]
        if not only_reads:
            outs += _kept(tape, handed) + contact.tainted(result)
        if len(sources) > 1:  # it may have chosen to return one operand because of another
            outs += [tape.target(a) for a in _views(result) if id(root_of(a)) in before]
        if not only_reads and (result is None or not trusted):
            for owner in (buffer_of(v) for v in handed if type(v) not in NUMERIC):
                if owner is not None:  # arrays over it are tainted when they are next used
                    outs.append(tape.mark(owner))
                    tape.buffers[id(owner)] = outs[-1]
        result = _taint(tape, result, handed, before, outs)
        tape.obstruct(outs, sources, reason)
        return result

    try:
        result = thunk()
    except Exception as error:
        account_for(error)
        raise
    return account_for(result)


def overwrite(fn: Any, target: Any, /, *args: Any) -> Any:
    """Call a library function that changes `target`, even if to the same values."""
    tape = current()
    sources = varied_refs(tape, (target, *args))
    result = run(fn, (target, *args), {})
    if sources:
        arrays = [v for v in reachable((target,)) if isinstance(v, np.ndarray)]
        floats = [root_of(a) for a in arrays if a.dtype.kind in "fcV"]
        tape.obstruct([tape.target(a) for a in floats], sources, _no_rule(fn))
    return result


def tainted(result: Any, sources: Iterable[Any], reason: Reason | None) -> Any:
    """`result`, which was made from the varied `sources` in a way that we could not follow."""
    tape, outs = current(), list[Ref]()
    refs = varied_refs(tape, sources)
    result = _taint(tape, result, [], {}, outs)
    tape.obstruct(outs, refs, reason)
    return result


def taint_new(result: Any, old: Any, sources: list[Ref], reason: Reason) -> None:
    """Taint what `result` holds, but for what it shares with `old`."""
    tape, outs = current(), list[Ref]()
    _taint(tape, result, [], {id(found): found for found in reachable((old,))}, outs)
    tape.obstruct(outs, sources, reason)


def spoil(floats: list[Any], sources: list[Ref], reason: Reason) -> None:
    """Taint these very scalars and arrays."""
    tape = current()
    plain = [v for v in floats if not trees.is_labelled(v)]
    outs = [tape.target(v) if isinstance(v, np.ndarray) else tape.mark(v) for v in plain]
    tape.obstruct(outs, sources, reason)


def _no_rule(fn: Any) -> Reason:
    fn = current().library_call or fn  # what the user called, and not some part of it
    module = module_of(fn)
    name = name_of(fn) if module in ("", "builtins") else f"{module.lstrip('_')}.{name_of(fn)}"
    return Reason(
        f"cannot differentiate this call to `{name_of(fn)}`",
        f"it is handed a varied value, and the result depends on what it returns or may write, "
        f"but {name} has no derivative rule.",
    )


def module_of(fn: Any) -> str:
    owner = getattr(fn, "__objclass__", None) or fn
    if isinstance(fn, types.BuiltinMethodType) and not isinstance(fn.__self__, types.ModuleType):
        owner = fn.__self__ if isinstance(fn.__self__, type) else type(fn.__self__)
    module = getattr(owner, "__module__", None)
    if isinstance(module, str) or type(fn) is not np.ufunc:
        return module if isinstance(module, str) else ""
    is_special = getattr(sys.modules.get("scipy.special"), fn.__name__, None) is fn
    return "scipy.special" if is_special else "numpy"


def _is_trusted(fn: Any, kwargs: dict[str, Any]) -> bool:
    """Whether it is a library function that leaves its operands alone unless they change."""
    module = module_of(fn)
    if not trees.is_foreign(module) or module.partition(".")[0] in _WRITES_BEHIND_OUR_BACK:
        return False
    return not any(
        re.match("out|overwrite|inplace", key) and value is not None and value is not False
        for key, value in kwargs.items()
    )


def _visible(value: Any) -> Iterator[Any]:
    """The leaves of containers and records, sets and exceptions included."""
    for leaf in trees.leaves(value, lambda _: True):
        if isinstance(leaf, set | frozenset):
            yield from _visible(list(leaf))
        elif isinstance(leaf, BaseException):
            yield from _visible(leaf.args)
        else:
            yield leaf


def _views(result: Any) -> list[Any]:
    return [v for v in _visible(result) if isinstance(v, np.ndarray) and v.dtype.kind in "fc"]


def _has_hidden_state(value: Any) -> bool:
    plain = type(value) in NUMBERS or isinstance(value, str | bytes | np.ndarray)
    return not plain and not isinstance(value, _STATELESS) and not trees.is_labelled(value)


def _kept(tape: Tape, handed: list[Any]) -> list[Ref]:
    """Taint the objects in which the call may have left something."""
    owner = getattr(handed[0], "__self__", None)
    leaves = list(_visible([owner, handed[1:]]))
    keepers = [
        v for v in leaves if _has_hidden_state(v) and (not callable(v) or hasattr(type(v), "close"))
    ]
    if _has_hidden_state(handed[0]) and not trees.is_foreign(module_of(handed[0])):
        keepers.append(handed[0])
    return [tape.mark(keeper) for keeper in keepers]


def _taint(tape: Tape, result: Any, handed: Any, before: dict[int, Any], outs: list[Ref]) -> Any:
    """Mark the result, and whatever is new in what was handed. Their slots go to `outs`."""
    result = _with_own_identity(result)
    # Inside a library's object only floats are marked: the rest may be shared by all its kind.
    inside = list(reachable([result, handed]))
    hidden = [v for v in inside if isinstance(v, np.ndarray) and _is_new(v, before)]
    stored: list[Any] = [
        v for v in reachable(handed) if isinstance(v, float | complex | np.inexact)
    ]
    keys = [key for v in inside if type(v) is dict and id(v) not in before for key in v]
    stored += [v for v in (*inside, *keys) if type(v) is str and _A_NUMBER.fullmatch(v)]
    candidates = [*_visible([result, handed])]
    tables = [
        v for v in candidates if trees.is_labelled(v) or module_of(type(v)).startswith("pandas")
    ]
    candidates += [*stored, *(a for a in hidden if a.dtype.kind in "fc")]
    candidates += _in_tables(tape, tables, before) if tables else []
    for value in {id(v): v for v in candidates}.values():
        if isinstance(value, np.ndarray):
            if value.dtype.hasobject:
                outs += [tape.mark(v) for v in value.flat if is_figure(v) and id(v) not in before]
            elif value.dtype.kind != "b" and _is_new(value, before):
                outs.append(tape.target(root_of(value)))
        elif id(value) not in before and _can_carry_a_float(value):
            outs.append(tape.mark(value))
    return result


def is_figure(value: Any) -> bool:
    """Whether one entry of a table stands for a float, be it as a number, as a time or as text."""
    if isinstance(value, str):
        return bool(SPELLS_A_FLOAT.search(value))
    if isinstance(value, datetime.datetime | datetime.timedelta | np.timedelta64 | np.datetime64):
        return bool(value == value)  # what stands for a gap is one object, shared by all tables
    is_number = isinstance(value, numbers.Number) and not isinstance(value, numbers.Integral)
    return is_number and value is not np.nan


def _in_tables(tape: Tape, tables: list[Any], before: dict[int, Any]) -> Iterator[Any]:
    """What else in these objects of pandas can carry a float, beside their arrays of floats."""
    for part in reachable(tables):
        if not _is_new(part, before):
            continue
        if isinstance(part, np.ndarray):
            if part.dtype.kind in "mM" and not _are_old_dates(tape, part, before):
                yield part
        elif is_figure(part) or _hides_figures(part):
            yield part


def _are_old_dates(tape: Tape, times: Any, before: dict[int, Any]) -> bool:
    """Whether they were all handed in, and no varied span of time was there to move them."""
    varied = (v for key, v in before.items() if key in tape.table)
    old = [v for v in before.values() if isinstance(v, np.ndarray) and v.dtype.kind == "M"]
    if times.dtype.kind == "m" or not old or not all(map(trees.is_float, varied)):
        return False
    return bool(np.all(np.isin(times, np.concatenate(old, axis=None)) | np.isnat(times)))


def _hides_figures(part: Any) -> bool:
    """Whether it is a column that Arrow keeps, in memory that no array of NumPy's leads to."""
    if not isinstance(part, sys.modules["pandas"].arrays.ArrowExtensionArray):
        return False
    return part.dtype.kind in "fm" or (part.dtype.kind != "M" and any(map(is_figure, part)))


def _is_new(value: Any, before: dict[int, Any]) -> bool:
    return id(root_of(value) if isinstance(value, np.ndarray) else value) not in before


def _can_carry_a_float(value: Any) -> bool:
    if isinstance(value, int | np.integer):
        return abs(int(value)) >= values.LARGE_INTEGER
    if isinstance(value, str | bytes):
        return bool(value)
    return not isinstance(value, _STATELESS) and not trees.is_labelled(value)


def _with_own_identity(result: Any) -> Any:
    """A float that a call returns may be one of its operands, or a constant that others share."""
    if type(result) in NUMBERS and trees.is_float(result):
        return values.detached(result)
    if isinstance(result, tuple):
        return trees.rebuild(result, [_with_own_identity(part) for part in result])
    return result
