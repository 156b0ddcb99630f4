"""The Python functions that a kernel calls, each written once above it."""

from __future__ import annotations

from collections.abc import Callable

import gast

from adcompiler.emit import python, syntax
from adcompiler.emit.syntax import Node, constant, name
from adcompiler.ir.nodes import Block, Op, Var, walk
from adcompiler.ir.types import OBJECT, Array, Scalar, Type
from adcompiler.lower.python import Callback


def annotation(kind: Type) -> Node:
    if isinstance(kind, Array):
        return constant(f"{kind.dtype.name}[{', '.join(':' * len(kind.shape))}]")
    assert isinstance(kind, Scalar)
    is_python = kind == OBJECT or kind.origin == "python"
    return name(str(kind) if is_python else f"np.{kind.dtype.name}")


class Callbacks:
    def __init__(self, kernel: Block) -> None:
        self.first: dict[Callback, Op] = {}
        for op in walk(kernel):
            if isinstance(op.attr, Callback):
                self.first.setdefault(op.attr, op)
        self.names = {callback: f"in_python_{k}" for k, callback in enumerate(self.first, 1)}
        self.needed = {word for callback in self.first for word in python.names_in(callback)}

    def definitions(self, word: Callable[[str], str]) -> list[Node]:
        return [self._definition(callback, op, word) for callback, op in self.first.items()]

    def _definition(self, callback: Callback, op: Op, word: Callable[[str], str]) -> Node:
        names = self._parameters(callback, op)
        params = list(map(syntax.parameter, names, map(annotation, callback.takes)))
        value = python.filled(callback, list(map(name, names)))
        gives = list(map(annotation, callback.gives)) or [constant(None)]
        return syntax.function(
            self.names[callback],
            params,
            [gast.Return(value) if callback.gives else gast.Expr(value)],
            [name(word("library_call" if callback.fn else "callback"))],
            syntax.tuple_of(gives) if callback.is_tuple else gives[0],
        )

    def _parameters(self, callback: Callback, op: Op) -> list[str]:
        """The user's names for the arguments, where they have one."""
        found, place = list[str](), 0
        for k, kind in enumerate(callback.takes):
            first = op.args[place]
            text = (first.name or "").removesuffix("_data") if isinstance(first, Var) else ""
            is_free = text.isascii() and text.isidentifier() and text not in (*found, *self.needed)
            found.append(text if is_free and not text.startswith("arg") else f"arg{k}")
            place += 1 + (len(kind.shape) if isinstance(kind, Array) else kind.dtype.kind == "c")
        return found
