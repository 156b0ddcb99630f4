"""Makes a failing program smaller, for as long as it keeps failing in the same way."""

from __future__ import annotations

import ast
import re
from collections.abc import Callable, Iterator
from typing import Any


def shrunk(text: str, still_fails: Callable[[str], bool], attempts: int = 600) -> str:
    tree, tried, has_shrunk = ast.parse(text), {text}, True
    functions = [n for n in tree.body if re.fullmatch(r"f|(h|kernel)\d+", getattr(n, "name", ""))]

    def holds() -> bool:
        nonlocal has_shrunk
        candidate = ast.unparse(tree) + "\n"
        if candidate in tried or len(tried) > attempts or not _is_python(candidate):
            return False
        tried.add(candidate)
        fails = still_fails(candidate)
        has_shrunk |= fails
        return fails

    while has_shrunk:
        has_shrunk = False
        for function in functions[::-1]:
            _drop_statements(function.body, holds)
        for function in functions[::-1]:
            for statement in function.body[::-1]:
                _drop_operations(statement, holds)
    return ast.unparse(_without_unused(tree)) + "\n"


def _without_unused(tree: ast.Module) -> ast.Module:
    for node in tree.body[::-1]:
        others = (n for other in tree.body if other is not node for n in ast.walk(other))
        name = getattr(node, "name", "f")
        if name not in ("f", "arguments") and all(getattr(n, "id", None) != name for n in others):
            tree.body.remove(node)
    return tree


def _is_python(text: str) -> bool:
    try:
        compile(text, "<candidate>", "exec")
    except SyntaxError:
        return False
    return True


def _drop_statements(body: list[ast.stmt], holds: Callable[[], bool]) -> None:
    for k in reversed(range(len(body))):
        before = body[:]
        blocks = [block for name in ("body", "orelse") if (block := getattr(body[k], name, None))]
        for replacement in ([], *blocks):
            body[k : k + 1] = replacement
            if holds():
                break
            body[:] = before
        else:
            for block in blocks:
                _drop_statements(block, holds)


def _drop_operations(parent: ast.AST, holds: Callable[[], bool]) -> None:
    """Put an operand in the place of each expression, outermost first."""
    for node, put in _children(parent):
        while operand := next((o for o in _operands(node) if put(o) or holds()), None):
            node = operand
        put(node)
        _drop_operations(node, holds)


def _children(parent: ast.AST) -> Iterator[tuple[ast.AST, Callable[[Any], None]]]:
    for name, value in ast.iter_fields(parent):
        if isinstance(value, ast.AST):
            yield value, lambda new, name=name: setattr(parent, name, new)
        elif isinstance(value, list):
            for k, item in enumerate(value):
                if isinstance(item, ast.AST):
                    yield item, lambda new, k=k, items=value: items.__setitem__(k, new)


def _operands(node: ast.AST) -> list[ast.expr]:
    match node:
        case ast.BinOp(left, _, right) | ast.IfExp(_, left, right):
            return [left, right]
        case ast.UnaryOp(_, operand):
            return [operand]
        case ast.BoolOp(_, values):
            return values
        case ast.Call(ast.Attribute(ast.Name("np" | "math")) | ast.Name(), args):
            return args
        case ast.Call(ast.Attribute(owner)):
            return [owner]
    return []
