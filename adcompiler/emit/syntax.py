"""Short ways to make gast nodes."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import Any

import gast
import numpy as np

Node = Any


def name(text: str) -> Node:
    """A variable, or a dotted name."""
    head, *attributes = text.split(".")
    node = gast.Name(head, gast.Load(), None, None)
    for part in attributes:
        node = attribute(node, part)
    return node


def attribute(owner: Node, text: str) -> Node:
    return gast.Attribute(owner, text, gast.Load())


def constant(value: Any) -> Node:
    if isinstance(value, tuple):
        return tuple_of([constant(part) for part in value])
    if isinstance(value, np.generic):
        return call(f"np.{type(value).__name__}", constant(value.item()))
    if isinstance(value, complex):
        return _complex(value)
    if isinstance(value, float) and not math.isfinite(value):
        node = name("np.nan" if math.isnan(value) else "np.inf")
        return gast.UnaryOp(gast.USub(), node) if value < 0 else node
    return gast.Constant(value, None)


def _complex(z: complex) -> Node:
    """A literal would lose the sign of a zero part, which decides the side of a branch cut."""
    size = gast.Constant(complex(0.0, abs(z.imag)), None)
    if math.isfinite(z.imag) and repr(z) in (repr(size.value), repr(-size.value)):
        return size if repr(z) == repr(size.value) else gast.UnaryOp(gast.USub(), size)
    return call("complex", constant(z.real), constant(z.imag))


def call(function: str | Node, *args: Node, **keywords: Node) -> Node:
    callee = name(function) if isinstance(function, str) else function
    return gast.Call(callee, list(args), [gast.keyword(k, v) for k, v in keywords.items()])


def tuple_of(items: Sequence[Node]) -> Node:
    return gast.Tuple(list(items), gast.Load())


def bare_or_tuple(items: Sequence[Node]) -> Node:
    return items[0] if len(items) == 1 else tuple_of(items)


def subscript(base: Node, index: Node) -> Node:
    return gast.Subscript(base, index, gast.Load())


def assign(target: Node, value: Node) -> Node:
    return gast.Assign([target], value, None)


def function(
    text: str,
    params: Sequence[Node],
    body: list[Node],
    decorators: Sequence[Node] = (),
    returns: Node = None,
) -> Node:
    arguments = gast.arguments(list(params), [], None, [], [], None, [])
    return gast.FunctionDef(text, arguments, body, list(decorators), returns, None, [])


def parameter(text: str, annotation: Node = None) -> Node:
    return gast.Name(text, gast.Param(), annotation, None)
