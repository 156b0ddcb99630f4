"""The way from a saved module's arguments to the inputs of its generated code, as statements."""

from __future__ import annotations

import ast
import contextlib
import re
import textwrap
from typing import Any

import numpy as np

from adcompiler.export import expressions
from adcompiler.export.signature import Signature
from adcompiler.export.spelling import Speller
from adcompiler.frontend.inputs.gathering import Input
from adcompiler.ir.nodes import NotTyped
from adcompiler.ir.types import OBJECT

WIDTH = 100


class Way:
    """Each piece of text is tried on the sample, which proves that it was spelt right."""

    def __init__(self, signature: Signature, speller: Speller) -> None:
        self.signature, self.speller = signature, speller
        self.frozen: list[str] = []  # assignments at the top of the module
        self.rows: list[str] = []  # conditions and assignments at the start of each call
        self._variables: dict[str, str] = {}  # for the locals that either of those assigns
        self._values = {p.name: p.value for p in signature.parameters}

    def require(self, guard: Any) -> None:
        try:
            text = self._written(guard)
        except NotTyped:
            if self.signature.is_about_settings(guard):
                return  # such as a lambda, which has no other name and so counts as code
            if not re.fullmatch(r"type\(\w+\) is \w+", ast.unparse(guard)):
                raise
            cls = self.signature.constants[guard.comparators[0].id]  # which cannot be imported
            text = f"{self._written(guard.left)}.__qualname__ == {cls.__qualname__!r}"
        if not self.evaluated(text):
            raise NotTyped(f"the condition `{text}`")
        if len(set(text.split(" is "))) > 1 or " is " not in text:  # unless it says nothing
            self.add_condition(text)

    def add_condition(self, text: str) -> None:
        if (row := f"saved.require({text})") not in self.rows:
            self.rows.append(row)

    def to_input(self, leaf: Input) -> str:
        local = self.signature.locals[leaf.local]
        if leaf.var.type == OBJECT and self._is_frozen(leaf.local):
            with contextlib.suppress(NotTyped):  # such as `sys.stderr`, which is best looked up
                return expressions.written(self.signature, local.expression, self.speller.text)
        if self._is_frozen(leaf.local):
            return self._freeze(leaf.local, leaf.var.name or "")
        found = self.evaluated(text := self._written(ast.Name(leaf.local)))
        if leaf.var.type == OBJECT:
            is_same = type(found) is type(local.value)
        else:
            is_same = found is local.value or np.array_equal(found, local.value, equal_nan=True)
        if not is_same:
            raise NotTyped(f"the way to `{text}`")
        return text

    def _is_frozen(self, name: str) -> bool:
        origin = self.signature.locals[name].origin
        return origin == "library" or origin == "global" and self.speller.standalone

    def _written(self, node: ast.expr) -> str:
        return expressions.written(self.signature, node, self.speller.text, self._variable)

    def _variable(self, name: str) -> str | None:
        local = self.signature.locals[name]
        if self._is_frozen(name):
            is_named = local.is_computed or local.origin == "global"
            return self._freeze(name, local.name) if is_named else None
        if local.is_computed and name not in self._variables:
            text = self._written(local.expression)
            variable = self._variables[name] = self.speller.fresh(local.name)
            self._values[variable] = self.evaluated(text)
            self.rows.append(f"{variable} = {text}")
        return self._variables.get(name)

    def _freeze(self, name: str, stem: str) -> str:
        if name not in self._variables:
            text = self.speller.text(value := self.signature.locals[name].value)
            variable = self._variables[name] = self.speller.fresh(stem)
            self._values[variable], row = value, f"{variable} = {text}"
            is_numbers = isinstance(value, np.ndarray | list) and not {"'", '"'} & set(text)
            self.frozen += _wrapped(row) if is_numbers else [row]
        return self._variables[name]

    def evaluated(self, text: str) -> Any:
        try:
            with np.errstate(all="ignore"):
                return eval(text, self.speller.scope() | self._values)
        except Exception:
            raise NotTyped(f"the way to `{text}`") from None


def _wrapped(row: str) -> list[str]:
    return textwrap.wrap(
        row, WIDTH, subsequent_indent="    ", break_long_words=False, break_on_hyphens=False
    )
