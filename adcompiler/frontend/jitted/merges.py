"""Where Numba may have given several values one common type, and how to ask it which."""

from __future__ import annotations

import ast
import collections
from collections.abc import Iterator
from typing import Any

Node = Any

PROBE = "_numba_probe_"

_GROWING = "append", "extend", "insert"
_FUNCTIONS = ast.FunctionDef, ast.Lambda
_COMPREHENSIONS = ast.ListComp, ast.SetComp, ast.DictComp, ast.GeneratorExp


def is_python(node: Node) -> bool:
    """Whether it is a block that Numba leaves to the interpreter."""
    return isinstance(node, ast.With) and "objmode" in ast.unparse(node.items[0])


def is_folded(node: Node) -> bool:
    """Whether Python computes it before Numba sees it."""
    kinds = ast.Constant, ast.BinOp, ast.UnaryOp, ast.operator, ast.unaryop
    return all(isinstance(part, kinds) for part in ast.walk(node))


def _own_nodes(scope: Node) -> Iterator[Node]:
    """Those of a function or comprehension, without the insides of the ones that it holds."""
    pending = list(ast.iter_child_nodes(scope))
    while pending:
        if not is_python(node := pending.pop()):
            yield node
            if not isinstance(node, (*_FUNCTIONS, *_COMPREHENSIONS)):
                pending += ast.iter_child_nodes(node)


def _scoped(scope: Node, outer: dict[str, Node]) -> Iterator[tuple[Node, dict[str, Node]]]:
    """Each node, with the scope that each name in it belongs to."""
    nodes = list(_own_nodes(scope))
    own = {n.id for n in nodes if isinstance(n, ast.Name) and isinstance(n.ctx, ast.Store)}
    own.update(n.arg for n in nodes if isinstance(n, ast.arg))
    own.difference_update(*(n.names for n in nodes if isinstance(n, ast.Nonlocal)))
    homes = outer | dict.fromkeys(own, scope)
    for node in nodes:
        yield node, homes
        if isinstance(node, (*_FUNCTIONS, *_COMPREHENSIONS)):
            yield from _scoped(node, homes)


def merged_reads(tree: Node) -> dict[Node, int]:
    """Number the expressions at which Numba may have given several values one common type."""
    assignments: collections.Counter[tuple[Node, str]] = collections.Counter()
    reads: list[tuple[Node, Node]] = []
    tests: set[Node] = set()  # only their truth matters
    repeated: set[Node] = set()
    differences: list[Node] = []
    containers, forking = _containers(tree), _with_several_results(tree)
    for node, homes in _scoped(tree, {}):
        if isinstance(node, ast.arg):
            assignments[homes[node.arg], node.arg] += 1
        elif isinstance(node, ast.Name):
            assignments[homes.get(node.id), node.id] += isinstance(node.ctx, ast.Store)
            reads += [(node, homes.get(node.id))] * isinstance(node.ctx, ast.Load)
        elif isinstance(node, ast.AugAssign) and isinstance(node.target, ast.Name):
            reads.append((node.target, homes.get(node.target.id)))
        elif isinstance(node, ast.IfExp | ast.BoolOp) and node not in tests:
            reads.append((node, None))
        elif isinstance(node, ast.Subscript) and getattr(node.value, "id", None) in containers:
            reads += [(node, None)] * isinstance(node.ctx, ast.Load)
        elif isinstance(node, ast.Call) and getattr(node.func, "id", None) in forking:
            reads.append((node, None))
        elif isinstance(node, ast.BinOp) and isinstance(node.op, ast.Sub) and node in repeated:
            differences.append(node)
        elif isinstance(node, ast.For | ast.comprehension):
            if containers.intersection(_names(node.iter)):
                assignments.update((homes.get(name), name) for name in _names(node.target))
        if isinstance(node, ast.If | ast.While | ast.IfExp | ast.Assert):
            tests.update(n for n in ast.walk(node.test) if isinstance(n, ast.BoolOp))
        if isinstance(node, ast.For | ast.While) and node not in repeated:
            repeated.update(ast.walk(node))
    merged = [n for n, home in reads if not isinstance(n, ast.Name) or assignments[home, n.id] > 1]
    # A difference in a loop keeps the types that it had before its operands were widened.
    for node in differences:
        if not is_folded(node.left) and not is_folded(node.right):
            merged += [node] * any(term in merged for term in _terms(node))
    return {node: k for k, node in enumerate(merged)}


def _terms(node: Node) -> list[Node]:
    return _terms(node.left) + _terms(node.right) if isinstance(node, ast.BinOp) else [node]


def _with_several_results(tree: Node) -> set[str]:
    """The inner functions that return in more than one place."""
    inner = (n for n in ast.walk(tree) if isinstance(n, ast.FunctionDef) and n is not tree)
    return {fn.name for fn in inner if sum(isinstance(n, ast.Return) for n in _own_nodes(fn)) > 1}


def _containers(tree: Node) -> set[str]:
    """The lists and dicts whose items have a type that a single store does not show."""
    found: set[str] = set()
    for node in ast.walk(tree):
        if isinstance(node, ast.Attribute) and node.attr in _GROWING:
            found.add(getattr(node.value, "id", ""))
        elif isinstance(node, ast.Assign) and isinstance(node.value, ast.Call):
            if {"List", "Dict"}.intersection(ast.unparse(node.value.func).split(".")):
                found.update(_names(node.targets[0]))
    return found


def _names(node: Node) -> list[str]:
    return [part.id for part in ast.walk(node) if isinstance(part, ast.Name)]


def probed(tree: Node) -> Node:
    """Sends each of the `merged_reads` through `PROBE(number, is_in_inner_function, value)`."""
    reads = merged_reads(tree)
    functions = (n for n in ast.walk(tree) if isinstance(n, _FUNCTIONS) and n is not tree)
    inner = {part for node in functions for part in ast.walk(node)}
    for node in ast.walk(tree):  # here Numba drops branches, or learns what a container holds
        match node:
            case (
                ast.Compare(left=part, comparators=[ast.Constant(value=None)])
                | ast.Call(func=ast.Attribute(value=part) | part)
                | ast.Subscript(value=part, ctx=ast.Store())
            ):
                reads.pop(part, None)

    def seen(node: Node, value: Node) -> Node:
        given = [ast.Constant(reads[node]), ast.Constant(node in inner), value]
        return ast.copy_location(ast.Call(ast.Name(PROBE, ast.Load()), given, []), node)

    class Prober(ast.NodeTransformer):
        def visit_Name(self, node: Node) -> Node:
            return seen(node, node) if self.generic_visit(node) in reads else node

        visit_IfExp = visit_BoolOp = visit_BinOp = visit_Call = visit_Subscript = visit_Name

        def visit_AugAssign(self, node: Node) -> Node:
            node.value = self.visit(node.value)
            if (target := node.target) in reads:
                read = ast.Expr(seen(target, ast.Name(target.id, ast.Load())))
                return [ast.copy_location(read, node), node]
            node.target = self.visit(target)
            return node

    return ast.fix_missing_locations(Prober().visit(tree))
