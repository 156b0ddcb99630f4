"""Python's builtins, and the helpers of the standard library that numerical code uses."""

from __future__ import annotations

import copy
import dataclasses
import functools
import itertools
import math
import operator
import types
import typing
from typing import Any

import gast
import numpy as np

from adcompiler.analysis.aliases import written_in
from adcompiler.frontend.evaluate import (
    arrays,
    attributes,
    calls,
    containers,
    iteration,
    operators,
    subscripts,
)
from adcompiler.frontend.inlined import prelude
from adcompiler.frontend.inlined.models import Model
from adcompiler.frontend.intrinsics import standard
from adcompiler.frontend.python import natures, operations
from adcompiler.frontend.state import scopes
from adcompiler.frontend.state.control import branch
from adcompiler.frontend.state.machine import INTRINSICS, Machine, Raises, intrinsic
from adcompiler.frontend.state.values import (
    Closure,
    Counted,
    Items,
    Maybe,
    Missing,
    Opaque,
    Partial,
    Ref,
    Rows,
    Stream,
    Super,
    Value,
    is_array,
    is_constant,
    is_list,
    is_numeric,
    is_record,
    is_scalar,
)
from adcompiler.ir.nodes import Block, Var, type_of, walk
from adcompiler.ir.operations import LOOPS
from adcompiler.ir.syntax import BINARY, COMPARISONS, UNARY
from adcompiler.ir.types import BOOL, COMPLEX, FLOAT, INT, Scalar
from adcompiler.library.stand_ins import StandIn

for _fn, _body in {
    sum: prelude.total,
    math.prod: prelude.multiplied,
    math.fsum: prelude.float_total,
    functools.reduce: prelude.reduced,
    divmod: prelude.quotient_and_remainder,
    filter: prelude.filtered,
    itertools.chain: prelude.chained,
    itertools.starmap: prelude.starred,
}.items():
    standard.inlines(_fn, _body)


def _applies(fn: Any, apply: Any, symbol: type) -> None:
    INTRINSICS[fn] = lambda m, *args: apply(m, symbol, *map(m.definite, args))


for _symbol, _fn in BINARY.items():
    _applies(_fn, operators.binary, _symbol)
for _symbol, _fn in COMPARISONS.items():
    _applies(_fn, operators.compare, _symbol)
for _symbol in (gast.USub, gast.UAdd, gast.Invert):
    _applies(UNARY[_symbol], operators.unary, _symbol)

INTRINSICS.update({len: iteration.length, operator.index: iteration.integer})
INTRINSICS[slice] = lambda m, *ends: slice(*ends)
INTRINSICS[typing.cast] = lambda m, kind, value: value
INTRINSICS[functools.partial] = lambda m, fn, /, *args, **kwargs: Partial(fn, args, kwargs)


@intrinsic(pow)
def _pow(m: Machine, base: Value, exp: Value) -> Value:
    return operators.binary(m, gast.Pow, m.definite(base), m.definite(exp))


def _extreme(fn: Any, body: Any, m: Machine, *args: Value, **kwargs: Value) -> Value:
    values = [m.definite(arg) for arg in args]
    if len(values) < 2 or kwargs or not all(map(is_scalar, values)):
        return calls.call(m, body, args, kwargs)
    if is_constant(tuple(values)) or all(type_of(value) == INT for value in values):
        return functools.reduce(functools.partial(m.b.map, fn), values)
    best = values[0]
    for value in values[1:]:
        better = m.b.map(operator.gt if fn is max else operator.lt, value, best)
        best = m.definite(branch(m, better, lambda v=value: v, lambda v=best: v))  # type: ignore[misc]
    return best


INTRINSICS[max] = functools.partial(_extreme, max, prelude.largest)
INTRINSICS[min] = functools.partial(_extreme, min, prelude.smallest)


def _test_all(body: Any, stopping: Any, m: Machine, iterable: Value) -> Value:
    """With no branches if it can. But Python stops early, which shows in effects and in time."""
    mark, is_lazy = m.mark(), isinstance(getattr(iterable, "items", None), Stream)
    born, writes = next(m.clock), len(m.journal)
    result = calls.call(m, body, [iterable])
    block = Block(ops=m.evaluated_since(mark))
    has_effects = bool(written_in(block)) and isinstance(result, Var)
    has_effects |= any(ref.age < born for ref, _, _ in m.journal[writes:])
    if has_effects or is_lazy and any(op.name in LOOPS for op in walk(block)):
        m.undo(mark)
        return calls.call(m, stopping, [iterable])
    return result


INTRINSICS[any] = functools.partial(_test_all, prelude.some, prelude.until_true)
INTRINSICS[all] = functools.partial(_test_all, prelude.every, prelude.until_false)


@intrinsic(abs, operator.abs)
def _abs(m: Machine, x: Value) -> Value:
    if method := attributes.special(m, x := m.definite(x), "__abs__"):
        return calls.call(m, method, [])
    if not is_numeric(x):
        m.refuse("`abs` of this kind of value")
    return arrays.mapped(abs, m, x)


def _number(m: Machine, value: Value, kind: Scalar) -> Value:
    value = m.definite(value)
    if not is_numeric(value) or is_array(value) and value.type.shape:
        m.refuse("a conversion of this kind of value to a number")
    if type_of(value).dtype.kind == "c" != kind.dtype.kind:
        m.refuse("a cast from complex to real")
    return m.b.cast(arrays.only_entry(m, value), kind)


@intrinsic(bool)
def _bool(m: Machine, value: Value) -> Value:
    return m.b.cast(operators.truth(m, value), BOOL)


@intrinsic(complex)
def _complex(m: Machine, real: Value, imag: Value = None) -> Value:
    if imag is None:
        return _number(m, real, COMPLEX)
    return m.b.map(complex, _number(m, real, FLOAT), _number(m, imag, FLOAT))


def _converted(cls: type, m: Machine, x: Value) -> Value:
    return arrays.astype(m, arrays.operand(m, x), cls, copy=False)


INTRINSICS[float] = lambda m, x: _number(m, x, FLOAT)
INTRINSICS[int] = INTRINSICS[math.trunc] = lambda m, x: _number(m, x, INT)
INTRINSICS[math.floor] = lambda m, x: _number(m, arrays.mapped(np.floor, m, x), INT)
INTRINSICS[math.ceil] = lambda m, x: _number(m, arrays.mapped(np.ceil, m, x), INT)
for _cls in (np.float64, np.float32, np.int64, np.int32, np.complex128, np.bool_):
    INTRINSICS[_cls] = functools.partial(_converted, _cls)


@intrinsic(round)
def _round(m: Machine, number: Value, ndigits: Value = None) -> Value:
    if ndigits is None:
        return _number(m, arrays.mapped(np.rint, m, number), INT)
    if not is_scalar(number) or type_of(number).dtype != np.float64:
        m.refuse("`round` of this kind of value to some digits")
    return m.b.cast(calls.call(m, prelude.rounded, [number, ndigits]), type_of(number))


@intrinsic(np.copyto)
def _copyto(m: Machine, dst: Value, src: Value) -> None:
    calls.call(m, prelude.copy_to, [dst, src])


def _classes(m: Machine, value: Value) -> list[type]:
    """The classes that `value` may have at run time."""
    if isinstance(value, Maybe):
        return [type(None), *_classes(m, value.value)]
    if isinstance(value, Opaque) and value.cls is not object:
        return [value.cls]
    value = m.definite(value)
    if is_array(value):
        return [np.ndarray]
    if isinstance(value, Var):
        number = value.type.dtype.type()
        both = {"numpy": [type(number)], "python": [type(number.item())]}
        return both.get(value.type.origin, [*both["numpy"], *both["python"]])
    if isinstance(value, Counted) and value.is_range:
        return [range]
    if isinstance(value, Ref) and issubclass(value.cls, Model):
        if not hasattr(value.cls, "original"):
            m.refuse("a test of the class of this object")
        return [value.cls.original]
    if isinstance(value, Ref) and issubclass(value.cls, StandIn) and not m.scope_is_library:
        m.refuse("a test of the class of this object")
    if isinstance(value, Closure):
        return [types.FunctionType]
    if not isinstance(value, Ref | tuple | slice) and not is_constant(value):
        m.refuse("a test of the class of this value")
    return [value.cls if isinstance(value, Ref) else type(value)]


@intrinsic(isinstance)
def _isinstance(m: Machine, value: Value, classes: Value) -> Value:
    if isinstance(value, Maybe):
        sides = [functools.partial(_isinstance, m, v, classes) for v in (value.value, None)]
        return branch(m, value.flag, *sides)
    candidates = _classes(m, value)
    if isinstance(value, Var) and is_scalar(value) and not m.scope.is_library:
        candidates += _narrower_classes(m, value)
    answers = {issubclass(cls, m.constant(classes, "a class")) for cls in candidates}
    if len(answers) > 1:
        m.refuse("a test of the class of a number that differs from path to path")
    return answers.pop()


def _narrower_classes(m: Machine, value: Var) -> list[type]:
    """A variable that is an int on one path and a float on another is held as a float."""
    kind = value.type.dtype.kind
    made = m.b.definitions.get(value)
    is_entry = made is not None and made.name == "getitem" and is_array(made.args[0])
    if kind not in "fc" or value in m.inputs.samples or is_entry:
        return []
    return [int, np.int64, np.int32, *[float, np.float64] * (kind == "c")]


@intrinsic(type)
def _type(m: Machine, value: Value) -> Value:
    classes = _classes(m, value)
    if isinstance(value, Var) and is_scalar(value):
        classes += _narrower_classes(m, value)
    if len(classes) > 1:
        m.refuse("the class of a number, which differs from path to path")
    return classes[0]


@intrinsic(callable)
def _callable(m: Machine, value: Value) -> bool:
    value = m.present(value)
    if isinstance(value, Partial):
        return True
    return any("__call__" in vars(base) for base in _classes(m, value)[0].__mro__)


@intrinsic(getattr)
def _getattr(m: Machine, owner: Value, name: Value, *default: Value) -> Value:
    owner, name = m.present(owner), m.constant(name, "an attribute's name")
    if not default:
        return attributes.load(m, owner, name)
    mark = m.mark()
    if not m.constant(_hasattr(m, owner, name), "an attribute's presence"):
        return default[0]
    m.undo(mark)  # a property is run once
    return attributes.load(m, owner, name)


@intrinsic(hasattr)
def _hasattr(m: Machine, owner: Value, name: Value) -> bool:
    owner, name = m.present(owner), m.constant(name, "an attribute's name")
    if is_numeric(owner):
        classes = _classes(m, owner) + (
            _narrower_classes(m, owner) if type(owner) is Var and is_scalar(owner) else []
        )
        if len(answers := {hasattr(cls, name) for cls in classes}) > 1:
            m.refuse("`hasattr` of a number whose class differs from path to path")
        return answers.pop()
    if isinstance(owner, Opaque) and natures.is_data(owner.cls):
        if not owner.cls.__dictoffset__ or hasattr(owner.cls, name):
            return hasattr(owner.cls, name)
        return operations.required(m, hasattr, owner, name)
    if not isinstance(owner := m.definite(owner), Ref | tuple) and is_constant(owner):
        found = attributes.find(m, owner, name)
        return found is not Missing.UNBOUND
    if not isinstance(owner, Ref | tuple) or (
        m.inputs.found(attributes.class_of(owner), "__getattr__") is not Missing.UNBOUND
    ):
        m.refuse("`hasattr` of this kind of value")
    found = m.read(owner, name) if isinstance(owner, Ref) else Missing.UNBOUND
    if isinstance(found, Maybe) and found.absent is Missing.UNBOUND:
        m.refuse("an attribute that only some paths set")
    in_record = found is not Missing.UNBOUND and is_record(owner)
    member = m.inputs.found(_type(m, owner), name)
    if isinstance(member, property) and not in_record:  # it has one only if it can be read
        return _can_be_read(m, owner, name)
    return in_record or not isinstance(member, types.MemberDescriptorType | Missing)


def _can_be_read(m: Machine, owner: Value, name: str) -> bool:
    place = m.place()
    try:
        attributes.load(m, owner, name)
    except Raises as raised:
        if not raised.certain or not issubclass(raised.failure.error, AttributeError):
            raise
        m.go_to(place)
        return False
    return True


@intrinsic(setattr)
def _setattr(m: Machine, owner: Value, name: Value, value: Value) -> None:
    attributes.store(m, m.definite(owner), m.constant(name, "an attribute's name"), value)


@intrinsic(super)
def _super(m: Machine, *given: Value) -> Super:
    return Super(*given) if given else Super(scopes.load(m, "__class__"), m.scope.first_argument)


@intrinsic(functools.wraps)
def _wraps(m: Machine, wrapped: Value) -> Value:
    return Partial(typing.cast, (None,))


@intrinsic(dataclasses.replace)
def _replace(m: Machine, record: Value, /, **changes: Value) -> Value:
    cls = attributes.class_of(record := m.definite(record))
    m.check(dataclasses.is_dataclass(cls), TypeError, "`replace` needs a dataclass")
    kept = [f.name for f in dataclasses.fields(cls) if f.init and f.name not in changes]
    return calls.call(m, cls, [], {n: attributes.load(m, record, n) for n in kept} | changes)


def _copied(deep: bool, m: Machine, value: Value, made: dict[Any, Value] | None = None) -> Value:
    value, made = m.definite(value), {} if made is None else made
    inner = (lambda part: _copied(True, m, part, made)) if deep else (lambda part: part)
    if isinstance(value, tuple):
        return tuple.__new__(type(value), map(inner, value))
    if not isinstance(value, Ref) and not is_array(value):
        if not is_numeric(value) and not is_constant(value):
            m.refuse("a copy of this kind of value")
        return value
    if value in made:
        return made[value]
    if is_array(value):
        if deep and any(map(is_array, made)):
            m.b.effect("distinct", [value, *filter(is_array, made)])
        return made.setdefault(value, arrays.copy(m, value))
    if value.pool is not None:
        m.refuse("a copy of a shared object")
    hooks = "__copy__ __deepcopy__ __reduce__ __reduce_ex__ __getstate__ __setstate__".split()
    if any(attributes.special(m, value, name) for name in hooks):
        m.refuse("a copy of an object that says how to copy it")
    if is_list(value) and isinstance(m.read(value), Rows):
        if deep and not is_scalar(subscripts.load(m, value, 0)):
            m.refuse("a deep copy of a list of unknown length")
        return containers.to_list(m, value)
    result = made[value] = m.new(value.cls, {})
    result.sites = value.sites
    for name in list(value.fields):
        part = m.read(value, name)
        if isinstance(part, dict):
            result.fields[name] = {key: inner(entry) for key, entry in part.items()}
        else:
            result.fields[name] = (
                Items(map(inner, part)) if isinstance(part, Items) else inner(part)
            )
    return result


INTRINSICS[copy.copy] = lambda m, x: _copied(False, m, x)
INTRINSICS[copy.deepcopy] = lambda m, x: _copied(True, m, x)
