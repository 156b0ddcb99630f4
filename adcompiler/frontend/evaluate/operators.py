"""Python's operators, and the truth of a value."""

from __future__ import annotations

import functools
import operator
from typing import Any

import gast
import numpy as np

from adcompiler.frontend.evaluate import (
    arrays,
    attributes,
    calls,
    containers,
    identity,
    iteration,
    subscripts,
)
from adcompiler.frontend.inlined import prelude, sequences
from adcompiler.frontend.python import operations
from adcompiler.frontend.state.control import branch
from adcompiler.frontend.state.machine import Machine, intrinsic
from adcompiler.frontend.state.values import (
    Builtin,
    Choice,
    Counted,
    Iterator,
    Maybe,
    Opaque,
    Value,
    is_array,
    is_constant,
    is_dict,
    is_list,
    is_numeric,
    is_record,
    is_scalar,
)
from adcompiler.ir.nodes import Atom, Var, type_of
from adcompiler.ir.syntax import BINARY, COMPARISONS, UNARY
from adcompiler.ir.types import BOOL, is_inexact
from adcompiler.runtime import trees

REFLECTED = {"lt": "gt", "gt": "lt", "le": "ge", "ge": "le", "eq": "eq", "ne": "ne"}


def call(m: Machine, fn: Value, *args: Value) -> Value:
    return calls.call(m, fn, args)


def _numeric(m: Machine, fn: Any, *operands: Value) -> Value:
    handler = arrays.matmul if fn is operator.matmul else functools.partial(arrays.mapped, fn)
    return call(m, Builtin(handler), *operands)


def _is_sequence(value: Value) -> bool:
    return isinstance(value, tuple) or is_list(value)


def _overloaded(m: Machine, name: str, reflected: str, left: Value, right: Value) -> Value:
    """The result of the user's method for an operator, or NotImplemented."""
    tries = [(left, name, right), (right, reflected, left)]
    kinds = attributes.class_of(left), attributes.class_of(right)
    if (
        kinds[0] is not kinds[1]
        and issubclass(kinds[1], kinds[0])
        and attributes.special(m, right, f"__{reflected}__")
    ):
        m.refuse("an operator on a class and its subclass")
    for owner, method, other in tries:
        if bound := attributes.special(m, owner, f"__{method}__"):
            if is_array(other) and owner is right:
                m.refuse("an operator on an array and an object")
            if (result := call(m, bound, other)) is not NotImplemented:
                return result
    return NotImplemented


def _constant(m: Machine, fn: Any, *operands: Any) -> Value:
    try:
        with np.errstate(all="ignore"):
            return fn(*operands)
    except Exception as error:
        m.fail(type(error), str(error), certain=True)


def _or_python(m: Machine, fn: Any, model: Any, *operands: Value) -> Value:
    with_arrays = any(map(is_array, operands))
    return operations.carry_out(m, fn, operands, {}, lambda args, _: model(*args), with_arrays)


def _operand(m: Machine, value: Value) -> Value:
    """As `m.definite`, but the user's own methods can take an object that Python holds."""
    is_users = isinstance(value, Opaque) and trees.is_record(value.cls)
    return value if is_users else m.definite(value)


def of_two(m: Machine, symbol: type, left: Value, right: Value) -> Value:
    """A binary operator on any values."""
    if m.nearest_floats and symbol in (gast.Add, gast.Sub, gast.Mult, gast.Div):
        left, right = _rounded(m, symbol, left, right), _rounded(m, symbol, right, left)
    if is_numeric(left) and is_numeric(right) and type(left) is type(right) is Var:
        if left.type.dtype.kind == "f" == right.type.dtype.kind:
            return binary(m, symbol, left, right)  # the common case, with no ado

    def model(left: Value, right: Value) -> Value:
        return binary(m, symbol, _operand(m, left), _operand(m, right))

    return _or_python(m, BINARY[symbol], model, left, right)


def _rounded(m: Machine, symbol: type, value: Value, other: Value) -> Value:
    """An integer that may be huge, as the float that Python would make of it here."""
    if not isinstance(value, Var) or value not in m.nearest_floats or not is_numeric(other):
        return value
    kind = type_of(other)
    is_float = kind.dtype.kind in "fc" and getattr(kind, "origin", None) != "either"
    return m.nearest_floats[value]() if is_float or symbol is gast.Div else value


def of_one(m: Machine, symbol: type, operand: Value) -> Value:
    return _or_python(m, UNARY[symbol], lambda x: unary(m, symbol, _operand(m, x)), operand)


def _number_of_name(m: Machine, value: Value) -> Atom | None:
    if isinstance(value, Choice) and all(type(option) is str for option in value.options):
        return value.number
    return m.number_of(value) if type(value) is str else None


def compared(m: Machine, symbol: type, left: Value, right: Value) -> Value:
    """A comparison of any values."""
    if symbol in (gast.IsNot, gast.NotIn):
        return negation(m, compared(m, gast.Is if symbol is gast.IsNot else gast.In, left, right))
    if symbol is gast.In:
        return _or_python(m, operator.contains, lambda a, b: compare(m, symbol, b, a), right, left)
    if symbol in (gast.Eq, gast.NotEq) and any(isinstance(x, Choice) for x in (left, right)):
        if None not in (numbers := [_number_of_name(m, x) for x in (left, right)]):
            return m.b.map(COMPARISONS[symbol], *numbers)
    fn = COMPARISONS.get(symbol, operator.is_)
    return _or_python(m, fn, functools.partial(compare, m, symbol), left, right)


def binary(m: Machine, symbol: type, left: Value, right: Value) -> Value:
    fn = BINARY[symbol]
    name = fn.__name__.rstrip("_")
    if (result := _overloaded(m, name, f"r{name}", left, right)) is not NotImplemented:
        return result
    if is_constant(left) and is_constant(right):
        return _constant(m, fn, left, right)
    if is_numeric(left) and is_numeric(right) or is_array(left) or is_array(right):
        return _numeric(m, fn, left, right)
    if fn is operator.add and _is_sequence(left) and is_list(left) == is_list(right):
        return containers.concatenated(m, left, right)
    if fn is operator.mul and _is_sequence(left) != _is_sequence(right):
        return containers.repeated(m, *((left, right) if _is_sequence(left) else (right, left)))
    if fn is operator.or_ and is_dict(left) and is_dict(right):
        return m.new_dict(containers.entries(m, left) | containers.entries(m, right))
    return m.refuse("this operator on such values")


def in_place(m: Machine, symbol: type, target: Value, operand: Value) -> Value:
    if is_array(target):
        subscripts.update(m, target, Ellipsis, symbol, lambda: operand)
        return target
    if isinstance(target, Opaque) and hasattr(
        target.cls, f"__i{BINARY[symbol].__name__.rstrip('_')}__"
    ):
        m.definite(target)
    if is_list(target) and is_numeric(operand):  # NumPy's operator comes before the list's own
        if is_array(operand):
            return of_two(m, symbol, target, operand)
    elif is_list(target) and symbol is gast.Add:
        if isinstance(operand, Opaque) and operand.cls not in (list, tuple):
            m.definite(operand)
        containers.extend(m, target, operand)
        return target
    if is_list(target) or is_dict(target):
        m.refuse("this in-place operator on a container")
    method = attributes.special(m, target, f"__i{BINARY[symbol].__name__.rstrip('_')}__")
    if method and (result := call(m, method, operand)) is not NotImplemented:
        return result
    return of_two(m, symbol, target, operand)


def unary(m: Machine, symbol: type, operand: Value) -> Value:
    fn = UNARY[symbol]
    if method := attributes.special(m, operand, f"__{fn.__name__}__"):
        return call(m, method)
    if is_constant(operand):
        return _constant(m, fn, operand)
    if not is_numeric(operand):
        m.refuse("this operator on such a value")
    return _numeric(m, fn, operand)


def negation(m: Machine, holds: Atom) -> Atom:
    return m.b.map(operator.not_, holds)


def compare(m: Machine, symbol: type, left: Value, right: Value) -> Value:
    if symbol in (gast.IsNot, gast.NotIn):
        positive = gast.Is if symbol is gast.IsNot else gast.In
        return negation(m, compare(m, positive, left, right))
    if symbol is gast.Is:
        return identity.identical(m, left, right)
    if symbol in (gast.Eq, gast.NotEq) and isinstance(left, Maybe) != isinstance(right, Maybe):
        maybe, other = (left, right) if isinstance(left, Maybe) else (right, left)
        sides = [functools.partial(compare, m, symbol, v, other) for v in (maybe.value, None)]
        return branch(m, maybe.flag, *sides)
    left, right = (x.fold() if isinstance(x, Opaque) and x.fold else x for x in (left, right))
    left, right = m.definite(left), m.definite(right)
    if symbol is gast.In:
        return _contains(m, right, left)
    fn = COMPARISONS[symbol]
    name = fn.__name__
    if (result := _overloaded(m, name, REFLECTED[name], left, right)) is not NotImplemented:
        return result
    if is_constant(left) and is_constant(right):
        return _constant(m, fn, left, right)
    is_text = any(side is None or isinstance(side, str) for side in (left, right))
    if not is_text and (
        is_numeric(left) and is_numeric(right) or is_array(left) or is_array(right)
    ):
        return _numeric(m, fn, left, right)
    if symbol is gast.NotEq:
        return negation(m, compare(m, gast.Eq, left, right))
    if symbol is gast.Eq and isinstance(left, tuple) and isinstance(right, tuple):
        if len(left) != len(right):
            return False
        tests = [_matches(m, *pair) for pair in zip(left, right, strict=True)]
        return functools.reduce(functools.partial(m.b.map, operator.and_), tests, True)
    if symbol is not gast.Eq and type(left) is type(right) is tuple:
        pair = (left, right) if symbol in (gast.Lt, gast.LtE) else (right, left)
        return call(m, sequences.is_before, *pair, symbol in (gast.LtE, gast.GtE))
    if symbol is gast.Eq and _are_unlike(left, right):
        return False
    if (
        symbol is gast.Eq
        and is_text
        and not any(is_array(v) or is_record(v) for v in (left, right))
    ):
        return False
    return m.refuse("this comparison")


@intrinsic(sequences.matches)
def _matches(m: Machine, item: Value, wanted: Value) -> Atom:
    """In a container an object equals itself, even if it is NaN."""
    if item is wanted:
        return True
    if all(is_scalar(x) and is_inexact(type_of(x)) for x in (item, wanted)):
        if all(isinstance(x, Var) or x != x for x in (item, wanted)):
            is_number = m.b.map(operator.or_, *(m.b.map(operator.eq, x, x) for x in (item, wanted)))
            m.check(is_number, NotImplementedError, "a search among NaNs")
    return truth(m, compared(m, gast.Eq, item, wanted))


def _are_unlike(left: Value, right: Value) -> bool:
    """Whether one is a tuple or list and the other a number of Python's."""
    pairs = (left, right), (right, left)
    return any(_is_sequence(a) and is_scalar(b) and type_of(b).origin == "python" for a, b in pairs)


def _contains(m: Machine, container: Value, item: Value) -> Atom:
    if method := attributes.special(m, container, "__contains__"):
        return truth(m, call(m, method, item))
    if is_constant(container) and is_constant(item):
        return _constant(m, operator.contains, container, item)
    if is_dict(container):
        return containers.contains(m, container, item)
    if is_array(container):
        return truth(m, call(m, np.any, compare(m, gast.Eq, container, item)))
    is_whole = is_scalar(item) and type_of(item).dtype.kind == "i"
    if is_whole and isinstance(container, Counted) and container.is_plain and container.step == 1:
        above, below = (
            m.b.map(operator.le, container.start, item),
            m.b.map(operator.lt, item, container.stop),
        )
        return m.b.cast(m.b.map(operator.and_, above, below), BOOL)
    return call(
        m, prelude.reaches if isinstance(container, Iterator) else prelude.contains, container, item
    )


def truth(m: Machine, value: Value) -> Atom:
    """`bool(value)`."""
    if isinstance(value, Maybe):
        return branch(m, value.flag, lambda: truth(m, value.value), lambda: False)
    if isinstance(value, Opaque | Choice):
        sized = isinstance(value, Opaque) and any(
            hasattr(value.cls, n) for n in ("__bool__", "__len__")
        )
        if isinstance(value, Opaque) and not sized and value.cls is not object:
            return True
        return _or_python(m, bool, lambda x: truth(m, m.definite(x)), value)
    value = m.definite(value)
    if isinstance(value, Var):
        value = arrays.only_entry(m, value)
        if value.type.dtype.kind == "b":
            return value
        return m.b.map(operator.ne, value, 0)
    if method := attributes.special(m, value, "__bool__"):
        return truth(m, call(m, method))
    if is_list(value) or is_dict(value) or isinstance(value, Counted | tuple):
        return truth(m, iteration.length(m, value))
    if method := attributes.special(m, value, "__len__"):
        return truth(m, call(m, method))
    return bool(value)


def condition(m: Machine, node: Any) -> Atom:
    """The truth of an expression. The operands of `and` and `or` then need no common type."""
    if not isinstance(node, gast.BoolOp):
        return truth(m, m.evaluate(node))

    def from_operand(k: int) -> Atom:
        holds = condition(m, node.values[k])
        if k == len(node.values) - 1:
            return holds
        if isinstance(node.op, gast.And):
            return branch(m, holds, lambda: from_operand(k + 1), lambda: False)
        return branch(m, holds, lambda: True, lambda: from_operand(k + 1))

    return from_operand(0)
