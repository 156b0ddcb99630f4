"""The loops of a large kernel as functions, of which equal ones are compiled once.

LLVM's time grows faster than the size of a function, and long programs repeat themselves.
"""

from __future__ import annotations

import ast
import copy
from collections.abc import Callable
from typing import Any

from adcompiler.runtime.native.sources import statements_in

MOST_LOOPS = 64  # that stay in one function
ARITHMETIC = {
    *("", "abs", "min", "max", "float", "int", "bool", "times", "unordered_add"),
    *("near_sin", "near_cos", "power", "require", "expect"),
}


def is_outlined(node: Any) -> bool:
    """One that vectorises needs to know nothing of what is around it, if it only computes."""
    if not isinstance(node, ast.For) or called(node.iter) != "independent":
        return False
    loop: Any = node
    if all(isinstance(bound, ast.Constant) for bound in loop.iter.args):
        return False
    parts = [part for statement in node.body for part in ast.walk(statement)]
    reads_lengths = any(getattr(part, "attr", "") == "shape" for part in ast.walk(node))
    return not reads_lengths and {*map(called, parts)} <= ARITHMETIC


def called(node: Any) -> str:
    return getattr(node.func, "id", "") if isinstance(node, ast.Call) else ""


def is_large(body: list[Any]) -> bool:
    loops = [node for node in statements_in(body) if isinstance(node, ast.For)]
    return len(loops) > MOST_LOOPS and sum(map(is_outlined, loops)) > MOST_LOOPS


class Outline(ast.NodeTransformer):
    """A loop with numbered names, in which odd constants and failures are parameters too."""

    def __init__(
        self, loop: ast.For, is_variable: Callable[[str], bool], status_of: Callable[[Any], int]
    ) -> None:
        self.status_of, self.may_fail = status_of, False
        names = (node for node in ast.walk(loop) if isinstance(node, ast.Name))
        self.assigned = {node.id for node in names if isinstance(node.ctx, ast.Store)}
        self.is_variable, self.index = is_variable, loop.target.id  # type: ignore[attr-defined]
        self.numbered: dict[str, str] = {}
        self.given: dict[str, ast.expr] = {}  # what the caller passes for each parameter
        self.changed: dict[str, str] = {}  # the parameters that it takes back, and into what
        self.loop = self.visit(copy.deepcopy(loop))

    def visit_Name(self, node: ast.Name) -> ast.AST:
        if node.id not in self.assigned and not self.is_variable(node.id):
            return node
        name = self.numbered.setdefault(node.id, f"${len(self.numbered)}")
        is_index = node.id == self.index
        if self.is_variable(node.id) and not (is_index and isinstance(node.ctx, ast.Store)):
            self.given.setdefault(name, ast.Name(node.id, ast.Load()))
            self.changed.update(
                {name: node.id} if node.id in self.assigned and not is_index else {}
            )
        return ast.Name(name, node.ctx)

    def visit_Constant(self, node: ast.Constant) -> ast.AST:
        is_odd = isinstance(node.value, float) and not (2 * node.value).is_integer()
        return self._parameter(node) if is_odd else node

    def visit_Call(self, node: ast.Call) -> ast.AST:
        if called(node) not in ("require", "expect"):
            return self.generic_visit(node)
        self.may_fail = True
        status = self._parameter(ast.Constant(self.status_of(node.args[1:])))
        return ast.Call(node.func, [self.visit(node.args[0]), status], [])

    def _parameter(self, value: ast.expr) -> ast.Name:
        self.given[name := f"#{len(self.given)}"] = value
        return ast.Name(name, ast.Load())
