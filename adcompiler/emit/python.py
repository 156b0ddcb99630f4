"""The expression of an `evaluate` or `call` operation, as a tree."""

from __future__ import annotations

import copy
import re
from collections.abc import Sequence

import gast

from adcompiler.emit.syntax import Node
from adcompiler.ir.attributes import Python

_PLACE = re.compile(r"_(\d+)")


def _parsed(expression: Python) -> Node:
    return gast.parse(expression.text, mode="eval").body


def names_in(expression: Python) -> set[str]:
    """The names that it needs in scope, which no variable may therefore take."""
    names = (node.id for node in gast.walk(_parsed(expression)) if isinstance(node, gast.Name))
    return {name for name in names if not _PLACE.fullmatch(name)}


def filled(expression: Python, operands: Sequence[Node]) -> Node:
    class Filler(gast.NodeTransformer):
        def visit_Name(self, node: Node) -> Node:
            place = _PLACE.fullmatch(node.id)
            return copy.deepcopy(operands[int(place[1])]) if place else node

    return Filler().visit(_parsed(expression))
