"""The inputs, conditions and result of a `Signature`, as Python text."""

from __future__ import annotations

import ast
import inspect
import types
from collections.abc import Callable, Iterator
from typing import Any

from adcompiler.export.signature import Parameter, Signature
from adcompiler.export.spelling import is_name, tuple_of
from adcompiler.frontend.python import ahead, natures
from adcompiler.frontend.state.forms import Fixed, Leaf
from adcompiler.frontend.state.values import Items
from adcompiler.ir.types import is_inexact

Spell = Callable[[Any], str]
Variable = Callable[[str], str | None]


def written(
    signature: Signature, node: ast.expr, spell: Spell, variable: Variable = lambda name: None
) -> str:
    """`node` in terms of the parameters, and of what `spell` calls each constant.

    A local is written out, unless `variable` gives it a name.
    """
    return ast.unparse(_Readable(signature, spell, variable).visit(_parse(ast.unparse(node))))


def _parse(text: str) -> Any:
    return ast.parse(text, mode="eval").body


class _Readable(ast.NodeTransformer):
    def __init__(self, signature: Signature, spell: Spell, variable: Variable) -> None:
        self.signature, self.spell, self.variable = signature, spell, variable

    def visit_Name(self, node: ast.Name) -> Any:
        if node.id in self.signature.locals:
            if name := self.variable(node.id):
                return ast.Name(name)
            return self.visit(_parse(ast.unparse(self.signature.locals[node.id].expression)))
        if node.id not in self.signature.constants:
            return node
        value = self.signature.constants[node.id]
        if isinstance(value, Parameter):
            return ast.Name(value.name)
        if isinstance(value, types.CodeType):
            known = (local.value for local in self.signature.locals.values())
            owner = next(fn for fn in known if getattr(fn, "__code__", None) is value)
            return _parse(f"{self.spell(owner)}.__code__")
        return _parse(self.spell(value))

    def visit_Subscript(self, node: Any) -> Any:
        """`vars(model)['k']` and `p.__dict__['k']` as attributes."""
        self.generic_visit(node)
        holder, key = node.value, getattr(node.slice, "value", None)
        if is_name(key) and getattr(holder, "attr", None) == "__dict__":
            return ast.Attribute(holder.value, str(key))
        if is_name(key) and isinstance(holder, ast.Call) and ast.unparse(holder.func) == "vars":
            return ast.Attribute(holder.args[0], str(key))
        return node

    def visit_Call(self, node: Any) -> Any:
        """What `gather` does by calling a helper, as the user would write it."""
        constants, name = self.signature.constants, ast.unparse(node.func)
        fn, (first, *rest) = constants.get(name), node.args or [None]
        if fn is ahead.read_only:
            return self.visit(first)
        if name in ("getattr", "lookup") or fn is getattr or fn is natures.field:
            if is_name(key := constants.get(ast.unparse(rest[0]))):
                if len(rest) == 1 or name == "lookup":
                    return ast.Attribute(self.visit(first), str(key))
        if isinstance(fn, natures.Method) and is_name(fn.name):
            node.func, node.args = ast.Attribute(first, fn.name), rest
        return self.generic_visit(node)

    def visit_keyword(self, node: Any) -> Any:
        """`**{"axis": 0}` as `axis=0`."""
        self.generic_visit(node)
        keys: Any = getattr(node.value, "keys", [])
        if node.arg is None and len(keys) == 1 and is_name(key := getattr(keys[0], "value", None)):
            return ast.keyword(key, node.value.values[0])
        return node


def rebuilt(form: Any, names: Iterator[str], spell: Spell, is_tangent: bool = False) -> str:
    """A result from the names of its leaves. A tangent has names only for those that are floats."""
    if isinstance(form, Leaf):
        return "None" if is_tangent and not is_inexact(form.type) else next(names)
    if isinstance(form, Fixed):
        return "None" if is_tangent else spell(form.value)
    parts = [rebuilt(part, names, spell, is_tangent) for part in form.parts]
    if form.is_object and form.cls in (list, dict):
        return parts[0]
    if form.is_object or form.cls is dict:
        pairs = (f"{spell(key)}: {part}" for key, part in zip(form.keys, parts, strict=True))
        fields = f"{{{', '.join(pairs)}}}"
        return f"saved.record({spell(form.cls)}, {fields})" if form.is_object else fields
    if form.cls is Items:
        return f"[{', '.join(parts)}]"
    return tuple_of(parts) if form.cls is tuple else f"{spell(form.cls)}({', '.join(parts)})"


def tangent_of(form: Any, value: str, names: Iterator[str], spell: Spell) -> str:
    if isinstance(form, Leaf) and not is_inexact(form.type):
        return f"{value} * 0.0"
    return rebuilt(form, names, spell, is_tangent=True)


def group(names: list[str]) -> str:
    """As generated code returns its outputs, and its derivatives."""
    return names[0] if len(names) == 1 else tuple_of(names)


def parameter_list(parameters: list[Parameter], spell: Spell, extra: tuple[str, ...] = ()) -> str:
    positional: list[str] = []
    named, may_default = list(extra), True
    for p in reversed(parameters):
        has_default = p.default is not inspect.Parameter.empty and (
            may_default or isinstance(p.key, str)
        )
        text = f"{p.name}={spell(p.default)}" if has_default else p.name
        if isinstance(p.key, str):
            named.insert(0, text)
        else:
            positional.insert(0, text)
            may_default = has_default
    return ", ".join([*positional, *["*"] * bool(named), *named])
