"""Python's operators. Real scalars come first, then arrays, then the full protocol."""

from __future__ import annotations

import collections
import operator
from typing import Any

import numpy as np

from adcompiler.dynamic.record.reach import ATOMS, NUMBERS, NUMERIC, holds
from adcompiler.dynamic.record.steps import Accumulate, MatrixProduct
from adcompiler.dynamic.record.substitutes import Function, handles
from adcompiler.dynamic.record.tape import current
from adcompiler.dynamic.semantics import (
    calls,
    entrywise,
    identity,
    implicit,
    indexing,
    iteration,
    mappings,
    opaque,
    pandas_objects,
    protocols,
    scalars,
    subclasses,
    text,
    values,
)
from adcompiler.rules.registry import Elementwise, rule_of
from adcompiler.runtime.trees import is_labelled

__all__ = [
    *("add", "sub", "mul", "truediv", "floordiv", "mod", "pow", "matmul"),
    *("iadd", "isub", "imul", "itruediv", "ifloordiv", "imod", "ipow", "imatmul"),
    *("lshift", "rshift", "and_", "or_", "xor", "ilshift", "irshift", "iand", "ior", "ixor"),
    *("neg", "pos", "invert", "lt", "le", "gt", "ge", "eq", "ne", "is_in", "is_not_in"),
    "truth",
]

# With these, a partial can be multiplied by a Python float at no loss of precision.
_PLAIN = frozenset({float, np.float64, int, np.int64, bool, np.bool_})
_BUILT_IN_NUMBERS = (int, float)
_NUMPY = (np.ndarray, np.generic)
_SEQUENCES = (list, tuple, range, collections.deque)
_CONTAINERS = (*_SEQUENCES, dict, set, frozenset)
_FLOATS = frozenset({float, np.float64})
_TESTED_IN_C = (NUMERIC | {*_CONTAINERS, str, type(None)}) - _FLOATS
# For these, `+=` with an array makes a new array, and does not extend them.
_BEATEN_BY_ARRAYS = {
    cls
    for cls in (list, collections.deque)
    if isinstance(operator.iadd(cls([0.0]), np.zeros(1)), np.ndarray)
}
_REFLECTED = {"lt": "gt", "gt": "lt", "le": "ge", "ge": "le", "eq": "eq", "ne": "ne"}


class _Plans(dict[Any, Any]):
    """Filled on first use: the rules are not loaded when this module is."""

    def __missing__(self, op: Any) -> Any:
        rule = rule_of(op)
        self[op] = entrywise.plan_of(rule) if isinstance(rule, Elementwise) else None
        return self[op]


_plans = _Plans()


@handles(operator.add)
def add(a: Any, b: Any) -> Any:
    if type(a) in _PLAIN and type(b) in _PLAIN:
        out, tape = a + b, current()
        table = tape.table
        i, j = table.get(id(a), 0), table.get(id(b), 0)
        if i or j:
            slot = table[id(out)] = len(tape.values)
            tape.values.append(out)
            tape.steps.append((slot, i, 1.0, j, 1.0))
        return out
    return _binary(operator.add, a, b)


@handles(operator.sub)
def sub(a: Any, b: Any) -> Any:
    if type(a) in _PLAIN and type(b) in _PLAIN:
        out, tape = a - b, current()
        table = tape.table
        i, j = table.get(id(a), 0), table.get(id(b), 0)
        if i or j:
            slot = table[id(out)] = len(tape.values)
            tape.values.append(out)
            tape.steps.append((slot, i, 1.0, j, -1.0))
        return out
    return _binary(operator.sub, a, b)


@handles(operator.mul)
def mul(a: Any, b: Any) -> Any:
    if type(a) in _PLAIN and type(b) in _PLAIN:
        out, tape = a * b, current()
        table = tape.table
        i, j = table.get(id(a), 0), table.get(id(b), 0)
        if i or j:
            slot = table[id(out)] = len(tape.values)
            tape.values.append(out)
            tape.steps.append((slot, i, b, j, a))
        return out
    return _binary(operator.mul, a, b)


@handles(operator.truediv)
def truediv(a: Any, b: Any) -> Any:
    tape = current()
    # An outer derivative must see how the partials are computed.
    if type(a) in _PLAIN and type(b) in _PLAIN and b and not tape.depth:
        out, table = a / b, tape.table
        i, j = table.get(id(a), 0), table.get(id(b), 0)
        if i or j:
            slot = table[id(out)] = len(tape.values)
            tape.values.append(out)
            divisor = float(b)
            tape.steps.append((slot, i, 1.0 / divisor, j, -float(out) / divisor))
        return out
    return _binary(operator.truediv, a, b)


@handles(operator.pow)
def pow(a: Any, b: Any) -> Any:
    tape = current()
    if type(a) in _PLAIN and type(b) in _PLAIN and id(b) not in tape.table:
        if (i := tape.table.get(id(a))) is None:
            return a**b
        if b == 2:
            tape.steps.append((tape.mark(out := a**b), i, a, i, a))
            return out
        if 1e-30 < a < 1e30 and -8 < b < 8 and not tape.depth:  # nothing can overflow
            tape.steps.append((tape.mark(out := a**b), i, float(b) * float(out) / float(a), 0, 0.0))
            return out
    if type(b) is float and type(a) in (int, float) and a < 0 and b % 1 > 0:
        a = add(a, 0j)  # as Python does, and the slopes need the same branch
    return _binary(operator.pow, a, b)


@handles(operator.neg)
def neg(a: Any) -> Any:
    if type(a) in _PLAIN:
        out, tape = -a, current()
        if (i := tape.table.get(id(a))) is not None:
            tape.steps.append((tape.mark(out), i, -1.0, 0, 0.0))
        return out
    return unary(operator.neg, a)


def unary(op: Any, a: Any) -> Any:
    if type(a) in NUMERIC and (plan := _plans[op]) is not None:
        return entrywise.apply(op, plan, (a,))
    if is_labelled(a):
        return pandas_objects.call(op, (a,), {})
    if protocols.is_seen(method := protocols.lookup(type(a), f"__{op.__name__}__")):
        return calls.callee(method)(a)
    if subclasses.is_subclassed(a):
        return subclasses.by_ufunc(op, a)
    return opaque.call(op, a)


@handles(operator.pos)
def pos(a: Any) -> Any:
    return unary(operator.pos, a)


@handles(operator.invert)
def invert(a: Any) -> Any:
    return unary(operator.invert, a)


def _binary(op: Any, a: Any, b: Any) -> Any:
    if type(a) not in NUMERIC or type(b) not in NUMERIC:
        return _by_protocol(op, a, b)
    if (plan := _plans[op]) is not None:
        is_complex = type(a) in scalars.COMPLEX or type(b) in scalars.COMPLEX
        if is_complex and (out := scalars.complex_operator(op, a, b)) is not None:
            return out
        return entrywise.apply(op, plan, (a, b))
    if op is operator.matmul:
        return matrix_product(op, a, b)
    return values.pass_taint(current(), op(a, b), (a, b))


def matrix_product(multiply: Any, a: Any, b: Any) -> Any:
    tape = current()
    if "O" in (values.kind_of(a), values.kind_of(b)):
        return _product_of_objects(multiply, a, b)
    out, left, right = multiply(a, b), tape.ref(a), tape.ref(b)
    if left is None and right is None:
        return out
    if values.kind_of(out) not in "fc":
        return values.pass_taint(tape, out, (a, b))
    if (ref := tape.result(out)) is not None:
        factors = right and values.saved(tape, a), left and values.saved(tape, b)
        tape.steps.append(MatrixProduct(ref, left, right, *factors))
    return out


def _product_of_objects(multiply: Any, a: Any, b: Any) -> Any:
    factors = values.unboxed(a), values.unboxed(b)
    if not holds(current(), factors) or "O" in map(values.kind_of, factors):
        return opaque.call(multiply, a, b)
    out = matrix_product(multiply, *factors)
    return values.converted(np.asarray, out, object) if np.ndim(out) else out


def _by_protocol(op: Any, a: Any, b: Any) -> Any:
    """What Python does when an operand is neither a number nor an array."""
    name = op.__name__.rstrip("_")
    if name in _REFLECTED and type(a) in ATOMS and type(b) in ATOMS:
        return op(a, b)
    if subclasses.is_subclassed(a) or subclasses.is_subclassed(b):
        if name in _REFLECTED:
            return subclasses.finalized(op(a, b), (a, b))
        return subclasses.binary(op, a, b)
    forward = protocols.lookup(type(a), f"__{name}__")
    reflected = protocols.lookup(type(b), f"__{_REFLECTED.get(name) or 'r' + name}__")
    if not protocols.is_seen(forward) and not protocols.is_seen(reflected):
        if name in ("eq", "ne") and a is not b and identity.is_same(a, b):
            return op(a, a)
        return (implicit.compare if name in _REFLECTED else _between_foreigners)(op, a, b)
    if isinstance(a, _NUMPY) and not protocols.is_seen(forward) and not subclasses.defers(a, b):
        return _as_numpy_would(op, a, b, reflected)
    attempts = [(forward, a, b)]
    if type(a) is not type(b) or name in _REFLECTED:
        is_more_special = type(a) is not type(b) and isinstance(b, type(a))
        attempts.insert(0 if is_more_special else 1, (reflected, b, a))
    for method, first, second in attempts:
        if type(first) in NUMERIC and not isinstance(second, float | complex):
            if first is b and isinstance(b, _NUMPY) and not subclasses.defers(b, a):
                return _as_numpy_would(op, a, b, None)
        elif method and (result := calls.callee(method)(first, second)) is not NotImplemented:
            return result
    if name in ("eq", "ne"):
        return identity.is_same(a, b) == (name == "eq")
    raise TypeError(
        f"unsupported operand type(s) for {name}: {type(a).__name__!r} and {type(b).__name__!r}"
    )


def _as_numpy_would(op: Any, a: Any, b: Any, reflected: Any) -> Any:
    other = b if isinstance(a, _NUMPY) else a
    if hasattr(type(other), "__array_ufunc__"):
        is_flat = op.__name__ in _REFLECTED
        return opaque.call(op, a, b) if is_flat else subclasses.by_ufunc(op, a, b)
    if values.is_array_like(other):
        return calls.call(op, values.as_operand(a), values.as_operand(b))
    if isinstance(a, np.generic) and reflected is not None:
        result = calls.callee(reflected)(b, calls.call(np.generic.item, a))
        return op(a, b) if result is NotImplemented else result
    return entrywise.on_objects(op, (a, b))


def _between_foreigners(op: Any, a: Any, b: Any) -> Any:
    if isinstance(a, _BUILT_IN_NUMBERS) and isinstance(b, _BUILT_IN_NUMBERS):  # as an `IntEnum` is
        return calls.call(op, _plain_number(a), _plain_number(b))
    if op is operator.add and type(a) is type(b) is str:
        return text.joined(a, b)
    with_numpy = isinstance(a, _NUMPY) or isinstance(b, _NUMPY)
    if not with_numpy and all(isinstance(v, _CONTAINERS) or type(v) is int for v in (a, b)):
        return op(a, b)  # joining and repeating only move references
    if not holds(current(), (a, b)):
        return op(a, b)
    if is_labelled(a) or is_labelled(b):
        return pandas_objects.call(op, (a, b), {})
    if with_numpy and (type(a) in NUMERIC or type(b) in NUMERIC):
        other = b if type(a) in NUMERIC else a
        if isinstance(other, (*_SEQUENCES, np.flatiter)) or protocols.is_users_array(other):
            if isinstance(result := op(a, b), _SEQUENCES):
                return result
            return _binary(op, values.as_operand(a), values.as_operand(b))
    return opaque.run(op, (a, b), {}, only_reads=True)


def _plain_number(value: Any) -> Any:
    if type(value) in NUMBERS:
        return value
    return int(value) if isinstance(value, int) else opaque.call(float, value)


def truth(value: Any) -> Any:
    """`value`, ready to be tested."""
    if type(value) in _TESTED_IN_C:
        return value
    if type(value) in _FLOATS:
        if value == 0 and (observer := current().observer) is not None:
            observer.compared(operator.eq, value, 0.0, True)
        return value
    for name in ("__bool__", "__len__"):
        if (method := protocols.lookup(type(value), name)) is not None:
            return calls.callee(method)(value) if protocols.is_seen(method) else value
    return value


def _general(op: Any) -> Function:
    return handles(op)(lambda a, b: _binary(op, a, b))


@handles(operator.floordiv)
def floordiv(a: Any, b: Any) -> Any:
    result = _binary(operator.floordiv, a, b)
    if type(a) is not int and (observer := current().observer) is not None:
        observer.floored(a, result)
    return result


mod, matmul = map(_general, (operator.mod, operator.matmul))
lshift, rshift = map(_general, (operator.lshift, operator.rshift))
and_, or_, xor = map(_general, (operator.and_, operator.or_, operator.xor))


def _comparison(op: Any) -> Function:
    @handles(op)
    def compare(a: Any, b: Any) -> Any:
        if (type(a) in NUMERIC and type(b) in NUMERIC) or type(a) is type(b) is str:
            result = op(a, b)
        else:
            result = _by_protocol(op, a, b)
        if (observer := current().observer) is not None:
            observer.compared(op, a, b, result)
        return result

    return compare


lt, le, gt = map(_comparison, (operator.lt, operator.le, operator.gt))
ge, eq, ne = map(_comparison, (operator.ge, operator.eq, operator.ne))


def is_in(part: Any, whole: Any) -> bool:
    found = _is_in(part, whole)
    if found and type(part) is not int and (observer := current().observer) is not None:
        observer.compared(operator.contains, whole, part, True)
    return found


def _is_in(part: Any, whole: Any) -> bool:
    if type(whole) is str:
        return part in whole
    if type(whole) in (dict, set, frozenset):
        return identity.known_to(whole, mappings.hashed(part)) in whole
    if type(whole) in _SEQUENCES:
        if type(part) is str or type(part) is int or not implicit.has_lazy((whole, part)):
            return identity.known_to(whole, part) in whole
        return any(identity.is_same(v, part) or truth(eq(v, part)) for v in whole)
    if protocols.is_seen(method := protocols.lookup(type(whole), "__contains__")):
        return bool(calls.callee(method)(whole, part))
    return part in (whole if method else iteration.each(whole))


def is_not_in(part: Any, whole: Any) -> bool:
    return not is_in(part, whole)


handles(operator.contains)(lambda whole, part: is_in(part, whole))
handles(operator.truth)(lambda value: bool(truth(value)))
handles(operator.not_)(lambda value: not truth(value))


def _in_place(op: Any, binary: Function) -> Function:
    @handles(op)
    def update(a: Any, b: Any) -> Any:
        if type(a) in NUMBERS:
            return binary(a, b)
        if type(a) is np.ndarray:
            return _update_array(op, binary, a, b)
        if is_labelled(a):
            return pandas_objects.update(op, binary, a, b)
        if isinstance(b, _NUMPY) and type(a) in _BEATEN_BY_ARRAYS:
            return binary(a, b)
        if (method := protocols.lookup(type(a), f"__{op.__name__}__")) is not None:
            if isinstance(a, np.ndarray) and not protocols.is_seen(method):
                return subclasses.by_ufunc(op, a, b)
            if (result := calls.callee(method)(a, b)) is not NotImplemented:
                return result
        return binary(a, b)

    return update


def _update_array(op: Any, binary: Function, a: Any, b: Any) -> Any:
    tape = current()
    if not holds(tape, (a, b)):
        return op(a, b)
    if type(b) not in NUMERIC:
        if subclasses.has_hooks(type(b)):
            return subclasses.by_ufunc(op, a, b)
        b = values.as_array(b)
    if op in (operator.iadd, operator.isub) and a.dtype.kind in "fc":
        source = tape.ref(b)
        op(a, b)
        if source is None and tape.aliases:
            tape.target(a)
        if source is not None and (place := indexing.writable(tape, a, [source])) is not None:
            tape.steps.append(Accumulate(place, source, 1 if op is operator.iadd else -1))
        return a
    return indexing.copy_into(a, binary(a, b))


iadd, isub = _in_place(operator.iadd, add), _in_place(operator.isub, sub)
imul, itruediv = _in_place(operator.imul, mul), _in_place(operator.itruediv, truediv)
ifloordiv, imod = _in_place(operator.ifloordiv, floordiv), _in_place(operator.imod, mod)
ipow, imatmul = _in_place(operator.ipow, pow), _in_place(operator.imatmul, matmul)
ilshift, irshift = _in_place(operator.ilshift, lshift), _in_place(operator.irshift, rshift)
iand, ior = _in_place(operator.iand, and_), _in_place(operator.ior, or_)
ixor = _in_place(operator.ixor, xor)
