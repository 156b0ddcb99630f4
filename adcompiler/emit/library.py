"""What a module needs in order to call library functions: imports, and copies of our own."""

from __future__ import annotations

import gast

from adcompiler.emit.syntax import Node
from adcompiler.ir.library_calls import all_named, copy_of, is_ours, spelling, whereabouts
from adcompiler.ir.nodes import Block, walk


class Library:
    def __init__(self, function: Block, *more: object) -> None:
        attrs = (op.attr for op in walk(function) if op.name in ("primitive", "evaluate"))
        called = [attr.fn for attr in attrs if getattr(attr, "fn", None) is not None]
        self.functions = all_named([*called, *more])
        self.names = {spelling(fn).partition(".")[0] for fn in self.functions}

    def imports(self) -> list[Node]:
        homes = {whereabouts(fn)[0] for fn in self.functions if "." in spelling(fn)}
        wanted = sorted(home for home in homes if home.partition(".")[0] != "numpy")
        return [gast.Import([gast.alias(home, None)]) for home in wanted]

    def definitions(self) -> list[Node]:
        return [gast.parse(copy_of(fn)[0]).body[0] for fn in self.functions if is_ours(fn)]
