"""Operations that Python carries out while the generated code runs.

The type of a result is that of a trial on samples, or of what an earlier run was given. Generated
code checks it, and what it then finds instead is the sample for the next trace.
"""

from __future__ import annotations

import copy
import dis
import io
import itertools
import logging
import operator
import types
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from adcompiler.frontend.python import natures, routes, samples
from adcompiler.frontend.python.natures import Method, Nature
from adcompiler.frontend.state.machine import Machine, Restart, Unobserved
from adcompiler.frontend.state.spelling import Spelling, Unspellable, held, is_name
from adcompiler.frontend.state.values import (
    Missing,
    Opaque,
    Value,
    class_at_run_time,
    is_array,
    is_constant,
)
from adcompiler.ir.attributes import Python
from adcompiler.ir.nodes import is_number, type_of
from adcompiler.ir.types import BOOL, OBJECT, Array, Scalar, Type, is_supported
from adcompiler.runtime import effects, trees
from adcompiler.runtime.errors import Location

Keywords = dict[str, Value]
_SYMBOLS = {
    **{"add": "+", "sub": "-", "mul": "*", "truediv": "/", "floordiv": "//", "mod": "%"},
    **{"pow": "**", "matmul": "@", "and_": "&", "or_": "|", "xor": "^", "is_": "is"},
    **{"eq": "==", "ne": "!=", "lt": "<", "le": "<=", "gt": ">", "ge": ">="},
}
_INFIX = {getattr(operator, name): symbol for name, symbol in _SYMBOLS.items()}
_COPYABLE_ITERATORS: tuple[type, ...] = (type(iter([])), type(iter(())), type(iter(range(0))))
# On one line each, which is then made to be the user's.
_INNERMOST = lambda fn, args, kwargs, inner: fn(*args, **kwargs)  # noqa: E731
_OUTER = lambda fn, args, kwargs, inner: inner(fn, args, kwargs)  # noqa: E731
_STORES = "STORE_ATTR", "STORE_SUBSCR", "STORE_GLOBAL", "STORE_DEREF"
_CHANGE_A_CONTAINER = "append", "extend", "insert", "pop", "remove", "clear", "update"
READS_BACK = "the function reads a stream"
REAL = Scalar(np.dtype(float), "either")


def _parts(spelling: Spelling, fn: Any, args: Sequence[Value], kwargs: Keywords) -> list[str]:
    """The callee, and then each argument."""
    if not isinstance(fn, Method):
        return [spelling.of(fn), *spelling.arguments(args, kwargs)]
    if not is_name(fn.name):
        raise Unspellable
    return [f"{spelling.of(args[0])}.{fn.name}", *spelling.arguments(args[1:], kwargs)]


def _written(spelling: Spelling, fn: Any, args: Sequence[Value], kwargs: Keywords) -> str:
    if isinstance(fn, types.BuiltinFunctionType) and fn in _INFIX:
        return f"({spelling.of(args[0])} {_INFIX[fn]} {spelling.of(args[1])})"
    if fn is operator.contains:
        return f"({spelling.of(args[1])} in {spelling.of(args[0])})"
    if fn is getattr and len(args) == 2 and is_name(args[1]):
        return f"{spelling.of(args[0])}.{args[1]}"
    if fn is effects.item:
        base, key = map(spelling.of, args)
        adds_entries = hasattr(class_at_run_time(args[0]), "default_factory")
        return f"item({base}, {key})" if adds_entries else f"{base}[{key}]"
    callee, *rest = _parts(spelling, fn, args, kwargs)
    return f"{callee}({', '.join(rest)})"


def text(m: Machine, fn: Any, args: Sequence[Value], kwargs: Keywords) -> Value:
    """A string. One that is made of numbers alone is put together only where it is used."""
    spelling = Spelling(m)
    try:
        written = _written(spelling, fn, args, kwargs)
    except Unspellable:
        return Missing.UNBOUND
    sample = samples.trial(m, fn, args, kwargs)
    has_objects = any(isinstance(x, Opaque) and x.cls is not str for x in (*args, *kwargs.values()))
    if type(sample) is not str and not has_objects:
        return Missing.UNBOUND
    if spelling.has_copies or has_objects:
        expression = Python(written, receives=has_objects)
        return held(str, spelling.emit("evaluate", expression, OBJECT, False), "text")

    def fold() -> Any:
        given = {key: m.constant(value, "text") for key, value in kwargs.items()}
        return fn(*(m.constant(arg, "text") for arg in args), **given)

    return Opaque(str, lambda other: _written(other, fn, args, kwargs), sample, fold=fold)


def called(m: Machine, nature: Nature, fn: Any, args: Sequence[Value], kwargs: Keywords) -> Value:
    try:
        if nature is Nature.PURE:
            return _evaluated(m, fn, args, kwargs)
        return _acted(m, nature, fn, args, kwargs)
    except Unspellable:
        return Missing.UNBOUND


def _evaluated(m: Machine, fn: Any, args: Sequence[Value], kwargs: Keywords) -> Value:
    spelling, site = Spelling(m), m.site(fn)
    expression = Python(_written(spelling, fn, args, kwargs), inert=natures.is_inert(fn))
    # A memoised function would keep its result for the made-up arguments of a trial.
    guess = Missing.UNBOUND if natures.is_memoised(fn) else samples.trial(m, fn, args, kwargs)
    if guess is not Missing.UNBOUND and samples.would_write(m, fn, args, kwargs):
        return Missing.UNBOUND
    if (
        m.target.native
        and guess is not Missing.UNBOUND
        and samples.is_sensitive(m, fn, args, kwargs)
    ):
        return Missing.UNBOUND
    if not expression.inert and routes.is_varied(m, spelling.operands):
        if m.scope_is_library or guess is Missing.UNBOUND:
            return Missing.UNBOUND
        m.doubtful.append(site)  # it will do only if the result is just shown, or tested
    m.note_detour()
    result = typed(m, spelling, "evaluate", expression, site, guess)
    is_new = isinstance(fn, np.ufunc) or samples.is_new(guess, args, kwargs)
    if not is_new and (arrays := _arrays_in(result)):
        m.b.effect("unwritten", [*arrays, *filter(is_array, spelling.operands)])
    return m.may_hold(result, spelling.copied)


def _arrays_in(value: Value) -> list[Value]:
    if type(value) is tuple:
        return [array for part in value for array in _arrays_in(part)]
    return [value] * is_array(value)


def _acted(m: Machine, nature: Nature, fn: Any, args: Sequence[Value], kwargs: Keywords) -> Value:
    receiver = class_at_run_time(args[0]) if isinstance(fn, Method) else None
    if receiver and _is_silenced(m, args[0], fn.name):
        return None
    if receiver and _keeps_records(getattr(args[0], "sample", None)):
        return Missing.UNBOUND
    spelling, site = Spelling(m), m.site(fn)
    log = spelling.place(m.inputs.log()) if m.target.repeats else None
    callee, *rest = _parts(spelling, fn, args, kwargs)
    given = [x for x in (*args, *kwargs.values()) if isinstance(x, Opaque)]
    if nature is Nature.ACTS:
        changeable = (natures.is_data(x.cls) and x.cls.__hash__ is None for x in given)
        if (
            fn is next
            and not given[:1]
            or spelling.has_copies
            or any(changeable)
            or any(map(_is_code, (*args[bool(receiver) :], *kwargs.values())))
        ):
            return Missing.UNBOUND
        if not m.is_discarded and routes.is_varied(m, spelling.operands):
            return Missing.UNBOUND
        _note_code_from_outside(m, given, runs_through=fn is next)
    if log is None:
        written = f"{callee}({', '.join(rest)})"
    elif fn is next or fn is iter:
        written = f"{log}.about({', '.join([callee, *rest])})"
    elif natures.reads_its_caller(fn, receiver):
        m.inputs.frames.append(_as_if_from(m.where, m.globals))
        written = f"{log}.from_line({', '.join([str(len(m.inputs.frames) - 1), callee, *rest])})"
    else:
        written = f"{log}({', '.join([callee, *rest])})"
    if nature is Nature.ACTS and not m.is_discarded:
        _beware_of_streams(m, given)
    sends = (
        nature in (Nature.WRITES, Nature.ACTS) or nature is Nature.SHOWS and READS_BACK in m.hints
    )
    is_sealed = fn is next and class_at_run_time(args[0]) in _COPYABLE_ITERATORS
    expression = Python(written, sends, receives=nature is Nature.ACTS and not is_sealed)
    m.note_effect()
    if nature is Nature.SHOWS or fn is print or m.is_discarded:
        spelling.emit("call", expression, None, False)
        return None
    result = typed(m, spelling, "call", expression, site, _foreseen(m, nature, fn, args, kwargs))
    m.b.effect("unwritten", _arrays_in(result))
    return result


def _note_code_from_outside(
    m: Machine, objects: Sequence[Opaque], runs_through: bool = False
) -> None:
    """An object from before the call, such as a generator, may read or change our inputs."""
    for value in objects:
        is_display = value.cls.__module__.partition(".")[0] in trees.DISPLAYS and not runs_through
        is_sealed = issubclass(value.cls, (io.IOBase, *_COPYABLE_ITERATORS)) or is_display
        if value.ahead and not is_sealed and not natures.is_data(value.cls):
            m.acts.append(m.where)
            if isinstance(value.sample, types.GeneratorType):
                m.changed_outside |= _names_changed(value.sample.gi_code)


def _names_changed(code: types.CodeType) -> set[Any]:
    """The variables, fields and keys that some code plainly assigns, or whose lists it changes."""
    names = set()
    for last, step in itertools.pairwise(dis.get_instructions(code)):
        is_method = step.opname in ("LOAD_ATTR", "LOAD_METHOD")
        if step.opname == "STORE_SUBSCR" and last.opname == "LOAD_CONST":
            names.add(last.argval if isinstance(last.argval, str) else None)
        elif is_method and step.argval in _CHANGE_A_CONTAINER and isinstance(last.argval, str):
            names.add(last.argval)
        elif step.opname in _STORES and step.argval not in code.co_cellvars:
            names.add(step.argval)
    return names - {None}


def _beware_of_streams(m: Machine, objects: Sequence[Opaque]) -> None:
    """A function that reads a stream may find there what it has printed or logged."""
    if READS_BACK not in m.hints and any(issubclass(x.cls, io.IOBase) for x in objects):
        m.hints[READS_BACK] = True
        raise Restart


def _is_code(value: Value) -> bool:
    """Whether the callee could run something of the user's through it."""
    return is_constant(value) and callable(value) and not natures.is_pure(value)


def _foreseen(m: Machine, nature: Nature, fn: Any, args: Sequence[Value], kwargs: Keywords) -> Any:
    """A sample of the result, where one can be had with no effect."""
    if fn is next and class_at_run_time(args[0]) in _COPYABLE_ITERATORS:
        return samples.next_of(args[0].sample)
    if nature is not Nature.SENSES:
        return Missing.UNBOUND
    if isinstance(fn, Method):
        return samples.trial(
            m, fn, [copy.deepcopy(getattr(args[0], "sample", args[0])), *args[1:]], kwargs
        )
    return samples.trial(m, fn, args, kwargs)


def _is_silenced(m: Machine, logger: Value, name: str) -> bool:
    """A message below the level of its logger costs nothing."""
    if (
        not isinstance(getattr(logger, "sample", None), logging.Logger)
        or name not in natures.LEVELS
    ):
        return False
    if logger.ahead is None or logger.index is not None or not m.target.repeats:
        return False
    is_on = logger.sample.isEnabledFor(level := natures.LEVELS[name])
    m.inputs.guard(f"{logger.ahead}.isEnabledFor({level}) == {is_on}")
    return not is_on


def _keeps_records(logger: Any) -> bool:
    """Whether a handler of the user's stores what it is sent, so that the function may read it."""
    if not isinstance(logger, logging.Logger):
        return False
    methods = (type(handler).emit for handler in logger.handlers)
    codes = (fn.__code__ for fn in methods if not natures.is_installed(fn.__module__))
    steps = (step for code in codes for step in dis.get_instructions(code))
    return any(step.opname in _STORES or step.argval == "append" for step in steps) or (
        logger.propagate and _keeps_records(logger.parent)
    )


def _as_if_from(where: Location | None, scope: dict[str, Any]) -> Callable[..., Any]:
    """`call(fn, args, kwargs)`, under one frame for each of the user's, with its place."""
    call: Callable[..., Any] | None = None
    while where is not None or call is None:
        code = (_INNERMOST if call is None else _OUTER).__code__
        if where is not None:
            name = samples.function_at(where)
            code = code.replace(co_filename=where.file, co_firstlineno=where.line, co_name=name)
        call = types.FunctionType(code, scope, argdefs=(call,))
        where = where and where.caller
    return call


def typed(
    m: Machine, spelling: Spelling, name: str, expression: Python, site: Any, guess: Any
) -> Value:
    """The result of a new operation, as a value of the kind that it is expected to have."""
    seen = m.observed.get(site) or [guess]
    kinds = {effects.kind_of(sample) for sample in seen}
    is_real = len(kinds) > 1 and kinds <= effects.REALS
    sample, kind = seen[0], "real" if is_real else effects.kind_of(seen[0])
    m.sites.append(site)
    check = f"checked({expression.text}, {kind!r}, {len(m.sites) - 1})"
    expression = Python(check, expression.sends, expression.receives, expression.inert)
    result = spelling.emit(name, expression, REAL if is_real else _type_for(sample), False)
    m.callbacks[m.b.block.ops[-1]] = site
    if sample is Missing.UNBOUND:
        raise Unobserved(m.where, ends_trace=site not in m.observed)
    return result if result.type != OBJECT else _unpacked(m, result, sample)


def _type_for(sample: Any) -> Type:
    if type(sample) is np.ndarray and is_supported(sample.dtype):
        return Array(
            sample.dtype, (None,) * sample.ndim, "contiguous" if sample.ndim < 2 else "any"
        )
    if is_number(sample) and effects.kind_of(sample) != "large int":
        return type_of(sample) if is_supported(type_of(sample).dtype) else OBJECT
    return OBJECT


def _unpacked(m: Machine, var: Any, sample: Any) -> Value:
    if sample is None:
        return None
    if type(sample) is not tuple or len(sample) > effects.LONGEST_TUPLE:
        return held(type(sample), var, sample)
    parts = []
    for k, part in enumerate(sample):
        spelling, kind = Spelling(m), _type_for(part)
        written = f"{spelling.place(var)}[{k}]" + ".copy()" * isinstance(kind, Array)
        item = spelling.emit("evaluate", Python(written), kind, cannot_raise=True)
        parts.append(item if kind != OBJECT else _unpacked(m, item, part))
    return tuple(parts)


def drawn(m: Machine, fn: Any, args: Sequence[Value], kwargs: Keywords) -> Value:
    """A call that makes or uses a random generator which only generated code has."""
    spelling = Spelling(m)
    try:
        log = spelling.place(m.inputs.log("draw"))
        written = f"{log}({', '.join(_parts(spelling, fn, args, kwargs))})"
    except Unspellable:
        m.refuse("a random draw with such arguments")
    m.note_effect()
    m.note_detour()
    guess = _foreseen(m, Nature.SENSES, fn, args, kwargs)
    return typed(m, spelling, "call", Python(written), m.site(fn), guess)


def entered(m: Machine, manager: Opaque, is_used: bool) -> Value:
    """What `with manager` gives."""
    if natures.of_method(manager.cls, "close") is not Nature.ACTS or not m.target.repeats:
        m.refuse(f"a `with` on a {manager.cls.__name__}")
    spelling = Spelling(m)
    expression = Python(f"{spelling.place(m.inputs.log())}.enter({spelling.of(manager)})")
    _note_code_from_outside(m, [manager])
    m.note_effect()
    if not is_used:
        return spelling.emit("call", expression, None, False)
    return typed(m, spelling, "call", expression, m.site(entered), manager.sample)


def left(m: Machine, manager: Opaque) -> None:
    spelling = Spelling(m)
    written = f"{spelling.place(m.inputs.log())}.leave({spelling.of(manager)})"
    spelling.emit("call", Python(written), None, False)


def started(m: Machine, iterable: Opaque) -> Opaque:
    """`iter(iterable)`, for an object that is not data."""
    if not m.target.repeats or natures.of_method(iterable.cls, "__iter__") is None:
        if iterable.cls not in (types.GeneratorType, *_COPYABLE_ITERATORS) or not m.target.repeats:
            m.refuse(f"a loop over a {iterable.cls.__name__}")
    _beware_of_streams(m, [iterable])
    spelling = Spelling(m)
    written = f"{spelling.place(m.inputs.log())}.about(iter, {spelling.of(iterable)})"
    _note_code_from_outside(m, [iterable], runs_through=True)
    m.note_effect()
    return held(object, spelling.emit("call", Python(written, sends=True), OBJECT, False))


def advanced(m: Machine, iterator: Opaque) -> Any:
    """Whether it has another item, which `latest` then gives."""
    spelling = Spelling(m)
    written = f"{spelling.place(m.inputs.log())}.advance({spelling.of(iterator)})"
    m.note_effect()
    return spelling.emit("call", Python(written), BOOL, False)


def latest(m: Machine, iterable: Opaque) -> Value:
    spelling, is_sealed = Spelling(m), iterable.cls in _COPYABLE_ITERATORS
    written = f"{spelling.place(m.inputs.log())}.last"
    expression = Python(written, receives=not is_sealed or iterable.ahead is None)
    guess = samples.next_of(iterable.sample) if is_sealed else Missing.UNBOUND
    item = typed(m, spelling, "call", expression, m.site(next), guess)
    m.b.effect("unwritten", _arrays_in(item))
    return item
