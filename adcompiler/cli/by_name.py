"""Activity for code with no IR. It goes by names, and assumes the worst of aliases and calls."""

from __future__ import annotations

import builtins
import functools
import inspect
import types
from collections import defaultdict
from typing import Any

import gast

from adcompiler.dynamic.record.obstacles import is_users
from adcompiler.frontend.source import Source, source_of
from adcompiler.runtime.errors import ArgumentError

ASSIGNMENTS = gast.Assign, gast.AnnAssign, gast.AugAssign
_FRESH = gast.BinOp, gast.UnaryOp, gast.Compare, gast.Constant  # never an alias of an operand
RESULT, OUTSIDE = "$result", "$outside"  # the second is whatever globals a callee can reach
Graph = dict[str, set[str]]


def tag(is_varied: bool, is_useful: bool) -> str:
    return ("NONE", "VARIED", "USEFUL", "ACTIVE")[is_varied + 2 * is_useful]


def _reached(starts: set[str], edges: Graph) -> set[str]:
    found, waiting = set(starts), list(starts)
    while waiting:
        waiting += (fresh := edges[waiting.pop()] - found)
        found |= fresh
    return found


def _plain(fn: Any) -> types.FunctionType:
    while isinstance(fn, functools.partial):
        fn = fn.func
    fn = inspect.unwrap(getattr(fn, "__func__", fn))
    fn = fn if type(fn) is types.FunctionType else type(fn).__call__
    if type(fn) is not types.FunctionType:
        raise ArgumentError("the target has no Python source to list")
    return fn


class _Flows:
    def __init__(self, fn: types.FunctionType, tree: Any) -> None:
        self.fn = fn
        self.ahead: Graph = defaultdict(set)
        self.aliases: Graph = defaultdict(set)
        self.own = {*fn.__code__.co_varnames, *fn.__code__.co_cellvars}
        self.changed: set[str] = set()
        if isinstance(tree, gast.Lambda):
            self._flow(self.names(tree.body), {RESULT})
        for node in gast.walk(tree):
            self._visit(node, is_top=node is tree)
        # A write through one name shows through all its aliases.
        for name in self.changed:
            self._flow({name}, _reached({name}, self.aliases))

    def _is_library(self, name: str) -> bool:
        if name in self.own:
            return False
        value = self.fn.__globals__.get(name, getattr(builtins, name, None))
        if isinstance(value, types.ModuleType):
            return not is_users(value.__name__)
        return callable(value) and not is_users(getattr(value, "__module__", None) or "builtins")

    def names(self, *nodes: Any) -> set[str]:
        found = {n.id for node in nodes for n in gast.walk(node) if isinstance(n, gast.Name)}
        return {name for name in found if not self._is_library(name)}

    def _flow(self, sources: set[str], destinations: set[str]) -> None:
        for name in sources:
            self.ahead[name] |= destinations

    def _alias(self, names: set[str]) -> None:
        for name in names:
            self.aliases[name] |= names

    def _assign(self, target: Any, value: Any) -> None:
        self._flow(self.names(value), written := self.written(target))
        if not isinstance(value, _FRESH):
            self._alias(written | self.names(value))
        if any(isinstance(n, gast.Subscript | gast.Attribute) for n in gast.walk(target)):
            self.changed |= written

    def written(self, target: Any) -> set[str]:
        if isinstance(target, gast.Subscript | gast.Attribute | gast.Starred):
            return self.written(target.value)
        if isinstance(target, gast.Tuple | gast.List):
            return {name for part in target.elts for name in self.written(part)}
        return self.names(target)

    def _visit(self, node: Any, is_top: bool) -> None:
        if isinstance(node, (*ASSIGNMENTS, gast.NamedExpr)) and node.value is not None:
            for target in targets(node):
                self._assign(target, node.value)
                self.changed |= self.written(target) if isinstance(node, gast.AugAssign) else set()
        elif isinstance(node, gast.For | gast.comprehension):
            self._assign(node.target, node.iter)
        elif isinstance(node, gast.withitem) and node.optional_vars:
            self._assign(node.optional_vars, node.context_expr)
        elif isinstance(node, gast.Return | gast.Yield) and node.value:
            self._flow(self.names(node.value), {RESULT})
        elif isinstance(node, gast.FunctionDef | gast.ClassDef | gast.Match) and not is_top:
            captured = {getattr(part, "name", None) for part in gast.walk(node)}
            self._mix(self.names(node) | {name for name in captured if isinstance(name, str)})
        elif isinstance(node, gast.Expr) and isinstance(node.value, gast.Call):
            if getattr(node.value.func, "id", None) != "print":  # it is there for its effect
                self._mix(self.names(node))
        elif isinstance(node, gast.Call):
            callee = self.names(node.func)
            if callee or any(keyword.arg == "out" for keyword in node.keywords):
                self._mix(self.names(node))

    def _mix(self, names: set[str]) -> None:
        """Something unknown may move values between these, and to and from globals."""
        names = names | ({OUTSIDE} if names - self.own else set())
        self._flow(names, names)
        self._alias(names)
        self.changed |= names


def targets(node: Any) -> list[Any]:
    return node.targets if isinstance(node, gast.Assign) else [node.target]


def analysed(target: Any, wrt: set[str]) -> tuple[Source, dict[Any, str]]:
    source = source_of(fn := _plain(target))
    flows = _Flows(fn, source.tree)
    for name in flows.names(source.tree) - flows.own:
        flows.ahead[name].add(OUTSIDE)
        flows.ahead[OUTSIDE].add(name)
    behind: Graph = defaultdict(set)
    for name, destinations in flows.ahead.items():
        for destination in destinations:
            behind[destination].add(name)
    starts = {name if name in flows.own else name.rstrip("_") for name in wrt}
    varied = _reached(starts if starts <= flows.own else flows.own, flows.ahead)
    useful = _reached({RESULT}, behind)
    tags = {}
    for node in gast.walk(source.tree):
        if isinstance(node, ASSIGNMENTS):
            written = {name for part in targets(node) for name in flows.written(part)}
            tags[node] = tag(not varied.isdisjoint(written), not useful.isdisjoint(written))
    return source, tags
