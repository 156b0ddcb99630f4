"""Rewrites a Numba function so that whatever Numba does differently goes through one helper.

`a + b` becomes `helper("operate", "add", False, a, b)`: the first argument names a method of
`Body`. Control flow and the order of evaluation stay, and every node keeps the user's position.
"""

from __future__ import annotations

import ast
import collections
import copy
import itertools
import re
import types
from collections.abc import Collection
from typing import Any

import gast

from adcompiler.frontend.source import Source, nested_codes

Node = Any

HELPER = "_numba_"
PROBE = "_numba_read_{}_"
PROBE_NAME = re.compile("^" + PROBE.format(r"(\d+)"))  # Numba adds to it

_OPERATORS = {
    **{"Add": "add", "Sub": "sub", "Mult": "mul", "Div": "truediv", "FloorDiv": "floordiv"},
    **{"Mod": "mod", "Pow": "pow", "MatMult": "matmul", "LShift": "lshift", "RShift": "rshift"},
    **{"BitAnd": "and_", "BitOr": "or_", "BitXor": "xor", "USub": "neg", "UAdd": "pos"},
    **{"Invert": "invert", "Lt": "lt", "LtE": "le", "Gt": "gt", "GtE": "ge", "Eq": "eq"},
    "NotEq": "ne",
}
_LOWERING = ast.Sub, ast.USub, ast.Invert
_GROWING = "append", "extend", "insert"
_UNPROBED = ast.FunctionDef, ast.Lambda, ast.ListComp, ast.SetComp, ast.DictComp, ast.GeneratorExp


def rewritten(source: Source, declared: Collection[str]) -> ast.FunctionDef:
    """`declared` are the variables whose type the user has fixed."""
    tree = _own_copy(source)
    rewriter = _Rewriter(_merged_reads(tree), declared, _running_products(tree))
    tree.body = rewriter.casts(tree.args) + rewriter.block(tree.body)
    return ast.fix_missing_locations(tree)


def with_probes(source: Source) -> ast.FunctionDef:
    """The function as written, but each read that the helper hears of has a variable of its own."""
    tree = _own_copy(source)
    reads = _merged_reads(tree)

    def probed(node: Node) -> Node:
        probe = ast.Name(PROBE.format(reads[node]), ast.Store())
        if isinstance(node, ast.Subscript):  # Numba loses the value of `(probe := a[k])`
            node.value = _at(node, ast.NamedExpr(probe, node.value))
            return node
        return _at(node, ast.NamedExpr(probe, _load(node) if isinstance(node, ast.Name) else node))

    class Prober(ast.NodeTransformer):
        def visit_Name(self, node: Node) -> Node:
            return probed(node) if self.generic_visit(node) in reads else node

        visit_IfExp = visit_BoolOp = visit_Subscript = visit_Name

        def visit_AugAssign(self, node: Node) -> Node:
            node.value = self.visit(node.value)
            if (target := node.target) in reads:
                return [_at(node, ast.Expr(probed(target))), node]
            node.target = self.visit(target)
            return node

    return ast.fix_missing_locations(Prober().visit(tree))


def in_binder(tree: ast.FunctionDef, free_names: Collection[str]) -> ast.Module:
    """A module in which `tree` takes these names from a closure, and the others from globals."""
    parameters = ast.arguments([], [ast.arg(name) for name in free_names], None, [], [], None, [])
    own_name = [] if tree.name in free_names else [ast.Global([tree.name])]
    binder = _at(tree, _define("_numba_binder_", parameters, [*own_name, tree]))
    return ast.fix_missing_locations(ast.Module([binder], []))


def code_in(module: ast.Module, file: str) -> types.CodeType:
    """That of the function which `in_binder` was given."""
    return list(nested_codes(compile(module, file, "exec", dont_inherit=True)))[2]


def _define(name: str, parameters: Node, body: list[Node]) -> Node:
    node: Node = ast.parse("def f(): pass").body[0]  # its fields depend on the version of Python
    node.name, node.args, node.body = name, parameters, body
    return node


def _own_copy(source: Source) -> Node:
    """Without decorators, annotations and defaults, which were evaluated long ago."""
    tree = gast.gast_to_ast(source.tree)
    is_lambda = isinstance(tree, ast.Lambda)
    body = [_at(tree.body, ast.Return(tree.body))] if is_lambda else tree.body
    tree.args.defaults, tree.args.kw_defaults = [], [None] * len(tree.args.kwonlyargs)
    for node in ast.walk(tree.args):
        if isinstance(node, ast.arg):
            node.annotation = None
    return _at(tree, _define("lambda_" if is_lambda else tree.name, tree.args, body))


def _merged_reads(tree: Node) -> dict[Node, int]:
    """Number the reads at which Numba may have given several values one common type."""
    assignments: collections.Counter[str] = collections.Counter()
    reads: list[Node] = []
    pending = [tree.args, *tree.body]
    tests: set[Node] = set()  # only their truth matters
    containers = _containers(tree)
    while pending:
        node = pending.pop()
        if isinstance(node, ast.arg):
            assignments[node.arg] += 1
        elif isinstance(node, ast.Name):
            assignments[node.id] += isinstance(node.ctx, ast.Store)
            reads += [node] * isinstance(node.ctx, ast.Load)
        elif isinstance(node, ast.AugAssign) and isinstance(node.target, ast.Name):
            reads.append(node.target)
        elif isinstance(node, ast.IfExp | ast.BoolOp) and node not in tests:
            reads.append(node)
        elif isinstance(node, ast.Subscript) and getattr(node.value, "id", None) in containers:
            reads += [node] * isinstance(node.ctx, ast.Load)
        elif isinstance(node, ast.For) and containers.intersection(_names(node.iter)):
            assignments.update(_names(node.target))
        if isinstance(node, ast.If | ast.While | ast.IfExp | ast.Assert):
            tests.update(n for n in ast.walk(node.test) if isinstance(n, ast.BoolOp))
        if not isinstance(node, _UNPROBED) and not _is_python(node):
            pending += ast.iter_child_nodes(node)
    merged = (n for n in reads if not isinstance(n, ast.Name) or assignments[n.id] > 1)
    return {node: k for k, node in enumerate(merged)}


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


def _running_products(tree: Node) -> set[str]:
    """The variables that are assigned a multiple of themselves."""
    found: set[str] = set()
    for node in ast.walk(tree):
        if isinstance(node, ast.AugAssign) and isinstance(node.op, ast.Mult):
            found.add(getattr(node.target, "id", ""))
        elif isinstance(node, ast.Assign) and isinstance(name := node.targets[0], ast.Name):
            for part in ast.walk(node.value):
                if isinstance(part, ast.BinOp) and isinstance(part.op, ast.Mult):
                    factors = (getattr(side, "id", None) for side in (part.left, part.right))
                    found.update({name.id}.intersection(factors))
    return found


def _names(node: Node) -> list[str]:
    return [part.id for part in ast.walk(node) if isinstance(part, ast.Name)]


def _called_name(node: Node) -> str | None:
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


def _keeps_index(loop: Node) -> bool:
    names = (n for n in ast.walk(loop) if isinstance(n, ast.Name) and isinstance(n.ctx, ast.Store))
    return isinstance(loop.target, ast.Name) and sum(n.id == loop.target.id for n in names) == 1


def _is_python(node: Node) -> bool:
    """Whether it is a block that Numba leaves to the interpreter."""
    return isinstance(node, ast.With) and "objmode" in ast.unparse(node.items[0])


def _at(original: Node, node: Node) -> Node:
    return ast.copy_location(node, original)


def _load(name: Node) -> Node:
    return _at(name, ast.Name(name.id, ast.Load()))


def _helper(at: Node, method: str, *args: Any, keywords: Any = ()) -> Node:
    given: list[Node] = [a if isinstance(a, ast.AST) else ast.Constant(a) for a in (method, *args)]
    return _at(at, ast.Call(ast.Name(HELPER, ast.Load()), given, list(keywords)))


def _is_folded(node: Node) -> bool:
    """Whether Python computes it before Numba sees it."""
    kinds = ast.Constant, ast.BinOp, ast.UnaryOp, ast.operator, ast.unaryop
    return all(isinstance(part, kinds) for part in ast.walk(node))


class _Rewriter(ast.NodeTransformer):
    def __init__(
        self, reads: dict[Node, int], declared: Collection[str], products: set[str]
    ) -> None:
        self.reads, self.declared, self.products = reads, declared, products
        self.count = itertools.count()
        self.unsigned: set[str] = set()  # the loop indices that are uint64 under `parallel=True`
        self.in_prange = False

    def block(self, statements: list[Node]) -> list[Node]:
        found = map(self.visit, statements)
        return [node for new in found for node in (new if isinstance(new, list) else [new])]

    def casts(self, target: Node) -> list[Node]:
        """Convert those of the variables just assigned whose type is declared."""
        names = [
            _at(node, ast.Name(node.arg if isinstance(node, ast.arg) else node.id, ast.Store()))
            for node in ast.walk(target)
            if isinstance(node, ast.arg)
            or (isinstance(node, ast.Name) and isinstance(node.ctx, ast.Store))
        ]
        return [
            _at(name, ast.Assign([name], _helper(name, "declared", name.id, _load(name))))
            for name in names
            if name.id in self.declared
        ]

    # Expressions

    def operand(self, node: Node) -> Node:
        """Numba computes an array expression entry by entry, so this may not become an array."""
        new = self.visit(node)
        if new is not node and hasattr(new, "func"):
            if new.args[0].value in ("operate", "call", "unsigned"):
                new.args[2].value = True
        return new

    def visit_Name(self, node: Node) -> Node:
        return self.merged(node, _load(node)) if node in self.reads else node

    def merged(self, node: Node, new: Node) -> Node:
        method = "read_growing" if getattr(node, "id", None) in self.products else "read"
        return _helper(node, method, self.reads[node], new) if node in self.reads else new

    def operation(self, node: Node, op: Node, *operands: Node) -> Node:
        name = _OPERATORS[type(op).__name__]
        may_wrap = self.is_unsigned(node) and any(isinstance(p, _LOWERING) for p in ast.walk(node))
        given = list(map(self.operand, operands))
        if name == "pow" and not (isinstance(operands[1], ast.Constant) and operands[1].value):
            given = list(map(self.exactly, given))
        elif (
            name == "invert" and operands[0] in self.reads
        ):  # a truth value may count as an integer
            given[0].args[0] = ast.Constant("read_exactly")
        result = _helper(node, "operate", name, False, *given)
        return _helper(node, "unsigned", result, False) if may_wrap else result

    def is_unsigned(self, node: Node) -> bool:
        if isinstance(node, ast.UnaryOp):
            return not isinstance(node.op, ast.Not) and self.is_unsigned(node.operand)
        if isinstance(node, ast.BinOp) and isinstance(node.op, ast.Add | ast.Sub | ast.Mult):
            return self.is_unsigned(node.left) and self.is_unsigned(node.right)
        return isinstance(node, ast.Name) and node.id in self.unsigned

    def exactly(self, node: Node) -> Node:
        """Here it also matters whether a variable that holds an integer counts as a float."""
        for part in ast.walk(node):
            if isinstance(part, ast.Call) and getattr(part.func, "id", None) == HELPER:
                if part.args[0].value in ("read", "read_growing"):  # type: ignore[attr-defined]
                    part.args[0] = ast.Constant("read_exactly")
        return node

    def visit_BinOp(self, node: Node) -> Node:
        return node if _is_folded(node) else self.operation(node, node.op, node.left, node.right)

    def visit_UnaryOp(self, node: Node) -> Node:
        if isinstance(node.op, ast.Not) or _is_folded(node):
            return self.generic_visit(node)
        return self.operation(node, node.op, node.operand)

    def visit_Compare(self, node: Node) -> Node:
        if len(node.ops) == 1 and isinstance(node.ops[0], ast.Is | ast.IsNot):
            sides = node.left, node.comparators[0]
            if not any(isinstance(side, ast.Constant) for side in sides):
                test = _helper(node, "identical", *map(self.visit, sides))
                is_plain = isinstance(node.ops[0], ast.Is)
                return test if is_plain else _at(node, ast.UnaryOp(ast.Not(), test))
        if any(type(op).__name__ not in _OPERATORS for op in node.ops):
            return self.generic_visit(node)
        if len(node.ops) == 1:
            return self.operation(node, node.ops[0], node.left, node.comparators[0])
        parts = (node.left, *node.comparators)
        node.left, *node.comparators = (_helper(x, "widened", self.visit(x)) for x in parts)
        return node

    def visit_IfExp(self, node: Node) -> Node:
        return self.merged(node, self.generic_visit(node))

    visit_BoolOp = visit_Subscript = visit_IfExp

    def visit_Yield(self, node: Node) -> Node:
        node.value = node.value and _helper(node, "unified", self.visit(node.value))
        return node

    def visit_Call(self, node: Node) -> Node:
        name = _called_name(node)
        if isinstance(node.func, ast.Attribute) and name == "argsort":
            if not node.args and not node.keywords:
                return _helper(node, "argsort", self.visit(node.func.value))
        if isinstance(node.func, ast.Attribute) and name == "sort" and not node.args:
            if any(keyword.arg == "key" for keyword in node.keywords):
                items = self.visit(node.func.value)
                return _helper(node, "sort", items, keywords=map(self.visit, node.keywords))
        args = list(map(self.operand, node.args))
        if name in ("full", "array", "asarray"):  # a hint only: it is right of any call
            args[-1:] = map(self.exactly, args[-1:])
        elif name == "isinstance":
            args = list(map(self.exactly, args))
        keywords = map(self.visit, node.keywords)
        return _helper(node, "call", self.visit(node.func), False, *args, keywords=keywords)

    def visit_List(self, node: Node) -> Node:
        self.generic_visit(node)
        is_mixed = isinstance(node.ctx, ast.Load) and len(node.elts) > 1
        return _helper(node, "listed", *node.elts) if is_mixed else node

    def visit_Raise(self, node: Node) -> Node:
        return node

    def index(self, node: Node) -> Node:
        if isinstance(node, ast.Slice):
            ends = (end and self.visit(end) for end in (node.lower, node.upper, node.step))
            return _helper(node, "span", *ends)
        if isinstance(node, ast.Tuple):
            return _at(node, ast.Tuple(list(map(self.index, node.elts)), ast.Load()))
        return self.visit(node)

    # Statements

    def assigned(self, at: Node, target: Node, value: Node) -> list[Node]:
        if isinstance(target, ast.Subscript):
            place = self.visit(target.value), self.index(target.slice)
            return [_at(at, ast.Expr(_helper(target, "store", value, *place)))]
        if any(isinstance(part, ast.Subscript) for part in ast.walk(target)):
            if isinstance(target, ast.Tuple | ast.List):
                return self.unpacked(at, target, value)
        return [_at(at, ast.Assign([self.visit(target)], value)), *self.casts(target)]

    def unpacked(self, at: Node, target: Node, value: Node) -> list[Node]:
        """Through variables, so that each item is converted as if it were stored alone."""
        names = [_at(p, ast.Name(f"_numba_{next(self.count)}_", ast.Store())) for p in target.elts]
        found = [_at(at, ast.Assign([_at(target, ast.Tuple(names, ast.Store()))], value))]
        for part, name in zip(target.elts, names, strict=True):
            found += self.assigned(at, part, _load(name))
        return found

    def visit_Assign(self, node: Node) -> Node:
        value = self.visit(node.value)
        if len(node.targets) == 1:
            return self.assigned(node, node.targets[0], value)
        shared = _at(node, ast.Name("_numba_value_", ast.Store()))
        rest = [s for target in node.targets for s in self.assigned(node, target, _load(shared))]
        return [_at(node, ast.Assign([shared], value)), *rest]

    def visit_AnnAssign(self, node: Node) -> Node:
        return self.assigned(node, node.target, self.visit(node.value)) if node.value else node

    def visit_AugAssign(self, node: Node) -> Node:
        name, target = _OPERATORS[type(node.op).__name__], node.target
        if isinstance(target, ast.Subscript):
            place = _helper(target, "place", self.visit(target.value), self.index(target.slice))
            return _at(node, ast.Expr(_helper(node, "update", name, place, self.visit(node.value))))
        if not isinstance(target, ast.Name):
            return self.generic_visit(node)
        old = self.visit(target) if target in self.reads else _load(target)
        new = _helper(node, "in_place", name, old, self.visit(node.value))
        return self.assigned(node, copy.copy(target), self.exactly(new) if name == "pow" else new)

    def visit_With(self, node: Node) -> Node:
        return node if _is_python(node) else self.generic_visit(node)

    def visit_For(self, node: Node) -> Node:
        outer = self.unsigned, self.in_prange
        name, ends = _called_name(node.iter), getattr(node.iter, "args", [])
        is_parallel = name == "prange" and not self.in_prange and not _leaves_early(node)
        is_unsigned = name in ("range", "prange") and all(map(self.is_unsigned, ends))
        if (is_unsigned or (is_parallel and len(ends) == 1)) and _keeps_index(node):
            self.unsigned = self.unsigned | {node.target.id}
        self.in_prange |= is_parallel
        self.generic_visit(node)
        self.unsigned, self.in_prange = outer
        node.body[:0] = self.casts(node.target)
        return node
