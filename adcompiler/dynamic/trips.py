"""Guesses how many trips a loop will make, before it is traced and with none of its code run."""

from __future__ import annotations

import collections
import functools
import operator
import types
from collections.abc import Iterator, Mapping
from typing import Any

import gast
import numpy as np

Node = Any

_SIZED = (list, tuple, dict, set, frozenset, range, str, np.ndarray, collections.deque)
_ARITHMETIC = {
    **{gast.Add: operator.add, gast.Sub: operator.sub},
    **{gast.Mult: operator.mul, gast.FloorDiv: operator.floordiv},
}
_AS_LONG = {"zip", "enumerate", "reversed", "sorted", "list", "tuple"}  # as their first argument
_INNER_TRIPS = 8  # of a loop inside another, where they cannot be told


class _Unknown(Exception):
    pass


def trips(statements: list[Node], variables: Mapping[str, Any]) -> int | None:
    """Those of the innermost loops, in all. None if an outermost one's cannot be told."""
    counts = [_trips(loop, variables) for node in statements for loop in _outermost(node)]
    return None if None in counts else sum(filter(None, counts))


@functools.lru_cache(maxsize=4096)
def _outermost(node: Node) -> list[Node]:
    if isinstance(node, gast.For | gast.While) or hasattr(node, "generators"):
        return [node]
    return [loop for part in gast.iter_child_nodes(node) for loop in _outermost(part)]


def _iterables(loop: Node) -> Iterator[Node]:
    return (part.iter for part in getattr(loop, "generators", [loop]))


def _trips(loop: Node, variables: Mapping[str, Any]) -> int | None:
    if isinstance(loop, gast.While):
        return None
    first, *rest = (_length(iterable, variables) for iterable in _iterables(loop))
    inner = [x for part in gast.iter_child_nodes(loop) for x in _outermost(part)]
    factors = [*rest, *([sum(_trips(x, variables) or _INNER_TRIPS for x in inner)] * bool(inner))]
    return first and functools.reduce(operator.mul, (n or _INNER_TRIPS for n in factors), first)


def _length(node: Node, variables: Mapping[str, Any]) -> int | None:
    try:
        value = _sized(_value(node, variables))
        return dict.__len__(value) if isinstance(value, dict) else len(value)
    except (_Unknown, LookupError, AttributeError, TypeError, ValueError, ArithmeticError):
        return None


def _sized(value: Any) -> Any:
    if type(value) not in _SIZED and not isinstance(value, dict):
        raise _Unknown
    return value


def _value(node: Node, variables: Mapping[str, Any]) -> Any:
    """That of an expression, or a sequence that is as long."""
    match node:
        case gast.Constant(value=value):
            return value
        case gast.Name(id=name):
            return variables[name]
        case gast.Tuple(elts=parts) | gast.List(elts=parts):
            return parts
        case gast.UnaryOp(op=gast.USub()):
            return -_integer(node.operand, variables)
        case gast.BinOp(left=a, op=op, right=b):
            return _ARITHMETIC[type(op)](_integer(a, variables), _integer(b, variables))
        case gast.Attribute(attr=name):
            return _stored(_value(node.value, variables), name)
        case gast.Subscript(slice=gast.Slice()):
            return _value(node.value, variables)
        case gast.Subscript() if type(owner := _value(node.value, variables)) in _SIZED:
            return owner[_integer(node.slice, variables)]
        case gast.Call(func=gast.Name(id="range") | gast.Attribute(attr="arange")):
            return range(*(_integer(arg, variables) for arg in node.args))
        case gast.Call(func=gast.Name(id="len"), args=[arg]):
            return len(_sized(_value(arg, variables)))
        case gast.Call(func=gast.Name(id=name), args=[first, *_]) if name in _AS_LONG:
            return _value(first, variables)
        case gast.Call(func=gast.Attribute(attr="items" | "keys" | "values"), args=[]):
            return _value(node.func.value, variables)
    raise _Unknown


def _integer(node: Node, variables: Mapping[str, Any]) -> int:
    if not isinstance(value := _value(node, variables), int | np.integer):
        raise _Unknown
    return int(value)


def _stored(owner: Any, name: str) -> Any:
    if type(owner) is np.ndarray and name in ("shape", "size", "ndim", "T"):
        return getattr(owner, name)
    if not type(owner).__dictoffset__ and type(owner) is not types.ModuleType:
        raise _Unknown
    return object.__getattribute__(owner, "__dict__")[name]
