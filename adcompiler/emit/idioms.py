"""Writes runs of statements in Python's shorter forms."""

from __future__ import annotations

from collections.abc import Callable, Sequence

import gast

from adcompiler.emit.syntax import Node, assign, constant, name, subscript, tuple_of

MOST_TOGETHER = 5  # targets of one assignment
MOST_SCATTERED = 16
WIDEST = 72  # characters, roughly, of a statement that is made of several


def shortened(body: Sequence[Node]) -> list[Node]:
    result: list[Node] = []
    k = 0
    while k < len(body):
        if targets := _unpacked(body, k):
            result.append(assign(tuple_of(targets), body[k + 1].value.value))
            k += len(targets)
        elif terms := _scattered(body, k):
            part = subscript(body[k].target.value, gast.Slice(None, constant(len(terms)), None))
            result.append(gast.AugAssign(part, gast.Add(), tuple_of(terms)))
            k += len(terms) - 1
        else:
            result.append(body[k])
        k += 1
    for join in (_chained, _checked_once, _summed, _side_by_side):
        result = _pairwise(result, join)
    return result


def _pairwise(body: list[Node], join: Callable[[Node, Node], Node | None]) -> list[Node]:
    result: list[Node] = []
    for node in body:
        if result and (both := join(result[-1], node)):
            result[-1] = both
        else:
            result.append(node)
    return result


def _chained(last: Node, node: Node) -> Node | None:
    """`a = b = 0.0`"""
    if _is_constant(node) and _is_constant(last) and _same(node.value, last.value):
        return gast.Assign([*last.targets, *node.targets], last.value, None)
    return None


def _checked_once(last: Node, node: Node) -> Node | None:
    return last if _is_check(node) and _is_check(last) and _same(node.test, last.test) else None


def _summed(last: Node, node: Node) -> Node | None:
    """`d_x = a + b`, from an assignment and an addition, with the terms in the same order."""
    first, second = _update(last), _update(node)
    if not first or not second or first[0] != second[0] or not first[0].startswith("d_"):
        return None
    match second[1]:
        case gast.BinOp(left=gast.Name(id=left), op=gast.Add() | gast.Sub()) if left == first[0]:
            term = second[1].right
            if left not in _names(term) and _width(first[1]) + _width(term) <= WIDEST:
                return assign(name(left), gast.BinOp(first[1], second[1].op, term))
    return None


def _update(node: Node) -> tuple[str, Node] | None:
    """The variable that it binds, and to what. An array's `+=` binds nothing."""
    if _is_plain(node) and len(node.targets) == 1:
        return node.targets[0].id, node.value
    if isinstance(node, gast.AugAssign) and getattr(node, "rebinds", False):
        return node.target.id, gast.BinOp(name(node.target.id), node.op, node.value)
    return None


def _side_by_side(last: Node, node: Node) -> Node | None:
    """`a, b = x, y`, where each only fetches a value or makes an empty one."""
    first, second = _simple(last), _simple(node)
    if not first or not second or len(pairs := first + second) > MOST_TOGETHER:
        return None
    if not {target.id for target, _ in first}.isdisjoint(_names(node)):
        return None
    targets, values = map(tuple_of, map(list, zip(*pairs, strict=True)))
    return assign(targets, values) if _width(targets) + _width(values) <= WIDEST else None


def _simple(node: Node) -> list[tuple[Node, Node]]:
    match node:
        case gast.Assign(targets=[gast.Tuple(elts=targets)], value=gast.Tuple(elts=values)):
            pairs = list(zip(targets, values, strict=True))
        case gast.Assign(targets=[target], value=value):
            pairs = [(target, value)]
        case _:
            return []
    is_simple = all(isinstance(x, gast.Name) and _is_at_hand(value) for x, value in pairs)
    return pairs if is_simple else []


def _is_at_hand(value: Node) -> bool:
    match value:
        case gast.Subscript(value=gast.Name(), slice=gast.Name() | gast.Constant()):
            return True
        case gast.List(elts=[]) | gast.Dict(keys=[]) | gast.BinOp(left=gast.List()):
            return True
        case gast.Call(func=gast.Name(id="np.empty" | "np.zeros")):
            return True
    return isinstance(value, gast.Name | gast.Constant)


def _names(node: Node) -> set[str]:
    return {part.id for part in gast.walk(node) if isinstance(part, gast.Name)}


def _width(node: Node) -> int:
    words = (getattr(n, "id", None) or getattr(n, "attr", "") for n in gast.walk(node))
    numbers = (repr(n.value) for n in gast.walk(node) if isinstance(n, gast.Constant))
    return sum(len(word) + 2 for word in (*words, *numbers) if word)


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


def _scattered(body: Sequence[Node], k: int) -> list[Node]:
    """The terms, if they are added to the first entries of a vector, from the last one down."""
    vector, last = _adds_to_item(body[k])
    run = body[k : k + last + 1][::-1]
    places = [(vector, place) for place in range(last + 1)]
    return [node.value for node in run] if last > 1 and [*map(_adds_to_item, run)] == places else []


def _adds_to_item(node: Node) -> tuple[str, int]:
    match node:
        case gast.AugAssign(
            target=gast.Subscript(
                value=gast.Name(id=vector), slice=gast.Constant(value=int(place))
            ),
            op=gast.Add(),
            value=gast.Name(id=term),
            is_in_a_vector=True,
        ) if term.startswith("d_") and place < MOST_SCATTERED:
            return vector, place
    return "", 0
