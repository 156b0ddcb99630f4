"""Which attributes of a class its own methods compute from which, as their source says."""

from __future__ import annotations

import collections
import re
import types
from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Any

import gast

from adcompiler.dynamic.record.obstacles import is_users
from adcompiler.frontend.source import source_of
from adcompiler.runtime.errors import SourceError
from adcompiler.runtime.trees import per_class

Node = Any
Name = Any  # an attribute's name, or a method's name together with that of a variable in it

_ONLY_THE_SHAPE = re.compile(r"shape|size|ndim|dtype|len|(zeros|ones|empty)_like")
_KEEPS_THE_VALUE = {"array", "asarray", "float", "copy", "list", "tuple", "atleast_1d", "astype"}
_DRAWS = re.compile(r"random|rng|^next$|^input$|^open$")
_EVERYTHING = "*"


@dataclass
class Dependence:
    reads: dict[Name, set[Name]] = field(default_factory=lambda: collections.defaultdict(set))
    writes: dict[str, set[str]] = field(default_factory=lambda: collections.defaultdict(set))
    in_place: dict[str, set[str]] = field(default_factory=lambda: collections.defaultdict(set))
    kept_by: dict[str, str] = field(default_factory=dict)  # the property that tests and fills each
    with_effects: set[str] = field(default_factory=set)  # methods that act outside the object

    def behind(self, name: str) -> set[Name]:
        """All that an attribute is computed from, or that a method uses."""
        found, waiting = set[Name](), [name]
        while waiting:
            new = self.reads.get(waiting.pop(), set()) - found
            found |= new
            waiting += new
        return found

    def follows(self, name: str, others: set[str]) -> bool:
        """Whether an attribute is computed from one of these."""
        return bool(others) and not self.behind(name).isdisjoint({*others, _EVERYTHING})

    def written_by(self, method: str) -> set[str]:
        return set().union(*(self.writes.get(name, ()) for name in {method, *self.behind(method)}))

    def can_repeat(self, method: str, kept: set[str]) -> bool:
        """Whether it only assigns attributes, and writes into none of those `kept`."""
        methods = {method, *self.behind(method)}
        return methods.isdisjoint(self.with_effects) and all(
            kept.isdisjoint(self.in_place.get(name, ())) for name in methods
        )


@per_class
def dependence_in(cls: type) -> Dependence:
    found = Dependence()
    for base in filter(lambda base: is_users(base.__module__), cls.__mro__):
        for name, member in vars(base).items():
            if (fn := getter_of(member)) is None:
                continue
            try:
                tree = source_of(fn).tree
            except SourceError:
                found.reads[name].add(_EVERYTHING)
                found.with_effects.add(name)
                continue
            if parameters := [*tree.args.posonlyargs, *tree.args.args]:
                _Method(found, name, parameters[0].id).survey(tree)
            if isinstance(member, property):
                tested = (n.test for n in gast.walk(tree) if isinstance(n, gast.If))
                words = {
                    getattr(n, "attr", getattr(n, "value", None))
                    for t in tested
                    for n in gast.walk(t)
                }
                found.kept_by |= dict.fromkeys(found.writes[name] & words, name)
    return found


def getter_of(member: Any) -> Any:
    """The function behind a method or a descriptor, or None."""
    is_descriptor = hasattr(type(member), "__get__") and type(member) is not types.FunctionType
    inside = getattr(member, "__dict__", {}).values() if is_descriptor else ()
    for fn in (getattr(member, "fget", None) if is_descriptor else member, *inside):
        if type(fn) is types.FunctionType or hasattr(fn, "cache_info"):
            return fn if type(fn := getattr(fn, "__wrapped__", fn)) is types.FunctionType else None
    return None


@dataclass
class _Method:
    found: Dependence
    name: str
    owner: str  # usually `self`

    def survey(self, tree: Node) -> None:
        body = tree.body if isinstance(tree.body, list) else [tree.body]
        self.found.reads[self.name] |= {name for part in body for name in self.read(part)}
        for node in gast.walk(tree):
            match node:
                case gast.Assign(targets=targets):
                    self.assigned(targets, node.value)
                case gast.AnnAssign(value=None):
                    pass
                case gast.AnnAssign() | gast.NamedExpr() | gast.AugAssign():
                    self.assigned([node.target], node.value, isinstance(node, gast.AugAssign))
                case gast.For() | gast.comprehension():
                    self.assigned([node.target], node.iter)
                case gast.FunctionDef() if node is not tree:
                    self.found.reads[self.name, node.name] |= set(self.read(node))
                case gast.Expr(value=gast.Call() as call):
                    self.called_for_effect(call)
                case gast.Global() | gast.Nonlocal():
                    self.found.with_effects.add(self.name)
                case gast.Name(id=word) | gast.Attribute(attr=word) if _DRAWS.search(word):
                    self.found.with_effects.add(self.name)

    def is_owner(self, node: Node) -> bool:
        is_super = isinstance(node, gast.Call) and getattr(node.func, "id", "") == "super"
        return is_super or getattr(node, "id", None) == self.owner

    def called_for_effect(self, call: Node) -> None:
        match call:
            case gast.Call(args=[owner, gast.Constant(value=name), value]) if self.is_owner(
                owner
            ) and "setattr" in _called(call):
                self.assigned([gast.Attribute(owner, name, gast.Store())], value)
            case gast.Call(func=gast.Attribute(value=owner)) if self.is_owner(owner):
                pass
            case gast.Call(func=gast.Attribute(value=owner, attr="append" | "extend" | "update")):
                self.assigned([gast.Subscript(owner, None, gast.Store())], call)
            case _:
                self.found.with_effects.add(self.name)

    def assigned(self, targets: list[Node], value: Node, is_update: bool = False) -> None:
        for target in targets:
            if isinstance(target, gast.Tuple | gast.List):
                is_paired = isinstance(value, gast.Tuple) and len(value.elts) == len(target.elts)
                for k, part in enumerate(target.elts):
                    self.assigned([part], value.elts[k] if is_paired else value)
            elif isinstance(target, gast.Attribute) and self.is_owner(target.value):
                self.found.reads[target.attr] |= set(self.read(value))
                self.found.writes[self.name].add(target.attr)
                if is_update:
                    self.found.in_place[self.name].add(target.attr)
                if isinstance(stored := _unconverted(value), gast.Name):  # one value, two names
                    self.found.reads[self.name, stored.id].add(target.attr)
            elif isinstance(target, gast.Name):
                if is_update and (self.name, target.id) not in self.found.reads:
                    self.found.with_effects.add(self.name)  # it writes into a global
                self.found.reads[self.name, target.id] |= set(self.read(value))
            elif hasattr(target, "value"):
                self.assigned([target.value], value, not isinstance(target, gast.Starred))
            else:
                self.found.with_effects.add(self.name)

    def read(self, root: Node) -> Iterator[Name]:
        """An inner function reads the attributes when it is called, so those do not count."""
        waiting = [(root, False)]
        while waiting:
            node, is_later = waiting.pop()
            if isinstance(node, gast.Attribute) and self.is_owner(node.value):
                if not is_later and isinstance(node.ctx, gast.Load):
                    yield node.attr
            elif isinstance(node, gast.Name):
                if node.id != self.owner:
                    yield self.name, node.id
                elif not is_later:
                    yield _EVERYTHING
            elif "setattr" in _called(node):
                waiting += [(part, is_later) for part in node.args[-1:]]
            elif not _ONLY_THE_SHAPE.fullmatch(getattr(node, "attr", None) or _called(node)):
                is_later |= isinstance(node, gast.Lambda | gast.FunctionDef)
                waiting += [(part, is_later) for part in gast.iter_child_nodes(node)]


def _called(node: Node) -> str:
    """The last name of the function that `node` calls, if it is a call."""
    fn = node.func if isinstance(node, gast.Call) else None
    return getattr(fn, "attr", None) or getattr(fn, "id", "")


def _unconverted(node: Node) -> Node:
    while _called(node) in _KEEPS_THE_VALUE:
        is_method = _called(node) == "astype" or not node.args
        node = getattr(node.func, "value", None) if is_method else node.args[0]
    return node
