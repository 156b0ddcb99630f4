"""Which integers of a Numba function are unsigned because the index of a `prange` is.

Numba types the body of a parallel loop again with a uint64 for its index, and so too the functions
that it calls. Here such integers stay signed, and are converted only where they may go below zero.
"""

from __future__ import annotations

import ast
from collections.abc import Collection
from typing import Any

Node = Any
Unsigned = dict[str, bool]  # for each such variable, whether it may have wrapped around

_LOWERING = ast.Sub, ast.USub, ast.Invert
_WIDENING = ast.Div, ast.Pow, ast.MatMult, ast.Not


def unsigned_in(tree: Node, is_parallel: bool, parameters: Collection[str]) -> dict[Node, bool]:
    """Each unsigned expression and update, and whether it may have wrapped around."""
    if not is_parallel and not parameters:
        return {}
    flow = _Flow(is_parallel)
    flow.block(tree.body, dict.fromkeys(parameters, False))
    return flow.found


def called_name(node: Node) -> str | None:
    fn = getattr(node, "func", None)
    return getattr(fn, "attr", getattr(fn, "id", None))


def _leaves_early(loop: Node) -> bool:
    """Numba runs such a `prange` as a plain `range`."""
    parts = [part for statement in loop.body for part in ast.walk(statement)]
    inner = {p for part in parts if isinstance(part, ast.For | ast.While) for p in ast.walk(part)}
    return any(
        isinstance(part, ast.Return | ast.Raise | ast.Assert)
        or (isinstance(part, ast.Break) and part not in inner)
        for part in parts
    )


def _without(known: Unsigned, node: Node) -> Unsigned:
    """Those that `node` does not bind."""
    parts = list(ast.walk(node))
    bound = {p.id for p in parts if isinstance(p, ast.Name) and isinstance(p.ctx, ast.Store)}
    bound.update(p.arg for p in parts if isinstance(p, ast.arg))
    return {name: wraps for name, wraps in known.items() if name not in bound}


def _merged(a: Unsigned, b: Unsigned) -> Unsigned:
    return {name: a[name] or b[name] for name in a if name in b}


class _Flow:
    def __init__(self, is_parallel: bool) -> None:
        self.is_parallel = is_parallel  # it is not, inside a loop that is
        self.found: dict[Node, bool] = {}

    def note(self, node: Node, parts: list[Node], may_lower: bool = False) -> None:
        if parts and all(part in self.found for part in parts):
            self.found[node] = may_lower or any(self.found[part] for part in parts)

    def expression(self, node: Node, known: Unsigned) -> None:
        self.found.pop(node, None)
        if isinstance(node, ast.Lambda) or hasattr(node, "generators"):
            known = _without(known, node)
        for child in ast.iter_child_nodes(node):
            self.expression(child, known)
        match node:
            case ast.Name(id=name) if name in known:
                self.found[node] = known[name]
            case ast.UnaryOp(op=op) if not isinstance(op, _WIDENING):
                self.note(node, [node.operand], isinstance(op, _LOWERING))
            case ast.BinOp(op=op) if not isinstance(op, _WIDENING):
                self.note(node, [node.left, node.right], isinstance(op, _LOWERING))
            case ast.AugAssign(op=op) if not isinstance(op, _WIDENING):
                self.note(node, [node.target, node.value], isinstance(op, _LOWERING))
            case ast.IfExp():
                self.note(node, [node.body, node.orelse])
            case ast.Call(func=ast.Name(id="min" | "max" | "abs")):
                self.note(node, node.args)

    def assigned(self, target: Node, value: Node) -> Unsigned:
        if isinstance(target, ast.Tuple) and isinstance(value, ast.Tuple):
            pairs = zip(target.elts, value.elts, strict=False)
            return {name: wraps for pair in pairs for name, wraps in self.assigned(*pair).items()}
        is_unsigned = isinstance(target, ast.Name) and value in self.found
        return {target.id: self.found[value]} if is_unsigned else {}

    def block(self, statements: list[Node], known: Unsigned) -> Unsigned:
        for node in statements:
            known = self.statement(node, known)
        return known

    def statement(self, node: Node, known: Unsigned) -> Unsigned:
        if isinstance(node, ast.If):
            self.expression(node.test, known)
            return _merged(self.block(node.body, known), self.block(node.orelse, known))
        if isinstance(node, ast.For | ast.While):
            return self.loop(node, known)
        rest = _without(known, node)
        self.expression(node, rest if hasattr(node, "body") else known)
        if isinstance(node, ast.AugAssign):
            return rest | self.assigned(node.target, node)
        if isinstance(node, ast.Assign | ast.AnnAssign):
            for target in node.targets if isinstance(node, ast.Assign) else [node.target]:
                rest |= self.assigned(target, node.value)
        return rest

    def loop(self, node: Node, known: Unsigned) -> Unsigned:
        outer, index = self.is_parallel, {}
        if isinstance(node, ast.For):
            self.expression(node.iter, known)
            name, ends = called_name(node.iter), getattr(node.iter, "args", [])
            is_parallel = outer and name == "prange" and not _leaves_early(node)
            is_unsigned = name in ("range", "prange") and all(end in self.found for end in ends)
            if (len(ends) == 1 if is_parallel else is_unsigned) and hasattr(node.target, "id"):
                index = {node.target.id: False}
            self.is_parallel = outer and not is_parallel
        before = None
        while known != before:
            before = known
            if isinstance(node, ast.For):
                inside = _without(known, node.target) | index
            else:
                self.expression(node.test, inside := known)
            known = _merged(known, self.block(node.body, inside))
        self.is_parallel = outer
        return self.block(node.orelse, known)
