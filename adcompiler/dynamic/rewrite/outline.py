"""Finds the parts of a function that could run as regions, and the variables that they need."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterable, Iterator
from typing import Any

import gast

from adcompiler.frontend.source import Source
from adcompiler.frontend.state import scopes
from adcompiler.typed.regions import Outline

Node = Any
Names = frozenset[str]

SIZEABLE = 20  # operations, in a function with no loop
_LOOPS = gast.For, gast.While
_OPERATIONS = gast.BinOp, gast.Call, gast.Subscript, gast.AugAssign
_LAZY = gast.FunctionDef, gast.AsyncFunctionDef, gast.Lambda, gast.GeneratorExp, gast.ClassDef
_UNMOVABLE = gast.Return, gast.Yield, gast.YieldFrom, gast.Await, gast.Delete
_SEE_THE_FRAME = frozenset({"locals", "vars", "eval", "exec", "dir"})
NONE: Names = frozenset()


def outlines(source: Source, body: list[Node], free_names: Iterable[str]) -> dict[Node, Outline]:
    """By the statement of each loop; and by `source.tree`, for the whole body."""
    tree, free = source.tree, frozenset(free_names)
    nodes = list(_nodes(body))
    has_loop = any(isinstance(node, (*_LOOPS, gast.comprehension)) for node in nodes)
    is_sizeable = sum(isinstance(node, _OPERATIONS) for node in nodes) >= SIZEABLE
    if not (has_loop or is_sizeable) or _SEE_THE_FRAME & _reads(body):
        return {}
    own, _, is_generator = scopes.facts(tree)
    names, found = own | free, {}

    def outline(statements: list[Node], reads: Names, results: Any, assigned: Names) -> Outline:
        ordered = tuple(sorted(reads & names))
        return Outline(source, statements, names, ordered, results, assigned, *_uses(statements))

    if not is_generator and not free & _assigned(body) and "super" not in _reads(body):
        ending = gast.copy_location(gast.Return(None), body[-1])
        whole = body if isinstance(body[-1], gast.Return) else [*body, ending]
        reads = _reads(body) & (free | {p.id for p in _parameters(tree.args)})
        found[tree] = outline(whole, reads, (scopes.RETURNED,), NONE)
    captured = _reads([node for node in nodes if isinstance(node, _LAZY)])
    exits: dict[Node, Names] = {}
    _live(body, NONE, NONE, exits)
    for loop, after in exits.items():
        if _can_move(loop):
            assigned = _assigned([loop]) & names
            results = tuple(sorted(assigned & (after | captured | free)))
            found[loop] = outline([loop], _live([loop], NONE, NONE, None), results, assigned)
    return found


def _parameters(spec: Node) -> list[Node]:
    return [
        *spec.posonlyargs,
        *spec.args,
        *spec.kwonlyargs,
        *filter(None, (spec.vararg, spec.kwarg)),
    ]


def _nodes(roots: Iterable[Node]) -> Iterator[Node]:
    return (node for root in roots for node in gast.walk(root))


def _reads(roots: Iterable[Node]) -> Names:
    found = set()
    for node in _nodes(roots):
        if isinstance(node, gast.Name) and isinstance(node.ctx, gast.Load | gast.Del):
            found.add(node.id)
        elif isinstance(node, gast.AugAssign) and isinstance(node.target, gast.Name):
            found.add(node.target.id)
    return frozenset(found)


def _assigned(statements: list[Node]) -> Names:
    """What may be assigned, by inner functions too."""
    shared = (
        n for node in _nodes(statements) if isinstance(node, gast.Nonlocal) for n in node.names
    )
    return frozenset([*scopes.bound_by(gast.Module(statements, [])), *shared])


def _targets(target: Node) -> Names:
    """What is certain to be assigned."""
    if isinstance(target, gast.Tuple | gast.List):
        return NONE.union(*map(_targets, target.elts))
    return frozenset([target.id]) if isinstance(target, gast.Name) else NONE


def _can_move(loop: Node) -> bool:
    leaves = any(isinstance(node, _UNMOVABLE) for node in scopes.own_nodes(loop))
    jumps = scopes.may_leave(loop.orelse, (gast.Break, gast.Continue))
    return not leaves and not jumps and "super" not in _reads([loop])


def _live(block: list[Node], after: Names, jumps: Names, exits: dict[Node, Names] | None) -> Names:
    """What may be read before it is assigned, from the start of `block` on.

    `jumps` is live where a `break`, `continue` or exception leads. `exits` collects what is live
    after each loop.
    """
    live = after
    for node in reversed(block):
        if isinstance(node, gast.Assign):
            live = live.difference(*map(_targets, node.targets)) | _reads([node])
        elif isinstance(node, gast.If):
            sides = (_live(side, live, jumps, exits) for side in (node.body, node.orelse))
            live = _reads([node.test]).union(*sides)
        elif isinstance(node, _LOOPS):
            live = _live_in_loop(node, live, jumps, exits)
        else:
            is_jump = isinstance(node, gast.Break | gast.Continue)
            live = live | _reads([node]) | (jumps if is_jump else NONE)
            if exits is not None and (inner := _loops_in(node)):
                # An exception may leave a `try` or `with` anywhere, so nothing in it is certain.
                live |= jumps
                exits.update(dict.fromkeys(inner, live))
            elif any(isinstance(n, gast.Break | gast.Continue) for n in scopes.own_nodes(node)):
                live |= jumps
    return live


def _loops_in(node: Node) -> list[Node]:
    if isinstance(node, _LAZY):
        return []
    children = [child for child in gast.iter_child_nodes(node) if not isinstance(child, gast.expr)]
    return [c for c in children if isinstance(c, _LOOPS)] + [
        n for c in children for n in _loops_in(c)
    ]


def _live_in_loop(loop: Node, after: Names, jumps: Names, exits: dict[Node, Names] | None) -> Names:
    is_for = isinstance(loop, gast.For)
    head = after | _live(loop.orelse, after, jumps, exits)
    head |= _live(loop.body, NONE, NONE, None) - (_targets(loop.target) if is_for else NONE)
    head |= _reads([loop.target if is_for else loop.test])
    if exits is not None:
        exits[loop] = after
        _live(loop.body, head, head, exits)
    return head | _reads([loop.iter]) if is_for else head


def _uses(statements: list[Node]) -> tuple[Names, Names]:
    """The variables that are only ever appended to, and those that are only indexed."""
    everywhere, grown, indexed = Counter[str](), Counter[str](), Counter[str]()
    for node in _nodes(statements):
        match node:
            case gast.Name(id=name):
                everywhere[name] += 1
            case gast.Call(func=gast.Attribute(value=gast.Name(id=name), attr="append")):
                grown[name] += 1
            case gast.Call(func=gast.Name(id="len"), args=[gast.Name(id=name)]):
                indexed[name] += 1
            case gast.For(iter=gast.Name(id=name)):
                indexed[name] += 1
            case gast.Subscript(value=gast.Name(id=name)) if not isinstance(node.slice, gast.Slice):
                indexed[name] += 1
    first, second = ({n for n in kind if kind[n] == everywhere[n]} for kind in (grown, indexed))
    return frozenset(first), frozenset(second)
