"""Writes values as the expression of an operation that Python runs for generated code."""

from __future__ import annotations

import builtins
import keyword
import math
from collections.abc import Iterable, Mapping
from typing import Any

from adcompiler.frontend.state.machine import Machine
from adcompiler.frontend.state.values import (
    Choice,
    Counted,
    Items,
    Maybe,
    Missing,
    Opaque,
    Ref,
    Value,
    is_array,
    is_constant,
    is_dict,
    is_list,
)
from adcompiler.ir.attributes import Python
from adcompiler.ir.nodes import Atom, Op, Var
from adcompiler.ir.types import OBJECT, Type


class Unspellable(Exception):
    """Python cannot be given this value."""


class Spelling:
    """The operands of one expression. The user's text enters it only as string literals."""

    def __init__(self, m: Machine) -> None:
        self.m = m
        self.operands: list[Atom] = []
        self.has_copies = False  # of lists, dicts or arrays, so that a change to one would be lost
        self.copied: list[Ref] = []  # those lists and dicts

    def place(self, atom: Atom) -> str:
        if not any(atom is operand for operand in self.operands):
            self.operands.append(atom)
        return f"_{next(k for k, operand in enumerate(self.operands) if atom is operand)}"

    def of(self, value: Value) -> str:
        if isinstance(value, Var):
            self.has_copies |= is_array(value)
            return self.place(value)
        if isinstance(value, Opaque):
            return self._of_opaque(value)
        if isinstance(value, Maybe) and value.absent is None:
            return f"({self.of(value.value)} if {self.of(value.flag)} else None)"
        if isinstance(value, Choice):
            pairs = (f"{self.m.number_of(x)}: {self.of(x)}" for x in value.options)
            return f"{{{', '.join(pairs)}}}[{self.of(value.number)}]"
        if type(value) is tuple:
            return f"({self.listed(value)},)" if value else "()"
        if isinstance(value, tuple) and hasattr(value, "_fields"):
            return f"{self.of(type(value))}._make([{self.listed(value)}])"
        if isinstance(value, slice):
            return f"slice({self.listed((value.start, value.stop, value.step))})"
        if isinstance(value, Counted) and value.is_range and value.is_plain:
            return f"range({self.listed((value.start, value.stop, value.step))})"
        if is_list(value) or is_dict(value):
            return self._of_container(value)
        if not is_constant(value) or isinstance(value, Missing):
            raise Unspellable
        return self._of_constant(value)

    def _of_opaque(self, value: Opaque) -> str:
        if value.spell is not None:
            return value.spell(self)
        assert value.ahead is not None
        whole = self.place(self.m.inputs.object_leaf(value.ahead))
        return whole if value.index is None else f"{whole}[{self.of(value.index)}]"

    def _of_container(self, container: Value) -> str:
        self.has_copies, content = True, self.m.read(container)
        self.copied.append(container)
        if isinstance(content, Items):
            return f"[{self.listed(content)}]"
        if isinstance(content, dict):
            return f"{{{', '.join(f'{self.of(k)}: {self.of(v)}' for k, v in content.items())}}}"
        raise Unspellable

    def _of_constant(self, value: Any) -> str:
        cls = type(value)
        if cls in (str, bytes, bool, type(None)) or cls in (int, float) and math.isfinite(value):
            return f"({value!r})" if cls in (int, float) else repr(value)
        if getattr(builtins, name := str(getattr(value, "__name__", "")), None) is value:
            return name
        return self.place(self.m.inputs.constant_leaf(value))

    def listed(self, values: Iterable[Value]) -> str:
        return ", ".join(map(self.of, values))

    def arguments(self, args: Iterable[Value], kwargs: Mapping[str, Value]) -> list[str]:
        named = [
            f"{key}={self.of(value)}" if is_name(key) else f"**{{{key!r}: {self.of(value)}}}"
            for key, value in kwargs.items()
        ]
        return [*map(self.of, args), *named]

    def emit(self, name: str, expression: Python, kind: Type | None, cannot_raise: bool) -> Any:
        results = () if kind is None else (Var(kind),)
        source = self.m.b.source
        op = Op(name, tuple(self.operands), results, expression, (), source, cannot_raise)
        self.m.b.add(op)
        return op.result if results else None


def is_name(text: str) -> bool:
    return text.isascii() and text.isidentifier() and not keyword.iskeyword(text)


def held(cls: type, var: Var, sample: Any = Missing.UNBOUND) -> Opaque:
    """The object in a variable of the IR."""
    return Opaque(cls, lambda spelling: spelling.place(var), sample)


def as_object(m: Machine, value: Value) -> Var:
    """A variable of the IR that holds it."""
    spelling = Spelling(m)
    try:
        text = spelling.of(value)
    except Unspellable:
        m.refuse("this kind of value, on a path that meets one with an object")
    if text == "_0" and spelling.operands[0].type == OBJECT:
        return spelling.operands[0]
    return spelling.emit("evaluate", Python(text), OBJECT, cannot_raise=True)
