"""Rewrites a function so that whatever can compute goes through a helper.

Control flow, scopes and the order of evaluation stay as they are. So do the bodies of inner
functions, which are rewritten when they are called. Every node keeps the user's position.
"""

from __future__ import annotations

from typing import Any

import gast

from adcompiler.dynamic.record.obstacles import HELPERS
from adcompiler.dynamic.rewrite.outline import outlines
from adcompiler.emit.unparse import Comment
from adcompiler.frontend.source import Source
from adcompiler.frontend.state.scopes import RETURNED
from adcompiler.typed.regions import Outline

Node = Any

_LONGEST_NESTING = 40  # Python's parser allows 200 open brackets

_OPERATORS = {
    **{"Add": "add", "Sub": "sub", "Mult": "mul", "Div": "truediv", "FloorDiv": "floordiv"},
    **{"Mod": "mod", "Pow": "pow", "MatMult": "matmul", "LShift": "lshift", "RShift": "rshift"},
    **{"BitAnd": "and_", "BitOr": "or_", "BitXor": "xor", "USub": "neg", "UAdd": "pos"},
    **{"Invert": "invert", "Lt": "lt", "LtE": "le", "Gt": "gt", "GtE": "ge", "Eq": "eq"},
    **{"NotEq": "ne", "In": "is_in", "NotIn": "is_not_in"},
}
_SAMENESS = {gast.Is: "is_same", gast.IsNot: "is_not_same"}
_BY_IDENTITY = (gast.Is, gast.IsNot, gast.In, gast.NotIn)
_QUOTED = (gast.Assign, gast.AugAssign, gast.AnnAssign, gast.Expr, gast.Return)
_POSITION = ("lineno", "col_offset", "end_lineno", "end_col_offset")


def rewrite(
    source: Source, free_names: tuple[str, ...], has_regions: bool, is_guarded: bool
) -> tuple[Node, str, list[Outline]]:
    """`def bind_f(helpers, *free_names)` around the rewritten function.

    If it `is_guarded`, it cannot catch a refusal.
    Also returns the name of the helpers, and the outlines by the numbers that the code gives them.
    """
    tree = source.tree
    helpers = HELPERS
    while any(helpers in line for line in source.lines[tree.lineno - 1 : tree.end_lineno]):
        helpers += "_"
    is_lambda = isinstance(tree, gast.Lambda)
    body = [_at(tree.body, gast.Return(tree.body))] if is_lambda else tree.body
    found = outlines(source, body, free_names) if has_regions else {}
    rewriter = _Rewriter(source, helpers, found, is_guarded)
    body = rewriter.block(body)
    if tree in found:
        result = gast.Subscript(_name(f"{helpers}done"), _constant(RETURNED), gast.Load())
        recorded = _at(tree, gast.Try(body, [], [], [rewriter.left(tree)]))
        body = [rewriter.offloaded("region", tree, [gast.Return(result)], []), recorded]
    name = "lambda_" if is_lambda else tree.name
    inner = _at(tree, _define(name, _bare(tree.args), body))
    if source.class_name is not None:  # which mangles private names, and serves `super()`
        inner = _at(tree, gast.ClassDef(source.class_name, [], [], [inner], [], []))
    # Defining it must not capture the name by which it may refer to a global.
    scope = [] if inner.name in free_names else [gast.Global([inner.name])]
    names = [_name(free, gast.Param) for free in (helpers, *free_names) if free != "__class__"]
    parameters = gast.arguments(names, [], None, [], [], None, [])
    binder = _at(tree, _define(f"bind_{name}", parameters, [*scope, inner]))
    return binder, helpers, list(found.values())


def _define(name: str, parameters: Node, body: list[Node]) -> Node:
    return gast.FunctionDef(name, parameters, body, [], None, None, [])


def _bare(given: Node) -> Node:
    """Parameters without annotations or defaults: those were evaluated long ago."""

    def plain(parameter: Node) -> Node:
        return parameter and _name(parameter.id, gast.Param)

    ordinary, positional, named = (
        list(map(plain, group)) for group in (given.args, given.posonlyargs, given.kwonlyargs)
    )
    rest, options = plain(given.vararg), plain(given.kwarg)
    return gast.arguments(ordinary, positional, rest, named, [None] * len(named), options, [])


def _name(text: str, context: Any = gast.Load) -> Node:
    return gast.Name(text, context(), None, None)


def _constant(value: Any) -> Node:
    return gast.Constant(value, None)


def _at(original: Node, node: Node) -> Node:
    for field in _POSITION:
        if hasattr(original, field):
            setattr(node, field, getattr(original, field))
    return node


def _with(node: Node, **changes: Any) -> Node:
    fields = {field: getattr(node, field, None) for field in node._fields}
    return _at(node, type(node)(**fields | changes))


def _is_constant(node: Node) -> bool:
    while isinstance(node, gast.UnaryOp):
        node = node.operand
    return isinstance(node, gast.Constant)


def _pattern(target: Node) -> Any:
    """The nesting of an unpacking: None for one value, `...` for a starred one."""
    if isinstance(target, gast.Tuple | gast.List):
        return tuple(map(_pattern, target.elts))
    return ... if isinstance(target, gast.Starred) else None


class _Rewriter:
    """Each `visit_Name` method returns a new node: the source's tree is shared."""

    def __init__(
        self, source: Source, helpers: str, found: dict[Node, Outline], is_guarded: bool
    ) -> None:
        self.is_guarded = is_guarded
        self.outlines, self.numbers = found, {node: k for k, node in enumerate(found)}
        self.lines = source.lines
        self.class_name = source.class_name
        self.helpers = helpers

    def visit(self, node: Node) -> Node:
        if isinstance(node, list):
            is_block = node and isinstance(node[0], gast.stmt)
            return self.block(node) if is_block else [self.visit(item) for item in node]
        if not isinstance(node, gast.AST) or not node._fields:
            return node
        return getattr(self, f"visit_{type(node).__name__}", self.visit_parts)(node)

    def visit_parts(self, node: Node) -> Node:
        return _with(node, **{f: self.visit(getattr(node, f, None)) for f in node._fields})

    def block(self, statements: list[Node]) -> list[Node]:
        result: list[Node] = []
        for statement in statements:
            if isinstance(statement, _QUOTED) and not _is_constant(statement.value):
                result.append(Comment(self.lines[statement.lineno - 1].strip()))
            rewritten = self.visit(statement)
            if statement in self.outlines:
                rewritten = self.as_region(statement, rewritten)
            result += rewritten if isinstance(rewritten, list) else [rewritten]
        return result

    def as_region(self, loop: Node, rewritten: Node) -> Node:
        """The loop as a region, or else recorded. A `while` may turn into one at any trip."""
        taking = list(map(self.taken, self.outlines[loop].results)) or [gast.Pass()]
        if isinstance(loop, gast.While):
            rest = self.offloaded("rest_of_loop", loop, taking, rewritten.orelse)
            goes_on = gast.UnaryOp(gast.Not(), rest.test)
            rewritten.test = _at(loop.test, gast.BoolOp(gast.And(), [goes_on, rewritten.test]))
            rewritten.orelse = [_with(rest, test=self.is_done(_name(f"{self.helpers}done")))]
        return self.offloaded("region", loop, taking, [rewritten, self.left(loop)])

    def left(self, node: Node) -> Node:
        return _at(node, gast.Expr(self.call("left", node, _constant(self.numbers[node]))))

    def is_done(self, done: Node) -> Node:
        return gast.Compare(done, [gast.IsNot()], [_constant(None)])

    def offloaded(self, how: str, node: Node, then: list[Node], otherwise: list[Node]) -> Node:
        """`if (done := helpers.region(k)) is not None`, for a loop or the function itself."""
        attempt = self.call(how, node, _constant(self.numbers[node]))
        done = gast.NamedExpr(_name(f"{self.helpers}done", gast.Store), attempt)
        return _at(node, gast.If(self.is_done(done), then, otherwise))

    def taken(self, name: str) -> Node:
        """`if "name" in done: name = done.pop("name")`."""
        done = _name(f"{self.helpers}done")
        value = gast.Call(gast.Attribute(done, "pop", gast.Load()), [_constant(name)], [])
        assign = gast.Assign([_name(name, gast.Store)], value, None)
        return gast.If(gast.Compare(_constant(name), [gast.In()], [done]), [assign], [])

    def helper(self, name: str, at: Node) -> Node:
        return self.member(_name(self.helpers), name, at)

    def member(self, owner: Node, name: str, at: Node) -> Node:
        node = _at(at, gast.Attribute(owner, name, gast.Load()))
        # Python places a method call on the line where its attribute ends.
        node.end_lineno, node.end_col_offset = node.lineno, node.col_offset
        return node

    def call(self, name: str, at: Node, *args: Node) -> Node:
        return _at(at, gast.Call(self.helper(name, at), list(args), []))

    def mangled(self, name: str) -> Node:
        owner = (self.class_name or "").lstrip("_")
        is_private = owner and name.startswith("__") and not name.endswith("__")
        return _constant(f"_{owner}{name}" if is_private else name)

    def as_written(self, node: Node) -> Node:
        return node

    visit_Name = visit_Constant = visit_TypeAlias = as_written

    # Operators

    def visit_BinOp(self, node: Node) -> Node:
        links = []
        while isinstance(node, gast.BinOp):
            links.append(node)
            node = node.left
        is_long = len(links) > _LONGEST_NESTING
        result = self.call("Chain", node, self.visit(node)) if is_long else self.visit(node)
        for link in reversed(links):
            name, right = _OPERATORS[type(link.op).__name__], self.visit(link.right)
            if is_long:
                then = self.member(result, "then", link)
                result = _at(link, gast.Call(then, [self.helper(name, link), right], []))
            elif _is_constant(link.left) and _is_constant(link.right):
                result = link
            else:
                result = self.call(name, link, result, right)
        return self.member(result, "value", links[0]) if is_long else result

    def visit_UnaryOp(self, node: Node) -> Node:
        if _is_constant(node):
            return node
        if isinstance(node.op, gast.Not):
            return _with(node, operand=self.test(node.operand))
        return self.call(_OPERATORS[type(node.op).__name__], node, self.visit(node.operand))

    def visit_Compare(self, node: Node) -> Node:
        name = _OPERATORS.get(type(node.ops[0]).__name__)
        if len(node.ops) > 1 and not any(isinstance(op, _BY_IDENTITY) for op in node.ops):
            left, *rest = (self.boxed("compared", x) for x in (node.left, *node.comparators))
            return _with(node, left=left, comparators=rest)
        if self.is_guarded and not any(map(_is_constant, (node.left, *node.comparators))):
            name = name or _SAMENESS.get(type(node.ops[0]))
        if name is None or len(node.ops) > 1:
            return self.visit_parts(node)
        return self.call(name, node, self.visit(node.left), self.visit(node.comparators[0]))

    def boxed(self, helper: str, node: Node) -> Node:
        return node if _is_constant(node) else self.call(helper, node, self.visit(node))

    def visit_BoolOp(self, node: Node) -> Node:
        operands = [
            *(self.boxed("tested", x) for x in node.values[:-1]),
            self.visit(node.values[-1]),
        ]
        return self.call("unboxed", node, _with(node, values=operands))

    def test(self, node: Node) -> Node:
        if isinstance(node, gast.BoolOp):
            return _with(node, values=list(map(self.test, node.values)))
        is_negation = isinstance(node, gast.UnaryOp) and isinstance(node.op, gast.Not)
        if is_negation or isinstance(node, gast.Compare | gast.Constant):
            return self.visit(node)
        return self.call("truth", node, self.visit(node))

    def visit_If(self, node: Node) -> Node:
        rest = {field: self.visit(getattr(node, field)) for field in node._fields[1:]}
        return _with(node, test=self.test(node.test), **rest)

    visit_IfExp = visit_While = visit_Assert = visit_If

    # Subscripts, attributes and calls

    def index(self, node: Node) -> Node:
        parts = node.elts if isinstance(node, gast.Tuple) else [node]
        if not any(isinstance(part, gast.Slice) for part in parts):
            return self.visit(node)
        return _at(node, gast.Subscript(self.helper("index", node), self.visit(node), gast.Load()))

    def visit_Subscript(self, node: Node) -> Node:
        owner = self.visit(node.value)
        if isinstance(node.ctx, gast.Load):
            return self.call("item", node, owner, self.index(node.slice))
        return _with(node, value=self.call("Items", node, owner), slice=self.visit(node.slice))

    def visit_Attribute(self, node: Node) -> Node:
        owner = self.visit(node.value)
        if isinstance(node.ctx, gast.Load):
            return self.call("attribute", node, owner, self.mangled(node.attr))
        return _with(node, value=self.call("Attributes", node, owner))

    def callee(self, node: Node) -> Node:
        if isinstance(node, gast.Attribute):
            return self.call("method", node, self.visit(node.value), self.mangled(node.attr))
        return self.call("callee", node, self.visit(node))

    def visit_Call(self, node: Node) -> Node:
        args, keywords = self.visit(node.args), self.visit(node.keywords)
        return _with(node, func=self.callee(node.func), args=args, keywords=keywords)

    def visit_keyword(self, node: Node) -> Node:
        value = self.visit(node.value)
        return _with(node, value=value if node.arg else self.call("mapping", node.value, value))

    def visit_Dict(self, node: Node) -> Node:
        values = [
            self.visit(value) if key else self.call("mapping", value, self.visit(value))
            for key, value in zip(node.keys, node.values, strict=True)
        ]
        keys = [key and self.boxed("hashed", key) for key in node.keys]
        result = _with(node, keys=keys, values=values)
        return result if all(map(_is_constant, node.keys)) else self.call("keyed", node, result)

    def visit_DictComp(self, node: Node) -> Node:
        rest = {"value": self.visit(node.value), "generators": self.visit(node.generators)}
        return self.call("keyed", node, _with(node, key=self.boxed("hashed", node.key), **rest))

    def visit_Set(self, node: Node) -> Node:
        members = [
            self.visit(x) if isinstance(x, gast.Starred) else self.boxed("hashed", x)
            for x in node.elts
        ]
        return _with(node, elts=members)

    def visit_SetComp(self, node: Node) -> Node:
        generators = self.visit(node.generators)
        return _with(node, elt=self.boxed("hashed", node.elt), generators=generators)

    def visit_JoinedStr(self, node: Node) -> Node:
        return self.call("joined", node, *self.visit(node.values))

    def visit_Interpolation(self, node: Node) -> Node:
        """A field of a template string, whose format must still be an f-string."""
        spec = node.format_spec and gast.FormattedValue(self.visit(node.format_spec), -1, None)
        return _with(
            node, value=self.visit(node.value), format_spec=spec and gast.JoinedStr([spec])
        )

    def visit_FormattedValue(self, node: Node) -> Node:
        conversion = _constant(chr(node.conversion) if node.conversion > 0 else "")
        spec = self.visit(node.format_spec) if node.format_spec else _constant("")
        return self.call("formatted", node, self.visit(node.value), conversion, spec)

    # Iteration and unpacking

    def each(self, iterable: Node, target: Node = None) -> Node:
        if (pattern := _pattern(target)) is None:
            return self.call("each", iterable, self.visit(iterable))
        return self.call("each_unpacked", iterable, self.visit(iterable), _constant(pattern))

    def visit_Starred(self, node: Node) -> Node:
        is_read = isinstance(node.ctx, gast.Load)
        return _with(node, value=self.each(node.value)) if is_read else self.visit_parts(node)

    def visit_YieldFrom(self, node: Node) -> Node:
        return _with(node, value=self.each(node.value))

    def visit_For(self, node: Node) -> Node:
        parts = {part: self.visit(getattr(node, part)) for part in ("target", "body", "orelse")}
        return _with(node, iter=self.each(node.iter, node.target), **parts)

    def visit_comprehension(self, node: Node) -> Node:
        target, conditions = self.visit(node.target), list(map(self.test, node.ifs))
        return _with(node, target=target, iter=self.each(node.iter, node.target), ifs=conditions)

    # Statements

    def assignment(self, node: Node, target: Node, value: Node) -> Node:
        if isinstance(target, gast.Subscript):
            owner, index = self.visit(target.value), self.index(target.slice)
            return _at(node, gast.Expr(self.call("store", node, value, owner, index)))
        if isinstance(target, gast.Attribute):
            owner, name = self.visit(target.value), self.mangled(target.attr)
            return _at(node, gast.Expr(self.call("assign", node, value, owner, name)))
        pattern = _pattern(target)
        if pattern is not None and (any(pattern) or not isinstance(value, gast.Tuple)):
            value = self.call("unpacked", node, value, _constant(pattern))
        return _at(node, gast.Assign([self.visit(target)], value, None))

    def visit_Assign(self, node: Node) -> Node:
        if len(node.targets) == 1:
            return self.assignment(node, node.targets[0], self.visit(node.value))
        if all(_pattern(target) is None for target in node.targets):
            return self.visit_parts(node)
        held = f"{self.helpers}value"
        return [
            _at(node, gast.Assign([_name(held, gast.Store)], self.visit(node.value), None)),
            *(self.assignment(node, target, _name(held)) for target in node.targets),
            _at(node, gast.Delete([_name(held, gast.Del)])),
        ]

    def visit_AnnAssign(self, node: Node) -> Node:
        return _with(node, target=self.visit(node.target), value=self.visit(node.value))

    def visit_AugAssign(self, node: Node) -> Node:
        name = "i" + _OPERATORS[type(node.op).__name__].rstrip("_")
        target, value = node.target, self.visit(node.value)
        if isinstance(target, gast.Name):
            result = self.call(name, node, _at(target, _name(target.id)), value)
            return _at(node, gast.Assign([target], result, None))
        kind = "item" if isinstance(target, gast.Subscript) else "attribute"
        key = self.index(target.slice) if kind == "item" else self.mangled(target.attr)
        place = self.call(f"{kind}_at", target, self.visit(target.value), key)
        update = self.call(f"update_{kind}", node, place, self.helper(name, node), value)
        return _at(node, gast.Expr(update))

    def passing_refusals(self, at: Node) -> list[Node]:
        """`except helpers.refusal(): raise`."""
        handler = gast.ExceptHandler(self.call("refusal", at), None, [gast.Raise(None, None)])
        return [_at(at, handler)] if self.is_guarded else []

    def visit_Try(self, node: Node) -> Node:
        result = self.visit_parts(node)
        if node.handlers:
            result.handlers = self.passing_refusals(node) + result.handlers
        if node.finalbody and self.is_guarded:  # which may return, and so drop the exception
            result.finalbody.insert(0, _at(node, gast.Expr(self.call("refusal", node))))
        return result

    def visit_With(self, node: Node) -> Node:
        result = self.visit_parts(node)
        if self.is_guarded:
            result.body = [_at(node, gast.Try(result.body, self.passing_refusals(node), [], []))]
        return result

    visit_TryStar = visit_With

    def visit_withitem(self, node: Node) -> Node:
        manager, target = node.context_expr, node.optional_vars
        managed = self.call("managed", manager, self.visit(manager), _constant(_pattern(target)))
        return gast.withitem(managed, self.visit(target))

    def visit_Match(self, node: Node) -> Node:
        patterns = [part for case in node.cases for part in gast.walk(case.pattern)]
        names = {n for p in patterns if isinstance(p, gast.MatchClass) for n in p.kwd_attrs}
        read = _constant(tuple(sorted(names)))
        subject = self.call("subject", node.subject, self.visit(node.subject), read)
        cases = [_with(c, guard=self.visit(c.guard), body=self.block(c.body)) for c in node.cases]
        return _with(node, subject=subject, cases=cases)

    # Inner definitions

    def visit_arguments(self, node: Node) -> Node:
        defaults, named = self.visit(node.defaults), self.visit(node.kw_defaults)
        return _with(node, defaults=defaults, kw_defaults=named)

    def visit_Lambda(self, node: Node) -> Node:
        return _with(node, args=self.visit(node.args))

    def visit_FunctionDef(self, node: Node) -> Node:
        decorators = list(map(self.callee, node.decorator_list))
        return _with(node, args=self.visit(node.args), decorator_list=decorators)

    visit_AsyncFunctionDef = visit_FunctionDef

    def visit_ClassDef(self, node: Node) -> Node:
        decorators = list(map(self.callee, node.decorator_list))
        bases, keywords = self.visit(node.bases), self.visit(node.keywords)
        keywords = [_with(k, value=self.call("class_keyword", k.value, k.value)) for k in keywords]
        outer, self.class_name = self.class_name, node.name
        body = self.block(node.body)
        self.class_name = outer
        return _with(node, decorator_list=decorators, bases=bases, keywords=keywords, body=body)
