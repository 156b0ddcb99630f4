"""The globals that a function assigns, or writes into, as far as its source shows."""

from __future__ import annotations

import types
from collections.abc import Iterator
from typing import Any

import gast

Node = Any
Dotted = tuple[str, ...]

_CHANGING = {"append", "extend", "insert", "update", "setdefault", "add", "fill", "appendleft"}


def written_names(tree: Node, own: set[str]) -> set[Dotted]:
    """`("table",)` for `table[k] = v`, and `("config", "rate")` for `config.rate = v`."""
    found: set[Dotted] = set()
    for node in gast.walk(tree):
        match node:
            case gast.Global(names=names):
                found.update((name,) for name in names)
            case gast.Attribute(ctx=gast.Store()) | gast.Subscript(ctx=gast.Store()):
                found.add(_dotted(node))
            case gast.Call(func=gast.Attribute(value=owner, attr=method)) if method in _CHANGING:
                found.add(_dotted(owner))
            case gast.keyword(arg="out", value=target):
                found.add(_dotted(target))
            case gast.Assign(value=gast.Name() | gast.Attribute() as aliased):
                found.add(_dotted(aliased))  # it may be written by its new name
    return {names for names in found if names and names[0] not in own}


def _dotted(node: Node) -> Dotted:
    names: list[str] = []
    while isinstance(node, gast.Attribute | gast.Subscript):
        names = [node.attr, *names] if isinstance(node, gast.Attribute) else []
        node = node.value
    return (node.id, *names) if isinstance(node, gast.Name) else ()


def places(namespace: dict[str, Any], written: set[Dotted]) -> Iterator[tuple[Any, str]]:
    """The scope and name of each, past any modules on the way."""
    for first, *rest in written:
        scope, name = namespace, first
        while rest and isinstance(scope.get(name), types.ModuleType):
            scope, name = vars(scope[name]), rest.pop(0)
        yield scope, name
