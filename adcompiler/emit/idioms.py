"""Writes runs of statements in Python's shorter forms."""

from __future__ import annotations

from collections.abc import Sequence

import gast

from adcompiler.emit.syntax import Node, assign, tuple_of


def shortened(body: Sequence[Node]) -> list[Node]:
    result: list[Node] = []
    k = 0
    while k < len(body):
        node, last = body[k], result[-1] if result else gast.Pass()
        if targets := _unpacked(body, k):
            result.append(assign(tuple_of(targets), body[k + 1].value.value))
            k += len(targets)
        elif _is_constant(node) and _is_constant(last) and _same(node.value, last.value):
            last.targets += node.targets
        elif not (_is_check(node) and _is_check(last) and _same(node.test, last.test)):
            result.append(node)
        k += 1
    return result


def _same(a: Node, b: Node) -> bool:
    return bool(gast.dump(a) == gast.dump(b))


def _is_plain(node: Node) -> bool:
    return isinstance(node, gast.Assign) and all(isinstance(t, gast.Name) for t in node.targets)


def _is_constant(node: Node) -> bool:
    return _is_plain(node) and isinstance(node.value, gast.Constant)


def _is_check(node: Node) -> bool:
    return isinstance(node, gast.If) and isinstance(node.body[0], gast.Raise) and not node.orelse


def _unpacked(body: Sequence[Node], k: int) -> list[Node]:
    """The targets, if a check of `len(x)` and a read of each item amount to `a, b = x`."""
    match body[k]:
        case gast.If(
            test=gast.Compare(
                left=gast.Call(func=gast.Name(id="len"), args=[gast.Name(id=whole)]),
                ops=[gast.NotEq()],
                comparators=[gast.Constant(value=int(count))],
            ),
            body=[gast.Raise(exc=gast.Call(func=gast.Name(id="ValueError")))],
            orelse=[],
        ) if count > 1 and len(reads := body[k + 1 : k + 1 + count]) == count:
            if all(_reads_item(node, whole, place) for place, node in enumerate(reads)):
                return [node.targets[0] for node in reads]
    return []


def _reads_item(node: Node, whole: str, place: int) -> bool:
    match node:
        case gast.Assign(
            targets=[gast.Name(id=target)],
            value=gast.Subscript(value=gast.Name(id=source), slice=gast.Constant(value=index)),
        ):
            return bool(source == whole != target and index == place)
    return False
