"""The standard library's containers and iterators, and the fields of records."""

from __future__ import annotations

import collections
import dataclasses
import enum
import functools
import heapq
import itertools
import operator
import statistics
from typing import Any

from adcompiler.frontend.evaluate import attributes, calls, containers, iteration
from adcompiler.frontend.inlined import mappings, sequences
from adcompiler.frontend.intrinsics.standard import inlines
from adcompiler.frontend.python import columns
from adcompiler.frontend.state.machine import Machine, intrinsic
from adcompiler.frontend.state.values import (
    Choice,
    Iterator,
    Missing,
    Opaque,
    Ref,
    Value,
    is_constant,
    is_record,
    is_scalar,
)
from adcompiler.ir.nodes import Atom, type_of
from adcompiler.ir.types import INT

CODES = 2**31 - 1

inlines(itertools.count, sequences.counted)
inlines(itertools.cycle, sequences.cycled)
inlines(itertools.repeat, sequences.again)
inlines(itertools.islice, sequences.part)
inlines(itertools.takewhile, sequences.leading)
inlines(heapq.heappush, sequences.push)
inlines(heapq.heappop, sequences.pop)
inlines(heapq.nlargest, sequences.largest)
inlines(heapq.nsmallest, sequences.smallest)
inlines(statistics.fmean, sequences.mean)
inlines(operator.attrgetter, sequences.attribute)


@intrinsic(next)
def _next(m: Machine, iterator: Value, /, *default: Value) -> Value:
    if not isinstance(iterator := m.definite(iterator), Iterator):
        m.refuse("`next` of this kind of value")
    if isinstance(iterator.items, iteration.Counted) and not iterator.used:
        return iteration.advanced(m, iterator, default)
    return calls.call(m, sequences.first, [iterator, *default])


@intrinsic(mappings.as_key)
def _as_key(m: Machine, key: Value) -> tuple[Value, Atom]:
    key = m.present(columns.simplified(m, key, as_array=False))
    if isinstance(key, Opaque) and key.fold:
        key = key.fold()
    if type(key) is tuple:
        parts, total = [_as_key(m, part) for part in key], 0
        for _, code in parts:
            total = m.b.map(operator.and_, m.b.plus(m.b.product(total, 1_000_003), code), CODES)
        return tuple(part for part, _ in parts), total
    options = key.options if isinstance(key, Choice) else (key,)
    if all(
        type(x) is str or isinstance(x, enum.Enum) and not isinstance(x, int | str) for x in options
    ):
        return key, key.number if isinstance(key, Choice) else m.number_of(key)
    if not is_scalar(key) or type_of(key).dtype.kind not in "iu":
        m.refuse("a key that is not made of integers and names, and shows only at run time")
    return key, m.b.map(operator.and_, m.b.cast(key, INT), CODES)


@intrinsic(collections.OrderedDict)
def _ordered(m: Machine, *args: Value, **kwargs: Value) -> Value:
    return calls.call(m, mappings.Ordered, [containers.to_dict(m, *args, **kwargs)])


@intrinsic(collections.defaultdict)
def _defaulting(m: Machine, factory: Value = None, /, *args: Value, **kwargs: Value) -> Value:
    return calls.call(m, mappings.Defaulting, [containers.to_dict(m, *args, **kwargs), factory])


@intrinsic(collections.Counter)
def _counting(m: Machine, *args: Value, **kwargs: Value) -> Value:
    if args or kwargs:
        m.refuse("a `Counter` of given items")  # which Python counts, if they are constants
    return calls.call(m, mappings.Counting, [containers.to_dict(m)])


@intrinsic(functools.cache)
def _memoised(m: Machine, fn: Value) -> Value:
    return calls.call(m, mappings.memoised, [fn, containers.to_dict(m)])


@intrinsic(functools.lru_cache)
def _bounded_memo(m: Machine, maxsize: Value = 128) -> Value:
    if maxsize is not None:
        m.refuse("a memo that may forget")
    return functools.cache


@intrinsic(collections.namedtuple)
def _named_tuple(m: Machine, *args: Value) -> type:
    return _tuple_class(*m.constant(args, "the fields of a named tuple"))


_tuple_class = functools.cache(collections.namedtuple)


@containers.method(tuple, "_asdict")
def _as_dict(m: Machine, record: Any) -> Ref:
    return m.new_dict(dict(zip(record._fields, record, strict=True)))


@intrinsic(dataclasses.fields)
def _fields(m: Machine, record: Value) -> Value:
    cls = attributes.class_of(m.definite(record))
    m.check(dataclasses.is_dataclass(cls), TypeError, "this is not a dataclass")
    return tuple(m.new(mappings.Field, {"name": f.name}) for f in dataclasses.fields(cls))


def _flat_fields(m: Machine, record: Value) -> dict[str, Value]:
    if not is_record(record := m.definite(record)) or not dataclasses.is_dataclass(record.cls):
        m.refuse("the fields of this kind of value")
    values = {f.name: attributes.load(m, record, f.name) for f in dataclasses.fields(record.cls)}
    if not all(is_scalar(x) or isinstance(x, str | None) for x in values.values()):
        m.refuse("a deep copy of fields that are not numbers")
    return values


@intrinsic(dataclasses.asdict)
def _asdict(m: Machine, record: Value) -> Ref:
    return m.new_dict(_flat_fields(m, record))


@intrinsic(dataclasses.astuple)
def _astuple(m: Machine, record: Value) -> Value:
    return tuple(_flat_fields(m, record).values())


@intrinsic(vars)
def _vars(m: Machine, record: Value) -> Value:
    return attributes.load(m, record, "__dict__")


@intrinsic(object.__setattr__)
def _set_field(m: Machine, record: Value, name: Value, value: Value) -> None:
    attributes.store_plainly(m, m.definite(record), m.constant(name, "an attribute's name"), value)


@intrinsic(mappings.stored_fields)
def _stored_fields(m: Machine, record: Ref) -> Ref:
    if record.pool is not None:
        m.refuse("the `__dict__` of a shared object")
    fields = {key: m.read(record, key) for key in list(record.fields)}
    if not all(
        is_constant(x) or getattr(x, "absent", None) is not Missing.UNBOUND for x in fields.values()
    ):
        m.refuse("an attribute that only some paths set")
    return m.new_dict({key: x for key, x in fields.items() if x is not Missing.UNBOUND})


@intrinsic(mappings.store_field)
def _store_field(m: Machine, record: Ref, name: Value, value: Value) -> None:
    m.write(record, m.constant(name, "an attribute's name"), value)
