"""Rewrites a Numba function so that whatever Numba does differently goes through one helper.

`a + b` becomes `helper("operate", "add", False, a, b)`: the first argument names a method of
`Body`. Control flow and the order of evaluation stay, and every node keeps the user's position.
"""

from __future__ import annotations

import ast
import copy
import itertools
import types
from collections.abc import Collection
from typing import Any

import gast

from adcompiler.frontend.jitted import indices, merges
from adcompiler.frontend.jitted.merges import is_folded
from adcompiler.frontend.source import Source, nested_codes

Node = Any

HELPER = "_numba_"

_OPERATORS = {
    **{"Add": "add", "Sub": "sub", "Mult": "mul", "Div": "truediv", "FloorDiv": "floordiv"},
    **{"Mod": "mod", "Pow": "pow", "MatMult": "matmul", "LShift": "lshift", "RShift": "rshift"},
    **{"BitAnd": "and_", "BitOr": "or_", "BitXor": "xor", "USub": "neg", "UAdd": "pos"},
    **{"Invert": "invert", "Lt": "lt", "LtE": "le", "Gt": "gt", "GtE": "ge", "Eq": "eq"},
    "NotEq": "ne",
}
_SIGN_MATTERS = "floordiv", "mod", "rshift"
_OWN_METHODS = "argsort", "clip", "conj", "conjugate"  # of arrays: they are not NumPy's


def rewritten(
    source: Source, declared: Collection[str], is_parallel: bool, unsigned: Collection[str]
) -> ast.FunctionDef:
    """The user has fixed the types of the `declared`. The `unsigned` are parameters."""
    tree = _own_copy(source)
    wraps = indices.unsigned_in(tree, is_parallel, unsigned)
    rewriter = _Rewriter(merges.merged_reads(tree), declared, _running_products(tree), wraps)
    tree.body = rewriter.casts(tree.args) + rewriter.block(tree.body)
    return ast.fix_missing_locations(tree)


def with_probes(source: Source) -> ast.FunctionDef:
    """The function as written, but with a probe at each read that the helper hears of."""
    return merges.probed(_own_copy(source))


def only_searched(source: Source, name: str) -> bool:
    """Whether the function does nothing with this variable but `in` and `len`."""
    nodes, searched = list(ast.walk(_own_copy(source))), set()
    for node in nodes:
        match node:
            case ast.Compare(ops=[ast.In() | ast.NotIn()], comparators=[among]):
                searched.add(among)
            case ast.Call(func=ast.Name(id="len"), args=[among]):
                searched.add(among)
    return all(node in searched for node in nodes if getattr(node, "id", None) == name)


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


def _at(original: Node, node: Node) -> Node:
    return ast.copy_location(node, original)


def _load(name: Node) -> Node:
    return _at(name, ast.Name(name.id, ast.Load()))


def _helper(at: Node, method: str, *args: Any, keywords: Any = ()) -> Node:
    given: list[Node] = [a if isinstance(a, ast.AST) else ast.Constant(a) for a in (method, *args)]
    return _at(at, ast.Call(ast.Name(HELPER, ast.Load()), given, list(keywords)))


class _Rewriter(ast.NodeTransformer):
    def __init__(
        self,
        reads: dict[Node, int],
        declared: Collection[str],
        products: set[str],
        unsigned: dict[Node, bool],
    ) -> None:
        self.reads, self.declared, self.products = reads, declared, products
        self.count = itertools.count()
        self.unsigned = unsigned  # see `indices`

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
        given = list(map(self.operand, operands))
        if self.unsigned.get(node) and name in _SIGN_MATTERS:
            given = [_helper(node, "unsigned", x, False) for x in given]
        if name == "pow" and not (isinstance(operands[1], ast.Constant) and operands[1].value):
            given = list(map(self.exactly, given))
        elif (
            name == "invert" and operands[0] in self.reads
        ):  # a truth value may count as an integer
            given[0].args[0] = ast.Constant("read_exactly")
        result = _helper(node, "operate", name, False, self.reads.get(node), *given)
        return _helper(node, "unsigned", result, False) if self.unsigned.get(node) else result

    def exactly(self, node: Node) -> Node:
        """Here it also matters whether a variable that holds an integer counts as a float."""
        for part in ast.walk(node):
            if isinstance(part, ast.Call) and getattr(part.func, "id", None) == HELPER:
                if part.args[0].value in ("read", "read_growing"):  # type: ignore[attr-defined]
                    part.args[0] = ast.Constant("read_exactly")
        return node

    def visit_BinOp(self, node: Node) -> Node:
        return node if is_folded(node) else self.operation(node, node.op, node.left, node.right)

    def visit_UnaryOp(self, node: Node) -> Node:
        if isinstance(node.op, ast.Not) or is_folded(node):
            return self.generic_visit(node)
        return self.operation(node, node.op, node.operand)

    def visit_Compare(self, node: Node) -> Node:
        if len(node.ops) == 1 and isinstance(node.ops[0], ast.Is | ast.IsNot):
            sides = node.left, node.comparators[0]
            if not any(isinstance(side, ast.Constant) for side in sides):
                test = _helper(node, "identical", *map(self.visit, sides))
                is_plain = isinstance(node.ops[0], ast.Is)
                return test if is_plain else _at(node, ast.UnaryOp(ast.Not(), test))
        if len(node.ops) == 1 and isinstance(node.comparators[0], ast.Set):
            if isinstance(node.ops[0], ast.In | ast.NotIn):
                node.left = self.visit(node.left)
                self.generic_visit(node.comparators[0])
                return node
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
        name = indices.called_name(node)
        if isinstance(node.func, ast.Attribute) and name in _OWN_METHODS:
            owner, *args = self.block([node.func.value, *node.args])
            return _helper(node, "method", owner, name, *args, keywords=self.block(node.keywords))
        if isinstance(node.func, ast.Attribute) and name == "sort" and not node.args:
            if any(keyword.arg == "key" for keyword in node.keywords):
                items = self.visit(node.func.value)
                return _helper(node, "sort", items, keywords=map(self.visit, node.keywords))
        given = [*enumerate(node.args), *((k.arg, k.value) for k in node.keywords)]
        unsigned = [key for key, value in given if value in self.unsigned]
        args = list(map(self.operand, node.args))
        if name in ("full", "array", "asarray"):  # a hint only: it is right of any call
            args[-1:] = map(self.exactly, args[-1:])
        elif name == "isinstance":
            args = list(map(self.exactly, args))
        keywords = map(self.visit, node.keywords)
        fn = self.visit(node.func)
        if unsigned and name not in ("range", "prange"):
            fn = _helper(node, "taking_indices", fn, *unsigned)
        return self.merged(node, _helper(node, "call", fn, False, *args, keywords=keywords))

    def visit_Set(self, node: Node, is_run_through: bool = False) -> Node:
        is_constant = all(map(is_folded, node.elts))
        return _helper(node, "displayed", is_constant, is_run_through, *self.block(node.elts))

    def visit_SetComp(self, node: Node) -> Node:
        self.generic_visit(node)
        return _helper(node, "collected", _at(node, ast.ListComp(node.elt, node.generators)))

    def visit_comprehension(self, node: Node) -> Node:
        """Or a loop."""
        items, node.iter = node.iter, ast.Constant(None)
        self.generic_visit(node)
        node.iter = self.visit_Set(items, True) if isinstance(items, ast.Set) else self.visit(items)
        return node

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
        if self.unsigned.get(node):
            new = _helper(node, "unsigned", new, False)
        return self.assigned(node, copy.copy(target), self.exactly(new) if name == "pow" else new)

    def visit_With(self, node: Node) -> Node:
        return node if merges.is_python(node) else self.generic_visit(node)

    def visit_For(self, node: Node) -> Node:
        self.visit_comprehension(node)
        node.body[:0] = self.casts(node.target)
        return node
