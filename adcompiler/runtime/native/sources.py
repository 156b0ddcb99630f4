"""The syntax of a function in the kernel subset."""

from __future__ import annotations

import ast
import functools
import inspect
from collections.abc import Iterator
from typing import Any


@functools.lru_cache(512)
def tree_of(fn: Any) -> Any:
    return _functions("".join(inspect.findsource(fn)[0]))[fn.__code__.co_firstlineno]


@functools.lru_cache(8)
def _functions(text: str) -> dict[int, ast.FunctionDef]:
    """Those of a module, by their first lines. To cut each out of the text takes far longer."""
    found = (x for x in statements_in(ast.parse(text).body) if isinstance(x, ast.FunctionDef))
    return {min([x.lineno for x in node.decorator_list] + [node.lineno]): node for node in found}


def statements_in(body: list[Any]) -> Iterator[Any]:
    """At any depth. No expression of a kernel assigns or checks anything."""
    for node in body:
        yield node
        if hasattr(node, "body"):
            yield from statements_in([*node.body, *getattr(node, "orelse", ())])


def assigned_in(body: list[Any]) -> Iterator[str]:
    """Each name, as often as it is assigned."""
    for node in statements_in(body):
        for target in getattr(node, "targets", None) or [getattr(node, "target", None)]:
            names = target.elts if isinstance(target, ast.Tuple) else [target]
            yield from (name.id for name in names if isinstance(name, ast.Name))
