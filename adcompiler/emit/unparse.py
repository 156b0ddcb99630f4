"""A gast module as Python text: `astunparse` lays out statements, `ast` writes expressions."""

from __future__ import annotations

import ast
import io
import math
from typing import Any

import astunparse
import gast
from gast.ast3 import GAstToAst3

from adcompiler.runtime.recursion import deep_recursion

_LOAD = ast.Load()
_SYMBOLS = {getattr(gast, kind.__name__): kind() for kind in ast.operator.__subclasses__()}


class Comment(gast.stmt):
    """A statement that is only a comment. With no text, it is a blank line."""

    _fields = ("text",)

    def __init__(self, text: str = "") -> None:
        self.text = text


def unparse(module: Any) -> str:
    with deep_recursion:
        text = io.StringIO()
        _Writer(_ToPython(keep_comments=True).visit(module), file=text)
    return text.getvalue().strip("\n") + "\n"


def to_python(module: Any) -> ast.Module:
    """The same module as a tree that `compile` takes, with its positions and no comments."""
    with deep_recursion:
        return ast.fix_missing_locations(_ToPython(keep_comments=False).visit(module))


class _ToPython(GAstToAst3):
    def __init__(self, keep_comments: bool) -> None:
        self.keep_comments = keep_comments

    def _visit(self, node: Any) -> Any:
        if isinstance(node, list) and not self.keep_comments:
            node = [item for item in node if not isinstance(item, Comment)]
        return super()._visit(node)

    def visit(self, node: Any) -> Any:
        """Text needs no positions, and most nodes are of a few kinds."""
        kind = type(node) if self.keep_comments else None
        if kind is gast.Name and type(node.ctx) is gast.Load:
            return ast.Name(node.id, _LOAD)
        if kind is gast.BinOp:
            return ast.BinOp(self.visit(node.left), _SYMBOLS[type(node.op)], self.visit(node.right))
        if kind is gast.Subscript and type(node.slice) not in (gast.Tuple, gast.Slice):
            return ast.Subscript(self.visit(node.value), self.visit(node.slice), _LOAD)
        return super().visit(node)

    def visit_Comment(self, node: Comment) -> Comment:
        return node

    def visit_Constant(self, node: Any) -> ast.AST:
        value = float(node.value) if isinstance(node.value, float) else node.value
        negative = value < 0 if type(value) is int else False
        if negative or (type(value) is float and math.copysign(1.0, value) < 0):
            # As a constant, -2 would lose the parentheses of `(-2) ** n`.
            return ast.copy_location(ast.UnaryOp(ast.USub(), ast.Constant(-value)), node)
        return ast.copy_location(ast.Constant(value), node)


class _Writer(astunparse.Unparser):
    """Each `_Name` method writes the nodes of that class."""

    def dispatch(self, tree: Any) -> None:
        if isinstance(tree, ast.expr | ast.pattern | ast.arguments):
            self.write(ast.unparse(tree))
            return
        super().dispatch(tree)
        if isinstance(tree, list) and tree and all(isinstance(s, Comment) for s in tree):
            self.fill("pass")

    def bare(self, tree: ast.expr) -> str:
        """An expression in a place where a tuple needs no parentheses."""
        text = ast.unparse(tree)
        return text[1:-1] if isinstance(tree, ast.Tuple) and len(tree.elts) > 1 else text

    def block(self, header: str, body: list[Any]) -> None:
        self.fill(header)
        self.enter()
        self.dispatch(body or [ast.Pass()])
        self.leave()

    def _Module(self, tree: ast.Module) -> None:
        body, definitions = tree.body, (ast.FunctionDef, ast.ClassDef)
        starts = set()  # where a definition begins, with the comments directly above it
        for k, statement in enumerate(body):
            if isinstance(statement, definitions):
                starts.add(k + 1)
                while k and isinstance(above := body[k - 1], Comment) and above.text:
                    k -= 1
                starts.add(k)
        pending = 0
        for k, statement in enumerate(body):
            pending = 2 if k in starts else pending
            if isinstance(statement, Comment) and not statement.text:
                pending = max(pending, 1)
            else:
                self.write("\n" * pending)
                self.dispatch(statement)
                pending = 0

    def _Comment(self, tree: Comment) -> None:
        if not tree.text:
            self.write("\n")
        for line in tree.text.splitlines():
            shown = "".join(c if c.isprintable() else ascii(c)[1:-1] for c in line.expandtabs(4))
            # On a file's first lines, this would declare its encoding.
            shown = shown.replace("coding:", "coding :").replace("coding=", "coding =")
            self.fill(f"# {shown}".rstrip())

    def _Expr(self, tree: ast.Expr) -> None:
        text = tree.value.value if isinstance(tree.value, ast.Constant) else None
        if isinstance(text, str) and text.isprintable() and not {'"', "\\"} & set(text):
            self.fill(f'"""{text}"""')
        else:
            self.fill(ast.unparse(tree.value))

    def _Assign(self, tree: ast.Assign) -> None:
        self.fill(" = ".join(map(self.bare, [*tree.targets, tree.value])))

    def _Return(self, tree: ast.Return) -> None:
        self.fill("return" if tree.value is None else f"return {self.bare(tree.value)}")

    def _For(self, tree: ast.For) -> None:
        self.block(f"for {self.bare(tree.target)} in {ast.unparse(tree.iter)}", tree.body)
        if tree.orelse:
            self.block("else", tree.orelse)

    def _FunctionDef(self, tree: ast.FunctionDef) -> None:
        for decorator in tree.decorator_list:
            self.fill(f"@{ast.unparse(decorator)}")
        returns = f" -> {ast.unparse(tree.returns)}" if tree.returns else ""
        self.block(f"def {tree.name}({ast.unparse(tree.args)}){returns}", tree.body)

    def _ClassDef(self, tree: ast.ClassDef) -> None:
        for decorator in tree.decorator_list:
            self.fill(f"@{ast.unparse(decorator)}")
        bases = ", ".join(map(ast.unparse, [*tree.bases, *tree.keywords]))
        self.block(f"class {tree.name}({bases})" if bases else f"class {tree.name}", tree.body)

    def _Match(self, tree: ast.Match) -> None:
        self.block(f"match {self.bare(tree.subject)}", tree.cases)

    def _match_case(self, tree: ast.match_case) -> None:
        guard = f" if {ast.unparse(tree.guard)}" if tree.guard else ""
        self.block(f"case {ast.unparse(tree.pattern)}{guard}", tree.body)

    def _TryStar(self, tree: ast.TryStar) -> None:
        self.block("try", tree.body)
        for handler in tree.handlers:
            name = f" as {handler.name}" if handler.name else ""
            self.block(f"except* {ast.unparse(handler.type or ast.Tuple([]))}{name}", handler.body)
        for header, body in (("else", tree.orelse), ("finally", tree.finalbody)):
            if body:
                self.block(header, body)

    def _TypeAlias(self, tree: ast.stmt) -> None:
        self.fill(ast.unparse(tree))
